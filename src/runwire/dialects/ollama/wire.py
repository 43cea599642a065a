"""The fields of a line that runwire reads. Any of them may be absent or null."""

from typing import Any

from runwire.dialects.base import Wire


class Function(Wire):
    name: str | None = None
    arguments: Any = None


class ToolCall(Wire):
    id: str | None = None
    function: Function | None = None


class Message(Wire):
    content: str | None = None
    thinking: str | None = None
    images: list[str] | None = None
    tool_calls: list[ToolCall] | None = None


class Line(Wire):
    message: Message | None = None
    done: bool | None = None
    done_reason: str | None = None
    prompt_eval_count: int | None = None
    prompt_eval_cached_count: int | None = None
    eval_count: int | None = None
    error: Any = None
