"""What every protocol calls: start a run, stop it, read a thread, erase it."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from runwire.backends.adapter import Adapter
from runwire.model import events as ev
from runwire.model.errors import Problem, RunFailure
from runwire.model.logged import about
from runwire.model.request import Caller, Start
from runwire.runtime import erasure, remarks
from runwire.runtime.access import check_access, standing_of
from runwire.runtime.admission import Admission
from runwire.runtime.agent import Agent
from runwire.runtime.cluster.cluster import Cluster
from runwire.runtime.committer import Committer, unavailable
from runwire.runtime.expiry import expire_questions
from runwire.runtime.launch import Work
from runwire.runtime.limits import Limits
from runwire.runtime.loader import Loader
from runwire.runtime.notices import Listener, Notices
from runwire.runtime.observer import Meter, Observer
from runwire.runtime.resume import read_back, take_up
from runwire.runtime.run import ActiveRun
from runwire.runtime.sight import Sight
from runwire.runtime.starting import Started, start_run
from runwire.runtime.thread import Moved, Thread
from runwire.runtime.threads import Threads
from runwire.store.base import Person, Read, Store, StoreError, check_readable, person_of
from runwire.store.compaction import keep_compact
from runwire.store.log import Log

logger = logging.getLogger("runwire")

_LAST_COMMIT_SECONDS = 3
_STARTING_SECONDS = 30  # for a request that had chosen its backend just before a reload


class Runtime:
    def __init__(
        self,
        log: Log,
        agents: Iterable[Agent],
        listeners: Sequence[Listener],
        limits: Limits,
        serves: bool,
        meter: Meter | None,
    ) -> None:
        self.log = log
        self.limits = limits
        self.agents = {agent.name: agent for agent in agents}
        self.serves = serves  # and is not a command's, which leaves runs and chores alone
        self.draining = asyncio.Event()
        self.observer = Observer(log, meter, serves=serves)
        shared: Any = log.store if hasattr(log.store, "node") else None
        self.threads = Cluster(self, shared) if shared else Threads(self)
        self.threads.errands[remarks.REMARK] = partial(remarks.take_remark, self)
        self._tasks: set[asyncio.Task[None]] = set()
        self._replaced: dict[int, Adapter] = {}  # by a reload, and not yet closed
        self._listeners = listeners
        self._notices = Notices(self, listeners) if listeners else None

    @classmethod
    async def open(
        cls,
        store: Store,
        agents: Iterable[Agent],
        listeners: Sequence[Listener] = (),
        limits: Limits | None = None,
        *,
        serves: bool = True,
        meter: Meter | None = None,
    ) -> "Runtime":
        runtime = cls(await Log.open(store), agents, listeners, limits or Limits(), serves, meter)
        await runtime.log.flush()
        runtime.begin_commits()
        await runtime.threads.open()
        if serves:
            runtime.spawn(runtime._tidy())
            runtime.spawn(keep_compact(store))
        if runtime._notices:
            runtime.spawn(runtime._notices.run())
        return runtime

    def begin_commits(self) -> None:
        self.committer = Committer(self.log, self.limits, self.threads, self.observer)
        self.admission = Admission(self.committer.busy if self.serves else ())
        self.spawn(self.committer.run())

    def reconfigure(self, agents: Iterable[Agent]) -> None:
        """For runs that start from now on. Those that are active keep what they have."""
        old, adapters = dict(self.agents), self._adapters()
        self.agents.clear()
        self.agents.update({agent.name: agent for agent in agents})
        self.threads.heed(old, self.agents)
        if replaced := {key: adapters[key] for key in adapters.keys() - self._adapters().keys()}:
            self._replaced |= replaced
            self.spawn(self._close_when_unused(list(replaced)))

    def check_ready(self) -> None:
        if self.draining.is_set():
            raise Problem(503, "shutting_down", "The server is shutting down. Try again once it is back.")
        self.threads.check_in_touch()
        if self.committer.failing:
            raise unavailable()

    async def thread(
        self, thread_id: str, caller: Caller, *, may_be_new: bool = False, to_claim: bool = False
    ) -> Thread:
        """A thread that the caller may change. To read one, take a `sight`."""
        thread = await self._reached(thread_id, caller, to_claim=to_claim)
        check_access(caller, thread, self.agents, may_be_new=may_be_new)
        return thread

    async def sight(self, thread_id: str, caller: Caller, what: str, *, may_be_new: bool = False) -> Sight:
        """A thread that the caller may read. `what` names the read, for the record that is kept of an operator's."""
        thread = await self._reached(thread_id, caller)
        standing = standing_of(caller, thread, self.agents)
        if standing is None or not (thread.exists or may_be_new):
            raise thread.unknown()
        thread.check_not_erased()
        if standing == "operator":
            await self.record_reads(caller, what, [(thread.id, person_of(thread.owner))])
        return Sight(self.log, self.agents, thread, caller, standing)

    def owners_sight(self, thread: Thread, caller: Caller) -> Sight:
        return Sight(self.log, self.agents, thread, caller, "owner")

    async def record_reads(self, operator: Caller, what: str, threads: Sequence[tuple[str | None, Person]]) -> None:
        """Each is a thread's id and its owner. If this raises, nothing may be sent."""
        who, now = Person(operator.tenant, operator.user), ev.now_ms()
        await self.log.store.record([Read(None, now, who, what, *thread) for thread in threads])

    async def _reached(self, thread_id: str, caller: Caller, *, to_claim: bool = False) -> Thread:
        """Someone else's thread takes the same path as an unknown one, so that every answer is the same."""
        thread = await self.threads.get(thread_id, to_claim=to_claim)
        if not standing_of(caller, thread, self.agents):
            return Thread(thread_id, is_stand_in=True)
        check_readable(thread.damaged_head)
        return thread

    def loader(
        self,
        thread: Thread,
        *,
        at: int | None = None,
        turns: float = 0,
        pointers: bool = False,
        only_folded: bool = False,
    ) -> Loader:
        """With nothing hidden, so what it gives is never for a client."""
        return Loader(self.log, thread, at=at, turns=turns, pointers=pointers, only_folded=only_folded)

    async def start(self, start: Start, before_waiting: Callable[[], None] = lambda: None) -> Started:
        """Return once `run.started` is committed. Raises `Problem`, as `before_waiting` may."""
        return await start_run(self, start, before_waiting)

    async def cancel(self, thread_id: str, caller: Caller, run_id: str) -> str:
        """Stop a run, and return how it ended: an earlier ending is never rewritten."""
        thread = await self.thread(thread_id, caller)
        if (active := thread.run) and active.id == run_id:
            active.stop()
            await active.ended.wait()
        return await self.loader(thread, pointers=True).ask(lambda tree: tree.run(run_id).status)

    async def stop(self, thread_id: str, caller: Caller) -> bool:
        """Cancel whichever run is active, for clients that know no run's id. Returns whether there was one."""
        if active := (await self.thread(thread_id, caller, may_be_new=True)).run:
            await self.cancel(thread_id, caller, active.id)
        return active is not None

    async def erase(self, thread_id: str, caller: Caller) -> None:
        check_access(caller, thread := await self.threads.get(thread_id), self.agents, may_be_new=False)
        await erasure.erase(self, [thread])

    async def drain(self, seconds: float) -> None:
        """Refuse new runs, give the active ones time to finish, and end those that cannot be resumed."""
        self.draining.set()
        await self._wait_for_runs(seconds)
        failure = RunFailure("server_shutdown", "The server shut down before the run finished.", retryable=True)
        for run in self._active_runs():
            if run.detach():
                self.committer.release(run.outbox.thread)
            else:
                run.stop(failure)
        telling = [task for run in self._active_runs() if (task := run.outbox.thread.winding_down)]
        with suppress(TimeoutError, Problem):
            async with asyncio.timeout(_LAST_COMMIT_SECONDS):
                await asyncio.gather(self.committer.committed(), *(run.outbox.drain() for run in self._active_runs()))
                if telling:
                    await asyncio.wait(telling, timeout=1)

    async def close(self, drain_seconds: float) -> None:
        await self.drain(0 if self.draining.is_set() else drain_seconds)
        with suppress(StoreError):  # the journal keeps what this cannot move
            await self.log.flush()
            if self._notices:
                await self._notices.save()
        await self.threads.close()
        for task in self._tasks:
            task.cancel()
        await _close([*(self._replaced | self._adapters()).values(), *self._listeners])
        await self.log.store.close()

    def activate(self, thread: Thread, run: ActiveRun, work: Work) -> None:
        if thread.run:  # it is being taken over, and some may be waiting for its end
            run.ended = thread.run.ended
        thread.run = run
        self.committer.occupy(thread)
        with self.observer.beginning(thread, run):
            self.spawn(run.drive(work))

    async def recover(self, thread: Thread) -> None:
        """Resume the run that a server has left in one of our threads, or else end it."""
        try:
            tree, grammar = await read_back(self.log, thread)
            thread.check_ours()
            if grammar.active and (taken_up := take_up(self.committer, thread, tree, grammar, self.agents)):
                self.activate(thread, *taken_up)
        except Exception as error:  # one damaged thread must not keep the server down
            if isinstance(error, Moved) or (isinstance(error, StoreError) and not error.is_damage):
                raise
            logger.error("Cannot end the active run of thread %s: %s", thread.id, error, extra=about(thread.id))
            thread.forget_run()

    def _adapters(self) -> dict[int, Adapter]:
        return {id(backend.adapter): backend.adapter for agent in self.agents.values() for backend in agent.backends}

    async def _close_when_unused(self, keys: list[int]) -> None:
        await asyncio.sleep(_STARTING_SECONDS)
        await self._wait_for_runs(None)
        await asyncio.sleep(_STARTING_SECONDS)  # the last may still be telling its backend to stop
        unused = (self._replaced.keys() & keys) - self._adapters().keys()
        await _close([self._replaced.pop(key) for key in unused])

    async def _wait_for_runs(self, seconds: float | None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for run in self._active_runs():
                    await run.ended.wait()

    def _active_runs(self) -> list[ActiveRun]:
        return [thread.run for thread in self.committer.busy if isinstance(thread.run, ActiveRun)]

    async def _tidy(self) -> None:
        while True:
            await asyncio.sleep(1)
            for run in self._active_runs():
                run.stop_if_overdue(self.limits.run_seconds)
            with suppress(StoreError):  # the journal keeps the events, and the next commit reports the fault
                await self.log.tidy()
                await expire_questions(self)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


async def _close(connected: list[object]) -> None:
    for each in connected:
        if close := getattr(each, "close", None):
            await close()
