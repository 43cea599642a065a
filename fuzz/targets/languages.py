"""The small languages: JSON from outside, templates, mappings and their paths, selectors, queries and schemas."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
from jsonschema import Draft202012Validator
from referencing import Registry
from starlette.requests import Request

from fuzz.decoding import check_response, tests_of
from fuzz.inputs import choose, labelled
from runwire.backends.settings import ConfigError, read
from runwire.dialects import registry
from runwire.dialects.mapped.options import Mapping
from runwire.model import jsontext, schemas, template
from runwire.model.errors import Problem
from runwire.model.selector import Selector
from runwire.server.http import read_query
from runwire.server.native import EventsQuery
from runwire.server.threads import ListQuery

MAPPED = registry.load("mapped")


def _value(body: bytes) -> Any:
    with suppress(msgspec.DecodeError):
        return jsontext.parse_storable(body, jsontext.ANY)


def _json(body: bytes) -> None:
    value = _value(body)
    assert jsontext.same(jsontext.ANY.decode(jsontext.storable(value)), value)


def _template(body: bytes) -> None:
    form, asked = _value(body), []
    template.render(form, lambda name: asked.append(name) or "{{inner}}")
    assert asked == list(template.names_in(form))


def _mapping(body: bytes) -> None:
    """A mapping, and then a stream."""
    first, _, stream = body.partition(b"\n")
    options = _value(first)
    try:
        read(options, Mapping, "options")
    except ConfigError:
        return
    check_response(MAPPED, options, stream)


def _query(body: bytes) -> None:
    request = Request({"type": "http", "query_string": body})
    with suppress(Problem):
        read_query(request, ListQuery)
    with suppress(Problem):
        selector = read_query(request, EventsQuery).selector()
        assert all(map(selector.has_place, selector.namespaces))
        assert selector == Selector.parse(
            ",".join(selector.channels or ()),
            ",".join("/".join(["", *path, ""]) for path in selector.namespaces),
            selector.depth,
            selector.outline,
        )


def _schema(body: bytes) -> None:
    """A schema, and then a value. Where the library is safe by itself, its verdict must stand."""
    first, _, second = body.partition(b"\n")
    schema, value = _value(first), _value(second)
    if not isinstance(schema, dict):
        return
    fault = schemas.fault(value, schema)
    text = json.dumps(schema)
    if not any(word in text for word in ("$", "attern", "unevaluated")) and "too much work" not in (fault or ""):
        try:
            Draft202012Validator.check_schema(schema)
            errors = list(Draft202012Validator(schema, registry=Registry()).iter_errors(value))
        except Exception:
            return
        assert bool(errors) == bool(fault)


LANGUAGES: dict[str, Callable[[bytes], None]] = {
    "json": _json,
    "template": _template,
    "mapping": _mapping,
    "query": _query,
    "schema": _schema,
}


def check(data: bytes) -> None:
    language, body = choose(data, LANGUAGES)
    language(body)


def seeds() -> Iterator[bytes]:
    def lines(*values: Any) -> bytes:
        return b"".join(json.dumps(value).encode() + b"\n" for value in values)

    yield labelled("json", lines({"a": ["\ud83c", 1e5, -0.0, None, 2**70], "\udf89": {"b": "é"}}))
    yield labelled("template", lines({"a": "{{x}}", "b": ["{{ y.0 }} and {{{z}}}", 1]}))
    mapped = tests_of("mapped")
    paths = [{"each": "items", "when": {"$.kind": ["a"]}, "has": "b.-1", "text": "{{b.0}} {{$event}} {{$data}}"}]
    event = b'data: {"kind":"a","items":[{"b":[1]}],"all":"ab","id":"i","tool":"t","d":"{","of":"i","out":1,"n":0}\n\n'
    for options in (*(b["options"] for b in mapped.BACKENDS.values()), {"rules": mapped.SO_FAR + mapped.TOOLS + paths}):
        yield labelled("mapping", lines(options) + event + mapped.RICH)
    yield labelled("query", b"channels=messages,custom:*&namespaces=a/b:c,d&depth=1&after=2&follow=run&outline=true")
    yield labelled("query", b"limit=5&metadata.a=b&metadata.c=d&agent=x&cursor=abc")
    number = {"type": "number", "minimum": 0, "multipleOf": 0.5, "enum": [1, "a", [True]], "const": 1}
    items = {"type": "array", "items": number, "uniqueItems": True, "contains": {"not": {}}, "prefixItems": [True]}
    table = {"properties": {"a": items}, "required": ["a"], "additionalProperties": False, "propertyNames": {}}
    patterns = {"patternProperties": {"^a+$": {"pattern": "(a+)+$"}}, "unevaluatedProperties": False}
    either = {"anyOf": [table, number], "oneOf": [items, {}], "allOf": [{}], "if": table, "then": {}, "else": False}
    again = {"$defs": {"a": {"anyOf": [{"$ref": "#"}, {"$ref": "#/$defs/a"}]}}, "items": {"$ref": "#/$defs/a"}}
    old = {"$schema": "http://json-schema.org/draft-07/schema#", "dependencies": {"a": ["b"]}, "items": [number]}
    for schema in (number, items, table, table | patterns, either, again, old, {"unevaluatedItems": False}):
        for value in ({"a": [1, 2, 1.5], "aa": "aab"}, [1, [2], {"b": None}], 1):
            yield labelled("schema", lines(schema, value))
