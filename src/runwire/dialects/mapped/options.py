"""A mapping, as its TOML has it. Every value that a rule gives is a template over the event."""

import difflib
import re
from collections.abc import Collection
from typing import Any, Literal

import msgspec

from runwire.dialects.base import Options
from runwire.dialects.mapped import paths
from runwire.model import template

PLACEHOLDERS = (
    *("input", "messages", "history", "instructions", "context", "params", "state", "action", "tools", "tool_results"),
    *("thread_id", "run_id", "conversation_id", "user", "tenant", "remembered", "attachments"),
)
# What a rule can give, in the order in which it takes effect.
OUTPUTS = (
    *("remember", "usage", "status", "reasoning", "reasoning_so_far", "text", "text_so_far", "source", "tool"),
    *("result", "state", "ui", "error", "finish"),
)
_BARE_PATH = re.compile(r"[\w$.-]*\w")


class Table(Options, omit_defaults=True):
    pass


class Call(Table):
    name: str | None = None
    id: str | None = None
    index: str | None = None  # tells calls apart whose later pieces have no id
    arguments: str | dict[str, Any] | None = None
    arguments_delta: str | None = None
    client: bool = False  # the frontend runs it, whether or not it declared the tool


class Result(Table):
    id: str | None = None
    name: str | None = None
    value: Any = None
    error: str | None = None


class Source(Table):
    url: str | None = None
    title: str | None = None
    quote: str | None = None


class Counts(Table):
    input: str | None = None
    output: str | None = None
    cached: str | None = None
    reasoning: str | None = None


class Rule(Table):
    event: str | list[str] | None = None
    data: str | None = None
    when: dict[str, Any] = msgspec.field(default_factory=dict)
    has: str | list[str] | None = None
    each: str | None = None
    remember: dict[str, Any] | None = None
    usage: Counts | None = None
    status: str | None = None
    reasoning: str | None = None
    reasoning_so_far: str | None = None
    text: str | None = None
    text_so_far: str | None = None
    source: Source | None = None
    tool: Call | None = None
    result: Result | None = None
    state: str | dict[str, Any] | None = None
    ui: str | dict[str, Any] | None = None
    error: str | None = None
    finish: str | None = None
    end: bool = False
    ignore: bool = False

    def __post_init__(self) -> None:
        outputs = self.outputs
        if not (outputs or self.end or self.ignore):
            raise ValueError(f"a rule must give one of {', '.join(OUTPUTS)}, or set end or ignore")
        for path in (*paths.listed(self.has), *paths.flattened(self.when), self.each or "."):
            if not path or "{" in path:
                raise ValueError(f"when, has and each take bare paths, such as choices.0.text, and not {path!r}")
        for key, value in paths.flattened(outputs).items():
            may_be_fixed = key in ("status", "error", "finish", "tool.name", "result.name", "result.error")
            may_be_fixed |= key.startswith(("state.", "ui.", "remember.", "tool.arguments.", "result.value."))
            if isinstance(value, str) and _BARE_PATH.fullmatch(value) and not may_be_fixed:
                raise ValueError(f'{key} is a template. To take a field of the event, write "{{{{{value}}}}}"')
        if not (self.event or self.data or self.when or self.has or any(template.names_in(outputs))):
            raise ValueError("this rule would match every event. Give it an event, data, when or has")

    @property
    def outputs(self) -> dict[str, Any]:
        return {key: msgspec.to_builtins(value) for key in OUTPUTS if (value := getattr(self, key)) is not None}


class Mapping(Options, dict=True):
    rules: list[Rule]
    method: Literal["POST", "GET", "PUT", "PATCH"] = "POST"
    path: str = ""
    request: dict[str, Any] | list[Any] | None = None
    message: Any = None  # the form of each message in the history, if not role and content
    roles: dict[str, str] = msgspec.field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.rules:
            raise ValueError("a mapping needs at least one rule")
        if self.path and not self.path.startswith(("/", "?")):
            raise ValueError("path must start with / or ?")
        if self.method == "GET" and self.request is not None:
            raise ValueError("a GET has no body. Put the placeholders in path, and leave request out")
        if self.method != "GET" and self.request is None:
            self.request = {"messages": "{{messages}}"}
        for role in self.roles:
            _require(role, ("user", "assistant"), "there is no role")
        for name in template.names_in(self.message):
            _require(name, ("role", "content"), "message has no placeholder")
        kept = [key for rule in self.rules for key in rule.remember or ()]
        for name in template.names_in([self.path, self.request]):
            first, *rest = name.split(".")
            _require(first, PLACEHOLDERS, "the request has no placeholder")
            if first == "remembered" and rest:
                _require(rest[0], kept, "no rule remembers")

    @property
    def sends(self) -> set[str]:
        """The placeholders that the request uses."""
        return {name.partition(".")[0] for name in template.names_in([self.path, self.request])}

    @property
    def names_conversation(self) -> bool:
        """Whether the backend keeps one that can be begun again."""
        return bool(self.sends & {"remembered", "conversation_id"})


def _require(name: str, known: Collection[str], problem: str) -> None:
    if name not in known:
        close = difflib.get_close_matches(name, known, n=1, cutoff=0)
        hint = f". The nearest is {close[0]!r}; the choices are {', '.join(known)}" if close else ""
        raise ValueError(f"{problem} {name!r}{hint}")
