"""The Python clients' own CPU time for a token, beside the openai SDK's on the same server's OpenAI route.

The server joins the tokens of one commit, so the SDK is also shown reading the backend itself, a token to a chunk.
"""

import asyncio
import time

from openai import AsyncOpenAI, OpenAI

from benchmarks.chats import US
from benchmarks.figure import Figure, growth
from benchmarks.server import agent, serving
from benchmarks.talker import Answer, talking
from runwire import AsyncClient, Client

LIVE = {"10 tokens a second": Answer(20, 10), "200 tokens a second": Answer(300, 200)}
USUAL, TENFOLD = Answer(2_000), Answer(20_000)
CHATS = 5


def completion(client, question):
    return client.chat.completions.create(
        model="default", messages=[{"role": "user", "content": question}], stream=True
    )


def text_in(chunk):
    return "".join(choice.delta.content or "" for choice in chunk.choices)


async def read(client, question):
    match client:
        case AsyncClient():
            return [piece async for piece in (await client.thread().send(question)).text()]
        case AsyncOpenAI():
            return [text_in(chunk) async for chunk in await completion(client, question)]
        case Client():
            return await asyncio.to_thread(lambda: list(client.thread().send(question).text()))
        case OpenAI():
            return await asyncio.to_thread(lambda: [text_in(chunk) for chunk in completion(client, question)])


async def cost_us(client, answer):
    began = time.process_time()
    answers = await asyncio.gather(*(read(client, answer.question) for _ in range(CHATS)))
    seconds = time.process_time() - began
    assert all("".join(pieces) == answer.text for pieces in answers)
    return seconds / CHATS / answer.count * 1e6


async def compare(name, ours, sdk, direct):
    for client in (ours, sdk, direct):
        await cost_us(client, Answer(10))
    for label, answer in LIVE.items():
        own, peer = await cost_us(ours, answer), await cost_us(sdk, answer)
        yield Figure(f"{name}, at {label}", own, US, "the openai SDK", peer)
    own, peer, tenfold = [
        min([await cost_us(*each) for _ in range(3)]) for each in [(ours, USUAL), (sdk, USUAL), (ours, TENFOLD)]
    ]
    yield Figure(f"{name}, in a burst", own, US, "the openai SDK", peer)
    yield Figure(f"{name}, in a burst", own, US, "the SDK, from the backend", await cost_us(direct, USUAL))
    yield growth(f"{name}, in a burst", "ms", own * USUAL.count / 1000, tenfold * TENFOLD.count / 1000)


async def figures():
    with talking() as url:
        async with serving(agent("default", url)) as server, AsyncClient(server.url) as ours:
            urls = [f"{server.url}/agents/default/openai/v1", url]
            with Client(server.url) as blocking:
                for client, kind in [(ours, AsyncOpenAI), (blocking, OpenAI)]:
                    sdks = [kind(base_url=each, api_key="none") for each in urls]
                    async for figure in compare(f"`{type(client).__name__}`", client, *sdks):
                        yield figure
