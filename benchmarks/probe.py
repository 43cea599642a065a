"""A bystander's stream, whose worst delay shows how long other work held the server up.

    with probing() as probe:
        async with serving(config + probe.config) as server:
            async with probe.watching(server):
                ...
            print(probe.worst_ms)

Its backend and its reader share a process of their own. Each token carries the time at which it was written.
"""

import asyncio
import time
import uuid
from contextlib import asynccontextmanager, contextmanager

from benchmarks.mock import apart
from benchmarks.server import agent
from tests.support.gateway import Client
from tests.support.upstream import Upstream

GAP = 0.01


class Probe:
    def __init__(self, pipe):
        self._pipe = pipe
        self.config = agent("probe", pipe.recv())
        self.delays_ms = []

    @property
    def worst_ms(self):
        return max(self.delays_ms)

    @asynccontextmanager
    async def watching(self, server, headers=None):
        await self._ask((server.url, headers))
        yield
        self.delays_ms = await self._ask("stop")

    async def _ask(self, message):
        self._pipe.send(message)
        return await asyncio.to_thread(self._pipe.recv)


@contextmanager
def probing():
    with apart(_serve) as pipe:
        yield Probe(pipe)


async def _serve(pipe):
    async with Upstream() as backend:
        pipe.send(backend.url)
        while True:
            client = Client()
            client.url, headers = await asyncio.to_thread(pipe.recv)
            async with client.connect().http as http:
                http.timeout, http.headers = 120, headers
                pipe.send(await _watch(client, backend, pipe))


async def _watch(client, backend, pipe):
    delays = []

    def note(event):
        if event["type"] == "block.delta":
            delays.extend((time.monotonic() - float(stamp)) * 1000 for stamp in event["delta"].split())

    async with client.live("Hi", f"probe-{uuid.uuid4()}", agent="probe") as feed:
        exchange = await backend.next()
        exchange.say("ready ")
        await feed.until(lambda event: "ready" in event.get("delta", ""))
        pipe.send("ready")
        ticking = asyncio.create_task(_tick(exchange, pipe))
        await feed.until(lambda event: note(event) or event["type"] == "run.finished")
    assert len(delays) == await ticking, "the probe lost tokens"
    return delays


async def _tick(exchange, pipe):
    count = 0
    while not (count and pipe.poll()):
        exchange.say(f"{time.monotonic():.5f} ")
        count += 1
        await asyncio.sleep(GAP)
    pipe.recv()
    exchange.finish()
    return count
