"""How long a report takes, and whether it holds a server up. Run it as `-m benchmarks.report`.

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
from contextlib import ExitStack, closing
from pathlib import Path

import click

from benchmarks.long_threads import server, timed
from runwire.store.opening import open_store
from tests.report.traffic import Model, rows_of, traffic
from tests.support.postgres import Postgres, programs

REPEATS = 5
SHARES = [(Model("main"), 9), (Model("next", failures=0.08), 1)]
CONFIG = """store = "{}"
[backends.main]
adapter = "long_threads:Answerer"
price = {{ input = 3, output = 15 }}
[backends.next]
adapter = "long_threads:Answerer"
price = {{ input = 1, output = 5 }}
[agents.default]
backends = {{ main = 1 }}
"""
PATHS = "/v1/report", "/v1/report/course?figure=firstToken", "/v1/report/runs?figure=firstToken"


async def fill(location, runs, lengths):
    store = await open_store(location, renews=True)
    await store.add(rows_of(traffic(SHARES, runs, lengths=lengths)))
    await store.shrink()
    await store.close()


def command(folder, *words):
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "runwire", *words], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def median(measure, *args):
    return statistics.median(measure(*args) for _ in range(REPEATS))


def runs_meanwhile(connection, label, is_over):
    """The median and the longest time of a whole run, each in a new thread."""
    times = []
    while len(times) < 50 or not is_over():
        times.append(timed(connection, "POST", f"/v1/threads/{label}{len(times)}/runs", {"input": "Hi"}))
    return f"{statistics.median(times) * 1000:.1f} ms (at most {max(times) * 1000:.0f})"


def measure(folder):
    whole, start = (median(command, folder, word) for word in ("report", "--help"))
    print(f"  the command: {whole:.2f} s, against {start:.2f} s for --help")
    with server(folder) as connection, ThreadPoolExecutor(1) as pool:
        for path in PATHS:
            print(f"  GET {path}: {median(timed, connection, 'GET', path):.2f} s")
        with closing(http.client.HTTPConnection(connection.host, connection.port)) as other:
            alone = runs_meanwhile(connection, "alone", lambda: True)
            reports = pool.submit(median, timed, other, "GET", PATHS[0])
            print(
                f"  a run takes {alone} alone, and {runs_meanwhile(connection, 'beside', reports.done)} beside reports"
            )
            reports.result()


@click.command()
@click.option("--runs", multiple=True, type=int, default=(100_000, 1_000_000), show_default=True)
@click.option("--thread-length", default=1, help="Runs in a thread. One is the slowest for a report.")
def main(runs, thread_length):
    with ExitStack() as stack:
        postgres = stack.enter_context(Postgres()) if programs() else print("PostgreSQL is not installed.")
        for count in runs:
            for kind in ("SQLite", "PostgreSQL") if postgres else ("SQLite",):
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                location = str(folder / "runwire.db") if kind == "SQLite" else postgres.new_database()
                (folder / "runwire.toml").write_text(CONFIG.format(location))
                asyncio.run(fill(location, count, (thread_length,)))
                print(f"{count:,} runs on {kind}")
                measure(folder)


if __name__ == "__main__":
    main()
