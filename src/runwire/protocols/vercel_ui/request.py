"""What `useChat` posts, read as a start. Unknown fields and parts are the app's own, and ignored."""

import hashlib
from collections.abc import Iterator
from itertools import groupby
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import UNSET, Struct

from runwire.model import jsontext
from runwire.model.errors import Problem
from runwire.model.ids import answer_id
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
    ToolResult,
    context_list,
)
from runwire.protocols.vercel_ui.chunks import present
from runwire.protocols.vercel_ui.questions import STAND_IN

T = TypeVar("T")


class UiApproval(Struct):
    id: str
    approved: bool | None = None
    reason: str | None = None


class UiPart(Struct, rename="camel"):
    type: str
    text: str = ""
    url: str | None = None
    media_type: str | None = None
    filename: str | None = None
    data: Any = None
    tool_call_id: str = ""
    tool_name: str | None = None
    state: str | None = None
    input: Any = None
    output: Any = None
    error_text: str | None = None
    preliminary: bool | None = None
    provider_executed: bool | None = None
    approval: UiApproval | None = None

    @property
    def is_call(self) -> bool:
        return bool(self.tool_call_id) and not self.tool_call_id.startswith(STAND_IN)


class UiMessage(Struct):
    role: Literal["user", "assistant", "system"]
    parts: list[UiPart]
    id: str = ""  # the SDK's own server leaves it empty by default


class NamedTool(Struct):
    description: str = ""
    parameters: dict[str, Any] | None = None


class ChatRequest(Struct):
    id: Id
    messages: list[UiMessage] = []
    message: UiMessage | None = None  # from an app that sends only the last
    tools: list[Tool] | dict[str, NamedTool] | None = None
    context: list[Context] | dict[str, Any] | None = None
    state: Any = None
    params: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        """The server owns the prompt, so system messages are dropped."""
        self.messages = [m for m in self.messages or filter(None, [self.message]) if m.role != "system"]
        if not self.messages:
            raise ValueError("`messages` needs a user's message")
        last = {message.id: message for message in self.messages}
        for message in self.messages:  # some builds hold a resumed answer twice, and would never be let in again
            if message.role == "assistant" and last[message.id] is not message:
                message.id = ""

    @property
    def continued(self) -> UiMessage | None:
        """The answer that the client will add the response to."""
        return self.messages[-1] if self.messages[-1].role == "assistant" else None

    def start(self, agent: str, caller: Caller) -> Start:
        tools = self.tools or []
        if isinstance(tools, dict):
            tools = [Tool(name, tool.description, tool.parameters) for name, tool in tools.items()]
        return Start(
            self.id,
            agent,
            [piece for message in self.messages for piece in _inputs(message, is_last=message is self.messages[-1])],
            caller,
            answers=dict(_answers(self.continued)) if self.continued else {},
            whole_history=True,
            if_busy="cancel",  # the client's Stop only closes the connection, so its next message has to end the run
            context=context_list(self.context) or [],
            tools=tools,
            state=self.state,
            params=self.params or {},
        )


def _answers(message: UiMessage) -> Iterator[tuple[str, Any]]:
    for part in message.parts:
        if part.state == "approval-responded" and (approval := part.approval):
            yield approval.id, present(approved=approval.approved, reason=approval.reason)
        elif part.tool_call_id.startswith(STAND_IN) and part.provider_executed is False and not part.approval:
            result = _result(part)
            if result:
                yield part.tool_call_id.removeprefix(STAND_IN), result.result if result.status == "success" else UNSET


def _inputs(message: UiMessage, *, is_last: bool) -> list[Input]:
    """An answer is a message for each step, and then its results. The last step has the id, and so is the anchor."""
    id = _logged_id(message.id) if message.id else None
    if message.role == "user":
        return [Input("user", _contents(message.parts, strict=is_last), id)]
    inputs, last = [], None
    for _, group in groupby(message.parts, lambda part: part.type == "step-start"):
        step = list(group)
        calls = [part for part in step if part.is_call]
        if said := [*_contents(step, strict=False), *map(_call, calls)]:
            inputs.append(last := Input("assistant", said))
            inputs += [Input("tool", [result]) for call in calls if (result := _result(call))]
    if last is None:
        return [Input("assistant", [], id)]
    last.id = id
    return inputs


def _logged_id(id: str) -> str:
    """An id that the log cannot keep is known by its digest: to refuse it would be to refuse the chat for good."""
    try:
        msgspec.convert(id.removesuffix(answer_id("")), Id)
    except msgspec.ValidationError:
        return hashlib.blake2b(id.encode(), digest_size=10).hexdigest()
    return id


def _contents(parts: list[UiPart], *, strict: bool) -> list[Part]:
    """A message that was refused stays in the client's history, and must not get all later ones refused."""
    contents: list[Part] = []
    for part in parts:
        try:
            contents += filter(None, [_content(part)])
        except Problem:
            if strict:
                raise
    return contents


def _content(part: UiPart) -> Part | None:
    if part.type == "file":
        fields = {"url": part.url, "mediaType": part.media_type, "name": part.filename}
        kind: type[Image | File] = Image if (part.media_type or "").startswith("image") else File
        return _checked(fields, kind, "A file needs a base64 data URL or an http(s) URL, and this one")
    if part.type == "data-action":
        return _checked(part.data, Action, "The action")
    return Text(part.text) if part.type == "text" and part.text else None


def _call(part: UiPart) -> PastCall:
    name = part.tool_name or part.type.removeprefix("tool-")
    return PastCall(part.tool_call_id, name, jsontext.dumps(part.input or {}))


def _result(part: UiPart) -> ToolResult | None:
    if part.state == "output-available" and not part.preliminary:
        return ToolResult(part.tool_call_id, part.output)
    if part.state == "output-error":
        return ToolResult(part.tool_call_id, part.error_text, "failure")
    if part.state == "output-denied":
        return ToolResult(part.tool_call_id, part.approval and part.approval.reason, "denied")
    return None


def _checked(value: Any, kind: type[T], what: str) -> T:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise Problem(400, "invalid_request", f"{what} does not fit: {error}.") from None
