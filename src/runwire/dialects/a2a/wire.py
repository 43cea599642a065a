"""A2A's objects. They are told apart by their fields, which lets one set of types read every version and binding."""

import hashlib
from typing import Any, Literal

import msgspec

from runwire.dialects.base import Options, Wire
from runwire.model import jsontext


class A2aOptions(Options):
    version: Literal["1.0", "0.3"] = "1.0"
    binding: Literal["jsonrpc", "rest"] = "jsonrpc"
    streaming: bool = True

    @property
    def is_old_rest(self) -> bool:
        """0.3's REST binding has a JSON form of its own."""
        return self.version == "0.3" and self.binding == "rest"


class OldFile(Wire, rename="camel"):
    uri: str | None = None
    bytes: str | None = None
    file_with_uri: str | None = None
    file_with_bytes: str | None = None
    mime_type: str | None = None
    name: str | None = None


class Part(Wire, rename="camel"):
    text: str | None = None
    url: str | None = None
    raw: str | None = None
    data: Any = None
    filename: str | None = None
    media_type: str | None = None
    file: OldFile | None = None
    metadata: dict[str, Any] | None = None


class Artifact(Wire, rename="camel"):
    artifact_id: str | None = None
    name: str | None = None
    parts: list[Part] | None = None


class Status(Wire):
    state: str = ""
    message: "Item | None" = None
    timestamp: str | None = None


class Item(Wire, rename="camel"):
    """A message, a task, an update to a task, or a wrapper around one of those."""

    id: Any = None
    result: "Item | None" = None
    error: Any = None
    artifact_update: "Item | None" = None
    status_update: "Item | None" = None
    task: "Item | None" = None
    message: "Item | None" = None
    task_id: str | None = None
    context_id: str | None = None
    artifact: Artifact | None = None
    append: bool | None = None
    last_chunk: bool | None = None
    status: Status | None = None
    artifacts: list[Artifact] | None = None
    history: "list[Item] | None" = None
    message_id: str | None = None
    role: str | None = None
    parts: list[Part] | None = None
    content: list[Part] | None = None  # 0.3's REST name for a message's parts

    @property
    def said(self) -> list[Part]:
        return self.parts or self.content or []

    @property
    def is_users(self) -> bool:
        return self.role in ("user", "ROLE_USER")


ITEM = msgspec.json.Decoder(Item)


def text_of(parts: list[Part]) -> str:
    return "".join(part.text or "" for part in parts)


def digest(value: Any) -> str:
    """A server does not keep the order of an object's keys."""
    plain = jsontext.ANY.decode(jsontext.storable(value))
    return hashlib.sha256(msgspec.json.encode(plain, order="sorted")).hexdigest()[:12]
