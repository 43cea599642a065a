from dataclasses import dataclass
from math import inf

from starlette.requests import Request

from runwire.model.request import Caller
from runwire.model.tree import Tree
from runwire.runtime.agent import agent_named
from runwire.runtime.runtime import Runtime
from runwire.runtime.sight import Sight
from runwire.server.callers import Callers
from runwire.server.openapi import Operation
from runwire.server.reading import what_of
from runwire.server.streams import Streams


@dataclass
class Frontend:
    runtime: Runtime
    streams: Streams
    callers: Callers

    def operations(self) -> list[Operation]:
        """Their paths follow `/agents/{agent}`."""
        raise NotImplementedError

    async def _addressed(self, request: Request) -> tuple[str, Caller]:
        """The agent that the URL names, and who is calling."""
        caller = await self.callers.of(request)
        return agent_named(self.runtime.agents, request.path_params["agent"], caller).name, caller

    async def _sight(self, request: Request, caller: Caller, thread_id: str) -> Sight:
        """A thread is stored from its first run on, so one that is unknown counts as empty."""
        return await self.runtime.sight(thread_id, caller, what_of(request), may_be_new=True)

    async def _tree(self, sight: Sight, at: int | None = None) -> Tree:
        """The whole thread, for a protocol whose history cannot come in pages."""
        return await sight.ask(lambda tree: tree, at=at, turns=inf)
