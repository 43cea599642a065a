"""Erasing threads: one, all of a user's, or those that have passed their age."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import TYPE_CHECKING

from runwire.backends.capture.folder import forget, sweep
from runwire.model.events import now_ms
from runwire.runtime.committer import unavailable
from runwire.runtime.thread import Thread
from runwire.runtime.threads import STOP
from runwire.store.base import DAY, Filter, StoreError

if TYPE_CHECKING:
    from runwire.runtime.runtime import Runtime

AT_A_TIME = 64  # every erasure empties the journal and SQLite's write-ahead log, so threads go together
_SWEEP_SECONDS = 30


async def erase(runtime: "Runtime", threads: list[Thread], *, quiet_since: int | None = None) -> int:
    """Returns how many went. With `quiet_since`, one that has had a run since is spared."""

    async def is_due(thread: Thread) -> bool:
        await runtime.threads.claim(thread)
        if thread.erased:
            return False
        if quiet_since is not None:
            head = None if thread.run else await runtime.log.head(thread.id)
            return head is not None and head.updated_at < quiet_since
        if (run := thread.run) and not thread.is_ours:
            await runtime.threads.at_owner(thread, STOP, run.id)
        thread.check_ours()
        return True

    async def locked() -> int:
        async with AsyncExitStack() as locks:
            due = []
            for thread in sorted(threads, key=lambda thread: thread.id):
                locks.callback(runtime.threads.let_go, thread)
                await locks.enter_async_context(thread.lock)
                due += [thread] if await runtime.threads.insisting(partial(is_due, thread)) else []
            await _erase(runtime, due)
            return len(due)

    return await asyncio.shield(locked())


async def erase_all(runtime: "Runtime", wanted: Filter, *, quiet_since: int | None = None) -> int:
    count, place = 0, None if quiet_since is None else (quiet_since, "")
    while heads := await runtime.log.heads(AT_A_TIME, place, wanted):
        count += await erase(runtime, await threads_of(runtime, [head.id for head in heads]), quiet_since=quiet_since)
        place = None if quiet_since is None else (heads[-1].updated_at, heads[-1].id)
    return count


async def threads_of(runtime: "Runtime", thread_ids: Sequence[str]) -> list[Thread]:
    return await asyncio.gather(*map(runtime.threads.get, thread_ids))


async def keep_for(runtime: "Runtime", days: float) -> None:
    """For the life of a server."""
    while True:
        try:
            if not (node := runtime.threads.node) or node.share[1] == 0:  # one node does it for all
                await erase_all(runtime, Filter(), quiet_since=now_ms() - int(days * DAY))
        except Exception as error:  # retention must not end with one fault
            logging.getLogger("runwire").error("Old threads cannot be erased: %r", error)
        await asyncio.sleep(min(600, days * DAY / 1000 / 4))


async def sweep_recordings(runtime: "Runtime") -> None:
    async def is_erased(thread_id: str) -> bool:
        head = await runtime.log.head(thread_id)
        return head is not None and head.status == "erased"

    await sweep(is_erased)


async def keep_sweeping(runtime: "Runtime") -> None:
    """For the life of a server. With no folder of recorded responses it does nothing."""
    while True:
        try:
            await sweep_recordings(runtime)
        except (OSError, StoreError) as error:
            logging.getLogger("runwire").error("Erased threads' recorded responses cannot be looked for: %s", error)
        await asyncio.sleep(_SWEEP_SECONDS)


async def _erase(runtime: "Runtime", threads: list[Thread]) -> None:
    active = [thread.run for thread in threads if thread.run]
    for run in active:
        run.stop()
    for run in active:
        await run.ended.wait()
    if not all(thread.is_ours for thread in threads):
        raise unavailable()
    for thread in threads:
        thread.erased = True  # first, so that no reader takes the missing events for damage
    try:
        await runtime.log.erase([thread.id for thread in threads])
    except StoreError:
        for thread in threads:
            thread.erased = False
        raise
    for thread in threads:
        thread.close_for_good()
        runtime.threads.tell_of_erasure(thread)
    await forget([thread.id for thread in threads])
