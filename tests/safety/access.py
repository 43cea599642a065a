"""Callers named by a header, and every route that reads a thread."""

from contextlib import asynccontextmanager

from runwire import Runwire
from runwire.model.request import Caller
from tests.support.hosting import hosting

AGENT = "/agents/default"
GRAPH = f"{AGENT}/langgraph/threads/t"
MODES = "values,messages-tuple,messages,updates,tools,custom"
CHANNELS = ["values", "updates", "messages", "tools", "lifecycle", "input", "checkpoints", "custom"]


def by(who):
    """`user@tenant+role+role`."""
    return {"X-Who": who}


async def identify(request):
    name, *roles = request.headers.get("x-who", "ada@acme").split("+")
    user, _, tenant = name.partition("@")
    return Caller(user, tenant or None, roles=roles)


def served(agents, folder, identify=identify, **options):
    return hosting(Runwire(agents, identify=identify, store=folder / "runwire.db", **options))


def readings(run):
    """Requests for the thread `t` that end by themselves once its run has."""
    joining = {"threadId": "t", "runId": "x", "messages": []}
    return [
        ("GET", "/v1/threads/t", None),
        ("GET", "/v1/threads/t/events?follow=run", None),
        ("GET", "/v1/threads/t/events?follow=run&channels=values", None),
        ("GET", f"/v1/threads/t/runs/{run}/variants", None),
        ("POST", f"{AGENT}/ag-ui", joining),
        ("POST", f"{AGENT}/ag-ui?subagents=messages", joining | {"runId": run}),
        ("POST", f"{AGENT}/copilotkit/agent/default/connect", joining),
        ("POST", f"{AGENT}/copilotkit", {"method": "agent/connect", "body": joining}),
        ("GET", f"{AGENT}/vercel-ui/t/messages", None),
        ("GET", f"{AGENT}/vercel-ui/t/stream", None),
        *(("GET", f"{GRAPH}{path}", None) for path in ("", "/state", "/state/000000000001", "/runs", f"/runs/{run}")),
        ("GET", f"{GRAPH}/runs/{run}/join?cancel_on_disconnect=1", None),
        ("GET", f"{GRAPH}/runs/{run}/stream?stream_mode={MODES}&stream_subgraphs=1&cancel_on_disconnect=1", None),
        ("POST", f"{GRAPH}/state/checkpoint", {}),
        ("POST", f"{GRAPH}/history", {"limit": 100}),
    ]


@asynccontextmanager
async def channels(server, headers=None, **body):
    body = {"channels": CHANNELS} | body
    async with server.stream("POST", f"{GRAPH}/stream/events", json=body, headers=headers) as feed:
        yield feed


def ends_run(frame):
    params = frame["params"]
    return frame["method"] == "lifecycle" and not params["namespace"] and params["data"]["event"] != "running"
