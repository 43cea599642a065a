"""Getting a question's answer from a person, field by field."""

import json
import re
from collections.abc import Awaitable, Callable
from typing import Any

from jsonpointer import resolve_pointer
from msgspec import UNSET
from rich.text import Text

from runwire.cli.chat.menu import Menu, NotOffered
from runwire.cli.chat.screen import styled
from runwire.model import jsontext
from runwire.model.cells import spelled_out
from runwire.model.request import fault_in
from runwire.model.view import Interrupt, ToolCall

Schema = dict[str, Any]

_WORDS = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}
_HINTS = {"boolean": "y/n", "integer": "a whole number", "number": "a number", "array": "with commas", "object": "JSON"}
_REMARKS = {"title", "description", "default", "examples"}  # keywords that ask nothing of a value
_LOCAL = re.compile(r"#(/([^~]|~[01])*)?")
_DEEPEST = 4  # objects, after which one is asked for as JSON: a schema may hold itself


def introduction(question: Interrupt, call: ToolCall | None) -> list[Text]:
    """What is to be approved is shown whole."""
    asker = "".join(f"{step.partition(':')[0]}: " for step in question.namespace)
    words = question.message or (f"Run {call.name}?" if call else "The agent needs an answer.")
    heading = f"? {asker}{words}"
    lines = [styled(spelled_out(heading) if question.kind == "approval" else heading, "bold yellow")]
    details = [f"{call.name} {_pretty(call.arguments)}"] if call and not _is_blind(question, call) else []
    details += [] if question.data is None else [_pretty(question.data)]
    lines += [styled(f"  {spelled_out(line)}") for detail in details for line in detail.split("\n")]
    if _is_blind(question, call):
        lines.append(Text("  The call that this is about cannot be shown.", "red"))
    return lines


def _is_blind(question: Interrupt, call: ToolCall | None) -> bool:
    return question.tool_call_id is not None and (call is None or call.arguments is None)


class Form:
    def __init__(
        self, question: Interrupt, read: Callable[[str, str], Awaitable[str]], say: Callable[[Text], None]
    ) -> None:
        """`read` takes a prompt, and the text to begin with."""
        self._question, self._read, self._say = question, read, say
        self._root = question.schema or {}
        self._has_asked = False

    def introduce(self, call: ToolCall | None) -> None:
        for line in introduction(self._question, call):
            self._say(line)

    async def fill(self, call: ToolCall | None) -> Any:
        if self._question.kind != "approval":
            value = await self._value("", self._root, True, 0)
            if not self._has_asked:  # there was nothing to choose, but the answer is still a person's to give
                await self._read(f"Press Enter to send {spelled_out(jsontext.dumps(value))}: ", "")
            return value
        answer, schema = await self._approval(call), self._resolved(self._root)
        for name in (name for name in _list(schema, "required") if isinstance(name, str) and name not in answer):
            answer[name] = await self._value(name, _fields(schema).get(name), True, 1)
        return answer

    async def _approval(self, call: ToolCall | None) -> dict[str, Any]:
        may_approve = not _is_blind(self._question, call)
        may_edit = may_approve and self._question.editable and call is not None
        while True:
            said = await self._read(f"Approve? {'[y]es, ' * may_approve}[n]o and why{', [e]dit' * may_edit}: ", "")
            word, _, rest = said.strip().partition(" ")
            word, rest = word.lower().rstrip(",:"), rest.strip()
            if _WORDS.get(word) is False:
                return {"approved": False} | ({"reason": rest} if rest else {})
            if may_approve and _WORDS.get(word) and not rest:  # "yes, but" is no yes
                return {"approved": True}
            if may_edit and call and word in ("e", "edit"):
                edited = _parsed(await self._read("Arguments: ", spelled_out(jsontext.dumps(call.arguments))))
                if isinstance(edited, dict):
                    return {"approved": True, "arguments": edited}
                self._say(Text("The arguments must be a JSON object.", "red"))
            else:
                self._say(Text("Answer y or n." if may_approve else "Answer n, or /skip.", "red"))

    async def _value(self, path: str, given: Any, is_required: bool, depth: int) -> Any:
        """UNSET for an optional one that is left empty."""
        schema = self._resolved(given)
        if is_required and "const" in schema:
            return schema["const"]
        if _fields(schema) and depth < _DEEPEST:
            if is_required or await self._value(f"Give {path}?", {"type": "boolean"}, False, depth) is True:
                return await self._object(path, schema, depth)
            return UNSET
        if isinstance(about := schema.get("description"), str):
            self._say(styled(about, "dim"))
        menu = _menu(schema) or _menu(self._resolved(schema.get("items")))
        for line in menu.lines():
            self._say(styled(f"  {line}"))
        default = schema.get("default", UNSET)
        hints = [self._hint(schema), None if is_required or default is not UNSET else "optional"]
        hints += [] if default is UNSET else [f"default {menu.label_of(default) or 'none'}"]
        hint = f" ({', '.join(filter(None, hints))})" if any(hints) else ""
        self._has_asked = True
        while True:
            if said := (await self._read(f"{path or schema.get('title') or 'Answer'}{hint}: ", "")).strip():
                try:
                    if not (fault := fault_in(value := self._typed(said, schema), self._alone(given))):
                        return value
                except NotOffered:
                    fault = "that is not one of the choices"
            elif default is not UNSET or not is_required:
                return default if is_required or default is not None else UNSET
            else:
                fault = "an answer is needed"
            self._say(styled(f"That does not fit: {fault}.", "red"))

    async def _object(self, path: str, schema: Schema, depth: int) -> dict[str, Any]:
        answer = {}
        for name, field in _fields(schema).items():
            label = field.get("title", name) if isinstance(field, dict) else name
            value = await self._value(f"{path} {label}".strip(), field, name in _list(schema, "required"), depth + 1)
            if value is not UNSET:
                answer[name] = value
        return answer

    def _hint(self, schema: Schema) -> str | None:
        if _menu(schema):
            return None
        return "a JSON list" if self._is_nested(schema) else _HINTS.get(_type(schema))

    def _is_nested(self, schema: Schema) -> bool:
        """Whether its items have commas of their own."""
        item = self._resolved(schema.get("items"))
        return not _menu(item) and (bool(_fields(item)) or _type(item) in ("object", "array"))

    def _typed(self, said: str, schema: Schema) -> Any:
        """Raises `NotOffered`."""
        menu = _menu(schema)
        if (value := menu.picked(said)) is UNSET:
            menu.check(value := self._written(said, schema))
        return value

    def _written(self, said: str, schema: Schema) -> Any:
        kind = _type(schema)
        if kind == "boolean":
            return _WORDS.get(said.lower(), said)
        if kind == "array":
            return self._items(said, schema)
        if kind == "string" or not (schema.keys() - _REMARKS or said.startswith(("{", "["))):
            return said
        value, alone = _parsed(said), self._alone(schema)
        return said if fault_in(value, alone) and not fault_in(said, alone) else value

    def _items(self, said: str, schema: Schema) -> Any:
        item = self._resolved(schema.get("items"))
        if (whole := _menu(item).picked(said)) is not UNSET:  # a label may hold a comma
            return [whole]
        if not said.startswith("["):
            if self._is_nested(schema):
                return _parsed(f"[{said}]")
            return [self._typed(each.strip(), item) for each in said.split(",") if each.strip()]
        items = _parsed(said)
        for each in items if isinstance(items, list) else ():
            _menu(item).check(each)
        return items

    def _resolved(self, schema: Any) -> Schema:
        """Through a local `$ref`, and through the `anyOf` that only makes a value optional."""
        for _ in range(_DEEPEST):
            if not isinstance(schema, dict):
                return {}
            others = [each for each in _list(schema, "anyOf") if each != {"type": "null"}]
            if isinstance(ref := schema.get("$ref"), str) and _LOCAL.fullmatch(ref):
                key, inner = "$ref", resolve_pointer(self._root, ref[1:], None)
            elif len(others) == 1:
                key, inner = "anyOf", others[0]
            else:
                break
            schema = (inner if isinstance(inner, dict) else {}) | {k: v for k, v in schema.items() if k != key}
        return dict(schema)

    def _alone(self, part: Any) -> Schema:
        """A part of the schema that can be checked by itself."""
        shared = {key: self._root[key] for key in ("$schema", "$defs", "definitions") if key in self._root}
        return shared | (part if isinstance(part, dict) else {})


def _list(schema: Schema, key: str) -> list[Any]:
    return schema[key] if isinstance(schema.get(key), list) else []


def _fields(schema: Schema) -> dict[str, Any]:
    return schema["properties"] if isinstance(schema.get("properties"), dict) else {}


def _type(schema: Schema) -> str:
    return str(next((kind for kind in _list(schema, "type") or [schema.get("type")] if kind != "null"), ""))


def _menu(schema: Schema) -> Menu:
    if plain := _list(schema, "enum") or ([schema["const"]] if "const" in schema else []):
        return Menu([(None, value) for value in plain])
    options = (each for each in _list(schema, "oneOf") + _list(schema, "anyOf") if isinstance(each, dict))
    return Menu([(each.get("title"), each["const"]) for each in options if "const" in each])


def _parsed(said: str) -> Any:
    try:
        return jsontext.ANY.decode(said)
    except (ValueError, RecursionError):
        return said


def _pretty(value: Any) -> str:
    short = json.dumps(value, ensure_ascii=False)
    return short if len(short) <= 60 else json.dumps(value, ensure_ascii=False, indent=2)
