"""A backend that posts its records."""

import asyncio
import json

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from runwire import Remote, Runwire
from runwire.backends.transports.push import WINDOW
from runwire.runtime.committer import Committer
from tests.support.gateway import Client, assert_problem, command, said, text_of
from tests.support.hosting import serving
from tests.support.peers import FINISHED, STARTED, ending, text

PUBLIC = "http://127.0.0.1:1"  # never called: the tests post to the URL's path on the real server
JSON = {"Content-Type": "application/json"}


class Pusher:
    def __init__(self, client, exchange):
        self.url = exchange.headers["runwire-push-url"].removeprefix(PUBLIC)
        self.exchange = exchange
        self._client = client

    async def post(self, number, *records, **more):
        return await self._client.http.post(self.url, json={"batch": number, "records": records, **more})

    async def next_after(self, number, *records, **more):
        return (await self.post(number, *records, **more)).raise_for_status().json()["next"]


async def begin(client, upstream, status=202, **body):
    await client.post(runId="r", **body)
    exchange = await upstream.next()
    if status:
        exchange.begin(status)
        exchange.end()
    return Pusher(client, exchange)


@pytest.fixture
def pushed(host, upstream):
    async def start(status=202, **settings):
        client = await host(Remote(dialect="ag-ui", url=upstream.url, transport="push", public_url=PUBLIC, **settings))
        return client, await begin(client, upstream, status)

    return start


async def test_repeats_are_dropped_and_the_last_may_come_again(pushed):
    client, backend = await pushed(status=None)  # it pushes before it answers
    assert [await backend.next_after(1, STARTED, text("a")) for _ in range(2)] == [2, 2]
    assert await backend.next_after(None) == 2
    for _ in range(2):
        assert (await backend.post(2, '{"type":"TEXT_MESSAGE_CHUNK","delta":"b"}', FINISHED)).json()["ended"]
        assert (await client.view())["runs"][0]["status"] == "complete"
    assert (await backend.post(3, last=True)).json() == {"next": 3, "ended": True}
    assert_problem(await backend.post(3, text("c")), 409, "run_ended")
    assert text_of(await client.events()) == "hiab"


async def test_no_batch_is_acknowledged_before_it_is_committed(pushed, monkeypatch):
    client, backend = await pushed()
    disk, append = asyncio.Event(), Committer._append

    async def slow(self, batches):
        await disk.wait()
        await append(self, batches)

    monkeypatch.setattr(Committer, "_append", slow)
    posts = [asyncio.create_task(backend.next_after(n, text(str(n)))) for n in (2, 1, 1)]
    done, _ = await asyncio.wait(posts, timeout=0.3)
    disk.set()
    assert not done
    assert (await asyncio.gather(*posts))[0] == 3
    assert said(await client.view())[-1] == ("assistant", "12")


async def test_a_batch_that_waits_is_not_acknowledged_and_a_gap_fails_the_run(pushed):
    client, backend = await pushed(gap_timeout=1.5)
    await backend.next_after(1, text("a"))
    for number in (WINDOW + 3, 3):
        assert_problem(answer := await backend.post(number, text("c"), FINISHED), 409, "batch_out_of_order")
        assert answer.json()["next"] == 2
    events = await client.events()
    assert (ending(events), text_of(events)) == ("upstream_gap", "hia")
    assert_problem(await backend.post(2, text("b")), 409, "run_ended")


async def test_wrong_signatures_and_bodies_change_nothing(pushed, upstream):
    client, backend = await pushed()
    await begin(client, upstream, thread="other")
    good, batch = backend.url, {"batch": 1, "records": [text("forged")]}
    wrong = [good + "x", good.partition("?")[0], *(good.replace("/t/", f"/{name}/") for name in ("other", "none"))]
    for url in (*wrong, good.replace("/r/", "/s/")):
        assert_problem(await client.http.post(url, json=batch), 403, "bad_signature")
    for body in ({"records": [{}]}, {"batch": 0}, {"batch": 1, "events": []}, []):
        assert_problem(await client.http.post(good, json=body), 400, "invalid_request")
    await client.cancel("r")
    assert_problem(await client.http.post(good, json=batch), 409, "run_ended")
    assert_problem(await client.http.post(good + "x", json=batch), 403, "bad_signature")
    assert text_of(await client.events()) == "hi"


@pytest.mark.parametrize(
    ("records", "more", "code"),
    [
        ([], {"last": True}, "truncated"),
        (["{oops"], {}, "malformed"),
        ([{"type": "RUN_ERROR", "message": "no"}], {}, "error"),
        ([], {}, "timeout"),
    ],
)
async def test_a_push_that_goes_wrong(pushed, records, more, code):
    client, backend = await pushed(idle_timeout=0.4)
    await backend.post(1, STARTED, text("a"), *records, **more)
    events = await client.events()
    assert (ending(events), text_of(events)) == (f"upstream_{code}", "hia")


async def test_a_refused_start_fails_the_run(pushed):
    client, backend = await pushed(status=500)
    assert ending(await client.events()) == "upstream_error"
    assert_problem(await backend.post(1, text("a")), 409, "run_ended")


async def test_under_a_prefix_with_a_login(upstream, cleanup, tmp_path):
    async def identify(request):
        return request.headers.get("x-user")

    settings = {"transport": "push", "public_url": f"{PUBLIC}/wire/", "body": {"callback": "{{push_url}}"}}
    wire = Runwire(Remote(dialect="ag-ui", url=upstream.url, **settings), identify=identify, store=tmp_path / "db")
    client, app = Client(), Starlette(routes=[Mount("/wire", wire)], lifespan=wire.lifespan)
    client.url = await cleanup.enter_async_context(serving(app))
    await cleanup.enter_async_context(client.connect().http)
    await client.http.post("/wire/v1/threads/é%3F/runs", json={"input": "hi"}, headers={"x-user": "ann"})
    backend = Pusher(client, await upstream.next())
    assert backend.exchange.body["callback"] == PUBLIC + backend.url
    assert (await backend.post(1, text("a"), FINISHED)).json() == {"next": 2, "ended": True}


async def test_it_survives_restarts_and_its_signature_is_not_kept(serve, upstream):
    gateway = await serve(f'transport = "push"\npublic_url = "{PUBLIC}"', top="drain_timeout = 0", dialect="ag-ui")
    backend = await begin(gateway, upstream)
    batches = [(STARTED, text("a")), (text("a"),), (text("b"),), (text("c"), FINISHED)]
    assert [await backend.next_after(n, *batches[n - 1]) for n in (1, 2)] == [2, 3]
    for stop, upto in ((gateway.kill, 3), (None, 4)):
        if not stop:
            gateway.process.terminate()
        await (stop or gateway.process.wait)()
        await gateway.start()
        assert said(await gateway.view())[-1][1] == "aab"[: upto - 1]
        assert (await backend.post(upto, *batches[upto - 1])).json()["next"] == 1
        for n in range(1, upto + 1):
            assert await backend.next_after(n, *batches[n - 1]) == n + 1
    await gateway.kill()
    await gateway.start()
    assert (await backend.post(4, *batches[3])).json() == {"next": 5, "ended": True}
    events = await gateway.events()
    assert (ending(events), text_of(events), len(upstream.exchanges)) == ("complete", "hiaabc", 1)
    signature = backend.url.rpartition("=")[2]
    assert signature not in command("export", "t", cwd=gateway.folder).stdout
    assert not [file for file in gateway.folder.iterdir() if signature.encode() in file.read_bytes()]


async def test_after_a_restart_a_silent_tool_is_still_waited_for(serve, upstream):
    settings = f'transport = "push"\npublic_url = "{PUBLIC}"\ntool_timeout = 0.5\nidle_timeout = 60'
    gateway = await serve(settings, dialect="ag-ui")
    backend = await begin(gateway, upstream)
    await backend.post(1, STARTED, {"type": "TOOL_CALL_START", "toolCallId": "c", "toolCallName": "dig"})
    await gateway.kill()
    await gateway.start()
    assert "tool_timeout" in (await gateway.events())[-1]["error"]["message"]


async def test_a_character_may_be_split_between_records(pushed):
    client, backend = await pushed()
    for number, records in enumerate([[STARTED, text("a\ud83d")], [text("\ude00"), FINISHED]], 1):
        await client.http.post(backend.url, content=json.dumps({"batch": number, "records": records}), headers=JSON)
    assert text_of(await client.events()) == "hia\U0001f600"
