"""A thread while something is using it, and reading its log from a cursor."""

import asyncio
from collections.abc import Hashable
from typing import TYPE_CHECKING

from runwire.model.events import Event, RunFinished, RunStarted
from runwire.store.base import StoreError
from runwire.store.log import Log

if TYPE_CHECKING:
    from runwire.runtime.run import ActiveRun


class Batch:
    """Consecutive events. Readers that get the same batch share its encodings."""

    __slots__ = ("encodings", "events")

    def __init__(self, events: list[Event]) -> None:
        self.events = events
        self.encodings: dict[Hashable, bytes] = {}


class Thread:
    def __init__(self, id: str) -> None:
        self.id = id
        self.seq = 0  # of the last committed event
        self.loaded = False
        self.erased = False
        self.run: ActiveRun | None = None  # until its `run.finished` is committed
        self.lock = asyncio.Lock()  # held to load it, start a run or erase it
        self.waiting: dict[Reader, asyncio.Future[Batch | None]] = {}

    def publish(self, events: list[Event]) -> None:
        """These events are now on disk."""
        self.seq = events[-1].seq
        if self.run and type(events[-1]) is RunFinished:
            self.run.ended.set()
            self.run = None
        self.wake(Batch(events))

    def wake(self, batch: Batch | None = None) -> None:
        for future in self.waiting.values():
            if not future.done():
                future.set_result(batch)
        self.waiting.clear()


class Reader:
    """Follows a thread. One that keeps up is handed each commit; one that does not reads the log, and holds nothing."""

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
        self._loop = asyncio.get_running_loop()

    async def next(self) -> Batch | None:
        """The next events; an empty batch after `nudge`; None at the end."""
        thread = self._thread
        if thread.erased or (self._last is not None and self.cursor >= self._last):
            return None
        if self.cursor < thread.seq:
            batch = Batch(await self._log.read(thread.id, self.cursor))
            if not batch.events and not thread.erased:
                raise StoreError(f"The store is damaged: events of {thread.id} after {self.cursor} are missing.")
        elif self._stay or (thread.run and self._run in (None, thread.run.id)):
            future = thread.waiting[self] = self._loop.create_future()
            batch = await future or Batch([])
        else:
            return None
        if self._last is not None or (self._run and (thread.run is None or thread.run.id != self._run)):
            batch = self._up_to_end(batch)
        if batch.events:
            self.cursor = batch.events[-1].seq
        return batch

    def nudge(self) -> None:
        future = self._thread.waiting.pop(self, None)
        if future and not future.done():
            future.set_result(None)

    def stop(self, *, at_once: bool = True) -> None:
        """End now, or after what is already committed."""
        last = self.cursor if at_once else self._thread.seq
        self._last = last if self._last is None else min(last, self._last)
        self.nudge()

    def _up_to_end(self, batch: Batch) -> Batch:
        for event in batch.events if self._run else ():
            if type(event) is RunFinished or (type(event) is RunStarted and event.run_id != self._run):
                self._last = event.seq if event.run_id == self._run else self.cursor
                break
        last = self._last
        if last is None or not batch.events or batch.events[-1].seq <= last:
            return batch
        return Batch([event for event in batch.events if event.seq <= last])
