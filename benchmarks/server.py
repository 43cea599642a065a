"""`runwire serve` as a process on a scratch store, and what it spends."""

import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path

import psutil

from tests.support.gateway import Gateway

ROOT = Path(__file__).parents[1]


def cpu_seconds(pid):
    """Of all its threads, to the nanosecond: psutil counts in ticks of 10 ms. This is Linux's id for that clock."""
    return time.clock_gettime(~pid << 3 | 2)


class Server(Gateway):
    """With the tests' native client. It reads `runwire.toml` in its folder, where `adapter` may name a benchmark."""

    def __init__(self, folder, *, store=None, env=None):
        super().__init__(folder, "serve", store=store, env={"PYTHONPATH": str(ROOT)} | (env or {}))

    def cpu_seconds(self):
        return cpu_seconds(self.process.pid)

    def megabytes(self):
        return psutil.Process(self.process.pid).memory_info().rss / 1e6


@asynccontextmanager
async def serving(config, **options):
    """Yields a `Server` with this configuration, in a folder that goes when it does."""
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).joinpath("runwire.toml").write_text(config)
        async with Server(folder, **options) as server:
            server.http.timeout = 120
            yield server


def agent(name, url, dialect="openai-chat"):
    """The configuration of an agent with a backend of its own. Lines that follow it are the agent's."""
    backend = f'[backends.{name}]\ndialect = "{dialect}"\nurl = "{url}"\nmodel = "mock"\n'
    return f"{backend}[agents.{name}]\nbackends = {{ {name} = 1 }}\n"
