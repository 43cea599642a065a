"""The routes that start, follow, answer and stop runs."""

from functools import partial
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response

from runwire.model.errors import Problem
from runwire.model.events import FeedbackGiven
from runwire.model.pace import Pace, Pause, Speed
from runwire.model.request import Count, Retry, Start
from runwire.model.selector import Selector
from runwire.protocols import native
from runwire.runtime import remarks
from runwire.runtime.agent import agents_for
from runwire.runtime.runtime import Runtime
from runwire.runtime.sight import Follower, Sight
from runwire.server.callers import Callers
from runwire.server.http import checked_id, json_response, read_body, read_query
from runwire.server.reading import giving, open_reader, reaching, selecting, span_of, what_of
from runwire.server.streams import EventStream, Streams

# No blank line follows: once they have seen an id, some parsers take a comment and a blank line for an empty event.
_PING = b": ping\n"
_START = msgspec.json.Decoder(native.StartRun)
_RETRY = msgspec.json.Decoder(native.RetryRun)
_CONTINUE = msgspec.json.Decoder(native.Continue)
_PROGRESS = msgspec.json.Decoder(native.Progress)
_ANSWER = msgspec.json.Decoder(native.Answer)
_FEEDBACK = msgspec.json.Decoder(native.Feedback)


class Selection(Struct, forbid_unknown_fields=True):
    channels: str | None = None
    namespaces: str | None = None
    depth: Count | None = None
    outline: bool = False
    payloads: native.Payloads = "pointer"

    def selector(self) -> Selector:
        return Selector.parse(self.channels, self.namespaces, self.depth, self.outline)


class EventsQuery(Selection, rename="camel"):
    after: Count = 0
    follow: Literal["true", "run", "false"] = "true"
    also: str = ""  # further selections as JSON objects, joined by commas
    run: str | None = None
    speed: Speed | None = None
    max_pause: Pause | None = None

    def pace(self) -> Pace | None:
        return None if self.speed is None and self.max_pause is None else Pace(self.speed or 1, self.max_pause)

    def selector(self) -> Selector:
        try:
            others = msgspec.json.decode(f"[{self.also}]", type=list[Selection])
        except (msgspec.DecodeError, RecursionError) as error:
            raise Problem(400, "invalid_query", f"Each `also` must be a selection in JSON: {error}.") from None
        return super().selector().joined([other.selector() for other in others])


class RunEnded(Struct, rename="camel"):
    run_id: str
    status: str


class NativeApi:
    def __init__(self, runtime: Runtime, streams: Streams, callers: Callers) -> None:
        self._callers = callers
        self._runtime = runtime
        self._streams = streams

    async def list_agents(self, request: Request) -> Response:
        """The names of the agents that the caller may use."""
        return json_response(native.Agents(list(agents_for(self._runtime.agents, await self._callers.of(request)))))

    async def start_run(self, request: Request) -> Response:
        """Start a run, and its thread if that is new. With `Accept: text/event-stream` the answer is its events."""
        caller = await self._callers.of(request)
        return await self._start(request, (await read_body(request, _START)).start(thread_id_of(request), caller))

    async def retry_run(self, request: Request) -> Response:
        """Start a variant of a run: the same again, from one of its messages, or with other `input`."""
        caller, given = await self._callers.of(request), await read_body(request, _RETRY, optional=True)
        retry = Retry(request.path_params["runId"], given.from_message_id)
        return await self._start(request, replace(given.start(thread_id_of(request), caller), retry=retry))

    async def continue_run(self, request: Request) -> Response:
        """Start a variant that goes on from the last finished message of a run that failed or was stopped."""
        caller, given = await self._callers.of(request), await read_body(request, _CONTINUE, optional=True)
        retry = Retry(request.path_params["runId"], continues=True)
        return await self._start(request, replace(given.start(thread_id_of(request), caller), retry=retry))

    async def report_progress(self, request: Request) -> Response:
        """Say that the client is running a call, and how far it has got. With `claim`, only if no other client is."""
        caller, given = await self._callers.of(request), await read_body(request, _PROGRESS, optional=True)
        call_id = request.path_params["toolCallId"]
        await remarks.report_progress(
            self._runtime, thread_id_of(request), caller, call_id, given.progress, given.claim
        )
        return Response(status_code=204)

    async def answer(self, request: Request) -> Response:
        """Answer a question, or close it. The last open one starts the next run, and is answered as a start is."""
        caller = await self._callers.of(request)
        answers = {request.path_params["interruptId"]: (await read_body(request, _ANSWER)).answer}
        return await self._start(request, Start(thread_id_of(request), None, [], caller, answers))

    async def give_feedback(self, request: Request) -> Response:
        """Score a message, in place of any earlier score. It is logged, and passed to a backend that takes feedback."""
        caller, given = await self._callers.of(request), await read_body(request, _FEEDBACK)
        feedback = FeedbackGiven(message_id=given.message_id, score=given.score, comment=given.comment, tags=given.tags)
        await remarks.give_feedback(self._runtime, thread_id_of(request), caller, feedback)
        return Response(status_code=204)

    async def read_events(self, request: Request) -> Response:
        """A thread's events after a cursor, as SSE with `seq` as the id. `Last-Event-ID` overrides `after`.

        With `run`, only that run's. With `speed` or `maxPause`, they come with the pauses that were between them.
        """
        query, resumed = read_query(request, EventsQuery), last_event_id(request)
        selector, after = query.selector(), query.after if resumed is None else resumed
        sight = await self._runtime.sight(thread_id_of(request), await self._callers.of(request), what_of(request))
        sight = giving(sight, query.payloads)
        span = None if query.run is None else await span_of(sight, query.run)
        follow, pace = ("false", None) if request.method == "HEAD" else (query.follow, query.pace())
        reader = open_reader(sight, after, follow, span, pace)
        return await self._stream(sight, reader, selector)

    async def cancel_run(self, request: Request) -> Response:
        """Stop a run and its backend's work, keeping its output. A run that has ended stays as it ended."""
        caller, run_id = await self._callers.of(request), request.path_params["runId"]
        return json_response(RunEnded(run_id, await self._runtime.cancel(thread_id_of(request), caller, run_id)))

    async def _start(self, request: Request, start: Start) -> Response:
        query = read_query(request, Selection)
        selector, resumed = query.selector(), last_event_id(request)
        started = await self._runtime.start(start, partial(self._callers.hold_stream, request))
        if "text/event-stream" in request.headers.get("accept", "").lower():
            after = started.before if started.inherited else max(started.before, resumed or 0)
            reaching(started.thread, after)
            started.sight = giving(started.sight, query.payloads)
            return await self._stream(started.sight, started.reader(after, started.run_id), selector)
        return json_response(native.RunAccepted(start.thread_id, started.run_id, started.before), 202)

    async def _stream(self, sight: Sight, reader: Follower, selector: Selector) -> Response:
        encode_events = await selecting(sight, reader.cursor, selector, native.frames)
        return EventStream(self._streams, reader, encode_events, ping=_PING)


def thread_id_of(request: Request) -> str:
    return checked_id(request.path_params["threadId"])


def last_event_id(request: Request) -> int | None:
    header = request.headers.get("last-event-id")
    try:
        return msgspec.convert(header, Count, strict=False) if header else None
    except msgspec.ValidationError:
        raise Problem(400, "invalid_cursor", "Last-Event-ID must be the seq of an event.") from None
