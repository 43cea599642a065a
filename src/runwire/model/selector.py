"""Which events a reader wants: channels, crossed with places in the agent tree."""

from collections.abc import Callable, Iterable

from msgspec import Struct, structs

from runwire.model import jsontext
from runwire.model.errors import Problem
from runwire.model.events import (
    Event,
    InterruptRaised,
    InterruptResolved,
    MessageFinished,
    Namespace,
    RunEvent,
    StatePatched,
    StateSnapshot,
    SubagentFinished,
    SubagentStarted,
    public,
)
from runwire.model.states import States

CHANNELS = ("lifecycle", "messages", "tools", "updates", "values", "feedback")
MAX_NAMESPACES = 100  # each is tried on every event
_SNAPSHOT_BYTES = 512 << 10  # in one batch
_OUTLINE = (SubagentStarted, SubagentFinished, InterruptRaised, InterruptResolved)


class Selector(Struct, frozen=True):
    channels: frozenset[str] | None = None  # None is every channel but `values`
    namespaces: tuple[Namespace, ...] = ((),)
    depth: int | None = None  # how many levels below a named namespace
    outline: bool = False  # every subagent's start and finish, and every question, wherever it is
    also: tuple["Selector", ...] = ()  # what any of these selects is selected too

    @classmethod
    def parse(
        cls, channels: str | None = None, namespaces: str | None = None, depth: int | None = None, outline: bool = False
    ) -> "Selector":
        names = frozenset(name.strip() for name in (channels or "").split(",")) - {""}
        for name in sorted(names):
            if name not in CHANNELS and not (name.startswith("custom:") and name != "custom:"):
                known = ", ".join(CHANNELS)
                raise Problem(400, "unknown_channel", f"No channel {name!r}. Use {known}, custom:NAME or custom:*.")
        paths = tuple(tuple(filter(None, path.strip().split("/"))) for path in (namespaces or "").split(",") if path)
        _check_count(len(paths))
        return cls(names or None, paths or ((),), depth, outline)

    def joined(self, others: list["Selector"]) -> "Selector":
        _check_count(sum(len(selector.namespaces) for selector in (self, *others)))
        return structs.replace(self, also=tuple(others))

    @property
    def wants_values(self) -> bool:
        return "values" in (self.channels or ()) or any(other.wants_values for other in self.also)

    @property
    def is_paged_by_runs(self) -> bool:
        """Whether a view has nothing else to count. A subagent's is whole, since its runs may be far back."""
        has_items = self.channels is None or not self.channels <= {"lifecycle", "updates", "values", "feedback"}
        return not has_items and () in self.namespaces

    def matches(self, event: Event) -> bool:
        if isinstance(event, RunEvent) or (self.outline and isinstance(event, _OUTLINE)):
            return True
        # A discarded message takes its calls with it.
        takes_calls = type(event) is MessageFinished and event.discarded and self._has_channel("tools")
        if (takes_calls or self._has_channel(event.channel)) and self.has_place(event.namespace):
            return True
        return bool(self.also) and any(other.matches(event) for other in self.also)

    def select(
        self, events: Iterable[Event], states: States | None = None, show: Callable[[Event], Event] = public
    ) -> list[Event]:
        """What a reader gets. `states`, the state before these events, is needed for `values` and is kept current."""
        if self.wants_values:
            events = _with_snapshots(list(events), States() if states is None else states, self.matches)
        if self != EVERYTHING:
            events = filter(self.matches, events)
        return list(map(show, events))

    def _has_channel(self, channel: str) -> bool:
        if self.channels is None:
            return channel != "values"
        return channel in self.channels or ("custom:*" in self.channels and channel.startswith("custom:"))

    def has_place(self, namespace: Namespace) -> bool:
        for path in self.namespaces:
            below = len(namespace) - len(path)
            if below < 0 or (self.depth is not None and below > self.depth):
                continue
            if all(wanted in (got, got.partition(":")[0]) for wanted, got in zip(path, namespace, strict=False)):
                return True
        return False


EVERYTHING = Selector()


def _check_count(namespaces: int) -> None:
    if namespaces > MAX_NAMESPACES:
        raise Problem(400, "too_many_namespaces", f"A reader can name at most {MAX_NAMESPACES} namespaces.")


def _with_snapshots(events: list[Event], states: States, is_wanted: Callable[[Event], bool]) -> Iterable[Event]:
    """Past `_SNAPSHOT_BYTES`, only each agent's last patch in a run has one: a few bytes may stand for megabytes."""
    last = {(event.run_id, event.namespace): event for event in events if type(event) is StatePatched}
    room = _SNAPSHOT_BYTES
    for event in events:
        yield event
        if type(event) is not StatePatched:
            continue
        state = states.apply(event)
        snapshot = StateSnapshot(
            state=None,
            seq=event.seq,
            time=event.time,
            thread_id=event.thread_id,
            run_id=event.run_id,
            namespace=event.namespace,
        )
        if (room > 0 or event is last[event.run_id, event.namespace]) and is_wanted(snapshot):
            text = jsontext.encode(state)
            snapshot.state, room = jsontext.ANY.decode(text), room - len(text)
            yield snapshot
