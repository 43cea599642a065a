"""What no real server here produces. pydantic-ai's own AG-UI adapter is run in backends/test_pydantic_ai.py."""

import json

import pytest
from ag_ui.core import EventType, RunAgentInput
from hypothesis import given
from hypothesis import strategies as st

from runwire.backends.remote import Remote
from runwire.dialects import registry
from runwire.dialects.ag_ui.decoder import TYPES
from runwire.model.events import Custom
from tests.support.gateway import said
from tests.support.streams import events_of, recordings, sse, summary_of, view_of


def event(type, **fields):
    return {"type": type, **fields}


def text(id, *deltas, prefix="TEXT", **fields):
    return [
        event(f"{prefix}_MESSAGE_START", messageId=id, **fields),
        *(event(f"{prefix}_MESSAGE_CONTENT", messageId=id, delta=delta, **fields) for delta in deltas),
        event(f"{prefix}_MESSAGE_END", messageId=id, **fields),
    ]


def call(id, name, arguments="{}", **fields):
    return [
        event("TOOL_CALL_START", toolCallId=id, toolCallName=name, **fields),
        event("TOOL_CALL_ARGS", toolCallId=id, delta=arguments),
        event("TOOL_CALL_END", toolCallId=id),
    ]


def result(id, content="ok"):
    return event("TOOL_CALL_RESULT", messageId=f"result-{id}", toolCallId=id, content=content)


def encrypted(id, value):
    return event("REASONING_ENCRYPTED_VALUE", subtype="message", entityId=id, encryptedValue=value)


def run(*events, **ending):
    ids = {"threadId": "t", "runId": "r"}
    return sse(event("RUN_STARTED", **ids), *events, event("RUN_FINISHED", **ids, **ending))


def answer(*texts):
    return run(*text("m", *texts))


def surface(*operations):
    content = {"a2ui_operations": [{"version": "v0.9"} | operation for operation in operations]}
    return event("ACTIVITY_SNAPSHOT", messageId="ui", activityType="a2ui-surface", content=content)


def label(words):
    return {"updateComponents": {"surfaceId": "s", "components": [{"id": "root", "component": "Text", "text": words}]}}


CREATE = {"createSurface": {"surfaceId": "s", "catalogId": "https://a2ui.org/specification/v0_9/basic_catalog.json"}}
RICH = run(
    event("STEP_STARTED", stepName="plan"),
    event("STATE_SNAPSHOT", snapshot={"todo": []}),
    *text("think", "Hm.", prefix="REASONING"),
    encrypted("think", "sealed"),
    *text("m1", "Let me ", "look."),
    *call("c1", "research", '{"topic":"tea"}', parentMessageId="m1"),
    event("SUBAGENT_STARTED", subagentRunId="a", name="research", parentToolCallId="c1"),
    *text("m2", "Found.", subagentRunId="a"),
    event("STATE_DELTA", delta=[{"op": "add", "path": "/todo/-", "value": "brew"}], subagentRunId="a"),
    event("SUBAGENT_FINISHED", subagentRunId="a"),
    result("c1"),
    encrypted("result-c1", "late"),
    event("ACTIVITY_SNAPSHOT", messageId="bar", activityType="progress", content={"done": 0}),
    event("ACTIVITY_DELTA", messageId="bar", patch=[{"op": "replace", "path": "/done", "value": 1}]),
    event("CUSTOM", name="note", value=1),
    event("RAW", event={"prompt": "hidden"}),
    event("STEP_FINISHED", stepName="plan"),
    *text("m3", "Tea it is."),
    usage=[{"inputTokens": 3, "outputTokens": 4}, {"inputTokens": 2, "outputTokens": 3}],
)


@pytest.fixture
def behind(host, upstream):
    async def start(*bodies, **settings):
        upstream.answer(*bodies)
        return await host(Remote(dialect="ag-ui", url=upstream.url, **settings))

    return start


def sent(upstream):
    body = upstream.exchanges[-1].body
    assert not RunAgentInput.model_validate(body).model_extra
    return body


def test_every_event_of_the_protocol_is_known():
    assert {kind.value for kind in EventType} <= TYPES


def test_recordings_are_recognised_and_well_formed():
    for body in recordings("ag-ui"):
        assert registry.detect(body).name == "ag-ui"
        events_of("ag-ui", body)


def test_a_rich_run():
    view = view_of("ag-ui", RICH)
    assert [(m.namespace, [block.kind for block in m.blocks]) for m in view.messages] == [
        ((), ["reasoning", "text", "toolCall"]),
        (("research:a",), ["text"]),
        ((), ["toolResult"]),
        ((), ["text"]),
    ]
    assert (view.state, view.subagents[0].tool_call_id) == ({"todo": ["brew"]}, "c1")
    assert [(item.name, item.data) for item in view.custom] == [("progress", {"done": 1}), ("note", 1)]
    assert (view.runs[0].usage.input, view.runs[0].usage.output) == (5, 7)


def test_interleaved_messages_stay_apart():
    view = view_of(
        "ag-ui", run(*(e for pair in zip(text("a", "1", "2"), text("b", "3", "4"), strict=True) for e in pair))
    )
    assert [(message.id, message.text) for message in view.messages] == [("a", "12"), ("b", "34")]


def test_shorthand_older_events_and_missing_starts():
    summary = summary_of(
        "ag-ui",
        run(
            event("THINKING_START"),
            *text(None, "Old ", prefix="THINKING_TEXT"),
            event("REASONING_MESSAGE_CHUNK", messageId="r", delta="and "),
            event("REASONING_MESSAGE_CHUNK", delta="new."),
            event("TEXT_MESSAGE_END", messageId="never"),
            event("TEXT_MESSAGE_CONTENT", messageId="m", delta="Hi"),
            event("FUTURE", name={"not": "a string"}),
            event("TOOL_CALL_CHUNK", toolCallId="a", toolCallName="f", delta='{"n":'),
            event("TOOL_CALL_CHUNK", toolCallId="b", toolCallName="f", delta='{"n":2}'),
            event("TOOL_CALL_CHUNK", toolCallId="a", delta="1"),
            event("TOOL_CALL_CHUNK", delta="}"),
        ),
    )
    assert (summary["reasoning"], summary["text"], summary["finish"]) == ("Old and new.", "Hi", "tool_calls")
    assert [call["arguments"] for call in summary["tool_calls"]] == [{"n": 1}, {"n": 2}]


def test_a_subagents_failure_is_its_own():
    view = view_of(
        "ag-ui",
        run(
            event("SUBAGENT_STARTED", subagentRunId="a", name="outer"),
            event("SUBAGENT_STARTED", subagentRunId="b", name="inner", parentSubagentRunId="a"),
            *text("m", "Half", subagentRunId="b")[:2],
            event("SUBAGENT_ERROR", subagentRunId="b", message="hunter2"),
            event("RUN_STARTED", runId="inner"),
            event("RUN_FINISHED", runId="inner"),
            *text("n", "Done"),
        ),
    )
    assert [(sub.namespace[-1], sub.status) for sub in view.subagents] == [
        ("outer:a", "complete"),
        ("inner:b", "failed"),
    ]
    assert "hunter2" not in view.subagents[1].error.message
    assert ([message.status for message in view.messages], view.runs[0].status) == (["failed", "complete"], "complete")


@pytest.mark.parametrize(
    ("body", "ending"),
    [
        (run(outcome={"type": "cancelled"}), "cancelled"),
        (sse(*text("m", "cut")), "upstream_truncated"),
        (answer("whole") + sse(event("RUN_STARTED")), "upstream_truncated"),
        (sse(event("RUN_ERROR", message="rate_limit")), "upstream_rate_limited"),
        (run(event("STATE_DELTA", delta=[{"op": "remove", "path": "/a/b"}])), "upstream_malformed"),
        (run(event("TOOL_CALL_ARGS", toolCallId="c", delta="{}")), "upstream_malformed"),
        (run(outcome="interrupt", interrupt={"id": "i"}), "interrupted"),
    ],
)
def test_endings(body, ending):
    ended = view_of("ag-ui", body).runs[0]
    assert (ended.error.code if ended.error else ended.status) == ending


IDS = st.sampled_from(["a", "b", None])
VALUES = st.sampled_from(
    ["x", "{}", "\ud83d", 1, None, {"a": [1]}, [{"op": "add", "path": "/a", "value": 1}], [{}], [1]]
)
NAMED = "messageId toolCallId toolCallName parentMessageId subagentRunId parentSubagentRunId entityId encryptedValue"
FIELDS = dict.fromkeys(NAMED.split(), IDS) | dict.fromkeys(["delta", "content", "patch", "snapshot", "value"], VALUES)
EVENTS = st.fixed_dictionaries({"type": st.sampled_from(sorted(TYPES - {"RUN_ERROR"}))}, optional=FIELDS)


@given(st.lists(EVENTS, max_size=25))
def test_any_events_give_a_well_formed_log(events):
    events_of("ag-ui", run(*events))


async def test_the_request_has_the_backends_own_ids_and_secrets(behind, upstream):
    client = await behind(RICH, answer("Bye."), params={"mood": "calm"})
    await client.run("Tea?")
    tool, context = {"name": "locate"}, {"description": "Note", "value": {"n": 1}}
    await client.run("Thanks", tools=[tool], context=[context])
    body = sent(upstream)
    assert [(m["id"], m.get("encryptedValue"), m.get("subagentRunId")) for m in body["messages"][1:-1]] == [
        ("think", "sealed", None),
        ("m1", None, None),
        ("result-c1", "late", None),
        ("m2", None, "a"),
        ("m3", None, None),
    ]
    assert (body["threadId"], body["state"], body["forwardedProps"]) == ("t", {"todo": ["brew"]}, {"mood": "calm"})
    assert (body["tools"][0]["name"], body["context"][0]["value"]) == ("locate", '{"n":1}')
    shown = json.dumps([await client.events(), await client.view()])
    assert not any(secret in shown for secret in ("sealed", "hidden", '"late"'))


async def test_a_branch_is_a_new_conversation_for_the_backend(behind, upstream):
    client = await behind(answer("Hi."))
    await client.run(runId="first")
    await client.run("Two")
    await client.run("Other", parentRunId="first")
    await client.run("More")
    first, second, branch, later = (exchange.body["threadId"] for exchange in upstream.exchanges)
    assert first == second != branch == later
    assert len({message["id"] for message in sent(upstream)["messages"]}) == 5


async def test_a_subagents_question_is_answered_and_its_call_is_not_repeated(behind, upstream):
    started = event("SUBAGENT_STARTED", subagentRunId="a", name="clerk")
    burn = call("c", "burn", subagentRunId="a")
    paused = event("SUBAGENT_FINISHED", subagentRunId="a", outcome={"type": "suspended", "interruptIds": ["i/1"]})
    asked = [
        {"id": "i/1", "reason": "tool_call", "toolCallId": "c"},
        {"id": "i2", "responseSchema": {"type": "string"}},
    ]
    asking = run(started, *burn, paused, outcome={"type": "interrupt", "interrupts": asked})
    client = await behind(asking, run(started, *burn, result("c")))
    await client.run()
    approval, form = (await client.view())["interrupts"]
    assert (approval["kind"], approval["namespace"], form["kind"]) == ("approval", ["clerk:a"], "input")
    await client.answer(approval["id"], {"approved": True})
    await client.answer(form["id"], "Ada")
    await client.events()
    assert sent(upstream)["resume"] == [
        {"interruptId": "i/1", "status": "resolved", "payload": {"approved": True}},
        {"interruptId": "i2", "status": "resolved", "payload": "Ada"},
    ]
    assert [(made["id"], made["status"]) for made in (await client.view())["toolCalls"]] == [("c", "success")]


async def test_langgraphs_older_interrupt_is_a_question(behind, upstream):
    client = await behind(run(event("CUSTOM", name="on_interrupt", value="Name?")))
    await client.run()
    [asked] = (await client.view())["interrupts"]
    await client.answer(asked["id"], "Ada")
    await client.events()
    assert (asked["message"], sent(upstream)["forwardedProps"]) == ("Name?", {"command": {"resume": "Ada"}})
    await client.run("Never mind")
    assert "resume" not in sent(upstream)
    assert sent(upstream)["threadId"] != "t"


async def test_surfaces_are_not_repeated_and_an_action_goes_back(behind, upstream):
    first = run(surface(CREATE), surface(CREATE, label("A")), surface(CREATE, label("AB")))
    client = await behind(first, run(surface(CREATE, label("AB"), label("C"))))
    await client.run()
    await client.run([{"kind": "action", "name": "pick", "surfaceId": "s"}])
    assert sent(upstream)["forwardedProps"]["a2uiAction"]["userAction"]["name"] == "pick"
    view = await client.view()
    assert [len(message["blocks"]) for message in view["messages"] if message["role"] == "assistant"] == [3, 1]
    assert view["surfaces"]["s"]["components"]["root"]["text"] == "C"


async def test_a_snapshot_gives_only_what_was_not_streamed(behind):
    def snapshot(*messages):
        return event("MESSAGES_SNAPSHOT", messages=[{"id": f"s{n}"} | m for n, m in enumerate(messages)])

    def spoken(*texts):
        return [{"role": ("user", "assistant")[n % 2], "content": words} for n, words in enumerate(texts)]

    returned = {"role": "tool", "toolCallId": "c", "content": "found"}
    client = await behind(
        run(snapshot(*spoken("one", "Only here."))),
        run(*call("c", "f"), *text("m", "Once."), snapshot(*spoken("one", "Only here.", "two", "Once."), returned)),
        run(snapshot(*spoken("one", "Only here.", "two", "Once."))),
    )
    for words in ("one", "two", "three"):
        await client.run(words)
    view = await client.view()
    assert [words for _, words in said(view) if words] == ["one", "Only here.", "two", "Once.", "three"]
    assert view["toolCalls"][0]["result"] == "found"


@pytest.mark.parametrize(("after", "code"), [("RUN_ERROR", "upstream_error"), ("RUN_STARTED", "upstream_truncated")])
def test_a_finished_run_is_not_always_the_end(after, code):
    view = view_of("ag-ui", answer("Hi") + sse(event(after)))
    assert (view.runs[0].error.code, view.messages[0].text) == (code, "Hi")


@pytest.mark.parametrize("between", [[], [event("TEXT_MESSAGE_CHUNK", messageId="m", delta="x")]])
@pytest.mark.parametrize("last", ["RUN_FINISHED", "RUN_ERROR"])
def test_an_activity_that_is_patched_often_is_logged_within_bounds(between, last):
    lines = [f"line {n}" for n in range(3000)]
    records = [event("RUN_STARTED"), event("ACTIVITY_SNAPSHOT", messageId="a", activityType="log", content=[])]
    for line in lines:
        records += [
            event("ACTIVITY_DELTA", messageId="a", patch=[{"op": "add", "path": "/-", "value": line}]),
            *between,
        ]
    body = sse(*records, event(last))
    versions, again = (
        [each.data for each in events_of("ag-ui", *reads) if isinstance(each, Custom)]
        for reads in ([body], body.splitlines(keepends=True))
    )
    assert versions == again
    assert (versions[:3], versions[-1]) == ([[], lines[:1], lines[:2]], lines)
    assert len(json.dumps(versions)) < 16 * len(body)
