"""A remote backend's section of the configuration."""

import difflib
import os
from collections.abc import Iterable
from pkgutil import resolve_name
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from runwire.dialects.order import Numbering
from runwire.policy import credentials

T = TypeVar("T", bound=Struct)

Seconds = Annotated[float, Meta(gt=0, le=86400)]
TransportName = Literal["sse", "ndjson", "json", "websocket", "graphql", "push"]


class ConfigError(Exception):
    """A mistake in the configuration. The message names the key and the fix."""


class Sampling(Struct):
    temperature: Annotated[float, Meta(ge=0)] = 1
    top_p: Annotated[float, Meta(ge=0, le=1)] = 1
    max_tokens: Annotated[int, Meta(ge=1)] = 1
    stop: list[str] = []
    seed: int = 0
    presence_penalty: Annotated[float, Meta(ge=-2, le=2)] = 0
    frequency_penalty: Annotated[float, Meta(ge=-2, le=2)] = 0


class BackendSettings(Struct, forbid_unknown_fields=True):
    dialect: str
    url: str
    model: str | None = None
    api_key_env: str | None = None
    api_key_header: str | None = None  # send the bare key in this header, rather than as the dialect does
    headers: dict[str, str] = {}  # templates
    body: dict[str, Any] = {}  # templates
    hook: Any = None  # an async function, or its import path
    params: dict[str, Any] = {}
    omit: list[str] = []  # fields to leave out of the request, for a server that refuses them
    options: dict[str, Any] = {}  # the dialect's own
    region: str | None = None
    transport: TransportName | None = None
    query: str | None = None  # the GraphQL subscription
    public_url: str | None = None  # where a backend that pushes reaches runwire
    numbering: Numbering | None = None
    number_field: str | None = None
    first_number: Annotated[int, Meta(ge=0)] | None = None
    resume: bool = False  # the same request with `Last-Event-ID` continues a stream rather than starting another
    resume_url: str | None = None  # or a GET of this template does
    retry_for: Annotated[float, Meta(ge=0, le=86400)] = 10
    connect_timeout: Seconds = 10
    first_byte_timeout: Seconds = 300
    idle_timeout: Seconds = 120
    tool_timeout: Seconds = 3600
    gap_timeout: Seconds = 5
    record: Annotated[str, Meta(min_length=1)] | None = None  # a folder for its raw responses

    @property
    def resumes(self) -> bool:
        return bool(self.resume or self.resume_url)

    def api_key(self) -> str | None:
        return None if self.api_key_env is None else secret(self.api_key_env, "api_key_env")


def secret(variable: str, key: str) -> str:
    if value := os.environ.get(variable, "").strip():
        credentials.configure([value])
        return value
    # The name is not repeated unless it looks like one: people paste the secret itself there.
    name = variable if variable.isidentifier() and variable.isupper() else "that"
    raise ConfigError(f"{key} must name an environment variable that is set, and {name} is not.")


def read(table: Any, kind: type[T], where: str = "") -> T:
    """A table as settings. A mistake is reported with its key, and an unknown key with the nearest valid one."""
    _check_keys(table, msgspec.inspect.type_info(kind), where)
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        problem, _, key = str(error).partition(" - at `$.")
        problem = problem.replace("Object missing required field", "it needs the key").replace("`object`", "a table")
        place = _join(where, key.rstrip("`"))
        raise ConfigError(f"{place}{': ' if place else ''}{problem.replace(' | null', '').rstrip('.')}.") from None


def nearest(word: str, valid: Iterable[str]) -> str:
    names = list(valid)
    close = difflib.get_close_matches(word.lower(), names, n=1, cutoff=0)
    return f"The nearest is {close[0]!r}; the choices are {', '.join(names)}." if close else "It takes none."


def imported(path: str) -> Any:
    try:
        return resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(f"{path!r} cannot be imported ({error}). Write it as module:object.") from None


def _check_keys(value: Any, kind: msgspec.inspect.Type, where: str) -> None:
    match kind, value:
        case msgspec.inspect.StructType(forbid_unknown_fields=True, tag_field=tag_field, tag=tag), dict():
            fields = {field.encode_name: field.type for field in kind.fields}
            if tag_field:
                if value.get(tag_field) != tag:  # it is another member of a union
                    return
                fields[tag_field] = msgspec.inspect.AnyType()
            for key, item in value.items():
                if key not in fields:
                    raise ConfigError(f"{_join(where, key)}: there is no such key. {nearest(key, fields)}")
                _check_keys(item, fields[key], _join(where, key))
        case msgspec.inspect.ListType(item_type=item_type), list():
            for n, item in enumerate(value):
                _check_keys(item, item_type, f"{where}[{n}]")
        case msgspec.inspect.UnionType(types=types), _:
            for member in types:
                _check_keys(value, member, where)


def _join(where: str, key: str) -> str:
    return ".".join(filter(None, [where, key]))
