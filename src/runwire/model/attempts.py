"""A run's attempts, one for each backend that it tried, and their figures."""

from collections.abc import Iterable

from msgspec import Struct

from runwire.model import events as ev
from runwire.model.events import BlockDelta, Event, ToolDelta, Usage
from runwire.model.inputs import is_given
from runwire.model.price import Price

_LEAST_WRITING = 50  # ms. An event has its commit's time, and a commit gathers for up to 30 ms
_NO_RETRY = ("server_restarted", "moderated", "replaced", "rewritten")  # nothing of the backend's had failed


class Attempt(Struct):
    """Times are Unix ms. One that fell back has failed, whatever became of its run."""

    thread_id: str
    run_id: str
    seq: int  # of the event that began it
    agent: str | None
    backend: str | None
    started_at: int
    first_token_at: int | None = None  # the first text, reasoning or tool call that the backend wrote
    ended_at: int | None = None
    status: str = "running"  # and then one of a run's endings
    error: str | None = None  # its code
    fell_back: bool = False  # another backend took over from it
    usage: Usage | None = None  # its own
    tokens_per_second: float | None = None
    retries: int = 0  # on the same backend
    tool_calls: int = 0  # that it made
    tool_successes: int = 0  # of those, while it lasted
    tool_failures: int = 0
    parent_run_id: str | None = None
    earlier_results: dict[str, bool] = {}  # of calls that were left waiting for this run: whether each succeeded

    @property
    def time_to_first_token(self) -> int | None:
        """In ms, with any retries before it."""
        return None if self.first_token_at is None else max(self.first_token_at - self.started_at, 0)

    def cost(self, price: Price | None) -> float | None:
        usage = self.usage
        return price.of(usage) if price and usage and None not in (usage.input, usage.output) else None


class Attempts:
    """Follows one thread from a `run.started` on. Events between runs change nothing."""

    def __init__(self) -> None:
        self.current: Attempt | None = None
        self._spent = Usage()  # by the run's earlier attempts
        self._pace = _Pace()
        self._messages: set[str] = set()  # the backend's own, while they are open
        self._writing: set[str] = set()  # their open blocks of text and reasoning, and their calls
        self._adopted: set[str] = set()  # calls in a history that the client brought

    def feed(self, events: Iterable[Event]) -> list[Attempt]:
        """Returns those that these events end."""
        ended: list[Attempt] = []
        for event in events:
            if type(event) is BlockDelta or type(event) is ToolDelta:
                if (event.block_id if type(event) is BlockDelta else event.tool_call_id) in self._writing:  # type: ignore[union-attr]
                    self._pace.add(event.time, len(event.delta))
            elif type(event) is ev.RunStarted:
                self._spent, self._adopted = Usage(), set()
                self._begin(event, event.agent, event.backend, event.time).parent_run_id = event.parent_run_id
            elif self.current and event.run_id == self.current.run_id:
                self._take(event, self.current, ended)
        return ended

    def _take(self, event: Event, attempt: Attempt, ended: list[Attempt]) -> None:
        match event:
            case ev.MessageStarted() if event.role == "assistant" and not is_given(event):
                self._messages.add(event.message_id)
                self._pace.pause()
            case ev.MessageFinished():
                self._messages.discard(event.message_id)
            case ev.BlockStarted(kind="text" | "reasoning") if event.message_id in self._messages:
                self._writing.add(event.block_id)
                self._pace.shows_reasoning |= event.kind == "reasoning"
            case ev.BlockFinished():
                self._writing.discard(event.block_id)
            case ev.ToolStarted() if event.message_id is None or event.message_id in self._messages:
                attempt.tool_calls += 1
                self._writing.add(event.tool_call_id)
                self._pace.add(event.time, len(event.name))
            case ev.ToolStarted():
                self._adopted.add(event.tool_call_id)
            case ev.ToolFinished():
                self._take_result(event, attempt)
            case ev.RunRetrying(backend=None):
                attempt.retries += event.reason not in _NO_RETRY
                self._pace.is_spoiled |= bool(event.discarded)
                self._pace.pause()
            case ev.RunRetrying():
                at = (event.private or {}).get("at")
                at = max(min(at, event.time), attempt.started_at) if type(at) is int else event.time
                attempt.fell_back = True
                ended.append(self._end(attempt, at, "failed", event.reason, event.usage))
                self._begin(event, attempt.agent, event.backend, at)
            case ev.RunFinished():
                code = str((event.private or {}).get("fallback_error", event.error.code)) if event.error else None
                ended.append(self._end(attempt, event.time, event.status, code, event.usage))

    def _take_result(self, event: ev.ToolFinished, attempt: Attempt) -> None:
        """A call that was denied or cancelled has neither failed nor succeeded."""
        is_own, succeeded = event.tool_call_id in self._writing, event.status == "success"
        self._writing.discard(event.tool_call_id)
        self._pace.pause()
        if event.status not in ("success", "failure") or event.tool_call_id in self._adopted:
            return
        if is_own:
            attempt.tool_successes += succeeded
            attempt.tool_failures += not succeeded
        else:
            attempt.earlier_results[event.tool_call_id] = succeeded

    def _begin(self, event: Event, agent: str | None, backend: str | None, at: int) -> Attempt:
        self._pace, self._messages, self._writing = _Pace(), set(), set()
        self.current = Attempt(event.thread_id, event.run_id, event.seq, agent, backend, at)
        return self.current

    def _end(self, attempt: Attempt, at: int, status: str, error: str | None, total: Usage | None) -> Attempt:
        attempt.ended_at, attempt.status, attempt.error = at, status, error
        attempt.first_token_at, attempt.usage = self._pace.first, _added(total, self._spent)
        if attempt.usage and status in ("complete", "interrupted"):  # a cut stream's count is behind its text
            attempt.tokens_per_second = self._pace.rate(attempt.usage)
        self._spent, self.current = total or self._spent, None
        return attempt


def attempts_of(events: Iterable[Event]) -> list[Attempt]:
    """Those that end within these events of one thread."""
    return Attempts().feed(events)


def credit(feedback: ev.FeedbackGiven, run: Iterable[Event]) -> None:
    """Name the backend that wrote its message, or mark that a client sent that. `run` is the run that holds it."""
    for event in run:
        if isinstance(event, ev.RunStarted | ev.RunRetrying):
            feedback.backend = event.backend or feedback.backend
        elif type(event) is ev.MessageStarted and event.message_id == feedback.message_id:
            feedback.private = {"given": True} if is_given(event) else None
            return


class _Pace:
    """Times the output while it flows. Nothing shows how long the first piece after a pause took to write."""

    def __init__(self) -> None:
        self.first: int | None = None
        self.shows_reasoning = False
        self.is_spoiled = False  # output was thrown away, and may or may not be in the usage
        self._flowing_since: int | None = None
        self._last = self._earlier_ms = self._characters = self._untimed = 0

    def add(self, time: int, characters: int) -> None:
        if self._flowing_since is None:
            self._flowing_since = time
            self.first = time if self.first is None else self.first
        if time == self._flowing_since:
            self._untimed += characters
        self._last = time
        self._characters += characters

    def pause(self) -> None:
        if self._flowing_since is not None:
            self._earlier_ms += self._last - self._flowing_since
            self._flowing_since = None

    def rate(self, usage: Usage) -> float | None:
        """None unless at least half of the output was timed. Reasoning that was not sent came before it."""
        self.pause()
        tokens = (usage.output or 0) - (0 if self.shows_reasoning else usage.reasoning or 0)
        timed = 1 - self._untimed / self._characters if self._characters else 0
        if self.is_spoiled or not 0 < tokens < 2**53 or timed < 0.5 or self._earlier_ms < _LEAST_WRITING:
            return None
        return tokens * timed * 1000 / self._earlier_ms


def _added(total: Usage | None, before: Usage) -> Usage | None:
    """A count that has not moved since another attempt gave it was not given by this one."""
    own = Usage()
    for name in Usage.__struct_fields__ if total else ():
        now, earlier = getattr(total, name), getattr(before, name)
        if now is not None and (earlier is None or now > earlier):
            setattr(own, name, now - (earlier or 0))
    return None if own == Usage() else own
