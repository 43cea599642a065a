"""No URL that a client or a backend supplies is fetched. The canary stands for whatever such a URL could reach."""

import asyncio
import re
from importlib import import_module

import pytest

from runwire import Remote
from runwire.dialects import registry
from tests.support.peers import ending
from tests.support.streams import chunk, fragment, ndjson, sse
from tests.support.upstream import Upstream


@pytest.fixture
async def canary(cleanup):
    """Gives its URL."""
    listener = await cleanup.enter_async_context(Upstream())
    listener.answer(b"{}")
    yield listener.url
    # Connections are accepted in order, so once this one has been answered, any earlier one has been counted.
    reader, writer = await asyncio.open_connection(*listener.url.split("/")[2].split(":"))
    writer.write(b"GET / HTTP/1.1\r\n\r\n")
    await reader.readline()
    writer.close()
    assert listener.connections == 1


async def test_links_in_any_dialect_are_only_passed_on(host, upstream, canary, monkeypatch):
    monkeypatch.setenv("KEY", "a2V5" * 8)
    samples = {name: import_module(f"tests.dialects.test_{name.replace('-', '_')}") for name in registry.NAMES}
    settings = {"url": upstream.url, "model": "m", "api_key_env": "KEY", "retry_for": 0}
    options = {name: getattr(sample, "OPTIONS", {}) for name, sample in samples.items()}
    server = await host({name: Remote(dialect=name, options=options[name], **settings) for name in samples})
    links = [{"kind": "image", "url": f"{canary}/a.png"}, {"kind": "file", "url": f"{canary}/a.pdf"}]
    passed_on = set()
    for name, sample in samples.items():
        # A2A's file parts, Dify's files, sources and catalog ids. Bedrock's frames have checksums.
        body = sample.RICH if "bedrock" in name else re.sub(rb'https?://[^"\\]+', canary.encode(), sample.RICH)

        async def script(exchange, body=body):
            exchange.begin(location=canary, content_location=canary, link=f"<{canary}>; rel=next")
            exchange.end(body)

        upstream.script, asked = script, len(upstream.exchanges)
        for said in (links[:1], links[1:], canary):
            await server.run(said, name, agent=name, context={"page": canary}, state={"$ref": canary})
        sent = b"".join(exchange.raw for exchange in upstream.exchanges[asked:])
        assert canary.encode() in sent, name
        passed_on |= {name} if b"/a.png" in sent else set()
    assert passed_on >= {"openai-chat", "anthropic", "a2a", "dify", "ag-ui", "vercel-ui"}


async def test_a_schemas_references_and_a_catalogs_id_are_not_followed(host, upstream, canary):
    dialects = ("openai-chat", "ag-ui", "a2ui")
    server = await host({name: Remote(dialect=name, url=upstream.url, model="m") for name in dialects})
    schemas = [{"$ref": canary}, {"$dynamicRef": canary}, {"$schema": canary}, {"$id": canary, "$ref": "other"}]
    schemas.append({"$schema": "http://json-schema.org/draft-04/schema#", "properties": {"a": {"$ref": canary}}})
    for n, schema in enumerate(schemas):
        upstream.answer(sse(fragment(0, "c", "look", '{"a":1}'), chunk("tool_calls")))
        events = await server.run(
            thread=f"call{n}", agent="openai-chat", tools=[{"name": "look", "parameters": schema}]
        )
        assert events[-1]["finish"] == "tool_calls"
        outcome = {"type": "interrupt", "interrupts": [{"id": "q", "responseSchema": schema}]}
        upstream.answer(sse({"type": "RUN_STARTED"}, {"type": "RUN_FINISHED", "outcome": outcome}))
        await server.run(thread=f"ask{n}", agent="ag-ui")
        await server.settled(await server.answer("q", {"a": 1}, f"ask{n}"), f"ask{n}")
    image = {"id": "root", "component": "Image", "url": canary, "$ref": canary}
    created = {"createSurface": {"surfaceId": "s", "catalogId": canary}}
    upstream.answer(ndjson(created, {"updateComponents": {"surfaceId": "s", "components": [image]}}))
    assert ending(await server.run(agent="a2ui")) == "complete"


async def test_no_transport_follows_a_redirect(host, upstream, canary):
    transports = {
        "sse": {},
        "websocket": {},
        "graphql": {"query": "subscription { run }"},
        "push": {"public_url": upstream.url},
    }
    settings = {"dialect": "ag-ui", "url": upstream.url, "retry_for": 0}
    server = await host({name: Remote(transport=name, **settings, **more) for name, more in transports.items()})
    for status in (301, 302, 303, 307, 308):

        async def redirect(exchange, status=status):
            exchange.begin(status, location=canary)
            exchange.end()

        upstream.script = redirect
        for name in transports:
            assert f"HTTP {status}" in (await server.run(thread=name, agent=name))[-1]["error"]["message"]


async def test_a_stream_is_rejoined_at_the_configured_address_whatever_the_backend_says(host, upstream, canary):
    address = canary.removeprefix("http://")
    server = await host(Remote(dialect="a2a", url=upstream.url, options={"binding": "rest"}))
    for n, id in enumerate((canary, f"//{address}", f"@{address}")):
        card = {"url": canary, "pushNotificationConfig": {"url": canary}}
        task = {"id": id, "contextId": id, "metadata": card, "status": {"state": "TASK_STATE_WORKING"}}
        done = task | {"status": {"state": "TASK_STATE_COMPLETED"}}
        upstream.answer(sse({"task": task}), sse({"task": done}))
        assert ending(await server.run(thread=str(n))) == "complete"
        assert upstream.exchanges[-1].path.startswith("/v1/tasks/")
