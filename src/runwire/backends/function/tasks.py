"""Work that goes on side by side while some of it may have to wait for a person."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class Paused(BaseException):
    """Ends the function until a person or the client has answered. `except Exception` does not stop it."""

    def __bool__(self) -> bool:
        return False  # `gather(..., return_exceptions=True)` may put it where an approval is expected


class Siblings:
    """Each runs in a task of its own, which another's question does not stop."""

    def __init__(self) -> None:
        self.waits = False
        self._tasks: set[asyncio.Task[Any]] = set()

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda done: done.cancelled() or done.exception())  # its awaiter may be gone
        try:
            return await asyncio.shield(task)
        except Paused:
            self.waits = True
            raise
        except asyncio.CancelledError:
            if not self.waits:
                task.cancel()
            raise

    async def finish(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)
            await asyncio.sleep(0.001)  # whatever awaited them may start more

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
