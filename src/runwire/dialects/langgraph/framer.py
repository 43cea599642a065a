"""A LangGraph server's events, each with an id of its own.

Its ids are `MILLISECOND-N`. Under `langgraph dev`, N is always 0, so events share ids, and `Last-Event-ID` skips the
rest of its millisecond. So each record's place within its id is added, and a rejoin asks for that millisecond again.
"""

import time
from io import BytesIO

from runwire.dialects.framing import Record, ServerSentEvents

_OVERLAP_MS = 2000
_BLANK = b"\r\n\r\n"


def replay_from(last_id: str | None) -> str:
    """The `Last-Event-ID` that leaves out nothing after that record."""
    stamp, dash, _ = (last_id or "").partition("-")
    if dash and stamp.isdecimal():
        return f"{max(int(stamp) - 1, 0)}-0"
    return last_id.partition("#")[0] if last_id else "0-0"


class StampedEvents(ServerSentEvents):
    """The dev server also sends twice what happens while it replays: once in the replay, and again after it."""

    def __init__(self) -> None:
        super().__init__()
        self._opened = int(time.time() * 1000)
        self._first = b""
        self._group: list[Record] = []  # the records with the newest id
        self._groups: set[bytes] = set()
        self._went_back = False

    def feed(self, data: bytes) -> list[Record]:
        records, groups = [], self._groups
        for record in self._framed(data):
            id = record[2]
            if id not in groups:
                if id:
                    self._first = self._first or id
                    groups.add(id)
                    self._group, self._went_back = [record], False
                records.append(record)
            elif id != self._group[0][2]:
                self._went_back = True
            elif not self._is_repeat(record):
                self._group.append(record)
                records.append((record[0], record[1], b"%b#%d" % (id, len(self._group))))
        return records

    def _framed(self, data: bytes) -> list[Record]:
        """Events are long and all laid out alike, so those in the middle of a read are cut out directly."""
        start, end = data.find(_BLANK) + 4, data.rfind(_BLANK) + 4
        lines = BytesIO(data[start:end]).readlines()  # several times as quick as `split` on long lines
        middle = [
            (name[7:].strip(), payload[6:-2], id[4:].strip())
            for name, payload, id, blank in zip(*[iter(lines)] * 4, strict=False)
            if name[:7] == b"event: " and payload[:6] == b"data: " and id[:4] == b"id: " and blank == b"\r\n"
            if name.find(13) + payload.find(13) + id.find(13) == len(name) + len(payload) + len(id) - 6  # one CR each
        ]
        if not middle or len(middle) * 4 != len(lines):
            return super().feed(data)
        return [*super().feed(data[:start]), *middle, *super().feed(data[end:])]

    def _is_repeat(self, record: Record) -> bool:
        """A model may say the same thing twice in a millisecond, so that is believed except just after a rejoin."""
        just_rejoined = self._age(self._first) < 0 <= self._age(record[2]) < _OVERLAP_MS
        return (self._went_back or just_rejoined) and record in self._group

    def _age(self, id: bytes) -> int:
        stamp = id.partition(b"-")[0][:20]
        return int(stamp) - self._opened if stamp.isdigit() else _OVERLAP_MS
