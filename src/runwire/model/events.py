"""The events of a thread's log. Each is one flat JSON object, told apart by `type`."""

import time
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Struct

Namespace = tuple[str, ...]
Private = dict[str, Any]
Role = Literal["user", "assistant", "tool"]
Executor = Literal["client", "agent", "provider"]
BlockKind = Literal["text", "reasoning", "toolCall", "toolResult", "image", "file", "source", "status", "data", "ui"]
Finish = Literal["stop", "length", "tool_calls", "content_filter", "error", "interrupt", "cancelled", "other"]
RunEnding = Literal["complete", "failed", "cancelled", "interrupted"]
MessageEnding = Literal["complete", "failed", "cancelled"]
ToolEnding = Literal["success", "failure", "denied", "cancelled"]

LAST_TIME = 253_402_214_400_000  # Unix ms: the last day that a date can name


def always(value: Any) -> Any:
    """A default that is written out, where `omit_defaults` would leave a plain one away."""
    return msgspec.field(default_factory=lambda: value)


class Record(Struct, rename="camel", omit_defaults=True, forbid_unknown_fields=True):
    """The JSON conventions of everything that runwire defines."""


class Usage(Record):
    """Token counts. `input` includes the cached ones and `output` the reasoning ones; unknown is absent."""

    input: int | None = None
    output: int | None = None
    cached: int | None = None
    reasoning: int | None = None


class Error(Record):
    code: str
    message: str
    retryable: bool = always(False)


class Sharing(Record):
    """Who else may read a thread: these users of its owner's tenant, or all of them."""

    users: tuple[str, ...] = always(())
    tenant: bool = always(False)


class Pointer(Record):
    """Stands for a large value, which `GET /v1/threads/{threadId}/payloads/{hash}` gives."""

    hash: str
    size: int  # in bytes
    preview: str
    media_type: str
    encoding: Literal["text", "json", "base64", "url"]  # how the value is made of the stored bytes
    prefix: str | None = None  # what comes before the base64


class Event(Record, tag_field="type", kw_only=True, gc=False):
    seq: int = 0  # 0 until it is numbered, and for good if it is transient
    time: int = always(0)
    thread_id: str = ""
    run_id: str = ""
    channel: str = ""
    namespace: Namespace = always(())
    private: Private | None = None


class LifecycleEvent(Event, kw_only=True):
    channel: Literal["lifecycle"] = always("lifecycle")


class RunEvent(LifecycleEvent):
    """Passes every selector."""


class MessageEvent(Event, kw_only=True):
    channel: Literal["messages"] = always("messages")


class ToolEvent(Event, kw_only=True):
    channel: Literal["tools"] = always("tools")


class RunStarted(RunEvent, tag="run.started"):
    agent: str | None = None
    backend: str | None = None
    parent_run_id: str | None = None
    retry_of: str | None = None
    from_message_id: str | None = None
    from_seq: int | None = None  # the last event that it inherits
    discarded: tuple[str, ...] = ()  # inherited messages that were not finished by then
    kept_turns: int | None = None  # if the history was cut: how many turns the backend gets, this one included


class RunRetrying(RunEvent, tag="run.retrying"):
    attempt: int
    backend: str | None = None
    reason: str | None = None
    discarded: tuple[str, ...] = ()  # the dead attempt's messages, for readers whose selector hides them
    usage: Usage | None = None  # with `backend`: the run's, up to the switch


class RunFinished(RunEvent, tag="run.finished"):
    status: RunEnding
    finish: Finish | None = None
    usage: Usage | None = None
    error: Error | None = None


class SubagentStarted(LifecycleEvent, tag="subagent.started"):
    name: str
    tool_call_id: str | None = None


class SubagentFinished(LifecycleEvent, tag="subagent.finished"):
    status: RunEnding
    error: Error | None = None


class StepStarted(LifecycleEvent, tag="step.started"):
    name: str


class StepFinished(LifecycleEvent, tag="step.finished"):
    name: str


class InterruptRaised(LifecycleEvent, tag="interrupt.raised"):
    interrupt_id: str
    kind: str
    tool_call_id: str | None = None
    schema: dict[str, Any] | None = None
    message: str | None = None
    data: Any = None
    expires_at: Annotated[int, msgspec.Meta(ge=0, le=LAST_TIME)] | None = None
    editable: bool = False  # whether an approval may bring other arguments


class InterruptResolved(LifecycleEvent, tag="interrupt.resolved"):
    interrupt_id: str
    answer: Any = None
    by: str | None = None
    unanswered: bool = False
    expired: bool = False


class ThreadUpdated(LifecycleEvent, tag="thread.updated"):
    """Holds what has changed."""

    title: str | None = None
    metadata: dict[str, Any] | None = None
    sharing: Sharing | None = None


class MessageStarted(MessageEvent, tag="message.started"):
    message_id: str
    role: Role
    parent_message_id: str | None = None


class MessageFinished(MessageEvent, tag="message.finished"):
    message_id: str
    status: MessageEnding
    discarded: bool = False


class BlockStarted(MessageEvent, tag="block.started"):
    block_id: str
    message_id: str
    kind: BlockKind
    tool_call_id: str | None = None
    name: str | None = None
    url: str | None = None
    media_type: str | None = None
    title: str | None = None
    quote: str | None = None
    data: Any = None
    refusal: bool = False
    payload: Pointer | None = None  # for a large `url` or `data`


class BlockDelta(MessageEvent, tag="block.delta"):
    block_id: str
    delta: str


class BlockFinished(MessageEvent, tag="block.finished"):
    block_id: str


class ToolStarted(ToolEvent, tag="tool.started"):
    tool_call_id: str
    name: str
    message_id: str | None = None
    executor: Executor = "client"


class ToolDelta(ToolEvent, tag="tool.delta"):
    tool_call_id: str
    delta: str


class ToolReady(ToolEvent, tag="tool.ready"):
    tool_call_id: str
    arguments: Any


class ToolRunning(ToolEvent, tag="tool.running"):
    tool_call_id: str
    progress: Any = None


class ToolFinished(ToolEvent, tag="tool.finished"):
    tool_call_id: str
    status: ToolEnding
    result: Any = None
    message_id: str | None = None  # the tool message that holds the result, if there is one
    payload: Pointer | None = None  # for a large `result`


class StatePatched(Event, tag="state.patched", kw_only=True):
    patch: list[dict[str, Any]]
    channel: Literal["updates"] = always("updates")


class StateSnapshot(Event, tag="state.snapshot", kw_only=True):
    """Derived from the patches for a reader that names `values`; never stored."""

    state: Any
    channel: Literal["values"] = always("values")


class Custom(Event, tag="custom"):
    """Its channel is `custom:NAME`."""

    data: Any
    id: str | None = None
    transient: bool = False


class FeedbackGiven(Event, tag="feedback.given", kw_only=True):
    message_id: str
    score: Literal[1, -1] | None  # None takes back what was given
    comment: str | None = None
    tags: tuple[str, ...] = ()
    backend: str | None = None
    by: str | None = None
    channel: Literal["feedback"] = always("feedback")


AnyEvent = (
    RunStarted
    | RunRetrying
    | RunFinished
    | SubagentStarted
    | SubagentFinished
    | StepStarted
    | StepFinished
    | InterruptRaised
    | InterruptResolved
    | ThreadUpdated
    | MessageStarted
    | MessageFinished
    | BlockStarted
    | BlockDelta
    | BlockFinished
    | ToolStarted
    | ToolDelta
    | ToolReady
    | ToolRunning
    | ToolFinished
    | StatePatched
    | StateSnapshot
    | Custom
    | FeedbackGiven
)

EVENT: msgspec.json.Decoder[Event] = msgspec.json.Decoder(AnyEvent)
encode_lines = msgspec.json.Encoder().encode_lines


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def public(event: Event) -> Event:
    """The event as readers get it."""
    return event if event.private is None else msgspec.structs.replace(event, private=None)


def may_run(event: Event) -> bool:
    """Whether a call may have begun with this event. Some agents run theirs unannounced, once they are whole."""
    return type(event) is ToolRunning or (type(event) is ToolReady and "runs" in (event.private or {}))


def type_of(event: Event) -> str:
    return str(event.__struct_config__.tag)
