"""A request for a run, in either protocol, read as a start. Unknown fields are normal here, and ignored."""

from dataclasses import dataclass
from typing import Any, Literal

from msgspec import UNSET, Struct

from runwire.model.errors import Problem
from runwire.model.request import Caller, IfBusy, Input, Retry, Start, context_list
from runwire.model.tree import Tree
from runwire.protocols.langgraph import checkpoints, inputs, interrupts
from runwire.protocols.langgraph.checkpoints import Checkpoint
from runwire.protocols.langgraph.messages import Json, shared

Strategy = Literal["reject", "interrupt", "rollback", "enqueue"]

_IF_BUSY: dict[Strategy, IfBusy] = {"reject": "reject", "interrupt": "cancel", "rollback": "cancel", "enqueue": "queue"}


class Reference(Struct):
    checkpoint_id: str | None = None
    checkpoint_ns: str | None = None


class Config(Struct):
    configurable: Reference | None = None
    context: Json | None = None  # the channel protocol has no other place for it


class Command(Struct):
    resume: Any = UNSET
    update: Json | None = None
    goto: Any = None


@dataclass
class ById:
    """A `resume` that is known to be a table by interrupt id."""

    replies: Json


class RunRequest(Struct):
    input: Json | None = None
    command: Command | None = None
    config: Config | None = None
    context: Json | None = None
    metadata: Json | None = None
    checkpoint: Reference | None = None
    checkpoint_id: str | None = None
    multitask_strategy: Strategy | None = None
    on_disconnect: Literal["cancel", "continue"] | None = None
    stream_mode: str | list[str] | None = None
    stream_subgraphs: bool | None = None

    def start(self, tree: Tree, thread_id: str, agent: str, caller: Caller) -> Start:
        config, command, given = self.config or Config(), self.command or Command(), self.input or {}
        if command.goto or (command.update or {}).get("messages"):
            detail = "A command cannot choose a node or write messages. Send messages as input, and answers as resume."
            raise Problem(400, "invalid_request", detail)
        named = self.checkpoint or config.configurable or Reference()
        checkpoint_id = self.checkpoint_id or named.checkpoint_id
        point = checkpoints.find(tree, checkpoint_id)
        start = Start(
            thread_id,
            agent,
            inputs.read(given.get("messages")),
            caller,
            if_busy=_IF_BUSY[self.multitask_strategy or "enqueue"],
            context=context_list(self.context or config.context),
            state_keys=shared(given | (command.update or {})),
        )
        if checkpoint_id and not point.message_id:
            start.parent_run_id = point.run_id
        if command.resume is not UNSET:
            _resume(start, tree, point, command.resume)
        elif start.inputs:
            _say(start, tree, point)
        elif tree.starts and not given.get("messages"):
            start.retry = _again(tree, point)
        else:
            raise nothing_new()
        # What goes on with a run of this agent keeps that run's tools and context, which these clients do not resend.
        is_new_turn = any(message.role == "user" for message in start.inputs)
        if point.run_id and not is_new_turn and tree.starts[point.run_id].agent == agent:
            start.agent = None
        return start


def nothing_new() -> Problem:
    return Problem(400, "empty_input", "The request holds nothing new. Send a human message in input.messages.")


def _resume(start: Start, tree: Tree, point: Checkpoint, resume: Any) -> None:
    if start.inputs:
        raise Problem(400, "invalid_request", "Send either messages or a resume, not both.")
    [view] = checkpoints.views(tree, [point])
    waiting = checkpoints.waits(tree, view)
    given = resume.replies if isinstance(resume, ById) else interrupts.by_id(resume, waiting, tree.ids)
    replies = interrupts.replies_to(waiting, given)
    start.answers, start.inputs = replies.answers, replies.results
    start.if_busy = "reject"  # if a run has begun since, it is another tab's reply to the same interrupt


def _say(start: Start, tree: Tree, point: Checkpoint) -> None:
    """A known id places the messages by itself, as an edit or as the end of a whole history."""
    if point.run_id and point.message_id and not any((message.id or "") in tree.ids for message in start.inputs):
        start.inputs, start.retry = _from_the_user(start.inputs), Retry(point.run_id, point.message_id)
    else:
        start.whole_history = True


def _from_the_user(messages: list[Input]) -> list[Input]:
    if own := [message for message in messages if message.role == "user"]:
        return own
    raise nothing_new()


def _again(tree: Tree, point: Checkpoint) -> Retry:
    """With no input, what followed the checkpoint is done again. If nothing did, its run is continued."""
    run_id, later = point.run_id or "", tree.children(point.run_id)
    if point.message_id:
        return Retry(run_id, point.message_id)
    return Retry(later[-1]) if later else Retry(run_id, continues=True)
