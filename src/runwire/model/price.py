"""What a backend's tokens cost."""

from typing import Annotated

from msgspec import Meta, Struct

from runwire.model.events import Usage

Rate = Annotated[float, Meta(ge=0, le=10**9)]


class Price(Struct, frozen=True, forbid_unknown_fields=True):
    """For a million tokens, in any one currency."""

    input: Rate
    output: Rate
    cached: Rate | None = None  # by default, as other input

    def of(self, usage: Usage) -> float:
        cached = usage.cached or 0
        read = max((usage.input or 0) - cached, 0) * self.input
        reread = cached * (self.input if self.cached is None else self.cached)
        return (read + reread + (usage.output or 0) * self.output) / 1e6
