"""An AG-UI `RunAgentInput`, read as a start. Unknown fields are normal here, and ignored."""

from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct

from runwire.model.errors import Problem
from runwire.model.request import (
    Action,
    Caller,
    Context,
    File,
    Id,
    Image,
    Input,
    Part,
    PastCall,
    Start,
    Text,
    Tool,
)
from runwire.protocols import common

LEFT_OUT = "about:blank"  # stands for media in a history that would be too large with it
TOO_LARGE = "[Too large for AG-UI. The thread's own view has it.]"  # and this for anything else


class Wire(Struct, rename="camel"):
    pass


class Source(Wire):
    type: Literal["data", "url", "file"]
    value: str
    mime_type: str | None = None


class ContentPart(Wire):
    type: Literal["text", "image", "audio", "video", "document", "binary"]
    text: str = ""
    source: Source | None = None
    metadata: Any = None
    # Clients from before 1.0 send a flat `binary` part.
    mime_type: str | None = None
    data: str | None = None
    url: str | None = None
    filename: str | None = None


class Function(Wire):
    name: str
    arguments: str = ""


class ToolCall(Wire):
    id: str
    function: Function


class Message(Wire):
    id: common.MessageId
    role: Literal["user", "assistant", "tool", "system", "developer", "reasoning", "activity"]
    content: str | list[ContentPart] | dict[str, Any] | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None
    error: str | None = None
    subagent_run_id: str | None = None


class Resume(Wire):
    interrupt_id: str
    status: Literal["resolved", "cancelled"] = "resolved"
    payload: Any = None


class RunAgentInput(Wire):
    thread_id: Id
    run_id: Id | None = None
    parent_run_id: Id | None = None
    messages: list[Message] = []
    tools: list[Tool] | None = None
    context: list[Context] | None = None
    state: Any = None
    forwarded_props: Any = None
    resume: list[Resume] | None = None

    def start(self, agent: str, caller: Caller) -> Start:
        """The server owns the prompt, so system messages are dropped; reasoning comes back from the log."""
        inputs = [_input(message) for message in self.messages if not message.subagent_run_id]
        if self.parent_run_id:  # it says where the run goes, in place of the history
            answered = (n + 1 for n, message in enumerate(inputs) if message and message.role == "assistant")
            inputs = inputs[max(answered, default=0) :]
        if action := _action(self.forwarded_props):
            inputs.append(Input("user", [action]))
        return Start(
            self.thread_id,
            agent,
            [message for message in inputs if message],
            caller,
            answers={r.interrupt_id: r.payload if r.status == "resolved" else UNSET for r in self.resume or ()},
            whole_history=True,
            run_id=self.run_id,
            parent_run_id=self.parent_run_id or UNSET,
            if_busy="cancel",  # the client's Stop only closes the connection, so its next message has to end the run
            context=self.context or [],
            tools=self.tools or [],
            state=self.state or None,  # a client that has no state sends {}
        )


def _action(props: Any) -> Action | None:
    """CopilotKit's A2UI renderer sends a click this way, with no new message."""
    wrapper = props.get("a2uiAction") if isinstance(props, dict) else None
    sent = wrapper.get("userAction") or wrapper.get("action") if isinstance(wrapper, dict) else None
    if not isinstance(sent, dict):
        return None
    try:
        known = {field.encode_name for field in msgspec.structs.fields(Action)}
        return msgspec.convert(
            {key: value for key, value in sent.items() if key in known and value is not None}, Action
        )
    except msgspec.ValidationError as error:
        raise Problem(400, "invalid_request", f"In forwardedProps.a2uiAction: {error}.") from None


def _input(message: Message) -> Input | None:
    content = message.content or ""
    if message.role not in ("user", "assistant", "tool"):
        return None
    if isinstance(content, dict):
        raise Problem(400, "invalid_request", f"The content of message {message.id!r} must be text or a list of parts.")
    parts: list[Part] = [Text(content)] if isinstance(content, str) else [p for c in content if (p := _part(c))]
    if message.role == "tool":
        if not message.tool_call_id:
            raise Problem(400, "invalid_request", f"The tool message {message.id!r} needs a toolCallId.")
        error = message.error or ""
        return common.tool_message(message.id, message.tool_call_id, parts, failed=bool(error), error=error)
    if message.role == "user" and Text(TOO_LARGE) in parts:  # it marks its place in the history, and is no edit
        return Input("assistant", [], message.id)
    parts = [part for part in parts if part != Text("")]
    if message.role == "assistant":
        parts += [PastCall(call.id, call.function.name, call.function.arguments) for call in message.tool_calls or []]
    return Input(message.role, parts, message.id)


def _part(part: ContentPart) -> Part | None:
    if part.type == "text":
        return Text(part.text)
    source = part.source or Source("data" if part.data else "url", part.data or part.url or "", part.mime_type)
    if source.value == LEFT_OUT:
        return None
    inline = source.type == "data" and not source.value.startswith("data:")
    name = part.metadata.get("filename") if isinstance(part.metadata, dict) else None
    url = f"data:{(source.mime_type or '').replace(' ', '')};base64,{source.value}" if inline else source.value
    is_image = part.type == "image" or (source.mime_type or "").startswith("image/")
    try:
        fields = {"url": url, "mediaType": source.mime_type, "name": name or part.filename}
        return msgspec.convert(fields, Image) if is_image else msgspec.convert(fields, File)
    except msgspec.ValidationError:
        detail = f"A part of type {part.type!r} needs base64 data with its mimeType, or an http(s) URL."
        raise Problem(400, "invalid_request", detail) from None
