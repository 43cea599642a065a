"""Filling in a mapping's request."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import msgspec

from runwire.dialects import handover
from runwire.dialects.base import HttpRequest, Target
from runwire.dialects.mapped import paths
from runwire.dialects.mapped.history import attachments, refuse_attachments, spoken
from runwire.dialects.mapped.options import Mapping
from runwire.model import jsontext, template
from runwire.model.errors import RunFailure
from runwire.model.request import Request


def starts_afresh(request: Request) -> bool:
    """On a new branch, after a turn that the backend missed, and once it has said that it lost the others."""
    runs = request.history.runs
    parent = next((run for run in reversed(runs) if run.id == runs[-1].parent_run_id), None)
    return not handover.continues(request) or bool(
        parent and parent.error and parent.error.code == "upstream_not_found"
    )


def conversation_id(request: Request) -> str:
    """For a backend that keeps the history under an id that it is given. Each branch needs its own."""
    if not starts_afresh(request) and (known := request.memo.get("conversation")):
        return str(known)
    is_first = not request.branched and len(request.history.runs) <= 1
    return request.thread_id if is_first else f"{request.thread_id}-{request.run_id}"


def build(request: Request, target: Target) -> HttpRequest:
    mapping: Mapping = target.options
    values = _values(request, mapping, target.placeholders)

    def value_of(name: str) -> Any:
        return paths.follow(values, name.split("."))

    def quoted(name: str) -> str:
        text = jsontext.as_text(value_of(name))
        return quote(text, safe="") if text.strip(".") else "%2E" * len(text)

    path = quote(template.render(mapping.path, quoted), safe="/?&=%:@+,;$!*'()[]")
    return HttpRequest(path, _filled(mapping.request, value_of), method=mapping.method)


def _values(request: Request, mapping: Mapping, also_sent: frozenset[str]) -> dict[str, Any]:
    if "attachments" not in mapping.sends:
        refuse_attachments(request, "mapped")
    history = spoken(request, with_input=False)
    text = "\n\n".join(filter(None, map(handover.words, request.inputs)))
    memo = {} if starts_afresh(request) else request.memo
    if not mapping.sends & {"history", "messages"}:
        if mapping.names_conversation:
            if history and not memo.get("conversation" if "conversation_id" in mapping.sends else "remembered"):
                text = f"{handover.transcript(request)}\n\n{text}"
        elif "thread_id" in mapping.sends | also_sent:
            _require_one_branch(request)
    calls = {call.id: call for call in request.history.tool_calls}
    blocks = [block for message in request.inputs for block in message.blocks if block.kind == "toolResult"]
    answered = [call for block in blocks if (call := calls.get(block.tool_call_id or ""))]
    return {
        "input": text,
        "messages": [_shaped(turn, mapping) for turn in spoken(request)],
        "history": [_shaped(turn, mapping) for turn in history],
        "attachments": attachments(request),
        "instructions": request.instructions,
        "context": msgspec.to_builtins(request.context),
        "params": request.params,
        "state": request.history.state,
        "action": msgspec.to_builtins(request.action),
        "tools": msgspec.to_builtins(request.tools),
        "tool_results": [
            {"id": c.backend_id, "name": c.name, "result": c.result, "status": c.status} for c in answered
        ],
        "thread_id": request.thread_id,
        "run_id": request.run_id,
        "conversation_id": conversation_id(request),
        "user": request.caller.user or "anonymous",
        "tenant": request.caller.tenant,
        "remembered": memo.get("remembered", {}),
    }


def _require_one_branch(request: Request) -> None:
    if request.branched or any(run.error and run.error.code == "cannot_branch" for run in request.history.runs):
        message = (
            "The backend keeps one history for each thread, so it cannot answer on another branch. "
            "Its mapping can send {{conversation_id}} in place of {{thread_id}}."
        )
        raise RunFailure("cannot_branch", message)


def _shaped(turn: dict[str, str], mapping: Mapping) -> Any:
    turn = turn | {"role": mapping.roles.get(turn["role"], turn["role"])}
    return turn if mapping.message is None else template.render(mapping.message, turn.get)


def _filled(form: Any, value_of: Callable[[str], Any]) -> Any:
    """A field with nothing to say, such as an id that is not known yet, is left out."""
    if isinstance(form, dict):
        return {key: value for key, item in form.items() if (value := _filled(item, value_of)) is not None}
    if isinstance(form, list):
        return [_filled(item, value_of) for item in form]
    return template.render(form, value_of)
