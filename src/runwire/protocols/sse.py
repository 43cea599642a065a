"""Server-sent event frames."""

from typing import Any

from runwire.model.jsontext import encode


def escape(frames: bytes) -> bytes:
    """Some readers split lines at U+0085, U+2028 and U+2029. In JSON they can only stand inside strings."""
    if frames.isascii():
        return frames
    return (
        frames.replace(b"\xc2\x85", b"\\u0085")
        .replace(b"\xe2\x80\xa8", b"\\u2028")
        .replace(b"\xe2\x80\xa9", b"\\u2029")
    )


def frames(values: list[Any]) -> bytes:
    return escape(b"".join([b"data: %b\n\n" % encode(value) for value in values]))
