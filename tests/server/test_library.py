"""runwire mounted in a host application."""

import asyncio
import socket
import subprocess
import sys
import textwrap

import pytest
from fastapi import FastAPI
from starlette.applications import Starlette
from starlette.routing import Mount

from runwire import Caller, Runwire
from tests.support.ag_ui import shown, user
from tests.support.gateway import Client, assert_problem, text_of
from tests.support.hosting import hosting, serving


async def greet(run):
    for word in ("Hello ", run.caller.user or "stranger"):
        await run.text(word)
        await asyncio.sleep(0.02)


def client_at(url):
    client = Client()
    client.url = url
    return client.connect()


@pytest.mark.parametrize("framework", ["fastapi", "starlette"])
async def test_it_mounts_under_any_prefix(tmp_path, open_page, framework):
    wire = Runwire(greet, identify=None, store=tmp_path / "a.db")
    if framework == "fastapi":
        app = FastAPI(lifespan=wire.lifespan)
        app.middleware("http")(lambda request, call_next: call_next(request))
        app.mount("/api/v2/chat", wire)
    else:
        app = Starlette(lifespan=wire.lifespan, routes=[Mount("/api", routes=[Mount("/v2/chat", wire)])])
    async with serving(app) as url, (client := client_at(f"{url}/api/v2/chat")).http:
        assert await client.run() == await client.events()
        page = await open_page(client)
        await page.run()
        await page.run(user("again"))
        assert [text for _, text in shown(page.messages)] == ["hi", "Hello stranger", "again", "Hello stranger"]
        assert (await client.http.get("/openapi.json")).json()["servers"] == [{"url": "/api/v2/chat"}]


async def test_a_host_that_forgets_the_lifespan_is_told(tmp_path):
    app = FastAPI()
    app.mount("/", Runwire(greet, identify=None, store=tmp_path / "a.db"))
    async with serving(app) as url, (client := client_at(url)).http:
        assert "lifespan" in assert_problem(await client.post(), 503, "not_open")


async def test_threads_belong_to_whoever_began_them(host):
    async def identify(request):
        name, _, tenant = request.headers.get("x-user", "").partition("@")
        return Caller(name, tenant) if tenant else name

    client = await host(greet, identify)
    assert_problem(await client.post(), 401, "not_signed_in")
    assert (await client.http.get("/healthz")).status_code == 200
    client.http.headers["x-user"] = "ada@north"
    message_id = (events := await client.run(runId="r"))[1]["messageId"]
    assert text_of(events) == "hiHello ada"
    assert [thread["id"] for thread in (await client.http.get("/v1/threads")).json()["threads"]] == ["t"]
    attempts = [
        ("GET", "/v1/threads/t", None),
        ("GET", "/v1/threads/t/events", None),
        ("DELETE", "/v1/threads/t", None),
        ("POST", "/v1/threads/t/runs", {"input": "x", "runId": "r"}),
        ("POST", "/v1/threads/t/runs/r/cancel", None),
        ("POST", "/v1/threads/t/interrupts/i", {"answer": 1}),
        ("POST", "/v1/threads/t/feedback", {"messageId": message_id, "score": 1}),
        ("POST", "/agents/default/ag-ui", {"threadId": "t", "messages": [{"id": "m", "role": "user", "content": "x"}]}),
    ]
    for other in ("bo@north", "ada@south", "ada"):
        client.http.headers["x-user"] = other
        for method, path, body in attempts:
            assert_problem(await client.http.request(method, path, json=body), 404, "unknown_thread")
        assert (await client.http.get("/v1/threads")).json()["threads"] == []


async def test_someone_waiting_on_a_new_thread_learns_nothing_when_another_begins_it(host):
    async def identify(request):
        return request.headers["x-user"]

    client = await host(greet, identify)
    posts = [
        client.http.post("/v1/threads/t/runs", json={"input": n, "runId": "r"}, headers={"x-user": n}) for n in "ab"
    ]
    assert sorted(response.status_code for response in await asyncio.gather(*posts)) == [202, 404]


async def test_sigterm_ends_open_streams_under_the_hosts_own_server(tmp_path):
    source = """
        import asyncio
        from fastapi import FastAPI
        from runwire import Runwire

        async def agent(run):
            await run.text("Begun")
            await asyncio.Event().wait()

        wire = Runwire(agent, identify=None)
        wire.config.drain_timeout = 0.2
        app = FastAPI(lifespan=wire.lifespan)
        app.mount("/chat", wire)
    """
    (tmp_path / "main.py").write_text(textwrap.dedent(source))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        words = [sys.executable, "-m", "uvicorn", "main:app", "--fd", str(listener.fileno())]
        server = await asyncio.create_subprocess_exec(
            *words, cwd=tmp_path, pass_fds=[listener.fileno()], stderr=subprocess.DEVNULL
        )
        try:
            async with (client := client_at(f"http://127.0.0.1:{listener.getsockname()[1]}/chat")).http:
                await client.post()
                async with client.follow() as feed:
                    await feed.until_text("Begun")
                    server.terminate()
                    assert (await feed.until(None))[-1]["error"]["code"] == "server_shutdown"
            await asyncio.wait_for(server.wait(), 20)
        finally:
            if server.returncode is None:
                server.kill()


async def test_another_sites_form_cannot_use_the_hosts_cookie_login(tmp_path):
    async def agent(_):
        return "ok"

    async def identify(request):
        if "broken" in request.headers:
            raise KeyError
        return "ada"

    async with hosting(
        Runwire(agent, identify=identify, store=tmp_path / "db", origins=["https://ours.example"])
    ) as client:
        for origin, status in (("https://theirs.example", 403), ("https://ours.example", 202), (client.url, 202)):
            headers = {"Origin": origin, "Content-Type": "text/plain"}
            sent = await client.http.post(
                f"/v1/threads/{len(origin)}/runs", content='{"input": "hi", "ifBusy": "queue"}', headers=headers
            )
            assert sent.status_code == status
        failed = await client.http.get("/openai/v1/models", headers={"broken": "yes"})
        assert (failed.json()["error"]["code"], failed.headers["x-should-retry"]) == ("internal_error", "false")
