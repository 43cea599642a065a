"""Runs and run streams, for LangGraph's clients."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from urllib.parse import quote

import msgspec
from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from runwire.aside import aside
from runwire.model.events import Event, RunFinished
from runwire.model.jsontext import encode
from runwire.model.request import Count
from runwire.model.tree import Tree
from runwire.protocols.common import CUT
from runwire.protocols.langgraph import resources
from runwire.protocols.langgraph.messages import Json
from runwire.protocols.langgraph.request import RunRequest
from runwire.protocols.langgraph.run_stream import MODES, RunStream, Wanted
from runwire.runtime.sight import Follower, Sight
from runwire.runtime.starting import Started
from runwire.runtime.thread import Encodings, Thread
from runwire.server.frontends.langgraph_base import PING, THREAD, Routes
from runwire.server.http import json_response, read_query
from runwire.server.native import last_event_id
from runwire.server.openapi import Operation
from runwire.server.reading import reaching
from runwire.server.streams import EventStream

_REQUEST = msgspec.json.Decoder(RunRequest)
_RUN = f"{THREAD}/runs/{{runId}}"


class RunsQuery(Struct):
    limit: Count = 10
    offset: Count = 0
    status: str | None = None


class JoinQuery(Struct):
    stream_mode: str = ""
    stream_subgraphs: bool | None = None
    cancel_on_disconnect: bool = False


class _Awaited(EventStream):
    media_type = "application/json"


class Runs(Routes):
    def operations(self) -> list[Operation]:
        return [
            Operation("POST", f"{THREAD}/runs/stream", self.stream_run, events=Json, body=RunRequest),
            Operation("POST", f"{THREAD}/runs/wait", self.wait_for_run, answer=Json, body=RunRequest),
            Operation("POST", f"{THREAD}/runs", self.create_run, answer=Json, body=RunRequest),
            Operation("GET", f"{THREAD}/runs", self.list_runs, answer=list[Json], query=RunsQuery),
            Operation("GET", _RUN, self.get_run, answer=Json),
            Operation("GET", f"{_RUN}/stream", self.join_stream, events=Json, query=JoinQuery),
            Operation("GET", f"{_RUN}/join", self.join_run, answer=Json, query=JoinQuery),
            Operation("POST", f"{_RUN}/cancel", self.interrupt_run, 204),
        ]

    async def stream_run(self, request: Request) -> Response:
        """Start a run, and follow it."""
        given, started, run_id = await self._begin(request)
        after, cancels = 0 if started.run_id else started.before, given.on_disconnect == "cancel"
        return await self._stream(started, run_id, _wanted(given), after, cancels)

    async def create_run(self, request: Request) -> Response:
        """Start a run."""
        _, started, run_id = await self._begin(request)
        response = json_response(await self._run(started.sight, run_id))
        response.headers["Content-Location"] = _path(started.thread, run_id)
        return response

    async def wait_for_run(self, request: Request) -> Response:
        """Start a run, and answer with the values at its end."""
        self.callers.hold_stream(request)
        given, started, run_id = await self._begin(request)
        return await self._output(started.sight, run_id, given.on_disconnect == "cancel")

    async def list_runs(self, request: Request) -> Response:
        """A thread's runs, newest first."""
        sight, query = await self._seen(request), read_query(request, RunsQuery)
        tree = await self._tree(sight)
        runs = (resources.run(tree, sight.thread.id, run_id) for run_id in reversed(tree.starts))
        fitting = (run for run in runs if query.status in (None, "", run["status"]))
        return json_response(list(islice(fitting, query.offset, query.offset + query.limit)))

    async def get_run(self, request: Request) -> Response:
        """A run, with its status."""
        return json_response(await self._run(await self._seen(request), request.path_params["runId"]))

    async def join_stream(self, request: Request) -> Response:
        """Follow a run from `Last-Event-ID`, or from its start."""
        sight, query = await self._seen(request), read_query(request, JoinQuery)
        after = 0 if request.headers.get("last-event-id") == "-1" else last_event_id(request) or 0
        run_id = request.path_params["runId"]
        first = await self.unlogged.wanted.get(sight.thread.owner, sight.thread.id, run_id) or Wanted()
        subgraphs = first.subgraphs if query.stream_subgraphs is None else query.stream_subgraphs
        wanted = Wanted(tuple(filter(None, query.stream_mode.split(","))) or first.modes, subgraphs)
        reaching(sight.thread, after)
        joined = Started.joined(sight, run_id, after)
        return await self._stream(joined, run_id, wanted, after, query.cancel_on_disconnect)

    async def join_run(self, request: Request) -> Response:
        """Wait for a run, and answer with the values at its end."""
        sight, query = await self._seen(request), read_query(request, JoinQuery)
        return await self._output(sight, request.path_params["runId"], query.cancel_on_disconnect)

    async def interrupt_run(self, request: Request) -> Response:
        """Stop a run, keeping its output."""
        _, caller, thread = await self._thread(request)
        await self.runtime.cancel(thread.id, caller, request.path_params["runId"])
        return Response(status_code=204)

    async def _begin(self, request: Request) -> tuple[RunRequest, Started, str]:
        """An answer that leaves other questions open starts no run, so the newest stands for it."""
        given, agent, caller, thread = await self._posted(request, _REQUEST)
        started = await self._start(request, given, agent, caller, thread)
        run_id = started.run_id or await started.sight.ask(lambda tree: tree.newest or "")
        if given.stream_mode:
            await self.unlogged.wanted.put(_wanted(given), thread.owner, thread.id, run_id)
        return given, started, run_id

    async def _stream(self, started: Started, run_id: str, wanted: Wanted, after: int, cancels: bool) -> Response:
        sight, thread = started.sight, started.thread
        tree = await self._tree(sight)
        encoder = RunStream(wanted, _short_of_the_end(tree, run_id, after))
        encoder.tree = tree
        left = _stopping(sight, run_id) if cancels and started.run_id else None
        reader = started.reader(tree.starts[run_id].seq - 1, run_id)
        prepared: list[bytes] = []

        async def prepare(events: list[Event]) -> None:  # its values are the whole conversation
            prepared.append(await aside(lambda: encoder.encode(events, {})))

        def frames(events: list[Event], shared: Encodings) -> bytes:
            return prepared.pop() if prepared else encoder.encode(events, shared)

        response = EventStream(self.streams, reader, frames, ping=PING, prepare=prepare, last=encoder.close, left=left)
        response.headers["Content-Location"] = path = _path(thread, run_id)
        if not cancels:  # where the SDKs reconnect; they put it after their base URL
            response.headers["Location"] = f"{path}/stream?{wanted.query}"
        return response

    async def _run(self, sight: Sight, run_id: str) -> Json:
        return await sight.ask(lambda tree: resources.run(tree, sight.thread.id, run_id))

    async def _output(self, sight: Sight, run_id: str, cancels: bool) -> Response:
        """Whoever waits is one of the run's readers, and gets blank lines as heartbeats."""
        thread = sight.thread
        if not (thread.run and thread.run.id == run_id):
            return json_response(await aside(partial(resources.output, await self._tree(sight), thread.id, run_id)))
        output = resources.failure(CUT)

        async def prepare(events: list[Event]) -> None:
            nonlocal output
            if any(type(event) is RunFinished for event in events):
                output = await aside(partial(resources.output, await self._tree(sight), thread.id, run_id))

        return _Awaited(
            self.streams,
            Follower(sight, thread.seq, run=run_id),
            lambda _events, _shared: b"",
            ping=b"\n",
            prepare=prepare,
            last=lambda: encode(output),
            left=_stopping(sight, run_id) if cancels else None,
        )


def _stopping(sight: Sight, run_id: str) -> Callable[[], None] | None:
    """Only its owner can stop a run by hanging up."""
    return partial(sight.thread.stop_run, run_id) if sight.is_owner else None


def _wanted(given: RunRequest) -> Wanted:
    modes = [given.stream_mode] if isinstance(given.stream_mode, str) else given.stream_mode or ["values"]
    return Wanted(tuple(mode for mode in MODES if mode in modes), bool(given.stream_subgraphs))


def _short_of_the_end(tree: Tree, run_id: str, after: int) -> int:
    """A reader whose cursor is past a run's end is still told how it ended."""
    return min([after, *(event.seq - 1 for event in tree.own_events(run_id) if type(event) is RunFinished)])


def _path(thread: Thread, run_id: str) -> str:
    return f"/threads/{quote(thread.id, safe='')}/runs/{quote(run_id, safe='')}"
