"""Measuring JSON before it is parsed, and lifting the limits on size and count for a file that is read offline."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

MAX_VALUES = 1_000_000  # in one document. Once parsed, three bytes such as `{},` take twenty times their size
SURELY_FEW = 2 * MAX_VALUES  # bytes that cannot hold more

_SLICE = 256 << 10
_PLAIN = bytes(set(range(32, 127)) - set(b'"\\'))
_ALIKE = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))

_limited = ContextVar("limited", default=True)
is_limited = _limited.get
in_pieces = ContextVar("in_pieces", default=False)  # another thread waits for the GIL, so calls into C must be short


@contextmanager
def unlimited() -> Iterator[None]:
    token = _limited.set(False)
    try:
        yield
    finally:
        _limited.reset(token)


def has_too_many_values(data: bytes) -> bool:
    """An object or a list counts as one, and so does each thing in it."""
    if len(data) <= SURELY_FEW or not is_limited() or marks_in(data) < MAX_VALUES:
        return False
    bare = _without_strings(_unescaped(data))
    return marks_in(bare) - bare.count(b"[]") - bare.count(b"{}") >= MAX_VALUES


def is_deeper(data: bytes, depth: int) -> bool:
    """For JSON that is valid."""
    marks = (piece.translate(_ALIKE, _NOT_STRUCTURE).replace(b'""', b"") for piece in _unescaped(data))
    brackets = _without_strings(marks).replace(b"0", b"")
    for _ in range(depth):
        if not (brackets := brackets.replace(b"[]", b"")):  # the innermost level
            break
    return bool(brackets)


def marks_in(data: bytes) -> int:
    """One of these comes before each value but the outermost. Those within strings count too."""
    return sum(piece.count(mark) for piece in _slices(data) for mark in b",[{" if mark in piece)


def is_plain(text: memoryview) -> bool:
    """Whether it can stand between quotes as it is, as base64 can."""
    return not any(piece.translate(None, _PLAIN) for piece in _slices(text))


def _slices(data: bytes | memoryview) -> Iterator[bytes]:
    """Other threads get their turn between two."""
    return (bytes(data[at : at + _SLICE]) for at in range(0, len(data), _SLICE))


def _unescaped(data: bytes) -> Iterator[bytes]:
    """In slices. Each quote that is left begins or ends a string."""
    begun = b""  # an escape that the last slice cut in two
    for piece in _slices(data):
        if begun or b"\\" in piece:
            piece = (begun + piece).replace(b"\\\\", b"").replace(b'\\"', b"")
            begun = b"\\" if piece.endswith(b"\\") else b""
        yield piece


def _without_strings(unescaped: Iterable[bytes]) -> bytes:
    """A zero stands for each."""
    kept, is_within = [], False
    for piece in unescaped:
        parts = piece.split(b'"')
        kept.append(b"0".join([b"", *parts[1::2]] if is_within else parts[::2]))
        is_within ^= len(parts) % 2 == 0
    return b"".join(kept)
