"""Handing an HTTP response's body to a decoder without waking a task for each read."""

import asyncio
from collections import deque
from collections.abc import Awaitable
from contextlib import suppress
from time import monotonic

import aiohttp

from runwire.backends.transports.base import Watch
from runwire.backends.transports.chunks import Between, whole_chunks
from runwire.backends.turns import give_way
from runwire.dialects import failures
from runwire.dialects.reader import BodyReader
from runwire.model.errors import RunFailure
from runwire.model.writer import FULL

_LINGER = 0.02
_SLICE = 32 << 10  # bytes. One read may be many times that, and the event loop makes up to 32 reads in a turn
_MOST_SLICES = 512  # that wait. A compressed body whose connection has closed cannot be held back
_TURN = 0.012  # seconds of decoding before other runs get the event loop
_LULL = 0.005  # seconds between two reads, after which the second is in another turn


class Relay(Between):
    """Decodes each read as soon as aiohttp has parsed it.

    Waking a task for each read would be the largest cost of a live stream. Taking the bytes at once also keeps
    them: when a connection is cut, aiohttp raises without giving up what it has buffered.
    """

    __slots__ = (
        "_aligned",
        "_attention",
        "_behind",
        "_chunked",
        "_compressed",
        "_content",
        "_error",
        "_outbox",
        "_reader",
        "_unread",
        "_until",
        "_watch",
    )

    def __init__(self, response: aiohttp.ClientResponse, reader: BodyReader, watch: Watch) -> None:
        super().__init__(response.connection.transport if response.connection else None)
        self._content = response.content
        self._reader = reader
        self._outbox = reader.writer.outbox
        self._watch = watch
        self._attention = asyncio.Event()
        self._error: Exception | None = None
        self._unread: deque[bytes] | None = None  # while the backend is far ahead
        self._until = 0.0  # when its turn at decoding that ends
        headers = response.headers
        self._compressed = "Content-Encoding" in headers
        self._chunked = headers.get("Transfer-Encoding") == "chunked" and not self._compressed
        self._behind = False  # aiohttp has stopped reading, and has more to unpack
        self._aligned = False  # aiohttp's parser is known to stand between two chunks

    async def run(self) -> RunFailure | None:
        self._take()
        if self._transport:
            self._transport.set_protocol(self)
        while (self._unread or (self._transport and not self._error)) and not self._reader.ended:
            if self._reader.writer.full:
                await self._hold(self._watch.hold())
            elif self._unread:
                self._until = (began := monotonic()) + _TURN
                self._work_off()
                if (worked := monotonic() - began) >= _TURN:
                    await self._hold(give_way(worked))
            elif self._behind:
                await asyncio.sleep(0)
                self._take()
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
        """Whole chunks leave aiohttp's parser where it was. It gets the rest: torn ones, the last, and anything odd."""
        if self._chunked and not self._aligned and (end := data.find(b"\n\r\n") + 3) > 2:
            self._inner.data_received(data[:end])
            # If the body now ends in that bare LF, the CRLF after it was no part of it, and closed a chunk.
            taken, data = self._take(), data[end:]
            self._aligned = taken[-1:] == b"\n" and taken[-2:] != b"\r\n" and self._transport is not None
        if self._aligned:
            body, data = whole_chunks(data)
            self._feed(body)
        if data:
            self._aligned = False
            self._inner.data_received(data)
            self._take()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._transport = None
        self._take()
        if (lost := self._content.exception()) and lost.__cause__:
            lost.__cause__.__traceback__ = None  # it holds this frame, and so the whole run in a cycle

    async def _wait(self, seconds: float) -> None:
        self._attention.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._attention.wait()

    async def _hold(self, until: Awaitable[None]) -> None:
        """The backend is ahead of the decoder or the disk, so it is left to wait."""
        if transport := self._transport:
            transport.pause_reading()
        try:
            await until
        finally:
            if transport and not (transport.is_closing() or self._behind):
                transport.resume_reading()

    def _take(self) -> bytes:
        """Decode what aiohttp has parsed. Returns the last of it."""
        content, taken, self._behind = self._content, b"", False
        try:
            # If aiohttp had paused its parser, taking the bytes makes it go on, so there may be more.
            while not (self._error or self._behind) and (data := content.read_nowait()):
                self._feed(taken := data)
                if self._compressed and self._transport and not content.is_eof():
                    # One read may unpack to gigabytes, and other runs must get their turn in between.
                    self._behind = not self._transport.is_reading()
        except Exception as error:
            # aiohttp raises one object for every response that we close, and its traceback would keep all their runs.
            self._error = error.with_traceback(None)
        if self._transport and content.is_eof():  # the connection is back in the pool
            self._transport.set_protocol(self._inner)
            self._transport = None
        if not self._transport or self._error or self._behind:
            self._attention.set()
        return taken

    def _feed(self, body: bytes) -> None:
        if self._error or not body:
            return
        if len(body) <= _SLICE and not self._unread:
            self._decode(body)
        else:
            if not self._unread and (now := monotonic()) - (self._watch.heard or 0) > _LULL:
                self._until = now + _TURN
            self._unread = self._unread or deque()
            self._unread.extend(body[at : at + _SLICE] for at in range(0, len(body), _SLICE))
            self._work_off()  # keeping it all for the task would cost a tenth more
            if self._unread:
                self._attention.set()

    def _work_off(self) -> None:
        writer = self._reader.writer
        while self._unread and ((monotonic() < self._until and not writer.full) or len(self._unread) > _MOST_SLICES):
            self._decode(self._unread.popleft())

    def _decode(self, body: bytes) -> None:
        self._watch.heard = monotonic()
        try:
            self._reader.feed(body)
        except Exception as error:
            self._error, self._unread = error, None
        if self._error or self._reader.decoder.ended or self._outbox.size >= FULL:
            self._attention.set()
