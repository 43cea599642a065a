"""One conversation over every transport and a bad network gives the clean view, or an honest failure."""

import asyncio
import json
import zlib

import pytest

from runwire import Remote
from tests.support import chaos, peers
from tests.support.chaos import Weather
from tests.support.gateway import said
from tests.support.peers import FINISHED, STARTED, ending, text

SEEDS = 6
TURNS = ["Plan a trip", [{"kind": "toolResult", "toolCallId": "pick", "result": "the night train"}], "Book it"]
TRANSPORTS = ["sse", "ndjson", "websocket", "graphql", "push"]


def call(id, name, *pieces, **fields):
    arguments = [{"type": "TOOL_CALL_ARGS", "toolCallId": id, "delta": piece, **fields} for piece in pieces]
    started = {"type": "TOOL_CALL_START", "toolCallId": id, "toolCallName": name, **fields}
    return [started, *arguments, {"type": "TOOL_CALL_END", "toolCallId": id, **fields}]


def script(body):
    """Many events are alike, and none may be applied twice. Each answer depends on the history that came with it."""
    turn = body["runId"]
    heard = json.dumps([message.get("content") for message in body["messages"]])
    team = [f"{turn}-{name}" for name in ("trains", "hotels")]
    events = [
        STARTED,
        {"type": "STATE_SNAPSHOT", "snapshot": {"done": []}},
        *({"type": "REASONING_MESSAGE_CHUNK", "messageId": f"{turn}-r", "delta": word} for word in ("Hm", "m", "m")),
        *call(f"{turn}-search", "search", '{"to":', '"Wien', '"}'),
        {"type": "TOOL_CALL_RESULT", "toolCallId": f"{turn}-search", "messageId": f"{turn}-t", "content": "3 found"},
        *({"type": "SUBAGENT_STARTED", "subagentRunId": id, "name": "scout"} for id in team),
        *(text(word, id, subagentRunId=id) for word in ("la ", "la ", "小舟 🌊") for id in team),
        *({"type": "SUBAGENT_FINISHED", "subagentRunId": id} for id in team),
        *[{"type": "STATE_DELTA", "delta": [{"op": "add", "path": "/done/-", "value": turn}]}] * 2,
        {"type": "CUSTOM", "name": "price", "value": 42},
        *(text(word, f"{turn}-a") for word in ("ha", "ha", "ha", f" {zlib.crc32(heard.encode())}")),
    ]
    if turn == "r0":
        events += call("pick", "pick", '{"of":', "[1,2]}")
    asking = {"outcome": {"type": "interrupt", "interrupts": [{"id": "pay", "reason": "confirmation"}]}}
    return [*events, FINISHED | (asking if turn == "r2" else {})]


def comparable(value):
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items() if key not in ("seq", "startedAt", "finishedAt")}
    return [comparable(item) for item in value] if isinstance(value, list) else value


async def converse(client, thread):
    """The view after each turn that worked, and the code of the one that failed."""
    views = []
    for n, turn in enumerate(TURNS):
        await client.run(turn, thread, runId=f"r{n}", tools=[{"name": "pick"}])
        if (how := ending(await client.events(thread))) not in ("complete", "interrupted"):
            return views, how
        views.append(comparable(await client.view(thread)))
    return views, None


@pytest.fixture
async def clean(host, cleanup):
    url = await cleanup.enter_async_context(peers.over_http(peers.Agent(script)))
    views, failure = await converse(await host(Remote(dialect="ag-ui", url=url)), "t")
    assert failure is None
    assert (len(views[-1]["subagents"]), len(views[-1]["toolCalls"]), len(views[-1]["interrupts"])) == (6, 4, 1)
    assert said(views[-1])[-1][1].startswith("hahaha ")
    return views


@pytest.fixture
def weathered(host, cleanup):
    async def outcomes(transport, weather, resume=False, **settings):
        enter, agent = cleanup.enter_async_context, peers.Agent(script)
        if transport == "push":
            url = await enter(peers.over_push(agent, tries=100 if resume else 1))
            settings["public_url"] = await enter(chaos.before_push(lambda: client.url, weather))
        else:
            settings |= {"resume": resume, "first_number": 1} | ({} if transport == "sse" else {"number_field": "n"})
        if transport == "graphql":
            origin, settings["query"] = await enter(peers.over_graphql(agent)), peers.QUERY
            url = await enter(chaos.before_socket(origin, weather, "graphql-transport-ws"))
        elif transport == "websocket":
            url = await enter(chaos.before_socket(await enter(peers.over_websocket(agent)), weather))
        elif transport != "push":
            url = await enter(chaos.before_stream(await enter(peers.over_http(agent)), weather))
        client = await host(Remote(dialect="ag-ui", url=url, transport=transport, **settings))
        found = await asyncio.gather(*(converse(client, f"{transport}-{seed}") for seed in range(SEEDS)))
        assert set(agent.starts.values()) == {1}, "an agent was run twice"
        return found

    return outcomes


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_repeats_disorder_and_pauses_are_mended_with_no_help(weathered, clean, transport):
    weather = Weather(repeat=0.2, reorder=0.2, stall=0.05)
    assert await weathered(transport, weather) == [(clean, None)] * SEEDS
    assert all(weather.done[fault] for fault in ("repeat", "reorder", "stall"))


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_losses_and_cuts_are_mended_by_a_backend_that_sends_again(weathered, clean, transport):
    chance = 0.1 if transport == "push" else 0.015
    weather = Weather(spare_first=True, repeat=0.1, reorder=0.1, stall=0.02, lose=chance, cut=chance)
    assert await weathered(transport, weather, resume=True) == [(clean, None)] * SEEDS
    assert all(weather.done[fault] for fault in ("lose", "cut"))


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_what_cannot_be_mended_is_never_a_success(weathered, clean, transport):
    chance = 0.05 if transport == "push" else 0.008
    weather = Weather(repeat=0.1, reorder=0.1, lose=chance, cut=chance, stall=chance, pause=1)
    found = await weathered(transport, weather, gap_timeout=0.4, idle_timeout=0.6, first_byte_timeout=3)
    for views, failure in found:
        assert views == clean[: len(views)]
        assert failure in (None, "upstream_gap", "upstream_truncated", "upstream_timeout")
    assert any(failure for _, failure in found)
