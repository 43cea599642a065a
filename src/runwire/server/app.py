"""The ASGI application and its route table."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route, Router, WebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from runwire.model.events import AnyEvent
from runwire.protocols.native import Agents, Answer, Continue, Feedback, Progress, RetryRun, RunAccepted, StartRun
from runwire.runtime.runtime import Runtime
from runwire.server import audit, console, native, push, threads
from runwire.server.allowance import Allowance
from runwire.server.callers import Callers
from runwire.server.endpoint import Endpoint
from runwire.server.frontends.ag_ui import AgUi
from runwire.server.frontends.copilotkit import CopilotKit
from runwire.server.frontends.langgraph import LangGraph
from runwire.server.frontends.openai import OpenAi
from runwire.server.frontends.vercel_ui import VercelUi
from runwire.server.guard import inert, refusal
from runwire.server.http import json_response
from runwire.server.login.login import Login
from runwire.server.login.tickets import Ticket
from runwire.server.metrics import Metrics
from runwire.server.openapi import Handler, Operation, describe
from runwire.server.report import Prices, ReportApi
from runwire.server.streams import Streams
from runwire.server.websocket import WebSocketApi

_FRONTENDS = (AgUi, CopilotKit, LangGraph, OpenAi, VercelUi)
# By name, since `*` stands for nothing in an answer to a request with cookies.
_EXPOSED = (
    "Content-Location",
    "Location",
    "Retry-After",
    "WWW-Authenticate",
    "X-Run-Id",
    "X-Should-Retry",
    "X-Thread-Id",
    "X-Vercel-AI-UI-Message-Stream",
)
_THREAD = "/v1/threads/{threadId}"
_RUN = f"{_THREAD}/runs/{{runId}}"


def create_app(
    runtime: Runtime,
    streams: Streams,
    login: Login | None,
    origins: list[str],
    metrics: Metrics | None,
    *,
    has_console: bool,
    prices: Prices,
) -> ASGIApp:
    async def check_health(request: Request) -> Response:
        """200 while runs can start; 503 during shutdown, or while the store cannot be written to."""
        runtime.check_ready()
        return json_response({"status": "ok"})

    async def describe_api(request: Request) -> Response:
        """This description."""
        servers = [{"url": request.scope.get("root_path") or "/"}]
        return json_response(describe(operations, has_login=login is not None) | {"servers": servers})

    async def refuse_unrouted(request: Request, error: Exception) -> Response:
        try:
            await callers.admit(request)
        except Exception as refused:
            return refusal(refused)
        return refusal(error)

    callers, anything = Callers(login, Allowance(runtime.limits)), dict[str, Any]
    api = native.NativeApi(runtime, streams, callers)
    stock = (operation for frontend in _FRONTENDS for operation in frontend(runtime, streams, callers).operations())

    def starting(path: str, handler: Handler, body: Any) -> Operation:
        return Operation("POST", path, handler, 202, RunAccepted, AnyEvent, native.Selection, body)

    operations = [
        *(replace(operation, path=f"/agents/{{agent}}{operation.path}") for operation in stock),
        *OpenAi(runtime, streams, callers).operations(),
        starting(f"{_THREAD}/runs", api.start_run, StartRun),
        Operation(
            "GET", f"{_THREAD}/events", api.read_events, events=AnyEvent, query=native.EventsQuery, takes_ticket=True
        ),
        Operation("POST", f"{_RUN}/cancel", api.cancel_run, answer=native.RunEnded),
        starting(f"{_RUN}/retry", api.retry_run, RetryRun),
        starting(f"{_RUN}/continue", api.continue_run, Continue),
        starting(f"{_THREAD}/interrupts/{{interruptId}}", api.answer, Answer),
        Operation("POST", f"{_THREAD}/calls/{{toolCallId}}", api.report_progress, 204, body=Progress),
        Operation("POST", f"{_THREAD}/feedback", api.give_feedback, 204, body=Feedback),
        push.operation(runtime, f"{_RUN}/push"),
        *threads.ThreadsApi(runtime, callers).operations(),
        *ReportApi(runtime, callers, prices).operations(),
        audit.operation(runtime, callers),
        *([metrics.operation()] if metrics else []),
        Operation("GET", "/v1/agents", api.list_agents, answer=Agents),
        Operation("POST", "/v1/tickets", callers.issue_ticket, answer=Ticket),
        Operation("GET", "/healthz", check_health, answer=anything, is_public=True),
        Operation("GET", "/openapi.json", describe_api, answer=anything),
    ]
    routes = [Route(each.path, Endpoint(each, callers, origins), methods=[each.method]) for each in operations]
    socket = WebSocketRoute("/v1/ws", WebSocketApi(runtime, streams, callers, origins))
    app = _Routes([*routes, socket, *(console.routes() if has_console else [])], refuse_unrouted)
    if not origins:
        return app
    return _Cors(
        app, origins, allow_methods=["*"], allow_headers=["*"], allow_credentials=True, expose_headers=_EXPOSED
    )


class _Routes(Router):
    """With none of a Starlette application's layers, which would hold 2 KB for each open stream."""

    def __init__(self, routes: list[BaseRoute], refuse: Callable[[Request, Exception], Awaitable[Response]]) -> None:
        super().__init__(routes, redirect_slashes=False, default=self._without_last_slash)  # it would skip the login
        self._refuse = refuse

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["app"] = self  # with one, a router raises what it cannot route
        try:
            await self.app(scope, receive, send)
        except HTTPException as error:
            await (await self._refuse(Request(scope, receive, send), error))(scope, receive, send)

    async def _without_last_slash(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"].rstrip("/")
        await (self.not_found if path == scope["path"] else self.app)({**scope, "path": path}, receive, send)


class _Cors(CORSMiddleware):
    def preflight_response(self, request_headers: Headers) -> Response:
        return inert(super().preflight_response(request_headers))
