"""The routes of the report, for operators."""

from collections.abc import Callable, Mapping

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from runwire.evals.report import Course, Report, course, report
from runwire.evals.report_figures import FigureName
from runwire.evals.report_runs import ReportedRun, runs_behind
from runwire.evals.report_scope import Scope, times_of
from runwire.model.price import Price
from runwire.model.request import Caller, Count
from runwire.runtime.access import overseen_tenants
from runwire.runtime.runtime import Runtime
from runwire.server.callers import Callers
from runwire.server.http import json_response, read_query
from runwire.server.openapi import Operation
from runwire.server.reading import what_of
from runwire.server.threads import PageSize, cursor_of, place_of
from runwire.store.base import Person
from runwire.store.figures import Place

Prices = Callable[[], Mapping[str, Price | None]]  # of the configuration's backends, also those that no agent uses now


class ReportQuery(Struct, forbid_unknown_fields=True):
    agent: str | None = None
    backend: str | None = None
    since: str | None = None
    until: str | None = None


class CourseQuery(ReportQuery):
    figure: FigureName = "runs"


class RunsQuery(CourseQuery):
    error: str | None = None
    limit: PageSize = 50
    cursor: str | None = None


class ReportedRuns(Struct):
    runs: list[ReportedRun]
    cursor: str | None  # of the next page, if there is one


class ReportApi:
    def __init__(self, runtime: Runtime, callers: Callers, prices: Prices) -> None:
        self._runtime = runtime
        self._callers = callers
        self._prices = prices

    def operations(self) -> list[Operation]:
        return [
            Operation("GET", "/v1/report", self.read_report, answer=Report, query=ReportQuery),
            Operation("GET", "/v1/report/course", self.read_course, answer=Course, query=CourseQuery),
            Operation("GET", "/v1/report/runs", self.list_reported_runs, answer=ReportedRuns, query=RunsQuery),
        ]

    async def read_report(self, request: Request) -> Response:
        """For operators: the figures of each agent's backends, and whether they differ."""
        scope = self._scope(await self._callers.of(request), read_query(request, ReportQuery))
        return json_response(await report(self._runtime.log.store, scope))

    async def read_course(self, request: Request) -> Response:
        """For operators: one figure over time."""
        caller, query = await self._callers.of(request), read_query(request, CourseQuery)
        return json_response(await course(self._runtime.log.store, self._scope(caller, query), query.figure))

    async def list_reported_runs(self, request: Request) -> Response:
        """For operators: the runs behind a figure, the worst or else the newest first."""
        caller, query = await self._callers.of(request), read_query(request, RunsQuery)
        scope, store = self._scope(caller, query), self._runtime.log.store
        after: Place | None = place_of(query.cursor, tuple[float, Count, str, Count])
        runs, place = await runs_behind(store, scope, query.figure, query.limit, after, query.error)
        if caller.user is not None:
            me = Person(caller.tenant, caller.user)
            seen: dict[str | None, Person] = {run.thread_id: run.owner for run in runs if run.owner != me}
            await self._runtime.record_reads(
                caller, what_of(request), [*seen.items()] or [(None, Person(caller.tenant, None))]
            )
        return json_response(ReportedRuns(runs, place and cursor_of(place)))

    def _scope(self, caller: Caller, query: ReportQuery) -> Scope:
        tenants = overseen_tenants(caller)
        return Scope(query.agent, query.backend, *times_of(query.since, query.until), tenants, self._price_of)

    def _price_of(self, agent_name: str, name: str) -> Price | None:
        agent = self._runtime.agents.get(agent_name)
        backend = agent.backend_named(name) if agent else None
        return backend.price if backend else self._prices().get(name)
