"""The store in one SQLite file, for one process."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, TypeVar

import filelock

from runwire.store.base import PAGE_BYTES, Chunk, Commit, Head, Packer, StoreError, unpack

T = TypeVar("T")

FORMAT = 1
_BYTES_A_SECOND = 10e6
_MOST_PATIENCE = 0.020
_APPLICATION_ID = int.from_bytes(b"rwir")

# Journal rows are deleted all the time, and without secure_delete an erased thread would linger in their pages.
# Without fullfsync, macOS does not wait for the disk.
_SETTINGS = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;"
_SCHEMA = f"""
BEGIN;
CREATE TABLE journal (id INTEGER PRIMARY KEY, lines BLOB NOT NULL);
CREATE TABLE threads (
    key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, agent TEXT, run_id TEXT, status TEXT NOT NULL,
    created_at INTEGER NOT NULL, updated_at INTEGER NOT NULL, owner TEXT
);
CREATE INDEX threads_listed ON threads (updated_at, id) WHERE status != 'erased';
CREATE INDEX threads_owned ON threads (owner, updated_at, id) WHERE owner IS NOT NULL AND status != 'erased';
CREATE INDEX threads_running ON threads (key) WHERE status = 'running';
CREATE TABLE chunks (
    thread INTEGER NOT NULL, first INTEGER NOT NULL, last INTEGER NOT NULL, lines BLOB NOT NULL,
    PRIMARY KEY (thread, last)
);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_KEY = "(SELECT key FROM threads WHERE id = ?)"
_HEADS = """
SELECT id, agent, run_id, status, created_at, updated_at,
    coalesce((SELECT max(last) FROM chunks WHERE thread = key), 0), owner
FROM threads
"""
_PUT_HEAD = """
INSERT INTO threads (id, agent, run_id, status, created_at, updated_at, owner) VALUES (?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (id) DO UPDATE SET agent = coalesce(excluded.agent, agent),
    run_id = excluded.run_id, status = excluded.status, updated_at = excluded.updated_at
"""


class _Connection:
    """A connection and the one thread that uses it, so that a slow disk never holds up the event loop."""

    def __init__(self, path: Path, mode: str) -> None:
        self.db = sqlite3.connect(f"{path.as_uri()}?mode={mode}", uri=True, timeout=1, check_same_thread=False)
        self._thread = ThreadPoolExecutor(1, "runwire-store")

    async def run(self, work: Callable[..., T], *args: Any, patience: float = 0) -> T:
        """With `patience`, the event loop itself waits that long for the result before it goes on with other work."""
        future = self._thread.submit(work, self.db, *args)
        try:
            if patience:
                with suppress(TimeoutError):
                    return future.result(patience)
            return await asyncio.wrap_future(future)
        except sqlite3.Error as error:
            raise StoreError(f"SQLite failed: {error}.") from error

    async def rows(self, query: str, *values: Any, patience: float = 0) -> list[Any]:
        rows: list[Any] = await self.run(lambda db: db.execute(query, values).fetchall(), patience=patience)
        return rows

    def close(self) -> None:
        self._thread.shutdown()
        self.db.close()


class SqliteStore:
    def __init__(self, location: str, *, read_only: bool = False) -> None:
        if "://" in location or location == ":memory:":
            raise StoreError("The store must be the path of a SQLite file.")
        self._packer = Packer()
        path = Path(location).expanduser().resolve()
        with ExitStack() as resources:
            try:
                if read_only:
                    path.stat()
                else:
                    _claim(path, resources)
                self._writer = _Connection(path, "ro" if read_only else "rw")
                resources.callback(self._writer.close)
                _prepare(self._writer.db, path, read_only)
                self._reader = _Connection(path, "ro")
                resources.callback(self._reader.close)
            except (OSError, sqlite3.Error) as error:
                raise StoreError(f"Cannot open the store {path}: {getattr(error, 'strerror', error)}.") from None
            self._resources = resources.pop_all()

    async def commit(self, commit: Commit) -> None:
        # A large commit means a busy loop, whose turns are long: learning of the result a few turns later would
        # cost the readers more than the commit does. A slow disk still holds the loop for no longer than this.
        patience = min(len(commit.journal[1]) / _BYTES_A_SECOND, _MOST_PATIENCE) if commit.journal else 0
        await self._writer.run(self._commit, commit, patience=patience if patience > 0.001 else 0)

    async def journal(self) -> list[tuple[int, bytes]]:
        rows = await self._reader.rows("SELECT id, lines FROM journal ORDER BY id")
        return [(id, unpack(blob, f"journal row {id}")) for id, blob in rows]

    async def read(self, thread_id: str, after: int) -> list[Chunk]:
        return await self._reader.run(_read, thread_id, after)

    async def head(self, thread_id: str) -> Head | None:
        # Every run of a thread that is not in memory starts with this, and it takes microseconds.
        rows = await self._reader.rows(f"{_HEADS} WHERE id = ?", thread_id, patience=0.001)
        return Head(*rows[0]) if rows else None

    async def heads(self, limit: int, before: tuple[int, str] | None, owner: str | None) -> list[Head]:
        whose = "? IS NULL" if owner is None else "owner = ?"
        page = "status != 'erased' AND (updated_at, id) < (?, ?) ORDER BY updated_at DESC, id DESC LIMIT ?"
        rows = await self._reader.rows(f"{_HEADS} WHERE {whose} AND {page}", owner, *(before or (2**63 - 1, "")), limit)
        return [Head(*row) for row in rows]

    async def running(self) -> list[str]:
        return [id for (id,) in await self._reader.rows("SELECT id FROM threads WHERE status = 'running'")]

    async def erase(self, thread_id: str) -> None:
        await self._writer.run(_erase, thread_id)

    async def close(self) -> None:
        await asyncio.to_thread(self._resources.close)

    def _commit(self, db: sqlite3.Connection, commit: Commit) -> None:
        pack = self._packer.pack
        with db:
            if commit.drop_journal_before:
                db.execute("DELETE FROM journal WHERE id < ?", (commit.drop_journal_before,))
            if commit.journal:
                db.execute("INSERT OR REPLACE INTO journal VALUES (?, ?)", (commit.journal[0], pack(commit.journal[1])))
            if commit.heads:
                heads = [(h.id, h.agent, h.run_id, h.status, h.created_at, h.updated_at, h.owner) for h in commit.heads]
                db.executemany(_PUT_HEAD, heads)
            if commit.chunks:
                chunks = [(c.thread_id, c.first, c.last, pack(c.lines)) for c in commit.chunks]
                db.executemany(f"INSERT OR REPLACE INTO chunks VALUES ({_KEY}, ?, ?, ?)", chunks)


def _claim(path: Path, resources: ExitStack) -> None:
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
    [(application, version, tables)] = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    )
    if application != _APPLICATION_ID and (tables or read_only):
        raise StoreError(f"{path} is not a runwire store.")
    if tables and version != FORMAT:
        raise StoreError(f"{path} is in store format {version}; this runwire reads format {FORMAT}. Upgrade runwire.")
    if not read_only:
        db.executescript(_SETTINGS if tables else _SETTINGS + _SCHEMA)


def _read(db: sqlite3.Connection, thread_id: str, after: int) -> list[Chunk]:
    query = f"SELECT first, last, lines FROM chunks WHERE thread = {_KEY} AND last > ? ORDER BY last"
    chunks, size = [], 0
    with closing(db.execute(query, (thread_id, after))) as rows:
        for first, last, blob in rows:
            chunks.append(Chunk(thread_id, first, last, unpack(blob, f"events {first} to {last} of {thread_id}")))
            size += len(chunks[-1].lines)
            if size >= PAGE_BYTES:
                break
    return chunks


def _erase(db: sqlite3.Connection, thread_id: str) -> None:
    with db:
        db.execute(f"DELETE FROM chunks WHERE thread = {_KEY}", (thread_id,))
        db.execute("UPDATE threads SET status = 'erased', agent = NULL, run_id = NULL WHERE id = ?", (thread_id,))
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
