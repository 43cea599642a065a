"""The adapter for every backend that is reached over the network: any dialect, over any transport."""

import dataclasses
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from itertools import count
from typing import Any

from msgspec.structs import replace

from runwire.backends.adapter import Past
from runwire.backends.backoff import Backoff
from runwire.backends.outgoing import Addressee, Envelope, merged
from runwire.backends.reading import Reading
from runwire.backends.settings import BackendSettings, ConfigError, Sampling, read
from runwire.backends.transports.base import Outgoing, Transport, Watch
from runwire.backends.transports.http import Http
from runwire.dialects.base import HttpRequest, Target
from runwire.dialects.reader import BodyReader
from runwire.model.errors import RunFailure
from runwire.model.events import FeedbackGiven
from runwire.model.request import Request
from runwire.model.writer import Writer

_ACCEPTS = {None: "text/event-stream", "sse": "text/event-stream", "ndjson": "application/x-ndjson"}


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
        name = given.transport or ("websocket" if self._to.base.scheme.startswith("ws") else None)
        self._transport: Transport = self._http
        if name in ("websocket", "graphql", "push"):
            self._transport = import_module(f"runwire.backends.transports.{name}").create(self._http)
        # Signatures and encrypted reasoning are good only where they were made.
        maker = f"{dialect.name} {self._to.base.with_user(None).with_query(None)} {given.model}"
        self.origin = hashlib.sha256(maker.encode()).hexdigest()[:8]
        self._target = Target(given.model, self.origin, self._reading.options)

    async def generate(self, request: Request, writer: Writer) -> None:
        writer.origin = self.origin
        with self._session(request) as (request, envelope):
            built = self._dialect.request(request, self._target)
            for earlier in built.before:
                await self._http.call(await envelope.wrap(earlier))
            outgoing, backoff = await envelope.wrap(self._accepting(built)), Backoff(self._settings.retry_for)
            for attempt in count(2):
                try:
                    await self._follow(outgoing, self._reading.reader(writer), request, envelope)
                    return
                except RunFailure as failure:
                    # An agent, or a provider's own tool, may have had side effects. Those are never run twice.
                    harmless = self._dialect.is_model and all(call.executor != "provider" for call in writer.calls)
                    if not ((harmless or failure.unsent) and backoff.allows(failure)):
                        raise
                    writer.retry(attempt, failure.code)
                    await backoff.wait(failure)

    async def resume(self, request: Request, past: Past) -> None:
        writer = past.replay() if self._dialect.replays else past.carry_on(discard=False)
        writer.origin = self.origin
        with self._session(request) as (request, envelope):
            reader = self._reading.reader(writer)
            if opening := request.memo["checkpoint"].get("opening"):
                name, payload, id = (part.encode("latin-1") for part in opening)
                reader.feed_records([(name, payload, id)])
            await self._follow(None, reader, request, envelope)

    async def cancel(self, request: Request) -> None:
        await self._tell(request, self._dialect.cancel and self._dialect.cancel(request, self._target))

    async def send_feedback(self, request: Request, feedback: FeedbackGiven) -> None:
        await self._tell(request, self._dialect.feedback and self._dialect.feedback(request, self._target, feedback))

    async def close(self) -> None:
        await self._http.close()

    async def _follow(
        self, outgoing: Outgoing | None, reader: BodyReader, request: Request, envelope: Envelope
    ) -> None:
        """Read one response to its end, over as many connections as that takes."""
        settings, backoff = self._settings, Backoff(self._settings.retry_for)
        if settings.resume or settings.resume_url:
            reader.on_opening = lambda record: reader.writer.checkpoint(opening=[p.decode("latin-1") for p in record])
        rejoining = outgoing is None
        if outgoing is None and settings.transport == "push":
            outgoing = Outgoing("", self._to.base, {}, None, None)  # no method: it only listens
        outgoing = outgoing or await self._rejoin(reader, request, envelope)
        cut: RunFailure | None = RunFailure("server_crashed", "The run could not be taken up again.", retryable=True)
        while outgoing:
            progress = reader.order.last_id
            try:
                cut = await self._transport.stream(outgoing, reader, Watch(reader, settings, self._dialect.is_model))
            except RunFailure as failure:
                if reader.failed or not rejoining:
                    raise
                cut = failure
            if cut is None:
                reader.body_ended(cleanly=True)
            if reader.order.last_id != progress:
                backoff = Backoff(settings.retry_for)
            reason = cut or RunFailure("upstream_truncated", "", retryable=True)
            outgoing = (
                None if reader.is_whole or not backoff.allows(reason) else await self._rejoin(reader, request, envelope)
            )
            if outgoing:
                await backoff.wait(reason)
                reader.reconnected()
                rejoining = True
        reader.close(cut)

    async def _rejoin(self, reader: BodyReader, request: Request, envelope: Envelope) -> Outgoing | None:
        settings, last_id = self._settings, reader.order.last_id.decode(errors="replace") or None
        if settings.transport == "push":  # the backend makes the connections
            return None
        if last_id and settings.resume_url:
            built = HttpRequest("", headers={"Last-Event-ID": last_id}, method="GET")
            return await envelope.wrap(self._accepting(built), envelope.resume_url(settings.resume_url))
        if last_id and settings.resume:
            first = self._dialect.request(request, self._target)
            again: HttpRequest | None = dataclasses.replace(first, headers=first.headers | {"Last-Event-ID": last_id})
        else:
            again = self._dialect.rejoin(request, self._target, last_id) if self._dialect.rejoin else None
        return await envelope.wrap(self._accepting(again)) if again else None

    async def _tell(self, request: Request, built: HttpRequest | None) -> None:
        if built and self._to.base.scheme.startswith("http"):
            with self._session(request) as (request, envelope):
                for each in (*built.before, built):
                    await self._http.call(await envelope.wrap(each))

    def _accepting(self, built: HttpRequest) -> HttpRequest:
        accept = _ACCEPTS.get(self._settings.transport)
        if accept is None or (self._dialect.is_model and self._settings.transport is None):
            return built
        return dataclasses.replace(built, headers=built.headers | {"Accept": accept})

    @contextmanager
    def _session(self, request: Request) -> Iterator[tuple[Request, Envelope]]:
        configured = self._settings.params
        params = merged(configured, request.params)
        if "max_tokens" in configured:  # a client may lower the limit, not lift it
            params["max_tokens"] = min(params["max_tokens"], configured["max_tokens"])
        request = replace(request, params=params)
        envelope = Envelope(self._to, request)
        try:
            yield request, envelope
        except RunFailure as failure:
            envelope.scrub(failure)
            raise
