"""What is shown of LangChain's messages, whose content may be in any provider's form."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from runwire.dialects.langgraph.wire import Message
from runwire.model.jsontext import MAX_DEPTH, encode

Piece = tuple[str, Any]  # "text", "reasoning" or "refusal" with a string; "image", "file" or "source" with details

_ROLES = ("user", "assistant", "human", "ai", "tool", "system", "function", "chat", "remove", "AIMessageChunk")
_REASONING = ("reasoning", "thinking", "reasoning_content")


def pieces(message: Message) -> Iterator[Piece]:
    content, extras = message.content, message.additional_kwargs
    blocks = [piece for block in content for piece in _block(block)] if isinstance(content, list) else []
    if extras and isinstance(extras.reasoning_content, str) and all(kind != "reasoning" for kind, _ in blocks):
        yield "reasoning", extras.reasoning_content
    if extras and isinstance(extras.refusal, str):
        yield "refusal", extras.refusal
    yield from [("text", content)] if isinstance(content, str) else blocks


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and "content" in value and value.get("type", value.get("role")) in _ROLES


def messages_in(value: Any) -> list[dict[str, Any]]:
    """The messages that one key of a state holds."""
    return [item for item in (value if isinstance(value, list) else [value]) if is_message(item)]


def unanswered_calls(messages: list[dict[str, Any]]) -> list[str]:
    waiting: dict[str, None] = {}
    for message in messages:
        waiting.pop(_string(message, "tool_call_id") or "", None)
        for call in _list(message.get("tool_calls")):
            if isinstance(call, dict) and (id := _string(call, "id")):
                waiting[id] = None
    return list(waiting)


def shown(value: Any) -> Any:
    """A value with each message in it cut down to its text: the rest is the provider's metadata and signatures."""
    with suppress(UnicodeError, TypeError, RecursionError):  # most have none, and a walk takes twenty times as long
        if b'"response_metadata"' not in (text := encode(value)) and b'"additional_kwargs"' not in text:
            return value
    return _shown(value, 0)


def _shown(value: Any, depth: int) -> Any:
    if depth > MAX_DEPTH or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return [_shown(item, depth + 1) for item in value]
    if is_message(value) and ("response_metadata" in value or "additional_kwargs" in value):
        content = value["content"] if isinstance(value["content"], list) else [value["content"]]
        text = "".join(said for block in content for kind, said in _block(block) if kind == "text")
        return {"type": value.get("type"), "content": text}
    return {key: _shown(item, depth + 1) for key, item in value.items()}


def _block(block: Any) -> Iterator[Piece]:
    if not isinstance(block, dict):
        yield from (("text", text) for text in _texts(block))
        return
    kind = block.get("type")
    if kind in ("text", "refusal"):
        yield from ((kind, text) for text in _texts(block.get(kind)))
        for note in _list(block.get("annotations")) + _list(block.get("citations")):
            if isinstance(note, dict) and (url := _string(note, "url")):
                yield "source", {"url": url, "title": _string(note, "title"), "quote": _string(note, "cited_text")}
    elif kind in _REASONING:
        yield from (
            ("reasoning", text) for part in _list(block.get(kind) or block.get("summary")) for text in _texts(part)
        )
    elif kind in ("image", "image_url", "file", "audio", "video"):
        media_type, link = _string(block, "mime_type"), block.get("image_url")
        url = _string(link, "url") if isinstance(link, dict) else _string(block, "image_url") or _string(block, "url")
        if data := _string(block, "base64"):
            url = f"data:{media_type or 'application/octet-stream'};base64,{data}"
        if url:
            yield "image" if kind.startswith("image") else "file", {"url": url, "media_type": media_type}


def _texts(value: Any) -> list[str]:
    text = value.get("text") if isinstance(value, dict) else value
    return [text] if isinstance(text, str) else []


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _string(table: dict[str, Any], key: str) -> str | None:
    return value if isinstance(value := table.get(key), str) else None
