"""A way for a response or a WebSocket to write to its connection without waking its task.

A wake-up climbs through every ASGI layer and back, which costs more than the write. runwire's own server offers
the connection itself as an ASGI extension; under any other server, streams use `send`.

There may be tens of thousands of connections, and benchmarks/readers.py weighs them. Hence the slots: Python
shares the names of an object's attributes with its class only while there are fewer than 30 beside those.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from starlette.types import Scope
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from runwire.server.heads import BoundedHttp
from runwire.server.turnstile import turnstile_of

DIRECT = "runwire.direct"
_USUAL = (b"accept", b"cache-", b"connection", b"host", b"origin", b"pragma", b"sec-ch-", b"sec-fetch-", b"user-agent")
_first_seen = lru_cache(512)(lambda header: header)


def direct_of(scope: Scope) -> Any:
    """A `DirectHttp`, a `DirectWebSocket` or None."""
    return scope.get("extensions", {}).get(DIRECT)


def _share_usual(headers: Any) -> None:
    """Most of what browsers send is the same on every connection, and is kept once."""
    headers[:] = [_first_seen(each) if each[0].startswith(_USUAL) and len(each[1]) < 256 else each for each in headers]


class DirectHttp(BoundedHttp):
    __slots__ = ("_answering", "_on_lost", "_refused", "_timer", "_unparsed")

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._on_lost: Callable[[], None] | None = None
        self._answering, self._refused, self._timer, self._unparsed = None, False, None, 0

    def data_received(self, data: bytes | memoryview) -> None:
        if not self._is_idle or (turnstile := turnstile_of(self.loop)).lets_in():
            super().data_received(data)
        else:
            self._unset_keepalive_if_required()
            self.transport.pause_reading()
            turnstile.line_up(partial(self._go_on, bytes(data)))

    def _go_on(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.resume_reading()
            super().data_received(data)

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        _share_usual(self.headers)
        if self.scope["http_version"] == "1.1" and self.scope["method"] != "HEAD":
            self.scope.setdefault("extensions", {})[DIRECT] = self  # type: ignore[assignment]

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.when_lost(self._on_lost)

    def when_lost(self, call: Callable[[], None] | None) -> None:
        """In place of a task that waits in `receive`. None takes it back."""
        self._on_lost = call
        if call and self not in self.connections:
            call()

    def write_now(self, body: bytes) -> bool:
        """Add to a chunked body that has begun. Returns False if the connection is now backed up."""
        transport = self.transport
        if transport.is_closing():
            return False
        transport.write(b"%x\r\n%b\r\n" % (len(body), body))
        return not self.flow.write_paused


class _Inbox(deque[Any]):
    """As much of an `asyncio.Queue` as a socket uses, in a quarter of the memory. One task takes from it."""

    __slots__ = ("_filled",)

    def __init__(self) -> None:
        self._filled: asyncio.Future[None] | None = None

    def empty(self) -> bool:
        return not self

    def put_nowait(self, message: Any) -> None:
        self.append(message)
        if self._filled and not self._filled.done():
            self._filled.set_result(None)

    async def get(self) -> Any:
        if not self:
            self._filled = asyncio.get_running_loop().create_future()
            await self._filled
        return self.popleft()


class DirectWebSocket(WebSocketsSansIOProtocol):
    __slots__ = ("app", "config", "conn", "frames", "logger", "loop", "queue", "request", "response", "scope")

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.queue = _Inbox()  # type: ignore[assignment]

    async def run_asgi(self) -> None:
        self.scope["extensions"][DIRECT] = self  # type: ignore[assignment]
        self.request.headers.clear()  # the scope has them
        _share_usual(self.scope["headers"])
        await super().run_asgi()
        self.scope["extensions"].pop(DIRECT)  # a cycle

    def forget_handshake(self) -> None:
        self.response.headers.clear()

    def write_now(self, text: bytes) -> None:
        if not self.close_sent and not self.transport.is_closing():
            self.conn.send_text(text)
            self.transport.writelines(self.conn.data_to_send())
