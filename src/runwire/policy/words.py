"""Finding the words of a list. As one regular expression, ten thousand would take seconds to compile."""

import re
from collections.abc import Iterable, Iterator

from runwire.policy.finders import LOOK, Finder, Span

_STARTS = re.compile(r"\b\w|[^\w\s]", re.ASCII).finditer
_WITHIN_WORD = re.compile(r"\w\w", re.ASCII).match


class Words(Finder):
    """In any case, with any spaces between them, and not within a longer word, as far as the script has spaces."""

    def __init__(self, name: str, words: Iterable[str]) -> None:
        self._name = name
        self._words = {"".join(map(str.casefold, " ".join(word.split()))) for word in words} - {""}
        self._beginnings = {word[:n] for word in self._words for n in range(1, len(word) + 1)}

    def probe(self, text: str, at: int) -> int:
        for start, _, may_go_on in self._attempts(text, at):
            return start if may_go_on else LOOK
        return len(text)

    def may_match(self, text: str) -> bool:
        return any(self.spans(text, 0))

    def tail(self, text: str, at: int) -> int:
        return next((start for start, _, may_go_on in self._attempts(text, at) if may_go_on), len(text))

    def spans(self, text: str, at: int) -> Iterator[Span]:
        return (Span(start, end, self._name, start) for start, end, _ in self._attempts(text, at) if end)

    def _attempts(self, text: str, at: int) -> Iterator[tuple[int, int, bool]]:
        """Where each starts, where its longest word ends if it has one, and whether it runs into the text's end."""
        for found in _STARTS(text, at):
            read, end = "", 0
            for place in range(found.start(), len(text)):
                character = text[place]
                if character.isspace():
                    read += "" if read[-1:] == " " else " "
                else:
                    read += character.casefold()
                if read not in self._beginnings:
                    if end:
                        yield found.start(), end, False
                    break
                if read in self._words and not _WITHIN_WORD(text, place):
                    end = place + 1
            else:
                yield found.start(), end, True
