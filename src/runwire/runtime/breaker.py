"""A backend's circuit breaker: after several failures in a row, runs go straight to their fallback for a while."""

from time import monotonic
from typing import Annotated

from msgspec import Meta, Struct

from runwire.backends.settings import Seconds


class BreakerSettings(Struct, frozen=True, forbid_unknown_fields=True):
    failures: Annotated[int, Meta(ge=1)] = 5
    seconds: Seconds = 30


class Breaker:
    def __init__(self, settings: BreakerSettings | None = None) -> None:
        self.settings = settings or BreakerSettings()
        self._failures = 0
        self._rests_until = 0.0

    @property
    def is_open(self) -> bool:
        return self._failures >= self.settings.failures

    @property
    def is_resting(self) -> bool:
        return self.is_open and monotonic() < self._rests_until

    def trying(self) -> None:
        """While it is open, one run in each rest finds out whether the backend is back."""
        if self.is_open and not self.is_resting:
            self._rest()

    def succeeded(self) -> None:
        self._failures = 0

    def failed(self) -> None:
        self._failures += 1
        self._rest()

    def _rest(self) -> None:
        self._rests_until = monotonic() + self.settings.seconds
