import json

import pytest

from runwire.dialects import registry
from runwire.model import events as ev
from runwire.model.outbox import Outbox
from runwire.model.reducer import fold
from runwire.model.selector import Selector
from runwire.model.summary import summarise
from runwire.model.writer import Writer
from runwire.protocols import native
from tests.dialects.test_a2a import SURFACE
from tests.support.gateway import command
from tests.support.streams import events_of, recordings, sse, summary_of


def log(write):
    """The events of one run. `write` yields wherever a commit falls."""
    writer = Writer.for_run(Outbox("thread", "far"))
    writer.emit(ev.RunStarted())
    events = [event for _ in write(writer) for event in writer.outbox.take()]
    writer.complete()
    events += writer.outbox.take()
    for seq, event in enumerate(events, 1):
        event.seq = seq
    return events


def answer(*texts):
    return native.frames(log(lambda writer: map(writer.text, texts)))


def rich(writer):
    writer.meter().output = 7
    writer.start_step("plan")
    yield writer.reasoning("Hm")
    call = writer.call("research", "c1", "agent")
    yield call.write('{"q": 1}')
    call.running({"page": 1})
    child = writer.subagent("research", "1", call)
    child.set_state({"n": 1})
    yield child.text("Found ")
    child.complete()
    writer.answer(call, "ok")
    writer.custom("progress", 1, "p")
    yield writer.text("Héllo")
    writer.source("https://example.com", "A page")
    yield from map(writer.ui, SURFACE)
    writer.set_state({"done": True})


EVENTS = log(rich)
RICH = native.frames(EVENTS)


def shape(events):
    return [(ev.type_of(event), event.namespace) for event in events]


@pytest.mark.parametrize("body", [RICH, ev.encode_lines(EVENTS)], ids=["events route", "export"])
def test_a_run_is_written_again(body, tmp_path):
    (tmp_path / "run").write_bytes(body)
    summary = json.loads(command("convert", "--to", "summary", tmp_path / "run").stdout)
    assert summary == summarise(fold(EVENTS)) | {"file": summary["file"]}


def test_the_events_are_the_same():
    assert shape(events_of("runwire", RICH)) == shape(EVENTS)
    assert registry.detect(RICH).name == "runwire"


@pytest.mark.parametrize("dialect", [*registry.MODEL_APIS, "ag-ui", "vercel-ui", "a2ui"])
def test_whatever_a_backend_said_survives_a_second_server(dialect):
    for body in recordings(dialect):
        if dialect != "a2ui" or b"createSurface" in body:
            events = events_of(dialect, body)
            assert summarise(fold(events_of("runwire", native.frames(events)))) == summarise(fold(events))


def test_only_the_first_run_of_a_thread_is_converted(tmp_path):
    (tmp_path / "thread").write_bytes(
        answer("first") + answer("second").replace(b"far", b"next").replace(b"id: ", b": ")
    )
    done = command("convert", "--from", "runwire", "--to", "summary", tmp_path / "thread")
    assert json.loads(done.stdout)["text"] == "first"
    assert "first of 2 runs" in done.stderr


def test_a_filtered_stream():
    chosen = Selector.parse("messages", None, None).select(EVENTS)
    body = b"".join(b"data: %b\n" % ev.encode_lines([event]) for event in chosen)
    assert summary_of("runwire", body)["text"] == "Found Héllo"


def test_what_a_newer_server_adds_is_ignored():
    start, rest = answer("Hi").split(b"\n\n", 1)
    new = sse({"type": "novelty", "runId": "far", "channel": "x", "status": {}})
    body = start + b"\n\n" + new + rest.replace(b'"type"', b'"new":1,"type"')
    assert summary_of("runwire", body)["text"] == "Hi"


def test_a_delta_with_no_start_fails():
    body = sse({"type": "block.delta", "runId": "far", "channel": "messages", "blockId": "b", "delta": "?"})
    assert events_of("runwire", body)[-1].error.code == "upstream_malformed"
