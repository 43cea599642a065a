"""A thread while something is using it, and reading its log from a cursor."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from runwire.model.errors import Problem
from runwire.model.events import BlockDelta, Event, RunFinished, RunRetrying, RunStarted, Sharing, ThreadUpdated
from runwire.policy.visibility import Hidden
from runwire.store.base import Head, erased
from runwire.store.log import Log

if TYPE_CHECKING:
    from runwire.runtime.run import ActiveRun

# Of one batch, shared by the readers that want it in the same form. Each kind of veil has a table of its own in it.
Encodings = dict[Hashable, Any]
Push = Callable[[list[Event], Encodings], bool]

_RECENT_TRANSIENTS = 1024
_READS_AT_ONCE = 2
_FAR_BEHIND = 64  # events
_NOBODY: frozenset[str] = frozenset()


class Moved(Exception):
    """The thread is not where it was thought to be, and is to be looked for again."""


@dataclass
class RemoteRun:
    """An active run that this process does not drive."""

    id: str
    stop: Callable[[], None]
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class Thread:
    __slots__ = (
        "__weakref__",
        "_turns",
        "agents",
        "damaged_head",
        "erased",
        "id",
        "is_ours",
        "is_stand_in",
        "loaded",
        "lock",
        "owner",
        "queue",
        "retired",
        "revision",
        "run",
        "seq",
        "sharing",
        "transient_count",
        "transients",
        "waiting",
        "was_read",
        "watchers",
        "winding_down",
    )

    def __init__(self, id: str, *, is_stand_in: bool = False, is_ours: bool = True) -> None:
        self.id = id
        self.is_ours = is_ours  # in a cluster, only while this node owns it
        self.watchers = _NOBODY  # the other nodes that are told of its commits
        self.is_stand_in = is_stand_in  # for someone else's: it is empty, and stays so
        self.seq = 0  # of the last committed event
        self.owner: str | None = None
        self.sharing: Sharing | None = None
        self.agents: frozenset[str] = frozenset()  # of all its runs
        self.revision = 0  # counts the changes to those two, which decide who sees what
        self.retired: dict[str, Hidden] = {}  # what is hidden by those of its agents that are no longer configured
        self.loaded = False
        self.erased = False
        self.damaged_head: Head | None = None
        self.run: ActiveRun | RemoteRun | None = None  # until its `run.finished` is committed
        self.winding_down: asyncio.Task[None] | None = None  # telling the last run's backend to stop
        self.lock = asyncio.Lock()  # held to load it, add to it or erase it
        self.queue = asyncio.Lock()  # held by the first of the starts that wait their turn
        self._turns: dict[str, asyncio.Semaphore] = {}
        self.waiting: dict[Reader, None] = {}  # the readers that have had every event
        # A reader that is a moment behind still gets transient events: each is kept with the seq that it follows.
        self.transients: deque[tuple[int, int, Event]] | None = None
        self.transient_count = 0
        self.was_read = False  # by a reader that follows it, since this was last looked at

    def check_ours(self) -> None:
        if not self.is_ours:
            raise Moved

    @property
    def exists(self) -> bool:
        return bool(self.seq or self.erased)

    def unknown(self) -> Problem:
        """Also for someone else's thread, which looks like none."""
        return Problem(404, "unknown_thread", f"There is no thread {self.id!r}. Starting a run creates it.")

    def check_not_erased(self) -> None:
        if self.erased:
            raise erased(self.id)

    @asynccontextmanager
    async def turn(self, line: str = "load") -> AsyncIterator[None]:
        """Held to read much of it. A crowd that joins at once gets in a few at a time, so commits go on between.

        Each step of joining has its own line, or one who had begun would fall behind again while all the rest begin.
        """
        turns = self._turns.setdefault(line, asyncio.Semaphore(_READS_AT_ONCE))
        await turns.acquire()
        try:
            yield
        finally:
            asyncio.get_running_loop().call_soon(turns.release)  # a read from memory never lets the loop go round

    def stop_run(self, run_id: str) -> None:
        """Without waiting for its ending. Nothing happens if that run is no longer the active one."""
        if self.run and self.run.id == run_id:
            self.run.stop()

    def publish(self, events: list[Event]) -> None:
        """These events are now on disk, apart from the transient ones."""
        last, quiet = events[-1], True
        if type(last) is BlockDelta and len(events) == 1:
            self.seq = last.seq
        else:
            quiet = self._note(events)
        encodings: Encodings = {}
        behind = False
        for reader in self.waiting:
            behind |= not reader.offer(events, encodings, quiet)
        if behind:
            self.waiting = {reader: None for reader in self.waiting if reader.is_waiting}

    def pass_by(self, events: list[Event]) -> None:
        """Like `publish`, but each reader is to read them from the log."""
        self._note(events)
        self.wake_readers()

    def stands_as(self, head: Head) -> None:
        """Catch up with the store."""
        agents, sharing = frozenset(head.agents), head.sharing
        if (agents, sharing) != (self.agents, self.sharing):
            self.agents, self.sharing, self.revision = agents, sharing, self.revision + 1
        self.owner = head.owner
        self.damaged_head = head if head.status == "damaged" else None
        if head.status == "erased":
            self.close_for_good()
        elif (seq := max(head.seq, head.status_seq)) > self.seq:
            self.seq = seq
            self.wake_readers()

    def close_for_good(self) -> None:
        """It has been erased."""
        self.erased, self.sharing, self.damaged_head = True, None, None
        self.forget_run()

    def forget_run(self) -> None:
        """For one whose ending will not be published."""
        if self.run:
            self.run.ended.set()
        self.run = None
        self.wake_readers()

    def fail_readers(self, error: Exception) -> None:
        waiting, self.waiting = self.waiting, {}
        for reader in waiting:
            reader.fail(error)

    def wake_readers(self) -> None:
        waiting, self.waiting = self.waiting, {}
        for reader in waiting:
            reader.wake([])

    def _note(self, events: list[Event]) -> bool:
        """Returns False if readers' own tasks must see these events."""
        quiet = True
        for event in events:
            if not event.seq:
                self.transient_count += 1
                self.transients = self.transients or deque(maxlen=_RECENT_TRANSIENTS)
                self.transients.append((self.transient_count, self.seq, event))
                continue
            self.seq = event.seq
            if type(event) is RunFinished and self.run:
                self.run.ended.set()
                self.run, quiet = None, False
            elif type(event) is RunRetrying:
                quiet = False
            elif type(event) is RunStarted and event.agent is not None and event.agent not in self.agents:
                self.agents, self.revision, quiet = self.agents | {event.agent}, self.revision + 1, False
            elif type(event) is ThreadUpdated and event.sharing:
                self.sharing, self.revision, quiet = event.sharing, self.revision + 1, False
        return quiet


class Reader:
    """Follows a thread. One that keeps up is handed each commit; one that does not reads the log, and holds nothing."""

    __slots__ = (
        "_last",
        "_line",
        "_log",
        "_pointers",
        "_push",
        "_run",
        "_stay",
        "_thread",
        "_woken",
        "cursor",
        "transients_seen",
    )

    def __init__(
        self,
        log: Log,
        thread: Thread,
        after: int,
        *,
        last: int | None = None,
        run: str | None = None,
        stay: bool = False,
        pointers: bool = False,
    ) -> None:
        """It ends at seq `last`, or with the run `run`, or when no run is active; with `stay`, never.

        With `pointers`, it has no need of large payloads.
        """
        self._pointers = pointers
        self.cursor = after
        self.transients_seen = thread.transient_count  # it gets none from before its time
        self._log = log
        self._thread = thread
        self._last = last
        self._line = "first page"
        self._run = run
        self._stay = stay
        self._push: Push | None = None
        self._woken: asyncio.Future[list[Event]] | None = None

    @property
    def is_waiting(self) -> bool:
        return self._woken is not None

    async def next(self, push: Push | None = None) -> list[Event] | None:
        """The next events, perhaps none; None at the end.

        While this waits, commits go to `push` and no task is woken, until `push` says that it can take no more.
        """
        thread = self._thread
        if thread.erased or (self._last is not None and self.cursor >= self._last):
            return None
        thread.was_read |= self._last is None
        if self.cursor < thread.seq or self.transients_seen < thread.transient_count:
            async with thread.turn(self._line) if thread.seq - self.cursor > _FAR_BEHIND else nullcontext():
                events, self._line = await self._catch_up(), "further pages"
        elif self._stay or (thread.run and self._run in (None, thread.run.id)):
            self._push, self._woken = push, asyncio.get_running_loop().create_future()
            thread.waiting[self] = None
            try:
                events = await self._woken
            finally:
                self.nudge()
        else:
            return None
        events = self._up_to_end(events)
        self.cursor = next((event.seq for event in reversed(events) if event.seq), self.cursor)
        return events

    def offer(self, events: list[Event], encodings: Encodings, quiet: bool) -> bool:
        """Take a commit. Returns whether it goes on waiting."""
        thread = self._thread
        self.transients_seen = thread.transient_count
        if quiet and self._push:
            self.cursor = thread.seq
            try:
                if self._push(events, encodings):
                    return True
            except Exception as error:  # it is this reader's fault, and must not reach the committer
                self.fail(error)
            events = []
        self.wake(events)
        return False

    def fail(self, error: Exception) -> None:
        if self._woken and not self._woken.done():
            self._woken.set_exception(error)
        self.wake([])

    def nudge(self) -> None:
        """Make a `next` that is waiting return."""
        if self._woken:
            del self._thread.waiting[self]
            self.wake([])

    def offer_nothing(self, push: Push | None) -> None:
        """Like `nudge`, but with `push` no task is woken, unless that can take no more."""
        try:
            if not (push and self._woken and push([], {})):
                self.nudge()
        except Exception as error:  # it must not end the sweep
            del self._thread.waiting[self]
            self.fail(error)

    def stop(self, *, at_once: bool = True) -> None:
        """End now, or after what is already committed."""
        last = self.cursor if at_once else self._thread.seq
        self._last = last if self._last is None else min(last, self._last)
        self.nudge()

    async def _catch_up(self) -> list[Event]:
        thread, events = self._thread, []
        if self.cursor < thread.seq:
            events = await self._log.read(thread.id, self.cursor, pointers=self._pointers)
            if not events and not thread.erased:
                raise await self._log.why_missing(thread.id, self.cursor)
            del events[thread.seq - self.cursor :]  # the store may be ahead of what the thread's owner has told
        if self.transients_seen == thread.transient_count:
            return events
        reached = events[-1].seq if events else self.cursor
        due = [item for item in thread.transients or () if item[0] > self.transients_seen and item[1] <= reached]
        self.transients_seen = due[-1][0] if due else self.transients_seen
        placed = [(event.seq, 0, event) for event in events] + [(after, count, event) for count, after, event in due]
        return [event for *_, event in sorted(placed, key=lambda item: item[:2])]

    def wake(self, events: list[Event]) -> None:
        woken, self._woken, self._push = self._woken, None, None
        if woken and not woken.done():
            woken.set_result(events)

    def _up_to_end(self, events: list[Event]) -> list[Event]:
        for at, event in enumerate(events if self._run or self._last is not None else ()):
            another_run = self._run and type(event) is RunStarted and event.run_id != self._run
            if another_run or (self._last is not None and event.seq > self._last):
                self._last = event.seq - 1
                return events[:at]
            if self._run and type(event) is RunFinished:
                self._last = event.seq
                return events[: at + 1]
        return events
