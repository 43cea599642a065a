"""Masking JSON text as it streams. Escapes hide nothing, the JSON stays valid, and the rest keeps its spelling."""

import json
import re
from collections.abc import Sequence

from runwire.model import jsontext
from runwire.policy.finders import Finder
from runwire.policy.texts import TextStream, masked

SHORTEST_NUMBER = 9  # digits: a count or an index is never masked

_PAIR = r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"
_ESCAPE = re.compile(rf'{_PAIR}|\\u[0-9a-fA-F]{{4}}|\\["\\/bfnrt]')
_TORN = re.compile(r"(?:\\u[dD][89abAB][0-9a-fA-F]{2})?(?:\\(?:u[0-9a-fA-F]{0,3})?)?\Z")
_PLAIN = re.compile(r'[^"\\]+')
_BETWEEN = re.compile(r'[\s{}\[\]:,]*([^\s{}\[\]:,"]*)')
_VALID = re.compile(rf"true|false|null|-?(?:\d{{1,{SHORTEST_NUMBER - 1}}}|\d+[.eE][\d.eE+-]*)")


class JsonStream:
    """A text that does not begin as JSON is masked as plain text."""

    def __init__(self, finders: Sequence[Finder]) -> None:
        self.changed = False
        self._finders = finders
        self._torn = ""  # an escape or a number that the next delta may go on with
        self._string: TextStream | None = None
        self._is_json: bool | None = None
        self._spelt: list[tuple[str, str]] = []  # what the string's stream holds: each piece as read, and as written

    @property
    def holds(self) -> bool:
        return bool(self._torn or (self._string and self._string.holds))

    def feed(self, delta: str, *, is_last: bool = False) -> str:
        if self._is_json is None and delta.strip():
            self._is_json = delta.lstrip()[0] in '{["'
            self._string = None if self._is_json else TextStream(self._finders)
        if self._string and not self._is_json:
            ready = self._string.feed(delta) + (self._string.close() if is_last else "")
            self.changed = self._string.changed
            return ready
        text, at, self._torn = self._torn + delta, 0, ""
        out: list[str] = []
        while at < len(text):
            at = self._inside(text, at, out, is_last) if self._string else self._outside(text, at, out, is_last)
        if is_last and self._string:
            out.append(self._spelling(self._string.close()))
        return "".join(out)

    def close(self) -> str:
        return self.feed("", is_last=True)

    def _outside(self, text: str, at: int, out: list[str], is_last: bool) -> int:
        found = _BETWEEN.match(text, at)
        assert found
        out.append(text[at : found.start(1)])
        if found.end() == len(text) and not is_last:
            self._torn = found[1]
        elif word := found[1]:
            hidden = word if _VALID.fullmatch(word) else masked(word, self._finders)
            self.changed |= hidden != word
            out.append(word if hidden == word else json.dumps(hidden))
        if not text.startswith('"', found.end()):
            return found.end()
        out.append('"')
        self._string = TextStream(self._finders)
        return found.end() + 1

    def _inside(self, text: str, at: int, out: list[str], is_last: bool) -> int:
        assert self._string
        begun = len(self._spelt)
        while at < len(text) and text[at] != '"':
            if found := _PLAIN.match(text, at):
                piece = found[0], found[0]
            elif not is_last and _TORN.match(text, at):
                self._torn, at = text[at:], len(text)
                break
            elif found := _ESCAPE.match(text, at):
                piece = jsontext.whole(json.loads(f'"{found[0]}"')), found[0]
            else:
                piece = "\\", "\\"
            self._spelt.append(piece)
            at += len(piece[1])
        ready = self._string.feed("".join([read for read, _ in self._spelt[begun:]]))
        if at == len(text):
            out.append(self._spelling(ready))
            return at
        out.append(self._spelling(ready + self._string.close()) + '"')
        self._string = None
        return at + 1

    def _spelling(self, ready: str) -> str:
        assert self._string
        if self._string.changed:
            self.changed, self._spelt = True, []
            return json.dumps(ready, ensure_ascii=False)[1:-1]
        left, count = len(ready), 0
        while left and len(self._spelt[count][0]) <= left:
            left, count = left - len(self._spelt[count][0]), count + 1
        written = [spelling for _, spelling in self._spelt[:count]]
        del self._spelt[:count]
        if left:  # within a plain piece
            piece = self._spelt[0][0]
            written.append(piece[:left])
            self._spelt[0] = piece[left:], piece[left:]
        return "".join(written)
