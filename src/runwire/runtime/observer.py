"""Telling the log, the tracer and the metrics of what has been committed."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol

import msgspec
from opentelemetry import context

from runwire.model import events as ev
from runwire.model.attempts import Attempt
from runwire.model.codes import known
from runwire.model.events import BlockDelta, Event
from runwire.model.logged import ABOUT
from runwire.runtime.thread import Thread
from runwire.runtime.tracing import RunTrace
from runwire.store.log import Log

if TYPE_CHECKING:
    from runwire.runtime.run import ActiveRun

logger = logging.getLogger("runwire.runs")


class Meter(Protocol):
    def count_commit(self, seconds: float, events: int) -> None: ...

    def count_attempt(self, attempt: Attempt) -> None: ...

    def count_feedback(self, feedback: ev.FeedbackGiven) -> None: ...


class Observer:
    def __init__(self, log: Log, meter: Meter | None, *, serves: bool) -> None:
        """The runs of a command, such as an evaluation's, are no part of the traffic, and are not told of."""
        self._meter = meter
        self._serves = serves
        self._traces: dict[Thread, RunTrace] = {}
        self._ended: list[Attempt] = []  # by the commit that is under way
        log.on_attempts = self._ended.extend if serves else None

    @contextmanager
    def beginning(self, thread: Thread, run: "ActiveRun") -> Iterator[None]:
        """A task that is made within this works for the run."""
        if not self._serves:
            yield
            return
        started = run.outbox.started or run.request.history.runs[-1]  # the latter if it is being taken up again
        trace = self._traces[thread] = RunTrace(started.agent or "", run.request)
        tracing, about = context.attach(trace.context), ABOUT.set(self._ids(thread, run.id))
        try:
            yield
        finally:
            ABOUT.reset(about)
            context.detach(tracing)

    def let_go(self, thread: Thread) -> None:
        """Its run has ended, or else will not end in this process."""
        if trace := self._traces.pop(thread, None):
            trace.end("abandoned", "abandoned")

    def committed(self, batches: Mapping[Thread, list[Event]], seconds: float | None) -> None:
        """`seconds` is None if nothing had to be stored."""
        ended, self._ended[:] = self._ended[:], []
        try:
            if self._meter and seconds is not None:
                self._meter.count_commit(seconds, sum(map(len, batches.values())))
                for attempt in ended:
                    self._meter.count_attempt(attempt)
            last = {attempt.thread_id: attempt for attempt in ended}
            for thread, events in batches.items() if self._serves else ():
                if len(events) > 1 or type(events[0]) is not BlockDelta:
                    self._follow(thread, events, last.get(thread.id))
        except Exception:  # as from a host's span processor. It must not stop the commits
            logging.getLogger("runwire").exception("A commit could not be observed")

    def _follow(self, thread: Thread, events: list[Event], last: Attempt | None) -> None:
        trace = self._traces.get(thread)
        for event in events:
            if type(event) is BlockDelta:
                continue
            if trace and trace.is_recorded:
                trace.follow(event)
            if type(event) is ev.FeedbackGiven and self._meter and "given" not in (event.private or {}):
                self._meter.count_feedback(event)
            elif isinstance(event, ev.RunEvent) and logger.isEnabledFor(logging.INFO):
                what, facts = _told(event, last)
                ids = self._ids(thread, event.run_id)
                facts = ids | {name: value for name, value in facts.items() if value is not None}
                logger.info("Run %s of thread %s %s", event.run_id, thread.id, what, extra={"facts": facts})

    def _ids(self, thread: Thread, run_id: str) -> dict[str, str]:
        trace = self._traces.get(thread)
        return {"threadId": thread.id, "runId": run_id} | ({"traceId": trace.id} if trace and trace.id else {})


def _told(event: ev.RunEvent, last: Attempt | None) -> tuple[str, dict[str, Any]]:
    facts: dict[str, Any] = {"event": ev.type_of(event)}
    if type(event) is ev.RunStarted:
        return "started", facts | {"agent": event.agent, "backend": event.backend}
    if type(event) is ev.RunRetrying:
        facts |= {"attempt": event.attempt, "backend": event.backend, "error": known(event.reason)}
        return "fell back" if event.backend else "is tried again", facts
    assert type(event) is ev.RunFinished
    facts |= {"status": event.status, "error": event.error and known(event.error.code)}
    facts["usage"] = msgspec.to_builtins(event.usage)
    if last:
        facts |= {"agent": last.agent, "backend": last.backend, "firstTokenMs": last.time_to_first_token}
        facts["attemptMs"] = event.time - last.started_at
    return f"ended as {event.status}", facts
