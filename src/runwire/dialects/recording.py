"""A recorded response body, turned into the events that a run would have logged."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from runwire.dialects import failures
from runwire.dialects.base import Dialect
from runwire.dialects.reader import BodyReader
from runwire.model import sizes
from runwire.model.errors import RunFailure
from runwire.model.events import Custom, Event, RunStarted
from runwire.model.masking import UNMASKED, Masking
from runwire.model.outbox import Outbox
from runwire.model.writer import Writer


class Step(NamedTuple):
    """Something that a transport did with a response's reader, and after how many ms."""

    at: int
    act: Callable[[BodyReader], None]


class Recording:
    """A thread of one run. Each read stands for a commit, so the deltas within it are joined."""

    @sizes.unlimited()
    def __init__(
        self,
        dialect: Dialect,
        reads: Iterable[bytes | Step],
        thread_id: str = "recording",
        time: int = 0,
        masking: Masking = UNMASKED,
        *,
        interval: int = 0,
        ending: Step | None = None,
        **reading: Any,
    ) -> None:
        """Plain bytes have no time, so those that say something are put `interval` ms apart.

        `ending` is for a response that is known to have been one. `reading` are further arguments of `BodyReader`.
        """
        outbox = Outbox(thread_id, "run")
        outbox.masking = masking
        writer = Writer.for_run(outbox)
        self.live: list[Event] = []  # with the transient ones
        at = 0

        def commit() -> bool:
            for event in (events := outbox.take()):
                event.time = time + at
            self.live += events
            return bool(events)

        writer.emit(RunStarted(backend=dialect.name))
        commit()
        self.reader = reader = BodyReader(dialect, writer, **reading)
        try:
            for read in reads:
                if isinstance(read, Step):
                    at = read.at
                    read.act(reader)
                    commit()
                else:
                    reader.feed(read)
                    at += interval * commit()
                if reader.ended:
                    break
            at, close = ending or (at, BodyReader.close)
            close(reader)
            writer.complete()
        except RunFailure as failure:
            writer.fail(failure if ending or reader.has_records else failures.not_a_stream(dialect.name, b""))
        commit()
        self.events = [event for event in self.live if not (type(event) is Custom and event.transient)]
        for seq, event in enumerate(self.events, 1):
            event.seq = seq
