"""A model API is asked again; an agent never is."""

import asyncio
import json
import socket
import time
from email.utils import formatdate

import pytest

from runwire import Remote
from runwire.backends import backoff
from tests.dialects import test_openai_responses as responses
from tests.support.ag_ui import shown, user
from tests.support.gateway import said, text_of
from tests.support.peers import STARTED, ending, plain, socket_server, text
from tests.support.streams import chat_answer, chunk, fragment, sse


@pytest.fixture
def pauses(monkeypatch):
    """The pauses between tries, which take no time."""
    taken = []

    class Clock:
        @staticmethod
        async def sleep(seconds):
            taken.append(seconds)

    monkeypatch.setattr(backoff, "asyncio", Clock)
    monkeypatch.setattr(backoff, "monotonic", lambda: 1 + sum(taken) + len(taken) / 1e6)
    return taken


@pytest.fixture
def backend(host, upstream, pauses):
    """Each reply is a body, or a status and its headers. The last is given for good."""

    async def start(*replies, dialect="openai-chat", **settings):
        async def script(exchange):
            reply = replies[min(len(upstream.exchanges), len(replies)) - 1]
            if isinstance(reply, tuple):
                exchange.begin(reply[0], **reply[1])
            exchange.end(reply if isinstance(reply, bytes) else b"")

        upstream.script = script
        return await host(Remote(dialect=dialect, url=upstream.url, **settings))

    return start


async def test_tries_grow_apart_for_ten_seconds(backend, pauses):
    assert ending(await (await backend((503, {}))).run()) == "upstream_overloaded"
    assert sum(pauses) == pytest.approx(10, abs=0.01)
    assert pauses[:5] == sorted(pauses[:5])
    assert len(pauses) < 9


@pytest.mark.parametrize(("after", "least"), [("3", 3), ("date", 3), ("soon", 0), ("nan", 0), ("-1", 0)])
async def test_retry_after_is_honoured(backend, pauses, after, least):
    after = formatdate(time.time() + 9, usegmt=True) if after == "date" else after
    events = await (await backend((429, {"retry_after": after}), chat_answer("!"))).run()
    assert (ending(events), len(pauses), pauses[0] >= least) == ("complete", 1, True)
    retrying = next(event for event in events if event["type"] == "run.retrying")
    assert (retrying["attempt"], retrying["reason"]) == (2, "upstream_rate_limited")


@pytest.mark.parametrize("reply", [(429, {"retry_after": "60"}), (400, {}), (401, {}), b"<html>"])
async def test_what_would_not_help_is_not_tried(backend, upstream, reply):
    assert (await (await backend(reply)).run())[-1]["status"] == "failed"
    assert len(upstream.exchanges) == 1


async def test_a_dead_attempt_is_discarded(backend, upstream):
    dead = sse(chunk(content="Hel"), fragment(0, "a", "f", '{"n":'))
    client = await backend(dead, (503, {}), sse(chunk(content="He")), chat_answer("Hel", "lo"))
    await client.run()
    view = await client.view()
    assert (said(view), view["toolCalls"]) == ([("user", "hi"), ("assistant", "Hello")], [])
    assert sum(event.get("discarded") is True for event in await client.events()) == 2
    assert len({exchange.raw for exchange in upstream.exchanges}) == 1
    await client.run("more")
    assert [message["content"] for message in upstream.exchanges[-1].body["messages"]] == ["hi", "Hello", "more"]


async def test_the_last_partial_output_is_kept(backend):
    client = await backend(
        sse(chunk(content="One")), sse(chunk(content="Two")), sse(chunk(role="assistant")), (503, {})
    )
    await client.run()
    assert ending(await client.events()) == "upstream_overloaded"
    view = await client.view()
    assert (said(view)[1:], view["messages"][-1]["status"]) == ([("assistant", "Two")], "failed")


async def test_text_never_doubles_in_the_stock_ag_ui_client(host, upstream, open_page):
    client = await host(Remote(dialect="openai-chat", url=upstream.url))
    page = await open_page(client)
    running = asyncio.create_task(page.run(user("hi")))
    (first := await upstream.next()).say("Hel")
    async with client.follow() as feed:
        await feed.until_text("Hel")
    first.cut()
    (await upstream.next()).finish("Hel", "lo")
    await running
    await (reloaded := await open_page(client)).run()
    assert shown(page.messages) == shown(reloaded.messages) == [("user", "hi"), ("assistant", "Hello")]


async def test_a_stop_during_the_pause_ends_the_tries(host, upstream):
    client = await host(Remote(dialect="openai-chat", url=upstream.url, retry_for=60))
    async with client.live(runId="r") as feed:
        (exchange := await upstream.next()).begin(429, retry_after="30")
        exchange.end()
        await feed.until("run.retrying")
        assert (await client.cancel("r")).json()["status"] == "cancelled"


async def test_a_model_is_not_asked_again_after_a_crash(serve, upstream):
    gateway = await serve("")
    async with gateway.live() as feed:
        (await upstream.next()).say("Hel")
        await feed.until_text("Hel")
    await gateway.kill()
    await gateway.start()
    events = await gateway.events()
    assert (ending(events), text_of(events), len(upstream.exchanges)) == ("server_crashed", "hiHel", 1)


@pytest.mark.parametrize(
    ("dialect", "reply"),
    [
        ("ag-ui", (503, {})),
        ("ag-ui", sse(STARTED, text("a"))),
        ("openai-responses", sse(*responses.whole(0, responses.SEARCH))),
    ],
    ids=["an agent that refuses", "an agent that is cut", "a provider's own tool"],
)
async def test_what_may_have_acted_is_not_run_twice(backend, upstream, dialect, reply):
    assert (await (await backend(reply, dialect=dialect)).run())[-1]["error"]["retryable"]
    assert len(upstream.exchanges) == 1


async def test_an_agent_that_was_never_reached_is_tried_again(host, cleanup):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        client = await host(Remote(dialect="ag-ui", url=f"http://127.0.0.1:{unheard.getsockname()[1]}"))
        async with client.live(runId="r") as feed:
            assert (await feed.until("run.retrying"))["reason"] == "upstream_unreachable"
            await client.cancel("r")
    refusals = [503]

    async def agent(connection):
        await connection.recv()
        for record in plain("!"):
            await connection.send(json.dumps(record))

    def refuse(connection, request):
        return connection.respond(refusals.pop(), "") if refusals else None

    url = await cleanup.enter_async_context(socket_server(agent, process_request=refuse))
    assert text_of(await (await host(Remote(dialect="ag-ui", url=url))).run()) == "hi!"
