"""A steady mix of all that a server is asked for, and whether its memory grows meanwhile."""

import asyncio
import json
import os
import random
import statistics
import time
import uuid
from collections import Counter

import aiohttp

from benchmarks.crowd import LOGIN, SECRET, joins, signed_in
from benchmarks.figure import Figure
from benchmarks.mock import upstream
from benchmarks.server import agent, serving

VISITS_A_SECOND = 8
WARM_UP = 0.5  # of the time. The store's caches take about 3,000 visits to fill
REMEMBERED_LOGINS = 4096  # that cache is filled first, since the visits would take ten minutes over it
SSE = {"Accept": "text/event-stream"}
HELPER = '[backends.helper]\nadapter = "benchmarks.soak:helper"\n[agents.helper]\nbackends = { helper = 1 }\n'


async def answer(exchange):
    said = exchange.body["messages"][-1]["content"]
    for n in range(8):
        exchange.say(f"word {n} of {os.urandom(6).hex()} ")
        await asyncio.sleep(0.04)
        if n == 2 and (said == "fail" or (said == "fall back" and "spare" not in exchange.path)):
            return exchange.cut()
    return exchange.finish("done")


async def helper(run):
    async def look_up(query):
        await run.custom("typing", {"query": query}, transient=True)
        return {"found": query * 20}

    async def check(run):
        await run.text("checked")

    await run.set_state({"found": await run.call(look_up, query=run.thread_id)})
    await run.subagent("checker", check)
    await run.text("done" if await run.confirm("Go on?") else "stopped")


def config(url, version=0):
    backends = agent("spare", f"{url}/spare") + agent("default", url)
    return f'{LOGIN}{HELPER}{backends}fallback = ["spare"]\ninstructions = "Version {version}"\n'


class Visitor:
    """A new user, with a new thread. Each public method is one kind of visit."""

    def __init__(self, http, **claims):
        self._http, self.thread = http, str(uuid.uuid4())
        self.path = f"/v1/threads/{self.thread}"
        self._headers = signed_in(str(uuid.uuid4()), **claims)

    async def _ask(self, method, path, body=None, headers=None, *, expect="", leaves=False):
        async with self._http.request(method, path, json=body, headers=self._headers | (headers or {})) as response:
            text = (await response.content.readany()).decode() if leaves else await response.text()
            assert response.ok, text
            assert expect in text, text
            return text

    async def _start(self):
        return json.loads(await self._ask("POST", f"{self.path}/runs", {"input": "hi"}))["runId"]

    async def _run(self, said, expect, **body):
        return await self._ask("POST", f"{self.path}/runs", {"input": said, **body}, SSE, expect=expect)

    async def chat(self):
        await self._run("hi", "done")
        await self._ask("GET", self.path, expect="done")
        await self._ask("GET", "/v1/threads", expect=self.thread)

    async def stock_chat(self):
        said = {"id": "m", "role": "user", "content": "hi", "parts": [{"type": "text", "text": "hi"}]}
        graph = {"input": {"messages": [said]}, "stream_mode": "values"}
        path, body = random.choice(
            [
                ("ag-ui", {"threadId": self.thread, "messages": [said]}),
                ("copilotkit/agent/default/run", {"threadId": self.thread, "messages": [said]}),
                ("vercel-ui", {"id": self.thread, "messages": [said]}),
                (
                    f"langgraph/threads/{self.thread}/runs/stream",
                    graph,
                ),
                ("openai/v1/chat/completions", {"messages": [said], "stream": True}),
            ]
        )
        leaves = random.random() < 0.3
        await self._ask("POST", f"/agents/default/{path}", body, expect="" if leaves else "done", leaves=leaves)

    async def use_tools_and_answer(self):
        asked = await self._run("hi", "interrupt.raised", agent="helper")
        question = asked.partition('"interruptId":"')[2].partition('"')[0]
        await self._ask(
            "POST", f"{self.path}/interrupts/{question}", {"answer": {"approved": True}}, SSE, expect="done"
        )

    async def cancel(self):
        run = await self._start()
        await asyncio.sleep(0.05)
        await self._ask("POST", f"{self.path}/runs/{run}/cancel")

    async def fail(self):
        await self._run("fail", '"status":"failed"')

    async def fall_back(self):
        await self._run("fall back", "run.retrying")

    async def join_and_leave(self):
        ways = joins(self.thread, await self._start()).values()
        await asyncio.gather(*(self._ask(*way, leaves=True) for way in random.sample(list(ways), 2)))

    async def subscribe(self):
        await self._start()
        async with self._http.ws_connect("/v1/ws", headers=self._headers) as socket:
            await socket.send_json({"type": "subscribe", "id": "s", "threadId": self.thread})
            while "run.finished" not in await socket.receive_str():
                pass

    async def erase(self):
        await self._start()
        await self._ask("DELETE", self.path)

    async def go_on(self):
        await self._run("and then?", "run.finished", ifBusy="queue")

    async def sign_in(self):
        await self._ask("GET", "/v1/agents", expect="helper")

    async def scrape(self):
        await self._ask("GET", "/metrics", expect="runwire_")


async def visit(server, url, seconds, pace=VISITS_A_SECOND):
    """Returns how many visits there were of each kind, and the server's memory at each second."""
    kinds = {"chat": 4, "stock_chat": 5, "use_tools_and_answer": 2, "join_and_leave": 4, "subscribe": 2, "go_on": 3}
    kinds |= dict.fromkeys(["cancel", "fail", "fall_back", "erase"], 1)
    counts, megabytes = Counter(), []
    async with aiohttp.ClientSession(server.url) as http, asyncio.TaskGroup() as visits:
        regulars, scraper = [Visitor(http) for _ in range(50)], Visitor(http, roles=["metrics"])
        for _ in range(REMEMBERED_LOGINS):
            await Visitor(http).sign_in()
        began = time.monotonic()
        for second in range(seconds):
            megabytes.append(server.megabytes())
            regulars[second % len(regulars)] = Visitor(http) if second % 7 == 0 else regulars[second % len(regulars)]
            if second % 5 == 0:
                visits.create_task(scraper.scrape())
            if second % 20 == 10:
                (server.folder / "runwire.toml").write_text(config(url, second))
            for n, kind in enumerate(random.choices(list(kinds), kinds.values(), k=pace)):
                visits.create_task(getattr(random.choice(regulars) if kind == "go_on" else Visitor(http), kind)())
                counts[kind] += 1
                await asyncio.sleep(began + second + (n + 1) / pace - time.monotonic())
    return counts, megabytes


async def figures(minutes=15):
    random.seed(1)
    with upstream(answer) as url:
        async with serving(config(url), env={"SECRET": SECRET}) as server:
            counts, megabytes = await visit(server, url, round(minutes * 60))
            assert "was reloaded" in server.log
    warm = megabytes[int(len(megabytes) * WARM_UP) :]
    slope = statistics.linear_regression(range(len(warm)), warm).slope * 60
    what = f"Memory after {minutes:g} minutes and {counts.total():,} visits"
    yield Figure(what, warm[-1], "MB", f"after {minutes * WARM_UP:g} minutes", warm[0], ratio_at_most=1.03)
    yield Figure("Its slope between those", slope, "MB a minute", at_most=0.25)
