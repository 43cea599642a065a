import pytest

from runwire.model.events import encode_lines, public
from runwire.model.reducer import fold
from runwire.model.request import Action
from tests.model.test_surfaces import HELLO, PEOPLE, component, components, create, message, put
from tests.support.conversation import Conversation
from tests.support.streams import events_of, ndjson, recordings, summary_of, view_of

RICH = ndjson(create(), components(HELLO), put("/name", "Zoë"), put("/list/0", 1), message("deleteSurface", "other"))


def answer(*texts):
    """The format has no text, so each is an update of the data."""
    return ndjson(create(), *(put("/text", text) for text in texts))


def test_a_body_that_ends_cleanly_is_complete():
    summary = summary_of("a2ui", RICH.rstrip())
    assert summary["finish"] == "stop"
    assert summary["surfaces"] == {"s": {"components": {"root": HELLO}, "data": {"name": "Zoë", "list": [1]}}}


@pytest.mark.parametrize("record", [[create(), put("/a", 1)], {"messages": [put("/a", 1)]}, put("/a", 1) | create()])
def test_a_record_may_hold_several_messages(record):
    assert summary_of("a2ui", ndjson(record))["surfaces"]["s"]["data"] == {"a": 1}


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (RICH[:-9], "upstream_truncated"),
        (RICH + ndjson({"error": {"message": "secret"}}), "upstream_error"),
        (RICH + ndjson(components(component("Text", size=1))), "invalid_surface"),
        (RICH + ndjson({"version": "v0.9", "moveSurface": {}}), "invalid_surface"),
        (ndjson({"hello": 1}), "upstream_not_a_stream"),
    ],
)
def test_failures(body, code):
    assert view_of("a2ui", body).runs[-1].error.code == code


def test_readers_get_the_new_version_and_the_summary_the_one_that_was_sent():
    events = events_of("a2ui", ndjson(*PEOPLE))
    assert b"dataBinding" not in encode_lines([public(event) for event in events])
    surface = summary_of("a2ui", ndjson(*PEOPLE))["surfaces"]["s"]
    assert list(surface["components"].values()) == PEOPLE[0]["surfaceUpdate"]["components"]
    assert surface["data"] == {"people": {"ann": {"name": "Ann"}, "bob": {"name": "Bob"}}}


def test_the_request_has_the_text_or_the_action():
    thread = Conversation().say("A table, please")
    assert thread.request("a2ui", instructions="Be brief.").body == {
        "threadId": "thread",
        "runId": "run1",
        "messages": [{"role": "user", "content": "A table, please"}],
        "text": "A table, please",
        "instructions": "Be brief.",
    }
    body = thread.reply("a2ui", RICH).say(Action("book", "s", "root")).request("a2ui").body
    assert "text" not in body
    assert body["action"] == {"name": "book", "surfaceId": "s", "sourceComponentId": "root", "context": {}}


def test_every_recording_gives_surfaces_with_a_root():
    for body in recordings("a2ui"):
        view = fold(events_of("a2ui", body))
        assert view.runs[-1].status == "complete"
        assert all("root" in surface.components for surface in view.surfaces.values())
