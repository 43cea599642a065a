"""What the frontend protocols say and read alike."""

from datetime import UTC, datetime
from typing import Annotated, Any

from msgspec import Meta

from runwire.model.events import Error
from runwire.model.jsontext import as_text
from runwire.model.request import Input, Part, Text, ToolResult

MessageId = Annotated[str, Meta(min_length=1)]  # clients send back the ids that backends chose, whatever their form

CUT = Error("stream_interrupted", "The server ended this stream early. Load the thread again.")
_NO_RESULT = {"cancelled": "The call was cancelled.", "denied": "The call was denied.", "failure": "The call failed."}


def result_text(status: str, result: Any) -> str:
    return _NO_RESULT.get(status, "") if result is None else as_text(result)


def tool_message(id: str | None, call_id: str, parts: list[Part], *, failed: bool, error: str = "") -> Input:
    """A client's result is its text, or else its `error`. Any media follow it."""
    text = "\n".join(part.text for part in parts if isinstance(part, Text))
    result = ToolResult(call_id, text or error, "failure" if failed else "success")
    return Input("tool", [result, *(part for part in parts if not isinstance(part, Text))], id)


def timestamp(ms: int) -> str:
    return datetime.fromtimestamp(ms / 1000, UTC).isoformat()
