"""What the log keeps of a run's request, so that it can be retried, resumed and replayed."""

from collections.abc import Collection
from typing import Any

import msgspec
from msgspec.structs import replace

from runwire.model import events as ev
from runwire.model.audit import HOOK_MEMO
from runwire.model.reducer import Reducer
from runwire.model.request import Caller, Context, Request
from runwire.model.view import Interrupt
from runwire.model.writer import Writer
from runwire.policy.visibility import ALL_THAT_CAN_BE, NOTHING, Hidden, strictest
from runwire.store.base import StoreError
from runwire.store.log import Log

_FIELDS = ("instructions", "context", "tools", "params", "branched", "is_variant", "rules", "question_timeout")


def record(request: Request) -> dict[str, Any]:
    """The private side of `run.started`. The caller's headers are never stored."""
    private = {name: value for name in _FIELDS if (value := getattr(request, name))}
    if request.caller.user is not None:
        caller = request.caller
        private["caller"] = {"user": caller.user, "tenant": caller.tenant}
        private["caller"] |= {"roles": list(caller.roles)} if caller.roles else {}
    return private


def record_rules(started: ev.RunStarted, hidden: Hidden) -> None:
    """For the day when its agent is no longer configured."""
    if hidden != NOTHING:
        started.private = (started.private or {}) | {"hidden": msgspec.to_builtins(hidden)}


async def recorded_rules(log: Log, thread_id: str, agents: Collection[str]) -> dict[str, Hidden]:
    """All that each of these agents hid in any of its runs in a thread."""
    found: dict[str, set[Hidden]] = {name: set() for name in agents}
    try:
        async for events in log.pages(thread_id, pointers=True):
            for event in events:
                if type(event) is ev.RunStarted and event.agent in found:
                    found[event.agent].add(msgspec.convert((event.private or {}).get("hidden", {}), Hidden))
    except (StoreError, msgspec.ValidationError):  # a damaged thread can still be erased
        return dict.fromkeys(agents, ALL_THAT_CAN_BE)
    return {name: strictest(list(rules)) for name, rules in found.items()}


def add_context(request: Request, writer: Writer, items: list[Context]) -> None:
    """What the agent's hook gave."""
    lane = writer.fork()
    lane.memo_key = HOOK_MEMO
    lane.remember(items=items or None)
    request.context = _joined(items, request.context)


def request_of(started: ev.RunStarted, history: Reducer) -> Request:
    """An earlier run's request. With an empty `history`, its context is the client's alone."""
    recorded = started.private or {}
    fields = {"thread_id": started.thread_id, "run_id": started.run_id, "history": history.view().as_sent()}
    request = msgspec.convert(fields | {name: recorded[name] for name in _FIELDS if name in recorded}, Request)
    request.caller, request.memo = Caller.of(started), dict(history.memos[""])
    request.context = _joined(
        msgspec.convert(history.memos[HOOK_MEMO].get("items", []), list[Context]), request.context
    )
    return request


def brief(request: Request, writer: Writer, history: Reducer, started: ev.RunStarted) -> None:
    """Give the backend what the log holds once the run's input is in it."""
    view, spent = history.view(), "spent" in (started.private or {})
    request.history = view.as_sent()
    asked = (question for question in view.interrupts if question.run_id == started.parent_run_id and not spent)
    request.answers = [question for question in asked if not question.is_rules]
    if any(message.role == "user" for message in request.inputs):
        request.answers = _overtaken(request.answers)
    writer.ledger.memos.update({key: dict(memo) for key, memo in history.memos.items()})
    request.memo, writer.request = writer.memo, request


def _overtaken(answers: list[Interrupt]) -> list[Interrupt]:
    """A new message cancels the calls that wait. If it also passes over a question, no answer beside that counts."""
    passed_over = any(question.status != "resolved" for question in answers)
    return [replace(q, status="unanswered", answer=None) if passed_over or q.tool_call_id else q for q in answers]


def _joined(servers: list[Context], clients: list[Context]) -> list[Context]:
    """A client cannot pass off its own words as the server's."""
    named = {item.description.strip().lower() for item in servers}
    return servers + [item for item in clients if item.description.strip().lower() not in named]
