"""A recorded response body, turned into the events that a run would have logged."""

from collections.abc import Iterable

from runwire.dialects import failures
from runwire.dialects.base import BodyReader, Dialect, Options
from runwire.model.errors import RunFailure
from runwire.model.events import Event, RunStarted
from runwire.model.outbox import Outbox
from runwire.model.writer import Writer


def decode(
    dialect: Dialect,
    reads: Iterable[bytes],
    thread_id: str = "recording",
    time: int = 0,
    options: Options | None = None,
) -> list[Event]:
    """A thread of one run. Each read stands for a commit, so the deltas within it are joined."""
    outbox = Outbox(thread_id, "run")
    writer = Writer(outbox)
    writer.emit(RunStarted(backend=dialect.name))
    reader = BodyReader(dialect, writer, options or Options())
    events: list[Event] = []
    try:
        for data in reads:
            reader.feed(data)
            events += outbox.take()
            if reader.ended:
                break
        reader.close()
        writer.complete()
    except RunFailure as failure:
        writer.fail(failure if reader.has_records else failures.not_a_stream(dialect.name, b""))
    events += outbox.take()
    for seq, event in enumerate(events, 1):
        event.seq, event.time = seq, time
    return events
