"""An agent app's rounds. Dify sends each thought again whenever it has filled in more of it."""

from contextlib import suppress
from typing import Any

import msgspec

from runwire.dialects.dify.answer import Answer
from runwire.dialects.dify.wire import Event
from runwire.model import jsontext
from runwire.model.parts import OpenCall
from runwire.model.writer import Writer

_FAILURES = ("tool invoke error", "tool parameters validation error", "unknown error", "there is not a tool named")


class Thoughts:
    def __init__(self, writer: Writer, answer: Answer) -> None:
        self._writer = writer
        self._answer = answer
        self._rounds: dict[str | None, list[OpenCall]] = {}
        self._waiting: list[OpenCall] = []
        self._heard = 0  # pieces of the answer, when the last round's calls began

    def read(self, event: Event) -> None:
        names = [name for name in (event.tool or "").split(";") if name and name.lower() != "final answer"]
        if not names or self._answer.replaced:
            return
        if event.id not in self._rounds:
            self.settle()
            self._rounds[event.id] = self._waiting = self._begin(event, list(dict.fromkeys(names)))
        answered = [call for call in self._rounds[event.id] if call.pending and event.observation]
        if answered:  # a tool's file may have opened a message, and what follows the result must not join that
            self._answer.next_model()
            self._writer.end_message()
        for call in answered:
            result = _for_tool(event.observation, call.name)
            failed = isinstance(result, str) and result.startswith(_FAILURES)
            self._writer.answer(call, result, "failure" if failed else "success")

    def settle(self) -> None:
        """The agent has moved on, so a tool that never got an observation returned nothing."""
        for call in self._waiting:
            self._writer.answer(call)

    def _begin(self, event: Event, names: list[str]) -> list[OpenCall]:
        self._answer.next_model()
        if event.thought and len(self._answer.pieces) == self._heard:  # usually it repeats what was streamed
            self._writer.reasoning(event.thought)
        self._heard = len(self._answer.pieces)
        calls = []
        for name in names:
            calls.append(call := self._writer.call(name, executor="agent"))
            arguments = _parsed(_for_tool(event.tool_input, name)) or {}
            call.write(jsontext.dumps(arguments if isinstance(arguments, dict) else {"input": arguments}))
            call.running()
        self._writer.end_message()
        return calls


def _for_tool(value: Any, name: str) -> Any:
    """Inputs and observations are JSON keyed by the tool's name, or else the one tool's own."""
    parsed = _parsed(value)
    return parsed[name] if isinstance(parsed, dict) and name in parsed else value


def _parsed(value: Any) -> Any:
    with suppress(msgspec.DecodeError):
        return jsontext.parse_storable(value, jsontext.ANY) if isinstance(value, str) else value
    return value
