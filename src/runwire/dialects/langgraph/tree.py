"""The graph and its subgraphs as a tree of agents, and their nodes as steps."""

from dataclasses import dataclass, field
from typing import Any

from runwire.dialects.langgraph.reply import Reply
from runwire.dialects.langgraph.wire import Checkpoint, Path, Task
from runwire.model.errors import RunFailure
from runwire.model.events import MessageEnding
from runwire.model.parts import OpenCall
from runwire.model.writer import Writer


@dataclass
class Node:
    """A task that is running."""

    name: str
    calls: list[OpenCall]  # those that it is there to run
    is_step: bool
    subgraphs: list["Graph"] = field(default_factory=list)

    @property
    def call(self) -> OpenCall | None:
        return self.calls[0] if len(self.calls) == 1 else None


class Graph:
    def __init__(self, writer: Writer, parent: "Graph | None" = None) -> None:
        self.writer = writer
        self.nodes: dict[str, Node] = {}  # by task id
        self.replies: dict[str, dict[Reply, None]] = {}  # those that are open, by task id
        self.done: set[str] = set()  # tasks of this step that finished in an earlier run
        self.checkpoint: str | None = parent.checkpoint if parent else None
        self.stored = Checkpoint()  # its own newest
        self.waiting: list[str] = []  # calls that have no result in its state
        self.serves_call: bool = bool(parent and (parent.waiting or parent.serves_call))
        self.error: str | None = None  # of a node, until the graph goes on in spite of it
        self._children: dict[Path, Graph] = {}
        self.surfaces = writer.fork()  # the A2UI of one node shares a message

    def at(self, path: Path) -> "Graph":
        """The subgraph there, which is started if it is not running."""
        graph, at = self, 0
        while at < len(path):
            # A node's second subgraph has a number after the node's own element.
            length = 2 if at + 1 < len(path) and path[at + 1].isdigit() else 1
            graph, at = graph._child(path[at : at + length]), at + length
        return graph

    def start(self, task: Task) -> Node:
        self.error = None
        if task.id not in self.nodes:
            self.nodes[task.id] = Node(task.name, self._calls_of(task), task.id not in self.done)
            if self.nodes[task.id].is_step:
                self.writer.start_step(task.name)
        return self.nodes[task.id]

    def finish(self, task_id: str, status: MessageEnding = "complete") -> None:
        for reply in self.replies.pop(task_id, ()):
            reply.end(status)
        self.surfaces.end_message()
        if node := self.nodes.pop(task_id, None):
            for subgraph in node.subgraphs:
                subgraph.end()
            if node.is_step:
                self.writer.end_step(node.name)

    def finish_all(self, status: MessageEnding = "complete") -> None:
        for task_id in [*self.nodes, *self.replies]:
            self.finish(task_id, status)
        for child in self._children.values():
            child.end()
        self._children.clear()
        self.surfaces.end_message()

    def end(self) -> None:
        if self.error is None:
            self.finish_all()
            self.writer.complete()
        else:
            self.finish_all("failed")
            self.writer.fail(RunFailure("agent_error", "A node of the subgraph raised an error.", cause=self.error))

    def _child(self, key: Path) -> "Graph":
        child = self._children.get(key)
        if child and not child.writer.scope.ended:
            return child
        name, _, task_id = key[0].partition(":")
        # A subgraph that keeps its own memory is named without its task.
        task_id = task_id or next((id for id, node in self.nodes.items() if node.name == name), name)
        node = self.nodes.get(task_id)
        call = node.call if node else None
        writer = self.writer.subagent(call.name if call else name, "-".join([task_id, *key[1:]]), call)
        child = self._children[key] = Graph(writer, self)
        if node:
            node.subgraphs.append(child)
        return child

    def _calls_of(self, task: Task) -> list[OpenCall]:
        """A prebuilt agent sends each call to a task of its own. A plain `ToolNode` runs all that are waiting."""
        given: Any = task.input.get("tool_call") if isinstance(task.input, dict) else task.input
        named = [item for item in (given if isinstance(given, list) else [given]) if _is_call(item)]
        if named:
            return [call for item in named if (call := self.writer.find_call(item["id"]))]
        if "tool" not in task.name.lower() or "." in task.name:  # a middleware's hook has a dot in its name
            return []
        return [call for call in self.writer.open_calls.values() if call.namespace == self.writer.namespace]


def _is_call(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("id"), str) and "args" in value and "name" in value
