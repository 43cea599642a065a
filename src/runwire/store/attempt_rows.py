"""What both stores keep of an attempt. It is figures and names, and nothing that was said."""

from typing import Any

from runwire.model.attempts import Attempt
from runwire.model.codes import known
from runwire.model.events import Usage

# Those that its own run fills. An attempt has a row from its start, since it may be given feedback before it ends.
COLUMNS = (
    "time, duration, status, error, fell_back, retries, first_token, speed, input, cached, output, "
    "tool_calls, tool_successes, tool_failures"
)
STATUSES = ("complete", "failed", "cancelled", "interrupted", "running")  # a row has the index
UPDATES = ", ".join(f"{name} = excluded.{name}" for name in COLUMNS.split(", "))


def figures_of(a: Attempt) -> tuple[Any, ...]:
    """The values of `COLUMNS`."""
    usage = a.usage or Usage()
    input, cached, output = map(_count, (usage.input, usage.cached, usage.output))
    duration = None if a.ended_at is None else max(a.ended_at - a.started_at, 0)
    error = known(a.error) if a.status == "failed" else None
    course = a.started_at, duration, STATUSES.index(a.status), error, int(a.fell_back), a.retries
    speeds = _rounded(a.time_to_first_token), _rounded(a.tokens_per_second)
    tools = a.tool_calls, a.tool_successes, a.tool_failures
    return *course, *speeds, input, min(cached or 0, input or 0), output, *tools


def _count(tokens: int | None) -> float | None:
    """A backend may claim anything."""
    return float(tokens) if tokens is not None and 0 <= tokens < 2**53 else None


def _rounded(value: float | None) -> float | None:
    """To three digits, so that a histogram of any number of runs is small."""
    return None if value is None else float(f"{value:.3g}")
