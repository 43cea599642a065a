"""WebSocket and GraphQL against real servers; TLS and proxies; mistakes in the settings."""

import asyncio
import json
import os
import shutil
import subprocess
from collections.abc import AsyncGenerator
from contextlib import suppress

import pytest
import strawberry
from starlette.responses import Response
from strawberry.asgi import GraphQL
from strawberry.exceptions import ConnectionRejectionError

from runwire import Remote
from runwire.backends.settings import ConfigError
from runwire.backends.transports import websocket
from runwire.runtime.committer import Committer
from tests.support.gateway import text_of
from tests.support.hosting import serving
from tests.support.peers import FINISHED, STARTED, ending, graphql_server, plain, socket_server, text
from tests.support.streams import chat_answer


@pytest.fixture
def socket_agent(host, cleanup):
    async def start(handler, server=None, **settings):
        url = await cleanup.enter_async_context(socket_server(handler, **server or {}))
        return await host(Remote(dialect="ag-ui", url=f"{url}/chat?v=1", **settings))

    return start


async def send(socket, *records):
    for record in records:
        await socket.send(json.dumps(record) if isinstance(record, dict) else record)


async def test_a_websocket_gets_the_request_and_its_messages_are_records(socket_agent):
    closed = asyncio.Queue()

    async def agent(socket):
        asked, request = json.loads(await socket.recv())["messages"][-1]["content"], socket.request
        await send(socket, STARTED, text(f" {asked} {request.path} {request.headers['x-team']}"), "", ": alive")
        as_sse = f"event: e\nid: x\ndata: {json.dumps(text(' once'))}"
        await send(socket, json.dumps(text(" binary"), indent=1).encode(), as_sse, as_sse, FINISHED)
        await socket.wait_closed()
        closed.put_nowait(socket.close_code)

    events = await (await socket_agent(agent, headers={"X-Team": "notes"})).run()
    assert (ending(events), text_of(events)) == ("complete", "hi hi /chat?v=1 notes binary once")
    assert await closed.get() == 1000


async def test_close_codes_say_why_and_their_reasons_stay_private(socket_agent):
    async def agent(socket):
        code = int(json.loads(await socket.recv())["threadId"])
        await send(socket, STARTED, text(" so far"))
        await socket.close(code, "db-7 says no") if code else socket.transport.close()

    client = await socket_agent(agent)
    codes = {0: "truncated", 1000: "truncated", 1001: "truncated", 1011: "error", 1013: "overloaded", 4401: "auth"}
    for code, expected in codes.items():
        events = await client.run(thread=str(code))
        assert (code, ending(events), text_of(events)) == (code, f"upstream_{expected}", "hi so far")
        assert "db-7" not in json.dumps(events)


async def test_pings_count_as_life_and_silence_does_not(socket_agent):
    async def agent(socket):
        await send(socket, STARTED)
        for _ in range(12):
            await (await socket.ping())
            await asyncio.sleep(0.1)
        await send(socket, text(" late"))
        await socket.wait_closed()

    events = await (await socket_agent(agent, idle_timeout=0.7)).run()
    assert (ending(events), text_of(events)) == ("upstream_timeout", "hi late")


@pytest.mark.parametrize(("message", "code"), [("x" * 2000, "too_large"), ("{oops", "malformed")], ids=["big", "torn"])
async def test_a_bad_message_fails_the_run(socket_agent, monkeypatch, message, code):
    monkeypatch.setattr(websocket, "MAX_RECORD", 1000)

    async def agent(socket):
        await socket.recv()
        await send(socket, STARTED, message, FINISHED)

    assert ending(await (await socket_agent(agent)).run()) == f"upstream_{code}"


async def test_stopping_closes_the_socket(socket_agent):
    closed = asyncio.Event()

    async def agent(socket):
        await send(socket, STARTED, text("!"))
        await socket.wait_closed()
        closed.set()

    client = await socket_agent(agent)
    async with client.live(runId="r") as feed:
        await feed.until_text("!")
        await client.cancel("r")
    await closed.wait()


async def test_a_socket_waits_for_the_disk_and_that_is_no_stall(socket_agent, monkeypatch):
    disk, append, sent = asyncio.Event(), Committer._append, []

    async def slow(self, batches):
        if sent:
            await disk.wait()
        await append(self, batches)

    async def agent(socket):
        await socket.recv()
        for record in plain(*["x" * 100_000] * 400):
            sent.append(record)
            await send(socket, record)

    monkeypatch.setattr(Committer, "_append", slow)
    client = await socket_agent(agent, idle_timeout=1)
    await client.post()
    await asyncio.sleep(1.5)
    taken = len(sent)
    disk.set()
    assert taken < 300
    async with client.follow(channels="lifecycle", follow="run") as feed:
        assert ending(await feed.until(None)) == "complete"


@pytest.mark.parametrize(("status", "code"), [(307, "error"), (401, "auth"), (200, "unreachable")])
async def test_a_refused_handshake_and_no_redirects(host, upstream, status, code):
    async def refuse(exchange):
        exchange.begin(status, location=f"{upstream.url}/elsewhere")
        exchange.end()

    upstream.script = refuse
    client = await host(Remote(dialect="ag-ui", url=upstream.url, transport="websocket", retry_for=0))
    assert ending(await client.run()) == f"upstream_{code}"
    assert [exchange.path for exchange in upstream.exchanges] == ["/v1"]


@pytest.fixture
async def subscribe(host, cleanup):
    stopped = asyncio.Event()

    @strawberry.type
    class Typed:
        type: str
        delta: str | None = None

    @strawberry.type
    class Subscription:
        @strawberry.subscription
        async def strings(self, run_id: str) -> AsyncGenerator[str | None, None]:
            for record in (STARTED, None, text(f" {run_id} \ud83c"), text("\udf0a"), FINISHED):
                yield record and json.dumps(record, ensure_ascii=False)

        @strawberry.subscription
        async def typed(self, then: str) -> AsyncGenerator[Typed, None]:
            try:
                yield Typed(type="TEXT_MESSAGE_CHUNK", delta="!")
                if then == "raise":
                    raise ValueError("db-7 says no")
                await asyncio.sleep(60 if then == "wait" else 0)
                if then == "finish":
                    yield Typed(type="RUN_FINISHED")
            finally:
                stopped.set()

    class Guarded(GraphQL):
        async def on_ws_connect(self, context):
            if context["connection_params"]["Authorization"] != "open":
                raise ConnectionRejectionError

    url = await cleanup.enter_async_context(graphql_server(Subscription, Guarded))

    async def start(query, key="open"):
        headers = {"Authorization": key}
        client = await host(Remote(dialect="ag-ui", url=url, transport="graphql", query=query, headers=headers))
        client.stopped = stopped
        return client

    return start


@pytest.mark.parametrize(
    ("query", "expected", "said"),
    [
        ("subscription ($runId: String!) { strings(runId: $runId) }", "complete", "hi r 🌊"),
        ('subscription { typed(then: "finish") { type delta } }', "complete", "hi!"),
        ('subscription { typed(then: "end") { type delta } }', "upstream_truncated", "hi!"),
        ('subscription { typed(then: "raise") { type delta } }', "upstream_error", "hi!"),
        ("subscription { nothing }", "upstream_error", "hi"),
    ],
    ids=["strings", "typed", "ends early", "raises", "invalid query"],
)
async def test_a_strawberry_subscription(subscribe, query, expected, said):
    events = await (await subscribe(query)).run(runId="r")
    assert (ending(events), text_of(events)) == (expected, said)
    assert "db-7" not in json.dumps(events)


async def test_a_subscription_that_is_refused_and_one_that_is_stopped(subscribe):
    query = 'subscription { typed(then: "wait") { type delta } }'
    assert ending(await (await subscribe(query, key="wrong")).run()) == "upstream_auth"
    client = await subscribe(query)
    async with client.live(runId="r") as feed:
        await feed.until_text("!")
        await client.cancel("r")
    await client.stopped.wait()


async def test_graphql_pings_are_answered_and_a_stop_sends_complete(socket_agent):
    heard, closed = [], asyncio.Event()

    async def agent(socket):
        def result(id, delta):
            return {"type": "next", "id": id, "payload": {"data": {"run": text(delta)}}}

        for replies in ([{"type": "ping"}], [{"type": "connection_ack"}], [result("9", "?"), result("1", "!")], []):
            heard.append(json.loads(await socket.recv())["type"])
            await send(socket, *replies)
        closed.set()

    server = {"subprotocols": ["graphql-transport-ws"]}
    client = await socket_agent(agent, server, transport="graphql", query="subscription { run }")
    async with client.live(runId="r") as feed:
        await feed.until_text("hi!")
        await client.cancel("r")
    await closed.wait()
    assert heard == ["connection_init", "pong", "subscribe", "complete"]


@pytest.fixture
async def secure(cleanup, tmp_path):
    """A TLS backend's port, and the file of its certificate."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    words = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    words = [*words.split(), "subjectAltName=IP:127.0.0.1,DNS:backend.test", "-keyout", key, "-out", certificate]
    await asyncio.to_thread(subprocess.run, words, check=True, capture_output=True)
    app = Response(chat_answer(*["x" * 1000] * 2000))
    url = await cleanup.enter_async_context(serving(app, lifespan="off", ssl_keyfile=key, ssl_certfile=certificate))
    return int(url.rpartition(":")[2]), str(certificate)


@pytest.fixture
async def proxy(cleanup, monkeypatch):
    """A proxy that sends every connection to one port on loopback, whatever name it is asked for."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)

    async def pipe(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(1 << 16):
                writer.write(data)
        writer.close()

    async def start(port):
        async def connected(reader, writer):
            heads.append(head := await reader.readuntil(b"\r\n\r\n"))
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n") if head.startswith(b"CONNECT") else far_writer.write(head)
            with suppress(asyncio.CancelledError):
                await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

        heads, server = [], await asyncio.start_server(connected, "127.0.0.1", 0)
        cleanup.callback(server.close)
        return f"127.0.0.1:{server.sockets[0].getsockname()[1]}", heads

    return start


async def test_a_certificate_that_is_not_trusted_is_refused_at_once(host, secure):
    events = await (await host(Remote(dialect="openai-chat", url=f"https://127.0.0.1:{secure[0]}"))).run()
    assert "SSL_CERT_FILE" in events[-1]["error"]["message"]
    assert "run.retrying" not in json.dumps(events)


@pytest.mark.parametrize("proxied", [False, True])
async def test_tls(serve, secure, proxy, proxied):
    port, certificate = secure
    address, heads = await proxy(port)
    env = {"SSL_CERT_FILE": certificate, "HTTPS_PROXY": f"http://me:pass@{address}", "KEY": "sk-secret"}
    url = f"https://{'backend.test' if proxied else '127.0.0.1'}:{port}"
    gateway = await serve('api_key_env = "KEY"\nretry_for = 0', url=url, env=env)
    for thread in "ab":
        assert text_of(await gateway.run(thread=thread)) == "hi" + "x" * 2_000_000
    assert bool(heads) == proxied
    for head in heads:
        assert head.startswith(b"CONNECT backend.test:")
        assert b"Proxy-Authorization: Basic" in head
        assert b"sk-secret" not in head


async def test_http_proxy_and_no_proxy(host, upstream, proxy, monkeypatch):
    address, heads = await proxy(int(upstream.url.split(":")[2].removesuffix("/v1")))
    upstream.answer(chat_answer("!"))
    monkeypatch.setenv("HTTP_PROXY", address)
    monkeypatch.setenv("NO_PROXY", ".inside.test")
    assert text_of(await (await host(Remote(dialect="openai-chat", url="http://backend.test/v1"))).run()) == "hi!"
    assert heads[0].startswith(b"POST http://backend.test/v1/chat/completions ")
    assert Remote(dialect="openai-chat", url="http://a.inside.test")._route.http.proxy is None


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"transport": "graphql"}, "query"),
        ({"query": "subscription { run }"}, "graphql"),
        ({"transport": "push"}, "public_url"),
        ({"transport": "push", "public_url": "wire.test"}, "public_url must start"),
        ({"transport": "push", "public_url": "http://wire.test", "resume": True}, "resume"),
        ({"transport": "sse", "url": "ws://127.0.0.1"}, "http://"),
        ({"resume_url": "/runs/{{run_id}}"}, "resume_url must start"),
        ({"body": {"to": "{{push_url}}"}}, "push"),
    ],
)
def test_settings_that_do_not_go_together(settings, words):
    with pytest.raises(ConfigError, match=words):
        Remote(**{"dialect": "ag-ui", "url": "http://127.0.0.1"} | settings)
