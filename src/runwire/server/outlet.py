"""The sending side of a WebSocket, which all its subscriptions share."""

import asyncio
from contextlib import suppress

from starlette.types import Message, Scope, Send

from runwire.model.jsontext import encode
from runwire.protocols import websocket as protocol
from runwire.server.direct import DirectWebSocket, direct_of

_BACKED_UP = 64 << 10  # bytes that the reader has yet to take


class Outlet:
    __slots__ = ("_direct", "_send", "_unsent", "quiet", "turn")

    def __init__(self, scope: Scope, send: Send) -> None:
        self.turn = asyncio.Lock()  # held for one batch, and given out in order, so that no subscription starves
        self.quiet = 0  # sweeps since the reader last took anything
        self._send = send
        self._direct: DirectWebSocket | None = direct_of(scope)
        self._unsent = 0

    @property
    def can_write_now(self) -> bool:
        return self._direct is not None and self._direct.transport.get_write_buffer_size() < _BACKED_UP

    def write_now(self, message: protocol.Message) -> None:
        assert self._direct
        self._direct.write_now(encode(message))
        self.quiet = 0

    async def accept(self) -> None:
        await self._send({"type": "websocket.accept"})
        if self._direct:
            self._direct.forget_handshake()

    async def room(self) -> None:
        """Wait for it, where the server can tell."""
        if self._direct:
            await self._direct.writable.wait()

    async def send(self, message: protocol.Message) -> None:
        """Waits for room."""
        if self._direct:
            await self.room()
            self.write_now(message)
        else:
            await self._deliver({"type": "websocket.send", "text": encode(message).decode()})

    async def close(self, code: int, reason: str) -> None:
        await self._deliver({"type": "websocket.close", "code": code, "reason": reason})

    def abort(self) -> None:
        """Closing would wait for the reader to take what is buffered."""
        if self._direct:
            self._direct.transport.abort()

    def sweep(self) -> None:
        """A message cannot be sent in slices, so a slow reader's progress through a large one is seen in the buffer."""
        before, self._unsent = self._unsent, self._direct.transport.get_write_buffer_size() if self._direct else 0
        self.quiet = 1 if 0 < self._unsent < before else self.quiet + 1

    async def _deliver(self, message: Message) -> None:
        with suppress(OSError, RuntimeError):  # how servers say that it has closed, which `receive` reports too
            await self._send(message)
            self.quiet = 0
