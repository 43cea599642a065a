"""What the log has and a graph's checkpoint lacks, as LangChain's messages."""

from typing import Any

from msgspec.structs import replace

from runwire.dialects.langgraph.position import Position
from runwire.dialects.langgraph.questions import standing_refusals
from runwire.dialects.prompt import NO_RESULT, NOT_RUN, action_text
from runwire.model import jsontext
from runwire.model.ids import result_id
from runwire.model.request import Request
from runwire.model.view import Block, Message, ToolCall

Json = dict[str, Any]


def calls_of(request: Request) -> dict[str, ToolCall]:
    calls = {call.id: call for call in request.history.tool_calls if call.arguments is not None}
    for id, reason in standing_refusals(request).items():
        if id in calls:
            calls[id] = replace(calls[id], status="denied", result=reason)
    return calls


def unseen(request: Request, at: Position) -> list[Json]:
    """The messages since the checkpoint, with a result for every call, as models insist."""
    shared = {id for key, ids in request.memo.items() if key.startswith("shared ") for id in ids}
    messages = [m for m in request.history.messages if m.namespace in ((), *at.speakers) or m.id in shared]
    start = next((n + 1 for n, message in enumerate(messages) if message.id == at.seen), 0)
    calls = calls_of(request)
    theirs = {call.backend_id: call for call in calls.values()}
    sent = [_result(theirs[id]) for id in at.waiting if at.seen and id in theirs]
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
        "id": result_id(call.id, call.result_message_id),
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
