"""Packing a thread's chunks into segments. Readers get the same events before, during and after it."""

import asyncio
import logging
from bisect import bisect_left
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from time import monotonic

from msgspec.structs import replace

from runwire.model.events import Event, now_ms
from runwire.model.logged import about
from runwire.store.base import PAGE_BYTES, Chunk, Segment, Store, StoreError, missing
from runwire.store.segments import FULL, REPEATED, Draft, Unpacked, groups_of
from runwire.store.values import decode_to_pack

logger = logging.getLogger("runwire")

QUIET_SECONDS = 60  # since a thread's last run, before it is packed
_MANY_CHUNKS = 256  # a thread with so many is packed even if it is never quiet
_REST = 4  # times as long as each step took, so that live streams keep most of the core
_SLICE = 0.002  # seconds of work between two rests
_AT_ONCE = 2 << 20  # bytes of chunks that one transaction deletes, for which commits have to wait

Pause = Callable[[], Awaitable[None]]


async def keep_compact(store: Store) -> None:
    """For the life of a server."""
    damaged: set[str] = set()
    while True:
        await asyncio.sleep(QUIET_SECONDS / 4)
        due = []
        with suppress(StoreError):  # the next commit reports the fault
            due = await store.unpacked(now_ms() - int(QUIET_SECONDS * 1000), _MANY_CHUNKS)
        for thread_id in (thread_id for thread_id in due if thread_id not in damaged):
            try:
                await compact(store, thread_id, pause=_resting())
            except Exception as error:
                logger.error("Cannot compact the thread %s: %r", thread_id, error, extra=about(thread_id))
                if (
                    isinstance(error, StoreError) and not error.is_damage
                ):  # such as a full disk, which the rest would meet
                    break
                damaged.add(thread_id)


async def compact(store: Store, thread_id: str, *, fully: bool = False, pause: Pause | None = None) -> None:
    """Unless `fully`, a segment is packed again only once it can grow by half, or if that saves repeating values."""
    with suppress(_Overtaken):
        await _Compaction(store, thread_id, await store.segments(thread_id), fully, pause or _go_on).run()


def segments_of(events: list[Event]) -> Iterator[Segment]:
    """For a whole thread that was made elsewhere."""
    draft = Draft(events[0].thread_id, 1)
    for group in groups_of(events):
        if draft.is_full:
            yield draft.pack()
            draft = Draft(draft.thread_id, draft.last + 1)
        deque(draft.add(group), 0)
    yield draft.pack()


class _Overtaken(Exception):
    """Another has packed or erased the thread meanwhile."""


@dataclass
class _Compaction:
    store: Store
    thread_id: str
    segments: list[Segment]  # before the draft, without their blobs
    fully: bool
    pause: Pause

    async def run(self) -> None:
        draft = Draft(self.thread_id, self.segments[-1].last + 1 if self.segments else 1)
        chunks = await self._chunks(draft.last)
        while True:
            taken = 0
            while chunks and taken < _AT_ONCE and not draft.is_full:
                for chunk in chunks:
                    await self._work(_add_chunk(draft, chunk))
                    taken += len(chunk.lines)
                chunks = await self._chunks(draft.last)
            draft = await self._joined_to_earlier(draft)
            if not draft.groups:
                return
            goes_on = bool(chunks) and not draft.is_full
            segment = await asyncio.to_thread(draft.pack, quickly=goes_on)
            await self.store.replace(segment)
            await self.pause()
            if not chunks:
                return
            if not goes_on:
                self.segments.append(replace(segment, blob=b""))
                draft = Draft(self.thread_id, draft.last + 1)

    async def _chunks(self, after: int) -> list[Chunk]:
        if isinstance(found := await self.store.read(self.thread_id, after), Segment):
            raise _Overtaken
        return found

    async def _joined_to_earlier(self, draft: Draft) -> Draft:
        """With those that are small, or with more if their values go on in it."""
        sizes = [segment.size for segment in reversed(self.segments)]
        small, size = 0, draft.size
        for earlier in sizes:
            if earlier >= FULL or not (earlier <= 2 * size or (self.fully and size < FULL)):
                break
            small, size = small + 1, size + earlier
        count = bisect_left(list(accumulate(sizes)), draft.room_for_values)
        if count > small:
            joined, apart = await self._joined(count, draft), draft.size + sum(sizes[:count])
            if apart - joined.size > apart // (2 * REPEATED):
                del self.segments[-count:]
                return joined
        if small > (0 if draft.groups else 1):
            draft = await self._joined(small, draft)
            del self.segments[-small:]
        return draft

    async def _joined(self, count: int, draft: Draft) -> Draft:
        joined = Draft(self.thread_id, self.segments[-count].first)
        for listed in self.segments[-count:]:
            found = await self.store.read(self.thread_id, listed.first - 1)
            if not isinstance(found, Segment) or (found.first, found.last) != (listed.first, listed.last):
                raise _Overtaken
            if found.first != joined.last + 1:
                raise missing(self.thread_id, joined.last)
            groups = await asyncio.to_thread(lambda segment: Unpacked(segment).groups(), found)
            await self._work(joined.extend(groups))
        await self._work(joined.extend(draft.groups))
        return joined

    async def _work(self, steps: Iterator[None]) -> None:
        for _ in steps:
            await self.pause()


def _add_chunk(draft: Draft, chunk: Chunk) -> Iterator[None]:
    lines, start = chunk.lines, 0
    while start < len(lines):
        end = lines.find(b"\n", start + PAGE_BYTES // 2) + 1 or len(lines)
        events, start = decode_to_pack(memoryview(lines)[start:end]), end
        if [event.seq for event in events] != list(range(draft.last + 1, draft.last + 1 + len(events))):
            raise missing(draft.thread_id, draft.last)
        yield
        for group in groups_of(events):
            yield
            yield from draft.add(group)


async def _go_on() -> None:
    pass


def _resting() -> Pause:
    began = monotonic()

    async def pause() -> None:
        nonlocal began
        if (worked := monotonic() - began) >= _SLICE:
            await asyncio.sleep(_REST * worked)
            began = monotonic()

    return pause
