"""What `useChat` would post, built from the log."""

from collections import deque
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from runwire.dialects.base import HttpRequest, Target
from runwire.dialects.prompt import instructions_with_context, result_of, schema_of
from runwire.dialects.transcript import ToolOptions, Transcript, conversation_id
from runwire.dialects.vercel_ui.wire import present
from runwire.model import jsontext
from runwire.model.media import media_type_of
from runwire.model.request import Request
from runwire.model.view import Block, CustomData, Interrupt, Message, ToolCall

Json = dict[str, Any]


class VercelOptions(ToolOptions):
    system_message: bool = False  # for instructions and context; `streamText` refuses one by default


def build(request: Request, target: Target) -> HttpRequest:
    messages = list(_messages(request, Transcript(request, target.origin)))
    if instructions := instructions_with_context(request, state=False):
        _instruct(messages, instructions, as_system=bool(target.options and target.options.system_message))
    body: Json = {"id": conversation_id(request), "messages": messages, "trigger": "submit-message"}
    if messages and messages[-1]["role"] == "assistant":
        body["messageId"] = messages[-1]["id"]
    if request.tools:  # no part of the protocol, but where assistant-ui puts them
        body["tools"] = {t.name: {"description": t.description, "parameters": schema_of(t)} for t in request.tools}
    if request.history.state:  # likewise
        body["state"] = request.history.state
    return HttpRequest("", request.params | body)


def _instruct(messages: list[Json], text: str, *, as_system: bool) -> None:
    newest = next((message for message in reversed(messages) if message["role"] == "user"), None)
    if newest and not as_system:
        newest["parts"].insert(0, {"type": "text", "text": f"{text}\n\n"})  # some providers join parts with no gap
    else:
        role = "system" if as_system else "user"
        messages.insert(0, {"id": "runwire-instructions", "role": role, "parts": [{"type": "text", "text": text}]})


def _messages(request: Request, transcript: Transcript) -> Iterator[Json]:
    data = deque(item for item in request.history.custom if not item.namespace)
    groups = [list(group) for _, group in groupby(transcript.messages(), lambda message: message.role)]
    used: set[str] = set()
    for n, group in enumerate(groups, 1):
        if group[0].role == "user":
            _data_before(data, group[-1].seq)
            yield from ({"id": m.id, "role": "user", "parts": [_content(b) for b in m.blocks]} for m in group)
            continue
        parts: list[Json] = []
        own = all(map(transcript.owns, group))
        for message in group:
            parts += _data_before(data, message.seq) if own else []
            step = list(_step(transcript, message))
            parts += [{"type": "step-start"}, *step] if step else []
        parts += _data_before(data, groups[n][0].seq if n < len(groups) else request.history.seq + 1) if own else []
        kept = {key: value for message in group for key, value in transcript.private(message).items()}
        id = kept["id"] if "id" in kept and kept["id"] not in used else group[0].id
        used.add(id)
        if parts:
            yield present(id=id, role="assistant", parts=parts, metadata=kept.get("metadata"))


def _data_before(data: deque[CustomData], seq: int) -> list[Json]:
    parts = []
    while data and data[0].seq < seq:
        item = data.popleft()
        parts.append(present(type=f"data-{item.name}", id=item.id) | {"data": item.data})
    return parts


def _step(transcript: Transcript, message: Message) -> Iterator[Json]:
    own = transcript.owns(message)
    results = {b.tool_call_id: transcript.private(message, b) for b in message.blocks if b.kind == "toolResult"}
    yield from transcript.private(message).get("custom", ())
    for block in message.blocks:
        private = transcript.private(message, block)
        if found := transcript.call(message, block):
            id, call = found
            yield _tool(id, call, private | results.get(call.id, {}), transcript.questions.get(call.id))
        elif block.kind == "text" and (block.text or private):
            yield _content(block) | {"state": "done"} | private
        elif block.kind == "reasoning" and own and message.status == "complete":
            yield {"type": "reasoning", "text": block.text or "", "state": "done"} | private
        elif block.kind in ("image", "file") and own:
            yield _content(block) | private


def _content(block: Block) -> Json:
    if block.url:
        return present(type="file", mediaType=media_type_of(block), url=block.url, filename=block.name)
    return {"type": "text", "text": block.text or ""}


def _tool(id: str, call: ToolCall, private: Json, asked: Interrupt | None) -> Json:
    part = {"type": "dynamic-tool", "toolName": call.name} if private.get("dynamic") else {"type": f"tool-{call.name}"}
    kept = {key: value for key, value in private.items() if key != "dynamic"}
    return part | {"toolCallId": id, "input": call.arguments} | kept | _outcome(call, asked)


def _outcome(call: ToolCall, asked: Interrupt | None) -> Json:
    approval: Json = {}
    if asked and asked.kind == "approval":
        signature = (asked.private or {}).get("signature")
        answer = present(id=asked.backend_id, approved=asked.approved, reason=asked.reason)
        approval = {"approval": answer | present(signature=signature)}
    if call.pending:
        return {"state": "approval-responded" if approval else "input-available"} | approval
    if call.status == "success":
        return {"state": "output-available", "output": call.result} | (approval if asked and asked.approved else {})
    if approval and asked and not asked.approved:
        return {"state": "output-denied"} | approval
    return {"state": "output-error", "errorText": jsontext.as_text(result_of(call))} | approval
