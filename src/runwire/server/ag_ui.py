"""The route for AG-UI clients."""

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from runwire.model.selector import Selector
from runwire.protocols.ag_ui.encoder import Encoder
from runwire.protocols.ag_ui.request import RunAgentInput
from runwire.runtime.runtime import Runtime
from runwire.runtime.thread import Reader
from runwire.server.http import read_body
from runwire.server.streams import EventStream, Streams

_INPUT = msgspec.json.Decoder(RunAgentInput)
_ROOT = Selector(depth=0)


class AgUiApi:
    def __init__(self, runtime: Runtime, streams: Streams) -> None:
        self._runtime = runtime
        self._streams = streams

    async def run_agent(self, request: Request) -> Response:
        """Run an agent for an AG-UI client. A request with nothing new joins the active run, or gets the history."""
        given = await read_body(request, _INPUT)
        started = await self._runtime.start(given.start(request.path_params["agent"]))
        tree, following = started.tree, started.run_id
        held = {message.id for message in given.messages} if started.is_new else ()
        encoder = Encoder(given.thread_id, given.run_id or started.run_id or tree.newest or "history", held)
        first = encoder.start()
        if not started.is_new:
            view = tree.view(_ROOT, started.run_id)
            last = view.runs[-1] if view.runs else None
            following = last.id if last and last.status == "running" else None
            if last:
                first += encoder.restore(view)
            if not following:
                first += encoder.repeat_ending(last) if last and started.run_id else encoder.end_history(last)
        reader = Reader(
            self._runtime.log, started.thread, tree.seq, run=following, last=None if following else tree.seq
        )
        return EventStream(
            self._streams,
            reader,
            lambda events, _: encoder.encode(events),
            ping=b": ping\n\n",
            first=first,
            last=encoder.close,
        )
