"""kill -9, SIGTERM, and a store that stops working."""

import asyncio
import itertools
import json
import random
import socket
from contextlib import suppress

import httpx
import pytest

from tests.support.gateway import assert_problem, command, text_of
from tests.support.streams import chat_answer, chunk, fragment, sse


@pytest.mark.timeout(300)
async def test_twenty_kills_under_fifty_runs_lose_nothing_that_was_seen(gateway, upstream):
    async def talk(exchange):
        for n in itertools.takewhile(lambda _: not exchange.closed.is_set(), itertools.count()):
            exchange.say(f"{n} ")
            await asyncio.sleep(0.02)

    async def read(thread, streaming):
        await gateway.post(thread=thread)
        cursor = {"Last-Event-ID": str(seen[thread][-1]["seq"] if seen[thread] else 0)}
        async with gateway.follow(thread, headers=cursor) as feed:
            with suppress(httpx.TransportError):
                await feed.until(lambda event: event.get("delta", "").startswith("0 ") and event["runId"] not in old)
                streaming.set()
                await feed.until(None)
        seen[thread] += feed.events

    upstream.script, chance = talk, random.Random(1)
    seen, old = {f"t{n}": [] for n in range(50)}, set()
    for round in range(20):
        flags = [asyncio.Event() for _ in seen]
        readers = asyncio.gather(*map(read, seen, flags))
        await asyncio.wait_for(asyncio.gather(*(flag.wait() for flag in flags)), 30)
        await asyncio.sleep(chance.uniform(0, 0.3) + (4 if round % 10 == 5 else 0))  # some while chunks are moved
        await gateway.kill()
        await readers
        old |= {event["runId"] for events in seen.values() for event in events}
        await gateway.start()
    for thread, events in seen.items():
        log = await gateway.events(thread)
        assert log[: len(events)] == events
        assert [e["error"]["code"] for e in log if e["type"] == "run.finished"] == ["server_crashed"] * 20


async def test_a_crash_closes_open_calls_and_the_thread_goes_on(gateway, upstream):
    async with gateway.live() as feed:
        (await upstream.next()).send(sse(chunk(content="Wait"), fragment(0, "a", "f", '{"n":')))
        await feed.until("tool.delta")
    await gateway.kill()
    exported = [json.loads(line) for line in command("export", "t", cwd=gateway.folder).stdout.splitlines()]
    assert [event["seq"] for event in exported] == [event["seq"] for event in feed.events]
    await gateway.start()
    view = await gateway.view()
    assert [item["status"] for item in (view["runs"][0], view["messages"][1], view["toolCalls"][0])] == [
        "failed",
        "failed",
        "cancelled",
    ]
    assert len(upstream.exchanges) == 1
    upstream.answer(chat_answer("ok"))
    assert (await gateway.run())[-1]["status"] == "complete"


async def test_sigterm_drains_to_a_deadline_and_ends_the_rest(serve, upstream):
    gateway = await serve(top="drain_timeout = 1")
    async with gateway.live(thread="quick") as quick:
        finishing = await upstream.next()
        async with gateway.live(thread="slow") as slow, gateway.follow("slow") as follower:
            (await upstream.next()).say("Partial")
            gateway.process.terminate()
            while (await gateway.http.get("/healthz")).status_code == 200:  # noqa: ASYNC110
                await asyncio.sleep(0.02)
            assert_problem(await gateway.post(thread="late"), 503, "shutting_down")
            finishing.finish("Done")
            assert (await quick.until(None))[-1]["status"] == "complete"
            events = await slow.until(None)
            assert (text_of(events), events[-1]["error"]["code"]) == ("hiPartial", "server_shutdown")
            assert await follower.until(None) == events
    assert await gateway.process.wait() == 0
    await gateway.start()
    assert await gateway.events("slow") == events


async def test_shutdown_does_not_wait_for_stuck_connections_and_a_second_signal_hurries_it(serve, upstream):
    gateway = await serve(top="drain_timeout = 600")
    await gateway.post()
    async with gateway.follow():
        (await upstream.next()).say(*["x" * 100_000] * 200)
        with socket.create_connection(("127.0.0.1", int(gateway.url.rpartition(":")[2]))) as half_sent:
            half_sent.sendall(b"POST /v1/threads/u/runs HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n\r\n{")
            for _ in range(2):
                await asyncio.sleep(0.4)
                gateway.process.terminate()
            assert await asyncio.wait_for(gateway.process.wait(), 20) == 0
    await gateway.start()
    assert (await gateway.view(channels="lifecycle"))["runs"][0]["error"]["code"] == "server_shutdown"


async def test_runs_that_are_too_many_to_end_before_answering_are_each_ended_once(gateway, upstream):
    async def begin(exchange):
        exchange.say("Wait")

    upstream.script, threads = begin, [f"t{n}" for n in range(80)]
    for thread in threads:
        async with gateway.live(thread=thread) as feed:
            await feed.until_text("Wait")
    await gateway.kill()
    await gateway.start()
    views = await asyncio.gather(*map(gateway.view, threads[-5:] * 3))  # these come before their turn
    assert {view["runs"][0]["status"] for view in views} == {"failed"}
    while (await gateway.http.get("/v1/threads", params={"status": "running"})).json()["threads"]:  # noqa: ASYNC110
        await asyncio.sleep(0.05)
    for thread in threads:
        log = await gateway.events(thread)
        assert [e["error"]["code"] for e in log if e["type"] == "run.finished"] == ["server_crashed"]
        assert text_of(log) == "hiWait"
