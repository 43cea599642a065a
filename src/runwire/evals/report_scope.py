"""Which attempts a report is of."""

from collections.abc import Callable
from dataclasses import dataclass

from runwire.model.errors import Problem
from runwire.model.moments import moment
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


def times_of(since: str | None, until: str | None) -> tuple[int | None, int | None]:
    try:
        first, last = (None if text is None else moment(text) for text in (since, until))
    except ValueError as error:
        raise Problem(400, "invalid_query", str(error)) from None
    if first and last and first >= last:
        raise Problem(400, "invalid_query", "`since` must be earlier than `until`.")
    return first, last
