"""Group commit: every run's waiting events are numbered, synced in one transaction, and only then published."""

import asyncio
import logging
import time

from runwire.model.events import Event
from runwire.model.outbox import Outbox
from runwire.runtime.thread import Thread
from runwire.store.base import StoreError
from runwire.store.log import Log

logger = logging.getLogger("runwire")

# A commit costs about the same whatever it holds, so the more runs there are, the longer it pays to gather.
_GATHER_PER_RUN = 0.0004
_GATHER_MOST = 0.030
_RETRY_SECONDS = 0.5


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class Committer:
    def __init__(self, log: Log) -> None:
        self.busy: set[Thread] = set()  # those with an active run
        self.failing = False  # while the store is refusing writes
        self._log = log
        self._dirty: list[LiveOutbox] = []
        self._work = asyncio.Event()
        self._next = asyncio.Event()  # set once the commit that takes what is now dirty is published

    def mark(self, outbox: "LiveOutbox") -> None:
        if not self._dirty:
            self._work.set()
        self._dirty.append(outbox)

    async def committed(self) -> None:
        """Wait until all that has been written so far is on disk and published."""
        self._work.set()
        await self._next.wait()

    async def run(self) -> None:
        began = 0.0
        while True:
            await self._work.wait()
            gather = min(_GATHER_MOST, (len(self.busy) - 1) * _GATHER_PER_RUN) - (time.monotonic() - began)
            if gather > 0:
                await asyncio.sleep(gather)
            began = time.monotonic()
            self._work.clear()
            done, self._next = self._next, asyncio.Event()
            await self._commit(self._take())
            done.set()

    async def _commit(self, batches: dict[Thread, list[Event]]) -> None:
        if batches:
            await self._append({thread.id: events for thread, events in batches.items()})
        for thread, events in batches.items():
            thread.publish(events)
            if thread.run is None:
                self.busy.discard(thread)

    def _take(self) -> dict[Thread, list[Event]]:
        dirty, self._dirty = self._dirty, []
        batches: dict[Thread, list[Event]] = {}
        now = now_ms()
        for outbox in dirty:
            if events := outbox.take():
                batch = batches.setdefault(outbox.thread, [])
                seq = outbox.thread.seq + len(batch)
                for event in events:
                    event.seq = seq = seq + 1
                    event.time = now
                batch += events
        return batches

    async def _append(self, batches: dict[str, list[Event]]) -> None:
        """Nothing is dropped or sent while the store fails: the runs fill up and wait, and the commit is repeated."""
        while True:
            try:
                await self._log.append(batches)
            except Exception as error:
                if not self.failing:
                    unexpected = not isinstance(error, StoreError)
                    logger.error("%s New runs are refused until commits work again.", error, exc_info=unexpected)
                self.failing = True
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                self.failing = False
                return


class LiveOutbox(Outbox):
    def __init__(self, committer: Committer, thread: Thread, run_id: str, taken: set[str]) -> None:
        super().__init__(thread.id, run_id, taken)
        self.thread = thread
        self._committer = committer

    def filling(self) -> None:
        self._committer.mark(self)

    async def drain(self) -> None:
        await self._committer.committed()
