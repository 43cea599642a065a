"""The results as one HTML page, with the answers side by side. It has no script, and fetches nothing."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from html import escape
from importlib.resources import files

from runwire.evals.results import Results, Row, Summary, Trial
from runwire.evals.scorers import shown_call
from runwire.evals.table import HEADINGS, money, remarks, rows_of
from runwire.model import jsontext

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_MARKS = {True: ("passed", "✓"), False: ("failed", "✗"), None: ("unscored", "?")}
_SCORES = {1: "good feedback", -1: "bad feedback"}


class Html(str):
    """Anything else is text, and is escaped."""


def tag(name: str, *children: object, kind: str = "", style: str = "") -> Html:
    inside = "".join(c if isinstance(c, Html) else escape(str(c)) for c in children if c is not None)
    attributes = "".join(f' {key}="{escape(value)}"' for key, value in (("class", kind), ("style", style)) if value)
    return Html(f"<{name}{attributes}>{inside}</{name}>")


def page(results: Results) -> Iterator[str]:
    rows = sorted(results.cases, key=lambda row: (not row.differs, _is_fine(row)))
    when = datetime.fromtimestamp(results.started_at / 1000, UTC)
    yield (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
    )
    yield tag("title", f"Evaluation of {results.agent}")
    yield tag("style", Html(files(__package__).joinpath("page.css").read_text("utf-8")))
    yield tag(
        "header",
        tag("h1", f"Evaluation of {results.agent} ", _badge("passed" if results.passed else "failed")),
        tag("p", f"{len(rows):,} cases, {when:%Y-%m-%d %H:%M} UTC", kind="quiet"),
        *(tag("p", reason, kind="reason") for reason in results.reasons),
        tag("div", _summary(results), kind="wide"),
        *(tag("p", remark, kind="quiet") for remark in remarks(results)),
    )
    yield _choice("all", f"All ({len(rows):,})", checked=True)
    yield _choice("differing", f"Backends differ ({sum(row.differs for row in rows):,})")
    yield _choice("faulty", f"Not passed ({sum(not _is_fine(row) for row in rows):,})")
    yield "<main>"
    yield from map(_case, rows)
    yield "</main></html>\n"


def _choice(id: str, label: str, *, checked: bool = False) -> str:
    return f'<input type="radio" name="show" id="{id}"{" checked" * checked}><label for="{id}">{label}</label>'


def _summary(results: Results) -> Html:
    def line(summary: Summary, cells: list[str]) -> Html:
        name, passed, rate, *rest, verdict = cells
        tone = {"worse": "failed", "down": "failed", "better": "passed"}.get(verdict, "")
        shown = [passed, tag("div", _bar(summary), rate, kind="rate"), *rest, _badge(verdict, tone)]
        return tag("tr", tag("th", name), *(tag("td", cell) for cell in shown))

    head = tag("tr", *(tag("th", heading) for heading in HEADINGS))
    return tag("table", tag("thead", head), tag("tbody", *map(line, results.backends, rows_of(results))))


def _bar(summary: Summary) -> Html | None:
    if not (rate := summary.pass_rate):
        return None
    span = tag("i", style=f"left:{rate.low or 0:.1%};right:{1 - (rate.high or 1):.1%}")
    return tag("span", span, tag("b", style=f"left:{rate.value:.1%}"), kind="bar")


def _case(row: Row) -> Html:
    said = (tag("pre", tag("b", f"{role}: "), text) for role, text in row.earlier if text)
    earlier = tag("details", tag("summary", f"{len(row.earlier)} earlier message(s)"), *said, kind="earlier")
    answers = [tag("section", tag("h3", name), *map(_trial, trials)) for name, trials in row.trials.items()]
    return tag(
        "article",
        tag("h2", row.id),
        earlier if row.earlier else None,
        tag("pre", row.input, kind="input"),
        tag("div", _reference(row), *answers, kind="answers"),
        kind=_joined(" ", ["differing" * row.differs, "faulty" * (not _is_fine(row))]),
    )


def _reference(row: Row) -> Html | None:
    source = row.source
    if not (row.reference or source):
        return None
    facts = _joined(" · ", [source.backend, source.status, _SCORES.get(source.score or 0)]) if source else None
    return tag(
        "section",
        tag("h3", "Stored answer" if source else "Reference"),
        tag("p", facts, kind="facts") if facts else None,
        tag("pre", row.reference),
        tag("p", source.comment, kind="note") if source and source.comment else None,
        kind="reference",
    )


def _trial(trial: Trial) -> Html:
    facts = [
        None if trial.seconds is None else f"{trial.seconds:.2f} s",
        f"{trial.usage.output:,} tokens" if trial.usage and trial.usage.output else None,
        None if trial.cost is None else f"cost\N{NO-BREAK SPACE}{money(trial.cost)}",
    ]
    calls = (
        tag(
            "details",
            tag("summary", shown_call(c.name, c.arguments)),
            tag("pre", jsontext.as_text(c.result) or c.status),
        )
        for c in trial.tool_calls
    )
    checks = (
        tag("li", tag("b", _MARKS[c.passed][1], kind=_MARKS[c.passed][0]), c.name, tag("span", c.detail, kind="quiet"))
        for c in trial.checks
    )
    return tag(
        "div",
        tag("p", _badge(trial.outcome), _joined(" · ", facts), kind="facts"),
        *calls,
        tag("pre", trial.text),
        tag("p", trial.fault, kind="reason") if trial.error else None,
        *(tag("p", note, kind="note") for note in trial.notes),
        tag("ul", *checks),
        kind="trial",
    )


def _badge(word: str, tone: str | None = None) -> Html:
    return tag("span", word, kind=f"badge {word if tone is None else tone}")


def _is_fine(row: Row) -> bool:
    return all(trial.is_fine for trials in row.trials.values() for trial in trials)


def _joined(separator: str, parts: Iterable[str | None]) -> str:
    return separator.join(filter(None, parts))
