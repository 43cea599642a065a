"""Any agent backend in, one durable event log, any frontend out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from runwire.backends.adapter import Adapter as Adapter
    from runwire.backends.adapter import Past as Past
    from runwire.backends.function.errors import ToolError as ToolError
    from runwire.backends.function.run import Run as Run
    from runwire.backends.remote import Remote as Remote
    from runwire.client.client import AsyncClient as AsyncClient
    from runwire.client.errors import RunwireError as RunwireError
    from runwire.client.sync import Client as Client
    from runwire.evals.scorers import Answer as Answer
    from runwire.model.errors import Problem as Problem
    from runwire.model.errors import RunFailure as RunFailure
    from runwire.model.request import Caller as Caller
    from runwire.model.request import Request as Request
    from runwire.model.writer import Writer as Writer
    from runwire.policy.filters import Blocked as Blocked
    from runwire.server.agents import Agent as Agent
    from runwire.server.agents import Backend as Backend
    from runwire.server.evaluation import evaluate as evaluate
    from runwire.server.library import Runwire as Runwire
    from runwire.server.replay import Replay as Replay

# Imported on first use, so that the command line starts quickly.
_HOMES = {
    "Adapter": "backends.adapter",
    "Agent": "server.agents",
    "Answer": "evals.scorers",
    "AsyncClient": "client.client",
    "Backend": "server.agents",
    "Blocked": "policy.filters",
    "Caller": "model.request",
    "Client": "client.sync",
    "Past": "backends.adapter",
    "Problem": "model.errors",
    "Remote": "backends.remote",
    "Replay": "server.replay",
    "Request": "model.request",
    "Run": "backends.function.run",
    "RunFailure": "model.errors",
    "Runwire": "server.library",
    "RunwireError": "client.errors",
    "ToolError": "backends.function.errors",
    "Writer": "model.writer",
    "evaluate": "server.evaluation",
}
__all__ = [
    "Adapter",
    "Agent",
    "Answer",
    "AsyncClient",
    "Backend",
    "Blocked",
    "Caller",
    "Client",
    "Past",
    "Problem",
    "Remote",
    "Replay",
    "Request",
    "Run",
    "RunFailure",
    "Runwire",
    "RunwireError",
    "ToolError",
    "Writer",
    "evaluate",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'runwire' has no attribute {name!r}")
    return getattr(import_module(f"runwire.{_HOMES[name]}"), name)
