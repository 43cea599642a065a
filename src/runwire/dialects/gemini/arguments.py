"""A call's arguments, which Vertex AI streams as values at JSON paths, turned into JSON text as they come."""

import json
import re
from typing import Any

from runwire.dialects.gemini.wire import PartialArg
from runwire.model import jsontext
from runwire.model.parts import OpenCall

Path = tuple[str | int, ...]
Leaf = list[str]  # a value's JSON text in pieces; a string lacks its closing quote, because it may go on
Tree = dict[str | int, "Tree | Leaf"]  # an array too, by index

_STEP = re.compile(r"""\.([^.\[]+)|\[(\d{1,9})\]|\['((?:[^'\\]|\\.)*+)'\]|\["((?:[^"\\]|\\.)*+)"\]""")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|['\"\\/bfnrt])")
_quote = json.JSONEncoder(ensure_ascii=False).encode  # unlike msgspec, it takes half of a surrogate pair


class StreamedArguments:
    """The text lacks its last brace until `close`, so a call that is cut off never parses."""

    def __init__(self, call: OpenCall, name: str) -> None:
        self.call = call
        self.name = name
        self.mid_value = False  # the latest piece promised more of its value
        self._tree: Tree = {}
        self._written: Path = ()  # where the text has got to
        self._in_string = False
        self._in_order = True
        self._readable = True
        call.write("{")

    def add(self, piece: PartialArg) -> None:
        self.mid_value = bool(piece.will_continue)
        values = (piece.string_value, piece.number_value, piece.bool_value)
        if path := _parse(piece.json_path or ""):
            self.put(path, next((value for value in values if value is not None), None), extends=True)
        else:
            self._readable = False

    def put(self, path: Path, value: Any, *, extends: bool = False) -> None:
        """Set the value at a path or, if it `extends`, add to a string that is already there."""
        parent = self._tree
        fresh = None  # the depth at which the path leaves those before it
        for depth, step in enumerate(path):
            child = parent.get(step)
            if child is None:
                fresh = depth if fresh is None else fresh
                self._in_order &= _comes_next(step, parent)
            if depth < len(path) - 1:
                if not isinstance(child, dict):
                    self._in_order &= child is None
                    child = parent[step] = {}
                parent = child
        if extends and isinstance(child, list) and child[0] == '"' and isinstance(value, str | None):
            child.append(_quote(value or "")[1:-1])
            self._in_order &= path == self._written
            if self._in_order:
                self.call.write(child[-1])
            return
        leaf = parent[step] = ['"', _quote(value)[1:-1]] if isinstance(value, str) else [jsontext.dumps(value)]
        if self._in_order and fresh is not None and path[:fresh] == self._written[:fresh]:
            self._write(path, fresh, leaf)
        else:
            self._in_order = False

    def close(self) -> None:
        # What was sent cannot be taken back. So after a value out of order all members are repeated, and the last wins.
        try:
            rest = "}" if self._in_order else self._comma() + _render(self._tree)[1:]
        except KeyError:  # an array with a hole, or with a named member
            self._readable = False
        if self._readable:
            self.call.write(self._closers(0) + rest)
        self.call.ready()

    def _write(self, path: Path, fresh: int, leaf: Leaf) -> None:
        text = [self._closers(fresh), self._comma()]
        for depth, step in enumerate(path[fresh:]):
            opener, key = ("[", "") if isinstance(step, int) else ("{", _quote(step) + ":")
            text.append(opener + key if depth else key)
        self.call.write("".join(text + leaf))
        self._written, self._in_string = path, leaf[0] == '"'

    def _closers(self, depth: int) -> str:
        brackets = ["]" if isinstance(step, int) else "}" for step in reversed(self._written[depth + 1 :])]
        return ('"' if self._in_string else "") + "".join(brackets)

    def _comma(self) -> str:
        return "," if self._written else ""


def _parse(json_path: str) -> Path | None:
    """The steps of an RFC 9535 path to one place inside an object."""
    steps: list[str | int] = []
    at = 1
    while len(steps) < jsontext.MAX_DEPTH and (match := _STEP.match(json_path, at)):
        name, index, single, double = match.groups()
        steps.append(int(index) if index else name or _ESCAPE.sub(_unescape, single or double or ""))
        at = match.end()
    return tuple(steps) if steps and isinstance(steps[0], str) and at == len(json_path) else None


def _unescape(escape: re.Match[str]) -> str:
    return "'" if escape[1] == "'" else str(json.loads(f'"{escape[0]}"'))


def _comes_next(step: str | int, siblings: Tree) -> bool:
    return type(step) is type(next(iter(siblings), step)) and (isinstance(step, str) or step == len(siblings))


def _render(node: Tree | Leaf) -> str:
    if isinstance(node, list):
        return "".join(node) + ('"' if node[0] == '"' else "")
    if all(isinstance(step, str) for step in node):
        return "{" + ",".join([f"{_quote(key)}:{_render(child)}" for key, child in node.items()]) + "}"
    return "[" + ",".join([_render(node[index]) for index in range(len(node))]) + "]"
