"""The one writer. Backends say what they saw; it assigns ids, and opens and closes things in order."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from runwire.model import events as ev
from runwire.model import jsontext
from runwire.model.errors import RunFailure
from runwire.model.events import BlockKind, Event, Executor, Finish, Namespace, Private, Role, ToolEnding, Usage
from runwire.model.outbox import Deltas, Outbox
from runwire.model.request import Image, Input, Media, PastCall, Text, ToolResult
from runwire.model.view import View

FULL = 1 << 20  # bytes of uncommitted output at which `drain` waits


class OpenBlock:
    """A block that is being written. Writing to it after it is closed does nothing."""

    def __init__(self, writer: "Writer", kind: BlockKind, **details: Any) -> None:
        self.id = writer.outbox.new_id()
        self._writer = writer
        self._deltas = Deltas(writer.outbox, writer.namespace, ev.BlockDelta, self.id)
        self.write: Callable[[str], None] = self._deltas.write
        writer.emit(ev.BlockStarted(self.id, writer.message(), kind, **details))
        writer.open_blocks[self.id] = self

    def close(self, private: Private | None = None) -> None:
        """`private` is what the backend needs back with this block. A block that is cut short has none."""
        if self.id in self._writer.open_blocks:
            self._writer.emit(ev.BlockFinished(self.id, private=private), after=self._deltas)
            del self._writer.open_blocks[self.id]


class OpenCall:
    """A tool call that has no result yet."""

    def __init__(self, writer: "Writer", id: str, backend_id: str | None, executor: Executor, message_id: str | None):
        self.id = id
        self.backend_id = backend_id
        self.executor = executor
        self.message_id = message_id
        self.block: OpenBlock | None = None  # open while the arguments stream
        self.private: Private | None = None  # what the backend needs back with this call
        self._writer = writer
        self._deltas = Deltas(writer.outbox, writer.namespace, ev.ToolDelta, id)
        self._parts: list[str] = []
        writer.open_calls[id] = self

    @property
    def text(self) -> str:
        """The arguments so far."""
        return "".join(self._parts)

    def write(self, arguments: str) -> None:
        if self.block and arguments:
            self._deltas.write(arguments)
            self._parts.append(arguments)

    def ready(self, *, free_text: bool = False) -> None:
        """The arguments are all there. If they are not a JSON object, the call fails."""
        # No arguments at all may be `{}`, or a call that was cut at its start: the message's ending will tell.
        if self._parts:
            self.settle(free_text=free_text)

    def settle(self, *, free_text: bool = False) -> None:
        if self.block is None:
            return
        text = self.text.strip()
        arguments = self.text if free_text else _parse_arguments(text)
        if arguments is None or (not text and self._writer.reason in ("length", "content_filter")):
            self.reject()
            return
        self._writer.emit(ev.ToolReady(self.id, arguments), after=self._deltas)
        block, self.block = self.block, None
        block.close(self.private)

    def reject(self) -> None:
        self.end("failure", "The call's arguments were cut off or are not a JSON object, so it was not run.")

    def running(self, progress: Any = None) -> None:
        self.settle()
        if self.id in self._writer.open_calls:
            self._writer.emit(ev.ToolRunning(self.id, progress))

    def finish(self, result: Any = None, status: ToolEnding = "success", private: Private | None = None) -> None:
        """The backend ran the call itself, within its own message."""
        self.settle()
        if self.id in self._writer.open_calls:
            block = self._writer.block("toolResult", tool_call_id=self.id)
            self.end(status, result)
            block.close(private)

    def end(self, status: ToolEnding, result: Any = None, message_id: str | None = None) -> None:
        self._writer.emit(ev.ToolFinished(self.id, status, result, message_id), after=self._deltas)
        del self._writer.open_calls[self.id]
        block, self.block = self.block, None
        if block:
            block.close()


class Writer:
    """Writes one run. It never waits; call `drain` between writes so that a fast producer is slowed down."""

    def __init__(self, outbox: Outbox, history: View | None = None) -> None:
        self.outbox = outbox
        self.namespace: Namespace = ()
        self.origin: str | None = None  # who can take this output's private data back
        self.reason: Finish | None = None  # why the model stopped, once it has said
        self.open_blocks: dict[str, OpenBlock] = {}
        self.open_calls: dict[str, OpenCall] = {}
        self._message: str | None = None
        self._previous: str | None = None
        self._flow: tuple[str, OpenBlock] | None = None  # the block that `text` or `reasoning` adds to
        self._usages: list[Usage] = []
        self._backend_reason: str | None = None
        self._made_calls = False
        if history:
            self._previous = next((m.id for m in reversed(history.messages) if not m.namespace), None)
            for call in history.tool_calls:
                if call.pending and not call.namespace:
                    OpenCall(self, call.id, (call.private or {}).get("id", call.id), call.executor, call.message_id)

    def text(self, delta: str) -> None:
        """Add to the answer, in a new block if something else came between."""
        flow = self._flow
        if flow and flow[0] == "text":
            flow[1].write(delta)
        else:
            self._continue("text", "text", delta)

    def reasoning(self, delta: str) -> None:
        self._continue("reasoning", "reasoning", delta)

    def refusal(self, delta: str) -> None:
        self._continue("refusal", "text", delta, refusal=True)

    def end_flow(self, private: Private | None = None) -> None:
        """Close the block that `text`, `reasoning` or `refusal` was adding to."""
        flow, self._flow = self._flow, None
        if flow:
            flow[1].close(private)

    def block(self, kind: BlockKind, **details: Any) -> OpenBlock:
        """Open a block of the model's message. `details` are fields of `block.started`."""
        self.end_flow()
        return OpenBlock(self, kind, **details)

    def source(self, url: str | None, title: str | None = None, quote: str | None = None) -> None:
        """A citation. It does not break the text that it stands in."""
        OpenBlock(self, "source", url=url, title=title, quote=quote).close()

    def call(self, name: str, id: str | None = None, executor: Executor = "client") -> OpenCall:
        """Begin a call. It keeps the backend's id, unless that is missing or already used in the thread."""
        call_id = self.outbox.new_id(id and jsontext.whole(id))
        block = self.block("toolCall", tool_call_id=call_id, name=name)
        private = None if call_id == id else {"id": id or None}
        self.emit(ev.ToolStarted(call_id, name, self._message, executor, private=private))
        call = OpenCall(self, call_id, id, executor, self._message)
        call.block = block
        self._made_calls |= executor == "client"
        return call

    def find_call(self, backend_id: str) -> OpenCall | None:
        """The newest call without a result that the backend knows by this id, from this run or an earlier one."""
        return next((call for call in reversed(self.open_calls.values()) if call.backend_id == backend_id), None)

    def meter(self) -> Usage:
        """A tally for one model response, to be kept current. The run's usage is the sum, however it ends."""
        self._usages.append(Usage())
        return self._usages[-1]

    def stopped(self, reason: Finish, backend_reason: str | None = None) -> None:
        """Why the model stopped, in our words and its own."""
        self.reason, self._backend_reason = reason, backend_reason

    def message(self) -> str:
        """The id of the open message. If there is none, the model's next one begins."""
        private = {"origin": self.origin} if self.origin else None
        return self._message or self._begin("assistant", self.outbox.new_id(), self._previous, private)

    def end_message(self, private: Private | None = None, status: ev.MessageEnding = "complete") -> None:
        self.end_flow()
        for call in list(self.open_calls.values()):
            if status == "complete":
                call.settle()
            elif call.block:
                call.end("cancelled")
        for block in list(self.open_blocks.values()):
            block.close()
        if self._message:
            self.emit(ev.MessageFinished(self._message, status, private=private))
            self._previous, self._message = self._message, None

    def begin(self, started: ev.RunStarted, inputs: Sequence[Input]) -> None:
        """Start the run with what the client sent. Calls that it leaves unanswered are closed."""
        self.emit(started)
        self.outbox.taken.update(message.id for message in inputs if message.id)
        for message in inputs:
            if message.role != "tool":
                self.abandon_calls()
            self._add(message)
        self.abandon_calls("client")

    def _add(self, message: Input) -> None:
        call_id = message.answers
        answered = (self.open_calls.get(call_id) or self.find_call(call_id)) if call_id else None
        if call_id and not answered:  # an adopted call that failed on its arguments
            return
        parent = answered.message_id if answered else self._previous
        self._begin(message.role, message.id or self.outbox.new_id(), parent)
        for part in message.parts:
            match part:
                case Text():
                    block = self.block("text")
                    block.write(part.text)
                    block.close()
                case Media():
                    kind: BlockKind = "image" if isinstance(part, Image) else "file"
                    self.block(kind, url=part.url, media_type=part.media_type, name=part.name).close()
                case ToolResult() if answered:
                    block = self.block("toolResult", tool_call_id=answered.id)
                    answered.end(part.status, part.result, self._message)
                    block.close()
                case PastCall():
                    self.call(part.name, part.tool_call_id).write(part.arguments)
        self.end_message()
        self._made_calls = False

    def abandon_calls(self, executor: Executor | None = None) -> None:
        """Close the calls that will now never get a result."""
        for call in list(self.open_calls.values()):
            if executor in (None, call.executor):
                call.end("cancelled")

    def emit(self, event: Event, after: Deltas | None = None) -> None:
        event.namespace = self.namespace
        if after:
            after.close()
        self.outbox.put(event)

    @property
    def full(self) -> bool:
        return self.outbox.size >= FULL

    async def drain(self) -> None:
        if self.full:
            await self.outbox.drain()

    def complete(self) -> None:
        self.end_message()
        reason = self.reason or "stop"
        if reason == "stop" and self._made_calls:
            reason = "tool_calls"
        if reason not in ("tool_calls", "other"):  # a paused backend finishes its own calls in the next run
            self.abandon_calls("backend")
        self._end(ev.RunFinished("complete", reason))

    def cancel(self) -> None:
        self._cut("cancelled")
        self._end(ev.RunFinished("cancelled", "cancelled"))

    def fail(self, failure: RunFailure) -> None:
        self._cut("failed")
        error = ev.Error(failure.code, failure.message, failure.retryable)
        self._end(ev.RunFinished("failed", "error", error=error), failure.cause)

    def _cut(self, status: ev.MessageEnding) -> None:
        self.abandon_calls()
        self.end_message(status=status)

    def _end(self, event: ev.RunFinished, cause: str | None = None) -> None:
        private = {"finish": self._backend_reason, "cause": cause}
        event.private = {key: value for key, value in private.items() if value not in (None, event.finish)} or None
        event.usage = _total(self._usages)
        self.emit(event)
        self.outbox.closed = True

    def _begin(self, role: Role, id: str, parent: str | None, private: Private | None = None) -> str:
        self.emit(ev.MessageStarted(id, role, parent, private=private))
        self._message = id
        return id

    def _continue(self, flow: str, kind: BlockKind, delta: str, **details: Any) -> None:
        if not delta:
            return
        if self._flow is None or self._flow[0] != flow:
            self._flow = flow, self.block(kind, **details)
        self._flow[1].write(delta)


_ARGUMENTS: msgspec.json.Decoder[dict[str, Any] | None] = msgspec.json.Decoder(dict[str, Any] | None)


def _parse_arguments(text: str) -> dict[str, Any] | None:
    try:
        return jsontext.parse_storable(text or "{}", _ARGUMENTS) or {}
    except msgspec.DecodeError:
        return None


def _total(usages: list[Usage]) -> Usage | None:
    total = Usage()
    for name in Usage.__struct_fields__:
        if known := [count for usage in usages if (count := getattr(usage, name)) is not None]:
            setattr(total, name, sum(known))
    return None if total == Usage() else total
