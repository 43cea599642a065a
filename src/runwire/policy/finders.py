"""Three ways to find what is to be masked: by a known format, by an operator's pattern, and by its exact value."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import re2

from runwire.policy.formats import Format
from runwire.policy.regexes import Regex

SECRET = "secret"
FILTERED = "filter"  # the name of the mask that a filter's words get
BLOCKED = "blocked"  # the same, for a filter that ends the run
LOOK = -1  # from `probe`: there may be a match

_SHORT = 512  # characters: beyond this, RE2 is the quicker way to rule a match out
_WINDOW = 1 << 16  # characters that Python's engine reads in one call, during which no other thread runs
_HEAD = 3
_ALPHABETS = [re.compile(kind, re.ASCII).fullmatch for kind in (r"[\w.+/=~%-]+", r"\S+")]

Search = Callable[[str, int], Any]
Way = tuple[str, Search]  # for RE2, what matches whenever the search would find something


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
        self._forms = forms = [Regex(format.pattern) for _, format in listed]
        self._tail = _first_of([rf"{form.begun}\Z" for form in forms])
        self._first = _first_of([*(rf"{form.begun}\Z" for form in forms), *(form.whole for form in forms)])
        self._present = _set_of(form.loose for form in forms)
        self._longest: int = max(form.longest for form in forms)

    def ways(self) -> Iterator[Way]:
        for form, (_, pattern, _) in zip(self._forms, self._formats, strict=True):
            yield form.loose, pattern.search
            yield rf"{form.loosely_begun}\z", re.compile(rf"{form.begun}\Z", re.ASCII).search

    def probe(self, text: str, at: int) -> int:
        if len(text) > _SHORT:
            return LOOK
        if (found := self._first(text, at)) is None:
            return len(text)
        return found.start() if found.end() == len(text) else LOOK

    def may_match(self, text: str) -> bool:
        return bool(self._present(text))

    def tail(self, text: str, at: int) -> int:
        found = self._tail(text, max(at, len(text) - self._longest))
        return found.start() if found else len(text)

    def spans(self, text: str, at: int) -> Iterator[Span]:
        for n in self._present(text) or ():
            name, pattern, check = self._formats[n]
            search = pattern.search if len(text) <= _WINDOW else partial(_in_windows, pattern, self._forms[n].longest)
            found = search(text, at)
            while found:
                if passes := check(found):
                    yield Span(found.start(pattern.groups), found.end(), name, found.start())
                found = search(text, found.end() if passes else found.start() + 1)


class Patterns(Finder):
    """They run on RE2, so that no pattern and no text can take more than linear time."""

    def __init__(self, patterns: Sequence[tuple[str | None, Regex]]) -> None:
        """Raises `ValueError`."""
        self._patterns = [(name, _compiled(form.whole)) for name, form in patterns]
        begun = "|".join(form.begun for _, form in patterns if form.begun)
        self._tail = _compiled(rf"(?:{begun})\z")
        self._present = _set_of(form.whole for _, form in patterns)

    def ways(self) -> Iterator[Way]:
        return ((pattern.pattern, pattern.search) for pattern in (*(each for _, each in self._patterns), self._tail))

    def probe(self, text: str, at: int) -> int:
        return LOOK

    def may_match(self, text: str) -> bool:
        return bool(self._present(text))

    def tail(self, text: str, at: int) -> int:
        found = self._tail.search(text, at)
        return found.start() if found else len(text)

    def spans(self, text: str, at: int) -> Iterator[Span]:
        for name, pattern in (self._patterns[n] for n in self._present(text) or ()):
            yield from (Span(found.start(), found.end(), name, found.start()) for found in pattern.finditer(text, at))


class Together(Finder):
    """Several finders behind one probe: a single pass of RE2 says which of their many expressions are worth running."""

    def __init__(self, finders: Sequence[Formats | Patterns]) -> None:
        self._finders = finders
        sources, self._searches = zip(*(way for finder in finders for way in finder.ways()), strict=True)
        self._stirred = _set_of(sources)

    def probe(self, text: str, at: int) -> int:
        tail = end = len(text)
        if end > _SHORT:
            return LOOK
        for n in self._stirred(text[at - 1 :] if at else text) or ():
            if found := self._searches[n](text, at):
                if found.end() < end:
                    return LOOK
                tail = min(tail, found.start())
        return tail

    def may_match(self, text: str) -> bool:
        return any(finder.may_match(text) for finder in self._finders)

    def tail(self, text: str, at: int) -> int:
        return min(finder.tail(text, at) for finder in self._finders)

    def spans(self, text: str, at: int) -> Iterator[Span]:
        return (span for finder in self._finders for span in finder.spans(text, at))


class Values(Finder):
    """Credentials. What is held back depends only on their heads and alphabets, or it would tell a guess from a hit.

    Within a word the head is left showing, or every word that ends in its first letter would be held back.
    """

    def __init__(self) -> None:
        self.known: frozenset[str] = frozenset()
        self._heads = re.compile("(?!)")
        self._longest = 0

    def add(self, values: Iterable[str]) -> None:
        if new := set(values) - self.known:
            self.known |= new
            self._longest = max(map(len, self.known))
            heads = sorted({value[:n] for value in self.known for n in range(1, _HEAD + 1)})
            begun = r"{}(?<![A-Za-z0-9](?s:.){{{}}})\Z".format
            ways = (begun(re.escape(h), len(h)) if len(h) < _HEAD else re.escape(h) for h in heads)
            self._heads = re.compile("|".join(ways))

    def probe(self, text: str, at: int) -> int:
        if self._heads.search(text, at - _HEAD) is None:
            return len(text)
        return LOOK if self.may_match(text) else self.tail(text, at)

    def may_match(self, text: str) -> bool:
        return any(value in text for value in self.known)

    def tail(self, text: str, at: int) -> int:
        tail = len(text)
        found = self._heads.search(text, max(at - _HEAD, len(text) - self._longest))
        while found:
            start = _masked_from(text, found.start())
            tail = start if at <= start < tail and self._may_begin(found[0], text[found.start() :]) else tail
            found = self._heads.search(text, found.start() + 1)
        return tail

    def spans(self, text: str, at: int) -> Iterator[Span]:
        for value in self.known:
            found = text.find(value, max(0, at - _HEAD))
            while found >= 0:
                if (start := _masked_from(text, found)) >= at:
                    yield Span(start, found + len(value), SECRET, start)
                found = text.find(value, found + 1)

    def _may_begin(self, head: str, rest: str) -> bool:
        alike = (value for value in self.known if value.startswith(head) and len(rest) < len(value))
        return any(all(kind(rest) for kind in _ALPHABETS if kind(value)) for value in alike)


def _in_windows(pattern: re.Pattern[str], longest: int, text: str, at: int) -> re.Match[str] | None:
    """As `search` does. No format looks more than one character past its end."""
    for start in range(at, len(text), _WINDOW):
        found = pattern.search(text, start, start + _WINDOW + longest + 1)
        if found and found.start() < start + _WINDOW:
            return found
    return None


def _masked_from(text: str, start: int) -> int:
    before = text[start - 1] if start else ""
    return start + _HEAD if before.isascii() and before.isalnum() else start


def _first_of(ways: list[str]) -> Search:
    """Those with the same first character are put together, so that the engine skips to one and tries only its ways."""
    rests = defaultdict(list)
    for way in ways:
        head = found[0] if (found := re.match(r"\w|\\\W", way, re.ASCII)) else ""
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
