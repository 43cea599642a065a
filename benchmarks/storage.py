"""What a long thread takes on disk, and how quickly it opens, replays and is listed.

Each time is of the first request for its thread in a new server process, over HTTP.
"""

import asyncio
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from benchmarks import langgraph_storage
from benchmarks.figure import Figure, growth
from benchmarks.long_threads import CONFIG, server, timed
from runwire.store.log import Log
from runwire.store.sqlite import SqliteStore
from tests.support import growing, long_thread
from tests.support.logs import numbered, turn

RESTARTS = 5


async def fill(folder, threads):
    """Returns the bytes that they take, over an empty store."""
    folder.mkdir(exist_ok=True)
    (folder / "runwire.toml").write_text(CONFIG)
    await SqliteStore(str(path := folder / "runwire.db")).close()
    before, log = path.stat().st_size, await Log.open(SqliteStore(str(path)))
    await log.add_threads(threads)
    await log.store.shrink()
    await log.store.close()
    return path.stat().st_size - before


async def read_all(folder):
    log, began = await Log.open(SqliteStore(str(folder / "runwire.db"), read_only=True)), time.perf_counter()
    count = sum([len(page) async for page in log.pages("long")])
    seconds = time.perf_counter() - began
    await log.store.close()
    return count / seconds


def first_requests(folders, path):
    times = defaultdict(list)
    for _ in range(RESTARTS):
        for folder in folders:
            with server(folder) as connection:
                timed(connection, "GET", "/v1/threads/warm-up")
                times[folder].append(timed(connection, "GET", path))
    return [1000 * statistics.median(times[folder]) for folder in folders]


def growing_values(folder):
    """Each step adds a kilobyte, and a run has five."""
    for kind in growing.KINDS:
        sizes = (asyncio.run(fill(folder / f"{kind}{n}", [growing.log_of(kind, n, 1000, 5)])) for n in (100, 1000))
        yield growth(f"On disk, a value that grows ({kind})", "KB", *(size / 1000 for size in sizes))


def long_threads(folder):
    folders, sizes, counts = [folder / "once", folder / "ten"], [], []
    peer_bytes, peer_seconds = langgraph_storage.measure(folder / "langgraph.db", long_thread.turns())
    for each, times in zip(folders, (1, 10), strict=True):
        events = long_thread.log_of(long_thread.turns(times))
        asyncio.run(fill(each, [long_thread.log_of([("Hi", ["Hello", "."])] * 30, "warm-up")]))
        sizes.append(asyncio.run(fill(each, [events])) / 1000)
        counts.append(len(events))
    yield Figure(f"On disk, 500 turns in {counts[0]:,} events", sizes[0], "KB", "LangGraph, tuned", peer_bytes / 1000)
    yield growth("On disk", "KB", *sizes)
    once, ten = first_requests(folders, "/v1/threads/long")
    yield Figure("The newest page", once, "ms", "LangGraph's load", peer_seconds * 1000)
    yield growth("The newest page", "ms", once, ten)
    (ms,) = first_requests(folders[:1], "/v1/threads/long/events?follow=false")
    stored = asyncio.run(read_all(folders[0]))
    yield Figure("Replay as SSE", counts[0] / ms * 1000, "events a second", "from the store", stored)


def lists(folder):
    for each, count in zip(folders := [folder / "few", folder / "many"], (1_000, 100_000), strict=True):
        asyncio.run(fill(each, (numbered(turn(1), thread=f"t{n}" if n else "warm-up") for n in range(count))))
    few, many = first_requests(folders, "/v1/threads")
    yield Figure("A list of threads, at 100,000", many, "ms", "at 1,000", few)


def figures():
    for part in (long_threads, growing_values, lists):
        with tempfile.TemporaryDirectory() as folder:
            yield from part(Path(folder))
