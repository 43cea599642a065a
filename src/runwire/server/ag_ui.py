"""The route for AG-UI clients."""

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from runwire.model.events import Event, RunRetrying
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
        if started.is_new:
            held = {message.id for message in given.messages}
            cursor, encoder = started.before, Encoder(thread.id, following, held, started.surfaces)
            first = encoder.start()
        else:
            tree = await self._runtime.tree(thread, tree=started.tree)
            view = tree.view(EVERYTHING, started.run_id)
            last = view.runs[-1] if view.runs else None
            following = last.id if last and last.status == "running" else None
            cursor, encoder = tree.seq, Encoder(thread.id, following or given.run_id)
            first = encoder.start() + (encoder.restore(view) if last else b"")
            if not following:
                first += encoder.repeat_ending(last) if last and started.run_id else encoder.end_history(last)

        async def prepare(events: list[Event]) -> None:
            """AG-UI can take text back only by sending the whole thread without it."""
            for event in events:
                if type(event) is RunRetrying and event.discarded:
                    tree = await self._runtime.tree(thread, event.seq)
                    encoder.views[event.seq] = tree.view(EVERYTHING, event.run_id)

        return EventStream(
            self._streams,
            started.reader(self._runtime.log, cursor, following),
            encoder.encode,
            ping=b": ping\n\n",
            first=first,
            prepare=prepare,
            last=encoder.close,
        )
