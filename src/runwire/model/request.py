"""What a client gives a run, and what the run then gives its backend."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from runwire.model.events import Record, Role
from runwire.model.view import View

# Ids go into URLs, headers and log lines.
Id = Annotated[str, Meta(pattern=r"\A(?!\.+\Z)[^\x00-\x20\x7f/]+\Z", max_length=256)]
MediaUrl = Annotated[str, Meta(pattern=r"\A(https?://|gs://|s3://|data:[\w.+-]+/[\w.+-]+(;[\w.+=-]+)*;base64,)")]


class Text(Record, tag_field="kind", tag="text"):
    text: str


class Media(Record, tag_field="kind"):
    url: MediaUrl
    media_type: str | None = None
    name: str | None = None


class Image(Media, tag="image"):
    pass


class File(Media, tag="file"):
    pass


class ToolResult(Record, tag_field="kind", tag="toolResult"):
    tool_call_id: str
    result: Any = None
    status: Literal["success", "failure", "denied"] = "success"


class PastCall(Record, tag_field="kind", tag="toolCall"):
    """A call in a conversation that began before runwire was put in."""

    tool_call_id: str
    name: str
    arguments: str


Part = Text | Image | File | ToolResult | PastCall


class Input(Struct):
    """A message from a client. A tool message has one `ToolResult`, and perhaps media."""

    role: Role
    parts: list[Part]
    id: str | None = None


class Tool(Struct, omit_defaults=True):
    """A tool that the client runs."""

    name: Annotated[str, Meta(min_length=1)]
    description: str = ""
    parameters: dict[str, Any] | None = None


class Context(Struct):
    description: str
    value: Any


class Request(Struct):
    """All that a backend needs for one run. `history` ends with the run's input, and has the private side."""

    thread_id: str
    run_id: str
    history: View
    instructions: str | None = None
    context: list[Context] = []
    tools: list[Tool] = []
    params: dict[str, Any] = {}
