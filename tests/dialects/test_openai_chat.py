import json

import pytest

from runwire.model.request import Context, File, Image, Tool
from tests.support.conversation import Conversation
from tests.support.streams import chat_answer, chunk, events_of, fragment, sse, summary_of, view_of

DIALECT = "openai-chat"
answer = chat_answer
RICH = sse(
    chunk(reasoning="Two ", reasoning_details=[{"type": "reasoning.text", "index": 0, "text": "Two "}]),
    chunk(reasoning="ports.", reasoning_details=[{"type": "reasoning.text", "index": 0, "text": "ports."}]),
    chunk(reasoning_details=[{"type": "reasoning.text", "index": 0, "signature": "c2lnbmVk"}]),
    chunk(executed_tools=[{"index": 0, "type": "search", "arguments": '{"q":"tides"}'}]),
    chunk(executed_tools=[{"index": 0, "type": "search", "arguments": '{"q":"tides"}', "output": "a table"}]),
    chunk(content="Checking 港 "),
    chunk(content="now.", annotations=[{"url_citation": {"url": "https://example.com/tides", "title": "Tides"}}]),
    fragment(0, "call_a", "tide", '{"port":'),
    fragment(1, "call_b", "tide", '{"port":'),
    fragment(0, arguments='"north"}'),
    fragment(1, arguments='"south"}'),
    chunk("tool_calls"),
    {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 4}},
    "[DONE]",
)


def check_request(body):
    messages = [message for message in body["messages"] if message["role"] != "system"]
    waiting, previous = [], None
    for message in messages:
        if message["role"] == "tool":
            assert message["tool_call_id"] == waiting.pop(0)
        else:
            assert not waiting
            assert message["role"] != previous
            assert message["content"] or message["tool_calls"]
            waiting = [call["id"] for call in message.get("tool_calls", [])]
            assert len(set(waiting)) == len(waiting)
            assert all(0 < len(id) <= 40 for id in waiting)
            assert all(isinstance(json.loads(c["function"]["arguments"]), dict) for c in message.get("tool_calls", []))
        previous = message["role"]
    assert not waiting
    assert previous in ("user", "tool")


def read(*records, **options):
    return summary_of(DIALECT, sse(*records), **options)


def calls(*fragments):
    return [(call["name"], call["arguments"]) for call in read(*fragments, chunk("tool_calls"))["tool_calls"]]


def error_of(body):
    return events_of(DIALECT, body)[-1].error.code


def test_a_rich_response():
    assert summary_of(DIALECT, RICH) == {
        "text": "Checking 港 now.",
        "reasoning": "Two ports.",
        "tool_calls": [
            {"id": "call_a", "name": "tide", "arguments": {"port": "north"}},
            {"id": "call_b", "name": "tide", "arguments": {"port": "south"}},
        ],
        "server_tool_calls": [{"id": "run~3", "name": "search", "arguments": {"q": "tides"}}],
        "usage": {"input": 9, "output": 4},
        "finish": "tool_calls",
        "error": False,
    }


A, B = '{"n":1}', '{"n":2}'
TWO = [("f", {"n": 1}), ("f", {"n": 2})]
ONE = TWO[:1]


@pytest.mark.parametrize(
    ("fragments", "expected"),
    [
        pytest.param([(0, "a", "f", A), (0, "b", "f", B)], TWO, id="index reused"),
        pytest.param([(None, "a", "f", A[:3]), (None, None, None, A[3:]), (None, "b", "f", B)], TWO, id="no index"),
        pytest.param([(0, None, "f", A), (0, None, "f", B)], TWO, id="no id, index reused"),
        pytest.param([(0, "a", "f", A), (1, "a", "f", B)], TWO, id="id reused"),
        pytest.param([(None, "a", "f", A), (None, "a", "f", B)], TWO, id="id reused, no index"),
        pytest.param([(1, "a", "f", A[:3]), (1, "a", "f", A[3:])], ONE, id="id and name repeated"),
        pytest.param([(0, "a", "f", A[:3]), (0, "", "", A[3:])], ONE, id="blank"),
        pytest.param([(0, "a", "f", A[:3]), (0, "other", None, A[3:])], ONE, id="id altered"),
        pytest.param([(0, "a", "f", A[:3]), (0, "other", "f", A[3:])], ONE, id="id altered, name repeated"),
        pytest.param([(0, "a", "f", A[:3]), (0, "a", "g", A[3:])], ONE, id="name altered"),
        pytest.param([(0, "a", "f", A[:3]), (0, None, "g", A[3:])], ONE, id="name altered, no id"),
        pytest.param([(0, "a", None, A[:3]), (0, None, "f", A[3:])], ONE, id="name late"),
        pytest.param([(0, "a", "f", A), (1, None, None, B[:3]), (1, "b", "f", B[3:])], TWO, id="second name late"),
        pytest.param([(0, "a", "f", A[:3]), (1, None, None, A[3:])], ONE, id="index drifts"),
        pytest.param([(0, "a", "f", A[:3]), (None, "a", "f", A[3:])], ONE, id="index dropped"),
        pytest.param([(0, "a", "f", ""), (0, "b", "f", ""), (0, "a", None, A), (0, "b", None, B)], TWO, id="by id"),
        pytest.param([(0, "a", "f", {"n": 1})], ONE, id="object"),
        pytest.param([(0, "a", "f", "")], [("f", {})], id="empty"),
        pytest.param([(0, "a", "f", "null")], [("f", {})], id="null"),
        pytest.param([(0, "a", "f", A), (0, "a", "f", A)], ONE, id="repeated whole at the end"),
    ],
)
def test_fragments_make_the_right_calls(fragments, expected):
    assert calls(*(fragment(*fields) for fields in fragments)) == expected


def test_an_id_that_comes_late_is_kept():
    [call] = view_of(
        DIALECT, sse(fragment(0, None, "f", A[:3]), fragment(0, "a", None, A[3:]), chunk("stop"))
    ).tool_calls
    assert (call.id, call.arguments) == ("a", {"n": 1})


@pytest.mark.parametrize(
    ("arguments", "finish"), [('{"n":', "tool_calls"), ("[1]", "stop"), ("", "length"), (A + "}", "stop")]
)
def test_cut_or_malformed_arguments_stay_raw_and_are_not_run_or_sent_back(arguments, finish):
    thread = Conversation().say("go").reply(DIALECT, sse(fragment(0, "a", "f", arguments), chunk(finish)))
    [call] = thread.view.tool_calls
    assert (call.status, call.arguments, call.arguments_text) == ("failure", None, arguments)
    assert thread.say("again").request(DIALECT).body["messages"] == [{"role": "user", "content": "go\n\nagain"}]


@pytest.mark.parametrize(
    "delta",
    [
        {"reasoning_content": "hm"},
        {"reasoning": "hm", "reasoning_content": "hm"},
        {"thinking": "hm"},
        {"reasoning_details": [{"type": "reasoning.summary", "summary": "hm"}]},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}]},
    ],
)
def test_reasoning_is_taken_once_from_any_field(delta):
    assert read(chunk("stop", **delta))["reasoning"] == "hm"


def test_one_chunk_can_carry_everything():
    delta = fragment(0, "a", "f", A)["choices"][0]["delta"]
    got = read(
        chunk("stop", reasoning="r", content="t", **delta) | {"usage": {"prompt_tokens": 1, "completion_tokens": 2}}
    )
    assert (got["reasoning"], got["text"], len(got["tool_calls"]), got["finish"]) == ("r", "t", 1, "tool_calls")
    assert got["usage"] == {"input": 1, "output": 2}


@pytest.mark.parametrize(
    ("content", "inside", "reasoning", "text"),
    [
        ("\n<think>a < b</think>\n\nYes <think>x</think>", False, "a < b", "Yes <think>x</think>"),
        ("No</think> tag", False, "", "No</think> tag"),
        ("<thin", False, "", "<thin"),
        ("<think>cut </thi", False, "cut </thi", ""),
        ("  indented", False, "", "  indented"),
        ("prefilled</think>Yes", True, "prefilled", "Yes"),
        ("<think>twice</think>Yes", True, "twice", "Yes"),
    ],
)
def test_think_tags_split_anywhere(content, inside, reasoning, text):
    for pieces in [list(content), *([content[:at], content[at:]] for at in range(len(content)))]:
        got = summary_of(DIALECT, answer(*pieces), starts_in_reasoning=inside)
        assert (got["reasoning"], got["text"]) == (reasoning, text)


def test_refusals_images_and_citations():
    cited = {"citations": ["https://example.com/a"]}
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}
    body = sse(
        chunk(content="a") | cited, chunk(content="b") | cited, chunk(images=[image]), chunk("stop", refusal="No.")
    )
    blocks = view_of(DIALECT, body).messages[0].blocks
    assert [(block.kind, block.text or block.url, block.refusal) for block in blocks] == [
        ("text", "ab", False),
        ("source", "https://example.com/a", False),
        ("image", "data:image/png;base64,AA==", False),
        ("text", "No.", True),
    ]


@pytest.mark.parametrize(
    ("theirs", "ours"), [("length", "length"), ("content_filter", "content_filter"), ("eos", "stop"), ("odd", "other")]
)
def test_finish_reasons_are_mapped_and_the_original_kept(theirs, ours):
    ending = events_of(DIALECT, sse(chunk(theirs, content="x")))[-1]
    assert (ending.finish, (ending.private or {}).get("finish", ours)) == (ours, theirs)


def test_length_is_not_overridden_by_pending_calls():
    assert read(fragment(0, "a", "f", A), chunk("length"))["finish"] == "length"


def test_a_finish_reason_or_the_marker_is_enough():
    assert not read(chunk(content="x"), "[DONE]")["error"]
    assert not summary_of(DIALECT, sse(chunk("stop", content="x")) + b'data: {"usage":{"pro')["error"]
    assert read(chunk("", content="x"))["error"]


@pytest.mark.parametrize(
    ("rest", "code"),
    [
        (b"", "upstream_truncated"),
        (b'data: {"choices":[{"del', "upstream_truncated"),
        (sse("{oops", "[DONE]"), "upstream_malformed"),
        (sse({"choices": 7}, "[DONE]"), "upstream_malformed"),
        (sse({"error": {"code": "rate_limit_exceeded"}}, "[DONE]"), "upstream_rate_limited"),
        (sse({"error": "gone"}, chunk("stop")), "upstream_error"),
        (sse({"object": "error", "message": "gone"}, "[DONE]"), "upstream_error"),
        (sse(("error", "overloaded"), "[DONE]"), "upstream_overloaded"),
        (b'error: {"message":"context size exceeded"}\n\ndata: [DONE]\n\n', "context_too_long"),
        (sse(chunk("error"), "[DONE]"), "upstream_error"),
        (b'{\n "error": {"status": "UNAVAILABLE"}\n}', "upstream_overloaded"),
    ],
)
def test_a_failure_keeps_the_partial_text(rest, code):
    body = sse(chunk(content="So far")) + rest
    assert (summary_of(DIALECT, body)["text"], error_of(body)) == ("So far", code)


@pytest.mark.parametrize(
    "body",
    [b"", b"<html>", b'{"choices":[{"message":{"content":"x"}}]}', sse("[DONE]"), sse({"type": "ping"}), sse("hi")],
)
def test_zero_events_is_not_an_empty_answer(body):
    assert error_of(body) == "upstream_not_a_stream"


def test_odd_chunks_are_tolerated():
    odd = [{}, {"choices": []}, {"choices": [{}]}, {"choices": None, "new": 1}, ("ping", "alive"), chunk(content=None)]
    other_choice = {"choices": [{"index": 1, "delta": {"content": "no"}, "finish_reason": "length"}]}
    got = read(*odd, chunk(content="yes", tool_calls=None), other_choice, chunk("stop"))
    assert (got["text"], got["finish"]) == ("yes", "stop")


def test_usage_is_a_running_total_that_survives_a_failure():
    first = chunk(content="a") | {"usage": {"prompt_tokens": 5, "completion_tokens": 1}}
    assert read(first, chunk(content="b") | {"usage": {"completion_tokens": 2}})["usage"] == {"input": 5, "output": 2}
    assert read(chunk("stop"), {"usage": {"prompt_tokens": 5}})["usage"] == {"input": 5, "output": None}


@pytest.mark.parametrize(("total", "output"), [(15, 10), (19, 14)])
def test_reasoning_tokens_are_added_only_where_they_were_left_out(total, output):
    usage = {"prompt_tokens": 5, "completion_tokens": 10, "total_tokens": total}
    assert read(chunk("stop") | {"usage": usage | {"completion_tokens_details": {"reasoning_tokens": 4}}})["usage"] == {
        "input": 5,
        "output": output,
    }


def test_the_next_request_has_what_the_provider_needs_back():
    thread = Conversation().say("tides?").reply(DIALECT, RICH).answer_calls({"height": 2})
    fields = {"instructions": "Be brief.", "context": [Context("Page", "harbours")], "tools": [Tool("tide")]}
    body = thread.request(DIALECT, params={"max_tokens": 5}, **fields).body
    system, _, assistant, *results = body["messages"]
    assert system == {"role": "system", "content": "Be brief.\n\nPage:\nharbours"}
    signed = {"type": "reasoning.text", "index": 0, "text": "Two ports.", "signature": "c2lnbmVk"}
    assert (assistant["content"], assistant["reasoning_details"]) == ("Checking 港 now.", [signed])
    assert [(m["tool_call_id"], m["content"]) for m in results] == [
        ("call_a", '{"height":2}'),
        ("call_b", '{"height":2}'),
    ]
    assert (body["max_tokens"], body["tools"][0]["function"]["parameters"]["type"]) == (5, "object")


def test_another_provider_gets_no_private_data_and_ids_that_it_accepts():
    thread = Conversation().say("tides?").reply(DIALECT, RICH).say("never mind")
    body = thread.request(DIALECT, origin="other", model="mistral-small").body
    check_request(body)
    assert "c2lnbmVk" not in json.dumps(body)
    assert [message["role"] for message in body["messages"]] == [
        "user",
        "assistant",
        "tool",
        "tool",
        "assistant",
        "user",
    ]
    assert all(len(call["id"]) == 9 and call["id"].isalnum() for call in body["messages"][1]["tool_calls"])


def test_reasoning_goes_back_on_turns_with_calls_only():
    called = sse(chunk(reasoning_content="why"), fragment(0, "a", "f", A), chunk("tool_calls"))
    thread = Conversation().say("1").reply(DIALECT, called).answer_calls()
    thread.reply(DIALECT, sse(chunk("stop", reasoning_content="so", content="done"))).say("2")
    assert [m.get("reasoning_content") for m in thread.request(DIALECT).body["messages"]] == [
        None,
        "why",
        None,
        None,
        None,
    ]


def test_an_id_reused_across_turns_is_ours_in_the_log_and_theirs_on_the_wire():
    called = sse(fragment(0, "call_0", "f", A), chunk("tool_calls"))
    thread = Conversation().say("1").reply(DIALECT, called).answer_calls("x").reply(DIALECT, called).answer_calls("y")
    assert len({call.id for call in thread.view.tool_calls}) == 2
    results = [
        (m["tool_call_id"], m["content"]) for m in thread.request(DIALECT).body["messages"] if m["role"] == "tool"
    ]
    assert results == [("call_0", "x"), ("call_0", "y")]


def test_media_in():
    pdf, wav = "data:application/pdf;base64,AA==", "data:audio/wav;base64,BB=="
    thread = Conversation().say("see", Image("https://example.com/a.png"), File(pdf, name="a.pdf"), File(wav))
    assert thread.request(DIALECT).body["messages"][0]["content"] == [
        {"type": "text", "text": "see"},
        {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}},
        {"type": "file", "file": {"filename": "a.pdf", "file_data": pdf}},
        {"type": "input_audio", "input_audio": {"data": "BB==", "format": "wav"}},
    ]


@pytest.mark.parametrize(("model", "field"), [("gpt-5-mini", "max_completion_tokens"), ("gpt-35-turbo", "max_tokens")])
def test_the_token_limit_is_named_as_the_model_needs(model, field):
    assert Conversation().say("x").request(DIALECT, model=model, params={"max_tokens": 5}).body[field] == 5
