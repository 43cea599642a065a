"""The runs behind a figure."""

from msgspec import Struct

from runwire.evals.report_figures import FIGURES, TOOL_FAILURES, FigureName, cost_in_sql
from runwire.evals.report_scope import Scope
from runwire.store.attempt_rows import STATUSES
from runwire.store.base import Person, Store, person_of
from runwire.store.figures import Place

_COLUMNS = (
    *("time", "duration", "status", "error", "fell_back", "retries", "first_token", "speed", "input", "output"),
    *("tool_calls", TOOL_FAILURES, "liked", "disliked"),
)


class ReportedRun(Struct, rename="camel"):
    """A run's attempt on one backend. What is unknown is null."""

    thread_id: str
    run_id: str | None  # None in a damaged thread
    agent: str
    backend: str
    owner: Person
    started_at: int
    duration: int
    status: str
    error: str | None
    fell_back: bool
    retries: int
    first_token: float | None
    tokens_per_second: float | None
    input_tokens: int | None
    output_tokens: int | None
    tool_calls: int
    tool_failures: int
    good_feedback: int
    bad_feedback: int
    cost: float | None


async def runs_behind(
    store: Store, scope: Scope, name: FigureName, limit: int, after: Place | None = None, error: str | None = None
) -> tuple[list[ReportedRun], Place | None]:
    """A page, and the place after which the next begins, if there is one. With `error`, only those with that code."""
    found: list[tuple[Place, ReportedRun]] = []
    async with store.figures() as source:
        for rows in await scope.rows(source):
            price, series = scope.price(rows), rows.series
            listed = FIGURES[name].listing(price)
            page = await rows.page([*_COLUMNS, cost_in_sql(price)], *listed, limit + 1, after, error)
            for place, run_id, owner, *values in page:
                run = ReportedRun(place[2], run_id, series.agent, series.backend, person_of(owner), *values)
                run.status, run.fell_back = STATUSES[int(run.status)], bool(run.fell_back)
                run.input_tokens, run.output_tokens = _whole(run.input_tokens), _whole(run.output_tokens)
                found.append((place, run))
            found = sorted(found, key=lambda each: each[0], reverse=True)[: limit + 1]
    return [run for _, run in found[:limit]], found[limit - 1][0] if len(found) > limit else None


def _whole(count: float | None) -> int | None:
    return None if count is None else int(count)
