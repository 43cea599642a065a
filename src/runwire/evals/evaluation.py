"""Running every case on every backend, and scoring the answers."""

import asyncio
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count, takewhile

from msgspec.structs import replace

from runwire.backends.reach import providers_tool
from runwire.backends.settings import ConfigError
from runwire.evals.cases import Case, text_of
from runwire.evals.comparing import verdict_on
from runwire.evals.expectations import Expect, function_at, listed
from runwire.evals.judge import judge_check
from runwire.evals.results import Call, Outcome, Results, Row, Summary, Trial, reasons_to_fail
from runwire.evals.scorers import Answer, Check, Scorer, plain_checks, python_check
from runwire.evals.stage import Player, Rules, Stage
from runwire.model.errors import Problem
from runwire.model.events import Error, now_ms
from runwire.policy.masks import Masks
from runwire.runtime.limits import Limits

OUTAGES_IN_A_ROW = 10  # after which a backend is taken for down
_JUDGE = "judge"


@dataclass(frozen=True)
class Setup:
    agent: str
    players: dict[str, Player]  # by backend, the baseline first
    judge: Player | None
    rules: Rules
    limits: Limits
    expect: Sequence[Expect]  # of every case
    scorers: Sequence[Scorer]
    concurrency: int
    repeat: int
    min_pass: float | None
    recheck: bool

    def masks(self) -> list[Masks]:
        return [player.agent.policy.masks for player in self.players.values()]

    def vet(self, case: Case) -> None:
        """Raises `ConfigError` for a case that these backends cannot be asked, or checked on."""
        self.vet_expectations(case.expect)
        try:
            for player in self.players.values():
                player.agent.check_params(case.params)
        except Problem as problem:
            raise ConfigError(f"params: {problem.detail}") from None
        for name, player in self.players.items():
            if not player.is_trusted and (what := providers_tool(case.params)):
                raise ConfigError(f"params: with them, {name!r} {what}. To let it, pass --allow-backend {name}.")

    def vet_expectations(self, expect: Expect) -> None:
        if expect.judge and not self.judge:
            raise ConfigError("a `judge` check needs a model. Name one of the backends with --judge.")
        for name, player in self.players.items():
            if expect.max_cost is not None and not player.backend.price:
                raise ConfigError(f"`maxCost` needs a `price` in the table of the backend {name!r}.")


@dataclass
class _Health:
    """Failures come sooner than answers, so a row of them is counted in the order of starting."""

    given_up: Error | None = None
    _numbers: Iterator[int] = field(default_factory=count)
    _outages: set[int] = field(default_factory=set)

    async def play(self, stage: Stage, part: str, player: Player, case: Case) -> Answer:
        if self.given_up:
            return Answer(case, player.backend.name, [], [], [], [], error=self.given_up)
        number, answer = next(self._numbers), await stage.play(part, player, case)
        if answer.error and answer.error.retryable:
            self._outages.add(number)
            sides = (takewhile(self._outages.__contains__, count(number + step, step)) for step in (-1, 1))
            if 1 + sum(1 for side in sides for _ in side) >= OUTAGES_IN_A_ROW:
                why = f"Not tried, after {OUTAGES_IN_A_ROW} failures in a row. {answer.error.message}"
                self.given_up = Error("backend_down", why)
        return answer


class Evaluation:
    def __init__(self, setup: Setup, cases: Sequence[Case]) -> None:
        self.size = len(cases) * len(setup.players) * setup.repeat  # in trials
        self._setup = setup
        self._cases = cases
        self._trials: list[dict[str, list[Trial]]] = [{name: [] for name in setup.players} for _ in cases]
        self._health = {name: _Health() for name in setup.players}
        self._judges_health = _Health()
        self._unsettled: list[str] = []  # why a recheck says nothing
        self._started_at = now_ms()

    async def run(self, on_trial: Callable[[], None] = lambda: None) -> Results:
        setup, order = self._setup, self._order()

        async def work() -> None:
            for at, name in order:
                self._trials[at][name].append(await self._try(stage, at, name))
                on_trial()

        async with Stage.opened(setup.rules, setup.limits) as stage:
            for name, player in setup.players.items():
                stage.cast(f"backend {name}", player)
            if setup.judge:
                stage.cast(_JUDGE, setup.judge)
            async with asyncio.TaskGroup() as workers:
                for _ in range(min(setup.concurrency, self.size)):
                    workers.create_task(work())
            results = self._results(self._rows())
            baseline, *candidates = results.backends
            for each in candidates:
                again = (
                    partial(self._again, stage) if setup.recheck and not (each.is_down or baseline.is_down) else None
                )
                each.verdict, each.evidence = await verdict_on(each.name, baseline.name, results.cases, again)
        has_checks = bool(setup.scorers) or any(map(_has_checks, [*setup.expect, *(c.expect for c in self._cases)]))
        results.reasons = reasons_to_fail(results.backends, setup.min_pass, has_checks=has_checks)
        results.reasons = results.reasons or self._unsettled[:1]
        results.passed = not results.reasons
        return results

    def so_far(self) -> Results:
        """After an interruption: the cases that every backend has answered."""
        results = self._results([row for row in self._rows() if all(row.trials.values())])
        results.reasons = [f"It was stopped after {len(results.cases)} of {len(self._cases)} cases."]
        return results

    def _order(self) -> Iterator[tuple[int, str]]:
        """The backends take each case together, and turns at going first. Cases that are alike are spread out."""
        names, places = list(self._setup.players), list(range(len(self._cases)))
        random.Random(0).shuffle(places)
        for turn, at in enumerate(at for _ in range(self._setup.repeat) for at in places):
            first = turn % len(names)
            yield from ((at, name) for name in names[first:] + names[:first])

    async def _again(self, stage: Stage, at: int, name: str) -> bool:
        """A judge or a backend that has gone down must not make a real difference look like chance."""
        trial = last = await self._try(stage, at, name)
        has_passed = self._trials[at][name][0].is_fine
        while has_passed and last.error and last.error.retryable:  # until it answers, or is given up
            last = await self._try(stage, at, name)
        if trial.outcome == "unscored" or (has_passed and self._health[name].given_up):
            self._unsettled.append(f"{self._cases[at].id} on {name} could not be rechecked: {last.fault}")
        return trial.is_fine

    async def _try(self, stage: Stage, at: int, name: str) -> Trial:
        answer = await self._health[name].play(stage, f"backend {name}", self._setup.players[name], self._cases[at])
        trial = Trial(
            "error",
            answer.text,
            [Call(call.name, call.arguments, call.status, call.result) for call in answer.tool_calls],
            notes=answer.notes,
            error=answer.error,
            seconds=answer.seconds,
            first_token_seconds=answer.first_token_seconds,
            usage=answer.usage,
            cost=answer.cost,
        )
        if not answer.error:
            trial.checks = await self._checks(stage, answer)
            trial.outcome = _outcome(trial.checks)
        return trial

    async def _checks(self, stage: Stage, answer: Answer) -> list[Check]:
        setup = self._setup
        expected = [answer.case.expect, *setup.expect]
        checks = [check for expect in expected for check in plain_checks(expect, answer)]
        if judge := setup.judge:
            ask = partial(self._judges_health.play, stage, _JUDGE, judge)
            checks += [await judge_check(each, answer, ask) for expect in expected for each in listed(expect.judge)]
        scorers = [(path, function_at(path)) for expect in expected for path in listed(expect.python)]
        scorers += [(getattr(scorer, "__name__", "scorer"), scorer) for scorer in setup.scorers]
        return checks + [await python_check(*each, answer, setup.rules.timeout) for each in scorers]

    def _rows(self) -> list[Row]:
        return list(map(_row, self._cases, self._trials))

    def _results(self, rows: list[Row]) -> Results:
        backends = [Summary.of(name, rows) for name in self._setup.players]
        for each in backends:
            each.is_down = bool(self._health[each.name].given_up) or 0 < each.errors == each.trials
        return Results(False, [], self._setup.agent, self._started_at, backends, rows)


def _row(case: Case, trials: dict[str, list[Trial]]) -> Row:
    said: list[tuple[str, str]] = [(message.role, text_of(message.content)) for message in case.conversation]
    return Row(str(case.id), said[-1][1], said[:-1], case.reference, case.source, case.metadata, trials)


def _outcome(checks: list[Check]) -> Outcome:
    verdicts = {check.passed for check in checks}
    return "unscored" if None in verdicts else "failed" if False in verdicts else "passed" if checks else "unchecked"


def _has_checks(expect: Expect) -> bool:
    return replace(expect, ignore_case=False, tool_order="exact") != Expect()
