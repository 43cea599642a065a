"""The WebSocket at /v1/ws: its handshake, and the requests that change its subscriptions."""

import asyncio
from collections.abc import Coroutine
from typing import Any

import msgspec
from starlette import status
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from runwire.model.errors import Problem
from runwire.model.request import Caller
from runwire.protocols import websocket as protocol
from runwire.runtime.runtime import Runtime
from runwire.server.allowance import Allowance, Places
from runwire.server.callers import CALLER, Callers
from runwire.server.deadline import STALLED_SWEEPS, Deadline, say_last
from runwire.server.guard import check_origin, refuse
from runwire.server.http import parse_body, problem_response, reported
from runwire.server.outlet import Outlet
from runwire.server.streams import Streams
from runwire.server.subscription import Subscription
from runwire.server.turnstile import turnstile_of

MAX_MESSAGE = 64 << 10  # bytes, from the client
MAX_SUBSCRIPTIONS = 1000  # on one connection
_MESSAGE_COST = 0.1  # of a request, since a client that reconnects asks for all its subscriptions at once

_ADDRESSED = msgspec.json.Decoder(protocol.Addressed)
_REQUEST: msgspec.json.Decoder[protocol.Subscribe | protocol.Unsubscribe] = msgspec.json.Decoder(
    protocol.Subscribe | protocol.Unsubscribe
)


class WebSocketApi:
    def __init__(self, runtime: Runtime, streams: Streams, callers: Callers, origins: list[str]) -> None:
        self._runtime = runtime
        self._streams = streams
        self._callers = callers
        self._origins = origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await receive()  # websocket.connect
        # Browsers send cookies here from any page, with no CORS.
        if foreign := check_origin(_handshake(scope), self._origins):
            return await refuse(foreign, scope, receive, send)
        outlet = Outlet(scope, send)
        try:
            caller = scope[CALLER] = await self._callers.admit(_handshake(scope), takes_ticket=True)
            places = Places(self._callers.allowance, caller)
        except Exception as error:
            problem = reported(error)
            if "origin" not in Headers(scope=scope):
                return await refuse(problem, scope, receive, send)
            await outlet.accept()  # a page's script cannot see why a handshake failed
            return await outlet.close(4000 + problem.status, problem.code)
        try:
            await outlet.accept()
            connection = _Connection(self._runtime, self._streams, self._callers.allowance, places, caller, outlet)
            return await connection.serve(scope, receive)
        finally:
            places.close()


class _Connection:
    def __init__(
        self, runtime: Runtime, streams: Streams, allowance: Allowance, places: Places, caller: Caller, outlet: Outlet
    ) -> None:
        self._runtime = runtime
        self._streams = streams
        self._allowance = allowance
        self._places = places
        self._caller = caller
        self._outlet = outlet
        self._subscriptions: dict[str, tuple[Subscription, asyncio.Task[None]]] = {}
        self._chores: set[asyncio.Task[None]] = set()
        self._heartbeat = protocol.Heartbeat(streams.heartbeat)
        self._deadline = Deadline()
        self._closing = False

    async def serve(self, scope: Scope, receive: Receive) -> None:
        try:
            async with self._deadline:
                self._streams.open.add(self)
                await self._outlet.send(self._heartbeat)
                self._deadline.cut_at_expiry(scope, self._fall_silent)
                await self._listen(receive)
        except TimeoutError:
            if not self._deadline.has_expired:
                self._outlet.abort()
        finally:
            self._fall_silent()
        if self._deadline.has_expired:
            farewell = self._outlet.close(4000 + status.HTTP_401_UNAUTHORIZED, "token_expired")
            if not await say_last(farewell):
                self._outlet.abort()

    def sweep(self) -> None:
        outlet = self._outlet
        outlet.sweep()
        if outlet.quiet == STALLED_SWEEPS:
            self._deadline.cut()
        elif outlet.quiet > 1 and outlet.can_write_now:
            outlet.write_now(self._heartbeat)
        elif outlet.quiet > 1 and not self._chores:
            self._spawn(outlet.send(self._heartbeat))

    def close(self) -> None:
        if not self._closing:
            self._closing = True
            self._spawn(self._say_farewell())

    def _fall_silent(self) -> None:
        self._streams.open.discard(self)
        for id in list(self._subscriptions):
            self._drop(id)
        for chore in self._chores:
            chore.cancel()

    async def _listen(self, receive: Receive) -> None:
        while (message := await receive())["type"] == "websocket.receive" and not self._deadline.has_expired:
            data = message.get("bytes") or (message.get("text") or "").encode()
            if len(data) > MAX_MESSAGE:
                reason = f"A message has at most {MAX_MESSAGE >> 10} KiB."
                return await self._outlet.close(status.WS_1009_MESSAGE_TOO_BIG, reason)
            await turnstile_of(asyncio.get_running_loop()).pass_through()
            await self._answer(data)
            del message, data  # or an idle socket would hold its last request
            await asyncio.sleep(0)  # `receive` does not yield while requests are queued
        return None

    async def _answer(self, data: bytes) -> None:
        """Each request gets one answer, in order."""
        id = None
        try:
            id = parse_body(data, _ADDRESSED).id
            self._allowance.spend(self._caller, _MESSAGE_COST)
            request = parse_body(data, _REQUEST)
            if isinstance(request, protocol.Subscribe):
                await self._subscribe(request)
            else:
                self._drop(id)
                await self._outlet.send(protocol.Unsubscribed(id))
        except Exception as error:
            await self._outlet.send(protocol.Refused(id, _document(error)))

    async def _subscribe(self, request: protocol.Subscribe) -> None:
        if len(self._subscriptions) >= MAX_SUBSCRIPTIONS and request.id not in self._subscriptions:
            detail = f"A connection has at most {MAX_SUBSCRIPTIONS} subscriptions. Drop one, or open another."
            raise Problem(429, "too_many_subscriptions", detail)
        subscription = await Subscription.open(self._runtime, self._outlet, self._caller, request)
        self._drop(request.id)  # only now, so that a refusal changes nothing: what it frees cannot then be refused
        self._places.take(request.id)
        await self._outlet.send(protocol.Subscribed(request.id, subscription.thread.seq))
        self._subscriptions[request.id] = (subscription, asyncio.create_task(self._follow(subscription)))

    async def _follow(self, subscription: Subscription) -> None:
        problem = None
        try:
            await subscription.follow()
        except Exception as error:
            problem = _document(error)
        if not self._closing:  # or a client would take a shutdown for the end
            await self._outlet.send(protocol.Ended(subscription.id, subscription.cursor, problem))
        del self._subscriptions[subscription.id]
        self._places.free(subscription.id)

    def _drop(self, id: str) -> None:
        if id in self._subscriptions:
            subscription, task = self._subscriptions.pop(id)
            self._places.free(id)
            task.cancel()
            subscription.reader.stop()  # a commit may come before the task sees its cancellation

    async def _say_farewell(self) -> None:
        """Send what is already committed, such as the ends of the runs that the shutdown stopped."""
        for subscription, _ in self._subscriptions.values():
            subscription.reader.stop(at_once=False)
        if tasks := [task for _, task in self._subscriptions.values()]:
            await asyncio.wait(tasks)
        await self._outlet.close(status.WS_1012_SERVICE_RESTART, "shutting_down")

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        chore = asyncio.create_task(work)
        self._chores.add(chore)
        chore.add_done_callback(self._chores.discard)


def _handshake(scope: Scope) -> Request:
    """The GET that opened the socket, so that one `identify` serves every route."""
    scheme = "https" if scope.get("scheme") == "wss" else "http"
    return Request({**scope, "type": "http", "method": "GET", "scheme": scheme})


def _document(error: Exception) -> msgspec.Raw:
    """What HTTP would answer with."""
    return msgspec.Raw(problem_response(reported(error)).body)
