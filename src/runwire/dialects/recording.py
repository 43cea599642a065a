"""A recorded response body, turned into the events that a run would have logged."""

from collections.abc import Iterable
from typing import Any

from runwire.dialects import failures
from runwire.dialects.base import Dialect
from runwire.dialects.reader import BodyReader
from runwire.model import sizes
from runwire.model.errors import RunFailure
from runwire.model.events import Custom, Event, RunStarted
from runwire.model.masking import UNMASKED, Masking
from runwire.model.outbox import Outbox
from runwire.model.writer import Writer


class Recording:
    """A thread of one run. Each read stands for a commit, so the deltas within it are joined."""

    @sizes.unlimited()
    def __init__(
        self,
        dialect: Dialect,
        reads: Iterable[bytes],
        thread_id: str = "recording",
        time: int = 0,
        masking: Masking = UNMASKED,
        **reading: Any,
    ) -> None:
        """`reading` are further arguments of `BodyReader`."""
        outbox = Outbox(thread_id, "run")
        outbox.masking = masking
        writer = Writer.for_run(outbox)
        writer.emit(RunStarted(backend=dialect.name))
        self.reader = reader = BodyReader(dialect, writer, **reading)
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
        self.events = [event for event in events + outbox.take() if not (type(event) is Custom and event.transient)]
        for seq, event in enumerate(self.events, 1):
            event.seq, event.time = seq, time
