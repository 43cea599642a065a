"""What a request comes to: which run, if any, with which input, after which answers. The log is the authority."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec import UNSET

from runwire.model import events as ev
from runwire.model.errors import Problem
from runwire.model.reducer import Reducer
from runwire.model.request import Action, Input, PastCall, Start
from runwire.model.tree import NotLoaded, Tree
from runwire.model.view import View
from runwire.runtime import calls, questions, resent
from runwire.runtime.agent import Agent, masker_for
from runwire.runtime.recorded import request_of
from runwire.runtime.retry import variant

Agents = Mapping[str, Agent]

_MAX_NEW_PARTS = 5000


@dataclass
class Plan:
    started: ev.RunStarted
    history: Reducer  # with `resolved` in it
    inputs: list[Input]
    resolved: list[ev.InterruptResolved] = field(default_factory=list)
    runs: bool = True  # False if it only answers some of the open questions


def plan(tree: Tree, start: Start, agents: Agents) -> Plan | None:
    """None if the request holds nothing new. Raises `Problem` if it does not fit the thread."""
    planned = _placed(tree, start, agents) if start.inputs or start.retry else None
    if start.answers and not (planned and planned.inputs):
        planned = _after(tree, start, agents, ev.RunStarted(parent_run_id=questions.asking_run(tree, start.answers)))
        if not planned.resolved:
            return None
    if planned is None:
        return None
    history = planned.history.view()
    left = [question for question in history.interrupts if question.status == "open"]
    if left and planned.inputs and all(message.role == "tool" for message in planned.inputs):
        raise Problem(409, "question_open", f"The question {left[0].id!r} is open. Send its answer with the results.")
    _check_inputs(tree, history, planned.inputs)
    if start.answers and not planned.inputs and (left or not start.may_run):
        planned.runs = False
    else:
        _resolve(planned, list(map(questions.unanswered, left)))
    return planned


def history_at(tree: Tree, started: ev.RunStarted) -> Reducer:
    history = tree.history(started)
    if tree.base and not history.view().turn_starts():  # calls and questions may wait anywhere in the last turn
        raise NotLoaded
    return history


def _placed(tree: Tree, start: Start, agents: Agents) -> Plan | None:
    ids = [message.id for message in start.inputs if message.id]
    if len(ids) != len(set(ids)):
        raise Problem(400, "duplicate_message_id", "Two messages in the request have the same id.")
    parent = tree.newest if start.parent_run_id is UNSET else start.parent_run_id
    if parent is not None and start.parent_run_id is not UNSET:
        tree.start_of(parent, 400)
    if start.whole_history and tree.seq:
        return _reconciled(tree, start, parent, agents)
    if start.whole_history and start.inputs[-1].role == "assistant":
        return None  # a new thread takes the conversation that the client already had, if that awaits an answer
    if used := next((id for id in ids if id in tree.ids), None):
        raise Problem(409, "message_id_in_use", f"The id {used!r} is already used in this thread.")
    started = (
        variant(tree, start.retry, edits=bool(start.inputs)) if start.retry else ev.RunStarted(parent_run_id=parent)
    )
    planned = _after(tree, start, agents, started)
    planned.inputs = start.inputs
    return planned


def _reconciled(tree: Tree, start: Start, current: str | None, agents: Agents) -> Plan | None:
    """Clients keep a result beside its call, perhaps before the anchor, and resend those that are long settled."""
    place = resent.locate(
        tree, current, start.inputs, lambda name: masker_for(agents, name, start.thread_id, start.caller)
    )
    planned = _after(tree, start, agents, place.started)
    pending = calls.waiting(planned.history.view())
    new = [message for message in place.earlier if message.answers in pending and (message.id or "") not in tree.ids]
    new += [m for m in place.later if m.answers is None or m.answers in pending or m.answers not in tree.ids]
    planned.inputs = sorted(new, key=lambda message: message.role != "tool")
    return planned if new or place.again else None


def _after(tree: Tree, start: Start, agents: Agents, started: ev.RunStarted) -> Plan:
    """A run in that place, with the request's answers."""
    planned = Plan(started, history_at(tree, started), [])
    if start.answers:
        asking = tree.starts[questions.asking_run(tree, start.answers)]
        asker = request_of(asking, Reducer())
        asker.masking = masker_for(agents, asking.agent, start.thread_id, start.caller)
        _resolve(planned, questions.settle(planned.history.view(), start.answers, start.caller.user, asker))
    return planned


def _resolve(planned: Plan, events: list[ev.InterruptResolved]) -> None:
    planned.resolved += events
    for event in events:
        planned.history.apply(event)


def _check_inputs(tree: Tree, history: View, inputs: list[Input]) -> None:
    if sum(len(message.parts) for message in inputs) > _MAX_NEW_PARTS:
        raise Problem(413, "too_many_blocks", f"A run takes at most {_MAX_NEW_PARTS} new blocks of input.")
    waiting = calls.waiting(history)
    for message in inputs:
        waiting.update(part.tool_call_id for part in message.parts if isinstance(part, PastCall))
        if message.answers is not None:
            if message.answers not in waiting:
                raise calls.not_waiting(tree, history, message.answers)
            waiting.remove(message.answers)
    actions = [part for message in inputs for part in message.parts if isinstance(part, Action)]
    for action in actions:
        if action.surface_id not in history.surfaces:
            raise Problem(400, "unknown_surface", f"There is no surface {action.surface_id!r} on this branch.")
    if inputs and inputs[-1].role == "user" and not actions and not any(resent.shown(inputs[-1])):
        raise Problem(400, "empty_input", "The message is empty. Send some text, an image or a file.")
