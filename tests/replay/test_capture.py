"""Recording a backend's raw responses, and reading them back."""

import asyncio
import errno
import json
import threading
from math import inf
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runwire import Remote, Replay, evaluate
from runwire.backends import bodies
from runwire.backends.capture import folder as folders
from runwire.backends.capture import tap
from runwire.backends.capture.notes import framed, unframed
from runwire.backends.capture.scrubbing import scrubbed
from runwire.backends.settings import ConfigError
from tests.conversations.helpers import calling, until
from tests.replay.helpers import summary
from tests.support import peers
from tests.support.gateway import Gateway, command, text_of
from tests.support.peers import FINISHED, STARTED, ending, plain, text, with_ids
from tests.support.streams import chat_answer, chunk, sse

KEY = "key-that-the-backend-gets-1234"


def notes_of(file):
    return Path(f"{file}.json")


class Recorder:
    def __init__(self, host, folder):
        self.folder, self._host = folder, host

    async def start(self, url, dialect="openai-chat", **settings):
        settings = {"model": "m", "retry_for": 0, "record": str(self.folder)} | settings
        self.client = await self._host(Remote(dialect=dialect, url=url, **settings))
        return self.client

    async def files(self, count=1):
        await until(lambda: len(list(self.folder.glob("*.body"))) == count)
        return sorted(self.folder.glob("*.body"))

    async def check(self, events, end):
        """The one file gives what the run gave, converted or served. Returns its bytes and its notes."""
        [file] = await self.files()
        notes, body = json.loads(notes_of(file).read_bytes()), file.read_bytes()
        served = await (await self._host(Replay(file, speed=inf))).run()
        assert (summary(served), served[-1].get("error")) == (summary(events), events[-1].get("error"))
        assert summary(bodies.decode(str(file), body, None).events) == summary(events)
        assert (notes["end"], notes["runId"]) == (end, events[0]["runId"])
        return body, notes


@pytest.fixture
def recorder(host, tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "_folders", {})
    monkeypatch.setenv("KEY", KEY)
    return Recorder(host, tmp_path / "raw")


@pytest.mark.parametrize(
    ("status", "body", "end", "code"),
    [
        (200, b": hi\r\n\r\n" + chat_answer("a", "é"), "ended", "complete"),
        (200, sse(chunk(content="a")) + b'data: {"cho', "cut", "upstream_truncated"),
        (200, sse(chunk(content="a"), {"error": {"message": "overloaded"}}), "failed", "upstream_overloaded"),
        (200, b"<html>\xff", "ended", "upstream_not_a_stream"),
        (429, b"slow \xff down", "refused", "upstream_rate_limited"),
        (502, b"", "refused", "upstream_error"),
    ],
    ids=["whole", "cut", "error", "page", "429", "502"],
)
async def test_an_http_response_is_kept_byte_for_byte(recorder, upstream, status, body, end, code):
    async def answer(exchange):
        exchange.begin(status)
        exchange.send(body[:9])
        exchange.send(body[9:])
        exchange.cut() if end == "cut" else exchange.end()

    upstream.script = answer
    events = await (await recorder.start(upstream.url)).run()
    kept, notes = await recorder.check(events, end)
    assert (ending(events), kept, notes["status"]) == (code, body, status)


@pytest.mark.parametrize("transport", ["sse", "ndjson", "websocket", "graphql", "push"])
async def test_every_transport(recorder, cleanup, transport):
    agent = peers.Agent(lambda _: plain("one\r\n", "two"))
    make = {"websocket": peers.over_websocket, "graphql": peers.over_graphql, "push": lambda a: peers.over_push(a, 1)}
    url = await cleanup.enter_async_context(make.get(transport, peers.over_http)(agent))
    more = {"graphql": {"query": peers.QUERY}, "push": {"public_url": url}}.get(transport, {})
    remote = Remote(
        dialect="ag-ui",
        url=url,
        transport=transport,
        number_field="n",
        first_number=1,
        record=str(recorder.folder),
        **more,
    )
    client = await recorder._host(remote)
    remote._settings.public_url = client.url  # which is known only now
    events = await client.run()
    assert (ending(events), text_of(events)) == ("complete", "hione\r\ntwo")
    assert b'"two"' in (await recorder.check(events, "ended"))[0]


async def test_a_socket_that_is_closed_with_a_code(recorder, cleanup):
    async def agent(socket):
        await socket.recv()
        await socket.send(json.dumps(text("so far"), indent=1))
        await socket.close(4429, "later")

    client = await recorder.start(await cleanup.enter_async_context(peers.socket_server(agent)), "ag-ui")
    _, notes = await recorder.check(await client.run(), "cut")
    assert (notes["error"]["code"], notes["error"]["cause"]) == ("upstream_rate_limited", "close code 4429: later")


async def test_a_response_over_two_connections_is_one_file(recorder, upstream):
    records = [STARTED, text("a"), text("b"), FINISHED]
    client = await recorder.start(upstream.url, "ag-ui", resume=True, retry_for=10)
    await client.post()
    (first := await upstream.next()).send(with_ids(records, 1, 2, 3)[:-12])
    first.cut()
    (await upstream.next()).end(with_ids(records, 2, 3, 4))
    events = await client.events()
    assert text_of(events) == "hiab"
    await recorder.check(events, "ended")


async def test_each_try_has_its_file_and_a_stop_is_noted(recorder, upstream):
    client = await recorder.start(upstream.url, retry_for=10)
    async with client.live(runId="r") as feed:
        (busy := await upstream.next()).begin(503)
        busy.end(b"busy")
        (await upstream.next()).say("Half")
        await feed.until_text("Half")
        await client.cancel("r")
        events = await feed.until(None)
    refused, _ = await recorder.files(2)
    assert refused.read_bytes() == b"busy"
    refused.unlink()
    await recorder.check(events, "stopped")


async def test_no_credential_is_kept_and_plain_words_are(recorder, upstream):
    async def hook(request):
        return {"headers": {"X-Token": "hunter", "X-Title": "Weather assistant"}}

    async def quote(exchange):
        said = json.dumps([exchange.headers, exchange.path, exchange.body["login"]])
        if len(upstream.exchanges) == 1:
            exchange.end(sse(chunk(role="assistant")) + chat_answer("It is ", *KEY, " today."))
        else:
            exchange.begin(401)
            exchange.end(said.encode())

    upstream.script = quote
    login = {"login": {"password": "sesame"}}
    client = await recorder.start(f"{upstream.url}?sig=in%2Fquery", api_key_env="KEY", hook=hook, body=login)
    events = await client.run()
    body, _ = await recorder.check(events, "ended")
    assert (text_of(events), b'"assistant"' in body) == ("hiIt is [masked:secret] today.", True)
    await client.run()
    await recorder.files(2)
    kept = b"".join(file.read_bytes() for file in recorder.folder.iterdir())
    assert b"x-token" in kept
    assert not [secret for secret in (KEY, "hunter", "sesame", "in%2Fquery") if secret.encode() in kept]


@given(st.lists(st.sampled_from(["a", "SEC", "RET99", "SECRET99", "S", "ECRET9", "9", '"', "\n"])), st.integers(1, 40))
def test_scrubbing_keeps_the_stream_and_its_reads_in_step(deltas, step):
    body = sse(*({"text": delta} for delta in deltas))
    sizes = [len(body[at : at + step]) for at in range(0, len(body), step)]
    clean, reads = scrubbed(body, [(0, "data", size) for size in sizes], {"SECRET99"})
    said = "".join(json.loads(line[6:])["text"] for line in clean.splitlines() if line)
    assert said == "".join(deltas).replace("SECRET99", "[masked:secret]")
    assert sum(size for *_, size in reads) == len(clean)
    assert all(size >= 0 for *_, size in reads)


@given(
    st.lists(
        st.tuples(
            st.sampled_from([b"", b"e"]),
            st.lists(st.sampled_from([b"\n", b"\r", b"data: ", b"\xff", b" "])).map(b"".join),
            st.sampled_from([b"", b"1"]),
        )
    )
)
def test_any_record_is_read_back(records):
    assert unframed(framed(records)) == records


async def test_files_are_private_bounded_and_safely_named(recorder, upstream, monkeypatch):
    monkeypatch.setattr(folders, "MAX_RESPONSES", 3)
    monkeypatch.setattr(tap, "MAX_BYTES", 1000)
    upstream.answer(chat_answer(*["word "] * 100))
    client = await recorder.start(upstream.url)
    (recorder.folder / "mine.body.txt").write_text("kept")
    for thread in ("..%5C..%5Cx", "é" * 200, "a*b", "CON", "last"):
        assert text_of(await client.run(thread=thread)) == "hi" + "word " * 100
    await client.wire.agents[0].backends[0].adapter.close()
    files = await recorder.files(3)
    notes = [json.loads(notes_of(file).read_bytes()) for file in files]
    assert [(each["threadId"], each["end"]) for each in notes] == [(id, "clipped") for id in ("a*b", "CON", "last")]
    assert all(0 < file.stat().st_size <= 1000 for file in files)
    assert bodies.decode(str(files[0]), files[0].read_bytes(), None).events[-1].error.code == "upstream_truncated"
    modes = [path.stat().st_mode & 0o777 for path in (recorder.folder, *recorder.folder.glob("2*"))]
    assert (modes, (recorder.folder / "mine.body.txt").exists()) == ([0o700, *[0o600] * 6], True)


async def test_a_disk_that_hangs_and_is_then_full_harms_no_run(recorder, upstream, monkeypatch, caplog):
    def full(file, *args, **options):
        goes_on.wait(30)
        Path(file).touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    goes_on = threading.Event()
    monkeypatch.setattr(folders, "open", full, raising=False)
    monkeypatch.setattr(folders, "MAX_HELD", 1000)
    upstream.answer(chat_answer("Fine."))
    client = await recorder.start(upstream.url)
    assert [text_of(await client.run()) for _ in range(5)] == ["hiFine."] * 5
    goes_on.set()
    await until(lambda: caplog.text.count("No space left") == 5)
    assert not list(recorder.folder.iterdir())
    monkeypatch.delattr(folders, "open")
    await client.wire.agents[0].backends[0].adapter.close()
    await recorder.check(await client.run(), "ended")


async def test_erasure_deletes_a_threads_files_also_that_of_its_active_run(recorder, upstream):
    client = await recorder.start(upstream.url)
    for thread in "tu":
        await client.post(thread=thread)
        (await upstream.next()).finish(f"For {thread}.")
        await client.events(thread)
    async with client.live() as feed:
        (await upstream.next()).say("Half")
        await feed.until_text("Half")
        await client.http.delete("/v1/threads/t")
    late = folders.Folder(recorder.folder)  # another worker's, whose run was stopped a moment ago
    late.keep("t", 0, lambda: (b"late", b"{}"))
    await asyncio.gather(late.flush(), client.wire.agents[0].backends[0].adapter.close())
    kept = [file.read_bytes() for file in sorted(recorder.folder.glob("2*"))]
    assert (len(kept), kept[0]) == (2, chat_answer("For u."))


async def test_by_flag_and_read_back_after_an_edit(tmp_path, upstream):
    upstream.answer(chat_answer("Ada Lovelace"))
    flags = "--upstream", upstream.url, "--dialect", "openai-chat", "--model", "m", "--record", "raw"
    async with Gateway(tmp_path, "serve", *flags) as gateway:
        await gateway.run()
        [file] = await until(lambda: list(tmp_path.glob("raw/*.body")))
    file.write_bytes(file.read_bytes().replace(b"Ada Lovelace", b"NAME"))
    converted = command("convert", "--to", "summary", *file.parent.iterdir())
    assert (converted.returncode, json.loads(converted.stdout)["text"]) == (0, "NAME")
    notes = notes_of(file)
    notes.write_text(notes.read_text().replace("openai-chat", "this:s"))
    with pytest.raises(ConfigError, match="not installed"):
        Replay(file)
    notes.write_text("{")
    with pytest.raises(ConfigError, match="cannot be read as a recording's notes"):
        Replay(file)
    with pytest.raises(ConfigError, match=r"record: .* cannot be made"):
        Remote(dialect="ag-ui", url=upstream.url, record=str(file))


async def test_a_message_that_passed_over_a_call_gets_its_own_answer_again(recorder, upstream):
    upstream.answer(calling(("c", "book", {})), chat_answer("Never mind."))
    client = await recorder.start(upstream.url)
    live = [summary(await client.run()) for _ in range(2)]
    client = await recorder._host(Replay(await recorder.files(2), speed=inf))
    assert [summary(await client.run()) for _ in range(2)] == live


async def test_an_evaluation_records_nothing(recorder, upstream):
    upstream.answer(chat_answer("Fine."))
    remote = Remote(dialect="openai-chat", url=upstream.url, model="m", record=str(recorder.folder))
    await evaluate([{"input": "hi"}], {"a": remote, "b": remote})
    await remote.close()
    assert (len(upstream.exchanges), list(recorder.folder.iterdir())) == (2, [])
