"""How long a report takes, and whether it holds a server up.

The stores get the rows that these runs' events give, and not the events, so a report that read one would fail.
"""

import asyncio
import http.client
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from benchmarks.figure import Figure, growth
from benchmarks.long_threads import server, timed
from runwire.store.opening import open_store
from tests.report.traffic import Model, rows_of, traffic
from tests.support.postgres import Postgres

REPEATS = 3
RUNS = (10_000, 100_000)
SHARES = [(Model("main"), 9), (Model("next", failures=0.08), 1)]
CONFIG = """store = "{}"
[backends.main]
adapter = "benchmarks.long_threads:Answerer"
price = {{ input = 3, output = 15 }}
[backends.next]
adapter = "benchmarks.long_threads:Answerer"
price = {{ input = 1, output = 5 }}
[agents.default]
backends = {{ main = 1 }}
"""
PATHS = "/v1/report", "/v1/report/course?figure=firstToken", "/v1/report/runs?figure=firstToken"


async def fill(location, runs):
    """Each run has a thread of its own, which is the slowest for a report."""
    store = await open_store(location, renews=True)
    await store.add(rows_of(traffic(SHARES, runs, lengths=(1,))))
    await store.shrink()
    await store.close()


def command(folder):
    began = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "runwire", "report", "--config", folder / "runwire.toml"],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    return time.perf_counter() - began


def median(measure, *args):
    return 1000 * statistics.median(measure(*args) for _ in range(REPEATS))


def runs_meanwhile(connection, label, is_over):
    """The longest time of a whole run, each in a new thread."""
    times = []
    while len(times) < 50 or not is_over():
        times.append(timed(connection, "POST", f"/v1/threads/{label}{len(times)}/runs", {"input": "Hi"}))
    return max(times) * 1000


def measure(location_in, runs):
    """The ms that each way of asking takes, and those of a run alone and beside reports."""
    with tempfile.TemporaryDirectory() as name:
        location = location_in(folder := Path(name))
        (folder / "runwire.toml").write_text(CONFIG.format(location))
        asyncio.run(fill(location, runs))
        times = {"`runwire report`": median(command, folder)}
        with server(folder) as connection, ThreadPoolExecutor(1) as pool:
            times |= {f"`GET {path}`": median(timed, connection, "GET", path) for path in PATHS}
            with closing(http.client.HTTPConnection(connection.host, connection.port)) as other:
                alone = runs_meanwhile(connection, "alone", lambda: True)
                reports = pool.submit(median, timed, other, "GET", PATHS[0])
                beside = runs_meanwhile(connection, "beside", reports.done)
                reports.result()
    return times, alone, beside


def figures():
    with Postgres() as postgres:
        stores = {"SQLite": lambda folder: str(folder / "runwire.db"), "PostgreSQL": lambda _: postgres.new_database()}
        for kind, location_in in stores.items():
            (usual, _, _), (tenfold, alone, beside) = (measure(location_in, runs) for runs in RUNS)
            for what, ms in usual.items():
                yield growth(f"{what}, of {RUNS[0]:,} runs on {kind}", "ms", ms, tenfold[what])
            yield Figure(f"The slowest run beside reports of {RUNS[1]:,} on {kind}", beside, "ms", "alone", alone)
