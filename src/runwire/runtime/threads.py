"""The threads that are in use, in a process that owns them all. `cluster/` extends it for one among many."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakValueDictionary

from runwire.model.errors import Problem
from runwire.model.events import Event, now_ms
from runwire.runtime.agent import Agent
from runwire.runtime.recorded import recorded_rules
from runwire.runtime.thread import Moved, Thread
from runwire.store.base import StoreError

if TYPE_CHECKING:
    from runwire.runtime.runtime import Runtime
    from runwire.store.postgres.node import Node

T = TypeVar("T")
# Work that only a thread's owner can do. What it takes and gives must be plain data.
Errand = Callable[[Thread, Any], Awaitable[Any]]

STOP = "stop"  # takes a run's id
TAKEN_UP_AT_A_TIME = 8  # runs, since the commit that all streams wait for reads each of them again

_AT_THE_START = 8_000  # events that are read to take runs up before the server answers: about a tenth of a second
_A_THREAD = 500  # what one costs besides, in events


class Threads:
    node: "Node | None" = None  # its place in a cluster
    patience = 0.0  # seconds, with a thread that has no owner to be reached

    def __init__(self, runtime: "Runtime") -> None:
        self.runtime = runtime
        self.in_use: WeakValueDictionary[str, Thread] = WeakValueDictionary()  # kept by their runs and readers
        self.errands: dict[str, Errand] = {}
        self.outage = (now := now_ms()), now  # between these times a server last went away, and its readers with it
        self._left: set[str] = set()  # the threads in which it left a run that is yet to be taken up
        self._taking_up = asyncio.Semaphore(TAKEN_UP_AT_A_TIME)

    async def open(self) -> None:
        """Take up the runs that were active when the server stopped. If that is much work, it goes on after this."""
        if not self.runtime.serves:
            return
        self._left, work = set(await self.runtime.log.store.running()), 0
        for thread_id in list(self._left):
            if (work := work + (await self._loaded(thread_id)).seq + _A_THREAD) > _AT_THE_START:
                break
            await self.get(thread_id)
        waiting = list(self._left)
        for _ in range(TAKEN_UP_AT_A_TIME // 2):  # the other places are for those that are asked for
            self.runtime.spawn(self._take_up_the_rest(waiting))

    async def close(self) -> None:
        pass

    async def get(self, thread_id: str, *, to_claim: bool = False) -> Thread:
        """Whoever asks, so it is never for a route. With `to_claim` it may be behind, since that catches it up."""
        thread = await self._loaded(thread_id)
        if thread_id in self._left:
            self.runtime.check_ready()
            async with self._taking_up:
                await self.alone(thread, partial(self._take_up, thread))
        return thread

    async def _take_up(self, thread: Thread) -> None:
        if thread.id in self._left:
            self.runtime.check_ready()
            await self.runtime.recover(thread)
            await self.runtime.committer.committed()
            self._left.remove(thread.id)

    async def _take_up_the_rest(self, waiting: list[str]) -> None:
        while waiting:
            try:
                await self.get(thread_id := waiting.pop())
            except (StoreError, Problem):  # the next commit reports the fault
                waiting.insert(0, thread_id)
                await asyncio.sleep(1)

    async def _loaded(self, thread_id: str) -> Thread:
        thread = self.in_use.get(thread_id)
        if thread is None:
            thread = self.in_use[thread_id] = Thread(thread_id)
        if not thread.loaded:
            async with thread.lock:
                if not thread.loaded and (head := await self.runtime.log.head(thread_id)):
                    await self.learn_retired(thread, head.agents)
                    thread.stands_as(head)
                thread.loaded = True
        return thread

    async def learn_retired(self, thread: Thread, agents: list[str]) -> None:
        if self.runtime.serves and (gone := set(agents).difference(self.runtime.agents)):
            thread.retired |= await recorded_rules(self.runtime.log, thread.id, gone)

    def heed(self, old: Mapping[str, Agent], new: Mapping[str, Agent]) -> None:
        """Have those who are reading now look again at what they may see, if a reload has changed that."""
        if {name: agent.visibility for name, agent in old.items()} == {name: a.visibility for name, a in new.items()}:
            return
        gone = {name: agent.hidden_from_any for name, agent in old.items()}
        for thread in list(self.in_use.values()):
            thread.retired = {name: hidden for name, hidden in (gone | thread.retired).items() if name not in new}
            thread.revision += 1
            thread.wake_readers()

    async def alone(self, thread: Thread, work: Callable[[], Awaitable[T]]) -> T:
        """Add to a thread. Even if the request is cancelled, the next waits for this one's commit.

        The thread is ours meanwhile, unless another node has a run in it. Work that raises `Moved` is done again.
        """

        async def claimed() -> T:
            await self.claim(thread)
            return await work()

        async def locked() -> T:
            try:
                async with thread.lock:
                    return await self.insisting(claimed)
            finally:
                self.let_go(thread)

        return await asyncio.shield(locked())

    async def insisting(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Try again for as long as it raises `Moved`, until a failover would have been over."""
        deadline, pause = monotonic() + self.patience, 0.002
        while True:
            try:
                return await attempt()
            except Moved:
                if monotonic() > deadline:
                    raise Problem(503, "thread_moving", "The thread is passing to another node. Try again.") from None
            await asyncio.sleep(pause := min(2 * pause, 0.1))

    async def claim(self, thread: Thread) -> None:
        """Call it with the thread's lock held. Raises `Moved` if another node is about to let it go."""

    def let_go(self, thread: Thread) -> None:
        """It may have nothing more to be written."""

    def after_commit(self) -> None:
        pass

    def relay(self, thread: Thread, after: int, events: list[Event]) -> None:
        """Pass a commit on to the thread's watchers."""

    def tell_of_erasure(self, thread: Thread) -> None:
        pass

    async def at_owner(self, thread: Thread, errand: str, argument: Any) -> Any:
        """Raises `Moved` if no owner answers, though it may have been done."""
        return await self.errands[errand](thread, argument)

    def check_in_touch(self) -> None:
        pass
