"""Applying a backend's RFC 6902 patches, with which a few bytes could make a value of any size or depth."""

from copy import copy
from typing import Any

import jsonpatch
import jsonpointer
import msgspec

from runwire.model import jsontext, sizes
from runwire.model.errors import RunFailure
from runwire.model.late import Late

MAX_COPIED = 1 << 20  # bytes, by all the `copy` steps of a run. Each can double the value
BAD_PATCH = (
    jsonpatch.JsonPatchException,
    jsonpointer.JsonPointerException,
    AttributeError,
    LookupError,
    TypeError,
    ValueError,
)


class Patcher:
    def __init__(self) -> None:
        self._copied = 0

    def apply(self, value: Any, step: Any) -> Any:
        """Changes the value in place, and returns it. Raises `RunFailure`, or one of `BAD_PATCH`."""
        match step:
            case {"op": "copy", "from": str(source), "path": str(path)}:
                self._copied += _size_at(path, jsonpointer.resolve_pointer(value, source, None))
                if self._copied > MAX_COPIED and sizes.is_limited():
                    message = f"The backend's patches copy more than {MAX_COPIED >> 20} MiB in one run."
                    raise RunFailure("upstream_too_large", message)
            case {"op": "move", "from": str(source), "path": str(path)} if path.count("/") > source.count("/"):
                _size_at(path, jsonpointer.resolve_pointer(value, source, None))
            case {"op": "add" | "replace", "path": str(path), "value": dict() | list() as added}:
                _size_at(path, added)
        return patched(value, step)


def patched(value: Any, step: Any) -> Any:
    """For a step that is trusted. It is copied, because its value becomes part of one that later steps change."""
    is_fixed = isinstance(step, dict) and isinstance(step.get("value"), str | Late)  # and may be long
    match step := step if is_fixed else jsontext.copy(step):
        case {"op": "replace", "path": "", "value": whole}:  # the library would copy it again, slowly
            return whole
        case {"op": "add" | "replace", "path": str(path), "value": dict() | list() as added} if path:  # and this too
            value = jsonpatch.apply_patch(value, [step | {"value": None}], in_place=True)
            holder, key = jsonpointer.JsonPointer(path).to_last(value)
            holder[-1 if key == "-" and isinstance(holder, list) else key] = added
            return value
    return jsonpatch.apply_patch(value, [step], in_place=True)


def patched_copy(value: Any, step: dict[str, Any]) -> Any:
    """Like `patched`, but it leaves `value` as it is, and shares with it all that is off the step's path."""
    if step["op"] == "move" and step["from"] != step["path"]:  # its removal may shift the path
        addition = {"op": "add", "path": step["path"], "value": jsonpointer.resolve_pointer(value, step["from"])}
        return patched_copy(patched_copy(value, {"op": "remove", "path": step["from"]}), addition)
    holder = root = copy(value)
    pointer = jsonpointer.JsonPointer(step["path"])
    for part in pointer.parts[:-1]:
        key = pointer.get_part(holder, part)
        holder[key] = copy(holder[key])
        holder = holder[key]
    return patched(root, step)


def _size_at(path: str, value: Any) -> int:
    try:
        return len(jsontext.storable(value, max(0, jsontext.MAX_DEPTH - path.count("/"))))
    except msgspec.DecodeError as error:
        raise RunFailure("invalid_output", f"The backend's output cannot be stored: {error}.") from None
