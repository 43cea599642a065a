"""The WebSocket, through the `websockets` client."""

import asyncio
import json
import random
import socket
from collections import defaultdict
from contextlib import suppress
from urllib.parse import urlsplit

import psutil
import pytest
from fastapi import FastAPI, HTTPException, Request
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

from runwire import Runwire
from runwire.backends.demo import research
from runwire.server.config import Config
from runwire.server.websocket import MAX_MESSAGE, MAX_SUBSCRIPTIONS
from tests.support.gateway import Client, Gateway, text_of
from tests.support.hosting import serving
from tests.test_docs import ROOT, examples

SELECTORS = [
    {},
    {"channels": "messages"},
    {"channels": "values,updates"},
    {"channels": "tools,custom:*", "namespaces": "history,criticism"},
    {"depth": 0, "outline": True},
]


def address(server):
    return f"ws{server.url.removeprefix('http')}/v1/ws"


class Socket:
    def __init__(self, connection):
        self.connection = connection
        self.events = defaultdict(list)
        self.messages = []

    async def send(self, type, id, **fields):
        await self.connection.send(json.dumps({"type": type, "id": id, **fields}))

    async def subscribe(self, id, thread="t", **fields):
        await self.send("subscribe", id, threadId=thread, **fields)
        return await self.until("subscribed", "refused")

    async def next(self):
        async with asyncio.timeout(20):
            self.messages.append(message := json.loads(await self.connection.recv()))
        if message["type"] == "events":
            self.events[message["id"]] += message["events"]
        return message

    async def until(self, *types):
        while (message := await self.next())["type"] not in types:
            pass
        return message

    async def until_text(self, id, ending):
        while not text_of(self.events[id]).endswith(ending):
            await self.next()

    async def closing(self):
        with pytest.raises(ConnectionClosed):
            await self.until()
        return self.connection.close_code


@pytest.fixture
def dial(cleanup):
    async def start(server, host=None, window=None, **options):
        """`host` is only named in the handshake; `window` keeps the kernel from buffering for a reader that stalls."""
        url, raw = urlsplit(address(server)), socket.socket()
        if window:
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, window)
        raw.connect((url.hostname, url.port))
        options |= {"sock": raw, "max_size": None, "max_queue": 1, "ping_interval": None}
        connection = await connect(url._replace(netloc=host or url.netloc).geturl(), **options)
        cleanup.callback(connection.transport.abort)
        return Socket(connection)

    return start


@pytest.fixture
def mount(cleanup, tmp_path):
    async def start(agent, identify=None, **settings):
        wire = Runwire(agent, identify=identify, store=tmp_path / "a.db", config=Config(drain_timeout=0, **settings))
        app, client = FastAPI(lifespan=wire.lifespan), Client()
        app.mount("/chat", wire)
        client.url = await cleanup.enter_async_context(serving(app, ws_per_message_deflate=False)) + "/chat"
        await cleanup.enter_async_context(client.connect().http)
        return client

    return start


async def refusal(dialing):
    with pytest.raises(InvalidStatus) as raised:
        await dialing
    return raised.value.response.status_code, json.loads(raised.value.response.body)["code"]


def outcome(message):
    return message["type"], message["id"], message["problem"]["status"], message["problem"]["code"]


async def echo(run):
    await run.text(run.input)


async def flood(exchange, count=300):
    for n in range(count):
        exchange.say(f"{n:<100000}")
        await exchange.writer.drain()
    exchange.finish()


async def write_history(gateway, upstream, thread, count):
    """One delta to a commit, so that the log's pages have their usual size."""
    async with gateway.live(thread=thread) as feed:
        exchange = await upstream.next()
        for n in range(count):
            exchange.say(f"{n:<100000}")
            await feed.until(lambda event: len(event.get("delta", "")) == 100_000)
        exchange.finish()
        await feed.until(None)


async def test_subscriptions_come_change_and_go(gateway, upstream, dial):
    await gateway.post()
    exchange, ws = await upstream.next(), await dial(gateway)
    assert await ws.next() == {"type": "heartbeat", "interval": 15}
    assert not ws.connection.protocol.extensions
    assert (await ws.subscribe("all", follow="run"))["seq"] == (await gateway.view())["seq"]
    await ws.subscribe("gone")
    await ws.subscribe("changed", channels=["messages", "tools"])
    exchange.say("One")
    for id in ("all", "gone", "changed"):
        await ws.until_text(id, "One")
    for id in ("gone", "gone", "never"):
        await ws.send("unsubscribe", id)
        assert await ws.next() == {"type": "unsubscribed", "id": id}
    cursor = ws.events.pop("changed")[-1]["seq"]
    await ws.subscribe("changed", channels=["feedback"], after=cursor, follow="run")
    exchange.finish("Two")
    endings = [await ws.until("ended") for _ in range(2)]
    events = await gateway.events()
    assert all({"type": "ended", "id": id, "cursor": len(events)} in endings for id in ("all", "changed"))
    assert (ws.events["all"], ws.events["changed"], text_of(ws.events["gone"])) == (events, events[-1:], "hiOne")


async def test_a_batchs_cursor_counts_what_its_selector_skipped(gateway, dial):
    await gateway.post()
    ws = await dial(gateway)
    end = (await ws.subscribe("a", channels="lifecycle", follow=False))["seq"]
    batch = await ws.next()
    assert [event["seq"] for event in batch["events"]] == [1]
    assert batch["cursor"] == (await ws.next())["cursor"] == end > 1


async def test_a_bad_request_changes_nothing(gateway, upstream, dial):
    await gateway.post()
    exchange, ws = await upstream.next(), await dial(gateway)
    await ws.subscribe("a")
    for fields, status, code in [
        ({"threadId": "none"}, 404, "unknown_thread"),
        ({"after": 999}, 400, "cursor_past_end"),
        ({"channels": ["mesages"]}, 400, "unknown_channel"),
        ({"after": -1}, 400, "invalid_request"),
        ({"threadId": "a/b"}, 400, "invalid_request"),
        ({"follow": "maybe"}, 400, "invalid_request"),
        ({"chanels": "tools"}, 400, "invalid_request"),
        ({"type": "publish"}, 400, "invalid_request"),
    ]:
        await ws.connection.send(json.dumps({"type": "subscribe", "id": "a", "threadId": "t"} | fields))
        assert outcome(await ws.until("refused", "subscribed")) == ("refused", "a", status, code)
    for data, code in [
        ("{", "invalid_json"),
        ("", "invalid_json"),
        (b"\xff", "invalid_json"),
        ("[" * 5000, "invalid_json"),
        ("[]", "invalid_request"),
        ('{"type": "unsubscribe", "id": 1}', "invalid_request"),
    ]:
        await ws.connection.send(data)
        assert outcome(await ws.until("refused")) == ("refused", None, 400, code)
    exchange.say("Still here")
    await ws.until_text("a", "Still here")
    assert ws.events["a"] == await gateway.events(follow="false")


async def test_erasing_ends_only_that_threads_subscriptions(gateway, upstream, dial):
    await gateway.post()
    exchange, ws = await upstream.next(), await dial(gateway)
    await gateway.post(thread="old")
    await ws.subscribe("a")
    await ws.subscribe("b", "old")
    await gateway.http.delete("/v1/threads/old")
    assert outcome(await ws.until("ended")) == ("ended", "b", 410, "thread_erased")
    assert outcome(await ws.subscribe("b", "old")) == ("refused", "b", 410, "thread_erased")
    exchange.say("Still here")
    await ws.until_text("a", "Still here")


@pytest.mark.parametrize("mounted", [False, True])
async def test_limits(serve, mount, dial, mounted):
    server = await (mount(echo) if mounted else serve())
    await server.post()
    ws = await dial(server)
    for n in range(MAX_SUBSCRIPTIONS):
        await ws.send("subscribe", str(n), threadId="t", channels="feedback")
    for _ in range(MAX_SUBSCRIPTIONS):
        assert (await ws.until("subscribed", "refused"))["type"] == "subscribed"
    assert outcome(await ws.subscribe("more")) == ("refused", "more", 429, "too_many_subscriptions")
    assert (await ws.subscribe("0", follow=False))["type"] == "subscribed"
    assert (await ws.until("ended"))["id"] == "0"
    request = json.dumps({"type": "subscribe", "id": "more", "threadId": "t"})
    await ws.connection.send(request.ljust(MAX_MESSAGE))
    assert (await ws.until("subscribed", "refused"))["type"] == "subscribed"
    await ws.connection.send(request.ljust(MAX_MESSAGE + 1))
    assert await ws.closing() == 1009


@pytest.mark.parametrize("mounted", [False, True])
async def test_a_quiet_connection_gets_heartbeats_and_stays_open(serve, mount, dial, mounted):
    ws = await dial(await (mount(echo, heartbeat=0.05) if mounted else serve(top="heartbeat = 0.05")))
    for _ in range(10):
        assert await ws.next() == {"type": "heartbeat", "interval": 0.05}


async def test_the_gateway_refuses_other_hosts_and_pages(serve, dial):
    gateway = await serve(top='origins = ["http://localhost:3000"]')
    for origin in (gateway.url, "http://localhost:3000"):
        await (await dial(gateway, origin=origin)).until("heartbeat")
    for origin in ("http://other.test", "http://localhost:3001", "null"):
        assert await refusal(dial(gateway, origin=origin)) == (403, "origin_not_allowed")
    assert await refusal(dial(gateway, "other.test", origin="http://other.test")) == (403, "host_not_allowed")


async def test_a_cookie_login_serves_only_its_own_pages_and_threads(mount, dial):
    async def identify(request: Request):
        assert (request.method, type(request)) in [("GET", Request), ("POST", Request)]
        if request.cookies.get("user") == "banned":
            raise HTTPException(403)
        return request.cookies.get("user")

    def dial_as(user, origin=None):
        return dial(client, "app.test", origin=origin, additional_headers={"Cookie": f"user={user}"})

    client = await mount(echo, identify, origins=["https://listed.test"])
    client.http.headers["Cookie"] = "user=ada"
    events = await client.run()
    for origin in (None, "http://app.test", "https://app.test", "https://listed.test"):
        ws = await dial_as("ada", origin)
        await ws.subscribe("a", follow=False)
        await ws.until("ended")
        assert ws.events["a"] == events
    for origin in ("https://other.test", "https://app.test:8443", "https://sub.app.test", "null"):
        assert await refusal(dial_as("ada", origin)) == (403, "origin_not_allowed")
    assert outcome(await (await dial_as("bo")).subscribe("a")) == ("refused", "a", 404, "unknown_thread")
    assert await refusal(dial_as("")) == (401, "not_signed_in")
    assert await refusal(dial_as("banned")) == (403, "forbidden")
    page = await dial_as("", "https://app.test")
    assert (await page.closing(), page.connection.close_reason, page.messages) == (4401, "not_signed_in", [])


async def test_a_host_that_forgets_the_lifespan_is_told(tmp_path, dial):
    app, client = FastAPI(), Client()
    app.mount("/", Runwire(echo, identify=None, store=tmp_path / "a.db"))
    async with serving(app) as client.url:
        assert await refusal(dial(client)) == (503, "not_open")


async def test_transient_events_keep_their_place(mount, dial):
    watched = asyncio.Event()

    async def agent(run):
        await watched.wait()
        for n in range(3):
            await run.custom("n", n, transient=n == 1)
            await asyncio.sleep(0.01)

    client = await mount(agent)
    await client.post()
    ws = await dial(client)
    await ws.subscribe("a", channels="custom:n", follow="run")
    watched.set()
    await ws.until("ended")
    assert [(event["data"], "seq" in event) for event in ws.events["a"][1:-1]] == [(0, True), (1, False), (2, True)]


async def test_shutdown_sends_the_last_events_and_says_to_come_back(serve, dial):
    gateway = await serve(top="drain_timeout = 0.1")
    await gateway.post()
    ws = await dial(gateway)
    await ws.subscribe("a")
    gateway.process.terminate()
    assert await ws.closing() == 1012
    assert ws.events["a"][-1]["error"]["code"] == "server_shutdown"
    assert "ended" not in [message["type"] for message in ws.messages]
    assert await gateway.process.wait() == 0


async def test_a_hosts_shutdown_says_to_come_back(tmp_path, dial):
    wire, client = Runwire(echo, identify=None, store=tmp_path / "a.db"), Client()
    app = FastAPI(lifespan=wire.lifespan)
    app.mount("/", wire)
    async with serving(app) as client.url, client.connect().http:
        await client.run()
        ws = await dial(client)
        await ws.subscribe("a")
    assert await ws.closing() == 1012
    assert "ended" not in [message["type"] for message in ws.messages]


async def test_a_stalled_reader_does_not_hold_up_a_shutdown(gateway, upstream, dial):
    await gateway.post()
    await (await dial(gateway, window=65536)).subscribe("a")
    await flood(await upstream.next(), 100)
    await gateway.events(channels="lifecycle")
    gateway.process.terminate()
    assert await gateway.process.wait() == 0


async def test_the_manuals_client_follows_through_a_crash(gateway, upstream):
    manual = {}
    exec(examples(ROOT / "docs/websocket.md", "python")[0], manual)
    await gateway.post()
    (await upstream.next()).say("Half")
    events = []
    async for event in manual["follow"]("t", address(gateway)):
        events.append(event)
        if event.get("delta") == "Half":
            await gateway.kill()
            await gateway.start()
        if event["type"] == "run.finished":
            break
    assert events == await gateway.events()


async def test_a_stalled_reader_holds_up_nobody_and_loses_nothing(gateway, upstream, dial):
    await gateway.post()
    stalled, quick = await dial(gateway, window=65536), await dial(gateway)
    for ws in (stalled, quick):
        await ws.subscribe("a", follow="run")
    await asyncio.gather(flood(await upstream.next()), quick.until("ended"))
    await stalled.until("ended")
    assert stalled.events["a"] == quick.events["a"] == await gateway.events()


async def test_a_stalled_readers_memory_does_not_grow_with_its_subscriptions(gateway, upstream, dial):
    await write_history(gateway, upstream, "t", 50)
    ws, server = await dial(gateway, window=65536), psutil.Process(gateway.process.pid)
    ws.connection.transport.pause_reading()
    before = server.memory_info().rss
    for n in range(500):
        await ws.send("subscribe", str(n), threadId="t")
    for _ in range(3):
        await gateway.events()
    assert server.memory_info().rss - before < 40 << 20  # a page for each would be 128 MiB


@pytest.mark.parametrize("mounted", [False, True])
async def test_a_reader_that_never_reads_is_dropped(serve, mount, upstream, dial, mounted):
    async def agent(run):
        for _ in range(300):
            await run.text("x" * 100_000)

    upstream.script = flood
    server = await (mount(agent, heartbeat=0.1) if mounted else serve(top="heartbeat = 0.1"))
    await server.post()
    ws = await dial(server, window=65536)
    await ws.subscribe("a")
    await server.events(channels="lifecycle")
    await asyncio.sleep(1.5)
    assert await ws.closing() == 1006
    assert ws.events["a"][-1]["type"] != "run.finished"


async def test_a_long_history_does_not_starve_the_others(gateway, upstream, dial):
    await write_history(gateway, upstream, "long", 300)
    await gateway.post()
    ws = await dial(gateway, window=65536)
    await ws.subscribe("long", "long")
    await ws.subscribe("live")
    await gateway.cancel((await gateway.view())["runs"][0]["id"])
    while not ws.events["live"] or ws.events["live"][-1]["type"] != "run.finished":
        await ws.next()
    assert len(text_of(ws.events["long"])) < 150 * 100_000


@pytest.mark.parametrize("seed", range(4))
async def test_any_changes_and_reconnections_give_what_sse_gives(seed, tmp_path, cleanup, mount, dial):
    """The demo's agent has subagents, tools, state and transient events. Odd seeds mount it."""
    demo = Gateway(tmp_path, "demo", env={"TMPDIR": str(tmp_path)})
    server, draw = await (mount(research) if seed % 2 else cleanup.enter_async_context(demo)), random.Random(seed)
    wanted = {f"{thread}{n}": (thread, selector) for thread in "tu" for n, selector in enumerate(SELECTORS)}
    cursors, got = dict.fromkeys(wanted, 0), defaultdict(list)
    unanswered, active = defaultdict(int), set()

    async def ask(type, id, **fields):
        unanswered[id] += 1
        await ws.send(type, id, **fields)

    async def subscribe(id, follow):
        await ask("subscribe", id, threadId=wanted[id][0], after=cursors[id], follow=follow, **wanted[id][1])

    async def take():
        message = await ws.next()
        type, id = message["type"], message.get("id")
        assert "problem" not in message
        if type in ("subscribed", "unsubscribed"):
            unanswered[id] -= 1
            (active.add if type == "subscribed" else active.discard)(id)
        elif type != "heartbeat":
            assert id in active
            if type == "ended":
                active.remove(id)
            if not unanswered[id]:
                assert message["cursor"] >= cursors[id]
                cursors[id] = message["cursor"]
                got[id] += [event for event in message.get("events", []) if "seq" in event]

    for thread in "tu":
        await server.post(thread=thread)
    runs = asyncio.gather(*(server.run(thread=thread, ifBusy="queue") for thread in "tu"))
    ws = await dial(server)
    while not runs.done():
        id, step = draw.choice(list(wanted)), draw.random()
        if step < 0.2:
            await subscribe(id, draw.choice([True, True, "run", False]))
        elif step < 0.25:
            await ask("unsubscribe", id)
        elif step < 0.26:
            ws.connection.transport.abort()
            ws = await dial(server)
            unanswered.clear()
            active.clear()
        else:
            with suppress(TimeoutError):
                async with asyncio.timeout(0.005):
                    await take()
    await runs
    for id in wanted:
        await subscribe(id, False)
    while active or any(unanswered.values()):
        await take()
    for id, (thread, selector) in wanted.items():
        assert got[id] == await server.events(thread, **selector), id
