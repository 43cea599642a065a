"""Cases from the threads of a store."""

import asyncio
import json
from dataclasses import replace

import pytest

from runwire import Agent, Remote, RunFailure
from runwire.evals.picking import Wanted, cases_in
from runwire.model import jsontext
from runwire.model.events import now_ms
from runwire.server.agents import Backend
from runwire.server.evaluation import evaluate
from runwire.store.log import Log
from runwire.store.opening import open_store
from tests.evals.helpers import echo, model
from tests.support.gateway import Gateway, command
from tests.support.streams import chat_answer, chunk, fragment, sse

ALL = Wanted("default")


async def picked(client, wanted=ALL, limit=100):
    store = await open_store(client.wire.store, read_only=True)
    try:
        return await cases_in(await Log.open(store), "t", wanted, limit)
    finally:
        await store.close()


async def rate(client, score, thread="t", **more):
    body = {"messageId": (await client.view(thread))["messages"][-1]["id"], "score": score, **more}
    (await client.http.post(f"/v1/threads/{thread}/feedback", json=body)).raise_for_status()


async def test_the_filters(host):
    async def main(run):
        if run.input == "broken":
            raise RunFailure("upstream_error", "It broke.", retryable=True)
        return run.input

    async def endless(run):
        await asyncio.Event().wait()

    agent = Agent({"main": Backend(main, side_effects=False), "spare": echo}, fallback=["spare"])
    client = await host({"default": agent, "other": echo, "endless": endless})
    for text, scores in {"good": [1], "bad": [1, -1], "taken back": [-1, None], "broken": [-1]}.items():
        await client.run(text)
        for score in scores:
            await rate(client, score)
    await client.run("elsewhere", agent="other")
    await client.post("running", agent="endless")

    async def inputs(limit=100, **filters):
        return [case.input for case in await picked(client, replace(ALL, **filters), limit)]

    assert await inputs() == ["broken", "taken back", "bad", "good"]
    assert await inputs(2) == ["broken", "taken back"]
    assert (await inputs(score=1), await inputs(score=-1)) == (["good"], ["broken", "bad"])
    assert await inputs(score=-1, backend="main") == ["bad"]
    assert await inputs(failed=True) == await inputs(failed=True, backend="main") == ["broken"]
    assert (await inputs(backend="spare"), await inputs(failed=True, backend="spare")) == (["broken"], [])
    assert (await inputs(agent="other"), await inputs(agent="endless")) == (["elsewhere"], [])
    assert await inputs(since=now_ms() + 1000) == await inputs(until=1) == []


async def test_a_turn_keeps_its_history_results_answers_and_starting_state(host):
    sent, large = [], "x" * 300_000

    async def send(to):
        sent.append(to)
        return large

    async def agent(run):
        turns = run.state.get("turns", 0) + 1
        name = await run.ask("To whom?")
        size = len(await run.call(send, to=name))
        await run.set_state({"turns": turns})
        return f"{turns}: {size} to {name}"

    client = await host(guarded := Agent(agent, tools={"send": "ask"}))
    for name in ("Ada", "Bob"):
        await client.run(f"Write to {name}", context={"page": name})
        for answer in (name, {"approved": True}):
            view = await client.settled(await client.answer((await client.view())["interrupts"][-1]["id"], answer))
    await client.settled(await client.retry(view["runs"][3]["id"], input="An edit"))
    edit, second, first = await picked(client)
    assert (edit.input, edit.messages, edit.source.status) == ("An edit", second.messages, "interrupted")
    assert [call.arguments for said in second.messages for call in said.tool_calls] == [{"to": "Ada"}]
    assert (first.state, second.state, second.context[0].value) == (None, {"turns": 1}, "Bob")
    assert second.reference == "2: 300000 to Bob"
    cases = [jsontext.copy(case) | {"expect": {"equals": case.reference}} for case in (first, second)]
    assert (await evaluate(cases, {"again": guarded})).passed
    assert sent == ["Ada", "Bob"]


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
async def test_beside_a_running_server_whose_store_and_figures_stay_as_they_are(kind, request, upstream, tmp_path):
    async def script(exchange):
        last, name = exchange.body["messages"][-1], exchange.body["model"]
        if last["role"] == "user" and "Oslo" in last["content"]:
            exchange.end(sse(fragment(0, "a", "weather", '{"city":"Oslo"}'), chunk("tool_calls")))
        else:
            exchange.end(chat_answer(f"{name}: {last['content']}"))

    async def runwire(*args):
        return await asyncio.to_thread(command, *args, "--store", store, cwd=tmp_path)

    upstream.script = script
    store = request.getfixturevalue("database") if kind == "postgres" else tmp_path / "runwire.db"
    agent = '[agents.default]\nbackends = { old = 1 }\ninstructions = "Help."'
    (tmp_path / "runwire.toml").write_text(model("old", upstream.url) + model("new", upstream.url) + agent)
    async with Gateway(tmp_path, "serve", store=store) as gateway:
        for thread in ("erased", "t"):
            await gateway.run("Hello", thread)
            await gateway.run("Weather in Oslo?", thread, tools=[{"name": "weather"}])
            await gateway.run([{"kind": "toolResult", "toolCallId": "a", "result": "Rain"}], thread)
            await rate(gateway, -1, thread, comment="Too short")
        await gateway.http.delete("/v1/threads/erased")
        stored, before = upstream.exchanges[-1].body, (await runwire("export", "--all")).stdout

        options = ["--feedback", "bad", "-b", "old", "-b", "new", "--expect", '{"contains": "Rain"}']
        (tmp_path / "out.json").touch(0o644)
        done = await runwire("eval", *options, "--json", "out.json")
        assert done.returncode == 0, done.stdout + done.stderr
        assert (await runwire("export", "--all")).stdout == before
        report = (await gateway.http.get("/metrics")).text
        assert ('backend="old"' in report, 'backend="new"' in report) == (True, False)
    [case] = json.loads((tmp_path / "out.json").read_text())["cases"]
    assert (case["reference"], case["source"]["comment"]) == ("old: Rain", "Too short")
    assert case["trials"]["new"][0]["text"] == "new: Rain"
    assert [each.body for each in upstream.exchanges].count(stored | {"model": "new"}) == 1
    assert (tmp_path / "out.json").stat().st_mode & 0o077 == 0


async def test_a_clients_own_instructions_stay_and_the_agents_are_todays(host):
    async def agent(run):
        return run.instructions

    client = await host(Agent(agent, instructions="Old."))
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "hi"}]
    await client.http.post(
        "/agents/default/openai/v1/chat/completions",
        json={"model": "m", "messages": messages},
        headers={"X-Thread-Id": "t"},
    )
    [case] = await picked(client)
    results = await evaluate([jsontext.copy(case)], {"new": Agent(agent, instructions="New.")})
    assert (case.reference, results.cases[0].trials["new"][0].text) == ("Old.\n\nBe brief.", "New.\n\nBe brief.")


async def test_a_backend_that_is_also_serving_keeps_its_runs(host, upstream):
    backend = Remote(dialect="openai-chat", url=upstream.url, model="m", retry_for=0)
    client = await host(backend)
    await client.post()
    live = await upstream.next()
    upstream.answer(chat_answer("Tried."))
    assert (await evaluate([{"input": "hi", "expect": {"equals": "Tried."}}], {"same": backend})).passed
    live.finish("Live.")
    assert (await client.events())[-1]["status"] == "complete"
