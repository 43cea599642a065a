"""What a store keeps beside the events in order to find things. All of it follows from them."""

from runwire.model import events as ev
from runwire.model.attempts import Attempts
from runwire.model.events import Event
from runwire.model.request import Caller
from runwire.model.snapshot import Snapshot
from runwire.model.tree import TURNS_BETWEEN_SNAPSHOTS, NotLoaded, Tree, begins_turn
from runwire.store.base import Commit, Head, Notice, Score

_NOTED = {ev.RunStarted, ev.RunFinished, ev.InterruptRaised, ev.InterruptResolved, ev.ThreadUpdated, ev.FeedbackGiven}
_TITLE = 80  # characters


def derive(events: list[Event], commit: Commit, attempts: Attempts, *, notices: bool = False) -> None:
    """Add what follows from one thread's next events. `attempts` has been fed those before them."""
    head, under_way = None, attempts.current
    for ended in attempts.feed(events):
        commit.attempts.append(ended)
        commit.scores += [
            Score(ended.thread_id, ended.seq, ended.parent_run_id, None, False, call_id, 1 if succeeded else -1)
            for call_id, succeeded in ended.earlier_results.items()
            if ended.parent_run_id
        ]
    if attempts.current is not under_way and attempts.current:
        commit.attempts.append(attempts.current)
    for event in events:
        if type(event) not in _NOTED:
            continue
        match event:
            case ev.RunStarted() | ev.RunFinished():
                if head is None:
                    commit.heads.append(head := Head(event.thread_id, None, None, "", event.time, 0))
                head.run_id, head.updated_at = event.run_id, event.time
                if isinstance(event, ev.RunFinished):
                    head.status = event.status
                    commit.notices += [Notice(event.thread_id, event.run_id, event.seq)] if notices else []
                else:
                    head.agent, head.status = event.agent, "running"
                    head.agents += [] if event.agent is None else [event.agent]
                if event.seq == 1:
                    head.owner, head.title = Caller.of(event).owner, _title(events)
            case ev.InterruptRaised():
                commit.asked.append(event)
            case ev.InterruptResolved():
                commit.settled.append(event)
            case ev.ThreadUpdated():
                commit.labels.append(event)
            case ev.FeedbackGiven() if "given" not in (event.private or {}):
                place = event.thread_id, event.seq, event.run_id, event.backend
                commit.scores.append(Score(*place, True, event.message_id, event.score or 0))


def snapshots_of(events: list[Event]) -> list[Snapshot]:
    """For a whole thread that was made elsewhere."""
    taken: list[Snapshot] = []
    newest, turns, due = None, 0, TURNS_BETWEEN_SNAPSHOTS
    for event in events:
        turns += begins_turn(event)
        if type(event) is not ev.RunStarted:
            continue
        if turns >= due and event.parent_run_id == newest:
            last = taken[-1].mark.turns if taken else 0
            if snapshot := _snapshot_before(event, events, taken):
                taken.append(snapshot)
            # Each try folds all since the last, so those that come to nothing must get rarer.
            due = turns + (TURNS_BETWEEN_SNAPSHOTS if snapshot else 1 + (turns - last) // 4)
        newest = event.run_id
    return taken


def _snapshot_before(start: ev.RunStarted, events: list[Event], taken: list[Snapshot]) -> Snapshot | None:
    back = 1
    while True:
        base = taken[-back] if back <= len(taken) else None
        earlier = b"".join(snapshot.mark.ids for snapshot in taken[: len(taken) - back + 1]) if base else b""
        tree = Tree(events[base.mark.seq if base else 0 : start.seq - 1], base, earlier)
        try:
            return tree.snapshot(tree.history(start), taken[-1].mark if taken else None)
        except NotLoaded:
            back *= 2


def _title(events: list[Event]) -> str | None:
    """Until it is given one, a thread is called by its user's first words. An agent's might be hidden."""
    said = next((event.message_id for event in events if type(event) is ev.MessageStarted and begins_turn(event)), None)
    blocks = (event for event in events if type(event) is ev.BlockStarted and event.message_id == said)
    text = next((block.block_id for block in blocks if block.kind == "text"), None)
    first = next((event.delta for event in events if type(event) is ev.BlockDelta and event.block_id == text), "")
    words = " ".join(first[: 10 * _TITLE].split())
    return f"{words[: _TITLE - 1]}…" if len(words) > _TITLE else words or None
