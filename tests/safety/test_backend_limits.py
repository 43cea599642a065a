"""Each limit on what a backend sends, just under and far over. Offline, there is no limit on size or count."""

import asyncio
import json
import struct
import zlib
from functools import partial

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runwire.dialects import framing, registry
from runwire.dialects.order import MAX_ID, WINDOW, Order
from runwire.dialects.recording import Recording
from runwire.model import schemas, sizes
from runwire.model.a2ui.data import MAX_GAPS
from runwire.model.patches import MAX_COPIED
from runwire.model.surfaces import MAX_REDRAWN
from runwire.model.writer import MAX_NESTING
from tests.dialects.test_bedrock_converse import answer as bedrock_answer
from tests.dialects.test_bedrock_converse import checked
from tests.safety.capped import MIB, capped, ending, endlessly
from tests.support.gateway import command
from tests.support.streams import chat_answer, chunk, fragment, ndjson, sse

TOO_LARGE = "upstream_too_large: The backend sent one event of more than 64 MiB."


@pytest.fixture
async def server(cleanup, tmp_path, upstream):
    dialects = ("openai-chat", "bedrock-converse", "ag-ui", "a2ui")
    return await cleanup.enter_async_context(capped(tmp_path, upstream.url, *dialects))


def with_extra(value):
    """An answer with a field that nobody reads."""
    return b'data: {"extra":%b,"choices":[]}\n\n' % value + chat_answer("Hello")


def run_of(*events):
    return sse({"type": "RUN_STARTED"}, *events, {"type": "RUN_FINISHED"})


async def test_an_events_size_and_values(server, upstream):
    upstream.answer(with_extra(b'"%b"' % (b"x" * (framing.MAX_RECORD - 100))))
    assert await ending(server, "size") == "complete"
    upstream.answer(with_extra(b"[%b0]" % (b"0," * (sizes.MAX_VALUES - 4))))
    assert await ending(server, "values") == "complete"
    upstream.answer(with_extra(b"[%b0]" % (b"{}," * 20 * MIB)))
    assert "more than 1,000,000 JSON values" in await ending(server, "tiny")
    for thread, agent, opening, piece in [
        ("line", "default", b"data: ", b"x" * MIB),
        ("lines", "default", b"", b"data: %b\n" % (b"x" * MIB)),
        ("nameless", "default", b"", sse(fragment(0, arguments="x" * MIB))),
        ("frame", "bedrock-converse", checked(struct.pack(">II", 1 << 31, 0)), b"x" * MIB),
    ]:
        upstream.script = endlessly(opening, piece)
        assert await ending(server, thread, agent) == TOO_LARGE


async def test_what_a_few_bytes_can_make(server, upstream):
    def named(length):
        return b"id: %b\n" % (b"x" * length) + run_of()

    def subagents(depth):
        started = {"type": "SUBAGENT_STARTED", "name": "a"}
        return run_of(*(started | {"subagentRunId": f"s{n + 1}", "parentSubagentRunId": f"s{n}"} for n in range(depth)))

    def patched(content, patch):
        shown = {"type": "ACTIVITY_SNAPSHOT", "messageId": "a", "content": content}
        return run_of(shown, {"type": "ACTIVITY_DELTA", "messageId": "a", "patch": patch})

    def copies(size):
        steps = [{"op": "copy", "from": "/a", "path": f"/{n}"} for n in range(size >> 16)]
        return patched({"a": "x" * (2**16 - 2)}, steps)

    def deepened(depth):
        return patched({}, [{"op": "add", "path": "/a" * n, "value": {}} for n in range(1, depth)])

    def gaps(count):
        updates = ({"surfaceId": "s", "path": f"/list{n}/1000", "value": 1} for n in range(count // 1000))
        return ndjson(*({"updateDataModel": update} for update in updates))

    def redrawn(size):
        themes = ({"createSurface": {"surfaceId": "s", "theme": {"n": n}}} for n in range(size // MIB))
        return ndjson({"updateDataModel": {"surfaceId": "s", "value": {"a": "x" * (MIB - 1000)}}}, *themes)

    for body_of, agent, limit, words in [
        (named, "ag-ui", MAX_ID, "an id of more than 4,096 bytes"),
        (subagents, "ag-ui", MAX_NESTING, "more than 32 deep"),
        (copies, "ag-ui", MAX_COPIED, "copy more than 1 MiB"),
        (deepened, "ag-ui", 128, "more than 128 deep"),
        (gaps, "a2ui", MAX_GAPS, "more than 100,000 empty places"),
        (redrawn, "a2ui", MAX_REDRAWN, "more than 16 MiB"),
    ]:
        upstream.answer(body_of(limit), body_of(10 * limit))
        assert await ending(server, f"{body_of.__name__}-under", agent) == "complete"
        assert words in await ending(server, f"{body_of.__name__}-over", agent)
    upstream.answer(patched({}, [{"op": "copy", "from": "", "path": f"/{n}"} for n in range(100)]))
    assert "copy more than" in await ending(server, "doubling", "ag-ui")


async def test_a_compressed_body_is_unpacked_in_turns_and_a_stalled_reader_holds_little(server, upstream):
    def send_packed(exchange, body):
        exchange.begin(content_encoding="gzip")
        exchange.end(zlib.compress(body, wbits=31))

    # Blank lines make no events, so nothing but the turns lets the cancel in before the answer.
    async with server.live(thread="blank") as feed:
        run_id = (await feed.until("run.started"))["runId"]
        send_packed(await upstream.next(), b"\n" * (50 * MIB) + chat_answer("Hello"))
        await asyncio.sleep(0.05)
        assert (await server.cancel(run_id, "blank")).json()["status"] == "cancelled"

    process = psutil.Process(server.process.pid)
    before, piece = process.memory_info().rss, "ab " * 20_000
    async with server.live() as stalled:
        send_packed(await upstream.next(), chat_answer(*[piece] * 1000))
        assert (await server.events(channels="lifecycle"))[-1]["status"] == "complete"
        assert process.memory_info().rss - before < 40 * MIB  # the answer has 57
        sizes = [len(event.get("delta", "")) for event in await stalled.until(None)]
    assert sum(sizes) == len("hi") + 1000 * len(piece)


def test_offline_commands_take_an_event_of_any_size_and_any_number_of_values(tmp_path):
    value = b'["%b",%b0]' % (b"x" * (framing.MAX_RECORD * 3 // 2), b"0," * 2 * sizes.MAX_VALUES)
    (tmp_path / "big.sse").write_bytes(b'data: {"type":"RUN_STARTED"}\n\ndata: {"type":"CUSTOM","value":%b}' % value)
    events = command("convert", "--from", "ag-ui", "--to", "events", tmp_path / "big.sse").stdout
    command("import", "--store", tmp_path / "s.db", "-", stdin=events.encode())
    assert value.decode() in command("export", "--store", tmp_path / "s.db", "big").stdout


def test_a_recording_has_no_limit_in_any_framing_or_order(monkeypatch):
    def status(dialect, body, **reading):
        reads = [body[at : at + 50] for at in range(0, len(body), 50)]
        return Recording(registry.load(dialect), reads, **reading).events[-1].status

    monkeypatch.setattr(framing, "MAX_RECORD", 10)
    whole = json.dumps(chunk("stop", content="Hello"), indent=1).encode()
    assert status("openai-chat", whole, framer=framing.WholeBody) == "complete"
    assert status("openai-chat", b"data: " + whole.replace(b"\n", b"\ndata: ")) == "complete"
    assert registry.detect(chat_answer("a" * 10_000)).name == "openai-chat"
    assert status("bedrock-converse", bedrock_answer("Hello")) == "complete"
    late = [b"id: %d\n" % n + sse(chunk(content="a")) for n in (1, *range(3, 2 * WINDOW), 2)]
    assert status("openai-chat", b"".join(late) + chat_answer(), order=Order()) == "complete"


TRICKY = st.text('[]{},"\\a', max_size=4)
VALUES = st.recursive(
    st.integers(0, 1) | TRICKY,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TRICKY, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=100)
@given(VALUES)
def test_values_and_depth_are_measured_exactly(value):
    def inside(value):
        return value.values() if isinstance(value, dict) else value if isinstance(value, list) else None

    def count(value):
        return 1 + sum(map(count, inside(value) or ()))

    def depth(value):
        return 0 if inside(value) is None else 1 + max(map(depth, inside(value)), default=0)

    data = json.dumps(value).encode()
    assert not sizes.is_deeper(data, depth(value))
    assert not depth(value) or sizes.is_deeper(data, depth(value) - 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sizes, "SURELY_FEW", 0)
        for most, expected in ((count(value), False), (count(value) - 1, True)):
            patch.setattr(sizes, "MAX_VALUES", most)
            assert sizes.has_too_many_values(data) == expected


def test_no_schema_takes_long(monkeypatch):
    monkeypatch.setattr(schemas, "MOST_SECONDS", 1000)
    monkeypatch.setattr(schemas, "MOST_STEPS", 20_000)
    ones = partial(schemas.fault, [1] * 20_000)
    assert "too much work" in ones({"items": {"allOf": [{}] * 20_000}})
    assert "too much work" in ones({"items": {f"unknown{n}": 1 for n in range(20_000)}})
    assert "too much work" in ones({"items": True, "unevaluatedItems": False})
    assert schemas.fault("ab" * 500_000, {"pattern": "a[ab]{1000}[^x]{1000}c"}) is None
    monkeypatch.setattr(schemas, "MOST_SECONDS", 0.1)
    assert "too much work" in schemas.fault("a", {"allOf": [{"pattern": rf"|\pL{{99}}{n}"} for n in range(1000)]})
