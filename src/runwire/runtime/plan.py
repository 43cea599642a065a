"""Where in the tree a new run goes, and which of a client's messages it takes. The log is the authority."""

from dataclasses import dataclass, field

from msgspec import UNSET

from runwire.model import events as ev
from runwire.model.errors import Problem
from runwire.model.reducer import Reducer, fold
from runwire.model.request import Action, Input, Media, PastCall, Start, Text
from runwire.model.tree import Tree
from runwire.model.view import Message
from runwire.runtime import questions

_MAX_NEW_PARTS = 5000


@dataclass
class Plan:
    started: ev.RunStarted
    history: Reducer
    inputs: list[Input]
    resolved: list[ev.InterruptResolved] = field(default_factory=list)
    runs: bool = True  # False if it only answers some of the open questions


def plan(tree: Tree, start: Start) -> Plan | None:
    """None if the request holds nothing new. Raises `Problem` if it does not fit the thread."""
    planned = _place(tree, start) if start.inputs else None
    if start.answers and not (planned and planned.inputs):
        planned = _checked(tree, ev.RunStarted(parent_run_id=questions.asking_run(tree, start.answers)), [])
    if planned is None:
        return None
    asked = planned.history.view().interrupts
    if start.answers:
        questions.asking_run(tree, start.answers)
        planned.resolved = questions.settle(asked, start.answers, start.caller.user)
        if not planned.resolved and not planned.inputs:
            return None
    left = [question for question in asked if question.status == "open" and question.id not in start.answers]
    if left and start.answers and not planned.inputs:
        planned.runs = False
    elif left and planned.inputs and all(message.role == "tool" for message in planned.inputs):
        raise Problem(409, "question_open", f"The question {left[0].id!r} is open. Send its answer with the results.")
    else:
        planned.resolved += map(questions.unanswered, left)
    return planned


def _place(tree: Tree, start: Start) -> Plan | None:
    ids = [message.id for message in start.inputs if message.id]
    if len(ids) != len(set(ids)):
        raise Problem(400, "duplicate_message_id", "Two messages in the request have the same id.")
    if start.parent_run_id not in (UNSET, None, *tree.starts):
        raise Problem(400, "unknown_run", f"parentRunId names {start.parent_run_id!r}, which is not in this thread.")
    parent = tree.newest if start.parent_run_id is UNSET else start.parent_run_id
    if not start.whole_history:
        if used := tree.ids.intersection(ids):
            raise Problem(409, "message_id_in_use", f"The id {used.pop()!r} is already used in this thread.")
        return _checked(tree, ev.RunStarted(parent_run_id=parent), start.inputs)
    if not tree.starts:
        return _adopt(tree, start.inputs)
    return _reconcile(tree, parent, start.inputs)


def _adopt(tree: Tree, messages: list[Input]) -> Plan | None:
    """A new thread takes the conversation that the client already had."""
    if not messages or messages[-1].role == "assistant":
        return None
    return _checked(tree, ev.RunStarted(), messages)


def _reconcile(tree: Tree, current: str | None, messages: list[Input]) -> Plan | None:
    """The client's last message that the log also has is the anchor: it gives the branch, and what follows is new."""
    holders = tree.holders()
    at = max((n for n, message in enumerate(messages) if message.id in holders), default=None)
    if at is None:
        answered = max((n for n, message in enumerate(messages) if message.role == "assistant"), default=-1)
        return _continue(tree, ev.RunStarted(parent_run_id=current), [], messages[answered + 1 :])
    anchor, later = messages[at], [message for message in messages[at + 1 :] if message.role != "assistant"]
    run = holders[anchor.id or ""]
    said = (event for event in tree.events_of(run) if isinstance(event, ev.MessageEvent | ev.RunEvent))
    stored = [message for message in fold(said).messages if not message.namespace]
    place = next((n for n, message in enumerate(stored) if message.id == anchor.id), len(stored) - 1)
    if anchor.role == "user" and stored and stored[place].role == "user" and _differs(anchor, stored[place]):
        return _continue(tree, _fork(tree, run, stored[:place]), [], [anchor, *later])
    if not later and anchor.role != "assistant" and stored and stored[place].role != "assistant":
        return _checked(tree, _fork(tree, run, stored[: place + 1]), [])  # the answer is wanted again
    if any(message.role == "user" for message in stored[place + 1 :]):
        return _continue(tree, _fork(tree, run, stored[: place + 1]), messages[:at], later)
    return _continue(tree, ev.RunStarted(parent_run_id=run), messages[:at], later)


def _fork(tree: Tree, run: str, kept: list[Message]) -> ev.RunStarted:
    """A sibling of `run` that inherits its first messages."""
    started = ev.RunStarted(parent_run_id=tree.starts[run].parent_run_id)
    if kept:
        started.retry_of, started.from_message_id = run, kept[-1].id
        started.from_seq = tree.end_of(run, kept[-1].id)
    return started


def _continue(tree: Tree, started: ev.RunStarted, earlier: list[Input], later: list[Input]) -> Plan | None:
    """Clients keep a result beside its call, perhaps before the anchor, and resend those that are long settled."""
    history = tree.history(started)
    pending = _waiting(history)
    settled = tree.ids - pending
    results = [message for message in earlier if message.answers in pending and message.id not in tree.ids]
    new = results + [message for message in later if message.answers not in settled]
    new.sort(key=lambda message: message.role != "tool")
    return _checked(tree, started, new, history) if new else None


def _checked(tree: Tree, started: ev.RunStarted, inputs: list[Input], history: Reducer | None = None) -> Plan:
    if sum(len(message.parts) for message in inputs) > _MAX_NEW_PARTS:
        raise Problem(413, "too_many_blocks", f"A run takes at most {_MAX_NEW_PARTS} new blocks of input.")
    history = history or tree.history(started)
    waiting = _waiting(history)
    for message in inputs:
        waiting.update(part.tool_call_id for part in message.parts if isinstance(part, PastCall))
        if message.answers in waiting:
            waiting.remove(message.answers)
        elif message.answers in tree.ids:
            raise Problem(409, "call_not_waiting", f"The call {message.answers!r} is not waiting for a result.")
        elif message.answers is not None:
            raise Problem(400, "unknown_call", f"There is a result for {message.answers!r}, but no such call was made.")
    actions = [part for message in inputs for part in message.parts if isinstance(part, Action)]
    for action in actions:
        if action.surface_id not in history.view().surfaces:
            raise Problem(400, "unknown_surface", f"There is no surface {action.surface_id!r} on this branch.")
    if inputs and inputs[-1].role == "user" and not actions and not any(_shown(inputs[-1])):
        raise Problem(400, "empty_input", "The message is empty. Send some text, an image or a file.")
    return Plan(started, history, inputs)


def _waiting(history: Reducer) -> set[str]:
    return {call.id for call in history.view().tool_calls if call.pending and call.executor == "client"}


def _shown(message: Input) -> tuple[str, list[str]]:
    text = "".join(part.text for part in message.parts if isinstance(part, Text))
    return text.strip(), [part.url for part in message.parts if isinstance(part, Media)]


def _differs(sent: Input, stored: Message) -> bool:
    """Media that a client no longer has is no edit: a history too large for it comes without."""
    text, urls = _shown(sent)
    stored_urls = [block.url for block in stored.blocks]
    return text != "".join(block.text or "" for block in stored.blocks).strip() or any(
        u not in stored_urls for u in urls
    )
