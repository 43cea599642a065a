"""Measuring JSON before it is parsed, and lifting the limits on size and count for a file that is read offline."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

MAX_VALUES = 1_000_000  # in one document. Once parsed, three bytes such as `{},` take twenty times their size
SURELY_FEW = 2 * MAX_VALUES  # bytes that cannot hold more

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
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    if unescaped.count(b'"') > 4 * MAX_VALUES:  # a value and its key have at most four
        return True
    bare = b"0".join(unescaped.split(b'"')[::2])
    return _marks(bare) - bare.count(b"[]") - bare.count(b"{}") >= MAX_VALUES


def _marks(data: bytes) -> int:
    """One of these comes before each value but the outermost."""
    return len(data) - len(data.translate(None, b",[{"))
