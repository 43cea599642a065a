"""A view boiled down to what a stream said, for comparing readers of the same recording."""

from typing import Any

import msgspec

from runwire.model import jsontext
from runwire.model.surfaces import old_surfaces
from runwire.model.view import ToolCall, View


def summarise(view: View) -> dict[str, Any]:
    run = view.runs[-1]
    blocks = [block for message in view.messages if message.role == "assistant" for block in message.blocks]
    summary: dict[str, Any] = {
        "text": "".join(block.text or "" for block in blocks if block.kind == "text" and not block.refusal),
        "reasoning": "".join(block.text or "" for block in blocks if block.kind == "reasoning"),
        "tool_calls": [_call(call) for call in view.tool_calls if _is_clients(call)],
        "server_tool_calls": [_call(call) for call in view.tool_calls if not _is_clients(call)],
        "usage": run.usage and {"input": run.usage.input, "output": run.usage.output},
        "finish": run.finish,
        "error": run.status == "failed",
    }
    if view.state != {}:
        summary["state"] = view.state
    if view.surfaces or any(block.kind == "ui" for block in blocks):
        summary["surfaces"] = _surfaces(view)
    if refusal := "".join(block.text or "" for block in blocks if block.refusal):
        summary["refusal"] = refusal
    return summary


def _surfaces(view: View) -> dict[str, Any]:
    """As they were sent: one that came in version 0.8 is given in that form, if the view has its private side."""
    old = old_surfaces(view.messages)
    sent = {id: old.get(id) or surface for id, surface in view.surfaces.items()}
    return {id: {"components": surface.components, "data": surface.data} for id, surface in sent.items()}


def _is_clients(call: ToolCall) -> bool:
    return call.executor == "client" and call.result_message_id is None


def _call(call: ToolCall) -> dict[str, Any]:
    named = {"id": call.id, "name": call.name}
    if isinstance(call.arguments, dict):
        return named | {"arguments": call.arguments}
    try:
        return named | {"arguments": jsontext.parse_storable(call.arguments_text.strip() or "{}", jsontext.ANY)}
    except msgspec.DecodeError:
        return named | {"arguments": None, "arguments_raw": call.arguments_text}
