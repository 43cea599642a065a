import asyncio
import sqlite3
import stat
import tempfile
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runwire.model import events as ev
from runwire.store import log as log_module
from runwire.store.base import StoreError
from runwire.store.compaction import compact
from runwire.store.log import Log
from runwire.store.sqlite import SqliteStore
from tests.support.logs import numbered, turn


def event(thread, seq, size=1):
    made = ev.RunStarted() if seq == 1 else ev.BlockDelta("b", "x" * size)
    made.seq, made.thread_id, made.run_id = seq, thread, "r"
    return made


async def everything(log, thread, after=0):
    return [event async for page in log.pages(thread, after) for event in page]


def sql(path, query):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(query).fetchall()


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "log ?#%.db")


@pytest.fixture
async def log(path):
    store = SqliteStore(path)
    yield await Log.open(store)
    await store.close()


STEPS = st.lists(
    st.sampled_from(["crash", "flush", "age", "erase", "pack", "pack fully"])
    | st.dictionaries(
        st.sampled_from("abc"), st.lists(st.sampled_from([1, 100_000]), min_size=1, max_size=4), min_size=1
    ),
    max_size=25,
)


@given(STEPS, st.data())
def test_reads_equal_what_was_appended_through_moves_crashes_packing_and_erasure(steps, data):
    async def play(path):
        log, expected, erased = await Log.open(SqliteStore(path)), {thread: [] for thread in "abc"}, set()
        for step in steps:
            if step == "crash":
                await log.store.close()
                log = await Log.open(SqliteStore(path))
            elif step == "flush":
                await log.flush()
            elif step == "age":  # the oldest tail moves with the next append
                for tail in list(log._tails.values())[:1]:
                    tail.due = 0
            elif step in ("pack", "pack fully"):
                for thread in "abc":
                    await compact(log.store, thread, fully=step == "pack fully")
            elif step == "erase" and expected["c"]:
                await log.erase(["c"])
                expected["c"], erased = [], {"c"}
            elif isinstance(step, dict) and (threads := sorted(step.keys() - erased)):
                batches = {
                    t: [event(t, len(expected[t]) + n, size) for n, size in enumerate(step[t], 1)] for t in threads
                }
                await log.append(batches)
                expected |= {thread: expected[thread] + events for thread, events in batches.items()}
            for thread, events in expected.items():
                after = data.draw(st.integers(0, len(events)))
                assert await everything(log, thread, after) == events[after:]
                assert not events or (await log.head(thread)).seq == len(events)
        await log.store.close()

    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(play(f"{folder}/log.db"))


async def test_a_commit_is_one_journal_row_that_later_moves_into_chunks(log, path, monkeypatch):
    monkeypatch.setattr(log_module, "TAIL_SECONDS", 0)
    await log.append({f"t{n}": [event(f"t{n}", 1)] for n in range(100)})
    count = "SELECT (SELECT count(*) FROM journal), (SELECT count(*) FROM chunks)"
    assert sql(path, count) == [(1, 0)]
    await asyncio.sleep(0.6)
    await log.tidy()
    assert sql(path, count) == [(0, 100)]


async def test_commits_are_synced_and_the_file_is_private(log, tmp_path):
    assert log.store._writer.db.execute("PRAGMA synchronous").fetchall() == [(2,)]
    assert stat.S_IMODE(next(tmp_path.glob("*.db")).stat().st_mode) == 0o600


async def test_a_second_writer_is_refused_by_any_name_and_a_reader_is_not(log, path, tmp_path):
    await log.append({"t": numbered(turn(1))})
    (tmp_path / "link.db").symlink_to(path)
    for name in (path, str(tmp_path / "link.db")):
        with pytest.raises(StoreError, match="another runwire process is writing"):
            SqliteStore(name)
    reader = await Log.open(SqliteStore(path, read_only=True))
    assert await everything(reader, "t") == numbered(turn(1))
    await reader.store.close()


async def test_files_that_are_not_this_format_are_refused_untouched(path, tmp_path):
    await SqliteStore(path).close()
    sql(path, "PRAGMA user_version = 99")
    sql(tmp_path / "other.db", "CREATE TABLE notes (text)")
    (tmp_path / "notes.txt").write_text("not a database, " * 20)
    for name, cause in [
        (path, "format 99"),
        (tmp_path / "other.db", "not a runwire store"),
        (tmp_path / "notes.txt", "not a database"),
    ]:
        before = (tmp_path / name).read_bytes()
        with pytest.raises(StoreError, match=cause):
            SqliteStore(str(name))
        assert (tmp_path / name).read_bytes() == before


@pytest.mark.parametrize(
    "damage", ["UPDATE chunks SET lines = substr(lines, 1, 30)", "DELETE FROM chunks WHERE last = 1"]
)
async def test_damage_is_reported_and_never_skipped(log, path, damage):
    for seq in (1, 2):
        await log.append({"t": [event("t", seq)]})
        await log.flush()
    sql(path, damage)
    with pytest.raises(StoreError, match="damaged"):
        await everything(log, "t")
