"""Doing a step's work once, and giving a later run the same outcome."""

import asyncio
import sys
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from runwire.backends.function.calls import ToolError, plain
from runwire.backends.function.journal import Journal, Json, Paused
from runwire.model.errors import RunFailure


class Steps:
    """One agent's steps that are under way."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._tasks: set[asyncio.Task[Any]] = set()
        self._waits = False

    async def once(self, key: str, note: Json, work: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
        """The work runs in a task of its own, which a sibling's question does not stop."""
        if is_done(note):
            return await _recall(note)
        task = asyncio.create_task(self._noted(key, work))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda done: done.cancelled() or done.exception())  # its awaiter may be gone
        try:
            outcome = await asyncio.shield(task)
        except asyncio.CancelledError:
            if not self._waits:
                task.cancel()
            raise
        if isinstance(outcome, Paused):
            raise self.pause()
        return outcome

    def pause(self) -> Paused:
        self._waits = True
        return self._journal.pause()

    async def finish(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)
            await asyncio.sleep(0.001)  # whatever awaited them may start more

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _noted(self, key: str, work: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
        journal, began = self._journal, time.monotonic()
        journal.begin(key)
        try:
            result = await work()
        except Paused as paused:
            return paused
        except asyncio.CancelledError:
            journal.note(key, cancelled_after=time.monotonic() - began)
            raise
        except Exception as error:
            journal.note(key, error=_describe(error))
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
        raise _rebuild(error)
    return note["result"]


def _as_json(result: Any) -> Any:
    """A result that JSON cannot hold is fine unless the run has to wait, and then its text is the best there is."""
    with suppress(Exception):
        return plain(result)
    return str(result)


def _describe(error: Exception) -> Json:
    """Only an error that is meant for readers keeps its words."""
    kinds = [[kind.__module__, kind.__name__] for kind in type(error).__mro__ if issubclass(kind, Exception)]
    words = (
        [error.code, error.message]
        if isinstance(error, RunFailure)
        else [str(error)]
        if isinstance(error, ToolError)
        else []
    )
    return {"kinds": kinds, "words": words}


def _rebuild(described: Json) -> Exception:
    """An exception of the same class, so that the same `except` clause takes it."""
    for module, name in described["kinds"]:
        kind = getattr(sys.modules.get(module), name, None)
        if isinstance(kind, type) and issubclass(kind, Exception):
            with suppress(TypeError):
                return kind(*described["words"]) if described["words"] else kind.__new__(kind)
    return Exception()
