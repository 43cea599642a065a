"""Masks: on text and on JSON text as they stream, on values, and with an operator's pattern."""

import json
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from fuzz.inputs import choose, labelled, reads
from runwire.model import jsontext
from runwire.policy.arguments import JsonStream
from runwire.policy.finders import Finder
from runwire.policy.masker import Masker
from runwire.policy.masks import Masks
from runwire.policy.regexes import Regex
from runwire.policy.texts import TextStream, masked
from runwire.policy.values import texts_in
from runwire.policy.words import Words
from tests.safety.secrets import EVERY_MASK, KEY, KEYS, PERSONAL


def _streamed(stream: TextStream | JsonStream, text: str) -> str:
    cuts = [len(piece) for piece in reads(text.encode("ascii", "replace"))]
    pieces = [text[sum(cuts[:n]) : sum(cuts[: n + 1])] for n in range(len(cuts))]
    return "".join(map(stream.feed, pieces)) + stream.close()


def _text(text: str, finders: list[Finder] | None = None) -> None:
    finders = finders or EVERY_MASK.finders()
    assert _streamed(TextStream(finders), text) == masked(text, finders)


def _pattern(text: str) -> None:
    pattern, _, rest = text.partition("\n")
    try:
        finders = Masks((), [("own", Regex(pattern[:60]))]).finders()
    except ValueError:
        return
    _text(rest, finders)


def _words(text: str) -> None:
    words, _, rest = text.partition("\n")
    _text(rest, Masks((), [("filter", Words("filter", words.split(",")))]).finders())


def _arguments(text: str) -> None:
    stream = JsonStream(EVERY_MASK.finders())
    hidden = _streamed(stream, text)
    hidden.encode()
    assert stream.changed or hidden == text
    with suppress(msgspec.DecodeError):
        if isinstance(value := jsontext.parse_storable(text, jsontext.ANY), dict):
            shown, whole = (texts_in(each) for each in (json.loads(hidden), Masker(EVERY_MASK).value(value)))
            assert not [string for string in (*shown, *whole) if KEY in string]


CHECKS = {"text": _text, "pattern": _pattern, "words": _words, "arguments": _arguments}


def check(data: bytes) -> None:
    run, body = choose(data, CHECKS)
    run(body.decode(errors="replace"))


def seeds() -> Iterator[bytes]:
    secrets = [*KEYS, *(value for values in PERSONAL.values() for value in values)]
    for secret in secrets:
        yield labelled("text", f"It is {secret}, or {secret[:9]} [masked:email].".encode())
        value = {"a": [f"中\n{secret} 😀", 13800138000], secret: json.dumps({"in": secret}), "path": f"/a~1b/{secret}"}
        yield labelled("arguments", json.dumps(value).encode())
    yield labelled("words", "ab,ab c,Straße,禁词,filter\nAB  c abc STRASSE 个禁词 [masked:filter] ab".encode())
    for pattern in (r"\bab+c?\b", r"(?i)^x[^y]{1,3}?z$", r"(a|bc)*d", r"(?s)<.{0,9}>|\d{2,}\B"):
        yield labelled("pattern", f"{pattern}\nab abbc\nXqz\nbcad <a\nb> 123x".encode())
