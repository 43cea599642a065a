"""A large payload in SQLite, written a piece at a time before the commit that points to it.

Its pieces are encrypted with a key of their own, which only that commit stores, sealed with the thread's secret. So
what a crash, a refusal or an erasure leaves of them is noise, and can be deleted at leisure.
"""

import secrets
import weakref
from collections.abc import Awaitable, Callable
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from runwire.store.base import Packer, Payload, damaged, unpack
from runwire.store.sqlite_slots import Db

Run = Callable[..., Awaitable[Any]]  # gives a function a connection, on that connection's thread

SCHEMA = """
CREATE TABLE pieces (upload INTEGER NOT NULL, place INTEGER NOT NULL, data BLOB NOT NULL, PRIMARY KEY (upload, place));
CREATE INDEX payloads_in_pieces ON payloads (upload) WHERE upload IS NOT NULL;
"""

PIECE = 1 << 20  # bytes. A commit waits for at most one of each upload
_KEY = 32  # bytes. In the payload's row, the number of pieces follows it
_IS_STRAY = "NOT EXISTS (SELECT 1 FROM payloads WHERE payloads.upload = pieces.upload)"


class Pieces:
    def __init__(self, write: Run, read: Run, packer: Packer, *, read_only: bool) -> None:
        self.may_have_strays = not read_only
        self._write, self._read, self._packer = write, read, packer
        self._pending = weakref.WeakValueDictionary[int, Payload]()  # whoever holds one may yet commit it

    async def put(self, payload: Payload) -> Payload:
        key, upload = secrets.token_bytes(_KEY), secrets.randbits(63)
        starts = range(0, len(payload.data), PIECE)
        self._pending[upload] = staged = Payload(payload.thread_id, payload.hash, key + len(starts).to_bytes(4), upload)
        weakref.finalize(staged, setattr, self, "may_have_strays", True)
        for place, at in enumerate(starts):
            await self._write(_put, upload, place, key, payload.data[at : at + PIECE], self._packer)
        return staged

    async def get(self, staged: Payload) -> bytes | None:
        """None if a piece is missing, as when the thread has just been erased."""
        key, count, pieces = staged.data[:_KEY], int.from_bytes(staged.data[_KEY:]), []
        for place in range(count):
            if (piece := await self._read(_get, staged, place, key)) is None:
                return None
            pieces.append(piece)
        return await self._read(lambda _: b"".join(pieces))  # a long join lets go of the GIL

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


def _put(db: Db, upload: int, place: int, key: bytes, data: bytes, packer: Packer) -> None:
    sealed = AESGCM(key).encrypt(place.to_bytes(12), packer.pack(data), None)
    with db:
        db.execute("INSERT INTO pieces VALUES (?, ?, ?)", (upload, place, sealed))


def _get(db: Db, staged: Payload, place: int, key: bytes) -> bytes | None:
    what, query = f"the payload {staged.hash} of {staged.thread_id}", "SELECT data FROM pieces WHERE upload = ?"
    for (sealed,) in db.execute(f"{query} AND place = ?", (staged.upload, place)).fetchall():
        try:
            return unpack(AESGCM(key).decrypt(place.to_bytes(12), sealed, None), what)
        except (InvalidTag, ValueError, TypeError):
            raise damaged(f"{what} cannot be read (it fails its check)") from None
    return None


def _strays(db: Db) -> list[tuple[int, int]]:
    return db.execute(f"SELECT upload, place FROM pieces WHERE {_IS_STRAY}").fetchall()


def _delete(db: Db, upload: int, place: int) -> None:
    with db:  # its commit may have come since it was found
        db.execute(f"DELETE FROM pieces WHERE upload = ? AND place = ? AND {_IS_STRAY}", (upload, place))
