"""Reading a thread's selected events from a cursor, for SSE and the WebSocket alike."""

from collections.abc import Callable
from typing import NamedTuple

from starlette.requests import Request

from runwire.model.errors import Problem
from runwire.model.events import Event, RunFinished
from runwire.model.pace import Pace
from runwire.model.payloads import public_inline, public_pointing
from runwire.model.selector import Selector
from runwire.model.tree import Tree
from runwire.protocols.native import Payloads
from runwire.runtime.sight import Follower, Sight
from runwire.runtime.thread import Encodings, Thread
from runwire.server.paced import PacedFollower


def reaching(thread: Thread, cursor: int) -> Thread:
    if cursor > thread.seq:
        detail = f"The cursor {cursor} is past the thread's end, {thread.seq}. Load the thread again, and use its seq."
        raise Problem(400, "cursor_past_end", detail)
    return thread


def what_of(request: Request) -> str:
    """For the record of operators' reads. A query is left out, since it may hold a ticket or a thread's metadata."""
    return f"{request.method} {request.scope['path']}"


def giving(sight: Sight, payloads: Payloads) -> Sight:
    return sight if payloads == "inline" else sight.with_pointers()


class Span(NamedTuple):
    """Where one run's events are in the log."""

    run_id: str
    after: int
    last: int | None  # None while it is active


async def span_of(sight: Sight, run_id: str) -> Span:
    events = await sight.with_pointers().ask(lambda tree: tree.own_events(run_id), only_folded=True)
    return Span(run_id, events[0].seq - 1, next((e.seq for e in events if type(e) is RunFinished), None))


def open_reader(sight: Sight, after: int, follow: str, span: Span | None = None, pace: Pace | None = None) -> Follower:
    thread = reaching(sight.thread, after)
    last, run, stay = thread.seq if follow == "false" else None, None, follow == "true"
    if span:
        after, last, run, stay = max(after, span.after), span.last or last, span.run_id, False
    if pace is None:
        return Follower(sight, after, last=last, run=run, stay=stay)
    return PacedFollower(sight, after, pace, last=last, run=run, stay=stay)


async def selecting(
    sight: Sight, after: int, selector: Selector, write: Callable[[list[Event]], bytes]
) -> Callable[[list[Event], Encodings], bytes]:
    """Makes the function that selects from each batch after the cursor, and encodes the result with `write`."""
    show = public_pointing if sight.pointers else public_inline
    if selector.wants_values:  # each such reader keeps its own states current
        states = await sight.with_pointers().ask(Tree.states, at=after)
        return lambda events, _: write(selector.select(events, states, show))
    form = (write, selector, show)

    def encode(events: list[Event], shared: Encodings) -> bytes:
        body: bytes | None
        if (body := shared.get(form)) is None:
            body = shared[form] = write(selector.select(events, None, show))
        return body

    return encode
