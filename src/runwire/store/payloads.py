"""Large values, kept apart from the events that hold them."""

import asyncio
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from operator import getitem
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from runwire.aside import aside, take_on
from runwire.model import jsontext, payloads
from runwire.model.events import BlockStarted, Event, Pointer, Private, RunStarted
from runwire.model.payloads import HOLDERS, LARGE, Holder, field_of, is_large, pointer_of
from runwire.store.base import Commit, Payload, Store, damaged, erased

T = TypeVar("T")
Path = tuple[str | int, ...]
Taken = list[tuple[Path, Pointer]]

# In a stored event's private side: what was taken out of that, such as an image that only a model was shown.
_TAKEN = "#taken"
_TAKEN_BYTES = _TAKEN.encode()
_PAGE = 1 << 20  # bytes of payloads, unless one event has more
# Every stream waits for a commit, so that must never queue behind downloads or an agent's own blocking work.
_WRITING, _READING = ThreadPoolExecutor(1, "runwire-split"), ThreadPoolExecutor(2, "runwire-fill")


async def stage(store: Store, events: list[Event]) -> list[Payload]:
    """For one thread's events that are yet to be committed. Those with large content gain its pointer."""
    splitter = _Splitter()
    await aside(lambda: splitter.point(*events))
    return [await store.stage(Payload(events[0].thread_id, *item)) for item in splitter.contents.items()]


def without_staged(events: list[Event], staged: list[Payload], commit: Commit) -> list[Event]:
    commit.payloads += _placed(staged, events)
    hashes = {payload.hash for payload in staged}
    return [payloads.pointing(e) if (pointer := pointer_of(e)) and pointer.hash in hashes else e for e in events]


def may_need_setting_apart(lines: bytes) -> bool:
    return len(lines) >= LARGE or _TAKEN_BYTES in lines


async def set_apart(events: list[Event], commit: Commit) -> list[Event]:
    """One thread's events as they are stored. It may be called again for the same events.

    The events themselves keep their content and gain its pointer, so that each reader can be given either.
    """
    if not (large := [at for at, event in enumerate(events) if _has_large_content(event) or _has_large_private(event)]):
        return events
    splitter = _Splitter()
    stored = await _on(_WRITING, lambda: {at: splitter.stored(events[at]) for at in large})
    commit.payloads += _placed([Payload(events[0].thread_id, *item) for item in splitter.contents.items()], events)
    return [stored.get(at, event) for at, event in enumerate(events)]


async def filled(store: Store, events: list[Event]) -> list[Event]:
    """A page of stored events with their payloads. It may be cut short, but never to nothing."""
    wanted, size = dict[int, list[Pointer]](), 0
    for at in _places(events):
        pointers = _pointers(events[at])
        size += sum(pointer.size for pointer in pointers)
        if at and size > _PAGE:
            events = events[:at]
            break
        wanted[at] = pointers
    if not wanted:
        return events
    take_on(sum(pointer.size for pointers in wanted.values() for pointer in pointers))
    contents = await _fetched(store, events[0].thread_id, (each for pointers in wanted.values() for each in pointers))
    whole = await aside(lambda: {at: _filled(events[at], contents) for at in wanted})
    return [whole.get(at, event) for at, event in enumerate(events)]


def has_pointers(events: list[Event]) -> bool:
    """Whether these stored events need `filled`."""
    return bool(_places(events))


async def read_file(store: Store, thread_id: str, pointer: Pointer) -> bytes:
    contents = await _fetched(store, thread_id, [pointer])
    return await _on(_READING, lambda: payloads.file_of(pointer, contents[pointer.hash]))


class _Splitter:
    def __init__(self) -> None:
        self.contents: dict[str, bytes] = {}

    def point(self, *events: Event) -> None:
        for event in events:
            if isinstance(event, Holder) and _has_large_content(event):
                block = event if isinstance(event, BlockStarted) and field_of(event) == "url" else None
                event.payload = self._keep(getattr(event, field_of(event)), block)

    def stored(self, event: Event) -> Event:
        self.point(event)
        if event.private and _has_large_private(event):
            event = replace(event, private=self._private(event.private))
        return payloads.pointing(event)

    def _keep(self, value: Any, block: BlockStarted | None = None) -> Pointer:
        pointer, data = payloads.split(value, block)
        self.contents.setdefault(pointer.hash, data)
        return pointer

    def _private(self, private: Private) -> Private:
        """Strings go one by one, since backends keep the same one again in other company. Then what is still large."""
        taken: Taken = []
        rest: Private = self._without_strings(private, (), taken)
        for key in [key for key, value in rest.items() if key == _TAKEN or is_large(value)]:
            taken.append(((key,), self._keep(rest[key])))
            rest[key] = None
        return rest | {_TAKEN: taken}

    def _without_strings(self, value: Any, path: Path, taken: Taken) -> Any:
        if isinstance(value, dict):
            return {key: self._without_strings(item, (*path, key), taken) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._without_strings(item, (*path, n), taken) for n, item in enumerate(value)]
        if isinstance(value, str) and is_large(value):
            taken.append((path, self._keep(value)))
            return None
        return value


async def _on(threads: ThreadPoolExecutor, work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(threads, work)


def _placed(kept: list[Payload], events: list[Event]) -> list[Payload]:
    places = {pointer.hash: event.seq for event in events if (pointer := pointer_of(event))}
    for payload in kept:
        payload.seq = places.get(payload.hash, 0)
    return kept


def _has_large_content(event: Any) -> bool:
    return type(event) in HOLDERS and is_large(getattr(event, field_of(event)))


def _has_large_private(event: Event) -> bool:
    """A run's start decides what is hidden, so every reader needs it. An entry of our own name is kept as data."""
    private = event.private
    return private is not None and (_TAKEN in private or (type(event) is not RunStarted and is_large(private)))


def _places(events: list[Event]) -> list[int]:
    return [
        at
        for at, event in enumerate(events)
        if (type(event) in HOLDERS and pointer_of(event)) or (event.private and _TAKEN in event.private)
    ]


def _taken(event: Event) -> Taken:
    return msgspec.convert((event.private or {}).get(_TAKEN, []), Taken)


def _pointers(event: Event) -> list[Pointer]:
    return [pointer for pointer in (pointer_of(event), *(pointer for _, pointer in _taken(event))) if pointer]


def _filled(event: Event, contents: dict[str, bytes]) -> Event:
    if isinstance(event, Holder) and (own := event.payload):
        event = replace(event, **{field_of(event): payloads.value_of(own, contents[own.hash])})
    if event.private and _TAKEN in event.private:
        private, taken = jsontext.copy(event.private), _taken(event)
        if all(path != (_TAKEN,) for path, _ in taken):
            del private[_TAKEN]
        for (*steps, last), pointer in reversed(taken):
            reduce(getitem, steps, private)[last] = payloads.value_of(pointer, contents[pointer.hash])
        event = replace(event, private=private)
    return event


async def _fetched(store: Store, thread_id: str, pointers: Iterable[Pointer]) -> dict[str, bytes]:
    hashes = sorted({pointer.hash for pointer in pointers})
    contents = await store.payloads(thread_id, hashes)
    if lost := [hash for hash in hashes if hash not in contents]:
        if (head := await store.head(thread_id)) and head.status == "erased":
            raise erased(thread_id)
        raise damaged(f"the payload {lost[0]} of {thread_id} is missing")
    if wrong := await _on(_READING, lambda: [hash for hash in hashes if payloads.digest(contents[hash]) != hash]):
        raise damaged(f"the payload {wrong[0]} of {thread_id} does not match its hash")
    return contents
