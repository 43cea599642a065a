"""LangGraph's channel protocol: commands, and a thread's event stream."""

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from runwire.model.errors import Problem
from runwire.model.events import Event, RunStarted
from runwire.model.tree import Tree
from runwire.protocols.langgraph.channels import Channels, EventsRequest
from runwire.protocols.langgraph.commands import ThreadCommand
from runwire.protocols.langgraph.messages import Json
from runwire.runtime.sight import Follower, Sight
from runwire.runtime.thread import Push
from runwire.server.frontends.langgraph_base import PING, THREAD, Routes
from runwire.server.http import json_response
from runwire.server.openapi import Operation
from runwire.server.reading import reaching
from runwire.server.streams import EventStream

_COMMAND = msgspec.json.Decoder(ThreadCommand)
_EVENTS = msgspec.json.Decoder(EventsRequest)


class _ThreadReader(Follower):
    """Between runs it takes no pushes, since the encoder needs the thread loaded before a run's start."""

    def __init__(self, sight: Sight, after: int, encoder: Channels) -> None:
        super().__init__(sight, after, stay=True)
        self._encoder = encoder
        self.transients_seen = 0  # the hook opens its stream only after the command that starts the run

    async def next(self, push: Push | None = None) -> list[Event] | None:
        return await super().next(push if self._encoder.run_id else None)


class ChannelRoutes(Routes):
    def operations(self) -> list[Operation]:
        return [
            Operation("POST", f"{THREAD}/commands", self.take_command, answer=Json, body=ThreadCommand),
            Operation("POST", f"{THREAD}/stream/events", self.stream_events, events=Json, body=EventsRequest),
        ]

    async def take_command(self, request: Request) -> Response:
        """Start a run, or respond to interrupts. A command that is refused is answered with `type: "error"`."""
        command, agent, caller, thread = await self._posted(request, _COMMAND)
        try:
            started = await self._start(request, command.request(), agent, caller, thread)
        except Problem as problem:
            return json_response(command.refusal(problem))
        return json_response(command.success(started.run_id, started.before))

    async def stream_events(self, request: Request) -> Response:
        """A thread's events after `since`, or else from its newest run's start. It stays open between runs."""
        wanted, sight = await self._queried(request, _EVENTS)
        reaching(sight.thread, wanted.since or 0)
        tree, encoder = await self._tree(sight), Channels(wanted)
        first = _first_run(tree, wanted.since)

        async def prepare(events: list[Event]) -> None:
            if any(type(event) is RunStarted for event in events):
                encoder.tree = await self._tree(sight)

        return EventStream(
            self.streams,
            _ThreadReader(sight, first.seq - 1 if first else 0, encoder),
            encoder.encode,
            ping=PING,
            first=encoder.earlier_subagents(tree, first.run_id) if first else b"",
            prepare=prepare,
        )


def _first_run(tree: Tree, since: int | None) -> RunStarted | None:
    """Without a cursor, no earlier run: the hook would take its ending for that of the run that it has started."""
    begun = (started for started in reversed(tree.starts.values()) if since is None or started.seq <= max(since, 1))
    return next(begun, None)
