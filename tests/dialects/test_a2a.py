import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runwire.backends.remote import Remote
from runwire.dialects import registry
from runwire.model.events import encode_lines, public
from runwire.model.reducer import fold
from tests.support.gateway import said
from tests.support.streams import events_of, sse, summary_of, view_of

IDS = {"taskId": "0b0f6a52-6c1e-4d0a-9d55-0a3f1c9b7e11", "contextId": "7d1c2f90-3b7a-4c55-8a21-5e6f7a8b9c0d"}
SURFACE = [
    {
        "version": "v0.9",
        "createSurface": {
            "surfaceId": "s",
            "catalogId": "https://a2ui.org/specification/v0_9/catalogs/basic/catalog.json",
        },
    },
    {
        "version": "v0.9",
        "updateComponents": {"surfaceId": "s", "components": [{"id": "root", "component": "Text", "text": "Hi"}]},
    },
]


def rpc(*results):
    return sse(*({"result": result, "id": "stream", "jsonrpc": "2.0"} for result in results))


def parts(*items):
    return [{"text": item} if isinstance(item, str) else item for item in items]


def state(name, *said):
    message = {"message": {"messageId": f"{name}{said}", "role": "ROLE_AGENT", "parts": parts(*said)}} if said else {}
    return {"state": f"TASK_STATE_{name}"} | message


def task(name="SUBMITTED", **artifacts):
    listed = [{"artifactId": id, "parts": parts(*items)} for id, items in artifacts.items()]
    return {"task": {"id": IDS["taskId"], "contextId": IDS["contextId"], "status": state(name), "artifacts": listed}}


def status(name, *said):
    return {"statusUpdate": IDS | {"status": state(name, *said)}}


def put(id, *items, **flags):
    return {"artifactUpdate": IDS | {"artifact": {"artifactId": id, "parts": parts(*items)}} | flags}


def add(id, *items):
    return put(id, *items, append=True)


def answer(*texts):
    chunks = [put("answer", text, append=n > 0) for n, text in enumerate(texts)]
    return rpc(task(), *chunks, status("COMPLETED"))


DONE = status("COMPLETED")
RICH = rpc(
    task(),
    status("WORKING", "Looking"),
    put("a", "Héllo "),
    add("a", "wörld"),
    put("b", {"url": "https://example.com/a.png", "mediaType": "image/png"}, {"data": {"n": 1}}, lastChunk=True),
    put("c", *({"data": message} for message in SURFACE)),
    status("COMPLETED", "Héllo wörld"),
)


def test_a_rich_task():
    view = view_of("a2a", RICH)
    kinds = [[block.kind for block in message.blocks] for message in view.messages]
    assert kinds == [["status", "ui", "ui"], ["text"], ["image", "data"]]
    assert view.runs[-1].status == "complete"
    assert registry.detect(RICH).name == "a2a"


@pytest.mark.parametrize(
    ("events", "text"),
    [
        ([add("a", "no "), add("a", "start"), DONE], "no start"),
        ([put("a", "a"), put("a", "ab"), put("a", "a", "bc"), DONE], "abc"),
        ([put("a", "draft", lastChunk=True), put("b", "kept "), put("a", "final"), DONE], "kept final"),
        ([put("a", "x"), put("b", "1"), add("a", "y"), add("b", "2"), DONE], "xy12"),
        ([put("a", "x"), add("a", "y"), put("b", "xy\n"), DONE], "xy"),
        ([put("a", "x"), add("a", "y"), put("b", "xy"), add("b", "z"), DONE], "xyxyz"),
        ([put("a", "ha"), put("b", "ha"), put("c", "!"), put("d", "haha!"), DONE], "haha!"),
        ([put("a", "x"), status("COMPLETED", "x")], "x"),
        ([put("a", "x"), status("COMPLETED", " Done")], "x Done"),
        ([put("a", "x"), add("a", "y"), task("COMPLETED", a=["x", "yz"], b=["!"])], "xyz!"),
        ([*(put(str(n), f"{n} ") for n in range(40)), add("0", "."), DONE], " ".join(map(str, range(40))) + " ."),
        ([{"somethingNew": {}}, put("a", "x"), DONE], "x"),
    ],
)
def test_artifacts_append_replace_and_repeat(events, text):
    summary = summary_of("a2a", rpc(task(), *events))
    assert (summary["text"], summary["finish"]) == (text, "stop")


def test_only_what_a_whole_artifact_adds_is_logged():
    events = events_of("a2a", rpc(task(), *(put("a", "x" * n) for n in range(1, 50)), DONE))
    assert sum(len(getattr(event, "delta", "")) for event in events) == 49


def test_replaced_data_leaves_the_view():
    view = view_of("a2a", rpc(task(), put("p", {"data": {"done": 1}}), put("p", {"data": {"done": 2}}), DONE))
    assert [block.data for message in view.messages for block in message.blocks] == [{"done": 2}]


def test_version_0_3():
    file = {"kind": "file", "file": {"bytes": "AAEC", "mimeType": "application/pdf", "name": "a.pdf"}}
    question = {"kind": "message", "role": "agent", "messageId": "m", "parts": [{"kind": "text", "text": "Where?"}]}
    body = rpc(
        {"kind": "artifact-update", **IDS, "artifact": {"artifactId": "a", "parts": [file]}},
        {"kind": "status-update", **IDS, "status": {"state": "input-required", "message": question}, "final": True},
    )
    view = view_of("a2a", body)
    assert view.messages[0].blocks[0].url == "data:application/pdf;base64,AAEC"
    assert (view.interrupts[0].message, view.runs[-1].status) == ("Where?", "interrupted")


def test_an_answer_that_is_only_in_the_history():
    done = task("COMPLETED")
    done["task"]["history"] = [state("X", "Hello")["message"]]
    assert summary_of("a2a", json.dumps(done, indent=1).encode())["text"] == "Hello"


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (rpc(task(), put("a", "x")), "upstream_truncated"),
        (rpc(task(), status("FAILED", "secret")), "upstream_error"),
        (b'{"jsonrpc": "2.0", "id": 1, "error": {"code": -32601, "message": "secret"}}', "upstream_rejected"),
        (rpc(task(), {"artifactUpdate": {"artifact": 7}}), "upstream_malformed"),
        (b"<html>secret</html>", "upstream_not_a_stream"),
    ],
)
def test_failures(body, code):
    events = events_of("a2a", body)
    assert events[-1].error.code == code
    assert b"secret" not in encode_lines([public(event) for event in events])


async def test_a_chunk_that_a_subscription_repeats_does_not_stay(host, upstream):
    stored = json.dumps({"jsonrpc": "2.0", "id": "get", "result": task("COMPLETED", a=["1", "2", "3"])["task"]})
    subscription = rpc(task("WORKING", a=["1", "2"]), add("a", "2"), add("a", "3"), DONE)
    upstream.answer(rpc(task(), put("a", "1")), subscription, stored.encode())
    client = await host(Remote(dialect="a2a", url=upstream.url))
    assert (await client.run())[-1]["status"] == "complete"
    assert said(await client.view())[1:] == [("assistant", "123")]


texts = st.lists(st.sampled_from(["", "a", "b", "ab", {"data": {"n": 1}}, {"data": {"n": 2}}]), max_size=3)


@settings(max_examples=300)
@given(st.lists(st.tuples(st.booleans(), st.booleans(), texts), max_size=8))
def test_the_view_has_an_artifact_as_the_server_would_store_it(updates):
    stored, events = [], []
    for append, last, items in updates:
        stored = stored + items if append else items
        events.append(put("a", *items, append=append, lastChunk=last))
    for ending in (DONE, task("COMPLETED", a=stored)):
        view = fold(events_of("a2a", rpc(task(), *events, ending)))
        assert "".join(message.text for message in view.messages) == "".join(i for i in stored if isinstance(i, str))
        data = [block.data["n"] for message in view.messages for block in message.blocks if block.data]
        assert sorted(data) == sorted(item["data"]["n"] for item in stored if isinstance(item, dict))
