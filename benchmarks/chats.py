"""Chats in each frontend protocol, and the CPU time that a server spends on them."""

import asyncio
import json
from uuid import uuid4

import aiohttp

from benchmarks.figure import Figure, growth
from benchmarks.talker import Answer

US = "µs a token"
ACCEPT = {"Accept": "text/event-stream"}
# Each has a number of chats at once, and their answer. A run's start and end are part of the cost.
LIVE = {"10 tokens a second": (100, Answer(30, 10)), "200 tokens a second": (20, Answer(300, 200))}
BURST, TENFOLD = (5, Answer(2_000)), (5, Answer(20_000))


async def events(http, path, body):
    async with http.post(path, json=body, headers=ACCEPT) as response:
        lines = (await response.read()).splitlines()
    return [json.loads(line[6:]) for line in lines if line.startswith((b"data: {", b"data: [{"))]


def deltas(events, type):
    return "".join(event["delta"] for event in events if event["type"] == type)


def user(question):
    return {"id": str(uuid4()), "role": "user", "content": question}


async def native(http, agent, question):
    said = await events(http, f"/v1/threads/{uuid4()}/runs", {"input": question, "agent": agent})
    return deltas(said, "block.delta").removeprefix(question)


async def websocket(http, agent, question):
    thread, said = str(uuid4()), []
    async with http.ws_connect("/v1/ws") as socket:
        (await http.post(f"/v1/threads/{thread}/runs", json={"input": question, "agent": agent})).release()
        await socket.send_json({"type": "subscribe", "id": "s", "threadId": thread, "follow": "run"})
        while (message := await socket.receive_json())["type"] not in ("ended", "refused"):
            said += message.get("events", [])
    return deltas(said, "block.delta").removeprefix(question)


async def ag_ui(http, agent, question, path="ag-ui"):
    body = {"threadId": str(uuid4()), "runId": str(uuid4()), "messages": [user(question)]}
    body |= {"state": {}, "tools": [], "context": [], "forwardedProps": {}}
    return deltas(await events(http, f"/agents/{agent}/{path}", body), "TEXT_MESSAGE_CONTENT")


async def copilotkit(http, agent, question):
    return await ag_ui(http, agent, question, "copilotkit/agent/default/run")


async def vercel(http, agent, question):
    message = {"id": str(uuid4()), "role": "user", "parts": [{"type": "text", "text": question}]}
    body = {"id": str(uuid4()), "trigger": "submit-message", "messages": [message]}
    return deltas(await events(http, f"/agents/{agent}/vercel-ui", body), "text-delta")


async def openai(http, agent, question):
    body = {"model": agent, "stream": True, "messages": [{"role": "user", "content": question}]}
    chunks = await events(http, f"/agents/{agent}/openai/v1/chat/completions", body)
    return "".join(choice["delta"].get("content") or "" for chunk in chunks for choice in chunk["choices"])


async def langgraph_run(http, agent, question):
    body = {"input": {"messages": [user(question)]}, "stream_mode": ["values", "messages-tuple"]}
    parts = await events(http, f"/agents/{agent}/langgraph/threads/{uuid4()}/runs/stream", body)
    return "".join(part[0]["content"] for part in parts if type(part) is list and part[0]["type"] == "AIMessageChunk")


async def langgraph_channels(http, agent, question):
    thread, text = f"/agents/{agent}/langgraph/threads/{uuid4()}", []
    start = {"id": 1, "method": "run.start", "params": {"input": {"messages": [user(question)]}}}
    (await http.post(f"{thread}/commands", json=start)).release()
    async with http.post(f"{thread}/stream/events", json={"channels": ["values", "messages", "lifecycle"]}) as response:
        async for line in response.content:
            data = json.loads(line[6:])["params"]["data"] if line.startswith(b"data: ") else {}
            if data.get("event") == "content-block-delta":
                text.append(data["delta"]["text"])
            elif data.get("event") in ("completed", "failed"):
                break
    return "".join(text).removeprefix(question)


async def cpu_seconds(server, count, answer, chat=ag_ui, agent="default", headers=dict):
    """Of `count` chats that start a few milliseconds apart. `headers()` gives those of each."""
    text, options = answer.text, {"raise_for_status": True, "read_bufsize": 1 << 20}

    async def one(n):
        await asyncio.sleep(n * 0.003)
        async with aiohttp.ClientSession(server.url, headers=headers(), **options) as http:
            said = await chat(http, agent, answer.question)
        assert said == text, f"{chat.__name__} gave {len(said)} of {len(text)} characters from {agent}: {said[:80]!r}"

    before = server.cpu_seconds()
    await asyncio.gather(*map(one, range(count)))
    return server.cpu_seconds() - before


async def compare(subjects, live=LIVE):
    """Yields figures for each subject, beside the first. A subject is `cpu_seconds`, but for its load."""
    first = next(iter(subjects))
    for subject in subjects.values():
        await subject(2, Answer(200))
    for label, (count, answer) in live.items():
        costs = {name: await subject(count, answer) / count / answer.count * 1e6 for name, subject in subjects.items()}
        for name, cost in costs.items():
            yield Figure(f"{name}, at {label}", cost, US, *(() if name == first else (first, costs[first])))
    rounds = [{name: [await each(*BURST), await each(*TENFOLD)] for name, each in subjects.items()} for _ in range(2)]
    least = {name: [min(round[name][size] for round in rounds) for size in (0, 1)] for name in subjects}
    per_token = 1e6 / BURST[0] / BURST[1].count
    for name, (usual, tenfold) in least.items():
        beside = () if name == first else (first, least[first][0] * per_token)
        yield Figure(f"{name}, in a burst", usual * per_token, US, *beside)
        yield growth(f"{name}, in a burst", "ms", usual * 1000, tenfold * 1000)
