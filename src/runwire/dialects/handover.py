"""Backends that keep their own conversation: whether it can go on, and what to tell one that has missed some of it.

A decoder remembers `seen`, the id of the run, as soon as the backend has answered it.
"""

from runwire.dialects.prompt import action_text
from runwire.model import jsontext
from runwire.model.errors import RunFailure
from runwire.model.request import Request
from runwire.model.view import Block, Message


def reached_backend(request: Request) -> bool:
    """Whether the memo is about this very run."""
    return bool(request.memo.get("seen") == request.run_id)


def follows(request: Request) -> bool:
    """Whether the memo is about the run before this one."""
    return any(run.parent_run_id == request.memo.get("seen", "") for run in request.history.runs[-1:])


def continues(request: Request) -> bool:
    """Whether the backend's conversation ends just where this run begins."""
    # Only an earlier run from this same point can have taken it further: every other branch has its own.
    return reached_backend(request) or (follows(request) and not request.is_variant)


def transcript(request: Request, after: int = 0) -> str:
    """The conversation before this run's input, as text: all of it, or what followed the event `after`."""
    history, new = request.history, {message.id for message in request.inputs}
    lines = [
        (message.seq, f"{message.role.capitalize()}: {said}")
        for message in history.messages
        if not message.namespace and message.id not in new and (said := words(message))
    ]
    if not new:  # then the answers are the input
        new = {asked.id for asked in request.answers}
    for asked in history.interrupts:
        is_past = asked.status == "resolved" and asked.id not in new
        lines += [(asked.seq, f"Assistant: {asked.message}")] if asked.message else []
        lines += [(asked.seq, f"User: {jsontext.as_text(asked.answer)}")] if is_past else []
    text = "\n\n".join(line for seq, line in sorted(lines, key=lambda item: item[0]) if seq > after)
    return f"<earlier_conversation>\n{text}\n</earlier_conversation>" if text else ""


def words(message: Message) -> str:
    """A message for a reader of text alone."""
    if message.role == "assistant":
        return message.text
    return "\n\n".join(filter(None, map(_words, message.blocks)))


def nothing_to_send() -> RunFailure:
    return RunFailure("cannot_branch", "The backend cannot go on from this point. Send a new message.")


def _words(block: Block) -> str | None:
    if block.kind in ("image", "file"):
        return f"[Attached: {block.name or block.media_type or block.kind}]"
    return action_text(block) if block.kind == "ui" else block.text
