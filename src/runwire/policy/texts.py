"""Masking a text, whole or as it streams, with the same result."""

import re
from collections.abc import Iterable, Iterator, Sequence

from runwire.policy.finders import BLOCKED, Finder, Span
from runwire.policy.formats import LOOK_BEHIND

PLACEHOLDER = re.compile(r"\[masked:([\w-]+)[\]:]")

_LONG_TAIL = 4096  # characters


def placeholder(name: str) -> str:
    return f"[masked:{name}]"


def masked(text: str, finders: Sequence[Finder]) -> str:
    """The same object, if there is nothing to mask."""
    return with_placeholders(text, spans_in(text, 0, finders))


def with_placeholders(text: str, spans: list[Span]) -> str:
    return replaced(text, 0, len(text), spans) if spans and any(unspared(spans)) else text


def spans_in(text: str, at: int, finders: Sequence[Finder]) -> list[Span]:
    spans = [span for finder in finders for span in finder.spans(text, at)]
    spans.sort(key=lambda span: (span.start, -span.end, span.name or ""))
    return spans


def replaced(text: str, start: int, end: int, spans: Iterable[Span]) -> str:
    """Spans that overlap become one placeholder, so that no part of either shows."""
    parts, done = [], start
    for span in unspared(spans):
        if span.start >= done:
            parts += [text[done : span.start], placeholder(span.name or "")]
        done = max(done, span.end)
    return "".join([*parts, text[done:end]])


def unspared(spans: Iterable[Span]) -> Iterator[Span]:
    """Nothing within a placeholder is masked again."""
    spared = 0
    for span in spans:
        if span.name is None:
            spared = span.end
        elif span.end > spared:
            yield span


class TextStream:
    __slots__ = ("_at", "_due", "_finders", "_kept", "_may_block", "_probes", "changed", "is_blocked")

    def __init__(self, finders: Sequence[Finder], may_block: bool = False) -> None:
        self.changed = False
        self._may_block = may_block
        self.is_blocked = False  # it has met a word that ends the run, and gave out only what came before
        self._finders = finders
        self._probes = [finder.probe for finder in finders if finder.needs_probe]
        self._kept = ""  # the end of what has been given out, and then what is held back
        self._at = 0  # where the one ends and the other begins
        self._due = 0

    @property
    def holds(self) -> bool:
        return len(self._kept) > self._at

    def feed(self, delta: str) -> str:
        """What can now be given out, perhaps nothing."""
        text, at = self._kept + delta, self._at
        cut = len(text)
        if cut < self._due:
            self._kept = text
            return ""
        for probe in self._probes:
            if (tail := probe(text, at)) < cut:
                cut = tail
        if cut >= at:
            ready = text[at:cut]
        else:
            ready, cut = self._settled(text, min(finder.tail(text, at) for finder in self._finders))
        if cut > LOOK_BEHIND:
            self._kept, self._at = text[cut - LOOK_BEHIND :], LOOK_BEHIND
        else:
            self._kept, self._at = text, cut
        return ready

    def close(self) -> str:
        text, self._kept = self._kept, ""
        return self._settled(text, len(text))[0] if len(text) > self._at else ""

    def _settled(self, text: str, cut: int) -> tuple[str, int]:
        spans = spans_in(text, self._at, self._finders)
        for span in sorted(spans, key=lambda span: -span.reach):
            cut = span.reach if span.reach < cut < span.end else cut
        spans = [span for span in spans if span.end <= cut]
        ready = replaced(text, self._at, cut, spans)
        if self._may_block and (starts := [span.start for span in unspared(spans) if span.name == BLOCKED]):
            ready, self.is_blocked = (
                replaced(text, self._at, starts[0], [s for s in spans if s.start < starts[0]]),
                True,
            )
        self.changed |= ready != text[self._at : cut]
        held = len(text) - cut  # reading a long tail again at every delta would be quadratic
        self._due = held + held // 4 if held > _LONG_TAIL else 0
        return ready, cut
