from collections.abc import Awaitable, Callable
from typing import Any

from runwire.backends.function.journal import Journal
from runwire.backends.function.notes import Notes
from runwire.backends.function.run import Run
from runwire.backends.function.tasks import Paused
from runwire.model.errors import RunFailure
from runwire.model.request import Request
from runwire.model.writer import Writer


class FunctionAgent:
    obeys_rules = True

    def __init__(self, function: Callable[[Run], Awaitable[Any]]) -> None:
        self._function = function

    def out_of_reach(self) -> None:
        """What it relays is checked as it does so."""

    async def generate(self, request: Request, writer: Writer) -> None:
        notes = Notes(request, writer)
        journal = Journal(notes, request.masking)
        run = Run(request, writer, journal, "root")
        try:
            answer = await run.drive(self._function)
        except Paused:
            notes.pause()
            journal.close(writer)
            return
        if notes.is_awaited and not journal.came_back:
            raise RunFailure("agent_error", "Called again with its answer, the agent never came back to its question.")
        if isinstance(answer, str):
            await run.text(answer)
        journal.close(writer)
        if request.lane:  # its caller notes that it has finished, and may relay it anew
            notes.clear()
