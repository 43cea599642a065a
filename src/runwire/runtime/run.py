"""One run, from its backend's first word to its one ending. It belongs to the server, not to a connection."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from runwire.model.errors import RunFailure
from runwire.model.writer import Writer

logger = logging.getLogger("runwire")


class ActiveRun:
    def __init__(self, writer: Writer) -> None:
        self.id = writer.outbox.run_id
        self.ended = asyncio.Event()  # its `run.finished` is committed
        self._writer = writer
        self._work: asyncio.Task[None] | None = None

    async def drive(self, generate: Callable[[], Awaitable[None]]) -> None:
        """Call the backend, unless the run was stopped before it could begin, and end the run as the backend does."""
        if self._writer.outbox.closed:
            return
        self._work = asyncio.current_task()
        try:
            await generate()
            self._writer.complete()
        except RunFailure as failure:
            self._fail(failure)
        except asyncio.CancelledError:
            self._fail(RunFailure("internal_error", "The backend's work was cancelled from within."))
        except Exception as error:
            logger.exception("Run %s of thread %s raised", self.id, self._writer.outbox.thread_id)
            message = "The run failed inside the server. Its log has the details."
            self._fail(RunFailure("internal_error", message, cause=type(error).__name__))
        finally:
            self._work = None

    def stop(self, failure: RunFailure | None = None) -> None:
        """End it now, as cancelled or failed. What the backend writes from here on is dropped."""
        if self._writer.outbox.closed:
            return
        if failure:
            self._fail(failure)
        else:
            self._writer.cancel()
        if self._work:
            self._work.cancel()

    def _fail(self, failure: RunFailure) -> None:
        outbox = self._writer.outbox
        if not outbox.closed:
            cause = f" Cause: {failure.cause[:300]!r}" if failure.cause else ""
            logger.warning("Run %s of thread %s failed: %s%s", self.id, outbox.thread_id, failure.message, cause)
            self._writer.fail(failure)
