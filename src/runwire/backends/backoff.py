import asyncio
import random
from time import monotonic

from runwire.model.errors import RunFailure

_FIRST_PAUSE = 0.25


class Backoff:
    """Growing pauses, within a budget of seconds that starts at the first failure."""

    def __init__(self, budget: float) -> None:
        self._budget = budget
        self._deadline = 0.0
        self._pause = _FIRST_PAUSE

    def allows(self, failure: RunFailure) -> bool:
        self._deadline = self._deadline or monotonic() + self._budget
        return failure.retryable and monotonic() + failure.retry_after < self._deadline

    async def wait(self, failure: RunFailure) -> None:
        """The last pause is cut short, so that the last try is at the budget's end."""
        pause = min(self._pause * random.uniform(0.75, 1), self._deadline - monotonic())
        await asyncio.sleep(max(failure.retry_after, pause))
        self._pause = min(self._pause * 2, max(4, self._budget / 8))
