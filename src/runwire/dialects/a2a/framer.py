from runwire.dialects.framing import Framer, Record, ServerSentEvents, WholeBody


class EventsOrJson:
    """A stream is SSE, but an error before it, or a task that was asked for, is one JSON document."""

    def __init__(self) -> None:
        self.stray = b""
        self._framer: Framer | None = None

    def feed(self, data: bytes) -> list[Record]:
        if self._framer is None:
            if not (data := data.lstrip()):
                return []
            self._framer = WholeBody() if data.startswith(b"{") else ServerSentEvents()
        return self._framer.feed(data)

    def close(self) -> list[Record]:
        if self._framer is None:
            return []
        records = self._framer.close()
        self.stray = self._framer.stray
        return records
