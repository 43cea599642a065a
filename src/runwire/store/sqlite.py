"""The store in one SQLite file, for one process."""

import asyncio
import os
import sqlite3
import tempfile
from collections.abc import AsyncIterable, AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from runwire.model.snapshot import Mark, Snapshot
from runwire.store import sqlite_tables as tables
from runwire.store import sqlite_upkeep as upkeep
from runwire.store.base import (
    FORMAT,
    Chunk,
    Commit,
    Figures,
    Filter,
    Head,
    Notice,
    Packer,
    Payload,
    Read,
    ReadFilter,
    Segment,
    StoreError,
    check_format,
    damaged,
)
from runwire.store.patience import patience_for, result_of
from runwire.store.sqlite_attempts import SqliteFigures
from runwire.store.sqlite_pieces import Pieces
from runwire.store.sqlite_slots import Slots

T = TypeVar("T")

READERS_SECONDS = 30  # that a command waits for others to stop reading

_A_LOOKUP = 0.001  # seconds; starting a run takes a few, each of microseconds, so the loop waits for them
_APPLICATION_ID = int.from_bytes(b"rwir")

# Without fullfsync, macOS does not wait for the disk.
_SETTINGS = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
_CREATE = f"BEGIN; {tables.SCHEMA} PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT}; COMMIT;"


class _Connection:
    """A connection and the one thread that uses it, so that a slow disk never holds up the event loop."""

    def __init__(self, path: Path, mode: str) -> None:
        self.db = sqlite3.connect(f"{path.as_uri()}?mode={mode}", uri=True, timeout=1, check_same_thread=False)
        self.db.execute("PRAGMA secure_delete = ON")  # also for a reader, whose backup must hold each slot only once
        self._thread = ThreadPoolExecutor(1, "runwire-store")

    def wait_for(self, work: Callable[..., T], *args: Any) -> T:
        return self._thread.submit(work, self.db, *args).result()

    async def run(self, work: Callable[..., T], *args: Any, patience: float = 0) -> T:
        try:
            return await self._result(work, args, patience)
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_CORRUPT:
                raise damaged(str(error)) from error
            raise StoreError(f"SQLite failed: {error}.") from error

    def close(self) -> None:
        self._thread.shutdown()
        self.db.close()

    async def _result(self, work: Callable[..., T], args: tuple[Any, ...], patience: float) -> T:
        return await result_of(self._thread.submit(work, self.db, *args), patience)


class _Inline(_Connection):
    """For a command, whose loop has nothing else to do. Handing a small read to a thread costs more than the read."""

    async def _result(self, work: Callable[..., T], args: tuple[Any, ...], patience: float) -> T:
        result = work(self.db, *args)
        await asyncio.sleep(0)  # where Ctrl-C takes effect
        return result


class SqliteStore:
    def __init__(self, location: str, *, read_only: bool = False, for_command: bool = False) -> None:
        if location == ":memory:":
            raise StoreError("The store must be the path of a SQLite file, or a postgresql:// URL.")
        self._packer, self._slots = Packer(), Slots()
        self._is_wal_clean = read_only  # an erasure may have come just before a crash
        self._reporting = asyncio.Lock()
        self._path = path = Path(location).expanduser().resolve()
        with ExitStack() as resources:
            try:
                if read_only:
                    path.stat()
                else:
                    _claim(path, resources)
                self._writer = _Connection(path, "ro" if read_only else "rw")
                resources.callback(self._writer.close)
                _prepare(self._writer.db, path, read_only)
                self._reader = (_Inline if for_command else _Connection)(path, "ro")
                resources.callback(self._reader.close)
            except (OSError, sqlite3.Error) as error:
                raise StoreError(f"Cannot open the store {path}: {getattr(error, 'strerror', error)}.") from None
            self._resources = resources.pop_all()
        self._pieces = Pieces(self._writer.run, self._reader.run, read_only=read_only)

    async def commit(self, commit: Commit) -> None:
        await self._writer.run(tables.write, commit, self._packer, self._slots, patience=patience_for(commit))

    async def stage(self, payload: Payload) -> Payload:
        return await self._pieces.put(payload)

    async def add(self, parts: AsyncIterable[Commit | list[Read]]) -> None:
        own, packer = _Connection(self._path, "rw"), Packer()  # so that no other write can commit half of it
        try:
            await own.run(lambda db: db.executescript(f"{_SETTINGS} BEGIN IMMEDIATE"))
            async for part in parts:
                await own.run(tables.add, part, packer)
            await own.run(sqlite3.Connection.commit)
        finally:
            await asyncio.to_thread(own.close)

    async def freeze(self) -> None:
        await self._reader.run(lambda db: db.executescript("BEGIN; SELECT 1 FROM threads LIMIT 1"))

    async def journal(self) -> list[tuple[int, bytes]]:
        return await self._reader.run(tables.journal)

    async def read(self, thread_id: str, after: int) -> list[Chunk] | Segment:
        return await self._reader.run(tables.chunks, thread_id, after)

    async def payloads(self, thread_id: str, hashes: Sequence[str]) -> dict[str, bytes]:
        return await self._pieces.contents_of(await self._reader.run(tables.payloads, thread_id, hashes))

    async def place_of(self, thread_id: str, hash: str) -> int:
        return await self._reader.run(tables.place_of, thread_id, hash)

    async def segments(self, thread_id: str) -> list[Segment]:
        return await self._reader.run(tables.segments, thread_id)

    async def unpacked(self, quiet_since: int, many: int) -> list[str]:
        return await self._reader.run(tables.unpacked, quiet_since, many)

    async def replace(self, segment: Segment) -> None:
        await self._writer.run(tables.replace, segment, self._packer, self._slots)

    async def head(self, thread_id: str) -> Head | None:
        return await self._reader.run(tables.head, thread_id, patience=_A_LOOKUP)

    async def heads(self, limit: int, before: tuple[int, str] | None, filter: Filter) -> list[Head]:
        return await self._reader.run(tables.heads, limit, before, filter)

    async def erased(self, limit: int, after: str) -> list[Head]:
        return await self._reader.run(tables.erased, limit, after)

    async def marks(self, thread_id: str) -> list[Mark]:
        return await self._reader.run(tables.marks, thread_id, patience=_A_LOOKUP)

    async def snapshot(self, thread_id: str, mark: Mark) -> Snapshot:
        return await self._reader.run(tables.snapshot, thread_id, mark, patience=_A_LOOKUP)

    async def expired(self, now: int, limit: int) -> list[tuple[str, str]]:
        return await self._reader.run(tables.expired, now, limit)

    async def notices(self, now: int, limit: int) -> list[Notice]:
        return await self._reader.run(tables.notices, now, limit)

    async def record(self, reads: list[Read]) -> None:
        await self._writer.run(tables.record, reads)

    async def reads(self, limit: int, before: int | None, filter: ReadFilter) -> list[Read]:
        return await self._reader.run(tables.reads, limit, before, filter)

    @asynccontextmanager
    async def figures(self) -> AsyncIterator[Figures]:
        async with self._reporting:
            await self.tidy()  # or reports that follow each other closely would keep an erased thread's old pages
            own = _Connection(self._path, "ro")
            try:
                await own.run(lambda db: db.executescript("PRAGMA cache_size = -32000; BEGIN"))
                yield SqliteFigures(own.run)
            finally:
                own.db.interrupt()
                await asyncio.to_thread(own.close)

    async def running(self) -> list[str]:
        return await self._reader.run(tables.running)

    async def erase(self, thread_ids: Sequence[str]) -> None:
        await self._writer.run(self._erase, thread_ids)
        self._pieces.may_have_strays = True

    async def tidy(self) -> None:
        if not self._is_wal_clean:
            # In a turn of the reader's, or reads that follow each other closely could keep the old pages for good.
            await self._reader.run(lambda _: self._writer.wait_for(self._empty_wal, 0))
        await self._pieces.sweep()

    async def finish_erasing(self) -> None:
        await self._pieces.sweep()
        await self._writer.run(self._empty_wal, READERS_SECONDS * 1000)
        if not self._is_wal_clean:
            raise StoreError(
                "An export or a backup is reading the store's old pages, so they stay in its files. "
                "Once it has ended, start the server or run `compact`."
            )

    async def shrink(self) -> None:
        await self._pieces.sweep()
        await self._writer.run(upkeep.rewrite)
        await self.finish_erasing()

    async def size(self) -> int:
        files = self._path, self._path.with_name(f"{self._path.name}-wal")
        return sum(file.stat().st_size for file in files if file.exists())

    async def back_up(self, file: Path) -> None:
        """It gets its name only once it is whole and on disk."""
        if os.path.lexists(file):  # noqa: ASYNC240
            raise StoreError(f"{file} exists already.")
        try:
            with tempfile.TemporaryDirectory(dir=file.parent, prefix=f".{file.name}.") as folder:
                (partial := Path(folder, file.name)).touch(0o600)
                await self._reader.run(upkeep.back_up, partial)
                await asyncio.to_thread(_put_in_place, partial, file)
        except OSError as error:
            raise StoreError(f"Cannot write {file}: {error.strerror}.") from None

    async def close(self) -> None:
        await asyncio.to_thread(self._resources.close)

    # Only the writer's thread sets `_is_wal_clean`, so an erasure is never taken for done by an earlier `tidy`.
    def _erase(self, db: sqlite3.Connection, thread_ids: Sequence[str]) -> None:
        self._is_wal_clean = False
        self._slots.clear()
        upkeep.erase(db, thread_ids)
        with suppress(sqlite3.Error):  # the threads are gone all the same, and `tidy` tries again
            self._empty_wal(db, 20)

    def _empty_wal(self, db: sqlite3.Connection, patience: int) -> None:
        self._is_wal_clean = upkeep.empty_wal(db, patience)


def _put_in_place(partial: Path, file: Path) -> None:
    _sync(partial)
    partial.replace(file)
    _sync(file.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _claim(path: Path, resources: ExitStack) -> None:
    import filelock  # it is slow to import, and a command that only reads needs none

    if path.is_dir():
        raise StoreError(f"The store {path} is a folder. Name a file, such as {path / 'runwire.db'}.")
    try:
        resources.enter_context(filelock.FileLock(f"{path}.lock", timeout=0, thread_local=False))
    except filelock.Timeout:
        message = f"The store {path} is in use: another runwire process is writing to it. Stop that one first."
        raise StoreError(message) from None
    if not path.exists():
        path.touch(0o600)  # SQLite gives its side files the same permissions


def _prepare(db: sqlite3.Connection, path: Path, read_only: bool) -> None:
    [(application, version, filled)] = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    )
    if application != _APPLICATION_ID and (filled or read_only):
        raise StoreError(f"{path} is not a runwire store.")
    if filled:
        check_format(path, version)
    if not read_only:
        db.executescript(_SETTINGS if filled else _SETTINGS + _CREATE)
