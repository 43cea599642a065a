"""File and data parts as blocks."""

import mimetypes
from pathlib import PurePosixPath
from typing import Any

from runwire.dialects.a2a.wire import A2aOptions, OldFile, Part
from runwire.model.a2ui.base import KINDS, OLD_KINDS
from runwire.model.events import Private
from runwire.model.writer import Writer


class Parts:
    def __init__(self, writer: Writer, options: A2aOptions) -> None:
        self._writer = writer
        self._wrapped = options.is_old_rest

    def surface_messages(self, part: Part) -> list[dict[str, Any]]:
        """They are known by their shape, since agents disagree on the media type and on where it goes."""
        data = self._data(part)
        messages = data if isinstance(data, list) else [data]
        return messages if all(map(_is_a2ui, messages)) else []

    def write(self, part: Part, lane: Writer, name: str | None, mark: Private) -> None:
        """`mark` is kept with the block, so that the part is known when it comes again in a snapshot."""
        old = part.file or OldFile()
        url, inline = part.url or old.uri or old.file_with_uri, part.raw or old.bytes or old.file_with_bytes
        if url or inline:
            name = part.filename or old.name or name
            media_type = part.media_type or old.mime_type or mimetypes.types_map.get(PurePosixPath(name or "").suffix)
            url = url or f"data:{media_type or 'application/octet-stream'};base64,{inline}"
            is_image = (media_type or "").startswith("image/")
            lane.block("image" if is_image else "file", url=url, media_type=media_type, name=name).close(mark)
        elif messages := self.surface_messages(part):
            for message in messages:
                if message.keys() != {"deleteSurface"}:
                    self._writer.remember(old_a2ui=bool(message.keys() & OLD_KINDS))
                lane.ui(message, mark)
        elif part.data is not None:
            lane.block("data", data=self._data(part), name=name).close(mark)

    def _data(self, part: Part) -> Any:
        return part.data.get("data") if self._wrapped and isinstance(part.data, dict) else part.data


def _is_a2ui(message: Any) -> bool:
    return isinstance(message, dict) and any(isinstance(message.get(key), dict) for key in (*OLD_KINDS, *KINDS))
