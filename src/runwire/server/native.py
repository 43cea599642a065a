"""The routes under /v1."""

import base64
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response

from runwire.model.errors import Problem
from runwire.model.events import FeedbackGiven, RunEnding
from runwire.model.jsontext import encode
from runwire.model.request import Id, Start
from runwire.model.selector import Selector
from runwire.protocols import native
from runwire.protocols.websocket import Count
from runwire.runtime.runtime import Runtime
from runwire.runtime.thread import Reader, Thread
from runwire.server.callers import Callers
from runwire.server.http import json_response, read_body, read_query
from runwire.server.reading import open_reader, reaching, selecting
from runwire.server.streams import EventStream, Streams
from runwire.store.base import Head

PageSize = Annotated[int, Meta(ge=1, le=1000)]

# No blank line follows: once they have seen an id, some parsers take a comment and a blank line for an empty event.
_PING = b": ping\n"
_START = msgspec.json.Decoder(native.StartRun)
_ANSWER = msgspec.json.Decoder(native.Answer)
_FEEDBACK = msgspec.json.Decoder(native.Feedback)


class Selection(Struct, forbid_unknown_fields=True):
    channels: str | None = None
    namespaces: str | None = None
    depth: Count | None = None
    outline: bool = False

    def selector(self) -> Selector:
        return Selector.parse(self.channels, self.namespaces, self.depth, self.outline)


class EventsQuery(Selection):
    after: Count = 0
    follow: Literal["true", "run", "false"] = "true"


class ViewQuery(Selection):
    run: str | None = None
    at: Count | None = None
    limit: PageSize = 200
    before: Count | None = None


class ListQuery(Struct, forbid_unknown_fields=True):
    limit: PageSize = 50
    cursor: str | None = None


class RunAccepted(Struct, rename="camel"):
    thread_id: str
    run_id: str | None  # None after an answer that started no run
    after: int  # the cursor from which the run's events are read


class RunEnded(Struct, rename="camel"):
    run_id: str
    status: RunEnding


class ThreadList(Struct):
    threads: list[Head]
    cursor: str | None  # of the next page, if there is one


class NativeApi:
    def __init__(self, runtime: Runtime, streams: Streams, callers: Callers) -> None:
        self._callers = callers
        self._runtime = runtime
        self._streams = streams

    async def start_run(self, request: Request) -> Response:
        """Start a run, and its thread if that is new. With `Accept: text/event-stream` the answer is its events."""
        caller = await self._callers.of(request)
        return await self._start(request, (await read_body(request, _START)).start(_thread_id(request), caller))

    async def answer(self, request: Request) -> Response:
        """Answer a question. The last open one's answer starts the next run, and is answered as a start is."""
        caller = await self._callers.of(request)
        answers = {request.path_params["interruptId"]: (await read_body(request, _ANSWER)).answer}
        return await self._start(request, Start(_thread_id(request), None, [], caller, answers))

    async def give_feedback(self, request: Request) -> Response:
        """Score a message. It is logged, and passed to a backend that takes feedback."""
        caller, given = await self._callers.of(request), await read_body(request, _FEEDBACK)
        feedback = FeedbackGiven(message_id=given.message_id, score=given.score, comment=given.comment)
        await self._runtime.give_feedback(_thread_id(request), caller, feedback)
        return Response(status_code=204)

    async def read_events(self, request: Request) -> Response:
        """A thread's events after a cursor, as SSE with `seq` as the id. `Last-Event-ID` overrides `after`."""
        query, resumed = read_query(request, EventsQuery), _last_event_id(request)
        selector, after = query.selector(), query.after if resumed is None else resumed
        thread = await self._thread(request)
        reader = open_reader(self._runtime, thread, after, "false" if request.method == "HEAD" else query.follow)
        return await self._stream(thread, reader, selector)

    async def read_thread(self, request: Request) -> Response:
        """A branch's view and its cursor, newest page first."""
        query = read_query(request, ViewQuery)
        selector = query.selector()
        thread = reaching(await self._thread(request), query.at or 0)
        tree = await self._runtime.tree(thread, thread.seq if query.at is None else query.at)
        if query.run is not None and query.run not in tree.starts:
            raise Problem(404, "unknown_run", f"There is no run {query.run!r} in this thread.")
        return json_response(tree.view(selector, query.run).page(query.limit, query.before))

    async def list_threads(self, request: Request) -> Response:
        """Threads, those with the latest start or end of a run first."""
        caller, query = await self._callers.of(request), read_query(request, ListQuery)
        try:
            before = query.cursor and msgspec.json.decode(
                base64.urlsafe_b64decode(query.cursor), type=tuple[Count, str]
            )
        except ValueError:
            raise Problem(400, "invalid_query", "The cursor is not one that this route gave out.") from None
        heads = await self._runtime.log.heads(query.limit + 1, before or None, caller.owner)
        page = heads[: query.limit]
        cursor = (
            base64.urlsafe_b64encode(encode((page[-1].updated_at, page[-1].id))).decode() if heads != page else None
        )
        return json_response(ThreadList([replace(head, owner=None) for head in page], cursor))

    async def cancel_run(self, request: Request) -> Response:
        """Stop a run and its backend's work, keeping its output. A run that has ended stays as it ended."""
        caller, run_id = await self._callers.of(request), request.path_params["runId"]
        return json_response(RunEnded(run_id, await self._runtime.cancel(_thread_id(request), caller, run_id)))

    async def erase_thread(self, request: Request) -> Response:
        """Erase a thread for good, cancelling its active run."""
        await self._runtime.erase(_thread_id(request), await self._callers.of(request))
        return Response(status_code=204)

    async def _thread(self, request: Request) -> Thread:
        return await self._runtime.thread(_thread_id(request), await self._callers.of(request))

    async def _start(self, request: Request, start: Start) -> Response:
        selector, resumed = read_query(request, Selection).selector(), _last_event_id(request)
        started = await self._runtime.start(start)
        if "text/event-stream" in request.headers.get("accept", "").lower():
            after = started.before if started.is_new else max(started.before, resumed or 0)
            reader = started.reader(self._runtime.log, after, started.run_id)
            return await self._stream(reaching(started.thread, after), reader, selector)
        return json_response(RunAccepted(start.thread_id, started.run_id, started.before), 202)

    async def _stream(self, thread: Thread, reader: Reader, selector: Selector) -> Response:
        encode_events = await selecting(self._runtime, thread, reader.cursor, selector, native.frames)
        return EventStream(self._streams, reader, encode_events, ping=_PING)


def _thread_id(request: Request) -> str:
    try:
        return msgspec.convert(request.path_params["threadId"], Id)
    except msgspec.ValidationError:
        detail = "A thread's id has at most 256 characters, and no spaces, slashes or control characters."
        raise Problem(400, "invalid_request", detail) from None


def _last_event_id(request: Request) -> int | None:
    header = request.headers.get("last-event-id")
    try:
        return msgspec.convert(header, Count, strict=False) if header else None
    except msgspec.ValidationError:
        raise Problem(400, "invalid_cursor", "Last-Event-ID must be the seq of an event.") from None
