"""A reader that holds each event back until its time has come again."""

import asyncio
from math import inf
from time import monotonic

from runwire.model.events import Event
from runwire.model.pace import Pace
from runwire.runtime.sight import Follower, Sight
from runwire.runtime.thread import Encodings, Push


class PacedFollower(Follower):
    """It holds one page. In a pause it waits among the thread's readers, so that whatever ends them ends it too."""

    __slots__ = ("_given", "_hurries", "_pace")

    def __init__(
        self, sight: Sight, after: int, pace: Pace, *, last: int | None, run: str | None = None, stay: bool = False
    ) -> None:
        super().__init__(sight, after, last=last, run=run, stay=stay)
        self._pace = pace
        self._given = after  # `cursor` is up to a page further
        self._hurries = False

    async def next(self, push: Push | None = None) -> list[Event] | None:
        if self._pace and not self._hurries and self._may_give_page() and (seconds := self._pace.wait(monotonic())):
            await self._pause(seconds)
        if self._pace and not self._may_give_page():
            self._drop_page()
        if not self._pace:
            if not (events := await super().next()):
                return events
            self._pace.add(events, monotonic())
        events = self._pace.take(inf if self._hurries else monotonic())
        self._given = next((event.seq for event in reversed(events) if event.seq), self._given)
        return events

    def offer(self, events: list[Event], encodings: Encodings, quiet: bool) -> bool:
        """In a pause it has no use for a commit, which it will read from the log."""
        if not self._pace:
            return super().offer(events, encodings, quiet)
        if not quiet:
            self.wake([])
        return quiet

    def stop(self, *, at_once: bool = True) -> None:
        """At shutdown the rest goes out unpaced, since an early end would pass for the end of the log."""
        self._hurries = True
        if at_once:
            self._drop_page()
        super().stop(at_once=at_once)

    def _may_give_page(self) -> bool:
        """Who may see what can have changed since it was read."""
        return self._revision == self._thread.revision and not self._thread.erased

    def _drop_page(self) -> None:
        self._pace, self.cursor = self._pace.restarted(), self._given

    async def _pause(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        self._woken, timer = loop.create_future(), loop.call_later(seconds, self.nudge)
        self._thread.waiting[self] = None
        try:
            await self._woken
        finally:
            timer.cancel()
            self.nudge()
