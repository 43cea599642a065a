import asyncio
import json

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

from runwire import Agent, Remote, Runwire
from runwire.backends.settings import ConfigError
from runwire.runtime import tracing
from runwire.server import otel
from runwire.server.config import Config
from tests.observe.helpers import MARKER, calling, result, saying, with_spare
from tests.support import peers
from tests.support.cluster import eventually
from tests.support.gateway import Gateway
from tests.support.hosting import hosting
from tests.support.upstream import Upstream

TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
PARENT = f"00-{TRACE}-{SPAN}-01"


class Spans:
    def __init__(self):
        self._exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        self.tracer = provider.get_tracer("test")

    def named(self, name=""):
        return [span for span in self._exporter.get_finished_spans() if span.name.startswith(name)]

    async def ended(self, name):
        return self.named(name)

    def paths(self):
        by_id = {span.context.span_id: span for span in self.named()}

        def path(span):
            above = span.parent and by_id.get(span.parent.span_id)
            return f"{path(above)} > {span.name}" if above else span.name

        return sorted(map(path, by_id.values()))


@pytest.fixture
def spans(monkeypatch):
    """The real SDK, but not as the global provider, which can be set only once in a process."""
    spans = Spans()
    monkeypatch.setattr(tracing, "_TRACER", spans.tracer)
    return spans


async def test_a_fallback_and_a_clients_tool(host, upstream, spans):
    client = await host(with_spare(upstream, calling(arguments=json.dumps({"q": MARKER})), saying(MARKER)))
    client.http.headers["traceparent"] = PARENT
    await client.run(MARKER, runId="one", tools=[{"name": "lookup"}])
    big, small, run = spans.named()
    assert (run.name, run.kind, f"{run.parent.span_id:016x}") == ("invoke_agent default", SpanKind.INTERNAL, SPAN)
    assert dict(run.attributes) == {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.provider.name": "runwire",
        "gen_ai.agent.name": "default",
        "gen_ai.conversation.id": "t",
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.output_tokens": 20,
        "gen_ai.response.finish_reasons": ("tool_calls",),
        "runwire.run.id": "one",
        "runwire.backend": "spare",
        "runwire.status": "complete",
    }
    assert [(event.name, event.attributes["runwire.reason"]) for event in run.events] == [
        ("runwire.fallback", "upstream_truncated")
    ]
    assert (big.name, big.kind, big.status.status_code) == ("chat big", SpanKind.CLIENT, StatusCode.ERROR)
    assert (big.attributes["error.type"], big.attributes["runwire.backend"]) == ("upstream_truncated", "main")
    assert (small.status.status_code, small.attributes["gen_ai.usage.output_tokens"]) == (StatusCode.UNSET, 20)
    sent = [exchange.headers["traceparent"] for exchange in upstream.exchanges]
    assert sent == [f"00-{TRACE}-{span.context.span_id:016x}-01" for span in (big, small)]
    await client.run(result(MARKER, status="failure"), runId="two")
    [tool] = spans.named("execute_tool")
    assert (tool.name, tool.attributes["gen_ai.tool.call.id"]) == ("execute_tool lookup", "c1")
    assert (tool.attributes["error.type"], tool.parent) == ("tool_error", spans.named("invoke_agent")[1].context)
    assert not [span for span in spans.named() if MARKER in span.to_json()]


async def test_subagents_tools_and_an_agents_own_spans(host, spans):
    async def agent(run):
        async def failing(run):
            await run.call(lookup)
            raise ValueError(MARKER)

        async def lookup():
            return MARKER

        async def delegate():
            await run.subagent("research", failing)

        with spans.tracer.start_as_current_span("own"):
            await run.call(delegate)

    await (await host(agent)).run()
    run, sub = "invoke_agent default", "invoke_agent default > execute_tool delegate > invoke_agent research"
    assert spans.paths() == [run, f"{run} > execute_tool delegate", sub, f"{sub} > execute_tool lookup", f"{run} > own"]
    assert spans.named("invoke_agent research")[0].attributes["error.type"] == "agent_error"
    [root] = spans.named(run)
    assert all(root.start_time <= span.start_time <= span.end_time <= root.end_time for span in spans.named())
    assert not [span for span in spans.named() if MARKER in span.to_json()]


async def test_a_hosts_span_is_the_parent_even_if_the_host_did_not_trust_the_callers(tmp_path, spans):
    async def agent(run):
        return "Hello"

    wire = Runwire(agent, identify=None, store=tmp_path / "runwire.db")
    headers = {"traceparent": PARENT, "Accept": "text/event-stream"}
    async with wire.opened(), httpx.AsyncClient(transport=httpx.ASGITransport(wire), headers=headers) as http:
        with spans.tracer.start_as_current_span("request"):
            await http.post("http://localhost/v1/threads/t/runs", json={"input": "hi"})
    assert spans.paths() == ["request", "request > invoke_agent default"]


async def test_a_call_that_waits_for_a_yes_has_one_span(host, spans):
    async def erase():
        return None

    async def agent(run):
        await run.call(erase)

    client = await host(Agent(agent, tools={"erase": "ask"}))
    await client.run()
    assert spans.paths() == ["invoke_agent default"]
    await client.settled(await client.answer((await client.view())["interrupts"][0]["id"], {"approved": True}))
    assert [span.attributes["runwire.status"] for span in spans.named()] == ["interrupted", "success", "complete"]


@pytest.mark.parametrize(("how", "status"), [("cancel", "cancelled"), ("shutdown", "failed"), ("lease", "abandoned")])
async def test_spans_end_however_the_run_does(tmp_path, spans, request, how, status):
    async def wait():
        await asyncio.Event().wait()

    async def agent(run):
        await run.subagent("helper", lambda run: run.call(wait))

    store = request.getfixturevalue("database") if how == "lease" else str(tmp_path / "runwire.db")
    wire = Runwire(agent, identify=None, config=Config(store=store))
    async with hosting(wire) as client:
        async with client.live(runId="r") as feed:
            await feed.until("tool.running")
        if how == "cancel":
            await client.cancel("r")
        elif how == "lease":
            wire._open[0].threads.node.lost.set()
            await eventually(lambda: spans.ended("invoke_agent default"))
    assert [span.name for span in spans.named()] == ["execute_tool wait", "invoke_agent helper", "invoke_agent default"]
    assert spans.named()[-1].attributes["runwire.status"] == status


@pytest.mark.parametrize("transport", ["sse", "ndjson", "websocket", "graphql"])
async def test_with_no_sdk_the_context_is_passed_on_over_every_transport(host, cleanup, transport):
    class Listening(peers.Agent):
        def events(self, body, headers):
            heard.append((headers.get("traceparent"), headers.get("tracestate"), headers.get("baggage")))
            return super().events(body, headers)

    heard, agent = [], Listening(lambda _: peers.plain("Hello"))
    servers = {"websocket": peers.over_websocket, "graphql": peers.over_graphql}
    url = await cleanup.enter_async_context(servers.get(transport, peers.over_http)(agent))
    more = {"query": peers.QUERY} if transport == "graphql" else {}
    url = url.replace("http", "ws") if transport == "graphql" else url
    client = await host(Remote(dialect="ag-ui", url=url, transport=transport, **more))
    malformed = [PARENT.upper(), PARENT[:-1], f"00-{'0' * 32}-{SPAN}-01", f"ff{PARENT[2:]}", f"{PARENT}-more"]
    for n, given in enumerate([PARENT, *malformed]):
        client.http.headers.update({"traceparent": given, "tracestate": "shop=1", "baggage": "user=ada"})
        assert peers.ending(await client.run(thread=f"t{n}")) == "complete"
    assert heard == [(PARENT, "shop=1", None)] + [(None, None, None)] * len(malformed)


async def test_the_request_that_starts_a_push_has_it_too(host, upstream):
    client = await host(Remote(dialect="ag-ui", url=upstream.url, transport="push", public_url=upstream.url))
    client.http.headers["traceparent"] = PARENT
    await client.post()
    assert (await upstream.next()).headers["traceparent"] == PARENT


async def test_workers_export_over_otlp_and_flush_as_they_stop(cleanup, tmp_path, upstream, database):
    collector = await cleanup.enter_async_context(Upstream())
    collector.answer(b"")
    upstream.answer(saying(MARKER))
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url.removesuffix("/v1"), "OTEL_BSP_SCHEDULE_DELAY": "600000"}
    flags = ["--upstream", upstream.url, "--dialect", "openai-chat", "--model", "m", "--workers", "2"]
    async with Gateway(tmp_path, "serve", *flags, store=database, env=env) as gateway:
        gateway.http.headers.update({"traceparent": PARENT, "Connection": "close"})
        await asyncio.gather(*(gateway.run(MARKER, f"t{n}") for n in range(8)))
        gateway.process.terminate()
        assert await gateway.process.wait() == 0
    assert {exchange.path for exchange in collector.exchanges} == {"/v1/traces"}
    sent = [
        part for each in collector.exchanges for part in ExportTraceServiceRequest.FromString(each.raw).resource_spans
    ]
    spans = [span for part in sent for scope in part.scope_spans for span in scope.spans]
    assert sorted(span.name for span in spans) == ["chat m"] * 8 + ["invoke_agent default"] * 8
    assert ({span.trace_id.hex() for span in spans}, len({span.span_id for span in spans})) == ({TRACE}, 16)
    assert {item.key: item.value.string_value for item in sent[0].resource.attributes}["service.name"] == "runwire"
    assert not [each for each in collector.exchanges if MARKER.encode() in each.raw]


@pytest.mark.parametrize(
    ("env", "names"),
    [
        ({}, []),
        ({"OTEL_SERVICE_NAME": "shop"}, []),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "set"}, ["otlp_proto_http"]),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "set", "OTEL_TRACES_EXPORTER": "none"}, []),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "set", "OTEL_SDK_DISABLED": "TRUE"}, []),
        ({"OTEL_TRACES_EXPORTER": "otlp, Console"}, ["console", "otlp_proto_http"]),
    ],
)
def test_nothing_is_exported_unless_a_variable_asks(monkeypatch, env, names):
    monkeypatch.setattr(otel.os, "environ", env)
    assert [exporter.name for exporter in otel.wanted_exporters()] == names


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "otlp")
    monkeypatch.setattr(otel, "entry_points", lambda **_: [])
    with pytest.raises(ConfigError, match=r"pip install '\.\[otel\]'"):
        otel.wanted_exporters()
