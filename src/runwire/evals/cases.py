"""A case, and the JSON Lines file that holds them."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import count
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from runwire.backends.settings import ConfigError, read
from runwire.evals.expectations import Expect
from runwire.model import jsontext
from runwire.model.events import Record
from runwire.model.rehearsal import RecordedCall
from runwire.model.request import (
    Caller,
    Context,
    File,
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

T = TypeVar("T", bound=Struct)
Content = str | list[Text | Image | File]


class Said(Record, Struct):
    role: Literal["user", "assistant"]
    content: Content = ""
    tool_calls: list[RecordedCall] = []


class Declared(Tool, forbid_unknown_fields=True):
    pass


class Who(Record, Struct):
    user: str | None = None
    tenant: str | None = None
    roles: list[str] = []


class RecordedAnswer(Record):
    answer: Any
    question: str | None = None
    tool: str | None = None  # whose call it is about


class Source(Record):
    """The stored turn that a case was made from."""

    thread_id: str
    run_id: str
    backend: str | None = None
    status: str | None = None
    score: int | None = None
    comment: str | None = None


class Case(Record, Struct):
    id: Annotated[str, Meta(min_length=1, max_length=1000)] | int | None = None
    input: Content | None = None
    messages: list[Said] = []  # what came before `input`; without that, the last is the user's
    instructions: str | None = None
    context: list[Context] | dict[str, Any] | None = None
    tools: list[Declared] = []
    state: Any = None
    params: dict[str, Any] = {}
    caller: Who = field(default_factory=Who)
    results: list[RecordedCall] = []
    answers: list[RecordedAnswer] = []
    reference: str | None = None
    expect: Expect = field(default_factory=Expect)
    source: Source | None = None
    metadata: Any = None

    @property
    def conversation(self) -> list[Said]:
        return self.messages if self.input is None else [*self.messages, Said("user", self.input)]

    @property
    def has_input(self) -> bool:
        return any(not isinstance(part, Text) or part.text.strip() for part in _parts(self.conversation[-1].content))

    def validate(self) -> None:
        said = self.conversation
        if not said or said[-1].role != "user":
            raise ConfigError("it needs `input`, or `messages` that end with the user's.")
        if not self.has_input:
            raise ConfigError("the input is empty.")
        if any(message.tool_calls for message in said if message.role == "user"):
            raise ConfigError("messages: only the assistant's may have toolCalls.")
        try:
            self.expect.validate()
        except ConfigError as error:
            raise ConfigError(f"expect.{error}") from None

    def start(self, thread_id: str, agent: str) -> Start:
        """It shares nothing with the case that a run may change."""
        return Start(
            thread_id,
            agent,
            list(self._inputs()),
            Caller(self.caller.user, self.caller.tenant, roles=self.caller.roles),
            context=context_list(self.context),
            tools=list(self.tools),
            state=jsontext.copy(self.state),
            params=jsontext.copy(self.params),
            instructions=self.instructions,
        )

    def _inputs(self) -> Iterator[Input]:
        ids = (f"past{n:05}" for n in count())
        for message in self.conversation:
            calls = list(zip(message.tool_calls, ids, strict=False))
            made = [PastCall(id, call.name, jsontext.dumps(call.arguments or {})) for call, id in calls]
            yield Input(message.role, _parts(message.content) + made)
            for call, id in calls:
                yield Input("tool", [ToolResult(id, jsontext.copy(call.result), call.status)])


def read_cases(name: str, lines: Iterable[bytes], vet: Callable[[Case], None]) -> list[Case]:
    """Raises one `ConfigError` that names every bad line. `vet` raises it for a case that cannot be run."""
    cases, faults, places = [], [], dict[str, int]()
    for number, line in enumerate((line for each in lines for line in each.splitlines()), 1):
        try:
            if not (text := line.decode("utf-8-sig").strip()):
                continue
            if "\0" in text:
                raise ConfigError(f"{name} is not UTF-8 text. Save it as UTF-8.")
        except UnicodeError:
            if line.startswith((b"\xff\xfe", b"\xfe\xff")):
                raise ConfigError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
            faults.append(f"{name}, line {number}: it is not UTF-8 text. Save the file as UTF-8.")
            continue
        try:
            case = from_json(text, Case)
            case.id = f"line {number}" if case.id is None else str(case.id)
            if (first := places.setdefault(case.id, number)) != number:
                raise ConfigError(f"id: line {first} has {case.id!r} too.")
            case.validate()
            vet(case)
            cases.append(case)
        except ConfigError as error:
            faults.append(f"{name}, line {number}: {error}")
    if faults:
        raise ConfigError("\n".join(faults))
    if not cases:
        raise ConfigError(f"{name} holds no case.")
    return cases


def from_json(text: str, kind: type[T]) -> T:
    try:
        value = jsontext.parse_storable(text, jsontext.ANY)
    except msgspec.DecodeError as error:
        raise ConfigError(f"it is not one JSON object ({error}).") from None
    json.loads(text, object_pairs_hook=_refuse_repeats)
    with suppress(msgspec.ValidationError):  # `read` says more of a fault, and is much slower
        return msgspec.convert(value, kind)
    try:
        return read(value, kind)
    except ConfigError as error:
        raise ConfigError(str(error).replace("a table", "an object")) from None


def text_of(content: Content) -> str:
    parts = [Text(content)] if isinstance(content, str) else content
    return "\n\n".join(p.text if isinstance(p, Text) else f"[{p.name or 'attachment'}]" for p in parts)


def _parts(content: Content) -> list[Part]:
    return [Text(content)] if isinstance(content, str) else list(content)


def _refuse_repeats(pairs: list[tuple[str, Any]]) -> None:
    """The second `contains` of an object would silently take the place of the first."""
    seen = set()
    for key, _ in pairs:
        if key in seen:
            raise ConfigError(f"the key {key!r} stands twice in one object. For several checks of a kind, use a list.")
        seen.add(key)
