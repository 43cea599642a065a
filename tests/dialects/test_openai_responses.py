import json
import re

import pytest

from runwire import Remote
from runwire.dialects import registry
from runwire.model import events as ev
from runwire.model.errors import RunFailure
from runwire.model.request import File, Image, Input, Text, Tool
from tests.support.conversation import Conversation
from tests.support.streams import events_of, sse, summary_of, view_of

NAME = "openai-responses"
USAGE = {
    "input_tokens": 20,
    "output_tokens": 30,
    "input_tokens_details": {"cached_tokens": 8},
    "output_tokens_details": {"reasoning_tokens": 6},
}


def event(type, index=None, **fields):
    return {"type": f"response.{type}", "output_index": index, **fields}


def added(index, item):
    return event("output_item.added", index, item=item)


def done(index, item):
    return event("output_item.done", index, item=item)


def whole(index, item):
    return [added(index, {key: item[key] for key in ("type", "id", "call_id") if key in item}), done(index, item)]


def message_item(text, id="msg_1", annotations=(), **fields):
    content = [{"type": "output_text", "text": text, "annotations": list(annotations)}]
    return {"type": "message", "id": id, "role": "assistant", "status": "completed", "content": content} | fields


def message(index, *texts, id="msg_1", annotations=(), **fields):
    item = message_item("".join(texts), id, annotations, **fields)
    return [
        added(index, item | {"content": [], "status": "in_progress"}),
        *(event("output_text.delta", index, item_id=id, content_index=0, delta=text) for text in texts),
        *(event("output_text.annotation.added", index, item_id=id, annotation=note) for note in annotations),
        event("output_text.done", index, item_id=id, content_index=0, text="".join(texts)),
        event("content_part.done", index, item_id=id, content_index=0, part=item["content"][0]),
        done(index, item),
    ]


def reasoning_item(*parts, secret="SECRET-thoughts"):
    summary = [{"type": "summary_text", "text": part} for part in parts]
    return {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": secret}


def reasoning(index, *parts, **fields):
    records = [added(index, reasoning_item(secret="SECRET-unfinished"))]
    for at, part in enumerate(parts):
        records.append(event("reasoning_summary_text.delta", index, item_id="rs_1", summary_index=at, delta=part))
        records.append(event("reasoning_summary_text.done", index, item_id="rs_1", summary_index=at, text=part))
    return [*records, done(index, reasoning_item(*parts, **fields))]


def call_item(id, name, arguments, **fields):
    return {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name, "arguments": arguments} | fields


def call(index, id, name, *pieces, **fields):
    deltas = [event("function_call_arguments.delta", index, item_id=f"fc_{id}", delta=piece) for piece in pieces]
    item = call_item(id, name, "".join(pieces), **fields)
    return [added(index, item | {"arguments": ""}), *deltas, done(index, item)]


def response(*records, ending="completed", **fields):
    first = event("created", response={"status": "in_progress", "output": [], "usage": None})
    last = event(ending, response={"status": ending, "output": [], "usage": USAGE} | fields)
    return sse(*((record["type"], record) for record in (first, *records, last)))


def cut_short(*records, reason="max_output_tokens", **fields):
    return response(*records, ending="incomplete", incomplete_details={"reason": reason}, **fields)


def answer(*texts):
    return response(*message(0, *texts))


SEARCH = {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": "search", "query": "sea"}}
CITATION = {"type": "url_citation", "url": "https://example.com/tides", "title": "Tides"}
_RICH = [
    *reasoning(0, "Look it up.", "Then book."),
    *whole(1, SEARCH),
    *message(2, "Marée ", "haute 🌊 ", "at six.", annotations=[CITATION], phase="commentary"),
    *call(3, "call_a", "book", '{"boat"', ': "小舟"}'),
    *call(4, "call_b", "remind", '{"at"', ":5}"),
]
_RICH_OUTPUT = [record["item"] for record in _RICH if record["type"] == "response.output_item.done"]
RICH = response(*_RICH, output=_RICH_OUTPUT)


def check_request(body):
    """The rules by which the API refuses a request that relies on nothing stored."""
    items = body["input"]
    assert items
    assert body["store"] is False
    awaited, programs, reasoned = [], set(), False
    for item, following in zip(items, [*items[1:], None], strict=True):
        kind = item["type"]
        assert "created_by" not in item
        assert (item.get("caller") or {}).get("caller_id") in {None, *programs}
        if kind == "message":
            parts = [{"text": item["content"]}] if isinstance(item["content"], str) else item["content"]
            assert parts
            assert all(part["text"].strip() for part in parts if "text" in part)
            side = {"user": "input_", "assistant": "output_"}[item["role"]]
            assert all(part["type"].startswith(side) for part in parts if "type" in part)
            assert reasoned or "id" not in item
            if item["role"] == "user":
                assert not awaited
                reasoned = False
        elif kind == "reasoning":
            assert item.get("encrypted_content") or item.get("content")
            assert isinstance(item["summary"], list)
            assert following
            assert following.get("role") != "user"
            assert not following["type"].endswith("_output")
            assert following.get("id") or not item.get("encrypted_content")
            reasoned = True
        elif kind in ("function_call", "custom_tool_call"):
            assert 0 < len(item["call_id"]) <= 64
            assert item["call_id"] not in awaited
            assert re.fullmatch(r"[\w-]+", item["name"], re.ASCII)
            assert kind != "function_call" or isinstance(json.loads(item["arguments"]), dict)
            assert reasoned or "id" not in item
            awaited.append(item["call_id"])
        elif kind in ("function_call_output", "custom_tool_call_output"):
            assert awaited.pop(0) == item["call_id"]
            assert isinstance(item["output"], str)
        elif kind == "program":
            programs.add(item["call_id"])
    assert not awaited


def after(body, **options):
    return Conversation().say("Hi").reply(NAME, body, **options)


def sent(talk):
    """The items after the user's first message."""
    body = talk.request(NAME).body
    check_request(body)
    return body["input"][1:]


def kinds(items):
    return [item["type"] for item in items]


def altered(value, change):
    """A copy in which each field has passed through `change`. One that becomes None is left out."""
    if isinstance(value, list):
        return [altered(item, change) for item in value]
    if isinstance(value, dict):
        return {key: new for key, item in value.items() if (new := change(key, altered(item, change))) is not None}
    return value


def test_a_rich_response():
    assert summary_of(NAME, RICH) == {
        "text": "Marée haute 🌊 at six.",
        "reasoning": "Look it up.Then book.",
        "tool_calls": [
            {"id": "call_a", "name": "book", "arguments": {"boat": "小舟"}},
            {"id": "call_b", "name": "remind", "arguments": {"at": 5}},
        ],
        "server_tool_calls": [{"id": "ws_1", "name": "web_search", "arguments": SEARCH["action"]}],
        "usage": {"input": 20, "output": 30},
        "finish": "tool_calls",
        "error": False,
    }
    view = view_of(NAME, RICH)
    assert view.runs[0].usage == ev.Usage(input=20, output=30, cached=8, reasoning=6)
    assert [(b.url, b.title) for b in view.messages[0].blocks if b.kind == "source"] == [(CITATION["url"], "Tides")]
    assert not re.search(b"SECRET|rs_1|msg_1|fc_", ev.encode_lines([ev.public(e) for e in events_of(NAME, RICH)]))


def test_it_is_detected():
    assert registry.detect(RICH).name == NAME
    assert not registry.load(NAME).recognises(b"", {"type": "text-delta", "delta": "Hi"})
    assert not registry.load(NAME).recognises(b"", {"type": ["response.created"]})


@pytest.mark.parametrize("closing_list", [True, False])
@pytest.mark.parametrize("dropped", ["added", "delta", "added|delta", "delta|item.done", "done", r"text\.done"])
def test_any_copy_of_an_item_is_enough_and_none_counts_twice(dropped, closing_list):
    body = response(*(r for r in _RICH if not re.search(dropped, r["type"])), output=_RICH_OUTPUT * closing_list)
    keys = ["text", "reasoning"] + ["tool_calls"] * (closing_list or dropped != "delta|item.done")
    summary, expected = summary_of(NAME, body), summary_of(NAME, RICH)
    assert [summary[key] for key in keys] == [expected[key] for key in keys]


def test_items_only_in_the_last_event():
    assert summary_of(NAME, response(output=_RICH_OUTPUT)) == summary_of(NAME, RICH)


@pytest.mark.parametrize("index", ["kept", "absent", "always 0"])
@pytest.mark.parametrize("ids", ["kept", "absent", "rotating"])
def test_unreliable_indexes_and_ids(index, ids):
    counter = iter(range(1000))

    def change(key, value):
        if key == "output_index":
            return {"kept": value, "absent": None, "always 0": 0}[index]
        if key in ("id", "item_id") and value != "ws_1":
            return {"kept": value, "absent": None, "rotating": f"id{next(counter)}"}[ids]
        return value

    body = response(*altered(_RICH, change), output=altered(_RICH_OUTPUT, change))
    assert summary_of(NAME, body) == summary_of(NAME, RICH)


@pytest.mark.parametrize("indexes", [(0, 1), (0, 0), (None, None)])
def test_interleaved_calls(indexes):
    one, two = call(indexes[0], "a", "f", '{"n"', ":1}"), call(indexes[1], "b", "g", '{"n"', ":2}")
    summary = summary_of(NAME, response(*(record for pair in zip(one, two, strict=True) for record in pair)))
    assert [(made["id"], made["arguments"]) for made in summary["tool_calls"]] == [("a", {"n": 1}), ("b", {"n": 2})]


def test_deltas_that_name_a_call_by_its_call_id():
    items = [{"type": "function_call", "call_id": id, "name": "f", "arguments": ""} for id in "ab"]
    deltas = [event("function_call_arguments.delta", item_id=id, delta=f'{{"of":"{id}"}}') for id in "ab"]
    body = response(*(added(None, item) for item in items), *deltas, *(done(None, item) for item in items))
    assert [made.arguments for made in view_of(NAME, body).tool_calls] == [{"of": "a"}, {"of": "b"}]


def test_closing_events_add_only_what_is_missing():
    halves = [event("output_text.delta", 0, content_index=1, delta=half) for half in ("\ud83c", "\udf0a")]
    body = response(*halves, done(0, message_item("🌊 rising")), done(0, message_item("🌊 rising")))
    assert summary_of(NAME, body)["text"] == "🌊 rising"
    assert summary_of(NAME, response(*halves, done(0, message_item("Other words"))))["text"] == "🌊"


def test_arguments_only_in_their_done_event_or_none_at_all():
    only = event("function_call_arguments.done", 0, item_id="fc_a", arguments='{"n":1}')
    view = view_of(NAME, response(added(0, call_item("a", "f", "")), only, *call(1, "b", "g")))
    assert [(made.status, made.arguments) for made in view.tool_calls] == [("ready", {"n": 1}), ("ready", {})]


def test_unknown_events_missing_names_and_a_gateways_done():
    novel = event("shell_call_output_content.delta", 0, delta={"stdout": "x"}, error="of a tool")
    body = sse(novel, {"type": "keepalive"}, *message(0, "Hi"), event("completed", response=None), "[DONE]")
    summary = summary_of(NAME, body)
    assert (summary["text"], summary["finish"], summary["usage"]) == ("Hi", "stop", None)


@pytest.mark.parametrize(
    ("tail", "code"),
    [
        ([], "upstream_truncated"),
        (["[DONE]"], "upstream_truncated"),
        ([{"type": "error", "code": "rate_limit_exceeded"}, event("completed")], "upstream_rate_limited"),
        ([{"error": {"code": "insufficient_quota"}}], "upstream_quota"),
        ([event("completed", response={"status": "failed"})], "upstream_error"),
        ([event("output_text.delta", 0, delta=5)], "upstream_malformed"),
    ],
)
def test_failures_keep_the_text(tail, code):
    view = view_of(NAME, sse(*message(0, "Hi"), *tail))
    assert (view.runs[0].error.code, view.messages[0].blocks[0].text) == (code, "Hi")


def test_a_failed_response_keeps_its_usage_and_is_judged_by_its_error_alone():
    body = response(ending="failed", error={"code": "server_error"}, instructions="Mind the context window.")
    run = view_of(NAME, body).runs[0]
    assert (run.error.code, run.usage.output) == ("upstream_error", 30)


@pytest.mark.parametrize(
    ("reason", "finish"), [("max_output_tokens", "length"), ("content_filter", "content_filter"), ("new", "other")]
)
def test_reasons_to_be_incomplete(reason, finish):
    last = events_of(NAME, cut_short(*call(0, "a", "f", "{}"), reason=reason))[-1]
    assert (last.finish, (last.private or {}).get("finish", last.finish)) == (finish, reason)


@pytest.mark.parametrize(
    "body",
    [
        cut_short(*call(0, "a", "f", '{"n":', status="incomplete")),
        cut_short(*call(0, "a", "f", "{}", status="incomplete")),
        cut_short(*call(0, "a", "f", "{}")[:-1]),
        cut_short(done(0, {"type": "custom_tool_call", "name": "f", "input": "DROP", "status": "incomplete"})),
        response(*call(0, "a", "f", '{"n":')),
    ],
    ids=["torn", "parses", "never done", "free text", "said to be complete"],
)
def test_a_cut_call_fails_and_is_not_sent_back(body):
    talk = after(body)
    assert [(made.status, made.arguments) for made in talk.view.tool_calls] == [("failure", None)]
    assert sent(talk.say("On")) == []


def test_a_refusal():
    item = message_item("", content=[{"type": "refusal", "refusal": "No, sorry."}])
    summary = summary_of(NAME, response(event("refusal.delta", 0, delta="No,"), done(0, item)))
    assert (summary["text"], summary["refusal"]) == ("", "No, sorry.")


def test_a_turn_goes_back_as_it_came():
    assert sent(after(RICH).answer_calls({"ok": True})) == [
        reasoning_item("Look it up.", "Then book."),
        SEARCH,
        message_item("Marée haute 🌊 at six.", phase="commentary"),
        call_item("call_a", "book", '{"boat": "小舟"}'),
        call_item("call_b", "remind", '{"at":5}'),
        {"type": "function_call_output", "call_id": "call_a", "output": '{"ok":true}'},
        {"type": "function_call_output", "call_id": "call_b", "output": '{"ok":true}'},
    ]


@pytest.mark.parametrize("stopped", [True, False])
def test_the_request_is_valid_wherever_the_stream_ended(stopped):
    for cut in re.finditer(b"\n\n", RICH):
        assert "unfinished" not in json.dumps(sent(after(RICH[: cut.end()], stop=stopped).say("On")))


def test_without_its_reasoning_a_turn_goes_back_without_ids():
    body = response(*reasoning(0, "Hm", secret=None), *whole(1, SEARCH), *message(2, "Hi", phase="final_answer"))
    plain = {"type": "message", "role": "assistant", "content": "Hi", "phase": "final_answer"}
    assert sent(after(body).start()) == [plain]


def test_encrypted_content_that_comes_only_in_the_last_event():
    body = response(*reasoning(0, "Hm", secret=None), *message(1, "Hi"), output=[reasoning_item("Hm")])
    assert sent(after(body).start()) == [reasoning_item("Hm"), message_item("Hi")]


def test_an_open_models_reasoning_is_shown_once_and_goes_back_in_full():
    item = reasoning_item("Hm.", secret="") | {"content": [{"type": "reasoning_text", "text": "Hm."}]}
    body = response(event("reasoning_text.delta", 0, delta="Hm."), done(0, item), *call(1, "a", "f", "{}"))
    assert summary_of(NAME, body)["reasoning"] == "Hm."
    assert sent(after(body).answer_calls())[0] == item | {"summary": []}


def test_another_providers_turn_keeps_only_text_and_client_calls():
    items = sent(after(RICH, origin="elsewhere").answer_calls())
    assert kinds(items) == ["message", *["function_call"] * 2, *["function_call_output"] * 2]
    assert not any("id" in item for item in items)


LOGS = [{"type": "logs", "logs": "4"}]
STDOUT = [{"stdout": "a.txt", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}]
SHELL = {"type": "shell_call", "id": "sh", "call_id": "c", "action": {"commands": ["ls"]}}


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        (
            [{"type": "code_interpreter_call", "id": "ci", "code": "2+2", "container_id": "box", "outputs": LOGS}],
            ("code_interpreter", {"code": "2+2"}, "success", LOGS),
        ),
        (
            [{"type": "file_search_call", "id": "fs", "queries": ["q"], "results": [{"file_id": "f", "text": "T"}]}],
            ("file_search", {"queries": ["q"]}, "success", [{"text": "T"}]),
        ),
        (
            [{"type": "mcp_call", "id": "m", "name": "ask", "arguments": '{"q": 1}', "output": "Yes", "error": None}],
            ("ask", {"q": 1}, "success", "Yes"),
        ),
        (
            [{"type": "mcp_call", "id": "m", "name": "ask", "arguments": "{}", "output": None, "error": "SECRET"}],
            ("ask", {}, "failure", None),
        ),
        (
            [
                SHELL | {"environment": {"type": "container_reference"}},
                {"type": "shell_call_output", "id": "o", "call_id": "c", "output": STDOUT},
            ],
            ("shell", {"commands": ["ls"]}, "success", STDOUT),
        ),
        (
            [
                {"type": "tool_search_call", "id": "ts", "call_id": None, "execution": "server", "arguments": {}},
                {"type": "tool_search_output", "id": "o", "call_id": None, "tools": [{"name": "f", "strict": True}]},
            ],
            ("tool_search", {}, "success", [{"name": "f"}]),
        ),
    ],
)
def test_the_providers_tools_show_their_results_and_go_back_whole(items, expected):
    talk = after(response(*(record for at, item in enumerate(items) for record in whole(at, item))))
    (made,) = talk.view.tool_calls
    assert (made.name, made.arguments, made.status, made.result) == expected
    assert (made.executor, talk.view.runs[0].finish) == ("provider", "stop")
    assert sent(talk.start()) == items


def test_a_generated_image_is_stored_once_and_goes_back():
    item = {"type": "image_generation_call", "id": "ig", "status": "completed", "result": "UElYRUxT"}
    talk = after(response(*whole(0, item | {"output_format": "webp"})))
    image = talk.view.messages[-1].blocks[-1]
    assert (image.kind, image.url, image.media_type) == ("image", "data:image/webp;base64,UElYRUxT", "image/webp")
    assert ev.encode_lines(talk.events).count(b"UElYRUxT") == 1
    assert sent(talk.start()) == [item]


def test_a_plot_is_an_image():
    outputs = [{"type": "image", "url": "data:image/png;base64,UE5H"}, *LOGS]
    view = view_of(NAME, response(done(0, {"type": "code_interpreter_call", "code": "plot()", "outputs": outputs})))
    assert (view.tool_calls[0].result, view.messages[0].blocks[-1].media_type) == (LOGS, "image/png")


PROGRAM = {"type": "program", "id": "cm", "call_id": "p", "code": "roll()", "fingerprint": "SECRET"}
CALLER = {"type": "program", "caller_id": "p"}


def test_a_program_that_calls_a_client_tool_gets_its_result_in_a_later_response():
    body = response(*whole(0, PROGRAM), *call(1, "a", "roll", "{}", caller=CALLER))
    talk = after(body).answer_calls("4")
    assert [item.get("caller") for item in sent(talk)] == [None, CALLER, CALLER]
    output = {"type": "program_output", "id": "o", "call_id": "p", "result": "four", "status": "completed"}
    items = sent(talk.reply(NAME, response(*whole(0, output))).start())
    assert (items[0], items[-1], talk.view.tool_calls[0].result) == (PROGRAM, output, "four")
    assert kinds(sent(after(body).say("Never mind"))) == ["function_call", "function_call_output", "message"]


@pytest.mark.parametrize(
    ("item", "result", "output"),
    [
        (
            {"type": "custom_tool_call", "name": "sql", "input": "SELECT 1"},
            "1",
            {"type": "custom_tool_call_output", "output": "1"},
        ),
        (
            {"type": "apply_patch_call", "status": "completed", "operation": {"type": "delete_file", "path": "a"}},
            "Gone",
            {"type": "apply_patch_call_output", "status": "completed", "output": "Gone"},
        ),
        (
            {"type": "shell_call", "action": {"commands": ["ls"]}},
            "a.txt",
            {"type": "shell_call_output", "output": STDOUT},
        ),
        (
            {"type": "tool_search_call", "execution": "client", "arguments": {"q": "dice"}},
            [{"name": "roll"}],
            {"type": "tool_search_output", "execution": "client", "tools": [{"name": "roll"}]},
        ),
    ],
)
def test_other_tools_that_the_client_runs(item, result, output):
    talk = after(response(added(0, item | {"call_id": "c"}), done(0, item | {"call_id": "c", "created_by": "x"})))
    assert sent(talk.answer_calls(result)) == [item | {"call_id": "c"}, output | {"call_id": "c"}]


def test_a_call_id_that_changes_and_a_result_that_has_no_form_of_its_own():
    item = {"type": "tool_search_call", "id": "ts", "execution": "client", "arguments": {"q": 1}}
    talk = after(response(added(0, item | {"call_id": "early"}), done(0, item | {"call_id": "final"})))
    assert [made.id for made in talk.view.tool_calls] == ["final"]
    assert kinds(sent(talk.answer_calls("Nothing found"))) == ["function_call", "function_call_output"]


def test_a_function_that_the_server_answered_is_not_left_to_the_client():
    output = {"type": "function_call_output", "call_id": "a", "output": "4"}
    talk = after(response(*call(0, "a", "roll", "{}"), *whole(1, output)))
    assert talk.view.tool_calls[0].status == "success"
    assert sent(talk.start())[1:] == [output]


def test_opaque_items_are_private_and_keep_their_place():
    listing = {"type": "mcp_list_tools", "id": "l", "tools": [{"name": "SECRET"}]}
    compaction = {"type": "compaction", "id": "c", "encrypted_content": "SECRET"}
    talk = after(response(added(0, listing | {"tools": []}), *whole(1, compaction), output=[listing, compaction]))
    assert b"SECRET" not in ev.encode_lines([ev.public(item) for item in talk.events])
    assert sent(talk.start()) == [listing, compaction]


def test_a_request_for_approval_interrupts_and_does_not_go_back_unanswered():
    talk = after(response(*reasoning(0), *whole(1, {"type": "mcp_approval_request", "id": "r", "name": "erase"})))
    assert talk.view.runs[0].finish == "interrupt"
    assert kinds(sent(talk.say("On"))) == ["message"]


@pytest.mark.parametrize("then", ["called", "cut", "refused"])
async def test_a_providers_request_for_approval_is_a_question(host, upstream, then):
    asking = {"type": "mcp_approval_request", "id": "r", "name": "erase", "server_label": "s", "arguments": "{}"}
    called = asking | {"type": "mcp_call", "id": "c", "approval_request_id": "r", "output": "gone"}
    second = {"called": response(*whole(0, called)), "cut": b"", "refused": answer("No.")}[then]
    upstream.answer(response(*whole(0, asking)), second, answer("Bye."))
    client = await host(Remote(dialect=NAME, url=upstream.url, model="m"))
    await client.run()
    (question,) = (await client.view())["interrupts"]
    assert (question["kind"], question["data"]["name"], question.get("editable")) == ("approval", "erase", None)
    await client.settled(await client.answer(question["id"], {"approved": then != "refused"}))
    await client.run()
    _, answering, later = (exchange.body["input"] for exchange in upstream.exchanges)
    reply = {"type": "mcp_approval_response", "approval_request_id": "r", "approve": then != "refused"}
    assert answering[1:] == [asking, reply]
    assert (reply in later) == (then != "cut")


def test_the_request():
    talk = Conversation().start(Input("assistant", [Text("Welcome.")]), Input("user", [Text("Hi")]))
    request = talk.request(NAME, instructions="Be brief.", tools=[Tool("f", "Does.")], params={"max_tokens": 50})
    schema = {"type": "object", "properties": {}}
    assert request.path == "/responses"
    assert request.body == {
        "model": "m",
        "instructions": "Be brief.",
        "input": [
            {"type": "message", "role": "assistant", "content": "Welcome."},
            {"type": "message", "role": "user", "content": "Hi"},
        ],
        "tools": [{"type": "function", "name": "f", "description": "Does.", "parameters": schema, "strict": False}],
        "max_output_tokens": 50,
        "store": False,
        "stream": True,
    }


def test_only_a_model_that_reasons_is_asked_for_encrypted_reasoning():
    talk = Conversation().say("Hi")
    asked = ["o3", "gpt-5.1", "openai/gpt-5-mini", "grok-4"]
    models = [*asked, "gpt-4o", "gpt-4.1", "gpt-35-turbo", "gpt-5-chat-latest", "olmo2"]
    assert [model for model in models if "include" in talk.request(NAME, model=model).body] == asked


def test_images_and_files():
    image, pdf, wav = "data:image/png;base64,UE5H", "data:application/pdf;base64,UERG", "data:audio/wav;base64,AAAA"
    talk = Conversation().say("See", Image(image), File(pdf), File("https://example.com/a.pdf"), File(wav))
    assert talk.request(NAME).body["input"][0]["content"] == [
        {"type": "input_text", "text": "See"},
        {"type": "input_image", "image_url": image, "detail": "auto"},
        {"type": "input_file", "filename": "file.pdf", "file_data": pdf},
        {"type": "input_file", "file_url": "https://example.com/a.pdf"},
        {"type": "input_audio", "audio_url": wav},
    ]


@pytest.mark.parametrize("url", ["data:video/mp4;base64,AAAA", "https://example.com/a.mp3", "gs://bucket/a.pdf"])
def test_input_that_the_api_cannot_take(url):
    with pytest.raises(RunFailure) as caught:
        Conversation().say(File(url)).request(NAME)
    assert caught.value.code == "unsupported_input"
