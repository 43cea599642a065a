"""Opening a store on PostgreSQL, and what is particular to it."""

import asyncio
import socket
import sys

import pytest

from runwire.model import events as ev
from runwire.store.base import StoreError
from runwire.store.importing import commits_of
from runwire.store.opening import open_store
from tests.store.places import Place
from tests.store.test_contract import begun
from tests.store.test_log import everything
from tests.support.logs import numbered, turn
from tests.support.postgres import sql

PASSWORD = "hunter2"


@pytest.fixture
async def place(new_place):
    return await new_place("postgres")


async def refusal(location, **options):
    with pytest.raises(StoreError) as raised:
        await open_store(location, **options)
    assert PASSWORD not in str(raised.value)
    return str(raised.value)


async def test_nodes_that_start_together_create_one_store(place):
    logs = await asyncio.gather(*(place.open() for _ in range(5)))
    assert [(secret,) for secret in {log.store.node.secret for log in logs}] == await place.sql(
        "SELECT secret FROM store"
    )


async def test_a_role_needs_only_a_schema_that_was_made_for_it(place):
    await place.sql("CREATE ROLE humble LOGIN")
    async with Place(place.location.replace("runwire@", "humble@")) as own:
        assert "CREATE SCHEMA runwire AUTHORIZATION" in await refusal(own.location)
        await place.sql("CREATE SCHEMA runwire")
        assert "may not use the schema" in await refusal(own.location)
        await place.sql("ALTER SCHEMA runwire OWNER TO humble")
        lines = ev.encode_lines(numbered(turn(1)))
        await own.command("import", "-", stdin=lines)
        assert await own.export() == lines
        assert [(await own.command(*words)).exit_code for words in (["compact"], ["erase", "t"])] == [0, 0]


async def test_a_database_must_be_able_to_hold_all_text(postgres):
    assert "is in LATIN1" in await refusal(postgres.new_database("ENCODING LATIN1 TEMPLATE template0"))
    async with Place(postgres.new_database("ENCODING SQL_ASCII TEMPLATE template0")) as place:
        await (log := await place.open()).append({"é😀": begun("é😀", ev.ThreadUpdated("題"))})
        assert (await log.head("é😀")).title == "題"


async def test_what_is_not_a_store_of_this_format_is_refused_by_name(place):
    assert "There is no store" in await refusal(place.location, read_only=True)
    await place.close(await place.open())
    await place.sql("UPDATE store SET format = 99")
    for read_only in (False, True):
        assert "format 99; this runwire reads format 7. Upgrade" in await refusal(place.location, read_only=read_only)
    await place.sql("DROP TABLE store")
    assert "not a runwire store" in await refusal(place.location)


async def test_a_bad_url_or_login_is_named_and_its_password_is_not(postgres, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rules = postgres.folder / "data/pg_hba.conf"
    rules.write_text(f"host all guarded 127.0.0.1/32 scram-sha-256\n{rules.read_text()}")
    await sql(postgres.url(), "SELECT pg_reload_conf()")
    await sql(postgres.url(), "CREATE ROLE guarded LOGIN PASSWORD 'another'")
    here = f"127.0.0.1:{postgres.port}"
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for location, cause in {
            f"postgresql://guarded:{PASSWORD}@{here}/postgres": "password authentication failed",
            f"postgresql://guarded@{here}/postgres?password={PASSWORD}": "password authentication failed",
            f"postgresql://runwire:{PASSWORD}@{here}/nothing": '"nothing" does not exist',
            f"postgresql://runwire@{here}/postgres?password=a@{PASSWORD}": f"no store in postgresql://{here}/postgres.",
            f"postgresql://runwire:{PASSWORD}@127.0.0.1:{deaf.getsockname()[1]}/postgres": "Cannot connect",
            f"postgresql://runwire:{PASSWORD}@{here}/postgres?sslmode=maybe": "is not like",
            f"postgresql://runwire:{PASSWORD}@{here}x/postgres": "is not like",
            f"postgresql://runwire:{PASSWORD}@127.0.0.1:{postgres.port + 65536}/postgres": "is not like",
            **{f"postgresql://{here}{mark}{PASSWORD}@{here}/postgres": "percent-encoded" for mark in "/?#"},
            f"postgresql+asyncpg://runwire:{PASSWORD}@{here}/postgres": "neither",
            f"postgresql:/runwire:{PASSWORD}@{here}/postgres": "neither",
            f"host=127.0.0.1 port={postgres.port} password={PASSWORD}": "neither",
        }.items():
            assert cause in await refusal(location, may_be_new=False), location


async def test_the_missing_extra_is_named(postgres, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("runwire.store.postgres.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "asyncpg", None)
    assert "needs the extra `postgres`" in await refusal(postgres.url())


async def test_an_import_outlasts_its_lease_and_keeps_no_node_waiting(place):
    node, log = (await place.open()).store.node, await place.open(lease=0.6, renews=True)
    await place.sql("UPDATE leases SET judges_from = now()")

    async def slowly():
        async for commit in commits_of([numbered(turn(1))]):
            yield commit
        seats = await asyncio.wait_for(node.meet(["t"], [], ["t"], []), 5)
        assert seats["t"].holder == log.store.node.id
        await asyncio.sleep(0.8)
        await node.beat(serves=True)

    await log.store.add(slowly())
    assert (await node.meet(["t"], [], ["t"], []))["t"].holder == node.id
    assert await everything(log, "t") == numbered(turn(1))


async def test_an_export_that_loses_its_connection_does_not_go_on_from_another_moment(place):
    await (log := await place.open()).append({"t": numbered(turn(1))})
    await (log := await place.open(read_only=True)).store.freeze()
    await place.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'runwire export'")
    await asyncio.sleep(0.1)
    for _ in range(3):
        with pytest.raises(StoreError):
            await log.head("t")


async def test_statistics_hold_no_content(place):
    log = await place.open()
    for id in "ab":
        label = ev.ThreadUpdated("private", {"private": "private"}, ev.Sharing(("private",)))
        await log.append({id: begun(id, label, ev.InterruptRaised("private", "input"))})
        await log.flush()
    await place.sql("ANALYZE threads, chunks, questions")
    sampled = await place.sql("SELECT attname, s::text FROM pg_stats AS s WHERE schemaname = 'runwire'")
    assert [name for name, row in sampled if name in ("lines", "status") or "private" in row] == ["status"]
