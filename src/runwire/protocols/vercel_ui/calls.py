"""Calls as tool parts.

The client runs a call as soon as its input is "available", unless it is `providerExecuted`. It finds a part by id only
within the last step, except to give it an output or a request for approval.
"""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from runwire.model import events as ev
from runwire.model import jsontext
from runwire.protocols.vercel_ui.chunks import Chunks


@dataclass
class Call:
    id: str
    name: str
    is_clients: bool
    arguments: Any = None
    step: int | None = None  # in which its part stands; a subagent's call has none until the client must run it
    streamed: list[str] = field(default_factory=list)
    released: bool = False  # to the client, to run
    asked: bool = False  # its part has had a request for approval


class Calls:
    def __init__(self, out: Chunks) -> None:
        self.open: dict[str, Call] = {}
        self.answered_in: int | None = None  # the last step in which the client gave a result
        self._out = out

    @property
    def shown(self) -> list[Call]:
        return [call for call in self.open.values() if call.step is not None]

    def start(self, event: ev.ToolStarted) -> None:
        call = self.open[event.tool_call_id] = Call(event.tool_call_id, event.name, event.executor == "client")
        if not event.namespace:
            self._start_input(call, not call.is_clients)

    def apply(self, event: ev.ToolEvent) -> None:
        match event:
            case ev.ToolDelta() if (call := self.open.get(event.tool_call_id)) and call.step is not None:
                call.streamed.append(event.delta)
                self._out.add("tool-input-delta", toolCallId=call.id, inputTextDelta=event.delta)
            case ev.ToolReady() if call := self.open.get(event.tool_call_id):
                self._ready(call, event.arguments)
            case ev.ToolRunning() if (call := self.open.get(event.tool_call_id)) and event.progress is not None:
                if call.step is not None and not call.is_clients:
                    self._out.add("tool-output-available", toolCallId=call.id, output=event.progress, preliminary=True)
            case ev.ToolFinished() if call := self.open.get(event.tool_call_id):
                self.finish(call, event.status, event.result)

    def offer(self, call: Call, *, to_run: bool) -> None:
        call.step = self._out.step
        named = {"toolCallId": call.id, "toolName": call.name}
        self._out.add("tool-input-available", **named, input=call.arguments, providerExecuted=not to_run)

    def restate(self, call: Call) -> None:
        """Show a call as the client's, with its exact arguments, without making the client run it."""
        self._start_input(call, False)
        self._out.add("tool-input-delta", toolCallId=call.id, inputTextDelta=jsontext.dumps(call.arguments))

    def finish(self, call: Call, status: ev.ToolEnding, result: Any) -> None:
        del self.open[call.id]
        if call.step is None:
            return
        if call.released or call.asked:
            self.answered_in = call.step
        part = {"toolCallId": call.id, "providerExecuted": not call.released}
        if status == "success":
            self._out.add("tool-output-available", **part, output=result)
        elif status == "denied" and call.asked:  # version 5 has no such chunk, and has never been asked
            self._out.add("tool-output-denied", toolCallId=call.id)
        else:
            ending = "failed" if status == "failure" else f"was {status}"
            text = f"The call {ending}." if result is None else jsontext.as_text(result)
            self._out.add("tool-output-error", **part, errorText=text)

    def _start_input(self, call: Call, elsewhere: bool) -> None:
        call.step = self._out.step
        self._out.add("tool-input-start", toolCallId=call.id, toolName=call.name, providerExecuted=elsewhere)

    def _ready(self, call: Call, arguments: Any) -> None:
        """The client's call stays "streaming" until the run's end, since a refusal or a question may follow."""
        call.arguments, streamed, call.streamed = arguments, "".join(call.streamed), []
        if call.step != self._out.step:
            return
        if not call.is_clients:
            self.offer(call, to_run=False)
        elif not jsontext.same(parsed(streamed), arguments):
            self.restate(call)


def parsed(arguments: str) -> Any:
    try:
        return jsontext.parse_storable(arguments, jsontext.ANY)
    except msgspec.DecodeError:
        return None
