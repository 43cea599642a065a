"""Cutting a response or a socket short: when its reader has stalled, or its caller's login has ended."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from starlette.types import Scope

from runwire.server.callers import CALLER

STALLED_SWEEPS = 8  # a reader that takes nothing for four heartbeats is dropped, and can resume from its cursor
_LAST_WORDS_SECONDS = 1


class Deadline:
    """Its `async with` raises `TimeoutError` once it is cut."""

    __slots__ = ("_expiry", "_timeout", "has_expired")

    def __init__(self) -> None:
        self.has_expired = False
        self._timeout = asyncio.timeout(None)
        self._expiry: asyncio.TimerHandle | None = None

    async def __aenter__(self) -> None:
        await self._timeout.__aenter__()

    async def __aexit__(self, *raised: Any) -> None:
        if self._expiry:
            self._expiry.cancel()
        await self._timeout.__aexit__(*raised)

    def cut(self) -> None:
        if not self._timeout.expired():
            self._timeout.reschedule(0)

    def cut_at_expiry(self, scope: Scope, fall_silent: Callable[[], None]) -> None:
        """At once if the login has ended. `fall_silent` stops what is written without the task that is cut."""

        def expire() -> None:
            self.has_expired = True
            self.cut()
            fall_silent()

        if (expires_at := scope[CALLER].expires_at) is None:
            return
        if (seconds := expires_at - time.time()) > 0:
            self._expiry = asyncio.get_running_loop().call_later(seconds, expire)
        else:
            expire()


async def say_last(words: Awaitable[None]) -> bool:
    """Whether the reader took them in time."""
    with suppress(TimeoutError, OSError):
        async with asyncio.timeout(_LAST_WORDS_SECONDS):
            await words
            return True
    return False
