"""Masking JSON text as it streams. Escapes hide nothing, the JSON stays valid, and the rest keeps its spelling."""

import json
import re
from collections.abc import Sequence

from runwire.model import jsontext
from runwire.policy.finders import Finder
from runwire.policy.texts import TextStream, masked

SHORTEST_NUMBER = 9  # digits: a count or an index is never masked
_STRETCH = 4096  # characters that are looked over at once

_PAIR = r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"
_ESCAPE = re.compile(rf'{_PAIR}|\\u[0-9a-fA-F]{{4}}|\\["\\/bfnrt]')
_TORN = r"(?:\\u[dD][89abAB][0-9a-fA-F]{2})?(?:\\(?:u[0-9a-fA-F]{0,3})?)?\Z"
_BODY = re.compile(r'(?:[^"\\]++|\\.?)*+', re.DOTALL)  # of a string
_UNTORN_BODY = re.compile(rf'(?:[^"\\]++|(?!{_TORN})\\.)*+', re.DOTALL)
_STRING = r'"((?:[^"\\]++|\\.)*+)"'
_STRINGS = re.compile(_STRING, re.DOTALL)
_WHOLE_TOKENS = re.compile(rf'(?:[^"]*+{_STRING})*(?:[^"]*[\s{{}}\[\]:,])?', re.DOTALL)
_PUNCTUATION = re.compile(r"[\s{}\[\]:,]+")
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
        self._spelt = ""  # what the string's stream holds, as it was written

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
        looked = 0  # up to where a stretch has been found to need a closer look
        while at < len(text):
            if self._string:
                at = self._inside(text, at, out, is_last)
            elif at >= looked and (looked := _end_of(_WHOLE_TOKENS, text, at, at + _STRETCH)) > at:
                if not self._may_match(stretch := text[at:looked]):
                    out.append(stretch)
                    at = looked
            else:
                at = self._outside(text, at, out, is_last)
        if is_last and self._string:
            out.append(self._spelling(self._string.close()))
        return "".join(out)

    def close(self) -> str:
        return self.feed("", is_last=True)

    def _may_match(self, stretch: str) -> bool:
        """One pass over its strings and words rules out nearly every stretch."""
        parts = _STRINGS.split(stretch)
        lines = _read("\n".join(parts[1::2])) + "\n" + _PUNCTUATION.sub("\n", " ".join(parts[::2]))
        return any(finder.may_match(lines) for finder in self._finders)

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
        end = _end_of(_BODY if is_last else _UNTORN_BODY, text, at, len(text))
        self._spelt += text[at:end]
        ready = self._string.feed(_read(text[at:end]))
        if not text.startswith('"', end):
            self._torn = text[end:]
            out.append(self._spelling(ready))
            return len(text)
        out.append(self._spelling(ready + self._string.close()) + '"')
        self._string = None
        return end + 1

    def _spelling(self, ready: str) -> str:
        assert self._string
        if self._string.changed:
            self.changed, self._spelt = True, ""
            return json.dumps(ready, ensure_ascii=False)[1:-1]
        end = len(ready) if self._string.holds else len(self._spelt)
        for escape in _ESCAPE.finditer(self._spelt) if 0 < end < len(self._spelt) else ():
            if escape.start() >= end:
                break
            end += len(escape[0]) - 1  # each is read as one character
        written, self._spelt = self._spelt[:end], self._spelt[end:]
        return written


def _end_of(pattern: re.Pattern[str], text: str, start: int, end: int) -> int:
    found = pattern.match(text, start, end)
    return found.end() if found else start


def _read(written: str) -> str:
    """A string's text. A backslash that begins no escape stands for itself."""
    if "\\" not in written:
        return written
    try:
        return jsontext.whole(json.loads(f'"{written}"', strict=False))
    except ValueError:
        return _ESCAPE.sub(lambda escape: _read(escape[0]), written)
