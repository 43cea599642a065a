"""Taking a crowd's requests a few in each turn of the event loop. All in one turn would hold up every stream."""

import asyncio
from collections import deque
from collections.abc import Callable
from functools import lru_cache

AT_ONCE = 16  # each takes a few tenths of a millisecond, and a commit takes several turns


class Turnstile:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._passed = 0  # in this turn
        self._line: deque[Callable[[], object]] = deque()

    def lets_in(self) -> bool:
        if self._passed == AT_ONCE:
            return False
        if not self._passed:
            self._loop.call_soon(self._turn)
        self._passed += 1
        return True

    def line_up(self, go_on: Callable[[], object]) -> None:
        """For one that has just not been let in."""
        self._line.append(go_on)

    async def pass_through(self) -> None:
        if not self.lets_in():
            due = self._loop.create_future()
            self.line_up(lambda: None if due.done() else due.set_result(None))
            await due

    def _turn(self) -> None:
        self._passed = 0
        while self._line and self.lets_in():
            self._loop.call_soon(self._line.popleft())


turnstile_of = lru_cache(1)(Turnstile)
