"""The credentials that one run has sent, in the forms in which a backend might quote them."""

import base64
import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote

from yarl import URL

from runwire.policy.credentials import spellings

_SHORTEST = 6
_MASK = re.compile(rb"\[secret:[0-9a-f]{6}\]")


class Credentials:
    def __init__(self, thread_id: str, run_id: str) -> None:
        self._run_id = run_id
        self._harmless = {"Bearer", thread_id, run_id}
        self._values: set[str] = set()  # whose parts may be secrets too
        self._phrases: set[str] = set()

    def add(self, *values: str | None) -> None:
        self._values.update(filter(None, values))

    def add_url(self, url: URL) -> None:
        self.add(*url.query.values(), *(pair.partition("=")[2] for pair in url.raw_query_string.split("&")))
        if url.user or url.password:
            self.add(url.password or url.user, url.raw_password)
            for encoding in ("utf-8", "latin-1"):
                self.add(base64.b64encode(f"{url.user or ''}:{url.password or ''}".encode(encoding, "ignore")).decode())

    def add_fields(self, value: Any) -> None:
        """Prose counts only as a whole, or an error would lose every word that the two have in common."""
        if isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                self.add_fields(item)
        elif isinstance(value, str):
            (self._phrases if len(value.split()) > 2 and "=" not in value else self._values).add(value)

    def scrubbed(self, text: str) -> str:
        for form in self._forms():
            text = text.replace(form, "[secret]")
        return text

    def secrets(self, sure: Iterable[str]) -> set[str]:
        """To take out of a whole stream. A plain word, which that may use for its own ends, counts only if `sure`."""
        return spellings(self._forms()) | self._forms_of({word for value in sure for word in _parts(value)})

    def masked(self, data: bytes) -> bytes:
        """Scrubbed so that `unmasked` can undo it, in a process that has the same credentials."""
        found = [raw for form in self._forms() if (raw := _raw(form)) in data]
        return _replaced(b"|".join(map(re.escape, found)), self._mask, data) if found else data

    def unmasked(self, data: bytes) -> bytes:
        known = {self._mask(raw): raw for raw in map(_raw, self._forms())}
        return _replaced(_MASK.pattern, lambda mask: known.get(mask, mask), data)

    def _mask(self, secret: bytes) -> bytes:
        """The digest is long enough to tell a run's few secrets apart, and too short to stand for one."""
        return b"[secret:%b]" % hashlib.sha256(_raw(self._run_id) + secret).hexdigest()[:6].encode()

    def _forms(self) -> list[str]:
        words = {word for value in self._values for word in _parts(value)} | self._phrases
        return sorted(self._forms_of(words), key=lambda form: (-len(form), form))

    def _forms_of(self, words: set[str]) -> set[str]:
        return {form for word in words - self._harmless if len(word) >= _SHORTEST for form in _spellings(word)}


def is_masked(data: bytes) -> bool:
    return bool(_MASK.search(data))


def _parts(value: str) -> Iterator[str]:
    """A value, its words, the values of its cookies or parameters, and the login within a Basic one."""
    yield from (value, *value.split())
    for piece in (*value.split(";"), *re.split(r"[\s;,&]+", value)):
        for part in (piece.strip(), piece.partition("=")[2].strip().strip('"')):
            yield from (part, unquote(part))
    if value[:6].lower() == "basic ":
        with suppress(ValueError):
            login = base64.b64decode(value[6:]).decode()
            yield from (login, login.partition(":")[2] or login.rstrip(":"))


def _spellings(secret: str) -> set[str]:
    in_json = json.dumps(secret)[1:-1]
    return {secret, in_json, in_json.replace("/", "\\/"), quote(secret, safe="", errors="replace")}


def _replaced(pattern: bytes, by: Callable[[bytes], bytes], data: bytes) -> bytes:
    return re.sub(pattern, lambda found: by(found[0]), data)


def _raw(text: str) -> bytes:
    return text.encode(errors="replace")
