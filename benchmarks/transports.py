"""The server's CPU time for a token of an AG-UI agent over each transport, and how soon a cancel takes effect."""

import asyncio
import statistics
import time
from functools import partial

from benchmarks import chats
from benchmarks.figure import Figure
from benchmarks.server import agent, serving
from benchmarks.talker import talking
from tests.support.upstream import Upstream

STREAMS = ("sse", "ndjson", "websocket", "graphql", "push")
SETTINGS = {
    "graphql": 'query = "subscription { answer }"',
    "push": 'public_url = "{public_url}"',
    "json": 'options = { request.question = "{{input}}", rules = [{ text = "{{answer}}" }] }',
}


def config(url, public_url):
    return "".join(
        f'[backends.{name}]\ndialect = "{"mapped" if name == "json" else "ag-ui"}"\nurl = "{url}/{name}"\n'
        f'transport = "{name}"\n{SETTINGS.get(name, "")}\n[agents.{name}]\nbackends = {{ {name} = 1 }}\n'
        for name in (*STREAMS, "json")
    ).replace("{public_url}", public_url)


async def cancels_ms():
    """From sending each cancel until the backend sees its connection close."""
    async with Upstream() as upstream, serving(agent("default", upstream.url)) as server:
        for n in range(50):
            await server.post(runId=f"r{n}")
            exchange = await upstream.next()
            exchange.say("Half")
            began, cancelling = time.monotonic(), asyncio.create_task(server.cancel(f"r{n}"))
            await exchange.closed.wait()
            yield (time.monotonic() - began) * 1000
            await cancelling


async def figures():
    with talking() as url:
        async with serving(agent("default", url)) as server:
            # A backend that pushes must be told the server's port, which is known only now.
            (server.folder / "runwire.toml").write_text(config(url, server.url))
            await server.kill()
            await server.start()
            subjects = {name: partial(chats.cpu_seconds, server, agent=name) for name in (*STREAMS, "json")}
            async for figure in chats.compare({name: subjects[name] for name in STREAMS}):
                yield figure
            async for figure in chats.compare({name: subjects[name] for name in ("sse", "json")}, live={}):
                if figure.what.startswith("json"):
                    yield figure
    times = [ms async for ms in cancels_ms()]
    yield Figure("A cancel, at the worst of 50", max(times), "ms", "the median", statistics.median(times))
