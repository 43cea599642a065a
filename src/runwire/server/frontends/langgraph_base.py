"""What the routes for LangGraph's clients share."""

from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from msgspec.json import Decoder
from starlette.requests import Request

from runwire.aside import aside
from runwire.model.request import Caller, Labels
from runwire.protocols.langgraph.messages import Json
from runwire.protocols.langgraph.request import RunRequest, nothing_new
from runwire.protocols.langgraph.run_stream import Wanted
from runwire.runtime.runtime import Runtime
from runwire.runtime.sight import Sight
from runwire.runtime.starting import Started
from runwire.runtime.thread import Thread
from runwire.server.frontends.base import Frontend
from runwire.server.http import read_body
from runwire.server.native import thread_id_of
from runwire.server.notes import Notes

T = TypeVar("T")

THREAD = "/langgraph/threads/{threadId}"
PING = b": ping\n\n"


class Unlogged:
    def __init__(self, runtime: Runtime) -> None:
        # A thread's, until its first run.
        self.metadata: Notes[Json] = Notes(runtime, "metadata", dict[str, Any], each=2000, in_all=10_000)
        # A run's, for a join that does not say.
        self.wanted: Notes[Wanted] = Notes(runtime, "wanted", Wanted, each=2000, in_all=10_000)


@dataclass
class Routes(Frontend):
    unlogged: Unlogged

    async def _seen(self, request: Request) -> Sight:
        _, caller = await self._addressed(request)
        return await self._sight(request, caller, thread_id_of(request))

    async def _queried(self, request: Request, decoder: Decoder[T]) -> tuple[T, Sight]:
        """For a POST that only reads."""
        _, caller = await self._addressed(request)
        body = await read_body(request, decoder, optional=True)
        return body, await self._sight(request, caller, thread_id_of(request))

    async def _thread(self, request: Request) -> tuple[str, Caller, Thread]:
        """In order to change it."""
        agent, caller = await self._addressed(request)
        return agent, caller, await self.runtime.thread(thread_id_of(request), caller, may_be_new=True)

    async def _posted(self, request: Request, decoder: Decoder[T]) -> tuple[T, str, Caller, Thread]:
        """The thread is looked up last: while a body arrives, an empty thread may become someone else's."""
        agent, caller = await self._addressed(request)
        body = await read_body(request, decoder, optional=True)
        return body, agent, caller, await self.runtime.thread(thread_id_of(request), caller, may_be_new=True)

    async def _start(self, request: Request, given: RunRequest, agent: str, caller: Caller, thread: Thread) -> Started:
        """Its `run_id` is None if it only answered some of the open questions."""
        tree = await self._tree(self.runtime.owners_sight(thread, caller))
        start = await aside(lambda: given.start(tree, thread.id, agent, caller))
        noted = None if thread.seq else await self.unlogged.metadata.get(caller.owner, thread.id)
        if not thread.seq:  # the hooks give a new thread's metadata with its first run
            start.labels = Labels(metadata=(noted or {}) | (given.metadata or {}) or None)
        started = await self.runtime.start(start, partial(self.callers.hold_stream, request))
        if started.run_id is None and not start.answers:
            raise nothing_new()
        if noted:
            await self.unlogged.metadata.put(None, caller.owner, thread.id)
        return started
