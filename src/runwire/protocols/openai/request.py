"""A Chat Completions request, read as a start. Apps send fields of their own, which are ignored."""

import base64
import hashlib
import secrets
from itertools import takewhile
from typing import Any, Literal

import msgspec
from msgspec import Struct

from runwire.model import jsontext
from runwire.model.errors import Problem
from runwire.model.masking import Masking
from runwire.model.request import Caller, File, Id, Image, Input, Media, Part, PastCall, Start, Text, Tool, ToolResult

ASK = "ask_user"  # the tool as which a question is offered

_ASKED = msgspec.json.Decoder(tuple[Id, str])
_ASK_PREFIX = "ask_user."
# Each with the value that means none. They change the answer, so one that the agent does not allow is refused.
_PARAMS: dict[str, Any] = {
    **dict.fromkeys(("temperature", "top_p", "max_tokens", "seed", "reasoning_effort", "web_search_options")),
    "stop": [],
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "logit_bias": {},
    "parallel_tool_calls": True,
    "tool_choice": "auto",
    "response_format": {"type": "text"},
}


class ContentPart(Struct):
    type: Literal["text", "refusal", "image_url", "file", "input_audio"]
    text: str | None = None
    refusal: str | None = None
    image_url: dict[str, Any] | str | None = None
    file: dict[str, Any] | None = None
    input_audio: dict[str, Any] | None = None


class Function(Struct):
    name: str
    arguments: str | None = None


class ToolCall(Struct):
    id: str
    function: Function


class Message(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[ContentPart] | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None

    @property
    def parts(self) -> list[Part]:
        parts = [Text(self.content)] if isinstance(self.content, str) else map(_part, self.content or ())
        return [part for part in parts if part != Text("")]

    @property
    def text(self) -> str:
        return "\n\n".join(part.text for part in self.parts if isinstance(part, Text))


class Declaration(Struct):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None


class FunctionTool(Struct):
    function: Declaration
    type: Literal["function"] = "function"


class StreamOptions(Struct):
    include_usage: bool | None = None


class ChatRequest(Struct):
    messages: list[Message]
    model: str | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    tools: list[FunctionTool] | None = None
    n: Literal[1] | None = None
    logprobs: bool | None = None
    temperature: Any = None
    top_p: Any = None
    max_tokens: Any = None
    max_completion_tokens: Any = None
    stop: str | list[str] | None = None
    seed: Any = None
    presence_penalty: Any = None
    frequency_penalty: Any = None
    logit_bias: Any = None
    reasoning_effort: Any = None
    web_search_options: Any = None
    parallel_tool_calls: Any = None
    tool_choice: Any = None
    response_format: Any = None

    def start(self, agent: str, caller: Caller, thread_id: str | None, masking: Masking, *, is_new: bool) -> Start:
        """With no thread named it is a new one, unless this turn has asked a question, whose id leads back to it."""
        said = [message for message in self.messages if message.role in ("user", "assistant", "tool")]
        if not said or said[-1].role == "assistant":
            raise Problem(400, "invalid_request", "messages must end with a user's message or a tool's result.")
        if self.logprobs:
            raise Problem(400, "invalid_request", "logprobs are not supported.")
        _tell_calls_apart(said)
        turn = list(takewhile(lambda message: message.role != "user", reversed(said)))
        asked_in = next((found[0] for message in turn if (found := _question(message.tool_call_id))), None)
        results = takewhile(lambda message: message.role == "tool", turn)
        inputs = [given for message in said if (given := _input(message))]
        # A lone message may be all that a client ever sends, and then the same words again are a new turn.
        if (thread_id or asked_in) and (is_new or len(inputs) > 1):
            _name_by_content(inputs, 0 if is_new and thread_id else _last_answered(inputs), masking)
        system = [message.text for message in self.messages if message.role in ("system", "developer")]
        declared = [tool.function for tool in self.tools or () if self.tool_choice != "none"]
        return Start(
            thread_id or asked_in or f"chat-{secrets.token_hex(10)}",
            agent,
            inputs if asked_in or thread_id else [given for given in inputs if given.parts or given.role == "user"],
            caller,
            answers={found[1]: _answer(m.text) for m in results if (found := _question(m.tool_call_id))},
            whole_history=True,
            if_busy="cancel",
            tools=[Tool(tool.name, tool.description or "", tool.parameters) for tool in declared if tool.name != ASK],
            params=self._params(),
            instructions="\n\n".join(filter(None, system)),
        )

    def _params(self) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in _PARAMS} | {
            "max_tokens": self.max_tokens if self.max_completion_tokens is None else self.max_completion_tokens,
            "stop": [self.stop] if isinstance(self.stop, str) else self.stop,
            "tool_choice": None if self.tool_choice == "none" else self.tool_choice,
        }
        return {name: value for name, value in given.items() if value not in (None, _PARAMS[name])}


def question_call_id(thread_id: str, interrupt_id: str) -> str:
    return _ASK_PREFIX + base64.urlsafe_b64encode(jsontext.encode([thread_id, interrupt_id])).decode()


def _tell_calls_apart(said: list[Message]) -> None:
    """Some servers gave their calls no id, or all the same. Their results follow them in order."""
    for at, message in enumerate(said):
        calls = message.tool_calls or []
        if len({call.id for call in calls} - {""}) < len(calls):
            results = takewhile(lambda result: result.role == "tool", said[at + 1 : at + 1 + len(calls)])
            for n, call in enumerate(calls):
                call.id = f"call-{at}-{n}"
            for call, result in zip(calls, results, strict=False):
                result.tool_call_id = call.id


def _last_answered(inputs: list[Input]) -> int:
    """Where the last turn with an answer begins. A branch from further back would lose the answers in between."""
    answer = max((n for n, given in enumerate(inputs) if given.role == "assistant"), default=0)
    return max((n for n, given in enumerate(inputs[:answer]) if given.role == "user"), default=0)


def _name_by_content(inputs: list[Input], first: int, masking: Masking) -> None:
    """These messages have no ids. With one made of all that leads up to it, a message shows its branch."""

    def content(parts: list[Part]) -> bytes:
        return jsontext.encode(masking.value(msgspec.to_builtins(parts)))  # a digest would give a short secret away

    so_far = hashlib.blake2b(digest_size=10)
    for n, given in enumerate(inputs):
        so_far.update(content([part for part in given.parts if isinstance(part, Text | Media)]))
        if n >= first and given.role != "assistant":
            own = so_far.copy()
            own.update(content(given.parts) if given.role == "tool" else b"")
            given.id = f"said-{own.hexdigest()}"


def _question(call_id: str | None) -> tuple[str, str] | None:
    if not (call_id and call_id.startswith(_ASK_PREFIX)):
        return None
    try:
        return _ASKED.decode(base64.urlsafe_b64decode(call_id.removeprefix(_ASK_PREFIX)))
    except ValueError:
        raise Problem(400, "unknown_call", f"The id {call_id[:100]!r} is not one that a question was given.") from None


def _answer(text: str) -> Any:
    try:
        return jsontext.parse_storable(text, jsontext.ANY)
    except msgspec.DecodeError:
        return text


def _input(message: Message) -> Input | None:
    """Questions and their answers are no part of the conversation that a backend is given."""
    if message.role == "tool":
        media = [part for part in message.parts if not isinstance(part, Text)]
        result = ToolResult(message.tool_call_id or "", message.text)
        return None if _question(message.tool_call_id) else Input("tool", [result, *media])
    if message.role == "user":
        return Input("user", message.parts)
    calls = [PastCall(call.id, call.function.name, call.function.arguments or "") for call in message.tool_calls or ()]
    return Input("assistant", message.parts + [call for call in calls if not _question(call.tool_call_id)])


def _part(part: ContentPart) -> Part:
    file, audio = part.file or {}, part.input_audio or {}
    try:
        match part.type:
            case "image_url":
                url = part.image_url.get("url") if isinstance(part.image_url, dict) else part.image_url
                return msgspec.convert({"url": url}, Image)
            case "file":
                return msgspec.convert({"url": file.get("file_data"), "name": file.get("filename")}, File)
            case "input_audio":
                format = str(audio.get("format")).replace("mp3", "mpeg")
                return msgspec.convert({"url": f"data:audio/{format};base64,{audio.get('data', '')}"}, File)
    except msgspec.ValidationError:
        detail = f"A part of type {part.type!r} needs a base64 data: URL or an http(s) URL. File ids are not supported."
        raise Problem(400, "invalid_request", detail) from None
    return Text(part.text or part.refusal or "")
