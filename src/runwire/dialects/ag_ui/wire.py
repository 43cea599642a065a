"""The fields of an event that runwire reads. Any of them may be absent or null."""

from typing import Any

from runwire.dialects.base import Camel


class Function(Camel):
    name: str | None = None
    arguments: Any = None


class ToolCall(Camel):
    id: str | None = None
    function: Function | None = None


class Message(Camel):
    id: str | None = None
    role: str | None = None
    content: Any = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None
    error: Any = None
    subagent_run_id: str | None = None


class Interrupt(Camel):
    id: str | None = None
    reason: str | None = None
    message: str | None = None
    tool_call_id: str | None = None
    response_schema: dict[str, Any] | None = None
    expires_at: Any = None
    subagent_run_id: str | None = None


class Outcome(Camel):
    type: str | None = None
    interrupts: list[Interrupt] | None = None
    interrupt_ids: list[str] | None = None


class Tokens(Camel):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_input_tokens: int | None = None
    reasoning_tokens: int | None = None


class Event(Camel):
    type: str = ""
    message_id: str | None = None
    delta: Any = None
    subagent_run_id: str | None = None
    role: str | None = None
    tool_call_id: str | None = None
    tool_call_name: str | None = None
    parent_message_id: str | None = None
    content: Any = None
    entity_id: str | None = None
    encrypted_value: str | None = None
    step_name: str | None = None
    snapshot: Any = None
    messages: list[Message] | None = None
    activity_type: str | None = None
    patch: Any = None
    replace: bool | None = None
    name: str | None = None
    value: Any = None
    parent_subagent_run_id: str | None = None
    parent_tool_call_id: str | None = None
    run_id: str | None = None
    result: Any = None
    outcome: Outcome | str | None = None
    interrupt: Interrupt | None = None  # before 1.0, beside an outcome that is a string
    usage: list[Tokens] | Tokens | None = None
    error: Any = None
