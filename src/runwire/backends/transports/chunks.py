"""Taking HTTP chunks out of their frames in bulk. aiohttp spends longer on each than a decoder does."""

import asyncio
import re
from typing import Self, cast

import aiohttp

_CHUNK_HEAD = re.compile(rb"([0-9a-fA-F]{1,8})\r\n").match
_IS_CHUNKED = re.compile(rb"HTTP/1\.1 200 .*\r\ntransfer-encoding: *chunked\r\n", re.IGNORECASE | re.DOTALL).match


def whole_chunks(data: bytes, at: int = 0) -> tuple[bytes, bytes]:
    """The contents of the chunks that begin there, and what follows them."""
    parts = []
    while head := _CHUNK_HEAD(data, at):
        start = head.end()
        end = start + int(head[1], 16)
        if end == start or data[end : end + 2] != b"\r\n":
            break
        parts.append(data[start:end])
        at = end + 2
    return b"".join(parts), data[at:]


class Between(asyncio.Protocol):
    """Stands between a connection and aiohttp's protocol."""

    __slots__ = ("_inner", "_transport")

    def __init__(self, transport: asyncio.Transport | None) -> None:
        self._transport = transport
        self._inner = cast(asyncio.Protocol, transport.get_protocol() if transport else None)

    def eof_received(self) -> bool | None:
        return self._inner.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self._inner.connection_lost(exc)

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()


class Response(aiohttp.ClientResponse):
    """The chunks that come in one read with its head reach aiohttp as one."""

    async def start(self, connection: aiohttp.connector.Connection) -> Self:
        if (transport := connection.transport) and not len(connection.protocol or ()):  # or its head has come
            transport.set_protocol(_FirstRead(transport))
        await super().start(connection)
        return self


class _FirstRead(Between):
    __slots__ = ()

    def data_received(self, data: bytes) -> None:
        assert self._transport
        self._transport.set_protocol(self._inner)
        if _IS_CHUNKED(data, 0, at := data.find(b"\r\n\r\n") + 4):
            body, rest = whole_chunks(data, at)
            data = b"%b%x\r\n%b\r\n%b" % (data[:at], len(body), body, rest) if body else data
        self._inner.data_received(data)
