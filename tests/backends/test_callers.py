"""The caller reaches the backend, and their credentials are kept nowhere."""

import asyncio
import json

import pytest

from runwire import Caller, Remote, RunFailure
from runwire.backends.settings import ConfigError
from tests.support.gateway import command
from tests.support.peers import FINISHED, STARTED, ending, plain, text, with_ids
from tests.support.streams import sse


async def identify(request):
    return Caller(request.headers.get("x-user"), "acme")


@pytest.fixture
def agent(host, upstream):
    return lambda **settings: host(Remote(dialect="ag-ui", url=upstream.url, **settings), identify=identify)


async def run_as(client, user, **headers):
    headers |= {"x-user": user, "accept": "text/event-stream"}
    body = {"input": "hi", "runId": "r"}
    async with client.stream("POST", f"/v1/threads/{user}/runs", json=body, headers=headers) as feed:
        return await feed.until(None)


async def test_two_users_at_once_each_reach_the_backend_as_themselves(agent, upstream, monkeypatch):
    both = asyncio.Barrier(2)

    async def hook(request):
        await both.wait()
        return {"headers": {"x-token": f"for-{request.caller.user}"}, "body": {"forwardedProps": {"plan": "pro"}}}

    monkeypatch.setenv("REGION", "eu")
    headers = {"Authorization": "{{header.Authorization}}", "X-Token": "replaced", "X-Run": "{{thread_id}}/{{run_id}}"}
    body = {"forwardedProps": {"who": "{{tenant}}:{{user}}", "where": ["{{env.REGION}}"]}}
    client = await agent(headers=headers, body=body, hook=hook)
    upstream.answer(sse(*plain("!")))
    users = ("ann", "bob")
    await asyncio.gather(
        *(run_as(client, user, authorization=f'{user} "{{{{env.HOME}}}}', cookie="a=b") for user in users)
    )
    for user, got in zip(users, sorted(upstream.exchanges, key=lambda got: got.body["threadId"]), strict=True):
        assert got.body["forwardedProps"] == {"who": f"acme:{user}", "where": ["eu"], "plan": "pro"}
        sent = [got.headers.get(name) for name in ("authorization", "x-token", "x-run", "cookie", "x-user")]
        assert sent == [f'{user} "{{{{env.HOME}}}}', f"for-{user}", f"{user}/r", None, None]


async def test_a_missing_header_fails_the_run_before_any_request(agent, upstream):
    events = await run_as(await agent(headers={"X-Key": "{{header.x-key}}"}), "ann")
    assert (ending(events), upstream.exchanges) == ("missing_caller_value", [])


@pytest.mark.parametrize(
    ("given", "code"),
    [
        (RunFailure("no_plan", "Choose a plan first."), "no_plan"),
        (KeyError("db-7"), "hook_failed"),
        ({"header": {}}, "hook_failed"),
        ({"headers": {"x-n": 1}}, "hook_failed"),
        ({"headers": {"x-n": "a\r\nx-admin: 1"}}, "missing_caller_value"),
    ],
)
async def test_a_hook_that_refuses_or_is_wrong(agent, upstream, given, code):
    async def hook(request):
        if isinstance(given, Exception):
            raise given
        return given

    events = await run_as(await agent(hook=hook), "ann")
    assert (ending(events), upstream.exchanges, "db-7" in json.dumps(events)) == (code, [], False)


async def test_the_hook_is_asked_again_for_each_connection(agent, upstream):
    tokens = iter("12")

    async def hook(request):
        return {"headers": {"X-Token": next(tokens)}}

    upstream.answer(with_ids(plain("a"), 1), with_ids(plain("a")))
    assert ending(await run_as(await agent(hook=hook, resume=True), "ann")) == "complete"
    assert [got.headers["x-token"] for got in upstream.exchanges] == ["1", "2"]


@pytest.mark.parametrize("where", ["a refusal", "an error event", "a subagent's error", "the first event"])
async def test_credentials_are_kept_nowhere_even_if_the_backend_quotes_them(agent, upstream, tmp_path, caplog, where):
    async def hook(request):
        return {"headers": {"X-Token": "SECRET-of-hook"}, "body": {"forwardedProps": {"pin": 'SECRET-"pin"'}}}

    async def quote(exchange):
        quoted = {"headers": exchange.headers, "props": exchange.body["forwardedProps"]}
        error = {"message": " ".join(map(str, [*exchange.headers.values(), *quoted["props"].values()]))}
        if where == "a refusal":
            exchange.begin(401)
            exchange.end(json.dumps(quoted).encode())
        elif where == "an error event":
            exchange.end(sse(STARTED, error | {"type": "RUN_ERROR"}))
        elif where == "a subagent's error":
            steps = ({"type": f"SUBAGENT_{step}", "subagentRunId": "s"} for step in ("STARTED", "ERROR"))
            exchange.end(sse(STARTED, *(step | error for step in steps), FINISHED))
        else:
            exchange.end(with_ids([STARTED | {"input": quoted}, text("a"), FINISHED]))

    upstream.script = quote
    templates = {
        "headers": {"Authorization": "{{header.authorization}}"},
        "body": {"forwardedProps": {"k": "{{header.k}}"}},
    }
    client = await agent(hook=hook, resume=True, **templates)
    events = await run_as(client, "ann", authorization="Bearer SECRET-of-ann", k="SECRET/k", cookie="SECRET-unlisted")
    exported = (await asyncio.to_thread(command, "export", "--store", tmp_path / "hosted-0.db", "ann")).stdout
    assert "[secret" in exported
    assert "SECRET" not in exported + caplog.text + json.dumps(events)
    assert not [file for file in tmp_path.iterdir() if b"SECRET" in file.read_bytes()]


async def test_after_a_restart_the_callers_headers_are_gone(serve, upstream):
    gateway = await serve('resume = true\nheaders = { X-Key = "{{header.x-key}}" }', dialect="ag-ui")
    gateway.http.headers["x-key"] = "of-ann"
    async with gateway.live() as feed:
        (await upstream.next()).send(with_ids(plain("a"), 1, 2))
        await feed.until_text("a")
    await gateway.kill()
    await gateway.start()
    assert (ending(await gateway.events()), len(upstream.exchanges)) == ("server_crashed", 1)
    assert "'x-key', which is missing" in gateway.log


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"body": {"user": "{{usr}}"}}, "nearest is 'user'"),
        ({"headers": {"X-Key": "{{env.NOT_SET_ANYWHERE}}"}}, "not set"),
        ({"hook": print}, "async"),
        ({"hook": "nowhere:hook"}, "cannot be imported"),
    ],
)
def test_mistakes_are_found_at_the_start(settings, words):
    with pytest.raises(ConfigError, match=words):
        Remote(dialect="ag-ui", url="http://127.0.0.1", **settings)
