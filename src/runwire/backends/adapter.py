"""The interface between a run and whatever answers it."""

from typing import Protocol

from runwire.model.request import Request
from runwire.model.writer import Writer


class Adapter(Protocol):
    async def generate(self, request: Request, writer: Writer) -> None:
        """Write one run's output, and return when it is complete.

        Raise `RunFailure` to fail the run with a code. To stop the run, runwire cancels the task.
        """

    async def close(self) -> None:
        """Release connections. Called once, at shutdown."""
