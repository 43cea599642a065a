"""Making a planned run active, and calling its backend."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from math import inf
from typing import Any

from msgspec.structs import replace

from runwire.model import jsontext
from runwire.model.errors import Problem, RunFailure
from runwire.model.events import Event, RunStarted
from runwire.model.inputs import write_inputs
from runwire.model.reducer import Reducer
from runwire.model.request import Context, Request, Start
from runwire.model.tree import Tree
from runwire.model.view import Interrupt
from runwire.model.writer import Writer
from runwire.policy.credentials import login_of
from runwire.policy.masker import Masker
from runwire.runtime import calls
from runwire.runtime.agent import Agent, Backend, agent_named
from runwire.runtime.committer import Committer
from runwire.runtime.fallback import Fallback
from runwire.runtime.live_outbox import LiveOutbox
from runwire.runtime.loader import Loader
from runwire.runtime.plan import Plan
from runwire.runtime.recorded import brief, record, request_of
from runwire.runtime.routing import Past, left_on, named, routed, spares_for
from runwire.runtime.run import ActiveRun
from runwire.runtime.screening import ScreenedOutbox
from runwire.runtime.thread import Thread
from runwire.store.log import Log

Work = Callable[[], Awaitable[None]]


@dataclass
class Draft:
    """A run's start and input, in an outbox that the committer does not know of yet."""

    outbox: LiveOutbox
    writer: Writer
    events: list[Event]


@dataclass
class Launch:
    """A run, decided in every respect. Nothing is written until `begin`."""

    plan: Plan
    agent: Agent
    backend: Backend
    request: Request
    done: calls.Done
    state: list[dict[str, Any]]  # the patch with which it starts
    instructions: str | None  # the client's
    spares: list[Backend]
    unfit: list[str]  # the fallbacks that cannot be given its history
    is_blocked: bool = False  # by a filter, for its input

    @property
    def _answers(self) -> list[Interrupt]:
        return [asked for asked in self.request.history.interrupts if asked.run_id == self.plan.started.parent_run_id]

    def draft(self, committer: Committer, thread: Thread, tree: Tree) -> Draft:
        """It changes nothing that is shared, so it may be done on another thread."""
        plan, request, policy, answers = self.plan, self.request, self.agent.policy, self._answers
        masker = self._mask_request(thread)
        kind = ScreenedOutbox if policy.screens_output else LiveOutbox
        outbox = kind(committer, thread, request.run_id, tree.ids.without(), plan.history, masker)
        outbox.is_held, masker.is_id = True, id_test(outbox, tree)
        writer = Writer.for_run(outbox, request.history, self.agent.catalogs)
        # The rules' questions stand between the model and the client: the calls were never the client's to leave.
        is_held = not plan.inputs and any(asked.is_rules for asked in answers)
        try:
            writer.emit(plan.started)
            masker.use(policy.output_masks)  # as the backend's patches to it will be
            if self.state:
                writer.patch_state(self.state)
            masker.use(policy.masks)
            calls.take_up_calls(writer, answers, self.done)
            write_inputs(writer, plan.inputs, set(writer.open_calls) if is_held else {a.tool_call_id for a in answers})
            resumable = any(hasattr(each.adapter, "resume") for each in (self.backend, *self.spares))
            events = outbox.seal_input(resumable=resumable)
        except RunFailure as failure:
            raise Problem(400, "invalid_request", failure.message) from None
        masker.use(policy.output_masks)
        return Draft(outbox, writer, events)

    def begin(self, committer: Committer, draft: Draft) -> tuple[ActiveRun, Work]:
        """The draft is committed together with the answers that it follows."""
        outbox, writer, request, answers = draft.outbox, draft.writer, self.request, self._answers
        outbox.is_held = False
        committer.mark(outbox)
        if isinstance(outbox, ScreenedOutbox):
            outbox.screen(self.agent.policy, request, writer.ledger.usage)
        run = ActiveRun(outbox, writer, self.backend.adapter, request, self.agent.unread_timeout)
        if self.is_blocked:
            return run, lambda: _end_as_filtered(writer)
        if answers and all(asked.is_rules for asked in answers) and writer.client_calls:
            return run, _leave_to_the_client
        return run, lambda: self._generate(run, committer.log)

    def _mask_request(self, thread: Thread) -> Masker:
        """The backend gets a client's words as the log has them, and the operator's own as they are."""
        request, started = self.request, self.plan.started
        request.masking = masker = Masker(self.agent.policy.masks, thread.id, request.history.tool_calls)
        masker.learn(login_of(request.caller))
        request.context = [Context(masker.text(item.description), masker.value(item.value)) for item in request.context]
        added = self.instructions and masker.text(self.instructions)
        request.instructions = "\n\n".join(filter(None, [self.agent.instructions, added])) or None
        clients = {"added": len(added)} if added else {}  # characters at the end of the instructions
        started.private = record(request) | clients | (started.private or {}) or None
        return masker

    async def _generate(self, run: ActiveRun, log: Log) -> None:
        """No backend is called before the run's start is on disk, nor while it is still being told to stop the last."""
        history, thread = self.plan.history, run.outbox.thread
        input_end = (await run.outbox.history()).seq

        async def as_asked() -> Reducer:
            if history.view().seq == input_end:  # unless an agent has had its own output folded in
                return history
            loader = Loader(log, thread, at=input_end, turns=self.plan.started.kept_turns or inf)
            return await loader.ask(lambda tree: tree.fold(tree.branch(run.id)))

        brief(run.request, run.writer, history, self.plan.started)
        context = await self.agent.context_for(run.request)
        if earlier := thread.winding_down:
            await asyncio.wait([earlier], timeout=10)
            thread.winding_down = None
        await Fallback(self.agent, self.backend, self.spares, self.unfit, self.plan.started, as_asked).generate(
            run, context
        )


def prepare(tree: Tree, start: Start, plan: Plan, agents: Mapping[str, Agent]) -> Launch:
    started, history = plan.started, plan.history.view()
    is_new_turn = any(message.role == "user" for message in plan.inputs)
    # The run whose work this one takes up or does again.
    original = start.retry.run_id if start.retry else started.retry_of or started.parent_run_id
    earlier = tree.start_of(original) if original and (start.agent is None or not is_new_turn) else None
    agent = agent_named(agents, start.agent or (earlier.agent if earlier else None) or "default", start.caller)
    agent.check_params(start.params)
    if earlier and start.agent is None:
        start = _carried_on(start, request_of(earlier, Reducer()))
    past, wanted = Past.of(agent, tree, history, plan.inputs), start.backend or _chosen_earlier(earlier, agent)
    backend = named(agent, wanted) if wanted else routed(agent, start, past)
    spares = [] if wanted else spares_for(agent, start.caller, backend)
    switches = started.parent_run_id is not None and left_on(tree, tree.run(started.parent_run_id)) != backend.name
    asked = [question for question in history.interrupts if question.run_id == started.parent_run_id]
    if switches and past.is_holders_alone and not all(question.is_rules for question in asked):
        detail = f"{backend.name!r} did not ask these questions. Retry from the user's message, or send a new one."
        raise Problem(409, "backend_did_not_ask", detail)
    request = Request(
        start.thread_id,
        start.run_id or _new_run_id(tree),
        history,
        None,
        start.context or [],
        agent.tools_with(start.tools or [], start.caller, backend),
        start.params,
        start.caller,
        branched=switches or started.parent_run_id != tree.newest or started.retry_of is not None,
        is_variant=bool(tree.children(started.parent_run_id)),
        rules=agent.role_of(start.caller).rules,
        question_timeout=agent.question_timeout,
    )
    started.kept_turns = agent.budget.kept_turns(history, plan.inputs, whole=tree.base is None)
    done = calls.already_done(tree, started, history) if started.retry_of or not is_new_turn else calls.Done()
    started.agent, started.backend = agent.name, backend.name
    marks = {"spent": done.spent or (switches and asked), "chosen": wanted}
    started.private = {name: True for name, holds in marks.items() if holds} or None
    state = _first_patch(start, history.state, tree.has_state and request.branched)
    fit, unfit = list(filter(past.suits, spares)), [each.name for each in spares if not past.suits(each)]
    return Launch(plan, agent, backend, request, done, state, start.instructions, fit, unfit)


def _chosen_earlier(earlier: RunStarted | None, agent: Agent) -> str | None:
    """A client's choice holds for its whole turn, and for that turn's retries."""
    was_chosen = earlier and "chosen" in (earlier.private or {})
    return earlier.backend if earlier and was_chosen and earlier.backend in agent.client_backends else None


def id_test(outbox: LiveOutbox, tree: Tree) -> Callable[[str], bool]:
    run_ids, taken = {outbox.run_id, *tree.starts}, outbox.taken
    return lambda id: id in run_ids or id in taken or taken.is_earlier_run(id)


def _first_patch(start: Start, inherited: Any, changes_branch: bool) -> list[dict[str, Any]]:
    state = inherited if start.state is None else start.state
    if start.state_keys:
        state = (state if isinstance(state, dict) else {}) | start.state_keys
    return patch_to(state, inherited, changes_branch)


def patch_to(state: Any, inherited: Any, changes_branch: bool) -> list[dict[str, Any]]:
    """A reader who follows the log holds the newest branch's state, so another branch's is given whole."""
    if changes_branch or not (state is inherited or jsontext.same(state, inherited)):
        return [{"op": "replace", "path": "", "value": state}]
    return []


def _carried_on(start: Start, old: Request) -> Start:
    return replace(
        start,
        context=old.context if start.context is None else start.context,
        tools=old.tools if start.tools is None else start.tools,
        params=old.params | start.params,
    )


def _new_run_id(tree: Tree) -> str:
    while tree.has_run(run_id := secrets.token_hex(5)):
        pass
    return run_id


async def _end_as_filtered(writer: Writer) -> None:
    for call in list(writer.open_calls.values()):
        call.end("cancelled")
    writer.stopped("content_filter")


async def _leave_to_the_client() -> None:
    """Calls have been approved, and the model has nothing to go on with until they have results."""
