"""The CPU time that serving an agent in the same process adds to a token, over streaming the same agent bare."""

import tempfile
from functools import partial
from types import SimpleNamespace

from benchmarks import chats, frameworks
from benchmarks.figure import Figure, growth
from benchmarks.mock import apart
from benchmarks.server import cpu_seconds
from benchmarks.talker import Answer

LIVE, USUAL, TENFOLD = (20, Answer(75, 50)), (1, Answer(1000)), (1, Answer(10_000))
AGENTS = {
    "A function": (frameworks.function, None),
    "A LangGraph graph": (frameworks.langgraph, "ag-ui-langgraph"),
    "A pydantic-ai agent": (frameworks.pydantic_ai, "its own AG-UI adapter"),
}


async def costs_us(server, routes, count, answer, rounds):
    """For a token on each route. They take turns, and the least of each counts."""
    seconds = partial(chats.cpu_seconds, server, count, answer)
    each = [[await seconds(agent=route) for route in routes] for _ in range(rounds)]
    return [min(column) / count / answer.count * 1e6 for column in zip(*each, strict=True)]


async def figures():
    for name, (framework, peer) in AGENTS.items():
        with tempfile.TemporaryDirectory() as folder, apart(frameworks.serve, framework) as pipe:
            pipe.send(f"{folder}/runwire.db")
            pid, url = pipe.recv()
            costs = partial(costs_us, SimpleNamespace(url=url, cpu_seconds=partial(cpu_seconds, pid)))
            routes = ["bare", "default", *(["own"] if peer else [])]
            await costs(routes, 2, Answer(10), 1)
            for label, load in {"20 chats at 50 tokens a second": LIVE, "one chat, unpaced": USUAL}.items():
                bare, ours, *theirs = await costs(routes, *load, 2)
                yield Figure(f"{name}, {label}", ours, chats.US, "bare", bare)
                if peer:
                    yield Figure(f"{name}, {label}: what is added", ours - bare, chats.US, peer, theirs[0] - bare)
            (tenfold,) = await costs(["default"], *TENFOLD, 2)
            yield growth(f"{name}, unpaced", "ms", ours * USUAL[1].count / 1000, tenfold * TENFOLD[1].count / 1000)
