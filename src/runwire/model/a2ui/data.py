"""A surface's data model, changed as the official renderer changes it."""

import re
from typing import Any

from msgspec import UNSET

from runwire.model.a2ui.base import invalid, named

Path = tuple[str, ...]

_INDEX = re.compile(r"0|[1-9][0-9]*")
_FORBIDDEN = {"__proto__", "constructor", "prototype"}
_MAX_STEPS = 32
_MAX_GAP = 1000  # empty places that one update may leave in a list
MAX_GAPS = 100_000  # and that one run's may leave in all


def parse(pointer: str) -> Path:
    path = tuple(step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/") if step)
    if len(path) > _MAX_STEPS or _FORBIDDEN.intersection(path):
        raise invalid(f"the data path {named(pointer)} is not allowed")
    return path


def pointer_to(path: Path) -> str:
    return "/" + "/".join(step.replace("~", "~0").replace("/", "~1") for step in path)


def check(data: Any, path: Path) -> int:
    """Raise `RunFailure` unless `put` can follow the path. Returns how many empty places it would leave."""
    gaps = 0
    for n, step in enumerate(path):
        if data is None:
            data = _holder_of(step) if n else {}
        if isinstance(data, dict):
            data = data.get(step)
        elif isinstance(data, list) and _INDEX.fullmatch(step) and len(step) < 10 and int(step) <= len(data) + _MAX_GAP:
            gaps += max(0, int(step) - len(data))
            data = data[int(step)] if int(step) < len(data) else None
        else:
            raise invalid(f"the data has no place for {named(step)} in the path {named(pointer_to(path))}")
    return gaps


def put(data: Any, path: Path, value: Any) -> Any:
    """Change the data in place, and return it. `UNSET` removes a key, and empties a place in a list."""
    if not path:
        return {} if value is UNSET else value
    holder = data = {} if data is None else data
    for step, following in zip(path, (*path[1:], None), strict=True):
        key: Any = step
        if isinstance(holder, list):
            key = int(step)
            holder += [None] * (key + 1 - len(holder))
        else:
            holder.setdefault(key, None)
        if following is not None:
            if holder[key] is None:
                holder[key] = _holder_of(following)
            holder = holder[key]
        elif value is UNSET and isinstance(holder, dict):
            del holder[key]
        else:
            holder[key] = None if value is UNSET else value
    return data


def _holder_of(step: str) -> Any:
    return [] if _INDEX.fullmatch(step) else {}
