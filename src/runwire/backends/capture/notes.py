"""A response as runwire records it: the bytes in one file, and beside it the notes with which it is read again."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from runwire.dialects import failures
from runwire.dialects.framing import Record
from runwire.dialects.reader import BodyReader
from runwire.dialects.recording import Step
from runwire.model.errors import RunFailure
from runwire.model.events import LAST_TIME

BODY, NOTES = ".body", ".body.json"
READING = ("dialect", "transport", "options", "numbering", "number_field", "first_number")  # of a backend's settings

Count = Annotated[int, Meta(ge=0, le=LAST_TIME)]
# `data` is a read of a body, and `records` a message. `end` and `again` are a connection's clean end, and a new one.
Kind = Literal["data", "records", "end", "again"]
Read = tuple[Count, Kind, Count]  # ms since the request, what came, and its bytes in the file
# `cut`: the connection was lost. `refused` and `failed`: the transport raised. `clipped`: it outgrew the recording.
End = Literal["ended", "cut", "refused", "failed", "stopped", "clipped"]


class Fault(Struct, omit_defaults=True):
    code: str
    message: str
    retryable: bool = False
    cause: str | None = None

    @classmethod
    def of(cls, failure: RunFailure) -> "Fault":
        return cls(failure.code, failure.message, failure.retryable, failure.cause)

    def failure(self) -> RunFailure:
        return RunFailure(self.code, self.message, retryable=self.retryable, cause=self.cause)


class Notes(Struct, rename="camel", kw_only=True):
    runwire: str = ""  # its version
    thread_id: str
    run_id: str
    new_turn: bool = False  # it answers a user's message
    model: str | None
    started_at: Count  # Unix ms
    took: Count = 0  # ms
    status: int | None = None
    end: End = "ended"
    error: Fault | None = None
    reading: dict[str, Any]
    resumable: bool = False
    reads: list[Read] = []

    def steps(self, body: bytes) -> Iterator[Step]:
        reads, start = self.reads, 0
        if reads and sum(size for *_, size in reads) != len(body):  # someone has taken private words out of it
            kinds = [kind for _, kind, _ in reads]
            reads = [(reads[0][0], "records" if "records" in kinds else "data", len(body))]
        if self.resumable:
            yield Step(0, _engage)
        for at, kind, size in reads:
            yield Step(at, partial(_repeat, kind, body[start : start + size]))
            start += size

    def ending(self) -> Step:
        return Step(self.took, self._close)

    def _close(self, reader: BodyReader) -> None:
        failure = self.error.failure() if self.error else failures.truncated()
        if self.end == "stopped":
            reader.writer.stopped("cancelled")
        elif self.end in ("refused", "failed"):
            reader.note(failure)
            raise failure
        else:
            reader.close(None if self.end == "ended" else failure if self.end == "cut" else failures.truncated())


def framed(records: list[Record]) -> bytes:
    """As SSE, so that the file can also be read alone."""
    return b"".join(
        (b"event: %b\n" % name if name else b"")
        + (b"id: %b\n" % id if id else b"")
        + b"data: %b\n\n" % payload.replace(b"\n", b"\ndata: ")
        for name, payload, id in records
    )


def unframed(data: bytes) -> list[Record]:
    """The exact inverse, which a parser of SSE is not: a message may hold a CR."""
    records = []
    for block in filter(None, data.split(b"\n\n")):
        fields: dict[bytes, list[bytes]] = {b"event": [], b"data": [], b"id": []}
        for name, _, value in (line.partition(b": ") for line in block.split(b"\n")):
            fields.get(name, []).append(value)
        records.append((b"".join(fields[b"event"]), b"\n".join(fields[b"data"]), b"".join(fields[b"id"])))
    return records


def _engage(reader: BodyReader) -> None:
    reader.order.engaged = True


def _repeat(kind: Kind, data: bytes, reader: BodyReader) -> None:
    try:
        match kind:
            case "data":
                reader.feed(data)
            case "records":
                reader.feed_records(unframed(data))
            case "end":
                reader.body_ended(cleanly=True)
            case "again":
                reader.reconnected()
    except RunFailure:
        if reader.failed:  # and not for a gap, which the next connection may fill
            raise
