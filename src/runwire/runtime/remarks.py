"""What people and clients add to a thread apart from runs: feedback, its title, and how far a call has got."""

import logging
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from runwire.model import events as ev
from runwire.model.errors import Problem, failure_from
from runwire.model.request import Caller, Labels, Request
from runwire.model.tree import Tree
from runwire.runtime import calls
from runwire.runtime.labels import relabelled
from runwire.runtime.plan import Plan, history_at
from runwire.runtime.recorded import request_of

if TYPE_CHECKING:
    from runwire.runtime.runtime import Runtime


async def give_feedback(runtime: "Runtime", thread_id: str, caller: Caller, feedback: ev.FeedbackGiven) -> None:
    def find(tree: Tree) -> tuple[ev.RunStarted, Request]:
        if (run_id := tree.run_of(feedback.message_id)) is None:
            raise Problem(404, "unknown_message", f"There is no message {feedback.message_id!r} in this thread.")
        return tree.starts[run_id], request_of(tree.starts[run_id], tree.fold(tree.branch(run_id)))

    thread = await runtime.thread(thread_id, caller)
    async with thread.lock:
        started, request = await runtime.loader(thread).ask(find)
        feedback = replace(feedback, run_id=started.run_id, backend=started.backend, by=caller.user)
        await runtime.append(thread, feedback)
    _pass_on(runtime, started, "send_feedback", replace(request, caller=caller), feedback)


def pass_on_answers(runtime: "Runtime", tree: Tree, planned: Plan, caller: Caller) -> None:
    """Those that start no run yet. A backend with a deadline of its own must hear that they came in time."""
    given = {event.interrupt_id for event in planned.resolved if not event.unanswered}
    for question in planned.history.view().interrupts:
        if question.id in given and not question.is_rules:
            started = tree.starts[question.run_id]
            request = replace(request_of(started, planned.history), caller=caller)
            _pass_on(runtime, started, "send_answer", request, question)


async def relabel(runtime: "Runtime", thread_id: str, caller: Caller, labels: Labels) -> None:
    thread = await runtime.thread(thread_id, caller)
    async with thread.lock:
        thread.check_not_erased()
        if event := relabelled(await runtime.log.head(thread_id), labels):
            await runtime.append(thread, event)


async def report_progress(runtime: "Runtime", thread_id: str, caller: Caller, call_id: str, progress: Any) -> None:
    """For a call that the client is running, between the run that made it and the one that brings its result."""

    def running(tree: Tree) -> ev.ToolRunning:
        history = history_at(tree, ev.RunStarted(parent_run_id=tree.newest)).view()
        if call_id not in calls.waiting(history):
            raise calls.not_waiting(tree, history, call_id)
        call = next(call for call in history.tool_calls if call.id == call_id)
        return ev.ToolRunning(call_id, progress, run_id=tree.newest or "", namespace=call.namespace)

    thread = await runtime.thread(thread_id, caller)
    async with thread.lock:
        if thread.run:
            raise Problem(409, "thread_busy", f"The run {thread.run.id!r} is active. Run the call once it has ended.")
        await runtime.append(thread, await runtime.loader(thread).ask(running))


def _pass_on(runtime: "Runtime", started: ev.RunStarted, method: str, request: Request, remark: Any) -> None:
    """To a run's backend, if it has that method: once, and without waiting."""

    async def tell(send: Any) -> None:
        try:
            await send(request, remark)
        except Exception as error:
            what = f"{method} for run {started.run_id}"
            logging.getLogger("runwire").warning("%s did not reach its backend: %s", what, failure_from(error, what))

    agent = runtime.agents.get(started.agent or "")
    if send := getattr(agent and agent.adapter_named(started.backend), method, None):
        runtime.spawn(tell(send))
