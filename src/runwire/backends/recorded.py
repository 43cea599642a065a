"""The adapter that answers with runs that were recorded, one after another."""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice
from time import monotonic

from msgspec.structs import replace

from runwire.dialects import failures
from runwire.dialects.runwire.playback import Playback
from runwire.model import events as ev
from runwire.model import jsontext
from runwire.model.errors import RunFailure
from runwire.model.events import Event
from runwire.model.inputs import is_given
from runwire.model.pace import Pace
from runwire.model.request import Request
from runwire.model.states import States
from runwire.model.tree import begins_turn
from runwire.model.writer import Writer

_AT_A_TIME = 256  # events, after which other runs get their turn


@dataclass(frozen=True)
class Take:
    """What a backend did in one run, from `run.started` to `run.finished`."""

    events: list[Event]
    opens_turn: bool  # it answers a user's message, and not an answer or a result

    @cached_property
    def waits(self) -> bool:
        ending = self.events[-1]
        return isinstance(ending, ev.RunFinished) and ending.finish in ("interrupt", "tool_calls")


def takes_of(runs: Iterable[list[Event]]) -> list[Take]:
    """Each run of a branch, with what it inherits. One with no input follows the run before it, if that waits."""
    takes: list[Take] = []
    states = States()
    for run in runs:
        said = any(map(begins_turn, run)) and type(run[0]) is ev.RunStarted and run[0].agent is not None
        takes.append(Take(list(_output(run, states)), said or not (takes and takes[-1].waits)))
    return takes


class Recorded:
    side_effects = False
    obeys_rules = True  # it runs no tool

    def __init__(self, takes: list[Take], speed: float = 1, max_pause: float | None = None) -> None:
        self._takes = takes
        self._pace = Pace(speed, max_pause)

    async def generate(self, request: Request, writer: Writer) -> None:
        """The memo has the take that this branch played last, how far, and in which run and turn."""
        number, after = self._choose(request)
        take = self._takes[number]
        turn = request.memo.get("turn", -1) + (take.opens_turn and not after)
        writer.remember(take=number, run=request.run_id, turn=turn, played=after)
        for question in request.answers:
            if question.kind == "approval" and not question.approved:
                _deny(writer, question.tool_call_id, question.reason)
        decoder = Playback(writer, None)
        events = _rest_of(take.events, after)
        pace = self._pace.restarted()
        pace.add(events, monotonic())
        while pace:
            await asyncio.sleep(pace.wait(monotonic()))
            for count, event in enumerate(pace.take(monotonic()), 1):
                if type(event) is ev.MessageFinished and event.status == "complete":
                    writer.remember(played=event.seq)
                decoder.feed(b"", jsontext.encode(_as_of_now(event, turn)))
                if writer.full or not count % _AT_A_TIME:
                    await writer.drain()
                    await asyncio.sleep(0)
        if not decoder.ended:
            raise failures.truncated()

    def _choose(self, request: Request) -> tuple[int, int]:
        """The take's number, and how many of its events the branch already has."""
        memo, takes = request.memo, self._takes
        last = memo.get("take", -1)
        is_new_turn = any(message.role == "user" for message in request.inputs)
        if not is_new_turn and 0 <= last < len(takes):
            if all(run.id != memo.get("run") for run in request.history.runs):  # this is a variant of that run
                return last, memo.get("played", 0)
            if last + 1 == len(takes) or takes[last + 1].opens_turn:
                raise RunFailure("recording_ended", "The recording has nothing that follows here. Send a new message.")
            return last + 1, 0
        following = islice(cycle(range(len(takes))), last + 1, None)
        return next(number for number in following if takes[number].opens_turn), 0


def _output(run: list[Event], states: States) -> Iterator[Event]:
    """As one run, numbered afresh, without the client's part or the private side. `states` is kept current."""
    for seq, event in enumerate(_without_input(_with_whole_state(run, states)), 1):
        yield replace(event, seq=seq, run_id=run[0].run_id, private=None)


def _with_whole_state(run: list[Event], states: States) -> Iterator[Event]:
    """The thread that it is played in may have any state, to which its patches would not apply."""
    is_first = True
    for event in run:
        if type(event) is not ev.StatePatched or (event.patch and event.namespace):
            yield event
        elif event.patch:
            state = states.apply(event)
            yield ev.StateSnapshot(state=jsontext.copy(state), time=event.time) if is_first else event
            is_first = False


def _without_input(run: Iterable[Event]) -> Iterator[Event]:
    given: set[str] = set()
    has_input = False
    for event in run:
        if type(event) is ev.RunStarted:
            has_input = event.agent is not None  # in a response body, even a user's words are the backend's
            yield from (ev.MessageFinished(id, "failed", True, time=event.time) for id in event.discarded)
        if (type(event) is ev.MessageStarted and has_input and is_given(event)) or given.intersection(_ids(event)):
            given.update(_ids(event)[: 1 if type(event) is ev.ToolFinished else None])
        elif type(event) is not ev.FeedbackGiven:
            yield event
        if type(event) is ev.RunFinished:
            return


def _ids(event: Event) -> list[str]:
    """Of the message, block or call that it is about, and of the message that holds that."""
    names = ("message_id", "block_id") if isinstance(event, ev.MessageEvent) else ("message_id", "tool_call_id")
    return [id for name in names if (id := getattr(event, name, None))]


def _rest_of(events: list[Event], after: int) -> list[Event]:
    """A variant keeps the messages that were finished, so one that was still open begins again."""
    if not after:
        return events
    past, again = events[:after], list[Event]()
    unfinished = {e.message_id for e in past if type(e) is ev.MessageStarted}
    unfinished -= {e.message_id for e in past if type(e) is ev.MessageFinished}
    for event in past:
        if unfinished.intersection(_ids(event)):
            unfinished.update(_ids(event))
            again.append(replace(event, time=past[-1].time))
    return [*again, *events[after:]]


def _as_of_now(event: Event, turn: int) -> Event:
    """Each turn's subagents are new ones, and a question has as long to be answered as it had."""
    if turn and event.namespace:
        event = replace(event, namespace=tuple(f"{step}-{turn + 1}" for step in event.namespace))
    if type(event) is ev.InterruptRaised and event.expires_at is not None:
        left = event.expires_at - event.time
        event = replace(event, expires_at=ev.now_ms() + left if left > 0 else None)
    return event


def _deny(writer: Writer, call_id: str | None, reason: str | None) -> None:
    """Whatever the recording goes on to say, the log must not show a refused call as run."""
    if call := writer.open_calls.get(call_id or ""):
        call.end("denied", reason)
