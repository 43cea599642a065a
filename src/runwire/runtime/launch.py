"""Making a planned run active, and calling its backend."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from functools import partial

import msgspec
from msgspec.structs import replace

from runwire.model import events as ev
from runwire.model import jsontext
from runwire.model.errors import Problem, RunFailure
from runwire.model.inputs import write_inputs
from runwire.model.reducer import Reducer
from runwire.model.request import Caller, Request, Start
from runwire.model.tree import Tree
from runwire.model.writer import Writer
from runwire.runtime.agent import Agent
from runwire.runtime.committer import Committer, LiveOutbox
from runwire.runtime.plan import Plan
from runwire.runtime.run import ActiveRun
from runwire.runtime.thread import Thread

Work = Callable[[], Awaitable[None]]

_RECORDED = ("instructions", "context", "tools", "params", "branched")


def launch(
    committer: Committer, thread: Thread, tree: Tree, agent: Agent, start: Start, plan: Plan
) -> tuple[ActiveRun, Work]:
    """Write the run's start and input, to be committed together with the answers that it follows."""
    run_id, backend = start.run_id or secrets.token_hex(5), agent.backend_for(thread.id)
    history, parent = plan.history.view(), plan.started.parent_run_id
    request = Request(thread.id, run_id, history, agent.instructions, start.context, start.tools, start.params)
    request.branched = parent != tree.newest or plan.started.retry_of is not None
    private = {name: value for name in _RECORDED if (value := getattr(request, name))}
    if start.caller.user is not None:
        private["caller"] = {"user": start.caller.user, "tenant": start.caller.tenant}
    request.caller = start.caller
    outbox = LiveOutbox(committer, thread, run_id, tree.ids.copy(), plan.history)
    writer = Writer.for_run(outbox, history, agent.catalogs)
    decided = {question.tool_call_id for question in history.interrupts if question.run_id == parent}
    try:
        writer.emit(replace(plan.started, agent=agent.name, backend=backend.name, private=private or None))
        write_inputs(writer, plan.inputs, decided)
        if (start.state is not None and not jsontext.same(start.state, history.state)) or (
            tree.has_state and request.branched
        ):
            state = history.state if start.state is None else start.state
            writer.patch_state([{"op": "replace", "path": "", "value": state}])
    except RunFailure as failure:
        outbox.take()
        raise Problem(400, "invalid_request", failure.message) from None
    if hasattr(backend.adapter, "resume"):
        outbox.mark_input()
    run = ActiveRun(outbox, writer, backend.adapter, request)
    generate = getattr(backend.adapter, "retry", None) if plan.started.retry_of else None
    return run, partial(_generate, run, generate or backend.adapter.generate, plan.history)


def carried_on(start: Start, tree: Tree, plan: Plan) -> Start:
    """A bare answer starts a run like the one that asked."""
    if start.agent is not None:
        return start
    asked = tree.starts[plan.started.parent_run_id or ""]
    old = request_of(asked, Reducer())
    return replace(start, agent=asked.agent, context=old.context, tools=old.tools, params=old.params)


def brief(request: Request, writer: Writer, history: Reducer) -> None:
    """Give the backend what the log holds once the run's input is in it."""
    request.history = history.view()
    parent = request.history.runs[-1].parent_run_id
    request.answers = [question for question in request.history.interrupts if question.run_id == parent]
    writer.ledger.memos.update({key: dict(memo) for key, memo in history.memos.items()})
    request.memo, writer.request = writer.memo, request


def request_of(started: ev.RunStarted, history: Reducer) -> Request:
    """An earlier run's request, as far as the log has it: the caller's headers are never stored."""
    recorded = started.private or {}
    fields = {"thread_id": started.thread_id, "run_id": started.run_id, "history": history.view()}
    request = msgspec.convert(fields | {name: recorded[name] for name in _RECORDED if name in recorded}, Request)
    request.caller, request.memo = Caller(**recorded.get("caller", {})), dict(history.memos[""])
    return request


async def _generate(run: ActiveRun, generate: Callable[[Request, Writer], Awaitable[None]], history: Reducer) -> None:
    """No backend is called before the run's start is on disk, nor while it is still being told to stop the last."""
    await run.outbox.history()
    brief(run.request, run.writer, history)
    if earlier := run.outbox.thread.winding_down:
        await asyncio.wait([earlier], timeout=10)
        run.outbox.thread.winding_down = None
    await generate(run.request, run.writer)
