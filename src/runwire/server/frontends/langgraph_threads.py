"""Threads, their state and their history, for LangGraph's clients."""

import asyncio
import re
import uuid
from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from runwire.aside import aside
from runwire.model.errors import Problem
from runwire.model.jsontext import as_text, encode
from runwire.model.request import Caller, Count, Id, Labels
from runwire.model.tree import Tree
from runwire.protocols.langgraph import checkpoints, resources
from runwire.protocols.langgraph.messages import Json
from runwire.protocols.langgraph.request import Reference
from runwire.runtime import remarks
from runwire.runtime.agent import masker_for
from runwire.runtime.labels import relabelled
from runwire.runtime.sight import Sight
from runwire.runtime.thread import Thread
from runwire.server.frontends.langgraph_base import THREAD, Routes
from runwire.server.http import json_response, read_body
from runwire.server.openapi import Operation
from runwire.store.base import Filter, Head

Limit = Annotated[int, Meta(ge=1)]

_MAX_STATES = 100  # in one answer; each holds a whole conversation
_ASSISTANT_KEYS = ("graph_id", "assistant_id")  # apps search by these, and here the URL says which agent is meant


class NewThread(Struct):
    thread_id: Id | None = None
    metadata: Json | None = None
    if_exists: Literal["raise", "do_nothing"] | None = None
    supersteps: list[Any] | None = None


class ThreadChange(Struct):
    metadata: Json | None = None


class ThreadSearch(Struct):
    metadata: Annotated[Json, Meta(max_length=20)] | None = None
    ids: list[str] | None = None
    status: Literal["idle", "busy", "interrupted", "error"] | None = None
    values: Json | None = None
    select: list[str] | None = None
    limit: Limit = 10
    offset: Count = 0


class Cursor(Reference):
    configurable: Reference | None = None


class StateQuery(Struct):
    checkpoint: Reference | None = None


class HistoryQuery(StateQuery):
    limit: Limit = 10
    before: str | Cursor | None = None


_NEW, _CHANGE, _SEARCH = (
    msgspec.json.Decoder(NewThread),
    msgspec.json.Decoder(ThreadChange),
    msgspec.json.Decoder(ThreadSearch),
)
_STATE, _HISTORY = msgspec.json.Decoder(StateQuery), msgspec.json.Decoder(HistoryQuery)


class Threads(Routes):
    def operations(self) -> list[Operation]:
        return [
            Operation("POST", "/langgraph/threads", self.create_thread, answer=Json, body=NewThread),
            Operation("POST", "/langgraph/threads/search", self.search_threads, answer=list[Json], body=ThreadSearch),
            Operation("GET", THREAD, self.get_thread, answer=Json),
            Operation("PATCH", THREAD, self.update_thread, answer=Json, body=ThreadChange),
            Operation("DELETE", THREAD, self.delete_thread, 204),
            Operation("GET", f"{THREAD}/state", self.get_state, answer=Json),
            Operation("POST", f"{THREAD}/state/checkpoint", self.find_state, answer=Json, body=StateQuery),
            Operation("GET", f"{THREAD}/state/{{checkpointId}}", self.get_state_at, answer=Json),
            Operation("POST", f"{THREAD}/history", self.get_history, answer=list[Json], body=HistoryQuery),
        ]

    async def create_thread(self, request: Request) -> Response:
        """Give out a thread's id. Nothing is stored until its first run."""
        (agent, caller), given = await self._addressed(request), await read_body(request, _NEW, optional=True)
        if given.supersteps:
            raise Problem(400, "invalid_request", "Send an earlier conversation as the first run's input.messages.")
        thread = await self.runtime.thread(given.thread_id or str(uuid.uuid4()), caller, may_be_new=True)
        if thread.seq and given.if_exists != "do_nothing":
            raise Problem(409, "thread_exists", f"The thread {thread.id!r} exists. Set if_exists to do_nothing.")
        if not thread.seq:
            await self._label_unstored(thread, agent, caller, given.metadata)
        return json_response(await self._described(self.runtime.owners_sight(thread, caller)))

    async def search_threads(self, request: Request) -> Response:
        """This agent's threads, those with the latest start or end of a run first."""
        (agent, caller), query = await self._addressed(request), await read_body(request, _SEARCH, optional=True)
        if query.values:
            raise Problem(400, "invalid_request", "Threads cannot be searched by values. Search by metadata.")
        wanted = {key: as_text(value) for key, value in (query.metadata or {}).items() if key not in _ASSISTANT_KEYS}
        found, end = [], query.offset + min(query.limit, _MAX_STATES)
        async for head in self._heads(Filter(caller.owner, agent, metadata=wanted)):
            if query.status in (None, _status(head)) and (not query.ids or head.id in query.ids):
                found.append(head)
            if len(found) == end:
                break
        threads = [_thread(head) for head in found[query.offset :]]
        for shown in threads if not query.select or {"values", "interrupts"} & {*query.select} else ():
            shown |= resources.contents(await self._state(await self._sight(request, caller, shown["thread_id"])))
        return _long_list([{key: shown.get(key) for key in query.select or shown} for shown in threads])

    async def get_thread(self, request: Request) -> Response:
        """A thread, with its values."""
        return json_response(await self._described(await self._seen(request)))

    async def update_thread(self, request: Request) -> Response:
        """Change keys of a thread's metadata."""
        given, agent, caller, thread = await self._posted(request, _CHANGE)
        if thread.seq:
            await remarks.relabel(self.runtime, thread.id, caller, Labels(metadata=given.metadata))
        else:
            await self._label_unstored(thread, agent, caller, given.metadata)
        return json_response(await self._described(self.runtime.owners_sight(thread, caller)))

    async def delete_thread(self, request: Request) -> Response:
        """Erase a thread for good."""
        _, caller, thread = await self._thread(request)
        await self.unlogged.metadata.put(None, caller.owner, thread.id)
        if thread.seq:
            await self.runtime.erase(thread.id, caller)
        return Response(status_code=204)

    async def get_state(self, request: Request) -> Response:
        """The state at the end of the current branch."""
        sight = await self._seen(request)
        return json_response(await self._state(sight))

    async def get_state_at(self, request: Request) -> Response:
        """The state at a checkpoint."""
        sight = await self._seen(request)
        return json_response(await self._state(sight, Reference(request.path_params["checkpointId"])))

    async def find_state(self, request: Request) -> Response:
        """The state at a checkpoint, or with `checkpoint_ns` a subagent's."""
        query, sight = await self._queried(request, _STATE)
        return json_response(await self._state(sight, query.checkpoint))

    async def get_history(self, request: Request) -> Response:
        """The states at the checkpoints of every branch, newest first. A subagent has only its latest."""
        query, sight = await self._queried(request, _HISTORY)
        tree, place, before = await self._tree(sight), _place(query.checkpoint), query.before
        points = await aside(lambda: checkpoints.of_thread(tree))
        if before := (before.configurable or before).checkpoint_id if isinstance(before, Cursor) else before:
            points = points[: points.index(checkpoints.find(tree, before))]
        points = checkpoints.current_first(points[::-1][: 1 if place else min(query.limit, _MAX_STATES)])
        states, making = [], checkpoints.states(tree, sight.thread.id, points[::-1], place)
        while state := await aside(lambda: next(making, None)):
            states.append(state)
            await asyncio.sleep(0)
        return _long_list(states[::-1])

    async def _state(self, sight: Sight, at: Reference | None = None) -> Json:
        def find(tree: Tree) -> Json | None:
            point = checkpoints.find(tree, at.checkpoint_id if at else None)
            return next(checkpoints.states(tree, sight.thread.id, [point], _place(at)), None) if tree.starts else None

        return await aside(partial(find, await self._tree(sight))) or checkpoints.unstarted(sight.thread.id)

    async def _described(self, sight: Sight) -> Json:
        thread, caller = sight.thread, sight.caller
        if thread.seq and (head := await self.runtime.log.head(thread.id)):
            return _thread(head) | resources.contents(await self._state(sight))
        return resources.thread(thread.id, await self.unlogged.metadata.get(caller.owner, thread.id) or {})

    async def _heads(self, wanted: Filter) -> AsyncIterator[Head]:
        before = None
        while heads := await self.runtime.log.heads(_MAX_STATES, before, wanted):
            before = heads[-1].updated_at, heads[-1].id
            for head in heads:
                yield head

    async def _label_unstored(self, thread: Thread, agent: str, caller: Caller, metadata: Json | None) -> None:
        if metadata:
            noted = await self.unlogged.metadata.get(caller.owner, thread.id) or {}
            masked = masker_for(self.runtime.agents, agent, thread.id, caller).value(metadata)
            event = relabelled(None, Labels(metadata=noted | masked))
            await self.unlogged.metadata.put((event and event.metadata) or None, caller.owner, thread.id)


def _long_list(items: list[Json]) -> Response:
    """Each holds a whole conversation, so they are encoded one at a time, with other work in between."""

    async def body() -> AsyncIterator[bytes]:
        for n, item in enumerate(items):
            yield b"," if n else b"["
            yield await aside(partial(encode, item))
            await asyncio.sleep(0)
        yield b"]" if items else b"[]"

    return StreamingResponse(body(), headers={"Cache-Control": "no-store"}, media_type="application/json")


def _thread(head: Head) -> Json:
    return resources.thread(head.id, head.metadata or {}, _status(head), head.created_at, head.updated_at)


def _status(head: Head) -> str:
    return {"running": "busy", "failed": "error"}.get(head.status, "interrupted" if head.open_questions else "idle")


def _place(reference: Reference | None) -> tuple[str, ...]:
    """`@langchain/react` joins a namespace with NUL."""
    return tuple(re.findall(r"[^|\0]+", (reference and reference.checkpoint_ns) or ""))
