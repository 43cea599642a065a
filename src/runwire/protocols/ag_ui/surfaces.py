"""An A2UI surface is one activity, which holds the messages that draw it as it now is."""

from functools import cached_property
from typing import Any

from msgspec.structs import replace

from runwire.model.a2ui import basic
from runwire.model.a2ui.base import message_of
from runwire.model.surfaces import Surface, Surfaces, surface_id_of
from runwire.protocols.ag_ui.output import Client, Json, Output


class Drawings:
    """However often a surface changes within one commit, it is sent once."""

    def __init__(self, out: Output, client: Client, earlier: dict[str, Surface] | None) -> None:
        self._out = out
        self._client = client
        self._earlier = earlier
        self._changed: dict[str, Json] = {}  # the content of each one's event, which is filled in last

    @cached_property
    def _surfaces(self) -> Surfaces:
        return Surfaces(self._earlier)

    def draw(self, message: Any) -> None:
        id = surface_id_of(message)
        was_there = id in self._surfaces.by_id
        self._surfaces.apply(message)
        if id not in self._changed and (was_there or id in self._surfaces.by_id):  # its start may have been discarded
            self._changed[id] = {}
            self._out.show(f"surface~{id}", "a2ui-surface", self._changed[id])

    def fill_in(self) -> None:
        while self._changed:
            id, content = self._changed.popitem()
            surface = self._surfaces.by_id.get(id)
            if surface and self._client.basic_catalog and surface.catalog_id in basic.IDS:
                surface = replace(surface, catalog_id=self._client.basic_catalog)
            content["a2ui_operations"] = surface.redraw(id) if surface else [message_of("deleteSurface", id)]


def is_deleted(message: Json) -> bool:
    """A renderer that is given only a surface's deletion waits for it to be drawn."""
    match message:
        case {"activityType": "a2ui-surface", "content": {"a2ui_operations": [{"deleteSurface": _}]}}:
            return True
    return False
