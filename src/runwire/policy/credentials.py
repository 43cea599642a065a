"""Which values are credentials, and so are masked wherever they turn up."""

import base64
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from runwire.model.request import Caller
from runwire.policy.finders import Values

# Every one that this process has read. An agent's masks cover other agents' backends too.
CONFIGURED = Values()

_NAMED = re.compile(
    r"authoriz|auth$|(api|access|subscription|function)s?.?key|^key$|token$|secret|passw|cookie|^sig", re.I
)
_COOKIE = re.compile(r"(?:^|;)\s*[^=;]*(?:sess|sid|token|auth|jwt)[^=;]*=([^;]+)", re.I)


def configure(values: Iterable[str]) -> None:
    CONFIGURED.add(spellings(values))


def spellings(values: Iterable[str]) -> set[str]:
    """A short word, such as the `ollama` that stands in for a key, is left alone: masking it would spoil answers."""
    strong = (v for v in values if len(v) >= 16 or (len(v) >= 8 and re.search(r"\d", v) and not v.isdigit()))
    return {form for value in strong for form in (value, quote(value, safe="", errors="replace"))}


def login_of(caller: Caller) -> Iterator[str]:
    return credentials_in({name: caller.headers.get(name) for name in ("authorization", "x-api-key")})


def credentials_in(fields: Any, name: str = "") -> Iterator[str]:
    """The values that headers, a query or a body hold under a name such as `Authorization` or `api_key`."""
    if hasattr(fields, "items"):
        for key, value in fields.items():
            yield from credentials_in(value, key)
    elif isinstance(fields, list):
        for item in fields:
            yield from credentials_in(item, name)
    elif isinstance(fields, str) and _NAMED.search(name) and fields.strip():
        if name.lower() == "cookie":
            yield from _COOKIE.findall(fields)
            return
        yield (value := fields.split()[-1] if name.lower().endswith("authorization") else fields.strip())
        if fields[:6].lower() == "basic ":
            with suppress(ValueError):
                yield base64.b64decode(value).decode().partition(":")[2]
