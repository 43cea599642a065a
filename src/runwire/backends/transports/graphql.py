"""A GraphQL subscription, in the graphql-transport-ws protocol. Each result's one field is a record."""

import asyncio
from typing import Any

import msgspec
from msgspec import Struct

from runwire.backends.transports.base import Outgoing, message_of, records_in, timed_out, unsent
from runwire.backends.transports.websocket import Connection, WebSocket
from runwire.dialects import failures
from runwire.dialects.framing import Record, check_payload
from runwire.model import jsontext
from runwire.model.errors import RunFailure

_ID = "1"  # a connection carries one caller's credentials, and so one subscription


class _Result(Struct, gc=False):
    data: dict[str, Any] | None = None
    errors: list[Any] | None = None


class _Message(Struct, gc=False):
    type: str
    id: str | None = None
    payload: _Result | list[Any] | None = None  # a list is of errors


_MESSAGE = msgspec.json.Decoder(_Message)


class GraphQL(WebSocket):
    protocols = ("graphql-transport-ws",)

    async def _converse(self, connection: Connection, outgoing: Outgoing, headers: dict[str, str]) -> RunFailure | None:
        await self._greet(connection, headers)
        operation = {"query": self._http.settings.query, "variables": outgoing.body}
        connection.parting = jsontext.encode({"type": "complete", "id": _ID})
        await connection.send(jsontext.encode({"type": "subscribe", "id": _ID, "payload": operation}))
        while message := await _next(connection):
            if message.id != _ID:
                continue
            if message.type == "next":
                connection.reader.feed_records(_records(connection, message))
            elif message.type in ("complete", "error"):
                connection.parting = None
                return _reported(message.payload) if message.type == "error" else None
        return None if connection.reader.ended else connection.cut or failures.truncated()

    async def _greet(self, connection: Connection, headers: dict[str, str]) -> None:
        # Most servers look for a header at the payload's top, and some under `headers`.
        await connection.send(jsontext.encode({"type": "connection_init", "payload": headers | {"headers": headers}}))
        seconds = self._http.settings.connect_timeout
        try:
            async with asyncio.timeout(seconds):
                answer = await _next(connection)
        except TimeoutError:
            raise unsent(timed_out("connect_timeout", seconds)) from None
        if answer is None:
            raise unsent(connection.cut or failures.truncated())
        if answer.type != "connection_ack":
            raise failures.malformed(ValueError("not connection_ack"), message_of(answer.type))


async def _next(connection: Connection) -> _Message | None:
    async for data in connection:
        try:
            check_payload(data)
            message = jsontext.parse(data, _MESSAGE)
        except RunFailure as failure:
            raise _failed(connection, failure) from None
        except msgspec.DecodeError as error:
            raise _failed(connection, failures.malformed(error, data)) from None
        if message.type == "ping":
            await connection.send(b'{"type":"pong"}')
        elif message.type != "pong":
            return message
    return None


def _records(connection: Connection, message: _Message) -> list[Record]:
    result = message.payload if isinstance(message.payload, _Result) else _Result()
    if result.errors:
        raise _failed(connection, _reported(result.errors))
    values = [value for name, value in (result.data or {}).items() if name != "__typename"]
    if len(values) != 1:
        raise _failed(connection, failures.malformed(ValueError("not one field"), message_of(result.data)))
    return records_in(message_of(values[0]), connection.reader)


def _reported(errors: Any) -> RunFailure:
    failure = failures.reported(message_of(errors))
    failure.retryable &= failure.code != "upstream_error"  # most often a mistake in the query
    return failure


def _failed(connection: Connection, failure: RunFailure) -> RunFailure:
    connection.reader.note(failure)
    return failure
