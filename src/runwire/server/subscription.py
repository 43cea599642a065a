"""One subscription of a WebSocket: it reads a thread's log, and sends what it selects."""

from msgspec import Raw

from runwire.model.events import Event
from runwire.model.request import Caller
from runwire.protocols import websocket as protocol
from runwire.runtime.runtime import Runtime
from runwire.runtime.sight import Sight
from runwire.runtime.thread import Encodings
from runwire.server.outlet import Outlet
from runwire.server.reading import giving, open_reader, selecting


class Subscription:
    def __init__(self, outlet: Outlet, sight: Sight, request: protocol.Subscribe) -> None:
        """Raises `Problem` if the request does not fit the thread."""
        self._selector, sight = request.selector(), giving(sight, request.payloads)
        self.reader = open_reader(sight, request.after, str(request.follow).lower())
        self.id = request.id
        self.thread = sight.thread
        self.cursor = request.after  # of what has been sent: the reader may be a batch ahead
        self._sight = sight
        self._outlet = outlet
        self._held: tuple[list[Event], Encodings] | None = None  # a commit that could not be written at once

    @classmethod
    async def open(
        cls, runtime: Runtime, outlet: Outlet, caller: Caller, request: protocol.Subscribe
    ) -> "Subscription":
        return cls(outlet, await runtime.sight(request.thread_id, caller, "subscribe /v1/ws"), request)

    async def follow(self) -> None:
        """Send batches until the reader ends. Raises `Problem` if the thread is gone, or no longer shared."""
        self._encode = await selecting(self._sight, self.cursor, self._selector, protocol.batch)
        while await (self._catch_up() if self.reader.cursor < self.thread.seq else self._keep_up()):
            pass
        self._sight.check()

    async def _catch_up(self) -> bool:
        async with self._outlet.turn:  # before reading, so that a stalled connection holds one page in all
            await self._outlet.room()
            return await self._send(await self.reader.next())

    async def _keep_up(self) -> bool:
        events = await self.reader.next(self._push)
        async with self._outlet.turn:
            return await self._send(events)

    def _push(self, events: list[Event], shared: Encodings) -> bool:
        if not self._outlet.can_write_now:
            self._held = (events, shared)
            return False
        if message := self._message(events, shared):
            self._outlet.write_now(message)
        return True

    async def _send(self, events: list[Event] | None) -> bool:
        """Returns False at the end."""
        if events is None:
            return False
        batch, self._held = self._held or (events, {}), None
        if message := self._message(*batch):
            await self._outlet.send(message)
        return True

    def _message(self, events: list[Event], shared: Encodings) -> protocol.Events | None:
        body, self.cursor = self._encode(events, shared), self.reader.cursor
        return protocol.Events(self.id, self.cursor, Raw(body)) if body else None
