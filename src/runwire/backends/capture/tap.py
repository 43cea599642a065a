"""Noting all that a transport does with a response's reader, so that it can be done again."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from time import monotonic
from typing import Any

import msgspec
from msgspec.structs import replace

from runwire.backends.capture.folder import Folder
from runwire.backends.capture.notes import READING, Fault, Kind, Notes, framed
from runwire.backends.capture.scrubbing import scrubbed
from runwire.backends.reading import Reading
from runwire.backends.transports.http import Refusal
from runwire.dialects.framing import Record
from runwire.dialects.reader import BodyReader
from runwire.model import jsontext
from runwire.model.errors import RunFailure
from runwire.model.events import now_ms
from runwire.model.request import Request
from runwire.model.writer import Writer

MAX_BYTES = 8 << 20  # of one response
_READ_BYTES = 100  # what the note of one read counts as


class Tap:
    """Records one run's responses. With no folder it gives plain readers, and so costs a token nothing."""

    def __init__(
        self, folder: Folder | None, reading: Reading, request: Request, secrets: Callable[[], set[str]]
    ) -> None:
        self._folder = None if request.rehearsal else folder  # erasure could not tell whose history an evaluation had
        self._reading = reading
        self._request = request
        self._secrets = secrets
        self._tape: _Tape | None = None

    def reader(self, writer: Writer) -> BodyReader:
        if self._tape is None:
            return self._reading.reader(writer)
        self._tape.reader = _TapedReader(self._tape, self._reading.dialect, writer, **self._reading.arguments())
        return self._tape.reader

    @contextmanager
    def response(self) -> Iterator[None]:
        """Around one attempt, however it ends."""
        if self._folder is None:
            yield
            return
        request, settings = self._request, self._reading.settings
        notes = Notes(
            thread_id=request.thread_id,
            run_id=request.run_id,
            new_turn=any(message.role == "user" for message in request.inputs),
            model=settings.model,
            started_at=now_ms(),
            reading={key: value for key in READING if (value := getattr(settings, key)) not in (None, {})},
        )
        tape = self._tape = _Tape(self._folder, notes)
        try:
            yield
        except BaseException as error:
            tape.break_off(error)
            raise
        finally:
            self._tape = None
            if tape.finish():
                self._folder.keep(request.thread_id, tape.reserved, partial(_files, tape.parts, notes, self._secrets()))


class _Tape:
    def __init__(self, folder: Folder, notes: Notes) -> None:
        self.notes = notes
        self.parts: list[bytes] = []
        self.reserved = 0
        self.reader: BodyReader | None = None
        self.is_closed = False
        self._is_clipped = False
        self._folder = folder
        self._began = monotonic()

    def add(self, kind: Kind, data: bytes = b"") -> None:
        if self.is_closed or self._is_clipped:
            return
        room = MAX_BYTES - self.reserved - _READ_BYTES
        size = min(len(data), room) + _READ_BYTES
        if room >= 0 and self._folder.reserve(size):
            self.reserved += size
            self.parts.append(data[:room])
            self.notes.reads.append((self._elapsed(), kind, size - _READ_BYTES))
            self._is_clipped = len(data) > room
        else:
            self._is_clipped = True

    def close(self, cut: RunFailure | None) -> None:
        self.is_closed = True
        if cut:
            self.notes.end, self.notes.error = "cut", Fault.of(cut)

    def break_off(self, error: BaseException) -> None:
        notes = self.notes
        if isinstance(error, RunFailure):
            notes.error = notes.error or Fault.of(error)
        elif not isinstance(error, asyncio.CancelledError):
            notes.error = Fault("internal_error", f"runwire raised {type(error).__name__}.")
        if isinstance(error, Refusal) and not notes.reads:
            notes.end, notes.status, self.parts = "refused", error.status, [error.body]
        elif not self.is_closed:
            notes.end = "failed" if notes.error else "stopped"

    def finish(self) -> bool:
        """Whether the backend answered at all."""
        notes = self.notes
        notes.took, notes.end = self._elapsed(), "clipped" if self._is_clipped else notes.end
        notes.status = notes.status or (self.reader.status if self.reader else None)
        return bool(notes.reads or notes.status or self.is_closed)

    def _elapsed(self) -> int:
        return round((monotonic() - self._began) * 1000)


class _TapedReader(BodyReader):
    def __init__(self, tape: _Tape, *arguments: Any, **reading: Any) -> None:
        super().__init__(*arguments, **reading)
        self._tape = tape

    def feed(self, data: bytes) -> None:
        self._add("data", data)
        super().feed(data)

    def feed_records(self, records: list[Record]) -> None:
        self._add("records", framed(records))
        super().feed_records(records)

    def body_ended(self, *, cleanly: bool) -> None:
        self._add("end")  # only `close` says that it did not end cleanly
        super().body_ended(cleanly=cleanly)

    def reconnected(self) -> None:
        self._add("again")
        super().reconnected()

    def close(self, cut: RunFailure | None = None) -> None:
        self._tape.close(cut)
        super().close(cut)

    def _add(self, kind: Kind, data: bytes = b"") -> None:
        if not self._tape.notes.reads:
            self._tape.notes.resumable = self.order.engaged
        self._tape.add(kind, data)


def _files(parts: list[bytes], notes: Notes, secrets: set[str]) -> tuple[bytes, bytes]:
    def clean(value: Any) -> Any:
        if isinstance(value, str):
            return scrubbed(value.encode(errors="replace"), [], secrets)[0].decode(errors="replace")
        if isinstance(value, dict):
            return {key: clean(item) for key, item in value.items()}
        return list(map(clean, value)) if isinstance(value, list) else value

    body, reads = scrubbed(b"".join(parts), notes.reads, secrets)
    error = notes.error and replace(notes.error, message=clean(notes.error.message), cause=clean(notes.error.cause))
    notes = replace(notes, runwire=version("runwire"), error=error, reading=clean(notes.reading), reads=[])
    before, _, after = msgspec.json.format(jsontext.encode(notes)).rpartition(b"[]")  # the reads get one line
    return body, b"".join([before, jsontext.encode(reads), after, b"\n"])
