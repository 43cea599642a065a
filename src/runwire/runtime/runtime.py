"""What every protocol calls: start a run, stop it, read a thread, erase it."""

import asyncio
import secrets
from collections.abc import Coroutine, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from msgspec.structs import replace

from runwire.backends.adapter import Adapter
from runwire.model import events as ev
from runwire.model.errors import Problem, RunFailure
from runwire.model.reducer import Reducer
from runwire.model.request import Request, Start
from runwire.model.tree import Tree
from runwire.model.writer import Writer
from runwire.runtime.agent import Agent
from runwire.runtime.committer import Committer, LiveOutbox
from runwire.runtime.plan import Plan, plan
from runwire.runtime.recovery import end_orphans
from runwire.runtime.run import ActiveRun
from runwire.runtime.thread import Reader, Thread
from runwire.store.base import Store, StoreError
from runwire.store.log import Log

_LAST_COMMIT_SECONDS = 3
_RECORDED = ("instructions", "context", "tools", "params")


@dataclass
class Started:
    """The answer to a start. `run_id` is None if the request held nothing new."""

    thread: Thread
    tree: Tree
    run_id: str | None
    is_new: bool = False

    @property
    def before(self) -> int:
        """The cursor from which the run's events are read."""
        return self.tree.starts[self.run_id].seq - 1 if self.run_id in self.tree.starts else self.tree.seq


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
        log = await Log.open(store)
        await end_orphans(log)
        await log.flush()
        runtime = cls(log, agents)
        runtime._spawn(runtime._committer.run())
        runtime._spawn(runtime._tidy())
        return runtime

    def check_ready(self) -> None:
        if self._draining:
            raise Problem(503, "shutting_down", "The server is shutting down. Try again once it is back.")
        if self._committer.failing:
            raise Problem(503, "store_unavailable", "The store cannot be written to. The server's log says why.")

    async def thread(self, thread_id: str, *, may_be_new: bool = False) -> Thread:
        thread = self._threads.get(thread_id)
        if thread is None:
            thread = self._threads[thread_id] = Thread(thread_id)
        if not thread.loaded:
            async with thread.lock:
                if not thread.loaded and (head := await self.log.head(thread_id)):
                    thread.seq, thread.erased = head.seq, head.status == "erased"
                thread.loaded = True
        _check_not_erased(thread)
        if not thread.seq and not may_be_new:
            raise Problem(404, "unknown_thread", f"There is no thread {thread_id!r}. Starting a run creates it.")
        return thread

    async def tree(self, thread: Thread, at: int | None = None, tree: Tree | None = None) -> Tree:
        """The thread up to `at`, or up to now. Given a `tree`, only what it lacks is read."""
        tree = tree or Tree()
        while tree.seq < (last := thread.seq if at is None else at):
            events = await self.log.read(thread.id, tree.seq)
            _check_not_erased(thread)
            if not events:
                raise StoreError(f"The store is damaged: events of {thread.id} after {tree.seq} are missing.")
            tree.extend(events[: last - tree.seq])
        return tree

    async def start(self, start: Start) -> Started:
        """Return once `run.started` is committed. Raises `Problem`, having changed nothing."""
        agent = self.agents.get(start.agent)
        if agent is None:
            raise Problem(404, "unknown_agent", f"There is no agent {start.agent!r}. Use: {', '.join(self.agents)}.")
        agent.check_params(start.params)
        thread, tree = await self.thread(start.thread_id, may_be_new=True), Tree()
        while True:
            async with thread.lock:
                _check_not_erased(thread)
                await self.tree(thread, tree=tree)
                if start.run_id in tree.starts:
                    return Started(thread, tree, start.run_id)
                planned, active = plan(tree, start), thread.run
                if planned is None:
                    return Started(thread, tree, None)
                self.check_ready()
                if active is None:
                    return await self._launch(thread, tree, agent, start, planned)
                if start.if_busy == "reject":
                    detail = f"The run {active.id!r} is active in this thread. Wait, cancel it, or set ifBusy."
                    raise Problem(409, "thread_busy", detail)
                # A result never cancels the run that is asking for it.
                if start.if_busy == "cancel" and not any(message.answers for message in planned.inputs):
                    active.stop()
            await active.ended.wait()

    async def cancel(self, thread_id: str, run_id: str) -> ev.RunEnding:
        """Stop a run, and return how it ended: an earlier ending is never rewritten."""
        thread = await self.thread(thread_id)
        if (active := thread.run) and active.id == run_id:
            active.stop()
            await active.ended.wait()
        tree = await self.tree(thread)
        for event in reversed(tree.events_of(run_id) if run_id in tree.starts else []):
            if isinstance(event, ev.RunFinished):
                return event.status
        raise Problem(404, "unknown_run", f"There is no run {run_id!r} in this thread.")

    async def erase(self, thread_id: str) -> None:
        thread = await self.thread(thread_id)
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
        """Refuse new runs, give the active ones time to finish, and end the rest as failed."""
        self._draining = True
        await self._wait_for_runs(seconds)
        for run in self._active_runs():
            run.stop(RunFailure("server_shutdown", "The server shut down before the run finished.", retryable=True))
        await self._wait_for_runs(_LAST_COMMIT_SECONDS)

    async def close(self) -> None:
        await self.drain(0)
        with suppress(StoreError):  # the journal keeps what this cannot move
            await self.log.flush()
        for task in self._tasks:
            task.cancel()
        for adapter in {id(b.adapter): b.adapter for agent in self.agents.values() for b in agent.backends}.values():
            await adapter.close()
        await self.log.store.close()

    async def _launch(self, thread: Thread, tree: Tree, agent: Agent, start: Start, planned: Plan) -> Started:
        run_id, backend = start.run_id or secrets.token_hex(5), agent.backend_for(thread.id)
        history = planned.history.view()
        request = Request(thread.id, run_id, history, agent.instructions, start.context, start.tools, start.params)
        given = {name: value for name in _RECORDED if (value := getattr(request, name))}
        started = replace(planned.started, agent=agent.name, backend=backend.name, private=given or None)
        writer = Writer(LiveOutbox(self._committer, thread, run_id, tree.ids.copy()), history)
        try:
            writer.begin(started, planned.inputs)
            state = history.state if start.state is None else start.state
            if state != history.state or (tree.has_state and started.parent_run_id != tree.newest):
                writer.emit(ev.StatePatched(patch=[{"op": "replace", "path": "", "value": state}]))
        except RunFailure as failure:
            writer.outbox.take()
            raise Problem(400, "invalid_request", failure.message) from None
        run = thread.run = ActiveRun(writer)
        self._committer.busy.add(thread)
        generate = partial(self._generate, thread, thread.seq, backend.adapter, request, planned.history, writer)
        self._spawn(run.drive(generate))
        await self._committer.committed()
        return Started(thread, tree, run_id, is_new=True)

    async def _generate(
        self, thread: Thread, before: int, adapter: Adapter, request: Request, history: Reducer, writer: Writer
    ) -> None:
        """No backend is called before the run's start is on disk, and what it is told comes from there."""
        if thread.seq == before:
            await self._committer.committed()
        reader = Reader(self.log, thread, before, last=thread.seq)
        while events := await reader.next():
            for event in events:
                history.apply(event)
        await adapter.generate(replace(request, history=history.view()), writer)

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


def _check_not_erased(thread: Thread) -> None:
    if thread.erased:
        raise Problem(410, "thread_erased", f"The thread {thread.id!r} was erased. Use a new thread id.")
