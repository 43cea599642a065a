"""Giving stored events out again with the pauses that were between them. The clock is the caller's."""

from collections import deque
from collections.abc import Iterable
from math import inf
from typing import Annotated

from msgspec import Meta

from runwire.model import events as ev
from runwire.model.events import Event

Speed = Annotated[float, Meta(ge=0.01)]
Pause = Annotated[float, Meta(ge=0)]  # seconds

BETWEEN_RUNS = 1.0  # seconds at most: how long a person took to write or answer is no part of any run
_TICK = 0.01  # seconds; what falls due within one goes out together
_BY_PEOPLE = (ev.RunStarted, ev.InterruptResolved, ev.FeedbackGiven, ev.ThreadUpdated)


class Pace:
    """The first event is due at once. Each later one has a fixed time, so that being late does not add up."""

    def __init__(self, speed: float = 1, max_pause: float | None = None) -> None:
        self._speed = speed
        self._max_pause = inf if max_pause is None else max_pause
        self._waiting: deque[tuple[float, Event]] = deque()
        self._last: tuple[float, int] | None = None  # when the newest event is due, and its own time
        self._is_idle = False

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, events: Iterable[Event], now: float) -> None:
        for event in events:
            due, time = self._last or (now, event.time)
            pause = max(0, event.time - time) / 1000
            if self._is_idle or isinstance(event, _BY_PEOPLE):
                pause = min(pause, BETWEEN_RUNS)
            due += min(pause / self._speed, self._max_pause)
            self._last = due, event.time
            self._is_idle = type(event) is ev.RunFinished or (self._is_idle and type(event) is not ev.RunStarted)
            self._waiting.append((due, event))

    def take(self, now: float) -> list[Event]:
        """Those that are due."""
        events = []
        while self._waiting and self._waiting[0][0] <= now:
            events.append(self._waiting.popleft()[1])
        return events

    def wait(self, now: float) -> float:
        """The seconds after which `take` has something."""
        left = self._waiting[0][0] - now if self._waiting else 0
        return max(left, _TICK) if left > 0 else 0

    def restarted(self) -> "Pace":
        return Pace(self._speed, self._max_pause)
