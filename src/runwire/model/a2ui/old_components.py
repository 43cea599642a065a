"""One component of version 0.8, in the words of 0.9."""

import re
from collections.abc import Callable
from typing import Any

from runwire.model.a2ui import basic
from runwire.model.a2ui.base import Json, invalid, named
from runwire.model.a2ui.schema import fault

_LAYOUT = {"distribution": "justify", "alignment": "align"}
_RENAMED = {
    "Text": {"usageHint": "variant"},
    "Image": {"usageHint": "variant", "altText": "description"},
    "Row": _LAYOUT,
    "Column": _LAYOUT,
    "List": _LAYOUT,
    "Tabs": {"tabItems": "tabs"},
    "Modal": {"entryPointChild": "trigger", "contentChild": "content"},
    "TextField": {"text": "value", "textFieldType": "variant", "type": "variant"},
    "ChoicePicker": {"selections": "value", "variant": "displayStyle", "description": "label"},
    "Slider": {"minValue": "min", "maxValue": "max"},
}
# What 0.9 requires and a 0.8 renderer did without.
_DEFAULTS: dict[str, Json] = {
    "Row": {"children": []},
    "Column": {"children": []},
    "List": {"children": []},
    "TextField": {"label": ""},
    "CheckBox": {"label": "", "value": False},
    "ChoicePicker": {"value": []},
    "Slider": {"max": 100},
    "DateTimeInput": {"value": ""},
}
_LITERALS = ("literalString", "literalNumber", "literalBoolean", "literalArray", "literal")


def slashed(path: str) -> str:
    """Version 0.8 also takes `a.b[0]`."""
    return path if path == "." else re.sub(r"\[(\d+)\]|\.", lambda found: f"/{found[1] or ''}", path)


def convert(sent: Json, *, in_template: bool = False) -> Json:
    """A 0.8 renderer ignores a property or a choice that it does not know. A 0.9 one throws, so those are left out."""
    wrapped = sent["component"]
    if len(wrapped) != 1 or not isinstance(next(iter(wrapped.values())), dict):
        raise invalid(f"the component {named(sent['id'])} must have one type, with its properties")
    [(name, old)] = wrapped.items()
    name = "ChoicePicker" if name == "MultipleChoice" else name
    renamed = _RENAMED.get(name, {})
    new = {renamed.get(key, key): _value(value, in_template) for key, value in old.items() if value is not None}
    if isinstance(action := new.get("action"), dict) and "name" in action:
        new["action"] = {"event": {"name": action["name"], "context": _context(action.get("context"))}}
    if sent.get("weight") is not None:
        new["weight"] = sent["weight"]
    if schema := basic.COMPONENTS.get(name):
        new = {
            key: value
            for key, value in (_DEFAULTS.get(name, {}) | new | _reworded(name, new)).items()
            if key in schema["required"] or not fault({key: value}, schema | {"required": ()}, {})
        }
    head = {"id": sent["id"], "component": name}
    return head | new | head


def with_children(component: Json, change: Callable[[str], str]) -> Json:
    """A 0.9 component, with the id of each of its children passed through a function."""

    def visit(value: Any) -> Any:
        if isinstance(value, dict):
            keys = ("child", "children", "componentId", "tabs", "trigger", "content")
            return {key: visit(item) if key in keys else item for key, item in value.items()}
        if isinstance(value, list):
            return [visit(item) for item in value]
        return change(value) if isinstance(value, str) else value

    changed: Json = visit(component)
    return changed


def _reworded(name: str, new: Json) -> Json:
    if name == "Button" and new.get("primary"):
        return {"variant": "primary"}
    if name == "Image" and new.get("fit") == "scale-down":
        return {"fit": "scaleDown"}
    if name == "ChoicePicker":
        return {"variant": "mutuallyExclusive" if new.get("maxAllowedSelections") == 1 else "multipleSelection"}
    if name == "Icon" and isinstance(new.get("name"), str):
        icon = re.sub(r"[_-](.)", lambda found: found[1].upper(), new["name"])
        return {"name": icon if icon in basic.ICONS["enum"] else {"svgPath": ""}}
    return {}


def _context(pairs: Any) -> Any:
    if not isinstance(pairs, list):
        return pairs or {}
    whole = [pair for pair in pairs if isinstance(pair, dict) and pair.get("value") not in (None, {})]
    return {str(pair.get("key")): pair["value"] for pair in whole}


def _value(value: Any, in_template: bool) -> Any:
    if isinstance(value, list):
        return [_value(item, in_template) for item in value]
    if not isinstance(value, dict):
        return value
    if isinstance(path := value.get("path"), str) and path:
        # Below a template, every path of 0.8 is the item's own, even one that starts with a slash.
        return {"path": slashed(re.sub(r"^\.?/(item/)?", "", path) if in_template else path)}
    if isinstance(template := value.get("template"), dict):
        return {"componentId": template.get("componentId"), "path": slashed(str(template.get("dataBinding", "")))}
    for key in ("explicitList", *_LITERALS):
        if value.get(key) is not None:
            return value[key]
    return {key: _value(item, in_template) for key, item in value.items()}
