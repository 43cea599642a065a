"""What the frameworks' models and tools are given: links, masked text, and arguments with an objection."""

import json

import httpx
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt
from pydantic_ai import Agent, RunContext
from pydantic_ai import messages as ai
from pydantic_ai.models.function import DeltaThinkingPart, DeltaToolCall, FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from runwire.backends.langgraph import LangGraph
from runwire.backends.pydantic_ai import delegate
from runwire.model.placeholders import could_be
from runwire.model.request import Request
from tests.backends.langgraph_graphs import Stub, chain
from tests.support.gateway import said

KEY = "sk-" + "a1B2" * 10
NOT_RUN = "The call was not run, because masking changed its arguments"


@pytest.fixture
async def canary(cleanup):
    """Notes who fetches a file from it, and is a model's API too."""

    async def file(request):
        server.fetched.append(request.path)
        return web.Response(text="hello")

    async def chat(request):
        server.asked.append(await request.json())
        choice = {"index": 0, "delta": {"content": "Seen."}, "finish_reason": "stop"}
        chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}
        return web.Response(text=f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n", content_type="text/event-stream")

    app = web.Application()
    app.add_routes([web.get("/{name}", file), web.post("/v1/chat/completions", chat)])
    server = TestServer(app)
    server.fetched, server.asked = [], []
    return await cleanup.enter_async_context(server)


def attachments(canary):
    links = [("image", "a.png"), ("file", "b.pdf"), ("file", "c.txt"), ("file", "d.mp3")]
    inline = {"kind": "image", "url": "data:image/png;base64,AAAA"}
    return [*({"kind": kind, "url": str(canary.make_url(f"/{name}"))} for kind, name in links), inline]


@pytest.mark.parametrize("trusted", [False, True])
async def test_a_graphs_model_gets_a_link_to_download_only_if_told(host, canary, trusted):
    async def downloads(state):
        parts = state["messages"][-1].content
        async with httpx.AsyncClient(trust_env=False) as http:
            for url in filter(None, (part.get("url") for part in parts)):
                await http.get(url)
        return {"messages": [AIMessage(json.dumps(parts))]}

    client = await host(LangGraph(chain(downloads).compile(), **{"attachment_urls": True} if trusted else {}))
    await client.run(attachments(canary))
    assert len(canary.fetched) == (4 if trusted else 0)
    told = said(await client.view())[-1][1]
    assert all(piece in told for piece in ("/a.png", "/d.mp3", '"base64": "AAAA"'))


async def test_pydantic_ai_passes_on_the_links_that_it_would_not_download(host, canary, cleanup):
    provider = OpenAIProvider(base_url=str(canary.make_url("/v1")), api_key="none")
    cleanup.push_async_callback(provider.client.close)
    client = await host(Agent(OpenAIChatModel("m", provider=provider)))
    for input in (attachments(canary), "and now?"):
        assert (await client.run(input))[-1]["status"] == "complete"
        parts = canary.asked[-1]["messages"][0]["content"]
        assert [part["type"] for part in parts] == ["image_url", "text", "text", "text", "image_url"]
        assert parts[0]["image_url"]["url"].endswith("/a.png")
        assert "/b.pdf" in parts[1]["text"]
    assert canary.fetched == []


async def test_an_unknown_pydantic_ai_model_gets_no_link(host, canary):
    async def model(messages, _):
        yield " ".join(type(item).__name__ for item in messages[0].parts[-1].content)

    client = await host(Agent(FunctionModel(stream_function=model)))
    await client.run(attachments(canary))
    assert said(await client.view())[-1][1] == "TextContent " * 4 + "BinaryImage"


def caller(name, to):
    """A model that makes one call, and then says its result."""

    async def model(messages, _):
        if isinstance(result := messages[-1].parts[0], ai.ToolReturnPart):
            yield str(result.content)
        else:
            yield {0: DeltaToolCall(name, json.dumps({"to": to}))}

    return FunctionModel(stream_function=model)


@pytest.mark.parametrize("way", ["plain", "approval", "edit", "subagent", "output function"])
async def test_an_objection_stops_a_pydantic_ai_tool(host, monkeypatch, way):
    if way == "edit":  # an edit that masking would change is refused before it gets here
        monkeypatch.setattr(Request, "objection", lambda _, __, given: NOT_RUN if given == {"to": "x"} else None)
    ran = []

    def send(to: str):
        ran.append(to)

    if way == "output function":
        agent = Agent(caller("final_result", KEY), output_type=[send, str])
    else:
        agent = inner = Agent(caller("send", "a" if way == "edit" else KEY))
        agent.tool_plain(send, requires_approval=way in ("approval", "edit"))
    if way == "subagent":
        agent = Agent(caller("hand_over", "a"))

        @agent.tool
        async def hand_over(ctx: RunContext, to: str):
            return (await delegate(ctx, inner, to)).output

    client = await host(agent)
    view = await client.settled(await client.post())
    if way == "edit":
        edit = {"approved": True, "arguments": {"to": "x"}}
        view = await client.settled(await client.answer(view["interrupts"][0]["id"], edit))
    assert (ran, view["toolCalls"][-1]["status"], view["runs"][-1]["status"]) == ([], "failure", "complete")
    assert said(view)[-1][1].startswith(NOT_RUN)


@pytest.mark.parametrize(("thought", "signature"), [("Plain.", "SIGNED"), (f"It is {KEY}.", None)])
async def test_a_masked_thought_is_sent_unsigned(host, thought, signature):
    seen = []

    async def model(messages, _):
        seen.extend(part for message in messages for part in message.parts if isinstance(part, ai.ThinkingPart))
        yield {0: DeltaThinkingPart(content=thought, signature="SIGNED")}
        yield "Done."

    client = await host(Agent(FunctionModel(stream_function=model)))
    await client.run()
    await client.run()
    assert [(part.content, part.signature) for part in seen] == [(thought.replace(KEY, "[masked:secret]"), signature)]


@pytest.mark.parametrize(("again", "count"), [(f"Use {KEY} now.", 1), (f"Use {KEY} later.", 2)])
async def test_a_node_that_repeats_masked_words_is_not_logged_twice(host, again, count):
    words = iter([f"Use {KEY} now.", again])

    async def node(_):
        await Stub(script=lambda _: [next(words)]).ainvoke("go")
        interrupt("Go?")

    client = await host(chain(node).compile(checkpointer=InMemorySaver()))
    view = await client.settled(await client.post())
    view = await client.settled(await client.answer(view["interrupts"][0]["id"], "yes"))
    assert len(said(view)[1:]) == count


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.text("ab ", min_size=1, max_size=4), st.booleans()), max_size=6))
def test_a_text_could_be_any_masking_of_it(pieces):
    text = "".join(piece for piece, _ in pieces)
    logged = "".join("[masked:x]" if masked else piece for piece, masked in pieces)
    assert could_be(logged, text)
    assert not could_be(logged + ".", text + "!")
