"""The results as text, for a terminal or a CI log."""

from collections.abc import Iterator

from runwire.evals.results import Results, Summary
from runwire.evals.statistics import Interval
from runwire.model.cells import terminal_cell

HEADINGS = ("Backend", "Passed", "Rate (95%)", "Errors", "Time", "First token", "Tokens in/out", "Cost", "Verdict")
_MOST_LISTED = 10
_LONGEST_LINE = 200


def figures(summary: Summary, *, is_baseline: bool) -> list[str]:
    """One for each of `HEADINGS`."""
    rate, usage = summary.pass_rate, summary.usage
    return [
        summary.name,
        f"{summary.passed}/{summary.trials - summary.unchecked}" if rate else "-",
        f"{_percent(rate.value)} ({_percent(rate.low or 0)} to {_percent(rate.high or 1)})" if rate else "-",
        str(summary.errors),
        _median(summary.seconds),
        _median(summary.first_token_seconds),
        "/".join("-" if count is None else f"{count:,}" for count in (usage.input, usage.output)) if usage else "-",
        "-" if summary.cost is None else money(summary.cost),
        "down" if summary.is_down else "baseline" if is_baseline else summary.verdict or "-",
    ]


def rows_of(results: Results) -> list[list[str]]:
    return [figures(each, is_baseline=len(results.backends) > 1 and not n) for n, each in enumerate(results.backends)]


def remarks(results: Results) -> Iterator[str]:
    for each in results.backends:
        if each.evidence and each.verdict != "worse":
            yield f"{each.name} against {results.backends[0].name}: {each.verdict}. {each.evidence}"
        if noted := sum(bool(trial.notes) for row in results.cases for trial in row.trials[each.name]):
            first = next(note for row in results.cases for trial in row.trials[each.name] for note in trial.notes)
            yield f"{each.name}: a note on {noted} of its answers, such as: {first}"
    if unchecked := sum(any(t.outcome == "unchecked" for ts in r.trials.values() for t in ts) for r in results.cases):
        yield f"{unchecked} of {len(results.cases)} cases have no check."


def money(amount: float) -> str:
    return f"{amount:,.2f}" if amount >= 1 else f"{amount:.6f}".rstrip("0").rstrip(".")


def table(results: Results) -> str:
    rows = [list(HEADINGS), *([terminal_cell(cell) for cell in row] for row in rows_of(results))]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    grid = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    ending = [f"FAILED: {reason}" for reason in results.reasons] or ["PASSED"]
    parts = (_lines(list(_faults(results))), grid, _lines(list(remarks(results))), list(map(terminal_cell, ending)))
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def _faults(results: Results) -> Iterator[str]:
    """Those of the cases on which the backends differ come first."""
    faults = [
        f"{row.id} on {name}: {trial.outcome}: {trial.fault}"
        for row in sorted(results.cases, key=lambda row: not row.differs)
        for name, trials in row.trials.items()
        if (trial := next((each for each in trials if not each.is_fine), None))
    ]
    yield from faults[:_MOST_LISTED]
    if len(faults) > _MOST_LISTED:
        yield f"and {len(faults) - _MOST_LISTED} more, which --html and --json have."


def _lines(lines: list[str]) -> list[str]:
    return [terminal_cell(line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}...") for line in lines]


def _percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def _median(seconds: Interval | None) -> str:
    return f"{seconds.value:.2f} s" if seconds else "-"
