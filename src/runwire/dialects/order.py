"""Dropping repeats and mending disorder, for streams whose records carry ids or numbers."""

from typing import Literal

from runwire.dialects.framing import Record
from runwire.model.errors import RunFailure

Numbering = Literal["auto", "opaque", "none"]

WINDOW = 1024  # records that may wait for a missing one
_REMEMBERED = 1 << 16
_MOST_DIGITS = 9  # a longer number is a time, not a count


class Order:
    """Ids that are whole numbers count the records; any other id only names its record."""

    def __init__(self, numbering: Numbering = "auto", first: int | None = None) -> None:
        self.last_id = b""  # of the newest record that was passed on
        self.held: dict[int, list[Record]] = {}
        self._numbering = numbering
        self._first = self._next = first
        self._seen: dict[bytes, int] = {}  # id: the hash of its payload

    def accept(self, record: Record) -> list[Record]:
        """The records that can now be read, in order."""
        _, payload, id = record
        if not id or self._numbering == "none":
            if not self.held:
                self.last_id = id or self.last_id
                return [record]
            return self._hold(max(self.held), record)
        if id in self._seen:
            if self._seen[id] == hash(payload):
                return []
            if id != self.last_id:  # a replay, written out afresh
                return []
            self._numbering = "none"  # several records share an id, so it tells nothing
            return self.accept(record)
        if self._numbering == "auto" and id.isdigit() and len(id) <= _MOST_DIGITS:
            return self._accept_counted(int(id), record)
        return [self._passed(record)]

    def gap(self) -> RunFailure:
        message = (
            f"Event {self._next} of the backend's stream never came. "
            'If its ids are not meant to be consecutive, set numbering = "opaque".'
        )
        return RunFailure("upstream_gap", message, retryable=True)

    def _accept_counted(self, number: int, record: Record) -> list[Record]:
        if self._next is None or self._first is None:
            self._first = self._next = number
        if number < self._first:
            message = f"Event {number} of the backend's stream came after later ones had been read. Set first_number."
            raise RunFailure("upstream_gap", message, retryable=True)
        if number < self._next or number in self.held:
            return []
        if number > self._next:
            return self._hold(number, record)
        ready = [self._passed(record)]
        self._next += 1
        while self._next in self.held:
            ready += map(self._passed, self.held.pop(self._next))
            self._next += 1
        return ready

    def _hold(self, number: int, record: Record) -> list[Record]:
        waiting = self.held.setdefault(number, [])
        waiting.append(record)
        if len(self.held) > WINDOW or len(waiting) > WINDOW:
            raise self.gap()
        return []

    def _passed(self, record: Record) -> Record:
        if id := record[2]:
            if len(self._seen) == _REMEMBERED:
                self._seen = dict(list(self._seen.items())[_REMEMBERED // 2 :])
            self.last_id, self._seen[id] = id, hash(record[1])
        return record
