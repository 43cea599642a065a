"""What every protocol calls: start a run, stop it, read a thread, erase it."""

import asyncio
import logging
from collections.abc import Awaitable, Coroutine, Iterable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from msgspec.structs import replace

from runwire.model import events as ev
from runwire.model.errors import Problem, RunFailure, failure_from
from runwire.model.grammar import Grammar, GrammarError
from runwire.model.reducer import Reducer
from runwire.model.request import Caller, Start
from runwire.model.surfaces import Surface
from runwire.model.tree import Tree
from runwire.runtime.agent import Agent
from runwire.runtime.committer import Committer, LiveOutbox
from runwire.runtime.launch import Work, carried_on, launch, request_of
from runwire.runtime.plan import Plan, plan
from runwire.runtime.resume import take_up
from runwire.runtime.run import ActiveRun
from runwire.runtime.thread import Reader, Thread
from runwire.store.base import Store, StoreError
from runwire.store.log import Log

logger = logging.getLogger("runwire")

_LAST_COMMIT_SECONDS = 3


@dataclass
class Started:
    """The answer to a start. `run_id` is None if the request held nothing new."""

    thread: Thread
    tree: Tree
    run_id: str | None
    is_new: bool = False
    transients_seen: int | None = None
    surfaces: dict[str, Surface] | None = None  # as they stood before a new run

    @property
    def before(self) -> int:
        """The cursor from which the run's events are read."""
        return self.tree.starts[self.run_id].seq - 1 if self.run_id in self.tree.starts else self.tree.seq

    def reader(self, log: Log, after: int, run: str | None) -> Reader:
        """Follows `run` to its end. Whoever started it gets its transient events from the first."""
        reader = Reader(log, self.thread, after, run=run, last=None if run else after)
        if self.transients_seen is not None:
            reader.transients_seen = self.transients_seen
        return reader


class Runtime:
    def __init__(self, log: Log, agents: Iterable[Agent]) -> None:
        self.log = log
        self.agents = {agent.name: agent for agent in agents}
        self._committer = Committer(log)
        self._threads: WeakValueDictionary[str, Thread] = WeakValueDictionary()  # kept by their runs and readers
        self._tasks: set[asyncio.Task[None]] = set()
        self._draining = False

    @classmethod
    async def open(cls, store: Store, agents: Iterable[Agent]) -> "Runtime":
        runtime = cls(await Log.open(store), agents)
        await runtime.log.flush()
        runtime._spawn(runtime._committer.run())
        runtime._spawn(runtime._tidy())
        await runtime._recover()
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

    async def tree(self, thread: Thread, at: int | None = None, tree: Tree | None = None) -> Tree:
        """The thread up to `at`, or up to now. Given a `tree`, only what it lacks is read."""
        tree = tree or Tree()
        while tree.seq < (last := thread.seq if at is None else at):
            events = await self.log.read(thread.id, tree.seq)
            _check_access(thread, Caller())
            if not events:
                raise StoreError(f"The store is damaged: events of {thread.id} after {tree.seq} are missing.")
            tree.extend(events[: last - tree.seq])
        return tree

    async def start(self, start: Start) -> Started:
        """Return once `run.started` is committed. Raises `Problem`, having changed nothing."""
        if start.agent is not None:
            self._agent(start.agent).check_params(start.params)
        thread, tree = await self.thread(start.thread_id, start.caller, may_be_new=bool(start.agent)), Tree()
        while True:
            async with thread.lock:
                _check_access(thread, start.caller)
                await self.tree(thread, tree=tree)
                if start.run_id in tree.starts:
                    return Started(thread, tree, start.run_id)
                planned, active = plan(tree, start), thread.run
                if planned is None:
                    return Started(thread, tree, None)
                self.check_ready()
                if active is None:
                    return await self._launch(thread, tree, carried_on(start, tree, planned), planned)
                # An answer or a result waits for the run that is asking for it.
                replies = start.answers or any(message.answers for message in planned.inputs)
                if not (replies and planned.started.parent_run_id == active.id):
                    if start.if_busy == "reject":
                        detail = f"The run {active.id!r} is active in this thread. Wait, cancel it, or set ifBusy."
                        raise Problem(409, "thread_busy", detail)
                    if start.if_busy == "cancel":
                        active.stop()
            await active.ended.wait()

    async def give_feedback(self, thread_id: str, caller: Caller, feedback: ev.FeedbackGiven) -> None:
        thread = await self.thread(thread_id, caller)
        async with thread.lock:
            tree = await self.tree(thread)
            run_id = tree.run_of(feedback.message_id)
            if run_id is None:
                raise Problem(404, "unknown_message", f"There is no message {feedback.message_id!r} in this thread.")
            self.check_ready()
            LiveOutbox(self._committer, thread, run_id).put(feedback)
            await self._committer.committed()
        started = tree.starts[run_id]
        agent = self.agents.get(started.agent or "")
        if send := getattr(agent and agent.adapter_named(started.backend), "send_feedback", None):
            request = replace(request_of(started, Reducer(tree.branch(run_id))), caller=caller)
            self._spawn(_reported(send(request, feedback), f"Feedback on run {run_id}"))

    async def cancel(self, thread_id: str, caller: Caller, run_id: str) -> ev.RunEnding:
        """Stop a run, and return how it ended: an earlier ending is never rewritten."""
        thread = await self.thread(thread_id, caller)
        if (active := thread.run) and active.id == run_id:
            active.stop()
            await active.ended.wait()
        tree = await self.tree(thread)
        for event in reversed(tree.events_of(run_id) if run_id in tree.starts else []):
            if isinstance(event, ev.RunFinished):
                return event.status
        raise Problem(404, "unknown_run", f"There is no run {run_id!r} in this thread.")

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
        for task in self._tasks:
            task.cancel()
        for adapter in {id(b.adapter): b.adapter for agent in self.agents.values() for b in agent.backends}.values():
            if close := getattr(adapter, "close", None):
                await close()
        await self.log.store.close()

    async def _launch(self, thread: Thread, tree: Tree, start: Start, planned: Plan) -> Started:
        agent = self._agent(start.agent) if planned.runs else None
        late = [LiveOutbox(self._committer, thread, event.run_id) for event in planned.resolved]
        for outbox, event in zip(late, planned.resolved, strict=True):
            outbox.put(event)
        started = Started(thread, tree, None)
        if agent:
            try:
                run, work = launch(self._committer, thread, tree, agent, start, planned)
            except Problem:
                for outbox in late:
                    outbox.take()
                raise
            thread.owner = thread.owner if thread.seq else start.caller.owner
            started = Started(thread, tree, run.id, is_new=True, transients_seen=thread.transient_count)
            started.surfaces = deepcopy(run.request.history.surfaces)
            self._activate(thread, run, work)
        await self._committer.committed()
        return started

    def _activate(self, thread: Thread, run: ActiveRun, work: Work) -> None:
        thread.run = run
        self._committer.busy.add(thread)
        self._spawn(run.drive(work))

    def _agent(self, name: str | None) -> Agent:
        if agent := self.agents.get(name or ""):
            return agent
        raise Problem(404, "unknown_agent", f"There is no agent {name!r}. Use: {', '.join(self.agents)}.")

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
            with suppress(StoreError):  # the journal keeps the events, and the next commit reports the fault
                await self.log.tidy()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


def _check_access(thread: Thread, caller: Caller) -> None:
    """Someone else's thread looks like none. With no login, every thread is the caller's."""
    if caller.owner is not None and thread.owner != caller.owner and (thread.seq or thread.erased):
        raise _unknown(thread.id)
    if thread.erased:
        raise Problem(410, "thread_erased", f"The thread {thread.id!r} was erased. Use a new thread id.")


def _unknown(thread_id: str) -> Problem:
    return Problem(404, "unknown_thread", f"There is no thread {thread_id!r}. Starting a run creates it.")


async def _reported(work: Awaitable[None], what: str) -> None:
    try:
        await work
    except Exception as error:
        logger.warning("%s did not reach its backend: %s", what, failure_from(error, what))
