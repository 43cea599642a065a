"""Measuring JSON before it is parsed, and lifting the limits on size and count for a file that is read offline."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

MAX_VALUES = 1_000_000  # in one document. Once parsed, three bytes such as `{},` take twenty times their size
SURELY_FEW = 2 * MAX_VALUES  # bytes that cannot hold more

_ALIKE = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))

_limited = ContextVar("limited", default=True)
is_limited = _limited.get


@contextmanager
def unlimited() -> Iterator[None]:
    token = _limited.set(False)
    try:
        yield
    finally:
        _limited.reset(token)


def has_too_many_values(data: bytes) -> bool:
    """An object or a list counts as one, and so does each thing in it."""
    if len(data) <= SURELY_FEW or not is_limited() or _marks(data) < MAX_VALUES:
        return False
    unescaped = _unescaped(data)
    if unescaped.count(b'"') > 4 * MAX_VALUES:  # a value and its key have at most four
        return True
    bare = b"0".join(unescaped.split(b'"')[::2])
    return _marks(bare) - bare.count(b"[]") - bare.count(b"{}") >= MAX_VALUES


def is_deeper(data: bytes, depth: int) -> bool:
    """For JSON that is valid."""
    marks = _unescaped(data).translate(_ALIKE, _NOT_STRUCTURE).replace(b'""', b"")
    brackets = b"".join(marks.split(b'"')[::2])
    for _ in range(depth):
        if not (brackets := brackets.replace(b"[]", b"")):  # the innermost level
            break
    return bool(brackets)


def _unescaped(data: bytes) -> bytes:
    """Each quote that is left begins or ends a string."""
    return data.replace(b"\\\\", b"").replace(b'\\"', b"")


def _marks(data: bytes) -> int:
    """One of these comes before each value but the outermost."""
    return len(data) - len(data.translate(None, b",[{"))
