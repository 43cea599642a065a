"""Handing a response body to a decoder without waking a task for each read."""

import asyncio
from contextlib import suppress
from time import monotonic
from typing import cast

import aiohttp

from runwire.dialects import failures
from runwire.dialects.base import BodyReader
from runwire.model.errors import RunFailure
from runwire.model.writer import Writer

_PAUSES_ABOVE = 1024  # bytes; aiohttp has not paused its parser for a read smaller than this
_LINGER = 0.02
_AFTER_FINISH = 5.0  # seconds to wait for usage and the terminal marker, once the model has said why it stopped


def timed_out(what: str, seconds: float) -> RunFailure:
    setting = what.replace(" ", "_") + "_timeout"
    message = f"The backend was silent for longer than its {setting} of {seconds:g} s."
    return RunFailure("upstream_timeout", message, retryable=True)


class Relay(asyncio.Protocol):
    """Stands between a connection and aiohttp's protocol, and decodes each read as soon as aiohttp has parsed it.

    Waking a task for each read would be the largest cost of a live stream. Taking the bytes at once also keeps
    them: when a connection is cut, aiohttp raises without giving up what it has buffered.
    """

    def __init__(self, response: aiohttp.ClientResponse, reader: BodyReader, writer: Writer) -> None:
        self._content = response.content
        self._reader = reader
        self._writer = writer
        self._transport = response.connection.transport if response.connection else None
        self._inner = cast(asyncio.Protocol, self._transport.get_protocol() if self._transport else None)
        self._attention = asyncio.Event()
        self._last_read: float | None = None
        self._error: Exception | None = None

    async def run(self, first_byte_at: float, first_byte: float, idle: float) -> None:
        """Read to the end of the answer, or raise `RunFailure`."""
        self._take()
        if self._transport:
            self._transport.set_protocol(self)
        while self._transport and not (self._error or self._reader.ended):
            if self._writer.full:
                await self._hold(self._transport)
                continue
            limit = min(idle, _AFTER_FINISH) if self._writer.reason else idle
            left = (first_byte_at if self._last_read is None else self._last_read + limit) - monotonic()
            if left <= 0:
                cut = timed_out("first byte", first_byte) if self._last_read is None else timed_out("idle", idle)
                self._reader.close(cut)
                return
            await self._wait(min(left, idle, _AFTER_FINISH))
        lost = self._content.exception()
        if self._error and self._error is not lost:
            raise self._error
        self._reader.close(failures.truncated(repr(lost)) if lost else None)
        if self._transport:  # the body's own end is usually a packet behind, and with it the connection can be reused
            await self._wait(_LINGER)

    async def _wait(self, seconds: float) -> None:
        self._attention.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._attention.wait()

    async def _hold(self, transport: asyncio.Transport) -> None:
        """The backend is ahead of the disk, so it is left to wait."""
        transport.pause_reading()
        try:
            await self._writer.drain()
        finally:
            if not transport.is_closing():
                transport.resume_reading()
        self._last_read = monotonic()

    def data_received(self, data: bytes) -> None:
        self._inner.data_received(data)
        self._take()

    def eof_received(self) -> bool | None:
        return self._inner.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self._inner.connection_lost(exc)
        self._transport = None
        self._take()
        self._attention.set()

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()

    def _take(self) -> None:
        content = self._content
        try:
            # If aiohttp had paused its parser, taking the bytes makes it go on, so there may be more.
            while not self._error and (data := content.read_nowait()):
                self._last_read = monotonic()
                self._reader.feed(data)
                if len(data) < _PAUSES_ABOVE:
                    break
        except Exception as error:
            self._error = error
        if self._transport and content.is_eof():  # the connection is back in the pool
            self._transport.set_protocol(self._inner)
            self._transport = None
        if not self._transport or self._error or self._reader.ended or self._writer.full:
            self._attention.set()
