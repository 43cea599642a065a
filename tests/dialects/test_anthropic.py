import base64
import json
import re

import pytest

from runwire.dialects import registry
from runwire.model import events as ev
from runwire.model.errors import RunFailure
from runwire.model.request import File, Image, Input, Text, Tool
from tests.support.conversation import Conversation
from tests.support.streams import chunk, events_of, fragment, sse, summary_of, view_of

NAME = "anthropic"


def event(type, **fields):
    return type, {"type": type, **fields}


def start(index, type, **fields):
    return event("content_block_start", index=index, content_block={"type": type, **fields})


def delta(index, type, **fields):
    return event("content_block_delta", index=index, delta={"type": type, **fields})


def stop(index, **fields):
    return event("content_block_stop", index=index, **fields)


def block(index, type, **fields):
    return [start(index, type, **fields), stop(index)]


def text(index, *texts, citation=None):
    cited = [delta(index, "citations_delta", citation=citation)] if citation else []
    return [start(index, "text", text=""), *cited, *(delta(index, "text_delta", text=t) for t in texts), stop(index)]


def thinking(index, *thoughts, signature="SECRET-signature"):
    deltas = [delta(index, "thinking_delta", thinking=thought) for thought in thoughts]
    signed = delta(index, "signature_delta", signature=signature)
    return [start(index, "thinking", thinking="", signature=""), *deltas, signed, stop(index)]


def call(index, id, name, *pieces, type="tool_use", **fields):
    deltas = [delta(index, "input_json_delta", partial_json=piece) for piece in pieces]
    return [start(index, type, **{"id": id, "name": name, "input": {}} | fields), *deltas, stop(index)]


def opening(**fields):
    return event("message_start", message={"content": [], "usage": {"input_tokens": 10, "output_tokens": 1}} | fields)


def ending(reason="end_turn", usage=None, **fields):
    return event("message_delta", delta={"stop_reason": reason, **fields}, usage=usage or {"output_tokens": 7})


def response(*records, reason="end_turn", **fields):
    return sse(opening(), *records, ending(reason, **fields), event("message_stop"))


def answer(*texts):
    return response(*text(0, *texts))


PAGE = {"type": "web_search_result", "url": "https://example.com/tides", "title": "Tides"}
FOUND = {"tool_use_id": "srvtoolu_1", "content": [PAGE | {"encrypted_content": "SECRET-page"}]}
CITATION = PAGE | {"type": "web_search_result_location", "cited_text": "At six.", "encrypted_index": "SECRET-index"}
RICH = response(
    *thinking(0, "Look it ", "up."),
    *block(1, "redacted_thinking", data="SECRET-thoughts"),
    *call(2, "srvtoolu_1", "web_search", '{"query":', '"tides"}', type="server_tool_use"),
    *block(3, "web_search_tool_result", **FOUND),
    *text(4, "Marée ", "haute 🌊 "),
    *text(5, "at six", citation=CITATION),
    *text(6, "."),
    *call(7, "toolu_a", "book", '{"boat"', ':"小舟"}'),
    *call(8, "toolu_b", "remind", '{"at"', ":5}"),
    reason="tool_use",
    usage={"input_tokens": 12, "cache_read_input_tokens": 8, "output_tokens": 30},
)


def check_request(body):
    """The rules by which the API refuses a request."""
    messages = body["messages"]
    assert body["max_tokens"] > 0
    assert messages
    assert [m["role"] for m in messages] == [("user", "assistant")[at % 2] for at in range(len(messages))]
    ids, awaited, hosted = set(), [], set()
    for message in messages:
        blocks = message["content"]
        kinds = [part["type"] for part in blocks]
        assert blocks
        assert all(part["text"].strip() for part in blocks if part["type"] == "text")
        if message["role"] == "user":
            assert [part.get("tool_use_id") for part in blocks[: len(awaited)]] == awaited
            assert set(kinds[len(awaited) :]) <= {"text", "image", "document"}
            assert all(part["content"] for part in blocks if part.get("is_error"))
            assert not hosted or set(kinds) == {"tool_result"}
            awaited = []
            continue
        assert kinds[-1] not in ("thinking", "redacted_thinking")
        assert not {"image", "document", "tool_result"} & set(kinds)
        for part in blocks:
            assert part["type"] != "thinking" or part["signature"]
            assert part["type"] != "redacted_thinking" or part["data"]
            assert part.get("caller", {}).get("tool_id") in {None, *ids}
            if part["type"].endswith("tool_use"):
                assert re.fullmatch(r"[\w-]+", part["id"], re.ASCII)
                assert re.fullmatch(r"[\w-]+", part["name"], re.ASCII)
                assert part["id"] not in ids
                assert isinstance(part["input"], dict)
                ids.add(part["id"])
                (awaited.append if part["type"] == "tool_use" else hosted.add)(part["id"])
            elif part["type"].endswith("tool_result"):
                hosted.remove(part["tool_use_id"])
    assert not awaited
    assert messages[-1]["role"] == "user" or messages[-1]["content"][-1]["type"] != "text"


def after(body, **options):
    return Conversation().say("Hi").reply(NAME, body, **options)


def request_of(talk, **fields):
    body = talk.request(NAME, **fields).body
    check_request(body)
    return body


def sent(talk, at=1):
    return request_of(talk)["messages"][at]["content"]


def kinds(blocks):
    return [part["type"] for part in blocks]


def test_a_rich_response():
    assert summary_of(NAME, RICH) == {
        "text": "Marée haute 🌊 at six.",
        "reasoning": "Look it up.",
        "tool_calls": [
            {"id": "toolu_a", "name": "book", "arguments": {"boat": "小舟"}},
            {"id": "toolu_b", "name": "remind", "arguments": {"at": 5}},
        ],
        "server_tool_calls": [{"id": "srvtoolu_1", "name": "web_search", "arguments": {"query": "tides"}}],
        "usage": {"input": 20, "output": 30},
        "finish": "tool_calls",
        "error": False,
    }


def test_readers_get_one_text_its_source_and_a_result_without_secrets():
    view = view_of(NAME, RICH)
    blocks = view.messages[0].blocks
    assert [part.text for part in blocks if part.kind == "text"] == ["Marée haute 🌊 at six."]
    assert [(b.url, b.title, b.quote) for b in blocks if b.kind == "source"] == [(PAGE["url"], "Tides", "At six.")]
    assert (view.tool_calls[0].status, view.tool_calls[0].result) == ("success", [PAGE])
    assert b"SECRET" not in ev.encode_lines([ev.public(item) for item in events_of(NAME, RICH)])


def test_it_is_detected():
    assert registry.detect(RICH).name == NAME
    assert not registry.load(NAME).recognises(b"", {"type": "error", "errorText": "no"})
    assert not registry.load(NAME).recognises(b"", {"type": []})


@pytest.mark.parametrize(
    ("reason", "finish"),
    [
        ("stop_sequence", "stop"),
        ("max_tokens", "length"),
        ("model_context_window_exceeded", "length"),
        ("refusal", "content_filter"),
        ("pause_turn", "other"),
        ("brand_new", "other"),
    ],
)
def test_finish_reasons(reason, finish):
    last = events_of(NAME, response(*text(0, "Hi"), reason=reason))[-1]
    assert (last.finish, last.private["finish"]) == (finish, reason)


@pytest.mark.parametrize(
    ("tail", "finish"),
    [
        ([ending()], "stop"),
        ([event("message_stop")], "stop"),
        ([ending(), "[DONE]", "junk"], "stop"),
        ([], "error"),
        (["[DONE]"], "error"),
        ([ending("")], "error"),
    ],
)
def test_a_reason_or_the_terminal_marker_is_needed(tail, finish):
    summary = summary_of(NAME, sse(opening(), *text(0, "Hi"), *tail))
    assert (summary["text"], summary["finish"]) == ("Hi", finish)


@pytest.mark.parametrize("named", [True, False])
def test_an_error_keeps_the_text_and_the_usage(named):
    error = event("error", error={"type": "overloaded_error"})
    view = view_of(NAME, sse(opening(), *text(0, "Hi"), error if named else error[1], event("message_stop")))
    assert (view.runs[0].error.code, view.runs[0].usage) == ("upstream_overloaded", ev.Usage(10, 1))
    assert view.messages[0].blocks[0].text == "Hi"


def test_usage_is_the_latest_of_each_share():
    first = {"input_tokens": 3, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 100}
    last = {"input_tokens": 5, "cache_read_input_tokens": None, "output_tokens": 9}
    body = sse(opening(usage=first), ending(usage=last | {"output_tokens_details": {"thinking_tokens": 4}}))
    assert view_of(NAME, body).runs[0].usage == ev.Usage(input=125, output=9, cached=100, reasoning=4)
    assert view_of(NAME, sse(opening(usage=None), ending())).runs[0].usage == ev.Usage(output=7)


def test_unknown_events_nulls_and_missing_openers():
    body = response(
        ("ping", "not JSON"),
        event("novelty", delta="of another shape", index=[]),
        *thinking(0, "Hm")[1:],
        delta(1, "novel_delta", novelty=1),
        delta(1, "text_delta", text=None),
        ("content_block_delta", {"delta": {"text": "\ud83c"}}),
        delta(1, "text_delta", text="\udf0a"),
        delta(2, "input_json_delta", partial_json="{}"),
        stop(9),
    )
    assert sent(after(body).say("On")) == [
        {"type": "thinking", "thinking": "Hm", "signature": "SECRET-signature"},
        {"type": "text", "text": "🌊"},
    ]


def test_a_known_event_of_the_wrong_shape_fails_the_run():
    assert view_of(NAME, response(delta(0, "text_delta", text=5))).runs[0].error.code == "upstream_malformed"


@pytest.mark.parametrize(
    ("records", "arguments"),
    [
        (call(0, "a", "f", ""), {}),
        (call(0, "a", "f", input={"n": 1}), {"n": 1}),
        (call(0, "a", "f", '{"n":2}', input={"n": 1}), {"n": 2}),
        (call(0, "a", "f", '{"n":3}', input=None)[:-1], {"n": 3}),
    ],
)
def test_forms_of_arguments(records, arguments):
    (made,) = view_of(NAME, response(*records, reason="tool_use")).tool_calls
    assert (made.status, made.arguments) == ("ready", arguments)


def test_interleaved_calls_and_a_reused_index():
    one, two = call(0, "a", "f", '{"n"', ":1}"), call(1, "b", "g", '{"n"', ":2}")
    mixed = [record for pair in zip(one, two, strict=True) for record in pair]
    summary = summary_of(NAME, response(*mixed, *call(0, "c", "h", '{"n":3}')))
    assert [(made["id"], made["arguments"]["n"]) for made in summary["tool_calls"]] == [("a", 1), ("b", 2), ("c", 3)]
    assert summary["finish"] == "tool_calls"


def test_a_whole_message_in_its_first_event():
    content = [{"type": "text", "text": "Hi"}, {"type": "tool_use", "id": "a", "name": "f", "input": {"n": 1}}]
    summary = summary_of(NAME, sse(opening(content=content, stop_reason="tool_use"), event("message_stop")))
    assert (summary["text"], summary["finish"]) == ("Hi", "tool_calls")
    assert summary["tool_calls"] == [{"id": "a", "name": "f", "arguments": {"n": 1}}]


@pytest.mark.parametrize(
    ("records", "reason"),
    [
        (call(1, "a", "f", '{"n":'), "max_tokens"),
        (call(1, "a", "f"), "max_tokens"),
        (call(1, "a", "f", '{"n":1}')[:-1], "max_tokens"),
        ([*call(1, "a", "f", "{}")[:-1], stop(1, incomplete=True)], "end_turn"),
    ],
)
def test_a_cut_call_fails_and_is_not_sent_back(records, reason):
    talk = after(response(*text(0, "Hi"), *records, reason=reason))
    assert [(made.status, made.arguments) for made in talk.view.tool_calls] == [("failure", None)]
    assert kinds(sent(talk.say("On"))) == ["text"]


@pytest.mark.parametrize("reason", ["refusal", "schema_enforcement_failed"])
def test_the_calls_of_a_withdrawn_response_are_not_run(reason):
    assert view_of(NAME, response(*call(0, "a", "f", "{}"), reason=reason)).tool_calls[0].status == "cancelled"


@pytest.mark.parametrize(
    ("result", "status", "shown"),
    [
        ({"content": {"type": "x_error", "error_code": "busy"}}, "failure", {"type": "x_error", "error_code": "busy"}),
        ({"content": "No.", "is_error": True}, "failure", "No."),
        ({"content": [{"type": "text", "text": "Yes."}]}, "success", [{"type": "text", "text": "Yes."}]),
        ({"content": {"encrypted_stdout": "SECRET", "return_code": 0}}, "success", {"return_code": 0}),
        ({"content": {"source": {"type": "base64", "data": "UERG"}}}, "success", {"source": {"type": "base64"}}),
    ],
)
def test_results_of_the_providers_tools_are_shown_in_part_and_go_back_whole(result, status, shown):
    used = call(0, "m", "ask", "{}", type="mcp_tool_use", server_name="wiki")
    talk = after(response(*used, *block(1, "mcp_tool_result", tool_use_id="m", **result)))
    assert [(made.status, made.result) for made in talk.view.tool_calls] == [(status, shown)]
    assert sent(talk.say("On")) == [
        {"type": "mcp_tool_use", "id": "m", "name": "ask", "input": {}, "server_name": "wiki"},
        {"type": "mcp_tool_result", "tool_use_id": "m", **result},
    ]


def test_a_turn_goes_back_as_it_came():
    talk = after(RICH).answer_calls({"ok": True})
    assert sent(talk) == [
        {"type": "thinking", "thinking": "Look it up.", "signature": "SECRET-signature"},
        {"type": "redacted_thinking", "data": "SECRET-thoughts"},
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "tides"}},
        {"type": "web_search_tool_result", **FOUND},
        {"type": "text", "text": "Marée haute 🌊 "},
        {"type": "text", "text": "at six", "citations": [CITATION]},
        {"type": "text", "text": "."},
        {"type": "tool_use", "id": "toolu_a", "name": "book", "input": {"boat": "小舟"}},
        {"type": "tool_use", "id": "toolu_b", "name": "remind", "input": {"at": 5}},
    ]
    assert sent(talk, 2) == [
        {"type": "tool_result", "tool_use_id": id, "content": '{"ok":true}'} for id in ("toolu_a", "toolu_b")
    ]


@pytest.mark.parametrize("stopped", [True, False])
def test_the_request_is_valid_wherever_the_stream_ended(stopped):
    for cut in re.finditer(b"\n\n", RICH):
        request_of(after(RICH[: cut.end()], stop=stopped).say("On"))


def test_thinking_goes_back_only_if_signed_and_finished():
    cut = [*thinking(1, "Cut")[:-1], stop(1, incomplete=True)]
    body = response(*thinking(0, "Unsigned", signature=""), *cut, *thinking(2), *text(3, "Hi"))
    assert sent(after(body).say("On")) == [
        {"type": "thinking", "thinking": "", "signature": "SECRET-signature"},
        {"type": "text", "text": "Hi"},
    ]


def test_blank_text_is_never_a_block():
    cited = [*text(2, "One", citation=CITATION), *text(3, "\n\n"), *text(4, "Two", citation=CITATION)]
    talk = after(response(*text(0, " "), *thinking(1, "Hm"), *cited)).say("On")
    assert [part.get("text") for part in sent(talk)] == [None, "One\n\n", "Two"]
    assert kinds(sent(after(answer("\n")).say("On"), 0)) == ["text", "text"]


def test_a_compaction_is_private_and_goes_back():
    summary = delta(0, "compaction_delta", content="SECRET so far", encrypted_content="SECRET")
    talk = after(response(start(0, "compaction", content=None), summary, stop(0), *text(1, "Hi")))
    assert b"SECRET" not in ev.encode_lines([ev.public(item) for item in talk.events])
    assert sent(talk.say("On"))[0] == {"type": "compaction", "content": "SECRET so far", "encrypted_content": "SECRET"}


def test_of_a_model_that_declined_only_the_text_goes_back():
    declined = [*thinking(0, "Hm"), *text(1, "Well"), *call(2, "a", "f", "{}")]
    talk = after(response(*declined, *block(3, "fallback", to={"model": "n"}), *call(4, "b", "f", "{}")))
    assert [made.status for made in talk.view.tool_calls] == ["cancelled", "ready"]
    assert kinds(sent(talk.answer_calls())) == ["text", "fallback", "tool_use"]


CALLER = {"type": "code_execution_20260120", "tool_id": "srvtoolu_1"}
CODE = call(0, "srvtoolu_1", "code_execution", '{"code":"roll()"}', type="server_tool_use")
PROGRAM = response(*CODE, *call(1, "a", "roll", caller=CALLER), reason="tool_use", container={"id": "box"})
RAN = {"tool_use_id": "srvtoolu_1", "content": {"type": "code_execution_result", "stdout": "Rolled four"}}


def test_code_that_calls_a_client_tool_gets_its_result_in_a_later_response():
    talk = after(PROGRAM).answer_calls("4")
    assert request_of(talk)["container"] == "box"
    assert sent(talk)[1]["caller"] == CALLER
    talk.reply(NAME, response(*block(0, "code_execution_tool_result", **RAN), *text(1, "Four."))).say("On")
    assert talk.view.tool_calls[0].result == RAN["content"]
    assert ev.encode_lines(talk.events).count(b"Rolled four") == 1
    assert sent(talk, 3)[0] == {"type": "code_execution_tool_result", **RAN}
    assert "container" not in request_of(talk)


def test_code_that_can_no_longer_finish_is_left_out():
    assert sent(after(PROGRAM).say("Never mind")) == [{"type": "tool_use", "id": "a", "name": "roll", "input": {}}]
    elsewhere = sse(fragment(0, "b", "roll", "{}"), chunk("tool_calls"))
    assert kinds(sent(after(PROGRAM).answer_calls().reply("openai-chat", elsewhere).answer_calls())) == ["tool_use"]


def test_a_paused_turn_is_sent_as_it_is():
    talk = after(response(*CODE, reason="pause_turn")).start()
    assert kinds(sent(talk, -1)) == ["server_tool_use"]


def test_another_providers_turn_keeps_only_text_and_client_calls():
    body = request_of(after(RICH, origin="elsewhere").answer_calls())
    assert kinds(body["messages"][1]["content"]) == ["text", "tool_use", "tool_use"]
    assert "SECRET" not in json.dumps(body)
    odd = sse(fragment(0, "fs.read:0", "fs.read", "{}"), chunk("tool_calls"))
    assert sent(Conversation().say("Hi").reply("openai-chat", odd).answer_calls())[0]["name"] == "fs_read"


def test_ids_that_a_server_reuses_are_told_apart():
    body = request_of(after(RICH).answer_calls().reply(NAME, RICH).answer_calls())
    assert kinds(body["messages"][3]["content"]) == kinds(body["messages"][1]["content"])


def test_results_come_first_and_an_error_is_never_empty():
    assert kinds(sent(after(RICH).say("Never mind"), 2)) == ["tool_result", "tool_result", "text"]
    failed = sent(after(RICH).answer_calls("", "failure"), 2)[0]
    assert (failed["is_error"], failed["content"]) == (True, "The call failed.")
    assert "content" not in sent(after(RICH).answer_calls(" "), 2)[0]


def test_the_history_begins_and_ends_with_the_user():
    body = request_of(Conversation().start(Input("assistant", [Text("Welcome. ")])))
    assert [message["content"][0]["text"] for message in body["messages"]] == ["Begin.", "Welcome. ", "Continue."]


def test_the_request():
    talk = Conversation().say("Hi")
    request = talk.request(NAME, instructions="Be brief.", tools=[Tool("f", "Does.")], params={"temperature": 0})
    assert (request.path, request.headers) == ("/v1/messages", {"anthropic-version": "2023-06-01"})
    assert request.body == {
        "model": "m",
        "system": "Be brief.",
        "messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}],
        "tools": [{"name": "f", "description": "Does.", "input_schema": {"type": "object", "properties": {}}}],
        "temperature": 0,
        "max_tokens": 16384,
        "stream": True,
    }
    assert request_of(talk, params={"max_tokens": 5})["max_tokens"] == 5
    assert registry.load(NAME).authorise("k") == {"x-api-key": "k"}


def test_images_and_files():
    notes = File("data:text/markdown;base64," + base64.b64encode("Été".encode()).decode(), name="notes.md")
    parts = [Image("data:image/png;base64,UE5H"), Image("https://example.com/a"), File("https://example.com/a.pdf")]
    assert sent(Conversation().say(*parts, notes), 0) == [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "UE5H"}},
        {"type": "image", "source": {"type": "url", "url": "https://example.com/a"}},
        {"type": "document", "source": {"type": "url", "url": "https://example.com/a.pdf"}},
        {
            "type": "document",
            "source": {"type": "text", "media_type": "text/plain", "data": "Été"},
            "title": "notes.md",
        },
    ]


@pytest.mark.parametrize(
    "url",
    [
        "data:audio/wav;base64,AAAA",
        "data:image/tiff;base64,AAAA",
        "data:text/plain;base64,/w==",
        "https://example.com/a.csv",
        "s3://bucket/a.pdf",
    ],
)
def test_input_that_the_api_cannot_take(url):
    with pytest.raises(RunFailure) as caught:
        Conversation().say(File(url)).request(NAME)
    assert caught.value.code == "unsupported_input"
