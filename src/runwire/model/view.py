"""What a branch of a thread looks like once its events are folded."""

from typing import Any, Literal

from msgspec import Struct, structs

from runwire.model.events import (
    BlockKind,
    Error,
    Executor,
    Finish,
    MessageEnding,
    Namespace,
    Private,
    Record,
    Role,
    RunEnding,
    ToolEnding,
    Usage,
    always,
)
from runwire.model.surfaces import Surface

TEXT_KINDS = ("text", "reasoning", "status")


class Block(Record):
    """A piece of a message. A `toolCall` or `toolResult` names its call, which holds arguments and result."""

    id: str
    kind: BlockKind
    text: str | None = None
    tool_call_id: str | None = None
    name: str | None = None
    url: str | None = None
    media_type: str | None = None
    title: str | None = None
    quote: str | None = None
    data: Any = None
    refusal: bool = False
    open: bool = False
    private: Private | None = None


class Feedback(Record):
    score: int
    comment: str | None = None


class Message(Record):
    id: str
    seq: int
    role: Role
    status: Literal["generating"] | MessageEnding
    parent_message_id: str | None
    run_id: str
    namespace: Namespace
    blocks: list[Block]
    feedback: Feedback | None = None
    private: Private | None = None

    @property
    def text(self) -> str:
        return "".join(block.text or "" for block in self.blocks if block.kind == "text")


class ToolCall(Record):
    id: str
    seq: int
    name: str
    executor: Executor
    status: Literal["started", "ready", "running"] | ToolEnding
    message_id: str | None
    run_id: str
    namespace: Namespace
    arguments_text: str = always("")
    arguments: Any = None  # absent while they stream, and for good if they never became whole
    progress: Any = None
    result: Any = None
    result_message_id: str | None = None
    private: Private | None = None

    @property
    def backend_id(self) -> str | None:
        id: str | None = (self.private or {}).get("id", self.id)
        return id

    @property
    def pending(self) -> bool:
        return self.status in ("started", "ready", "running")


class Subagent(Record):
    namespace: Namespace
    name: str
    status: Literal["running"] | RunEnding
    tool_call_id: str | None = None
    state: Any = None
    error: Error | None = None


class Interrupt(Record):
    id: str
    kind: str
    status: Literal["open", "resolved", "unanswered"]
    run_id: str
    namespace: Namespace
    tool_call_id: str | None = None
    schema: dict[str, Any] | None = None
    message: str | None = None
    data: Any = None
    answer: Any = None
    by: str | None = None
    private: Private | None = None

    @property
    def backend_id(self) -> str:
        id: str = (self.private or {}).get("id", self.id)
        return id

    @property
    def approved(self) -> bool:
        return isinstance(self.answer, dict) and self.answer.get("approved") is True


class CustomData(Record):
    name: str
    seq: int
    namespace: Namespace
    data: Any
    id: str | None = None


class Run(Record):
    id: str
    seq: int
    status: Literal["running"] | RunEnding
    agent: str | None
    backend: str | None
    parent_run_id: str | None
    started_at: int
    retry_of: str | None = None
    finished_at: int | None = None
    finish: Finish | None = None
    usage: Usage | None = None
    error: Error | None = None


class View(Struct, rename="camel"):
    seq: int
    messages: list[Message]
    tool_calls: list[ToolCall]
    state: Any
    subagents: list[Subagent]
    interrupts: list[Interrupt]
    custom: list[CustomData]
    surfaces: dict[str, Surface]
    runs: list[Run]
    before: int | None = None  # set on a page that has an older one

    def page(self, limit: int, before: int | None = None) -> "View":
        """The newest `limit` messages that began before `before`, with what belongs to them."""
        end = before or self.seq + 1
        paged_by = self.messages or self.tool_calls or self.custom
        starts = [item.seq for item in paged_by if item.seq < end]
        start = starts[-limit] if len(starts) > limit else 0
        messages = [message for message in self.messages if start <= message.seq < end]
        call_ids = {block.tool_call_id for message in messages for block in message.blocks}
        calls = [call for call in self.tool_calls if start <= call.seq < end or call.id in call_ids]
        run_ids = {message.run_id for message in messages} | {call.run_id for call in calls}
        return structs.replace(
            self,
            messages=messages,
            tool_calls=calls,
            custom=[item for item in self.custom if start <= item.seq < end],
            runs=[run for run in self.runs if start <= run.seq < end or run.id in run_ids],
            before=start or None,
        )
