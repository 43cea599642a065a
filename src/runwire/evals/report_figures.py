"""The report's figures: how each is made of the attempts' rows, and which runs stand behind it."""

from dataclasses import dataclass
from typing import Literal

from runwire.model.events import Usage
from runwire.model.price import Price
from runwire.store.attempt_rows import STATUSES
from runwire.store.figures import Measure

FigureName = Literal[
    "runs",
    "failures",
    "fallbacks",
    "retries",
    "cancellations",
    "toolFailures",
    "feedback",
    "firstToken",
    "firstTokenP95",
    "tokensPerSecond",
    "inputTokens",
    "outputTokens",
    "cost",
]


@dataclass(frozen=True)
class Definition:
    label: str
    kind: Literal["count", "share", "quantile", "mean"]
    y: str  # SQL for an attempt's value, which is NULL if unknown; for a share of the attempts, a condition
    n: str = ""  # for a share of something else, how many of those an attempt has
    among: str = ""  # for a share of only some attempts, their condition
    quantile: float = 0.5
    worse: Literal[-1, 0, 1] = 0  # 1 if more is worse; 0 if it has no part in a verdict
    least_gap: float = 0  # that a verdict takes for a difference
    runs: tuple[str, str] | None = None  # which attempts to list, and their rank, if not the usual

    def measure(self, price: Price | None, threshold: float = 0) -> Measure:
        """A quantile's is the share of values up to the threshold."""
        y = self.y.format(cost=cost_in_sql(price))
        if self.kind == "quantile":
            return Measure(_count(f"{y} <= {threshold!r}"), f"count({y})")
        if self.kind == "mean":
            return Measure(f"sum({y})", f"count({y})")
        return Measure(f"sum({y})", f"sum({self.n})") if self.n else Measure(_count(y), _count(self.among))

    def listing(self, price: Price | None) -> tuple[str, str]:
        """A share's hits, the newest first; or else the attempts that have a value, the worst first."""
        y = self.y.format(cost=cost_in_sql(price))
        if self.kind in ("count", "share"):
            return self.runs or (f"{y} > 0" if self.n else y or "TRUE", "0")
        return f"{y} IS NOT NULL", f"0 - {y}" if self.worse < 0 else y


def cost_in_sql(price: Price | None) -> str:
    """A price is linear, so its rates are what it makes of one token of each kind."""
    if price is None:
        return "CAST(NULL AS DOUBLE PRECISION)"
    input, cached, output = (price.of(one) for one in (Usage(1), Usage(1, cached=1), Usage(output=1)))
    return f"((input - cached) * {input!r} + cached * {cached!r} + output * {output!r})"


def _count(condition: str) -> str:
    return f"count(*) FILTER (WHERE {condition})" if condition else "count(*)"


TOOL_FAILURES = "tool_failures + late_failures"
_TOOL_RESULTS = f"{TOOL_FAILURES} + tool_successes + late_successes"
_RATED = "liked + disliked"
# A run that was cut short in one way had no chance of another. If it counted, one fault would make the rest look rare.
_NOT_FAILED, _NOT_CANCELLED = "error IS NULL", f"status != {STATUSES.index('cancelled')}"
_RETRIED_OR_WHOLE = f"retries > 0 OR {_NOT_FAILED} AND {_NOT_CANCELLED}"
_A_COMMIT = 30  # ms, by which an event's time may be late

FIGURES: dict[FigureName, Definition] = {
    "runs": Definition("runs", "count", ""),
    "failures": Definition("failures", "share", f"NOT {_NOT_FAILED}", among=_NOT_CANCELLED, worse=1),
    "fallbacks": Definition("fallbacks", "share", "fell_back > 0", among=_NOT_CANCELLED),
    "retries": Definition("retries", "share", "retries > 0", among=_RETRIED_OR_WHOLE, worse=1),
    "cancellations": Definition("cancellations", "share", f"NOT {_NOT_CANCELLED}", among=_NOT_FAILED, worse=1),
    "toolFailures": Definition("tool failures", "share", TOOL_FAILURES, _TOOL_RESULTS, worse=1),
    "feedback": Definition("good feedback", "share", "liked", _RATED, worse=-1, runs=(f"{_RATED} > 0", "disliked")),
    "firstToken": Definition("time to first token", "quantile", "first_token", worse=1, least_gap=_A_COMMIT),
    "firstTokenP95": Definition(
        "time to first token (p95)", "quantile", "first_token", quantile=0.95, worse=1, least_gap=_A_COMMIT
    ),
    "tokensPerSecond": Definition("tokens a second", "quantile", "speed", worse=-1),
    "inputTokens": Definition("input tokens a run", "mean", "input"),
    "outputTokens": Definition("output tokens a run", "mean", "output"),
    "cost": Definition("cost a run", "mean", "{cost}"),
}
