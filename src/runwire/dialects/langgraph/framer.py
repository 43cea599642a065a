"""A LangGraph server's events, each with an id of its own.

Its ids are `MILLISECOND-N`. Under `langgraph dev`, N is always 0, so events share ids, and `Last-Event-ID` skips the
rest of its millisecond. So each record's place within its id is added, and a rejoin asks for that millisecond again.
"""

import time

from runwire.dialects.framing import Record, ServerSentEvents

_OVERLAP_MS = 2000


def replay_from(last_id: str | None) -> str:
    """The `Last-Event-ID` that leaves out nothing after that record."""
    stamp, dash, _ = (last_id or "").partition("-")
    if dash and stamp.isdecimal():
        return f"{max(int(stamp) - 1, 0)}-0"
    return last_id.rpartition(".")[0] if last_id else "0-0"


class StampedEvents(ServerSentEvents):
    """The dev server also sends twice what happens while it replays: once in the replay, and again after it."""

    def __init__(self) -> None:
        super().__init__()
        self._opened = int(time.time() * 1000)
        self._stamp = b""
        self._group: list[Record] = []  # the records with that id
        self._groups: set[bytes] = set()
        self._is_replay: bool | None = None
        self._went_back = False

    def feed(self, data: bytes) -> list[Record]:
        records = []
        for record in super().feed(data):
            name, payload, id = record
            if not id:
                records.append(record)
                continue
            if id != self._stamp:
                if id in self._groups:
                    self._went_back = True
                    continue
                self._begin(id)
            elif (self._went_back or self._is_replay) and self._is_repeat(record):
                continue
            self._group.append(record)
            records.append((name, payload, b"%b.%d" % (id, len(self._group))))
        return records

    def _begin(self, id: bytes) -> None:
        if self._is_replay is None:
            self._is_replay = self._age(id) < 0
        self._groups.add(id)
        self._stamp, self._group, self._went_back = id, [], False

    def _is_repeat(self, record: Record) -> bool:
        """A model may say the same thing twice in a millisecond, so that is believed except just after a rejoin."""
        return (self._went_back or 0 <= self._age(record[2]) < _OVERLAP_MS) and record in self._group

    def _age(self, id: bytes) -> int:
        stamp = id.partition(b"-")[0][:20]
        return int(stamp) - self._opened if stamp.isdigit() else _OVERLAP_MS
