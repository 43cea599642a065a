"""Requests to the native API. Each of our runs is one run there, under the parent that matches ours."""

import hashlib
from dataclasses import replace
from typing import Any
from urllib.parse import quote

import msgspec

from runwire.dialects import handover
from runwire.dialects.base import HttpRequest, Target
from runwire.model import jsontext
from runwire.model.events import FeedbackGiven
from runwire.model.request import Context, File, Image, Request, Text, ToolResult
from runwire.model.view import Block, Interrupt


def build(request: Request, target: Target) -> HttpRequest:
    calls = {call.id: call for call in request.history.tool_calls}
    seen = request.memo.get("seen")
    blocks = [block for message in request.inputs for block in message.blocks]
    # A result for a call that another backend made would be refused.
    results = [
        ToolResult(call.backend_id or call.id, call.result, call.status)
        for call in (calls.get(block.tool_call_id or "") for block in blocks if block.kind == "toolResult")
        if call and call.run_id == seen and (call.status == "success" or call.status in ("failure", "denied"))
    ]
    parts = [*results, *filter(None, map(_part, blocks))]
    asked = [question for question in request.answers if question.run_id == seen]
    if not parts:
        return _answering(request, target, asked)
    context = [Context("Instructions", request.instructions)] if request.instructions else []
    if missed := handover.transcript(request, after=seen):
        context.append(Context("Part of this conversation that you have not seen", missed))
    body = {
        "input": parts,
        "agent": target.model,
        "runId": _new_run_id(request),
        "parentRunId": request.memo.get("run"),
        "ifBusy": "cancel",  # only a run that we have given up can still be active there
        "context": context + request.context,
        "tools": request.tools,
        "state": request.history.state,
        "params": request.params,
        "answers": {question.backend_id: question.answer for question in asked if question.status == "resolved"},
    }
    return HttpRequest(f"{_thread(request, target)}/runs", msgspec.to_builtins(body))


def rejoin(request: Request, target: Target, last_id: str | None) -> HttpRequest | None:
    after = last_id or request.memo.get("checkpoint", {}).get("after")
    if after is None:  # nothing came at all, and the same run id again is the same run
        return build(request, target) if request.inputs else None
    return HttpRequest(f"{_thread(request, target)}/events?follow=run&after={_quoted(str(after))}", method="GET")


def cancel(request: Request, target: Target) -> HttpRequest:
    run_id = request.memo["run"] if handover.reached_backend(request) else _new_run_id(request)
    return HttpRequest(f"{_thread(request, target)}/runs/{_quoted(run_id)}/cancel")


def feedback(request: Request, target: Target, given: FeedbackGiven) -> HttpRequest | None:
    message = next((message for message in request.history.messages if message.id == given.message_id), None)
    if message is None or message.role != "assistant" or not handover.reached_backend(request):
        return None
    body = {"messageId": (message.private or {}).get("id", message.id), "score": given.score, "comment": given.comment}
    return HttpRequest(f"{_thread(request, target)}/feedback", body | {"tags": given.tags}, takes_fields=False)


def _answering(request: Request, target: Target, asked: list[Interrupt]) -> HttpRequest:
    """The last answer starts the run, and is answered with its events."""
    if not asked:
        raise handover.nothing_to_send()
    thread = _thread(request, target)
    answers = [
        HttpRequest(f"{thread}/interrupts/{_quoted(q.backend_id)}", {"answer": _answer(q)}, takes_fields=False)
        for q in asked
    ]
    return replace(answers[-1], before=answers[:-1])


def _answer(question: Interrupt) -> Any:
    """That route cannot close a question without an answer."""
    return {"approved": False} if question.kind == "approval" and question.status != "resolved" else question.answer


def _part(block: Block) -> Any:
    if block.url:
        return (Image if block.kind == "image" else File)(block.url, block.media_type, block.name)
    return block.data if block.kind == "ui" else block.text and Text(block.text)


def _thread(request: Request, target: Target) -> str:
    """Not our own thread's id: subagents that are relayed at the same time need a thread each."""
    first = [message.id for message in request.history.messages[:1]]
    thread_id = request.memo.get("thread") or f"{request.thread_id[:200]}-{_digest(target.origin, first)}"
    return f"/v1/threads/{_quoted(thread_id)}"


def _new_run_id(request: Request) -> str:
    """An agent may relay this backend more than once in a run, each time under another parent."""
    return _digest(
        request.thread_id, request.run_id, request.lane, request.memo.get("run"), [m.id for m in request.inputs]
    )


def _digest(*values: Any) -> str:
    return hashlib.sha256(jsontext.storable(values)).hexdigest()[:12]


def _quoted(id: str) -> str:
    return quote(jsontext.whole(id), safe="")
