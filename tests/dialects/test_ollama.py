import pytest

from runwire.dialects import registry
from runwire.model.errors import RunFailure
from runwire.model.events import Usage
from runwire.model.request import File, Image, Tool
from tests.support.conversation import Conversation
from tests.support.streams import chat_answer, chunk, fragment, ndjson, sse, summary_of, view_of


def line(content="", **message):
    return {"model": "m", "message": {"role": "assistant", "content": content, **message}, "done": False}


def done(reason="stop", **fields):
    return line() | {"done": True, "done_reason": reason, **fields}


def call(name, arguments, id=None):
    return {"id": id, "function": {"name": name, "arguments": arguments}}


def answer(*texts):
    return ndjson(*map(line, texts), done())


RICH = ndjson(
    line(thinking="Two cities, "),
    line(thinking="two calls."),
    line("Checking Zürich "),
    line("and 東京 🌦."),
    line(tool_calls=[call("weather", {"city": "Zürich"}, "call_a")]),
    line(tool_calls=[call("weather", {"city": "東京"}, "call_b")]),
    done(prompt_eval_count=30, prompt_eval_cached_count=20, eval_count=12),
)


def check_request(body):
    unanswered = []
    for at, message in enumerate(body["messages"]):
        assert isinstance(message["content"], str)
        if message["role"] == "tool":
            assert (message["tool_call_id"], message["tool_name"]) == unanswered.pop(0)
            continue
        assert not unanswered
        assert message["role"] in ("user", "assistant") or (message["role"], at) == ("system", 0)
        calls = message.get("tool_calls", [])
        assert message["content"].strip() or calls or message.get("images")
        assert not any(image.startswith("data:") for image in message.get("images", []))
        assert all(isinstance(call["function"]["arguments"], dict) for call in calls)
        unanswered = [(call["id"], call["function"]["name"]) for call in calls]
        assert len(dict(unanswered)) == len(calls)
    assert not unanswered


def summary(*lines, **options):
    return summary_of("ollama", ndjson(*lines), **options)


def next_messages(conversation):
    body = conversation.request("ollama").body
    check_request(body)
    return body["messages"]


def test_a_rich_response():
    assert summary_of("ollama", RICH) == {
        "text": "Checking Zürich and 東京 🌦.",
        "reasoning": "Two cities, two calls.",
        "tool_calls": [
            {"id": "call_a", "name": "weather", "arguments": {"city": "Zürich"}},
            {"id": "call_b", "name": "weather", "arguments": {"city": "東京"}},
        ],
        "server_tool_calls": [],
        "usage": {"input": 30, "output": 12},
        "finish": "tool_calls",
        "error": False,
    }
    assert view_of("ollama", RICH).runs[0].usage == Usage(input=30, output=12, cached=20)


def test_one_line_can_carry_everything():
    said = summary(line("b", thinking="a", tool_calls=[call("f", None)]) | {"done": True, "eval_count": 3})
    assert (said["reasoning"], said["text"], said["tool_calls"][0]["arguments"]) == ("a", "b", {})
    assert said["usage"] == {"input": None, "output": 3}


@pytest.mark.parametrize(
    ("contents", "starts_inside", "reasoning", "text"),
    [
        (["<thi", "nk>hm</th", "ink>\n\nYes"], False, "hm", "Yes"),
        (["hm</think>Yes"], False, "", "hm</think>Yes"),
        (["hm</think>Yes"], True, "hm", "Yes"),
        (["<th"], False, "", "<th"),
    ],
)
def test_think_tags(contents, starts_inside, reasoning, text):
    said = summary(*map(line, contents), done(), starts_in_reasoning=starts_inside)
    assert (said["reasoning"], said["text"]) == (reasoning, text)


@pytest.mark.parametrize("id", [None, "", "same"])
def test_calls_without_ids_of_their_own_stay_apart(id):
    calls = summary(line(tool_calls=[call("f", {"n": 1}, id), call("f", '{"n": 2}', id)]), done())["tool_calls"]
    assert [call["arguments"] for call in calls] == [{"n": 1}, {"n": 2}]
    assert calls[0]["id"] != calls[1]["id"]


def test_broken_arguments_are_not_run():
    [broken] = view_of("ollama", ndjson(line(tool_calls=[call("f", '{"n":')]), done())).tool_calls
    assert (broken.status, broken.arguments, broken.arguments_text) == ("failure", None, '{"n":')


@pytest.mark.parametrize(
    ("reason", "finish"), [("length", "length"), ("unload", "other"), ("", "stop"), (None, "stop")]
)
def test_finish_reasons(reason, finish):
    assert summary(line("a"), done(reason))["finish"] == finish


def test_nothing_is_read_after_done():
    assert summary_of("ollama", answer("a") + b"garbage\n")["finish"] == "stop"


def test_the_last_newline_may_be_missing_but_no_more():
    assert summary_of("ollama", answer("a")[:-1])["finish"] == "stop"
    view = view_of("ollama", answer("a")[:-2])
    assert (view.runs[0].error.code, view.messages[0].blocks[0].text) == ("upstream_truncated", "a")


def test_an_error_line_fails_the_run_and_keeps_its_words_private():
    view = view_of("ollama", ndjson(line("Half"), {"error": "runner at /secret died"}, done()))
    assert (view.runs[0].error.code, view.messages[0].blocks[0].text) == ("upstream_error", "Half")
    assert "secret" not in view.runs[0].error.message


def test_odd_lines_and_split_characters():
    odd = [{"message": None, "novel": 1}, line(None, tool_calls=[{}], images=None)]
    assert summary(line("a\u2028\ud83d"), *odd, line("\ude00"), done())["text"] == "a\u2028😀"
    assert view_of("ollama", ndjson(line("a"), line(7))).runs[0].error.code == "upstream_malformed"


def test_an_image():
    [block] = view_of("ollama", ndjson(line(images=["/9j/AAAA"]), done())).messages[0].blocks
    assert (block.kind, block.url, block.media_type) == ("image", "data:image/jpeg;base64,/9j/AAAA", "image/jpeg")


def test_it_knows_its_own_records_only():
    recognises = registry.load("ollama").recognises
    assert all(recognises(b"", record) for record in (line("a"), done(), {"error": "no"}))
    others = [chunk(content="a"), {"type": "message_start", "message": {}}, {"error": {}}, {"beginRendering": {}}]
    assert not any(recognises(b"", record) for record in others)


def test_a_first_request():
    conversation = Conversation().say("What is this?", Image("data:image/png;base64,AAAA"))
    params = {"temperature": 0, "max_tokens": 9}
    request = conversation.request("ollama", instructions="Be brief.", tools=[Tool("f")], params=params)
    assert request.path == "/api/chat"
    assert request.body == {
        "model": "m",
        "stream": True,
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "What is this?", "images": ["AAAA"]},
        ],
        "options": {"temperature": 0, "num_predict": 9},
        "tools": [
            {
                "type": "function",
                "function": {"name": "f", "description": "", "parameters": {"type": "object", "properties": {}}},
            }
        ],
    }


@pytest.mark.parametrize("part", [Image("https://example.com/a.png"), File("data:application/pdf;base64,AAAA")])
def test_input_that_it_cannot_take_is_refused(part):
    with pytest.raises(RunFailure) as raised:
        Conversation().say(part).request("ollama")
    assert raised.value.code == "unsupported_input"


def test_thinking_and_calls_go_back_and_results_name_their_tool():
    assert next_messages(Conversation().say("Hi").reply("ollama", RICH).answer_calls("mild"))[1:] == [
        {
            "role": "assistant",
            "content": "Checking Zürich and 東京 🌦.",
            "thinking": "Two cities, two calls.",
            "tool_calls": [
                {"id": "call_a", "function": {"index": 0, "name": "weather", "arguments": {"city": "Zürich"}}},
                {"id": "call_b", "function": {"index": 1, "name": "weather", "arguments": {"city": "東京"}}},
            ],
        },
        {"role": "tool", "content": "mild", "tool_name": "weather", "tool_call_id": "call_a"},
        {"role": "tool", "content": "mild", "tool_name": "weather", "tool_call_id": "call_b"},
    ]


def test_another_providers_turns_come_without_their_reasoning():
    theirs = sse(chunk(reasoning="hm", content="\n"), fragment(0, "x", "f", '{"n": 1}')) + chat_answer()
    message = next_messages(Conversation().say("Hi").reply("openai-chat", theirs).answer_calls())[1]
    assert (message.keys(), message["content"]) == ({"role", "content", "tool_calls"}, "")
    assert message["tool_calls"][0]["function"]["arguments"] == {"n": 1}


@pytest.mark.parametrize("stop", [True, False])
def test_the_next_request_is_valid_wherever_the_stream_ended(stop):
    for end in range(0, len(RICH), 29):
        messages = next_messages(Conversation().say("Hi").reply("ollama", RICH[:end], stop=stop).say("Go on"))
        assert all(message.get("thinking") in (None, "Two cities, two calls.") for message in messages)
