"""The ASGI application and its route table."""

from dataclasses import replace
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, WebSocketRoute

from runwire.model.errors import Problem
from runwire.model.events import AnyEvent
from runwire.protocols.native import Answer, Continue, Feedback, Progress, RetryRun, StartRun
from runwire.runtime.runtime import Runtime
from runwire.server import native, push, threads
from runwire.server.callers import Callers, Identify
from runwire.server.frontends.ag_ui import AgUi
from runwire.server.frontends.copilotkit import CopilotKit
from runwire.server.frontends.langgraph import LangGraph
from runwire.server.frontends.openai import OpenAi
from runwire.server.frontends.vercel_ui import VercelUi
from runwire.server.guard import check_not_forged
from runwire.server.http import json_response, problem_response, reported
from runwire.server.openapi import Handler, Operation, describe
from runwire.server.streams import Streams
from runwire.server.websocket import WebSocketApi
from runwire.store.base import StoreError

_FRONTENDS = (AgUi, CopilotKit, LangGraph, OpenAi, VercelUi)
_THREAD = "/v1/threads/{threadId}"
_RUN = f"{_THREAD}/runs/{{runId}}"


def create_app(runtime: Runtime, streams: Streams, identify: Identify | None, origins: list[str]) -> Starlette:
    async def check_health(request: Request) -> Response:
        """200 while runs can start; 503 during shutdown, or while the store cannot be written to."""
        runtime.check_ready()
        return json_response({"status": "ok"})

    async def describe_api(request: Request) -> Response:
        """This description."""
        return json_response(describe(operations) | {"servers": [{"url": request.scope.get("root_path") or "/"}]})

    async def refuse(request: Request, error: Exception) -> Response:
        return problem_response(error)

    callers, anything = Callers(identify), dict[str, Any]
    api = native.NativeApi(runtime, streams, callers)
    stock = (operation for frontend in _FRONTENDS for operation in frontend(runtime, streams, callers).operations())

    def starting(path: str, handler: Handler, body: Any) -> Operation:
        return Operation("POST", path, handler, 202, native.RunAccepted, AnyEvent, native.Selection, body)

    operations = [
        *(replace(operation, path=f"/agents/{{agent}}{operation.path}") for operation in stock),
        *OpenAi(runtime, streams, callers).operations(),
        starting(f"{_THREAD}/runs", api.start_run, StartRun),
        Operation("GET", f"{_THREAD}/events", api.read_events, events=AnyEvent, query=native.EventsQuery),
        Operation("POST", f"{_RUN}/cancel", api.cancel_run, answer=native.RunEnded),
        starting(f"{_RUN}/retry", api.retry_run, RetryRun),
        starting(f"{_RUN}/continue", api.continue_run, Continue),
        starting(f"{_THREAD}/interrupts/{{interruptId}}", api.answer, Answer),
        Operation("POST", f"{_THREAD}/calls/{{toolCallId}}", api.report_progress, 204, body=Progress),
        Operation("POST", f"{_THREAD}/feedback", api.give_feedback, 204, body=Feedback),
        push.operation(runtime, f"{_RUN}/push"),
        *threads.ThreadsApi(runtime, callers).operations(),
        Operation("GET", "/healthz", check_health, answer=anything),
        Operation("GET", "/openapi.json", describe_api, answer=anything),
    ]
    cors = Middleware(
        CORSMiddleware, allow_origins=origins, allow_methods=["*"], allow_headers=["*"], expose_headers=["*"]
    )
    routes = [
        Route(operation.path, _guarded(operation, origins), methods=[operation.method]) for operation in operations
    ]
    return Starlette(
        routes=[*routes, WebSocketRoute("/v1/ws", WebSocketApi(runtime, streams, callers, origins))],
        middleware=[cors] if origins else [],
        exception_handlers=dict.fromkeys((Problem, HTTPException, StoreError, Exception), refuse),
    )


def _guarded(operation: Operation, origins: list[str]) -> Handler:
    async def handle(request: Request) -> Response:
        try:
            check_not_forged(request, origins)
            return await operation.handler(request)
        except Exception as error:
            if operation.refuse is None:
                raise
            return operation.refuse(reported(error))

    return handle
