"""Reading one thread: its views, and its events through any number of connections."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from math import inf
from time import monotonic
from typing import Any, Unpack

from runwire.client import wire
from runwire.client.errors import RunwireError, lost, unreadable
from runwire.client.http import Connection, Http, Query, Report, network_faults, pause_before
from runwire.client.selection import Selection, query_of
from runwire.dialects.framing import ServerSentEvents
from runwire.model import sizes
from runwire.model.events import Event, Pointer, RunStarted, StatePatched, StateSnapshot, SubagentStarted
from runwire.model.mirror import Mirror, empty_view
from runwire.model.view import Subagent, View
from runwire.protocols import native

PAGE, LARGEST_PAGE = 50, 1000
_STEADY = 2  # seconds that a connection must last for the pauses to start short again


class ThreadReader:
    def __init__(self, http: Http, id: str, on_connection: Report | None) -> None:
        self.id = id
        self.connection = Connection("connecting")
        self._http = http
        self._on_connection = on_connection
        self._exists = asyncio.Event()  # set by a start, to wake whoever watches a thread that was not there

    async def view(
        self, *, run: str | None = None, at: int | None = None, limit: int = PAGE, **selection: Unpack[Selection]
    ) -> View:
        """The newest page of the current branch, or of the one that ends in `run`; with `at`, as of that cursor."""
        return await self._load({**query_of(selection), "run": run, "at": at, "limit": limit})

    async def pages(
        self, *, run: str | None = None, at: int | None = None, limit: int = PAGE, **selection: Unpack[Selection]
    ) -> AsyncGenerator[View]:
        """That view and then each older page, all as of the same cursor."""
        yield (page := await self.view(run=run, at=at, limit=limit, **selection))
        query = {**query_of(selection), "run": run, "at": page.seq, "limit": limit}
        while page.before:
            yield (page := await self._load(query | {"before": page.before}))

    async def payload(self, pointer: Pointer) -> bytes:
        """The file that a block's or a call's `payload` stands for."""
        return await self._request("GET", "payloads", pointer.hash)

    async def variants(self, run_id: str) -> list[native.Variant]:
        """A run and its siblings, oldest first."""
        return wire.read(await self._request("GET", "runs", run_id, "variants"), native.Variants).variants

    def events(self, after: int = 0, *, follow: bool = True, **selection: Unpack[Selection]) -> AsyncGenerator[Event]:
        """Each event after a cursor, once. Without `follow`, it ends with what is there."""
        return flattened(self.batches(after, follow=follow, **selection))

    def batches(
        self, after: int = 0, *, follow: bool = True, **selection: Unpack[Selection]
    ) -> AsyncGenerator[list[Event]]:
        """The same events, in the lists in which they arrive."""
        return self._batches(after, query_of(selection), follow)

    def replay(
        self,
        run: str | None = None,
        *,
        speed: float = 1,
        max_pause: float | None = None,
        **selection: Unpack[Selection],
    ) -> AsyncGenerator[Event]:
        """The stored events of one run, or of the whole thread, with the pauses that were between them."""
        paced = {"run": run, "speed": str(speed), "maxPause": None if max_pause is None else str(max_pause)}
        return flattened(self._batches(0, {**query_of(selection), **paced}, follow=False))

    async def _views(self, run: str | None, at: int | None, limit: int, selection: Selection) -> AsyncGenerator[View]:
        selected, attempt = query_of(selection, for_view=True), 0

        async def load(at: int | None) -> View:
            return await self._load({**selected, "run": run, "at": at, "limit": min(limit, LARGEST_PAGE)}, inf)

        while True:
            try:
                mirror = Mirror(view := await load(at))
                yield view
                at, attempt = None, 0
                async with aclosing(self._batches(view.seq, selected)) as batches:
                    async for batch in batches:
                        for event in (stored := [event for event in batch if event.seq]):
                            is_shown = not (run and type(event) is RunStarted) and mirror.follow(event)
                            if not is_shown and type(event) is SubagentStarted:  # once, and not a view for each
                                mirror.recall(await self._subagents(selected, run, event.seq - 1))
                                is_shown = mirror.follow(event)
                            if not is_shown:
                                limit = max(limit, len(mirror.view().messages))  # what is shown stays
                                mirror = Mirror(await load(event.seq))
                        if stored:
                            yield mirror.view()
            except RunwireError as error:
                if at is not None or error.code not in ("unknown_thread", "cursor_past_end"):
                    raise
                if error.code == "unknown_thread" and not attempt:
                    yield empty_view()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._exists.wait(), pause_before(attempt))
                self._exists.clear()
                attempt += 1

    async def _subagents(self, selected: Query, run: str | None, at: int) -> list[Subagent]:
        """Those of every page, if their states are selected."""
        if "updates" not in str(selected["channels"] or "updates").split(","):
            return []
        query = {**selected, "channels": "lifecycle,updates", "run": run, "at": at, "limit": LARGEST_PAGE}
        pages = [await self._load(query, inf)]
        while before := pages[-1].before:
            pages.append(await self._load(query | {"before": before}, inf))
        return [subagent for page in pages for subagent in page.subagents]

    async def _batches(self, after: int, selected: Query, follow: bool = True) -> AsyncGenerator[list[Event]]:
        place, attempt = _Place(after), 0
        while True:
            opened = inf
            try:
                query = {**selected, "after": place.cursor, "follow": "true" if follow else "false"}
                with network_faults():
                    response = await self._http.open("GET", "threads", self.id, "events", query=query)
                    try:
                        if response.content_type != "text/event-stream":
                            raise unreadable(f"it is {response.content_type}")
                        opened, framer = monotonic(), ServerSentEvents()
                        self._report(Connection("live"))
                        while data := await response.content.readany():
                            with sizes.unlimited():
                                records = framer.feed(data)
                            events = (wire.read_event(record) for _, record, _ in records if record)
                            if batch := [event for event in events if event and place.take(event)]:
                                yield batch
                    finally:
                        response.close()  # no await, so that an abandoned generator can be closed from anywhere
                if not follow:
                    return
                raise lost("it ended the stream")
            except RunwireError as error:
                attempt = 0 if monotonic() - opened > _STEADY else attempt
                await self._http.recover(error, attempt, self._report, inf)
                attempt += 1

    async def _load(self, query: Query, patience: float | None = None) -> View:
        return wire.read(await self._request("GET", query=query, patience=patience), View)

    async def _request(self, method: str, *path: str, **options: Any) -> bytes:
        return await self._http.request(method, "threads", self.id, *path, report=self._report, **options)

    def _report(self, connection: Connection) -> None:
        if connection != self.connection:
            self.connection = connection
            if self._on_connection:
                self._on_connection(connection)


class _Place:
    """How far a stream has got. A snapshot has the `seq` of its patch, and a connection may end between the two."""

    def __init__(self, after: int) -> None:
        self.cursor = after
        self._last = (after, True)

    def take(self, event: Event) -> bool:
        """False for a repeat."""
        if not event.seq:
            return True
        if (place := (event.seq, type(event) is StateSnapshot)) <= self._last:
            return False
        self._last, self.cursor = place, event.seq - (type(event) is StatePatched)
        return True


async def flattened(batches: AsyncGenerator[list[Event]]) -> AsyncGenerator[Event]:
    async with aclosing(batches):
        async for batch in batches:
            for event in batch:
                yield event
