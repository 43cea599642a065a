"""Parts of a thread in AG-UI's forms, each small enough for one of the client's frames."""

from typing import Any

from runwire.model import jsontext
from runwire.model.events import InterruptRaised
from runwire.model.view import Block
from runwire.protocols import common
from runwire.protocols.ag_ui.output import Json, present
from runwire.protocols.ag_ui.request import LEFT_OUT, TOO_LARGE

MAX_FRAME = 9 << 20  # the client throws on a frame above 10 MiB


def result_text(status: str, result: Any) -> str:
    text = common.result_text(status, result)
    return TOO_LARGE if _size(text) > MAX_FRAME else text


def fitting(value: Any) -> Any:
    return {"note": TOO_LARGE} if _size(value) > MAX_FRAME else value


def attachment(block: Block) -> Json | None:
    """What an assistant's message cannot hold in AG-UI, which stands beside it as an activity."""
    if block.kind not in ("image", "file", "source", "data"):
        return None
    content = present(url=block.url, mediaType=block.media_type, title=block.title, quote=block.quote, data=block.data)
    return fitting(content | present(name=block.name)) if content else None


def question(asked: InterruptRaised, tag: str | None, call: Json | None) -> Json:
    return present(
        id=asked.interrupt_id,
        reason="input" if asked.kind == "tool_call" else asked.kind,  # CopilotKit would take the answer for a result
        message=asked.message,
        toolCallId=asked.tool_call_id,
        responseSchema=asked.schema,
        expiresAt=asked.expires_at and common.timestamp(asked.expires_at),
        subagentRunId=tag,
        metadata=present(data=asked.data, toolCall=call) or None,
    )


def user_content(blocks: list[Block]) -> str | list[Json]:
    parts = [_media(block) if block.url else {"type": "text", "text": block.text or ""} for block in blocks]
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


def shrink(messages: list[Json]) -> None:
    """Leave out the largest contents until the snapshot fits in a frame, so that the thread still opens."""
    excess = _size(messages) - MAX_FRAME
    if excess <= 0:
        return
    bulky: list[tuple[Json, str, Any]] = []
    answered = {message.get("toolCallId") for message in messages}  # a client may run any other call
    for message in messages:
        done = [call["function"] for call in message.get("toolCalls", ()) if call["id"] in answered]
        bulky += [(function, "arguments", jsontext.dumps({"note": TOO_LARGE})) for function in done]
        if isinstance(message.get("content"), str | dict):
            bulky.append((message, "content", {"note": TOO_LARGE} if message["role"] == "activity" else TOO_LARGE))
        elif message["role"] == "user":
            media = [part for part in message["content"] if "source" in part]
            bulky += [(part, "source", {"type": "url", "value": LEFT_OUT}) for part in media]
            bulky += [(part, "text", TOO_LARGE) for part in message["content"] if "text" in part]
    for holder, key, stand_in in sorted(bulky, key=lambda item: -_size(item[0][item[1]])):
        if excess > 0:
            excess -= _size(holder[key]) - _size(stand_in)
            holder[key] = stand_in


def _size(value: Any) -> int:
    return len(jsontext.encode(value))
