"""Taking credentials out of a response's bytes, also where a model has spelled one over several records."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import accumulate

from runwire.backends.capture.notes import Read
from runwire.policy.finders import SECRET
from runwire.policy.texts import placeholder

Cut = tuple[int, int, bytes]  # from, to, and what stands there instead

_MASK = placeholder(SECRET).encode()
# A JSON string with its key, or a record that is only a text.
_PIECE = re.compile(rb'"(\w{1,40})" ?: ?"((?:[^"\\]++|\\.)*+)"|^data: ?+(?![{\[])"?+([^\r\n]*?)"?\r?$', re.MULTILINE)


def scrubbed(body: bytes, reads: list[Read], secrets: Collection[str]) -> tuple[bytes, list[Read]]:
    """The reads get the sizes that they now have."""
    longest_first = sorted((secret.encode(errors="replace") for secret in secrets), key=len, reverse=True)
    whole = [(*found.span(), _MASK) for found in _search(body, longest_first)]
    parts, done, size, moves = [], 0, 0, [(0, 0, 0)]  # each cut's start and end, and its end in the result
    for start, end, instead in sorted([*whole, *_spelled(body, longest_first)], key=lambda cut: (cut[0], -cut[1])):
        if end > done:
            parts.append(body[done:start] + instead if start >= done else b"")
            moves.append((max(start, done), end, size := size + len(parts[-1])))
            done = end

    def moved(place: int) -> int:
        _, end, now = moves[max(0, bisect_right(moves, (place,)) - 1)]
        return now + max(0, place - end)

    ends = [0, *map(moved, accumulate(size for *_, size in reads))]
    resized = [(at, kind, ends[n + 1] - ends[n]) for n, (at, kind, _) in enumerate(reads)]
    return b"".join([*parts, body[done:]]), resized


def _search(data: bytes, secrets: list[bytes]) -> Iterable[re.Match[bytes]]:
    """`in` is far quicker than a pattern, which would hold up the event loop's thread while it searched."""
    present = [re.escape(secret) for secret in secrets if secret in data]
    return re.finditer(b"|".join(present), data) if present else ()


def _spelled(body: bytes, secrets: list[bytes]) -> Iterator[Cut]:
    """The deltas of one text have the same key, in whichever dialect."""
    by_key: defaultdict[bytes | None, list[tuple[int, int]]] = defaultdict(list)
    for piece in _PIECE.finditer(body):
        by_key[piece[1]].append(piece.span(2 if piece[1] else 3))
    for spans in by_key.values():
        offsets = [0, *accumulate(end - start for start, end in spans)]
        for found in _search(b"".join(body[start:end] for start, end in spans), secrets):
            first = bisect_right(offsets, found.start()) - 1
            for n in range(first, bisect_right(offsets, found.end() - 1)):
                (start, end), shift = spans[n], spans[n][0] - offsets[n]
                yield max(start, found.start() + shift), min(end, found.end() + shift), _MASK if n == first else b""
