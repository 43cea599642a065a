"""A request to start a run: waiting for its turn, and committing what it comes to."""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from runwire.aside import aside
from runwire.model import events as ev
from runwire.model import jsontext
from runwire.model.errors import Problem
from runwire.model.request import Caller, Labels, Request, Start
from runwire.model.snapshot import Mark
from runwire.model.surfaces import Surface
from runwire.model.tree import Tree
from runwire.runtime import calls
from runwire.runtime.access import check_access, check_not_expired, until_expiry
from runwire.runtime.agent import Agent, agent_named, masker_for
from runwire.runtime.intake import filter_intake
from runwire.runtime.labels import relabelled
from runwire.runtime.launch import Launch, prepare
from runwire.runtime.live_outbox import LiveOutbox
from runwire.runtime.plan import Plan, plan
from runwire.runtime.recorded import record_rules
from runwire.runtime.remarks import pass_on_answers
from runwire.runtime.run import ActiveRun
from runwire.runtime.sent_back import guard_hidden_state, without_hidden_edits
from runwire.runtime.sight import Follower, Sight
from runwire.runtime.thread import RemoteRun, Thread

if TYPE_CHECKING:
    from runwire.runtime.runtime import Runtime

HAS_STARTED = ContextVar("has_started", default=False)  # this request has started a run


@dataclass
class Inherited:
    """What a new run's events may refer to without repeating it."""

    surfaces: dict[str, Surface]
    waiting: list[str]  # the calls that the client is to run
    state: Any
    parent_run_id: str | None
    has_more: bool  # than these fields tell: the run changes branch, or takes up work that had paused


@dataclass
class Started:
    """The answer to a start. `run_id` is None if the request held nothing new."""

    thread: Thread
    run_id: str | None
    before: int  # the cursor from which the run's events are read
    transients_seen: int | None = None
    inherited: Inherited | None = None  # None unless this request started the run
    sight: Sight = field(init=False)

    @classmethod
    def joined(cls, sight: Sight, run_id: str | None, before: int) -> "Started":
        """For a request that only reads."""
        joined = cls(sight.thread, run_id, before)
        joined.sight = sight
        return joined

    async def show_to(self, sight: Sight) -> None:
        """Leave in `inherited` only what its caller may see."""
        self.sight = sight
        if (inherited := self.inherited) and any(hidden.spans_runs for hidden in sight.rules.values()):
            seen = await sight.with_pointers().ask(lambda tree: tree.history(tree.start_of(self.run_id or "")).view())
            inherited.surfaces, inherited.state = seen.surfaces, seen.state
            inherited.waiting = [call.id for call in seen.waiting_calls() if call.id in inherited.waiting]

    def reader(self, after: int, run: str | None) -> Follower:
        """Follows `run` to its end. Whoever started it gets its transient events from the first."""
        reader = Follower(self.sight, after, run=run, last=None if run else after)
        if self.transients_seen is not None:
            reader.transients_seen = self.transients_seen
        return reader


async def start_run(runtime: "Runtime", start: Start, before_waiting: Callable[[], None]) -> Started:
    agent = None if start.agent is None else agent_named(runtime.agents, start.agent, start.caller)
    thread = await runtime.thread(
        start.thread_id, start.caller, may_be_new=agent is not None, to_claim=agent is not None
    )
    sight = runtime.owners_sight(thread, start.caller)
    turns, queue = agent.budget.reach if agent else 0, thread.queue if start.if_busy == "queue" else None
    if queue:  # so that only the first in line plans
        if queue.locked():
            before_waiting()
        async with until_expiry(start.caller):
            await queue.acquire()
    try:
        takes_a_place = False  # that of the run that it has waited for, or cancelled
        while True:
            attempt = partial(_try, runtime, sight, start, turns, before_waiting, takes_a_place)
            outcome, takes_a_place = await runtime.threads.alone(thread, attempt), True
            if isinstance(outcome, Started):
                HAS_STARTED.set(outcome.inherited is not None)
                await outcome.show_to(sight)
                return outcome
            async with until_expiry(start.caller):
                await _either(outcome.ended, runtime.draining)  # the run may outlast this node
    finally:
        if queue:
            queue.release()


async def _either(*events: asyncio.Event) -> None:
    waits = [asyncio.create_task(event.wait()) for event in events]
    try:
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()


async def _try(
    runtime: "Runtime",
    sight: Sight,
    start: Start,
    turns: float,
    before_waiting: Callable[[], None],
    takes_a_place: bool,
) -> Started | ActiveRun | RemoteRun:
    """Gives the run that it must wait for, if it cannot be done now."""
    thread = sight.thread

    def decide(agents: dict[str, Agent], tree: Tree) -> Started | tuple[Tree, Plan, Launch | None]:
        if start.run_id and tree.has_run(start.run_id):
            return Started(thread, start.run_id, tree.starts[start.run_id].seq - 1)
        if (planned := plan(tree, start, agents)) is None:
            return Started(thread, None, tree.seq)
        if launch := prepare(tree, start, planned, agents) if planned.runs else None:
            guard_hidden_state(launch, tree, thread, agents)
            record_rules(planned.started, launch.agent.hidden_from_any)
        return tree, planned, launch

    check_access(start.caller, thread, runtime.agents, may_be_new=True)
    check_not_expired(start.caller)
    start, relabel = await without_hidden_edits(start, sight), None
    if start.labels != Labels():
        relabel = relabelled(await runtime.log.head(thread.id) if thread.seq else None, start.labels)
    loader = runtime.loader(thread, turns=turns, only_folded=not start.retry)
    agents = None
    while agents != runtime.agents:  # a worker is given a copy, since a reload may come while it decides
        decided = await loader.ask(partial(decide, agents := dict(runtime.agents)))
    if isinstance(decided, Started):
        return decided
    tree, planned, launch = decided
    runtime.check_ready()
    if thread.is_stand_in:
        raise thread.unknown()
    if thread.run:
        return _give_way(thread.run, start, planned, before_waiting)
    thread.check_ours()
    if launch and not takes_a_place and (start.retry or any(message.role == "user" for message in planned.inputs)):
        await runtime.admission.enter()  # an answer or a result goes on with a turn that was let in
    await filter_intake(tree, planned, launch, runtime.agents)
    if launch:
        return await _launch(runtime, thread, tree, launch, relabel, loader.marks[-1] if loader.marks else None)
    runtime.check_ready()
    thread.check_ours()
    await runtime.committer.offer(thread, _answers_written(runtime, thread, planned))
    pass_on_answers(runtime, tree, planned, start.caller)
    return Started(thread, None, tree.seq)


def _check_room(runtime: "Runtime", caller: Caller) -> None:
    if caller.owner is not None and runtime.committer.runs_of[caller.owner] >= (most := runtime.limits.runs_per_user):
        raise Problem(
            429, "too_many_runs", f"A user has at most {most} runs going at once. Wait for one, or cancel it."
        )


def _give_way(
    active: ActiveRun | RemoteRun, start: Start, planned: Plan, before_waiting: Callable[[], None]
) -> ActiveRun | RemoteRun:
    """An answer or a result waits for the run that is asking for it, whatever `if_busy` says."""
    replies = start.answers or any(message.answers for message in planned.inputs)
    if_busy = "queue" if replies and planned.started.parent_run_id == active.id else start.if_busy
    if if_busy == "reject":
        detail = f"The run {active.id!r} is active in this thread. Wait, cancel it, or set ifBusy."
        raise Problem(409, "thread_busy", detail)
    before_waiting()
    if if_busy == "cancel":
        active.stop()
    return active


async def _launch(
    runtime: "Runtime", thread: Thread, tree: Tree, launch: Launch, relabel: ev.ThreadUpdated | None, last: Mark | None
) -> Started:
    """The answers and the run's start go into one commit. `last` is the thread's newest snapshot."""
    committer, planned, caller = runtime.committer, launch.plan, launch.request.caller
    _check_room(runtime, caller)  # before anything is staged, and again once that is done
    draft = await aside(lambda: launch.draft(committer, thread, tree))
    inherited = await aside(lambda: _inherited(launch.request, planned.started.parent_run_id))
    continues = planned.started.parent_run_id == tree.newest and not planned.started.retry_of
    snapshot = await aside(lambda: tree.snapshot(planned.history, last)) if continues else None
    async with runtime.log.staging(thread.id, draft.events):
        runtime.check_ready()
        thread.check_ours()
        _check_room(runtime, caller)
        late = _answers_written(runtime, thread, planned)
        run, work = launch.begin(committer, draft)
        if relabel:
            masker = masker_for(runtime.agents, launch.agent.name, thread.id, caller)
            late.append(LiveOutbox(committer, thread, run.id, masking=masker))
            late[-1].put(relabel)
        thread.owner = thread.owner if thread.seq else caller.owner
        runtime.activate(thread, run, work)
        runtime.log.keep(thread.id, snapshot)
        started = Started(thread, run.id, tree.seq, thread.transient_count, inherited)
        await committer.offer(thread, [*late, run.outbox])
    return started


def _answers_written(runtime: "Runtime", thread: Thread, planned: Plan) -> list[LiveOutbox]:
    late = [LiveOutbox(runtime.committer, thread, event.run_id) for event in planned.resolved]
    for outbox, event in zip(late, planned.resolved, strict=True):
        outbox.put(event)
    return late


def _inherited(request: Request, parent_run_id: str | None) -> Inherited:
    history = request.history
    has_more = (
        request.branched
        or any(question.run_id == parent_run_id for question in history.interrupts)
        or any(call.pending and (call.namespace or call.executor != "client") for call in history.tool_calls)
    )
    waiting = sorted(calls.waiting(history))
    return Inherited(deepcopy(history.surfaces), waiting, jsontext.copy(history.state), parent_run_id, has_more)
