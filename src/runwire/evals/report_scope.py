"""Which attempts a report is of."""

from collections.abc import Callable
from dataclasses import dataclass

from runwire.model.errors import Problem
from runwire.model.price import Price
from runwire.store.base import Figures
from runwire.store.figures import LAST, Rows


@dataclass(frozen=True)
class Scope:
    """What is None may be anything. Times are Unix ms, of an attempt's start, and `until` is left out."""

    agent: str | None = None
    backend: str | None = None
    since: int | None = None
    until: int | None = None
    tenants: list[str | None] | None = None
    price_of: Callable[[str, str], Price | None] = lambda agent, backend: None

    def __post_init__(self) -> None:
        if self.since is not None and self.until is not None and self.since >= self.until:
            raise Problem(400, "invalid_query", "`since` must be earlier than `until`.")

    async def rows(self, source: Figures) -> list[Rows]:
        """By agent and backend."""
        times = self.since or 0, LAST if self.until is None else self.until
        return [
            Rows(source, series, *times, self.tenants)
            for series in sorted(await source.series(), key=lambda series: (series.agent, series.backend))
            if self.agent in (None, series.agent) and self.backend in (None, series.backend)
        ]

    def price(self, rows: Rows) -> Price | None:
        return self.price_of(rows.series.agent, rows.series.backend)
