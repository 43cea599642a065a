"""The routes for the `openai` SDK, and the chat apps that are built on it."""

import asyncio
from typing import Any
from urllib.parse import quote, unquote

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from runwire.aside import aside
from runwire.model.errors import Problem
from runwire.model.events import Event, RunFinished
from runwire.model.view import View
from runwire.protocols.openai.encoder import Chunks, Completion, answered, error_body, error_of
from runwire.protocols.openai.request import ChatRequest
from runwire.runtime.access import until_expiry
from runwire.runtime.agent import agents_for, masker_for
from runwire.runtime.sight import Follower, Sight
from runwire.server.frontends.base import Frontend
from runwire.server.http import checked_id, disconnected, json_response, read_body
from runwire.server.openapi import Operation
from runwire.server.streams import EventStream

_REQUEST = msgspec.json.Decoder(ChatRequest)
_STATUSES = {"upstream_rate_limited": 429, "context_too_long": 400, "unsupported_input": 400, "cancelled": 409}


class OpenAi(Frontend):
    """Served under each agent's URL, and at the root, where `model` names the agent."""

    def operations(self) -> list[Operation]:
        anything = dict[str, Any]
        return [
            Operation(
                "POST",
                "/openai/v1/chat/completions",
                self.complete_chat,
                200,
                anything,
                anything,
                body=ChatRequest,
                refuse=_refuse,
            ),
            Operation("GET", "/openai/v1/models", self.list_models, answer=anything, refuse=_refuse),
            Operation("GET", "/openai/v1/models/{model}", self.read_model, answer=anything, refuse=_refuse),
        ]

    async def list_models(self, request: Request) -> Response:
        """The agents, as models."""
        return json_response({"object": "list", "data": list((await self._models(request)).values())})

    async def read_model(self, request: Request) -> Response:
        """One of those."""
        if model := (await self._models(request)).get(name := request.path_params["model"]):
            return json_response(model)
        raise Problem(404, "unknown_agent", f"There is no model {name!r} here. /models lists them.")

    async def complete_chat(self, request: Request) -> Response:
        """One run, in a thread of its own unless `X-Thread-Id` names one. Closing the connection cancels it."""
        caller, given = await self.callers.of(request), await read_body(request, _REQUEST)
        agent, named = request.path_params.get("agent") or given.model or "default", request.headers.get("x-thread-id")
        known = await self.runtime.thread(checked_id(unquote(named)), caller, may_be_new=True) if named else None
        masker, is_new = masker_for(self.runtime.agents, agent, "", caller), not (known and known.seq)
        start = await aside(lambda: given.start(agent, caller, known.id if known else None, masker, is_new=is_new))
        started = await self.runtime.start(start)
        sight, run_id = started.sight, started.run_id
        if run_id is None:
            detail = "The request starts nothing: its results and answers are already in, or a question is still open."
            raise Problem(409, "nothing_new", detail)
        completion = Completion(start.thread_id, run_id, agent, takes_tools=bool(given.tools))
        if given.stream:
            chunks = Chunks(completion, with_usage=bool(given.stream_options and given.stream_options.include_usage))
            response: Response = self._stream(sight, run_id, started.reader(started.before, run_id), chunks)
        else:
            response = await self._whole(request, sight, run_id, completion)
        response.headers.update({"X-Thread-Id": quote(start.thread_id), "X-Run-Id": run_id})
        return response

    def _stream(self, sight: Sight, run_id: str, reader: Follower, chunks: Chunks) -> Response:
        async def prepare(events: list[Event]) -> None:
            if any(type(event) is RunFinished for event in events):
                chunks.turn = await self._answered(sight, run_id)

        def left() -> None:
            if not chunks.took_back:  # then it was we who gave up, and the history can still get a whole answer
                sight.thread.stop_run(run_id)

        return EventStream(
            self.streams,
            reader,
            chunks.encode,
            ping=b": ping\n\n",
            first=chunks.start(),
            prepare=prepare,
            last=chunks.close,
            left=left,
        )

    async def _whole(self, request: Request, sight: Sight, run_id: str, completion: Completion) -> Response:
        thread = sight.thread
        if thread.run and thread.run.id == run_id:
            waiting = Follower(sight, thread.seq, run=run_id)
            leaving = asyncio.create_task(disconnected(request.receive))
            leaving.add_done_callback(lambda _: thread.stop_run(run_id))
            try:
                async with until_expiry(sight.caller):
                    while await waiting.next(lambda *_: True) is not None:
                        pass
            finally:
                leaving.cancel()
        turn = await self._answered(sight, run_id)
        if error := error_of(turn):
            return _refuse(Problem(_STATUSES.get(error.code, 502), error.code, error.message))
        return json_response(completion.whole(turn))

    async def _answered(self, sight: Sight, run_id: str) -> View:
        return await sight.ask(lambda tree: answered(tree, run_id))

    async def _models(self, request: Request) -> dict[str, Any]:
        if "agent" in request.path_params:
            names = [(await self._addressed(request))[0]]
        else:
            names = list(agents_for(self.runtime.agents, await self.callers.of(request)))
        return {name: {"id": name, "object": "model", "created": 0, "owned_by": "runwire"} for name in names}


def _refuse(problem: Problem) -> Response:
    """The SDK repeats a failed request by itself, which would run an agent again. These have started nothing."""
    response = json_response(error_body(problem.code, problem.detail, problem.status), problem.status)
    response.headers["X-Should-Retry"] = "true" if problem.status == 503 or problem.code == "rate_limited" else "false"
    return response
