from collections.abc import Awaitable, Callable
from typing import Any

from runwire.backends.function.journal import Journal
from runwire.backends.function.run import Run
from runwire.backends.function.tasks import Paused
from runwire.model.errors import RunFailure
from runwire.model.request import Request
from runwire.model.writer import Writer


class FunctionAgent:
    def __init__(self, function: Callable[[Run], Awaitable[Any]]) -> None:
        self._function = function

    async def generate(self, request: Request, writer: Writer) -> None:
        # Each pause adds a page of notes. A new message ends the old turn, and whatever the function was waiting for.
        new_turn = any(message.role == "user" for message in request.inputs)
        pages = 0 if new_turn else request.memo.get("pages", 0)
        journal = Journal({key: note for n in range(pages) for key, note in request.memo[f"page {n}"].items()})
        if request.memo.get("pages"):
            writer.remember(pages=0)
        try:
            run = Run(request, writer, journal, "root")
            answer = await run.drive(self._function)
            if pages and not journal.came_back:
                raise RunFailure(
                    "agent_error", "Called again with its answer, the agent never came back to its question."
                )
            if isinstance(answer, str):
                await run.text(answer)
        except Paused:
            writer.remember(**{"pages": pages + 1, f"page {pages}": journal.close()})
