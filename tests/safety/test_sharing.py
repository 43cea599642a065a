"""Guests and operators: they read through every route, and change nothing."""

import asyncio
import json
from contextlib import nullcontext

import httpx
import pytest
from websockets.asyncio.client import connect

from runwire import Agent
from runwire.store.base import StoreError
from runwire.store.sqlite import SqliteStore
from tests.frontends.tabs import Tab
from tests.safety.access import AGENT, GRAPH, by, channels, ends_run, identify, readings, served
from tests.support.ag_ui import user
from tests.support.gateway import assert_problem, command, text_of

SHARING = "/v1/threads/t/sharing"
BOB, OPERATOR, GLOBAL = by("bob@acme"), by("olga@acme+operator"), by("gus+global-operator")


class Scripted:
    def __init__(self):
        self.gate = asyncio.Event()

    async def generate(self, request, writer):
        writer.text("Half ")
        if request.text == "slow":
            await self.gate.wait()
        writer.text("whole.")
        if request.text == "ask":
            writer.ask("approval", "q", expires_in=request.params.get("seed"))
            writer.ask("approval", "q2")
        if request.text == "look":
            writer.call("look", "c").write('{"shelf": 1}')


@pytest.fixture
def backend():
    return Scripted()


@pytest.fixture
async def server(cleanup, tmp_path, backend):
    agents = {"default": backend, "staff": Agent(backend, only_roles=["staff"], only_tenants=["acme"])}
    return await cleanup.enter_async_context(served(agents, tmp_path))


async def share(server, thread="t", headers=None, **sharing):
    (await server.http.put(f"/v1/threads/{thread}/sharing", json=sharing, headers=headers)).raise_for_status()


async def listed(server, headers, **query):
    answer = await server.http.get("/v1/threads", params=query, headers=headers)
    return [head["id"] for head in answer.raise_for_status().json()["threads"]]


async def status(server, headers, thread="t"):
    return (await server.http.get(f"/v1/threads/{thread}", headers=headers)).status_code


def socket(server, headers):
    return connect(f"ws{server.url[4:]}/v1/ws", additional_headers=headers, proxy=None)


async def heard(ws, type):
    while (message := json.loads(await asyncio.wait_for(ws.recv(), 10)))["type"] != type:
        pass
    return message


async def test_guests_and_operators_read_by_every_route_and_strangers_by_none(server):
    await server.run(runId="r")
    await share(server, users=["bob", "carol"])
    strangers = ["eve@acme", "bob@other", "bob", "olga@other+operator", "olga+operator", "gus@other+global-operator"]
    for method, path, body in readings("r"):
        own = await server.http.request(method, path, json=body)
        for reader in (BOB, OPERATOR, GLOBAL):
            answer = await server.http.request(method, path, json=body, headers=reader)
            assert (answer.status_code, "whole" in answer.text) == (own.status_code, "whole" in own.text), path
            assert answer.is_success
            assert "carol" not in answer.text
        for stranger in strangers:
            answer = await server.http.request(method, path, json=body, headers=by(stranger))
            assert (answer.status_code == 404 or path.startswith(AGENT), "whole" in answer.text) == (True, False), path
    async with channels(server, BOB) as feed:
        await feed.until(ends_run)
    reads = (await server.http.get("/v1/reads?limit=1000", headers=OPERATOR)).json()["reads"]
    olgas = [read["what"] for read in reversed(reads) if read["operator"] == {"tenant": "acme", "user": "olga"}]
    assert olgas == [f"{method} {path.partition('?')[0]}" for method, path, _ in readings("r")]
    assert len(reads) == 2 * len(olgas)


@pytest.mark.parametrize("reader", [BOB, OPERATOR, GLOBAL], ids=["guest", "operator", "global"])
async def test_a_reader_changes_nothing(server, reader):
    await server.run("ask", runId="r", messageId="m")
    await share(server, tenant=True)
    before, native, kit = await server.events(), "/v1/threads/t", f"{AGENT}/copilotkit"
    said, graph = {"threadId": "t", "messages": [user("more")]}, {"input": {"messages": ["more"]}}
    writes = [
        ("POST", f"{native}/runs", {"input": "more"}),
        *(("POST", f"{native}/runs/r/{verb}", {}) for verb in ("cancel", "retry", "continue")),
        ("POST", f"{native}/interrupts/q", {"answer": {"approved": True}}),
        ("POST", f"{native}/calls/c", {}),
        ("POST", f"{native}/feedback", {"messageId": "m", "score": 1}),
        ("PATCH", native, {"title": "mine"}),
        ("DELETE", native, None),
        *((method, SHARING, {"users": ["eve"]}) for method in ("GET", "PUT", "DELETE")),
        ("POST", f"{AGENT}/ag-ui", said),
        ("POST", f"{AGENT}/ag-ui", {"threadId": "t", "messages": [user("ask", "m")]}),
        ("POST", f"{AGENT}/ag-ui", {"threadId": "t", "resume": [{"interruptId": "q", "status": "cancelled"}]}),
        ("POST", f"{kit}/agent/default/run", said),
        ("POST", f"{kit}/agent/default/stop/t", {}),
        ("POST", f"{kit}/agent/default/stop/t", {"runId": "r"}),
        ("POST", f"{kit}/threads/t/archive", None),
        *((method, f"{kit}/threads/t", {"name": "mine"}) for method in ("PATCH", "DELETE")),
        (
            "POST",
            f"{AGENT}/vercel-ui",
            {"id": "t", "message": {"role": "user", "parts": [{"type": "text", "text": "a"}]}},
        ),
        ("POST", f"{AGENT}/vercel-ui/t/stop", None),
        ("POST", "/openai/v1/chat/completions", {"messages": [{"role": "user", "content": "more"}]}),
        *(("POST", f"{GRAPH}/runs{how}", graph) for how in ("", "/stream", "/wait", "/r/cancel")),
        ("POST", f"{GRAPH}/commands", {"id": 1, "method": "run.start", "params": graph}),
        *((method, GRAPH, {"metadata": {"a": 1}}) for method in ("PATCH", "DELETE")),
    ]
    for method, path, body in writes:
        answer = await server.http.request(method, path, json=body, headers=reader | {"X-Thread-Id": "t"})
        assert answer.status_code == 403, (method, path, answer.text)
    assert "only its owner" in assert_problem(await server.http.delete(native, headers=reader), 403, "read_only")
    assert await server.events() == before


async def test_a_guest_follows_live_and_hangs_up_without_stopping_the_run(server, backend):
    await server.post("slow", runId="r")
    await share(server, users=["bob"])
    async with server.follow(headers=BOB) as feed:
        await feed.until_text("Half ")
        for method, path, body in readings("r"):
            async with server.http.stream(method, path, json=body, headers=BOB) as response:
                assert response.is_success, path
        await asyncio.sleep(0.1)
        backend.gate.set()
        assert (await feed.until("run.finished"))["status"] == "complete"
    assert text_of(feed.events) == "slowHalf whole."


@pytest.mark.parametrize("how", ["taken back", "a limited agent runs", "erased"])
async def test_a_guests_streams_end_with_its_right_to_read(server, how):
    await server.run()
    await share(server, users=["bob", "carol"])
    async with server.follow(headers=BOB) as feed, channels(server, BOB) as graph, socket(server, BOB) as ws:
        await ws.send(json.dumps({"type": "subscribe", "id": "s", "threadId": "t"}))
        await asyncio.gather(feed.until("run.finished"), graph.until(ends_run), heard(ws, "events"))
        if how == "taken back":
            async with server.follow(headers=by("carol@acme")) as carols:
                await share(server, users=["carol"])
                await server.post("later")
                await carols.until_text("laterHalf whole.")
        elif how == "erased":
            await server.http.delete("/v1/threads/t")
        else:
            body = {"input": "later", "agent": "staff"}
            (await server.http.post("/v1/threads/t/runs", json=body, headers=by("ada@acme+staff"))).raise_for_status()
            assert await listed(server, by("bob@acme+staff"), scope="shared") == ["t"]
            assert [await status(server, who) for who in (by("bob@acme+staff"), OPERATOR, {})] == [200] * 3
        for stream in (feed, graph):
            with nullcontext() if how == "erased" else pytest.raises(httpx.RemoteProtocolError):
                await stream.until(None)
            assert "later" not in json.dumps(stream.events)
        assert "unknown_thread" in json.dumps(await heard(ws, "ended"))
    assert (await status(server, BOB), await listed(server, BOB, scope="shared")) == (404, [])


async def test_shares_are_listed_and_survive_restart_export_and_import(tmp_path, backend):
    async def check(server):
        assert await listed(server, BOB, scope="shared") == ["all", "t"]
        assert await listed(server, by("eve@acme"), scope="shared") == ["all"]
        assert await listed(server, BOB) == await listed(server, {}, scope="shared") == []
        assert (
            await listed(server, by("bob@other"), scope="shared")
            == await listed(server, by("bob"), scope="shared")
            == []
        )
        assert [await status(server, BOB, id) for id in ("t", "all", "was")] == [200, 200, 404]
        assert (await server.http.get(SHARING)).json() == {"users": ["bob"], "tenant": False}
        head = (await server.http.get("/v1/threads?scope=shared", headers=BOB)).json()["threads"][1]
        assert (head["ownedBy"], "sharing" in head) == ({"tenant": "acme", "user": "ada"}, False)

    async with served(backend, tmp_path) as server:
        for id, sharing in (("t", {"users": ["bob", "bob"]}), ("all", {"tenant": True}), ("was", {"tenant": True})):
            await server.run(thread=id)
            await share(server, id, **sharing)
        await server.http.delete("/v1/threads/was/sharing")
        assert_problem(await server.http.put(SHARING, json={"users": "bob"}), 400, "invalid_request")
        await check(server)
    (tmp_path / "copy").mkdir()
    exported = command("export", "t", "all", "was", cwd=tmp_path).stdout
    assert command("import", "-", cwd=tmp_path / "copy", stdin=exported.encode()).returncode == 0
    for folder in (tmp_path, tmp_path / "copy"):
        async with served(backend, folder) as server:
            await check(server)


@pytest.mark.parametrize("frontend", ["copilotkit", "vercel-ui"])
async def test_a_guests_frontend_does_not_run_the_owners_tool(tmp_path, backend, frontend):
    async def bob_by_default(request):
        caller = await identify(request)
        caller.user = caller.user if "x-who" in request.headers else "bob"
        return caller

    async with served(backend, tmp_path, bob_by_default) as server:
        server.http.headers.update(by("ada@acme"))
        await server.run("look", tools=[{"name": "look"}])
        await share(server, users=["bob"])
        async with Tab(frontend, server.url) as tab:
            await tab.shows("look", "Half whole.")
            await asyncio.sleep(0.3)
            state = await tab.do("state")
        assert (state["ran"], state["error"], state["warnings"]) == ([], None, [])


async def test_operators_list_within_their_reach_and_the_record_outlives_erasure(server, tmp_path):
    for id, who in (("t", "ada@acme"), ("u", "uma@other"), ("n", "ned"), ("own", "olga@acme")):
        await server.http.post(f"/v1/threads/{id}/runs", json={"input": "private words"}, headers=by(who))
    assert {*await listed(server, OPERATOR, scope="all")} == {"t", "own"}
    assert await listed(server, by("olga+operator"), scope="all") == ["n"]
    assert await listed(server, GLOBAL, scope="all", user="uma") == ["u"]
    assert await listed(server, OPERATOR, scope="all", user="uma") == []
    assert await status(server, OPERATOR, "own") == 200
    async with socket(server, GLOBAL) as ws:
        await ws.send(json.dumps({"type": "subscribe", "id": "s", "threadId": "t"}))
        await heard(ws, "events")
    for path in ("/v1/threads?scope=all", "/v1/reads"):
        assert_problem(await server.http.get(path, headers=BOB), 403, "not_an_operator")
    await server.http.delete("/v1/threads/t")
    first = (await server.http.get("/v1/reads?limit=2", headers=OPERATOR)).json()
    rest = (await server.http.get(f"/v1/reads?before={first['before']}", headers=OPERATOR)).json()
    assert [
        (r["operator"]["user"], r["what"], r["threadId"], r["owner"]["user"]) for r in first["reads"] + rest["reads"]
    ] == [
        ("gus", "subscribe /v1/ws", "t", "ada"),
        ("olga", "GET /v1/threads", None, None),
        ("olga", "GET /v1/threads", "t", "ada"),
    ]
    printed = command("reads", cwd=tmp_path).stdout
    assert (
        list(map(json.loads, printed.splitlines()))
        == (await server.http.get("/v1/reads", headers=GLOBAL)).json()["reads"]
    )
    assert (len(printed.splitlines()), "private" in printed) == (5, False)


async def test_an_operator_gets_nothing_that_cannot_be_recorded(server, monkeypatch):
    async def fail(*_):
        raise StoreError("The disk is full.")

    await server.run(runId="r")
    monkeypatch.setattr(SqliteStore, "record", fail)
    for method, path, body in [*readings("r"), ("GET", "/v1/threads?scope=all", None)]:
        assert (await server.http.request(method, path, json=body, headers=OPERATOR)).status_code == 503, path


async def test_a_limited_agent_looks_like_none_on_every_route(server):
    paths = (await server.http.get("/openapi.json")).json()["paths"]
    routes = [(m, path.replace("{agent}", "staff")) for path in paths if "{agent}" in path for m in paths[path]]
    body = {"messages": [{"role": "user", "content": "hi"}], "model": "staff"}
    assert len(routes) > 30
    for who in ("ada@acme", "ada@other+staff"):
        for method, path in [*routes, ("POST", "/openai/v1/chat/completions"), ("GET", "/openai/v1/models/staff")]:
            answer = await server.http.request(method, path, json=body, headers=by(who))
            assert (answer.status_code, "unknown_agent" in answer.text) == (404, True), path
    assert "staff" not in assert_problem(await server.post(agent="none"), 404, "unknown_agent")
    for who, names in (("ada@acme", ["default"]), ("ada@acme+staff", ["default", "staff"])):
        assert [m["id"] for m in (await server.http.get("/openai/v1/models", headers=by(who))).json()["data"]] == names


@pytest.mark.parametrize(("admitted", "runs"), [("staff", 2), ("others", 1)])
async def test_a_question_expires_as_its_recorded_caller(tmp_path, backend, admitted, runs):
    async with served(Agent(backend, only_roles=["staff"]), tmp_path) as server:
        server.http.headers.update(by("ada@acme+staff"))
        await server.run("ask", params={"seed": 1})
        assert (await server.answer("q2", {"approved": True})).status_code == 202
    async with served(Agent(backend, only_roles=[admitted]), tmp_path) as server:
        async with server.follow() as feed:
            await feed.until(lambda event: event.get("expired"))
        assert len((await server.view())["runs"]) == runs
