"""One scripted mind behind each kind of backend. What it does depends on the user's last word."""

import asyncio
import json
import uuid

import pydantic_ai
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from pydantic_ai import messages as ai
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.ui.ag_ui import AGUIAdapter
from starlette.applications import Starlette
from starlette.routing import Route

from runwire import Agent, Remote
from tests.backends.langgraph_graphs import Stub, calling
from tests.support.hosting import serving
from tests.support.streams import chunk, fragment, sse

KINDS = ("model API", "function", "LangGraph", "remote AG-UI")


class Mind:
    def __init__(self):
        self.gate = asyncio.Event()  # a slow answer waits for it halfway
        self.ran = []  # the tools that a backend has run
        self.answers = 0

    def reply(self, said, result):
        """Text, a call, something to await, or an error. `result` is that of the call that it has just made."""
        word = said[-1]
        if word in ("look", "pay"):
            yield {"name": word} if result is None else f"got {result}"
        elif word in ("slow", "fail"):
            yield "Half "
            yield self.gate.wait() if word == "slow" else ConnectionError("the password is hunter2")
            yield "whole."
        elif word == "again":
            self.answers += 1
            yield f"answer {self.answers}"
        else:
            yield "saw "
            yield "|".join(said)

    def tools(self):
        async def look(shelf: int) -> str:
            """Counts."""
            self.ran.append(["look", {"shelf": shelf}])
            return "seven"

        async def pay(shelf: int) -> str:
            """Needs a yes."""
            self.ran.append(["pay", {"shelf": shelf}])
            return "paid"

        return look, pay


async def backend(kind, mind, upstream, cleanup):
    look, pay = mind.tools()
    if kind == "LangGraph":
        review = HumanInTheLoopMiddleware({"pay": True})
        return create_agent(
            _chat_model(mind), [tool(look), tool(pay)], middleware=[review], checkpointer=InMemorySaver()
        )
    if kind == "remote AG-UI":
        tools = [look, pydantic_ai.Tool(pay, requires_approval=True)]
        agent = pydantic_ai.Agent(
            _function_model(mind), tools=tools, output_type=[str, pydantic_ai.DeferredToolRequests]
        )

        async def endpoint(request):
            return await AGUIAdapter.dispatch_request(request, agent=agent)

        url = await cleanup.enter_async_context(serving(Starlette(routes=[Route("/", endpoint, methods=["POST"])])))
        return Remote(dialect="ag-ui", url=url, retry_for=0)
    upstream.script = lambda exchange: _answer(mind, exchange)
    model = Remote(dialect="openai-chat", url=upstream.url, retry_for=0)
    if kind == "model API":
        return Agent(model, client_tools=[{"name": "look"}, {"name": "pay"}], tools={"pay": "ask"})

    async def loop(run):
        while (await run.relay(model)).calls:
            await run.execute(look, approve=[pay])

    return loop


async def _answer(mind, exchange):
    messages = exchange.body["messages"]
    said = [word for message in messages if message["role"] == "user" for word in message["content"].split()]
    for item in mind.reply(said, messages[-1]["content"] if messages[-1]["role"] == "tool" else None):
        if isinstance(item, str):
            exchange.say(item)
        elif isinstance(item, dict):
            exchange.send(sse(fragment(0, uuid.uuid4().hex, item["name"], '{"shelf"'), fragment(0, arguments=":1}")))
        elif isinstance(item, Exception):
            return exchange.end(sse({"error": {"message": str(item)}}))
        else:
            await item
    return exchange.end(sse(chunk("stop"), "[DONE]"))


def _chat_model(mind):
    def script(messages):
        said = [message.text for message in messages if message.type == "human"]
        for item in mind.reply(said, messages[-1].text if messages[-1].type == "tool" else None):
            if isinstance(item, Exception):
                raise item
            yield from calling(item["name"], shelf=1) if isinstance(item, dict) else [item]

    return Stub(script=script)


def _function_model(mind):
    async def stream(messages, _):
        parts = [part for message in messages for part in message.parts]
        said = [part.content for part in parts if isinstance(part, ai.UserPromptPart)]
        for item in mind.reply(said, parts[-1].content if isinstance(parts[-1], ai.ToolReturnPart) else None):
            if isinstance(item, str):
                yield item
            elif isinstance(item, dict):
                yield {0: DeltaToolCall(item["name"], json.dumps({"shelf": 1}), tool_call_id=uuid.uuid4().hex)}
            elif isinstance(item, Exception):
                raise item
            else:
                await item

    return FunctionModel(stream_function=stream)
