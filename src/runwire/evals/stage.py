"""Playing one case on one backend, through an ordinary runtime on a store that is thrown away."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory

from runwire.backends.reach import gate_frameworks
from runwire.evals.cases import Case
from runwire.evals.prompter import Prompter
from runwire.evals.scorers import Answer
from runwire.model.attempts import Attempt, attempts_of
from runwire.model.errors import Problem
from runwire.model.events import Error, Event
from runwire.model.ledger import total_of
from runwire.model.price import Price
from runwire.model.reducer import fold
from runwire.model.rehearsal import REHEARSAL, Rehearsal
from runwire.model.request import Request, Start
from runwire.model.view import View
from runwire.model.writer import Writer
from runwire.runtime.agent import Agent, Backend
from runwire.runtime.committer import unavailable
from runwire.runtime.limits import Limits
from runwire.runtime.runtime import Runtime
from runwire.store.sqlite import SqliteStore

_COMMIT_SECONDS = 60  # for a run's ending, which a full disk would hold up for ever


@dataclass(frozen=True)
class Player:
    """An agent with one backend."""

    agent: Agent
    is_trusted: bool  # to do what cannot be stood in for
    is_borrowed: bool  # its adapter may be serving too, so it is not ours to close

    @property
    def backend(self) -> Backend:
        return self.agent.backends[0]


@dataclass(frozen=True)
class Rules:
    timeout: float  # seconds, for all the runs of one case
    max_steps: int  # runs, of which each result or answer starts another
    allow_tools: Sequence[str]
    any_arguments: Sequence[str]


class _Rehearsed:
    """It has no way to pass on feedback or to leave a run for later."""

    def __init__(self, player: Player, rehearsals: dict[str, Rehearsal]) -> None:
        self._adapter = adapter = player.backend.adapter
        self._rehearsals = rehearsals
        gate_frameworks()  # so that the first answer's time does not include it
        for name in ("obeys_rules", "takes_history", "cancel", *([] if player.is_borrowed else ["close"])):
            if hasattr(adapter, name):
                setattr(self, name, getattr(adapter, name))

    async def generate(self, request: Request, writer: Writer) -> None:
        request.rehearsal = self._rehearsals[request.thread_id]
        REHEARSAL.set(request.rehearsal)  # each run has a task of its own
        gate_frameworks()
        await self._adapter.generate(request, writer)


class Stage:
    def __init__(self, runtime: Runtime, rules: Rules) -> None:
        self._runtime = runtime
        self._rules = rules
        self._rehearsals: dict[str, Rehearsal] = {}  # by thread

    @classmethod
    @asynccontextmanager
    async def opened(cls, rules: Rules, limits: Limits) -> AsyncIterator["Stage"]:
        with TemporaryDirectory(prefix="runwire-eval-") as folder:
            store = SqliteStore(str(Path(folder) / "eval.db"))
            runtime = await Runtime.open(store, [], limits=limits, serves=False)
            try:
                yield cls(runtime, rules)
            finally:
                await runtime.close(0)

    def cast(self, part: str, player: Player) -> None:
        backend = replace(player.backend, adapter=_Rehearsed(player, self._rehearsals))
        self._runtime.agents[part] = replace(
            player.agent,
            name=part,
            backends=[backend],
            client_backends=[backend.name],
            only_roles=None,
            only_tenants=None,
            routes=[],
            fallback=[],
        )

    async def play(self, part: str, player: Player, case: Case) -> Answer:
        rules, answer = self._rules, Answer(case, player.backend.name, [], [], [], [])
        start = case.start(f"eval-{secrets.token_hex(12)}", part)
        start.backend = player.backend.name  # a backend that is named is never routed or fallen back from
        self._rehearsals[start.thread_id] = rehearsal = Rehearsal(
            case.results, allowed=rules.allow_tools, any_arguments=rules.any_arguments, trusts_backend=player.is_trusted
        )
        if len(start.inputs) > 1 and getattr(player.backend.adapter, "takes_history", None) == "none":
            answer.notes.append("This backend cannot be given the earlier messages.")
        try:
            await self._take_steps(start, Prompter(case, rehearsal, player.backend, answer.notes), player, answer)
        except Problem as problem:
            answer.error = Error(problem.code, problem.detail)
        finally:
            del self._rehearsals[start.thread_id]
        answer.notes += [f"{tool} was not run, and has no recorded result." for tool in rehearsal.unrecorded]
        return answer

    async def _take_steps(self, first: Start, prompter: Prompter, player: Player, answer: Answer) -> None:
        rules, start = self._rules, first
        deadline = asyncio.get_running_loop().time() + rules.timeout
        for _ in range(rules.max_steps):
            events, is_late = await self._run(start, deadline)
            _take_down(view := fold(events), answer)
            _measure(attempts_of(events), player.backend.price, answer)
            if is_late:
                answer.error = Error("timeout", f"The case took more than {rules.timeout:g} s.", retryable=True)
            if answer.error or not (given := prompter.reply_to(view)):
                return
            # It carries on the first run's context, tools and params, as a client's does.
            start = Start(first.thread_id, None, given[0], first.caller, given[1], backend=first.backend)
            start.instructions = first.instructions
        answer.error = Error("too_many_steps", f"It had not finished after {rules.max_steps} steps.")

    async def _run(self, start: Start, deadline: float) -> tuple[list[Event], bool]:
        thread, is_late = (await self._runtime.start(start)).thread, False
        if run := thread.run:
            if is_late := not await _is_set_by(deadline, run.ended):
                run.stop()
            if not await _is_set_by(asyncio.get_running_loop().time() + _COMMIT_SECONDS, run.ended):
                raise unavailable()
        return await self._runtime.loader(thread, turns=inf).ask(lambda tree: tree.branch(tree.newest)), is_late


async def _is_set_by(deadline: float, event: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout_at(deadline):
            await event.wait()
    return event.is_set()


def _take_down(view: View, answer: Answer) -> None:
    asked = view.turn_starts()[-1]
    answer.conversation = [message for message in view.messages if message.seq <= asked]
    answer.messages = [message for message in view.messages if message.seq > asked]
    answer.tool_calls = [call for call in view.tool_calls if call.seq > asked]
    answer.state, last = view.state, view.runs[-1]
    answer.error = Error("cancelled", "The backend cancelled the run.") if last.status == "cancelled" else last.error
    if last.finish in ("length", "content_filter"):
        answer.notes.append(f"The answer was cut short: {last.finish}.")


def _measure(attempts: list[Attempt], price: Price | None, answer: Answer) -> None:
    answer.seconds = sum((each.ended_at or each.started_at) - each.started_at for each in attempts) / 1000
    first = attempts[0].time_to_first_token
    answer.first_token_seconds = None if first is None else first / 1000
    # A run that only hands an approved call to the client calls no backend.
    spending = [each for each in attempts if each.usage or each.first_token_at is not None]
    answer.usage = total_of([each.usage for each in spending if each.usage])
    costs = [cost for each in spending if (cost := each.cost(price)) is not None]
    answer.cost = sum(costs) if 0 < len(costs) == len(spending) else None
