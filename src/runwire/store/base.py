"""What the log needs from a database."""

import sys
from collections.abc import AsyncIterable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct

from runwire.model import jsontext
from runwire.model.attempts import Attempt
from runwire.model.errors import Problem
from runwire.model.events import InterruptRaised, InterruptResolved, Sharing, ThreadUpdated
from runwire.model.snapshot import Mark, Snapshot

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

FORMAT = 7
DAY = 86_400_000  # in milliseconds
PAGE_BYTES = 256 << 10  # of JSON: about the most that one chunk holds, and that one read returns


class StoreError(Exception):
    """The store cannot be opened, read or written. The message says why."""

    is_damage = False  # so trying again is of no use
    is_in_doubt = False  # the write may have been stored all the same


class Fenced(StoreError):
    """Other nodes have taken this one for dead, so it can write no more under its lease."""


def check_format(where: object, format: int) -> None:
    if format != FORMAT:
        fix = "Upgrade runwire" if format > FORMAT else "Export it with the runwire that wrote it, and import that"
        raise StoreError(f"{where} is in store format {format}; this runwire reads format {FORMAT}. {fix}.")


def damaged(what: str) -> StoreError:
    error = StoreError(f"The store is damaged: {what}.")
    error.is_damage = True
    return error


def missing(thread_id: str, after: int) -> StoreError:
    return damaged(f"events of {thread_id} after {after} are missing")


def erased(thread_id: str) -> Problem:
    return Problem(410, "thread_erased", f"The thread {thread_id!r} was erased. Use a new thread id.")


def taken() -> StoreError:
    return StoreError("A thread with one of these ids has just been started. Nothing was imported.")


class Person(Struct, forbid_unknown_fields=True):
    tenant: str | None
    user: str | None


def person_of(owner: str | None) -> Person:
    """The other way from `Caller.owner`."""
    return Person(*jsontext.ANY.decode(owner or "[null,null]"))


class Head(Struct, rename="camel", omit_defaults=True):
    """A thread, as a list shows it. `status` is its newest run's, or `erased`, or `damaged`."""

    id: str
    agent: str | None
    run_id: str | None
    status: str
    created_at: int
    updated_at: int
    seq: int = 0
    owner: str | None = None
    title: str | None = None
    metadata: dict[str, Any] | None = None
    open_questions: int = 0  # of its newest run
    sharing: Sharing | None = None
    agents: list[str] = []  # of all its runs
    status_seq: int = 0  # where the commit that set the status ended. A log that ends sooner is damaged
    owned_by: Person | None = None  # only in a list of others' threads


def check_readable(head: Head | None) -> None:
    """Without its agents' names, nobody can tell what is to be hidden."""
    if head and head.status == "damaged":
        raise damaged(f"the secret, title or metadata of {head.id} cannot be read")


def texts_of(metadata: dict[str, Any] | None) -> dict[str, str]:
    """As a filter names its entries."""
    entries = (item for item in (metadata or {}).items() if item[1] is not None)
    return {key: value if isinstance(value, str) else jsontext.encode(value).decode() for key, value in entries}


class Filter(Struct):
    """Which threads to list. What is None may be anything."""

    owner: str | None = None
    agent: str | None = None
    status: str | None = None
    asking: bool | None = None
    metadata: dict[str, str] = {}  # a value that is not text is given as its JSON
    tenants: list[str | None] | None = None  # its owner is of one of these
    user: str | None = None
    guest: Person | None = None  # it is shared with this user, and is not theirs
    only_agents: list[str] | None = None  # it has no run of any other


class Read(Struct, rename="camel"):
    """An operator's look at someone else's thread. It holds nothing of what was seen."""

    id: int | None  # the store gives it
    time: int
    operator: Person
    what: str
    thread_id: str | None  # None for a list that showed none
    owner: Person


class ReadFilter(Struct):
    tenants: list[str | None] | None = None  # of the threads' owners
    thread_id: str | None = None


class Notice(Struct):
    """A run's ending that is yet to be announced."""

    thread_id: str
    run_id: str
    seq: int
    tries: int = 0
    due: int = 0  # Unix ms


class Chunk(Struct, gc=False):
    """Consecutive events of one thread, as JSON lines."""

    thread_id: str
    first: int
    last: int
    lines: bytes | bytearray


class Segment(Struct, frozen=True):
    """Consecutive events of one thread, packed."""

    thread_id: str
    first: int
    last: int
    size: int  # about its bytes before compression
    blob: bytes = b""


class Payload(Struct, weakref=True):
    """A large value, which its thread's events point to."""

    thread_id: str
    hash: str
    data: bytes
    upload: int | None = None  # if it has been staged. Its data is then what the store needs to find it
    seq: int = 0  # of the newest event that shows its pointer, if any does


class Score(Struct):
    """What an attempt is given from outside: feedback on a message, or the result of a call that it left waiting."""

    thread_id: str
    seq: int  # the attempt began before this
    run_id: str
    backend: str | None  # None for the run's last attempt
    is_feedback: bool
    id: str  # of the message or the call. A later score takes the place of an earlier one
    score: int  # 1, -1, or 0 to take it back


class Series(Struct, frozen=True):
    """The attempts of one agent on one backend. A name that the log does not give is empty."""

    key: int
    agent: str
    backend: str


class Figures(Protocol):
    """The attempts' rows as they are at one moment, for the queries of `figures.py`, which fit both databases."""

    async def fetch(self, query: str, values: Sequence[Any] = ()) -> list[Any]: ...

    async def series(self) -> list[Series]: ...

    def of_tenants(self, tenants: list[str | None]) -> tuple[str, list[Any]]:
        """A condition and its values."""

    def in_lots(self, threads: int) -> tuple[str, str]:
        """The attempts' table, and a key that keeps each thread's rows together, with those of up to so many."""

    def run_id(self, stored: Any, secret: Any) -> str | None:
        """From the view `named_attempts`. None if it is damaged."""


@dataclass
class Commit:
    """One transaction. Repeating it is harmless."""

    heads: list[Head] = field(default_factory=list)
    chunks: list[Chunk] = field(default_factory=list)
    segments: list[Segment] = field(default_factory=list)
    payloads: list[Payload] = field(default_factory=list)  # of one that its thread has, only `seq` is taken
    journal: tuple[int, bytes] | None = None  # a new row: its number, and the JSON lines of any threads
    drop_journal_before: int = 0
    labels: list[ThreadUpdated] = field(default_factory=list)
    asked: list[InterruptRaised] = field(default_factory=list)
    settled: list[InterruptResolved] = field(default_factory=list)
    snapshots: list[tuple[str, Snapshot]] = field(default_factory=list)  # with the thread's id
    notices: list[Notice] = field(default_factory=list)  # new, or put off
    delivered: list[Notice] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)  # that have begun or ended
    scores: list[Score] = field(default_factory=list)


class Store(Protocol):
    async def commit(self, commit: Commit) -> None:
        """Return once it is synced to disk."""

    async def stage(self, payload: Payload) -> Payload:
        """Do ahead what can be done of storing it, while commits go on. A commit takes the result in its place.

        If none does, nothing of it can be read, also after a crash.
        """

    async def add(self, parts: AsyncIterable[Commit | list[Read]]) -> None:
        """In one transaction, holding one part at a time. Each commit has whole threads that are new here.

        No other `add` runs while the parts are being made, and they may read the store.
        """

    async def freeze(self) -> None:
        """For one that was opened only to read: from now on, every read sees it as it is at this moment."""

    async def journal(self) -> list[tuple[int, bytes]]: ...

    async def read(self, thread_id: str, after: int) -> list[Chunk] | Segment:
        """The segment that holds the event after `after`; or about a page of chunks, from the one that does."""

    async def payloads(self, thread_id: str, hashes: Sequence[str]) -> dict[str, bytes]:
        """By hash, those of them that the thread has."""

    async def place_of(self, thread_id: str, hash: str) -> int:
        """That payload's `seq`, or 0."""

    async def segments(self, thread_id: str) -> list[Segment]:
        """In order, without their blobs. They cover the thread from its start, and its chunks follow."""

    async def unpacked(self, quiet_since: int, many: int) -> list[str]:
        """The threads that have chunks and no run since that time, or `many` chunks."""

    async def replace(self, segment: Segment) -> None:
        """Put it in the place of the chunks and segments that it covers, unless its thread has been erased."""

    async def head(self, thread_id: str) -> Head | None:
        """Its `seq` is that of its last chunk."""

    async def heads(self, limit: int, before: tuple[int, str] | None, filter: Filter) -> list[Head]:
        """Most recently updated first; `before` is the last page's last time and id."""

    async def erased(self, limit: int, after: str) -> list[Head]:
        """What stays of the threads that were erased, in the order of their ids."""

    async def marks(self, thread_id: str) -> list[Mark]:
        """Of its snapshots, oldest first."""

    async def snapshot(self, thread_id: str, mark: Mark) -> Snapshot: ...

    async def expired(self, now: int, limit: int) -> list[tuple[str, str]]:
        """Open questions whose time is up, each after its thread's id. Threads with an active run are left out."""

    async def notices(self, now: int, limit: int) -> list[Notice]:
        """Those that are due."""

    async def record(self, reads: list[Read]) -> None:
        """Return once they are synced to disk. Erasing a thread keeps them."""

    async def reads(self, limit: int, before: int | None, filter: ReadFilter) -> list[Read]:
        """Newest first; `before` is the last page's last id."""

    def figures(self) -> AbstractAsyncContextManager[Figures]:
        """On a connection apart, so that no commit or read waits for a report. Reports take turns."""

    async def running(self) -> list[str]:
        """The threads with an active run, apart from those that a node of a cluster owns."""

    async def erase(self, thread_ids: Sequence[str]) -> None:
        """The journal must be empty."""

    async def tidy(self) -> None:
        """Called every second, for work that an erasure has had to leave."""

    async def finish_erasing(self) -> None:
        """Wait for that work, or say why it cannot be done."""

    async def shrink(self) -> None:
        """Give free space back. Commits may have to wait meanwhile."""

    async def size(self) -> int:
        """In bytes, on disk."""

    async def back_up(self, file: Path) -> None:
        """Write a copy of the store as it is at one moment."""

    async def close(self) -> None: ...


class Packer:
    """Compresses blobs with a checksum. One serves one thread at a time."""

    def __init__(self, level: int = 1, *, min_match: int = 0) -> None:
        key = zstd.CompressionParameter
        options = {key.compression_level: level, key.checksum_flag: 1, key.min_match: min_match}
        self._compressor = zstd.ZstdCompressor(options=options)  # type: ignore[arg-type]

    def pack(self, lines: bytes | bytearray) -> bytes:
        return self._compressor.compress(lines, zstd.ZstdCompressor.FLUSH_FRAME)


def unpack(blob: bytes, what: str) -> bytes:
    try:
        return zstd.decompress(blob)
    except zstd.ZstdError as error:
        raise damaged(f"{what} cannot be read ({error})") from None
