"""Reading a thread's selected events from a cursor, for SSE and the WebSocket alike."""

from collections.abc import Callable

from runwire.model.errors import Problem
from runwire.model.events import Event
from runwire.model.selector import Selector
from runwire.model.tree import Tree
from runwire.runtime.runtime import Runtime
from runwire.runtime.thread import Encodings, Reader, Thread


def reaching(thread: Thread, cursor: int) -> Thread:
    if cursor > thread.seq:
        detail = f"The cursor {cursor} is past the thread's end, {thread.seq}. Load the thread again, and use its seq."
        raise Problem(400, "cursor_past_end", detail)
    return thread


def open_reader(runtime: Runtime, thread: Thread, after: int, follow: str) -> Reader:
    last = thread.seq if follow == "false" else None
    return Reader(runtime.log, reaching(thread, after), after, last=last, stay=follow == "true")


async def selecting(
    runtime: Runtime, thread: Thread, after: int, selector: Selector, write: Callable[[list[Event]], bytes]
) -> Callable[[list[Event], Encodings], bytes]:
    """Makes the function that selects from each batch after the cursor, and encodes the result with `write`."""
    if selector.wants_values:  # each such reader keeps its own states current
        states = await runtime.loader(thread, at=after).ask(Tree.states)
        return lambda events, _: write(selector.select(events, states))
    form = (write, selector)

    def encode(events: list[Event], shared: Encodings) -> bytes:
        if (body := shared.get(form)) is None:
            body = shared[form] = write(selector.select(events))
        return body

    return encode
