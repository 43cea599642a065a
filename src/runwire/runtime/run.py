"""One run, from its backend's first word to its one ending. It belongs to the server, not to a connection."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from time import monotonic

from runwire.backends.adapter import Adapter
from runwire.model.codes import known
from runwire.model.errors import RunFailure, failure_from
from runwire.model.jsontext import whole
from runwire.model.logged import Content, about
from runwire.model.masking import MASKING
from runwire.model.request import Request
from runwire.model.writer import Writer
from runwire.runtime.calls import hold_for_approval
from runwire.runtime.live_outbox import LiveOutbox

logger = logging.getLogger("runwire")

_CANCEL_SECONDS = 10


class ActiveRun:
    def __init__(
        self, outbox: LiveOutbox, writer: Writer, adapter: Adapter, request: Request, unread_timeout: float | None
    ) -> None:
        self.id = outbox.run_id
        self.outbox = outbox
        self.writer = writer
        self.request = request
        self.ended = asyncio.Event()  # its `run.finished` is committed
        self.adapter = adapter
        self._work: asyncio.Task[None] | None = None
        self._telling: list[asyncio.Task[None]] = []
        self._detached = False
        self._unread_timeout = unread_timeout
        self._began = self._read_at = monotonic()

    async def drive(self, generate: Callable[[], Awaitable[None]]) -> None:
        """Call the backend, unless the run was stopped before it could begin, and end the run as the backend does."""
        if self.outbox.closed:
            return
        self._work = asyncio.current_task()
        MASKING.set(self.outbox.masking)
        try:
            await generate()
            self.outbox.check_caught_up()
            hold_for_approval(self.writer)
            self.writer.complete()
        except asyncio.CancelledError:
            self._end(RunFailure("internal_error", "The backend's work was cancelled from within."))
            self.tell_backend_meanwhile()
        except Exception as error:
            self._end(failure_from(error, f"Run {self.id} of thread {self.outbox.thread_id}"))
            self.tell_backend_meanwhile()
        finally:
            self._work = None
            self.writer.calls.clear()  # they point back, and a cycle would leave the whole run to the collector
        await asyncio.gather(*self._telling)

    def stop(self, failure: RunFailure | None = None) -> None:
        """End it now, as cancelled or failed. What the backend writes from here on is dropped."""
        if not self.outbox.closed:
            self._end(failure)
            if self._work:
                self._work.cancel()

    def abandon(self) -> None:
        """Its outbox has written its ending."""
        if not self.outbox.closed:
            self.outbox.closed, self.outbox.thread.winding_down = True, self._work
            if self._work:
                self._work.cancel()

    def stop_if_overdue(self, most_seconds: float) -> None:
        thread = self.outbox.thread
        if monotonic() - self._began > most_seconds:
            self.stop(RunFailure("run_too_long", f"The run took more than {most_seconds:g} s, and was stopped."))
        elif thread.waiting or thread.was_read or thread.watchers:
            self._read_at, thread.was_read = monotonic(), False
        elif self._unread_timeout and monotonic() - self._read_at > self._unread_timeout:
            self.stop()

    def detach(self) -> bool:
        """At shutdown, leave a run that can be taken up again as it is. Returns whether this is one."""
        can_be_resumed = (
            hasattr(self.adapter, "resume")
            and "checkpoint" in self.request.memo
            and not self.outbox.is_screened
            and not self.outbox.closed
        )
        if can_be_resumed:
            self.drop()
        return can_be_resumed or self._detached

    def drop(self) -> None:
        """Stop driving it, with no ending and no word to its backend."""
        self._detached = self.outbox.closed = True
        if self._work:
            self._work.cancel()

    def report(self, failure: RunFailure, outcome: str) -> None:
        masked = self.outbox.masking.text  # the log's own filter does not know this run's credentials
        said = masked(whole(failure.message))
        cause = f" Cause: {masked(whole(failure.cause))[:300]!r}" if failure.cause else ""
        thread_id, words = self.outbox.thread_id, Content(said + cause)
        facts = about(thread_id, self.id, error=known(failure.code))
        logger.warning("Run %s of thread %s %s: %s", self.id, thread_id, outcome, words, extra=facts)

    def tell_backend_meanwhile(self) -> None:
        """That it can stop."""
        if not self._detached and (cancel := getattr(self.adapter, "cancel", None)):
            self._telling.append(asyncio.create_task(self._tell(cancel, self.request)))

    def _end(self, failure: RunFailure | None) -> None:
        if self.outbox.closed:
            return
        self.outbox.thread.winding_down = self._work
        self.outbox.give_up_catching_up()
        if failure is None:
            self.outbox.hurry()
            self.writer.cancel()
        else:
            self.report(failure, "failed")
            self.writer.fail(failure)

    async def _tell(self, cancel: Callable[[Request], Awaitable[None]], request: Request) -> None:
        try:
            async with asyncio.timeout(_CANCEL_SECONDS):
                await cancel(request)
        except Exception as error:
            logger.info("The backend of run %s was not told to stop: %s", self.id, error)
