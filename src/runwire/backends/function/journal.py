"""How a function that stopped to wait is called afresh without doing anything twice.

While it runs, the result of each call, relay, subagent and question is noted in memory. If it has to wait, the
notes go into the log. Called again, it is handed those results in place of the work, and is silent until it comes to
the place where it stopped.
"""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from runwire.backends.function.calls import ToolError

Json = dict[str, Any]


class Paused(BaseException):
    """Ends the function until a person or the client has answered. `except Exception` does not stop it."""


class Journal:
    """One agent's notes. A step is known by its kind and name, and by how many such came before it."""

    def __init__(self, saved: Json | None = None) -> None:
        saved = saved or {}
        self.results: Json = dict(saved.get("results", {}))
        self.failures: dict[str, str] = dict(saved.get("failures", {}))
        self.waiting: Json = dict(saved.get("waiting", {}))  # the steps at which it stopped
        self.replaying = bool(self.waiting)  # until the function first comes to such a step
        self.any_muted = self.replaying
        self._behind: set[asyncio.Task[Any] | None] = set()  # tasks that may still be repeating what they did
        self._main: asyncio.Task[Any] | None = None
        self._counts: Counter[str] = Counter()

    def begin(self) -> None:
        self._main = self._main or asyncio.current_task()

    def is_muted(self) -> bool:
        return self.replaying or asyncio.current_task() in self._behind

    def step(self, kind: str, name: str = "") -> str:
        self._counts[f"{kind}:{name}"] += 1
        return f"{kind}:{name}:{self._counts[f'{kind}:{name}']}"

    def pick_up(self, step: str) -> Any:
        """This step has no result yet, so what follows it is new. Returns what was noted if it stopped here."""
        if self.replaying:
            self.replaying, self._behind = False, {task for task in asyncio.all_tasks() if task is not self._main}
        self._behind.discard(asyncio.current_task())
        return self.waiting.pop(step, None)

    @contextmanager
    def noting_failure(self, step: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.results[step] = None
            self.failures[step] = str(error) if isinstance(error, ToolError) else type(error).__name__
            raise

    def recall(self, step: str) -> Any:
        if step in self.waiting:
            self.pick_up(step)
        if step in self.failures:
            raise ToolError(self.failures[step])
        return self.results[step]

    def saved(self) -> Json:
        return {"results": self.results, "failures": self.failures, "waiting": self.waiting}
