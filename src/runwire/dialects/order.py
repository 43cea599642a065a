"""Dropping repeats and mending disorder, for streams whose records carry ids or numbers."""

from collections import deque
from collections.abc import Callable
from functools import cache, reduce
from typing import Any, Literal

import msgspec

from runwire.dialects.framing import MAX_RECORD, Record
from runwire.model import jsontext, sizes
from runwire.model.errors import RunFailure

Numbering = Literal["auto", "opaque", "none"]

WINDOW = 1024  # records that may wait for a missing one
MAX_ID = 4096  # bytes. Ids are remembered but not logged, so a run's size does not count them
_REMEMBERED = 1 << 16
_MOST_DIGITS = 9  # a longer number is a time, not a count


class Order:
    """Ids that are whole numbers count the records; any other id only names its record."""

    def __init__(self, numbering: Numbering = "auto", first: int | None = None) -> None:
        self.last_id = b""  # of the newest record that was passed on
        self.held: dict[int, list[Record]] = {}
        self.engaged = False  # it must be shown every record, and not only those with an id
        self.knows_its_place = True  # a stream that goes on after `last_id` would lose and double nothing
        self.adrift = False  # a new connection has sent neither `last_id` nor a later id
        self._numbering = numbering
        self._first = self._next = first
        self._seen: dict[bytes, int] = {}  # id: the hash of its record
        self._dropped = 0  # records that were taken for repeats
        self._echo: tuple[Record, int] = (b"", b"", b""), 0  # the last such to follow its twin at once, and how often
        self._held_count = self._held_size = 0
        self._tail: list[int] = []  # hashes of the records without an id that have followed `last_id`
        self._repeats: deque[int] = deque()  # those of them that a new connection has yet to send again
        self._replaying = False  # a new connection has not yet sent an id that is new
        self._behind = False  # and has gone back to before `last_id`

    def accept(self, record: Record) -> list[Record]:
        """The records that can now be read, in order."""
        id = record[2]
        if not id:
            return self._accept_unnamed(record)
        self.engaged = True
        if self._numbering == "none":
            return self._hold(max(self.held), record) if self.held else self._passed(record)
        counted = self._numbering == "auto" and id.isdigit() and len(id) <= _MOST_DIGITS
        if id not in self._seen:
            return self._accept_counted(int(id), record) if counted else self._passed(record)
        if self._replaying:  # it may have been written out afresh, with another timestamp
            self._behind, self._repeats = id != self.last_id, deque(self._tail)
            self.adrift = self._behind
        elif self._seen[id] == hash(record):
            self._dropped += 1
            if id == self.last_id and not self._tail:
                self._echo = record, 1 + (self._echo[1] if self._echo[0] == record else 0)
        elif counted and id != self.last_id:
            raise _disorder(f"came twice, with different contents. {_hint('none', 'unique')}", int(id))
        else:
            return self._accept_shared(record)
        return []

    def reconnected(self) -> None:
        """What follows starts after `last_id`, or earlier."""
        self.held.clear()
        self._held_count = self._held_size = 0
        self._replaying, self._behind, self._repeats = True, False, deque(self._tail)
        self.adrift = True

    def gap(self) -> RunFailure:
        return _disorder(f"never came. {_hint('opaque', 'consecutive')}", self._next)

    def _accept_shared(self, record: Record) -> list[Record]:
        """Several records share an id, so it tells nothing, and what was dropped as a repeat was none."""
        echo, times = self._echo
        in_place = times if echo[2] == self.last_id and not self._tail else 0
        if self._dropped > in_place:
            message = "Events of the backend's stream share ids, and some had been dropped as repeats."
            raise RunFailure("upstream_gap", f"{message} {_hint('none', 'unique')}")
        self._numbering, self.knows_its_place = "none", False
        return [ready for each in [*[echo] * in_place, record] for ready in self.accept(each)]

    def _accept_unnamed(self, record: Record) -> list[Record]:
        if self._behind:
            return []
        if self._repeats and self._repeats[0] == hash(record[1]):
            self._repeats.popleft()
            return []
        return self._hold(max(self.held), record) if self.held else self._passed(record)

    def _accept_counted(self, number: int, record: Record) -> list[Record]:
        if self._next is None or self._first is None:
            self._first = self._next = number
        if number < self._first:
            raise _disorder(f"came although the first was taken to be {self._first}. Set first_number.", number)
        if number < self._next or number in self.held:
            return []
        if number > self._next:
            self._behind = False
            return self._hold(number, record)
        ready = self._passed(record)
        self._next += 1
        while self._next in self.held:
            for waiting in self.held.pop(self._next):
                self._held_count -= 1
                self._held_size -= sum(map(len, waiting))
                ready += self._passed(waiting)
            self._next += 1
        return ready

    def _hold(self, number: int, record: Record) -> list[Record]:
        self.held.setdefault(number, []).append(record)
        self._held_count += 1
        self._held_size += sum(map(len, record))
        if (self._held_count > WINDOW or self._held_size > MAX_RECORD) and sizes.is_limited():
            raise self.gap()
        return []

    def _passed(self, record: Record) -> list[Record]:
        _, payload, id = record
        if not id:
            if len(self._tail) < _REMEMBERED:
                self._tail.append(hash(payload))
            else:
                self.knows_its_place = False
            return [record]
        if len(id) > MAX_ID and sizes.is_limited():
            raise RunFailure("upstream_too_large", f"The backend gave an event an id of more than {MAX_ID:,} bytes.")
        if len(self._seen) == _REMEMBERED:
            self._seen = dict(list(self._seen.items())[_REMEMBERED // 2 :])
        self.last_id, self._seen[id] = id, hash(record)
        is_new = True
        if self._replaying:
            # The last connection may have ended between this record's data and its id.
            is_new = not self._repeats or self._repeats[-1] != hash(payload)
            self._replaying = self._behind = self.adrift = False
            self._repeats.clear()
        self._tail.clear()
        return [record] if is_new else []


@cache
def number_in(path: str) -> Callable[[bytes], bytes]:
    """Finds a record's id at a dotted path in its JSON, without building the rest."""
    keys = path.split(".")
    kind: Any = int | str
    for key in reversed(keys):
        kind = msgspec.defstruct("Numbered", [("at", kind)], rename={"at": key}, gc=False)
    decoder = msgspec.json.Decoder(kind)

    def number_of(payload: bytes) -> bytes:
        try:
            return str(reduce(lambda value, _: value.at, keys, jsontext.parse(payload, decoder))).encode()
        except (msgspec.DecodeError, UnicodeError):
            return b""

    return number_of


def _hint(numbering: Numbering, quality: str) -> str:
    return f'If its ids are not meant to be {quality}, set numbering = "{numbering}".'


def _disorder(what: str, number: int | None) -> RunFailure:
    return RunFailure("upstream_gap", f"Event {number} of the backend's stream {what}", retryable=True)
