"""A thread while something is using it, and reading its log from a cursor."""

import asyncio
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING

from runwire.model.events import Event, RunFinished, RunStarted
from runwire.store.base import StoreError
from runwire.store.log import Log

if TYPE_CHECKING:
    from runwire.runtime.run import ActiveRun


Encodings = dict[Hashable, bytes]  # of one batch, shared by the readers that want it in the same form
Push = Callable[[list[Event], Encodings], bool]


class Thread:
    __slots__ = ("__weakref__", "erased", "id", "loaded", "lock", "run", "seq", "waiting")

    def __init__(self, id: str) -> None:
        self.id = id
        self.seq = 0  # of the last committed event
        self.loaded = False
        self.erased = False
        self.run: ActiveRun | None = None  # until its `run.finished` is committed
        self.lock = asyncio.Lock()  # held to load it, start a run or erase it
        self.waiting: list[Reader] = []  # the readers that have had every event

    def publish(self, events: list[Event]) -> None:
        """These events are now on disk."""
        last = events[-1]
        self.seq = last.seq
        if type(last) is RunFinished and self.run:
            self.run.ended.set()
            self.run = None
        encodings: Encodings = {}
        behind = False
        for reader in self.waiting:
            behind |= not reader.offer(events, encodings)
        if behind:
            self.waiting = [reader for reader in self.waiting if reader.is_waiting]


class Reader:
    """Follows a thread. One that keeps up is handed each commit; one that does not reads the log, and holds nothing."""

    __slots__ = ("_last", "_log", "_push", "_run", "_stay", "_thread", "_woken", "cursor")

    def __init__(
        self,
        log: Log,
        thread: Thread,
        after: int,
        *,
        last: int | None = None,
        run: str | None = None,
        stay: bool = False,
    ) -> None:
        """It ends at seq `last`, or with the run `run`, or when no run is active; with `stay`, never."""
        self.cursor = after
        self._log = log
        self._thread = thread
        self._last = last
        self._run = run
        self._stay = stay
        self._push: Push | None = None
        self._woken: asyncio.Future[list[Event]] | None = None

    @property
    def is_waiting(self) -> bool:
        return self._woken is not None

    async def next(self, push: Push | None = None) -> list[Event] | None:
        """The next events, perhaps none; None at the end.

        While this waits, commits go to `push` and no task is woken, until `push` says that it can take no more.
        """
        thread = self._thread
        if thread.erased or (self._last is not None and self.cursor >= self._last):
            return None
        if self.cursor < thread.seq:
            events = await self._log.read(thread.id, self.cursor)
            if not events and not thread.erased:
                raise StoreError(f"The store is damaged: events of {thread.id} after {self.cursor} are missing.")
        elif self._stay or (thread.run and self._run in (None, thread.run.id)):
            self._push, self._woken = push, asyncio.get_running_loop().create_future()
            thread.waiting.append(self)
            try:
                events = await self._woken
            finally:
                self.nudge()
        else:
            return None
        events = self._up_to_end(events)
        if events:
            self.cursor = events[-1].seq
        return events

    def offer(self, events: list[Event], encodings: Encodings) -> bool:
        """Take a commit. Returns whether it goes on waiting."""
        thread = self._thread
        if self._push and thread.run:
            self.cursor = thread.seq
            try:
                if self._push(events, encodings):
                    return True
            except Exception as error:  # it is this reader's fault, and must not reach the committer
                if self._woken and not self._woken.done():
                    self._woken.set_exception(error)
            events = []
        self._wake(events)
        return False

    def nudge(self) -> None:
        """Make a `next` that is waiting return."""
        if self._woken:
            self._thread.waiting.remove(self)
            self._wake([])

    def stop(self, *, at_once: bool = True) -> None:
        """End now, or after what is already committed."""
        last = self.cursor if at_once else self._thread.seq
        self._last = last if self._last is None else min(last, self._last)
        self.nudge()

    def _wake(self, events: list[Event]) -> None:
        woken, self._woken, self._push = self._woken, None, None
        if woken and not woken.done():
            woken.set_result(events)

    def _up_to_end(self, events: list[Event]) -> list[Event]:
        for event in events if self._run else ():
            if type(event) is RunFinished or (type(event) is RunStarted and event.run_id != self._run):
                self._last = event.seq if event.run_id == self._run else self.cursor
                break
        last = self._last
        return events if last is None else [event for event in events if event.seq <= last]
