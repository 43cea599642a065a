"""The order in which a view's parts are drawn."""

from collections import defaultdict
from functools import cached_property
from itertools import groupby

from runwire.model.events import Namespace
from runwire.model.view import Block, Message, Subagent, ToolCall, View

Item = Message | ToolCall | Subagent


class Outline:
    def __init__(self, view: View) -> None:
        self.view = view
        self._items = defaultdict[Namespace, list[Item]](list)
        items: list[Item] = [*view.messages, *view.tool_calls, *view.subagents]
        for item in sorted(items, key=lambda item: item.seq):
            self._items[item.namespace[:-1] if isinstance(item, Subagent) else item.namespace].append(item)

    def of(self, place: Namespace) -> list[Item]:
        """One agent's messages, calls and subagents, in order."""
        return self._items[place]

    def before(self, message: Message, block: Block) -> list[Item]:
        """Blocks have no `seq`. A call has its own block, and subagents are taken to precede the run's last words."""
        if block.kind == "toolCall":
            return [call] if (call := self._calls.get(block.tool_call_id)) else []
        if block is not self._last_words.get(run := self._run_of(message)):
            return []
        later = (each for each in self.of(()) if isinstance(each, Subagent) and each.seq >= message.seq)
        return [each for each in later if self._run_of(each) == run]

    @cached_property
    def _calls(self) -> dict[str | None, ToolCall]:
        return {call.id: call for call in self.view.tool_calls}

    @cached_property
    def _last_words(self) -> dict[str | None, Block]:
        messages = (item for item in self.of(()) if isinstance(item, Message))
        return {self._run_of(message): block for message in messages for block in _openings(message)}

    def _run_of(self, item: Item) -> str | None:
        run = self.view.run_at(item.seq)
        return run.id if run else None


def _openings(message: Message) -> list[Block]:
    """The blocks of text that do not go on from another."""
    blocks = (block for block in message.blocks if block.kind != "source")
    return [next(group) for kind, group in groupby(blocks, lambda block: block.kind) if kind == "text"]
