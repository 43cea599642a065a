"""Work on a large request or a long thread, done on a worker thread so that the event loop goes on turning.

It helps only where the work is Python, or short calls into C: one long call holds the loop from any thread.
"""

import asyncio
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from typing import TypeVar

from runwire.model import sizes

T = TypeVar("T")

HEAVY = 256 << 10  # bytes of JSON. Whatever is done with less takes a few tens of milliseconds at most
# The loop asks for the GIL anew for each connection that has something for it, and by default waits 5 ms each time.
_SWITCH_SECONDS = 0.0001

_WORKERS = ThreadPoolExecutor(4, "runwire-aside")
_load = ContextVar("load", default=0)


def take_on(size: int) -> None:
    """This task has that many more bytes in hand, and so have those that it starts from now on."""
    _load.set(_load.get() + size)


def is_laden() -> bool:
    return _load.get() >= HEAVY


async def aside(work: Callable[[], T]) -> T:
    """With a light load it is done on the spot. It must change nothing that another task uses meanwhile."""
    if not is_laden():
        return work()
    future = asyncio.get_running_loop().run_in_executor(_WORKERS, copy_context().run, _giving_way, work)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:  # the caller's cleaning up must not meet the work halfway
        await asyncio.gather(future, return_exceptions=True)
        raise


class _QuickSwitches:
    """The interval is the whole process's, so it is put back when the last worker is done."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._workers = 0
        self._usual = 0.0

    def __enter__(self) -> None:
        with self._lock:
            if not self._workers:
                self._usual = sys.getswitchinterval()
                sys.setswitchinterval(_SWITCH_SECONDS)
            self._workers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._workers -= 1
            if not self._workers:
                sys.setswitchinterval(self._usual)


_QUICK_SWITCHES = _QuickSwitches()


def _giving_way(work: Callable[[], T]) -> T:
    sizes.in_pieces.set(True)
    with _QUICK_SWITCHES:
        return work()
