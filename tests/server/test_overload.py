"""Past capacity. A late event loop is stood in for by a clock that runs ahead, so that no test depends on speed."""

import asyncio
import time

import pytest

from runwire.runtime import admission
from tests.support.gateway import assert_problem, said


@pytest.fixture
async def busy(host, monkeypatch):
    """A server with 32 active runs, whose loop is `server.late` seconds behind at each look."""

    async def agent(run):
        if run.input == "ask":
            return await run.ask("Which?")
        if run.input == "hold":
            await server.gate.wait()
        return "done"

    def tick_later(self):
        asyncio.get_running_loop().call_later(0.005, lambda: self._tick(time.monotonic() - server.late))

    monkeypatch.setattr(admission.Admission, "_tick_later", tick_later)
    server = await host(agent)
    server.gate, server.late = asyncio.Event(), 0
    await server.run("ask", "asked")
    for n in range(33):
        await server.post("hold", f"held-{n}")
    server.late, server.admission = 1, server.wire._open[0].admission
    while server.admission._lag < 0.1:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    return server


async def test_it_refuses_new_runs_and_keeps_those_that_it_has(busy):
    refused = await busy.post()
    assert_problem(refused, 503, "overloaded")
    assert refused.headers["retry-after"] == "1"
    assert (await busy.http.get("/v1/threads/t")).status_code == 404
    body = {"messages": [{"role": "user", "content": "hi"}]}
    assert (await busy.http.post("/openai/v1/chat/completions", json=body)).status_code == 503

    question = (await busy.view("asked"))["interrupts"][0]["id"]
    assert said(await busy.settled(await busy.answer(question, "this", "asked"), "asked"))[-1] == ("assistant", "this")
    assert (await busy.run("now", "held-0", ifBusy="cancel"))[-1]["status"] == "complete"
    busy.gate.set()
    assert {(await busy.events(f"held-{n}"))[-1]["status"] for n in range(1, 33)} == {"complete"}
    while busy.admission._is_ticking:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    assert (await busy.run())[-1]["status"] == "complete"


async def test_runs_that_come_in_a_rush_wait_and_are_all_let_in(busy, monkeypatch):
    monkeypatch.setattr(admission, "_HOPELESS", 60)
    monkeypatch.setattr(admission, "_LONGEST_WAIT", 60)
    rush = asyncio.gather(*(busy.post(thread=f"new-{n}") for n in range(40)))
    while len(busy.admission._waiting) < 40:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    busy.late = 0
    assert {response.status_code for response in await rush} == {202}
