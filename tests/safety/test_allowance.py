"""Each user's requests a second, and open streams."""

import asyncio
from contextlib import AsyncExitStack, suppress
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from runwire import Caller, Problem, Runwire
from runwire.runtime.limits import Limits
from runwire.server import allowance
from runwire.server.config import Config
from tests.safety.test_routes import STARTS, request_for
from tests.server.test_websocket import Socket, address, connect, outcome
from tests.support.gateway import assert_problem
from tests.support.hosting import hosting
from tests.support.logins import ENV, JWT, KEYS, bearer, signed_in, whoami


async def test_requests_just_under_and_far_over_the_rate(secured, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(allowance, "time", clock)
    client = await secured(whoami, JWT + KEYS, "limits = { requests_per_second = 0.5 }")

    async def statuses(count, headers):
        return [(await client.http.get("/v1/threads", headers=headers)).status_code for _ in range(count)]

    assert await statuses(50, signed_in()) == [200] * 5 + [429] * 45
    assert_problem(refused := await client.http.get("/v1/threads", headers=signed_in()), 429, "rate_limited")
    stock = await client.http.get("/openai/v1/models", headers=signed_in())
    assert (refused.headers["retry-after"], stock.status_code, stock.headers["retry-after"]) == ("2", 429, "2")
    assert stock.headers["x-should-retry"] == "true"
    for other in (signed_in(tenant="south"), *(bearer(ENV["WEB_KEY"]) | {"X-Runwire-User": name} for name in "abc")):
        assert await statuses(5, other) == [200] * 5
    clock.monotonic = lambda: 2
    assert await statuses(2, signed_in()) == [200, 429]
    async with connect(address(client), additional_headers=signed_in("bo")) as connection:
        codes = [outcome(await Socket(connection).subscribe("a"))[-1] for _ in range(100)]
    assert (set(codes[:39]), set(codes[40:])) == ({"unknown_thread"}, {"rate_limited"})


@given(st.floats(0.01, 5), st.lists(st.floats(0, 2) | st.just(0), max_size=80))
def test_a_bucket_lets_through_the_burst_and_the_rate_and_no_more(rate, gaps):
    now, passed, real = 0, 0, allowance.time
    allowance.time = SimpleNamespace(monotonic=lambda: now)
    try:
        limiter = allowance.Allowance(Limits(requests_per_second=rate))
        for gap in gaps:
            now += gap
            with suppress(Problem):
                limiter.spend(Caller("ada"))
                passed += 1
    finally:
        allowance.time = real
    burst = max(1, rate * allowance.BURST_SECONDS)
    assert min(len(gaps), int(burst - 1e-6)) <= passed <= burst + rate * now + 1e-6


def test_the_defaults_hold_a_load_test_and_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(allowance, "_REMEMBERED", 100)
    limiter = allowance.Allowance(Limits())
    for n in range(3000):
        limiter.spend(Caller("one"))
        limiter.hold(Caller("one"), n)
    for n in range(3000):
        limiter.spend(Caller(str(n)))
        limiter.release(Caller("one"), n)
    assert (len(limiter._buckets), limiter._streams) == (100, {})


async def test_streams_and_subscriptions_count_together_and_are_given_back(secured):
    client = await secured(whoami, top="limits = { streams_per_user = 3 }")
    client.http.headers.update(ada := signed_in())
    for _ in range(4):
        await client.run()
        assert_problem(await client.http.get("/v1/threads/none/events"), 404, "unknown_thread")

    async def is_room():
        return (await client.http.get("/v1/threads/t/events?follow=false")).status_code == 200

    async with connect(address(client), additional_headers=ada) as connection, client.follow():
        socket = Socket(connection)
        await socket.subscribe("over", follow=False)
        await socket.until("ended")
        assert [(await socket.subscribe(id))["type"] for id in "aba"] == ["subscribed"] * 3
        assert outcome(await socket.subscribe("c")) == ("refused", "c", 429, "too_many_streams")
        assert not any([await is_room() for _ in range(30)])
        assert (await client.post(thread="unstreamed")).status_code == 202
        assert (await client.http.get("/v1/threads/t/events", headers=signed_in("bo"))).status_code == 404
        for route, body in STARTS:
            if route.endswith(("/langgraph/threads/{threadId}/runs", "/commands")):
                continue  # these do not stream
            refused = await client.http.request(**request_for(route, body, {"threadId": "new"}))
            assert (refused.status_code, refused.headers["retry-after"]) == (429, "1"), route
            assert_problem(await client.http.get("/v1/threads/new"), 404, "unknown_thread")
        await socket.send("unsubscribe", "a")
        await socket.until("unsubscribed")
        assert await is_room()
    await asyncio.sleep(0.1)
    async with AsyncExitStack() as stack:
        for _ in range(3):
            await stack.enter_async_context(client.follow())


async def test_with_no_login_there_is_no_limit(tmp_path):
    config = Config(limits=Limits(streams_per_user=1, requests_per_second=0.01))
    async with hosting(Runwire(whoami, identify=None, config=config, store=tmp_path / "db")) as client:
        await client.run()
        async with client.follow(), client.follow() as feed:
            await feed.until("run.finished")
