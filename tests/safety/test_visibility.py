"""Markers are planted wherever a rule hides something. No reader gets one, and the backend gets all."""

import asyncio
import json
import random
import re
from copy import deepcopy
from pathlib import Path

import jsonpatch
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.asyncio.client import connect

import runwire
from runwire import Agent, Runwire
from runwire.backends.settings import ConfigError
from runwire.model import events as ev
from runwire.model import grammar
from runwire.policy import hidden_state
from runwire.policy.veil import Veil
from runwire.policy.visibility import Hidden
from runwire.protocols import native
from runwire.server.direct import DirectHttp
from runwire.store.log import Log
from runwire.store.sqlite import SqliteStore
from tests.conversations.helpers import until
from tests.frontends.backends import KINDS, Mind
from tests.frontends.backends import backend as real_backend
from tests.frontends.tabs import FRONTENDS, Tab
from tests.safety.access import AGENT, GRAPH, MODES, by, channels, ends_run, identify, readings, served
from tests.support.ag_ui import Page, user
from tests.support.gateway import Client, said
from tests.support.hosting import serving

MARK = "SECRET"
HIDE = ["reasoning", "subagent:spy*", "arguments:pay", "result:fetch", "state:/vault", "state:/rows/0/cost"]
AUDITOR = by("ada@acme+auditor")


def guarded(backend, hide=HIDE):
    return Agent(backend, hide=hide, roles={"auditor": {"hide": []}})


def thinks(writer):
    writer.reasoning(MARK)
    yield
    writer.reasoning(MARK)


def pays(writer):
    call = writer.call("pay", executor="agent")
    call.write('{"card": "')
    yield
    call.write(f'{MARK}"}}')
    call.running(MARK)
    helper = writer.subagent("helper", call=call)
    helper.text(MARK)
    yield
    helper.complete()
    writer.answer(call, f"{MARK} is no card", "failure")


def fetches(writer):
    call = writer.call("fetch", executor="agent")
    call.running({"so far": MARK})
    writer.end_message()
    yield
    id = writer.begin_message("tool", writer.outbox.new_id(), call.message_id)
    writer.block("toolResult", tool_call_id=call.id)
    call.end("success", {"page": MARK}, id)
    writer.text(MARK)
    yield
    writer.block("image", url=f"https://example.com/{MARK}").close()
    writer.end_message()


def searches(writer):
    writer.call("fetch", executor="provider").finish([MARK])
    yield
    writer.source(f"https://example.com/{MARK}", MARK)


def spies(writer):
    spy = writer.subagent(f"spy {MARK}")
    spy.start_step(MARK)
    spy.set_state({"notes": MARK})
    spy.ui({"updateDataModel": {"surfaceId": spy.outbox.new_id(), "value": {"a": MARK}}})
    yield
    deep = spy.subagent(MARK)
    deep.text(MARK)
    deep.custom("note", MARK, "1")
    deep.custom("note", MARK, transient=True)
    yield
    deep.answer(deep.call(MARK, executor="agent"), MARK)
    spy.complete()


def keeps(writer):
    row = {"name": "row", "cost": MARK}
    writer.patch_state([{"op": "replace", "path": "", "value": {"vault": {"a": MARK}, "rows": [row], "n": 0}}])
    for step in (
        {"op": "add", "path": "/rows/0", "value": row},
        {"op": "test", "path": "/vault/a", "value": MARK},
        {"op": "copy", "from": "/vault/a", "path": "/rows/1/cost"},
        {"op": "move", "from": "/n", "path": "/vault/n"},
        {"op": "move", "from": "/rows/1", "path": "/rows/0"},
        {"op": "add", "path": "/n", "value": 1},
    ):
        yield
        writer.patch_state([step])


def helps(writer):
    helper = writer.subagent("helper")
    yield from thinks(helper)
    helper.answer(helper.call("count", executor="agent"), "seven")
    helper.complete()


class Secretive:
    """Does all of the above in an order that `seed` decides, and then asks, or calls the client, if told to."""

    def __init__(self, seed=0):
        self.random = random.Random(seed)
        self.requests = []
        self.between = None  # awaited between two commits

    async def generate(self, request, writer):
        self.requests.append(deepcopy(request.history))
        for call in list(writer.open_calls.values()):
            if call.namespace:
                spy = writer.subagent("spy", "1")
                spy.answer(call, MARK)
                spy.complete()
            else:
                writer.answer(call, "paid")
        deeds = [thinks, pays, fetches, searches, spies, keeps, helps] if request.text in ("go", "ask") else []
        for deed in self.random.sample(deeds, len(deeds)):
            for _ in deed(writer):
                if self.random.random() < 0.6:
                    await writer.outbox.drain()
                    await (self.between() if self.between else asyncio.sleep(0))
        if request.text == "ask":
            for asker in (writer, writer.subagent("spy", "1")):
                call = asker.call("pay" if asker is writer else "wire", executor="agent")
                call.write(json.dumps({"card": MARK}))
                asker.ask("approval", call=call, message=f"Pay {MARK}?", data={"arguments": MARK})
        elif request.text == "look":
            asker = writer.subagent("spy", "2")
            asker.text(MARK)
            asker.call("look").write('{"shelf": 1}')
        else:
            writer.text("Done.")


def check_grammar(events):
    numbered = [event | {"seq": seq} for seq, event in enumerate((e for e in events if "seq" in e), 1)]
    grammar.check(msgspec.convert(numbered, list[ev.AnyEvent]))


@pytest.mark.parametrize("seed", range(2))
async def test_no_marker_by_any_route_from_any_cursor(tmp_path, seed):
    notices, backend, pick = [], Secretive(seed), random.Random(seed)

    async def note(notice):
        notices.append(notice)

    async def get(method, path, body=None, **options):
        answer = (await server.http.request(method, path, json=body, **options)).raise_for_status()
        assert MARK not in answer.text, path
        return answer

    async with served(guarded(backend), tmp_path, on_notice=note) as server:
        async with channels(server) as graph:
            live = await server.run("ask", runId="r")
            await graph.until(ends_run)
        own, lifted = (await server.view())["interrupts"]
        await server.http.put("/v1/threads/t/sharing", json={"tenant": True})
        for method, path, body in readings("r"):
            await get(method, path, body)
        async with connect(f"ws{server.url[4:]}/v1/ws", proxy=None) as ws:
            await ws.send(json.dumps({"type": "subscribe", "id": "s", "threadId": "t", "after": 20}))
            edit = {"answer": {"approved": True, "arguments": {"card": f"other {MARK}"}}}
            await get("POST", f"/v1/threads/t/interrupts/{own['id']}", edit, headers=AUDITOR)
            await server.answer(lifted["id"], {"approved": True, "editedArgs": {}})
            await server.events(after=0)
            await server.run("go", runId="s")
            await server.retry("s", runId="last")
            pushed, events = [], await server.events(after=0)
            while not pushed or pushed[-1].get("seq") != events[-1]["seq"]:
                pushed += json.loads(await ws.recv()).get("events", [])
        cards = [call.arguments["card"] for call in backend.requests[1].tool_calls if call.pending]
        assert cards == [f"other {MARK}", MARK]
        assert live == events[: len(live)]
        assert pushed == [event for event in events if event["seq"] > 20]
        check_grammar(events)
        whole = await server.http.get("/v1/threads/t", headers=AUDITOR)
        assert whole.text.count(MARK) > 40
        view = await server.view()
        assert view["state"] == {"rows": [{"name": "row"}] * 2, "n": 1}
        assert [subagent["name"] for subagent in view["subagents"]] == ["helper"] * 2
        assert [call["result"] for call in view["toolCalls"] if call.get("result")] == ["seven", "paid", "seven"]
        for method, path, body in readings("last"):
            await get(method, path, body, headers=by("bob@acme"))
            await get(method, path, body, headers=by("olga@acme+operator"))
        for cursor in pick.sample(range(events[-1]["seq"]), 12):
            assert await server.events(after=cursor) == [event for event in events if event["seq"] > cursor]
            await get("GET", f"/v1/threads/t/events?after={cursor}&follow=run&channels=values&depth=0&outline=true")
            await get("GET", f"/v1/threads/t?at={cursor}&limit={pick.randint(1, 30)}")
            path = f"{GRAPH}/runs/{pick.choice('rs')}/stream?stream_mode={MODES}&stream_subgraphs=1"
            await get("GET", path, headers={"Last-Event-ID": str(cursor)})
        await get("GET", "/v1/threads/t?run=s")
        await get("POST", f"{AGENT}/langgraph/threads/search", {})
        for stream in (True, False):
            body = {"messages": [{"role": "user", "content": "ask"}], "stream": stream}
            assert "Run pay?" in (await get("POST", "/openai/v1/chat/completions", body)).text
        await until(lambda: len(notices) == 6)
        assert MARK not in json.dumps([events, graph.events, notices])


async def test_a_reader_that_joins_in_mid_block_or_mid_call_gets_no_marker(tmp_path, cleanup):
    backend, joined = Secretive(2), []
    streams = [reading for reading in readings("r") if re.search("follow|ag-ui|connect|stream", reading[1])]

    async def join():
        for method, path, body in backend.random.sample(streams, 3):
            joined.append(await cleanup.enter_async_context(server.stream(method, path, json=body)))

    server = await cleanup.enter_async_context(served(guarded(backend), tmp_path))
    backend.between = join
    assert (await server.run("go", runId="r"))[-1]["status"] == "complete"
    assert len(joined) > 20
    for feed in joined:
        text = (await feed.response.aread()).decode()
        assert (MARK in text, "Done." in text or "values" in str(feed.response.url)) == (False, True), feed.response.url


@pytest.mark.parametrize("kind", KINDS[1:])
async def test_a_real_agents_calls_are_hidden_and_still_run(kind, tmp_path, upstream, cleanup):
    mind = Mind()
    agent = guarded(await real_backend(kind, mind, upstream, cleanup), ["arguments:*", "result:*"])
    async with served(agent, tmp_path) as server:
        await server.run("pay")
        await server.answer((await server.view())["interrupts"][0]["id"], {"approved": True})
        events, view = await server.events(after=0), await server.view()
    assert (mind.ran, said(view)[-1]) == ([["pay", {"shelf": 1}]], ("assistant", "got paid"))
    assert not re.search('shelf|"result"', json.dumps([events, view]))


async def test_rules_hold_after_snapshots_and_cover_old_threads(tmp_path):
    async with served(guarded(Secretive(), ["reasoning"]), tmp_path) as server:
        for word in ["go", *["hi"] * 18]:
            await server.run(word)
        await server.run("go")
        events, view = await server.events(after=0), await server.view(limit=20)
        assert "reasoning" not in json.dumps([events, view])
        for cursor in range(events[-1]["seq"] - 100, events[-1]["seq"], 3):
            assert await server.events(after=cursor) == [event for event in events if event["seq"] > cursor]
    async with served(guarded(Secretive()), tmp_path) as server:
        assert MARK in json.dumps(view)
        assert MARK not in json.dumps([await server.view(limit=1), await server.events(after=cursor - 50)])


@pytest.mark.parametrize("frontend", FRONTENDS)
async def test_a_stock_client_holds_a_conversation_with_parts_hidden(tmp_path, frontend):
    backend = Secretive()
    async with served(guarded(backend), tmp_path) as server, Tab(frontend, server.url) as tab:

        async def settles(runs, **wanted):
            await until(lambda: len(backend.requests) == runs)
            await server.events(after=0)
            state = await tab.until(busy=False, error=None, **wanted)
            assert (MARK in json.dumps(state), state["warnings"]) == (False, [])

        await tab.do("send", "go")
        await settles(1)
        await tab.do("send", "ask")
        await settles(2)
        await tab.do("reload")
        await tab.until(lambda state: state["questions"], busy=False)
        await tab.do("approve")
        await settles(3, questions=0)
        await tab.do("send", "hi")
        await settles(4)
        view = await server.view()
    assert [run.get("variants") for run in view["runs"]] == [None] * 4
    last = backend.requests[-1]
    assert last.state["vault"] == {"a": MARK, "n": 0}
    assert [call.arguments for call in last.tool_calls if call.name in ("pay", "wire")] == [{"card": MARK}] * 4
    assert [call.result for call in last.tool_calls if call.name == "fetch"].count({"page": MARK}) == 2


async def test_a_clients_own_tool_keeps_its_arguments_even_from_a_hidden_subagent(tmp_path):
    agent = Agent(Secretive(), hide=[*HIDE, "arguments:*", "result:*"], client_tools=[{"name": "look"}])
    async with served(agent, tmp_path) as server, Tab("vercel-ui", server.url) as tab:
        await tab.do("send", "look")
        state = await tab.shows("look", "Done.")
        assert (state["ran"], MARK in json.dumps(state)) == ([["look", {"shelf": 1}]], False)
        check_grammar(await server.events(after=0))
        await server.run("look", thread="u")
        await server.http.put("/v1/threads/u/sharing", json={"tenant": True})
        assert "shelf" not in (await server.http.get("/v1/threads/u", headers=by("bob@acme"))).text


async def test_declaring_a_backends_tool_does_not_show_its_result(tmp_path):
    class RunsItself:
        async def generate(self, request, writer):
            writer.answer(writer.call("fetch"), MARK)

    async with served(guarded(RunsItself()), tmp_path) as server:
        events = await server.run(tools=[{"name": "fetch"}])
    assert (events[-1]["status"], MARK in json.dumps(events)) == ("complete", False)


async def test_a_client_neither_sets_nor_erases_hidden_state(tmp_path):
    backend = Secretive()
    async with served(guarded(backend), tmp_path) as server, Page(f"{server.url}{AGENT}/ag-ui", "t") as page:
        state = (await page.run(user("go")))["state"]
        actual = {"vault": {"a": MARK, "n": 0}, "rows": [{"name": "row", "cost": MARK}] * 2, "n": 2}
        seen = await page.run(user("hi"), state=state | {"n": 2, "vault": "mine"})
        assert (backend.requests[-1].state | {"n": 2}, MARK in json.dumps(seen)) == (actual, False)
        body = {"input": {"messages": ["hi"], "vault": 1, "rows": [{"name": "new", "cost": 0}, *state["rows"]]}}
        assert MARK not in (await server.http.post(f"{GRAPH}/runs/wait", json=body)).text
        await server.run(thread="new", state={"vault": 1, "n": 1})
        whole = [(await server.http.get(f"/v1/threads/{id}", headers=AUDITOR)).json()["state"] for id in ("t", "new")]
    assert whole == [actual | {"rows": [{"name": "new"}, *actual["rows"]]}, {"n": 1}]


async def test_rules_follow_each_runs_agent_and_outlast_it(tmp_path):
    async def plain(run):
        await run.reasoning("in the open")

    async with served({"default": plain, "guarded": guarded(Secretive())}, tmp_path) as server:
        await server.run(runId="first")
        async with server.follow() as feed:
            await feed.until("run.finished")
            await server.run("go", agent="guarded")
            await server.run(runId="last")
            await server.retry("last", runId="again")  # which repeats the whole state
            await feed.until(lambda event: (event["type"], event["runId"]) == ("run.finished", "again"))
        assert (json.dumps(feed.events).count("in the open"), MARK in json.dumps(feed.events)) == (3, False)
        check_grammar(feed.events)
    async with served(plain, tmp_path) as server:
        view = await server.view()
        assert (("assistant", "Done.") in said(view), MARK in json.dumps(view)) == (True, False)


async def test_a_title_is_never_an_agents_words(tmp_path):
    async def thinker(run):
        await run.reasoning(MARK)

    async with served(guarded(thinker), tmp_path) as server:
        await server.run([{"kind": "image", "url": "https://example.com/a.png"}])
        whole = await server.http.get("/v1/threads/t/events?follow=run", headers=AUDITOR)
    events = [ev.EVENT.decode(line[6:]) for line in whole.text.splitlines() if line.startswith("data: ")]
    log = await Log.open(SqliteStore(str(tmp_path / "imported.db")))
    await log.add_threads([events])
    assert (await log.head("t")).title is None
    await log.store.close()


async def test_a_batch_is_encoded_once_for_each_kind_of_reader(tmp_path, monkeypatch, cleanup):
    gate, encoded, frames = asyncio.Event(), [], native.frames

    async def agent(run):
        await run.text("a")
        await gate.wait()
        await run.reasoning(MARK)
        await run.text("b")
        await asyncio.Event().wait()

    wire = Runwire(guarded(agent), identify=identify, store=tmp_path / "runwire.db")
    wire.config.drain_timeout = 0
    server = Client()
    server.url = await cleanup.enter_async_context(serving(wire, http=DirectHttp))
    await cleanup.enter_async_context(server.connect().http)
    monkeypatch.setattr(native, "frames", lambda events: encoded.append(events) or frames(events))
    await server.post()
    feeds = [await cleanup.enter_async_context(server.follow(headers=who)) for who in [AUDITOR, {}] * 3]
    await asyncio.gather(*(feed.until_text("a") for feed in feeds))
    encoded.clear()
    gate.set()
    await asyncio.gather(*(feed.until_text("b") for feed in feeds))
    assert (len(encoded), [MARK in json.dumps(feed.events) for feed in feeds]) == (2, [True, False] * 3)


@pytest.mark.parametrize(
    "name", ["reasonning", "reasoning:x", "results:a", "subagent", "result:", "state:a", "state:/", "state:/~2"]
)
def test_a_mistyped_name_is_refused_at_start_up(name):
    with pytest.raises(ConfigError, match=r"roles\.guest\.hide: '"):
        Runwire(Agent(Secretive(), roles={"guest": {"hide": [name]}}), identify=None)


def test_no_route_reads_past_the_filter():
    sources = {file.name: file.read_text() for file in (Path(runwire.__file__).parent / "server").rglob("*.py")}
    raw = re.compile(r"\b(Reader\(|Loader\(|loader\(|log\.read\(|log\.pages\()")
    assert [name for name, source in sources.items() if raw.search(source)] == ["push.py"]  # which is for backends


KEYS = st.sampled_from(["a", "b", "1"])
VALUES = st.recursive(
    st.integers(0, 2), lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=8
)
POINTERS = st.lists(
    st.lists(KEYS | st.just("*"), min_size=1, max_size=3).map(lambda steps: "/" + "/".join(steps)),
    min_size=1,
    max_size=3,
)


@given(st.lists(st.dictionaries(KEYS, VALUES), min_size=2, max_size=5), POINTERS)
def test_shown_patches_lead_to_the_shown_state(states, texts):
    hidden = Hidden.parse([f"state:{text}" for text in texts])
    veil, before, held = Veil({"a": hidden}, is_owner=True), {}, {}
    veil.apply([ev.RunStarted("a")])
    for state in states:
        patch = jsonpatch.make_patch(before, state).patch
        for event in veil.apply([ev.StatePatched(patch=patch)]):
            held = jsonpatch.apply_patch(held, deepcopy(event.patch))
        before = jsonpatch.apply_patch(before, deepcopy(patch))
        assert held == hidden_state.shown(before, hidden.state)


@given(VALUES, VALUES, POINTERS)
def test_a_state_that_is_sent_back_keeps_its_hidden_parts(actual, sent, texts):
    def hidden_parts(value, rest, path=()):
        if () in rest:
            return [(path, value)]
        items = value.items() if isinstance(value, dict) else ()
        return [
            p
            for key, item in items
            for p in hidden_parts(item, {r[1:] for r in rest if r[0] in (key, "*")}, (*path, key))
        ]

    pointers = set(map(hidden_state.pointer_of, texts))
    assert hidden_state.restored(hidden_state.shown(actual, pointers), actual, pointers) == actual
    assert dict(hidden_parts(hidden_state.restored(sent, actual, pointers), pointers)) == dict(
        hidden_parts(actual, pointers)
    )
