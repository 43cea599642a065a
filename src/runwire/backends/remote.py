"""The adapter for every backend that is reached over the network: any dialect, over any transport."""

import dataclasses
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

from msgspec.structs import replace
from yarl import URL

from runwire.backends.adapter import Past
from runwire.backends.backoff import Backoff
from runwire.backends.outgoing import Addressee, Envelope, merged
from runwire.backends.reading import Reading
from runwire.backends.settings import BackendSettings, ConfigError, Sampling, read
from runwire.backends.transports.base import Outgoing, Watch
from runwire.backends.transports.choice import transport_for
from runwire.backends.transports.http import Http
from runwire.backends.transports.push import Push
from runwire.backends.transports.websocket import WebSocket
from runwire.dialects import failures
from runwire.dialects.base import HttpRequest, Target
from runwire.dialects.framing import Record
from runwire.dialects.reader import BodyReader
from runwire.model.errors import RunFailure
from runwire.model.events import FeedbackGiven
from runwire.model.request import Request
from runwire.model.writer import Writer

_ACCEPTS = {None: "text/event-stream", "sse": "text/event-stream", "ndjson": "application/x-ndjson"}
_HEALTHY = 1.0  # seconds; a connection that showed life for this long was not a failed try
_RAW = "latin-1"  # any bytes, as text


class Remote:
    def __init__(self, **settings: Any) -> None:
        """Takes the keys of a `[backends.NAME]` table."""
        self._settings = given = read(settings, BackendSettings)
        read(given.params, Sampling, "params")
        self._reading = Reading(given)
        self._dialect = dialect = self._reading.dialect
        if dialect.needs_model and not given.model:
            raise ConfigError(f"the {dialect.name} dialect needs a model. Set `model`, or pass --model.")
        self._to = Addressee(given, dialect)
        self._http = Http(given, self._to.base, dialect.is_model)
        self._transport = transport_for(self._http, self._to.base)
        self._push = self._transport if isinstance(self._transport, Push) else None
        # Signatures and encrypted reasoning are good only where they were made.
        maker = f"{dialect.name} {self._to.base.with_user(None).with_query(None)} {given.model}"
        self.origin = hashlib.sha256(maker.encode()).hexdigest()[:8]
        self._target = Target(given.model, self.origin, self._reading.options)

    async def generate(self, request: Request, writer: Writer) -> None:
        if writer.memo.get("checkpoint"):  # of an earlier response that the same run relayed
            writer.remember(checkpoint={})
        with self._session(request, writer) as (request, envelope):
            built, backoff = self._dialect.request(request, self._target), Backoff(self._settings.retry_for)
            before = list(built.before)
            for attempt in count(2):
                reader = None
                try:
                    envelope.renew(self._push.new_url(writer) if self._push else "")
                    while before:
                        await self._http.call(await envelope.wrap(before[0]))
                        del before[0]
                    outgoing, reader = await self._wrap(built, envelope), self._reader(writer, envelope)
                    return await self._follow(outgoing, reader, request, envelope)
                except RunFailure as failure:
                    if not ((failure.unsent or self._may_repeat(writer, reader)) and backoff.allows(failure)):
                        raise
                    writer.retry(attempt, failure.code)
                    await backoff.wait(failure)

    async def resume(self, request: Request, past: Past) -> None:
        opening = request.memo["checkpoint"].get("opening", [])
        writer = past.replay() if self._dialect.replays or opening or self._push else past.carry_on(discard=False)
        with self._session(request, writer) as (request, envelope):
            reader = self._reader(writer, envelope)
            if self._push:
                return reader.close(await self._push.listen(reader, self._watch(reader)))
            # Without a Last-Event-ID the same request would start the work again, so the first record is kept.
            reader.on_opening = None
            reader.feed_records([(name.encode(_RAW), data.encode(_RAW), id.encode(_RAW)) for name, data, id in opening])
            reader.reconnected()
            lost = RunFailure("server_crashed", "The server stopped, and the run could not be resumed.", retryable=True)
            await self._follow(await self._rejoin(reader, request, envelope), reader, request, envelope, lost)

    async def cancel(self, request: Request) -> None:
        await self._tell(request, self._dialect.cancel and self._dialect.cancel(request, self._target))

    async def send_feedback(self, request: Request, feedback: FeedbackGiven) -> None:
        await self._tell(request, self._dialect.feedback and self._dialect.feedback(request, self._target, feedback))

    async def close(self) -> None:
        await self._http.close()

    async def _follow(
        self,
        outgoing: Outgoing | None,
        reader: BodyReader,
        request: Request,
        envelope: Envelope,
        lost: RunFailure | None = None,
    ) -> None:
        """Read one response to its end, over as many connections as that takes. `lost` is why the last one ended."""
        backoff, order, cut = Backoff(self._settings.retry_for), reader.order, lost
        while outgoing:
            place, watch = order.last_id, self._watch(reader)
            try:
                latest = cut = await self._transport.stream(outgoing, reader, watch)
                if cut is None:
                    reader.body_ended(cleanly=True)
            except RunFailure as failure:
                if reader.failed or not (lost or order.held):
                    raise
                latest, cut = failure, lost or failure
                cut.cause = failure.cause  # the run fails for the loss, and the log says why it was not mended
            if order.last_id != place or (watch.lasted > _HEALTHY and not order.held):
                backoff = Backoff(self._settings.retry_for)
            lost, outgoing = order.gap() if order.held else cut or failures.truncated(), None
            if not reader.is_whole and backoff.allows(latest or lost) and self._rejoining(reader, request):
                await backoff.wait(latest or lost)
                reader.reconnected()
                envelope.renew()
                outgoing = await self._rejoin(reader, request, envelope)
        reader.close(cut)

    def _rejoining(self, reader: BodyReader, request: Request) -> HttpRequest | None:
        """The request for the rest of a response, if there is one that does not start the work again."""
        settings, last_id = self._settings, reader.order.last_id.decode(errors="replace") or None
        if self._dialect.replays and not reader.order.knows_its_place:
            return None
        if last_id and settings.resumes:
            first = (
                HttpRequest("", method="GET") if settings.resume_url else self._dialect.request(request, self._target)
            )
            return dataclasses.replace(first, headers=first.headers | {"Last-Event-ID": last_id})
        if self._dialect.rejoin and self._transport is self._http:
            return self._dialect.rejoin(request, self._target, last_id)
        return None

    async def _rejoin(self, reader: BodyReader, request: Request, envelope: Envelope) -> Outgoing | None:
        built, url = self._rejoining(reader, request), self._settings.resume_url
        return built and await self._wrap(
            built, envelope, envelope.resume_url(url) if url and reader.order.last_id else None
        )

    def _may_repeat(self, writer: Writer, reader: BodyReader | None) -> bool:
        """An agent or a provider's tool may have had side effects, and a response that can be resumed lives on."""
        lives_on = reader and reader.has_records and writer.memo.get("checkpoint")
        return self._dialect.is_model and not lives_on and all(call.executor != "provider" for call in writer.calls)

    def _reader(self, writer: Writer, envelope: Envelope) -> BodyReader:
        def keep(opening: list[Record]) -> None:
            texts = [[part.decode(_RAW) for part in record] for record in opening]
            writer.checkpoint(opening=[[name, envelope.scrubbed(data), id] for name, data, id in texts])

        reader, dialect = self._reading.reader(writer), self._dialect
        reader.on_opening = keep if self._settings.resumes else None
        reader.order.engaged = self._settings.resumes or bool(
            dialect.rejoin and dialect.replays and not dialect.is_model
        )
        return reader

    def _watch(self, reader: BodyReader) -> Watch:
        return Watch(reader, self._settings, self._dialect.is_model)

    async def _tell(self, request: Request, built: HttpRequest | None) -> None:
        if built and not isinstance(self._transport, WebSocket):
            with self._session(request) as (request, envelope):
                for each in (*built.before, built):
                    await self._http.call(await envelope.wrap(each))

    async def _wrap(self, built: HttpRequest, envelope: Envelope, url: URL | None = None) -> Outgoing:
        """A request whose answer is the stream."""
        transport = self._settings.transport
        if self._transport is self._http and transport in _ACCEPTS and (transport or not self._dialect.is_model):
            built = dataclasses.replace(built, headers=built.headers | {"Accept": _ACCEPTS[transport]})
        return await envelope.wrap(built, url or (self._to.base if transport == "graphql" else None))

    @contextmanager
    def _session(self, request: Request, writer: Writer | None = None) -> Iterator[tuple[Request, Envelope]]:
        configured = self._settings.params
        params = merged(configured, request.params)
        if "max_tokens" in configured:  # a client may lower the limit, not lift it
            params["max_tokens"] = min(params["max_tokens"], configured["max_tokens"])
        request = replace(request, params=params)
        envelope = Envelope(self._to, request)
        if writer:
            writer.origin, writer.request = self.origin, request
        try:
            yield request, envelope
        except RunFailure as failure:
            failure.cause = failure.cause and envelope.scrubbed(failure.cause)
            raise
