"""Replay with the other stock clients, on another node, over a restart, and from a real model."""

from math import inf

import pytest

from runwire import Replay
from runwire.backends import bodies
from runwire.model.events import now_ms
from runwire.runtime import committer
from tests.backends.test_bad_networks import restart, shown
from tests.conversations.helpers import until
from tests.frontends.backends import Mind, backend
from tests.frontends.tabs import Tab
from tests.frontends.test_matrix import Talk
from tests.replay.helpers import summary
from tests.replay.test_pace import Slow
from tests.server.test_real_model import SERVER, TOOLS, needs_model
from tests.support.cluster import hosted_node
from tests.support.gateway import text_of
from tests.support.peers import FINISHED, STARTED, text, with_ids


@pytest.mark.parametrize("frontend", ["copilotkit", "vercel-ui", "langgraph-sdk"])
async def test_a_stock_client_ends_as_it_did_with_the_real_backend(frontend, host, upstream, cleanup):
    async def converse(server):
        async with Tab(frontend, server.url) as tab:
            talk = Talk(tab, None, server)
            await talk.turn("a", "saw a")
            await talk.turn("look", "got seven")
            await tab.do("send", "pay")
            await tab.until(questions=1, busy=False)
            await tab.do("approve")
            await talk.ends_with("pay", "got paid", questions=0)
            await tab.do("reload")
            state = await talk.ends_with()
        await server.events()
        return [(call["name"], call["result"]) for call in state["calls"] or ()], state["warnings"]

    source = await host(await backend("function", Mind(), upstream, cleanup))
    live = await converse(source)
    assert await converse(await host(Replay(source.wire.store, thread="t", speed=inf))) == live


async def test_a_paced_reader_on_another_node(cleanup, database, monkeypatch):
    slow = Slow()
    monkeypatch.setattr(committer, "now_ms", lambda: now_ms() + slow.late)
    a, b = [await cleanup.enter_async_context(hosted_node(database, slow)) for _ in range(2)]
    await a.post("wait", runId="r")
    async with b.follow(run="r", maxPause=0.01) as quick, b.follow(run="r", speed=1) as paused:
        await quick.until_text("Half")
        await paused.until_text("Half")
        slow.gate.set()
        assert await quick.until(None) == await a.events()
        await a.http.delete("/v1/threads/t")
        assert text_of(await paused.until(None)) == "waitHm. Half"


async def test_a_run_that_is_resumed_after_a_crash_is_recorded_whole(serve, upstream, tmp_path):
    records = [STARTED, text("a"), text("a"), text("b"), FINISHED]
    gateway = await serve('resume = true\nrecord = "raw"', dialect="ag-ui")
    await gateway.post()
    (await upstream.next()).send(with_ids(records, 1, 2, 3))
    await shown(gateway, "aa")
    await restart(gateway, "kill")
    again = await upstream.next()
    again.end(with_ids(records, *range(int(again.headers["last-event-id"]) + 1, 6)))
    events = await gateway.events()
    [file] = await until(lambda: list(tmp_path.glob("raw/*.body")))
    assert summary(bodies.decode(str(file), file.read_bytes(), None).events) == summary(events)


@needs_model
@pytest.mark.timeout(300)
@pytest.mark.parametrize(("dialect", "path"), [("openai-chat", "/v1"), ("openai-responses", "/v1"), ("anthropic", "")])
async def test_a_real_model_is_recorded_and_served(serve, host, tmp_path, dialect, path):
    async def converse(client):
        first = await client.run("What is the weather in Paris?", tools=TOOLS)
        return [summary(first), summary(await client.run("What is the capital of France?"))]

    settings = 'record = "raw"\nparams = { temperature = 0, max_tokens = 32 }'
    live = await converse(await serve(settings, dialect=dialect, url=SERVER + path))
    await until(lambda: len(list(tmp_path.glob("raw/*.body"))) == 2)
    assert await converse(await host(Replay(sorted(tmp_path.glob("raw/*.body")), speed=inf))) == live
