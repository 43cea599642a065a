"""A turn's events as the chunks of one UI message: live, replayed, and for the history alike.

It sends only what versions 5, 6 and 7 all know, apart from approvals.
"""

from collections.abc import Collection

from msgspec import structs

from runwire.model import events as ev
from runwire.model.events import Event
from runwire.model.inputs import is_given
from runwire.model.jsontext import encode
from runwire.model.media import media_type_of
from runwire.model.reducer import block_of
from runwire.model.view import Block
from runwire.protocols import sse
from runwire.protocols.common import CUT
from runwire.protocols.vercel_ui.calls import Calls
from runwire.protocols.vercel_ui.chunks import Chunks, Json, present
from runwire.protocols.vercel_ui.data import DataParts, Shared
from runwire.protocols.vercel_ui.questions import Questions
from runwire.protocols.vercel_ui.turns import discarded

_REASONS = {"tool_calls": "tool-calls", "interrupt": "tool-calls", "content_filter": "content-filter"}
_REASONS |= {reason: reason for reason in ("stop", "length")}
_TAKEN_BACK = ev.Error("answer_changed", "The answer was begun again. Resume the stream to get the new one.")


class Encoder:
    def __init__(self, shared: Shared, *, has_approvals: bool = True) -> None:
        self.ending: ev.RunFinished | None = None  # of the last run so far
        self.took_back = False  # then it has nothing more to send
        self._out = Chunks()
        self._hidden: set[str] = set()  # messages that were discarded, or that came from this client
        self._calls = Calls(self._out)
        self._data = DataParts(self._out, shared, self._hidden)
        self.questions = Questions(self._out, self._calls, has_approvals=has_approvals)
        self._answers: set[str] = set()  # the agents' messages
        self._shown: set[str] = set()  # those of which the client has something
        self._texts: dict[str, ev.BlockStarted] = {}  # open blocks; each starts with its first delta
        self._openings: dict[str, bytes] = {}  # started block: its frames up to the delta
        self._usage: dict[str, int] = {}
        self._handed_over = True
        self._closed = False

    def start(self, message_id: str) -> None:
        self._out.add("start", messageId=message_id, messageMetadata={"status": "running"})

    def replay(self, events: list[Event]) -> None:
        """The turn so far, without what was discarded. If its last run is over, `finish` says so."""
        self._hidden |= discarded(events)
        for event in events:
            self._apply(event)

    def assume(self, events: list[Event], held: Collection[str]) -> None:
        """The client has these runs already, with the calls in `held`. It would fail on an output for any other."""
        self.replay(events)
        self._hand_over(now=True)
        for call in self._calls.shown:
            call.step = call.step if call.id in held else None
        self._out.end_step()
        self.take()

    def encode(self, events: list[Event], _shared: object = None) -> bytes:
        if len(events) == 1 and type(delta := events[0]) is ev.BlockDelta:  # nearly every commit of a live stream
            opening = self._openings.get(delta.block_id)
            if opening:
                return sse.escape(b"%b%b}\n\n" % (opening, encode(delta.delta)))
        self.took_back |= not self._shown.isdisjoint(discarded(events))
        if self.took_back:  # only late builds of version 7 can drop a part, and the others fail on being told
            return self.fail(_TAKEN_BACK)
        self._hidden.update(e.message_id for e in events if type(e) is ev.MessageStarted and is_given(e))
        self.replay(events)
        if any(type(event) is ev.RunFinished for event in events):
            self.finish()
        return self.frames()

    def finish(self) -> None:
        awaits = self._hand_over(now=True)
        if not awaits and self._calls.answered_in == self._out.step:
            self._out.start_step()  # or the client would send the last step's results again, for ever
        self._out.end_step()
        self._closed = True
        if (run := self.ending) is None:
            self._out.add("finish")
            return
        error = run.error and {"code": run.error.code, "message": run.error.message, "retryable": run.error.retryable}
        metadata = present(status=run.status, runId=run.run_id, usage=self._usage or None, error=error)
        if run.error or run.status == "cancelled":
            self._out.add("message-metadata", messageMetadata=metadata)
            self._add_error(run.error) if run.error else self._out.add("abort")
        else:
            self._out.add("finish", finishReason=_REASONS.get(run.finish or "stop", "other"), messageMetadata=metadata)

    def fail(self, error: ev.Error) -> bytes:
        if not self._closed:
            for call in self._calls.shown:  # version 5 would add a replay to a message in which one is streaming
                self._calls.finish(call, "cancelled", None)
            self._add_error(error)
            self._closed = True
            self._openings.clear()
        return self.frames()

    def close(self) -> bytes:
        """The client takes a stream that just stops for a success."""
        return self.fail(CUT) + b"data: [DONE]\n\n"

    def take(self) -> list[Json]:
        self._data.fill()
        return self._out.take()

    def frames(self) -> bytes:
        return sse.frames(self.take())

    def _apply(self, event: Event) -> None:
        match event:
            case ev.BlockDelta():
                self._add_text(event)
            case ev.MessageEvent():
                self._apply_message(event)
            case ev.ToolStarted() if event.message_id not in self._hidden:
                if not event.namespace:
                    self._show(event.message_id or "")
                self._calls.start(event)
            case ev.ToolEvent():
                self._calls.apply(event)
            case ev.LifecycleEvent():
                self._apply_lifecycle(event)
            case ev.StatePatched(namespace=()) if event.patch:
                self._data.patch(event)
            case ev.Custom(namespace=()):
                self._data.custom(event)

    def _apply_lifecycle(self, event: ev.LifecycleEvent) -> None:
        match event:
            case ev.RunStarted():
                self._hand_over(now=False)
            case ev.RunFinished():
                self.ending, self._handed_over = event, False
                for name, count in present(**structs.asdict(event.usage or ev.Usage())).items():
                    self._usage[name] = self._usage.get(name, 0) + count
            case ev.InterruptRaised():
                self.questions.add(event)
            case ev.InterruptResolved():
                self.questions.resolve(event)
            case ev.SubagentStarted():
                self._data.start_subagent(event)
            case ev.SubagentFinished():
                self._data.finish_subagent(event)

    def _apply_message(self, event: ev.MessageEvent) -> None:
        match event:
            case ev.MessageStarted(role="assistant") if event.message_id not in self._hidden:
                self._answers.add(event.message_id)
            case ev.BlockStarted() if event.message_id in self._answers and event.message_id not in self._hidden:
                self._start_block(event)
            case ev.BlockFinished() if block := self._texts.pop(event.block_id, None):
                if self._openings.pop(event.block_id, None):
                    self._out.add(f"{block.kind}-end", id=event.block_id)

    def _start_block(self, event: ev.BlockStarted) -> None:
        if event.kind == "ui":
            self._show(event.message_id, in_step=not event.namespace)
            self._data.draw(event)
        elif event.namespace:
            if event.kind == "text":
                self._data.start_block(event)
        elif event.kind in ("text", "reasoning"):
            self._texts[event.block_id] = event
        elif event.kind == "status":
            self._show(event.message_id)
            self._data.start_block(event)
        elif chunk := _attachment(block_of(event)):
            self._show(event.message_id)
            self._out.add(**chunk)

    def _add_text(self, event: ev.BlockDelta) -> None:
        id = event.block_id
        if (block := self._texts.get(id)) is None:
            self._data.add(event)
        elif event.delta:
            if id not in self._openings:
                self._show(block.message_id)
                self._out.add(f"{block.kind}-start", id=id)
                self._openings[id] = b'data: {"type":"%b-delta","id":%b,"delta":' % (block.kind.encode(), encode(id))
            self._out.add(f"{block.kind}-delta", id=id, delta=event.delta)

    def _show(self, message_id: str, *, in_step: bool = True) -> None:
        """A message is a step, unless something is open: the client could not find that again in an earlier step."""
        if message_id not in self._shown:
            self._shown.add(message_id)
            if in_step and not (self._openings or any(call.step == self._out.step for call in self._calls.shown)):
                self._out.start_step()

    def _hand_over(self, *, now: bool) -> bool:
        handed_over, self._handed_over = self._handed_over, True
        return not handed_over and self.questions.hand_over(now=now)

    def _add_error(self, error: ev.Error) -> None:
        self._out.add("error", errorText=error_text(error.code, error.message))


def error_text(code: str, message: str) -> str:
    """The client has only a message for an error."""
    return f"{code}: {message}"


def file_part(block: Block) -> Json:
    return present(type="file", url=block.url, mediaType=media_type_of(block), filename=block.name)


def _attachment(block: Block) -> Json | None:
    if block.kind in ("image", "file") and block.url:
        return file_part(block)
    if block.kind == "source" and block.url:
        return present(type="source-url", sourceId=block.id, url=block.url, title=block.title)
    if block.kind == "source":
        named = present(sourceId=block.id, title=block.title or block.name or "", filename=block.name)
        return {"type": "source-document", "mediaType": block.media_type or "text/plain", **named}
    if block.kind == "data" and block.data is not None:
        return {"type": f"data-{block.name or 'block'}", "id": block.id, "data": block.data}
    return None
