"""The route for AG-UI clients."""

from math import inf

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from runwire.model.events import Event
from runwire.model.selector import EVERYTHING
from runwire.protocols.ag_ui.encoder import Encoder
from runwire.protocols.ag_ui.request import RunAgentInput
from runwire.runtime.runtime import Runtime
from runwire.server.callers import Callers
from runwire.server.http import read_body
from runwire.server.streams import EventStream, Streams

_INPUT = msgspec.json.Decoder(RunAgentInput)


class AgUiApi:
    def __init__(self, runtime: Runtime, streams: Streams, callers: Callers) -> None:
        self._runtime = runtime
        self._streams = streams
        self._callers = callers

    async def run_agent(self, request: Request) -> Response:
        """Run an agent for an AG-UI client. A request with nothing new joins the active run, or gets the history."""
        caller, given = await self._callers.of(request), await read_body(request, _INPUT)
        started = await self._runtime.start(given.start(request.path_params["agent"], caller))
        thread, following = started.thread, started.run_id
        if started.inherited:
            held = {message.id for message in given.messages}
            cursor = started.before
            encoder = Encoder(thread.id, following, held, started.inherited.surfaces, started.inherited.waiting)
            first = encoder.start()
        else:
            view = await self._runtime.loader(thread, turns=inf).ask(lambda tree: tree.view(EVERYTHING, following))
            last = view.runs[-1] if view.runs else None
            following = last.id if last and last.status == "running" else None
            cursor, encoder = view.seq, Encoder(thread.id, following or given.run_id)
            first = encoder.start() + (encoder.restore(view) if last else b"")
            if not following:
                first += encoder.repeat_ending(last) if last and started.run_id else encoder.end_history(last)

        async def prepare(events: list[Event]) -> None:
            for event in encoder.rewriting(events):
                loader = self._runtime.loader(thread, at=event.seq, turns=inf)
                encoder.views[event.seq] = await loader.ask(lambda tree: tree.view(EVERYTHING))

        return EventStream(
            self._streams,
            started.reader(self._runtime.log, cursor, following),
            encoder.encode,
            ping=b": ping\n\n",
            first=first,
            prepare=prepare,
            last=encoder.close,
        )
