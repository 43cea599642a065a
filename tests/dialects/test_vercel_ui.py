"""What no real server here produces. pydantic-ai's own Vercel adapter is run in backends/test_pydantic_ai.py."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runwire.backends.remote import Remote
from runwire.backends.transports import base
from runwire.dialects import registry
from tests.support.gateway import text_of
from tests.support.peers import ending as ending_of
from tests.support.streams import events_of, recordings, sse, summary_of, view_of

SEALED = {"maker": {"signature": "sealed"}}


def chunk(type, **fields):
    return {"type": type, **fields}


def text(*deltas, kind="text", **ending):
    written = (chunk(f"{kind}-delta", id="0", delta=delta) for delta in deltas)
    return [chunk(f"{kind}-start", id="0"), *written, chunk(f"{kind}-end", id="0", **ending)]


def call(id, name="find", input=None, **fields):
    return chunk("tool-input-available", toolCallId=id, toolName=name, input=input or {}, **fields)


def output(id, value="ok", **fields):
    return chunk("tool-output-available", toolCallId=id, output=value, **fields)


def step(*chunks):
    return [chunk("start-step"), *chunks, chunk("finish-step")]


def response(*chunks, **ending):
    return sse(chunk("start", messageId="m"), *chunks, chunk("finish", **ending), "[DONE]")


def answer(*texts):
    return response(*step(*text(*texts)), finishReason="stop")


RICH = response(
    *step(
        chunk("custom", kind="maker.compaction", providerMetadata=SEALED),
        *text("Hm.", kind="reasoning", providerMetadata=SEALED),
        call("s", "search", providerExecuted=True),
        output("s", ["a page"], providerMetadata=SEALED),
        chunk("source-url", sourceId="1", url="https://a.example/", title="A"),
        chunk("tool-input-start", toolCallId="c", toolName="find", dynamic=True),
        chunk("tool-input-delta", toolCallId="c", inputTextDelta='{"shelf":7}'),
        call("c", input={"shelf": 7}, providerMetadata=SEALED),
        output("c", "half", preliminary=True),
        chunk("data-progress", id="bar", data=1),
        chunk("data-progress", id="bar", data=2),
        chunk("data-toast", data="soon", transient=True),
        output("c", {"books": 2}),
    ),
    *step(*text("Two ", "books."), chunk("file", url="data:image/png;base64,AAEC", mediaType="image/png")),
    finishReason="stop",
    messageMetadata={"model": "hidden", "totalUsage": {"inputTokens": 5, "outputTokens": 7}},
)


@pytest.fixture
def behind(host, upstream):
    async def start(*bodies, **settings):
        upstream.answer(*bodies)
        return await host(Remote(dialect="vercel-ui", url=upstream.url, **settings))

    return start


def test_recordings_are_recognised_and_well_formed():
    for body in recordings("vercel-ui"):
        assert registry.detect(body).name == "vercel-ui"
        events_of("vercel-ui", body)


def test_a_rich_response():
    view = view_of("vercel-ui", RICH)
    assert [[block.kind for block in message.blocks] for message in view.messages] == [
        ["reasoning", "toolCall", "toolResult", "source", "toolCall"],
        ["toolResult"],
        ["text", "image"],
    ]
    assert [(made.progress, made.result) for made in view.tool_calls] == [(None, ["a page"]), ("half", {"books": 2})]
    assert [(item.name, item.data) for item in view.custom] == [("progress", 2)]
    assert (view.runs[0].usage.input, view.runs[0].finish) == (5, "stop")


def test_a_reset_takes_back_only_its_step():
    dead = [call("a"), output("a"), *text("Wrong"), call("b"), *text("Half")[:2], chunk("reset-step")]
    summary = summary_of("vercel-ui", response(*step(*text("One. ")), *step(*dead, *text("Two."))))
    assert (summary["text"], summary["finish"]) == ("One. Two.", "stop")
    assert summary["tool_calls"] == summary["server_tool_calls"] == []


def test_the_repaired_input_is_the_calls():
    torn = [
        chunk("tool-input-start", toolCallId="c", toolName="find"),
        chunk("tool-input-delta", toolCallId="c", inputTextDelta="{n"),
    ]
    assert view_of("vercel-ui", response(*torn, call("c", input={"n": 1}))).tool_calls[0].arguments == {"n": 1}


def test_steering_and_what_follows_the_finish():
    steered = chunk("steering-message", id="u", parts=[{"type": "text", "text": "Shorter"}])
    body = response(*text("Long"), steered, chunk("finish"), chunk("future", id={}), chunk("text-delta", delta="Ok"))
    said = [(message.role, message.text) for message in view_of("vercel-ui", body).messages]
    assert said == [("assistant", "Long"), ("user", "Shorter"), ("assistant", "Ok")]


ASK = chunk("tool-approval-request", approvalId="ask", toolCallId="c", signature="signed", reason="Sure?")


@pytest.mark.parametrize(
    ("body", "ending"),
    [
        (response(finishReason="content-filter"), "content_filter"),
        (response(call("c"), output("c"), finishReason="tool-calls"), "stop"),
        (response(call("c")), "tool_calls"),
        (response(call("c"), ASK), "interrupt"),
        (response(call("c"), ASK, chunk("tool-approval-response", approvalId="ask"), output("c")), "stop"),
        (response(chunk("abort")), "cancelled"),
        (response(ASK), "upstream_malformed"),
        (response(finishReason="error"), "upstream_error"),
        (response(chunk("finish"), chunk("error", errorText="overloaded")), "upstream_overloaded"),
        (sse(*step(*text("cut"))), "upstream_truncated"),
    ],
)
def test_endings(body, ending):
    ended = view_of("vercel-ui", body).runs[0]
    assert (ended.error.code if ended.error else ended.finish) == ending


TYPES = """start start-step finish-step reset-step finish text-start text-delta text-end reasoning-delta
    data-x file custom
    tool-input-start tool-input-delta tool-input-available tool-input-error tool-output-available tool-output-denied
    tool-approval-request tool-approval-response source-url"""
IDS, VALUES = st.sampled_from(["a", "b", "\ud83d", None]), st.sampled_from(["x", 1, None, {"a": [1]}, []])
FIELDS = dict.fromkeys(["id", "delta", "toolCallId", "toolName", "inputTextDelta", "approvalId", "url", "kind"], IDS)
FIELDS |= dict.fromkeys(["input", "output", "data", "messageMetadata"], VALUES)
FIELDS |= dict.fromkeys(["providerExecuted", "preliminary"], st.booleans())


@given(st.lists(st.fixed_dictionaries({"type": st.sampled_from(TYPES.split())}, optional=FIELDS), max_size=25))
def test_any_chunks_give_a_well_formed_log(chunks):
    events_of("vercel-ui", response(call("a"), *chunks))


async def test_the_request_is_what_the_stock_client_would_hold(behind, upstream):
    client = await behind(RICH, answer("Bye."), params={"mood": "calm", "id": "other"})
    await client.run("Books?")
    await client.run("Thanks", context=[{"description": "Note", "value": "Milk"}])
    body = upstream.exchanges[-1].body
    first, said, newest = body["messages"]
    assert (body["id"], body["mood"]) == ("t", "calm")
    assert [part["text"] for part in first["parts"] + newest["parts"]] == ["Books?", "Note:\nMilk\n\n", "Thanks"]
    assert (said["id"], said["metadata"]["model"]) == ("m", "hidden")
    done = {"state": "output-available"}
    assert said["parts"] == [
        {"type": "step-start"},
        {"type": "custom", "kind": "maker.compaction", "providerMetadata": SEALED},
        {"type": "reasoning", "text": "Hm.", "state": "done", "providerMetadata": SEALED},
        {"type": "tool-search", "toolCallId": "s", "input": {}, "output": ["a page"], "providerExecuted": True}
        | {"resultProviderMetadata": SEALED, **done},
        {"type": "dynamic-tool", "toolName": "find", "toolCallId": "c", "input": {"shelf": 7}, "output": {"books": 2}}
        | {"callProviderMetadata": SEALED, **done},
        {"type": "data-progress", "id": "bar", "data": 2},
        {"type": "step-start"},
        {"type": "text", "text": "Two books.", "state": "done"},
        {"type": "file", "mediaType": "image/png", "url": "data:image/png;base64,AAEC"},
    ]
    shown = json.dumps([await client.events(), await client.view()])
    assert not any(secret in shown for secret in ("sealed", "hidden"))


async def test_a_refusal_goes_back_with_its_signature(behind, upstream):
    client = await behind(response(*step(call("c"), ASK)), answer("Fine."))
    await client.run()
    await client.answer("ask", {"approved": False, "reason": "No."})
    assert "signed" not in json.dumps(await client.events())
    body = upstream.exchanges[-1].body
    part = body["messages"][-1]["parts"][-1]
    assert (body["messageId"], part["state"]) == ("m", "approval-responded")
    assert part["approval"] == {"id": "ask", "approved": False, "reason": "No.", "signature": "signed"}
    assert (await client.view())["toolCalls"][0]["status"] == "denied"


@pytest.mark.parametrize(("options", "second"), [({}, "client"), ({"client_tools": ["locate"]}, "agent")])
async def test_whose_call_it_is(behind, options, second):
    client = await behind(response(call("a", "locate"), call("b"), output("b")), options=options)
    assert (await client.run())[-1]["finish"] == "tool_calls"
    assert [made["executor"] for made in (await client.view())["toolCalls"]] == ["client", second]


async def test_instructions_can_be_a_system_message(behind, upstream):
    client = await behind(answer("Hi"), options={"system_message": True})
    await client.run("Hello", context=[{"description": "Note", "value": "Milk"}])
    sent = [(message["role"], message["parts"][0]["text"]) for message in upstream.exchanges[0].body["messages"]]
    assert sent == [("system", "Note:\nMilk"), ("user", "Hello")]


@pytest.mark.parametrize(
    ("then", "expected"),
    [("more", ("complete", "hiab")), ("end", ("complete", "hia")), ("cut", ("upstream_truncated", "hia"))],
)
async def test_a_finish_is_not_yet_the_end(host, upstream, monkeypatch, then, expected):
    monkeypatch.setattr(base, "_AFTER_FINISH", 0.01)
    client = await host(Remote(dialect="vercel-ui", url=upstream.url, gap_timeout=0.01))
    await client.post()
    exchange = await upstream.next()
    exchange.send(sse(chunk("start"), *step(*text("a")), chunk("finish")))
    await asyncio.sleep(0.1)
    exchange.cut() if then == "cut" else exchange.end(answer("b") if then == "more" else b"")
    events = await client.events()
    assert (ending_of(events), text_of(events)) == expected
