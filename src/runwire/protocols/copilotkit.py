"""What CopilotKit's client asks of its runtime, beside AG-UI: its description, threads, and one endpoint for all."""

from datetime import UTC, datetime
from importlib.metadata import version
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from runwire.model.request import Context, Id, Labels, Title
from runwire.protocols.ag_ui.request import RunAgentInput, Wire

DEFAULT_AGENT = "default"  # the one that components look for
BASIC_CATALOG = "https://a2ui.org/specification/v0_9/basic_catalog.json"
ARCHIVED = "archived"  # the key in a thread's metadata


class Params(Wire):
    agent_id: str = DEFAULT_AGENT
    thread_id: Id | None = None
    path: str = ""
    http_method: str = "GET"


class Envelope(Struct):
    """A request to the single endpoint."""

    method: Literal["info", "agent/run", "agent/connect", "agent/stop", "resource/request"]
    params: Params = field(default_factory=Params)
    body: Any = None


class Stop(Wire):
    run_id: Id | None = None


class ThreadsQuery(Struct, rename="camel"):
    agent_id: str = DEFAULT_AGENT
    include_archived: bool = False
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    cursor: str | None = None


class ThreadChange(Wire):
    name: Title | None = None
    archived: bool | None = None

    def labels(self) -> Labels:
        return Labels(self.name, None if self.archived is None else {ARCHIVED: self.archived or None})


def info(agent: str) -> dict[str, Any]:
    threads = {"list": True, "inspect": False, "mutations": True, "realtimeMetadata": False}
    return {
        "version": version("runwire"),
        "mode": "sse",
        "agents": {id: {"name": id, "description": ""} for id in (DEFAULT_AGENT, agent)},
        "a2ui": {"enabled": True},
        "threadEndpoints": threads,
        "singleRoute": {"resourceOperations": True, "threadEndpoints": threads},
        "telemetryDisabled": True,
    }


def is_for_suggestions(given: RunAgentInput) -> bool:
    """The client asks for them in a copy of the conversation, under a new thread id."""
    return any(tool.name == "copilotkitSuggest" for tool in given.tools or ())


def without_a2ui_lessons(context: list[Context] | None) -> list[Context]:
    """Once its renderer is on, the client adds pages on how to write A2UI to every run."""
    return [item for item in context or () if not item.description.startswith("A2UI ")]


def timestamp(ms: int) -> str:
    """The client sorts these as text."""
    return datetime.fromtimestamp(ms / 1000, UTC).isoformat(timespec="milliseconds")
