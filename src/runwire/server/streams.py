"""Responses that follow a thread's log."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Protocol

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from runwire.model.errors import Problem
from runwire.model.events import Event
from runwire.runtime.thread import Encodings, Reader
from runwire.server.deadline import STALLED_SWEEPS, Deadline, say_last
from runwire.server.direct import DirectHttp, direct_of
from runwire.server.http import disconnected
from runwire.store.base import StoreError

logger = logging.getLogger("runwire")

_HEADERS = {"Cache-Control": "no-cache, no-transform", "X-Accel-Buffering": "no"}
_SLICE = 256 << 10
_SWEPT_AT_ONCE = 200  # each may take a write


class Stream(Protocol):
    def sweep(self) -> None:
        """Called twice in each heartbeat."""

    def close(self) -> None:
        """End after what is already committed."""


class Streams:
    """The open responses and sockets. One sweep serves their heartbeats and timeouts, so that none needs a timer."""

    def __init__(self, heartbeat: float) -> None:
        self.open: set[Stream] = set()
        self.heartbeat = heartbeat

    async def sweep(self) -> None:
        while True:
            await asyncio.sleep(self.heartbeat / 2)
            for count, stream in enumerate(list(self.open), 1):
                if stream in self.open:
                    stream.sweep()
                if count % _SWEPT_AT_ONCE == 0:
                    await asyncio.sleep(0)

    def close(self) -> None:
        for stream in self.open:
            stream.close()


class EventStream(Response):
    media_type = "text/event-stream"

    def __init__(
        self,
        streams: Streams,
        reader: Reader,
        encode: Callable[[list[Event], Encodings], bytes],
        *,
        ping: bytes,
        first: bytes = b"",
        prepare: Callable[[list[Event]], Awaitable[None]] | None = None,
        last: Callable[[], bytes] = bytes,
        left: Callable[[], None] | None = None,
    ) -> None:
        """`prepare` sees the events that retry or end a run before `encode` does; `last` gives the closing words.

        `left` is called once the response is over, however it ended.
        """
        self.reader = reader
        self.status_code = 200
        self.init_headers(_HEADERS)
        self._streams = streams
        self._encode = encode
        self._ping = ping
        self._first = first
        self._prepare = prepare
        self._last = last
        self._left = left
        self._quiet = 0  # sweeps since the last write was taken
        self._direct: DirectHttp | None = None
        self._backed_up = False
        self._unsent = b""
        self._is_whole = False  # all that was encoded has been sent, so closing words can follow
        self._deadline = Deadline()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        direct = self._direct = direct_of(scope)
        watcher = direct.when_lost(self.reader.stop) if direct else asyncio.create_task(self._watch(receive))
        try:
            async with self._deadline:
                self._streams.open.add(self)
                await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
                self._deadline.cut_at_expiry(scope, self.reader.stop)
                await self._follow(send)
        except (TimeoutError, OSError, Problem) as error:
            may_not_read = self._deadline.has_expired or isinstance(error, Problem)
            has_ended = may_not_read and await self._say_cut(send)
            if direct and not has_ended:  # closing would wait for the reader to take what is buffered
                direct.transport.abort()
                await disconnected(receive)
        finally:
            self._streams.open.discard(self)
            self.reader.stop()
            if direct:
                direct.when_lost(None)
            else:
                watcher.cancel()
            if self._left:
                self._left()

    def sweep(self) -> None:
        self._quiet += 1
        if self._quiet == STALLED_SWEEPS:
            self._deadline.cut()
        elif self._quiet > 1:
            self.reader.offer_nothing(self._push if self._direct else None)

    def close(self) -> None:
        self.reader.stop(at_once=False)

    async def _follow(self, send: Send) -> None:
        body, self._first = self._first or self._ping, b""  # a first byte at once, for proxies
        try:
            while not self._deadline.has_expired:
                for at in range(0, len(body), _SLICE):  # so that a slow reader is seen to make progress
                    await self._send(send, body[at : at + _SLICE])
                self._is_whole, body = True, b""  # or an idle reader would hold its last page
                if self._direct and (self._backed_up or self._direct.flow.write_paused):
                    await self._send(send, b"")  # which waits for room, before another page is read
                events = await self.reader.next(self._push if self._direct else None)
                if events is None:
                    break
                if self._prepare:
                    await self._prepare(events)
                body, self._unsent = self._unsent + self._encode(events, {}), b""
                body, events = body or (self._ping if self._quiet > 1 else b""), None
                self._is_whole = not body
        except StoreError as error:
            logger.error("%s", error)
            await send({"type": "http.response.body", "body": self._last(), "more_body": True})
            return  # an unfinished response, so that it cannot pass for the end of the log
        if self._deadline.has_expired:
            raise TimeoutError
        self._is_whole = False
        await send({"type": "http.response.body", "body": self._last()})

    async def _send(self, send: Send, body: bytes) -> None:
        await send({"type": "http.response.body", "body": body, "more_body": True})
        self._quiet, self._backed_up = 0, False

    async def _say_cut(self, send: Send) -> bool:
        """End with the protocol's error. Where there is none the response stays unfinished, which is an error too."""
        if self._is_whole and not self._unsent and (words := self._last()):
            return await say_last(send({"type": "http.response.body", "body": words}))
        return False

    def _push(self, events: list[Event], shared: Encodings) -> bool:
        body = self._encode(events, shared) or (self._ping if self._quiet > 1 else b"")
        if len(body) > _SLICE:
            self._unsent = body
            return False
        if body and self._direct:
            self._quiet, self._backed_up = 0, not self._direct.write_now(body)
        return not self._backed_up

    async def _watch(self, receive: Receive) -> None:
        """Sending to a closed connection fails silently; this is the only way to learn of it."""
        await disconnected(receive)
        self.reader.stop()
