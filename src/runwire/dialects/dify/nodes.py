"""A workflow's nodes as steps. Their inputs and outputs may hold anything, so only titles are shown."""

from collections.abc import Iterable
from itertools import chain, count

from runwire.dialects.dify.wire import Data
from runwire.model.events import Usage
from runwire.model.writer import Writer


class Nodes:
    def __init__(self, writer: Writer, usage: Usage, done: Iterable[str]) -> None:
        """`done` are those that finished before a pause, which a resumed stream lists again."""
        self.done = dict.fromkeys(done)
        self._earlier = set(self.done)
        self._writer = writer
        self._usage = usage
        self._open: dict[str, str] = {}

    def start(self, node: Data) -> None:
        id, title = node.node_id or "", node.title or node.node_type or "node"
        # An iteration or a loop is one step, however many rounds it has.
        if (node.iteration_id or node.loop_id or id) != id or id in self._open or id in self._earlier:
            return
        names, taken = chain([title], (f"{title} ({n})" for n in count(2))), set(self._open.values())
        self._open[id] = next(name for name in names if name not in taken)  # parallel branches may share a title
        self._writer.start_step(self._open[id])

    def finish(self, node: Data) -> None:
        id = node.node_id or ""
        if node.node_type not in ("iteration", "loop") and id not in self._earlier:
            self._count(node)
        if id in self._open and node.status != "paused":
            self.done[id] = None
            self._writer.end_step(self._open.pop(id))

    def close(self) -> None:
        while self._open:
            self._writer.end_step(self._open.popitem()[1])

    def _count(self, node: Data) -> None:
        """A workflow's own ending has only the sum of both kinds of token."""
        for part in (node.process_data, node.outputs if node.node_type in ("llm", "agent") else None):
            match part:
                case {"usage": {"prompt_tokens": int(given), "completion_tokens": int(made)}}:
                    self._usage.input = (self._usage.input or 0) + given
                    self._usage.output = (self._usage.output or 0) + made
                    return
