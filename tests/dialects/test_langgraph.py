"""The decoder on its own. Real graphs and a real server are in tests/backends/test_langgraph.py."""

import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runwire.dialects import registry
from runwire.dialects.langgraph.framer import StampedEvents, replay_from
from runwire.dialects.order import Order
from runwire.model.events import encode_lines, public
from runwire.model.reducer import fold
from tests.support.streams import events_of, summary_of, view_of

RUN = "01a2d60f-8610-7162-b862-b0a78020584f"
TASK = "c255c2d5-cab2-ebfb-f7b3-a6c4ac6dc0c8"
STARTED = ("metadata", {"run_id": RUN, "attempt": 1})


def frame(name, data, stamp):
    return f"event: {name}\r\ndata: {json.dumps(data, separators=(',', ':'))}\r\nid: {stamp}-0\r\n\r\n".encode()


def stream(*parts):
    return b"".join(frame(name, data, 1_700_000_000_000 + n) for n, (name, data) in enumerate(parts))


def chunk(content="", id=f"lc_run--{RUN}", task=f"model:{TASK}", origin=None, **fields):
    message = {"content": content, "additional_kwargs": {}, "response_metadata": {}, "type": "AIMessageChunk"}
    message |= {"name": None, "id": id, "tool_calls": [], "invalid_tool_calls": [], "usage_metadata": None}
    message |= {"tool_call_chunks": [], "chunk_position": None} | fields
    name = "|".join(["messages", *task.split("|")[:-1]])
    return name, [message, (origin or {}) | {"langgraph_checkpoint_ns": task}]


def result(call, content, **fields):
    return "messages", [{"type": "tool", "id": f"of-{call}", "tool_call_id": call, "content": content} | fields, {}]


def checkpoint(step, *following):
    config = {"configurable": {"checkpoint_id": f"c{step}"}}
    return "checkpoints", {"config": config, "metadata": {"source": "loop", "step": step}, "next": following}


def node(name, id, *parts, input=None, **end):
    start = {"id": id, "name": name, "input": input, "triggers": [f"branch:to:{name}"]}
    return [("tasks", start), *parts, ("tasks", {"id": id, "name": name, "error": None, "result": {}} | end)]


def answer(*texts):
    origin = {"created_by": "system", "assistant_id": RUN, "run_attempt": 1, "langgraph_version": "1.3.6"}
    origin |= {"langgraph_api_version": "0.16.7", "langgraph_plan": "enterprise", "langgraph_host": "self-hosted"}
    origin |= {"langgraph_api_url": "http://127.0.0.1:2024", "run_id": RUN, "graph_id": "chat", "thread_id": RUN}
    origin |= {"ls_integration": "langchain_chat_model", "langgraph_step": 1, "langgraph_node": "model"}
    origin |= {"langgraph_triggers": ["branch:to:model"], "langgraph_path": ["__pregel_pull", "model"]}
    origin |= {"checkpoint_ns": f"model:{TASK}", "ls_provider": "stub", "ls_model_type": "chat"}
    chunks = [*(chunk(text, origin=origin) for text in texts), chunk(chunk_position="last")]
    return stream(STARTED, checkpoint(0, "model"), *node("model", TASK, *chunks), checkpoint(1))


CALL = {"name": "research", "id": "call_1", "args": {"topic": "cats"}}
RICH = stream(
    STARTED,
    checkpoint(0, "model"),
    *node(
        "model",
        "a",
        chunk([{"type": "thinking", "thinking": "Hm.", "signature": "SIGNED"}], "m1", "model:a"),
        chunk("Let me ", "m1", "model:a"),
        chunk("look. ", "m1", "model:a"),
        chunk("", "m1", "model:a", tool_call_chunks=[CALL | {"index": 0, "args": '{"topic":'}]),
        chunk("", "m1", "model:a", tool_call_chunks=[{"index": 0, "args": '"cats"}'}]),
        chunk("", "m1", "model:a", usage_metadata={"input_tokens": 9, "output_tokens": 4}, chunk_position="last"),
    ),
    checkpoint(1, "tools"),
    *node(
        "tools",
        "b",
        chunk("Cats 🐈", "m2", "tools:b|model:c"),
        ("custom|tools:b", {"name": "progress", "data": 1}),
        result("call_1", "purring"),
        input=[CALL],
    ),
    ("values", {"messages": [{"type": "ai", "content": "Let me look. "}], "found": 1}),
    checkpoint(2),
)


def summary(*parts):
    return summary_of("langgraph", stream(STARTED, *parts))


def test_a_rich_stream():
    assert summary_of("langgraph", RICH) == {
        "text": "Let me look. Cats 🐈",
        "reasoning": "Hm.",
        "tool_calls": [],
        "server_tool_calls": [{"id": "call_1", "name": "research", "arguments": {"topic": "cats"}}],
        "usage": {"input": 9, "output": 4},
        "finish": "stop",
        "error": False,
    }
    (agent,) = view_of("langgraph", RICH).subagents
    assert (agent.namespace, agent.tool_call_id) == (("research:b",), "call_1")
    assert b"SIGNED" not in encode_lines([public(event) for event in events_of("langgraph", RICH)])
    assert registry.detect(RICH).name == "langgraph"


def test_any_text_survives_the_shortcut_for_chunks_that_look_alike():
    texts = ["a", '",', ',"additional_kwargs":{},', "\ud83d", "\udc08", "", "\n", "a", "a"]
    assert summary_of("langgraph", answer(*texts))["text"] == 'a",,"additional_kwargs":{},🐈\naa'


def test_the_shortcut_takes_bare_text_from_a_block_and_leaves_nothing_out():
    def block(text, **more):
        return {"type": "text", "text": text, "index": 0} | more

    cited = block("d", citations=[{"url": "https://example.com/"}])
    contents = [[block("a")], [block('"}]')], "b", [{"type": "thinking", "thinking": "Hm"}], [block("\ud83d")]]
    contents += [[block("\udc08")], [block("c"), block("c")], [cited], [], [block(7)], [block("x", type="other")], "e"]
    (message,) = view_of("langgraph", answer(*contents)).messages
    assert message.text.replace("\n", "") == 'a"}]b🐈ccde'
    assert [block.text for block in message.blocks if block.kind == "reasoning"] == ["Hm"]
    assert [block.url for block in message.blocks if block.kind == "source"] == ["https://example.com/"]


def test_a_stream_that_is_cut_between_events_is_a_failure():
    frames = RICH.split(b"\r\n\r\n")[:-1]
    for count in range(1, len(frames)):
        assert fold(events_of("langgraph", b"\r\n\r\n".join(frames[:count]))).runs[-1].status == "failed"


@pytest.mark.parametrize(
    "fields",
    [
        {"content": [{"type": "reasoning", "reasoning": "Hm."}]},
        {"content": [{"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]}]},
        {"content": [{"type": "reasoning_content", "reasoning_content": {"type": "text", "text": "Hm."}}]},
        {"additional_kwargs": {"reasoning_content": "Hm."}},
    ],
)
def test_reasoning_in_each_providers_form(fields):
    assert summary(chunk(**fields))["reasoning"] == "Hm."


def test_two_models_in_one_node_keep_their_own_messages():
    body = stream(*(chunk(text, f"lc_run--{text[0]}") for text in ["a1", "b1", "a2", "b2"]))
    assert [message.text for message in view_of("langgraph", body).messages] == ["a1a2", "b1b2"]


def test_a_nodes_second_subgraph_is_a_sibling_of_its_first():
    body = stream(chunk("x", "m1", "n:1a|model:b"), chunk("y", "m2", "n:1a|1|model:c"))
    assert [agent.namespace for agent in view_of("langgraph", body).subagents] == [("n:1a",), ("n:1a-1",)]


def test_a_failed_subgraph_does_not_end_its_parent():
    failing = ("tasks|tools:b", {"id": "c", "name": "model", "error": {"message": "no"}})
    view = view_of("langgraph", stream(*node("tools", "b", failing), checkpoint(1)))
    assert (view.subagents[0].status, view.runs[-1].status) == ("failed", "complete")


def test_a_second_attempt_replaces_what_was_cut():
    again = ("metadata", {"run_id": RUN, "attempt": 2})
    assert summary(chunk("Hel", "m1"), again, chunk("Hello", "m2"))["text"] == "Hello"


@pytest.mark.parametrize("mode", ["values", "updates"])
def test_a_recording_without_chunks_gives_its_whole_messages(mode):
    state = {"messages": [{"type": "human", "content": "hi", "id": "h"}, {"type": "ai", "content": "Yes.", "id": "a"}]}
    part = (mode, state if mode == "values" else {"model": state})
    assert summary(part, part)["text"] == "Yes."
    assert summary(part, (mode, {"__interrupt__": [{"id": "i", "value": "Sure?"}]}))["finish"] == "interrupt"


def test_rejoining_anywhere_loses_and_doubles_nothing_where_events_share_an_id():
    stored = [("custom", word, 2000 + n // 3) for n, word in enumerate("aabcccdde")]
    for cut in range(1, len(stored)):
        order, read = Order("opaque"), []
        for connection in range(2):
            after = replay_from(order.last_id.decode())
            sent = [event for event in stored if f"{event[2]}-0" > after] if connection else stored[:cut]
            for record in StampedEvents().feed(b"".join(frame(*event) for event in sent)):
                read += [json.loads(payload) for _, payload, _ in order.accept(record)]
            order.reconnected()
        assert "".join(read) == "aabcccdde"


@pytest.mark.parametrize("overlap", [1, 2, 3])
def test_what_is_sent_both_in_a_replay_and_after_it_counts_once(monkeypatch, overlap):
    monkeypatch.setattr(time, "time", lambda: 5.0)
    events = [("custom", "a", 4000), ("custom", "b", 5001), ("custom", "c", 5002), ("custom", "d", 5002)]
    sent = [*events, *events[-overlap:], ("custom", "e", 5002)]
    records = StampedEvents().feed(b"".join(frame(*event) for event in sent))
    assert "".join(json.loads(payload) for _, payload, _ in records) == "abcde"


KEYS = st.sampled_from(
    [
        *("id", "name", "type", "content", "data", "value", "args", "text", "messages", "role", "createSurface"),
        *("tool_calls", "tool_call_id", "tool_call_chunks", "triggers", "input", "error", "response_metadata"),
        *("interrupts", "__interrupt__", "action_requests", "review_configs"),
    ]
)
VALUES = st.recursive(
    st.sampled_from([None, True, 1, "", "a", "ai", "tool", "text", "AIMessageChunk", "tool_approval", "\ud83d"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
)
MODES = st.sampled_from(["messages", "tasks", "values", "updates", "custom", "checkpoints", "metadata", "other"])


@settings(max_examples=300)
@given(st.lists(st.tuples(MODES, st.sampled_from(["", "|a:b", "|1", "|"]), VALUES), max_size=4), st.data())
def test_any_input_gives_a_well_formed_stream(parts, data):
    encode_lines(events_of("langgraph", stream(STARTED, *((mode + path, value) for mode, path, value in parts))))
    at, noise = data.draw(st.integers(0, len(RICH))), data.draw(st.sampled_from([b"null", b"[]", b"\xff", b"\\ud83c"]))
    encode_lines(events_of("langgraph", RICH[:at] + noise + RICH[at + data.draw(st.integers(0, 30)) :]))
