"""Adding up the attempts' rows. The database does it, so that neither memory nor the GIL is held for each run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from runwire.store.base import Figures, Series

Row = tuple[float, ...]
Place = tuple[float, int, str, int]  # in a list: the rank, the time, the thread and the attempt

LAST = 2**62


@dataclass(frozen=True)
class Measure:
    """Two aggregates in SQL: a sum, and the count that it is divided by."""

    y: str
    n: str


@dataclass(frozen=True)
class Rows:
    """The attempts of one series that began in a span of time, and have ended."""

    source: Figures
    series: Series
    since: int
    until: int
    tenants: list[str | None] | None  # None is all of them
    longest: int | None = None  # threads that have more of them are left out

    async def span(self) -> tuple[int, int] | None:
        [(first, last)] = await self._fetch("SELECT min(time), max(time) FROM attempts WHERE {}")
        return None if first is None else (first, last)

    async def counts(self, column: str, step: int | None = None) -> list[Any]:
        """How often each value came, in rising order; with `step`, after the start of each period."""
        keys = f"{_period(step)}, {column}" if step else column
        query = f"SELECT {keys}, count(*) FROM attempts WHERE {{}} AND {column} IS NOT NULL"
        return await self._fetch(f"{query} GROUP BY {keys} ORDER BY {keys}")

    async def threads(self) -> int:
        [(count,)] = await self._fetch("SELECT count(*) FROM (SELECT 1 FROM attempts WHERE {} GROUP BY thread) AS t")
        return int(count)

    async def sums(self, measures: Sequence[Measure], *, step: int | None = None, lot: int = 1) -> dict[int, list[Row]]:
        """Each measure's n and y are taken for each thread, and then n, y, n n, n y and y y are added up.

        They come by the start of each period, which is 0 if there is no `step`; one with no attempt is left out.
        A store may take up to `lot` threads as one, if that is quicker.
        """
        parts = {sql: f"c{at}" for at, sql in enumerate(dict.fromkeys(s for m in measures for s in (m.n, m.y)))}
        wanted = [_products(parts[measure.n], parts[measure.y]) for measure in measures]
        products = list(dict.fromkeys(product for each in wanted for product in each))
        inner = ", ".join(f"{sql} AS {name}" for sql, name in parts.items())
        outer = ", ".join(f"sum({product})" for product in products)
        table, key = self.source.in_lots(lot)
        threads = f"SELECT {_period(step)} AS period, {inner} FROM {table} WHERE {{}} GROUP BY {key}"
        if step:
            query = f"SELECT period, {outer} FROM ({threads}, period) AS t GROUP BY period ORDER BY period"
        else:
            query = f"SELECT 0, {outer} FROM ({threads}) AS t"
        found = {}
        for period, *values in await self._fetch(query):
            sums = {product: float(value or 0) for product, value in zip(products, values, strict=True)}
            found[period] = [tuple(sums[product] for product in each) for each in wanted]
        return found

    async def page(
        self, columns: Iterable[str], test: str, rank: str, limit: int, after: Place | None, error: str | None
    ) -> list[Any]:
        """Highest rank first, and then the newest. A row is its place, its run's id, its owner and the columns."""
        place = f"CAST({rank} AS DOUBLE PRECISION), time, thread_id, seq"
        later, coded = f"AND ({place}) < (?, ?, ?, ?)" if after else "", "" if error is None else "AND error = ?"
        query = f"""SELECT {place}, run_id, secret, owner, {", ".join(columns)} FROM named_attempts
            WHERE {{}} AND ({test}) {later} {coded} ORDER BY 1 DESC, 2 DESC, 3 DESC, 4 DESC LIMIT ?"""
        rows = await self._fetch(query, *after or (), *[error] if coded else [], limit)
        return [(tuple(row[:4]), self.source.run_id(*row[4:6]), *row[6:]) for row in rows]

    async def _fetch(self, query: str, *more: Any) -> list[Any]:
        tests = "series = ? AND duration IS NOT NULL AND time >= ? AND time < ?"
        values: list[Any] = [self.series.key, self.since, self.until]
        if self.tenants is not None:
            test, given = self.source.of_tenants(self.tenants)
            tests, values = f"{tests} AND {test}", values + given
        if self.longest is not None:
            longer = f"SELECT thread FROM attempts WHERE {tests} GROUP BY thread HAVING count(*) > {self.longest:d}"
            tests, values = f"{tests} AND thread NOT IN ({longer})", values * 2
        return await self.source.fetch(query.format(tests), [*values, *more])


def _products(n: str, y: str) -> tuple[str, ...]:
    return n, y, f"{n} * {n}", f"{n} * {y}", f"{y} * {y}"


def _period(step: int | None) -> str:
    return f"time / {step:d} * {step:d}" if step else "0"
