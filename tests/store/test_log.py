"""What is particular to the log on SQLite."""

import sqlite3
import stat
from contextlib import closing

import pytest

from runwire.store.base import StoreError
from runwire.store.log import Log
from runwire.store.sqlite import SqliteStore
from tests.support.logs import numbered, turn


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
        (path, "format 99; this runwire reads format 7. Upgrade runwire"),
        (tmp_path / "other.db", "not a runwire store"),
        (tmp_path / "notes.txt", "not a database"),
    ]:
        before = (tmp_path / name).read_bytes()
        with pytest.raises(StoreError, match=cause):
            SqliteStore(str(name))
        assert (tmp_path / name).read_bytes() == before
