"""Where a graph stands on this branch, kept in the memo as its stream goes by."""

from typing import Any

import msgspec

from runwire.dialects.langgraph.tree import Graph
from runwire.dialects.langgraph.wire import Checkpoint
from runwire.model.events import Namespace
from runwire.model.writer import Writer

_INNER = "in "


class Place(msgspec.Struct, omit_defaults=True):
    """A graph's newest checkpoint, and what has happened in the step that follows it."""

    head: str | None = None
    fork: str | None = None  # the copy of `head` in which the step runs. LangGraph does not always copy a copy
    waiting: tuple[str, ...] = ()  # calls that have no result in its state
    done: tuple[str, ...] = ()  # nodes that have finished beside others, and ran no subgraph

    @property
    def at(self) -> str | None:
        return self.fork or self.head


class Inner(Place):
    """Of a subgraph in the root's step."""

    moved: bool = False  # a node of it has finished
    is_known: bool = False  # it is a node's own subgraph, which LangGraph can find: not one in a tool or deeper
    is_told: bool = False  # the root's messages can account for its work: it speaks there, or a call's result does
    is_over: bool = False


class Position(Place):
    seen: str | None = None  # our newest message that `head` accounts for
    asked: tuple[str, ...] = ()  # the namespaces that have asked
    revisited: bool = False  # the thread's newest checkpoint may be another branch's
    is_parallel: bool = False  # a subgraph runs beside other nodes
    speakers: tuple[Namespace, ...] = ()  # subgraphs that were given the conversation, and have not yet returned it


def position_of(memo: dict[str, Any]) -> Position:
    return msgspec.convert(memo, Position)


def subgraphs_of(memo: dict[str, Any]) -> dict[str, Inner]:
    """By LangGraph's namespace."""
    return {key.removeprefix(_INNER): msgspec.convert(memo[key], Inner) for key in memo if key.startswith(_INNER)}


def forget(writer: Writer, *kept: str) -> None:
    keys = [key for key in writer.memo if key in Position.__struct_fields__ or key.startswith(_INNER)]
    writer.remember(**{key: None for key in keys if key not in kept})


def reach(writer: Writer, checkpoint: Checkpoint, waiting: list[str], seen: str | None) -> None:
    if checkpoint.id == position_of(writer.memo).at:
        if writer.request and writer.request.branched:
            writer.remember(revisited=True)
    elif checkpoint.source == "fork" and "head" in writer.memo:
        forget(writer, "head", "waiting", "seen", "speakers")
        writer.remember(fork=checkpoint.id)
    else:
        forget(writer, "seen", "waiting")
        writer.remember(head=checkpoint.id, seen=seen, waiting=waiting)


def reach_inside(writer: Writer, graph: Graph, step: Checkpoint) -> None:
    """`step` is the root's checkpoint."""
    checkpoint, key = graph.stored, _INNER + graph.stored.namespace
    inner = msgspec.convert(writer.memo.get(key, {}), Inner)
    if checkpoint.id == inner.at:
        return
    if checkpoint.source == "fork":
        inner.fork, inner.done = checkpoint.id, ()
    else:
        inner = Inner(checkpoint.id, None, tuple(graph.waiting), moved=(checkpoint.step or 0) > 0)
    inner.is_known = any(task.state and checkpoint.namespace in task.names for task in step.tasks)
    inner.is_told = graph.serves_call or list(graph.writer.namespace) in writer.memo.get("speakers", ())
    inner.is_over = not checkpoint.next
    within = dict.fromkeys(name for name in writer.memo if name.startswith(f"{key}|"))
    writer.remember(**within, **{key: inner}, is_parallel=len(step.next) > 1 or None)


def finish_node(writer: Writer, namespace: str, node: str) -> None:
    if not namespace:
        add(writer, "done", node)
    elif inner := writer.memo.get(_INNER + namespace):
        writer.remember(**{_INNER + namespace: inner | {"done": sorted({*inner.get("done", ()), node})}})


def add(writer: Writer, key: str, item: Any) -> None:
    if item not in (items := writer.memo.get(key, [])):
        writer.remember(**{key: [*items, item]})
