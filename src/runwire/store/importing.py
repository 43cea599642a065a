"""Turning what was made elsewhere into the parts that `Store.add` takes."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable
from typing import TYPE_CHECKING

from runwire.model.attempts import Attempts
from runwire.model.events import Event
from runwire.model.payloads import inline
from runwire.store import payloads
from runwire.store.base import Commit, Read, ReadFilter, Store, StoreError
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
        await _put(events, commit := Commit())
        yield commit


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
        self._commit = Commit()

    async def parts(self) -> AsyncIterator[Commit | list[Read]]:
        for thread_id in self._spool:
            await self._take_thread(thread_id)
            if self._is_full():
                yield self._taken()
        for line in self._spool.erased():
            if not (head := await self._log.head(line.thread_id)):
                self._commit.heads.append(line.head())
                self.rest["erased thread"] += 1
            elif head.status != "erased":
                raise _refusal(head.id, "was erased where it comes from, but not in this store. Erase it here first")
            self._advance(1)
            if self._is_full():
                yield self._taken()
        yield self._taken()
        if self._spool.reads:
            async for reads in pages_of_reads(self._log.store, ReadFilter()):
                self._spool.know(reads)
            new = self._spool.new_reads(READS_AT_A_TIME)
            while reads := await asyncio.to_thread(next, new, list[Read]()):
                yield reads
                self.rest["read"] += len(reads)
                self._advance(len(reads))
            self._advance(self._spool.reads - self.rest["read"])

    async def _take_thread(self, thread_id: str) -> None:
        events, notices = await asyncio.to_thread(lambda: (self._spool[thread_id], self._spool.notices(thread_id)))
        if await self._already_has(thread_id, events):
            self.known += 1  # its notices may have been delivered since
        else:
            await _put(events, self._commit)
            self._commit.notices += notices
            self.threads, self.events = self.threads + 1, self.events + len(events)
            self.rest["notice"] += len(notices)
        self._advance(len(events) + len(notices))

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

    def _is_full(self) -> bool:
        commit = self._commit
        size = sum(segment.size for segment in commit.segments) + sum(len(payload.data) for payload in commit.payloads)
        return len(commit.heads) >= _THREADS_AT_A_TIME or size >= _BYTES_AT_A_TIME

    def _taken(self) -> Commit:
        commit, self._commit = self._commit, Commit()
        return commit


async def _put(events: list[Event], commit: Commit) -> None:
    def pack() -> None:
        commit.segments += segments_of(stored)
        derive(events, commit, Attempts())
        commit.heads[-1].seq = events[-1].seq
        commit.snapshots += [(events[0].thread_id, snapshot) for snapshot in snapshots_of(events)]

    stored = await payloads.set_apart(events, commit)
    await asyncio.to_thread(pack)  # a lease must be renewed meanwhile


def _refusal(thread_id: str, why: str) -> StoreError:
    return StoreError(f"The thread {thread_id!r} {why}. Nothing was imported.")
