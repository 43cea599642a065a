"""What is expected of an answer: the `expect` of a case, or of all cases."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import re2
from jsonschema import Draft202012Validator, SchemaError, validators
from msgspec import UNSET, Meta, Struct, UnsetType
from referencing import Registry

from runwire.backends.settings import ConfigError, imported
from runwire.model.events import Record

Words = Annotated[str, Meta(pattern=r"\S")]  # an empty one would be a check that cannot fail
Several = Words | list[Words]
Most = Annotated[float, Meta(ge=0)]

_QUIET = re2.Options()
_QUIET.log_errors = False


class ExpectedCall(Record, Struct):
    name: Words
    arguments: dict[str, Any] = {}  # the call may have more


class Expect(Record, Struct):
    equals: str | None = None
    contains: Several = []
    not_contains: Several = []
    regex: Several = []
    ignore_case: bool = False
    json: Literal[True] | None = None
    schema: dict[str, Any] | None = None
    values: Any | UnsetType = UNSET
    tools: list[Words | ExpectedCall] | None = None
    tool_order: Literal["exact", "ordered", "any"] = "exact"
    not_tools: Several = []
    max_seconds: Most | None = None
    max_cost: Most | None = None
    judge: Several = []
    python: Several = []

    def validate(self) -> None:
        """Raises `ConfigError` for what could never be checked."""
        for pattern in listed(self.regex):
            try:
                self.compiled(pattern)
            except re2.error as error:
                why = error.args[0].decode(errors="replace")
                raise ConfigError(f"regex: {pattern!r} is not in RE2's syntax ({why}).") from None
        if self.schema is not None:
            try:
                self.validator().check_schema(self.schema)
            except SchemaError as error:
                raise ConfigError(f"schema: it is not a JSON Schema: {error.message}.") from None
            except (TypeError, AttributeError):
                raise ConfigError("schema: its $schema and $id must be text.") from None
        if self.tools == [] and self.tool_order != "exact":
            raise ConfigError("tools: with this toolOrder, an empty list checks nothing.")
        for path in listed(self.python):
            function_at(path)

    def compiled(self, pattern: str) -> Any:
        """RE2 runs in linear time, whatever a model has written."""
        return re2.compile(f"(?i){pattern}" if self.ignore_case else pattern, _QUIET)

    def validator(self) -> Any:
        """Not `model.schemas`, which lets a value pass if the schema cannot be applied. No `$ref` is fetched."""
        return validators.validator_for(self.schema, default=Draft202012Validator)(self.schema, registry=Registry())


def listed(several: str | list[str]) -> list[str]:
    return [several] if isinstance(several, str) else several


def function_at(path: str) -> Callable[..., Any]:
    try:
        function = imported(path)
    except ConfigError as error:
        raise ConfigError(f"python: {error}") from None
    except Exception as error:
        raise ConfigError(f"python: importing {path!r} raised {error!r}.") from None
    if not callable(function):
        raise ConfigError(f"python: {path!r} is not a function. Write it as module:function.")
    return function  # type: ignore[no-any-return]
