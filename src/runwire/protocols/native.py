"""runwire's own protocol: the body that starts a run, and events as SSE."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, UnsetType

from runwire.model.events import Event, Record
from runwire.model.jsontext import encode
from runwire.model.request import Action, Caller, Context, File, Id, IfBusy, Image, Input, Start, Text, Tool, ToolResult
from runwire.protocols import sse


class StartRun(Record):
    input: str | Annotated[list[Text | Image | File | ToolResult | Action], Meta(min_length=1)]
    agent: str | None = None
    run_id: Id | None = None
    message_id: Id | None = None
    parent_run_id: Id | UnsetType | None = UNSET
    context: list[Context] | dict[str, Any] | None = None
    tools: list[Tool] | None = None
    state: Any = None
    params: dict[str, Any] | None = None
    answers: dict[str, Any] | None = None
    if_busy: IfBusy = "reject"

    def start(self, thread_id: str, caller: Caller) -> Start:
        parts = [Text(self.input)] if isinstance(self.input, str) else self.input
        inputs = [Input("tool", [part]) for part in parts if isinstance(part, ToolResult)]
        if said := [part for part in parts if not isinstance(part, ToolResult)]:
            inputs.append(Input("user", list(said), self.message_id))
        context = self.context or []
        return Start(
            thread_id,
            self.agent or "default",
            inputs,
            caller,
            answers=self.answers or {},
            run_id=self.run_id,
            parent_run_id=self.parent_run_id,
            if_busy=self.if_busy,
            context=[Context(*item) for item in context.items()] if isinstance(context, dict) else context,
            tools=self.tools or [],
            state=self.state,
            params=self.params or {},
        )


class Answer(Record):
    answer: Any


class Feedback(Record):
    message_id: str
    score: Literal[1, -1]
    comment: str | None = None


def frames(events: list[Event]) -> bytes:
    """A transient event has no id, so it leaves the reader's cursor where it was."""
    framed = [b"id: %d\ndata: %b\n\n" % (e.seq, encode(e)) if e.seq else b"data: %b\n\n" % encode(e) for e in events]
    return sse.escape(b"".join(framed))
