"""A `RunAgentInput`, built from the log."""

from collections.abc import Iterator
from typing import Any

import msgspec

from runwire.dialects.base import HttpRequest, Target
from runwire.dialects.prompt import result_of, schema_of
from runwire.dialects.transcript import Transcript, conversation_id, is_resumed, leaves_its_past
from runwire.model import jsontext
from runwire.model.ids import result_id
from runwire.model.media import media_type_of
from runwire.model.request import Request
from runwire.model.view import Block, Interrupt, Message, ToolCall

Json = dict[str, Any]


def build(request: Request, target: Target) -> HttpRequest:
    # A new conversation has no interrupts to pass over.
    answers = request.answers if is_resumed(request) or not leaves_its_past(request) else []
    older = [asked.answer for asked in answers if asked.status == "resolved" and "command" in (asked.private or {})]
    command = {"command": {"resume": older[0]}} if older else {}
    action = {"a2uiAction": {"userAction": msgspec.to_builtins(request.action)}} if request.action else {}
    body = {
        "threadId": conversation_id(request),
        "runId": request.run_id,
        "protocolVersion": "1.0",
        "state": request.history.state,
        "messages": list(_Messages(request, target.origin, answers).all()),
        "tools": [{"name": t.name, "description": t.description, "parameters": schema_of(t)} for t in request.tools],
        "context": [{"description": c.description, "value": jsontext.as_text(c.value)} for c in request.context],
        "forwardedProps": request.params | action | command,
    }
    return HttpRequest("", body | ({"resume": [_resume(asked) for asked in answers]} if answers else {}))


class _Messages:
    def __init__(self, request: Request, origin: str, answers: list[Interrupt]) -> None:
        self._request = request
        self._transcript = Transcript(request, origin)
        self._decided = {asked.tool_call_id for asked in answers}  # the backend settles these itself
        self._used: set[str] = set()

    def all(self) -> Iterator[Json]:
        if self._request.instructions:
            yield {"id": "runwire-instructions", "role": "system", "content": self._request.instructions}
        for message in self._transcript.messages(subagents=True):
            tag = {"subagentRunId": message.namespace[-1].partition(":")[2]} if message.namespace else {}
            for item in self._assistant(message) if message.role == "assistant" else [_user(message)]:
                yield item | tag

    def _assistant(self, message: Message) -> Iterator[Json]:
        transcript = self._transcript
        for block in message.blocks if message.status == "complete" else ():
            if block.kind == "reasoning" and (private := transcript.private(message, block)):
                named = self._named(message, private.get("id"), block.id)
                yield named | {"role": "reasoning", "content": block.text or ""}
        calls = [found for block in message.blocks if (found := transcript.call(message, block))]
        if not calls and not message.text:
            return
        said = self._named(message, transcript.private(message).get("id"), message.id) | {"role": "assistant"}
        if message.text:
            said["content"] = message.text
        if calls:
            said["toolCalls"] = [_call(id, call) | self._encrypted(message, id) for id, call in calls]
        yield said
        for id, call in calls:
            if not call.pending and (call.id not in self._decided or call.result_message_id):
                content = jsontext.as_text(result_of(call))
                named = self._named(message, call.result_message_id, result_id(call.id, None))
                error = {} if call.status == "success" else {"error": content}
                yield named | {"role": "tool", "toolCallId": id, "content": content} | error

    def _named(self, message: Message, id: str | None, fallback: str) -> Json:
        sent = id if id and id not in self._used else fallback
        self._used.add(sent)
        return {"id": sent} | self._encrypted(message, id)

    def _encrypted(self, message: Message, id: str | None) -> Json:
        value = self._transcript.private(message).get("encrypted", {}).get(id)
        value = value or (self._transcript.owns(message) and self._request.memo.get(f"encrypted:{id}"))
        return {"encryptedValue": value} if value else {}


def _call(id: str, call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": jsontext.dumps(call.arguments)}
    return {"id": id, "type": "function", "function": function}


def _user(message: Message) -> Json:
    content: str | list[Json] = "\n\n".join(block.text or "" for block in message.blocks)
    if any(block.url for block in message.blocks):
        content = [_part(block) for block in message.blocks]
    return {"id": message.id, "role": "user", "content": content}


def _part(block: Block) -> Json:
    if not block.url:
        return {"type": "text", "text": block.text or ""}
    mime = media_type_of(block)
    kind = mime.partition("/")[0]
    source = {"type": "url", "value": block.url, "mimeType": mime}
    if block.url.startswith("data:"):
        source |= {"type": "data", "value": block.url.partition(",")[2]}
    return {"type": kind if kind in ("image", "audio", "video") else "document", "source": source}


def _resume(asked: Interrupt) -> Json:
    if asked.status != "resolved":
        return {"interruptId": asked.backend_id, "status": "cancelled"}
    answer = asked.answer
    if asked.kind == "approval" and asked.edited is not None:
        answer = {key: value for key, value in answer.items() if key != "arguments"} | {"editedArgs": asked.edited}
    payload = {} if answer is None else {"payload": answer}
    return {"interruptId": asked.backend_id, "status": "resolved"} | payload
