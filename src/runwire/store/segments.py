"""The packed form of a stretch of a thread: every event and its time, in columns that compress well.

A segment is a list of groups, each some consecutive events of one run. Within a group, consecutive deltas of one block
or call share one line of the outline, and differ only in their length and their time.
"""

from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, groupby, pairwise
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from runwire.model import jsontext
from runwire.model.events import EVENT, BlockDelta, Event, ToolDelta, encode_lines
from runwire.store.base import PAGE_BYTES, Packer, Segment, damaged, unpack

FULL = 256 << 10  # of `Group.size`: a segment that has this much takes no more groups

_AN_EVENT = 100  # about its bytes as JSON, apart from its text
_RUN, _LAST_RUN = b"\x01", b"\x02"  # JSON cannot hold these, so they can stand for ids

_encode = msgspec.msgpack.Encoder().encode
_integers = msgspec.msgpack.Decoder(list[int]).decode
_string = msgspec.msgpack.Decoder(str).decode
_raws = msgspec.msgpack.Decoder(list[Raw]).decode


class Group(Struct, gc=False):
    count: int  # of events
    time: int  # of the first
    run_id: str
    outline: bytes  # JSON lines, in which a delta's `seq` is how many it stands for
    text: Raw  # of all its deltas; this and the next two are MessagePack
    lengths: Raw
    steps: Raw  # the milliseconds from each event to the next

    @property
    def size(self) -> int:
        # Up to a few lines, an outline is nearly all repeats. Beyond that it holds results and state.
        outline = max(len(self.outline) // 8, len(self.outline) - 4096)
        return outline + len(self.text) + len(self.lengths) + len(self.steps)


class _Index(Struct, array_like=True):
    thread_id: str
    first: int
    counts: list[int]
    steps: list[int]  # from each group's time to the next one's, beginning at 0
    run_ids: list[str]


class _Columns(Struct, array_like=True):
    """Each is compressed apart, since each has its own statistics."""

    index: bytes
    outlines: bytes
    texts: bytes
    lengths: bytes
    steps: bytes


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


def pack(thread_id: str, first: int, groups: list[Group]) -> Segment:
    times, run_ids = [0, *(group.time for group in groups)], [group.run_id for group in groups]
    index = _Index(thread_id, first, [group.count for group in groups], [b - a for a, b in pairwise(times)], run_ids)
    outlines = [_shortened(g.outline, last, _LAST_RUN) for g, last in zip(groups, ["", *run_ids], strict=False)]
    words, numbers = Packer(19).pack, Packer(1, min_match=7).pack  # repeats among numbers are chance
    columns = _Columns(
        words(_encode(index)),
        words(b"\0".join(outlines)),
        words(_encode([group.text for group in groups])),
        numbers(_encode([group.lengths for group in groups])),
        numbers(_encode([group.steps for group in groups])),
    )
    return Segment(
        thread_id, first, first + sum(index.counts) - 1, sum(group.size for group in groups), _encode(columns)
    )


class Unpacked:
    """A segment's columns, of which only the groups that are asked for are decoded."""

    def __init__(self, segment: Segment) -> None:
        what = f"events {segment.first} to {segment.last} of {segment.thread_id}"
        try:
            columns = msgspec.msgpack.decode(segment.blob, type=_Columns)
            self._index = index = msgspec.msgpack.decode(unpack(columns.index, what), type=_Index)
        except msgspec.DecodeError as error:
            raise damaged(f"{what} cannot be read ({error})") from None
        self._firsts = list(accumulate(index.counts, initial=index.first))
        if (index.thread_id, index.first, self._firsts[-1] - 1) != (segment.thread_id, segment.first, segment.last):
            raise damaged(f"other events stand in the place of {what}")
        self._times = list(accumulate(index.steps))
        self._outlines = unpack(columns.outlines, what).split(b"\0")
        self._rest = [_raws(unpack(column, what)) for column in (columns.texts, columns.lengths, columns.steps)]

    def groups(self) -> list[Group]:
        return [self._group(n) for n in range(len(self._times))]

    def read(self, after: int, joined_until: int = 0) -> list[Event]:
        """About a page. Deltas that follow each other up to `joined_until` come as one, with the last one's `seq`."""
        events: list[Event] = []
        size = 0
        for n in range(bisect_right(self._firsts, after + 1) - 1, len(self._times)):
            group, first = self._group(n), self._firsts[n]
            joined = after < first and first + group.count - 1 <= joined_until
            events += _events(group, self._index.thread_id, first, joined)[max(0, after + 1 - first) :]
            size += len(group.outline) + len(group.text) + (0 if joined else _AN_EVENT * group.count)
            if size >= PAGE_BYTES or first + group.count > joined_until > 0:
                break
        return events

    def _group(self, n: int) -> Group:
        index, (texts, lengths, steps) = self._index, self._rest
        outline = self._outlines[n].replace(_LAST_RUN, _spelt(index.run_ids[n - 1]))
        return Group(index.counts[n], self._times[n], index.run_ids[n], outline, texts[n], lengths[n], steps[n])


unpacked = lru_cache(8)(Unpacked)  # a replay reads one segment page after page


def _group(run_id: str, events: list[Event]) -> Group:
    lines: list[Event] = []
    deltas: list[str] = []
    for owner, stretch in groupby(events, _owner):
        like: list[Any] = list(stretch)
        if owner is None:
            lines += [replace(event, seq=0, time=0, thread_id="", run_id="") for event in like]
        else:
            lines.append(replace(like[0], seq=len(like), time=0, thread_id="", run_id="", delta=""))
            deltas += [event.delta for event in like]
    steps = [later.time - event.time for event, later in pairwise(events)]
    columns = (Raw(_encode(column)) for column in ("".join(deltas), list(map(len, deltas)), steps))
    return Group(len(events), events[0].time, run_id, _shortened(encode_lines(lines), run_id, _RUN), *columns)


def _owner(event: Event) -> object:
    if type(event) is BlockDelta and event.private is None:
        return True, event.block_id, event.namespace
    if type(event) is ToolDelta and event.private is None:
        return False, event.tool_call_id, event.namespace
    return None


def _events(group: Group, thread_id: str, first: int, joined: bool) -> list[Event]:
    run_id, text, lengths = group.run_id, _string(group.text), _integers(group.lengths)
    times = list(accumulate(_integers(group.steps), initial=group.time))
    events: list[Any] = []
    at = deltas = characters = 0
    lines: list[Any] = EVENT.decode_lines(group.outline.replace(_RUN, _spelt(run_id)))
    for line in lines:
        count, line.thread_id, line.run_id = line.seq, thread_id, run_id
        own = lengths[deltas : deltas + count]
        if count > 1 and not joined:
            for length in own[:-1]:
                events.append(
                    replace(line, seq=first + at, time=times[at], delta=text[characters : characters + length])
                )
                at, characters = at + 1, characters + length
            own = own[-1:]
        if count:
            at, deltas, end = at + len(own) - 1, deltas + count, characters + sum(own)
            line.delta, characters = text[characters:end], end
        line.seq, line.time = first + at, times[at]
        events.append(line)
        at += 1
    return events


def _shortened(outline: bytes, id: str, mark: bytes) -> bytes:
    return outline.replace(_spelt(id), mark) if len(id) > 3 else outline


def _spelt(id: str) -> bytes:
    return jsontext.encode(id)[1:-1]
