"""The interface between a run and whatever answers it."""

from typing import Protocol, runtime_checkable

from runwire.model.request import Request
from runwire.model.view import View
from runwire.model.writer import Writer


@runtime_checkable
class Adapter(Protocol):
    """Only `generate` is required. An adapter may also have any of these coroutine methods:

    - `retry(request, writer)`: called in place of `generate` when a turn is answered again.
    - `resume(request, past)`: takes up a run that saved a `writer.checkpoint` before the server stopped.
    - `cancel(request)`: tells the backend that its run was stopped, or failed on our side.
    - `send_feedback(request, feedback)`: passes on a `feedback.given` about that request's run.
    - `send_answer(request, question)`: hears of an answer that starts no run yet, as other questions are open.
    - `close()`: releases connections, at shutdown.

    One that sets `obeys_rules` promises to ask `request.rule(name)` before it runs a tool. For routing, it may set
    `side_effects` to False, and `takes_history` to "text" or "none" if it cannot use all of `request.history`.
    """

    async def generate(self, request: Request, writer: Writer) -> None:
        """Write one run's output, and return when it is complete.

        Raise `RunFailure` to fail the run with a code. To stop the run, runwire cancels the task.
        """


class Past(Protocol):
    """What a run had logged when the server stopped. `resume` chooses one of the two ways to go on."""

    @property
    def view(self) -> View:
        """The thread, with the run's own output so far."""

    def replay(self) -> Writer:
        """For a backend that can send its stream again from the start. What is already logged is skipped."""

    def carry_on(self, *, discard: bool = True) -> Writer:
        """For one that only goes on. Messages that were cut are discarded, or kept, and open subagents are closed."""
