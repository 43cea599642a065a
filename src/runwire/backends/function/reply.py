"""What a relay gives back. It is read from the log, the first time and every later one."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from runwire.model.events import Finish
from runwire.model.view import View


@dataclass(frozen=True)
class FinishedCall:
    id: str
    name: str
    arguments: Any


@dataclass(frozen=True)
class Reply:
    text: str
    calls: list[FinishedCall]  # those that need a result, or were refused: the model has more to hear
    finish: Finish | None
    message_ids: list[str]


def read(ids: dict[str, Any], view: View) -> Reply:
    calls = [FinishedCall(call.id, call.name, call.arguments) for call in view.tool_calls if call.id in ids["calls"]]
    return Reply(text_of(ids["messages"], view), calls, ids["finish"], ids["messages"])


def text_of(message_ids: Collection[str], view: View) -> str:
    wanted = set(message_ids)
    return "".join(message.text for message in view.messages if message.id in wanted and message.role == "assistant")
