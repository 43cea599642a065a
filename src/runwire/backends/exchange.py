"""One run's dealings with a remote backend: its attempts, and the connections of each."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count

import msgspec

from runwire.aside import aside
from runwire.backends.backoff import Backoff
from runwire.backends.capture.folder import Folder
from runwire.backends.capture.tap import Tap
from runwire.backends.credentials import is_masked
from runwire.backends.outgoing import Addressee, Envelope
from runwire.backends.reading import Reading
from runwire.backends.transports.base import Transport, Watch
from runwire.backends.transports.http import Http
from runwire.backends.transports.push import Push
from runwire.dialects import failures
from runwire.dialects.base import HttpRequest, Target
from runwire.dialects.framing import Record
from runwire.dialects.reader import BodyReader
from runwire.model.errors import RunFailure
from runwire.model.parts import NOT_SENT
from runwire.model.request import Request
from runwire.model.writer import Writer

_ACCEPTS = {None: "text/event-stream", "sse": "text/event-stream", "ndjson": "application/x-ndjson"}
_RAW = "latin-1"  # any bytes, as text


@dataclass(frozen=True)
class Route:
    """What the runs of one backend share."""

    to: Addressee
    reading: Reading
    target: Target
    http: Http
    transport: Transport
    recordings: Folder | None


class Exchange:
    def __init__(self, route: Route, request: Request) -> None:
        self.envelope = Envelope(route.to, request)
        self.tap = Tap(route.recordings, route.reading, request, self.envelope.secrets)
        self._route = route
        self._request = request
        self._settings = route.to.settings
        self._dialect = route.to.dialect
        self._push = route.transport if isinstance(route.transport, Push) else None

    async def generate(self, writer: Writer) -> None:
        if writer.memo.get("checkpoint"):  # of an earlier response that the same run relayed
            writer.remember(checkpoint={})
        built: HttpRequest | None = await aside(lambda: self._dialect.request(self._request, self._route.target))
        backoff = Backoff(self._settings.retry_for)
        for attempt in count(2):
            reader = None
            try:
                with self.tap.response():
                    self.envelope.renew(self._push.new_url(writer) if self._push else "")
                    while built and (built.before or built.then):  # a step that has worked is not made again
                        built = await self._step(built)
                    reader = self._reader(writer)
                    if self._request.answers:  # so that a crash cannot hide that an approved call was set off
                        await writer.outbox.drain()
                    await self._follow(built, reader)
                return
            except RunFailure as failure:
                repeats = (failure.unsent or self._may_repeat(writer, reader)) and backoff.allows(failure)
                if not repeats or (writer.ledger.has_spare and writer.ledger.has_spare(failure)):
                    for asked in self._request.answers if failure.unsent else ():
                        if call := writer.open_calls.get(asked.tool_call_id or ""):
                            call.end("cancelled", NOT_SENT)
                    raise
                writer.retry(attempt, failure.code)
                await backoff.wait(failure.with_traceback(None))  # or its frames would hold it in a cycle

    async def resume(self, writer: Writer, *, in_tool: bool) -> None:
        reader = self._reader(writer)
        if self._push:
            watch = self._watch(reader)
            if in_tool:  # the backend learns of the restart only when it next has something to say
                watch.first_timeout = "tool_timeout"
            reader.close(await self._push.listen(reader, watch))
            return
        reader.on_opening = None
        reader.feed_records(await self._opening())
        reader.reconnected()
        lost = RunFailure("server_crashed", "The server stopped, and the run could not be resumed.", retryable=True)
        await self._follow(self._rejoin(reader), reader, lost)

    async def tell(self, built: HttpRequest) -> None:
        if last := await self._led_up_to(built):
            await self._route.http.call(await self.envelope.wrap(last))

    async def _opening(self) -> list[Record]:
        """The records that were kept for a replay, with the values that were masked in them put back."""
        kept = [[part.encode(_RAW) for part in each] for each in self._request.memo["checkpoint"].get("opening", [])]
        if any(is_masked(data) for _, data, _ in kept):
            with suppress(RunFailure):  # the real request will fail in the same way
                await self.envelope.wrap(HttpRequest(""))  # only to learn the values
        return [(name, self.envelope.credentials.unmasked(data), id) for name, data, id in kept]

    async def _follow(self, built: HttpRequest | None, reader: BodyReader, lost: RunFailure | None = None) -> None:
        """Read one response to its end, over as many connections as that takes. `lost` is why the last one ended."""
        backoff, order, cut = Backoff(self._settings.retry_for), reader.order, lost
        while built:
            place, watch = (order.last_id, reader.decoder.progress), self._watch(reader)
            try:
                latest = cut = await self._connect(built, reader, watch, again=lost is not None)
                # A proxy may cut every connection during a long tool. One that outlived the budget was no failed try.
                healthy = watch.lasted(cut) > self._settings.retry_for and not order.held
            except RunFailure as failure:
                if reader.failed or not (lost or order.held):
                    raise
                if lost and built.otherwise and not failure.retryable:
                    built = built.otherwise
                    reader.reconnected()
                    continue
                latest, cut, healthy = failure, lost or failure, False
                cut.cause = failure.cause or failure.message  # it fails for the loss; this is why that was not mended
            if healthy or place != (order.last_id, reader.decoder.progress):
                backoff = Backoff(self._settings.retry_for)
            if order.held:
                cut = order.gap()
            lost = cut or failures.truncated()
            built = self._rejoin(reader) if not reader.is_whole and backoff.allows(latest or lost) else None
            if built:
                await backoff.wait(latest or lost)
                reader.reconnected()
                self.envelope.renew()
        reader.close(cut)

    async def _connect(self, built: HttpRequest, reader: BodyReader, watch: Watch, again: bool) -> RunFailure | None:
        settings, route, last = self._settings, self._route, await self._led_up_to(built)
        if last is None:
            raise RunFailure("upstream_not_found", "The backend no longer has this run.")
        accept = _ACCEPTS.get(settings.transport) if route.transport is route.http else None
        if accept and (settings.transport or not self._dialect.is_model):
            last = replace(last, headers={"Accept": accept} | last.headers)
        url = route.to.base if settings.transport == "graphql" else None
        if again and settings.resume_url and reader.order.last_id:
            url = self.envelope.resume_url(settings.resume_url)
        cut = await route.transport.stream(await self.envelope.wrap(last, url), reader, watch)
        if cut is None:
            reader.body_ended(cleanly=True)
        return cut

    def _rejoin(self, reader: BodyReader) -> HttpRequest | None:
        """The request for the rest of a response, if there is one that does not start the work again."""
        dialect, route, last_id = self._dialect, self._route, reader.order.last_id.decode(errors="replace") or None
        if dialect.replays and not reader.order.knows_its_place:
            return None
        if last_id and self._settings.resume_url:
            return HttpRequest("", headers={"Last-Event-ID": last_id}, method="GET")
        if last_id and self._settings.resume:
            first = dialect.request(self._request, route.target)
            return None if first.then else replace(first, headers=first.headers | {"Last-Event-ID": last_id}, before=())
        if dialect.rejoin and route.transport is route.http:
            return dialect.rejoin(self._request, route.target, last_id)
        return None

    async def _led_up_to(self, built: HttpRequest | None) -> HttpRequest | None:
        while built and (built.before or built.then):
            built = await self._step(built)
        return built

    async def _step(self, built: HttpRequest) -> HttpRequest | None:
        """Make the first of the requests that lead up to the real one, and return what is left."""
        if built.before or not built.then:
            await self.tell(built.before[0])
            return replace(built, before=built.before[1:])
        answer = await self._route.http.fetch(await self.envelope.wrap(built))
        try:
            return built.then(answer)
        except msgspec.DecodeError as error:
            raise failures.malformed(error, answer) from None

    def _may_repeat(self, writer: Writer, reader: BodyReader | None) -> bool:
        """An agent or a provider's tool may have had side effects, and a response that can be resumed lives on."""
        lives_on = reader and reader.has_records and writer.memo.get("checkpoint")
        may_have_run = self._request.answers or any(call.executor == "provider" for call in writer.calls)
        return self._dialect.is_model and not lives_on and not may_have_run

    def _reader(self, writer: Writer) -> BodyReader:
        def keep(opening: list[Record]) -> None:
            """A request with no Last-Event-ID would start the work again, so a replay begins after these records."""
            masked = [(name, self.envelope.credentials.masked(data), id) for name, data, id in opening]
            writer.checkpoint(opening=[[part.decode(_RAW) for part in record] for record in masked])

        reader, dialect, resumes = self.tap.reader(writer), self._dialect, self._settings.resumes
        reader.on_opening = keep if resumes else None
        reader.order.engaged = resumes or bool(dialect.rejoin and dialect.replays and not dialect.is_model)
        return reader

    def _watch(self, reader: BodyReader) -> Watch:
        return Watch(reader, self._settings, self._dialect.is_model)
