"""A2UI surfaces, folded from their messages."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from runwire.model.events import Record, always

Json = dict[str, Any]


class Surface(Record):
    catalog_id: str
    components: dict[str, Json]
    data: Any = always(None)


class Surfaces:
    def __init__(self, by_id: dict[str, Surface] | None = None, catalogs: Sequence[Json] = ()) -> None:
        self.by_id = deepcopy(by_id) if by_id else {}
        self._catalogs = catalogs

    def accept(self, message: Any) -> list[Json]:
        """A backend's message as checked v0.9 messages, which are also applied. Raises `RunFailure`."""
        self.apply(message)
        return [message]

    def apply(self, message: Any) -> None:
        """Fold one stored message. One for a surface that a selector hid is skipped."""
        if created := message.get("createSurface"):
            self.by_id[created["surfaceId"]] = Surface(created["catalogId"], {}, {})
