"""Writing what a client sent, at the start of its run."""

from collections.abc import Collection, Sequence

import msgspec

from runwire.model.events import BlockKind, MessageStarted
from runwire.model.request import Action, Image, Input, Media, PastCall, Text, ToolResult
from runwire.model.view import Message
from runwire.model.writer import Writer


def write_inputs(writer: Writer, inputs: Sequence[Input], decided: Collection[str | None] = ()) -> None:
    """Calls that it leaves unanswered are closed, except the `decided` ones, which the backend will now settle."""
    writer.outbox.taken.loaded.update(message.id for message in inputs if message.id)
    for message in inputs:
        if message.role != "tool":
            for call in list(writer.open_calls.values()):
                call.end("cancelled")
        write_message(writer.fork(), message)
    for call in list(writer.open_calls.values()):
        if call.executor == "client" and call.id not in decided:
            call.end("cancelled")


def write_message(writer: Writer, message: Input) -> None:
    call_id = message.answers
    answered = (writer.open_calls.get(call_id) or writer.find_call(call_id)) if call_id else None
    if call_id and not answered:  # an adopted call that failed on its arguments
        return
    id, private = message.id or writer.outbox.new_id(), None if message.role == "user" else {"given": True}
    private = (private or {}) | {"filtered": True} if message.filtered else private
    writer.begin_message(message.role, id, answered.message_id if answered else None, private)
    for part in message.parts:
        match part:
            case Text():
                writer.text(part.text)
                writer.end_flow()
            case Media():
                kind: BlockKind = "image" if isinstance(part, Image) else "file"
                writer.block(kind, url=part.url, media_type=part.media_type, name=part.name).close()
            case Action():
                writer.block("ui", data=msgspec.to_builtins(part)).close()
            case ToolResult() if answered:
                writer.block("toolResult", tool_call_id=answered.id)
                answered.end(part.status, part.result, id)
            case PastCall():
                writer.call(part.name, part.tool_call_id).write(part.arguments)
    writer.end_message()


def is_given(message: MessageStarted | Message) -> bool:
    """Whether it is a client's message, and not the backend's."""
    return (message.role == "user" and not message.namespace) or "given" in (message.private or {})
