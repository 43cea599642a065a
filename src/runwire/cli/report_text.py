"""The report and its runs, as tables for a terminal and as CSV."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import click
import msgspec

from runwire.evals.report import AgentReport, BackendReport, Figure, Report
from runwire.evals.report_figures import FIGURES, FigureName
from runwire.evals.report_runs import ReportedRun
from runwire.evals.report_verdict import shown
from runwire.model.cells import csv_line, terminal_cell

_NONE = "-"
_COLOURS = {"worse": "red", "better": "green", "mixed": "yellow"}
_RUN_HEADINGS = "started (UTC)|thread|run|agent|backend|status|first token|tokens/s|in|out|cost|notes"


def report_table(report: Report) -> Iterator[str]:
    if not report.agents:
        yield "No run has ended in that time." if report.since or report.until else "No run has ended yet."
        return
    for agent in report.agents:
        yield from _aligned(list(_agent_rows(agent)))
        yield ""
        for compared in agent.comparisons:
            yield click.style(compared.summary, fg=_COLOURS.get(compared.verdict), bold=True)
        yield from [""] if agent.comparisons else []
    yield f"In brackets: {report.confidence:.0%} intervals. For the runs behind a figure, add --runs FIGURE."


def _agent_rows(agent: AgentReport) -> Iterator[list[str]]:
    backends = agent.backends
    yield [shown(agent.agent), *(shown(each.backend) for each in backends)]
    for name, figure in FIGURES.items():
        yield [figure.label, *(_cell(name, each) for each in backends)]
        for code in {code: None for each in backends for code in each.errors} if name == "failures" else ():
            yield [f"  {terminal_cell(code)}", *(f"{each.errors.get(code, 0):,}" for each in backends)]
    yield ["cost in all", *(_total(each) for each in backends)]


def _cell(name: FigureName, backend: BackendReport) -> str:
    figure, kind = backend.figures[name], FIGURES[name].kind
    if kind == "count":
        return f"{backend.runs:,} in {backend.threads:,} thread{'s' * (backend.threads != 1)}"
    if figure.value is None:
        return "no price" if name == "cost" and backend.price is None else _NONE
    value, low, high = (_amount(name, each) for each in (figure.value, figure.low, figure.high))
    interval = "too few" if figure.low is None and figure.high is None else f"{low} to {high}"
    return f"{value} ({interval}){_basis(figure, kind, backend.runs)}"


def _basis(figure: Figure, kind: str, runs: int) -> str:
    if kind == "share":
        return f"  {figure.total:,} of {figure.count:,}" if figure.count != runs else f"  {figure.total:,}"
    return f"  in {figure.count:,}" if figure.count != runs else ""


def _total(backend: BackendReport) -> str:
    cost = backend.figures["cost"]
    if cost.total is None:
        return _NONE
    unknown = backend.runs - cost.count
    return _number(cost.total) + (f", and {unknown:,} unknown" if unknown else "")


def _amount(name: FigureName, value: float | None) -> str:
    if value is None:
        return "?"
    if FIGURES[name].kind == "share":
        return f"{_number(100 * value, 2 if value < 0.1 else 3)}%"
    return f"{_number(value)} ms" if name.startswith("firstToken") else _number(value)


def _number(value: float, digits: int = 3) -> str:
    places = max(digits - 1 - math.floor(math.log10(value)), 0) if value > 0 else 0
    written = f"{value:,.{min(places, 9)}f}"
    return written.rstrip("0").rstrip(".") if "." in written else written


def report_csv(report: Report) -> Iterator[str]:
    """A row for each figure of each backend, and one for each code of its failures."""
    yield "agent,backend,figure,value,low,high,count,total,worseThan,betterThan"
    for agent in report.agents:
        for each in agent.backends:
            for name, figure in each.figures.items():
                cells = [*msgspec.structs.astuple(figure), *_standing(agent, each.backend, name)]
                yield csv_line([agent.agent, each.backend, name, *cells])
            for code, count in each.errors.items():
                among = each.figures["failures"].count
                cells = [count / among, None, None, among, count, None, None]
                yield csv_line([agent.agent, each.backend, f"failures:{code}", *cells])


def _standing(agent: AgentReport, backend: str, name: FigureName) -> list[str | None]:
    """The backends that it is worse than in this figure, and those that it is better than."""
    pairs = [(c.backend, c.baseline) for c in agent.comparisons if name in c.worse]
    pairs += [(c.baseline, c.backend) for c in agent.comparisons if name in c.better]
    return [
        " ".join(better for worse, better in pairs if worse == backend) or None,
        " ".join(worse for worse, better in pairs if better == backend) or None,
    ]


def runs_table(runs: list[ReportedRun]) -> Iterator[str]:
    yield from _aligned([_RUN_HEADINGS.split("|"), *map(_run_row, runs)]) if runs else ["There is no such run."]


def _run_row(run: ReportedRun) -> list[str]:
    started = f"{datetime.fromtimestamp(run.started_at / 1000, UTC):%Y-%m-%d %H:%M:%S}"
    names = map(shown, (run.thread_id, run.run_id or "", run.agent, run.backend, run.error or run.status))
    first_token = _NONE if run.first_token is None else _amount("firstToken", run.first_token)
    amounts = run.tokens_per_second, run.input_tokens, run.output_tokens, run.cost
    counts = {"retries": run.retries, "tool failures": run.tool_failures}
    counts |= {"good feedback": run.good_feedback, "bad feedback": run.bad_feedback}
    notes = ["fell back"] * run.fell_back + [f"{what}: {count}" for what, count in counts.items() if count]
    return [started, *names, first_token, *(_NONE if n is None else _number(n) for n in amounts), ", ".join(notes)]


def runs_csv(runs: list[ReportedRun]) -> Iterator[str]:
    names = [name for name in ReportedRun.__struct_encode_fields__ if name != "owner"]
    yield ",".join([*names, "tenant", "user"])
    for run in runs:
        row: dict[str, Any] = msgspec.to_builtins(run) | {"fellBack": int(run.fell_back)}
        yield csv_line([*(row[name] for name in names), run.owner.tenant, run.owner.user])


def _aligned(rows: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for at, row in enumerate(rows):
        line = "   ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        yield line if at else click.style(line, bold=True)
