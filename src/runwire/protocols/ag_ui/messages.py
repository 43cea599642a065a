"""A view as AG-UI messages, with the ids that the live events give them."""

from typing import Any

from runwire.model import jsontext
from runwire.model.a2ui.base import message_of
from runwire.model.surfaces import Surface
from runwire.model.view import Block, Message, ToolCall, View
from runwire.protocols.ag_ui.request import LEFT_OUT

Json = dict[str, Any]

MAX_FRAME = 9 << 20  # the client throws on a frame above 10 MiB
_TOO_LARGE = "[Too large for AG-UI. The thread's own view has it.]"
_NO_RESULT = {"cancelled": "The call was cancelled.", "denied": "The call was denied.", "failure": "The call failed."}


def result_id(call_id: str, message_id: str | None) -> str:
    return message_id or f"{call_id}~result"


def result_text(status: str, result: Any) -> str:
    text = _NO_RESULT.get(status, "") if result is None else jsontext.as_text(result)
    return _TOO_LARGE if _size(text) > MAX_FRAME else text


def activity(block: Block) -> Json | None:
    """What an assistant's message cannot hold in AG-UI stands beside it as an activity."""
    if block.kind not in ("image", "file", "source", "data"):
        return None
    names = {"url": block.url, "mediaType": block.media_type, "title": block.title, "quote": block.quote}
    content = {name: value for name, value in (names | {"data": block.data}).items() if value is not None}
    if content and block.name:
        content["name"] = block.name
    return ({"note": _TOO_LARGE} if _size(content) > MAX_FRAME else content) or None


def surface_id_of(block: Block) -> str:
    bodies = block.data.values() if isinstance(block.data, dict) else ()
    return next((str(body.get("surfaceId")) for body in bodies if isinstance(body, dict)), "")


def surface_activity(id: str, surface: Surface | None) -> Json:
    """An A2UI surface is one activity, which holds the messages that draw it as it now is."""
    operations = surface.redraw(id) if surface else [message_of("deleteSurface", id)]
    content = {"a2ui_operations": operations}
    return {"id": f"surface~{id}", "role": "activity", "activityType": "a2ui-surface", "content": content}


def snapshot(view: View) -> list[Json]:
    """Calls whose arguments are still streaming are left out: clients disagree on how to reopen one."""
    calls = {call.id: call for call in view.tool_calls if call.status != "started"}
    messages: list[Json] = []
    surfaces = dict(view.surfaces)
    for message in view.messages:
        if message.namespace:  # of a subagent, only the surfaces are shown
            drawn = dict.fromkeys(surface_id_of(block) for block in message.blocks if block.kind == "ui")
            messages += [surface_activity(id, surfaces.pop(id)) for id in drawn if id in surfaces]
        elif message.role == "user" and any(block.kind != "ui" for block in message.blocks):
            messages.append({"id": message.id, "role": "user", "content": _user_content(message)})
        elif message.role == "assistant":
            messages += _assistant(message, calls, surfaces)
    _shrink(messages)
    return messages


def _assistant(message: Message, calls: dict[str, ToolCall], surfaces: dict[str, Surface]) -> list[Json]:
    own: Json = {"id": message.id, "role": "assistant"}
    results: list[Json] = []
    groups: list[list[Json]] = []  # in the order in which the live events would have created them
    if text := message.text:
        own["content"] = text
    placed = False
    for block in message.blocks:
        call = calls.get(block.tool_call_id or "") if block.kind == "toolCall" else None
        if not placed and (call or (block.kind == "text" and block.text)):
            groups += [[own], results]
            placed = True
        if call:
            function = {"name": call.name, "arguments": call.arguments_text or jsontext.as_text(call.arguments)}
            own.setdefault("toolCalls", []).append({"id": call.id, "type": "function", "function": function})
            results += [] if call.pending else [_result(call)]
        elif block.kind == "reasoning" and block.text:
            groups.append([{"id": block.id, "role": "reasoning", "content": block.text}])
        elif block.kind == "ui" and (surface_id := surface_id_of(block)) in surfaces:
            groups.append([surface_activity(surface_id, surfaces.pop(surface_id))])
        elif content := activity(block):
            groups.append([{"id": block.id, "role": "activity", "activityType": block.kind, "content": content}])
    if message.status in ("failed", "cancelled"):
        own["metadata"] = {"status": message.status}
    return [item for group in groups for item in group]


def _result(call: ToolCall) -> Json:
    id, text = result_id(call.id, call.result_message_id), result_text(call.status, call.result)
    error = {} if call.status == "success" else {"error": text}
    return {"id": id, "role": "tool", "toolCallId": call.id, "content": text, **error}


def _user_content(message: Message) -> str | list[Json]:
    parts = [_media(block) if block.url else {"type": "text", "text": block.text or ""} for block in message.blocks]
    return parts[0]["text"] if len(parts) == 1 and "text" in parts[0] else parts


def _media(block: Block) -> Json:
    url = block.url or ""
    source = {"type": "url", "value": url} | ({"mimeType": block.media_type} if block.media_type else {})
    if url.startswith("data:"):
        head, _, data = url.partition(",")
        source = {"type": "data", "value": data, "mimeType": block.media_type or head[5:].partition(";")[0]}
    family = "image" if block.kind == "image" else source.get("mimeType", "").partition("/")[0]
    part: Json = {"type": family if family in ("image", "audio", "video") else "document", "source": source}
    return part | ({"metadata": {"filename": block.name}} if block.name else {})


def _shrink(messages: list[Json]) -> None:
    """Leave out the largest contents until the snapshot fits in a frame, so that the thread still opens."""
    excess = _size(messages) - MAX_FRAME
    if excess <= 0:
        return
    bulky: list[tuple[Json, str, Any]] = []
    for message in messages:
        if isinstance(message.get("content"), str | dict):
            bulky.append((message, "content", {"note": _TOO_LARGE} if message["role"] == "activity" else _TOO_LARGE))
        elif message["role"] == "user":
            media = [part for part in message["content"] if "source" in part]
            bulky += [(part, "source", {"type": "url", "value": LEFT_OUT}) for part in media]
    for holder, key, stand_in in sorted(bulky, key=lambda item: -_size(item[0][item[1]])):
        if excess > 0:
            excess -= _size(holder[key]) - _size(stand_in)
            holder[key] = stand_in


def _size(value: Any) -> int:
    return len(jsontext.encode(value))
