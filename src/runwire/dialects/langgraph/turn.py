"""Where in a graph's own history a run begins, and what it is given there.

The memo has the graph's `thread`, the newest checkpoint on this branch (`head`), our newest message that the
checkpoint accounts for (`seen`), and the calls that are `waiting` in it.
A run starts at that checkpoint with the messages since, so a branch, a stop or a failure needs no case of its own.
"""

import uuid
from dataclasses import dataclass
from typing import Any

import msgspec

from runwire.dialects.langgraph.options import GraphOptions
from runwire.dialects.langgraph.questions import resume_value
from runwire.dialects.prompt import NO_RESULT, NOT_RUN, action_text
from runwire.model import jsontext
from runwire.model.errors import RunFailure
from runwire.model.request import Request
from runwire.model.view import Block, Message, ToolCall

Json = dict[str, Any]


@dataclass
class Turn:
    thread: str
    checkpoint: str | None
    input: Json | None  # None if it answers questions, or only goes on
    resume: Any = None


def thread_of(request: Request) -> str:
    """With no checkpoint to go back to, only a new thread is surely empty."""
    if "thread" in request.memo and (request.memo.get("head") or answers_questions(request)):
        return str(request.memo["thread"])
    # The time tells it from a run with the same ids in another store, or in one that has been deleted.
    name = [request.thread_id, request.run_id, request.lane, [run.started_at for run in request.history.runs[-1:]]]
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"runwire:{jsontext.dumps(name)}"))


def answers_questions(request: Request) -> bool:
    if any(message.role == "user" for message in request.inputs):  # on a new branch, the answers were another's
        return not request.branched and any(question.status == "resolved" for question in request.answers)
    return bool(request.answers)


def next_turn(request: Request, options: GraphOptions) -> Turn:
    thread, head = thread_of(request), request.memo.get("head")
    if answers_questions(request):
        if any(message.role == "user" for message in request.inputs):
            raise RunFailure("unsupported_input", "A LangGraph graph cannot take an answer and a message at once.")
        if "thread" not in request.memo:
            raise lost()
        # Naming the checkpoint would make a paused subgraph start again, so it is named only to go back.
        return Turn(thread, head if request.branched else None, None, resume_value(request.answers))
    state = request.history.state if isinstance(request.history.state, dict) else {}
    shared = {key: state[key] for key in options.client_state if key in state}
    unseen = _unseen(request, request.memo.get("seen") if head else None)
    # With nothing to add, the graph goes on from its checkpoint, at the nodes that were next.
    return Turn(thread, head, shared | {options.messages_key: unseen} if unseen or not head else None)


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


def _unseen(request: Request, seen: str | None) -> list[Json]:
    """The messages after `seen`, with a result for every call, as models insist."""
    shared = {id for key, ids in request.memo.items() if key.startswith("shared ") for id in ids}
    messages = [message for message in request.history.messages if not message.namespace or message.id in shared]
    start = next((n + 1 for n, message in enumerate(messages) if message.id == seen), 0)
    calls = {call.id: call for call in request.history.tool_calls if call.arguments is not None}
    theirs = {call.backend_id: call for call in calls.values()}
    sent = [_result(theirs[id]) for id in request.memo.get("waiting", ()) if seen and id in theirs]
    for message in messages[start:]:
        if message.role == "assistant":
            made = [calls[b.tool_call_id] for b in message.blocks if b.kind == "toolCall" and b.tool_call_id in calls]
            if made or message.text:
                sent += [_answer(message, made), *map(_result, made)]
        elif content := [part for block in message.blocks if (part := _part(block))]:
            plain = len(content) == 1 and content[0]["type"] == "text"
            sent.append({"role": "user", "content": content[0]["text"] if plain else content, "id": message.id})
    return sent


def _answer(message: Message, calls: list[ToolCall]) -> Json:
    made = [{"id": call.backend_id or call.id, "name": call.name, "args": call.arguments} for call in calls]
    return {"role": "assistant", "content": message.text, "id": message.id} | ({"tool_calls": made} if made else {})


def _result(call: ToolCall) -> Json:
    missing = NOT_RUN if call.pending else NO_RESULT.get(call.status, "")
    return {
        "role": "tool",
        "content": missing if call.result is None else jsontext.as_text(call.result),
        "tool_call_id": call.backend_id or call.id,
        "name": call.name,
        "status": "success" if call.status == "success" else "error",
        "id": call.result_message_id or f"{call.id}~result",
    }


def _part(block: Block) -> Json | None:
    if block.kind in ("text", "ui"):
        return {"type": "text", "text": action_text(block) if block.kind == "ui" else block.text or ""}
    if not block.url:
        return None
    head, _, data = block.url.partition(";base64,")
    inline = head.startswith("data:") and data
    media_type = block.media_type or (head[5:].partition(";")[0] if inline else None)
    details = {"mime_type": media_type, "filename": block.name if block.kind == "file" else None}
    source = {"base64": data} if inline else {"url": block.url}
    return {"type": block.kind} | source | {key: value for key, value in details.items() if value}
