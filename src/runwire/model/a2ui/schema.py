"""The part of JSON Schema that renderers enforce, and A2UI's common types in it. Nothing is ever fetched."""

from collections.abc import Iterator
from typing import Any

import jsonpointer

from runwire.model.a2ui.base import Json, named

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "number": (int, float),
    "integer": (int,),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}
_NAMES = {types[-1]: name for name, types in _TYPES.items()}


def record(required: str = "", /, **properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": required.split()}


def closed(required: str = "", /, **properties: Json) -> Json:
    return record(required, **properties) | {"additionalProperties": False}


def list_of(item: Json) -> Json:
    return {"type": "array", "items": item}


def either(*choices: Json) -> Json:
    return {"anyOf": list(choices)}


def one_of(words: str) -> Json:
    return {"enum": words.split()}


STRING, NUMBER, BOOLEAN, OBJECT = ({"type": name} for name in ("string", "number", "boolean", "object"))
_BINDING = record("path", path=STRING)
_CALL = record("call args", call=STRING, args=OBJECT, returnType=one_of("string number boolean array object any void"))
TEXT, AMOUNT, FLAG, TEXTS = (either(plain, _BINDING, _CALL) for plain in (STRING, NUMBER, BOOLEAN, list_of(STRING)))
_VALUE = either(STRING, NUMBER, BOOLEAN, list_of({}), _BINDING, _CALL)
_EVENT = record("name", name=STRING, context=OBJECT | {"additionalProperties": _VALUE})
_CHECK = record("condition message", condition=FLAG, message=STRING)
ACTION = either(record("event", event=_EVENT), record("functionCall", functionCall=_CALL))
CHILDREN = either(list_of(STRING), record("componentId path", componentId=STRING, path=STRING))
ACCESSIBILITY = record(label=TEXT, description=TEXT)
CHECKS = {"checks": list_of(_CHECK), "isValid": BOOLEAN, "validationErrors": list_of(STRING)}

_COMMON = {
    "AccessibilityAttributes": ACCESSIBILITY,
    "Action": ACTION,
    "Checkable": record(**CHECKS),
    "CheckRule": _CHECK,
    "ChildList": CHILDREN,
    "ComponentCommon": record(accessibility=ACCESSIBILITY),
    "ComponentId": STRING,
    "DataBinding": _BINDING,
    "DynamicBoolean": FLAG,
    "DynamicNumber": AMOUNT,
    "DynamicString": TEXT,
    "DynamicStringList": TEXTS,
    "DynamicValue": _VALUE,
    "FunctionCall": _CALL,
}


def parts_of(schema: Any, document: Json, seen: frozenset[str] = frozenset()) -> Iterator[tuple[Json, frozenset[str]]]:
    """A schema and all that it includes, each with the references that led to it. An unknown one includes nothing."""
    if not isinstance(schema, dict):
        return
    yield schema, seen
    if (ref := schema.get("$ref")) and ref not in seen:
        local = jsonpointer.resolve_pointer(document, ref[1:], None) if ref.startswith("#/") else None
        yield from parts_of(local or _COMMON.get(ref.rpartition("/")[2]), document, seen | {ref})
    for part in schema.get("allOf", ()):
        yield from parts_of(part, document, seen)


def fault(value: Any, schema: Any, document: Json, at: str = "", seen: frozenset[str] = frozenset()) -> str | None:
    """The first way in which a value does not fit, if there is one."""
    if isinstance(schema, dict) and "$ref" not in schema and "allOf" not in schema:  # as most are
        return _own_fault(value, schema, document, at, seen) if schema else None
    for part, followed in parts_of(schema, document, seen):
        if found := _own_fault(value, part, document, at, followed):
            return found
    return None


def _own_fault(value: Any, schema: Json, document: Json, at: str, seen: frozenset[str]) -> str | None:
    if (kind := schema.get("type")) and kind != _NAMES.get(type(value)):
        kinds = [kind] if isinstance(kind, str) else kind
        actual = int if isinstance(value, float) and value.is_integer() else type(value)
        if not any(actual in _TYPES.get(name, (actual,)) for name in kinds):
            return f"{named(at)} must be of type {' or '.join(kinds)}"
    allowed = [schema["const"]] if "const" in schema else schema.get("enum")
    if allowed and value not in allowed:
        return f"{named(at)} must be one of {', '.join(map(str, allowed))}"
    choices = schema.get("anyOf") or schema.get("oneOf")
    if choices and all(fault(value, choice, document, at, seen) for choice in choices):
        return f"{named(at)} has none of the forms that it may take"
    if isinstance(value, list):
        if len(value) < schema.get("minItems", 0):
            return f"{named(at)} has too few items"
        faults = (fault(item, schema.get("items"), document, f"{at}[{n}]") for n, item in enumerate(value))
        return next(filter(None, faults), None)
    return _object_fault(value, schema, document, f"{at}." if at else "") if isinstance(value, dict) else None


def _object_fault(value: Json, schema: Json, document: Json, prefix: str) -> str | None:
    for name, item in value.items():
        wanted = schema.get("properties", {}).get(name, schema.get("additionalProperties"))
        if wanted is False:
            return f"there is no property {named(prefix + name)}"
        if found := fault(item, wanted, document, prefix + name):
            return found
    return next(
        (f"{named(prefix + name)} is missing" for name in schema.get("required", ()) if name not in value), None
    )
