"""Erasing threads: one, all of a user's, or those that have passed their age."""

import asyncio
import logging
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from runwire.model.events import now_ms
from runwire.runtime.thread import Thread
from runwire.store.base import DAY, Filter, StoreError

if TYPE_CHECKING:
    from runwire.runtime.runtime import Runtime

_AT_A_TIME = 64  # every erasure empties the journal and SQLite's write-ahead log, so threads go together


async def erase(runtime: "Runtime", threads: list[Thread], *, quiet_since: int | None = None) -> int:
    """Returns how many went. With `quiet_since`, one that has had a run since is spared."""

    async def is_due(thread: Thread) -> bool:
        if quiet_since is None:
            return True
        return (
            not thread.run and (head := await runtime.log.head(thread.id)) is not None and head.updated_at < quiet_since
        )

    async def locked() -> int:
        async with AsyncExitStack() as locks:
            for thread in sorted(threads, key=lambda thread: thread.id):
                await locks.enter_async_context(thread.lock)
            due = [thread for thread in threads if not thread.erased and await is_due(thread)]
            await _erase(runtime, due)
            return len(due)

    return await asyncio.shield(locked())


async def erase_all(runtime: "Runtime", wanted: Filter, *, quiet_since: int | None = None) -> int:
    count, place = 0, None if quiet_since is None else (quiet_since, "")
    while heads := await runtime.log.heads(_AT_A_TIME, place, wanted):
        count += await erase(runtime, [await runtime.loaded(head.id) for head in heads], quiet_since=quiet_since)
        place = None if quiet_since is None else (heads[-1].updated_at, heads[-1].id)
    return count


async def keep_for(runtime: "Runtime", days: float) -> None:
    """For the life of a server."""
    while True:
        try:
            await erase_all(runtime, Filter(), quiet_since=now_ms() - int(days * DAY))
        except Exception as error:  # retention must not end with one fault
            logging.getLogger("runwire").error("Old threads cannot be erased: %r", error)
        await asyncio.sleep(min(600, days * DAY / 1000 / 4))


async def _erase(runtime: "Runtime", threads: list[Thread]) -> None:
    active = [thread.run for thread in threads if thread.run]
    for run in active:
        run.stop()
    for run in active:
        await run.ended.wait()
    for thread in threads:
        thread.erased = True  # first, so that no reader takes the missing events for damage
    try:
        await runtime.log.erase([thread.id for thread in threads])
    except StoreError:
        for thread in threads:
            thread.erased = False
        raise
    for thread in threads:
        thread.sharing = None
        for reader in list(thread.waiting):
            reader.stop()
