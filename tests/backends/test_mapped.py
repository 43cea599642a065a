"""The manual's mappings, against a server that speaks their formats."""

import json

import pytest
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from runwire import Agent
from runwire.backends.remote import Remote
from tests.dialects.test_mapped import BACKENDS, answer
from tests.support.ag_ui import shown, user
from tests.support.gateway import said
from tests.support.hosting import serving
from tests.support.peers import ending, socket_server
from tests.support.streams import ndjson, sse, view_of


@pytest.fixture
def connect(host, cleanup):
    """Gives a client, and the requests that the backend got. `respond` is told how many those are."""

    async def start(name, respond, instructions=None, **options):
        asked = []

        async def endpoint(request):
            target = request.scope["raw_path"] + b"?" + request.scope["query_string"]
            asked.append((target.decode().rstrip("?"), json.loads(await request.body() or "null")))
            return Response(respond(len(asked)))

        app = Starlette(routes=[Route("/{path:path}", endpoint, methods=["GET", "POST"])])
        table = BACKENDS[name] | {"url": await cleanup.enter_async_context(serving(app))}
        backend = Remote(**table | {"options": table["options"] | options})
        return await host(Agent(backend, instructions=instructions)), asked

    return start


async def test_its_conversation_is_kept_and_a_branch_starts_afresh(connect):
    client, asked = await connect("helpdesk", lambda n: sse(("start", {"session_id": f"c-{n}"})) + answer(f"A{n}"))
    first = (await client.run("one"))[0]["runId"]
    await client.run("two")
    await client.run("other", parentRunId=first)
    await client.run("more")
    assert [body for _, body in asked] == [
        {"question": "one"},
        {"question": "two", "session": "c-1"},
        {"question": "<earlier_conversation>\nUser: one\n\nAssistant: A1\n</earlier_conversation>\n\nother"},
        {"question": "more", "session": "c-3"},
    ]
    assert "c-1" not in json.dumps(await client.events())


async def test_a_backend_that_knows_only_the_thread_cannot_branch(connect):
    client, asked = await connect("helpdesk", lambda _: answer("A"), request={"q": "{{input}}", "id": "{{thread_id}}"})
    await client.run("one")
    assert (await client.run("other", parentRunId=None))[-1]["error"]["code"] == "cannot_branch"
    assert (await client.run("more"))[-1]["error"]["code"] == "cannot_branch"
    assert len(asked) == 1


async def test_whole_text_with_no_end_marker(connect, open_page):
    versions = [{"result": {"answer": text}} for text in ("Teh", "The", "The end")]
    client, asked = await connect("writer", lambda _: ndjson({"kind": "heartbeat"}, *versions), "Be brief.")
    page = await open_page(client)
    await page.run(user("one"))
    assert shown(page.messages) == [("user", "one"), ("assistant", "The end")]
    await client.run("two", params={"temperature": 0})
    await client.events()
    turns = [
        {"speaker": who, "utterance": text} for who, text in [("user", "one"), ("bot", "The end"), ("user", "two")]
    ]
    assert asked[1][1] == {"turns": turns, "system": "Be brief.", "temperature": 0}


async def test_an_answer_all_at_once(connect):
    whole = json.dumps({"ok": True, "parts": [{"type": "answer", "body": "Yes."}]}, indent=2)
    client, asked = await connect("search", lambda n: whole if n < 5 else '{"ok": false}')
    first = (await client.run("one"))[0]["runId"]
    await client.run("two")
    branch = (await client.run("other", parentRunId=first))[0]["runId"]
    await client.run("more")
    assert said(await client.view())[-1] == ("assistant", "Yes.")
    assert [path.split("/")[2] for path, _ in asked] == ["t", "t", f"t-{branch}", f"t-{branch}"]
    assert ["User: one" in body["query"] for _, body in asked] == [False, False, True, False]
    assert (await client.run())[-1]["error"]["code"] == "upstream_error"


async def test_a_get_and_an_attachment(connect):
    client, asked = await connect("plain", lambda _: sse("Hi", " there", "[DONE]"))
    await client.run("a&b=/é {{user}}")
    assert asked == [("/?q=a%26b%3D%2F%C3%A9%20%7B%7Buser%7D%7D", None)]
    assert said(await client.view())[-1] == ("assistant", "Hi there")
    events = await client.run([{"kind": "image", "url": "data:image/png;base64,AAAA"}])
    assert events[-1]["error"]["code"] == "unsupported_input"


async def test_the_client_runs_its_own_tool(connect):
    call = sse(("lookup", {"id": "a", "tool": "locate", "args": {}}))
    request = {"tools": "{{tools}}", "results": "{{tool_results}}"}
    client, asked = await connect("helpdesk", lambda n: call + answer() if n == 1 else answer("Oslo"), request=request)
    assert (await client.run(tools=[{"name": "locate"}]))[-1]["finish"] == "tool_calls"
    await client.run([{"kind": "toolResult", "toolCallId": "a", "result": "north"}])
    assert asked[0][1] == {"tools": [{"name": "locate"}], "results": []}
    assert asked[1][1]["results"] == [{"id": "a", "name": "locate", "result": "north", "status": "success"}]


TOKENS = [{"text": "{{t}}"}]


def mapped(url, rules=TOKENS, options=(), **settings):
    return Remote(dialect="mapped", url=url, options={"rules": rules, **dict(options)}, **settings)


@pytest.mark.parametrize("method", ["GET", "PUT"])
async def test_a_request_that_is_dropped_is_not_made_again(host, upstream, method):
    async def drop(exchange):
        exchange.cut()

    upstream.script = drop
    client = await host(mapped(upstream.url, options={"method": method}))
    assert (ending(await client.run()), len(upstream.exchanges)) == ("upstream_unreachable", 1)


@pytest.mark.parametrize("transport", ["sse", "ndjson"])
@pytest.mark.parametrize("again", [b"<html>Back soon</html>\n", b'{"detail": "gone"}\n', b"", 1, 2])
async def test_a_reconnection_must_bring_some_of_the_stream_to_end_it(host, upstream, transport, again):
    def record(n):
        return (sse if transport == "sse" else ndjson)({"n": n, "t": "a"})

    client = await host(mapped(upstream.url, resume=True, retry_for=0.5, transport=transport, number_field="n"))
    await client.post()
    first = await upstream.next()
    upstream.answer(record(again) if again in (1, 2) else again)
    first.send(record(1))
    first.cut()
    assert ending(await client.events()) == ("complete" if again in (1, 2) else "upstream_truncated")


@pytest.mark.parametrize(
    ("rest", "code"),
    [
        (b"event: done\n\n", None),
        (b"event: done\ndata:\n\n", None),
        (b"event: done\n", "upstream_truncated"),
        (b"event: error\n\nevent: done\n\n", "upstream_error"),
        (b"event: failed\ndata:\n\nevent: done\n\n", "upstream_error"),
    ],
)
def test_an_event_may_be_only_a_name(rest, code):
    error = view_of("mapped", sse(("token", {"delta": "Hi"})) + rest, **BACKENDS["helpdesk"]["options"]).runs[0].error
    assert (error and error.code) == code


async def test_plain_tokens_that_look_like_sse_are_kept(host):
    tokens = ["Note", ":", " ", "id:", "data: x", ":)", "event:", ":\n\n", "data:\n", "id: 5\n\n"]

    async def speak(socket):
        await socket.recv()
        for message in (*tokens, "event: done\ndata: bye"):
            await socket.send(message)

    async with socket_server(speak) as url:
        client = await host(mapped(url, [{"event": "message", "text": "{{$data}}"}, {"event": "done", "end": True}]))
        assert ending(await client.run()) == "complete"
    assert said(await client.view())[-1] == ("assistant", "".join(tokens))


@pytest.mark.parametrize("where", ["body", "headers"])
async def test_the_thread_may_be_named_outside_the_mapping(host, upstream, where):
    upstream.answer(sse({"t": "A"}))
    options, settings = {"request": {"q": "{{input}}"}}, {where: {"session": "{{thread_id}}"}}
    client = await host(mapped(upstream.url, options=options, **settings))
    await client.run("one")
    assert ending(await client.run("other", parentRunId=None)) == "cannot_branch"


@pytest.mark.parametrize("name", ["remembered.s", "conversation_id"])
async def test_a_session_that_has_expired_is_forgotten(host, upstream, name):
    options = {"request": {"q": "{{input}}", "s": f"{{{{{name}}}}}"}}
    client = await host(mapped(upstream.url, [{"text": "{{t}}", "remember": {"s": "{{s}}"}}], options))
    for n, status in enumerate((200, 404, 200, 200)):
        await client.post(f"turn {n}")
        (exchange := await upstream.next()).begin(status)
        exchange.end(sse({"t": "A", "s": f"s{n}"}))
        await client.events()
    _, expired, afresh, after = (exchange.body for exchange in upstream.exchanges)
    assert expired["s"] not in (afresh.get("s"), after["s"])
    assert ("User: turn 0" in afresh["q"], after["q"]) == (True, "turn 3")


@pytest.mark.parametrize("name", ["remembered.id", "conversation_id"])
@pytest.mark.parametrize("back", ["three", [{"kind": "image", "url": "https://example.com/a.png"}]], ids=["", "fails"])
async def test_it_never_answers_without_another_backends_turns(host, upstream, name, back):
    async def elsewhere(run):
        return "Elsewhere"

    options = {"request": {"q": "{{input}}", "id": "{{" + name + "}}"}}
    backend = mapped(upstream.url, [{"remember": {"id": "{{id}}"}}, *TOKENS], options)
    client = await host(Agent({"default": backend, "b": elsewhere}, client_backends=["default", "b"]))
    upstream.answer(sse({"id": "first"}, {"t": "A"}), sse({"id": "second"}, {"t": "B"}))
    await client.run("one")
    await client.run("two", backend="b")
    for given in (back, "four", "five"):
        await client.run(given)
    _, told, *_, last = (exchange.body for exchange in upstream.exchanges)
    assert "User: two\n\nAssistant: Elsewhere" in told["q"]
    assert (last["q"], last["id"] in ("first", "t")) == ("five", False)
