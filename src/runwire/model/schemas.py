"""Checking a value against a JSON Schema that a client or a backend wrote.

Such a schema must not stall the server: no `$ref` is fetched, patterns run in linear time, and the work is counted.
"""

import json
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cache, lru_cache
from itertools import islice
from typing import Any

import msgspec
import re2
from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry

from runwire.model import jsontext

Keyword = Callable[[Any, Any, Any, Any], Iterator[ValidationError] | None]

_FREE_STEPS, _STEPS_A_BYTE, _MOST_STEPS = 5000, 2, 200_000
_SMALL = 64  # comparisons of plain values, or characters of an error, that cost about as much as a step
_LONGEST_FAULT = 300

_steps: ContextVar[int] = ContextVar("steps")  # that are left
_QUIET = re2.Options()
_QUIET.log_errors = False


class _TooCostly(Exception):
    pass


def fault(value: Any, schema: dict[str, Any]) -> str | None:
    """What is wrong with the value, if anything. A schema that cannot be applied is not the value's fault."""
    _steps.set(min(_MOST_STEPS, _FREE_STEPS + _STEPS_A_BYTE * len(jsontext.storable(value))))
    try:
        error = best_match(islice(_validator(jsontext.dumps(schema)).iter_errors(value), 20))
    except _TooCostly:
        return "the schema takes too much work to check"
    except Exception:  # each kind of broken schema fails in its own way
        return None
    if error is None:
        return None
    said = error.message
    if len(said) > _LONGEST_FAULT:  # it begins with the value, and ends with the rule
        said = f"{said[: _LONGEST_FAULT // 2]}...{said[-_LONGEST_FAULT // 2 :]}"
    return f"at {error.json_path}, {said}" if error.absolute_path else said


@lru_cache(64)
def _validator(text: str) -> Any:
    draft = validators.validator_for(json.loads(text), default=Draft202012Validator)
    # A part that names its draft would be handed to the library's own validator, which has none of these guards.
    schema = json.loads(
        text, object_hook=lambda part: {k: v for k, v in part.items() if k != "$schema" or type(v) is not str}
    )
    return _guarded(draft, '"patternProperties"' in text)(schema, registry=Registry())


@cache
def _guarded(draft: Any, names_patterns: bool) -> Any:
    def additional(validator: Any, allowed: Any, value: Any, schema: Any) -> Any:
        if isinstance(value, dict) and (patterns := schema.get("patternProperties")):
            value = {key: item for key, item in value.items() if all(_matches(p, key) is False for p in patterns)}
            schema = {"properties": schema.get("properties", {})}
        return draft.VALIDATORS["additionalProperties"](validator, allowed, value, schema)

    own = {"pattern": _pattern, "patternProperties": _by_pattern, "uniqueItems": _unique, "enum": _enum}
    keywords = draft.VALIDATORS | own | {"additionalProperties": additional}
    if names_patterns:  # the library would run them itself for this one
        keywords["unevaluatedProperties"] = lambda *_: None
    return validators.extend(draft, {name: _counted(check) for name, check in keywords.items()})


def _counted(check: Keyword) -> Keyword:
    def counted(validator: Any, rule: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
        _spend(1 + (len(rule) // 16 if isinstance(rule, dict) else 0))
        for error in check(validator, rule, value, schema) or ():
            _spend(1 + len(error.message) // _SMALL)
            yield error

    return counted


def _spend(steps: int) -> None:
    _steps.set(left := _steps.get() - steps)
    if left < 0:
        raise _TooCostly


def _matches(pattern: str, text: str) -> bool | None:
    """None for a pattern that cannot run in linear time, such as one that looks ahead."""
    _spend(1 + (len(pattern) + len(text)) // _SMALL)
    try:
        return re2.search(pattern, text, _QUIET) is not None
    except re2.error:
        return None


def _pattern(_: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and _matches(pattern, value) is False:
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _by_pattern(validator: Any, patterns: dict[str, Any], value: Any, _: Any) -> Iterator[ValidationError]:
    for key, item in value.items() if isinstance(value, dict) else ():
        for pattern, part in patterns.items():
            if _matches(pattern, key):
                yield from validator.descend(item, part, path=key, schema_path=pattern)


def _enum(validator: Any, allowed: list[Any], value: Any, schema: Any) -> Iterator[ValidationError]:
    _spend(len(allowed) // _SMALL)
    if not (isinstance(value, str) and value in allowed):
        _spend(len(allowed) // 8)
        yield from Draft202012Validator.VALIDATORS["enum"](validator, allowed, value, schema)


def _unique(_: Any, wanted: bool, value: Any, schema: Any) -> Iterator[ValidationError]:
    """The library compares every pair of objects."""
    items = value if wanted and isinstance(value, list) else []
    _spend(len(items) // 2)
    if len({msgspec.json.encode(item, order="sorted") for item in items}) < len(items):
        yield ValidationError("its items are not all different")
