"""What an evaluation found, and whether that is a pass. Its JSON is these structures."""

from collections import Counter
from typing import Any, Literal

from msgspec import Struct

from runwire.evals.cases import Source
from runwire.evals.scorers import Check
from runwire.evals.statistics import Interval, Quantile, Share, Sums
from runwire.model.events import Error, Usage
from runwire.model.ledger import total_of

Outcome = Literal["passed", "failed", "error", "unscored", "unchecked"]
Verdict = Literal["worse", "better", "not told apart"]


class Call(Struct, rename="camel"):
    name: str
    arguments: Any
    status: str
    result: Any


class Trial(Struct, rename="camel"):
    """One case on one backend, once. `unscored` had a check that could not be made, and `unchecked` had none."""

    outcome: Outcome
    text: str = ""
    tool_calls: list[Call] = []
    checks: list[Check] = []
    notes: list[str] = []
    error: Error | None = None
    seconds: float | None = None
    first_token_seconds: float | None = None
    usage: Usage | None = None
    cost: float | None = None

    @property
    def is_fine(self) -> bool:
        return self.outcome in ("passed", "unchecked")

    @property
    def fault(self) -> str | None:
        """The first reason why it did not pass. A check that could not be made comes before one that failed."""
        if self.error:
            return f"{self.error.code}: {self.error.message}"
        check = min((each for each in self.checks if not each.passed), key=lambda c: c.passed is False, default=None)
        return " ".join([f"{check.name}.", *filter(None, [check.detail]), *self.notes]) if check else None


class Row(Struct, rename="camel"):
    id: str
    input: str
    earlier: list[tuple[str, str]]  # the conversation before it: each message's role and text
    reference: str | None
    source: Source | None
    metadata: Any
    trials: dict[str, list[Trial]]  # by backend, one for each repeat

    def fine(self, backend: str) -> int:
        return sum(trial.is_fine for trial in self.trials[backend])

    @property
    def differs(self) -> bool:
        return len(set(map(self.fine, self.trials))) > 1


class Summary(Struct, rename="camel"):
    name: str
    trials: int
    passed: int
    failed: int
    errors: int
    unscored: int
    unchecked: int
    pass_rate: Interval | None  # of the trials that are not unchecked
    seconds: Interval | None  # the median, like the next, of those without an error
    first_token_seconds: Interval | None
    usage: Usage | None
    cost: float | None  # of those whose cost is known
    is_down: bool = False
    verdict: Verdict | None = None  # against the baseline, which has none
    evidence: str | None = None

    @classmethod
    def of(cls, backend: str, rows: list[Row]) -> "Summary":
        trials = [trial for row in rows for trial in row.trials[backend]]
        counts, answered = Counter(trial.outcome for trial in trials), [trial for trial in trials if not trial.error]
        # Repeats of a case are alike, so they count for less than as many cases.
        scores = ([t.outcome == "passed" for t in row.trials[backend] if t.outcome != "unchecked"] for row in rows)
        sums = Sums.of(filter(None, scores))
        costs = [trial.cost for trial in trials if trial.cost is not None]
        return cls(
            backend,
            len(trials),
            counts["passed"],
            counts["failed"],
            counts["error"],
            counts["unscored"],
            counts["unchecked"],
            Share(sums).interval() if sums.n else None,
            _median([trial.seconds for trial in answered]),
            _median([trial.first_token_seconds for trial in answered]),
            total_of([trial.usage for trial in trials if trial.usage]),
            sum(costs) if costs else None,
        )


class Results(Struct, rename="camel"):
    passed: bool
    reasons: list[str]  # why not
    agent: str
    started_at: int
    backends: list[Summary]  # the baseline first
    cases: list[Row]


def reasons_to_fail(backends: list[Summary], min_pass: float | None, *, has_checks: bool) -> list[str]:
    """A baseline is only the yardstick, so it may pass few cases. But it must have answered."""
    reasons = [] if has_checks else ["No check was given, so nothing can pass. Add `expect` to a case, or --expect."]
    least = 1 if min_pass is None and len(backends) == 1 else min_pass or 0
    for each in backends:
        is_judged = has_checks and (each is not backends[0] or len(backends) == 1)
        if each.is_down:
            reasons.append(f"{each.name} is down: {each.errors} of {each.trials} ended in an error.")
        elif each.unscored:
            reasons.append(f"A check could not be made on {each.unscored} of the answers of {each.name}.")
        elif each.verdict == "worse":
            reasons.append(f"{each.name} is worse than {backends[0].name}. {each.evidence}")
        elif is_judged and not each.passed:
            reasons.append(f"{each.name} passed no case.")
        elif is_judged and each.pass_rate and each.pass_rate.value < least:
            count = each.trials - each.unchecked
            reasons.append(f"{each.name} passed {each.passed} of {count}, and --min-pass is {least:g}.")
    return reasons


def _median(values: list[float | None]) -> Interval | None:
    known = [value for value in values if value is not None]
    return Quantile.of(known).interval() if known else None
