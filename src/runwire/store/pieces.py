"""A large payload, written a piece at a time before the commit that points to it.

Its pieces are encrypted with a key of their own, which only that commit stores. So what a crash, a refusal or an
erasure leaves of them is noise, and can be deleted at leisure.
"""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Iterable, Iterator

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from runwire.store.base import Packer, Payload, damaged, unpack

PIECE = 1 << 20  # bytes. A commit waits for at most one of each upload
_KEY, _COUNT, _NONCE = 32, 4, 12  # bytes

Fetch = Callable[[int, int], Awaitable[bytes | None]]  # by upload and place


def cut(payload: Payload) -> tuple[Payload, Iterator[tuple[int, bytes]]]:
    """What the commit is to store, and each piece after its place. They are made as they are asked for."""
    key, starts, packer = secrets.token_bytes(_KEY), range(0, len(payload.data), PIECE), Packer()
    staged = Payload(payload.thread_id, payload.hash, key + len(starts).to_bytes(_COUNT), secrets.randbits(63))
    packed = (packer.pack(payload.data[at : at + PIECE]) for at in starts)
    return staged, ((n, AESGCM(key).encrypt(n.to_bytes(_NONCE), piece, None)) for n, piece in enumerate(packed))


async def contents_of(stored: Iterable[Payload], fetch: Fetch) -> dict[str, bytes]:
    """By hash. One that lacks a piece is left out, as when its thread has just been erased."""
    found = {each.hash: await _content(each, fetch) for each in stored}
    return {hash: data for hash, data in found.items() if data is not None}


async def _content(stored: Payload, fetch: Fetch) -> bytes | None:
    if stored.upload is None:
        return stored.data
    key, pieces, what = stored.data[:_KEY], [], f"the payload {stored.hash} of {stored.thread_id}"
    for place in range(int.from_bytes(stored.data[_KEY:])):
        if (sealed := await fetch(stored.upload, place)) is None:
            return None
        try:
            pieces.append(unpack(AESGCM(key).decrypt(place.to_bytes(_NONCE), sealed, None), what))
        except (InvalidTag, ValueError, TypeError):
            raise damaged(f"{what} cannot be read (it fails its check)") from None
    return await asyncio.to_thread(b"".join, pieces)  # a long join lets go of the GIL
