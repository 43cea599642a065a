"""Applying a backend's RFC 6902 patches, with which a few bytes could make a value of any size or depth."""

from typing import Any

import jsonpatch
import jsonpointer
import msgspec

from runwire.model import jsontext, sizes
from runwire.model.errors import RunFailure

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
                copied = jsonpointer.resolve_pointer(value, source, None)
                self._copied += _size_at(path, copied)
                if self._copied > MAX_COPIED and sizes.is_limited():
                    message = f"The backend's patches copy more than {MAX_COPIED >> 20} MiB in one run."
                    raise RunFailure("upstream_too_large", message)
                if isinstance(copied, dict | list):  # the library's own copying is slow
                    step = {"op": "add", "path": path, "value": copied}
            case {"op": "move", "from": str(source), "path": str(path)} if path.count("/") > source.count("/"):
                _size_at(path, jsonpointer.resolve_pointer(value, source, None))
            case {"op": "add" | "replace", "path": str(path), "value": dict() | list() as added}:
                _size_at(path, added)
        return jsonpatch.apply_patch(value, [jsontext.copy(step)], in_place=True)


def _size_at(path: str, value: Any) -> int:
    try:
        return len(jsontext.storable(value, max(0, jsontext.MAX_DEPTH - path.count("/"))))
    except msgspec.DecodeError as error:
        raise RunFailure("invalid_output", f"The backend's output cannot be stored: {error}.") from None
