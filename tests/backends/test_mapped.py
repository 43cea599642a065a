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
from tests.support.streams import ndjson, sse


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
