"""What every adapter and every dialect must do, as classes to subclass in a pytest module."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from runwire.backends.registry import as_adapter
from runwire.dialects.base import Dialect
from runwire.dialects.recording import Recording
from runwire.model import events as ev
from runwire.model import grammar
from runwire.model.reducer import fold
from runwire.model.request import Caller, Input, Request, Start, Text
from runwire.model.tree import Tree
from runwire.model.view import View
from runwire.model.writer import Writer
from runwire.runtime.agent import Agent, Backend
from runwire.runtime.runtime import Runtime
from runwire.store.sqlite import SqliteStore


class AdapterContract:
    """Runs an adapter in a real runtime, on a temporary store."""

    prompt = "Hello"  # something that the backend answers with text
    timeout = 30.0  # seconds for each test

    def make_adapter(self) -> Any:
        """The adapter, or anything else that can be a backend. Called again to stand for a restart."""
        raise NotImplementedError

    def test_it_answers_turn_after_turn(self) -> None:
        async def scenario(bench: _Bench) -> None:
            async with bench.server():
                for _ in range(2):
                    _require_answer(await bench.turn())

        self._play(scenario)

    def test_it_serves_threads_at_the_same_time(self) -> None:
        async def scenario(bench: _Bench) -> None:
            async with bench.server():
                for view in await asyncio.gather(*(bench.turn(f"thread-{n}") for n in range(5))):
                    _require_answer(view)

        self._play(scenario)

    def test_it_stops_when_cancelled_and_the_thread_goes_on(self) -> None:
        async def scenario(bench: _Bench) -> None:
            async with bench.server() as runtime:
                run_id = await bench.start()
                await bench.called.wait()
                await runtime.cancel("thread", Caller(), run_id)
                await asyncio.sleep(0.2)
                assert not bench.running, "generate must end when its task is cancelled"
                _require_answer(await bench.turn())

        self._play(scenario)

    def test_it_answers_on_another_branch_or_says_that_it_cannot(self) -> None:
        async def scenario(bench: _Bench) -> None:
            async with bench.server():
                first = (await bench.turn()).runs[-1].id
                await bench.turn()
                view = await bench.turn(parent_run_id=first)
                if (error := view.runs[-1].error) is None or error.code != "cannot_branch":
                    _require_answer(view)

        self._play(scenario)

    def test_a_restart_resumes_or_fails_its_run_and_the_thread_goes_on(self) -> None:
        async def scenario(bench: _Bench) -> None:
            async with bench.server():
                await bench.start()
                await bench.called.wait()
                await asyncio.sleep(0.05)
            async with bench.server():
                await bench.ended()
                _require_answer(await bench.turn())

        self._play(scenario)

    def _play(self, scenario: Callable[["_Bench"], Awaitable[None]]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(asyncio.wait_for(scenario(_Bench(self, f"{folder}/contract.db")), self.timeout))


class DialectContract:
    """Reads one sample response in every way that a network can deliver it."""

    dialect: Dialect
    sample: bytes  # a complete response with some text, the richer the better
    options: Any = None

    def test_the_sample_is_a_complete_answer(self) -> None:
        _require_answer(self._view(self.sample))

    def test_results_do_not_depend_on_where_reads_are_cut(self) -> None:
        for size in (1, 2, 7, 61):
            reads = [self.sample[at : at + size] for at in range(0, len(self.sample), size)]
            assert self._view(*reads) == self._view(self.sample), f"reads of {size} bytes give another result"

    def test_every_truncation_gives_a_well_formed_stream(self) -> None:
        for length in range(len(self.sample)):
            self._view(self.sample[:length])

    def _view(self, *reads: bytes) -> View:
        events = Recording(self.dialect, reads, options=self.options).events
        grammar.check(events)
        view = fold(events)
        view.seq = 0
        for item in (*view.messages, *view.tool_calls, *view.custom, *view.subagents, *view.interrupts):
            item.seq = 0  # type: ignore[attr-defined]
        return view


class _Bench:
    def __init__(self, contract: AdapterContract, store: str) -> None:
        self.called = asyncio.Event()
        self.running = 0
        self._contract = contract
        self._store = store

    @asynccontextmanager
    async def server(self) -> AsyncIterator[Runtime]:
        self._adapter = as_adapter(self._contract.make_adapter())
        self._runtime = await Runtime.open(SqliteStore(self._store), [Agent("default", [Backend("tested", self)])])
        try:
            yield self._runtime
        finally:
            await self._runtime.close(0)

    async def generate(self, request: Request, writer: Writer) -> None:
        self.called.set()
        self.running += 1
        try:
            await self._adapter.generate(request, writer)
        finally:
            self.running -= 1

    def __getattr__(self, name: str) -> Any:
        return getattr(self._adapter, name)  # the optional methods

    async def start(self, thread_id: str = "thread", **fields: Any) -> str:
        said = Input("user", [Text(self._contract.prompt)])
        return (await self._runtime.start(Start(thread_id, "default", [said], Caller(), **fields))).run_id or ""

    async def ended(self, thread_id: str = "thread") -> View:
        thread = await self._runtime.thread(thread_id, Caller())
        if thread.run:
            await thread.run.ended.wait()
        events: list[ev.Event] = [event async for page in self._runtime.log.pages(thread_id) for event in page]
        grammar.check(events)
        tree = Tree(events)
        return fold(tree.branch(tree.newest))

    async def turn(self, thread_id: str = "thread", **fields: Any) -> View:
        await self.start(thread_id, **fields)
        return await self.ended(thread_id)


def _require_answer(view: View) -> None:
    run = view.runs[-1]
    assert run.status in ("complete", "interrupted"), f"the run ended {run.status}: {run.error}"
    answers = [message for message in view.messages if message.run_id == run.id and message.role == "assistant"]
    assert any(message.blocks for message in answers), "the run wrote no answer"
