"""Numbers by key, in memory that forked workers share.

prometheus_client's own way needs a folder, and an environment variable that would hold for a host's metrics too.
"""

import logging
import mmap
from collections import defaultdict
from collections.abc import Callable, Iterator

import msgspec

Key = tuple[str, ...]

_MOST = 1 << 15  # numbers of one worker
_VALUES, _ROOM = 8 * _MOST, 256 * _MOST  # bytes. A page takes no memory until it is used
_KEYS = msgspec.json.Decoder(Key)


class Tally:
    """Each worker writes only to its own place, so there is no lock. The one that replaces it carries on there.

    A place holds doubles and then their keys, as JSON lines. The first double is the keys' length.
    """

    def __init__(self, workers: int = 1) -> None:
        # A host may fork too, and its workers would all write to the one place.
        access = mmap.ACCESS_WRITE if workers > 1 else mmap.ACCESS_COPY
        whole = memoryview(mmap.mmap(-1, workers * _ROOM, access=access))
        places = (whole[at : at + _ROOM] for at in range(0, len(whole), _ROOM))
        self._places = [(place[:_VALUES].cast("d"), place[_VALUES:]) for place in places]
        self.take_place(0)

    def take_place(self, number: int) -> None:
        self._values, self._keys = self._places[number]
        self._index = {key: at for at, key in _listed(self._values[0], self._keys)}
        self._is_full = False

    def add(self, key: Key, amount: float = 1) -> None:
        if at := self._index.get(key) or self._enter(key):
            self._values[at] += amount

    def set(self, key: Key, value: float) -> None:
        if at := self._index.get(key) or self._enter(key):
            self._values[at] = value

    def clear(self, is_stale: Callable[[Key], bool]) -> None:
        for key, at in self._index.items():
            if is_stale(key):
                self._values[at] = 0

    def read(self) -> dict[Key, list[float]]:
        """Each worker's value, of those that have one."""
        found = defaultdict(list)
        for values, keys in self._places:
            for at, key in _listed(values[0], keys):
                found[key].append(values[at])
        return found

    def _enter(self, key: Key) -> int | None:
        line, used, at = msgspec.json.encode(key) + b"\n", int(self._values[0]), len(self._index) + 1
        if at == _MOST or used + len(line) > len(self._keys):
            if not self._is_full:
                logging.getLogger("runwire").error("There is no room for more metrics. A restart clears the old ones.")
            self._is_full = True
            return None
        self._keys[used : used + len(line)] = line
        self._values[0], self._index[key] = used + len(line), at  # only now can another worker see it
        return at


def _listed(used: float, keys: memoryview) -> Iterator[tuple[int, Key]]:
    return enumerate(_KEYS.decode_lines(keys[: int(used)]), 1)
