"""Large and odd answers, sent as fast as the backend can: what ten times the size costs, and who is held up.

The CPU is the server's, with one reader. The delay is the worst of a bystander's stream, during the larger answer.
"""

import json
import time
import uuid
from functools import cache

from benchmarks import answers
from benchmarks.figure import Figure
from benchmarks.mock import upstream
from benchmarks.probe import probing
from benchmarks.server import agent, serving
from runwire.dialects import registry
from runwire.dialects.recording import Recording
from runwire.model.mirror import Mirror, empty_view
from runwire.model.reducer import fold

FUNCTION = (
    '[backends.function]\nadapter = "benchmarks.answers:function"\n[agents.function]\nbackends = { function = 1 }\n'
)
HIDE = 'hide = ["reasoning", "arguments:charge", "state:/rows/0/tags"]\n'
ALL = answers.RECORDS | answers.FUNCTIONS
# Every answer is read in the native protocol, and these in the others too, which have most to do for them.
ALSO = {
    "an argument of 1 MB, a table": ["Vercel"],
    "200,000 tokens of Chinese": ["OpenAI"],
    "3,000 calls": ["AG-UI", "LangGraph"],
    "a state of 1 MB, patched": ["values", "hide", "Vercel"],
    "1,000 subagents at once": ["CopilotKit", "LangGraph"],
}
VIEWED = ["an argument of 1 MB, a table", "3,000 calls", "a state of 1 MB, patched"]


@cache
def body_of(asked):
    name, size = json.loads(asked)
    return b"".join(answers.ag_ui(answers.RECORDS[name][1](size)))


async def answer(exchange):
    if "ready" in exchange.body:  # so that making the answer does not compete with the server
        body_of(exchange.body["ready"])
        exchange.end()
    else:
        exchange.end(body_of(exchange.body["messages"][-1]["content"]))


async def read(server, reader, agent, asked):
    thread, said = str(uuid.uuid4()), {"id": "u", "role": "user", "content": asked}
    run, own = {"threadId": thread, "runId": "r", "messages": [said]}, f"/agents/{agent}"
    graph = {"assistant_id": agent, "input": {"messages": [said]}, "stream_mode": ["values", "messages-tuple"]}
    requests = {
        "AG-UI": (f"{own}/ag-ui", run),
        "CopilotKit": (f"{own}/copilotkit/agent/{agent}/run", run),
        "Vercel": (
            f"{own}/vercel-ui",
            {"id": thread, "messages": [said | {"parts": [{"type": "text", "text": asked}]}]},
        ),
        "LangGraph": (f"{own}/langgraph/threads/{thread}/runs/stream", graph | {"stream_subgraphs": True}),
        "OpenAI": (f"{own}/openai/v1/chat/completions", {"model": agent, "stream": True, "messages": [said]}),
    }
    if reader in requests:
        response = await server.http.post(requests[reader][0], json=requests[reader][1])
    else:
        await server.post(asked, thread, agent=agent)
        query = {"follow": "run"} | ({"channels": "messages,values"} if reader == "values" else {})
        response = await server.http.get(f"/v1/threads/{thread}/events", params=query)
    assert answers.END in response.text, f"{reader} did not get the end of {asked}: {response.text[-300:]}"


async def served(server, probe, url, name, reader):
    costs, delays = [], []
    agent = "function" if name in answers.FUNCTIONS else "hiding" if reader == "hide" else "remote"
    for size in (ALL[name][0], ALL[name][0] * 10):
        asked = json.dumps([name, size])
        if name in answers.RECORDS:
            await server.http.post(url, json={"ready": asked})
        async with probe.watching(server):
            began = server.cpu_seconds()
            await read(server, reader, agent, asked)
            costs.append((server.cpu_seconds() - began) * 1000)
        delays.append(probe.worst_ms)
    what = f"{name}, {reader}"
    beside = "a tenth of it"
    yield Figure(f"CPU for {what}", costs[1], "ms", beside, costs[0], ratio_at_most=12)
    yield Figure(f"Delay of others by {what}", delays[1], "ms", beside, delays[0], at_most=100)


def viewing_ms(name, size):
    """The Python client's fold, with a view after each batch of 20 records. The least of three."""
    records = answers.ag_ui(answers.RECORDS[name][1](size))
    reads = [b"".join(records[at : at + 20]) for at in range(0, len(records), 20)]
    events, times = Recording(registry.load("ag-ui"), reads, interval=1).events, []
    for _ in range(3):
        mirror, began = Mirror(empty_view()), time.process_time()
        for event, following in zip(events, [*events[1:], None], strict=True):
            mirror.follow(event)
            if not following or following.time > event.time:
                view = mirror.view()
        times.append(time.process_time() - began)
    assert view == fold(events)
    return min(times) * 1000


async def figures():
    with probing() as probe, upstream(answer) as url:
        config = probe.config + FUNCTION + agent("remote", url, "ag-ui") + agent("hiding", url, "ag-ui") + HIDE
        async with serving(config) as server:
            for name in ALL:
                for reader in ["native", *ALSO.get(name, [])]:
                    async for figure in served(server, probe, url, name, reader):
                        yield figure
    for name in VIEWED:
        usual, tenfold = (viewing_ms(name, ALL[name][0] * times) for times in (1, 10))
        yield Figure(f"The Python client's views of {name}", tenfold, "ms", "a tenth of it", usual, ratio_at_most=12)
