"""Packed threads: the same events, in little room."""

import asyncio
import itertools
import random
import tracemalloc
from copy import deepcopy

import jsonpatch
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from runwire import Runwire
from runwire.model import events as ev
from runwire.model.reducer import Reducer, fold
from runwire.store import compaction, segments
from runwire.store import log as log_module
from runwire.store.base import StoreError
from runwire.store.compaction import compact, segments_of
from runwire.store.edits import edit_of, edited
from runwire.store.log import Log
from runwire.store.segments import Unpacked
from runwire.store.sqlite import SqliteStore
from runwire.store.values import Values
from tests.conversations.helpers import until
from tests.store.test_log import everything, sql
from tests.support import growing, long_thread
from tests.support.gateway import command
from tests.support.hosting import hosting
from tests.support.logs import agent_tree, numbered, turn

IDS = st.sampled_from(["r", "type", 'a"b\\', "run-1", "run-12", "运行-1", "\x01\x02\x03\0x"])
TEXTS = IDS | st.text(max_size=5) | st.just("x" * 300)
PLACES = {"namespace": st.sampled_from([(), ("a:1",)]), "private": st.none() | st.fixed_dictionaries({"k": TEXTS})}
VALUES = TEXTS | st.lists(TEXTS, max_size=4) | st.lists(TEXTS, max_size=4).map("".join)
STEPS = st.fixed_dictionaries({"op": st.just("add"), "path": IDS}, optional={"value": VALUES})
EVENTS = (
    st.builds(ev.BlockDelta, IDS, TEXTS, **PLACES)
    | st.builds(ev.BlockDelta, st.just("b"), TEXTS)
    | st.builds(ev.ToolDelta, st.just("b"), TEXTS)
    | st.builds(ev.RunStarted, parent_run_id=IDS)
    | st.builds(ev.Custom, TEXTS | st.floats(allow_nan=False, allow_infinity=False), channel=st.just("custom:a"))
    | st.builds(ev.Custom, VALUES, IDS, channel=st.just("custom:a"), **PLACES)
    | st.builds(ev.StatePatched, patch=st.lists(STEPS, max_size=3) | STEPS.map(lambda step: [step] * 20))
    | st.builds(ev.ToolRunning, IDS, VALUES)
)


@settings(max_examples=200)
@given(st.lists(st.tuples(IDS, st.lists(EVENTS, min_size=1, max_size=8)), min_size=1, max_size=5), st.data())
def test_any_events_come_back_exactly_from_any_cursor(runs, data):
    events = numbered(*runs)
    for event in events:
        event.time = data.draw(st.sampled_from([0, 1000, 1025, 2**53 - 1]))
    (segment,) = segments_of(events)
    after = data.draw(st.integers(0, len(events) - 1))
    assert Unpacked(segment).read(after) == events[after:]
    twice = segments.Draft("t", 1)
    for _ in range(2):
        list(twice.extend(Unpacked(segment).groups()))
    again = [replace(event, seq=event.seq + len(events)) for event in events]
    assert Unpacked(twice.pack()).read(after) == events[after:] + again


def test_joined_deltas_fold_to_the_same_view_at_every_point():
    events = long_thread.log_of([("a", ["b", "c", "d"])] * 2)
    for log in (agent_tree(), events):
        (segment,) = segments_of(log)
        for end in range(1, len(log) + 1):
            joined = [event for event in Unpacked(segment).read(0, end) if event.seq <= end]
            assert fold(joined) == fold(log[:end])
    assert len(Unpacked(segment).read(0, len(events))) == len(events) - 4


async def test_packing_after_every_turn_keeps_few_segments_and_repacks_little(tmp_path, monkeypatch):
    packed, pack = [], segments.Draft.pack
    monkeypatch.setattr(segments.Draft, "pack", lambda draft, **how: packed.append(len(draft.groups)) or pack(draft))
    log, events = await Log.open(SqliteStore(str(tmp_path / "s.db"))), numbered(*map(turn, range(128)))
    for at in range(0, len(events), 12):
        await log.append({"t": events[at : at + 12]})
        await log.flush()
        await compact(log.store, "t")
    assert (len(await log.store.segments("t")) < 8, sum(packed) < 128 * 12) == (True, True)
    await compact(log.store, "t", fully=True)
    assert len(await log.store.segments("t")) == 1
    assert await everything(log, "t") == events
    await log.store.close()


async def test_an_erasure_during_packing_is_not_undone(tmp_path):
    log = await Log.open(SqliteStore(str(tmp_path / "s.db")))
    await log.append({"t": numbered(turn(1))})
    await log.flush()
    await compact(log.store, "t", pause=lambda: log.erase(["t"]))
    assert sql(tmp_path / "s.db", "SELECT * FROM chunks") == []
    await log.store.close()


@pytest.mark.parametrize("other", ["packs", "packs fully", "erases"])
async def test_packing_that_is_overtaken_at_any_point_stops_quietly(tmp_path, monkeypatch, other):
    class Shared(SqliteStore):
        """Replaces as a store for several nodes does, and lets another node go first at one call."""

        calls = -1

        async def read(self, *given):
            await self.overtake()
            return await super().read(*given)

        async def replace(self, segment):
            await self.overtake()
            stored = sql(path, "SELECT first, last FROM chunks")
            if segment.first in dict(stored) and segment.last in dict(stored).values():
                await super().replace(segment)

        async def overtake(self):
            self.calls -= 1
            if self.calls == 0:
                await (log.erase(["t"]) if other == "erases" else compact(self, "t", fully=other == "packs fully"))

    monkeypatch.setattr(compaction, "_AT_ONCE", 1)
    monkeypatch.setattr("runwire.store.sqlite_tables.PAGE_BYTES", 1)
    events = numbered(*map(turn, range(11)))
    for call in itertools.count(1):
        log = await Log.open(Shared(str(path := tmp_path / f"{call}.db")))
        for start, end in itertools.pairwise((0, 84, 108, 120, 132)):
            await log.append({"t": events[start:end]})
            await log.flush()
            await compact(log.store, "t") if end <= 108 else None
        log.store.calls = call
        await compact(log.store, "t", fully=True)
        is_overtaken, log.store.calls = log.store.calls <= 0, -1
        assert await everything(log, "t") == ([] if other == "erases" and is_overtaken else events)
        await log.store.close()
        if not is_overtaken:
            break
    assert call > 6


async def test_every_damaged_byte_is_reported_or_harmless():
    events = numbered(("r", agent_tree() + growing.log_of("end", 3, 300)))
    (segment,), noticed = segments_of(events), 0
    for at in range(len(segment.blob)):
        blob = bytearray(segment.blob)
        blob[at] ^= 1 << at % 8
        try:
            assert Unpacked(type(segment)("t", 1, len(events), 0, bytes(blob))).read(0) == events
        except StoreError:
            noticed += 1
    assert noticed > 0.9 * len(segment.blob)
    with pytest.raises(StoreError, match="other events stand in the place of"):
        Unpacked(type(segment)("other", 1, len(events), 0, segment.blob))


async def test_a_server_packs_by_itself_and_readers_notice_nothing(tmp_path, monkeypatch, caplog):
    async def agent(run):
        for word in ("One ", "two ", "three"):
            await run.text(word)
            await asyncio.sleep(0.01)

    monkeypatch.setattr(compaction, "QUIET_SECONDS", 0.2)
    monkeypatch.setattr(log_module, "TAIL_SECONDS", 0)
    path = tmp_path / "s.db"
    async with hosting(Runwire(agent, identify=None, store=path)) as client:
        live = await client.run() + await client.run()
        views = [await client.view(at=event["seq"]) for event in live]
        await until(lambda: sql(path, "SELECT min(packed_size NOT NULL), max(last) FROM chunks") == [(1, len(live))])
        assert await client.events() == live
        assert [await client.view(at=event["seq"]) for event in live] == views
        assert (await client.run())[-1]["status"] == "complete"
        sql(path, "UPDATE chunks SET lines = substr(lines, 1, 200) WHERE packed_size NOT NULL")
        assert (await client.http.get("/v1/threads/t")).status_code == 503
    assert "The store is damaged: events 1 to" in caplog.text


def taken(folder, events):
    """Bytes over an empty store, after `import` and `compact`."""
    lines, store = ev.encode_lines(events), folder / f"{len(events)}.db"
    asyncio.run(SqliteStore(str(folder / "empty.db")).close())
    assert command("import", "--store", store, "-", stdin=lines).returncode == 0
    assert command("compact", "--store", store).returncode == 0
    assert ev.EVENT.decode_lines(command("export", "--store", store, events[0].thread_id).stdout) == events
    return store.stat().st_size - (folder / "empty.db").stat().st_size


def test_a_long_thread_takes_little_room_and_exports_as_it_came(tmp_path):
    assert taken(tmp_path, long_thread.log_of(long_thread.turns())) <= 356_000


async def test_a_whole_growing_state_at_every_step_takes_linear_room(tmp_path):
    async def agent(run):
        draw, notes = random.Random(0), []
        for _ in range(int(run.input)):
            notes.append(draw.randbytes(100).hex())
            await run.set_state({"notes": notes[::-1], "document": " ".join(notes)})

    async with hosting(Runwire(agent, identify=None, store=(path := tmp_path / "s.db"))) as client:
        for steps in ("40", "400"):
            await client.settled(await client.post(steps, steps), steps)
    assert command("compact", "--store", path).returncode == 0
    (small,), (large,) = sql(path, "SELECT sum(length(lines)) FROM chunks GROUP BY thread ORDER BY thread")
    assert large <= 11 * small


def finished(steps):
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return end.value


@pytest.mark.parametrize("seed", range(20))
def test_edits_give_back_any_series_of_texts(seed):
    draw, texts = random.Random(seed), [b""]
    for _ in range(60):
        text = texts[-1]
        for _ in range(draw.randint(0, 4)):
            at, other, length = draw.randint(0, len(text)), draw.randint(0, len(text)), draw.choice([0, 1, 50, 2000])
            put = draw.choice([b"", b"ab" * length, draw.randbytes(length), text[other : other + length]])
            text = text[:at] + put + text[at + draw.choice([0, 0, length]) :]
        texts.append(text)
    edits = [finished(edit_of(base, text)) for base, text in itertools.pairwise(texts)]
    assert [edit.length(len(base)) for edit, base in zip(edits, texts, strict=False)] == list(map(len, texts[1:]))
    for start in range(0, 60, 7):
        assert edited(texts[start], edits[start:]) == texts[-1]


@pytest.mark.parametrize("kind", growing.KINDS)
def test_a_value_that_is_sent_again_as_it_grows_takes_linear_room(kind, monkeypatch):
    monkeypatch.setattr(segments, "FULL", 16 << 10)  # so that the value outgrows a segment
    small, large = (list(segments_of(growing.log_of(kind, steps, 400, 7))) for steps in (20, 200))
    assert sum(len(segment.blob) for segment in large) <= 11 * sum(len(segment.blob) for segment in small)


@pytest.mark.parametrize("kind", ["anywhere", "subagents", "prepended"])
async def test_packing_a_growing_value_now_and_then_takes_no_more_room_than_at_once(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "FULL", 4 << 10)
    monkeypatch.setattr(compaction, "FULL", 4 << 10)
    monkeypatch.setattr(compaction, "_AT_ONCE", 1)
    log, events = await Log.open(SqliteStore(str(path := tmp_path / "s.db"))), growing.log_of(kind, 90, 400, 7)
    for at in range(0, len(events), 10):
        await log.append({"t": events[at : at + 10]})
        await log.flush()
        await compact(log.store, "t") if at % 30 == 0 else None
    await compact(log.store, "t")
    assert await everything(log, "t") == events
    [(size,)] = sql(path, "SELECT sum(length(lines)) FROM chunks")
    assert size < 1.1 * sum(len(segment.blob) for segment in segments_of(events))
    await log.store.close()


async def test_a_value_that_does_not_go_on_leaves_full_segments_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "FULL", 4 << 10)
    monkeypatch.setattr(compaction, "FULL", 4 << 10)
    log, runs = await Log.open(SqliteStore(str(tmp_path / "s.db"))), list(map(turn, range(80)))
    events = numbered(*runs, ("last", growing.log_of("end", 1, 20_000)))
    await log.add_threads([events[:-3]])
    before = await log.store.segments("t")
    await log.append({"t": events[-3:]})
    await log.flush()
    await compact(log.store, "t")
    assert (await log.store.segments("t"))[:2] == before[:2]
    await log.store.close()


def test_reading_a_growing_value_holds_few_of_its_versions():
    events = growing.log_of("front", 300, 1000)  # 45 MB in all
    (segment,), at = segments_of(events), 0
    tracemalloc.start()
    opened = Unpacked(segment)
    assert opened.read(len(events) - 2)[0] == events[-2]
    while page := opened.read(at):
        assert page == events[at : at + len(page)]
        at += len(page)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (at, peak < 8 << 20) == (len(events), True)


def folded_late(events):
    opened, read = [Unpacked(segment) for segment in segments_of(events)], []
    for segment in opened:
        while page := segment.read(len(read), late=True):
            read += page
    return Reducer(read)


@pytest.mark.parametrize("kind", growing.KINDS)
def test_a_fold_rebuilds_only_the_versions_that_it_ends_with(kind, monkeypatch):
    events, rebuilt = growing.log_of(kind, 40, steps_a_run=7), []
    monkeypatch.setattr(Values, "_decoded", lambda *given, real=Values._decoded: rebuilt.append(1) or real(*given))
    reducer = folded_late(events)
    assert reducer.view() == fold(events)
    assert 0 < len(rebuilt) <= (40 if kind == "subagents" else 1)
    assert reducer.state_at(20, ()) == Reducer(events).state_at(20, ())


@given(st.lists(st.sampled_from(["grow", "inside", "copy", "move", "test", "many", "remove"]), max_size=12))
def test_any_step_may_meet_a_value_that_is_not_rebuilt_yet(kinds):
    state, patches, text = {}, [], growing.prose(random.Random(0), 600)
    for n, kind in enumerate(["grow", "grow", *kinds]):
        grow = {"op": "add", "path": "/a", "value": {"text": (text := f"{text} {n}"), "list": []}}
        steps = {
            "grow": [grow],
            "inside": [{"op": "add", "path": "/a/list/-", "value": n}],
            "copy": [{"op": "copy", "from": "/a", "path": "/b"}],
            "move": [{"op": "move", "from": "/a/text", "path": "/c"}, grow],
            "test": [{"op": "test", "path": "/a", "value": deepcopy(state.get("a"))}],
            "many": [grow] * 20,
            "remove": [{"op": "remove", "path": "/a/text"}, grow],
        }[kind]
        state = jsonpatch.apply_patch(state, deepcopy(steps))
        patches.append(ev.StatePatched(patch=steps))
    assert folded_late(numbered(("r", [ev.RunStarted("default"), *patches]))).view().state == state
