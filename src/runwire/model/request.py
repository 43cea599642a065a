"""What a client gives a run, and what the run then gives its backend."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType, convert, field

from runwire.model import jsontext
from runwire.model.events import Event, Record, Role
from runwire.model.masking import UNMASKED, Masking
from runwire.model.rehearsal import Rehearsal
from runwire.model.view import Interrupt, Message, View

# Ids go into URLs, headers and log lines.
Id = Annotated[str, Meta(pattern=r"^(?!\.+$)[^\x00-\x20\x7f/]+(?![\s\S])", max_length=256)]
MediaUrl = Annotated[str, Meta(pattern=r"^(https?://|gs://|s3://|data:[\w.+-]+/[\w.+-]+(;[\w.+=-]+){0,16};base64,)")]
IfBusy = Literal["reject", "cancel", "queue"]
Count = Annotated[int, Meta(ge=0, le=2**53)]
Title = Annotated[str, Meta(min_length=1, max_length=1000)]
Rule = Literal["allow", "ask", "deny"]
HistoryForm = Literal["none", "text", "whole"]  # in which a backend can be given turns that it did not answer


class Text(Record, tag_field="kind", tag="text"):
    text: str


class Media(Record, tag_field="kind"):
    url: MediaUrl
    media_type: str | None = None
    name: str | None = None


class Image(Media, tag="image"):
    pass


class File(Media, tag="file"):
    pass


class ToolResult(Record, tag_field="kind", tag="toolResult"):
    tool_call_id: str
    result: Any = None
    status: Literal["success", "failure", "denied"] = "success"


class PastCall(Record, tag_field="kind", tag="toolCall"):
    """A call in a conversation that began before runwire was put in."""

    tool_call_id: str
    name: str
    arguments: str


class Action(Record, tag_field="kind", tag="action"):
    """What a user did on an A2UI surface."""

    name: str
    surface_id: str
    source_component_id: str | None = None
    timestamp: str | None = None
    context: dict[str, Any] = field(default_factory=dict)


Part = Text | Image | File | ToolResult | PastCall | Action


class Input(Struct):
    """A message from a client. A tool message has one `ToolResult`, and perhaps media."""

    role: Role
    parts: list[Part]
    id: str | None = None
    filtered: bool = False  # a content filter has changed its text

    @property
    def answers(self) -> str | None:
        """The id of the call whose result this is."""
        return next((part.tool_call_id for part in self.parts if isinstance(part, ToolResult)), None)


class Tool(Struct, omit_defaults=True):
    """A tool that the client runs."""

    name: Annotated[str, Meta(min_length=1)]
    description: str = ""
    parameters: dict[str, Any] | None = None


class Context(Struct):
    description: str
    value: Any


def context_list(given: list[Context] | dict[str, Any] | None) -> list[Context] | None:
    return [Context(*item) for item in given.items()] if isinstance(given, dict) else given


class Caller(Struct):
    """Who is asking. With no login, `user` is None. The headers, with lower-case names, are never stored."""

    user: str | None = None
    tenant: str | None = None
    headers: Mapping[str, str] = {}
    roles: Sequence[str] = ()
    expires_at: float | None = None  # Unix seconds: when its open streams end

    @classmethod
    def of(cls, started: Event) -> "Caller":
        """Who started a run, as far as the log has it."""
        who = (started.private or {}).get("caller")
        if not isinstance(who, dict):
            return cls()
        return cls(who.get("user"), who.get("tenant"), roles=who.get("roles", ()))

    @property
    def owner(self) -> str | None:
        return None if self.user is None else jsontext.dumps([self.tenant, self.user])


class Retry(Struct):
    run_id: str
    from_message_id: str | None = None
    continues: bool = False  # from its last finished message


class Labels(Record):
    """A change to what a thread is called and found by. In `metadata`, null removes a key."""

    title: Title | None = None
    metadata: dict[str, Any] | None = None


class Start(Struct):
    """A client's request for a run, in any protocol."""

    thread_id: str
    agent: (
        str | None
    )  # None carries on with the agent, tools, context and params of the run that is answered or retried
    inputs: list[Input]
    caller: Caller
    answers: dict[str, Any] = {}  # by interrupt id; UNSET closes a question without an answer
    whole_history: bool = False  # `inputs` is the client's copy of the conversation, of which only the end is new
    run_id: str | None = None
    parent_run_id: str | UnsetType | None = UNSET  # unset is the newest run, and None is the root
    if_busy: IfBusy = "reject"
    context: list[Context] | None = None
    tools: list[Tool] | None = None
    state: Any = None
    state_keys: dict[str, Any] = {}  # laid over the state that the run would otherwise start with
    params: dict[str, Any] = {}
    retry: Retry | None = None
    backend: str | None = None
    instructions: str | None = None  # added to the agent's
    labels: Labels = field(default_factory=Labels)
    may_run: bool = True  # False only closes questions


class Request(Struct):
    """All that a backend needs for one run. `history` ends with the run's input, and has the private side."""

    thread_id: str
    run_id: str
    history: View
    instructions: str | None = None
    context: list[Context] = []
    tools: list[Tool] = []
    params: dict[str, Any] = {}
    caller: Caller = field(default_factory=Caller)
    answers: list[Interrupt] = []  # the questions that the previous run asked, each resolved or unanswered
    memo: dict[str, Any] = {}  # what this backend remembered on this branch; `Writer.remember` keeps it current
    branched: bool = False  # the history is not simply what the backend was last told, plus this input
    is_variant: bool = False  # an earlier run began at this same point, and may have been given the same answers
    lane: str = ""  # for a backend that an agent relays, which of its conversations in this thread it is
    given: list[Message] | None = None  # its inputs, where they are not the end of the history
    rules: dict[str, Rule] = {}  # by pattern of tool names
    question_timeout: float | None = None  # seconds
    masking: Masking = UNMASKED
    rehearsal: Rehearsal | None = None  # in an evaluation, where tools are not to run

    def rule(self, tool: str) -> Rule:
        return rule_for(tool, self.rules)

    def objection(self, tool: str, arguments: Any) -> str | None:
        """Why a call may not run on these arguments, in words for the model, if there is a reason."""
        if masked := self.masking.objection(tool, arguments):
            return masked
        fault = self.fault_in(tool, arguments)
        return fault and f"The call was not run, because its arguments do not fit the tool: {fault}."

    def fault_in(self, tool: str, arguments: Any) -> str | None:
        """What is wrong with a call's arguments, if the tool was declared with a schema."""
        schema = next((declared.parameters for declared in self.tools if declared.name == tool), None)
        return fault_in(arguments, schema)

    @property
    def began(self) -> int:
        """The `seq` at which this run's events begin, inherited ones included."""
        return self.history.runs[-1].seq if self.history.runs else 0

    @property
    def inputs(self) -> list[Message]:
        """The messages that the backend has not yet answered: what the user said, and the client's results."""
        if self.given is not None:
            return self.given
        messages = (message for message in reversed(self.history.messages) if not message.namespace)
        return list(takewhile(lambda message: message.role != "assistant" and message.seq >= self.began, messages))[
            ::-1
        ]

    @property
    def text(self) -> str:
        """What the user has just said; empty if the run began with an answer, a result or an action."""
        return "\n\n".join(message.text for message in self.inputs if message.role == "user" and message.text)

    @property
    def action(self) -> Action | None:
        blocks = [block for message in self.inputs for block in message.blocks if block.kind == "ui"]
        return convert(blocks[-1].data, Action) if blocks else None


def rule_for(tool: str, rules: Mapping[str, Rule]) -> Rule:
    """The one for its exact name, or else the longest pattern that fits."""
    fitting = (pattern for pattern in rules if fnmatchcase(tool, pattern))
    return rules.get(tool) or rules.get(max(fitting, key=len, default=tool), "allow")


def fault_in(value: Any, schema: dict[str, Any] | None) -> str | None:
    if not schema:
        return None
    from runwire.model import schemas  # its libraries would slow the start of every command

    return schemas.fault(value, schema)
