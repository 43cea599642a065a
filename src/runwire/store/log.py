"""Every thread's events, by `seq`.

An append is one journal row for all threads. The same bytes stay in memory as each thread's tail until they are
a few seconds old, and then move into a chunk as part of a later commit. Reads never touch the journal.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from io import BytesIO
from itertools import groupby, islice
from time import monotonic
from typing import cast

import msgspec
from msgspec import Struct

from runwire.aside import aside, is_laden, take_on
from runwire.model import jsontext
from runwire.model.attempts import Attempt, Attempts
from runwire.model.events import EVENT, BlockDelta, Event, encode_lines
from runwire.model.snapshot import Snapshot
from runwire.store import payloads
from runwire.store.base import (
    PAGE_BYTES,
    Chunk,
    Commit,
    Filter,
    Head,
    Payload,
    Segment,
    Store,
    check_readable,
    erased,
    missing,
)
from runwire.store.derived import derive
from runwire.store.following import begins_in_mid_run, caught_up
from runwire.store.importing import commits_of
from runwire.store.segments import unpacked

TAIL_SECONDS = 4.0
_LONG_PAGE = 4 * PAGE_BYTES  # what is longer is cut at an event's end, since a page is handled in one turn of the loop
_CHUNKS_PER_COMMIT = 32  # spreads the moves out, so that no commit is slow


class _Tail(Struct, gc=False):
    chunk: Chunk
    journal_id: int  # the oldest row that it stands on
    due: float


class _Place(Struct, rename="camel", gc=False):
    thread_id: str
    seq: int


_PLACES = msgspec.json.Decoder(_Place)


class Log:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.on_notices: Callable[[], None] | None = None  # if set, runs' endings are queued to be announced
        self.on_attempts: Callable[[list[Attempt]], None] | None = None  # told of those that a commit has ended
        self.borrowed: dict[str, Chunk] = {}  # copies of other nodes' tails
        self._snapshots: dict[str, Snapshot] = {}  # for each thread's next append
        self._staged: dict[str, list[Payload]] = {}  # likewise
        self._attempts: dict[str, Attempts] = {}  # of the threads that have a run under way
        self._tails: dict[str, _Tail] = {}  # oldest first
        self._pressing: set[str] = set()  # the tails that the next commit moves
        self._journal_id = 0
        self._appended = 0.0
        self._writing = asyncio.Lock()

    @classmethod
    async def open(cls, store: Store) -> "Log":
        """Take up what the journal holds beyond the chunks, as it does after a crash. Writes nothing."""
        log, rows = cls(store), await store.journal()
        log._journal_id = rows[-1][0] if rows else 0
        for thread_id, tail in (await journaled(rows)).items():
            head = await store.head(thread_id)
            if head and head.status != "erased" and tail.last > head.seq:
                log._tails[thread_id] = _Tail(beyond(tail, head.seq), 0, 0)
        return log

    async def append(self, batches: Mapping[str, list[Event]]) -> None:
        """Store numbered events of any threads in one synced commit. If it raises, it may be repeated."""
        commit, notices = Commit(), self.on_notices is not None
        stored = dict(batches)
        for thread_id in self._staged.keys() & batches.keys() if self._staged else ():
            stored[thread_id] = payloads.without_staged(batches[thread_id], self._staged[thread_id], commit)
        encoded = [encode_lines(events) for events in stored.values()]
        if any(map(payloads.may_need_setting_apart, encoded)):
            for n, events in enumerate(stored.values()):
                if (lighter := await payloads.set_apart(events, commit)) is not events:
                    encoded[n] = encode_lines(lighter)
        followed = {}  # they are put back only after the commit, since one that fails is repeated
        for thread_id, events in batches.items():
            attempts = self._attempts.pop(thread_id, None)
            if attempts is None:
                attempts = await caught_up(self, thread_id, events[0].seq) if begins_in_mid_run(events) else Attempts()
            derive(events, commit, attempts, notices=notices)
            if attempts.current:
                followed[thread_id] = attempts
        for head in commit.heads:
            head.seq = batches[head.id][-1].seq
        commit.snapshots = [item for item in self._snapshots.items() if item[0] in batches]
        async with self._writing:
            journal_id = self._journal_id + 1
            commit.journal = journal_id, b"".join(encoded)
            await self._commit(commit, self._due())
            self._journal_id, self._appended = journal_id, monotonic()
            self._attempts |= followed
            due = self._appended + TAIL_SECONDS
            for (thread_id, events), lines in zip(batches.items(), encoded, strict=True):
                tail = self._tails.get(thread_id)
                if tail is None:
                    tail = _Tail(Chunk(thread_id, events[0].seq, 0, bytearray()), journal_id, due)
                    self._tails[thread_id] = tail
                chunk = tail.chunk
                chunk.last = events[-1].seq
                chunk.lines += lines
                if len(chunk.lines) >= PAGE_BYTES:
                    self._pressing.add(thread_id)
        for thread_id, _ in commit.snapshots:
            self.keep(thread_id, None)
        if commit.notices and self.on_notices:
            self.on_notices()
        if self.on_attempts and (ended := [attempt for attempt in commit.attempts if attempt.ended_at is not None]):
            try:
                self.on_attempts(ended)
            except Exception:  # or the commit would be taken for failed
                logging.getLogger("runwire").exception("The attempts that have ended could not be counted.")

    @asynccontextmanager
    async def staging(self, thread_id: str, events: list[Event]) -> AsyncIterator[None]:
        """Store these events' payloads now, so that the append that takes them in this block holds no stream up."""
        try:
            if is_laden() and (staged := await payloads.stage(self.store, events)):
                self._staged[thread_id] = staged
            yield
        finally:
            self._staged.pop(thread_id, None)

    def keep(self, thread_id: str, snapshot: Snapshot | None) -> None:
        """It is stored with the start of the run that follows it."""
        if snapshot:
            self._snapshots[thread_id] = snapshot
        else:
            self._snapshots.pop(thread_id, None)

    def tail(self, thread_id: str) -> Chunk | None:
        """Its newest events, unless they are in a chunk. It is not a copy."""
        own = self._tails.get(thread_id)
        return own.chunk if own else self.borrowed.get(thread_id)

    def hurry(self, thread_id: str) -> bool:
        """Have the next commit move its tail. Returns whether it has one."""
        if has_tail := thread_id in self._tails:
            self._pressing.add(thread_id)
        return has_tail

    async def disown(self) -> None:
        """The journal is now another node's to drain."""
        async with self._writing:
            self.borrowed |= {thread_id: tail.chunk for thread_id, tail in self._tails.items()}
            self._tails, self._pressing, self._snapshots, self._attempts = {}, set(), {}, {}

    async def add_threads(self, threads: Iterable[list[Event]]) -> None:
        """Store whole new threads, all or none."""
        async with self._writing:
            await self.store.add(commits_of(threads))

    async def read(
        self, thread_id: str, after: int, *, joined_until: int = 0, pointers: bool = False, late: bool = False
    ) -> list[Event]:
        """The next page of events; none at the end. With `pointers`, their large payloads are not fetched.

        Up to `joined_until`, deltas that follow each other may come as one, which is all that a fold needs. With
        `late`, values that were sent again and again may come as a `Late`.
        """
        events = await self._stored(thread_id, after, joined_until, late)
        return events if pointers else await payloads.filled(self.store, events)

    async def _stored(self, thread_id: str, after: int, joined_until: int, late: bool) -> list[Event]:
        tail = self.tail(thread_id)
        if tail and tail.first <= after + 1:
            chunks = [*islice(_cut(tail, after), 1)]
        elif isinstance(found := await self.store.read(thread_id, after), Segment):
            if found.first > after + 1:
                raise missing(thread_id, after)
            events = unpacked(found).read(after, joined_until, late)
            take_on(found.size * (events[-1].seq - after) // (found.last - found.first + 1) if events else 0)
            return events
        else:
            chunks = found
        events = await _decoded(b"".join([_lines_after(chunk, after) for chunk in chunks]))
        if events and (events[0].seq, events[-1].seq) != (after + 1, after + len(events)):
            raise missing(thread_id, after)
        return _joined(events, joined_until) if joined_until else events

    async def why_missing(self, thread_id: str, after: int) -> Exception:
        """For events that should be there and are not. Another node may have erased them and not yet said so."""
        head = await self.store.head(thread_id)
        return erased(thread_id) if head and head.status == "erased" else missing(thread_id, after)

    async def pages(self, thread_id: str, after: int = 0, *, pointers: bool = False) -> AsyncIterator[list[Event]]:
        while events := await self.read(thread_id, after, pointers=pointers):
            after = events[-1].seq
            yield events

    async def whole(self, thread_id: str) -> AsyncIterator[list[Event]]:
        """Every page, with its payloads. Raises `StoreError` on any damage, even if it only ends too soon."""
        head, last = await self.head(thread_id), 0
        check_readable(head)
        async for events in self.pages(thread_id):
            last = events[-1].seq
            yield events
        if head and last < max(head.seq, head.status_seq, 1):
            raise await self.why_missing(thread_id, last)

    async def head(self, thread_id: str) -> Head | None:
        tail = self.tail(thread_id)  # before the read, during which it may move into a chunk
        head = await self.store.head(thread_id)
        if head and tail:
            head.seq = max(head.seq, tail.last)
        return head

    async def heads(self, limit: int, before: tuple[int, str] | None, filter: Filter) -> list[Head]:
        tails = self._tails.copy()
        heads = await self.store.heads(limit, before, filter)
        for head in heads:
            if tail := tails.get(head.id):
                head.seq = max(head.seq, tail.chunk.last)
        return heads

    async def tidy(self) -> None:
        """Move the tails that are due, for when no append comes along to take them."""
        while self._due() and monotonic() - self._appended > 0.5:
            async with self._writing:
                await self._commit(Commit(), self._due())
        await self.store.tidy()

    async def erase(self, thread_ids: Sequence[str]) -> None:
        async with self._writing:
            await self._commit(Commit(), list(self._tails))  # any journal row may hold some of them
            await self.store.erase(thread_ids)
        for thread_id in thread_ids:
            self._attempts.pop(thread_id, None)
        unpacked.cache_clear()

    async def move_pressing(self) -> None:
        if self._pressing:
            async with self._writing:
                await self._commit(Commit(), self._due())

    async def flush(self) -> None:
        """Empty the journal."""
        async with self._writing:
            await self._commit(Commit(), list(self._tails))

    def _due(self) -> list[str]:
        now = monotonic()
        oldest = islice(self._tails.items(), _CHUNKS_PER_COMMIT)
        return list(self._pressing.union(thread_id for thread_id, tail in oldest if tail.due <= now))

    async def _commit(self, commit: Commit, moving: list[str]) -> None:
        commit.chunks = [part for thread_id in moving for part in _cut(self._tails[thread_id].chunk)]
        if moving or not commit.journal:
            moved = set(moving)
            staying = (tail.journal_id for thread_id, tail in self._tails.items() if thread_id not in moved)
            commit.drop_journal_before = next(staying, self._journal_id + 1)
        # A commit that seems to fail may have been stored, so its tails must move before they can grow.
        self._pressing.update(moving)
        await self.store.commit(commit)
        for thread_id in moving:
            del self._tails[thread_id]
            self._pressing.discard(thread_id)


async def journaled(rows: list[tuple[int, bytes]]) -> dict[str, Chunk]:
    """Each thread's last stretch of consecutive events in a journal. Whatever came before it is in chunks."""
    tails: dict[str, Chunk] = {}
    for _, lines in rows:
        for place, line in zip(_PLACES.decode_lines(lines), lines.splitlines(keepends=True), strict=True):
            tail = tails.get(place.thread_id)
            if tail is None or place.seq > tail.last + 1:
                tails[place.thread_id] = Chunk(place.thread_id, place.seq, place.seq, bytearray(line))
            elif place.seq > tail.last:
                tail.last = place.seq
                tail.lines += line
        await asyncio.sleep(0)
    return tails


def beyond(chunk: Chunk, after: int) -> Chunk:
    return Chunk(chunk.thread_id, max(chunk.first, after + 1), chunk.last, _lines_after(chunk, after))


def _cut(chunk: Chunk, after: int = 0) -> Iterator[Chunk]:
    lines, first, start = chunk.lines, max(chunk.first, after + 1), _start_after(chunk, after)
    while start < len(lines):
        end = lines.find(b"\n", start + _LONG_PAGE) + 1 or len(lines)
        last = chunk.last if end == len(lines) else first + lines.count(b"\n", start, start + _LONG_PAGE)
        yield Chunk(chunk.thread_id, first, last, bytes(memoryview(lines)[start:end]))
        first, start = last + 1, end


def _joined(events: list[Event], until: int) -> list[Event]:
    """As a segment gives them: deltas that follow each other come as one, with the last one's `seq`."""

    def block_of(event: Event) -> object:
        return type(event) is BlockDelta and event.seq <= until and not event.private and (event.run_id, event.block_id)

    joined: list[Event] = []
    for block, group in groupby(events, block_of):
        if block:
            deltas = cast("list[BlockDelta]", list(group))
            deltas[-1].delta = "".join([event.delta for event in deltas])
            joined.append(deltas[-1])
        else:
            joined += group
    return joined


async def _decoded(lines: bytes) -> list[Event]:
    take_on(len(lines))
    if len(lines) < 2 * _LONG_PAGE:
        return EVENT.decode_lines(lines)
    return await aside(lambda: [jsontext.decode(line, EVENT) for line in BytesIO(lines)])


def _lines_after(chunk: Chunk, after: int) -> bytes | bytearray:
    return chunk.lines if chunk.first > after else chunk.lines[_start_after(chunk, after) :]


def _start_after(chunk: Chunk, after: int) -> int:
    """Finding the ends of lines costs far less than decoding those that are not wanted."""
    if chunk.first > after:
        return 0
    at = len(chunk.lines) - 1
    for _ in range(chunk.last - after):
        at = chunk.lines.rfind(b"\n", 0, at)
    return at + 1
