"""A branch as UI messages. An answer is what the client would make of its chunks, so the two cannot drift apart."""

from collections import defaultdict

from runwire.model import events as ev
from runwire.model.events import Event
from runwire.model.reducer import fold
from runwire.model.view import Block
from runwire.protocols.vercel_ui.calls import parsed
from runwire.protocols.vercel_ui.chunks import Json, present
from runwire.protocols.vercel_ui.data import Shared
from runwire.protocols.vercel_ui.encoder import Encoder, file_part
from runwire.protocols.vercel_ui.turns import Turn, turns_of

_TOOL_STATES = {
    "tool-input-start": "input-streaming",
    "tool-input-available": "input-available",
    "tool-approval-request": "approval-requested",
    "tool-output-available": "output-available",
    "tool-output-error": "output-error",
    "tool-output-denied": "output-denied",
}


def messages_of(branch: list[Event], *, running: bool, has_approvals: bool) -> list[Json]:
    """An answer that is still being written is left to the stream."""
    shared, messages, turns = Shared({}, {}), [], turns_of(branch)
    for turn in turns:
        messages += _said(turn)
        if running and turn is turns[-1]:
            break
        encoder = Encoder(shared, has_approvals=has_approvals)
        encoder.replay(turn.events)
        encoder.finish()
        chunks = encoder.take()
        if (parts := _parts(chunks, encoder.questions.approvals)) or encoder.ending:
            metadata = next((chunk["messageMetadata"] for chunk in chunks if "messageMetadata" in chunk), None)
            messages.append(present(id=turn.answer_id, role="assistant", metadata=metadata, parts=parts))
    _keep_newest_shared(messages)
    return messages


def _said(turn: Turn) -> list[Json]:
    ends = (at for at, event in enumerate(turn.events) if type(event) is ev.MessageFinished)
    messages = fold(e for e in turn.events[: next(ends, 0)] if isinstance(e, ev.MessageEvent)).messages
    said = (message for message in messages if message.role == "user" and not message.namespace)
    return [{"id": message.id, "role": "user", "parts": list(map(_user_part, message.blocks))} for message in said]


def _user_part(block: Block) -> Json:
    if block.kind == "ui":
        return {"type": "data-action", "data": {key: value for key, value in block.data.items() if key != "kind"}}
    return file_part(block) if block.url else {"type": "text", "text": block.text or ""}


def _parts(chunks: list[Json], approvals: dict[str, Json]) -> list[Json]:
    parts: dict[object, Json] = {}
    deltas = defaultdict[str, list[str]](list)
    for at, chunk in enumerate(chunks):
        kind: str = chunk["type"]
        if kind == "start-step":
            parts[at] = {"type": "step-start"}
        elif kind in ("text-start", "reasoning-start"):
            parts[chunk["id"]] = {"type": kind.removesuffix("-start")}
        elif kind in ("text-delta", "reasoning-delta"):
            deltas[chunk["id"]].append(chunk["delta"])
        elif kind in ("text-end", "reasoning-end"):
            parts[chunk["id"]] |= {"text": "".join(deltas.pop(chunk["id"])), "state": "done"}
        elif kind == "tool-input-delta":
            deltas[chunk["toolCallId"]].append(chunk["inputTextDelta"])
        elif kind in _TOOL_STATES:
            id = chunk["toolCallId"]
            _update_tool(parts.setdefault(id, {}), chunk, "".join(deltas.pop(id, ())), approvals.get(id))
        elif kind.startswith(("data-", "source-", "file")):
            parts[(kind, chunk["id"]) if "id" in chunk else at] = chunk
    return list(parts.values())


def _update_tool(part: Json, chunk: Json, streamed: str, decision: Json | None) -> None:
    part.pop("output", None)
    part.pop("preliminary", None)
    if streamed:
        part["input"] = parsed(streamed)
    part |= {key: value for key, value in chunk.items() if key not in ("type", "toolName", "approvalId")}
    part["state"] = _TOOL_STATES[chunk["type"]]
    if "toolName" in chunk:
        part["type"] = f"tool-{chunk['toolName']}"
    if part["state"] == "approval-requested":
        part["approval"] = {"id": chunk["approvalId"]}
    elif decision and part["state"].startswith("output-"):
        part["approval"] = decision


def _keep_newest_shared(messages: list[Json]) -> None:
    """A copy of the state and the surfaces in every turn that changed them would make the history quadratic."""
    seen: set[tuple[str, str]] = set()
    for message in reversed(messages):
        own = {(p["type"], p.get("id")) for p in message["parts"] if p["type"] == "data-surface"}
        own |= {("data-state", "state") for p in message["parts"] if p["type"] == "data-state"}
        message["parts"] = [part for part in message["parts"] if (part["type"], part.get("id")) not in seen]
        seen |= own
