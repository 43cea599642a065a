"""The requests that `inputs.py` times. Each function gives a series of them, at `scale` times the usual size."""

import base64
import hashlib
import random
import uuid
from dataclasses import dataclass
from itertools import pairwise

from runwire.model import events as ev
from tests.support import logs

STOCK = "AG-UI", "Vercel", "LangGraph", "OpenAI"
MODELS = "openai-chat", "openai-responses", "anthropic", "gemini", "bedrock-converse", "ollama"
OLD_RESULT = "A long result. " * 5000

_RANDOM = random.Random(1)
_WORDS = ["".join(_RANDOM.choices("etaoinshrdlucmfw", k=_RANDOM.randint(2, 9))) for _ in range(3000)]


@dataclass
class Request:
    what: str
    method: str
    path: str
    body: object = None
    thread: str = ""
    sends: int = 0  # bytes that must reach the model
    gives: str = ""  # what the answer must hold


@dataclass
class Said:
    role: str
    text: str
    image: str | None = None  # in base64

    def __post_init__(self):
        self.id, self.url = new_id(), self.image and f"data:image/png;base64,{self.image}"


def new_id():
    return str(uuid.uuid4())


def prose(size, words=_WORDS):
    return " ".join(_RANDOM.choices(words, k=size // 5))[:size]


def post(what, route, thread, said, agent="openai-chat"):
    """A stock client sends the whole conversation, and a native one its last message."""

    def parts(message, image):
        return [{"type": "text", "text": message.text}, *[image] * bool(message.image)]

    def chat(image_of):
        return [{"id": m.id, "role": m.role, "content": parts(m, image_of(m)) if m.image else m.text} for m in said]

    at, linked = f"/agents/{agent}", chat(lambda m: {"type": "image_url", "image_url": {"url": m.url}})
    match route:
        case "native":
            blocks = [{"kind": "text", "text": said[-1].text}, {"kind": "image", "url": said[-1].url}]
            path, body = f"/v1/threads/{thread}/runs", {"agent": agent, "input": blocks[: 1 + bool(said[-1].image)]}
        case "AG-UI":
            messages = chat(lambda m: {"type": "binary", "mimeType": "image/png", "data": m.image})
            path, body = f"{at}/ag-ui", {"threadId": thread, "runId": new_id(), "messages": messages}
        case "Vercel":
            file = {"type": "file", "mediaType": "image/png"}
            messages = [{"id": m.id, "role": m.role, "parts": parts(m, file | {"url": m.url})} for m in said]
            path, body = f"{at}/vercel-ui", {"id": thread, "messages": messages}
        case "LangGraph":
            path, body = f"{at}/langgraph/threads/{thread}/runs/stream", {"input": {"messages": linked}}
        case "OpenAI":
            path, body = f"{at}/openai/v1/chat/completions", {"messages": linked, "stream": True}
    return Request(what, "POST", path, body, thread, sends=sum(len(m.image or m.text) for m in said) * 9 // 10)


def two_turns(what, route, said, agent="openai-chat"):
    yield post(f"{what}, by {route}", route, thread := new_id(), said, agent)
    yield post(f"{what}, by {route}: the next turn", route, thread, [*said, Said("user", "And?")], agent)
    return thread


def loads(what, thread, gives):
    at, nothing_new = "/agents/openai-chat", {"threadId": thread, "runId": new_id(), "messages": []}
    yield Request(f"{what}: AG-UI's history", "POST", f"{at}/ag-ui", nothing_new, gives=gives)
    yield Request(f"{what}: Vercel's history", "GET", f"{at}/vercel-ui/{thread}/messages", gives=gives)
    yield Request(f"{what}: LangGraph's state", "GET", f"{at}/langgraph/threads/{thread}/state", gives=gives)
    yield Request(f"{what}: LangGraph's history", "POST", f"{at}/langgraph/threads/{thread}/history", {}, gives=gives)


def images(scale, megabytes=2, routes=("native", *STOCK), models=MODELS[1:]):
    what, data = f"An image of {10 * megabytes} MB", _RANDOM.randbytes(megabytes * scale * 10**6) + b"The end."
    said = [Said("user", "Look.", base64.b64encode(data).decode())]
    for route in routes:
        thread = yield from two_turns(what, route, said)
    for model in models:
        yield post(f"{what}, to `{model}`", "native", new_id(), said, model)
    path = f"/v1/threads/{thread}"
    yield Request(f"{what}, fetched", "GET", f"{path}/payloads/{hashlib.sha256(data).hexdigest()}", gives="The end.")
    yield from loads(what, thread, "Look.")
    yield Request(f"{what}, erased", "DELETE", path)


def fullest_body(scale):
    return images(scale, 5, ["AG-UI"], [])


def texts(scale):
    personal = [*_WORDS, "ann@example.org", "4111 1111 1111 1111"]
    chinese = ["".join(map(chr, _RANDOM.choices(range(0x4E00, 0x6000), k=5))) for _ in range(3000)]
    for what, agent, text in [
        ("10 MB of text", "openai-chat", prose(scale * 10**6)),
        ("10 MB of text with things to mask", "masked", prose(scale * 10**6, personal)),
        ("10 MB of Chinese", "masked", prose(scale * 375_000, chinese)),
    ]:
        yield from two_turns(what, "AG-UI", [Said("user", text)], agent)


def values(scale):
    rows = [{"id": n, "name": _WORDS[n % 3000], "tags": ["a"]} for n in range(19_000 * scale)]
    parts = pairwise(range(0, len(rows) + 1, 38))
    tools = [{"name": f"t{a}", "description": "A tool.", "parameters": {"enum": rows[a:b]}} for a, b in parts]
    result = {"kind": "toolResult", "toolCallId": "call", "result": rows}
    for what, fields in [
        ("state", {"state": {"rows": rows}}),
        ("context", {"context": [{"description": "Rows", "value": rows}]}),
        ("tools", {"tools": tools}),
    ]:
        path, body = f"/v1/threads/{new_id()}/runs", {"agent": "openai-chat", "input": "Hi"}
        yield Request(f"950,000 values as {what}", "POST", path, body | fields, sends=30 * len(rows))
        yield Request(f"950,000 values as {what}: the next turn", "POST", path, body, sends=1)
    path, body = f"/v1/threads/asking-{scale}/runs", {"agent": "openai-chat", "input": [result]}
    yield Request("950,000 values as a tool's result", "POST", path, body, sends=30 * len(rows))


def histories(scale):
    turns = ([Said("user", prose(150)), Said("assistant", prose(1200))] for _ in range(200 * scale))
    said = [*(message for turn in turns for message in turn), Said("user", "Well?")]
    for route in STOCK:
        yield from two_turns("2,000 turns sent whole", route, said)


def reads(scale):
    for what, thread in (("2,000 turns", f"openai-chat-{scale}"), ("2,000 turns under `hide`", f"hiding-{scale}")):
        path, last = f"/v1/threads/{thread}", f"Answer {200 * scale - 1}."
        old = f"{path}/payloads/{hashlib.sha256(OLD_RESULT.encode()).hexdigest()}"
        yield Request(f"{what}: a view", "GET", path, gives=last)
        yield Request(f"{what}: one subagent", "GET", f"{path}?namespaces=research", gives="Found it.")
        yield Request(f"{what}: the oldest payload", "GET", old, gives=OLD_RESULT)
        yield Request(f"{what}: every event", "GET", f"{path}/events?follow=false", gives=last)
        yield from loads(what, thread, last)
        yield Request(f"{what}, erased", "DELETE", path)


def stored_threads(scale):
    """Those that `values` and `reads` take to be there."""
    call = [
        ev.MessageStarted("a", "assistant"),
        ev.BlockStarted("b", "a", "toolCall", tool_call_id="call"),
        ev.ToolStarted("call", "read", executor="client", message_id="a"),
        ev.ToolReady("call", {}),
        ev.BlockFinished("b"),
        ev.MessageFinished("a", "complete"),
    ]
    asking = [ev.RunStarted("openai-chat"), *logs.message("u", "user", "Read."), *call, ev.RunFinished("complete")]
    yield logs.numbered(("r", asking), thread=f"asking-{scale}")
    for agent in ("openai-chat", "hiding"):
        yield logs.numbered(*(_turn(agent, n) for n in range(200 * scale)), thread=f"{agent}-{scale}")


def _turn(agent, n):
    call, inner = new_id(), logs.RESEARCH
    subagent = [
        ev.SubagentStarted("research", namespace=inner),
        *logs.message("found", "assistant", "Found it.", inner),
        ev.SubagentFinished("complete", namespace=inner),
    ]
    return f"r{n}", [
        ev.RunStarted(agent, parent_run_id=f"r{n - 1}" if n else None),
        *logs.message(new_id(), "user", prose(150)),
        ev.ToolStarted(call, "search" if n else "read"),
        ev.ToolReady(call, {"query": prose(30)}),
        ev.ToolFinished(call, "success", prose(300) if n else OLD_RESULT),
        *([] if n else subagent),
        logs.patch("add", "/turns", n),
        *logs.message(new_id(), "assistant", f"Answer {n}. {prose(1200)}"),
        ev.RunFinished("complete", "stop"),
    ]


SERIES = images, fullest_body, texts, values, histories, reads
