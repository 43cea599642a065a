"""The route for AG-UI clients."""

from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from runwire.model.events import Event
from runwire.protocols.ag_ui.encoder import Encoder
from runwire.protocols.ag_ui.request import RunAgentInput
from runwire.server.frontends.base import Frontend
from runwire.server.http import read_body
from runwire.server.openapi import Operation
from runwire.server.streams import EventStream

_INPUT = msgspec.json.Decoder(RunAgentInput)


class AgUi(Frontend):
    def operations(self) -> list[Operation]:
        return [Operation("POST", "/ag-ui", self.run_agent, events=dict[str, Any], body=RunAgentInput)]

    async def run_agent(self, request: Request) -> Response:
        """Run an agent for an AG-UI client. A request with nothing new joins the active run, or gets the history."""
        (agent, caller), given = await self._addressed(request), await read_body(request, _INPUT)
        started = await self.runtime.start(given.start(agent, caller))
        thread, following = started.thread, started.run_id
        if started.inherited:
            held = {message.id for message in given.messages}
            cursor = started.before
            encoder = Encoder(thread.id, following, held, started.inherited.surfaces, started.inherited.waiting)
            first = encoder.start()
        else:
            view = await self._view(thread, following)
            last = view.runs[-1] if view.runs else None
            following = last.id if last and last.status == "running" else None
            cursor, encoder = view.seq, Encoder(thread.id, following or given.run_id)
            first = encoder.start() + (encoder.restore(view) if last else b"")
            if not following:
                first += encoder.repeat_ending(last) if last and started.run_id else encoder.end_history(last)

        async def prepare(events: list[Event]) -> None:
            for event in encoder.rewriting(events):
                encoder.views[event.seq] = await self._view(thread, at=event.seq)

        return EventStream(
            self.streams,
            started.reader(self.runtime.log, cursor, following),
            encoder.encode,
            ping=b": ping\n\n",
            first=first,
            prepare=prepare,
            last=encoder.close,
        )
