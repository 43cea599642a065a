"""Giving other runs the event loop, after work that could not be split."""

import asyncio

_LONG = 0.015  # seconds
_LONGEST_REST = 0.030


async def give_way(worked: float) -> None:
    """A token takes several turns to get through. After long work they get a pause, or each would wait for more."""
    await asyncio.sleep(min(worked / 2, _LONGEST_REST) if worked > _LONG else 0)
