"""What starting a run, and opening a thread, cost on a long thread against a short one, just after a restart.

Each figure is the first request for its thread in a new server process, over HTTP, with history capped at 20 turns.
"""

import http.client
import json
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.figure import Figure, growth

TURNS = (20, 200, 2000)
RESTARTS = 9
CONFIG = '[backends.main]\nadapter = "benchmarks.long_threads:Answerer"\n[agents.default]\nhistory_turns = 20\n'


class Answerer:
    """Each turn has a tool call with an id of its own, a change of state and an answer."""

    async def generate(self, request, writer):
        call = writer.call("search", f"call_{uuid.uuid4().hex}", "agent")
        call.write(json.dumps({"query": request.text}))
        writer.answer(call, "A result. " * 30)
        writer.set_state({"turns": writer.state.get("turns", 0) + 1})
        writer.text(f"An answer to {len(request.history.messages)} messages. " * 20)


@contextmanager
def server(folder):
    words = [sys.executable, "-m", "runwire", "serve", "--config", folder / "runwire.toml", "--port", "0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[1]) as process:
        port = int(re.search(r":(\d+)", process.stdout.readline())[1])
        try:
            with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                yield connection
        finally:
            process.terminate()


def timed(connection, method, path, body=None):
    began = time.perf_counter()
    connection.request(method, path, body and json.dumps(body), {"Accept": "text/event-stream"})
    response = connection.getresponse()
    response.read()
    assert response.status == 200, response.status
    return time.perf_counter() - began


def turn(connection, thread):
    body = {"input": "What next?", "runId": str(uuid.uuid4()), "messageId": str(uuid.uuid4())}
    return timed(connection, "POST", f"/v1/threads/{thread}/runs", body)


def snapshot_bytes(folder, thread):
    with closing(sqlite3.connect(folder / "runwire.db")) as db:
        of = "thread = (SELECT key FROM threads WHERE id = ?)"
        query = f"SELECT sum(length(ids) + length(carried)) FROM snapshots WHERE {of}"
        return db.execute(query, [thread]).fetchone()[0]


def figures():
    with tempfile.TemporaryDirectory() as name:
        folder, times = Path(name), defaultdict(list)
        (folder / "runwire.toml").write_text(CONFIG)
        with server(folder) as connection:
            for turns in TURNS:
                for _ in range(turns):
                    turn(connection, turns)
        built = (folder / "runwire.db").read_bytes()
        sizes = {turns: snapshot_bytes(folder, str(turns)) for turns in TURNS}
        for n in range(RESTARTS):
            (folder / "runwire.db").write_bytes(built)
            with server(folder) as connection:
                turn(connection, "warm-up")
                order = TURNS[n % 3 :] + TURNS[: n % 3]
                for turns in order:
                    times["run", turns].append(turn(connection, turns))
                for turns in order:
                    times["view", turns].append(timed(connection, "GET", f"/v1/threads/{turns}?limit=50"))
    for kind, what in {"run": "A run", "view": "A view of 50 messages"}.items():
        short, *longer = (1000 * statistics.median(times[kind, turns]) for turns in TURNS)
        for turns, ms in zip(TURNS[1:], longer, strict=True):
            yield Figure(f"{what}, after {turns:,} turns", ms, "ms", f"after {TURNS[0]}", short)
    yield growth(f"The snapshots of {TURNS[1]} turns", "KB", *(sizes[turns] / 1000 for turns in TURNS[1:]))
