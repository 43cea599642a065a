"""Clients' requests in every protocol: parsed, placed in a thread, written, and made into a backend's request.

Each line after the first is a body. The lines go to one thread, where a model answers each run.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any
from zlib import crc32

import msgspec

from fuzz.decoding import tests_of
from fuzz.inputs import choose, labelled
from runwire.dialects import registry
from runwire.dialects.base import Target
from runwire.model import jsontext
from runwire.model.errors import Problem, RunFailure
from runwire.model.inputs import write_inputs
from runwire.model.masking import UNMASKED
from runwire.model.outbox import Outbox
from runwire.model.request import Caller, Request, Start
from runwire.model.tree import Tree
from runwire.model.writer import Writer
from runwire.protocols import native, websocket
from runwire.protocols.ag_ui.request import RunAgentInput
from runwire.protocols.langgraph.commands import ThreadCommand
from runwire.protocols.langgraph.request import RunRequest
from runwire.protocols.openai import request as openai
from runwire.protocols.vercel_ui import request as vercel_ui
from runwire.runtime.plan import plan
from runwire.server.http import parse_body
from tests.support.conversation import Conversation
from tests.support.streams import chunk, fragment, sse

ANYONE = Caller()
ANSWER = sse(chunk(content="Hi"), fragment(0, "call", "look", "{}"), chunk("tool_calls"), "[DONE]")
BACKENDS = [(registry.load(name), getattr(tests_of(name), "OPTIONS", {})) for name in registry.NAMES]


def _subscribe(given: Any, _: Tree) -> None:
    if isinstance(given, websocket.Subscribe):
        given.selector()


_STARTS: dict[str, tuple[Any, Callable[[Any, Tree], Start | None]]] = {
    "native": (native.StartRun, lambda given, _: given.start("thread", ANYONE)),
    "ag-ui": (RunAgentInput, lambda given, _: given.start("agent", ANYONE)),
    "vercel-ui": (vercel_ui.ChatRequest, lambda given, _: given.start("agent", ANYONE)),
    "openai": (
        openai.ChatRequest,
        lambda given, tree: given.start("agent", ANYONE, "thread", UNMASKED, is_new=not tree.seq),
    ),
    "langgraph": (RunRequest, lambda given, tree: given.start(tree, "thread", "agent", ANYONE)),
    "command": (ThreadCommand, lambda given, tree: given.request().start(tree, "thread", "agent", ANYONE)),
    "websocket": (websocket.Subscribe | websocket.Unsubscribe, _subscribe),
}
PROTOCOLS = {name: (msgspec.json.Decoder(kind), start) for name, (kind, start) in _STARTS.items()}


def check(data: bytes) -> None:
    (decoder, start_of), bodies = choose(data, PROTOCOLS)
    thread = Conversation()
    for body in bodies.splitlines()[:4]:
        with suppress(Problem):
            if start := start_of(parse_body(body, decoder), thread.tree):
                _run(thread, start, crc32(body))


def _run(thread: Conversation, start: Start, draw: int) -> None:
    planned = plan(thread.tree, start, {})
    if not (planned and planned.runs):
        return
    outbox = Outbox("thread", f"run{len(thread.tree.starts) + 1}", thread.tree.ids.without())
    thread.writer = writer = Writer.for_run(outbox, planned.history.view())
    with suppress(RunFailure):
        writer.emit(planned.started)
        write_inputs(writer, planned.inputs)
        thread._commit()
        history = thread.view
        request = Request("thread", outbox.run_id, history, start.instructions, start.context or [], start.tools or [])
        dialect, options = BACKENDS[draw % len(BACKENDS)]
        with suppress(RunFailure):
            target = Target("model", dialect.name, msgspec.convert(options, dialect.options))
            jsontext.encode(dialect.request(request, target).body)
        thread.reply("openai-chat", ANSWER)


def seeds() -> Iterator[bytes]:
    image, link, schema = "data:image/png;base64,AAAA", "https://example.com/a.pdf", {"type": "object"}
    tools = [{"name": "look", "description": "Looks.", "parameters": schema}]
    context, action = [{"description": "page", "value": 1}], {"name": "save", "surfaceId": "s", "context": {}}
    calls = [{"id": "old", "type": "function", "function": {"name": "look", "arguments": "{}"}}]
    text = {"type": "text", "text": "Hello"}

    def chat(parts: list[Any], calls_key: str, call_key: str) -> list[list[Any]]:
        first = [
            {"id": "s", "role": "system", "content": "Be brief."},
            {"id": "u1", "role": "user", "content": [text, *parts]},
            {"id": "a1", "role": "assistant", "content": "Well", calls_key: calls},
            {"id": "t1", "role": "tool", "content": "seen", call_key: "old"},
        ]
        second = [*first, {"id": "t2", "role": "tool", "content": "seen", call_key: "call"}]
        return [first, second, [*second, {"id": "u2", "role": "user", "content": "More"}], first[:2]]

    def each(name: str, bodies: Any) -> bytes:
        return labelled(name, b"".join(json.dumps(body).encode() + b"\n" for body in bodies))

    in_snake_case = partial(chat, calls_key="tool_calls", call_key="tool_call_id")
    blocks = [{"kind": "text", "text": "Hi"}, {"kind": "image", "url": image}, {"kind": "file", "url": link}]
    yield each(
        "native",
        [
            {"input": blocks, "tools": tools, "context": context, "messageId": "m", "metadata": {}, "title": "T"},
            {"input": [{"kind": "toolResult", "toolCallId": "call", "result": {"n": 1}, "status": "failure"}]},
            {"input": [{"kind": "action", **action}], "answers": {"q": 1}},
            {"input": "Again", "parentRunId": "run1", "runId": "r", "context": {"a": 1}},
        ],
    )
    parts = [
        {"type": "image", "source": {"type": "data", "value": "AAAA", "mimeType": "image/png"}},
        {"type": "binary", "url": link, "mimeType": "application/pdf", "filename": "a.pdf", "metadata": {}},
    ]
    bodies = [{"threadId": "t", "messages": said, "tools": tools} for said in chat(parts, "toolCalls", "toolCallId")]
    yield each("ag-ui", bodies)
    more = {"forwardedProps": {"a2uiAction": {"userAction": action}}, "resume": [{"interruptId": "q", "payload": 1}]}
    yield each("ag-ui", [bodies[0] | {"context": context}, bodies[2] | {"parentRunId": "run1"}, bodies[1] | more])
    parts = [
        {"type": "image_url", "image_url": {"url": image}},
        {"type": "file", "file": {"file_data": "data:application/pdf;base64,AAAA", "filename": "a.pdf"}},
        {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "mp3"}},
    ]
    fields = {"tools": [{"function": tools[0]}], "stop": "x", "tool_choice": "auto", "max_tokens": 5}
    yield each("openai", [{"messages": said, **fields} for said in in_snake_case(parts)])
    asked = {"role": "tool", "content": "{}", "tool_call_id": openai.question_call_id("thread", "q")}
    yield each("openai", [{"messages": [{"role": "user", "content": "Hi"}, asked]}])
    parts = [{"type": "image", "base64": "AAAA", "mime_type": "image/png"}, {"type": "file", "url": link}]
    runs = [{"input": {"messages": said, "key": 1}, "context": {"a": 1}} for said in in_snake_case(parts)]
    serialized = {"lc": 1, "id": ["HumanMessage"], "kwargs": {"content": "Hi"}}
    others = [
        {"input": {"messages": ["Hi", ["ai", "Yes"], serialized]}},
        {"command": {"resume": {"call": "seen"}, "update": {"key": 2}}},
        {"input": None, "checkpoint": {"checkpoint_id": "00000000-0000-0000-0000-000000000005"}},
    ]
    yield from (each("langgraph", runs), each("langgraph", others))
    respond = {"id": 2, "method": "input.respond", "params": {"interrupt_id": "call", "response": "seen"}}
    yield each("command", [{"id": 1, "method": "run.start", "params": runs[0]}, respond])
    user = {"id": "u1", "role": "user", "parts": [text, {"type": "file", "url": image, "mediaType": "image/png"}]}
    call = {"type": "tool-look", "toolCallId": "call", "state": "output-available", "input": {}, "output": 1}
    approval = call | {"state": "approval-responded", "approval": {"id": "q", "approved": True}}
    click = {"id": "u2", "role": "user", "parts": [{"type": "data-action", "data": action}]}
    for last in (call, approval):
        answer = {"id": "run1~1", "role": "assistant", "parts": [{"type": "step-start"}, text, last]}
        histories = ([user], [user, answer], [user, answer, click])
        yield each("vercel-ui", [{"id": "t", "messages": said, "tools": {"look": tools[0]}} for said in histories])
    selection = {"channels": ["messages", "custom:*"], "namespaces": "a/b:c,d", "depth": 1, "after": 3, "follow": "run"}
    subscribe = {"type": "subscribe", "id": "1", "threadId": "t", **selection}
    yield each("websocket", [subscribe, {"type": "unsubscribe", "id": "1"}])
