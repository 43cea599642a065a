"""Turning what was made elsewhere into the parts that `Store.add` takes."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

from runwire.model.attempts import Attempts
from runwire.model.events import Event
from runwire.model.payloads import inline
from runwire.store import payloads
from runwire.store.base import Commit, Notice, Read, ReadFilter, Store, StoreError
from runwire.store.compaction import segments_of
from runwire.store.derived import derive, snapshots_of
from runwire.store.spool import Spool

if TYPE_CHECKING:
    from runwire.store.log import Log

READS_AT_A_TIME = 1000
_THREADS_AT_A_TIME = 256
_BYTES_AT_A_TIME = 1 << 20


async def commits_of(threads: Iterable[list[Event]]) -> AsyncIterator[Commit]:
    """For whole threads."""
    for events in threads:
        yield await _whole([events])


async def pages_of_reads(store: Store, wanted: ReadFilter) -> AsyncIterator[list[Read]]:
    """Newest first."""
    before = None
    while reads := await store.reads(READS_AT_A_TIME, before, wanted):
        yield reads
        before = reads[-1].id


class Import:
    """Leaves out what the store has already, and refuses what it has otherwise. `advance` is told of lines done."""

    def __init__(self, log: "Log", spool: Spool, advance: Callable[[int], None]) -> None:
        self.threads = self.events = self.known = 0
        self.rest = Counter[str]()
        self._log, self._spool, self._advance = log, spool, advance

    async def parts(self) -> AsyncIterator[Commit | list[Read]]:
        thread_ids, erased = iter(self._spool), Commit()
        while threads := await asyncio.to_thread(self._next_threads, thread_ids):
            yield await self._commit_of(threads)
            threads.clear()  # or two large ones would be in memory at once
        for line in self._spool.erased():
            if not (head := await self._log.head(line.thread_id)):
                erased.heads.append(line.head())
                self.rest["erased thread"] += 1
            elif head.status != "erased":
                raise _refusal(head.id, "was erased where it comes from, but not in this store. Erase it here first")
            self._advance(1)
            if len(erased.heads) >= _THREADS_AT_A_TIME:
                yield erased
                erased = Commit()
        yield erased
        if self._spool.reads:
            async for reads in pages_of_reads(self._log.store, ReadFilter()):
                self._spool.know(reads)
            new = self._spool.new_reads(READS_AT_A_TIME)
            while reads := await asyncio.to_thread(next, new, list[Read]()):
                yield reads
                self.rest["read"] += len(reads)
                self._advance(len(reads))
            self._advance(self._spool.reads - self.rest["read"])

    def _next_threads(self, thread_ids: Iterator[str]) -> list[tuple[list[Event], list[Notice]]]:
        """Small ones go together, since handing each to a worker would cost more than the work."""
        threads, size = [], 0
        for thread_id in islice(thread_ids, _THREADS_AT_A_TIME):
            threads.append((self._spool[thread_id], self._spool.notices(thread_id)))
            if (size := size + self._spool.size(thread_id)) >= _BYTES_AT_A_TIME:
                break
        return threads

    async def _commit_of(self, threads: list[tuple[list[Event], list[Notice]]]) -> Commit:
        new = [thread for thread in threads if not await self._already_has(thread[0][0].thread_id, thread[0])]
        commit = await _whole([events for events, _ in new])
        commit.notices += [notice for _, notices in new for notice in notices]  # the others' may have been delivered
        self.threads += len(new)
        self.known += len(threads) - len(new)
        self.events += sum(len(events) for events, _ in new)
        self.rest["notice"] += len(commit.notices)
        self._advance(sum(len(events) + len(notices) for events, notices in threads))
        return commit

    async def _already_has(self, thread_id: str, events: list[Event]) -> bool:
        if not (head := await self._log.head(thread_id)):
            return False
        async for page in self._log.pages(thread_id):
            given = events[page[0].seq - 1 : page[-1].seq]
            if list(map(inline, page[: len(given)])) != given:
                break
            if page[-1].seq >= len(events):
                return True
        raise _refusal(
            thread_id, f"{'was erased from' if head.status == 'erased' else 'has other events in'} this store"
        )


async def _whole(threads: list[list[Event]]) -> Commit:
    def pack() -> None:
        for events, its_stored in zip(threads, stored, strict=True):
            commit.segments += segments_of(its_stored)
            derive(events, commit, Attempts())
            commit.heads[-1].seq = events[-1].seq
            commit.snapshots += [(events[0].thread_id, snapshot) for snapshot in snapshots_of(events)]

    commit = Commit()
    stored = [await payloads.set_apart(events, commit) for events in threads]
    await asyncio.to_thread(pack)  # a lease must be renewed meanwhile
    return commit


def _refusal(thread_id: str, why: str) -> StoreError:
    return StoreError(f"The thread {thread_id!r} {why}. Nothing was imported.")
