"""Many readers of one run, idle subscriptions, and readers that have stopped reading."""

import asyncio
import gc
import resource
import shutil
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.crowd import LOGIN, SECRET, STAMP, Reader, hanging_up, signed_in, stamp, until
from benchmarks.figure import Figure
from benchmarks.mock import apart, upstream
from benchmarks.server import agent, serving
from runwire.store.log import Log
from runwire.store.sqlite import SqliteStore
from tests.support.gateway import text_of
from tests.support.logs import numbered, turn

PROTOCOLS = ["native SSE", "WebSocket", "AG-UI", "useChat", "LangGraph's run stream", "LangGraph's channels"]
READERS, IDLE, STALLED = 1000, 10_000, 100
EARLIER = 300  # tokens, before anyone joins
HEARTBEAT = 15


async def answer(exchange):
    rate, padding = map(int, exchange.body["messages"][-1]["content"].split())
    for _ in range(EARLIER):
        exchange.say("earlier ")
        await asyncio.sleep(0.001)
    began, n = time.monotonic(), 0
    while not exchange.closed.is_set():
        exchange.say("word " * padding + stamp(n))
        n += 1
        await asyncio.sleep(began + n / rate - time.monotonic())


def p99_ms(delays):
    return sorted(delays)[int(len(delays) * 0.99)] / 1e6


async def follow(server, protocol, count, rate, *, seconds=1, padding=0, stalled=0):
    """All ask at once, in mid-run. Gives the delay of tokens from then on, the wait to join, and the memory taken."""
    thread, before = f"t{time.monotonic_ns()}", server.megabytes()
    run = (await server.post(f"{rate} {padding}", thread)).json()["runId"]
    with hanging_up([Reader.of(protocol, thread, run) for _ in range(1 + count + stalled)]) as (first, *readers):
        await first.connect(server.url)
        await until([first], Reader.has_token)
        for reader in readers[count:]:
            reader.stalls = True
        await asyncio.gather(*(reader.connect(server.url) for reader in readers))
        await until(readers[:count], Reader.has_token)
        await asyncio.sleep(seconds)
        megabytes = server.megabytes() - before
        await server.cancel(run, thread)
        await asyncio.sleep(0.3)  # so that reading the log delays no last token
        tokens = STAMP.findall(text_of(await server.events(thread, payloads="inline")).encode())
        await until([first, *readers[:count]], lambda reader: reader.count(tokens[-1] + b" "))
    assert all(int(token) % 1000 == n % 1000 for n, token in enumerate(tokens)), "the log lost tokens"
    delays, waits = [], []
    for reader in [first, *readers[:count]]:
        came = reader.arrivals()
        assert not (lost := set(map(int, tokens)) ^ came.keys()), f"{protocol} lost {len(lost)} tokens"
        joined = min(came.values())
        waits.append(joined - reader.asked_at)
        delays += [at - written for written, at in came.items() if written > joined]
    return p99_ms(delays), max(waits[1:], default=0) / 1e6, megabytes


async def busy():
    with upstream(answer) as url:
        async with serving(agent("default", url)) as server:
            for rate, protocols in ((50, PROTOCOLS[:3]), (200, PROTOCOLS)):
                alone, *_ = await follow(server, "native SSE", 0, rate)
                for protocol in protocols:
                    delay, wait, _ = await follow(server, protocol, READERS, rate)
                    what = f"{READERS:,} readers join a run of {rate} tokens a second, on {protocol}"
                    what += f" (the last waits {wait:,.0f} ms): 99% of tokens within"
                    yield Figure(what, delay, "ms", "one native reader", alone, at_most=100)
        for protocol in ("native SSE", "WebSocket"):
            async with serving(agent("default", url)) as server:  # a new one, with no freed memory to use again
                alone, *_ = await follow(server, protocol, 0, 200, seconds=3, padding=2000)
                delay, _, megabytes = await follow(server, protocol, 0, 200, seconds=3, padding=2000, stalled=STALLED)
                what = f"{STALLED} stalled readers of 2 MB a second, on {protocol}"
                yield Figure(f"{what}: another's delay, at 99%", delay, "ms", "with none", alone, at_most=100)
                yield Figure(f"{what}: memory added", megabytes, "MB", "what they are owed", STALLED * 2 * 3)


def thread_of(n, user):
    events = numbered(turn(0), thread=f"t{n}")
    events[0].private = {"caller": {"user": user}}
    return events


async def sit_idle(pipe, url, store, protocol, each, has_login):
    """Each subscription is to a thread of its own. With a login, each connection has a user of its own."""
    allow_many_connections()
    seq = len(thread_of(0, None))
    async with serving(LOGIN * has_login + agent("default", url), store=store, env={"SECRET": SECRET}) as server:
        empty, readers = server.megabytes(), []
        with hanging_up(readers):
            for n in range(0, IDLE, each):
                headers = signed_in(f"u{n}") if has_login else None
                if each == 1:
                    readers.append(Reader.of(protocol, f"t{n}", after=seq, headers=headers))
                else:
                    readers.append(Reader.socket([f"t{n + m}" for m in range(each)], after=seq, headers=headers))
                await readers[-1].connect(server.url)
                await until(readers[-100:-99], lambda reader: reader.reads)
            taken, beat = (b'"subscribed"', b'"heartbeat"') if protocol == "WebSocket" else (b"200 OK", b": ping")
            await until(readers, lambda reader: reader.count(taken) == each)
            await asyncio.sleep(HEARTBEAT / 2)  # from here on, each is due a heartbeat in any such time
            began = server.cpu_seconds()
            await asyncio.sleep(HEARTBEAT)
            pipe.send((empty, server.megabytes(), (server.cpu_seconds() - began) / HEARTBEAT * 100))
            await until(readers, lambda reader: reader.count(beat) > 1)
    pipe.send("they had heartbeats")


async def idle(cases):
    """All at once, since neither memory nor CPU time depends on what else runs."""
    with tempfile.TemporaryDirectory() as folder, upstream(answer) as url, ExitStack() as stack:
        log = await Log.open(SqliteStore(f"{folder}/runwire.db"))
        await log.add_threads(thread_of(n, f"u{n}") for n in range(IDLE))
        await log.store.close()
        stores = [shutil.copy(f"{folder}/runwire.db", Path(folder, f"{n}.db")) for n in range(len(cases))]
        pipes = [
            stack.enter_context(apart(sit_idle, url, store, *case)) for store, case in zip(stores, cases, strict=True)
        ]
        for (protocol, each, has_login), pipe in zip(cases, pipes, strict=True):
            (empty, megabytes, percent), _ = pipe.recv(), pipe.recv()
            what = f"{IDLE:,} idle subscriptions on {protocol}, {each:,} a connection{', with a login' * has_login}"
            yield Figure(f"{what}: memory", megabytes, "MB", "with none", empty, at_most=300)
            yield Figure(f"{what}: CPU", percent, "% of a core", at_most=2)


def allow_many_connections():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


async def figures():
    allow_many_connections()
    gc.disable()  # a collection here would count as the server's delay
    async for figure in busy():
        yield figure
    async for figure in idle([("native SSE", 1, True), ("WebSocket", 1, True), ("WebSocket", 1000, False)]):
        yield figure
