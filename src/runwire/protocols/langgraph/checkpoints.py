"""A thread's runs as LangGraph's checkpoints: one before the user's message, one after it, and one at a run's end.

A checkpoint's id is a `seq`: of its last message's start, or for a run's end, of the run's start.
"""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass

from runwire.model import events as ev
from runwire.model.errors import Problem
from runwire.model.events import Event, Namespace
from runwire.model.reducer import Reducer
from runwire.model.tree import Tree, begins_turn, end_of
from runwire.model.view import View
from runwire.protocols.common import timestamp
from runwire.protocols.langgraph import interrupts, messages
from runwire.protocols.langgraph.messages import Json, Places


@dataclass(frozen=True)
class Checkpoint:
    seq: int
    parent: int | None = None
    run_id: str | None = None  # None for the empty thread
    message_id: str | None = None  # None at a run's end
    time: int = 0

    @property
    def id(self) -> str:
        return _id(self.seq)

    @property
    def parent_id(self) -> str | None:
        return None if self.parent is None else _id(self.parent)


def of_run(tree: Tree, run_id: str) -> list[Checkpoint]:
    """Oldest first. A retry shares with its original those that it inherits."""
    started = tree.start_of(run_id)
    said = [event for event in tree.events_of(run_id) if type(event) is ev.MessageStarted and not event.namespace]
    end = max((n + 1 for n, event in enumerate(said) if begins_turn(event)), default=0)
    parent, points = tree.starts[started.parent_run_id].seq if started.parent_run_id else 0, []
    for event in said[:end][-2:]:
        points.append(Checkpoint(event.seq, parent, run_id, event.message_id, event.time))
        parent = event.seq
    return [*points, Checkpoint(started.seq, parent, run_id, time=tree.own_events(run_id)[-1].time)]


def of_thread(tree: Tree) -> list[Checkpoint]:
    """On every branch, oldest first."""
    points = {0: Checkpoint(0, time=next(iter(tree.starts.values())).time)} if tree.starts else {}
    for run_id in tree.starts:
        for point in of_run(tree, run_id):
            points.setdefault(point.seq, point)
    return list(points.values())


def find(tree: Tree, id: str | None) -> Checkpoint:
    """By default, the end of the current branch."""
    if id is None:
        return of_run(tree, tree.newest)[-1] if tree.newest else Checkpoint(0)
    if point := next((point for point in of_thread(tree) if point.id == id), None):
        return point
    raise Problem(404, "unknown_checkpoint", f"There is no checkpoint {id!r} in this thread.")


def current_first(newest_first: list[Checkpoint]) -> list[Checkpoint]:
    """At a fork the hook shows the sibling that is listed first, so that has to be the one that leads to the newest."""
    points = list(newest_first)
    on_branch = points[0] if points else None
    while on_branch:
        own, first = points.index(on_branch), [point.parent for point in points].index(on_branch.parent)
        points[own], points[first] = points[first], points[own]
        on_branch = next((point for point in points if point.seq == on_branch.parent), None)
    return points


def views(tree: Tree, points: list[Checkpoint]) -> Iterator[View]:
    """Each is good until the next is taken: checkpoints along one branch share one fold."""
    reducer, folded = Reducer(), list[Event]()
    for point in points:
        events = tree.branch(point.run_id)
        if point.message_id:
            cut = end_of(tree.events_of(point.run_id or "")[::-1], point.message_id)
            events = [event for event in events if event.seq <= cut]
        if events[: len(folded)] != folded:
            reducer, folded = Reducer(), []
        for event in events[len(folded) :]:
            reducer.apply(event)
        folded = events
        yield reducer.view()


def states(tree: Tree, thread_id: str, points: list[Checkpoint], place: Namespace = ()) -> Iterator[Json]:
    """With a `place`, a subagent's, at those of the checkpoints that have it."""
    for point, view in zip(points, views(tree, points), strict=True):
        places = Places(view.subagents)
        namespace = next((own for own, shown in places.items() if shown == place), None)
        if namespace is None:
            continue
        view.state = deepcopy(view.state)
        state = _state(thread_id, point, "|".join(place), messages.values(view, places, namespace))
        if point.message_id:
            state |= {"next": ["agent"], "tasks": _subgraphs(tree, point)}
        elif point.run_id and not place:
            state |= _outcome(tree, view, places)
        yield state


def waits(tree: Tree, view: View) -> list[interrupts.Wait]:
    """Once another run has followed, a checkpoint waits for nothing."""
    return interrupts.waits(view) if view.runs and not tree.children(view.runs[-1].id) else []


def unstarted(thread_id: str) -> Json:
    return _state(thread_id, Checkpoint(0), "", {}) | {"checkpoint": None, "created_at": None}


def _id(seq: int) -> str:
    return f"{seq:012}"  # the hook sorts them as text


def _state(thread_id: str, point: Checkpoint, place: str, values: Json) -> Json:
    def reference(id: str | None) -> Json | None:
        return {"thread_id": thread_id, "checkpoint_ns": place, "checkpoint_id": id} if id else None

    return {
        "values": values,
        "next": [],
        "tasks": [],
        "interrupts": [],
        "checkpoint": reference(point.id),
        "parent_checkpoint": reference(point.parent_id),
        "metadata": {"run_id": point.run_id} if point.run_id else {},
        "created_at": timestamp(point.time),
    }


def _outcome(tree: Tree, view: View, places: Places) -> Json:
    run = view.runs[-1]
    if run.status == "running":
        return {"next": None}  # one hook shows a node here as a breakpoint; the other takes [] for an idle thread
    if run.error:
        return {"tasks": [_task(run.id, "agent") | {"error": messages.error(run.error)}]}
    shown = [wait.shown() | {"namespace": places[wait.namespace]} for wait in waits(tree, view)]
    task = _task(run.id, "agent") | {"interrupts": shown}
    return {"next": ["agent"], "tasks": [task], "interrupts": shown} if shown else {}


def _subgraphs(tree: Tree, point: Checkpoint) -> list[Json]:
    """The hook finds a loaded thread's subgraphs among the tasks that followed its checkpoints."""
    begun = (event for event in tree.own_events(point.run_id or "") if type(event) is ev.SubagentStarted)
    return [
        _task(event.namespace[0], event.name) | {"checkpoint": {"checkpoint_ns": event.namespace[0]}}
        for event in begun
        if len(event.namespace) == 1 and not event.tool_call_id
    ]


def _task(id: str, name: str) -> Json:
    return {"id": id, "name": name, "error": None, "interrupts": [], "checkpoint": None, "state": None}
