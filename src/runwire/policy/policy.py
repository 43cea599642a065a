"""All that stands between an agent's runs and the log."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from runwire.model.request import Request
from runwire.policy.filters import Filters
from runwire.policy.masks import DEFAULT, Masks


@dataclass(frozen=True)
class Policy:
    masks: Masks = DEFAULT
    input: Filters = field(default_factory=Filters)
    output: Filters = field(default_factory=Filters)
    event_hook: Callable[[dict[str, Any], Request], Awaitable[Any]] | None = None

    @cached_property
    def input_masks(self) -> Masks:
        return self.masks.plus(self.input.patterns)

    @cached_property
    def output_masks(self) -> Masks:
        return self.masks.plus(self.output.patterns)

    @property
    def screens_output(self) -> bool:
        """Whether events must wait for more than masks."""
        return self.output.may_end or self.event_hook is not None
