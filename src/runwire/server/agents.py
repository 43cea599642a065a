"""An agent's settings, from a `[agents.NAME]` table or from Python, and the agent that they make."""

import inspect
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from runwire.backends.settings import ConfigError, Sampling, Seconds, imported
from runwire.model.request import Rule, Tool
from runwire.runtime.agent import Agent, Backend
from runwire.runtime.budget import Budget

Positive = Annotated[int, Meta(ge=1)]


class _Tool(Tool, forbid_unknown_fields=True):
    pass


class AgentSettings(Struct, forbid_unknown_fields=True):
    backends: dict[str, Annotated[float, Meta(ge=0)]] = {}
    instructions: str | None = None
    client_params: list[str] = msgspec.field(default_factory=lambda: list(Sampling.__struct_fields__))
    a2ui_catalogs: list[str] = []
    client_tools: list[_Tool] = []
    tools: dict[str, Rule] = {}
    context_hook: Any = None  # an async function, or its import path
    history_turns: Positive | None = None
    history_tokens: Positive | None = None
    question_timeout: Annotated[float, Meta(gt=0, le=10**9)] | None = None
    unread_timeout: Seconds | None = None


def make_agent(name: str, settings: AgentSettings, backends: list[Backend], catalogs: list[dict[str, Any]]) -> Agent:
    hook = imported(settings.context_hook) if isinstance(settings.context_hook, str) else settings.context_hook
    if hook is not None and not inspect.iscoroutinefunction(hook):
        raise ConfigError("context_hook: it must be an async function.")
    _check_enforceable(settings, backends)
    return Agent(
        name,
        backends,
        settings.instructions,
        settings.client_params,
        catalogs,
        list(settings.client_tools),
        settings.tools,
        hook,
        Budget(settings.history_turns, settings.history_tokens),
        settings.question_timeout,
        settings.unread_timeout,
    )


def _check_enforceable(settings: AgentSettings, backends: list[Backend]) -> None:
    """A rule that a backend's own tools would pass by must not look like a guard."""
    clients = {tool.name for tool in settings.client_tools}
    for pattern in (pattern for pattern, rule in settings.tools.items() if rule != "allow" and pattern not in clients):
        for backend in backends:
            if not getattr(backend.adapter, "obeys_rules", False):
                raise ConfigError(
                    f"tools: the backend {backend.name!r} runs its own tools, so the rule for {pattern!r} cannot be "
                    "enforced. Ask for approval in that agent, or name one of `client_tools`."
                )
