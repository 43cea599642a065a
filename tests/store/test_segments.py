"""Packed threads: the same events, in little room."""

import asyncio
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runwire import Runwire
from runwire.model import events as ev
from runwire.model.reducer import fold
from runwire.store import compaction, segments
from runwire.store import log as log_module
from runwire.store.base import StoreError
from runwire.store.compaction import compact, segments_of
from runwire.store.log import Log
from runwire.store.segments import Unpacked
from runwire.store.sqlite import SqliteStore
from tests.conversations.helpers import until
from tests.store.test_log import everything, sql
from tests.support import long_thread
from tests.support.gateway import command
from tests.support.hosting import hosting
from tests.support.logs import agent_tree, numbered, turn

IDS = st.sampled_from(["r", "type", 'a"b\\', "run-1", "run-12", "运行-1", "\x01\x02\0x"])
TEXTS = IDS | st.text(max_size=5) | st.just("x" * 300)
PLACES = {"namespace": st.sampled_from([(), ("a:1",)]), "private": st.none() | st.fixed_dictionaries({"k": TEXTS})}
EVENTS = (
    st.builds(ev.BlockDelta, IDS, TEXTS, **PLACES)
    | st.builds(ev.BlockDelta, st.just("b"), TEXTS)
    | st.builds(ev.ToolDelta, st.just("b"), TEXTS)
    | st.builds(ev.RunStarted, parent_run_id=IDS)
    | st.builds(ev.Custom, TEXTS | st.floats(allow_nan=False, allow_infinity=False), channel=st.just("custom:a"))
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
    groups = Unpacked(segment).groups()
    later = segments.pack("t", 1 + groups[0].count, groups[1:]) if groups[1:] else None
    assert not later or Unpacked(later).read(groups[0].count) == events[groups[0].count :]


def test_joined_deltas_fold_to_the_same_view_at_every_point():
    events = long_thread.log_of([("a", ["b", "c", "d"])] * 2)
    for log in (agent_tree(), events):
        (segment,) = segments_of(log)
        for end in range(1, len(log) + 1):
            joined = [event for event in Unpacked(segment).read(0, end) if event.seq <= end]
            assert fold(joined) == fold(log[:end])
    assert len(Unpacked(segment).read(0, len(events))) == len(events) - 4


async def test_packing_after_every_turn_keeps_few_segments_and_repacks_little(tmp_path, monkeypatch):
    packed, pack = [], compaction.pack
    monkeypatch.setattr(compaction, "pack", lambda *given: packed.append(len(given[2])) or pack(*given))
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


async def test_every_damaged_byte_is_reported_or_harmless():
    (segment,), noticed = segments_of(events := agent_tree()), 0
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
    assert ev.EVENT.decode_lines(command("export", "--store", store, "--all").stdout) == events
    return store.stat().st_size - (folder / "empty.db").stat().st_size


def test_a_long_thread_takes_little_room_and_exports_as_it_came(tmp_path):
    if not long_thread.TOOL.exists():
        pytest.skip("needs the long thread in ../shared")
    assert taken(tmp_path, long_thread.log_of(long_thread.turns())) <= 356_000


async def test_a_whole_growing_state_at_every_step_takes_linear_room(tmp_path):
    async def agent(run):
        draw, notes = random.Random(0), []
        for _ in range(int(run.input)):
            notes.append(draw.randbytes(100).hex())
            await run.set_state({"notes": notes})

    async with hosting(Runwire(agent, identify=None, store=(path := tmp_path / "s.db"))) as client:
        for steps in ("40", "400"):
            await client.settled(await client.post(steps, steps), steps)
    assert command("compact", "--store", path).returncode == 0
    (small,), (large,) = sql(path, "SELECT sum(length(lines)) FROM chunks GROUP BY thread ORDER BY thread")
    assert large <= 11 * small
