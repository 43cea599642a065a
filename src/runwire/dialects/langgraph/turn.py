"""Where in a graph's own history a run begins, and what it is given there.

LangGraph stores a step's answers with its checkpoint, and hands them out again to whatever asks there next. So only
the first run to follow a question brings its answer. Any other runs the step in a fork, which has no answers.
"""

import uuid
from collections.abc import Generator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import msgspec

from runwire.dialects.langgraph.lookup import Lookup, can_share_step, can_take_answers
from runwire.dialects.langgraph.options import GraphOptions
from runwire.dialects.langgraph.position import Inner, Position, position_of, subgraphs_of
from runwire.dialects.langgraph.questions import resume_value
from runwire.dialects.langgraph.unseen import Json, calls_of, unseen
from runwire.dialects.langgraph.wire import Stored
from runwire.model import jsontext
from runwire.model.errors import RunFailure
from runwire.model.request import Request

NO_ANSWER = {"0" * 32: None}  # names no interrupt. Any resume keeps the root from forking, and so its tasks' ids


@dataclass
class Turn:
    """With no `input`, `resume` or `update`, the graph forks the checkpoint and runs the nodes that were next."""

    thread: str
    checkpoint: str | None
    input: Json | None = None
    resume: Any = None
    update: Json | None = None  # to the state of the fork
    inner: dict[str, str | None] = field(default_factory=dict)  # the checkpoints that subgraphs fork, by namespace

    @property
    def command(self) -> Json:
        return {key: value for key, value in (("resume", self.resume), ("update", self.update)) if value is not None}


Planning = Generator[Lookup, list[Stored], Turn]


def thread_of(request: Request) -> str:
    """With no checkpoint to go back to, only a new thread is surely empty."""
    if "thread" in request.memo and (request.memo.get("head") or answers_questions(request)):
        return str(request.memo["thread"])
    # The time tells it from a run with the same ids in another store, or in one that has been deleted.
    name = [request.thread_id, request.run_id, request.lane, [run.started_at for run in request.history.runs[-1:]]]
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"runwire:{jsontext.dumps(name)}"))


def answers_questions(request: Request) -> bool:
    if _has_message(request):  # on a new branch, the answers were another's
        return not request.branched and any(question.status == "resolved" for question in request.answers)
    return bool(request.answers) and not request.is_variant


def next_turn(request: Request, options: GraphOptions) -> Planning:
    """Yields what it must look up, which is seldom anything."""
    at = position_of(request.memo)
    if answers_questions(request):
        return (yield from _answering(request, options, at))
    if at.head and not _has_message(request):
        return (yield from _again(request, options, at))
    return _entering(request, options, at if at.head else Position())


def lost() -> RunFailure:
    message = "LangGraph no longer has this conversation's checkpoint. Send a new message to go on from the history."
    return RunFailure("cannot_branch", message)


def configurable(request: Request) -> Json:
    run = {
        "thread_id": request.thread_id,
        "run_id": request.run_id,
        "instructions": request.instructions,
        "context": request.context,
        "tools": request.tools,
        "params": request.params,
        "action": request.action,
    }
    caller = {"user_id": request.caller.user, "tenant_id": request.caller.tenant}
    return {key: id for key, id in caller.items() if id is not None} | {"runwire": msgspec.to_builtins(run)}


def _has_message(request: Request) -> bool:
    """Whether the user has said something that the checkpoint lacks."""
    since = takewhile(lambda message: message.id != request.memo.get("seen"), reversed(request.inputs))
    return any(message.role == "user" for message in since)


def _entering(request: Request, options: GraphOptions, at: Position) -> Turn:
    state = request.history.state if isinstance(request.history.state, dict) else {}
    shared = {key: state[key] for key in options.client_state if key in state}
    return Turn(thread_of(request), at.head, shared | {options.messages_key: unseen(request, at)})


def _answering(request: Request, options: GraphOptions, at: Position) -> Planning:
    if _has_message(request):
        raise RunFailure("unsupported_input", "A LangGraph graph cannot take an answer and a message at once.")
    if "thread" not in request.memo:
        raise lost()
    thread, resume = thread_of(request), resume_value(request.answers)
    # In older versions, naming the checkpoint makes a paused subgraph start again, so it is named only to go back.
    if not (request.branched or at.revisited):
        return Turn(thread, None, resume=resume)
    if resume is not None and (yield from can_take_answers(at, subgraphs_of(request.memo))):
        return Turn(thread, at.at, resume=resume)
    return (yield from _again(request, options, at))


def _again(request: Request, options: GraphOptions, at: Position) -> Planning:
    """Take up a step that another run has been in, with none of its answers and repeating none of its calls."""
    thread, subgraphs, messages = thread_of(request), subgraphs_of(request.memo), unseen(request, at)
    ended = {call.backend_id for call in calls_of(request).values() if not call.pending}
    has_work = any(inner.moved or inner.done or at.done for inner in subgraphs.values())
    if at.waiting and (has_work or at.done or not request.answers or ended.intersection(at.waiting)):
        return _entering(request, options, at)
    can_fork = "" not in at.asked and all(_can_fork(inner, ended) for inner in subgraphs.values())
    if has_work and can_fork and (yield from can_share_step(at, subgraphs)):
        return Turn(thread, at.at, resume=NO_ANSWER, inner={name: inner.head for name, inner in subgraphs.items()})
    # A subgraph that cannot be taken up starts again. An agent then goes on from its calls' results, if it is told.
    is_told = all(inner.is_told for inner in subgraphs.values() if inner.moved) and not at.is_parallel
    if at.speakers and is_told and any(message["role"] == "tool" for message in messages):
        return Turn(thread, at.head, update={options.messages_key: messages})
    if has_work or (at.asked and at.done):
        problem = "LangGraph cannot go on from here without repeating finished work."
        raise RunFailure("cannot_branch", f"{problem} Send a new message, or retry from the user's message.")
    if at.asked or subgraphs or request.answers or not messages:
        return Turn(thread, at.head)
    return _entering(request, options, at)


def _can_fork(inner: Inner, ended: set[str | None]) -> bool:
    """A fork runs its whole step again, and gives any subgraph within it a new start."""
    return inner.is_known and not inner.done and not ended.intersection(inner.waiting)
