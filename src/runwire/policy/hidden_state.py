"""States and their patches without the parts that are hidden, and a client's state with those parts put back."""

from collections.abc import Collection
from typing import Any

import jsonpointer

from runwire.model import jsontext

Pointer = tuple[str, ...]
Pointers = Collection[Pointer]

_ANY = "*"
_ABSENT: Any = object()


def pointer_of(text: str) -> Pointer:
    """An index stands for every element, or an insertion would move a hidden one into view. Raises `ValueError`."""
    try:
        steps = _steps(text)
    except jsonpointer.JsonPointerException:
        steps = [""]
    if "" in steps:
        raise ValueError(f"{text!r} is not a JSON pointer, such as /account/balance.")
    return tuple(_ANY if step.isdecimal() or step == "-" else step for step in steps)


def shown(value: Any, pointers: Pointers) -> Any:
    """It shares with `value` the parts in which nothing is hidden."""
    if pointers and isinstance(value, dict):
        return {key: shown(item, rest) for key, item in value.items() if () not in (rest := _below(pointers, key))}
    if pointers and isinstance(value, list):
        return [] if () in (rest := _below(pointers, _ANY)) else [shown(item, rest) for item in value]
    return value


def shown_patch(patch: list[dict[str, Any]], pointers: Pointers) -> list[dict[str, Any]] | None:
    """None if it carries a value into or out of hiding, which no patch of the shown state can say."""
    kept = []
    for step in patch:
        target = _at(pointers, step["path"])
        if step["op"] in ("move", "copy"):
            source = _at(pointers, step["from"])
            if (source or target) and not (() in source and () in target):
                return None
        if step["op"] != "test" and () not in target:
            kept.append(step | {"value": shown(step["value"], target)} if "value" in step else step)
    return kept


def restored(sent: Any, actual: Any, pointers: Pointers) -> Any:
    """What a client sent, with the hidden parts as they are in `actual`: it can neither set nor erase them."""
    if not pointers:
        return sent
    if () in pointers:
        return actual
    if isinstance(sent, dict) and not _would_lose(actual, dict, pointers):
        old = actual if isinstance(actual, dict) else {}
        items = ((k, restored(sent.get(k, _ABSENT), old.get(k, _ABSENT), _below(pointers, k))) for k in sent | old)
        return {key: item for key, item in items if item is not _ABSENT}
    if isinstance(sent, list) and not _would_lose(actual, list, pointers):
        return _restored_elements(sent, actual if isinstance(actual, list) else [], _below(pointers, _ANY))
    if not _holds_any(actual, pointers):
        return sent
    return restored({}, actual, pointers) if sent is _ABSENT and isinstance(actual, dict) else actual


def cleared(state: Any, pointers: Pointers, kept: Pointers) -> Any:
    """Without what lies under `pointers`, unless it lies under `kept` too."""
    left = _cleared(state, pointers, kept)
    return {} if left is _ABSENT else left


def _cleared(value: Any, pointers: Pointers, kept: Pointers) -> Any:
    if not pointers or () in kept:
        return value
    if isinstance(value, dict):
        items = ((key, _cleared(item, _below(pointers, key), _below(kept, key))) for key, item in value.items())
        value = {key: item for key, item in items if item is not _ABSENT}
    elif isinstance(value, list):
        elements = (_cleared(item, _below(pointers, _ANY), _below(kept, _ANY)) for item in value)
        value = [item for item in elements if item is not _ABSENT]
    return _ABSENT if () in pointers and not (value and isinstance(value, dict | list)) else value


def _restored_elements(sent: list[Any], actual: list[Any], pointers: Pointers) -> list[Any]:
    """Elements that are as they were shown are found wherever they now stand. Others with no id are paired in order."""
    if () in pointers:
        return actual
    places: dict[tuple[bool, str], list[int]] = {}
    held, given = ([_identity(item, pointers) for item in items] for items in (actual, sent))
    for at, identity in reversed(list(enumerate(held))):
        places.setdefault(identity, []).append(at)
    found = [same.pop() if (same := places.get(identity)) else None for identity in given]
    left = iter(sorted({at for at, (has_id, _) in enumerate(held) if not has_id}.difference(found)))
    found = [
        next(left, None) if at is None and not has_id else at for at, (has_id, _) in zip(found, given, strict=True)
    ]
    olds = [_ABSENT if at is None else actual[at] for at in found]
    return [restored(item, old, pointers) for item, old in zip(sent, olds, strict=True)]


def _identity(element: Any, pointers: Pointers) -> tuple[bool, str]:
    """Whether it has an id, and that id or else all that is shown of it."""
    seen = shown(element, pointers)
    if isinstance(seen, dict) and seen.get("id") is not None:
        return True, jsontext.dumps(seen["id"])
    return False, jsontext.dumps(dict(sorted(seen.items())) if isinstance(seen, dict) else seen)


def _would_lose(actual: Any, kind: type, pointers: Pointers) -> bool:
    return not isinstance(actual, kind) and _holds_any(actual, pointers)


def _holds_any(value: Any, pointers: Pointers) -> bool:
    return bool(shown(value, pointers) != value)


def _steps(text: str) -> list[str]:
    return list(jsonpointer.JsonPointer(text).parts)


def _at(pointers: Pointers, path: str) -> Pointers:
    for step in _steps(path):
        pointers = _below(pointers, step)
    return pointers


def _below(pointers: Pointers, step: str) -> Pointers:
    """What is hidden of a member. The empty pointer means all of it."""
    return {pointer[1:] for pointer in pointers if not pointer or pointer[0] in (step, _ANY)}
