"""Handing an HTTP response's body to a decoder without waking a task for each read."""

import asyncio
from contextlib import suppress
from time import monotonic
from typing import cast

import aiohttp

from runwire.backends.transports.base import Watch
from runwire.dialects import failures
from runwire.dialects.reader import BodyReader
from runwire.model.errors import RunFailure
from runwire.model.writer import FULL

_PAUSES_ABOVE = 1024  # bytes; aiohttp has not paused its parser for a read smaller than this
_LINGER = 0.02


class Relay(asyncio.Protocol):
    """Stands between a connection and aiohttp's protocol, and decodes each read as soon as aiohttp has parsed it.

    Waking a task for each read would be the largest cost of a live stream. Taking the bytes at once also keeps
    them: when a connection is cut, aiohttp raises without giving up what it has buffered.
    """

    __slots__ = ("_attention", "_content", "_error", "_inner", "_outbox", "_reader", "_transport", "_watch")

    def __init__(self, response: aiohttp.ClientResponse, reader: BodyReader, watch: Watch) -> None:
        self._content = response.content
        self._reader = reader
        self._outbox = reader.writer.outbox
        self._watch = watch
        self._transport = response.connection.transport if response.connection else None
        self._inner = cast(asyncio.Protocol, self._transport.get_protocol() if self._transport else None)
        self._attention = asyncio.Event()
        self._error: Exception | None = None

    async def run(self) -> RunFailure | None:
        self._take()
        if self._transport:
            self._transport.set_protocol(self)
        while self._transport and not (self._error or self._reader.ended):
            if self._reader.writer.full:
                await self._hold(self._transport)
            elif isinstance(verdict := self._watch.check(), RunFailure):
                return verdict
            else:
                await self._wait(verdict)
        lost = self._content.exception()
        if self._error and self._error is not lost:
            raise self._error
        if self._transport:  # the body's own end is usually a packet behind, and with it the connection can be reused
            await self._wait(_LINGER)
        return failures.truncated(repr(lost)) if lost else None

    def data_received(self, data: bytes) -> None:
        self._inner.data_received(data)
        self._take()

    def eof_received(self) -> bool | None:
        return self._inner.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self._inner.connection_lost(exc)
        self._transport = None
        self._take()

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()

    async def _wait(self, seconds: float) -> None:
        self._attention.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._attention.wait()

    async def _hold(self, transport: asyncio.Transport) -> None:
        """The backend is ahead of the disk, so it is left to wait."""
        transport.pause_reading()
        try:
            await self._watch.hold()
        finally:
            if not transport.is_closing():
                transport.resume_reading()

    def _take(self) -> None:
        content, reader = self._content, self._reader
        try:
            # If aiohttp had paused its parser, taking the bytes makes it go on, so there may be more.
            while not self._error and (data := content.read_nowait()):
                self._watch.heard = monotonic()
                reader.feed(data)
                if len(data) < _PAUSES_ABOVE:
                    break
        except Exception as error:
            self._error = error
        if self._transport and content.is_eof():  # the connection is back in the pool
            self._transport.set_protocol(self._inner)
            self._transport = None
        if not self._transport or self._error or reader.decoder.ended or self._outbox.size >= FULL:
            self._attention.set()
