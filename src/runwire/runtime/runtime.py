"""What every protocol calls: start a run, stop it, read a thread, erase it."""

import asyncio
import logging
from collections.abc import Coroutine, Iterable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from runwire.model import events as ev
from runwire.model.errors import Problem, RunFailure
from runwire.model.grammar import Grammar, GrammarError
from runwire.model.request import Caller, Labels, Start
from runwire.model.snapshot import Snapshot
from runwire.model.surfaces import Surface
from runwire.model.tree import Tree
from runwire.runtime import calls
from runwire.runtime.agent import Agent, agent_named
from runwire.runtime.committer import Committer, LiveOutbox
from runwire.runtime.expiry import expire_questions
from runwire.runtime.labels import relabelled
from runwire.runtime.launch import Launch, Work, prepare
from runwire.runtime.loader import Loader
from runwire.runtime.notices import Listener, Notices
from runwire.runtime.plan import Plan, plan
from runwire.runtime.remarks import pass_on_answers
from runwire.runtime.resume import take_up
from runwire.runtime.run import ActiveRun
from runwire.runtime.thread import Reader, Thread
from runwire.store.base import Store, StoreError
from runwire.store.log import Log

logger = logging.getLogger("runwire")

_LAST_COMMIT_SECONDS = 3


@dataclass
class Inherited:
    """What a new run's events may refer to without repeating it."""

    surfaces: dict[str, Surface]
    waiting: list[str]  # the calls that the client is to run


@dataclass
class Started:
    """The answer to a start. `run_id` is None if the request held nothing new."""

    thread: Thread
    run_id: str | None
    before: int  # the cursor from which the run's events are read
    transients_seen: int | None = None
    inherited: Inherited | None = None  # None unless this request started the run

    def reader(self, log: Log, after: int, run: str | None) -> Reader:
        """Follows `run` to its end. Whoever started it gets its transient events from the first."""
        reader = Reader(log, self.thread, after, run=run, last=None if run else after)
        if self.transients_seen is not None:
            reader.transients_seen = self.transients_seen
        return reader


class Runtime:
    def __init__(self, log: Log, agents: Iterable[Agent], listeners: Sequence[Listener]) -> None:
        self.log = log
        self.agents = {agent.name: agent for agent in agents}
        self._committer = Committer(log)
        self._threads: WeakValueDictionary[str, Thread] = WeakValueDictionary()  # kept by their runs and readers
        self._tasks: set[asyncio.Task[None]] = set()
        self._draining = False
        self._listeners = listeners
        self._notices = Notices(self, listeners) if listeners else None

    @classmethod
    async def open(cls, store: Store, agents: Iterable[Agent], listeners: Sequence[Listener] = ()) -> "Runtime":
        runtime = cls(await Log.open(store), agents, listeners)
        await runtime.log.flush()
        runtime.spawn(runtime._committer.run())
        runtime.spawn(runtime._tidy())
        await runtime._recover()
        if runtime._notices:
            runtime.spawn(runtime._notices.run())
        return runtime

    def check_ready(self) -> None:
        if self._draining:
            raise Problem(503, "shutting_down", "The server is shutting down. Try again once it is back.")
        if self._committer.failing:
            raise Problem(503, "store_unavailable", "The store cannot be written to. The server's log says why.")

    async def thread(self, thread_id: str, caller: Caller, *, may_be_new: bool = False) -> Thread:
        thread = self._threads.get(thread_id)
        if thread is None:
            thread = self._threads[thread_id] = Thread(thread_id)
        if not thread.loaded:
            async with thread.lock:
                if not thread.loaded and (head := await self.log.head(thread_id)):
                    thread.seq, thread.owner, thread.erased = head.seq, head.owner, head.status == "erased"
                thread.loaded = True
        _check_access(thread, caller)
        if not thread.seq and not may_be_new:
            raise _unknown(thread_id)
        return thread

    def loader(self, thread: Thread, *, at: int | None = None, turns: float = 0) -> Loader:
        return Loader(self.log, thread, at=at, turns=turns)

    async def start(self, start: Start) -> Started:
        """Return once `run.started` is committed. Raises `Problem`, having changed nothing."""
        agent = None if start.agent is None else agent_named(self.agents, start.agent)
        thread = await self.thread(start.thread_id, start.caller, may_be_new=agent is not None)
        loader = self.loader(thread, turns=agent.budget.reach if agent else 0)

        def decide(tree: Tree) -> Started | tuple[Tree, Plan, Launch | None]:
            if start.run_id and tree.has_run(start.run_id):
                return Started(thread, start.run_id, tree.starts[start.run_id].seq - 1)
            if (planned := plan(tree, start)) is None:
                return Started(thread, None, tree.seq)
            return tree, planned, prepare(tree, start, planned, self.agents) if planned.runs else None

        while True:
            async with thread.lock:
                _check_access(thread, start.caller)
                head = await self.log.head(thread.id) if start.labels != Labels() else None
                relabel, decided = relabelled(head, start.labels), await loader.ask(decide)
                if isinstance(decided, Started):
                    return decided
                (tree, planned, launch), active = decided, thread.run
                self.check_ready()
                if active is None:
                    snapshot = _snapshot(tree, planned, loader) if launch else None
                    started = await self._launch(thread, tree, planned, launch, relabel, snapshot)
                    if not launch:
                        pass_on_answers(self, tree, planned, start.caller)
                    return started
                # An answer or a result waits for the run that is asking for it.
                replies = start.answers or any(message.answers for message in planned.inputs)
                if not (replies and planned.started.parent_run_id == active.id):
                    if start.if_busy == "reject":
                        detail = f"The run {active.id!r} is active in this thread. Wait, cancel it, or set ifBusy."
                        raise Problem(409, "thread_busy", detail)
                    if start.if_busy == "cancel":
                        active.stop()
            await active.ended.wait()

    async def append(self, thread: Thread, event: ev.Event) -> None:
        """Commit an event that may follow its run's end. The caller holds the thread's lock."""
        self.check_ready()
        LiveOutbox(self._committer, thread, event.run_id).put(event)
        await self._committer.committed()

    async def cancel(self, thread_id: str, caller: Caller, run_id: str) -> str:
        """Stop a run, and return how it ended: an earlier ending is never rewritten."""
        thread = await self.thread(thread_id, caller)
        if (active := thread.run) and active.id == run_id:
            active.stop()
            await active.ended.wait()
        return await self.loader(thread).ask(lambda tree: tree.run(run_id).status)

    async def stop(self, thread_id: str, caller: Caller) -> bool:
        """Cancel whichever run is active, for clients that know no run's id. Returns whether there was one."""
        if active := (await self.thread(thread_id, caller, may_be_new=True)).run:
            await self.cancel(thread_id, caller, active.id)
        return active is not None

    async def erase(self, thread_id: str, caller: Caller) -> None:
        thread = await self.thread(thread_id, caller)
        async with thread.lock:
            if active := thread.run:
                active.stop()
                await active.ended.wait()
            thread.erased = True  # first, so that no reader takes the missing events for damage
            try:
                await asyncio.shield(self.log.erase(thread_id))
            except StoreError:
                thread.erased = False
                raise
            for reader in list(thread.waiting):
                reader.stop()

    async def drain(self, seconds: float) -> None:
        """Refuse new runs, give the active ones time to finish, and end those that cannot be resumed."""
        self._draining = True
        await self._wait_for_runs(seconds)
        failure = RunFailure("server_shutdown", "The server shut down before the run finished.", retryable=True)
        for run in self._active_runs():
            if run.detach():
                self._committer.busy.discard(run.outbox.thread)
            else:
                run.stop(failure)
        telling = [task for run in self._active_runs() if (task := run.outbox.thread.winding_down)]
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_COMMIT_SECONDS):
                await self._committer.committed()
                if telling:
                    await asyncio.wait(telling, timeout=1)

    async def close(self, drain_seconds: float) -> None:
        await self.drain(0 if self._draining else drain_seconds)
        with suppress(StoreError):  # the journal keeps what this cannot move
            await self.log.flush()
            if self._notices:
                await self._notices.save()
        for task in self._tasks:
            task.cancel()
        adapters = {id(b.adapter): b.adapter for agent in self.agents.values() for b in agent.backends}
        for connected in [*adapters.values(), *self._listeners]:
            if close := getattr(connected, "close", None):
                await close()
        await self.log.store.close()

    async def _launch(
        self,
        thread: Thread,
        tree: Tree,
        planned: Plan,
        launch: Launch | None,
        relabel: ev.ThreadUpdated | None,
        snapshot: Snapshot | None,
    ) -> Started:
        late = [LiveOutbox(self._committer, thread, event.run_id) for event in planned.resolved]
        for outbox, event in zip(late, planned.resolved, strict=True):
            outbox.put(event)
        started = Started(thread, None, tree.seq)
        if launch:
            try:
                run, work = launch.begin(self._committer, thread, tree)
            except Problem:
                for outbox in late:
                    outbox.take()
                raise
            if relabel:
                LiveOutbox(self._committer, thread, run.id).put(relabel)
            if snapshot:
                self.log.keep(thread.id, snapshot)
            thread.owner = thread.owner if thread.seq else run.request.caller.owner
            history = run.request.history
            inherited = Inherited(deepcopy(history.surfaces), sorted(calls.waiting(history)))
            started = Started(thread, run.id, tree.seq, thread.transient_count, inherited)
            self._activate(thread, run, work)
        await self._committer.committed()
        return started

    def _activate(self, thread: Thread, run: ActiveRun, work: Work) -> None:
        thread.run = run
        self._committer.busy.add(thread)
        self.spawn(run.drive(work))

    async def _recover(self) -> None:
        for thread_id in await self.log.store.running():
            try:
                thread, grammar, tree = await self.thread(thread_id, Caller()), Grammar(), Tree()
                async for events in self.log.pages(thread_id):
                    tree.extend(events)
                    for event in events:
                        grammar.accept(event)
            except (StoreError, GrammarError) as error:  # one damaged thread must not keep the server down
                logger.error("Cannot end the active run of thread %s: %s", thread_id, error)
                continue
            if grammar.active and (taken_up := take_up(self._committer, thread, tree, grammar, self.agents)):
                self._activate(thread, *taken_up)
        await self._committer.committed()

    async def _wait_for_runs(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for run in self._active_runs():
                    await run.ended.wait()

    def _active_runs(self) -> list[ActiveRun]:
        return [thread.run for thread in self._committer.busy if thread.run]

    async def _tidy(self) -> None:
        while True:
            await asyncio.sleep(1)
            for run in self._active_runs():
                run.stop_if_unread()
            with suppress(StoreError):  # the journal keeps the events, and the next commit reports the fault
                await self.log.tidy()
                await expire_questions(self)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


def _check_access(thread: Thread, caller: Caller) -> None:
    """Someone else's thread looks like none. With no login, every thread is the caller's."""
    if caller.owner is not None and thread.owner != caller.owner and (thread.seq or thread.erased):
        raise _unknown(thread.id)
    thread.check_not_erased()


def _unknown(thread_id: str) -> Problem:
    return Problem(404, "unknown_thread", f"There is no thread {thread_id!r}. Starting a run creates it.")


def _snapshot(tree: Tree, planned: Plan, loader: Loader) -> Snapshot | None:
    if planned.started.parent_run_id != tree.newest or planned.started.retry_of:
        return None
    return tree.snapshot(planned.history, loader.marks[-1] if loader.marks else None)
