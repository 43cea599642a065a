"""What becomes of a block's private side once its text is no longer what the backend wrote."""

import re
from typing import Any

from runwire.model import events as ev
from runwire.model.events import Event, Private

SIGNATURE = re.compile(r"signature\Z", re.IGNORECASE)


def without_seal(private: Private, kind: str) -> Private:
    """No signature fits it, and no citation's place."""
    kept: Private = {} if kind == "reasoning" else _unsigned(private)
    kept.pop("cited", None)
    return kept | _only(private, "memo")


class Alterations:
    """For the changes that a hook makes. A message's private side may hold its text, and no mask can find it there."""

    def __init__(self) -> None:
        self._blocks: dict[str, ev.BlockStarted] = {}
        self._changed: set[str] = set()  # blocks, and their messages

    def note(self, block_id: str) -> None:
        self._changed |= {block_id, self._blocks[block_id].message_id}

    def follow(self, event: Event) -> Event:
        match event:
            case ev.BlockStarted():
                self._blocks[event.block_id] = event
            case ev.BlockFinished():
                block = self._blocks.pop(event.block_id)
                if event.private and event.block_id in self._changed:
                    event.private = without_seal(event.private, block.kind) or None
            case ev.MessageFinished() if event.private and event.message_id in self._changed:
                event.private = _only(event.private, "memo", "id", "ids", "task") or None
        return event


def _only(private: Private, *keys: str) -> Private:
    return {key: private[key] for key in keys if key in private}


def _unsigned(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unsigned(item) for key, item in value.items() if not SIGNATURE.search(key)}
    return [_unsigned(item) for item in value] if isinstance(value, list) else value
