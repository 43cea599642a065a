"""The routes for the Vercel AI SDK's `useChat`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from runwire.model.errors import Problem
from runwire.model.events import Event
from runwire.model.ids import answer_id
from runwire.model.tree import NotLoaded, Tree
from runwire.protocols.vercel_ui.data import Shared
from runwire.protocols.vercel_ui.encoder import Encoder, error_text
from runwire.protocols.vercel_ui.history import messages_of
from runwire.protocols.vercel_ui.request import ChatRequest
from runwire.protocols.vercel_ui.turns import Turn, turns_of
from runwire.runtime.thread import Reader, Thread
from runwire.server.frontends.base import Frontend
from runwire.server.http import json_response, read_body
from runwire.server.openapi import Operation
from runwire.server.streams import EventStream

_CHAT = msgspec.json.Decoder(ChatRequest)


@dataclass
class _LastTurn:
    turn: Turn
    before: Shared
    seq: int
    running: str | None


class VercelUi(Frontend):
    def operations(self) -> list[Operation]:
        route: Callable[..., Operation] = partial(Operation, refuse=_refuse)
        chat, anything = "/vercel-ui/{threadId}", dict[str, Any]
        return [
            route("POST", "/vercel-ui", self.send_chat, events=anything, body=ChatRequest),
            route("GET", f"{chat}/stream", self.resume_chat, events=anything),
            route("GET", f"{chat}/messages", self.read_chat, answer=list[dict[str, Any]]),
            route("POST", f"{chat}/stop", self.stop_chat, 204),
        ]

    async def send_chat(self, request: Request) -> Response:
        """Run an agent for `useChat`. The response is the answer, or the rest of the one that the request ends with."""
        (agent, caller), given = await self._addressed(request), await read_body(request, _CHAT)
        started = await self.runtime.start(given.start(agent, caller))
        thread, run_id, continued = started.thread, started.run_id, given.continued
        reader = started.reader(self.runtime.log, started.before, run_id)
        if not (run_id and started.inherited):
            if thread.run or thread.seq == started.before or not continued:
                detail = "The request holds nothing new. Resume the stream to get the answer as it now is."
                raise Problem(409, "answer_changed", detail)
            encoder = _encoder(request, Shared({}, {}))  # it has answered some of the open questions
            encoder.finish()
            return self._stream(reader, encoder)
        if continued and started.before:
            last = await self.runtime.loader(thread).ask(lambda tree: _last_turn(tree, run_id))
            encoder = _encoder(request, last.before)
            earlier = [event for event in last.turn.events if event.seq <= started.before]
            encoder.assume(earlier, {part.tool_call_id for part in continued.parts})
        else:
            encoder = _encoder(request, Shared(started.inherited.state, started.inherited.surfaces))
        encoder.start((continued and continued.id) or answer_id(run_id))
        return self._stream(reader, encoder)

    async def resume_chat(self, request: Request) -> Response:
        """The last answer from its start, followed to its end; 204 if there is none.

        One that is finished is sent too, since the client does not say whether it saw the end.
        """
        thread = await self._thread(request)
        if not thread.seq:
            return Response(status_code=204)
        last = await self.runtime.loader(thread).ask(lambda tree: _last_turn(tree, tree.newest))
        encoder = _encoder(request, last.before)
        encoder.start(last.turn.answer_id)
        encoder.replay(last.turn.events)
        if not last.running:
            encoder.finish()
        end = None if last.running else last.seq
        return self._stream(Reader(self.runtime.log, thread, last.seq, run=last.running, last=end), encoder)

    async def read_chat(self, request: Request) -> Response:
        """The current branch as UI messages, less an answer that is still being written. An unknown thread has none."""
        loader = self.runtime.loader(await self._thread(request), turns=inf)
        branch, running = await loader.ask(_whole_branch)
        return json_response(messages_of(branch, running=running, has_approvals=_has_approvals(request)))

    async def stop_chat(self, request: Request) -> Response:
        """Stop the active run, if there is one."""
        _, caller = await self._addressed(request)
        await self.runtime.stop(request.path_params["threadId"], caller)
        return Response(status_code=204)

    async def _thread(self, request: Request) -> Thread:
        _, caller = await self._addressed(request)
        return await self.runtime.thread(request.path_params["threadId"], caller, may_be_new=True)

    def _stream(self, reader: Reader, encoder: Encoder) -> Response:
        async def prepare(events: list[Event]) -> None:
            if encoder.takes_back(events):
                reader.stop()

        response = EventStream(
            self.streams,
            reader,
            encoder.encode,
            ping=b": ping\n\n",
            first=encoder.frames(),
            prepare=prepare,
            last=encoder.close,
        )
        response.raw_headers.append((b"x-vercel-ai-ui-message-stream", b"v1"))
        return response


def _last_turn(tree: Tree, run_id: str | None) -> _LastTurn:
    turns = turns_of(tree.branch(run_id))
    if tree.base and len(turns) < 2:
        raise NotLoaded
    before = tree.fold(event for turn in turns[:-1] for event in turn.events).view()
    return _LastTurn(turns[-1], Shared(before.state, before.surfaces), tree.seq, _running(tree, run_id))


def _whole_branch(tree: Tree) -> tuple[list[Event], bool]:
    if tree.base:
        raise NotLoaded(inf)
    return tree.branch(tree.newest), _running(tree, tree.newest) is not None


def _running(tree: Tree, run_id: str | None) -> str | None:
    return run_id if run_id and tree.run(run_id).status == "running" else None


def _has_approvals(request: Request) -> bool:
    """The client never names its version, so an app on version 5 has to."""
    return request.headers.get("x-ai-sdk-version", "").partition(".")[0] != "5"


def _encoder(request: Request, shared: Shared) -> Encoder:
    return Encoder(shared, has_approvals=_has_approvals(request))


def _refuse(problem: Problem) -> Response:
    """The client shows the body as the error's message."""
    return PlainTextResponse(error_text(problem.code, problem.detail), problem.status)
