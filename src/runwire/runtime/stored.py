"""Finding a thread's runs in a store or an export, outside a server."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from runwire.model import jsontext, sizes
from runwire.model.errors import Problem
from runwire.model.events import EVENT, Event
from runwire.model.grammar import Grammar, GrammarError
from runwire.model.payloads import inline, pointer_of
from runwire.model.tree import Tree, begins_turn
from runwire.policy.veil import Veil
from runwire.policy.visibility import Hidden, strictest
from runwire.store.base import Filter
from runwire.store.log import Log
from runwire.store.opening import open_store, shown

_BOM = b"\xef\xbb\xbf"
_OF_EVENTS = {"seq", "threadId", "channel"}
_NO_EVENT = "store."  # how the type of any other line of an export begins
_NAMED = 5  # threads, in an error


class _Line(Struct, rename="camel", gc=False):
    type: str
    thread_id: str = ""


_LINE = msgspec.json.Decoder(_Line)
_OBJECT = msgspec.json.Decoder(dict[str, Any])


async def thread_in_store(location: str, thread_id: str | None) -> Tree:
    """By default the one with the newest run. A server may be running. Raises `Problem` or `StoreError`."""
    store = await open_store(location, read_only=True, may_be_new=False)
    try:
        await store.freeze()
        log = await Log.open(store)
        if thread_id is None:
            head = next(iter(await log.heads(1, None, Filter())), None)
        else:
            head = await log.head(jsontext.whole(thread_id))
        if head is None or head.status == "erased":
            said = f"The thread {thread_id!r} {'was erased' if head else f'is not in {shown(location)}'}."
            raise Problem(404, "unknown_thread", said if thread_id else f"There is no thread in {shown(location)}.")
        return Tree([inline(event) async for events in log.whole(head.id) for event in events])
    finally:
        await store.close()


async def is_erased(location: str, thread_id: str) -> bool:
    """Raises `StoreError`."""
    store = await open_store(location, read_only=True, may_be_new=False)
    try:
        head = await store.head(jsontext.whole(thread_id))
        return head is not None and head.status == "erased"
    finally:
        await store.close()


def opening_of(lines: Iterable[bytes]) -> tuple[bool, Iterator[bytes]]:
    """Whether these are an export's lines, and all of them again."""
    rest, head = (line for each in lines for line in each.splitlines(keepends=True)), []
    for line in rest:
        head.append(line)
        if line.removeprefix(_BOM).strip():
            break
    try:
        first = jsontext.parse(b"".join(head).removeprefix(_BOM), _OBJECT)
    except (msgspec.DecodeError, UnicodeError):
        first = {}
    return first.keys() >= _OF_EVENTS or str(first.get("type")).startswith(_NO_EVENT), chain(head, rest)


@sizes.unlimited()
def thread_in_export(file: str, lines: Iterable[bytes], thread_id: str | None) -> Tree:
    """It need not be named if it is the only one. No other is held in memory. Raises `Problem`."""
    grammar, events, seen = Grammar(), list[Event](), dict[str, None]()
    for number, line in enumerate(lines, 1):
        try:
            line = line.removeprefix(_BOM).strip()
            if not line or (place := jsontext.parse(line, _LINE)).type.startswith(_NO_EVENT):
                continue
            if len(seen) <= _NAMED:
                seen[place.thread_id] = None
            if place.thread_id == (thread_id or next(iter(seen))):
                events.append(jsontext.parse_storable(line, EVENT, jsontext.EVENT_DEPTH))
                if pointer_of(events[-1]):
                    raise GrammarError("it points to a payload that the file does not hold. Use `runwire export`")
                grammar.accept(events[-1])
        except (msgspec.DecodeError, UnicodeError, GrammarError) as error:
            raise Problem(400, "invalid_request", f"{file}, line {number}: {error}.") from None
    names = ", ".join([*map(repr, list(seen)[:_NAMED]), *["…"] * (len(seen) > _NAMED)]) or "none"
    if not events or (thread_id is None and len(seen) > 1):
        fault = f"{file} has no thread {thread_id!r}" if thread_id else f"Name one thread of {file}"
        raise Problem(404, "unknown_thread", f"{fault}. It has: {names}.")
    return Tree(events)


def without_hidden(tree: Tree) -> Tree:
    """As its owner would see it if its agents were gone: without all that they hid from any role."""
    recorded = defaultdict[str, list[Hidden]](list)
    events = sorted(chain.from_iterable(map(tree.own_events, tree.starts)), key=lambda event: event.seq)
    try:
        for started in tree.starts.values():
            recorded[started.agent or ""].append(msgspec.convert((started.private or {}).get("hidden", {}), Hidden))
        return Tree(Veil({agent: strictest(rules) for agent, rules in recorded.items()}, is_owner=True).apply(events))
    except msgspec.ValidationError as error:
        raise Problem(400, "invalid_request", f"What its agent hid cannot be read: {error}.") from None


def runs_up_to(tree: Tree, run_id: str | None) -> list[list[Event]]:
    """The events of each run of a branch, after those that it inherits, which get the time of its start."""
    runs = []
    while run_id is not None:
        start = tree.start_of(run_id)
        runs.append([e if e.run_id == run_id else replace(e, time=start.time) for e in tree.events_of(run_id)])
        run_id = start.parent_run_id
    return runs[::-1]


def turn_begins_at(runs: list[list[Event]]) -> int:
    """Which of these runs began the last turn."""
    return max((n for n, run in enumerate(runs) if any(map(begins_turn, run))), default=0)
