"""Driving a dialect's decoder over one response, whatever carries it."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from runwire.dialects import failures
from runwire.dialects.base import Dialect
from runwire.dialects.framing import Framer, Record, check_payload
from runwire.dialects.order import Order, number_in
from runwire.model import jsontext
from runwire.model.errors import RunFailure
from runwire.model.sizes import SURELY_FEW
from runwire.model.writer import Writer

_KEEP_ALIVES = {b"ping", b"keepalive", b"keep-alive", b"heartbeat"}  # their payload need not be JSON
_LONGEST_OPENING = 16  # records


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
        self.status: int | None = None  # of the HTTP response that carries it, if one does
        self.on_opening: Callable[[list[Record]], None] | None = None  # told the records up to the first with an id
        self._dialect = dialect
        self._new_framer = framer or dialect.framer
        self._framer = self._new_framer()
        own_field = self.decoder.number_field
        self._number_of = number_of or (number_in(own_field) if own_field else None)
        self._opening: list[Record] = []
        self._recognised = self._torn = False
        self._first = b""
        self._progress = 0  # the decoder's, when this connection began

    @property
    def ended(self) -> bool:
        return self.decoder.ended

    @property
    def is_whole(self) -> bool:
        """A finish reason or the terminal marker is enough: whatever went missing after it is not the answer."""
        stopped = self.writer.reason is not None and not self.decoder.ends_with_body
        return self._recognised and (self.decoder.ended or stopped)

    @property
    def has_records(self) -> bool:
        return bool(self._first)

    @property
    def _is_astray(self) -> bool:
        """Whether a reconnection has brought nothing of the stream, so that its end says nothing about the answer."""
        return self.decoder.ends_with_body and self.order.adrift and self.decoder.progress == self._progress

    def feed(self, data: bytes) -> None:
        try:
            self._decode(self._framer.feed(data))
        except RunFailure as failure:
            self.note(failure)
            raise

    def feed_records(self, records: list[Record]) -> None:
        """For a transport that has its own framing."""
        try:
            self._decode(records)
        except RunFailure as failure:
            self.note(failure)
            raise

    def body_ended(self, *, cleanly: bool) -> None:
        """Use a last record that lacks its terminator. If it is torn, the stream was cut."""
        try:
            last = [] if self.ended else self._framer.close()
            # A torn record must not be counted as read, or a new connection would start after it.
            self._torn |= self.order.engaged and not all(_is_intact(payload) for _, payload, _ in last)
            # A name alone may be an event whose data was cut off.
            self._decode([] if self._torn else [(name if data else b"", data, id) for name, data, id in last])
            if cleanly and self._recognised and not (self._torn or self.ended or self.order.held or self._is_astray):
                self.decoder.body_ended()
        except RunFailure as failure:
            if failure.code not in ("upstream_malformed", "upstream_not_a_stream"):
                self.note(failure)
                raise
            self._torn = True

    def note(self, failure: RunFailure) -> None:
        """The response has failed, unless this is only a gap that another connection might fill."""
        if not (failure.code == "upstream_gap" and self.order.held):
            self.failed = True
            self.decoder.flush()

    def reconnected(self) -> None:
        self._framer, self._torn, self._progress = self._new_framer(), False, self.decoder.progress
        self.order.reconnected()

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
        decoder, order, number_of, payload = self.decoder, self.order, self._number_of, b""
        try:
            for record in records:
                if decoder.ended:
                    return
                if len(record[1]) > SURELY_FEW:
                    check_payload(record[1])
                if number_of:
                    record = record[0], record[1], number_of(record[1])
                if record[2] and not self.on_opening:
                    ready: Sequence[Record] = order.accept(record)
                else:
                    ready = self._in_order(record) if record[2] or order.engaged else (record,)
                for name, payload, _ in ready:
                    if decoder.ended:
                        return
                    if not self._recognised:
                        self._first = self._first or payload.strip()
                        self._recognised = self._dialect.owns((name, payload, b""))
                    blank = (not payload or payload.isspace()) and not (decoder.takes_blanks and (payload or name))
                    if not blank and (not name or name not in _KEEP_ALIVES):
                        decoder.feed(name, payload)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise (failures.malformed(error, payload) if self._recognised else self._not_a_stream()) from None

    def _in_order(self, record: Record) -> list[Record]:
        if not record[2] and (record[0] in _KEEP_ALIVES or not (record[1].strip() or self.decoder.takes_blanks)):
            return []
        ready = self.order.accept(record)
        if ready and (on_opening := self.on_opening):
            self._opening.append(ready[0])
            if ready[0][2] or len(self._opening) == _LONGEST_OPENING:
                self.on_opening = None
            if ready[0][2]:
                on_opening(self._opening)
        return ready

    def _not_a_stream(self) -> RunFailure:
        return failures.not_a_stream(self._dialect.name, self._first or self._framer.stray)


def _is_intact(payload: bytes) -> bool:
    check_payload(payload)
    try:
        return payload.strip() == b"[DONE]" or isinstance(jsontext.parse(payload, jsontext.ANY), dict | list | str)
    except msgspec.DecodeError:
        return False
