"""Doing a step's work once, and giving a later run the same outcome."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any

from runwire.backends.function import errors
from runwire.backends.function.journal import Journal, is_done
from runwire.backends.function.notes import Json
from runwire.backends.function.tasks import Paused, Siblings
from runwire.model.writer import Writer

Work = Callable[[], Coroutine[Any, Any, Any]]


class Steps(Siblings):
    """One agent's steps that are under way."""

    def __init__(self, journal: Journal, writer: Writer) -> None:
        super().__init__()
        self._journal = journal
        self._writer = writer
        self._turn = asyncio.Lock()

    async def once(self, key: str, note: Json, work: Work) -> Any:
        """The work notes its own success, just before the event that shows it, so that the two are logged as one."""
        if is_done(note):
            return await _recall(note)
        try:
            return await self.run(self._attempt(key, work))
        except Paused:
            raise self.pause() from None

    def pause(self) -> Paused:
        self.waits = True
        return self._journal.pause()

    async def _attempt(self, key: str, work: Work) -> Any:
        journal, began = self._journal, time.monotonic()
        journal.begin(key)
        try:
            async with self._turn:  # a thousand that were gathered would all begin in one turn of the event loop
                await self._writer.drain()
            return await work()
        except asyncio.CancelledError:
            journal.setback(key, cancelled_after=time.monotonic() - began)
            raise
        except Exception as error:
            journal.setback(key, error=errors.describe(error))
            raise


async def _recall(note: Json) -> Any:
    if "cancelled_after" in note:  # whatever cancelled it, such as a timeout, will do so again
        await asyncio.sleep(note["cancelled_after"] + 1)
        raise TimeoutError
    if error := note.get("error"):
        raise errors.rebuild(error)
    return note["result"]
