"""What a reader may not see of an agent's runs."""

from collections.abc import Sequence

from msgspec import Struct


class Hidden(Struct, frozen=True):
    names: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, names: Sequence[str]) -> "Hidden":
        """Raises `ValueError`."""
        return cls(frozenset(names))
