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


def continues(request: Request) -> bool:
    """Whether the backend's conversation ends just where this run begins."""
    runs = request.history.runs
    follows = request.memo.get("seen", "") in (request.run_id, runs[-1].parent_run_id if runs else None)
    # While a question was open nothing can have followed it, whatever happened on other branches.
    return follows and (not request.branched or any(asked.status == "resolved" for asked in request.answers))


def transcript(request: Request, after: str | None = None) -> str:
    """The conversation before this run's input, as text: all of it, or what followed the run `after`."""
    history, new = request.history, {message.id for message in request.inputs}
    lines = [
        (message.seq, f"{message.role.capitalize()}: {said}")
        for message in history.messages
        if not message.namespace and message.id not in new and (said := words(message))
    ]
    for asked in history.interrupts:
        lines += [(asked.seq, f"Assistant: {asked.message}")] if asked.message else []
        lines += [(asked.seq, f"User: {jsontext.as_text(asked.answer)}")] if asked.status == "resolved" else []
    missed = next((run.seq for run in history.runs if after and run.parent_run_id == after), 0)
    text = "\n\n".join(line for seq, line in sorted(lines, key=lambda item: item[0]) if seq > missed)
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
