"""Messages that a node returns. LangGraph streams them whichever key of the state they go to, hidden ones included."""

from collections.abc import Iterator
from typing import Any

import msgspec

from runwire.dialects.langgraph.content import is_message
from runwire.dialects.langgraph.options import GraphOptions
from runwire.dialects.langgraph.wire import Message, Task
from runwire.model.writer import Writer

Said = tuple[Message, str]  # with its task's namespace

_REMEMBERED = 200  # ids


class Returned:
    def __init__(self, writer: Writer, options: GraphOptions) -> None:
        self.held: dict[str, list[Said]] = {}  # by task, until its end tells where they went
        self._writer = writer
        self._options = options

    @property
    def withheld(self) -> list[str]:
        """LangGraph streams a message once, so not when a later node moves it into the conversation."""
        ids: list[str] = self._writer.memo.get("withheld", [])
        return ids

    @property
    def is_waiting(self) -> bool:
        return bool(self.held or self.withheld)

    def release(self, task: Task) -> list[Said]:
        """What may be shown, now that the task has ended."""
        held, withheld, result = self.held.pop(task.id, []), self.withheld, task.result
        if task.error:  # it does not tell what it wrote
            return [said for said in held if said[0].type == "tool"]
        if not (isinstance(result, dict) and (held or withheld)):
            return held
        public = {said.get("id"): said for key in result if self._is_public(key) for said in _within(result[key])}
        hidden = {said.get("id") for said in _within(result)} - public.keys()
        moved = [(msgspec.convert(public[id], Message), f":{task.id}") for id in withheld if id in public]
        kept = [message.id for message, _ in held if message.id in hidden and message.type != "tool"]
        self._writer.remember(withheld=[id for id in (*withheld, *kept) if id not in public][-_REMEMBERED:] or None)
        return moved + [said for said in held if said[0].id not in kept]

    def _is_public(self, key: str) -> bool:
        """The functional API's return values have keys like `__return__`."""
        return key == self._options.messages_key or key.startswith("__") or self._options.shows(key)


def _within(value: Any) -> Iterator[dict[str, Any]]:
    values = [value]
    while values:
        value = values.pop()
        if is_message(value):
            if isinstance(value.get("id"), str):
                yield value
        elif isinstance(value, dict | list):
            values.extend(value.values() if isinstance(value, dict) else value)
