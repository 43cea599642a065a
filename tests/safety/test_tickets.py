"""Tickets, and streams that end with their token."""

import asyncio
import logging
import time

import httpx
import pytest
from fastapi import FastAPI

from runwire import Remote
from tests.server.test_websocket import Socket, address, connect, refusal
from tests.support.gateway import Client, assert_problem, text_of
from tests.support.hosting import serving
from tests.support.logins import ENV, JWT, KEYS, bearer, signed_in, token, whoami


async def ticket_for(client, headers):
    return (await client.http.post("/v1/tickets", headers=headers)).raise_for_status().json()


async def test_a_ticket_opens_streams_and_nothing_else(secured):
    client = await secured(whoami, JWT + KEYS)
    ada = signed_in(tenant="north")
    await client.http.post("/v1/threads/t/runs", json={"input": "hi", "runId": "r"}, headers=ada)
    ticket = (await ticket_for(client, bearer(ENV["WEB_KEY"]) | {"X-Runwire-User": "ada"}))["ticket"]
    events = await client.events(ticket=ticket)
    assert text_of(events) == "hinorth/ada/"
    assert await client.events(ticket=ticket, headers={"Last-Event-ID": "2"}) == events[2:]
    async with connect(f"{address(client)}?ticket={ticket}") as connection:
        assert (await Socket(connection).subscribe("a"))["type"] == "subscribed"
    cancelling = "/agents/default/langgraph/threads/t/runs/r/stream?cancel_on_disconnect=true&"
    for method, path in (("POST", "/v1/tickets?"), ("DELETE", "/v1/threads/t?"), ("GET", cancelling)):
        assert "ticket" in assert_problem(
            await client.http.request(method, f"{path}ticket={ticket}"), 401, "not_signed_in"
        )
    assert_problem(await client.http.post("/v1/tickets", headers=bearer(ticket)), 401, "invalid_token")
    for other in (ada["Authorization"][7:], ticket[:-9], "", "%ff"):
        assert_problem(await client.http.get(f"/v1/threads/t/events?ticket={other}"), 401, "invalid_ticket")
    bos = (await ticket_for(client, signed_in("bo", tenant="north")))["ticket"]
    assert_problem(await client.http.get(f"/v1/threads/t/events?ticket={bos}"), 404, "unknown_thread")


async def test_a_ticket_is_short_lived_and_never_outlives_its_token(secured):
    client, soon = await secured(whoami), int(time.time()) + 100
    assert (await ticket_for(client, signed_in(exp=soon)))["expiresAt"] == soon * 1000
    assert (await ticket_for(client, signed_in(seconds=9999)))["expiresAt"] <= (time.time() + 300) * 1000
    client = await secured(whoami, f"{JWT}\nticket_seconds = 0.01")
    ticket = (await ticket_for(client, signed_in()))["ticket"]
    await asyncio.sleep(0.02)
    assert await refusal(connect(f"{address(client)}?ticket={ticket}")) == (401, "invalid_ticket")


@pytest.mark.parametrize(("auth", "status"), [(JWT, 404), ('ticket_secret_env = "TICKET_SECRET"', 404), ("", 401)])
async def test_a_ticket_works_on_every_node_that_has_the_secret(secured, auth, status):
    one, other = await secured(whoami, auth + KEYS), await secured(whoami, auth + KEYS)
    ticket = (await ticket_for(one, bearer(ENV["OPS_KEY"])))["ticket"]
    assert (await other.http.get("/v1/threads/t/events", params={"ticket": ticket})).status_code == status


async def test_a_ticket_stays_out_of_a_hosts_access_log(secured, caplog):
    caplog.set_level(logging.INFO, "uvicorn")
    inner, app, client = await secured(whoami), FastAPI(), Client()
    app.middleware("http")(lambda request, call_next: call_next(request))
    app.mount("/chat", inner.wire)
    ticket = (await ticket_for(inner, signed_in()))["ticket"]
    async with serving(app) as url:
        client.url = f"{url}/chat"
        async with client.connect().http, connect(f"{address(client)}?ticket={ticket}"):
            for path in ("/v1/threads/t/events", "/nothing"):
                await client.http.get(path, params={"ticket": ticket, "after": 3})
    logged = "\n".join(record.getMessage() for record in caplog.records if record.name.startswith("uvicorn"))
    assert (logged.count("after=3"), "/chat/v1/ws" in logged, ticket in logged) == (2, True, False)


async def test_with_no_login_a_page_may_still_use_tickets(host):
    client = await host(whoami)
    events = await client.run()
    assert await client.events(ticket=(await ticket_for(client, {}))["ticket"]) == events


SAID = [{"id": "m", "role": "user", "content": "hi", "parts": [{"type": "text", "text": "hi"}]}]
UNFINISHED, CUT = "an unfinished response", "stream_interrupted"


@pytest.mark.parametrize("own_server", [True, False])
async def test_every_stream_ends_with_its_token_and_the_run_goes_on(serve, secured, upstream, own_server):
    if own_server:
        client = await serve(top=f"auth = {{ {JWT} }}", env=ENV)
    else:
        client = await secured(Remote(dialect="openai-chat", url=upstream.url))
    expired = asyncio.Event()

    async def answer(exchange):
        exchange.say("EARLY")
        await expired.wait()
        exchange.finish("LATE")

    async def read(path, body=None, **headers):
        text, headers = "", headers | {"Accept": "text/event-stream"}
        async with client.http.stream("POST" if body else "GET", path, json=body, headers=headers) as response:
            try:
                async for piece in response.aiter_text():
                    text += piece
            except (httpx.RemoteProtocolError, httpx.ReadError):
                text += UNFINISHED
        assert time.time() > ends - 0.1, text
        return text

    async def listen():
        async with connect(address(client), additional_headers=brief) as connection:
            await (socket := Socket(connection)).subscribe("a", follow="run")
            assert (await socket.closing(), connection.close_reason) == (4401, "token_expired")
        assert "ended" not in [message["type"] for message in socket.messages]
        return text_of(socket.events["a"])

    upstream.script = answer
    client.http.headers.update(signed_in())
    await client.post()
    brief = signed_in(exp=(ends := time.time() + 2.5))
    ticket, agent, graph = (await ticket_for(client, brief))["ticket"], "/agents/default", {"input": {"messages": SAID}}
    streams = [
        (read(f"/v1/threads/t/events?follow=run&ticket={ticket}"), UNFINISHED),
        (read("/v1/threads/a/runs", {"input": "hi"}, **brief), UNFINISHED),
        (read(f"{agent}/ag-ui", {"threadId": "b", "messages": SAID}, **brief), CUT),
        (read(f"{agent}/copilotkit/agent/default/run", {"threadId": "c", "messages": SAID}, **brief), CUT),
        (read(f"{agent}/vercel-ui", {"id": "d", "messages": SAID}, **brief), '"type":"error"'),
        (
            read(f"{agent}/langgraph/threads/e/runs/stream", graph | {"stream_mode": "messages-tuple"}, **brief),
            "event: error",
        ),
        (read(f"{agent}/langgraph/threads/t/stream/events", {"channels": ["messages"]}, **brief), UNFINISHED),
        (read("/openai/v1/chat/completions", {"messages": SAID, "stream": True}, **brief, **{"X-Thread-Id": "f"}), CUT),
        (listen(), "EARLY"),
    ]
    texts = await asyncio.wait_for(asyncio.gather(*(reading for reading, _ in streams)), 10)
    for text, (_, ending) in zip(texts, streams, strict=True):
        assert ("EARLY" in text, ending in text) == (True, True), text
    assert (await client.events("f"))[-1]["status"] == "cancelled"
    expired.set()
    for thread in "tabcde":
        assert text_of(await client.events(thread)) == "hiEARLYLATE"
    assert not own_server or client.log == ""


async def test_a_reader_that_is_behind_gets_no_more_after_its_token(secured):
    async def talk(run):
        await run.text("x" * (1 << 20))

    client, sent = await secured(talk), []
    client.http.headers.update(signed_in())
    await client.run()

    async def stall(message):
        sent.append(message)
        if b"xxx" in message.get("body", b""):
            await asyncio.Event().wait()

    scope = {"type": "http", "method": "POST", "path": "/agents/default/ag-ui", "query_string": b""}
    requests = asyncio.Queue()
    requests.put_nowait({"type": "http.request", "body": b'{"threadId": "t"}'})
    scope["headers"] = [(b"x-api-key", token(seconds=1).encode())]
    await asyncio.wait_for(client.wire(scope, requests.get, stall), 10)
    assert [message.get("more_body") for message in sent] == [None, True]  # no closing words within a torn event
