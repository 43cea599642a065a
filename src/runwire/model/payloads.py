"""Which values are kept apart from their events, and as what bytes.

A pointer is a field beside the value that it stands for, so no value can pass for one. A stored event has the pointer
alone. One that is live, or has been filled again, has both.
"""

import base64
import binascii
import hashlib
import re
from typing import Any, Literal
from urllib.parse import unquote_to_bytes

from msgspec.structs import replace

from runwire.model import jsontext
from runwire.model.events import BlockDelta, BlockStarted, Event, Pointer, ToolFinished, public
from runwire.model.media import media_type_of

LARGE = 64 << 10  # bytes
PREVIEW = 256  # characters

Holder = BlockStarted | ToolFinished
HOLDERS = frozenset({BlockStarted, ToolFinished})

_DATA_URL = re.compile(r"data:[ -+\--~]{0,200},", re.IGNORECASE)
_SLICE = 3 << 18  # a whole number of base64's groups both ways. Other threads get their turn between two slices


def field_of(event: Holder) -> Literal["result", "url", "data"]:
    """The one that its pointer stands for. The data of a `ui` block stays, since views are folded from it."""
    if isinstance(event, ToolFinished):
        return "result"
    return "data" if event.kind == "data" else "url"


def is_large(value: Any) -> bool:
    if isinstance(value, str):
        return len(value) >= LARGE or len(value.encode()) >= LARGE
    return len(jsontext.encode(value)) >= LARGE


def pointer_of(event: Event) -> Pointer | None:
    return event.payload if type(event) in HOLDERS else None  # type: ignore[attr-defined]


def pointing(event: Event) -> Event:
    """With its pointer in place of the content."""
    return replace(event, **{field_of(event): None}) if isinstance(event, Holder) and event.payload else event


def inline(event: Event) -> Event:
    """A filled event as it was written."""
    return replace(event, payload=None) if pointer_of(event) else event


def public_pointing(event: Event) -> Event:
    return event if type(event) is BlockDelta and event.private is None else public(pointing(event))


def public_inline(event: Event) -> Event:
    return public(inline(event))


def split(value: Any, block: BlockStarted | None = None) -> tuple[Pointer, bytes]:
    """`block` is the attachment whose URL this is."""
    if not isinstance(value, str):
        data = jsontext.encode(value)
        return Pointer(digest(data), len(data), _preview(data), "application/json", "json"), data
    if found := _DATA_URL.match(value):
        prefix = found[0]
        media_type = media_type_of(block) if block else prefix[5:-1].partition(";")[0] or "text/plain"
        if (decoded := _exact_base64(value, prefix)) is not None:
            preview = _preview(decoded) if media_type.startswith("text/") else prefix
            return Pointer(digest(decoded), len(decoded), preview, media_type, "base64", prefix), decoded
        if block and (decoded := _loosely_decoded(data := value.encode())) is not None:
            return Pointer(digest(data), len(decoded), value[:PREVIEW], media_type, "url"), data
    data = value.encode()
    return Pointer(digest(data), len(data), value[:PREVIEW], "text/plain", "text"), data


def value_of(pointer: Pointer, data: bytes) -> Any:
    """Exactly what was split."""
    if pointer.encoding == "base64":
        slices = (base64.b64encode(data[at : at + _SLICE]).decode() for at in range(0, len(data), _SLICE))
        return "".join([pointer.prefix or "", *slices])
    return jsontext.decode(data, jsontext.ANY) if pointer.encoding == "json" else data.decode()


def file_of(pointer: Pointer, data: bytes) -> bytes:
    """The content as a file of the pointer's media type and size."""
    return _loosely_decoded(data) or b"" if pointer.encoding == "url" else data


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _preview(data: bytes) -> str:
    return data[: 4 * PREVIEW].decode(errors="ignore")[:PREVIEW]


def _exact_base64(url: str, prefix: str) -> bytes | None:
    """None unless encoding the bytes gives this very URL again."""
    if not prefix.lower().endswith(";base64,"):
        return None
    try:
        starts = range(len(prefix), len(url), _SLICE)
        data = b"".join([binascii.a2b_base64(url[at : at + _SLICE], strict_mode=True) for at in starts])
    except ValueError:
        return None
    groups = (len(data) + 2) // 3
    is_exact = len(url) == len(prefix) + 4 * groups and url[-4:] == base64.b64encode(data[3 * groups - 3 :]).decode()
    return data if is_exact else None


def _loosely_decoded(url: bytes) -> bytes | None:
    """With percent signs, line breaks, the alphabet for URLs, or no padding."""
    head, _, body = url.partition(b",")
    try:
        body = unquote_to_bytes(body)
        return base64.urlsafe_b64decode(body + b"==") if head.lower().endswith(b";base64") else body
    except ValueError:
        return None
