"""Dify cannot run in these tests. The streams are written from its source and its API reference."""

import email
import json

import pytest

from runwire import Agent
from runwire.backends.remote import Remote
from runwire.dialects import registry
from runwire.dialects.base import Target
from runwire.dialects.dify.request import DifyOptions
from runwire.model import events as ev
from runwire.model.reducer import fold
from runwire.model.request import Caller, Context, Request
from tests.support.gateway import said
from tests.support.streams import events_of, sse, summary_of, view_of

CHAT = {"conversation_id": "conv", "message_id": "msg", "created_at": 1700000000, "task_id": "task", "id": "msg"}
FLOW = {"workflow_run_id": "flow", "task_id": "task"}
USAGE = {"prompt_tokens": 10, "completion_tokens": 4, "total_price": "0.001"}


def chat(event, **fields):
    return {"event": event} | CHAT | fields


def say(text, **fields):
    return chat("message", answer=text, **fields)


def flow(event, **data):
    return {"event": event} | FLOW | {"data": data}


def chatflow(event, **data):
    return CHAT | flow(event, **data)


def node(event, id, title=None, **data):
    return flow(event, node_id=id, title=title or id, **data)


def thought(id, **fields):
    return chat("agent_thought", **{"id": id, "thought": "", "tool": "", "tool_input": "", "observation": ""} | fields)


END = chat("message_end", metadata={"usage": USAGE})
STARTED, FINISHED = chatflow("workflow_started"), chatflow("workflow_finished", status="succeeded")
CALLS = {"tool": "search;draw", "tool_input": '{"search": {"q": "tea"}, "draw": {}}', "thought": "Looking. "}
ROUND = [
    thought("1"),
    chat("agent_message", answer="<think>\nHm"),
    chat("agent_message", answer="</think>Looking. "),
    thought("1", **CALLS),
    chat("message_file", type="image", belongs_to="assistant", url="https://example.com/a.png?sign=1"),
    thought("1", **CALLS, observation='{"search": "found", "draw": "tool invoke error: no"}'),
]
RICH = b"event: ping\n\n" + sse(
    *ROUND,
    thought("2"),
    *(chat("agent_message", answer=text) for text in ("<thi", "nk>Ah</think>", "Héllo")),
    thought("2", thought="Héllo"),
    chat(
        "message_end",
        metadata={"usage": USAGE, "retriever_resources": [{"document_name": "Tea", "content": "Leaves", "score": 1}]},
        files=[
            {"url": "https://example.com/a.png?sign=2", "type": "image", "transfer_method": "tool_file"},
            {"url": "https://example.com/mine.png", "type": "image", "transfer_method": "local_file"},
        ],
    ),
)


def answer(*texts):
    return sse(*map(say, texts), END)


def steps(events):
    return [("+" if type(e) is ev.StepStarted else "-") + e.name for e in events if "step" in ev.type_of(e)]


def test_an_agent():
    view, summary = view_of("dify", RICH), summary_of("dify", RICH)
    assert (summary["text"], summary["reasoning"].strip()) == ("Looking. Héllo", "HmAh")
    assert summary["usage"] == {"input": 10, "output": 4}
    calls = [(call.name, call.arguments, call.status) for call in view.tool_calls]
    assert calls == [("search", {"q": "tea"}, "success"), ("draw", {}, "failure")]
    blocks = [block for message in view.messages for block in message.blocks]
    assert [block.url or block.title for block in blocks if block.kind in ("image", "source")] == [
        "https://example.com/a.png?sign=1",
        "Tea",
    ]
    assert registry.detect(RICH).name == "dify"


def test_a_thought_that_was_not_streamed_and_a_tool_that_returns_nothing():
    view = view_of("dify", sse(thought("1", thought="Why", tool="t", tool_input="plain"), END))
    assert view.messages[0].blocks[0].text == "Why"
    assert (view.tool_calls[0].arguments, view.tool_calls[0].status) == ({"input": "plain"}, "success")


def test_moderation_replaces_all_that_was_shown():
    blocked = chat("message_replace", answer="Blocked")
    view = view_of("dify", sse(*ROUND, say("bad"), blocked, blocked, END))
    assert [(block.kind, block.text) for m in view.messages for block in m.blocks] == [("text", "Blocked")]
    assert (view.tool_calls, view.runs[-1].finish) == ([], "content_filter")


def test_an_answer_that_passed_moderation_stays():
    events = events_of(
        "dify", sse(say("<think>a</think>"), say("b"), chat("message_replace", answer="<think>a</think>b"), END)
    )
    assert (fold(events).messages[0].text, events[-1].finish) == ("b", "stop")
    assert ev.RunRetrying not in map(type, events)


@pytest.mark.parametrize("ending", [[END, FINISHED], [FINISHED, END]])
def test_a_chatflow_ends_in_either_order(ending):
    texts = [say("A", from_variable_selector=["1"]), say("<think>x</think>B", from_variable_selector=["2"])]
    summary = summary_of("dify", sse(STARTED, chatflow("reasoning_chunk", reasoning="r"), *texts, *ending))
    assert (summary["text"], summary["reasoning"], summary["usage"]["input"], summary["finish"]) == (
        "AB",
        "rx",
        10,
        "stop",
    )


def test_nodes_are_steps_and_keep_their_contents():
    spent = {"node_type": "llm", "inputs": {"key": "secret"}, "outputs": {"text": "secret", "usage": USAGE}}
    body = sse(
        flow("workflow_started", inputs={"key": "secret"}),
        node("node_started", "1", "LLM"),
        node("node_started", "2", "LLM"),
        node("node_retry", "2", "LLM"),
        node("node_finished", "1", **spent),
        node("node_finished", "2", status="exception", error="secret"),
        node("iteration_started", "Each"),
        *[node("node_started", "3", iteration_id="Each"), node("node_finished", "3", iteration_id="Each", **spent)] * 2,
        node("iteration_completed", "Each", outputs=["secret"]),
        flow("agent_log", status={"of": "a new shape"}),
        flow("workflow_finished", status="partial-succeeded", outputs={"result": "Done"}),
    )
    events = events_of("dify", body)
    assert steps(events) == ["+LLM", "+LLM (2)", "-LLM", "-LLM (2)", "+Each", "-Each"]
    assert (fold(events).messages[0].text, events[-1].usage.input) == ("Done", 30)
    assert b"secret" not in ev.encode_lines(events)


@pytest.mark.parametrize(
    ("chunks", "outputs", "shown"),
    [
        (["a", "b"], {"text": "ab"}, [("text", "ab")]),
        ([], {"n": 1, "text": "a"}, [("data", {"n": 1, "text": "a"})]),
        ([], {"made": [{"dify_model_identity": "__dify__file__"}]}, []),
    ],
)
def test_a_workflows_outputs(chunks, outputs, shown):
    end = flow("workflow_finished", status="succeeded", outputs=outputs, files=[{"url": "https://example.com/f"}])
    [message] = view_of("dify", sse(*(flow("text_chunk", text=text) for text in chunks), end)).messages
    assert [(block.kind, block.text or block.data) for block in message.blocks] == [*shown, ("file", None)]


@pytest.mark.parametrize(
    ("last", "ending"),
    [
        (chat("error", status=400, code="completion_request_error", message="secret"), "upstream_error"),
        (flow("workflow_finished", status="failed", error="secret"), "upstream_error"),
        (flow("workflow_finished", status="stopped"), "cancelled"),
        (chat("message", answer=7), "upstream_malformed"),
        (say("cut"), "upstream_truncated"),
    ],
)
def test_endings(last, ending):
    events = events_of("dify", sse(say("a"), last))
    assert (events[-1].error.code if events[-1].error else events[-1].status) == ending
    assert b"secret" not in ev.encode_lines([ev.public(event) for event in events])


@pytest.fixture
def connect(host, upstream):
    return lambda **options: host(Remote(dialect="dify", url=upstream.url, options=options))


async def test_the_conversation_is_kept_until_the_thread_branches(connect, upstream):
    client = await connect(inputs={"tier": "gold"})
    upstream.answer(answer("Hello"))
    await client.run("one", runId="r1", context={"page": "home", "tier": "mine"})
    await client.run("two")
    await client.run("three", parentRunId="r1")
    first, second, third = (exchange.body for exchange in upstream.exchanges)
    assert first == {
        "inputs": {"page": "home", "tier": "gold"},
        "query": "one",
        "files": [],
        "user": "thread-t",
        "response_mode": "streaming",
        "conversation_id": "",
    }
    assert (second["conversation_id"], second["query"], third["conversation_id"]) == ("conv", "two", "")
    assert third["query"] == "<earlier_conversation>\nUser: one\n\nAssistant: Hello\n</earlier_conversation>\n\nthree"


def test_a_workflow_gets_the_caller_and_named_inputs():
    history = fold(
        [ev.MessageStarted("m", "user", run_id="r"), ev.BlockStarted("b", "m", "text"), ev.BlockDelta("b", "hi")]
    )
    request = Request("t", "r", history, "Be kind", [Context("topic", "x")], [], {"n": 1}, Caller("ann", "acme"))
    built = registry.load("dify").request(request, Target(options=DifyOptions(app="workflow", query_input="topic")))
    assert (built.path, built.body["user"]) == ("/workflows/run", "acme:ann")
    assert built.body["inputs"] == {"topic": "hi", "instructions": "Be kind", "n": 1}


async def test_inline_files_are_uploaded(connect, upstream):
    client = await connect()
    upstream.answer(b'{"id": "f1"}', b'{"id": "f2"}', answer("Seen"))
    inline = {"kind": "image", "url": "data:image/png;base64,AAEC"}
    await client.run([inline, {"kind": "file", "url": "https://example.com/a.pdf"}, inline | {"name": "b.png"}])
    upload, _, message = upstream.exchanges
    form = email.message_from_bytes(f"Content-Type: {upload.headers['content-type']}\r\n\r\n".encode() + upload.raw)
    fields = [(field.get_filename(), field.get_payload(decode=True)) for field in form.get_payload()]
    assert (upload.path, fields) == ("/v1/files/upload", [(None, b"thread-t"), ("attachment.png", b"\0\1\2")])
    assert message.body["files"] == [
        {"type": "image", "transfer_method": "local_file", "upload_file_id": "f1"},
        {"type": "document", "transfer_method": "remote_url", "url": "https://example.com/a.pdf"},
        {"type": "image", "transfer_method": "local_file", "upload_file_id": "f2"},
    ]
    assert message.body["query"]


@pytest.mark.parametrize(("app", "route"), [("chat", "chat-messages"), ("workflow", "workflows/tasks")])
async def test_stop(connect, upstream, app, route):
    client = await connect(app=app)
    async with client.live(runId="r") as feed:
        (await upstream.next()).send(sse(say("a")))
        await feed.until_text("a")
    await client.cancel("r")
    stop = await upstream.next()
    stop.end(b"{}")
    assert (stop.path, stop.body) == (f"/v1/{route}/task/stop", {"user": "thread-t"})


async def test_feedback(connect, upstream):
    client = await connect()
    await client.post()
    (await upstream.next()).end(answer("a"))
    await client.events()
    message = (await client.view())["messages"][-1]["id"]
    await client.http.post("/v1/threads/t/feedback", json={"messageId": message, "score": -1, "comment": "No"})
    sent = await upstream.next()
    sent.end(b"{}")
    assert (sent.path, sent.body["rating"], sent.body["content"]) == ("/v1/messages/msg/feedbacks", "dislike", "No")


FORM = chatflow(
    "human_input_required",
    form_id="form",
    form_token="secret",
    form_content="Send it?",
    inputs=[{"type": "paragraph", "output_variable_name": "note"}],
    actions=[{"id": "send", "title": "Send"}],
)
PAUSE = [node("node_started", "Draft"), node("node_finished", "Draft"), FORM, chatflow("workflow_paused")]


@pytest.mark.parametrize(
    "resumed",
    [
        [STARTED, chat("message_replace", answer="Draft. "), *PAUSE, STARTED, say("Sent"), END, FINISHED],
        [flow("workflow_finished", status="succeeded", outputs={"answer": "Draft. Sent"})],
    ],
    ids=["still paused", "already ended"],
)
async def test_a_form(connect, upstream, resumed):
    client = await connect(app="chatflow")
    upstream.answer(sse(STARTED, say("Draft. "), *PAUSE), b"{}", sse(*resumed), answer("Next"))
    assert "secret" not in json.dumps(await client.run())
    [question] = (await client.view())["interrupts"]
    assert (question["message"], question["schema"]["required"]) == ("Send it?", ["action", "inputs"])
    given = {"action": "send", "inputs": {"note": "Fine"}}
    await client.answer(question["id"], given)
    events = await client.events()
    assert (events[-1]["status"], [event["type"] for event in events].count("step.started")) == ("complete", 1)
    assert said(await client.view())[1:] == [("assistant", "Draft. "), ("assistant", "Sent")]
    await client.run("more")
    _, submitted, listened, more = upstream.exchanges
    assert (submitted.path, submitted.body) == ("/v1/form/human_input/secret", given | {"user": "thread-t"})
    assert listened.path.startswith("/v1/workflow/flow/events?user=thread-t&")
    assert more.body["conversation_id"] == "conv"


async def test_a_form_is_submitted_once(connect, upstream):
    client = await connect(app="chatflow")
    upstream.answer(sse(STARTED, *PAUSE), b"{}", sse(STARTED, say("Sent"), END, FINISHED), answer("Next"))
    await client.run(runId="r")
    [question] = (await client.view())["interrupts"]
    view = await client.settled(await client.answer(question["id"], {"action": "send", "inputs": {"note": "Fine"}}))
    view = await client.settled(await client.retry(view["runs"][-1]["id"]))
    assert view["runs"][-1]["error"]["code"] == "cannot_branch"
    await client.run("other", parentRunId="r")
    *_, fork = upstream.exchanges
    assert (len(upstream.exchanges), fork.body["conversation_id"], "Fine" in fork.body["query"]) == (4, "", True)


async def test_it_is_told_of_another_backends_turns(host, upstream):
    async def elsewhere(run):
        return "Elsewhere"

    client = await host(
        Agent({"default": Remote(dialect="dify", url=upstream.url), "b": elsewhere}, client_backends=["default", "b"])
    )
    upstream.answer(answer("Hello"))
    for backend in (None, "b", None, None):
        await client.run(backend=backend)
    assert [exchange.body["conversation_id"] for exchange in upstream.exchanges] == ["", "", "conv"]
    assert "Assistant: Elsewhere" in upstream.exchanges[1].body["query"]


def test_a_tools_file_does_not_put_the_answer_before_its_result():
    drawing = {"tool": "draw", "tool_input": "{}"}
    file = chat("message_file", type="image", belongs_to="assistant", url="https://a.example/f.png")
    body = sse(thought("1", **drawing), file, thought("1", **drawing, observation="made"), say("A cat"), END)
    kinds = [block.kind for message in view_of("dify", body).messages for block in message.blocks]
    assert kinds == ["toolCall", "image", "toolResult", "text"]


async def test_a_conversation_that_dify_has_lost_is_begun_again(connect, upstream):
    client = await connect()
    for words, status in (("one", 200), ("two", 404), ("three", 200)):
        await client.post(words)
        (exchange := await upstream.next()).begin(status)
        exchange.end(answer("Hello"))
        await client.events()
    assert [exchange.body["conversation_id"] for exchange in upstream.exchanges] == ["", "conv", ""]
    assert "User: one" in exchange.body["query"]
