"""The pace, on a clock of the test's own; and the events route with one."""

import asyncio
import json
import time
from math import inf

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runwire import Agent, AsyncClient, Caller, Runwire
from runwire.model import events as ev
from runwire.model.events import now_ms
from runwire.model.pace import BETWEEN_RUNS, Pace
from runwire.runtime import committer
from runwire.server.config import Config
from tests.conversations.helpers import until
from tests.replay.helpers import HOUR, export, with_pause
from tests.support import logs
from tests.support.gateway import assert_problem, text_of
from tests.support.hosting import hosting
from tests.support.logins import signed_in


def played(pace, events):
    """When each comes, to one who looks every millisecond."""
    pace.add(events, 0)
    times, now = [], 0
    while pace:
        times += [now] * len(pace.take(now / 1000 + 1e-9))
        now += 1
    return times


@given(
    st.lists(st.integers(-50, 200), max_size=20), st.sampled_from([0.5, 1, 7, inf]), st.sampled_from([None, 0, 0.02])
)
def test_pauses_are_scaled_and_then_capped(gaps, speed, cap):
    events, expected = [ev.BlockDelta("b", "x", time=10_000)], [0]
    for gap in gaps:
        events.append(ev.BlockDelta("b", "x", time=events[-1].time + gap))
        expected.append(expected[-1] + min(max(gap, 0) / speed, inf if cap is None else cap * 1000))
    assert played(Pace(speed, cap), events) == pytest.approx(expected, abs=1)


def test_the_time_that_people_took_is_left_out():
    events = [ev.RunFinished("complete"), ev.ToolRunning("c"), ev.RunStarted(), ev.StepStarted("s")]
    for event, ms in zip(events, [0, HOUR, 2 * HOUR, 2 * HOUR + 3000], strict=True):
        event.time = ms
    wait = BETWEEN_RUNS * 500
    assert played(Pace(2), events) == [0, wait, 2 * wait, 2 * wait + 1500]


class Slow:
    """By the log's clock, it stops for an hour in mid-answer."""

    def __init__(self):
        self.late = 0
        self.gate = asyncio.Event()

    async def generate(self, request, writer):
        writer.reasoning("Hm.")
        writer.text(" Half")
        writer.set_state({"n": request.text})
        await writer.outbox.drain()
        self.late += HOUR
        if request.text == "wait":
            await self.gate.wait()
        writer.text(" whole.")


@pytest.fixture
def slow(monkeypatch):
    backend = Slow()
    monkeypatch.setattr(committer, "now_ms", lambda: now_ms() + backend.late)
    return backend


async def test_a_paced_read_gives_what_any_read_gives(host, slow):
    client = await host(Agent(slow, hide=["reasoning"]))
    runs = [await client.run(text, runId=text) for text in ("one", "two", "three")]
    for query in (
        {"follow": "false"},
        {"channels": "values"},
        {"after": 9},
        {"run": "two", "channels": "messages,values"},
    ):
        assert await client.events(maxPause=0.002, **query) == await client.events(**query)
    assert await client.events(run="two", speed="inf", follow="true") == runs[1]
    assert "Hm." not in json.dumps(await client.events(speed=1e9))
    async with AsyncClient(client.url) as own:
        again = [event.seq async for event in own.thread("t").replay("two", speed=inf)]
    assert again == [event["seq"] for event in runs[1]]


async def test_a_run_is_resumed_from_anywhere(host, slow):
    client = await host(slow)
    runs = [await client.run(text, runId=text) for text in ("one", "two", "three")]
    await client.http.patch("/v1/threads/t", json={"title": "Later"})
    for cursor in range(runs[-1][-1]["seq"] + 2):
        async with client.follow(headers={"Last-Event-ID": str(cursor)}, run="two", maxPause=0) as feed:
            assert await feed.until(None) == [event for event in runs[1] if event["seq"] > cursor]


async def test_it_follows_an_active_run_once_it_has_caught_up(host, slow):
    client = await host(slow)
    await client.post("wait", runId="r")
    async with client.follow(run="r", maxPause=0.01) as feed:
        await feed.until_text("Half")
        slow.gate.set()
        assert await feed.until(None) == await client.events()


async def test_heartbeats_go_on_in_a_pause_and_shutdown_sends_the_rest(cleanup, tmp_path, new_store, slow):
    wire = Runwire(slow, identify=None, config=Config(heartbeat=0.2), store=new_store(tmp_path / "s.db"))
    client = await cleanup.enter_async_context(hosting(wire))
    events = await client.run()
    async with client.follow(speed=1) as feed:
        await feed.until("state.patched")
        later = await client.run()  # is neither held up by it, nor handed to it early
        lines = [await anext(feed._lines) for _ in range(6)]  # more than a stalled reader is left
        assert lines == ["", *[": ping"] * 5]
        await wire.drain()
        assert await feed.until(None) == events + later


async def test_erasure_ends_it_within_a_pause(host, slow):
    client = await host(slow)
    await client.run()
    async with client.follow(speed=1) as feed:
        await feed.until_text("Half")
        await client.http.delete("/v1/threads/t")
        assert text_of(await feed.until(None)) == "hiHm. Half"


async def is_cut_in_its_pause(feed):
    with pytest.raises(httpx.TransportError) as cut:
        await feed.until(None)
    return not isinstance(cut.value, httpx.TimeoutException) and "whole" not in text_of(feed.events)


async def test_a_guest_is_limited_as_in_any_read_and_cut_when_unshared(secured, slow):
    client = await secured(slow, top="[limits]\nstreams_per_user = 1")
    client.http.headers.update(signed_in("ada"))
    await client.run(runId="r")
    await client.http.put("/v1/threads/t/sharing", json={"users": ["bob"]})
    path = "/v1/threads/t/events?run=r&speed=1"
    assert_problem(await client.http.get(path, headers=signed_in("eve")), 404, "unknown_thread")
    async with client.stream("GET", path, headers=signed_in("bob")) as feed:
        await feed.until_text("Half")
        assert_problem(await client.http.get(path, headers=signed_in("bob")), 429, "too_many_streams")
        await client.http.put("/v1/threads/t/sharing", json={"users": []})
        assert await is_cut_in_its_pause(feed)


async def test_the_end_of_a_login_cuts_it(host, slow):
    async def identify(request):
        return Caller("ada", expires_at=time.time() + (0.5 if "speed" in request.query_params else 600))

    client = await host(slow, identify)
    await client.run()
    async with client.follow(speed=1) as feed:
        assert await is_cut_in_its_pause(feed)


async def test_a_rule_that_comes_in_a_pause_holds_from_the_next_run_though_that_was_already_read(
    cleanup, tmp_path, new_store
):
    thought = logs.message("b", "assistant", "A secret.")
    thought[1].kind = "reasoning"
    first = [ev.RunStarted("default"), *logs.message("a", "assistant", "Half"), ev.RunFinished("complete")]
    second = [ev.RunStarted("default", parent_run_id="r"), *thought, *logs.message("c", "assistant", " whole.")]
    events = with_pause(logs.numbered(("r", first), ("s", [*second, ev.RunFinished("complete")])), 7)
    table = f'watch = false\n[backends.b]\nreplay = "{export(tmp_path / "t.jsonl", events).name}"\n[agents.default]\n'
    (file := tmp_path / "runwire.toml").write_text(table)
    wire = Runwire(config=file, identify=None, store=new_store(tmp_path / "s.db"))
    client = await cleanup.enter_async_context(hosting(wire))
    await wire._open[0].log.add_threads([events])
    async with client.follow(follow="false", speed=1) as feed:
        await feed.until("message.finished")
        file.write_text(f'{table}hide = ["reasoning"]')
        await wire.reload()
        await wire.drain()
        assert text_of(await feed.until(None)) == "Half whole."


async def test_a_reader_that_leaves_in_a_pause_is_forgotten(host, slow):
    client = await host(slow)
    await client.run()
    runtime, streams = client.wire._open
    thread = await runtime.threads.get("t")
    async with client.follow(speed=1) as feed:
        await feed.until_text("Half")
        await until(lambda: thread.waiting)
    await until(lambda: not streams.open and not thread.waiting)


async def test_a_bad_pace_or_run_is_refused(host, slow):
    client = await host(slow)
    await client.run()
    for query in ("speed=0", "speed=-1", "speed=nan", "speed=fast", "maxPause=-1", "maxPause=nan"):
        assert query.partition("=")[0] in assert_problem(
            await client.http.get(f"/v1/threads/t/events?{query}"), 400, "invalid_query"
        )
    assert_problem(await client.http.get("/v1/threads/t/events?run=other"), 404, "unknown_run")
