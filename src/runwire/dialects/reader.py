"""Driving a dialect's decoder over one response, whatever carries it."""

from collections.abc import Callable
from typing import Any

import msgspec

from runwire.dialects import failures
from runwire.dialects.base import Dialect
from runwire.dialects.framing import Framer, Record
from runwire.dialects.order import Order
from runwire.model.errors import RunFailure
from runwire.model.writer import Writer

_KEEP_ALIVES = {b"ping", b"keepalive", b"keep-alive", b"heartbeat"}  # their payload need not be JSON


class BodyReader:
    """Feeds one response to a writer. Its methods raise `RunFailure` if the response is one."""

    def __init__(
        self,
        dialect: Dialect,
        writer: Writer,
        options: Any = None,
        framer: Callable[[], Framer] | None = None,
        order: Order | None = None,
        number_of: Callable[[bytes], bytes] | None = None,
    ) -> None:
        """`number_of` finds a record's id in its payload, where the framing has no place for one."""
        writer.reason = None
        self.writer = writer
        self.decoder = dialect.decoder(writer, options or dialect.options())
        self.order = order or Order(dialect.numbering)
        self.failed = False  # by what the backend said, so that another connection would not help
        self.on_opening: Callable[[Record], None] | None = None  # told the first record, if it has an id
        self._dialect = dialect
        self._new_framer = framer or dialect.framer
        self._framer = self._new_framer()
        self._number_of = number_of
        self._recognised = False
        self._first = b""

    @property
    def ended(self) -> bool:
        return self.decoder.ended

    @property
    def is_whole(self) -> bool:
        """A finish reason or the terminal marker is enough: whatever went missing after it is not the answer."""
        return self._recognised and (self.decoder.ended or self.writer.reason is not None)

    @property
    def has_records(self) -> bool:
        return bool(self._first)

    def feed(self, data: bytes) -> None:
        try:
            self._decode(self._framer.feed(data))
        except RunFailure:
            self._fail()
            raise

    def feed_records(self, records: list[Record]) -> None:
        """For a transport that has its own framing."""
        try:
            self._decode(records)
        except RunFailure:
            self._fail()
            raise

    def body_ended(self, *, cleanly: bool) -> None:
        """Use a last record that lacks its terminator. If it is torn, the stream was cut."""
        try:
            self._decode([] if self.ended else self._framer.close())
            if cleanly and self._recognised and not self.ended and not self.order.held:
                self.decoder.body_ended()
        except RunFailure as failure:
            if failure.code not in ("upstream_malformed", "upstream_not_a_stream"):
                self._fail()
                raise

    def reconnected(self) -> None:
        self._framer = self._new_framer()
        self.order.held.clear()

    def close(self, cut: RunFailure | None = None) -> None:
        """No more will come; `cut` says why, if the body did not end cleanly."""
        self.body_ended(cleanly=cut is None)
        self.decoder.flush()
        if self.is_whole:
            self.writer.end_message(self.decoder.message_private())
        elif self.order.held:
            raise self.order.gap()
        elif b'"error"' in self._framer.stray:
            raise failures.reported(self._framer.stray)
        elif cut or self._recognised:
            raise cut or failures.truncated()
        else:
            raise self._not_a_stream()

    def _decode(self, records: list[Record]) -> None:
        decoder, order, payload = self.decoder, self.order, b""
        if self._number_of:
            records = [(name, payload, self._number_of(payload)) for name, payload, _ in records]
        try:
            for record in records:
                for name, payload, _ in self._in_order(record) if record[2] or order.held else (record,):
                    if decoder.ended:
                        return
                    if not self._recognised:
                        self._first = self._first or payload
                        self._recognised = self._dialect.owns((name, payload, b""))
                    if payload and (not name or name not in _KEEP_ALIVES):
                        decoder.feed(name, payload)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise (failures.malformed(error, payload) if self._recognised else self._not_a_stream()) from None

    def _in_order(self, record: Record) -> list[Record]:
        ready = self.order.accept(record)
        if ready and self.on_opening and not self._first:
            on_opening, self.on_opening = self.on_opening, None
            on_opening(ready[0])
        return ready

    def _fail(self) -> None:
        self.failed = True
        self.decoder.flush()

    def _not_a_stream(self) -> RunFailure:
        return failures.not_a_stream(self._dialect.name, self._first or self._framer.stray)
