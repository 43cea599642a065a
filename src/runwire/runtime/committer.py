"""Group commit: every run's waiting events are numbered, synced in one transaction, and only then published."""

import asyncio
import logging
import time
from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

from runwire.model.errors import Problem
from runwire.model.events import Custom, Event, now_ms
from runwire.runtime.limits import Limits
from runwire.runtime.thread import Thread
from runwire.store.base import StoreError
from runwire.store.log import Log

if TYPE_CHECKING:
    from runwire.runtime.live_outbox import LiveOutbox
    from runwire.runtime.observer import Observer
    from runwire.runtime.run import ActiveRun
    from runwire.runtime.threads import Threads

logger = logging.getLogger("runwire")

# A commit costs about the same whatever it holds, so the more runs there are, the longer it pays to gather.
_GATHER_PER_RUN = 0.0004
_GATHER_PER_READER = 0.00003  # about three times what a write to one costs
_GATHER_MOST = 0.030
_RETRY_SECONDS = 0.5


class Committer:
    def __init__(self, log: Log, limits: Limits, threads: "Threads", observer: "Observer") -> None:
        self.most_bytes = limits.run_mib << 20  # of a run
        self.busy: set[Thread] = set()  # those with an active run
        self.runs_of: Counter[str | None] = Counter()  # how many of them each owner has
        self.failing = False  # while the store is refusing writes
        self.is_in_doubt = False  # and the commit that is being repeated may have been stored
        self.log = log
        self.threads = threads
        self._observer = observer
        self._dirty: list[LiveOutbox] = []
        self._writing: dict[Thread, list[Event]] = {}
        self._offers: dict[Thread, tuple[asyncio.Future[None], list[LiveOutbox]]] = {}
        self._crowd = 0  # the last commit's readers, beyond one for each thread
        self._work = asyncio.Event()
        self._next = asyncio.Event()  # set once the commit that takes what is now dirty is published
        self.current = asyncio.Event()  # set once the commit that is under way is published
        self._task: asyncio.Task[Any] | None = None
        self.is_abandoned = False

    def occupy(self, thread: Thread) -> None:
        self.busy.add(thread)
        self.runs_of[thread.owner] += 1

    def release(self, thread: Thread) -> None:
        if thread in self.busy:
            self.busy.remove(thread)
            self._observer.let_go(thread)
            self.runs_of[thread.owner] -= 1
            if not self.runs_of[thread.owner]:
                del self.runs_of[thread.owner]

    def mark(self, outbox: "LiveOutbox") -> None:
        if not self._dirty:
            self._work.set()
        self._dirty.append(outbox)

    def is_writing(self, thread: Thread) -> bool:
        return thread in self._writing

    def wake(self) -> None:
        self._work.set()

    async def committed(self) -> None:
        """Wait until all that has been written so far is on disk and published."""
        self._work.set()
        await self._next.wait()
        if self.is_abandoned:
            raise unavailable()

    async def offer(self, thread: Thread, outboxes: list["LiveOutbox"]) -> None:
        """Like `committed`, for what has just been written to an idle thread. If the store fails, it is taken back."""
        if self.is_abandoned:
            raise unavailable()
        self._offers[thread] = (decided := asyncio.get_running_loop().create_future()), outboxes
        await decided

    async def abandon(self) -> None:
        """Commit nothing more, and tell all who wait that what they wrote may be lost."""
        self.is_abandoned = self.failing = True
        self._next.set()
        self.current.set()
        for thread, (decided, _) in self._offers.items():
            decided.set_exception(outcome_unknown() if thread in self._writing else unavailable())
        self._offers.clear()
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def run(self) -> None:
        self._task = asyncio.current_task()
        try:
            await self._keep_committing()
        finally:
            for thread in self.busy:
                self._observer.let_go(thread)

    async def _keep_committing(self) -> None:
        began = 0.0
        while not self.is_abandoned:
            await self._work.wait()
            worth = (len(self.busy) - 1) * _GATHER_PER_RUN + self._crowd * _GATHER_PER_READER
            gather = min(_GATHER_MOST, worth) - (time.monotonic() - began)
            if gather > 0:
                await asyncio.sleep(gather)
            began = time.monotonic()
            self._work.clear()
            self.current, self._next = self._next, asyncio.Event()
            await self._commit()
            self.current.set()

    async def _commit(self) -> None:
        self._writing, stored = self._take()
        began = time.monotonic()
        if stored:
            await self._append(stored)
        else:
            with suppress(StoreError):  # the journal keeps them, and they are tried again within a second
                await self.log.move_pressing()
        batches, self._writing = self._writing, {}
        self._observer.committed(batches, time.monotonic() - began if stored else None)
        self._crowd = max(0, sum([len(thread.waiting) for thread in batches]) - len(batches))
        for thread, events in batches.items():
            after = thread.seq
            thread.publish(events)
            if thread.watchers:
                self.threads.relay(thread, after, events)
            if thread.run is None:
                self.release(thread)
                self.threads.let_go(thread)
        for thread in [thread for thread in self._offers if thread in batches]:
            self._offers.pop(thread)[0].set_result(None)
        self.threads.after_commit()

    def _take(self) -> tuple[dict[Thread, list[Event]], dict[str, list[Event]]]:
        """Each thread's events, numbered; and the same without the transient ones."""
        dirty, self._dirty = self._dirty, []
        batches: dict[Thread, list[Event]] = {}
        stored: dict[str, list[Event]] = {}
        now = now_ms()
        for outbox in dirty:
            thread, events = outbox.thread, outbox.take()
            if not events or outbox.is_void:
                continue
            kept = stored.get(thread.id) or []
            seq = thread.seq + len(kept)
            for event in events:
                event.time = now
                if type(event) is not Custom or not event.transient:
                    event.seq = seq = seq + 1
                    kept.append(event)
            batches[thread] = batches[thread] + events if thread in batches else events
            if kept:
                stored[thread.id] = kept
        return batches, stored

    async def _append(self, batches: dict[str, list[Event]]) -> None:
        """Nothing is dropped or sent while the store fails: the runs fill up and wait, and the commit is repeated."""
        while True:
            try:
                await self.log.append(batches)
            except Exception as error:
                unexpected = not isinstance(error, StoreError)
                if not self.failing:
                    logger.error("%s New runs are refused until commits work again.", error, exc_info=unexpected)
                self.failing, self.is_in_doubt = True, self.is_in_doubt or getattr(error, "is_in_doubt", False)
                for thread in [thread for thread in self._offers if not (self.is_in_doubt and thread in self._writing)]:
                    batches.pop(thread.id, None)
                    self._take_back(thread)
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                self.failing = self.is_in_doubt = False
                return

    def _take_back(self, thread: Thread) -> None:
        decided, outboxes = self._offers.pop(thread)
        for outbox in outboxes:
            outbox.is_void = True
        if thread.run:
            cast("ActiveRun", thread.run).drop()
        thread.forget_run()
        self._writing.pop(thread, None)
        self.release(thread)
        self.log.keep(thread.id, None)
        thread.owner = thread.owner if thread.seq else None
        decided.set_exception(unavailable())


def unavailable() -> Problem:
    return Problem(503, "store_unavailable", "The store cannot be written to. The server's log says why.")


def outcome_unknown() -> Problem:
    """Not 503, which tells a proxy that the request may be sent again."""
    detail = "The store was lost, and the request may have been carried out. Read the thread before you repeat it."
    return Problem(504, "outcome_unknown", detail)
