"""Three ways to find what is to be masked: by a known format, by an operator's pattern, and by its exact value."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import re2

from runwire.policy.formats import Format
from runwire.policy.regexes import Regex

SECRET = "secret"
FILTERED = "filter"  # the name of the mask that a filter's words get
BLOCKED = "blocked"  # the same, for a filter that ends the run
LOOK = -1  # from `probe`: there may be a match

_SHORT = 512  # characters: beyond this, RE2 is the quicker way to rule a match out
_HEAD = 3


class Span(NamedTuple):
    start: int
    end: int
    name: str | None  # None for a placeholder, within which nothing is masked again
    reach: int  # where the match that holds it starts


class Finder(Protocol):
    """What stands in `text` before `at` is there only to be looked back at."""

    needs_probe: bool = True  # False if another finder's `probe` stirs at whatever this one finds

    def probe(self, text: str, at: int) -> int:
        """The quick answer for a delta: `tail`, if surely no match begins before that, or else `LOOK`."""

    def may_match(self, text: str) -> bool:
        """False only if no line of it has a match, nor any lines together."""

    def tail(self, text: str, at: int) -> int:
        """The first place from which more text could make or change a match."""

    def spans(self, text: str, at: int) -> Iterable[Span]: ...


class Formats(Finder):
    def __init__(self, formats: Mapping[str, Sequence[Format]]) -> None:
        listed = [(name, format) for name, group in formats.items() for format in group]
        self._formats = [(name, re.compile(format.pattern, re.ASCII), format.check) for name, format in listed]
        forms = [Regex(format.pattern) for _, format in listed]
        tails = "|".join(rf"{form.begun}\Z" for form in forms)
        self._tail = re.compile(tails, re.ASCII).search
        self._first = _first_of([*(rf"{form.begun}\Z" for form in forms), *(form.whole for form in forms)])
        self._present = _set_of(form.loose for form in forms)
        self._longest: int = max(form.longest for form in forms)

    def probe(self, text: str, at: int) -> int:
        if len(text) > _SHORT:
            return LOOK
        if (found := self._first(text, at)) is None:
            return len(text)
        return found.start(found.lastindex or 0) if found.end() == len(text) else LOOK

    def may_match(self, text: str) -> bool:
        return bool(self._present(text))

    def tail(self, text: str, at: int) -> int:
        found = self._tail(text, max(at, len(text) - self._longest))
        return found.start() if found else len(text)

    def spans(self, text: str, at: int) -> Iterator[Span]:
        for n in self._present(text) or ():
            name, pattern, check = self._formats[n]
            found = pattern.search(text, at)
            while found:
                if passes := check(found):
                    yield Span(found.start(pattern.groups), found.end(), name, found.start())
                found = pattern.search(text, found.end() if passes else found.start() + 1)


class Patterns(Finder):
    """They run on RE2, so that no pattern and no text can take more than linear time."""

    def __init__(self, patterns: Sequence[tuple[str | None, Regex]]) -> None:
        """Raises `ValueError`."""
        self._patterns = [(name, _compiled(form.whole)) for name, form in patterns]
        begun = "|".join(form.begun for _, form in patterns if form.begun)
        self._tail = _compiled(rf"(?:{begun})\z")
        self._present = _set_of([*(form.whole for _, form in patterns), self._tail.pattern])

    def probe(self, text: str, at: int) -> int:
        present = self._present(text)
        return len(text) if not present else self.tail(text, at) if present == [len(self._patterns)] else LOOK

    def may_match(self, text: str) -> bool:
        return any(n < len(self._patterns) for n in self._present(text) or ())

    def tail(self, text: str, at: int) -> int:
        found = self._tail.search(text, at)
        return found.start() if found else len(text)

    def spans(self, text: str, at: int) -> Iterator[Span]:
        for name, pattern in (self._patterns[n] for n in self._present(text) or () if n < len(self._patterns)):
            yield from (Span(found.start(), found.end(), name, found.start()) for found in pattern.finditer(text, at))


class Values(Finder):
    """Credentials. What is held back depends only on their first characters, or it would tell a guess from a hit."""

    def __init__(self) -> None:
        self.known: frozenset[str] = frozenset()
        self._heads = re.compile("(?!)")
        self._longest: dict[str, int] = {}  # by each beginning of a head

    def add(self, values: Iterable[str]) -> None:
        if new := set(values) - self.known:
            self.known |= new
            ordered = sorted(self.known, key=len)
            self._longest = {value[:n]: len(value) for value in ordered for n in range(1, _HEAD + 1)}
            self._heads = re.compile("|".join(re.escape(h) + r"\Z" * (len(h) < _HEAD) for h in sorted(self._longest)))

    def probe(self, text: str, at: int) -> int:
        if self._heads.search(text, at) is None:
            return len(text)
        return LOOK if self.may_match(text) else self.tail(text, at)

    def may_match(self, text: str) -> bool:
        return any(value in text for value in self.known)

    def tail(self, text: str, at: int) -> int:
        found = self._heads.search(text, max(at, len(text) - max(self._longest.values(), default=0)))
        while found:
            rest = text[found.start() :]
            if len(rest) < self._longest[found[0]] and (rest.split() == [rest] or self._has_spaces(found[0])):
                return found.start()
            found = self._heads.search(text, found.start() + 1)
        return len(text)

    def spans(self, text: str, at: int) -> Iterator[Span]:
        for value in self.known:
            start = text.find(value, at)
            while start >= 0:
                yield Span(start, start + len(value), SECRET, start)
                start = text.find(value, start + len(value))

    def _has_spaces(self, head: str) -> bool:
        return any(value.startswith(head) and value.split() != [value] for value in self.known)


def _first_of(ways: list[str]) -> Callable[[str, int], re.Match[str] | None]:
    """Finds the first place where one of them matches. If the result has a group, that is the match."""
    heads = [re.match(r"\w|\\\W|", way, re.ASCII)[0] for way in ways]  # type: ignore[index]
    if not all(heads):  # no format begins between two digits or two small letters, so a run of them is one step
        return re.compile(rf"(?>\d+|[a-z]+|[\s\S])*?({'|'.join(ways)})", re.ASCII).match
    rests = defaultdict(list)  # the engine skips to the next first character, and then tries only its ways
    for head, way in zip(heads, ways, strict=True):
        rests[head].append(way.removeprefix(head))
    return re.compile("|".join(f"{head}(?:{'|'.join(rest)})" for head, rest in rests.items()), re.ASCII).search


def _options() -> Any:
    options = re2.Options()
    options.log_errors, options.max_mem = False, 32 << 20
    return options


def _compiled(source: str) -> Any:
    try:
        return re2.compile(source, _options())
    except re2.error as error:
        raise ValueError(f"RE2 cannot run it: {error.args[0].decode(errors='replace')[:200]}") from None


def _set_of(sources: Iterable[str]) -> Any:
    """A function from a text to the numbers of those that match it, found in one pass."""
    patterns = re2.Set.SearchSet(_options())
    for source in sources:
        patterns.Add(source)
    patterns.Compile()
    return patterns.Match
