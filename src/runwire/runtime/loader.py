"""Reading as little of a thread as a question about it needs: a snapshot, and the events after it."""

from bisect import bisect_right
from collections.abc import Callable
from functools import partial
from math import inf
from typing import TypeVar

from runwire.aside import aside
from runwire.model.snapshot import Mark
from runwire.model.tree import NotLoaded, Tree
from runwire.policy.veil import Veil
from runwire.runtime.thread import Thread
from runwire.store.base import StoreError
from runwire.store.log import Log

T = TypeVar("T")


class Loader:
    def __init__(
        self,
        log: Log,
        thread: Thread,
        *,
        at: int | None = None,
        turns: float = 0,
        make_veil: Callable[[], Veil] | None = None,
        pointers: bool = False,
        only_folded: bool = False,
    ) -> None:
        """The thread up to `at`, or up to now. `turns` is a guess at how many of the newest will be needed.

        With `pointers`, large payloads are not fetched. `only_folded` promises that nothing but a `Reducer` will look
        at the events' state, custom data and progress.
        """
        self.marks: list[Mark] = []
        self.make_veil = make_veil
        self.veil: Veil | None = None  # that the tree's events have come through
        self._log = log
        self._thread = thread
        self._at = at
        self._turns = turns
        self._pointers = pointers
        self._only_folded = only_folded
        self._tree: Tree | None = None

    async def ask(self, question: Callable[[Tree], T]) -> T:
        """The question is put again, with more of the thread, for as long as it raises `NotLoaded`."""
        while True:
            try:
                tree = await self._caught_up(self._tree or await self._begin())
            except StoreError:
                self._thread.check_not_erased()
                raise
            self._thread.check_not_erased()
            try:
                if self._at is None and self._thread.run:  # the tree would be out of date by the time of the answer
                    return question(tree)
                answer = await aside(partial(question, tree))
                self._thread.check_not_erased()
                if tree.seq >= self._end:
                    return answer
            except NotLoaded as lacking:
                assert tree.base, "the whole thread is loaded"
                self._tree, self._turns = None, max(lacking.turns or 2 * tree.turns, 2 * self._turns, 1)

    @property
    def _end(self) -> int:
        return self._thread.seq if self._at is None else self._at

    async def _begin(self) -> Tree:
        store, thread_id = self._log.store, self._thread.id
        self.veil = self.make_veil() if self.make_veil else None
        if self.veil and self.veil.spans_runs:  # a snapshot does not say whose work it holds
            self._turns = inf
        self.marks = marks = [m for m in (await store.marks(thread_id) if self._end else ()) if m.seq < self._end]
        count = bisect_right(marks, marks[-1].turns - self._turns, key=lambda mark: mark.turns) if marks else 0
        base = await store.snapshot(thread_id, marks[count - 1]) if count else None
        self._tree = Tree((), base, b"".join([mark.ids for mark in marks[:count]]))
        return self._tree

    async def _caught_up(self, tree: Tree) -> Tree:
        late = self._only_folded and not (self.veil and self.veil.spans_runs)
        while tree.seq < (end := self._end):
            events = await self._log.read(
                self._thread.id, tree.seq, joined_until=end, pointers=self._pointers, late=late
            )
            if not events:
                raise await self._log.why_missing(self._thread.id, tree.seq)
            events = events[: bisect_right(events, end, key=lambda event: event.seq)]
            tree.extend(self.veil.apply(events) if self.veil else events)
            tree.seq = events[-1].seq
        return tree
