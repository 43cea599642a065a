"""What a client gives a run, and what the run then gives its backend."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from runwire.model.events import Record, Role
from runwire.model.view import View

# Ids go into URLs, headers and log lines.
Id = Annotated[str, Meta(pattern=r"^(?!\.+$)[^\x00-\x20\x7f/]+(?![\s\S])", max_length=256)]
MediaUrl = Annotated[str, Meta(pattern=r"^(https?://|gs://|s3://|data:[\w.+-]+/[\w.+-]+(;[\w.+=-]+)*;base64,)")]
IfBusy = Literal["reject", "cancel", "queue"]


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

    @property
    def answers(self) -> str | None:
        """The id of the call whose result this is."""
        return next((part.tool_call_id for part in self.parts if isinstance(part, ToolResult)), None)


class Tool(Struct, omit_defaults=True):
    """A tool that the client runs."""

    name: Annotated[str, Meta(min_length=1)]
    description: str = ""
    parameters: dict[str, Any] | None = None


class Context(Struct):
    description: str
    value: Any


class Start(Struct):
    """A client's request for a run, in any protocol."""

    thread_id: str
    agent: str
    inputs: list[Input]
    whole_history: bool = False  # `inputs` is the client's copy of the conversation, of which only the end is new
    run_id: str | None = None
    parent_run_id: str | UnsetType | None = UNSET  # unset is the newest run, and None is the root
    if_busy: IfBusy = "reject"
    context: list[Context] = []
    tools: list[Tool] = []
    state: Any = None
    params: dict[str, Any] = {}


class Request(Struct):
    """All that a backend needs for one run. `history` ends with the run's input, and has the private side."""

    thread_id: str
    run_id: str
    history: View
    instructions: str | None = None
    context: list[Context] = []
    tools: list[Tool] = []
    params: dict[str, Any] = {}
