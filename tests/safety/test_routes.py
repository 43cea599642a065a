"""Every route of the table, as nobody, as another user, and as the same name in another tenant."""

import asyncio
import json
import re

import pytest

from runwire import Agent
from tests.server.test_websocket import Socket, address, connect, refusal
from tests.support.logins import signed_in

THREAD, RUN = "/v1/threads/{threadId}", "/v1/threads/{threadId}/runs/{runId}"
AGENT = "/agents/{agent}"
KIT, CHAT, GRAPH = f"{AGENT}/copilotkit", f"{AGENT}/vercel-ui", f"{AGENT}/langgraph/threads/{{threadId}}"
SAID = [{"id": "m", "role": "user", "content": "hi", "parts": [{"type": "text", "text": "hi"}]}]
JOINING, RUNNING = {"threadId": "{threadId}"}, {"threadId": "{threadId}", "messages": SAID}
GRAPH_INPUT = {"input": {"messages": SAID}}
OWNER = signed_in("ada", 86400, tenant="north")

PUBLIC = ["GET /healthz", f"POST {RUN}/push"]
CONSOLE = ["GET /", "GET /assets/{name:path}"]
# These make a thread if its id is free, so they cannot hide that it is taken. OpenAI's take it from a header.
STARTS = [
    (f"POST {THREAD}/runs", {"input": "hi", "runId": "{runId}", "ifBusy": "cancel"}),
    (f"POST {AGENT}/ag-ui", RUNNING),
    (f"POST {KIT}", {"method": "agent/run", "body": RUNNING}),
    (f"POST {KIT}/agent/{{agentId}}/run", RUNNING),
    (f"POST {CHAT}", {"id": "{threadId}", "messages": SAID}),
    *((f"POST {GRAPH}/runs{how}", GRAPH_INPUT) for how in ("", "/stream", "/wait")),
    (f"POST {GRAPH}/commands", {"id": 1, "method": "run.start", "params": GRAPH_INPUT}),
    *((f"POST {root}/openai/v1/chat/completions", {"messages": SAID, "stream": True}) for root in ("", AGENT)),
]


def kit_resource(method, path):
    return f"POST {KIT}", {"method": "resource/request", "params": {"httpMethod": method, "path": path}, "body": {}}


OF_A_THREAD = [
    *((f"GET {path}", None) for path in (THREAD, f"{THREAD}/events", f"{THREAD}/sharing", f"{RUN}/variants")),
    (f"GET {THREAD}/payloads/{{hash}}", None),
    (f"GET {THREAD}/audit", None),
    *((f"POST {RUN}/{action}", {}) for action in ("cancel", "retry", "continue")),
    (f"POST {THREAD}/interrupts/{{interruptId}}", {"answer": "yes"}),
    (f"POST {THREAD}/calls/{{toolCallId}}", {}),
    (f"POST {THREAD}/feedback", {"messageId": "{messageId}", "score": 1}),
    (f"PATCH {THREAD}", {"title": "mine"}),
    (f"PUT {THREAD}/sharing", {"tenant": True}),
    *((f"DELETE {path}", None) for path in (f"{THREAD}/sharing", THREAD, f"{KIT}/threads/{{threadId}}", GRAPH)),
    (f"POST {KIT}/agent/{{agentId}}/connect", JOINING),
    (f"POST {KIT}/agent/{{agentId}}/stop/{{threadId}}", {}),
    (f"PATCH {KIT}/threads/{{threadId}}", {"name": "mine"}),
    (f"POST {KIT}/threads/{{threadId}}/archive", None),
    (f"POST {KIT}", {"method": "agent/connect", "body": JOINING}),
    (f"POST {KIT}", {"method": "agent/stop", "params": JOINING}),
    kit_resource("PATCH", "/threads/{threadId}"),
    kit_resource("POST", "/threads/{threadId}/archive"),
    kit_resource("DELETE", "/threads/{threadId}"),
    *((f"GET {CHAT}/{{threadId}}/{what}", None) for what in ("stream", "messages")),
    (f"POST {CHAT}/{{threadId}}/stop", None),
    *((f"GET {GRAPH}{what}", None) for what in ("", "/state", "/state/{checkpointId}", "/runs")),
    *((f"GET {GRAPH}/runs/{{runId}}{what}", None) for what in ("", "/stream", "/join")),
    *((f"POST {GRAPH}/{what}", {}) for what in ("state/checkpoint", "history", "runs/{runId}/cancel")),
    (f"POST {GRAPH}/stream/events", {"channels": ["messages", "values"]}),
    (f"PATCH {GRAPH}", {"metadata": {"a": "mine"}}),
    (f"POST {AGENT}/langgraph/threads", {"thread_id": "{threadId}"}),
    (f"POST {AGENT}/ag-ui", JOINING),
    (f"POST {AGENT}/ag-ui", JOINING | {"runId": "{runId}"}),
    (f"POST {AGENT}/ag-ui", JOINING | {"resume": [{"interruptId": "{interruptId}", "status": "cancelled"}]}),
    (f"POST {KIT}/agent/{{agentId}}/run", JOINING),
    (f"POST {GRAPH}/runs", {"command": {"resume": "yes"}}),
]
OF_NO_THREAD = [
    *((f"GET {path}", None) for path in ("/v1/threads", "/v1/reads", f"{KIT}/threads", f"{KIT}/info", "/openapi.json")),
    *((f"GET {root}/openai/v1/models{one}", None) for root in ("", AGENT) for one in ("", "/{model}")),
    (f"POST {AGENT}/langgraph/threads/search", {}),
    kit_resource("GET", "/threads"),
    *((f"GET /v1/report{part}", None) for part in ("", "/course", "/runs")),
    ("GET /v1/agents", None),
    ("GET /metrics", None),
    ("POST /v1/tickets", None),
    ("DELETE /v1/threads?all=true", None),
]


def request_for(route, body, ids):
    ids = {"agent": "default", "agentId": "default", "model": "default", "runId": "r"} | ids
    method, path, content = re.sub(r"{(\w+)}", lambda name: ids[name[1]], f"{route} {json.dumps(body)}").split(" ", 2)
    headers = {"Accept": "text/event-stream", "X-Thread-Id": ids["threadId"]}
    return {"method": method, "url": path, "json": json.loads(content), "headers": headers}


async def answer_to(client, route, body, ids):
    """Less the thread's id and the times. A stream is read until it falls silent."""
    async with client.http.stream(**request_for(route, body, ids)) as response:
        assert response.headers["x-content-type-options"] == "nosniff", route
        assert "sandbox" in response.headers["content-security-policy"], route
        assert (response.status_code == 401) == ("www-authenticate" in response.headers), route
        text, pieces = "", response.aiter_text()
        with pytest.raises((StopAsyncIteration, TimeoutError)):  # noqa: PT012
            while True:
                text += await asyncio.wait_for(anext(pieces), 0.3 if route.endswith("/stream/events") else 10)
    of_time = ("date", "content-length")  # a time on the second is shorter
    headers = {name: value for name, value in response.headers.items() if name not in of_time}
    whole = f"{headers} {text}".replace(ids["threadId"], "ID")
    return response.status_code, re.sub(r'\d{4}-\d\d-\d\dT[\d:.+]+|(?<="runId":")[^"]+|"timestamp":\d+', "", whole)


async def clerk(run):
    await run.text("PRIVATE answer")
    if run.input == "PRIVATE wait":
        await asyncio.Event().wait()
    await run.call(lookup)
    await run.ask("PRIVATE question")


async def lookup():
    return "PRIVATE result " * 5000


@pytest.fixture
async def world(secured):
    """A client, and the ids of two threads of its owner's: one that asks, and one whose run is active."""
    client = await secured(Agent(clerk), top='origins = ["https://ours.test"]')
    client.http.headers.update(OWNER)
    await client.run("PRIVATE input", "thread-1", runId="r")
    await client.http.patch("/v1/threads/thread-1", json={"title": "PRIVATE title", "metadata": {"a": "PRIVATE"}})
    async with client.live("PRIVATE wait", "thread-2", runId="r") as feed:
        await feed.until_text("PRIVATE answer")
    view = await client.view("thread-1")
    state = (await client.http.get("/agents/default/langgraph/threads/thread-1/state")).json()
    ids = {
        "messageId": view["messages"][1]["id"],
        "interruptId": view["interrupts"][0]["id"],
        "toolCallId": view["toolCalls"][0]["id"],
        "hash": view["toolCalls"][0]["payload"]["hash"],
        "checkpointId": state["checkpoint"]["checkpoint_id"],
    }

    async def everything():
        client.http.headers.update(OWNER)
        listed = (await client.http.get("/v1/threads")).json()
        return listed, [await client.events(thread, follow="false") for thread in ("thread-1", "thread-2")]

    before = await everything()
    del client.http.headers["Authorization"]
    yield client, [ids | {"threadId": thread} for thread in ("thread-1", "thread-2")]
    assert await everything() == before


def table_of(client):
    routes = client.wire._app.app.routes  # behind CORS
    assert [route.path for route in routes if not hasattr(route, "methods")] == ["/v1/ws"]
    return {f"{method} {route.path}" for route in routes for method in getattr(route, "methods", {*()}) - {"HEAD"}}


async def test_every_route_has_a_sample_and_is_closed_to_nobody(world):
    client, (ids, _) = world
    samples = STARTS + OF_A_THREAD + OF_NO_THREAD
    assert table_of(client) == {*PUBLIC, *CONSOLE, *(route.partition("?")[0] for route, _ in samples)}
    unrouted = [("GET /nothing", None), ("PUT /v1/threads", None), ("GET /v1/threads/", None)]
    for route, body in samples + unrouted:
        for agent in ("default", "unknown"):
            status, text = await answer_to(client, route, body, ids | {"agent": agent})
            assert (status, "PRIVATE" in text) == (401, False), route
    assert [(await answer_to(client, route, {}, ids))[0] for route in PUBLIC] == [200, 403]
    assert [(await client.http.get(path)).status_code for path in ("/", "/assets/none.js")] == [200, 404]
    assert await refusal(connect(address(client))) == (401, "not_signed_in")
    asking = {"Origin": "https://ours.test", "Access-Control-Request-Method": "POST"}
    preflight = await client.http.options("/v1/tickets", headers=asking)
    assert (preflight.status_code, preflight.headers["x-content-type-options"]) == (200, "nosniff")


@pytest.mark.parametrize(("user", "tenant"), [("bo", "north"), ("ada", "south"), ("ada", None)])
async def test_someone_elses_thread_looks_like_none(world, user, tenant):
    client, threads = world
    client.http.headers.update(other := signed_in(user, tenant=tenant))
    for route, body in OF_NO_THREAD:
        status, text = await answer_to(client, route, body, threads[0] | {"threadId": "thread-0"})
        assert status == (403 if route.startswith(("GET /v1/reads", "GET /v1/report", "GET /metrics")) else 200), route
        assert not re.search("PRIVATE|thread-[12]", text), route
    unknown = (await client.http.get("/v1/threads/thread-0")).json()["detail"].replace("thread-0", "ID")
    for route, body in OF_A_THREAD + STARTS:
        first, second = [await answer_to(client, route, body, ids) for ids in threads]
        assert first == second, route  # so it does not tell whether a run is active
        assert "PRIVATE" not in first[1], route
        if (route, body) in STARTS:
            assert (first[0], unknown in first[1]) == (200 if route.endswith("/commands") else 404, True), route
        else:
            assert first == await answer_to(client, route, body, threads[0] | {"threadId": "thread-0"}), route
    async with connect(address(client), additional_headers=other) as connection:
        answers = [str(await Socket(connection).subscribe("a", f"thread-{n}")).replace(f"-{n}", "") for n in range(3)]
    assert (len({*answers}), "unknown_thread" in answers[0]) == (1, True)
