"""Packing a thread's chunks into segments. Readers get the same events before, during and after it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from time import monotonic

from runwire.model.events import EVENT, Event, now_ms
from runwire.store.base import Segment, Store, StoreError, missing
from runwire.store.segments import FULL, Group, Unpacked, groups_of, pack

logger = logging.getLogger("runwire")

QUIET_SECONDS = 60  # since a thread's last run, before it is packed
_MANY_CHUNKS = 256  # a thread with so many is packed even if it is never quiet
_REST = 4  # times as long as each step took, so that live streams keep most of the core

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
                logger.error("Cannot compact the thread %s: %r", thread_id, error)
                if (
                    isinstance(error, StoreError) and not error.is_damage
                ):  # such as a full disk, which the rest would meet
                    break
                damaged.add(thread_id)


async def compact(store: Store, thread_id: str, *, fully: bool = False, pause: Pause | None = None) -> None:
    """Unless `fully`, a segment is packed again only once it can grow by half, so the work stays near linear."""
    segments = await store.segments(thread_id)
    at = segments[-1].last if segments else 0
    while True:
        first, groups, size = at + 1, list[Group](), 0
        while size < FULL and (chunks := await store.read(thread_id, at)):
            assert isinstance(chunks, list), "only this packs, and from the front"
            events = [event for chunk in chunks for event in EVENT.decode_lines(chunk.lines)]
            if [event.seq for event in events] != list(range(at + 1, at + 1 + len(events))):
                raise missing(thread_id, at)
            groups += (new := list(groups_of(events)))
            at, size = events[-1].seq, size + sum(group.size for group in new)
            await pause() if pause else None
        pieces, has_more = bool(groups), size >= FULL
        while segments and segments[-1].size < FULL and (segments[-1].size <= 2 * size or (fully and size < FULL)):
            earlier = await store.read(thread_id, segments.pop().first - 1)
            if not isinstance(earlier, Segment):  # the thread has been erased
                return
            pieces = pieces or bool(groups)
            first, groups, size = earlier.first, Unpacked(earlier).groups() + groups, size + earlier.size
        if pieces:
            segments.append(segment := await asyncio.to_thread(pack, thread_id, first, groups))
            await store.replace(segment)
            await pause() if pause else None
        if not has_more:
            return


def segments_of(events: list[Event]) -> Iterator[Segment]:
    """For a whole thread that was made elsewhere."""
    first, groups, size = 1, list[Group](), 0
    for group in groups_of(events):
        if size >= FULL:
            yield (segment := pack(events[0].thread_id, first, groups))
            first, groups, size = segment.last + 1, [], 0
        groups.append(group)
        size += group.size
    yield pack(events[0].thread_id, first, groups)


def _resting() -> Pause:
    began = monotonic()

    async def pause() -> None:
        nonlocal began
        await asyncio.sleep(_REST * (monotonic() - began))
        began = monotonic()

    return pause
