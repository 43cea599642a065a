"""How much of a thread's history a backend is sent. It is cut at whole turns, the oldest first."""

from bisect import bisect_right
from dataclasses import dataclass
from math import inf

from runwire.model import jsontext
from runwire.model.request import Input, Media, PastCall, Text, ToolResult
from runwire.model.tree import NotLoaded
from runwire.model.view import View

# No tokenizer is the backend's own. This overcounts English, and is about right for Chinese and for JSON.
_BYTES_A_TOKEN = 3
_ATTACHMENT = 1500 * _BYTES_A_TOKEN


@dataclass(frozen=True)
class Budget:
    turns: int | None = None
    tokens: int | None = None

    @property
    def reach(self) -> float:
        """How many turns must be read, or 0 if only their sizes can tell."""
        return self.turns or (0 if self.tokens else inf)

    def kept_turns(self, history: View, inputs: list[Input], *, whole: bool) -> int | None:
        """None if all fit. The newest always stays. `whole` says whether `history` goes back to the start."""
        if self.turns or self.tokens:
            room = self.tokens * _BYTES_A_TOKEN if self.tokens else inf
            for kept, size in enumerate(reversed(_turn_sizes(history, inputs, weigh=bool(self.tokens)))):
                room -= size
                if kept and (kept == self.turns or room < 0):
                    return kept
        if not whole:
            raise NotLoaded(self.reach)
        return None


def _turn_sizes(history: View, inputs: list[Input], *, weigh: bool) -> list[int]:
    starts = history.turn_starts()
    sizes = [0] * (1 + len(starts))  # the first is for what comes before any turn
    for message in history.messages if weigh else ():
        if not message.namespace:
            size = sum(_ATTACHMENT if block.url else _bytes(block.text or block.data) for block in message.blocks)
            sizes[bisect_right(starts, message.seq)] += size
    for call in history.tool_calls if weigh else ():
        if not call.namespace:
            sizes[bisect_right(starts, call.seq)] += _bytes(call.arguments) + _bytes(call.result)
    for given in inputs:
        sizes += [0] if given.role == "user" else []
        sizes[-1] += sum(map(_part_bytes, given.parts)) if weigh else 0
    return sizes[1:]


def _part_bytes(part: object) -> int:
    match part:
        case Media():
            return _ATTACHMENT
        case Text(text=value) | ToolResult(result=value) | PastCall(arguments=value):
            return _bytes(value)
    return _bytes(part)


def _bytes(value: object) -> int:
    return len(jsontext.as_text(value).encode())
