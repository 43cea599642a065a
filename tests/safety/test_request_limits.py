"""Each limit on a request, just under and far over."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from runwire.model.jsontext import MAX_DEPTH
from runwire.model.sizes import MAX_VALUES
from runwire.server import heads, http
from tests.safety.capped import MIB, capped, refusal, start_with
from tests.support.gateway import assert_problem
from tests.support.hosting import serving
from tests.support.streams import chat_answer

RUNS = "/v1/threads/t/runs"


@pytest.fixture
async def server(cleanup, tmp_path, upstream):
    upstream.answer(chat_answer("Hello"))
    return await cleanup.enter_async_context(capped(tmp_path, upstream.url, "openai-chat"))


async def test_a_bodys_size_and_values(server, upstream):
    image = "data:image/png;base64," + "A" * (http.MAX_BODY - 1000)
    assert (await server.post([{"kind": "image", "url": image}], "big")).status_code == 202
    assert (await server.events("big", channels="lifecycle"))[-1]["status"] == "complete"
    assert image.encode() in upstream.exchanges[0].raw

    too_large = (413, "body_too_large")
    assert await refusal(server, start_with(b"Content-Length: %d" % (1 << 40))) == too_large
    chunk = b"%x\r\n%b\r\n" % (MIB, b" " * MIB)
    assert await refusal(server, start_with(b"Transfer-Encoding: chunked"), chunk) == too_large

    def holding(values):
        return b'{"threadId":"t","messages":[{"id":"u","role":"user","content":"hi"}],"forwardedProps":[%b0]}' % values

    under = await server.http.post("/agents/default/ag-ui", content=holding(b'"[,",' * (MAX_VALUES - 10)))
    assert "Hello" in under.text
    for tiny in (b"{},", b'"",'):
        over = await server.http.post("/agents/default/ag-ui", content=holding(tiny * (20 * MIB)))
        assert "1,000,000 JSON values" in assert_problem(over, *too_large)


async def test_nesting_and_the_lengths_of_fields(server):
    def nested(depth):
        return b'{"input":"hi","state":%b%b}' % (b"[" * (depth - 1), b"]" * (depth - 1))

    view = await server.settled(await server.http.post(RUNS, content=nested(MAX_DEPTH)))
    assert view["runs"][-1]["status"] == "complete"
    for depth in (MAX_DEPTH + 1, MAX_VALUES // 2):
        over = await server.http.post(RUNS, content=nested(depth))
        assert "more than 128 deep" in assert_problem(over, 400, "invalid_json")

    def starting(name, value_of):
        return lambda n: server.post(**{"thread": name, name: value_of(n)})

    def scoring(name, value_of):
        body = {"messageId": view["messages"][-1]["id"], "score": 1}
        return lambda n: server.http.post("/v1/threads/t/feedback", json=body | {name: value_of(n)})

    cases = [
        (starting("input", lambda n: [{"kind": "text", "text": "x"}] * n), 5000, 413, "at most 5000 new blocks"),
        (starting("tools", lambda n: [{"name": f"t{k}"} for k in range(n)]), 5000, 413, "at most 5000 tools"),
        (starting("context", lambda n: dict.fromkeys(range(n), 1)), 5000, 413, "items of context"),
        (lambda n: server.http.get(f"/v1/threads/t?namespaces={'a,' * n}"), 100, 400, "at most 100 namespaces"),
        (starting("metadata", lambda n: {"a": "x" * (n - len('{"a":""}'))}), 16 << 10, 413, "16 KiB"),
        (starting("title", lambda n: "x" * n), 1000, 400, "<= 1000 - at `$.title`"),
        (starting("runId", lambda n: "x" * n), 256, 400, "<= 256 - at `$.runId`"),
        (scoring("comment", lambda n: "x" * n), 100_000, 400, "<= 100000 - at `$.comment`"),
        (scoring("tags", lambda n: ["x"] * n), 50, 400, "<= 50 - at `$.tags`"),
        (lambda n: server.http.get("/v1/threads/t", params={"limit": n}), 1000, 400, "<= 1000 - at `$.limit`"),
    ]
    for send, limit, status, words in cases:
        over, under = await send(20 * limit), await send(limit)
        assert (over.status_code, under.is_success) == (status, True), words
        assert words in over.json()["detail"]


async def test_heads_empty_messages_and_media_types(server):
    filler = "x" * (heads.MAX_HEAD - 1000)
    for under in ({"headers": {"X-Filler": filler}}, {"params": {"a": filler}}):
        assert (await server.http.get("/healthz", **under)).status_code == 200
    for opening, endless in [
        (b"GET /", b"x" * MIB),
        (b"GET / HTTP/1.1\r\nA: ", b"x" * MIB),
        (b"GET / HTTP/1.1\r\n", b"A: b\r\n" * 1000),
        (start_with(b"A: " + b"x" * heads.MAX_HEAD), b""),
    ]:
        assert await refusal(server, opening, endless) == (431, "head_too_large")

    messages = [{"id": str(n), "role": "user", "content": "hi" if n == 0 else ""} for n in range(50_000)][::-1]
    empty = await server.http.post("/agents/default/ag-ui", json={"threadId": "e", "messages": messages})
    assert_problem(empty, 413, "too_many_blocks")
    assert_problem(await server.post([{"kind": "file", "url": "data:a/b" + ";a" * 20 * MIB}]), 400, "invalid_request")


async def test_a_head_that_trickles_is_refused_and_a_long_answer_is_not(monkeypatch):
    async def late(scope, receive, send):
        await asyncio.sleep(1)
        await http.problem_response(KeyError())(scope, receive, send)

    monkeypatch.setattr(heads, "HEAD_SECONDS", 0.5)
    async with serving(late, http=heads.BoundedHttp, lifespan="off") as url:
        server = SimpleNamespace(url=url)
        asked = refusal(server, b"GET /", b"x", pause=0.2), refusal(server, start_with(b"A: b"))
        assert await asyncio.gather(*asked) == [(408, "head_too_slow"), (500, "internal_error")]


async def test_a_body_that_stops_or_trickles_is_refused_and_a_slow_one_is_not(host, monkeypatch):
    async def agent(run):
        pass

    monkeypatch.setattr(http, "BODY_PATIENCE", 0.5)
    server, opening = await host(agent), start_with(b"Content-Length: %d" % MIB)

    async def slowly():
        for _ in range(20):
            yield b" " * http.SLOWEST_BODY
            await asyncio.sleep(0.05)
        yield json.dumps({"input": "hi"}).encode()

    stopped, trickled, slow = await asyncio.gather(
        refusal(server, opening + b" " * (MIB - 1)),
        refusal(server, opening, b" ", pause=0.05),
        server.http.post(RUNS, content=slowly()),
    )
    assert (stopped, trickled, slow.status_code) == ((408, "body_too_slow"), (408, "body_too_slow"), 202)


async def test_large_bodies_share_one_allowance_and_small_ones_always_pass(host, monkeypatch):
    async def agent(run):
        pass

    monkeypatch.setattr(http, "MAX_ARRIVING", 4 * MIB)
    server, go_on = await host(agent), asyncio.Event()

    async def post(thread, size, wait=False):
        async def body():
            yield b" " * size
            if wait:
                await go_on.wait()
            yield b'{"input":"hi"}'

        return await server.http.post(f"/v1/threads/{thread}/runs", content=body())

    held = asyncio.create_task(post("held", 4 * MIB - 100, wait=True))
    while http._arriving < 4 * MIB - 100:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    assert_problem(await post("a", 2 * MIB), 503, "too_many_uploads")
    assert (await post("a", MIB // 2)).status_code == 202
    go_on.set()
    assert (await held).status_code == (await post("b", 2 * MIB)).status_code == 202
