"""An exception as a note, so that a later run can raise its like."""

import sys
from contextlib import suppress
from typing import Any

from runwire.model.errors import RunFailure


class ToolError(Exception):
    """Fails a call with a message that the model and the user may see. Other exceptions show only their type."""


def describe(error: BaseException) -> dict[str, Any]:
    """Only an error that is meant for readers keeps its words."""
    kinds = [[kind.__module__, kind.__name__] for kind in type(error).__mro__ if issubclass(kind, Exception)]
    if isinstance(error, RunFailure):
        return {"kinds": kinds, "words": [error.code, error.message]}
    return {"kinds": kinds, "words": [str(error)] if isinstance(error, ToolError) else []}


def rebuild(described: dict[str, Any]) -> Exception:
    """An exception of the same class, so that the same `except` clause takes it."""
    for module, name in described["kinds"]:
        kind = getattr(sys.modules.get(module), name, None)
        if isinstance(kind, type) and issubclass(kind, Exception):
            with suppress(TypeError):
                return kind(*described["words"]) if described["words"] else kind.__new__(kind)
    return Exception()
