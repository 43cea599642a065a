"""Large requests and large stored things: the server's CPU time at two sizes, and the worst delay of another stream.

Each is named by its larger size. The smaller is a tenth of that.
"""

import asyncio
import re
import tempfile
from importlib import import_module
from pathlib import Path

import msgspec

from benchmarks.figure import Figure, growth
from benchmarks.large_requests import MODELS, SERIES, stored_threads
from benchmarks.mock import upstream
from benchmarks.probe import probing
from benchmarks.server import agent, serving
from runwire.store.importing import commits_of
from runwire.store.opening import open_store

SCALES = 1, 10


async def tell_size(exchange):
    """The answer says how many bytes the model got."""
    name = exchange.path.split("/")[2].replace("-", "_")
    exchange.begin()
    exchange.end(import_module(f"tests.dialects.test_{name}").answer(f"Got {len(exchange.raw)} bytes!"))


def config(url):
    models = "".join(agent(name, f"{url}/{name}", name) for name in MODELS)
    masked = agent("masked", f"{url}/openai-chat") + 'mask = ["email", "phone", "card", "national_id"]\n'
    hiding = agent("hiding", f"{url}/openai-chat") + 'hide = ["result:search", "subagent:other", "state:/risk"]\n'
    return models.replace("model =", 'api_key_env = "MODEL_KEY"\nmodel =') + masked + hiding


async def fill(path):
    store = await open_store(str(path))
    await store.add(commits_of(thread for scale in SCALES for thread in stored_threads(scale)))
    await store.close()


async def measured(server, probe, request):
    """CPU time, and the bystander's worst delay, in milliseconds."""
    body = None if request.body is None else msgspec.json.encode(request.body)
    headers = {"Accept": "text/event-stream", "Content-Type": "application/json", "X-Thread-Id": request.thread}
    async with probe.watching(server):
        before = server.cpu_seconds()
        response = await server.http.request(request.method, request.path, content=body, headers=headers)
        spent = server.cpu_seconds() - before
    answer = response.raise_for_status().content
    assert request.gives.encode() in answer, request.what
    assert not request.sends or int(re.findall(rb"Got (\d+) bytes", answer)[-1]) >= request.sends, request.what
    return 1000 * spent, probe.worst_ms


async def figures():
    with tempfile.TemporaryDirectory() as folder, upstream(tell_size) as url, probing() as probe:
        await fill(store := Path(folder, "runwire.db"))
        env = {"MODEL_KEY": "not-a-real-key"}
        async with serving(config(url) + probe.config, store=store, env=env) as server:
            for name in MODELS:
                await server.run("Warm up.", name, agent=name)
            async with probe.watching(server):
                await asyncio.sleep(1)
            idle = probe.worst_ms
            for series in SERIES:
                usual = [(await measured(server, probe, request))[0] for request in series(SCALES[0])]
                for request, smaller in zip(series(SCALES[1]), usual, strict=True):
                    spent, delay = await measured(server, probe, request)
                    yield Figure(f"{request.what}: another stream's delay", delay, "ms", "idle", idle, at_most=100)
                    yield growth(request.what, "ms of CPU", smaller, spent)
