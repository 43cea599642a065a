"""An agent's masks: which there are, and which of them hold for a tool."""

import re
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache

from runwire.policy import formats
from runwire.policy.credentials import CONFIGURED
from runwire.policy.finders import BLOCKED, FILTERED, SECRET, Finder, Formats, Patterns
from runwire.policy.regexes import Regex
from runwire.policy.words import Words

BUILT_IN = (SECRET, *formats.PERSONAL)
FILTERS = frozenset({FILTERED, BLOCKED})

Named = Sequence[tuple[str, Regex | Words]]


class Masks:
    def __init__(
        self, built_in: Collection[str] = (SECRET,), own: Named = (), exempt: Mapping[str, Sequence[str]] | None = None
    ) -> None:
        """`exempt` gives, by pattern of tool names, the masks that do not hold for those tools."""
        self.built_in = frozenset(built_in)
        self.own = own
        self.exempt = exempt or {}
        self.names = self.built_in | {name for name, _ in own}
        self._finders: dict[frozenset[str], list[Finder]] = {}

    def names_for(self, tool: str) -> frozenset[str]:
        return self.names.difference(*(names for pattern, names in self.exempt.items() if fnmatchcase(tool, pattern)))

    def finders(self, names: frozenset[str] | None = None) -> list[Finder]:
        """Raises `ValueError` for a pattern that cannot be run."""
        names = self.names if names is None else names
        if (finders := self._finders.get(names)) is None:
            finders = [CONFIGURED, _secrets()] if SECRET in names else []
            if personal := names.intersection(formats.PERSONAL):
                finders.append(_personal(personal))
            if own := [(name, rule) for name, rule in self.own if name in names]:
                known = "|".join(map(re.escape, sorted({*self.names, *BUILT_IN, *FILTERS})))
                placeholders = Regex(rf"\[masked:(?:{known})(?::[0-9a-f]{{4}}\+*)?\]")
                finders.append(Patterns([(None, placeholders), *((n, r) for n, r in own if isinstance(r, Regex))]))
                finders += [rule for _, rule in own if isinstance(rule, Words)]
            self._finders[names] = finders
        return finders

    def plus(self, own: Named) -> "Masks":
        return Masks(self.built_in, [*self.own, *own], self.exempt) if own else self


DEFAULT = Masks()


@cache
def _secrets() -> Formats:
    return Formats({SECRET: formats.SECRETS})


@cache
def _personal(names: frozenset[str]) -> Formats:
    return Formats({name: formats.PERSONAL[name] for name in sorted(names)})
