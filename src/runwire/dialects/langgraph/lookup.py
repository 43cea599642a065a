"""Asking LangGraph what it has stored, since a memo knows nothing of what other branches have done there."""

from collections.abc import Generator
from dataclasses import dataclass

from runwire.dialects.langgraph.position import Inner, Position
from runwire.dialects.langgraph.wire import Stored

_FAR_BACK = 200  # checkpoints of one subgraph


@dataclass
class Lookup:
    """For one checkpoint, or else for a namespace's newest ones."""

    namespace: str
    checkpoint: str | None = None
    limit: int = 1


def can_take_answers(at: Position, subgraphs: dict[str, Inner]) -> Generator[Lookup, list[Stored], bool]:
    """A subgraph resumes at its newest checkpoint. And once the root has a newer one, its finished nodes run again."""
    places = {name: inner.at for name, inner in subgraphs.items() if inner.is_known} | ({"": at.at} if at.done else {})
    for namespace, id in places.items():
        if not _is_at(id, (yield Lookup(namespace))):
            return False
    return True


def can_share_step(at: Position, subgraphs: dict[str, Inner]) -> Generator[Lookup, list[Stored], bool]:
    """Whether the root's step can run again unforked, and be given no answer or result of another branch."""
    tasks = [task for stored in (yield Lookup("", at.at)) for task in stored.tasks]
    if _is_at(at.at, (yield Lookup(""))):
        finished = {*at.done, *(name for name, inner in subgraphs.items() if inner.is_over)}
        if any(task.result is not None and finished.isdisjoint(task.names) for task in tasks):
            return False
    elif at.done:
        return False
    own = {asked.id for task in tasks for asked in task.interrupts}
    for namespace in subgraphs if own else ():
        history = yield Lookup(namespace, limit=_FAR_BACK)
        own -= {asked.id for stored in history for task in stored.tasks for asked in task.interrupts}
    return not own


def _is_at(id: str | None, found: list[Stored]) -> bool:
    return any(stored.checkpoint and stored.checkpoint.checkpoint_id == id for stored in found)
