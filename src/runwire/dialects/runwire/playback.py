"""The decoder for a run that was stored, and is played again."""

from typing import Any

from runwire.dialects.runwire.decoder import RunwireDecoder
from runwire.model.a2ui.base import message_of
from runwire.model.surfaces import surface_id_of
from runwire.model.writer import Writer


class Playback(RunwireDecoder):
    keeps_place = False

    def _draw(self, lane: Writer, message: Any) -> None:
        """A surface that is made again starts empty. Components were checked once, by catalogs that may not be here."""
        surfaces, id = lane.ledger.surfaces, surface_id_of(message)
        if id in surfaces.by_id and "createSurface" in message:
            lane.ui(message_of("deleteSurface", id))
        if id in surfaces.by_id and "updateComponents" in message:
            surfaces.apply(message := lane.outbox.masking.value(message))
            lane.block("ui", data=message).close()
        else:
            lane.ui(message)
