import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runwire.dialects import registry
from runwire.model import events as ev
from runwire.model.errors import RunFailure
from runwire.model.reducer import fold
from runwire.model.request import File, Image, Input, PastCall, Text, Tool
from tests.support.conversation import Conversation
from tests.support.streams import chat_answer, events_of, fragment, sse, summary_of, view_of

STAND_IN = "skip_thought_signature_validator"


def chunk(*parts, finish=None, usage=None, **candidate):
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": finish, "index": 0, **candidate}
    return {"candidates": [candidate], "usageMetadata": usage}


def signed(part, signature):
    return ({"text": part} if isinstance(part, str) else part) | {"thoughtSignature": signature}


def thought(text):
    return {"text": text, "thought": True}


def call(name=None, args=None, **fields):
    fields = {"name": name, "args": args, **fields}
    return {"functionCall": {key: value for key, value in fields.items() if value is not None}}


def piece(path, value, more=False):
    key = {str: "stringValue", bool: "boolValue", type(None): "nullValue"}.get(type(value), "numberValue")
    return call(partialArgs=[{"jsonPath": path, key: value, "willContinue": more}], willContinue=True)


def answer(*texts):
    return sse(*map(chunk, texts), STOP)


STOP = chunk(finish="STOP")
OPEN, CLOSE = call("f", willContinue=True), call()
CODE = {"executableCode": {"id": "code1", "language": "PYTHON", "code": "print(6 * 7)"}}
OUTPUT = {"codeExecutionResult": {"id": "code1", "outcome": "OUTCOME_OK", "output": "42\n"}}
SEARCH = {"toolCall": {"id": "find1", "toolType": "GOOGLE_SEARCH_WEB", "args": {"queries": ["rain"]}}}
FOUND = {"toolResponse": {"id": "find1", "toolType": "GOOGLE_SEARCH_WEB", "response": {"html": "<opaque>"}}}
GROUNDING = {"groundingChunks": [{"web": {"uri": "https://example.com/rain", "title": "Rain"}}]}
TOKENS = {
    "promptTokenCount": 30,
    "toolUsePromptTokenCount": 5,
    "cachedContentTokenCount": 20,
    "candidatesTokenCount": 12,
    "thoughtsTokenCount": 8,
}
RICH = sse(
    chunk(thought("Two cities, "), usage={"promptTokenCount": 30}),
    chunk(signed(thought("two calls."), "c2lnLTAx")),
    chunk(signed(SEARCH, "c2lnLTAy")),
    chunk(signed(FOUND, "c2lnLTAz")),
    chunk(signed(CODE, "c2lnLTA0"), OUTPUT),
    chunk("Checking Zürich "),
    chunk("and 東京 🌦.", groundingMetadata=GROUNDING),
    chunk(signed(call("weather", {"city": "Zürich"}, id="call_a"), "c2lnLTA1")),
    chunk(call("weather", id="call_b", willContinue=True)),
    chunk(piece("$.city", "東", more=True)),
    chunk(piece("$.city", "京")),
    chunk(CLOSE),
    chunk("", finish="STOP", usage=TOKENS),
).replace(b"\n", b"\r\n")


def check_request(body):
    """For a model from Gemini 3 on."""
    contents = body["contents"]
    assert contents[0]["role"] == contents[-1]["role"] == "user"
    unanswered, previous = [], None
    for content in contents:
        role, parts = content["role"], content["parts"]
        responses = [part["functionResponse"] for part in parts if "functionResponse" in part]
        assert [(response.get("id"), response["name"]) for response in responses] == unanswered
        assert all(isinstance(response["response"], dict) for response in responses)
        assert not responses or (role == "user" and len(responses) == len(parts))
        assert parts
        assert role in ("user", "model")
        assert role != previous
        previous = "responses" if responses else role
        for part in parts:
            assert len(part.keys() - {"thought", "thoughtSignature"}) == 1
            assert role == "model" or part.keys() <= {"text", "inlineData", "fileData", "functionResponse"}
            if part.get("thought") or not part.get("text", "-").strip():
                assert part.get("thoughtSignature")
        calls = [part for part in parts if "functionCall" in part]
        assert not calls or calls[0].get("thoughtSignature")
        assert all(isinstance(part["functionCall"]["args"], dict) for part in calls)
        unanswered = [(part["functionCall"].get("id"), part["functionCall"]["name"]) for part in calls]
        ids = [id for id, _ in unanswered if id]
        assert len(set(ids)) == len(ids)
    assert not unanswered


def summary(*chunks):
    return summary_of("gemini", sse(*chunks))


def view(*chunks):
    return view_of("gemini", sse(*chunks))


def calls_of(*parts, finish="STOP"):
    return fold(events_of("gemini", sse(*map(chunk, parts), chunk(finish=finish)))).tool_calls


def next_contents(conversation):
    body = conversation.request("gemini").body
    check_request(body)
    return body["contents"]


def sent_back(*parts):
    conversation = Conversation().say("Hi").reply("gemini", sse(*map(chunk, parts), STOP)).say("And?")
    return [part for content in next_contents(conversation) if content["role"] == "model" for part in content["parts"]]


def test_a_rich_response():
    assert summary_of("gemini", RICH) == {
        "text": "Checking Zürich and 東京 🌦.",
        "reasoning": "Two cities, two calls.",
        "tool_calls": [
            {"id": "call_a", "name": "weather", "arguments": {"city": "Zürich"}},
            {"id": "call_b", "name": "weather", "arguments": {"city": "東京"}},
        ],
        "server_tool_calls": [
            {"id": "find1", "name": "GOOGLE_SEARCH_WEB", "arguments": {"queries": ["rain"]}},
            {"id": "code1", "name": "code_execution", "arguments": {"language": "PYTHON", "code": "print(6 * 7)"}},
        ],
        "usage": {"input": 35, "output": 20},
        "finish": "tool_calls",
        "error": False,
    }
    whole = view_of("gemini", RICH)
    assert whole.runs[0].usage == ev.Usage(input=35, output=20, cached=20, reasoning=8)
    assert [(call.status, call.result) for call in whole.tool_calls[:2]] == [("success", None), ("success", "42\n")]


def test_readers_see_nothing_opaque():
    shown = ev.encode_lines([ev.public(event) for event in events_of("gemini", RICH)])
    assert b"c2ln" not in shown
    assert b"opaque" not in shown


def test_a_signature_neither_makes_reasoning_nor_breaks_the_text():
    blocks = view(chunk(thought("hm"), signed("One ", "c2ln")), chunk("two"), STOP).messages[0].blocks
    assert [(block.kind, block.text) for block in blocks] == [("reasoning", "hm"), ("text", "One two")]


@pytest.mark.parametrize("id", [None, "", "same"])
def test_calls_without_ids_of_their_own_stay_apart(id):
    calls = calls_of(call("f", {"n": 1}, id=id), call("f", id=id))
    assert [call.arguments for call in calls] == [{"n": 1}, {}]
    assert calls[0].id != calls[1].id


def test_partial_arguments_stream_as_text():
    parts = [OPEN, piece("$.a[0].b", 'x"', True), piece("$.a[0].b", "y"), piece("$.a[1]", 2), piece("$.c", None), CLOSE]
    events = events_of("gemini", *(sse(chunk(part)) for part in parts), sse(STOP))
    deltas = [event.delta for event in events if isinstance(event, ev.ToolDelta)]
    assert deltas == ["{", '"a":[{"b":"x\\"', "y", '"},2', '],"c":null', "}"]


@pytest.mark.parametrize(
    ("pieces", "arguments"),
    [
        ([], {}),
        ([piece("$.a", False), piece("$.b", 0), piece("$.c", "")], {"a": False, "b": 0, "c": ""}),
        ([piece("$['a.b']['it\\'s'][\"\\u00e9\"]", 1)], {"a.b": {"it's": {"é": 1}}}),
        ([piece("$.a", "\ud83d", True), piece("$.a", "\ude00")], {"a": "😀"}),
        ([piece("$.a", "x", True), piece("$.b", 1), piece("$.a", "y")], {"a": "xy", "b": 1}),
        ([piece("$.a", None), piece("$.a.b", 1)], {"a": {"b": 1}}),
        ([piece("$.a", "x"), call(args={"a": "x", "b": [1]}, willContinue=True)], {"a": "x", "b": [1]}),
        ([piece("$.a[1]", 1)], None),
        ([piece("$.a[0]", 1), piece("$.a.b", 1)], None),
        ([piece("$.a[*]", 1)], None),
        ([piece("$" + ".a" * 2000, 1)], None),
    ],
)
def test_partial_arguments(pieces, arguments):
    assert calls_of(OPEN, *pieces, CLOSE)[0].arguments == arguments


def leaves(value, path="$"):
    if not isinstance(value, dict | list):
        return [piece(path, value)]
    members = value.items() if isinstance(value, dict) else enumerate(value)
    return [leaf for key, member in members for leaf in leaves(member, f"{path}[{json.dumps(key)}]")]


def objects(values):
    return st.dictionaries(st.text(max_size=2), values, min_size=1, max_size=3)


SCALARS = st.none() | st.booleans() | st.integers(-9, 9) | st.text(max_size=3)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, min_size=1, max_size=3) | objects(inner), max_leaves=8)


@given(objects(VALUES), st.randoms(use_true_random=False))
def test_partial_arguments_in_any_order_make_the_same_object(arguments, random):
    pieces = leaves(arguments)
    compact = json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))
    assert calls_of(OPEN, *pieces, CLOSE)[0].arguments_text == compact
    random.shuffle(pieces)
    assert calls_of(OPEN, *pieces, CLOSE)[0].arguments == arguments


def test_the_next_call_or_a_normal_stop_stands_in_for_the_closing_piece():
    assert [call.arguments for call in calls_of(OPEN, piece("$.n", 1), OPEN, piece("$.n", 2))] == [{"n": 1}, {"n": 2}]


def test_pieces_may_repeat_the_name_or_interleave_by_id():
    def labelled(part, **fields):
        return {"functionCall": part["functionCall"] | fields}

    assert [call.arguments for call in calls_of(OPEN, labelled(piece("$.n", 1), name="f"), CLOSE)] == [{"n": 1}]
    parts = [(OPEN, "a"), (OPEN, "b"), (piece("$.n", 1), "a"), (piece("$.n", 2), "b"), (CLOSE, "a"), (CLOSE, "b")]
    calls = calls_of(*(labelled(part, id=id) for part, id in parts))
    assert [(call.id, call.arguments) for call in calls] == [("a", {"n": 1}), ("b", {"n": 2})]


@pytest.mark.parametrize(
    ("pieces", "finish"),
    [([], "MAX_TOKENS"), ([piece("$.n", 1)], "SAFETY"), ([piece("$.n", 1)], None), ([piece("$.a", "x", True)], "STOP")],
)
def test_a_call_that_was_cut_off_is_not_whole(pieces, finish):
    [cut] = calls_of(OPEN, *pieces, finish=finish)
    assert (cut.arguments, cut.pending) == (None, False)


def test_code_without_ids_is_answered_in_order_or_not_at_all():
    code = {"executableCode": {"code": "1/0"}}
    failure = {"codeExecutionResult": {"outcome": "OUTCOME_FAILED", "output": "boom"}}
    calls = calls_of(code, code, failure, "Sorry.")
    assert [(call.status, call.result) for call in calls] == [("failure", "boom"), ("success", None)]
    assert sent_back(code, code, failure, "Sorry.") == [code, code, failure, {"text": "Sorry."}]


def test_sources_come_once_and_do_not_break_the_text():
    found = [{"retrievedContext": {"text": "It rains."}}, {"image": {"sourceUri": "https://example.com/i"}}, {}]
    blocks = view(
        chunk("a", groundingMetadata=GROUNDING),
        chunk("b", groundingMetadata={"groundingChunks": GROUNDING["groundingChunks"] + found}),
        chunk(citationMetadata={"citationSources": [{"uri": "https://example.com/c"}]}),
        chunk(citationMetadata={"citations": [{"title": "A book"}]}, finish="STOP"),
    )
    text, *sources = blocks.messages[0].blocks
    assert text.text == "ab"
    assert [(source.url, source.title, source.quote) for source in sources] == [
        ("https://example.com/rain", "Rain", None),
        (None, None, "It rains."),
        ("https://example.com/i", None, None),
        ("https://example.com/c", None, None),
        (None, "A book", None),
    ]


def test_an_image_is_shown_and_goes_back_but_its_drafts_do_not():
    image = signed({"inlineData": {"mimeType": "image/png", "data": "AAAA"}}, "c2ln")
    draft = {"inlineData": {"mimeType": "image/png", "data": "BBBB"}, "thought": True}
    [block] = view(chunk(draft, image), STOP).messages[0].blocks
    assert (block.kind, block.url, block.media_type) == ("image", "data:image/png;base64,AAAA", "image/png")
    assert sent_back(draft, image) == [image]


@pytest.mark.parametrize(
    ("reason", "finish"),
    [
        ("MAX_TOKENS", "length"),
        ("SAFETY", "content_filter"),
        ("RECITATION", "content_filter"),
        ("NOVEL", "other"),
        ("MALFORMED_FUNCTION_CALL", "error"),
        ("FINISH_REASON_UNSPECIFIED", "error"),
        ("", "error"),
    ],
)
def test_finish_reasons_keep_the_text_and_the_usage(reason, finish):
    said = summary(chunk("a", call("f")), chunk(finish=reason, usage=TOKENS))
    assert (said["finish"], said["text"], said["usage"]) == (finish, "a", {"input": 35, "output": 20})


def test_a_blocked_prompt():
    tokens = {"promptTokenCount": 4, "totalTokenCount": 4}
    said = summary({"promptFeedback": {"blockReason": "OTHER"}, "usageMetadata": tokens})
    assert (said["finish"], said["error"], said["usage"]) == ("content_filter", False, {"input": 4, "output": 0})


def test_content_and_usage_may_follow_a_finish_reason():
    late = [{"usageMetadata": TOKENS}, {"usageMetadata": {"trafficType": "ON_DEMAND"}}]
    said = summary(chunk("a", finish="STOP"), chunk("b", finish="STOP"), *late, "[DONE]")
    assert (said["text"], said["usage"], said["finish"]) == ("ab", {"input": 35, "output": 20}, "stop")


def test_unknown_usage_is_not_zero():
    assert summary(chunk("a", finish="STOP", usage={}))["usage"] is None
    assert summary(chunk("a", usage={"promptTokenCount": 4}))["usage"] == {"input": 4, "output": None}


ERROR = {"error": {"code": 503, "message": "Busy at /secret", "status": "UNAVAILABLE"}}


@pytest.mark.parametrize("error", [sse(ERROR, STOP), sse(("error", ERROR)), json.dumps(ERROR, indent=2).encode()])
def test_an_error_after_some_text(error):
    failed = view_of("gemini", sse(chunk("Half")) + error)
    assert (failed.runs[0].error.code, failed.messages[0].blocks[0].text) == ("upstream_overloaded", "Half")


def test_odd_chunks_other_candidates_and_split_characters():
    odd = [{}, {"candidates": [{"content": {}}]}, chunk({}, {"novel": 1}, CLOSE, OUTPUT, FOUND), chunk("no", index=1)]
    said = summary(chunk("a\ud83d"), *odd[:2], chunk("\ude00"), *odd[2:], STOP)
    assert (said["text"], said["tool_calls"], said["finish"]) == ("a😀", [], "stop")
    assert view(chunk("a"), chunk({"text": 7})).runs[0].error.code == "upstream_malformed"


def test_it_knows_its_own_records_only():
    recognises = registry.load("gemini").recognises
    assert all(recognises(b"", record) for record in (STOP, ERROR, {"promptFeedback": {}}, {"usageMetadata": {}}))
    others = [{"choices": []}, {"type": "error", "error": {}}, {"error": {"code": 500}}, {"error": "no"}]
    assert not any(recognises(b"", record) for record in others)


def test_a_first_request():
    schema = {"type": "object", "properties": {"n": {"const": 1}}, "additionalProperties": False}
    conversation = Conversation().say(
        "Compare", Image("data:image/png;base64,AAAA"), File("gs://b/a.pdf"), File("https://example.com/watch")
    )
    params = {"top_p": 0.5, "max_tokens": 9}
    request = conversation.request("gemini", instructions="Be brief.", tools=[Tool("f", "Does", schema)], params=params)
    parts = [
        {"text": "Compare"},
        {"inlineData": {"mimeType": "image/png", "data": "AAAA"}},
        {"fileData": {"mimeType": "application/pdf", "fileUri": "gs://b/a.pdf"}},
        {"fileData": {"fileUri": "https://example.com/watch"}},
    ]
    assert request.body == {
        "contents": [{"role": "user", "parts": parts}],
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "tools": [{"functionDeclarations": [{"name": "f", "description": "Does", "parametersJsonSchema": schema}]}],
        "generationConfig": {"topP": 0.5, "maxOutputTokens": 9},
    }
    assert registry.load("gemini").authorise("k") == {"x-goog-api-key": "k"}


@pytest.mark.parametrize(
    ("model", "resource"),
    [
        ("gemini-3", "/v1beta/models/gemini-3"),
        ("a/b?c", "/v1beta/models/a%2Fb%3Fc"),
        ("tunedModels/t", "/v1beta/tunedModels/t"),
        ("publishers/google/models/g@1", "/v1beta1/publishers/google/models/g@1"),
    ],
)
def test_the_path(model, resource):
    assert Conversation().say("Hi").request("gemini", model=model).path == f"{resource}:streamGenerateContent?alt=sse"


@pytest.mark.parametrize(("part", "model"), [(Image("s3://b/a.png"), "m"), ("Hi", None)])
def test_what_it_cannot_take_is_refused(part, model):
    with pytest.raises(RunFailure) as raised:
        Conversation().say(part).request("gemini", model=model)
    assert raised.value.code == "unsupported_input"


def test_each_signature_goes_back_on_its_part():
    _, model, responses = next_contents(Conversation().say("Hi").reply("gemini", RICH).answer_calls({"$ref": 1}))
    assert model["parts"] == [
        signed(thought("Two cities, two calls."), "c2lnLTAx"),
        signed(SEARCH, "c2lnLTAy"),
        signed(FOUND, "c2lnLTAz"),
        signed(CODE, "c2lnLTA0"),
        OUTPUT,
        {"text": "Checking Zürich and 東京 🌦."},
        signed(call("weather", {"city": "Zürich"}, id="call_a"), "c2lnLTA1"),
        call("weather", {"city": "東京"}, id="call_b"),
    ]
    assert [part["functionResponse"] for part in responses["parts"]] == [
        {"id": id, "name": "weather", "response": {"output": '{"$ref":1}'}} for id in ("call_a", "call_b")
    ]


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ([thought("hm"), "a", "b", signed("", "s1")], [signed("ab", "s1")]),
        ([signed("a", "s1"), signed("b", "s2")], [signed("a", "s1"), signed("b", "s2")]),
        ([CODE, OUTPUT, signed("", "s1")], [CODE, OUTPUT, signed("", "s1")]),
        ([signed(thought(""), "s1"), "a"], [signed(thought(""), "s1"), {"text": "a"}]),
        ([signed(OPEN, "s1"), piece("$.n", 1), CLOSE], [signed(call("f", {"n": 1}), "s1")]),
        ([OPEN, signed(CLOSE, "s1")], [signed(call("f", {}), "s1")]),
        ([signed(OPEN, "s1"), piece("$.a", "x", True), call("g")], [signed(call("g", {}), STAND_IN)]),
        (["\n", CODE, OUTPUT], [CODE, OUTPUT]),
        ([{"thoughtSignature": "s1"}, {"toolCall": {"toolType": "MEDIA_PROCESSING"}}, "a"], [{"text": "a"}]),
        ([thought("hm"), signed("", "s1")], []),
    ],
)
def test_what_goes_back(parts, expected):
    assert sent_back(*parts) == expected


def test_another_providers_first_call_gets_the_stand_in_signature():
    theirs = sse(fragment(0, "x", "f", "{}"), fragment(1, "y", "g", "{}")) + chat_answer()
    conversation = Conversation().say("Hi").reply("openai-chat", theirs).answer_calls("no", "failure")
    _, model, responses = next_contents(conversation)
    assert model["parts"] == [signed(call("f", {}), STAND_IN), call("g", {})]
    assert responses["parts"][0] == {"functionResponse": {"name": "f", "response": {"error": "no"}}}
    assert STAND_IN not in str(conversation.request("gemini", model="gemini-2.5-flash").body)


def test_another_gemini_backends_signatures_are_not_sent():
    contents = next_contents(Conversation().say("Hi").reply("gemini", RICH, origin="vertex").answer_calls())
    assert "c2ln" not in str(contents)
    assert [next(iter(part)) for part in contents[1]["parts"]] == ["text", "functionCall", "functionCall"]


def test_the_user_has_the_first_word_and_the_last():
    opens_with_a_call = Conversation().start(
        Input("assistant", [PastCall("x", "f", "{}")]), Input("user", [Text("Hi")])
    )
    assert [content["role"] for content in next_contents(opens_with_a_call)] == ["user", "model", "user", "user"]
    assert len(next_contents(Conversation().say("Hi").reply("gemini", answer("a")).start())) == 3
    assert len(next_contents(Conversation().start())) == 1


@pytest.mark.parametrize("stop", [True, False])
def test_the_next_request_is_valid_wherever_the_stream_ended(stop):
    for end in range(0, len(RICH), 61):
        contents = next_contents(Conversation().say("Hi").reply("gemini", RICH[:end], stop=stop).say("Go on"))
        calls = [part["functionCall"] for content in contents for part in content["parts"] if "functionCall" in part]
        assert all(call["args"]["city"] in ("Zürich", "東京") for call in calls)
