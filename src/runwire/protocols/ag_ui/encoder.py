"""One run's events as one AG-UI response. Only the root agent is shown."""

from collections.abc import Collection
from datetime import UTC, datetime

from runwire.model import events as ev
from runwire.model.events import Event
from runwire.model.jsontext import as_text, encode
from runwire.model.reducer import block_of
from runwire.model.surfaces import Surface, Surfaces
from runwire.model.view import Block, Interrupt, Run, View
from runwire.protocols import sse
from runwire.protocols.ag_ui import messages
from runwire.protocols.ag_ui.messages import Json

_MAX_DELTA = 1 << 20  # characters; even fully escaped they fit in one of the client's frames
_OWNS_ACTIVITIES = {
    "@ag-ui/client": {"authoritativeActivityTypes": ["source", "image", "file", "data", "a2ui-surface"]}
}


class Encoder:
    """Text and reasoning start with their first delta, so that an empty block makes no empty message."""

    def __init__(
        self,
        thread_id: str,
        run_id: str | None,
        held: Collection[str] = (),
        surfaces: dict[str, Surface] | None = None,
        waiting: Collection[str] = (),
    ) -> None:
        """`held` are the ids of the messages that the client sent, which it would double if they came back.

        `surfaces` and the calls that are `waiting` for the client are those from before the run.
        """
        self._ids = {"threadId": thread_id, "runId": run_id or "history"}
        self.views: dict[int, View] = {}  # by seq: the thread just after each event that is `rewriting`
        self._questions: dict[str, Json] = {}
        self._reasoning: list[str] = []  # that was sent
        self._surfaces = Surfaces(surfaces)
        self._drawn: dict[str, Json] = {}
        self._held = held
        self._out: list[Json] = []
        self._answers: set[str] = set()  # the model's open messages
        self._targets: dict[str, tuple[str, str]] = {}  # open block: AG-UI's event type and message id
        self._openings: dict[str, bytes] = {}  # started block: its frames up to the delta
        self._started: set[str] = set()  # AG-UI's open messages
        self._streaming: dict[str, bool] = {}  # open call: whether any of its arguments were sent
        self._waiting = waiting
        self._pending = dict.fromkeys(waiting)
        self._finished = False

    def start(self) -> bytes:
        self._out.append({"type": "RUN_STARTED", **self._ids, "protocolVersion": "1.0"})
        return self._take()

    def restore(self, view: View) -> bytes:
        """The thread so far. What is still being written is reopened, so that later events continue it."""
        self._restore(view)
        return self._take()

    def _restore(self, view: View) -> None:
        shown = messages.snapshot(view)
        # The client keeps its reasoning through a snapshot that has none, so what was discarded is blanked.
        if all(message["role"] != "reasoning" for message in shown):
            shown += [{"id": id, "role": "reasoning", "content": ""} for id in self._reasoning]
        self._send("MESSAGES_SNAPSHOT", messages=shown, metadata=_OWNS_ACTIVITIES)
        self._surfaces = Surfaces(view.surfaces)
        self._questions = {asked.id: _question(asked) for asked in view.interrupts if asked.status == "open"}
        if view.state != {}:
            self._send("STATE_SNAPSHOT", snapshot=view.state)
        for message in view.messages:
            if message.status == "generating" and message.role == "assistant" and not message.namespace:
                self._answers.add(message.id)
                for block in message.blocks:
                    if block.open:
                        self._aim(block, message.id)
        for call in view.tool_calls:
            if call.namespace:
                continue
            if call.status == "started" and call.id not in self._streaming:
                self._start_call(call.id, call.name, call.message_id)
                self._add_arguments(call.id, call.arguments_text)
            if call.pending and call.executor == "client":
                self._pending[call.id] = None

    def rewriting(self, events: list[Event]) -> list[Event]:
        """AG-UI can take back text, or change a call's arguments, only by sending the whole thread."""
        return [
            event
            for event in events
            if (type(event) is ev.RunRetrying and event.discarded)
            or (type(event) is ev.ToolReady and event.tool_call_id in self._waiting)
        ]

    def encode(self, events: list[Event], _shared: object = None) -> bytes:
        """Each reader has an encoder of its own, so none shares what another has encoded."""
        if len(events) == 1 and type(delta := events[0]) is ev.BlockDelta:  # nearly every commit of a live stream
            opening = self._openings.get(delta.block_id)
            if opening and len(delta.delta) <= _MAX_DELTA:
                return sse.escape(b"%b%b}\n\n" % (opening, encode(delta.delta)))
        for event in events:
            if type(event) is ev.BlockDelta:
                if event.delta and (target := self._targets.get(event.block_id)):
                    self._add_text(event, *target)
            elif isinstance(event, ev.InterruptRaised):
                self._questions[event.interrupt_id] = _question(event)
            elif isinstance(event, ev.BlockStarted) and event.kind == "ui" and "kind" not in (event.data or {}):
                self._draw(block_of(event))  # one with a `kind` is the user's action
            elif event.namespace:
                continue
            elif isinstance(event, ev.MessageEvent):
                self._encode_message(event)
            elif isinstance(event, ev.ToolEvent):
                self._encode_tool(event)
            else:
                self._encode_other(event)
        return self._take()

    def repeat_ending(self, run: Run) -> bytes:
        self._finish(run.status, run.usage, run.error, {"finish": run.finish} if run.finish else {})
        return self._take()

    def end_history(self, last: Run | None) -> bytes:
        """Loading a thread succeeds however its last run ended; a client shows a `RUN_ERROR` as a new failure."""
        self._finish("complete", None, None, {"lastRun": last} if last else {})
        return self._take()

    def close(self) -> bytes:
        """Clients take a stream that just stops for a success."""
        if not self._finished:
            error = ev.Error("stream_interrupted", "The server ended this stream early. Load the thread again.")
            self._finish("failed", None, error, {})
        return self._take()

    def _encode_message(self, event: ev.MessageEvent) -> None:
        match event:
            case ev.MessageStarted(role="assistant") if event.message_id not in self._held:
                self._answers.add(event.message_id)
            case ev.BlockStarted() if event.message_id in self._answers:
                block = block_of(event)
                self._aim(block, event.message_id)
                if content := messages.activity(block):
                    self._out.append(_activity({"id": block.id, "activityType": block.kind, "content": content}))
            case ev.BlockFinished() if self._targets.pop(event.block_id, None) and event.block_id in self._started:
                self._started.remove(event.block_id)
                self._send("REASONING_MESSAGE_END", messageId=event.block_id)
                self._send("REASONING_END", messageId=event.block_id)
            case ev.MessageFinished():
                self._answers.discard(event.message_id)
                if event.message_id in self._started:
                    self._started.remove(event.message_id)
                    self._send("TEXT_MESSAGE_END", messageId=event.message_id)

    def _encode_tool(self, event: ev.ToolEvent) -> None:
        match event:
            case ev.ToolStarted() if event.message_id not in self._held:
                self._start_call(event.tool_call_id, event.name, event.message_id)
                if event.executor == "client":
                    self._pending[event.tool_call_id] = None
            case ev.ToolDelta() if event.tool_call_id in self._streaming:
                self._add_arguments(event.tool_call_id, event.delta)
            case ev.ToolReady() if event.tool_call_id in self._streaming:
                if not self._streaming[event.tool_call_id]:
                    self._add_arguments(event.tool_call_id, as_text(event.arguments))
                self._end_call(event.tool_call_id)
            case ev.ToolReady() if view := self.views.pop(event.seq, None):
                self._restore(view)
            case ev.ToolFinished():
                self._end_call(event.tool_call_id)
                self._pending.pop(event.tool_call_id, None)
                # A call that was cut or malformed gets a result too: clients run those that have none.
                if event.message_id not in self._held:
                    id = messages.result_id(event.tool_call_id, event.message_id)
                    content = messages.result_text(event.status, event.result)
                    self._send("TOOL_CALL_RESULT", messageId=id, toolCallId=event.tool_call_id, content=content)

    def _encode_other(self, event: Event) -> None:
        match event:
            case ev.RunFinished():
                self._finish(event.status, event.usage, event.error, {"finish": event.finish} if event.finish else {})
            case ev.StatePatched(patch=[{"op": "replace", "path": "", "value": state}]):
                self._send("STATE_SNAPSHOT", snapshot=state)
            case ev.RunRetrying() if view := self.views.pop(event.seq, None):
                self._restore(view)
            case ev.StatePatched() if event.patch:
                self._send("STATE_DELTA", delta=event.patch)
            case ev.Custom():
                self._send("CUSTOM", name=event.channel.removeprefix("custom:"), value=event.data)

    def _aim(self, block: Block, message_id: str) -> None:
        """AG-UI has one text to a message, and a message of its own for each piece of reasoning."""
        if block.kind == "text":
            self._targets[block.id] = "TEXT_MESSAGE_CONTENT", message_id
        elif block.kind == "reasoning":
            self._targets[block.id] = "REASONING_MESSAGE_CONTENT", block.id

    def _add_text(self, event: ev.BlockDelta, type: str, id: str) -> None:
        if id not in self._started:
            self._started.add(id)
            if type == "TEXT_MESSAGE_CONTENT":
                self._send("TEXT_MESSAGE_START", messageId=id, role="assistant")
            else:
                self._reasoning.append(id)
                self._send("REASONING_START", messageId=id)
                self._send("REASONING_MESSAGE_START", messageId=id, role="reasoning")
        self._openings[event.block_id] = b'data: {"type":"%b","messageId":%b,"delta":' % (type.encode(), encode(id))
        for at in range(0, len(event.delta), _MAX_DELTA):
            self._send(type, messageId=id, delta=event.delta[at : at + _MAX_DELTA])

    def _start_call(self, id: str, name: str, message_id: str | None) -> None:
        self._streaming[id] = False
        parent = {"parentMessageId": message_id} if message_id else {}
        self._send("TOOL_CALL_START", toolCallId=id, toolCallName=name, **parent)

    def _add_arguments(self, id: str, delta: str) -> None:
        for at in range(0, len(delta), _MAX_DELTA):
            self._streaming[id] = True
            self._send("TOOL_CALL_ARGS", toolCallId=id, delta=delta[at : at + _MAX_DELTA])

    def _end_call(self, id: str) -> None:
        if self._streaming.pop(id, None) is not None:
            self._send("TOOL_CALL_END", toolCallId=id)

    def _finish(self, status: str, usage: ev.Usage | None, error: ev.Error | None, metadata: Json) -> None:
        self._finished = True
        extras: Json = {"metadata": metadata} if metadata else {}
        if usage:
            counts = {
                "inputTokens": usage.input,
                "outputTokens": usage.output,
                "reasoningTokens": usage.reasoning,
                "cachedInputTokens": usage.cached,
            }
            extras["usage"] = [{name: count for name, count in counts.items() if count is not None}]
        if error:
            self._send("RUN_ERROR", message=error.message, code=error.code, **extras)
            return
        outcome: Json = {"type": "cancelled" if status == "cancelled" else "success"}
        if self._questions and status != "cancelled":
            outcome = {"type": "interrupt", "interrupts": list(self._questions.values())}
        elif self._pending and status != "cancelled":
            outcome["pendingToolCallIds"] = list(self._pending)
        self._send("RUN_FINISHED", **self._ids, outcome=outcome, **extras)

    def _draw(self, block: Block) -> None:
        """However often a surface changes within one commit, it is sent once."""
        self._surfaces.apply(block.data)
        id = messages.surface_id_of(block)
        if id not in self._drawn:
            self._drawn[id] = {}
            self._out.append(self._drawn[id])

    def _send(self, type: str, **fields: object) -> None:
        self._out.append({"type": type, **fields})

    def _take(self) -> bytes:
        while self._drawn:
            id, event = self._drawn.popitem()
            event |= _activity(messages.surface_activity(id, self._surfaces.by_id.get(id)))
        out, self._out = self._out, []
        return sse.frames(out)


def _activity(message: Json) -> Json:
    named = {"messageId": message["id"], "activityType": message["activityType"]}
    return {"type": "ACTIVITY_SNAPSHOT", **named, "content": message["content"]}


def _question(asked: Interrupt | ev.InterruptRaised) -> Json:
    fields = {
        "id": asked.id if isinstance(asked, Interrupt) else asked.interrupt_id,
        "reason": asked.kind,
        "message": asked.message,
        "toolCallId": asked.tool_call_id,
        "responseSchema": asked.schema,
        "expiresAt": asked.expires_at and datetime.fromtimestamp(asked.expires_at / 1000, UTC).isoformat(),
        "metadata": None if asked.data is None else {"data": asked.data},
    }
    return {name: value for name, value in fields.items() if value is not None}
