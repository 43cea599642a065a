"""What people and clients add to a thread apart from runs: feedback, its title, its guests, and a call's progress."""

import logging
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from runwire.model import events as ev
from runwire.model import jsontext
from runwire.model.attempts import credit
from runwire.model.errors import Problem, failure_from
from runwire.model.request import Caller, Labels, Request
from runwire.model.tree import Tree
from runwire.runtime import calls
from runwire.runtime.agent import masker_for
from runwire.runtime.labels import relabelled
from runwire.runtime.live_outbox import LiveOutbox
from runwire.runtime.plan import Plan, history_at
from runwire.runtime.recorded import request_of
from runwire.runtime.thread import Thread

if TYPE_CHECKING:
    from runwire.runtime.runtime import Runtime

REMARK = "remark"  # the errand


async def give_feedback(runtime: "Runtime", thread_id: str, caller: Caller, feedback: ev.FeedbackGiven) -> None:
    def find(tree: Tree) -> tuple[ev.RunStarted, Request]:
        if (run_id := tree.run_of(feedback.message_id)) is None:
            raise Problem(404, "unknown_message", f"There is no message {feedback.message_id!r} in this thread.")
        credit(feedback, tree.own_events(run_id))
        return tree.starts[run_id], request_of(tree.starts[run_id], tree.fold(tree.branch(run_id)))

    async def log() -> tuple[ev.RunStarted, Request]:
        started, request = await runtime.loader(thread, only_folded=True).ask(find)
        feedback.run_id, feedback.by = started.run_id, caller.user
        await _remark(runtime, thread, feedback, caller)
        return started, replace(request, caller=caller)

    thread = await runtime.thread(thread_id, caller)
    started, request = await runtime.threads.alone(thread, log)
    if send := _backends_method(runtime, started.agent, feedback.backend, "send_feedback"):
        runtime.spawn(_reported(send(request, feedback), f"Feedback on run {started.run_id}"))


def pass_on_answers(runtime: "Runtime", tree: Tree, planned: Plan, caller: Caller) -> None:
    """Those that start no run yet. A backend with a deadline of its own must hear that they came in time."""
    given = {event.interrupt_id for event in planned.resolved if not event.unanswered}
    for question in (q for q in planned.history.view().interrupts if q.id in given and not q.is_rules):
        started = tree.starts[question.run_id]
        if send := _backends_method(runtime, started.agent, tree.run(started.run_id).backend, "send_answer"):
            request = replace(request_of(started, planned.history), caller=caller)
            runtime.spawn(_reported(send(request, question), f"The answer to {question.id}"))


async def relabel(runtime: "Runtime", thread_id: str, caller: Caller, labels: Labels) -> None:
    async def log() -> None:
        thread.check_not_erased()
        await _remark(runtime, thread, ev.ThreadUpdated(title=labels.title, metadata=labels.metadata), caller)

    thread = await runtime.thread(thread_id, caller)
    await runtime.threads.alone(thread, log)


async def share(runtime: "Runtime", thread_id: str, caller: Caller, sharing: ev.Sharing) -> None:
    """In place of whoever could read it before."""

    async def log() -> None:
        thread.check_not_erased()
        await _remark(runtime, thread, ev.ThreadUpdated(sharing=sharing), caller)

    thread = await runtime.thread(thread_id, caller)
    if thread.owner is None:
        raise Problem(409, "no_owner", f"The thread {thread_id!r} was made with no login, so it cannot be shared.")
    await runtime.threads.alone(thread, log)


async def report_progress(
    runtime: "Runtime", thread_id: str, caller: Caller, call_id: str, progress: Any, claim: str | None
) -> None:
    """For a call that the client is running, between the run that made it and the one that brings its result."""

    def running(tree: Tree) -> ev.ToolRunning:
        history = history_at(tree, ev.RunStarted(parent_run_id=tree.newest)).view()
        if call_id not in calls.waiting(history):
            raise calls.not_waiting(tree, history, call_id)
        call = next(call for call in history.tool_calls if call.id == call_id)
        run_id, private = tree.newest or "", {"claim": claim} if claim else None
        if claim:
            calls.check_unclaimed(tree.own_events(run_id), claim)
        return ev.ToolRunning(call_id, progress, run_id=run_id, namespace=call.namespace, private=private)

    async def log() -> None:
        if thread.run:
            raise Problem(409, "thread_busy", f"The run {thread.run.id!r} is active. Run the call once it has ended.")
        await _remark(
            runtime, thread, await runtime.loader(thread, pointers=True, only_folded=True).ask(running), caller
        )

    thread = await runtime.thread(thread_id, caller)
    await runtime.threads.alone(thread, log)


async def _remark(runtime: "Runtime", thread: Thread, event: ev.Event, caller: Caller) -> None:
    """Commit an event that may follow its run's end. Call it within `alone`."""
    head = await runtime.log.head(thread.id)
    masker_for(runtime.agents, head.agent if head else None, thread.id, caller).events([event])
    if thread.is_ours:
        await _append(runtime, thread, event)
    else:
        await runtime.threads.at_owner(thread, REMARK, jsontext.storable(event, jsontext.EVENT_DEPTH))


async def take_remark(runtime: "Runtime", thread: Thread, event: bytes) -> None:
    """From another node."""
    try:
        async with thread.lock:
            await _append(runtime, thread, ev.EVENT.decode(event))
    finally:
        runtime.threads.let_go(thread)


async def _append(runtime: "Runtime", thread: Thread, event: ev.Event) -> None:
    """A `ThreadUpdated` says what is wanted, and only what that changes is logged."""
    if isinstance(event, ev.ThreadUpdated):
        head = await runtime.log.head(thread.id)
        if event.sharing is None:
            changed = relabelled(head, Labels(event.title, event.metadata))
        else:
            changed = replace(event, run_id=(head and head.run_id) or "")
        if changed is None or event.sharing == (thread.sharing or ev.Sharing()):
            return
        event = changed
    thread.check_not_erased()
    runtime.check_ready()
    thread.check_ours()
    (outbox := LiveOutbox(runtime.committer, thread, event.run_id)).put(event)
    await (runtime.committer.committed() if thread.run else runtime.committer.offer(thread, [outbox]))


def _backends_method(runtime: "Runtime", agent_name: str | None, backend: str | None, name: str) -> Any:
    agent = runtime.agents.get(agent_name or "")
    return getattr(agent and agent.adapter_named(backend), name, None)


async def _reported(work: Awaitable[None], what: str) -> None:
    try:
        await work
    except Exception as error:
        logging.getLogger("runwire").warning("%s did not reach its backend: %s", what, failure_from(error, what))
