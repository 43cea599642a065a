"""The fields of a chunk that runwire reads. Any of them may be absent or null."""

from typing import Any

from runwire.dialects.base import Camel

_TYPES = """
    start finish abort start-step finish-step reset-step message-metadata steering-message
    text-start text-delta text-end reasoning-start reasoning-delta reasoning-end reasoning-file
    tool-input-start tool-input-delta tool-input-available tool-input-error tool-approval-request
    tool-approval-response tool-output-available tool-output-error tool-output-denied source-url source-document
"""
_PLAINLY_OURS = set(_TYPES.split())
_TOLD_BY = {"error": "errorText", "file": "mediaType", "custom": "kind"}  # other dialects have these types too


class Chunk(Camel):
    type: str = ""
    id: str | int | None = None
    delta: str | None = None
    provider_metadata: dict[str, Any] | None = None
    tool_call_id: str | None = None
    tool_name: str | None = None
    input_text_delta: str | None = None
    input: Any = None
    output: Any = None
    error_text: Any = None
    provider_executed: bool | None = None
    dynamic: bool | None = None
    preliminary: bool | None = None
    approval_id: str | None = None
    approval_descriptor: Any = None
    signature: str | None = None
    reason: str | None = None
    url: str | None = None
    title: str | None = None
    filename: str | None = None
    media_type: str | None = None
    data: Any = None
    transient: bool | None = None
    kind: str | None = None
    parts: list[dict[str, Any]] | None = None
    message_id: str | None = None
    message_metadata: Any = None
    finish_reason: str | None = None
    error: Any = None


def is_known(kind: str) -> bool:
    return kind in _PLAINLY_OURS or kind in _TOLD_BY or kind.startswith("data-")


def recognises(_: bytes, record: dict[str, Any]) -> bool:
    kind = record.get("type")
    return isinstance(kind, str) and is_known(kind) and _TOLD_BY.get(kind, "type") in record


def present(**fields: Any) -> dict[str, Any]:
    """The SDK refuses null in an optional field."""
    return {name: value for name, value in fields.items() if value is not None}
