"""Push: runwire starts the work with one request, and the backend posts numbered batches to a URL of the run's own."""

import asyncio
import hashlib
import secrets
from contextlib import suppress
from time import monotonic
from typing import Annotated, Any
from urllib.parse import quote

from msgspec import Meta, Struct

from runwire.backends.transports.base import Outgoing, Watch, message_of, records_in
from runwire.backends.transports.http import Http
from runwire.dialects.framing import MAX_RECORD
from runwire.dialects.reader import BodyReader
from runwire.model.errors import RunFailure
from runwire.model.writer import Writer

URL_HEADER = "Runwire-Push-Url"
WINDOW = 64  # batches that may wait for a missing one
_LONGEST_HOLD = 1.0  # seconds; a backend that posts one batch at a time is not left waiting for itself


class Batch(Struct, forbid_unknown_fields=True):
    """With no number, it is only a sign of life."""

    batch: Annotated[int, Meta(ge=1)] | None = None
    records: list[Any] = []
    last: bool = False

    def __post_init__(self) -> None:
        if self.batch is None and (self.records or self.last):
            raise ValueError("`batch` must give the batch's number, counting from 1")


class Receipt(Struct):
    next: int  # every batch before this one is committed
    ended: bool = False  # the run takes no more


def fingerprint(signature: str) -> str:
    """All that is kept of a push URL's signature."""
    return hashlib.sha256(signature.encode(errors="replace")).hexdigest()


class Receiver:
    """Takes one response's batches, in the tasks of the requests that bring them."""

    def __init__(self, reader: BodyReader, watch: Watch, gap_timeout: float, *, restarted: bool) -> None:
        self.next = 1
        self._reader = reader
        self._watch = watch
        self._gap_timeout = gap_timeout
        self._restarted = restarted
        self._held: dict[int, tuple[list[bytes], bool]] = {}
        self._held_size = 0
        self._gap: asyncio.TimerHandle | None = None
        self._moved = asyncio.Event()
        self._outcome: Exception | None = None
        self._over = asyncio.Event()
        self._closed = asyncio.Event()

    async def take(self, batch: Batch) -> Receipt | None:
        """Returns once all that the receipt covers is on disk, or with None once the response has ended."""
        writer, number = self._reader.writer, batch.batch or 0
        self._watch.heard = monotonic()
        while writer.full and self._is_open:
            await self._watch.hold()
        # After a restart the stream is read again from its start, and the backend is told so at once.
        if self._is_open and self.next <= number <= self.next + (0 if self._restarted else WINDOW):
            self._place(number, batch)
            with suppress(TimeoutError):
                async with asyncio.timeout(min(_LONGEST_HOLD, self._gap_timeout / 4)):
                    while number in self._held and self._is_open:
                        await self._moved.wait()
        receipt = Receipt(self.next) if self._is_open else None
        if receipt is None:
            await self._closed.wait()  # so that the run's ending is committed with its last batch
        await self._watch.hold()
        return receipt

    async def outcome(self) -> RunFailure | None:
        await self._over.wait()
        if self._outcome:
            raise self._outcome
        return None

    def end(self, error: Exception | None = None) -> None:
        if not self._over.is_set():
            self._outcome = error
            self._over.set()
            self._moved.set()

    def close(self) -> None:
        self.end()
        self._closed.set()

    @property
    def _is_open(self) -> bool:
        return not (self._over.is_set() or self._reader.writer.outbox.closed)

    def _place(self, number: int, batch: Batch) -> None:
        messages = [message_of(record) for record in batch.records]
        size = sum(map(len, messages))
        if number in self._held or (number > self.next and self._held_size + size > MAX_RECORD):
            return
        self._held[number], self._held_size = (messages, batch.last), self._held_size + size
        while self.next in self._held and self._is_open:
            self._read(*self._held.pop(self.next))
        if self._held and not self._gap:
            self._gap = asyncio.get_running_loop().call_later(self._gap_timeout, self._give_up)

    def _read(self, messages: list[bytes], last: bool) -> None:
        reader = self._reader
        self.next, self._restarted = self.next + 1, False
        self._held_size -= sum(map(len, messages))
        if self._gap:
            self._gap.cancel()
            self._gap = None
        self._moved.set()
        self._moved.clear()
        try:
            reader.feed_records([record for message in messages for record in records_in(message, reader)])
            if last or reader.ended or self._watch.agent_is_done:
                self.end()
        except Exception as error:
            self.end(error)
        if self._over.is_set():
            reader.writer.remember(checkpoint=reader.writer.memo["checkpoint"] | {"batches": self.next - 1})

    def _give_up(self) -> None:
        self.end(RunFailure("upstream_gap", f"Batch {self.next} of the backend's push never came.", retryable=True))


class Push:
    def __init__(self, http: Http) -> None:
        self._http = http

    def new_url(self, writer: Writer) -> str:
        """Each attempt has its own, so that one that was given up cannot write into the next."""
        root, signature = (self._http.settings.public_url or "").strip().rstrip("/"), secrets.token_urlsafe(32)
        thread, run = (quote(id, safe="") for id in (writer.outbox.thread_id, writer.outbox.run_id))
        return f"{root}/v1/threads/{thread}/runs/{run}/push?signature={signature}"

    async def stream(self, outgoing: Outgoing, reader: BodyReader, watch: Watch) -> RunFailure | None:
        reader.writer.checkpoint(push=fingerprint(outgoing.headers[URL_HEADER].rpartition("=")[2]), batches=None)
        await reader.writer.outbox.drain()  # the URL must be good after any restart that the backend could see
        return await self.listen(reader, watch, outgoing)

    async def listen(self, reader: BodyReader, watch: Watch, start: Outgoing | None = None) -> RunFailure | None:
        outbox = reader.writer.outbox
        receiver = Receiver(reader, watch, self._http.settings.gap_timeout, restarted=start is None)
        outbox.mailbox = (outbox.mailbox or {}) | {reader.writer.memo["checkpoint"]["push"]: receiver}
        # The backend may push before it answers the request, or answer only when it has finished.
        starting = asyncio.create_task(self._start(start, receiver, watch)) if start else None
        try:
            return await watch.over(receiver.outcome())
        finally:
            receiver.close()
            if starting:
                starting.cancel()

    async def _start(self, outgoing: Outgoing, receiver: Receiver, watch: Watch) -> None:
        try:
            await self._http.call(outgoing)
        except Exception as error:
            if watch.heard is None:  # once it has pushed, the work has begun, whatever became of the request
                receiver.end(error)
