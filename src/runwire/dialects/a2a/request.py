"""Requests in each version and binding. Parts are built in 1.0's form, and turned into 0.3's at the end."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

import msgspec

from runwire.dialects import handover
from runwire.dialects.a2a.wire import A2aOptions, digest
from runwire.dialects.base import HttpRequest, Target
from runwire.model import jsontext
from runwire.model.media import media_type_of
from runwire.model.request import Request
from runwire.model.view import Block

Json = dict[str, Any]

_A2UI = "application/json+a2ui"
# JSON-RPC's method in 1.0 and in 0.3, then REST's method and path.
_OPERATIONS = {
    "stream": ("SendStreamingMessage", "message/stream", "POST", "/message:stream"),
    "send": ("SendMessage", "message/send", "POST", "/message:send"),
    "subscribe": ("SubscribeToTask", "tasks/resubscribe", "GET", "/tasks/{}:subscribe"),
    "get": ("GetTask", "tasks/get", "GET", "/tasks/{}"),
    "cancel": ("CancelTask", "tasks/cancel", "POST", "/tasks/{}:cancel"),
}


def build(request: Request, target: Target) -> HttpRequest:
    options: A2aOptions = target.options
    goes_on = handover.continues(request)
    answers = request.answers if goes_on or not request.inputs else []  # otherwise they are among the earlier turns
    parts = [_answer(asked.answer) for asked in answers if asked.status == "resolved"]
    parts += filter(None, (_part(block, request) for message in request.inputs for block in message.blocks))
    if not parts:
        raise handover.nothing_to_send()
    ids: Json = {"messageId": digest([request.thread_id, request.run_id, request.memo.get("task"), parts])}
    if goes_on:
        ids |= {"contextId": request.memo.get("context"), "taskId": _paused_task(request)}
    elif earlier := handover.transcript(request):
        parts.insert(0, {"text": f"{earlier}\n\n"})
    given = _present(instructions=request.instructions, context=request.context, state=request.history.state)
    metadata = request.params | given
    params = _present(message=_present(**ids) | _message(parts, options), metadata=msgspec.to_builtins(metadata))
    return _call("stream" if options.streaming else "send", options, params)


def rejoin(request: Request, target: Target, last_id: str | None) -> HttpRequest | None:
    if not (handover.reached_backend(request) and (task := request.memo.get("task"))):
        return None
    fetch = _call("get", target.options, {"id": task})
    if request.memo["checkpoint"].get("poll") or not target.options.streaming:
        return fetch
    return replace(_call("subscribe", target.options, {"id": task}), otherwise=fetch)


def cancel(request: Request, target: Target) -> HttpRequest | None:
    task = request.memo.get("task") if handover.reached_backend(request) else _paused_task(request)
    return _call("cancel", target.options, {"id": task}) if task else None


def _paused_task(request: Request) -> str | None:
    """Whatever the user does next, an answer or a new message, is for the task that asked."""
    asked = any(question.run_id == request.memo.get("seen") for question in request.answers)
    return request.memo.get("task") if asked and handover.continues(request) else None


def _call(operation: str, options: A2aOptions, params: Json) -> HttpRequest:
    new, old, method, path = _OPERATIONS[operation]
    headers, sends = {"A2A-Version": str(options.version)}, "message" in params
    if options.binding == "jsonrpc":
        body = {"jsonrpc": "2.0", "id": operation, "method": new if options.version == "1.0" else old, "params": params}
        return HttpRequest("", body, headers, takes_fields=sends)
    path = ("/v1" if options.is_old_rest else "") + path.format(quote(params.get("id", ""), safe=""))
    return HttpRequest(path, params if sends else {} if method == "POST" else None, headers, method, takes_fields=sends)


def _message(parts: list[Json], options: A2aOptions) -> Json:
    if options.version == "1.0":
        return {"role": "ROLE_USER", "parts": parts}
    if options.is_old_rest:
        return {"role": "ROLE_USER", "content": [_old_rest_part(part) for part in parts]}
    return {"kind": "message", "role": "user", "parts": [_old_part(part) for part in parts]}


def _answer(answer: Any) -> Json:
    return {"data": answer} if isinstance(answer, dict) else {"text": jsontext.as_text(answer)}


def _part(block: Block, request: Request) -> Json | None:
    if block.url:
        content = {"raw": block.url.partition(",")[2]} if block.url.startswith("data:") else {"url": block.url}
        return content | _present(mediaType=media_type_of(block), filename=block.name)
    if block.kind == "ui":
        now = datetime.fromtimestamp(request.history.runs[-1].started_at / 1000, UTC).isoformat()
        action = {"timestamp": now, "context": {}} | {key: value for key, value in block.data.items() if key != "kind"}
        data = {"userAction": action} if request.memo.get("old_a2ui") else {"version": "v0.9", "action": action}
        return {"data": data, "mediaType": _A2UI, "metadata": {"mimeType": _A2UI}}
    return {"text": block.text} if block.text else None


def _old_part(part: Json) -> Json:
    if "text" in part:
        return {"kind": "text"} | part
    if "data" in part:
        return {"kind": "data", "data": part["data"]} | _present(metadata=part.get("metadata"))
    return {"kind": "file", "file": _present(uri=part.get("url"), bytes=part.get("raw")) | _old_names(part)}


def _old_rest_part(part: Json) -> Json:
    if "text" in part:
        return part
    if "data" in part:
        return {"data": {"data": part["data"]}} | _present(metadata=part.get("metadata"))
    return {"file": _present(fileWithUri=part.get("url"), fileWithBytes=part.get("raw")) | _old_names(part)}


def _old_names(file: Json) -> Json:
    return _present(mimeType=file.get("mediaType"), name=file.get("filename"))


def _present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value}
