"""A request that is large enough to be worked on away from the event loop, and read back in several pages."""

import asyncio
import threading

from runwire import Agent, Remote
from runwire.aside import HEAVY
from runwire.runtime import starting
from runwire.runtime.limits import Limits
from runwire.server import http
from runwire.store.sqlite import SqliteStore
from tests.safety.access import served
from tests.store.test_payloads import image
from tests.support.gateway import said
from tests.support.logins import signed_in
from tests.support.streams import chat_answer


async def test_a_long_history_with_an_image_reaches_the_log_and_the_model_whole(tmp_path, upstream):
    texts, (data, url) = [f"Message {n}. {'Words. ' * 600}" for n in range(601)], image(1_500_000)
    messages = [{"id": f"m{n}", "role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
    messages[0]["content"] = [
        {"type": "text", "text": texts[0]},
        {"type": "binary", "mimeType": "image/png", "url": url},
    ]
    upstream.answer(chat_answer("Done."))
    async with served({"default": Agent(Remote(dialect="openai-chat", url=upstream.url))}, tmp_path) as server:
        server.http.headers = signed_in("ada")
        for more in ([], [{"id": "next", "role": "user", "content": "And?"}]):
            body = {"threadId": "t", "runId": f"r{len(more)}", "messages": messages + more}
            assert "RUN_FINISHED" in (await server.http.post("/agents/default/ag-ui", json=body)).text
        first, *others = (message["content"] for message in upstream.exchanges[-1].body["messages"])
        assert (first[1]["image_url"]["url"], others) == (url, [*texts[1:], "Done.", "And?"])
        view, events = await server.view(limit=1000), await server.events()
        assert [text for _, text in said(view)] == [*texts, "Done.", "And?", "Done."]
        assert [event["seq"] for event in events] == list(range(1, view["seq"] + 1))
        hash = view["messages"][0]["blocks"][1]["payload"]["hash"]
        assert (await server.http.get(f"/v1/threads/t/payloads/{hash}")).content == data


async def waits(run):
    await asyncio.Event().wait()


async def test_a_reload_that_is_half_done_is_not_seen_by_a_start(tmp_path, monkeypatch):
    loop, is_half_done, has_looked = asyncio.get_running_loop(), threading.Event(), threading.Event()

    def slowly(agents):
        is_half_done.set()
        has_looked.wait(20)
        yield from agents

    def prepare(*given, real=starting.prepare):
        if not has_looked.is_set():
            loop.call_soon_threadsafe(runtime.reconfigure, slowly([*runtime.agents.values()]))
            is_half_done.wait(20)
        try:
            return real(*given)
        finally:
            has_looked.set()

    monkeypatch.setattr(starting, "prepare", prepare)
    async with served({"default": Agent(waits)}, tmp_path) as server:
        server.http.headers, runtime = signed_in("ada"), server.wire._open[0]
        assert (await server.post("a " * HEAVY)).status_code == 202
        assert is_half_done.is_set()


async def test_a_user_with_too_many_runs_has_nothing_stored(tmp_path, monkeypatch):
    staged = []
    monkeypatch.setattr(SqliteStore, "stage", lambda *given, real=SqliteStore.stage: staged.append(1) or real(*given))
    content = [{"type": "binary", "mimeType": "image/png", "url": image(HEAVY)[1]}]
    body = {"threadId": "other", "runId": "r", "messages": [{"id": "m", "role": "user", "content": content}]}
    async with served({"default": Agent(waits)}, tmp_path) as server:
        server.http.headers, server.wire._open[0].limits = signed_in("ada"), Limits(runs_per_user=1)
        assert (await server.post()).status_code == 202
        assert ((await server.http.post("/agents/default/ag-ui", json=body)).status_code, staged) == (429, [])


async def test_a_body_that_waits_to_be_parsed_counts_as_arriving(tmp_path, monkeypatch):
    has_begun, go_on, size = threading.Event(), threading.Event(), 2 * http.SMALL_BODY

    def parse_body(*given, real=http.parse_body):
        if not has_begun.is_set():
            has_begun.set()
            go_on.wait(20)
        return real(*given)

    def post(thread):
        return server.http.post(f"/v1/threads/{thread}/runs", content=b" " * size + b'{"input":"hi"}')

    monkeypatch.setattr(http, "parse_body", parse_body)
    monkeypatch.setattr(http, "MAX_ARRIVING", size * 3 // 2)
    async with served({"default": Agent(waits)}, tmp_path) as server:
        server.http.headers = signed_in("ada")
        first = asyncio.create_task(post("a"))
        await asyncio.to_thread(has_begun.wait, 20)
        second = await post("b")
        go_on.set()
        assert [second.status_code, (await first).status_code, (await post("c")).status_code] == [503, 202, 202]
