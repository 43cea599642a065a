"""Building A2UI messages, and refusing them."""

from typing import Any

from runwire.model import jsontext
from runwire.model.errors import RunFailure

Json = dict[str, Any]

VERSION = "v0.9"
KINDS = ("createSurface", "updateComponents", "updateDataModel", "deleteSurface")
OLD_KINDS = ("beginRendering", "surfaceUpdate", "dataModelUpdate")  # `deleteSurface` is the same in both


def message_of(kind: str, surface_id: str, **fields: Any) -> Json:
    return {"version": VERSION, kind: {"surfaceId": surface_id, **fields}}


def invalid(problem: str) -> RunFailure:
    return RunFailure("invalid_surface", f"The backend's A2UI cannot be shown: {problem}.", cause=problem)


def named(name: Any) -> str:
    """A backend's own name for something, short enough for an error."""
    return repr(jsontext.whole(str(name)[:100]))
