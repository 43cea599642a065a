"""How runs meet backends: requests, stops, faults and secrets."""

import asyncio
import json
import socket
import struct
import zlib
from importlib import import_module

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from runwire.dialects import registry
from tests.support.gateway import command, said, text_of
from tests.support.streams import chat_answer, chunk, fragment, sse

KEY = "sk-test-0123456789"
WITH_KEY = {"backend": 'api_key_env = "KEY"\nretry_for = 0', "env": {"KEY": KEY}}


@pytest.mark.parametrize(
    ("dialect", "path", "header"),
    [
        ("openai-chat", "/v1/chat/completions", "authorization"),
        ("openai-responses", "/v1/responses", "authorization"),
        ("anthropic", "/v1/v1/messages", "x-api-key"),
        ("gemini", "/v1/v1beta/models/m:streamGenerateContent?alt=sse", "x-goog-api-key"),
        ("bedrock-converse", "/v1/model/m/converse-stream", "authorization"),
        ("ollama", "/v1/api/chat", "authorization"),
    ],
)
async def test_each_dialect_holds_a_conversation_across_a_restart(serve, upstream, dialect, path, header):
    assert dialect in registry.MODEL_APIS
    samples = import_module(f"tests.dialects.test_{dialect.replace('-', '_')}")
    gateway = await serve(dialect=dialect, **WITH_KEY)
    upstream.answer(samples.RICH, samples.answer("Done", "."))
    await gateway.run()
    calls = [call for call in (await gateway.view())["toolCalls"] if call["executor"] == "client"]
    await gateway.kill()
    await gateway.start()
    results = [{"kind": "toolResult", "toolCallId": call["id"], "result": "the result"} for call in calls]
    assert text_of(await gateway.run(results, tools=[{"name": call["name"]} for call in calls[:1]])) == "Done."
    last = upstream.exchanges[-1]
    samples.check_request(last.body)
    assert (last.path, last.raw.count(b"the result")) == (path, 2)
    assert last.headers[header].endswith(KEY)
    assert "private" not in json.dumps([await gateway.events(), await gateway.view()])


async def test_bedrock_requests_are_signed(serve, upstream):
    env = {"AWS_ACCESS_KEY_ID": "AKIDTEST", "AWS_SECRET_ACCESS_KEY": "secret"}
    gateway = await serve(dialect="bedrock-converse", backend='region = "eu-west-1"', env=env)
    await gateway.post()
    got = await upstream.next()
    names = got.headers["authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
    request = AWSRequest("POST", f"http://{got.headers['host']}{got.path}", {n: got.headers[n] for n in names}, got.raw)
    request.context["timestamp"] = got.headers["x-amz-date"]
    auth = SigV4Auth(Credentials("AKIDTEST", "secret"), "bedrock", "eu-west-1")
    signature = auth.signature(auth.string_to_sign(request, auth.canonical_request(request)), request)
    assert got.headers["authorization"].endswith(f"Signature={signature}")


async def test_the_configuration_shapes_the_request(serve, upstream):
    backend = """
        api_key_env = "KEY"
        api_key_header = "api-key"
        headers = { X-Team = "notes" }
        omit = ["stream_options"]
        params = { tools = [{ type = "web_search" }] }
    """
    gateway = await serve(backend, url=f"{upstream.url}/?api-version=1", env={"KEY": KEY})
    await gateway.post(tools=[{"name": "tide"}])
    got = await upstream.next()
    assert (got.path, got.headers["api-key"], got.headers["x-team"]) == (
        "/v1/chat/completions?api-version=1",
        KEY,
        "notes",
    )
    assert "authorization" not in got.headers
    assert "stream_options" not in got.body
    assert [tool["type"] for tool in got.body["tools"]] == ["function", "web_search"]


@pytest.mark.parametrize("begun", [False, True])
async def test_cancel_closes_the_upstream_and_keeps_what_was_seen(gateway, upstream, begun):
    async with gateway.live(runId="r") as feed:
        exchange = await upstream.next()
        if begun:
            usage = {"usage": {"prompt_tokens": 3, "completion_tokens": 1}}
            exchange.send(sse(chunk(content="Partial") | usage, fragment(0, "a", "f", '{"n":')))
            await feed.until("tool.delta")
        assert (await gateway.cancel("r")).json() == {"runId": "r", "status": "cancelled"}
        exchange.say(" late")
        await exchange.closed.wait()
        ending = (await feed.until(None))[-1]
    assert (ending["status"], ending.get("usage")) == ("cancelled", {"input": 3, "output": 1} if begun else None)
    upstream.answer(chat_answer("ok"))
    await gateway.run("next", runId="done")
    contents = [message["content"] for message in upstream.exchanges[-1].body["messages"]]
    assert contents == (["hi", "Partial", "next"] if begun else ["hi\n\nnext"])
    before = await gateway.events()
    assert [(await gateway.cancel(run)).json()["status"] for run in ("r", "done")] == ["cancelled", "complete"]
    assert await gateway.events() == before


def reset(exchange):
    exchange.writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    exchange.writer.transport.abort()


FAULTS = {
    "cut": (lambda exchange: exchange.cut(), "upstream_truncated"),
    "reset": (reset, "upstream_truncated"),
    "clean end": (lambda exchange: exchange.end(), "upstream_truncated"),
    "broken chunking": (lambda exchange: exchange.writer.write(b"zz\r\n"), "upstream_truncated"),
    "stall": (lambda exchange: None, "upstream_timeout"),
    "malformed": (lambda exchange: exchange.send(b"data: {oops\n\n"), "upstream_malformed"),
    "error": (lambda exchange: exchange.send(sse({"error": {"type": "overloaded_error"}})), "upstream_overloaded"),
}


@pytest.mark.parametrize("at_once", [False, True], ids=["later", "with the first bytes"])
async def test_a_fault_fails_its_own_run_and_keeps_the_partial_output(serve, upstream, at_once):
    gateway = await serve("retry_for = 0\nidle_timeout = 0.5")
    await gateway.post(thread="healthy")
    healthy = await upstream.next()
    for n, (name, (fault, code)) in enumerate(FAULTS.items()):
        async with gateway.live(thread=f"t{n}") as feed:
            exchange = await upstream.next()
            exchange.say("So far")
            if not at_once or name == "broken chunking":  # HTTP that is broken in its first read is no answer at all
                await feed.until_text("So far")
            fault(exchange)
            ending = asyncio.create_task(feed.until("run.finished"))
            while not ending.done():
                healthy.send(b": alive\n\n")
                await asyncio.wait([ending], timeout=0.1)
        assert (name, ending.result()["error"]["code"], text_of(feed.events)) == (name, code, "hiSo far")
        assert (await gateway.view(f"t{n}"))["messages"][-1]["status"] == "failed"
    healthy.finish("fine")
    assert (await gateway.events("healthy"))[-1]["status"] == "complete"


async def test_a_fault_after_the_finish_reason_is_not_a_failure(serve, upstream):
    gateway = await serve("retry_for = 0\nidle_timeout = 0.3")
    for n, name in enumerate(["cut", "reset", "clean end", "stall"]):
        await gateway.post(thread=f"t{n}")
        exchange = await upstream.next()
        exchange.send(sse(chunk("stop", content="All")))
        FAULTS[name][0](exchange)
        assert (name, (await gateway.events(f"t{n}"))[-1]["status"]) == (name, "complete")


async def test_reading_stops_at_the_terminal_marker(gateway, upstream):
    await gateway.post()
    exchange = await upstream.next()
    exchange.send(chat_answer("All") + b"data: {rubbish\n\n")
    assert (await gateway.events())[-1]["status"] == "complete"
    await exchange.closed.wait()


@pytest.mark.parametrize("headers_sent", [False, True])
async def test_the_first_byte_has_its_own_timeout(serve, upstream, headers_sent):
    gateway = await serve("retry_for = 0\nfirst_byte_timeout = 0.6\nidle_timeout = 0.1")
    await gateway.post()
    exchange = await upstream.next()
    if headers_sent:
        exchange.begin()
    assert "first_byte_timeout of 0.6 s" in (await gateway.events())[-1]["error"]["message"]
    await exchange.closed.wait()


async def test_connecting_has_its_own_timeout(serve):
    with socket.create_server(("127.0.0.1", 0), backlog=0) as full:
        fillers = [socket.socket() for _ in range(4)]
        for filler in fillers:  # with its queue full, the listener leaves further connections unanswered
            filler.setblocking(False)
            filler.connect_ex(full.getsockname())
        gateway = await serve("retry_for = 0\nconnect_timeout = 0.3", url=f"http://127.0.0.1:{full.getsockname()[1]}")
        assert "connect_timeout of 0.3 s" in (await gateway.run())[-1]["error"]["message"]
        for filler in fillers:
            filler.close()
    error = (await gateway.run())[-1]["error"]
    assert (error["code"], error["retryable"]) == ("upstream_unreachable", True)
    assert "127.0.0.1" not in error["message"]


async def test_a_pooled_connection_that_the_backend_had_closed_is_replaced(serve, upstream):
    gateway = await serve("")
    upstream.answer(chat_answer("one"))
    await gateway.run()
    upstream.script = None
    await gateway.post()
    (await upstream.next()).cut()
    (await upstream.next()).finish("two")
    assert (await gateway.events())[-1]["status"] == "complete"


@pytest.mark.parametrize(
    ("status", "code", "retryable"),
    [
        (200, "upstream_error", True),
        (302, "upstream_error", False),
        (400, "upstream_rejected", False),
        (401, "upstream_auth", False),
        (404, "upstream_not_found", False),
        (429, "upstream_rate_limited", True),
        (500, "upstream_error", True),
    ],
)
async def test_error_bodies_and_keys_reach_no_reader(serve, upstream, status, code, retryable):
    gateway = await serve(agent='instructions = "house rules"', **WITH_KEY)

    async def refuse(exchange):
        exchange.begin(status, content_type="application/json", location=f"{upstream.url}/elsewhere")
        exchange.end(json.dumps({"error": {"message": f"db-7.internal says no to {KEY}"}}).encode())

    upstream.script = refuse
    events = await gateway.run()
    assert (events[-1]["error"]["code"], events[-1]["error"]["retryable"]) == (code, retryable)
    history = await gateway.http.post("/agents/default/ag-ui", json={"threadId": "t"})
    served = json.dumps([events, await gateway.view(), history.text])
    assert not [word for word in ("db-7", KEY, "house rules") if word in served]
    assert {exchange.path for exchange in upstream.exchanges} == {"/v1/chat/completions"}
    for kept in (command("export", "t", cwd=gateway.folder).stdout, gateway.log):
        assert "db-7.internal says no to [secret]" in kept
        assert KEY not in kept


async def test_an_empty_200_is_not_an_empty_answer(gateway, upstream):
    upstream.answer(b"")
    assert (await gateway.run())[-1]["error"]["code"] == "upstream_not_a_stream"


async def test_a_compressed_stream_and_one_that_ends_with_its_connection(gateway, upstream):
    await gateway.post()
    exchange, packer = await upstream.next(), zlib.compressobj(wbits=31)
    exchange.begin(content_encoding="gzip")
    exchange.send(packer.compress(sse(chunk(content="a"))) + packer.flush(zlib.Z_SYNC_FLUSH))
    await asyncio.sleep(0.05)
    exchange.end(packer.compress(chat_answer(*["b" * 1000] * 5000)) + packer.flush())
    await gateway.events()
    await gateway.post()
    exchange = await upstream.next()
    exchange.writer.write(b"HTTP/1.0 200 OK\r\n\r\n" + sse(chunk(content="c")))
    await asyncio.sleep(0.05)
    exchange.writer.write(b'data: {"choices":[{"delta":{"content":"d"},"finish_reason":"stop"}]}')
    exchange.cut()
    await gateway.events()
    assert [text for role, text in said(await gateway.view()) if role == "assistant"] == ["a" + "b" * 5_000_000, "cd"]
