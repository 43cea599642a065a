"""Comparing what a backend says again with the log's copy, which may have been masked."""

import re

MARK = "[masked:"
_PLACEHOLDER = re.compile(r"\[masked:[^\]]*\]")


def could_be(logged: str, said: str) -> bool:
    """Whether they are the same but for what the placeholders stand for."""
    first, *rest = _PLACEHOLDER.split(logged)
    if not (rest and said.startswith(first)):
        return logged == said
    at = len(first)
    for piece in rest[:-1]:
        if (found := said.find(piece, at + 1)) < 0:
            return False
        at = found + len(piece)
    return said.endswith(rest[-1]) and len(said) - len(rest[-1]) > at
