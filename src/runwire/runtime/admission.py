"""Past capacity, new runs wait and are then refused, so that those under way keep their pace.

Capacity is not a count, since runs differ a thousandfold in cost. It is reached when the event loop falls behind.
"""

import asyncio
from collections import deque
from collections.abc import Sized
from time import monotonic

from runwire.model.errors import Problem

_TICK = 0.01  # seconds, as are the next three
_BEHIND = 0.075  # a token crosses the loop about twice
_HOPELESS = 1  # behind for so long with no run let in, so starting them was not the cause
_LONGEST_WAIT = 5
_FEW = 32  # active runs. With fewer, the loop is held up by some agent's code, which no refusal would mend
_LET_IN = 16  # at each tick


class Admission:
    def __init__(self, active: Sized) -> None:
        self._active = active
        self._waiting: deque[tuple[float, asyncio.Future[bool]]] = deque()
        self._lag = 0.0  # smoothed, so that one long turn is not taken for a load
        self._kept_up_at = 0.0
        self._is_ticking = False

    async def enter(self) -> None:
        """Raises `Problem` if there is no room for another run."""
        if not self._is_ticking and len(self._active) >= _FEW:
            self._is_ticking, self._kept_up_at = True, monotonic()
            self._tick_later()
        if not (self._waiting or self._lag > _BEHIND):
            return
        if not self._is_hopeless:
            self._waiting.append((monotonic(), verdict := asyncio.get_running_loop().create_future()))
            if await verdict:
                return
        detail = "The server has as many runs as it can keep up with. Try again shortly."
        raise Problem(503, "overloaded", detail)

    @property
    def _is_hopeless(self) -> bool:
        return self._lag > _BEHIND and monotonic() - self._kept_up_at > _HOPELESS

    def _tick_later(self) -> None:
        asyncio.get_running_loop().call_later(_TICK, self._tick, monotonic() + _TICK)

    def _tick(self, due: float) -> None:
        now, is_busy = monotonic(), len(self._active) >= _FEW
        self._lag += (min(now - due, 3 * _BEHIND) - self._lag) / 4 if is_busy else -self._lag
        if keeps_up := self._lag <= _BEHIND:
            self._kept_up_at = now
        room = _LET_IN * keeps_up
        while self._waiting and (room or self._is_hopeless or now - self._waiting[0][0] > _LONGEST_WAIT):
            if not (verdict := self._waiting.popleft()[1]).done():
                verdict.set_result(room > 0)
                room = max(room - 1, 0)
        self._is_ticking = is_busy or bool(self._waiting)
        if self._is_ticking:
            self._tick_later()
