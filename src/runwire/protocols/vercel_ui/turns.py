"""A branch's events, cut into turns. To this client, all that answers a user's message is one message."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

from msgspec.structs import replace

from runwire.model import events as ev
from runwire.model.events import Event
from runwire.model.ids import answer_id
from runwire.model.inputs import is_given
from runwire.model.tree import begins_turn


@dataclass
class Turn:
    run_id: str  # of the run that holds the user's message, perhaps by inheriting it
    events: list[Event] = field(default_factory=list)
    shares_run: bool = False  # with the next turn

    @property
    def answer_id(self) -> str:
        """One that the runtime finds again when the client sends it back. An adopted answer keeps its own."""
        said = (e for e in reversed(self.events) if type(e) is ev.MessageStarted and not e.namespace)
        own = (e.message_id for e in said if e.role == "assistant" and (self.shares_run or is_given(e)))
        return next(own, answer_id(self.run_id))


def discarded(events: Iterable[Event]) -> set[str]:
    ids: set[str] = set()
    for event in events:
        if isinstance(event, ev.RunRetrying | ev.RunStarted):
            ids.update(event.discarded)
        elif type(event) is ev.MessageFinished and event.discarded:
            ids.add(event.message_id)
    return ids


def turns_of(branch: list[Event]) -> list[Turn]:
    """The first is what comes before any user's message, which is seldom more than the start of a run."""
    turns = [Turn(branch[0].run_id)] if branch else []
    run_id, began = "", 0
    for event in _joined(branch):
        turn = turns[-1]
        if type(event) is ev.RunStarted:
            if event.retry_of and turn.run_id == run_id:  # it takes the place of the run whose events it inherits
                turn.run_id = event.run_id
            run_id, began = event.run_id, len(turn.events)
        elif begins_turn(event):
            turn.shares_run = turn.run_id == run_id
            turns.append(Turn(run_id, _take_given_state(turn.events, began)))
            began = 0
        turns[-1].events.append(event)
    return turns


def _take_given_state(events: list[Event], began: int) -> list[Event]:
    """The state with which a run begins is logged before its input, and belongs to the new turn."""
    patches = [at for at in range(began, len(events)) if type(events[at]) is ev.StatePatched]
    return [events.pop(began + 1)] if patches == [began + 1] else []


def _joined(events: list[Event]) -> Iterator[Event]:
    """The client copies and renders its message for every chunk, so the past comes in few."""
    for block_id, group in groupby(events, lambda event: event.block_id if type(event) is ev.BlockDelta else None):
        if block_id is None:
            yield from group
        else:
            deltas = [event for event in group if type(event) is ev.BlockDelta]
            yield replace(deltas[-1], delta="".join([event.delta for event in deltas]))
