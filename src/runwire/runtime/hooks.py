"""Calling the operator's code."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

from runwire.model.errors import RunFailure, failure_from
from runwire.policy.filters import Blocked

T = TypeVar("T")

HOOK_SECONDS = 30


async def guarded(work: Awaitable[T], what: str) -> T:
    """Whatever goes wrong in it fails the run, and only the server's log says what."""
    try:
        async with asyncio.timeout(HOOK_SECONDS):
            return await work
    except (RunFailure, Blocked):
        raise
    except Exception as error:
        failure_from(error, f"An agent's {what}")
        raise RunFailure("hook_failed", f"The agent's {what} failed. The server's log says why.") from None
