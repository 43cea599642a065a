"""Masking a JSON value: its strings, its keys and its long numbers."""

import base64
import hashlib
import re
import string
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from runwire.model import jsontext
from runwire.policy.arguments import SHORTEST_NUMBER
from runwire.policy.finders import SECRET, Finder, Span
from runwire.policy.seals import SIGNATURE
from runwire.policy.texts import masked, spans_in, with_placeholders

_LONG_NUMBER = 10 ** (SHORTEST_NUMBER - 1)
_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)(?:;[\w.+=-]+)*;base64,", re.ASCII)
_BASE64 = (string.ascii_letters + string.digits + "_+/=-").encode()
_SLICE = 1 << 20  # characters. Other threads get their turn between two
_FEW = 32  # items of a list
_TEXT_TYPE = re.compile(r"text/.*|.*(?:json|xml|yaml|toml)")
_IDENTIFIER = re.compile(r"[\w+/=~.:#>-]+", re.ASCII)
_FIELD = re.compile(r"[a-z][A-Za-z_]*|#\w*[.>]?\w*", re.ASCII)  # or the key of a function's note
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-", re.IGNORECASE)
_POINTERS = ("path", "from")
_EDGES = {"/": "/", "{": '"', "[": '"'}  # of the texts within a pointer or JSON text, at which `^` and `$` match


class Aliases(dict[str, str]):
    """Masked keys must stay apart, and be the same in every run, so that a backend's later patches find them.

    The digest is far too short to tell what it stands for.
    """

    def __init__(self, salt: str) -> None:
        self._salt = salt
        self._taken: set[str] = set()

    def of(self, key: str, hidden: str) -> str:
        if key not in self:
            mark = hashlib.blake2b(f"{self._salt} {key}".encode(), digest_size=2).hexdigest()
            while (alias := re.sub(r"(\[masked:[\w-]+)\]", rf"\1:{mark}]", hidden)) in self._taken:
                mark += "+"
            self[key] = alias
            self._taken.add(alias)
        return self[key]


class ValueMask:
    """What has nothing to mask is given back as the same object."""

    def __init__(self, finders: Sequence[Finder], aliases: Aliases) -> None:
        self._finders = finders
        self._aliases = aliases
        self._is_in_slice = False

    def __call__(self, value: Any) -> Any:
        """One pass over all its text rules out nearly every value."""
        plain: list[str] = []
        for text in texts_in(value):
            if not _is_encoded(text):
                plain.append(text)
                if edge := _EDGES.get(text[:1]):
                    plain.append(text.replace(edge, "\n"))
            elif text[0] == "/" or self._string(text) is not text:
                return self._value(value)
        joined = "\n".join(plain)
        return self._value(value) if any(finder.may_match(joined) for finder in self._finders) else value

    def changes(self, value: Any) -> bool:
        return self(value) is not value

    def pointer(self, pointer: str) -> str:
        keys = [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")]
        hidden = [key if key.isdigit() and len(key) < SHORTEST_NUMBER else self._key(key) for key in keys]
        return pointer if hidden == keys else "/".join(key.replace("~", "~0").replace("/", "~1") for key in hidden)

    def _value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._string(value)
        if isinstance(value, dict):
            return self._table(value)
        if isinstance(value, list | tuple):
            items = self._items(value)
            return value if all(new is old for new, old in zip(items, value, strict=True)) else items
        if type(value) is int and abs(value) >= _LONG_NUMBER and (hidden := self._text(str(value))) != str(value):
            return hidden
        return value

    def _items(self, items: Sequence[Any]) -> list[Any]:
        """A long list is ruled out a slice at a time. Those within it are not, or each level would read all again."""
        if len(items) <= _FEW or self._is_in_slice:
            return [self._value(item) for item in items]
        self._is_in_slice = True
        hidden = [item for at in range(0, len(items), _FEW) for item in self(items[at : at + _FEW])]
        self._is_in_slice = False
        return hidden

    def _table(self, table: dict[str, Any]) -> dict[str, Any]:
        new = {
            self._key(key): self._value(self.pointer(item) if key in _POINTERS and _is_pointer(item) else item)
            for key, item in table.items()
        }
        return table if all(key in new and new[key] is item for key, item in table.items()) else new

    def _key(self, key: str) -> str:
        return key if (hidden := self._text(key)) == key else self._aliases.of(key, hidden)

    def _string(self, text: str) -> str:
        if (url := _DATA_URL.match(text)) and _is_base64(text, url.end()):
            return self._attachment(url) if _TEXT_TYPE.fullmatch(url[1]) else text
        if text.startswith(("{", "[")):
            with suppress(msgspec.DecodeError, RecursionError):
                inner = jsontext.parse_storable(text, jsontext.ANY)
                text = text if (hidden := self(inner)) is inner else jsontext.dumps(hidden)
        return self._text(text)

    def _attachment(self, url: re.Match[str]) -> str:
        try:
            content = base64.b64decode(url.string[url.end() :]).decode()
        except ValueError:
            return url.string
        hidden = self._string(content)
        return url.string if hidden == content else url[0] + base64.b64encode(hidden.encode()).decode()

    def _text(self, text: str) -> str:
        return masked(text, self._finders)


class PrivateMask(ValueMask):
    """For what a backend needs back. Its ids stay whole, and a signature goes when what it signs has changed."""

    def __init__(self, finders: Sequence[Finder], aliases: Aliases, is_id: Callable[[str], bool]) -> None:
        super().__init__(finders, aliases)
        self._is_id = is_id

    def _key(self, key: str) -> str:
        is_a_field = _FIELD.fullmatch(key) and all(span.name != SECRET for span in spans_in(key, 0, self._finders))
        return key if is_a_field else super()._key(key)

    def _table(self, table: dict[str, Any]) -> dict[str, Any]:
        new = super()._table(table)
        return table if new is table else {key: item for key, item in new.items() if not SIGNATURE.search(key)}

    def _text(self, text: str) -> str:
        spans = spans_in(text, 0, self._finders)
        if spans and self._is_id(text):
            return text
        if spans and _IDENTIFIER.fullmatch(text):
            spans = [span for span in spans if span.name == SECRET or not _is_by_chance(text, span)]
        return with_placeholders(text, spans)


def texts_in(value: Any) -> Iterator[str]:
    level = [value]
    while level:
        below: list[Any] = []
        for item in level:
            if isinstance(item, str):
                yield item
            elif isinstance(item, dict):
                below += item
                below += item.values()
            elif isinstance(item, list | tuple):
                below += item
            elif type(item) is int and abs(item) >= _LONG_NUMBER:
                yield str(item)
        level = below


def _is_base64(text: str, start: int) -> bool:
    slices = (text[at : at + _SLICE] for at in range(start, len(text), _SLICE))
    return text.isascii() and not any(piece.encode().translate(None, _BASE64) for piece in slices)


def _is_encoded(text: str) -> bool:
    """Whether it may hold what a search of it would miss."""
    if text.startswith(("{", "[")):
        return "\\" in text or '"data:' in text or "~1" in text or "~0" in text
    return text.startswith("data:") or (text.startswith("/") and "~" in text)


def _is_pointer(value: Any) -> bool:
    return isinstance(value, str) and value.startswith("/")


def _is_by_chance(identifier: str, span: Span) -> bool:
    """As when six digits stand together in a random id."""
    beside = identifier[max(span.start - 1, 0) : span.start] + identifier[span.end : span.end + 1]
    is_random = bool(re.search(r"\d", identifier) and re.search(r"[A-Za-z0-9~]", beside))
    return is_random or bool(beside and _UUID.search(identifier))
