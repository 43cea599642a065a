"""The packed form of a stretch of a thread: every event and its time, in columns that compress well.

A segment is a list of groups, each some consecutive events of one run. Within a group, consecutive deltas of one block
or call share one line of the outline, and differ only in their text and their time. Values that may be sent again
as they change are kept out of the outline, as edits of each other. A segment needs no other to be read.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import accumulate, chain, groupby, pairwise
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import astuple, replace

from runwire.model import jsontext
from runwire.model.events import EVENT, BlockDelta, Event, ToolDelta, encode_lines
from runwire.store.base import PAGE_BYTES, Packer, Segment, damaged, unpack
from runwire.store.edits import Edit
from runwire.store.values import MARK, GrowingValues, Value, Values, without_values

FULL = 384 << 10  # of `Group.size`: a segment that has this much takes no more groups, unless its values go on
REPEATED = 32  # the next segment must hold those whole again, which may cost one part in this many

_MOST = 16 << 20  # even so, unless single values are about as large
_NEWEST = 48  # groups: a thread's newest page, and the turns back to a snapshot
_AN_EVENT = 100  # about its bytes as JSON, apart from its text
_RUN, _LAST_RUN = b"\x01", b"\x02"  # JSON cannot hold these, so they can stand for ids
# Nor can UTF-8 hold these. Tokens end at the same places each time, so marks cost far less than a column of lengths.
_NEXT_DELTA, _NEXT_LINE, _NEXT_GROUP = b"\xff", b"\xfe", b"\xfd"

_encode = msgspec.msgpack.Encoder().encode
_integers = msgspec.msgpack.Decoder(list[int]).decode
_raws = msgspec.msgpack.Decoder(list[Raw]).decode
_edits = msgspec.msgpack.Decoder(list[tuple[int, int, list[int], int]]).decode


class Group(Struct, gc=False):
    count: int  # of events
    time: int  # of the first
    run_id: str
    outline: bytes  # JSON lines, in which a delta's `seq` is how many it stands for
    text: bytes  # of all its deltas, with marks between them
    steps: Raw  # the milliseconds from each event to the next, as MessagePack
    values: list[Value] = []  # one for each mark in the outline

    @property
    def size(self) -> int:
        """Without its values, whose size depends on those before them."""
        # Up to a few lines, an outline is nearly all repeats. Beyond that it holds results and state.
        outline = max(len(self.outline) // 8, len(self.outline) - 4096)
        return outline + len(self.text) + len(self.steps)


class _Index(Struct, array_like=True):
    thread_id: str
    first: int
    counts: list[int]
    steps: list[int]  # from each group's time to the next one's, beginning at 0
    run_ids: list[str]
    starts: list[int]  # the first group of each part


class _Columns(Struct, array_like=True):
    """Of some groups. Each is compressed apart, since each has its own statistics."""

    outlines: bytes
    texts: bytes
    steps: bytes


class _Blob(Struct, array_like=True):
    index: bytes
    parts: list[_Columns]  # one for all groups, or a second for the newest
    edits: bytes  # of the values
    new: bytes  # the new bytes of those


def groups_of(events: list[Event]) -> Iterator[Group]:
    """At most about a page each, so that reading can begin near any event."""
    for run_id, of_run in groupby(events, lambda event: event.run_id):
        page: list[Event] = []
        size = 0
        for event in of_run:
            if size >= PAGE_BYTES:
                yield _group(run_id, page)
                page, size = [], 0
            page.append(event)
            size += _AN_EVENT + len(event.delta) if type(event) is BlockDelta else len(jsontext.encode(event))
        yield _group(run_id, page)


class Draft:
    """A segment that is being made."""

    def __init__(self, thread_id: str, first: int) -> None:
        self.thread_id = thread_id
        self.first = first
        self.last = first - 1
        self.size = 0
        self.groups: list[Group] = []
        self._values = GrowingValues()
        self._plain = 0  # its size without the values
        self._places: list[int] = []  # what that was at each value

    @property
    def room_for_values(self) -> int:
        """The size up to which it pays to keep its recent values in one segment with their next versions."""
        values = self._values
        going_on = [values.lengths[n] for n in values.recent.values() if self._plain - self._places[n] < FULL]
        return min(REPEATED * sum(going_on), max(_MOST, 4 * max(going_on, default=0)))

    @property
    def is_full(self) -> bool:
        return self.size >= FULL and self.size >= self.room_for_values

    def add(self, group: Group, *, may_edit: bool = True) -> Iterator[None]:
        """It yields between steps, so that its caller can do other work."""
        before = len(self._values.all)
        for value in group.values:
            yield from self._values.add(value, may_edit=may_edit)
        values = self._values.all[before:]
        self.groups.append(replace(group, values=values))
        self.last += group.count
        self.size += group.size + sum(value.size for value in values)
        self._plain += group.size
        self._places += [self._plain] * len(values)
        yield

    def extend(self, groups: Iterable[Group]) -> Iterator[None]:
        """With all those of the next segment or draft."""
        may_edit = bool(self._values.all)  # otherwise there is no base that has not been tried
        for group in groups:
            yield from self.add(group, may_edit=may_edit)

    def pack(self, *, quickly: bool = False) -> Segment:
        groups, values = self.groups, self._values.all
        times, run_ids = [0, *(group.time for group in groups)], [group.run_id for group in groups]
        steps = [b - a for a, b in pairwise(times)]
        outlines = [_shortened(g.outline, last, _LAST_RUN) for g, last in zip(groups, ["", *run_ids], strict=False)]
        words = Packer(1 if quickly else 19).pack
        numbers = Packer(1, min_match=7).pack  # repeats among numbers are chance
        # Opening a thread then decompresses only a part of its last segment. It costs about 2 KB a segment.
        starts = [0, len(groups) - _NEWEST] if len(groups) > 3 * _NEWEST // 2 else [0]
        index = _Index(self.thread_id, self.first, [group.count for group in groups], steps, run_ids, starts)
        parts = [
            _Columns(
                words(b"\0".join(outlines[start:end])),
                words(_NEXT_GROUP.join([group.text for group in groups[start:end]])),
                numbers(_encode([group.steps for group in groups[start:end]])),
            )
            for start, end in pairwise([*starts, len(groups)])
        ]
        blob = _Blob(
            words(_encode(index)),
            parts,
            words(_encode([(v.key, v.back, v.edit.moves, len(v.edit.new)) for v in values])) if values else b"",
            words(b"".join([value.edit.new for value in values])) if values else b"",
        )
        return Segment(self.thread_id, self.first, self.last, self.size, _encode(blob))


class Unpacked:
    """A segment's columns, of which only the groups that are asked for are decoded."""

    def __init__(self, segment: Segment) -> None:
        self._what = what = f"events {segment.first} to {segment.last} of {segment.thread_id}"
        try:
            self._blob = blob = msgspec.msgpack.decode(segment.blob, type=_Blob)
            self._index = index = msgspec.msgpack.decode(unpack(blob.index, what), type=_Index)
        except msgspec.DecodeError as error:
            raise damaged(f"{what} cannot be read ({error})") from None
        self._firsts = list(accumulate(index.counts, initial=index.first))
        if (index.thread_id, index.first, self._firsts[-1] - 1) != (segment.thread_id, segment.first, segment.last):
            raise damaged(f"other events stand in the place of {what}")
        self._times = list(accumulate(index.steps))
        self._parts: dict[int, list[Any]] = {}

    def groups(self) -> Iterator[Group]:
        """It is decompressed before this returns."""
        values, marks = self._values.all, enumerate(pairwise(self._marks))
        return (replace(self._group(n), values=values[start:end]) for n, (start, end) in marks)

    def read(self, after: int, joined_until: int = 0, late: bool = False) -> list[Event]:
        """About a page. Deltas that follow each other up to `joined_until` come as one, with the last one's `seq`.

        With `late`, a value that is kept as an edit comes as a `Late`.
        """
        events: list[Event] = []
        size = 0
        for n in range(bisect_right(self._firsts, after + 1) - 1, len(self._times)):
            group, first = self._group(n), self._firsts[n]
            joined = after < first and first + group.count - 1 <= joined_until
            outline = self._filled(n, group.outline.replace(_RUN, _spelt(group.run_id)), late)
            events += _events(group, outline, self._index.thread_id, first, joined)[max(0, after + 1 - first) :]
            size += len(outline) + len(group.text) + (0 if joined else _AN_EVENT * group.count)
            if size >= PAGE_BYTES or first + group.count > joined_until > 0:
                break
        for event in events if late and self._blob.edits else ():
            self._values.put_late(event)
        return events

    @cached_property
    def _values(self) -> Values:
        if not self._blob.edits:
            return Values([])
        edits, new = _edits(unpack(self._blob.edits, self._what)), unpack(self._blob.new, self._what)
        spans = pairwise(accumulate((edit[3] for edit in edits), initial=0))
        return Values(
            [
                Value(key, back, Edit(moves, new[a:b]))
                for (key, back, moves, _), (a, b) in zip(edits, spans, strict=True)
            ]
        )

    @cached_property
    def _marks(self) -> list[int]:
        """How many values come before each group."""
        outlines = chain.from_iterable(self._part(part)[0] for part in range(len(self._index.starts)))
        return list(accumulate((outline.count(MARK) for outline in outlines), initial=0))

    def _part(self, part: int) -> list[Any]:
        if part not in self._parts:
            outlines, texts, steps = (unpack(column, self._what) for column in astuple(self._blob.parts[part]))
            self._parts[part] = [outlines.split(b"\0"), texts.split(_NEXT_GROUP), _raws(steps)]
        return self._parts[part]

    def _filled(self, n: int, outline: bytes, late: bool) -> bytes:
        if MARK not in outline:
            return outline
        start, *rest = outline.split(MARK)
        values, places = self._values, zip([start, *rest], range(self._marks[n], self._marks[n + 1]), strict=False)
        # A patch of many steps is one value, and an event cannot be decoded without it.
        texts = (
            values.text_or_stand_in(at) if late and not before.endswith(b'"patch":') else values.text(at)
            for before, at in places
        )
        return b"".join([start, *chain.from_iterable(zip(texts, rest, strict=True))])

    def _group(self, n: int) -> Group:
        index, part = self._index, bisect_right(self._index.starts, n) - 1
        at, (outlines, texts, steps) = n - index.starts[part], self._part(part)
        outline = outlines[at].replace(_LAST_RUN, _spelt(index.run_ids[n - 1]))
        return Group(index.counts[n], self._times[n], index.run_ids[n], outline, texts[at], steps[at])


unpacked = lru_cache(8)(Unpacked)  # a replay reads one segment page after page


def _group(run_id: str, events: list[Event]) -> Group:
    lines: list[Event] = []
    texts: list[bytes] = []
    values: list[Value] = []
    for owner, stretch in groupby(events, _owner):
        like: list[Any] = list(stretch)
        if owner is None:
            lines += [replace(without_values(event, values), seq=0, time=0, thread_id="", run_id="") for event in like]
        else:
            lines.append(replace(like[0], seq=len(like), time=0, thread_id="", run_id="", delta=""))
            texts.append(_NEXT_DELTA.join([event.delta.encode() for event in like]))
    steps = [later.time - event.time for event, later in pairwise(events)]
    outline = _shortened(encode_lines(lines), run_id, _RUN)
    return Group(len(events), events[0].time, run_id, outline, _NEXT_LINE.join(texts), Raw(_encode(steps)), values)


def _owner(event: Event) -> object:
    if type(event) is BlockDelta and event.private is None:
        return True, event.block_id, event.namespace
    if type(event) is ToolDelta and event.private is None:
        return False, event.tool_call_id, event.namespace
    return None


def _events(group: Group, outline: bytes, thread_id: str, first: int, joined: bool) -> list[Event]:
    run_id, texts = group.run_id, iter(group.text.split(_NEXT_LINE))
    times = list(accumulate(_integers(group.steps), initial=group.time))
    events: list[Any] = []
    at = 0
    lines: list[Any] = EVENT.decode_lines(outline)
    for line in lines:
        line.thread_id, line.run_id = thread_id, run_id
        if count := line.seq:
            *earlier, last = [next(texts).replace(_NEXT_DELTA, b"")] if joined else next(texts).split(_NEXT_DELTA)
            for n, delta in enumerate(earlier, at):
                events.append(replace(line, seq=first + n, time=times[n], delta=delta.decode()))
            line.delta, at = last.decode(), at + count - 1
        line.seq, line.time = first + at, times[at]
        events.append(line)
        at += 1
    return events


def _shortened(outline: bytes, id: str, mark: bytes) -> bytes:
    return outline.replace(_spelt(id), mark) if len(id) > 3 else outline


def _spelt(id: str) -> bytes:
    return jsontext.encode(id)[1:-1]
