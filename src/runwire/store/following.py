"""Taking up an attempt that is under way. Its figures were only in memory, so they are made again from the log."""

from typing import TYPE_CHECKING

from runwire.model import events as ev
from runwire.model.attempts import Attempts
from runwire.model.events import Event
from runwire.store.base import StoreError

if TYPE_CHECKING:
    from runwire.store.log import Log


def begins_in_mid_run(events: list[Event]) -> bool:
    """Whether they end an attempt that they did not begin."""
    marks = (event for event in events if isinstance(event, ev.RunEvent))
    return not isinstance(next(marks, None), ev.RunStarted | None)


async def caught_up(log: "Log", thread_id: str, before: int) -> Attempts:
    """After a crash, a failover or a failed commit. Snapshots stand between runs, so the newest is early enough."""
    attempts = Attempts()
    try:
        marks = await log.store.marks(thread_id)
        after = max((mark.seq for mark in marks if mark.seq < before), default=0)
        async for events in log.pages(thread_id, after, pointers=True):
            attempts.feed(event for event in events if event.seq < before)
    except StoreError as error:
        if not error.is_damage:  # which must not stop the commits of other threads
            raise
    return attempts
