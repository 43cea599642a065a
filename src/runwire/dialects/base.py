"""What every dialect provides, and the reader that drives one over a response body."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from runwire.dialects import failures
from runwire.dialects.framing import Framer, Record
from runwire.dialects.prompt import Piece, Prompt, Turn, prepare
from runwire.model import jsontext
from runwire.model.errors import RunFailure
from runwire.model.request import Request
from runwire.model.writer import Writer

_KEEP_ALIVES = {b"ping", b"keepalive", b"keep-alive", b"heartbeat"}  # their payload need not be JSON


@dataclass(frozen=True)
class Options:
    """What a backend's configuration says about its streams."""

    starts_in_reasoning: bool = False  # its chat template has already written `<think>`


class Wire(msgspec.Struct, gc=False):
    """A vendor's JSON, limited to the fields in use."""


class Decoder(ABC):
    """Tells the writer what one response says. It reports an error by raising `RunFailure`."""

    def __init__(self, writer: Writer, options: Options) -> None:
        self.writer = writer
        self.usage = writer.meter()
        self.ended = False  # set at the terminal marker, after which nothing is read

    @abstractmethod
    def feed(self, name: bytes, payload: bytes) -> None: ...

    def flush(self) -> None:  # noqa: B027
        """Write whatever is held back. Called once, however the response ends."""

    def message_private(self) -> dict[str, Any] | None:
        """What the backend needs back with a message that it completed."""
        return None

    def count(self, **tokens: int | None) -> None:
        """Counts are running totals: the latest stands, and an absent one erases nothing."""
        for name, value in tokens.items():
            if value is not None:
                setattr(self.usage, name, value)


@dataclass(frozen=True)
class HttpRequest:
    path: str  # added to the base URL that the vendor's own SDK takes
    body: dict[str, Any]
    headers: dict[str, str] = field(default_factory=dict)


def bearer(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"}


@dataclass(frozen=True)
class Dialect:
    name: str
    framer: Callable[[], Framer]
    decoder: Callable[[Writer, Options], Decoder]
    recognises: Callable[[bytes, dict[str, Any]], bool]  # whether a record's name and JSON are plainly of this dialect
    build: Callable[[Prompt], HttpRequest]
    authorise: Callable[[str], dict[str, str]] = bearer

    def request(self, request: Request, model: str | None, origin: str) -> HttpRequest:
        def takes(media: Piece) -> bool:
            try:
                self.build(Prompt(model, [Turn("user", [media])]))
            except RunFailure:
                return False
            return True

        return self.build(prepare(request, model, origin, takes))

    def owns(self, record: Record) -> bool:
        try:
            value = jsontext.parse(record[1], jsontext.ANY)
        except msgspec.DecodeError:
            return False
        return isinstance(value, dict) and self.recognises(record[0], value)


class BodyReader:
    """Feeds one response body to a writer. Either method raises `RunFailure` if the response is one."""

    def __init__(self, dialect: Dialect, writer: Writer, options: Options) -> None:
        self._dialect = dialect
        self._writer = writer
        self._framer = dialect.framer()
        self._decoder = dialect.decoder(writer, options)
        self._recognised = False
        self._first = b""
        writer.reason = None

    @property
    def ended(self) -> bool:
        return self._decoder.ended

    @property
    def has_records(self) -> bool:
        return bool(self._first)

    def feed(self, data: bytes) -> None:
        try:
            self._decode(self._framer.feed(data))
        except RunFailure:
            self._decoder.flush()
            raise

    def close(self, cut: RunFailure | None = None) -> None:
        """The body is over; `cut` says why, if it did not end cleanly."""
        decoder = self._decoder
        try:
            self._decode([] if decoder.ended else self._framer.close())
        except RunFailure as failure:
            # A torn last record only means that the stream was cut.
            if failure.code not in ("upstream_malformed", "upstream_not_a_stream"):
                raise
        finally:
            decoder.flush()
        # A finish reason or the terminal marker is enough: whatever went missing after it is not the answer.
        if self._recognised and (decoder.ended or self._writer.reason):
            self._writer.end_message(decoder.message_private())
        elif b'"error"' in self._framer.stray:
            raise failures.reported(self._framer.stray)
        elif cut or self._recognised:
            raise cut or failures.truncated()
        else:
            raise self._not_a_stream()

    def _decode(self, records: list[Record]) -> None:
        decoder, payload = self._decoder, b""
        try:
            for name, payload in records:
                if decoder.ended:
                    return
                if not self._recognised:
                    self._first = self._first or payload
                    self._recognised = self._dialect.owns((name, payload))
                if not name or name not in _KEEP_ALIVES:
                    decoder.feed(name, payload)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise (failures.malformed(error, payload) if self._recognised else self._not_a_stream()) from None

    def _not_a_stream(self) -> RunFailure:
        return failures.not_a_stream(self._dialect.name, self._first or self._framer.stray)
