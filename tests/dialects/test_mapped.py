import json
import re
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runwire.backends.settings import ConfigError, read
from runwire.dialects.mapped.options import Mapping
from runwire.model.events import BlockDelta
from runwire.model.reducer import fold
from tests.support.gateway import command
from tests.support.streams import ROOT, events_of, sse, summary_of, view_of

# The formats under test are the manual's own.
EXAMPLES = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/mapped.md").read_text(), re.DOTALL)
BACKENDS = tomllib.loads("".join(EXAMPLES))["backends"]
OPTIONS = BACKENDS["helpdesk"]["options"]
RICH = sse(
    ("start", {"session_id": "c-1"}),
    ("token", {"delta": "Let me look. "}),
    ("lookup", {"id": "a", "tool": "search", "args": {"q": "café"}}),
    ("found", {"id": "a", "output": ["one"]}),
    ("token", {"delta": "It is open."}),
    ("done", {"tokens": {"in": 7, "out": "9"}}),
)
SO_FAR = [{"text_so_far": "{{all}}"}, {"text": "{{more}}"}, {"tool": {"id": "{{id}}", "name": "{{tool}}"}}]
TOOLS = [
    {
        "tool": {
            "id": "{{id}}",
            "index": "{{n}}",
            "name": "{{tool}}",
            "arguments": "{{args}}",
            "arguments_delta": "{{d}}",
        }
    },
    {"result": {"id": "{{of}}", "name": "{{from}}", "value": "{{out}}", "error": "{{failed}}"}},
]


def answer(*texts):
    return sse(*(("token", {"delta": text}) for text in texts), ("done", {}))


def summary(rules, *records):
    return summary_of("mapped", sse(*records), rules=rules)


def calls(*records, rules=TOOLS):
    view = view_of("mapped", sse(*records), rules=rules)
    return [(call.name, call.arguments, call.status, call.result) for call in view.tool_calls]


def test_named_events():
    got = summary_of("mapped", RICH, **OPTIONS)
    assert (got["text"], got["finish"]) == ("Let me look. It is open.", "stop")
    assert got["server_tool_calls"] == [{"id": "a", "name": "search", "arguments": {"q": "café"}}]
    assert got["usage"] == {"input": 7, "output": 9}


def test_plain_text_keeps_every_token_as_it_is():
    tokens = ["It", " ", "42", "true", ' "so"', "{", "[1]"]
    body = sse(*tokens) + b"data:\ndata:\n\n" + sse("[DONE]")
    assert summary_of("mapped", body, **BACKENDS["plain"]["options"])["text"] == "".join(tokens) + "\n"


def test_items_keep_their_order_and_repeats_are_dropped():
    parts = [{"type": kind, "body": kind} for kind in ("answer", "thought", "answer")]
    event = {"parts": parts, "documents": [{"link": "https://example.com"}] * 2, "filters": [1]}
    view = view_of("mapped", sse(event), **BACKENDS["search"]["options"])
    assert [block.kind for block in view.messages[0].blocks] == ["text", "reasoning", "text", "source"]
    assert view.state == {"filters": [1]}


def test_a_stream_that_gives_nothing_is_no_success():
    assert summary(BACKENDS["writer"]["options"]["rules"], {"kind": "heartbeat"})["error"]


def test_conditions_and_paths():
    rules = [
        {"has": "hidden", "ignore": True},
        {"when": {"a": {"kind": ["x", "y"]}}, "text": "{{list.0}}{{list.-1}}"},
        {"each": "words", "when": {"$.lang": "en"}, "text": "<{{.}}>"},
    ]
    events = [{"a": {"kind": kind}, "list": [kind, 0, 1]} for kind in "xzy"]
    events += [events[0] | {"hidden": False}, {"lang": "en", "words": ["a", "b"]}, {"lang": "fr", "words": ["c"]}]
    assert summary(rules, *events)["text"] == "x1y1<a><b>"


@pytest.mark.parametrize(
    ("events", "text"),
    [
        ([{"all": "A"}, {"all": "A"}, {"all": "AB"}, {"all": ""}], "AB"),
        ([{"all": "Teh"}, {"all": "The"}, {"all": "The end"}], "The end"),
        ([{"all": "AB"}, {"all": "A"}], "A"),
        ([{"more": "A"}, {"more": "B"}, {"all": "ABC"}], "ABC"),
        ([{"all": "a\ud83d"}, {"all": "a😀"}], "a😀"),
        ([{"all": "A"}, {"tool": "t"}, {"all": "A"}, {"all": "AB"}], "AB"),
        ([{"all": "A"}, {"tool": "t"}, {"all": "B"}, {"all": "BC"}], "ABC"),
    ],
)
def test_text_so_far(events, text):
    assert summary(SO_FAR, *events)["text"] == text


def test_a_rewrite_takes_back_only_the_text():
    rules = [*SO_FAR, {"reasoning_so_far": "{{why}}"}, {"status": "{{doing}}"}]
    body = sse({"doing": "Thinking"}, {"why": "Hm", "all": "No"}, {"why": "Hm.", "all": "Yes"})
    blocks = [block for message in view_of("mapped", body, rules=rules).messages for block in message.blocks]
    assert [block.text for block in blocks] == ["Thinking", "Hm.", "Yes"]


def test_constant_rewriting_logs_a_bounded_number_of_copies():
    events = events_of("mapped", sse(*({"all": "x" * n + "▌"} for n in range(1000))), rules=SO_FAR)
    assert fold(events).messages[-1].text == "x" * 999 + "▌"
    assert sum(len(event.delta) for event in events if type(event) is BlockDelta) < 11_000


def test_calls_in_pieces():
    pieces = [{"n": 0, "id": "a", "tool": "f"}, {"n": 1, "tool": "g", "d": '{"b"'}, {"n": 0, "d": '{"a":'}]
    pieces += [
        {"n": 1, "d": ":2}"},
        {"id": "a", "args": '{"a":1}'},
        {"from": "g", "failed": "No."},
        {"of": "a", "out": 0},
    ]
    assert calls(*pieces) == [("f", {"a": 1}, "success", 0), ("g", {"b": 2}, "failure", "No.")]


def test_a_repeated_call_is_one_and_a_reused_id_is_two():
    first, result = {"id": "a", "tool": "f", "args": "x"}, {"of": "a", "out": 1}
    assert calls(first, result, first, result, first | {"args": "y"}, result) == [
        ("f", {"input": "x"}, "success", 1),
        ("f", {"input": "y"}, "success", 1),
    ]


def test_calls_that_get_no_result():
    assert calls({"tool": "f"}, {"tool": "f"}, rules=SO_FAR) == [("f", {}, "success", None)] * 2
    assert summary([{"tool": {"name": "{{tool}}", "client": True}}], {"tool": "f"})["finish"] == "tool_calls"


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (sse(("token", {"delta": "A"})), "upstream_truncated"),
        (sse(("token", {"delta": "A"}), ("failed", "rate_limit for secret")), "upstream_rate_limited"),
        (sse(("error", "secret")), "upstream_error"),
        (sse({"error": {"message": "secret"}}), "upstream_error"),
        (sse(("token", '{"delta": "secret'), ("done", {})), "upstream_malformed"),
        (sse(("token", {"delta": {"key": "secret"}})), "upstream_unmapped"),
        (sse(("token", {"text": "secret"}), ("done", {})), "upstream_unmapped"),
        (sse({"text": "secret"}), "upstream_unmapped"),
        (b"<html>secret</html>", "upstream_not_a_stream"),
    ],
)
def test_failures(body, code):
    error = view_of("mapped", body, **OPTIONS).runs[-1].error
    assert error.code == code
    assert "secret" not in error.message


VALUES = st.recursive(
    st.sampled_from([None, True, 0, 1.5, "", "a", "ab", "{", "{}", "\ud83d"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("a"), inner),
    max_leaves=3,
)
FIELDS = st.sampled_from(["all", "more", "id", "n", "tool", "args", "d", "of", "from", "out", "failed", "x"])


@settings(max_examples=300)
@given(st.lists(st.dictionaries(FIELDS, VALUES, max_size=3), max_size=8))
def test_any_events_give_a_well_formed_log(events):
    rest = {"status": "{{x}}", "state": "{{x}}", "usage": {"input": "{{x}}"}, "source": {"url": "{{x}}"}}
    events_of("mapped", sse(*events), rules=[*SO_FAR[:2], *TOOLS, rest | {"remember": {"x": "{{x}}"}}])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"rules": []}, "at least one rule"),
        ({"rules": [{"txet": "{{a}}"}]}, "options.rules[0].txet: there is no such key. The nearest is 'text'"),
        ({"rules": [{"event": "a"}]}, "options.rules[0]: a rule must give"),
        ({"rules": [{"end": True}]}, "every event"),
        ({"rules": [{"text": "delta.text"}]}, '"{{delta.text}}"'),
        ({"rules": [{"each": "{{parts}}", "text": "{{.}}"}]}, "bare paths"),
        ({"request": {"q": "{{inptu}}"}}, "The nearest is 'input'"),
        ({"request": {"q": "{{remembered.sesion}}"}}, "The nearest is 'session'"),
        ({"method": "GET"}, "no body"),
    ],
)
def test_mistakes_are_named(change, words):
    with pytest.raises(ConfigError, match=re.escape(words)):
        read(OPTIONS | change, Mapping, "options")


def test_convert_lists_what_no_rule_matched(tmp_path):
    (tmp_path / "runwire.toml").write_text(EXAMPLES[0])
    progress = sse(*[("progress", {"step": "ranking"})] * 3)
    words = ("convert", "--config", "runwire.toml", "--backend", "helpdesk", "--to", "summary", "-")
    done = command(*words, cwd=tmp_path, stdin=progress + RICH)
    assert (done.returncode, json.loads(done.stdout)["error"]) == (0, False)
    assert done.stderr == '-: no rule matched 3 x [event progress, fields step], such as {"step": "ranking"}\n'
    nothing = command(*words, cwd=tmp_path, stdin=progress)
    assert nothing.returncode == 1
    assert done.stderr in nothing.stderr
