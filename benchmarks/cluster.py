"""What PostgreSQL, a second node and compaction cost live streams.

It starts its own PostgreSQL, with default settings, on the load generator's core. The nodes have the other.
"""

import asyncio
import os
import secrets
import shlex
import sys
import tempfile

import psutil

from benchmarks.figure import Figure
from benchmarks.relay.compare import CONFIG, capacity, subject
from runwire.model import events as ev
from runwire.store.log import Log
from runwire.store.opening import open_store
from tests.support.logs import numbered, turn
from tests.support.postgres import Postgres, sql

RATE = 50
SERVE = f"{shlex.quote(sys.executable)} -m runwire serve --config {{scratch}}/runwire.toml"
NO_LOGIN = 'backends.main = { dialect = "openai-chat", url = "{upstream}", model = "mock" }'
BACKLOG = 400  # threads that wait to be packed


def node(folder, name, store, *, ports=("{port}",), config=CONFIG, **fixed):
    """`store` gives a store for each measurement."""

    def measure(**options):
        nodes = " & ".join(
            f"{SERVE} --store {shlex.quote(where)} --port {port}" for where in [store()] for port in ports
        )
        command = ["sh", "-c", f'printf %s "$0" >{{scratch}}/runwire.toml; {nodes}', config]
        return subject(folder, name, command, sys.executable, **fixed)(**options)

    return measure


def load(streams):
    return {"streams": streams, "rate": RATE, "tokens": RATE * 8, "ramp": 4}


def whole(row):
    assert row["lost"] == 0, row
    return row


async def fill(location):
    """With long answers from long ago, in chunks."""
    log = await Log.open(await open_store(location))
    for n in range(BACKLOG):
        events = numbered(*(_longer(*turn(number)) for number in range(40)), thread=f"old{n}")
        for at in range(0, len(events), 300):
            await log.append({f"old{n}": events[at : at + 300]})
            await log.flush()
    await log.store.close()


def _longer(run_id, events):
    at = max(at for at, event in enumerate(events) if type(event) is ev.BlockDelta)
    return run_id, [*events[:at], *(ev.BlockDelta(events[at].block_id, f" word{n}") for n in range(300)), *events[at:]]


async def packed(location):
    store = await open_store(location, read_only=True)
    count = sum([bool(await store.segments(f"old{n}")) for n in range(BACKLOG)])
    await store.close()
    return count


def costs_of(server, what, measure, streams):
    """With what PostgreSQL itself spends, for sizing."""

    def spent():
        main = psutil.Process(server.process.pid)
        [(wal,)] = asyncio.run(sql(server.url(), "SELECT pg_current_wal_lsn() - '0/0'"))
        return sum(sum(each.cpu_times()[:4]) for each in (main, *main.children())), int(wal)

    (cpu, wal), row, (cpu_after, wal_after) = spent(), whole(measure(**load(streams))), spent()
    tokens = streams * RATE * 8
    what, database = f"{what}, with {streams} streams", (cpu_after - cpu) / tokens * 1e6
    yield Figure(f"{what}: CPU", row["cpu_us_per_token"], "µs a token", "PostgreSQL's own", database)
    yield Figure(f"{what}: delay at the 99th percentile", row["p99_ms"], "ms", "the median", row["p50_ms"])
    yield Figure(f"{what}: write-ahead log", (wal_after - wal) / tokens, "bytes a token")
    yield Figure(f"{what}: memory", row["rss_mb"], "MB")


def figures():
    os.sched_setaffinity(0, {1})
    with Postgres() as server, tempfile.TemporaryDirectory() as folder:
        stores = {"SQLite": lambda: f"{folder}/{secrets.token_hex(4)}.db", "PostgreSQL": server.new_database}
        login = {"path": "/agents/default/ag-ui", "secret": secrets.token_hex(16)}
        alone = {name: node(folder, name, store, **login) for name, store in stores.items()}
        held = {name: capacity(measure, 850, RATE, 1.1) for name, measure in alone.items()}
        yield Figure("One node on PostgreSQL holds", held["PostgreSQL"], "streams", "on SQLite", held["SQLite"])
        yield from costs_of(server, "One node", alone["PostgreSQL"], 500)
        native = {"path": "/v1/threads/THREAD/runs", "body": "native", "config": NO_LOGIN}
        two = node(folder, "two nodes", server.new_database, ports=("{port}", "{other_port}"), **native)
        yield from costs_of(server, "Two nodes, each read on the other", two, 300)
        for name, store in stores.items():
            asyncio.run(fill(location := store()))
            row = whole(node(folder, f"{name}, packing", lambda: location, **login)(**load(500), wait=15))
            what = f"500 streams while {name} is being packed: delay at the 99th percentile"
            yield Figure(what, row["p99_ms"], "ms", f"{asyncio.run(packed(location))} of {BACKLOG} threads were packed")
