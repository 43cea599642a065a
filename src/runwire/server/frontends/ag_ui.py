"""The route for AG-UI clients."""

from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import Any, Literal

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from runwire.aside import aside
from runwire.model import events as ev
from runwire.model.errors import Problem
from runwire.model.events import Event
from runwire.model.request import Start
from runwire.protocols.ag_ui.encoder import Encoder
from runwire.protocols.ag_ui.output import STOCK, Client
from runwire.protocols.ag_ui.request import RunAgentInput
from runwire.protocols.ag_ui.translator import Translator
from runwire.runtime.access import read_only
from runwire.runtime.plan import plan
from runwire.runtime.sight import Sight
from runwire.runtime.starting import Started
from runwire.server.frontends.base import Frontend
from runwire.server.http import read_body, read_query
from runwire.server.openapi import Operation
from runwire.server.streams import EventStream

INPUT = msgspec.json.Decoder(RunAgentInput)


class AgUiQuery(msgspec.Struct):
    subagents: Literal["activities", "messages"] = "activities"


class AgUi(Frontend):
    def operations(self) -> list[Operation]:
        return [Operation("POST", "/ag-ui", self.run_agent, events=dict[str, Any], query=AgUiQuery, body=RunAgentInput)]

    async def run_agent(self, request: Request) -> Response:
        """Run an agent for an AG-UI client. A request with nothing new joins the active run, or gets the history."""
        (agent, caller), given = await self._addressed(request), await read_body(request, INPUT)
        reads_tags = request.scope.get("query_string") and read_query(request, AgUiQuery).subagents == "messages"
        sight = await self._sight(request, caller, given.thread_id)
        if not sight.thread.seq:
            given.parent_run_id = None  # it is from before runwire was put in
        start = await aside(lambda: given.start(agent, caller))
        return await self._run(sight, given, start, Client(reads_tags=True) if reads_tags else STOCK)

    async def _run(self, sight: Sight, given: RunAgentInput, start: Start, client: Client) -> Response:
        started = await (self.runtime.start(start) if sight.is_owner else self._only_reading(sight, start))
        thread, run_id, inherited = started.thread, started.run_id, started.inherited
        if not (inherited and run_id):
            return await self._join(started, given, client)
        held = {message.id for message in given.messages}
        translator = Translator(client, held, inherited.surfaces, inherited.waiting)
        encoder, cursor = Encoder(thread.id, run_id, client, translator), started.before
        first = encoder.start(inherited.parent_run_id)
        if inherited.has_more or (inherited.state != {} and start.state is None):  # the client's copy may not do
            tree = await self._tree(sight)
            cursor = _end_of_input(tree.own_events(run_id), held)
            first += await aside(lambda: encoder.restore([e for e in tree.branch(run_id) if e.seq <= cursor]))
        return self._follow(started, cursor, run_id, encoder, first)

    async def _only_reading(self, sight: Sight, start: Start) -> Started:
        """This protocol reads with the request that starts a run, so others may send one that holds nothing new."""
        tree = await self._tree(sight)
        if start.run_id in tree.starts:
            return Started.joined(sight, start.run_id, tree.seq)
        with suppress(Problem):
            if not start.answers and await aside(partial(plan, tree, start, dict(self.runtime.agents))) is None:
                return Started.joined(sight, None, tree.seq)
        raise read_only(sight.thread)

    async def _join(self, started: Started, given: RunAgentInput, client: Client) -> Response:
        """A branch's history, and the rest of its last run if that is active."""
        tree = await self._tree(started.sight)
        run_id = started.run_id or given.parent_run_id or tree.newest
        last = tree.run(run_id) if run_id else None
        if last and last.status == "running":
            encoder = Encoder(started.thread.id, run_id, client)
            first = encoder.start(last.parent_run_id) + await aside(lambda: encoder.restore(tree.branch(run_id)))
            return self._follow(started, tree.seq, run_id, encoder, first)
        encoder = Encoder(started.thread.id, given.run_id, client)
        first = encoder.start(last.parent_run_id if last and started.run_id else None)
        if last:
            first += await aside(lambda: encoder.restore(tree.branch(run_id)))
            last.variants = siblings if len(siblings := tree.children(last.parent_run_id)) > 1 else None
        first += encoder.encode([]) if started.run_id else encoder.end_history(last)
        return self._follow(started, tree.seq, None, encoder, first)

    def _follow(self, started: Started, cursor: int, run_id: str | None, encoder: Encoder, first: bytes) -> Response:
        reader = started.reader(cursor, run_id)

        async def prepare(events: list[Event]) -> None:
            if encoder.preview(events):
                encoder.rewrite((await self._tree(started.sight, reader.cursor)).branch(run_id))

        return EventStream(
            self.streams, reader, encoder.encode, ping=b": ping\n\n", first=first, prepare=prepare, last=encoder.close
        )


def _end_of_input(run: list[Event], held: Collection[str]) -> int:
    ends = (event.seq for event in run if type(event) is ev.MessageFinished and event.message_id in held)
    return max(ends, default=run[0].seq)
