"""How each backend of each agent has done, with intervals. It reads the attempts' rows, and never an event."""

import asyncio
from dataclasses import replace
from itertools import groupby
from operator import itemgetter

from msgspec import Struct

from runwire.evals.report_figures import FIGURES, Definition, FigureName
from runwire.evals.report_scope import Scope
from runwire.evals.report_verdict import ENOUGH_THREADS, LONG_THREAD, Comparison, Evidence, Sample, comparisons
from runwire.evals.statistics import CONFIDENCE, Histogram, Mean, Quantile, Share, Sums
from runwire.model.price import Price
from runwire.store.base import DAY, Store
from runwire.store.figures import Row, Rows

_MINUTE, _HOUR = 60_000, 3_600_000
_STEPS = (_MINUTE, 5 * _MINUTE, 15 * _MINUTE, _HOUR, 3 * _HOUR, 6 * _HOUR, 12 * _HOUR, DAY, 2 * DAY, 7 * DAY)
_MOST_PERIODS = 40
_ENOUGH_GROUPS = 5000  # to know a variance by. Threads are independent, and so are lots of them


class Figure(Struct):
    """`value` is null if no run has one, and an end of its interval if too few have."""

    value: float | None
    low: float | None
    high: float | None
    count: int  # of the runs, tool results or scores that it is made of
    total: float | None  # a share's hits, or a mean's sum


class BackendReport(Struct, rename="camel"):
    backend: str
    runs: int
    threads: int
    errors: dict[str, int]  # by code, the most frequent first
    price: Price | None
    figures: dict[FigureName, Figure]


class AgentReport(Struct):
    agent: str
    backends: list[BackendReport]  # the busiest first
    comparisons: list[Comparison]


class Report(Struct):
    since: int | None
    until: int | None
    confidence: float
    agents: list[AgentReport]


class Point(Figure):
    time: int  # at which its period begins


class Line(Struct):
    agent: str
    backend: str
    points: list[Point]  # for the periods in which it had runs


class Course(Struct):
    since: int | None
    until: int | None
    step: int  # a period's length, in ms
    lines: list[Line]


async def report(store: Store, scope: Scope) -> Report:
    agents = []
    async with store.figures() as source:
        for agent, series in groupby(await scope.rows(source), lambda rows: rows.series.agent):
            found = [(rows, evidence) for rows in series if (evidence := await _evidence(scope, rows)).threads]
            found.sort(key=lambda each: -_sums(each[1].samples["runs"]).n)
            if backends := [await _backend(scope, *each) for each in found]:
                agents.append(AgentReport(agent, backends, await _compared(scope, found)))
    return Report(scope.since, scope.until, CONFIDENCE, agents)


async def course(store: Store, scope: Scope, name: FigureName) -> Course:
    """One figure over time, in at most about 40 periods, which count from 1970 in UTC."""

    def points(periods: dict[int, dict[FigureName, Sample]]) -> list[Point]:
        figures = {time: _figure(FIGURES[name], samples.get(name)) for time, samples in periods.items()}
        return [Point(f.value, f.low, f.high, f.count, f.total, time) for time, f in figures.items()]

    async with store.figures() as source:
        spans = [(rows, span) for rows in await scope.rows(source) if (span := await rows.span())]
        ends = [time for _, span in spans for time in span] or [0]
        least = (max(ends) - min(ends)) // _MOST_PERIODS
        step = next((step for step in _STEPS if step > least), (least // _STEPS[-1] + 1) * _STEPS[-1])
        lines = []
        for rows, _ in spans:
            periods = await _samples(rows, scope.price(rows), [name], step)
            lines.append(Line(rows.series.agent, rows.series.backend, await asyncio.to_thread(points, periods)))
    return Course(scope.since, scope.until, step, lines)


async def _evidence(scope: Scope, rows: Rows) -> Evidence:
    threads = await rows.threads()
    periods = await _samples(rows, scope.price(rows), [*FIGURES], lot=threads // _ENOUGH_GROUPS) if threads else {}
    return Evidence(rows.series.backend, threads, periods.get(0, {}))


async def _backend(scope: Scope, rows: Rows, evidence: Evidence) -> BackendReport:
    figures = await asyncio.to_thread(_figures, evidence.samples)
    errors = dict(sorted(await rows.counts("error"), key=itemgetter(1), reverse=True))
    return BackendReport(evidence.backend, figures["runs"].count, evidence.threads, errors, scope.price(rows), figures)


async def _compared(scope: Scope, found: list[tuple[Rows, Evidence]]) -> list[Comparison]:
    """One very long thread, such as a monitor's, can outweigh hundreds of others, and then nothing can be told."""
    whole = [evidence for _, evidence in found]
    if len(whole) > 1 and (few := [at for at, e in enumerate(whole) if e.worth < ENOUGH_THREADS <= e.threads]):
        rest = [await _evidence(scope, replace(rows, longest=LONG_THREAD)) for rows, _ in found]
        if any(rest[at].worth >= ENOUGH_THREADS for at in few):
            return await asyncio.to_thread(comparisons, rest, without_long_threads=True)
    return await asyncio.to_thread(comparisons, whole)


async def _samples(
    rows: Rows, price: Price | None, names: list[FigureName], step: int | None = None, lot: int = 1
) -> dict[int, dict[FigureName, Sample]]:
    """For each period, the figures that have any value."""
    wanted = [FIGURES[name] for name in names]
    columns = {figure.y for figure in wanted if figure.kind == "quantile"}
    histograms = {y: await asyncio.to_thread(_histograms, await rows.counts(y, step)) for y in columns}

    def threshold(figure: Definition) -> float:
        """One for all periods. Where it is beyond a period's values, a thread's runs count as one."""
        values = sorted(histogram.at(figure.quantile) for histogram in histograms.get(figure.y, {}).values())
        return values[len(values) // 2] if values else 0

    def sample(name: FigureName, period: int, row: Row) -> Sample:
        figure, sums = FIGURES[name], Sums(*row)
        if figure.kind == "quantile":
            return Quantile(histograms[figure.y][period], figure.quantile, sums)
        return Mean(sums) if figure.kind == "mean" else Share(sums)

    periods = await rows.sums([figure.measure(price, threshold(figure)) for figure in wanted], step=step, lot=lot)
    return {
        period: {name: sample(name, period, row) for name, row in zip(names, sums, strict=True) if row[0]}
        for period, sums in periods.items()
    }


def _histograms(counts: list[tuple[float, ...]]) -> dict[int, Histogram]:
    periods = groupby(counts, lambda row: int(row[0]) if len(row) == 3 else 0)
    return {period: Histogram(row[-2:] for row in rows) for period, rows in periods}


def _figures(samples: dict[FigureName, Sample]) -> dict[FigureName, Figure]:
    return {name: _figure(figure, samples.get(name)) for name, figure in FIGURES.items()}


def _sums(sample: Sample) -> Sums:
    return sample.below if isinstance(sample, Quantile) else sample.sums


def _figure(figure: Definition, sample: Sample | None) -> Figure:
    if sample is None:
        return Figure(None, None, None, 0, None)
    sums = _sums(sample)
    count = round(sums.n)
    if figure.kind == "count":
        return Figure(count, count, count, count, count)
    interval = sample.interval()
    low = None if interval.low is None else max(interval.low, 0)
    total = {"share": round(sums.y), "mean": sums.y}.get(figure.kind)
    return Figure(interval.value, low, interval.high, count, total)
