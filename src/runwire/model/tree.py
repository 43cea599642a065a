"""A thread as a tree of runs: which events belong to which branch."""

from collections.abc import Iterable

from msgspec import structs

from runwire.model import events as ev
from runwire.model.events import Event
from runwire.model.reducer import Reducer, fold
from runwire.model.selector import Selector
from runwire.model.view import View


class Tree:
    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.seq = 0
        self.starts: dict[str, ev.RunStarted] = {}  # oldest first
        self.ids: set[str] = set()  # of every message, block, call and question, on any branch
        self.questions: dict[str, ev.InterruptRaised] = {}
        self.has_state = False
        self._events: dict[str, list[Event]] = {}
        self.extend(events)

    def extend(self, events: Iterable[Event]) -> None:
        for event in events:
            if type(event) is not ev.BlockDelta:
                self._index(event)
            self._events[event.run_id].append(event)
            self.seq = event.seq or self.seq

    @property
    def newest(self) -> str | None:
        """The run that ends the current branch."""
        return next(reversed(self.starts), None)

    def events_of(self, run_id: str) -> list[Event]:
        """A run's own events, after those that it inherits as a retry."""
        lineage = [run_id]
        while original := self.starts[lineage[-1]].retry_of:
            lineage.append(original)
        events = self._events[lineage.pop()]
        for retry in reversed(lineage):
            events = _inherited(events, self.starts[retry]) + self._events[retry]
        return events

    def holders(self) -> dict[str, str]:
        """For each message, the newest run that has it, as its own or inherited."""
        return {
            event.message_id: run_id
            for run_id in self.starts
            for event in self.events_of(run_id)
            if type(event) is ev.MessageStarted and not event.namespace
        }

    def run_of(self, message_id: str) -> str | None:
        begun = (event for events in self._events.values() for event in events if type(event) is ev.MessageStarted)
        return next((event.run_id for event in begun if event.message_id == message_id), None)

    def end_of(self, run_id: str, message_id: str) -> int:
        return _end_of_kept_messages(self.events_of(run_id), message_id)

    def ancestry(self, run_id: str | None) -> list[str]:
        """The runs of the branch that ends in `run_id`, oldest first."""
        runs = []
        while run_id is not None:
            runs.append(run_id)
            run_id = self.starts[run_id].parent_run_id
        return runs[::-1]

    def branch(self, run_id: str | None) -> list[Event]:
        return [event for run in self.ancestry(run_id) for event in self.events_of(run)]

    def history(self, start: ev.RunStarted) -> Reducer:
        """The fold of all that comes before a new run, private side included."""
        inherited = _inherited(self.events_of(start.retry_of), start) if start.retry_of else []
        return Reducer(self.branch(start.parent_run_id) + inherited)

    def view(self, selector: Selector, run_id: str | None = None) -> View:
        """A branch as readers see it; by default the current one."""
        if selector.wants_values and selector.channels:  # the patches give the same state for less
            selector = structs.replace(selector, channels=selector.channels - {"values"} | {"updates"})
        view = fold(selector.select(self.branch(run_id or self.newest)))
        view.seq = self.seq
        return view

    @staticmethod
    def ids_in(events: Iterable[Event]) -> set[str]:
        return {id for event in events if (id := _new_id(event))}

    def _index(self, event: Event) -> None:
        if id := _new_id(event):
            self.ids.add(id)
        match event:
            case ev.RunStarted():
                self.starts[event.run_id] = event
                self._events[event.run_id] = []
            case ev.InterruptRaised():
                self.questions[event.interrupt_id] = event
            case ev.StatePatched():
                self.has_state = self.has_state or bool(event.patch)


def _new_id(event: Event) -> str | None:
    match event:
        case ev.MessageStarted():
            return event.message_id
        case ev.BlockStarted():
            return event.block_id
        case ev.ToolStarted():
            return event.tool_call_id
        case ev.InterruptRaised():
            return event.interrupt_id
        case ev.SubagentStarted() if "~" in event.namespace[-1]:  # one that we minted
            return event.namespace[-1].partition(":")[2]
    return None


def _inherited(original: list[Event], retry: ev.RunStarted) -> list[Event]:
    last = retry.from_seq or _end_of_kept_messages(original, retry.from_message_id)
    return [event for event in original if event.seq <= last and not isinstance(event, ev.RunEvent)]


def _end_of_kept_messages(events: list[Event], last_kept: str | None) -> int:
    """Where `last_kept` ends, or without one, where the run's input does."""
    end = 0
    for event in events:
        if isinstance(event, ev.MessageStarted) and last_kept is None and event.role == "assistant":
            break
        if isinstance(event, ev.MessageFinished):
            end = event.seq
            if event.message_id == last_kept:
                break
    return end
