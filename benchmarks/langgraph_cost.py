"""The CPU that serving a LangGraph graph adds to each token: runwire against ag-ui-langgraph.

    python benchmarks/langgraph_cost.py [--chats 20] [--tokens 150] [--rate 50] [--rounds 3] [--no-raw]

Each contender is a process of its own, under uvicorn, and reports its own CPU time, threads included. They take turns,
and the median round counts. `bare` streams the graph and throws the tokens away.
"""

import argparse
import asyncio
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack
from pathlib import Path

import aiohttp

CONTENDERS = ("bare", "runwire", "ag-ui-langgraph")
PATH = "/agents/default/ag-ui"
TARGET = 0.5


def build_graph(rate):
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessageChunk
    from langchain_core.outputs import ChatGenerationChunk
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph

    class Stub(BaseChatModel):
        _llm_type = property(lambda _: "stub")

        def _generate(self, *_, **__):
            raise NotImplementedError

        async def _astream(self, messages, *_, **__):
            for n in range(int(messages[-1].text)):
                await asyncio.sleep(1 / rate if rate else 0)
                yield ChatGenerationChunk(message=AIMessageChunk(f"w{n} "))

    async def answer(state):
        return {"messages": [await Stub().ainvoke(state["messages"])]}

    return StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile(checkpointer=InMemorySaver())


def serve(contender, listener, folder, options):
    import uvicorn
    from fastapi import FastAPI

    graph, app = build_graph(options.rate), FastAPI()
    if contender == "runwire":
        from runwire import Runwire

        wire = Runwire(graph, identify=None, store=Path(folder, "runwire.db"))
        app = FastAPI(lifespan=wire.lifespan)

    @app.get("/cpu")
    async def cpu():
        return time.process_time()

    if contender == "runwire":
        app.mount("/", wire)
    elif contender == "ag-ui-langgraph":
        from ag_ui_langgraph import LangGraphAgent, add_langgraph_fastapi_endpoint

        add_langgraph_fastapi_endpoint(
            app, LangGraphAgent(name="default", graph=graph, emit_raw_events=not options.no_raw), PATH
        )
    else:

        @app.post(PATH)
        async def bare(body: dict):
            config = {"configurable": {"thread_id": body["threadId"]}}
            parts = graph.astream({"messages": body["messages"]}, config, stream_mode="messages")
            return "".join([chunk.content async for chunk, _ in parts])

    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([socket.socket(fileno=int(listener))])


async def chat(http, url, tokens):
    message = {"id": uuid.uuid4().hex, "role": "user", "content": str(tokens)}
    body = {"threadId": str(uuid.uuid4()), "runId": str(uuid.uuid4()), "messages": [message]}
    body |= {"state": {}, "tools": [], "context": [], "forwardedProps": {}}
    async with http.post(url + PATH, json=body) as response:
        if response.content_type == "application/json":
            text = await response.json()
        else:
            lines = (await response.read()).splitlines()
            events = [json.loads(line[6:]) for line in lines if b'"TEXT_MESSAGE_CONTENT"' in line]
            text = "".join(event["delta"] for event in events)
    assert text == "".join(f"w{n} " for n in range(tokens)), f"{url} did not deliver the answer"


async def microseconds_per_token(http, url, chats, tokens):
    async def cpu():
        async with http.get(f"{url}/cpu") as response:
            return await response.json()

    before = await cpu()
    await asyncio.gather(*(chat(http, url, tokens) for _ in range(chats)))
    return (await cpu() - before) / (chats * tokens) * 1e6


async def compare(urls, options):
    rounds = {name: [] for name in urls}
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0, force_close=True)) as http:
        await asyncio.gather(*(chat(http, url, 10) for url in urls.values()))
        for _ in range(options.rounds):
            for name, url in urls.items():
                rounds[name].append(await microseconds_per_token(http, url, options.chats, options.tokens))
    bare, ours, theirs = (statistics.median(rounds[name]) for name in CONTENDERS)
    pace = f"{options.rate:g} a second" if options.rate else "unpaced"
    print(f"{options.chats} chats at once, {options.tokens} tokens each, {pace}. CPU in µs per token:")
    for name, cost in zip(CONTENDERS, (bare, ours, theirs), strict=True):
        each = ", ".join(f"{value:.0f}" for value in rounds[name])
        print(f"  {name:16} {cost:7.1f}   added {cost - bare:7.1f}   (rounds: {each})")
    ratio = (ours - bare) / (theirs - bare)
    print(f"runwire adds {ratio:.2f} of what ag-ui-langgraph adds; the target is at most {TARGET}.")
    return ratio <= TARGET


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--chats", type=int, default=20)
    parser.add_argument("--tokens", type=int, default=150)
    parser.add_argument("--rate", type=float, default=50, help="tokens a second in each chat; 0 is unpaced")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-raw", action="store_true", help="turn off ag-ui-langgraph's RAW events")
    parser.add_argument("--serve", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    os.environ |= {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"}
    if options.serve:
        return serve(*options.serve, options)
    with ExitStack() as stack:
        folder, urls = stack.enter_context(tempfile.TemporaryDirectory()), {}
        for name in CONTENDERS:
            with socket.create_server(("127.0.0.1", 0)) as listener:
                words = [__file__, *sys.argv[1:], "--serve", name, str(listener.fileno()), folder]
                process = stack.enter_context(subprocess.Popen([sys.executable, *words], pass_fds=[listener.fileno()]))
                stack.callback(process.kill)
                urls[name] = f"http://127.0.0.1:{listener.getsockname()[1]}"
        return 0 if asyncio.run(compare(urls, options)) else 1


if __name__ == "__main__":
    sys.exit(main())
