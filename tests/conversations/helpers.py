import asyncio
import json

from runwire import Agent, Remote
from tests.support.gateway import said
from tests.support.streams import chunk, fragment, sse

BOOK = {
    "name": "book",
    "parameters": {"type": "object", "properties": {"seat": {"type": "integer"}}, "required": ["seat"]},
}


def model(upstream, name="m"):
    return Remote(dialect="openai-chat", url=upstream.url, model=name, retry_for=0)


def model_agent(upstream, **settings):
    return Agent(model(upstream), **settings)


def calling(*calls):
    """A model's response that makes these calls: each an id, a name and arguments."""
    made = (fragment(n, id, name, json.dumps(arguments)) for n, (id, name, arguments) in enumerate(calls))
    return sse(*made, chunk("tool_calls"), "[DONE]")


def result(call, value="done"):
    return {"kind": "toolResult", "toolCallId": call, "result": value}


def sent(upstream):
    return [message["content"] for message in upstream.exchanges[-1].body["messages"]]


def texts(view):
    return [text for _, text in said(view) if text]


def statuses(view):
    return {call["id"]: call["status"] for call in view["toolCalls"]}


async def until(test):
    async with asyncio.timeout(30):
        while not (found := await test() if asyncio.iscoroutinefunction(test) else test()):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    return found
