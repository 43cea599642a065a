"""The routes for the Vercel AI SDK's `useChat`."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from runwire.aside import aside
from runwire.model.errors import Problem
from runwire.model.events import Event
from runwire.model.ids import answer_id
from runwire.model.tree import NotLoaded, Tree
from runwire.model.view import Run
from runwire.protocols.vercel_ui.data import Shared
from runwire.protocols.vercel_ui.encoder import Encoder, error_text
from runwire.protocols.vercel_ui.history import messages_of
from runwire.protocols.vercel_ui.request import ChatRequest
from runwire.protocols.vercel_ui.turns import Turn, turns_of
from runwire.runtime.sight import Follower, Sight
from runwire.server.frontends.base import Frontend
from runwire.server.http import json_response, read_body
from runwire.server.notes import Notes
from runwire.server.openapi import Operation
from runwire.server.streams import EventStream
from runwire.store.base import StoreError

_CHAT = msgspec.json.Decoder(ChatRequest)


@dataclass
class _LastTurn:
    turn: Turn
    before: Shared
    seq: int
    run: Run


@dataclass
class VercelUi(Frontend):
    def __post_init__(self) -> None:
        # The client never says how much it has seen. So: a thread's `seq` when one may have missed the end.
        self._behind: Notes[int] = Notes(self.runtime, "behind", int, each=50_000, in_all=100_000)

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
        started = await self.runtime.start(await aside(lambda: given.start(agent, caller)))
        sight, thread, run_id, continued = started.sight, started.thread, started.run_id, given.continued
        reader = started.reader(started.before, run_id)
        if not (run_id and started.inherited):
            if thread.run or thread.seq == started.before or not continued:
                await self._note_behind(sight)
                detail = "The request holds nothing new. Resume the stream to get the answer as it now is."
                raise Problem(409, "answer_changed", detail)
            encoder = _encoder(request, Shared({}, {}))  # it has answered some of the open questions
            encoder.finish()
            return self._stream(sight, reader, encoder)
        if continued and started.before:
            last = await sight.ask(lambda tree: _last_turn(tree, run_id))
            encoder = _encoder(request, last.before)
            earlier = [event for event in last.turn.events if event.seq <= started.before]
            encoder.assume(earlier, {part.tool_call_id for part in continued.parts})
        else:
            encoder = _encoder(request, Shared(started.inherited.state, started.inherited.surfaces))
        encoder.start((continued and continued.id) or answer_id(run_id))
        return self._stream(sight, reader, encoder)

    async def resume_chat(self, request: Request) -> Response:
        """The last answer from its start, followed to its end; 204 if no client can be lacking any of it."""
        sight = await self._chat(request)
        if not sight.thread.seq:
            return Response(status_code=204)
        last = await sight.ask(lambda tree: _last_turn(tree, tree.newest))
        if not await self._is_owed(sight, last):
            return Response(status_code=204)
        encoder, running = _encoder(request, last.before), last.run.id if last.run.status == "running" else None
        encoder.start(last.turn.answer_id)
        encoder.replay(last.turn.events)
        if not running:
            encoder.finish()
        end = None if running else last.seq
        return self._stream(sight, Follower(sight, last.seq, run=running, last=end), encoder)

    async def read_chat(self, request: Request) -> Response:
        """The current branch as UI messages, less an answer that is still being written. An unknown thread has none."""
        sight = await self._chat(request)
        tree = await self._tree(sight)
        if running := tree.newest is not None and tree.run(tree.newest).status == "running":
            await self._note_behind(sight)
        shown = partial(messages_of, running=running, has_approvals=_has_approvals(request))
        return await aside(lambda: json_response(shown(tree.branch(tree.newest))))

    async def stop_chat(self, request: Request) -> Response:
        """Stop the active run, if there is one."""
        _, caller = await self._addressed(request)
        await self.runtime.stop(request.path_params["threadId"], caller)
        return Response(status_code=204)

    async def _chat(self, request: Request) -> Sight:
        _, caller = await self._addressed(request)
        return await self._sight(request, caller, request.path_params["threadId"])

    async def _note_behind(self, sight: Sight) -> None:
        with suppress(StoreError):
            await self._behind.put(sight.thread.seq, sight.caller.owner, sight.thread.id)

    async def _is_owed(self, sight: Sight, last: _LastTurn) -> bool:
        """Only the stream shows an error, or sets off the client's tools."""
        run, (since, until) = last.run, self.runtime.threads.outage
        if run.status in ("running", "failed") or run.finish == "tool_calls":
            return True
        if run.started_at < until and since <= (run.finished_at or 0):  # it outlived a server
            return True
        return (await self._behind.get(sight.caller.owner, sight.thread.id) or 0) >= last.turn.events[0].seq

    def _stream(self, sight: Sight, reader: Follower, encoder: Encoder) -> Response:
        def left() -> None:
            if encoder.ending is None or encoder.ending.seq < sight.thread.seq:
                self.runtime.spawn(self._note_behind(sight))

        def encode(events: list[Event], _shared: object) -> bytes:
            body = encoder.encode(events)
            if encoder.took_back:  # not at once: the thread may be going through its readers
                asyncio.get_running_loop().call_soon(reader.stop)
            return body

        response = EventStream(
            self.streams,
            reader,
            encode,
            ping=b": ping\n\n",
            first=encoder.frames(),
            last=encoder.close,
            left=left,
        )
        response.raw_headers.append((b"x-vercel-ai-ui-message-stream", b"v1"))
        return response


def _last_turn(tree: Tree, run_id: str | None) -> _LastTurn:
    turns = turns_of(tree.branch(run_id))
    if tree.base and len(turns) < 2:
        raise NotLoaded
    before = tree.fold(event for turn in turns[:-1] for event in turn.events).view()
    return _LastTurn(turns[-1], Shared(before.state, before.surfaces), tree.seq, tree.run(run_id or ""))


def _has_approvals(request: Request) -> bool:
    """The client never names its version, so an app on version 5 has to."""
    return request.headers.get("x-ai-sdk-version", "").partition(".")[0] != "5"


def _encoder(request: Request, shared: Shared) -> Encoder:
    return Encoder(shared, has_approvals=_has_approvals(request))


def _refuse(problem: Problem) -> Response:
    """The client shows the body as the error's message."""
    return PlainTextResponse(error_text(problem.code, problem.detail), problem.status)
