"""LangChain's messages from a client, in any of the forms that LangGraph takes."""

from typing import Any

import msgspec
from msgspec import Struct

from runwire.model.errors import Problem
from runwire.model.events import Role
from runwire.model.jsontext import as_text
from runwire.model.request import File, Image, Input, Part, PastCall, Text
from runwire.protocols import common

_ROLES: dict[str, Role] = {"human": "user", "user": "user", "ai": "assistant", "assistant": "assistant", "tool": "tool"}
_DROPPED = ("system", "developer", "remove")  # the server owns the prompt and the history
_MEDIA = ("image", "image_url", "file", "audio", "video")


class Link(Struct):
    url: str


class ContentBlock(Struct):
    type: str
    text: str = ""
    url: str | None = None
    image_url: str | Link | None = None
    base64: str | None = None
    data: Any = None
    mime_type: str | None = None
    camel_mime_type: str | None = msgspec.field(default=None, name="mimeType")
    name: str | None = None
    metadata: dict[str, Any] | None = None


class Function(Struct):
    name: str
    arguments: str = ""


class Call(Struct):
    id: str
    name: str = ""
    args: Any = {}
    function: Function | None = None  # OpenAI's form


class Message(Struct):
    content: str | list[str | ContentBlock] | None = None
    type: str | None = None
    role: str | None = None
    id: common.MessageId | None = None
    tool_calls: list[Call] | None = None
    tool_call_id: str | None = None
    status: str | None = None


def read(given: Any) -> list[Input]:
    items = [] if given is None else given if isinstance(given, list) else [given]
    try:
        found = [_input(msgspec.convert(_as_table(item), Message)) for item in items]
    except msgspec.ValidationError as error:
        raise Problem(400, "invalid_request", f"In input.messages: {error}.") from None
    return [message for message in found if message]


def _as_table(item: Any) -> Any:
    match item:
        case str():
            return {"type": "human", "content": item}
        case [role, content]:
            return {"type": role, "content": content}
        case {"lc": 1, "id": [*_, str(name)], "kwargs": dict(fields)}:  # a message object, serialized
            return fields | {"type": name.partition("Message")[0].lower()}
    return item


def _input(message: Message) -> Input | None:
    kind, content = message.role or message.type, message.content or ""
    if kind in _DROPPED:
        return None
    if kind not in _ROLES:
        raise Problem(400, "invalid_request", f"A message's type must be human, ai or tool, not {kind!r}.")
    blocks = [content] if isinstance(content, str) else content
    parts = [part for block in blocks if (part := _part(block)) and part != Text("")]
    if _ROLES[kind] == "tool":
        if not message.tool_call_id:
            raise Problem(400, "invalid_request", "A tool message needs a tool_call_id.")
        return common.tool_message(message.id, message.tool_call_id, parts, failed=message.status == "error")
    if _ROLES[kind] == "assistant":
        for call in message.tool_calls or ():
            function = call.function or Function(call.name, as_text(call.args))
            parts.append(PastCall(call.id, function.name, function.arguments))
    return Input(_ROLES[kind], parts, message.id)


def _part(block: str | ContentBlock) -> Part | None:
    if isinstance(block, str) or block.type == "text":
        return Text(block if isinstance(block, str) else block.text)
    if block.type not in _MEDIA:
        return None
    media_type, link = block.mime_type or block.camel_mime_type, block.image_url or block.url
    url = link.url if isinstance(link, Link) else link
    if data := block.base64 or block.data:
        url = f"data:{media_type or ''};base64,{data}"
    fields = {"url": url, "mediaType": media_type, "name": block.name or (block.metadata or {}).get("filename")}
    return msgspec.convert(fields, Image) if block.type.startswith("image") else msgspec.convert(fields, File)
