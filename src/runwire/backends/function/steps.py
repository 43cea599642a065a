"""Doing a step's work once, and giving a later run the same outcome."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from runwire.backends.function import errors
from runwire.backends.function.calls import plain
from runwire.backends.function.journal import Journal, Json
from runwire.backends.function.tasks import Paused, Siblings


class Steps(Siblings):
    """One agent's steps that are under way."""

    def __init__(self, journal: Journal) -> None:
        super().__init__()
        self._journal = journal

    async def once(self, key: str, note: Json, work: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
        if is_done(note):
            return await _recall(note)
        try:
            return await self.run(self._noted(key, work))
        except Paused:
            raise self.pause() from None

    def pause(self) -> Paused:
        self.waits = True
        return self._journal.pause()

    async def _noted(self, key: str, work: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
        journal, began = self._journal, time.monotonic()
        journal.begin(key)
        try:
            result = await work()
        except asyncio.CancelledError:
            journal.note(key, cancelled_after=time.monotonic() - began)
            raise
        except Exception as error:
            journal.note(key, error=errors.describe(error))
            raise
        journal.note(key, result=_as_json(result))
        return result


def is_done(note: Json) -> bool:
    return not note.keys().isdisjoint(("result", "error", "cancelled_after"))


async def _recall(note: Json) -> Any:
    if "cancelled_after" in note:  # whatever cancelled it, such as a timeout, will do so again
        await asyncio.sleep(note["cancelled_after"] + 1)
        raise TimeoutError
    if error := note.get("error"):
        raise errors.rebuild(error)
    return note["result"]


def _as_json(result: Any) -> Any:
    """A result that JSON cannot hold is fine unless the run has to wait, and then its text is the best there is."""
    with suppress(Exception):
        return plain(result)
    return str(result)
