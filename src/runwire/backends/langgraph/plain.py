"""A graph's Python values as JSON."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec
from pydantic import BaseModel

from runwire.model import jsontext


def plain(value: Any) -> Any:
    """As a server would send it. A state may hold anything, and what has no JSON form is null."""
    try:
        return jsontext.ANY.decode(_encode(value))
    except (UnicodeError, TypeError, RecursionError):
        return _mended(value, ())


def _mended(value: Any, within: tuple[int, ...]) -> Any:
    """Slowly, for keys that are not text, broken characters and cycles."""
    if id(value) in within or len(within) > jsontext.MAX_DEPTH:
        return None
    if isinstance(value, Mapping):
        return {jsontext.whole(str(key)): _mended(item, (*within, id(value))) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_mended(item, (*within, id(value))) for item in value]
    with suppress(UnicodeError, TypeError, RecursionError):
        return jsontext.ANY.decode(_encode(jsontext.whole(value) if isinstance(value, str) else value))
    return None


def _unusual(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump()
    if isinstance(value, str):
        return "".join(value)
    return dict(value) if isinstance(value, Mapping) else None


_encode = msgspec.json.Encoder(enc_hook=_unusual).encode
