"""What `/metrics` counts, for each commit and each attempt. No label is of a client's or a model's choosing."""

import asyncio
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator
from typing import get_args

from msgspec.structs import asdict
from starlette.requests import Request
from starlette.responses import Response

from runwire.model.attempts import Attempt
from runwire.model.codes import known
from runwire.model.errors import Problem
from runwire.model.events import FeedbackGiven, RunEnding
from runwire.runtime.access import GLOBAL_OPERATOR
from runwire.runtime.runtime import Runtime
from runwire.server.callers import CALLER
from runwire.server.openapi import Operation
from runwire.server.series import CONTENT_TYPE, SERIES, SUM, exposition
from runwire.server.streams import Streams
from runwire.server.tally import Key, Tally

ROLE = "metrics"

_SCORES = {1: "up", -1: "down", None: "withdrawn"}


class Metrics:
    def __init__(self, reloads: Callable[[], Counter[str]]) -> None:
        self._reloads = reloads
        self._tally = Tally()
        self._is_shared = False
        self._counted: dict[Key, float] = {}  # how far those were that this process counts elsewhere
        self._open: tuple[Runtime, Streams] | None = None

    def share(self, workers: int) -> None:
        """Call it before they are forked. Each of them then takes a place."""
        self._tally, self._is_shared = Tally(workers), workers > 1

    def take_place(self, number: int) -> None:
        self._tally.take_place(number)
        self._tally.clear(lambda key: not (key[0].endswith("_total") or SERIES[key[0]].buckets))
        self._counted = {("runwire_reloads_total", outcome): count for outcome, count in self._reloads().items()}

    def watch(self, runtime: Runtime, streams: Streams) -> None:
        self._open = runtime, streams
        if self._is_shared:
            runtime.spawn(self._keep_looking())

    def operation(self) -> Operation:
        async def read_metrics(request: Request) -> Response:
            """In Prometheus' text format. With a login, for the roles `metrics` and `global-operator`."""
            caller = request.scope[CALLER]
            # They cover all tenants, and a tenant may hand out its own roles.
            if caller.user is not None and not (caller.tenant is None and {ROLE, GLOBAL_OPERATOR} & {*caller.roles}):
                detail = f"The metrics are for a caller with no tenant, and the role {ROLE!r} or {GLOBAL_OPERATOR!r}."
                raise Problem(403, "not_an_operator", detail)
            self._look()
            return Response(exposition(self._tally.read()), 200, {"Cache-Control": "no-store"}, CONTENT_TYPE)

        return Operation("GET", "/metrics", read_metrics)

    def count_commit(self, seconds: float, events: int) -> None:
        self._observe(("runwire_commit_duration_seconds",), seconds)
        self._observe(("runwire_commit_events",), events)

    def count_attempt(self, attempt: Attempt) -> None:
        add, who = self._tally.add, (attempt.agent or "", attempt.backend or "")
        add(("runwire_attempts_total", *who, attempt.status))
        add(("runwire_fallbacks_total", *who) if attempt.fell_back else ("runwire_runs_total", *who, attempt.status))
        if attempt.status == "failed":
            add(("runwire_errors_total", *who, known(attempt.error)))
        add(("runwire_retries_total", *who), attempt.retries)
        if attempt.time_to_first_token is not None:
            self._observe(("runwire_time_to_first_token_seconds", *who), attempt.time_to_first_token / 1000)
        if attempt.error != "circuit_open":
            took = max((attempt.ended_at or 0) - attempt.started_at, 0)
            self._observe(("runwire_attempt_duration_seconds", *who), took / 1000)
        earlier = list(attempt.earlier_results.values())
        add(("runwire_tool_calls_total", *who), attempt.tool_calls)
        add(("runwire_tool_results_total", *who, "success"), attempt.tool_successes + earlier.count(True))
        add(("runwire_tool_results_total", *who, "failure"), attempt.tool_failures + earlier.count(False))
        self._count_usage(attempt, who)

    def count_feedback(self, feedback: FeedbackGiven) -> None:
        self._tally.add(("runwire_feedback_total", feedback.backend or "", _SCORES[feedback.score]))

    def count_refusal(self, problem: Problem) -> None:
        self._tally.add(("runwire_http_refusals_total", str(problem.status), problem.code))

    def _count_usage(self, attempt: Attempt, who: tuple[str, str]) -> None:
        """A backend's word is not taken for a count that would turn a counter back, or swamp it."""
        counts = {kind: n for kind, n in asdict(attempt.usage).items() if n is not None} if attempt.usage else {}
        if not all(0 <= count < 2**40 for count in counts.values()):
            return
        for kind, count in counts.items():
            self._tally.add(("runwire_tokens_total", *who, kind), count)
        agent = self._open[0].agents.get(who[0]) if self._open else None
        backend = agent.backend_named(who[1]) if agent else None
        if (cost := attempt.cost(backend.price if backend else None)) is not None:
            self._tally.add(("runwire_cost_total", *who), cost)

    def _observe(self, key: Key, value: float) -> None:
        self._tally.add((*key, str(bisect_left(SERIES[key[0]].buckets, value))))
        self._tally.add((*key, SUM), value)

    async def _keep_looking(self) -> None:
        """Another worker may get the scrape."""
        while True:
            await asyncio.sleep(1)
            self._look()

    def _look(self) -> None:
        now = dict(self._present())
        self._tally.clear(lambda key: key[0] == "runwire_circuit_open" and key not in now)
        for key, value in now.items():
            if key[0].endswith("_total"):
                self._tally.add(key, value - self._counted.get(key, 0))
                self._counted[key] = value
            else:
                self._tally.set(key, value)

    def _present(self) -> Iterator[tuple[Key, float]]:
        from prometheus_client import ProcessCollector  # it would slow the server's start

        assert self._open
        runtime, streams = self._open
        yield ("runwire_active_runs",), len(runtime.committer.busy)
        yield ("runwire_open_streams",), len(streams.open)
        yield ("runwire_store_failing",), runtime.committer.failing or not _is_in_touch(runtime)
        for outcome in ("applied", "refused"):
            yield ("runwire_reloads_total", outcome), self._reloads()[outcome]
        for family in ProcessCollector(registry=None).collect():
            yield from (((sample.name,), sample.value) for sample in family.samples if sample.name in SERIES)
        for agent in runtime.agents.values():
            for backend in agent.backends:
                who = agent.name, backend.name
                yield ("runwire_circuit_open", *who), backend.breaker.is_open
                # A rate misses the first rise of a counter that it has never seen at zero.
                yield ("runwire_fallbacks_total", *who), 0
                for status in get_args(RunEnding):
                    yield ("runwire_runs_total", *who, status), 0
                    yield ("runwire_attempts_total", *who, status), 0


def _is_in_touch(runtime: Runtime) -> bool:
    try:
        runtime.threads.check_in_touch()
    except Problem:
        return False
    return True
