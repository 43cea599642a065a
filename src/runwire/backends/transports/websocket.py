"""WebSocket: the request's body is the first message, and each message that comes back is a record."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from time import monotonic
from typing import Literal, TypeAlias

import aiohttp
from aiohttp import WSCloseCode, WSMsgType

from runwire.backends.transports.base import Outgoing, Watch, records_in, unsent
from runwire.backends.transports.http import Http
from runwire.dialects import failures
from runwire.dialects.framing import MAX_RECORD, too_large
from runwire.dialects.reader import BodyReader
from runwire.model.errors import RunFailure

Socket: TypeAlias = "aiohttp.ClientWebSocketResponse[Literal[False]]"

_GOODBYE_SECONDS = 1
_LINGER = 0.1  # a server that expects further requests leaves the socket open after its answer
_CLEAN = (0, WSCloseCode.OK)  # 0 is a close frame with no code
_AS_STATUS = {1002: 400, 1003: 400, 1007: 400, 1008: 403, 1009: 400, 1011: 500, 1013: 503, 3000: 401, 3003: 403}


class Connection:
    """An open socket. Its messages end when it does, and `cut` then says why, unless it closed cleanly."""

    def __init__(self, socket: Socket, reader: BodyReader, watch: Watch) -> None:
        self.cut: RunFailure | None = None
        self.parting: bytes | None = None  # sent before closing
        self.reader = reader
        self._socket = socket
        self._watch = watch

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        while not self.reader.ended:
            if self.reader.writer.full:
                await self._watch.hold()
            try:
                kind, data, reason = await self._socket.receive(_LINGER if self._watch.agent_is_done else None)
            except TimeoutError:
                break
            self._watch.heard = monotonic()
            if kind is WSMsgType.TEXT or kind is WSMsgType.BINARY:
                message: bytes = data
                return message
            if kind is WSMsgType.PING:
                await self.send(data, WSMsgType.PONG)
            elif kind is WSMsgType.CLOSE:
                self.cut = None if data in _CLEAN else _closed_with(data, reason or "")
                break
            elif kind is not WSMsgType.PONG:
                too_big = isinstance(data, aiohttp.WebSocketError) and data.code == WSCloseCode.MESSAGE_TOO_BIG
                self.cut = too_large() if too_big else failures.truncated(repr(data) if data else None)
                break
        raise StopAsyncIteration

    async def send(self, data: bytes, kind: WSMsgType = WSMsgType.TEXT) -> None:
        with suppress(ConnectionError, aiohttp.ClientError):  # reading finds out why, after what had already come
            await self._socket.send_frame(data, kind)

    async def close(self) -> None:
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_GOODBYE_SECONDS):
                    if self.parting:
                        await self.send(self.parting)
                    await self._socket.close()
        finally:
            self._socket._response.close()  # aiohttp has no public way to drop a peer that has stopped reading


class WebSocket:
    protocols: tuple[str, ...] = ()

    def __init__(self, http: Http) -> None:
        self._http = http

    async def stream(self, outgoing: Outgoing, reader: BodyReader, watch: Watch) -> RunFailure | None:
        headers = {name: value for name, value in outgoing.headers.items() if name.lower() != "content-type"}
        try:
            async with self._http.connecting():
                socket = await self._http.session.ws_connect(
                    outgoing.url,
                    headers=headers,
                    protocols=self.protocols,
                    autoping=False,  # a ping is a sign of life, so it must be seen
                    autoclose=False,
                    max_msg_size=MAX_RECORD,
                    decode_text=False,
                )
        except RunFailure as failure:
            raise unsent(failure) from None
        connection = Connection(socket, reader, watch)
        try:
            return await watch.over(self._converse(connection, outgoing, headers))
        finally:
            await connection.close()

    async def _converse(self, connection: Connection, outgoing: Outgoing, headers: dict[str, str]) -> RunFailure | None:
        if outgoing.data is not None:
            await connection.send(outgoing.data)
        async for message in connection:
            connection.reader.feed_records(records_in(message, connection.reader))
        return connection.cut


def _closed_with(code: int, reason: str) -> RunFailure:
    """By custom, 4000 plus an HTTP status means what that status does."""
    cause, status = f"close code {code}: {reason}", code - 4000 if 4400 <= code < 4600 else _AS_STATUS.get(code)
    if status is None:
        return failures.truncated(cause)
    failure = failures.reported(cause, status)
    failure.message = failure.message.replace(f"HTTP {status}", f"close code {code}")
    return failure
