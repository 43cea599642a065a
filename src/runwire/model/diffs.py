"""What changed between two JSON values, as an RFC 6902 patch, in linear time.

jsonpatch's own visits every value in Python, and compares lists by place, so an insertion changes all that follows it.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

from jsonpointer import JsonPointer, escape

from runwire.model.jsontext import encode
from runwire.model.masking import Masking

Step = dict[str, Any]

_NEVER = float("inf")
_FEW_STEPS = 500  # beyond these, a list or an object is replaced whole if that is cheaper for its readers
_STEP_BYTES = 1000  # of JSON that take as long to copy as a step does to apply


def diff(old: Any, new: Any, path: str = "") -> list[Step]:
    """It shares values with `new`, and the path at which it puts one is that value's path in `new`."""
    if type(old) is type(new) and isinstance(new, dict | list):
        found = _members(old, new, path) if isinstance(new, dict) else _elements(old, new, path)
        steps = list(islice(found, _FEW_STEPS))
        if len(steps) == _FEW_STEPS:
            steps += islice(found, len(encode(new)) // _STEP_BYTES)
        if next(found, None) is None:
            return steps
    elif type(old) is type(new) and old == new:
        return []
    return [{"op": "replace", "path": path, "value": new}]


def masked_diff(old: Any, new: Any, masking: Masking) -> tuple[list[Step], Any]:
    """The patch to the masked form of `new`, and that form, for which it changes `new`. `old` is masked already."""
    patch, root = diff(old, new), {"": new}
    places: list[tuple[Any, Any]] = [JsonPointer(f"/{step['path']}").to_last(root) for step in patch if "value" in step]
    # A member is masked with its key, which may be a secret or say how the value is read.
    news = [{key: holder[key]} if isinstance(holder, dict) else holder[key] for holder, key in places]
    if (hidden := masking.value(news)) is news:
        return patch, new
    for (holder, key), shown in zip(places, hidden, strict=True):
        if isinstance(holder, list):
            holder[key] = shown
        else:
            if key not in shown:
                del holder[key]
            holder.update(shown)
    return diff(old, root[""]), root[""]


def _members(old: dict[str, Any], new: dict[str, Any], path: str) -> Iterator[Step]:
    yield from ({"op": "remove", "path": f"{path}/{escape(key)}"} for key in old if key not in new)
    for key, item in new.items():
        if key not in old:
            yield {"op": "add", "path": f"{path}/{escape(key)}", "value": item}
        elif old[key] != item or encode(old[key]) != encode(item):  # Python's own `==` takes `true` for 1
            yield from diff(old[key], item, f"{path}/{escape(key)}")


def _elements(old: list[Any], new: list[Any], path: str) -> Iterator[Step]:
    """Where the two differ, it takes the shortest way to an element that both have."""
    olds, news = _Rest(old), _Rest(new)
    while olds.at < len(old) or news.at < len(new):
        if olds.ahead(0) == news.ahead(0):
            olds.at, news.at = olds.at + 1, news.at + 1
            continue
        place, to_add, to_remove = f"{path}/{news.at}", news.distance(olds.ahead(0)), olds.distance(news.ahead(0))
        have_both = olds.at < len(old) and news.at < len(new)
        if have_both and (to_add == to_remove == _NEVER or olds.ahead(1) == news.ahead(1)):
            yield from diff(old[olds.at], new[news.at], place)
            olds.at, news.at = olds.at + 1, news.at + 1
        elif olds.at == len(old) or (have_both and to_add < to_remove):
            yield {"op": "add", "path": place, "value": new[news.at]}
            news.at += 1
        else:
            yield {"op": "remove", "path": place}
            olds.at += 1


class _Rest:
    """A list's elements as JSON, from a place that only moves on."""

    def __init__(self, items: list[Any]) -> None:
        self.at = 0
        self._texts = list(map(encode, items))
        self._places: defaultdict[bytes | None, list[int]] = defaultdict(list)  # the nearest last

    def ahead(self, by: int) -> bytes | None:
        return self._texts[self.at + by] if self.at + by < len(self._texts) else None

    def distance(self, text: bytes | None) -> float:
        if not self._places:
            for at in reversed(range(self.at, len(self._texts))):
                self._places[self._texts[at]].append(at)
        places = self._places[text]
        while places and places[-1] < self.at:
            places.pop()
        return places[-1] - self.at if places else _NEVER
