from collections.abc import Awaitable, Callable
from typing import Any

from runwire.backends.function.journal import Journal, Paused
from runwire.backends.function.run import Run
from runwire.model.request import Request
from runwire.model.writer import Writer


class FunctionAgent:
    def __init__(self, function: Callable[[Run], Awaitable[Any]]) -> None:
        self._function = function

    async def generate(self, request: Request, writer: Writer) -> None:
        # A new message ends the old turn, and with it whatever the function was waiting for.
        new_turn = any(message.role == "user" for message in request.inputs)
        journal = Journal(None if new_turn else request.memo.get("journal"))
        if request.memo.get("journal"):
            writer.remember(journal=None)
        run = Run(request, writer, journal)
        try:
            answer = await run.drive(self._function(run))
        except Paused:
            writer.remember(journal=journal.saved())
        else:
            if isinstance(answer, str):
                await run.text(answer)
