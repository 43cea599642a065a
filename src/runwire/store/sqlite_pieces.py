"""The pieces of large payloads in SQLite, and deleting those that no payload points to."""

import weakref
from collections.abc import Awaitable, Callable
from typing import Any

from runwire.store.base import Payload
from runwire.store.pieces import contents_of, cut
from runwire.store.sqlite_slots import Db

Run = Callable[..., Awaitable[Any]]  # gives a function a connection, on that connection's thread

SCHEMA = """
CREATE TABLE pieces (upload INTEGER NOT NULL, place INTEGER NOT NULL, data BLOB NOT NULL, PRIMARY KEY (upload, place));
CREATE INDEX payloads_in_pieces ON payloads (upload) WHERE upload IS NOT NULL;
"""

_IS_STRAY = "NOT EXISTS (SELECT 1 FROM payloads WHERE payloads.upload = pieces.upload)"


class Pieces:
    def __init__(self, write: Run, read: Run, *, read_only: bool) -> None:
        self.may_have_strays = not read_only
        self._write, self._read = write, read
        self._pending = weakref.WeakValueDictionary[int | None, Payload]()  # whoever holds one may yet commit it

    async def put(self, payload: Payload) -> Payload:
        staged, pieces = cut(payload)
        self._pending[staged.upload] = staged
        weakref.finalize(staged, setattr, self, "may_have_strays", True)
        for place, sealed in pieces:
            await self._write(_put, staged.upload, place, sealed)
        return staged

    async def contents_of(self, stored: list[Payload]) -> dict[str, bytes]:
        return await contents_of(stored, lambda upload, place: self._read(_get, upload, place))

    async def sweep(self) -> None:
        if not self.may_have_strays:
            return
        self.may_have_strays = False
        try:
            for upload, place in await self._read(_strays):
                if upload not in self._pending:
                    await self._write(_delete, upload, place)
        except BaseException:
            self.may_have_strays = True
            raise


def _put(db: Db, upload: int, place: int, sealed: bytes) -> None:
    with db:
        db.execute("INSERT INTO pieces VALUES (?, ?, ?)", (upload, place, sealed))


def _get(db: Db, upload: int, place: int) -> bytes | None:
    rows = db.execute("SELECT data FROM pieces WHERE upload = ? AND place = ?", (upload, place)).fetchall()
    return rows[0][0] if rows else None


def _strays(db: Db) -> list[tuple[int, int]]:
    return db.execute(f"SELECT upload, place FROM pieces WHERE {_IS_STRAY}").fetchall()


def _delete(db: Db, upload: int, place: int) -> None:
    with db:  # its commit may have come since it was found
        db.execute(f"DELETE FROM pieces WHERE upload = ? AND place = ? AND {_IS_STRAY}", (upload, place))
