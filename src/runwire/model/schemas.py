"""Checking a value against a JSON Schema that a client or a backend wrote.

Such a schema must not stall the server: no `$ref` is fetched, patterns run in linear time, and the work is counted.
"""

import json
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cache, lru_cache
from itertools import islice
from time import monotonic, thread_time
from typing import Any

import msgspec
import re2
from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry

from runwire.model import jsontext

Keyword = Callable[[Any, Any, Any, Any], Iterator[ValidationError] | None]

_FREE_STEPS, _STEPS_A_BYTE, MOST_STEPS = 5000, 2, 100_000
MOST_SECONDS = 0.9  # of CPU, for work that the steps misjudge
_LONGEST_PATTERN = 10_000
_MOST_MATCHING = 50_000_000  # a pattern's instructions times a text's characters: a match cannot be interrupted
_LONGEST_CACHED = 64 << 10
_SMALL = 64  # comparisons of plain values, or characters of an error, that cost about as much as a step
_LONGEST_FAULT = 300

_steps: ContextVar[int] = ContextVar("steps")  # that are left
_deadline: ContextVar[tuple[float, float]] = ContextVar("deadline")  # by the clock, which is cheap to read, and by CPU
_QUIET = re2.Options()
_QUIET.log_errors = False
_QUIET.max_mem = 2 << 20  # for each of the patterns that the library keeps


class _TooCostly(Exception):
    pass


def fault(value: Any, schema: dict[str, Any]) -> str | None:
    """What is wrong with the value, if anything. A schema that cannot be applied is not the value's fault."""
    _steps.set(min(MOST_STEPS, _FREE_STEPS + _STEPS_A_BYTE * len(jsontext.storable(value))))
    _deadline.set((monotonic() + MOST_SECONDS, thread_time() + MOST_SECONDS))
    try:
        text = jsontext.dumps(schema)
        validator = _validator(text) if len(text) > _LONGEST_CACHED else _cached_validator(text)
        error = best_match(islice(validator.iter_errors(value), 20))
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


def _validator(text: str) -> Any:
    draft = validators.validator_for(json.loads(text), default=Draft202012Validator)
    # A part that names its draft would be handed to the library's own validator, which has none of these guards.
    schema = json.loads(
        text, object_hook=lambda part: {k: v for k, v in part.items() if k != "$schema" or type(v) is not str}
    )
    return _guarded(draft, '"patternProperties"' in text)(schema, registry=Registry())


_cached_validator = lru_cache(64)(_validator)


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
    guarded = validators.extend(draft, {name: _counted(name, check) for name, check in keywords.items()})
    evolve = guarded.evolve

    def enter(validator: Any, **changes: Any) -> Any:
        """A part takes time even if it has no keyword that is known."""
        if isinstance(part := changes.get("schema"), dict):
            _spend(len(part) // 16)
        return evolve(validator, **changes)

    guarded.evolve = enter
    return guarded


def _counted(name: str, check: Keyword) -> Keyword:
    searches_lists = name.startswith("unevaluated")  # for each item, in a list of all
    enters_each = name.endswith("Of")

    def counted(validator: Any, rule: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
        _spend(1 + (len(rule) // (2 if enters_each else 16) if isinstance(rule, dict | list) and name != "enum" else 0))
        if searches_lists and isinstance(value, dict | list):
            _spend((len(value) // _SMALL) ** 2 * 8)
        for error in check(validator, rule, value, schema) or ():
            _spend(1 + len(error.message) // _SMALL)
            yield error

    return counted


def _spend(steps: int) -> None:
    _steps.set(left := _steps.get() - steps)
    by_clock, by_cpu = _deadline.get()
    if left < 0 or (monotonic() > by_clock and thread_time() > by_cpu):
        raise _TooCostly


def _matches(pattern: str, text: str) -> bool | None:
    """None for a pattern that cannot run in linear time, such as one that looks ahead, or that could take long."""
    _spend(1 + (len(pattern) + len(text)) // _SMALL)
    try:
        compiled = re2.compile(pattern, _QUIET) if len(pattern) <= _LONGEST_PATTERN else None
    except re2.error:
        return None
    if compiled is None or compiled.programsize * len(text) > _MOST_MATCHING:
        return None
    return compiled.search(text) is not None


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
