"""Waiting for a store's thread with the event loop held, where that is quicker than letting it turn."""

import asyncio
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

from runwire.store.base import Commit

T = TypeVar("T")

_BYTES_A_SECOND = 10e6
_MOST = 0.020  # seconds


def patience_for(commit: Commit) -> float:
    """A large commit means a busy loop, whose turns are long.

    Learning of the result a few turns later would cost the readers more than the commit does.
    """
    seconds = min(len(commit.journal[1]) / _BYTES_A_SECOND, _MOST) if commit.journal else 0
    return seconds if seconds > 0.001 else 0


async def result_of(future: Future[T], patience: float) -> T:
    """The event loop itself waits that long, before it goes on with other work."""
    if patience:
        with suppress(TimeoutError):
            return future.result(patience)
    return await asyncio.wrap_future(future)
