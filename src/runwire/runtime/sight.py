"""A thread as one caller sees it. Every route gets its events and trees here, so none can pass the veil by."""

from collections.abc import Callable, Mapping
from copy import copy
from functools import partial
from typing import TypeVar

from runwire.model.events import Event, RunStarted
from runwire.model.request import Caller
from runwire.model.tree import Tree
from runwire.policy.veil import Veil
from runwire.policy.visibility import NOTHING, Hidden
from runwire.runtime.access import Standing, standing_of
from runwire.runtime.agent import Agent
from runwire.runtime.loader import Loader
from runwire.runtime.thread import Encodings, Push, Reader, Thread
from runwire.store.log import Log

T = TypeVar("T")


def hidden_from(caller: Caller, thread: Thread, agents: Mapping[str, Agent]) -> dict[str, Hidden]:
    """By each agent that has run in the thread."""
    retired = {name: hidden for name, hidden in thread.retired.items() if name in thread.agents}
    return {name: agents[name].hidden_from(caller) for name in thread.agents if name in agents} | retired


class Sight:
    __slots__ = ("_agents", "_standing", "caller", "log", "pointers", "thread")

    def __init__(
        self, log: Log, agents: Mapping[str, Agent], thread: Thread, caller: Caller, standing: Standing
    ) -> None:
        self.log = log
        self.thread = thread
        self.caller = caller
        self._agents = agents
        self._standing = standing
        self.pointers = False

    def with_pointers(self) -> "Sight":
        """The same, for one who has no need of large payloads: they are not fetched."""
        sight = copy(self)
        sight.pointers = True
        return sight

    @property
    def is_owner(self) -> bool:
        return self._standing == "owner"

    @property
    def is_guest(self) -> bool:
        return self._standing == "guest"

    @property
    def rules(self) -> dict[str, Hidden]:
        return hidden_from(self.caller, self.thread, self._agents)

    def sees_all(self, rules: dict[str, Hidden]) -> bool:
        return self.is_owner and all(hidden == NOTHING for hidden in rules.values())

    def check(self) -> None:
        """A share may be taken back, and a thread that was empty may have become someone else's."""
        if self._standing not in ("operator", standing_of(self.caller, self.thread, self._agents)):
            raise self.thread.unknown()
        self.thread.check_not_erased()

    async def ask(
        self, question: Callable[[Tree], T], *, at: int | None = None, turns: float = 0, only_folded: bool = False
    ) -> T:
        """As `Loader.ask`, up to `at` or to the moment of this call."""
        self.check()
        loader = self._loader(self.thread.seq if at is None else at, turns, only_folded)
        async with self.thread.turn():
            return await loader.ask(question)

    async def veil_at(self, seq: int, rules: dict[str, Hidden] | None = None) -> Veil | None:
        """One that has had the events up to there, if this caller needs any."""
        loader = self.with_pointers()._loader(seq, 0, rules=rules)
        if not loader.make_veil:
            return None
        async with self.thread.turn():
            return await loader.ask(lambda _: loader.veil)

    def _loader(
        self, at: int, turns: float, only_folded: bool = False, rules: dict[str, Hidden] | None = None
    ) -> Loader:
        rules = rules or self.rules
        make_veil = None if self.sees_all(rules) else partial(Veil, rules, is_owner=self.is_owner)
        return Loader(
            self.log,
            self.thread,
            at=at,
            turns=turns,
            make_veil=make_veil,
            pointers=self.pointers,
            only_folded=only_folded,
        )


class Follower(Reader):
    """A reader of what one caller sees. It raises `Problem` once the caller may read no more, which is no ending."""

    __slots__ = ("_outdated", "_revision", "_rules", "_sight", "_veil")

    def __init__(
        self, sight: Sight, after: int, *, last: int | None = None, run: str | None = None, stay: bool = False
    ) -> None:
        super().__init__(sight.log, sight.thread, after, last=last, run=run, stay=stay, pointers=sight.pointers)
        self._sight = sight
        self._veil: Veil | None = None
        self._revision = -1  # of the thread, when the veil was made
        self._rules: dict[str, Hidden] = {}  # the veil's
        self._outdated = False  # by a reload. In mid-run, other rules would leave things open, or never opened

    async def next(self, push: Push | None = None) -> list[Event] | None:
        if self._revision != self._thread.revision and not self._thread.erased:
            await self._look_again(self.cursor)
        push = None if self._outdated else push
        events = await super().next(partial(_push_through, self._veil, push) if self._veil and push else push)
        if not events:
            return events
        if self._revision != self._thread.revision:
            await self._look_again(next((event.seq - 1 for event in events if event.seq), self.cursor))
        starts = (at for at, event in enumerate(events) if type(event) is RunStarted)
        if not self._outdated or (at := next(starts, None)) is None:
            return self._shown(events)
        before, self._rules, self._revision = self._shown(events[:at]), {}, -1
        await self._look_again(events[at].seq - 1)
        return before + self._shown(events[at:])

    def _shown(self, events: list[Event]) -> list[Event]:
        return self._veil.apply(events) if self._veil else events

    async def _look_again(self, cursor: int) -> None:
        while self._revision != (revision := self._thread.revision):
            self._sight.check()
            self._rules = (rules := self._sight.rules) | self._rules
            self._outdated = self._rules != rules
            self._veil, self._revision = await self._sight.veil_at(cursor, self._rules), revision


def _push_through(veil: Veil, push: Push, events: list[Event], shared: Encodings) -> bool:
    shown = veil.apply(events)
    return not shown or push(shown, shared.setdefault(veil.kind, {}))
