"""Where a variant of a run begins: what it inherits of the original."""

from runwire.model import events as ev
from runwire.model.errors import Problem
from runwire.model.events import Event
from runwire.model.inputs import is_given
from runwire.model.reducer import fold
from runwire.model.request import Retry
from runwire.model.tree import Tree, end_of, input_messages

_BROKEN_OFF = ("failed", "cancelled")


def variant(tree: Tree, retry: Retry, *, edits: bool) -> ev.RunStarted:
    """With `edits`, a new message takes the place of the user's, or follows `from_message_id`."""
    run_id, events = retry.run_id, tree.events_of(retry.run_id)
    view, inputs = fold(e for e in events if isinstance(e, ev.MessageEvent | ev.RunEvent)), input_messages(events)
    finished = {message.id for message in view.messages if message.status == "complete"}
    finished |= _with_begun_calls(events) & {message.id for message in view.messages}
    if retry.continues:
        if (run := view.runs[-1]).status not in ("failed", "cancelled", "running") and run.finish != "tool_calls":
            detail = f"The run {run_id!r} is {run.status}. Continue one that failed or was stopped, or retry this one."
            raise Problem(409, "nothing_to_continue", detail)
        ends = (e.message_id for e in reversed(events) if type(e) is ev.MessageFinished and e.message_id in finished)
        return sibling(tree, run_id, next(ends, None), with_work=True)
    if retry.from_message_id is not None:
        if retry.from_message_id not in finished:
            detail = f"fromMessageId names {retry.from_message_id!r}, which is no finished message of {run_id!r}."
            raise Problem(400, "unknown_message", detail)
        return sibling(tree, run_id, retry.from_message_id)
    if edits and (said := [n for n, m in enumerate(view.messages) if m.role == "user" and not m.namespace]):
        return replacing(tree, run_id, view.messages[said[-1] - 1].id if said[-1] else None)
    return sibling(tree, run_id, inputs[-1] if inputs else None)


def replacing(tree: Tree, run_id: str, last_kept: str | None) -> ev.RunStarted:
    """For new input in place of all that follows a message, or in place of the whole run."""
    if last_kept is None:
        return ev.RunStarted(parent_run_id=tree.starts[run_id].parent_run_id)
    return sibling(tree, run_id, last_kept)


def sibling(tree: Tree, run_id: str, last_kept: str | None, *, with_work: bool = False) -> ev.RunStarted:
    """It inherits the run up to a message, and with an agent's message, what the agent did before its next one.

    That brings the state, and the backend's own checkpoint, that go with the message.
    """
    events = [event for event in tree.events_of(run_id) if type(event) is not ev.FeedbackGiven]
    cut = end_of(events, last_kept) or _end_of_opening(events)
    if with_work or (last_kept and not _is_the_clients(events, last_kept)):
        cut = _end_of_work([event for event in events if event.seq > cut]) or events[-1].seq
    return ev.RunStarted(
        parent_run_id=tree.starts[run_id].parent_run_id,
        retry_of=run_id,
        from_message_id=last_kept,
        from_seq=cut,
        discarded=_unfinished(events, cut),
    )


def _end_of_work(later: list[Event]) -> int | None:
    """Before the next message or the run's end. What a failure or a stop closed stays open, to be taken up."""
    end: Event | None = next((e for e in later if isinstance(e, ev.MessageStarted | ev.RunFinished)), None)
    if isinstance(end, ev.RunFinished) and end.status in _BROKEN_OFF:
        endings = (e for e in later if isinstance(e, ev.ToolFinished | ev.SubagentFinished | ev.RunFinished))
        return next(ending.seq for ending in endings if ending.status in _BROKEN_OFF) - 1
    return end.seq - 1 if end else None


def _end_of_opening(events: list[Event]) -> int:
    """For a run with no input: the state that it was given stays."""
    match events[1:2]:
        case [ev.StatePatched(patch=[{"op": "replace", "path": ""}], namespace=()) as given]:
            return given.seq
    return events[0].seq


def _is_the_clients(events: list[Event], message_id: str) -> bool:
    return any(type(e) is ev.MessageStarted and e.message_id == message_id and is_given(e) for e in events)


def _with_begun_calls(events: list[Event]) -> set[str]:
    """Such a message stays even if it was cut: a model that is not shown the call would make it again."""
    begun = {e.tool_call_id for e in events if isinstance(e, ev.ToolReady | ev.ToolRunning) and ev.may_run(e)}
    return {e.message_id for e in events if type(e) is ev.ToolStarted and e.tool_call_id in begun and e.message_id}


def _unfinished(events: list[Event], cut: int) -> tuple[str, ...]:
    """The messages that had begun by then, and were not complete or were later taken back."""
    standing, begun, acted = set(), [], _with_begun_calls(events)
    for event in events:
        if type(event) is ev.MessageStarted and event.seq <= cut:
            begun.append(event.message_id)
        elif type(event) is ev.MessageFinished and event.seq <= cut:
            if event.status == "complete" or (event.message_id in acted and not event.discarded):
                standing.add(event.message_id)
        elif type(event) is ev.RunRetrying:
            standing.difference_update(event.discarded)
    return tuple(id for id in begun if id not in standing)
