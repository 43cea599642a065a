"""Repeats, gaps, silence, and taking a stream up again after a drop or a restart."""

import asyncio
import json

import pytest

from runwire import Remote
from runwire.dialects.order import WINDOW
from tests.dialects import test_openai_responses as responses
from tests.support.gateway import text_of
from tests.support.peers import FINISHED, STARTED, ending, plain, text, with_ids
from tests.support.streams import ndjson, sse

RECORDS = plain("a", "a", "b", "c")
CALL = [{"type": f"TOOL_CALL_{step}", "toolCallId": "c", "toolCallName": "dig"} for step in ("START", "END")]


@pytest.fixture
def agent(host, upstream):
    async def start(**settings):
        client = await host(Remote(**{"dialect": "ag-ui", "url": upstream.url} | settings))
        await client.post(runId="r")
        return client, await upstream.next()

    return start


async def outcome(client):
    events = await client.events()
    return ending(events), text_of(events).removeprefix("hi")


async def shown(client, words):
    async with client.follow() as feed:
        await feed.until_text(words)


async def test_repeats_and_disorder_by_id(agent):
    client, exchange = await agent()
    exchange.end(with_ids(RECORDS, 1, 2, 2, 4, 6, 3, 1, 4, 5))
    assert await outcome(client) == ("complete", "aabc")


async def test_repeats_and_disorder_by_a_field(agent):
    client, exchange = await agent(transport="ndjson", number_field="meta.n", first_number=0)
    exchange.end(ndjson(*(RECORDS[n] | {"meta": {"n": n}} for n in (2, 1, 0, 1, 5, 4, 3))))
    assert await outcome(client) == ("complete", "aabc")


@pytest.mark.parametrize("ends", [True, False])
async def test_a_gap_that_stays_open_is_an_error(agent, upstream, ends):
    client, exchange = await agent(gap_timeout=0.1)
    (exchange.end if ends else exchange.send)(with_ids(RECORDS, 1, 2, 4, 5, 6))
    assert await outcome(client) == ("upstream_gap", "a")
    assert len(upstream.exchanges) == 1


DROPS = {
    "cut": lambda exchange: exchange.cut(),
    "clean end": lambda exchange: exchange.end(),
    "torn": lambda exchange: exchange.end(b'id: 4\ndata: {"type":"TEXT_'),
    "stall": lambda exchange: None,
    "gap": lambda exchange: exchange.send(with_ids(RECORDS, 5)),
    "full window": lambda exchange: exchange.send(with_ids([STARTED] * 2000, *range(5, WINDOW + 9))),
}


@pytest.mark.parametrize("drop", DROPS)
async def test_a_drop_is_resumed(agent, upstream, drop):
    client, first = await agent(resume=True, idle_timeout=0.5, gap_timeout=0.1)
    first.send(with_ids(RECORDS, 1, 2, 3))
    DROPS[drop](first)
    again = await upstream.next()
    again.end(with_ids(RECORDS, 3, 4, 5, 6))
    assert (again.headers["last-event-id"], again.body) == ("3", first.body)
    assert await outcome(client) == ("complete", "aabc")


async def test_resume_url_is_tried_until_it_answers(agent, upstream):
    client, first = await agent(resume_url=upstream.url + "/runs/{{run_id}}", headers={"X-Team": "notes"})
    first.end(with_ids(RECORDS, 1, 2))
    (busy := await upstream.next()).begin(503)
    busy.end()
    (again := await upstream.next()).end(with_ids(RECORDS))
    assert (again.path, again.raw, again.headers["last-event-id"]) == ("/v1/runs/r", b"", "2")
    assert again.headers["x-team"] == "notes"
    assert await outcome(client) == ("complete", "aabc")


@pytest.mark.parametrize("status", [404, 503])
async def test_a_resume_that_never_works_fails_for_the_drop(agent, upstream, status):
    async def refuse(exchange):
        exchange.begin(status)
        exchange.end()

    client, first = await agent(resume=True, retry_for=0.4)
    upstream.script = refuse
    first.end(with_ids(RECORDS, 1, 2))
    assert await outcome(client) == ("upstream_truncated", "a")
    assert all("last-event-id" in exchange.headers for exchange in upstream.exchanges[1:])


async def test_a_resume_that_cannot_connect_is_not_a_request_that_was_never_sent(agent, upstream):
    client, first = await agent(resume=True, retry_for=0.3)
    first.send(with_ids(RECORDS, 1, 2))
    await upstream.__aexit__()
    assert await outcome(client) == ("upstream_truncated", "a")
    assert "run.retrying" not in json.dumps(await client.events())


@pytest.mark.parametrize(
    "body",
    [sse(STARTED, text("a")), with_ids([STARTED], 1) + with_ids([text("a")], 1)],
    ids=["no ids", "shared ids"],
)
async def test_a_stream_with_no_sure_place_is_not_resumed(agent, upstream, body):
    client, exchange = await agent(resume=True)
    exchange.end(body)
    assert (await outcome(client), len(upstream.exchanges)) == (("upstream_truncated", "a"), 1)


async def test_a_silent_tool_and_heartbeats_are_not_stalls(agent):
    client, exchange = await agent(idle_timeout=0.6)
    exchange.send(sse(STARTED, *CALL))
    await asyncio.sleep(1)
    exchange.send(sse({"type": "TOOL_CALL_RESULT", "toolCallId": "c", "content": "ok"}))
    for beat in [b": alive\n\n", b"event: ping\ndata: x\n\n", b"\n"] * 3:
        await asyncio.sleep(0.1)
        exchange.send(beat)
    exchange.send(sse(text("a")))
    assert await outcome(client) == ("upstream_timeout", "a")
    assert "idle_timeout" in (await client.events())[-1]["error"]["message"]


async def test_a_long_tool_outlasts_any_number_of_cuts(agent, upstream):
    records = [STARTED, *CALL, text("a"), FINISHED]
    client, exchange = await agent(resume=True, retry_for=0.3)
    exchange.send(with_ids(records, 1, 2, 3))
    for _ in range(2):
        await asyncio.sleep(0.5)
        exchange.cut()
        (exchange := await upstream.next()).begin()
    exchange.end(with_ids(records, 4, 5))
    assert await outcome(client) == ("complete", "a")


async def test_a_tool_has_a_timeout_of_its_own(agent):
    client, exchange = await agent(idle_timeout=0.1, tool_timeout=0.3)
    exchange.send(sse(STARTED, *CALL))
    assert "tool_timeout" in (await client.events())[-1]["error"]["message"]


async def restart(gateway, how):
    getattr(gateway.process, how)()
    await gateway.process.wait()
    await gateway.start()


@pytest.mark.parametrize("setting", ["resume = true", 'resume_url = "URL/again"'])
async def test_a_run_goes_on_after_restarts_with_nothing_logged_twice(serve, upstream, setting):
    result = {"type": "TOOL_CALL_RESULT", "toolCallId": "c", "content": "ok"}
    patch = {"type": "STATE_DELTA", "delta": [{"op": "add", "path": "/n", "value": 1}]}
    records = [STARTED, *CALL, result, patch, text("a"), text("a"), text("b"), text("c"), FINISHED]
    gateway = await serve(setting.replace("URL", upstream.url), top="drain_timeout = 0", dialect="ag-ui")
    await gateway.post()
    (await upstream.next()).send(with_ids(records, *range(1, 8)))
    for how, words, upto in (("kill", "aa", 8), ("terminate", "aab", 10)):
        await shown(gateway, words)
        before = await gateway.events(follow="false")
        await restart(gateway, how)
        again = await upstream.next()
        again.send(with_ids(records, *range(int(again.headers["last-event-id"]) + 1, upto + 1)))
    events = await gateway.events()
    assert (await outcome(gateway), events[: len(before)]) == (("complete", "aabc"), before)
    types = [event["type"] for event in events if event.get("patch") != []]
    assert [types.count(type) for type in ("tool.started", "tool.finished", "state.patched")] == [1, 1, 1]


async def test_a_replay_that_differs_or_is_refused_fails_the_run(serve, upstream):
    gateway = await serve("resume = true", dialect="ag-ui")
    for thread in ("t", "gone"):
        await gateway.post(thread=thread)
        (await upstream.next()).send(with_ids(RECORDS, 1, 2, 3))
        async with gateway.follow(thread) as feed:
            await feed.until_text("aa")
    await restart(gateway, "kill")
    for _ in range(2):
        if (again := await upstream.next()).body["threadId"] == "gone":
            again.begin(404)
        again.end(with_ids(plain("x", "y", "z")))
    assert await outcome(gateway) == ("resume_failed", "aa")
    assert ending(await gateway.events("gone")) == "server_crashed"


def background(start, stop=None):
    created = responses.event("created", response={"id": "resp_1", "status": "queued"})
    records = [created, *responses.message(0, "a", "a", "b", "c"), responses.event("completed", response={})]
    return sse(*[record | {"sequence_number": n} for n, record in enumerate(records)][start:stop])


async def test_a_background_response_is_resumed_from_its_cursor(serve, upstream):
    gateway = await serve("params = { background = true }", dialect="openai-responses")
    await gateway.post()
    first = await upstream.next()
    assert (first.body["background"], first.body["store"]) == (True, True)
    first.send(background(0, 4))
    first.cut()
    again = await upstream.next()
    assert (again.path, again.raw) == ("/v1/responses/resp_1?stream=true&starting_after=3", b"")
    again.send(background(4, 5))
    await shown(gateway, "aab")
    await restart(gateway, "kill")
    again = await upstream.next()
    assert again.path == "/v1/responses/resp_1?stream=true"
    again.end(background(0))
    assert await outcome(gateway) == ("complete", "aabc")
    assert "run.retrying" not in json.dumps(await gateway.events())


async def test_a_background_response_is_cancelled_and_a_plain_one_is_retried(agent, upstream):
    client, first = await agent(dialect="openai-responses", params={"background": True})
    first.send(background(0, 3))
    await shown(client, "a")
    await client.cancel("r")
    (told := await upstream.next()).end()
    assert told.path == "/v1/responses/resp_1/cancel"
    client, first = await agent(dialect="openai-responses")
    first.end(background(0, 3))
    assert (await upstream.next()).body["store"] is False


async def test_a_run_goes_on_though_its_first_record_has_a_headers_value(serve, upstream):
    records = [text("Welcome to acme-corp."), text(" Bye."), FINISHED]
    gateway = await serve('resume = true\nheaders = { X-Org = "acme-corp" }', dialect="ag-ui")
    await gateway.post()
    (await upstream.next()).send(with_ids(records, 1))
    await shown(gateway, "acme-corp.")
    await restart(gateway, "kill")
    (await upstream.next()).end(with_ids(records, 2, 3))
    assert await outcome(gateway) == ("complete", "Welcome to acme-corp. Bye.")
