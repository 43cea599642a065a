"""Bounded memories, for what the server notes beside the log."""

from collections.abc import Callable
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Recent(dict[K, V]):
    """Forgets the entries that were put longest ago."""

    __slots__ = ("_limit",)

    def __init__(self, limit: int) -> None:
        super().__init__()
        self._limit = limit

    def put(self, key: K, value: V) -> None:
        self.pop(key, None)
        self[key] = value
        if len(self) > self._limit:
            del self[next(iter(self))]

    def forget_while(self, is_stale: Callable[[V], bool]) -> None:
        """From the oldest on."""
        while self and is_stale(self[oldest := next(iter(self))]):
            del self[oldest]


class RecentByOwner(Generic[K, V]):
    """When it is full, whoever has the most entries loses one. So nobody can push out those who have fewer."""

    def __init__(self, *, each: int, in_all: int) -> None:
        self._each = each
        self._room = in_all
        self._entries: dict[str | None, Recent[K, V]] = {}
        self._owners: dict[int, dict[str | None, None]] = {}  # by how many entries they have, longest there first

    def get(self, owner: str | None, key: K, default: V) -> V:
        return self._entries[owner].get(key, default) if owner in self._entries else default

    def put(self, owner: str | None, key: K, value: V) -> None:
        own = self._entries.setdefault(owner, Recent(self._each))
        before = len(own)
        own.put(key, value)
        self._recount(owner, before)
        if self._room < 0:
            loser = next(iter(self._owners[max(self._owners)]))
            if len(own) == len(self._entries[loser]) > 1:
                loser = owner
            self.discard(loser, next(iter(self._entries[loser])))

    def discard(self, owner: str | None, key: K) -> None:
        if (own := self._entries.get(owner)) and key in own:
            del own[key]
            self._recount(owner, len(own) + 1)

    def _recount(self, owner: str | None, before: int) -> None:
        now = len(self._entries[owner])
        self._room -= now - before
        if before:
            del self._owners[before][owner]
            if not self._owners[before]:
                del self._owners[before]
        if now:
            self._owners.setdefault(now, {})[owner] = None
        else:
            del self._entries[owner]
