"""The values that an agent sends again as they change, such as a document in its state. Each is kept as an edit."""

import secrets
import threading
from collections.abc import Iterator
from functools import partial
from typing import Any, get_args
from zlib import crc32

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from runwire.model import events as ev
from runwire.model.events import Event
from runwire.model.jsontext import ANY, encode
from runwire.model.late import Late
from runwire.store.edits import Edit, edit_of, edited

MARK = b"\x03"  # stands for a value in an event's JSON, which cannot hold this byte

_LATE = secrets.token_hex()  # the key of an object that stands for a value while its event is decoded
_SMALL = 256  # bytes of JSON. Less is left in its event
_FEW_STEPS = 16  # a patch with more is one value
_RECENT = 64  # values, each the newest with its key
_END = 48  # bytes at either end of a value, by which its base is found under another key

_steps = msgspec.json.Decoder(list[Raw]).decode
_step = msgspec.json.Decoder(dict[str, Raw]).decode


class _StatePatched(ev.StatePatched, tag="state.patched", kw_only=True):
    patch: Raw  # type: ignore[assignment]


class _Custom(ev.Custom, tag="custom"):
    data: Raw


_UNPARSED: Any = _StatePatched | _Custom
for _kind in set(get_args(ev.AnyEvent)) - {ev.StatePatched, ev.Custom}:
    _UNPARSED |= _kind
# For events that are only to be packed: parsing a large state would hold the event loop.
decode_to_pack = msgspec.json.Decoder(_UNPARSED).decode_lines


class Value(Struct, array_like=True, gc=False):
    key: int  # a digest of its place
    back: int  # how many values ago its base is; 0 if it has none, and so is all new
    edit: Edit

    @property
    def size(self) -> int:
        return 4 + len(self.edit.moves) + len(self.edit.new)


def without_values(event: Event, taken: list[Value]) -> Event:
    """The event with marks in the place of its values, which are added to `taken`."""

    def take(value: Any, *place: Any) -> Any:
        if len(text := encode(value)) < _SMALL:
            return value
        taken.append(Value(crc32(encode((event.namespace, event.channel, place))), 0, Edit([], text)))
        return Raw(MARK)

    match event:
        case ev.StatePatched() if len(patch := encode(event.patch)) >= _SMALL:
            if len(steps := _steps(patch)) > _FEW_STEPS:
                return replace(event, patch=take(Raw(patch)))
            marked = [
                step | {"value": take(step["value"], step.get("path"))} if "value" in step else step
                for step in map(_step, steps)
            ]
            return replace(event, patch=marked)
        case ev.Custom():
            return replace(event, data=take(event.data, event.id))
        case ev.ToolRunning():
            return replace(event, progress=take(event.progress, event.tool_call_id))
    return event


class Values:
    """Those of one segment, in order. Several threads may read them at once."""

    def __init__(self, values: list[Value]) -> None:
        self.all = values
        self._texts: dict[int, bytes] = {}  # that have been rebuilt, oldest first
        self._room = (1 << 20) + 2 * sum(len(value.edit.new) for value in values)  # for more of them, in bytes
        self._keeping = threading.Lock()

    def text(self, n: int) -> bytes:
        at, edits = n, []
        while (text := self._texts.get(at)) is None and self.all[at].back:
            edits.append(self.all[at].edit)
            at -= self.all[at].back
        text = text or self.all[at].edit.new
        if edits:
            self._keep(n, text := edited(text, edits[::-1]))
        return text

    def text_or_stand_in(self, n: int) -> bytes:
        """Call `put_late` on the events that are decoded with these."""
        return encode({_LATE: n}) if self.all[n].back else self.text(n)

    def put_late(self, event: Event) -> None:
        def late(value: Any) -> Any:
            return Late(partial(self._decoded, value[_LATE])) if type(value) is dict and _LATE in value else value

        match event:
            case ev.StatePatched():
                event.patch = [
                    step | {"value": late(step["value"])} if "value" in step else step for step in event.patch
                ]
            case ev.Custom():
                event.data = late(event.data)
            case ev.ToolRunning():
                event.progress = late(event.progress)

    def _decoded(self, n: int) -> Any:
        return ANY.decode(self.text(n))

    def _keep(self, n: int, text: bytes) -> None:
        with self._keeping:
            self._room -= 0 if n in self._texts else len(text)
            self._texts[n] = text
            while self._room < 0 and len(self._texts) > 1:
                self._room += len(self._texts.pop(next(iter(self._texts))))


class GrowingValues(Values):
    """Those of a segment that is being made."""

    def __init__(self) -> None:
        super().__init__([])
        self.lengths: list[int] = []
        self.recent: dict[int, int] = {}  # the part of `_newest` that was last used, oldest first
        self._newest: dict[int, int] = {}  # by key
        self._ends: dict[int, tuple[bytes, bytes]] = {}

    def add(self, value: Value, *, may_edit: bool) -> Iterator[None]:
        """With `may_edit`, one that has no base is given the best that is found. It yields between steps."""
        n, best = len(self.all), value
        if may_edit and not value.back:
            text, tried = value.edit.new, set[int]()
            for base in self._likely_bases(value):
                if base is not None and base not in tried:
                    tried.add(base)
                    edit = yield from edit_of(self.text(base), text)
                    found = Value(value.key, n - base, edit)
                    best = found if found.size < min(best.size, len(text) * 3 // 4) else best
                    if best.size < len(text) // 8 or len(tried) > 3:
                        break
                yield
            if best.back:
                self._keep(n, text)
        self.all.append(best)
        self.lengths.append(best.edit.length(self.lengths[n - best.back] if best.back else 0))
        self._room += 2 * len(best.edit.new)
        self.recent.pop(value.key, None)
        self.recent[value.key] = self._newest[value.key] = n
        if len(self.recent) > _RECENT:
            del self.recent[next(iter(self.recent))]
        yield

    def _likely_bases(self, value: Value) -> Iterator[int | None]:
        """A value's place may change, as it does with each new subagent. None is for a step that found nothing."""
        yield self._newest.get(value.key)
        start, end = _ends_of(value.edit.new)
        for n in reversed(self.recent.values()):
            if n not in self._ends:
                self._ends[n] = _ends_of(self.text(n))
                yield None
            if start == self._ends[n][0] or end == self._ends[n][1]:
                yield n
        yield next(reversed(self.recent.values()), None)


def _ends_of(text: bytes) -> tuple[bytes, bytes]:
    return text[:_END], text[-_END:]
