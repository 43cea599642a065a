"""Many readers at once."""

import asyncio
import gc
import json
import random
import weakref
from collections import Counter
from urllib.parse import urlsplit

import pytest

from runwire.model.errors import Problem, RunFailure
from runwire.model.request import Caller
from runwire.runtime.limits import Limits
from runwire.runtime.thread import Thread
from runwire.server import allowance
from runwire.server.direct import DirectHttp, direct_of
from runwire.server.http import disconnected
from runwire.server.turnstile import AT_ONCE, Turnstile
from tests.conversations.helpers import model_agent
from tests.support.hosting import serving


async def most_in_a_turn(enter, count):
    """Every third caller gives up at a random moment. Returns who got in, and the most that did in one turn."""
    chance, turn, entered = random.Random(1), 0, {}
    tasks = [asyncio.create_task(enter(lambda n=n: entered.setdefault(n, turn))) for n in range(count)]
    while not all(task.done() for task in tasks):
        await asyncio.sleep(0)
        turn += 1
        chance.choice(tasks[::3]).cancel()
    assert set(entered) >= {n for n in range(count) if n % 3}
    return list(entered), max(Counter(entered.values()).values())


async def test_a_turnstile_lets_all_through_in_order_and_a_few_at_a_time():
    turnstile = Turnstile(asyncio.get_running_loop())

    async def enter(note):
        await turnstile.pass_through()
        note()

    order, most = await most_in_a_turn(enter, 20 * AT_ONCE)
    assert (order, most) == (sorted(order), AT_ONCE)


async def test_a_thread_is_read_by_a_few_at_a_time():
    thread = Thread("t")

    async def enter(note):
        async with thread.turn():
            note()

    assert (await most_in_a_turn(enter, 60))[1] == 2


async def test_a_crowd_that_asks_at_once_gets_every_event(gateway, upstream):
    async with gateway.live() as feed:
        exchange = await upstream.next()
        for n in range(80):
            exchange.say(f"{n} ")
            await feed.until_text(f"{n} ")
    address = urlsplit(gateway.url)
    crowd = [await asyncio.open_connection(address.hostname, address.port) for _ in range(6 * AT_ONCE)]
    for n, (_, writer) in enumerate(crowd):
        writer.write(b"GET /v1/threads/t/events?follow=run HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n")
        if n % 4 == 0:
            writer.transport.abort()
    exchange.finish("end")
    events = await gateway.events()
    for reader, writer in (each for n, each in enumerate(crowd) if n % 4):
        lines = (await reader.read()).splitlines()
        writer.close()
        assert [json.loads(line[6:]) for line in lines if line.startswith(b"data: ")] == events


def test_a_user_is_forgotten_only_once_the_bucket_is_full_again(monkeypatch):
    now = 0
    monkeypatch.setattr(allowance, "time", type("Clock", (), {"monotonic": lambda: now}))
    allowed = allowance.Allowance(Limits(requests_per_second=1))
    allowed.spend(Caller("ann"), 10)
    now = 9
    allowed.spend(Caller("bob"))
    with pytest.raises(Problem):
        allowed.spend(Caller("ann"), 10)
    now = 19
    allowed.spend(Caller("cyd"))
    assert list(allowed._buckets) == [(None, "cyd")]


async def test_nothing_keeps_a_cancelled_run(host, upstream):
    server = await host(model_agent(upstream))
    async with server.live(runId="r") as feed:
        (exchange := await upstream.next()).say("half ")
        await feed.until_text("half ")
        await server.cancel("r")
        await exchange.closed.wait()
    async with asyncio.timeout(20):
        while "t" in server.wire._open[0].threads.in_use:
            gc.collect()
            await asyncio.sleep(0.05)


async def test_a_response_learns_of_its_connections_end_though_a_request_waits_behind_it():
    ended = asyncio.Event()

    async def drop_reader(scope, receive, send):
        direct_of(scope).transport.abort()
        await disconnected(receive)
        ended.set()

    async with serving(drop_reader, http=DirectHttp, lifespan="off") as url:
        _, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
        writer.write(b"GET / HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n" * 2)
        await asyncio.wait_for(ended.wait(), 10)
        writer.close()


@pytest.mark.parametrize("fails", [False, True])
async def test_a_run_is_freed_without_the_collector(host, cleanup, fails):
    held = []

    async def look_up():
        return 1

    async def agent(run):
        held.extend([weakref.ref(run), weakref.ref(asyncio.current_task())])
        await run.call(look_up)
        if fails:
            failure = RunFailure("agent_error", "It broke.")
            raise failure

    server = await host(agent)
    gc.disable()
    cleanup.callback(gc.enable)
    view = await server.settled(await server.post())
    assert view["runs"][0]["status"] == ("failed" if fails else "complete")
    async with asyncio.timeout(10):
        while any(each() for each in held):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
