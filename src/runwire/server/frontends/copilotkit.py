"""The routes for CopilotKit's client, which takes them for its runtime. Runs and histories are AG-UI."""

import asyncio
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl, unquote

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from runwire.model.errors import Problem
from runwire.model.jsontext import encode
from runwire.model.request import Caller
from runwire.protocols import copilotkit as wire
from runwire.protocols.ag_ui.output import Client
from runwire.protocols.ag_ui.request import RunAgentInput
from runwire.protocols.copilotkit import Envelope, Stop, ThreadChange, ThreadsQuery
from runwire.runtime import remarks
from runwire.runtime.agent import agent_named
from runwire.runtime.starting import Started
from runwire.server.frontends.ag_ui import INPUT, AgUi
from runwire.server.http import json_response, parse_body, read_body
from runwire.server.native import thread_id_of
from runwire.server.openapi import Operation
from runwire.server.threads import page_of_threads
from runwire.store.base import Filter, Head

_ENVELOPE = msgspec.json.Decoder(Envelope)
_STOP = msgspec.json.Decoder(Stop)
_CHANGE = msgspec.json.Decoder(ThreadChange)
_ARCHIVE = ThreadChange(archived=True)
_STOP_TRIES = 10


class CopilotKit(AgUi):
    def operations(self) -> list[Operation]:
        anything, agent, thread = dict[str, Any], "/agent/{agentId}", "/threads/{threadId}"
        operations = [
            Operation("POST", "", self.serve_any, answer=anything, body=Envelope),
            Operation("GET", "/info", self.describe, answer=anything),
            Operation("POST", f"{agent}/run", self.run_agent, events=anything, body=RunAgentInput),
            Operation("POST", f"{agent}/connect", self.connect, events=anything, body=RunAgentInput),
            Operation("POST", f"{agent}/stop/{{threadId}}", self.stop_run, answer=anything, body=Stop),
            Operation("GET", "/threads", self.list_threads, answer=anything, query=ThreadsQuery),
            Operation("PATCH", thread, self.change_thread, 204, body=ThreadChange),
            Operation("POST", f"{thread}/archive", self.archive_thread, 204),
            Operation("DELETE", thread, self.erase_thread, 204),
        ]
        return [replace(operation, path=f"/copilotkit{operation.path}", refuse=_refuse) for operation in operations]

    async def serve_any(self, request: Request) -> Response:
        """CopilotKit's single endpoint, which stands for each of its other routes."""
        (agent, caller), sent = await self._addressed(request), await read_body(request, _ENVELOPE)
        params, body = sent.params, encode(sent.body or {})
        _check_agent(params.agent_id, agent)
        match sent.method:
            case "info":
                return json_response(wire.info(agent))
            case "agent/run":
                return await self._start(request, agent, caller, parse_body(body, INPUT))
            case "agent/connect":
                return await self._connect(request, agent, caller, parse_body(body, INPUT))
            case "agent/stop" if params.thread_id:
                return await self._stop(caller, params.thread_id, parse_body(body, _STOP))
        path, _, query = params.path.partition("?")
        match params.http_method, [unquote(step) for step in path.split("/")[1:]]:
            case "GET", ["threads"]:
                return await self._list(agent, caller, query)
            case "PATCH", ["threads", thread_id]:
                return await self._change(caller, thread_id, parse_body(body, _CHANGE))
            case "POST", ["threads", thread_id, "archive"]:
                return await self._change(caller, thread_id, _ARCHIVE)
            case "DELETE", ["threads", thread_id]:
                return await self._erase(caller, thread_id)
        raise Problem(400, "invalid_request", f"The params of {sent.method} name nothing that is served here.")

    async def describe(self, request: Request) -> Response:
        """What CopilotKit may expect here. The URL's agent is listed as `default` too."""
        return json_response(wire.info((await self._addressed(request))[0]))

    async def run_agent(self, request: Request) -> Response:
        """Run the agent for CopilotKit."""
        return await self._start(request, *await self._addressed(request), await read_body(request, INPUT))

    async def connect(self, request: Request) -> Response:
        """A thread's history, and the rest of its active run. It never starts one."""
        return await self._connect(request, *await self._addressed(request), await read_body(request, INPUT))

    async def stop_run(self, request: Request) -> Response:
        """Cancel the run that the body names, or else the active one."""
        _, caller = await self._addressed(request)
        return await self._stop(caller, thread_id_of(request), await read_body(request, _STOP, optional=True))

    async def list_threads(self, request: Request) -> Response:
        """The caller's threads with this agent."""
        return await self._list(*await self._addressed(request), request.url.query)

    async def change_thread(self, request: Request) -> Response:
        """Rename a thread, or take it out of the archive."""
        _, caller = await self._addressed(request)
        return await self._change(caller, thread_id_of(request), await read_body(request, _CHANGE))

    async def archive_thread(self, request: Request) -> Response:
        """Set `archived` in a thread's metadata."""
        return await self._change((await self._addressed(request))[1], thread_id_of(request), _ARCHIVE)

    async def erase_thread(self, request: Request) -> Response:
        """Erase a thread for good."""
        return await self._erase((await self._addressed(request))[1], thread_id_of(request))

    async def _addressed(self, request: Request) -> tuple[str, Caller]:
        agent, caller = await super()._addressed(request)
        _check_agent(request.path_params.get("agentId", agent), agent)
        return agent, caller

    def _client(self, name: str, caller: Caller) -> Client:
        agent = agent_named(self.runtime.agents, name, caller)
        rules = agent.role_of(caller).rules
        return Client(is_eager=True, rules=rules, basic_catalog=None if agent.catalogs else wire.BASIC_CATALOG)

    async def _start(self, request: Request, agent: str, caller: Caller, given: RunAgentInput) -> Response:
        self.callers.hold_stream(request)
        if not agent_named(self.runtime.agents, agent, caller).catalogs:
            given.context = wire.without_a2ui_lessons(given.context)
        start = given.start(agent, caller)
        if wire.is_for_suggestions(given):
            start.labels = _ARCHIVE.labels()
        sight = await self._sight(request, caller, given.thread_id)
        return await self._run(sight, given, start, self._client(agent, caller))

    async def _connect(self, request: Request, agent: str, caller: Caller, given: RunAgentInput) -> Response:
        sight = await self._sight(request, caller, given.thread_id)
        return await self._join(Started.joined(sight, None, sight.thread.seq), given, self._client(agent, caller))

    async def _stop(self, caller: Caller, thread_id: str, stop: Stop) -> Response:
        """An unknown run id is that of a request which joined another run, or which this one has overtaken."""
        if stop.run_id is None:
            return json_response({"stopped": await self.runtime.stop(thread_id, caller)})
        thread = await self.runtime.thread(thread_id, caller, may_be_new=True)
        for _ in range(_STOP_TRIES):
            if await self.runtime.owners_sight(thread, caller).ask(lambda tree: tree.has_run(stop.run_id or "")):
                ending = await self.runtime.cancel(thread_id, caller, stop.run_id)
                return json_response({"stopped": ending == "cancelled"})
            if thread.seq and await self.runtime.stop(thread_id, caller):
                return json_response({"stopped": True})
            await asyncio.sleep(0.1)
        return json_response({"stopped": False})

    async def _list(self, agent: str, caller: Caller, query_text: str) -> Response:
        try:
            query = msgspec.convert(dict(parse_qsl(query_text)), ThreadsQuery, strict=False)
        except msgspec.ValidationError as error:
            raise Problem(400, "invalid_query", f"The query does not fit this route: {error}.") from None
        _check_agent(query.agent_id, agent)
        threads: list[dict[str, Any]] = []
        cursor, own = query.cursor, Filter(caller.owner, agent)
        while True:
            page = await page_of_threads(self.runtime, caller, own, query.limit - len(threads), cursor)
            found, cursor = (_listed(head, query.agent_id) for head in page.threads), page.cursor
            threads += [thread for thread in found if query.include_archived or not thread["archived"]]
            if cursor is None or len(threads) == query.limit:
                return json_response({"threads": threads, "nextCursor": cursor})

    async def _change(self, caller: Caller, thread_id: str, change: ThreadChange) -> Response:
        await remarks.relabel(self.runtime, thread_id, caller, change.labels())
        return Response(status_code=204)

    async def _erase(self, caller: Caller, thread_id: str) -> Response:
        await self.runtime.erase(thread_id, caller)
        return Response(status_code=204)


def _check_agent(id: str, agent: str) -> None:
    if id not in (wire.DEFAULT_AGENT, agent):
        raise Problem(404, "unknown_agent", f"This runtimeUrl serves the agent {agent!r}, and not {id!r}.")


def _listed(head: Head, agent_id: str) -> dict[str, Any]:
    times = {"createdAt": wire.timestamp(head.created_at), "updatedAt": wire.timestamp(head.updated_at)}
    archived = (head.metadata or {}).get(wire.ARCHIVED) is True
    return {"id": head.id, "agentId": agent_id, "name": head.title, "archived": archived} | times


def _refuse(problem: Problem) -> Response:
    return json_response({"error": problem.code, "message": problem.detail}, problem.status)
