"""A surface that is written in version 0.8: what was sent, and the 0.9 messages that show the same.

A message cannot be converted alone. In 0.9 a template runs over a list rather than a map, the paths below it have no
leading slash, and the root has a fixed id. So the originals stay on the log's private side, for later runs.
"""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

from runwire.model import jsontext
from runwire.model.a2ui import data
from runwire.model.a2ui.base import Json, message_of
from runwire.model.a2ui.data import Path
from runwire.model.a2ui.old_components import convert, slashed, with_children

_ANY = "*"  # in a path, any item of a template's list
_DISPLACED = "root~v0.8"  # for a component with the id "root" that is not the root
_MAX_VISITS = 8  # of a component in one message: a template may contain itself


class OldSurface:
    def __init__(self, id: str) -> None:
        self.id = id
        self.components: dict[str, Json] = {}  # as sent
        self.data: Any = {}  # as sent, in plain JSON
        self._root = "root"
        self._is_wrapped = False  # whether "root" is a Column of ours around the real root
        self._items: dict[str, Path] = {}  # the item that each component below a template shows
        self._lists: set[Path] = set()  # what templates run over

    def take(self, kind: str, body: Json) -> list[Json]:
        """Fold a message whose form has been checked, and give the updates that follow from it."""
        if kind == "beginRendering":
            return self._begin(body["root"])
        if kind == "surfaceUpdate":
            return self._update(body["components"])
        return self._put(data.parse(slashed(body.get("path", "/")).strip(".")), _plain(body["contents"]))

    def _begin(self, root: str) -> list[Json]:
        if root == self._root:
            return []
        moved = list(self.components) if not self._is_wrapped and "root" in self.components else []
        self._root, self._is_wrapped = root, True
        wrapper = {"id": "root", "component": "Column", "children": [self._shown_id(root)]}
        return [message_of("updateComponents", self.id, components=[*map(self._shown, moved), wrapper])]

    def _update(self, components: list[Json]) -> list[Json]:
        self.components |= {component["id"]: component for component in components}
        lists, visits = len(self._lists), Counter[str]()
        waiting = [component["id"] for component in components]
        for id in waiting:
            visits[id] += 1
            if visits[id] <= _MAX_VISITS:
                waiting += self._place_children(id)
        messages = [message_of("updateComponents", self.id, components=[self._shown(id) for id in visits])]
        if len(self._lists) > lists and self.data:
            messages.append(message_of("updateDataModel", self.id, path="/", value=self._listed(self.data, ())))
        return messages

    def _place_children(self, id: str) -> list[str]:
        """Note which item a component's children show. Returns those that must be converted again."""
        component, item, moved = convert(self.components[id]), self._items.get(id, ()), []
        if isinstance(template := component.get("children"), dict) and isinstance(path := template.get("path"), str):
            steps = tuple(step for step in path.split("/") if step not in ("", "."))
            self._lists.add(listed := steps if path.startswith("/") else item + steps)
            item = (*listed, _ANY)

        def place(child: str) -> str:
            if self._items.get(child, ()) != item:
                self._items[child] = item
                moved.append(child)
            return child

        with_children(component, place)
        return [child for child in moved if child in self.components]

    def _shown(self, id: str) -> Json:
        component = convert(self.components[id], in_template=bool(self._items.get(id)))
        return with_children(component, self._shown_id) | {"id": self._shown_id(id)}

    def _shown_id(self, id: str) -> str:
        return _DISPLACED if id == "root" and self._is_wrapped else id

    def _put(self, path: Path, value: Any) -> list[Json]:
        if not path or not isinstance(self.data, dict):
            self.data = _nested(path, value)
            return [message_of("updateDataModel", self.id, path="/", value=self._listed(self.data, ()))]
        holder, shown = self.data, []
        pattern: Path = ()
        for n, step in enumerate(path, 1):
            is_last = n == len(path) or not isinstance(holder.get(step), dict)
            if is_last:
                holder[step] = _nested(path[n:], value)
            is_listed = pattern in self._lists
            shown.append(str(_position(holder, step)) if is_listed else step)
            holder, pattern = holder[step], (*pattern, _ANY if is_listed else step)
            if is_last:
                break
        pointer = data.pointer_to(tuple(shown))
        return [message_of("updateDataModel", self.id, path=pointer, value=self._listed(holder, pattern))]

    def _listed(self, value: Any, at: Path) -> Any:
        """A copy of the data at a path, with lists where templates need them."""
        if isinstance(value, str) and value.lstrip().startswith(("[", "{")):  # 0.8's only way to send a real list
            with suppress(msgspec.DecodeError):
                return jsontext.parse_storable(value, jsontext.ANY)
        if not isinstance(value, dict):
            return value
        if at in self._lists:
            return [self._listed(item, (*at, _ANY)) for item in value.values()]
        return {key: self._listed(item, (*at, key)) for key, item in value.items()}


def fold(originals: Iterable[Json]) -> dict[str, OldSurface]:
    """The surfaces that earlier messages left."""
    surfaces: dict[str, OldSurface] = {}
    for original in originals:
        [(kind, body)] = original.items()
        id = body["surfaceId"]
        if kind == "deleteSurface":
            surfaces.pop(id, None)
        else:
            surfaces.setdefault(id, OldSurface(id)).take(kind, body)
    return surfaces


def _plain(contents: Any) -> Any:
    """A list of keys and typed values as an object. The lone key "." stands for the value itself."""
    if not isinstance(contents, list) or not all(isinstance(entry, dict) and "key" in entry for entry in contents):
        return contents
    plain = {}
    for entry in contents:
        if typed := next((key for key in entry if key.startswith("value") and entry[key] is not None), None):
            plain[str(entry["key"])] = _plain(entry[typed]) if typed == "valueMap" else entry[typed]
    return plain["."] if list(plain) == ["."] else plain


def _nested(path: Path, value: Any) -> Any:
    value = jsontext.copy(value)  # later updates change it in place
    for step in reversed(path):
        value = {step: value}
    return value


def _position(holder: Json, key: str) -> int:
    return len(holder) - 1 if next(reversed(holder)) == key else list(holder).index(key)
