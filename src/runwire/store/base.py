"""What the log needs from a database."""

import sys
from dataclasses import dataclass, field
from typing import Any, Protocol

from msgspec import Struct

from runwire.model.events import InterruptRaised, InterruptResolved, ThreadUpdated
from runwire.model.snapshot import Mark, Snapshot

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

PAGE_BYTES = 256 << 10  # of JSON: about the most that one chunk holds, and that one read returns

_PACKING = {zstd.CompressionParameter.compression_level: 1, zstd.CompressionParameter.checksum_flag: 1}


class StoreError(Exception):
    """The store cannot be opened, read or written. The message says why."""


def damaged(what: str) -> StoreError:
    return StoreError(f"The store is damaged: {what}.")


def missing(thread_id: str, after: int) -> StoreError:
    return damaged(f"events of {thread_id} after {after} are missing")


class Head(Struct, rename="camel", omit_defaults=True):
    """A thread, as a list shows it. `status` is its newest run's, or `erased`."""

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


class Filter(Struct):
    """Which threads to list. What is None may be anything."""

    owner: str | None = None
    agent: str | None = None
    status: str | None = None
    asking: bool | None = None
    metadata: dict[str, str] = {}  # a value that is not text is given as its JSON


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


@dataclass
class Commit:
    """One transaction. Repeating it is harmless."""

    heads: list[Head] = field(default_factory=list)
    chunks: list[Chunk] = field(default_factory=list)
    journal: tuple[int, bytes] | None = None  # a new row: its number, and the JSON lines of any threads
    drop_journal_before: int = 0
    labels: list[ThreadUpdated] = field(default_factory=list)
    asked: list[InterruptRaised] = field(default_factory=list)
    settled: list[InterruptResolved] = field(default_factory=list)
    snapshots: list[tuple[str, Snapshot]] = field(default_factory=list)  # with the thread's id
    notices: list[Notice] = field(default_factory=list)  # new, or put off
    delivered: list[Notice] = field(default_factory=list)


class Store(Protocol):
    async def commit(self, commit: Commit) -> None:
        """Return once it is synced to disk."""

    async def journal(self) -> list[tuple[int, bytes]]: ...

    async def read(self, thread_id: str, after: int) -> list[Chunk]:
        """About a page of chunks, from the one that holds the event after `after`."""

    async def head(self, thread_id: str) -> Head | None:
        """Its `seq` is that of its last chunk."""

    async def heads(self, limit: int, before: tuple[int, str] | None, filter: Filter) -> list[Head]:
        """Most recently updated first; `before` is the last page's last time and id."""

    async def marks(self, thread_id: str) -> list[Mark]:
        """Of its snapshots, oldest first."""

    async def snapshot(self, thread_id: str, mark: Mark) -> Snapshot: ...

    async def expired(self, now: int, limit: int) -> list[tuple[str, str]]:
        """Open questions whose time is up, each after its thread's id. Threads with an active run are left out."""

    async def notices(self, now: int, limit: int) -> list[Notice]:
        """Those that are due."""

    async def running(self) -> list[str]: ...

    async def erase(self, thread_id: str) -> None: ...

    async def close(self) -> None: ...


class Packer:
    """Compresses blobs with a checksum. One serves one thread at a time."""

    def __init__(self) -> None:
        self._compressor = zstd.ZstdCompressor(options=_PACKING)  # type: ignore[arg-type]

    def pack(self, lines: bytes | bytearray) -> bytes:
        return self._compressor.compress(lines, zstd.ZstdCompressor.FLUSH_FRAME)


def unpack(blob: bytes, what: str) -> bytes:
    try:
        return zstd.decompress(blob)
    except zstd.ZstdError as error:
        raise damaged(f"{what} cannot be read ({error})") from None
