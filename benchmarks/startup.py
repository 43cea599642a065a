"""How soon `--help` answers and `serve` is ready, by the clock, with bytecode cached unless it says otherwise."""

import asyncio
import os
import shutil
import ssl
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import runwire
from benchmarks.conversations import conversation
from benchmarks.figure import Figure
from benchmarks.mock import upstream
from benchmarks.probe import probing
from benchmarks.server import Server, agent
from runwire.cli.main import main
from runwire.model.attempts import Attempts
from runwire.model.events import encode_lines
from runwire.store.base import Chunk, Commit
from runwire.store.derived import derive
from runwire.store.opening import open_store
from tests.support.gateway import text_of
from tests.support.postgres import Postgres, programs

THREADS, ACTIVE, TURNS = 100_000, 500, 20
LIBRARIES = "import aiohttp, click, jwt, msgspec, starlette.applications, uvicorn, uvloop"
CERTIFICATES = {"SSL_CERT_FILE": ssl.get_default_verify_paths().cafile or ""}  # the tests' server loads none


def python_ms(*words):
    began = time.perf_counter()
    subprocess.run([sys.executable, *words], check=True, stdout=subprocess.DEVNULL)
    return (time.perf_counter() - began) * 1000


def median_ms(*words):
    return statistics.median(python_ms(*words) for _ in range(3))


async def fill(location, threads):
    async def commits():
        commit = Commit()
        for events in threads:
            derive(events, commit, Attempts())
            commit.heads[-1].seq = len(events)
            commit.chunks.append(Chunk(events[0].thread_id, 1, len(events), encode_lines(events)))
            if len(commit.heads) == 1000:
                yield commit
                commit = Commit()
        yield commit

    store = await open_store(location, renews=True)
    await store.add(commits())
    await store.close()


def short_threads():
    """Copies, since making each anew would take longer than all the rest."""
    turn = list(conversation("t", 1, deltas=1))
    events = [*turn[:6], turn[-1]]  # a question, and the run's end
    for n in range(THREADS):
        for seq, event in enumerate(events, 1):
            event.thread_id, event.seq = f"t{n}", seq
        yield events


async def answer(exchange):
    """At 10 tokens a second and for good, if it is asked to."""
    while b"Go on" in exchange.raw and not exchange.closed.is_set():
        exchange.say("more ")
        await asyncio.sleep(0.1)
    exchange.say("Done.")
    exchange.finish()


async def ready_ms(server):
    """From the process's start until it has answered /healthz, and a whole run."""
    began = time.perf_counter()
    await server.start()
    assert await server.is_healthy()
    assert text_of(await server.run(thread=f"new{began}", agent="main")).endswith("Done.")
    return (time.perf_counter() - began) * 1000


async def restart_ms(server, before=lambda: None):
    times = []
    for _ in range(3):
        server.process.terminate()
        await server.process.wait()
        before()
        times.append(await ready_ms(server))
    return statistics.median(times)


async def crash(server):
    for n in range(ACTIVE):
        assert (await server.post("Go on", f"long{n}", agent="main")).status_code == 202
    await asyncio.sleep(2)
    await server.kill()


async def until_recovered(server):
    while len((await server.http.get("/v1/threads?status=running&limit=2")).json()["threads"]) > 1:  # noqa: ASYNC110
        await asyncio.sleep(0.2)  # the one that stays is the probe's
    assert (await server.view(f"long{ACTIVE - 1}"))["runs"][-1]["error"]["code"] == "server_crashed"


async def on_a_large_store(server, kind, probe, empty):
    def ready(what, ms):
        return Figure(f"`serve` is ready, {kind}, {what}", ms, "ms", "an empty SQLite store", empty, at_most=1000)

    await fill(str(server.store), short_threads())
    await fill(str(server.store), (list(conversation(f"long{n}", TURNS)) for n in range(ACTIVE)))
    async with server:
        yield ready(f"{THREADS:,} threads", await restart_ms(server))
        async with probe.watching(server):
            await asyncio.sleep(2)
        usual = probe.worst_ms
        await crash(server)
        yield ready(f"and killed under {ACTIVE} runs", await ready_ms(server))
        async with probe.watching(server):
            await until_recovered(server)
        what = f"A stream's worst delay while those runs are ended, {kind}"
        yield Figure(what, probe.worst_ms, "ms", "just after a clean start", usual, at_most=100)


async def figures():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(cache := folder / "bytecode")
        own = cache.joinpath(*Path(runwire.__file__).parent.parts[1:])
        libraries, bare = median_ms("-c", LIBRARIES), median_ms("-c", "import click")
        for what, ms in {
            "`runwire --help`": median_ms("-m", "runwire", "--help"),
            "The slowest command's `--help`": max(median_ms("-m", "runwire", name, "-h") for name in main.commands),
        }.items():
            yield Figure(what, ms, "ms", "importing click", bare, at_most=150)

        probe, url = stack.enter_context(probing()), stack.enter_context(upstream(answer))
        (folder / "runwire.toml").write_text(f"lease_seconds = 3\n{agent('main', url)}{probe.config}")
        async with Server(folder, env=CERTIFICATES) as server:
            empty, beside = await restart_ms(server), "importing its libraries"
            yield Figure("`serve` is ready, SQLite, empty", empty, "ms", beside, libraries, at_most=1000)
            uncompiled = await restart_ms(server, lambda: shutil.rmtree(own))
            yield Figure("The same, as it first compiles runwire's own modules", uncompiled, "ms", "compiled", empty)
        stores = {"SQLite": folder / "large.db"}
        if programs():
            stores["PostgreSQL"] = stack.enter_context(Postgres()).new_database()
        for kind, store in stores.items():
            async for figure in on_a_large_store(Server(folder, store=store, env=CERTIFICATES), kind, probe, empty):
                yield figure
