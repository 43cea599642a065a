"""Tool calls: each is shown as it is written, unless the client might then run it without leave."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from runwire.model import events as ev
from runwire.model.ids import result_id
from runwire.model.jsontext import as_text
from runwire.model.request import rule_for
from runwire.protocols.ag_ui import messages
from runwire.protocols.ag_ui.output import Client, Json, Output, present


@dataclass
class Call:
    id: str
    name: str = ""
    is_clients: bool = True
    message_id: str | None = None
    tag: str | None = None
    text: list[str] = field(default_factory=list)
    arguments: Any = None
    is_ready: bool = False
    is_shown: bool = False
    is_open: bool = False  # between AG-UI's start and end
    is_nested: bool = False  # in a subagent's activity


class Calls:
    def __init__(self, out: Output, client: Client, waiting: Iterable[str]) -> None:
        self.released: list[str] = []  # the calls that the client is to run, once a run has ended
        self._out = out
        self._client = client
        self._pending = {id: Call(id, is_ready=True, is_shown=True) for id in waiting}

    def start(self, event: ev.ToolStarted, tag: str | None, *, is_adopted: bool, is_held: bool) -> None:
        call = Call(event.tool_call_id, event.name, event.executor == "client", event.message_id, is_shown=is_held)
        self._pending[call.id] = call
        call.is_nested = bool(event.namespace) and not self._client.reads_tags
        call.tag = None if call.is_nested else tag
        # An eager client runs only what is in a new message, so a call that may have to wait gets one of its own.
        may_wait = self._client.is_eager and call.is_clients and not is_adopted
        if may_wait or call.is_nested or call.message_id is None:
            call.message_id = f"{call.id}~call"
        is_guarded = may_wait and rule_for(call.name, self._client.rules) != "allow"
        if not (is_held or is_guarded or call.is_nested):
            self._show(call)

    def apply(self, event: ev.ToolDelta | ev.ToolReady | ev.ToolRunning) -> None:
        if (call := self._pending.get(event.tool_call_id)) is None:
            return
        match event:
            case ev.ToolDelta():
                self._write(call, event.delta)
            case ev.ToolReady() if call.is_ready:
                self._edit(call, event.arguments)
            case ev.ToolReady():
                call.is_ready, call.arguments = True, event.arguments
                if not any(call.text):
                    self._write(call, as_text(event.arguments))
                self._close(call)
            case ev.ToolRunning() if event.progress is not None and not call.is_nested:
                content = {"toolCallId": call.id, "name": call.name, "progress": messages.fitting(event.progress)}
                self._out.show(f"progress~{call.id}", "tool-progress", content, call.tag)

    def finish(self, event: ev.ToolFinished, *, is_held: bool) -> None:
        """A call that was cut or refused gets a result too: clients run those that have none."""
        call = self._pending.pop(event.tool_call_id, None)
        if call is None or is_held or (call.is_nested and not call.is_shown):
            return
        if not call.is_shown:
            self._show(call)
        self._close(call)
        self._out.send(
            "TOOL_CALL_RESULT",
            messageId=result_id(call.id, event.message_id),
            toolCallId=call.id,
            content=messages.result_text(event.status, event.result),
            subagentRunId=call.tag,
            metadata=None if event.status == "success" else {"status": event.status},
        )

    def release(self, questions: Collection[ev.InterruptRaised]) -> None:
        """The run has ended with these open. A rule's question holds every call, and a backend's only its own."""
        if not self._pending or any("rule" in (question.private or {}) for question in questions):
            return
        asked = {question.tool_call_id for question in questions}
        self.released = [call.id for call in self._pending.values() if call.is_clients and call.id not in asked]
        for call in map(self._pending.__getitem__, self.released):
            if not call.is_shown:
                self._show(call)

    def unsafe(self) -> set[str]:
        """The calls that the client would run if the response ended now, and must not."""
        shown = {call.id for call in self._pending.values() if call.is_shown}
        return shown.difference(self.released) if self._client.is_eager else set()

    def described(self, id: str | None) -> Json | None:
        call = self._pending.get(id or "")
        return present(name=call.name, arguments=messages.fitting(call.arguments)) if call else None

    def _show(self, call: Call) -> None:
        call.is_shown = call.is_open = True
        names = {"toolCallId": call.id, "subagentRunId": call.tag}
        self._out.send("TOOL_CALL_START", **names, toolCallName=call.name, parentMessageId=call.message_id)
        self._out.stream("TOOL_CALL_ARGS", "toolCallId", call.id, call.tag, "".join(call.text))
        if call.is_ready:
            self._close(call)

    def _write(self, call: Call, text: str) -> None:
        call.text.append(text)
        if call.is_open:
            self._out.stream("TOOL_CALL_ARGS", "toolCallId", call.id, call.tag, text)

    def _edit(self, call: Call, arguments: Any) -> None:
        """Some clients add to the arguments of a call that starts again, where others replace them."""
        call.arguments, call.text = arguments, [as_text(arguments)]
        if call.is_shown and self._out.is_replay:
            self._show(call)
        elif call.is_shown:
            self._out.is_stale = True

    def _close(self, call: Call) -> None:
        if call.is_open:
            call.is_open = False
            self._out.send("TOOL_CALL_END", toolCallId=call.id, subagentRunId=call.tag)
