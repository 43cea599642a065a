import json
import re
import struct
from functools import cache
from zlib import crc32

import botocore.session
import pytest
from botocore.eventstream import EventStreamBuffer
from botocore.validate import validate_parameters

from runwire.dialects import registry
from runwire.dialects.bedrock_converse.frames import EventStream
from runwire.model import events as ev
from runwire.model.errors import RunFailure
from runwire.model.reducer import fold
from runwire.model.request import File, Image, Input, PastCall, Text, Tool
from tests.support.conversation import Conversation
from tests.support.streams import chat_answer, chunk, events_of, fragment, sse, summary_of, view_of

BEDROCK = "bedrock-converse"
TOOLS = [Tool("weather")]


def checked(data):
    return data + struct.pack(">I", crc32(data))


def frame(headers, payload=b"", raw_headers=b""):
    for name, value in headers.items():
        raw_headers += bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
    prelude = checked(struct.pack(">II", 16 + len(raw_headers) + len(payload), len(raw_headers)))
    return checked(prelude + raw_headers + payload)


def event(name, **fields):
    headers = {":event-type": name, ":content-type": "application/json", ":message-type": "event"}
    return frame(headers, json.dumps(fields | {"p": "abcd"}).encode())


def start(index, **fields):
    return event("contentBlockStart", contentBlockIndex=index, start=fields)


def delta(index, **fields):
    return event("contentBlockDelta", contentBlockIndex=index, delta=fields)


def stop(index):
    return event("contentBlockStop", contentBlockIndex=index)


def reasoning(index, **fields):
    return delta(index, reasoningContent=fields)


def use(index, id, *pieces, name="weather", **fields):
    opener = start(index, toolUse={"toolUseId": id, "name": name, **fields})
    return opener + b"".join(delta(index, toolUse={"input": piece}) for piece in pieces)


def server_tool(*content, status="success"):
    call = use(2, "srv", '{"snippet":"6*7"}', name="nova_code_interpreter", type="server_tool_use") + stop(2)
    opener = start(3, toolResult={"toolUseId": "srv", "type": "nova_code_interpreter_result", "status": status})
    return call + opener + b"".join(delta(3, toolResult=[item]) for item in content) + stop(3)


def end(reason="end_turn", **tokens):
    return event("messageStop", stopReason=reason) + event("metadata", usage=tokens)


def answer(*texts):
    return BEGIN + b"".join(delta(0, text=text) for text in texts) + stop(0) + end()


BEGIN = event("messageStart", role="assistant")
RICH = b"".join(
    [
        BEGIN,
        reasoning(0, text="Two cities, ") + reasoning(0, text="two calls."),
        reasoning(0, signature="c2ln") + reasoning(0, signature="LTAx") + stop(0),
        reasoning(1, redactedContent="c2lnLTAy") + stop(1),
        server_tool({"json": {"stdOut": "42"}}),
        delta(4, text="Checking Zürich "),
        delta(4, citation={"location": {"web": {"url": "https://example.com/rain", "domain": "example.com"}}}),
        delta(4, text="and 東京 🌦.") + stop(4),
        use(5, "call_a", '{"city":', '"Zürich"}') + stop(5),
        use(6, "call_b", "", '{"city":"東京"}') + stop(6),
        end("tool_use", inputTokens=5, cacheReadInputTokens=20, cacheWriteInputTokens=10, outputTokens=12),
    ]
)


@cache
def request_shape():
    return botocore.session.Session().get_service_model("bedrock-runtime").operation_model("ConverseStream").input_shape


def check_request(body):
    validate_parameters(body | {"modelId": "m"}, request_shape())
    messages = body["messages"]
    assert [message["role"] for message in messages] == ["user", "assistant"] * (len(messages) // 2) + ["user"]
    unanswered, names = [], []
    for message in messages:
        content, by_user = message["content"], message["role"] == "user"
        kinds = [kind for block in content for kind in block]
        of = {kind: [block[kind] for block in content if kind in block] for kind in kinds}
        uses, results = of.get("toolUse", []), of.get("toolResult", [])
        assert kinds
        assert kinds[-1] != "reasoningContent"
        assert of.keys().isdisjoint({"toolUse", "reasoningContent"} if by_user else {"image", "document", "video"})
        assert "toolConfig" in body or not (uses or results)
        assert "document" not in of or ("text" in of and not results)
        assert all(text.strip() for text in of.get("text", []))
        assert all(result["content"] for result in results)
        assert all(item.get("text", "-").strip() for result in results for item in result["content"])
        assert all(r.get("redactedContent") or r["reasoningText"]["signature"] for r in of.get("reasoningContent", []))
        if by_user:
            assert kinds[: len(results)] == ["toolResult"] * len(results)
        else:
            unanswered = [use["toolUseId"] for use in uses if "type" in use]
        assert [result["toolUseId"] for result in results] == unanswered
        unanswered = [use["toolUseId"] for use in uses if "type" not in use]
        for use in uses:
            assert re.fullmatch(r"[a-zA-Z0-9_.:-]{1,64}", use["toolUseId"])
            assert re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", use["name"])
            assert isinstance(use["input"], dict)
        documents = [document["name"] for document in of.get("document", [])]
        assert all(re.fullmatch(r"[a-zA-Z0-9()\[\]-]+( [a-zA-Z0-9()\[\]-]+)*", name) for name in documents)
        names += documents + [use["toolUseId"] for use in uses]
    assert len(set(names)) == len(names)


def view(*frames):
    return view_of(BEDROCK, BEGIN + b"".join(frames))


def summary(*frames):
    return summary_of(BEDROCK, BEGIN + b"".join(frames))


def next_contents(conversation, tools=TOOLS, model="m"):
    body = conversation.request(BEDROCK, tools=tools, model=model).body
    check_request(body)
    return [message["content"] for message in body["messages"]]


def after(*frames):
    return Conversation().say("Hi").reply(BEDROCK, BEGIN + b"".join(frames))


def test_a_rich_response():
    assert summary_of(BEDROCK, RICH) == {
        "text": "Checking Zürich and 東京 🌦.",
        "reasoning": "Two cities, two calls.",
        "tool_calls": [
            {"id": "call_a", "name": "weather", "arguments": {"city": "Zürich"}},
            {"id": "call_b", "name": "weather", "arguments": {"city": "東京"}},
        ],
        "server_tool_calls": [{"id": "srv", "name": "nova_code_interpreter", "arguments": {"snippet": "6*7"}}],
        "usage": {"input": 35, "output": 12},
        "finish": "tool_calls",
        "error": False,
    }
    assert view_of(BEDROCK, RICH).runs[0].usage == ev.Usage(input=35, output=12, cached=20)


def test_readers_see_nothing_opaque():
    assert b"c2ln" not in ev.encode_lines([ev.public(event) for event in events_of(BEDROCK, RICH)])


@pytest.mark.parametrize("step", [1, 7, 200, 10_000])
def test_frames_are_read_as_botocore_reads_them(step):
    sizes = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
    every_type = b"".join(bytes([1, 97 + kind, kind]) + b"\7" * size for kind, size in sizes.items()) + b"\1z\6\0\1\7"
    body = RICH + frame({":event-type": "novel"}, b"{}", every_type)
    oracle, framer = EventStreamBuffer(), EventStream()
    oracle.add_data(body)
    records = [record for at in range(0, len(body), step) for record in framer.feed(body[at : at + step])]
    assert records == [(message.headers[":event-type"].encode(), message.payload, b"") for message in oracle]


def test_a_change_to_any_byte_of_a_frame_is_noticed():
    good = delta(0, text="b")
    for at in range(len(good)):
        bad = good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :]
        failed = fold(events_of(BEDROCK, BEGIN + delta(0, text="a") + bad + end()))
        assert (failed.runs[0].error.code, failed.messages[0].blocks[0].text) == ("upstream_malformed", "a")


@pytest.mark.parametrize(
    ("rest", "code"),
    [
        (b"", "upstream_truncated"),
        (end()[:30], "upstream_truncated"),
        (event("metadata", usage={}), "upstream_truncated"),
        (checked(struct.pack(">II", 0, 0)), "upstream_malformed"),
        (frame({}, b"{}", b"\1a\x63"), "upstream_malformed"),
        (frame({}, b"{}", b"\x09a"), "upstream_malformed"),
        (delta(0, text=7), "upstream_malformed"),
        (frame({":message-type": "exception", ":exception-type": "throttlingException"}), "upstream_rate_limited"),
        (frame({":message-type": "error", ":error-code": "X", ":error-message": "unavailable"}), "upstream_overloaded"),
    ],
)
def test_a_failure_keeps_the_text_before_it(rest, code):
    failed = view(delta(0, text="Half"), rest)
    assert (failed.runs[0].error.code, failed.messages[0].blocks[0].text) == (code, "Half")


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b'{"message": "Input is too long for requested model."}', "context_too_long"),
        (b'{"error":1}', "upstream_error"),
        (b"<html>Sign in to the proxy</html>", "upstream_not_a_stream"),
        (b"", "upstream_not_a_stream"),
    ],
)
def test_a_body_that_is_not_a_stream(body, code):
    assert Conversation().say("hi").reply("bedrock-converse", body).view.runs[0].error.code == code


@pytest.mark.parametrize(
    ("reason", "finish"),
    [
        ("stop_sequence", "stop"),
        (None, "stop"),
        ("max_tokens", "length"),
        ("model_context_window_exceeded", "length"),
        ("guardrail_intervened", "content_filter"),
        ("novel", "other"),
        ("malformed_tool_use", "error"),
    ],
)
def test_stop_reasons_keep_the_usage_that_follows_them(reason, finish):
    said = summary(delta(0, text="a"), end(reason, inputTokens=3, outputTokens=1), b"not read at all")
    assert (said["finish"], said["text"], said["usage"]) == (finish, "a", {"input": 3, "output": 1})


def test_metadata_may_be_missing_or_early():
    said = summary(event("messageStop", stopReason="end_turn"))
    assert (said["finish"], said["usage"]) == ("stop", None)
    said = summary(event("metadata", usage={"outputTokens": 1}), event("messageStop", stopReason="max_tokens"))
    assert (said["finish"], said["usage"]) == ("length", {"input": None, "output": 1})


def test_odd_events_and_split_characters():
    odd = [
        frame({":event-type": "novel"}, b"\xff"),
        event("contentBlockDelta", delta=None),
        start(1, novel={}) + delta(1, novel=1) + stop(9),
        delta(2, toolUse={"input": "{}"}, toolResult=[{}], citation={}, reasoningContent={"text": ""}),
    ]
    [block] = view(delta(0, text="a\ud83d"), *odd, delta(0, text=""), delta(3, text="\ude00"), end()).messages[0].blocks
    assert block.text == "a😀"


def test_calls_are_told_apart_by_their_index():
    pieces = delta(0, toolUse={"input": "1}"}) + delta(1, toolUse={"input": {"n": 2}})
    said = summary(use(0, "a", '{"n":'), use(1, "a"), pieces, use(0, None), end())
    assert [call["arguments"] for call in said["tool_calls"]] == [{"n": 1}, {"n": 2}, {}]
    assert (len({call["id"] for call in said["tool_calls"]}), said["finish"]) == (3, "tool_calls")


@pytest.mark.parametrize("arguments", ["", '{"city": "Z'])
def test_a_call_that_was_cut_off_is_not_whole(arguments):
    [call] = view(use(0, "a", arguments), stop(0), end("max_tokens")).tool_calls
    assert (call.status, call.arguments, call.arguments_text) == ("failure", None, arguments)


@pytest.mark.parametrize(
    ("content", "status", "result", "sent"),
    [
        ([{"text": "4"}, {"text": "2"}], "success", "42", [{"text": "42"}]),
        ([{"json": {"n": 42}}], "success", {"n": 42}, [{"json": {"n": 42}}]),
        ([{"text": "n"}, {"json": 42}], "success", ["n", 42], [{"text": "n"}, {"json": 42}]),
        ([], "error", "", [{"text": "(no output)"}]),
    ],
)
def test_a_server_tools_result_is_shown_and_goes_back(content, status, result, sent):
    conversation = after(server_tool(*content, status=status), end())
    [call] = conversation.view.tool_calls
    assert (call.executor, call.result, call.status == "success") == ("provider", result, status == "success")
    assert next_contents(conversation.say("And?"))[1][1] == {
        "toolResult": {"toolUseId": "srv", "type": "nova_code_interpreter_result", "status": status, "content": sent}
    }


def test_sources_come_once_and_do_not_break_the_text():
    web = delta(1, citation={"location": {"web": {"url": "https://example.com/a", "domain": "example.com"}}})
    passage = delta(2, citation={"title": "notes", "source": "s3://private/n", "sourceContent": [{"text": "Rain."}]})
    text, *sources = view(delta(0, text="a"), stop(0), web, web, passage, delta(2, text="b"), end()).messages[0].blocks
    assert text.text == "ab"
    assert [(source.url, source.title, source.quote) for source in sources] == [
        ("https://example.com/a", "example.com", None),
        (None, "notes", "Rain."),
    ]


def test_an_image_is_shown_only_when_it_is_whole():
    pieces = [delta(0, image={"source": {"bytes": piece}}) for piece in ("YQ==", "Yg==")]
    image = start(0, image={"format": "webp"}) + b"".join(pieces)
    [block] = view(image, stop(0), end()).messages[0].blocks
    assert (block.kind, block.url, block.media_type) == ("image", "data:image/webp;base64,YWI=", "image/webp")
    assert not view(image, end("max_tokens")).messages
    assert next_contents(after(image, stop(0), end()).say("And?")) == [[{"text": "Hi"}, {"text": "And?"}]]


def test_it_knows_its_own_records_only():
    refusal = frame({":message-type": "exception", ":exception-type": "validationException"}, b'{"message": "No."}')
    assert registry.detect(RICH).name == registry.detect(refusal).name == BEDROCK
    recognises = registry.load(BEDROCK).recognises
    assert not any(recognises(name, {"run_id": "r"}) for name in (b"", b"metadata", b"message_start", b"error"))


def test_a_first_request():
    pdf = File("data:application/pdf;base64,AAAA", name="Q1  report.pdf")
    conversation = Conversation().say(
        Image("s3://bucket/a.png"), pdf, pdf, File("data:text/x-c;base64,AAAA", name="笔记")
    )
    model = "arn:aws:bedrock:us-east-1:1:inference-profile/us.m:0"
    params = {"top_p": 0.5, "max_tokens": 9}
    request = conversation.request(BEDROCK, model=model, instructions="Be brief.", tools=TOOLS, params=params)
    check_request(request.body)
    assert request.path == "/model/arn%3Aaws%3Abedrock%3Aus-east-1%3A1%3Ainference-profile%2Fus.m%3A0/converse-stream"
    content = [
        {"image": {"format": "png", "source": {"s3Location": {"uri": "s3://bucket/a.png"}}}},
        {"document": {"format": "pdf", "name": "Q1 report pdf", "source": {"bytes": "AAAA"}}},
        {"document": {"format": "pdf", "name": "Q1 report pdf-2", "source": {"bytes": "AAAA"}}},
        {"document": {"format": "txt", "name": "document", "source": {"bytes": "AAAA"}}},
        {"text": "See the attachment."},
    ]
    specification = {"name": "weather", "inputSchema": {"json": {"type": "object", "properties": {}}}}
    assert request.body == {
        "messages": [{"role": "user", "content": content}],
        "system": [{"text": "Be brief."}],
        "toolConfig": {"tools": [{"toolSpec": specification}]},
        "inferenceConfig": {"topP": 0.5, "maxTokens": 9},
    }


@pytest.mark.parametrize(
    ("part", "fields"),
    [
        (Image("https://example.com/a.png"), {}),
        (File("data:application/zip;base64,AAAA"), {}),
        ("Hi", {"tools": [Tool("notes.add")]}),
        ("Hi", {"model": None}),
    ],
)
def test_what_it_cannot_take_is_refused(part, fields):
    with pytest.raises(RunFailure) as raised:
        Conversation().say(part).request(BEDROCK, **fields)
    assert raised.value.code == "unsupported_input"


def test_a_turn_goes_back_as_it_came():
    _, turn, results = next_contents(Conversation().say("Hi").reply(BEDROCK, RICH).answer_calls("mild"))
    code = {"toolUseId": "srv", "name": "nova_code_interpreter", "input": {"snippet": "6*7"}}
    output = {"toolUseId": "srv", "type": "nova_code_interpreter_result", "content": [{"json": {"stdOut": "42"}}]}
    assert turn == [
        {"reasoningContent": {"reasoningText": {"text": "Two cities, two calls.", "signature": "c2lnLTAx"}}},
        {"reasoningContent": {"redactedContent": "c2lnLTAy"}},
        {"toolUse": code | {"type": "server_tool_use"}},
        {"toolResult": output | {"status": "success"}},
        {"text": "Checking Zürich and 東京 🌦."},
        {"toolUse": {"toolUseId": "call_a", "name": "weather", "input": {"city": "Zürich"}}},
        {"toolUse": {"toolUseId": "call_b", "name": "weather", "input": {"city": "東京"}}},
    ]
    assert results == [{"toolResult": {"toolUseId": id, "content": [{"text": "mild"}]}} for id in ("call_a", "call_b")]


def test_only_reasoning_that_was_signed_and_finished_goes_back():
    unsigned, unstopped = reasoning(0, text="hm") + stop(0), reasoning(1, signature="c2ln")
    signed = {"reasoningContent": {"reasoningText": {"text": "", "signature": "c2ln"}}}
    for reason, expected in [("end_turn", [signed]), ("max_tokens", [])]:
        conversation = after(unsigned, unstopped, delta(2, text="a"), end(reason)).say("And?")
        assert next_contents(conversation)[1] == [*expected, {"text": "a"}]


def test_without_tools_the_calls_are_told_as_text():
    conversation = Conversation().say("Hi").reply(BEDROCK, RICH).answer_calls("mild")
    _, turn, results = next_contents(conversation, tools=[])
    assert [block["text"] for block in turn] == [
        "Checking Zürich and 東京 🌦.",
        '[Called weather with {"city":"Zürich"}]',
        '[Called weather with {"city":"東京"}]',
    ]
    assert results == [{"text": "[weather returned: mild]"}] * 2


def test_only_some_models_take_a_status_or_text_beside_results():
    conversation = after(use(0, "a"), end("tool_use")).say("Never mind")
    [result, text] = next_contents(conversation, model="us.anthropic.claude")[2]
    assert (result["toolResult"]["status"], text) == ("error", {"text": "Never mind"})
    [result], *rest = next_contents(conversation, model="meta.llama")[2:]
    assert result["toolResult"].keys() == {"toolUseId", "content"}
    assert result["toolResult"]["content"][0]["text"].startswith("Error: ")
    assert rest == [[{"text": "Noted."}], [{"text": "Never mind"}]]
    with_a_file = after(use(0, "a"), end("tool_use")).say(File("data:text/plain;base64,AAAA"))
    assert len(next_contents(with_a_file, model="us.anthropic.claude")) == 5


@pytest.mark.parametrize(("id", "sent"), [("f:0", ["f:0", "f:0-2"]), ("?" * 70, ["_" * 64, "_" * 62 + "-2"])])
def test_ids_go_back_valid_and_never_twice(id, sent):
    body = BEGIN + delta(0, text="\n\n") + use(1, id) + end("tool_use")
    contents = next_contents(
        Conversation().say("Hi").reply(BEDROCK, body).answer_calls("").reply(BEDROCK, body).say("?")
    )
    assert [contents[at][0]["toolUse"]["toolUseId"] for at in (1, 3)] == sent


def test_another_providers_turn_is_made_to_fit():
    theirs = sse(chunk(reasoning="hm"), fragment(0, "an id|" * 20, "notes.add", "{}")) + chat_answer()
    [block] = next_contents(Conversation().say("Hi").reply("openai-chat", theirs).answer_calls())[1]
    assert block["toolUse"]["name"] == "notes_add"


def test_the_user_has_the_first_word_and_the_last():
    opening = Input("assistant", [Text("Hello"), PastCall("x", "f", "{}")])
    assert next_contents(Conversation().start(opening, Input("user", [Text("Hi")])))[0] == [{"text": "Continue."}]
    assert len(next_contents(Conversation().say("Hi").reply(BEDROCK, answer("a")).start())) == 3
    assert len(next_contents(Conversation().start())) == 1


@pytest.mark.parametrize("stopped", [True, False])
@pytest.mark.parametrize("tools", [TOOLS, []])
def test_the_next_request_is_valid_wherever_the_stream_ended(stopped, tools):
    for size in range(0, len(RICH), 97):
        contents = next_contents(Conversation().say("Hi").reply(BEDROCK, RICH[:size], stop=stopped).say("On"), tools)
        assert "'c2ln'" not in str(contents)
