"""One AG-UI agent behind a real server for each transport."""

import asyncio
import json
from collections import Counter
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager, suppress

import httpx
import strawberry
import websockets
from starlette.applications import Starlette
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route
from strawberry.asgi import GraphQL
from strawberry.scalars import JSON

from tests.support.hosting import serving

QUERY = """subscription ($threadId: String!, $runId: String!, $messages: JSON!) {
  run(threadId: $threadId, runId: $runId, messages: $messages)
}"""
STARTED, FINISHED = {"type": "RUN_STARTED"}, {"type": "RUN_FINISHED"}


def text(delta, id="m", **fields):
    return {"type": "TEXT_MESSAGE_CHUNK", "messageId": id, "delta": delta, **fields}


def plain(*texts):
    return [STARTED, *map(text, texts), FINISHED]


def with_ids(records, *numbers):
    """As SSE, counted from 1; `numbers` picks which are sent, and in what order."""
    numbers = numbers or range(1, len(records) + 1)
    return "".join(f"id: {n}\ndata: {json.dumps(records[n - 1])}\n\n" for n in numbers).encode()


def ending(events):
    """A run's status, or its error's code if it failed."""
    return events[-1]["error"]["code"] if events[-1]["status"] == "failed" else events[-1]["status"]


class Agent:
    """`script` gives a request's events. They are numbered in `n`, and Last-Event-ID goes on from there."""

    def __init__(self, script):
        self.starts = Counter()
        self._script = script

    def events(self, body, headers):
        after = int(headers.get("last-event-id", 0))
        self.starts[body["threadId"], body["runId"]] += not after
        return [event | {"n": n} for n, event in enumerate(self._script(body), 1)][after:]


def over_http(agent):
    async def run(request):
        events = agent.events(await request.json(), request.headers)
        if request.headers["accept"] == "application/x-ndjson":
            return StreamingResponse(_each(f"{json.dumps(event)}\n" for event in events))
        return StreamingResponse(_each(f"id: {event.pop('n')}\ndata: {json.dumps(event)}\n\n" for event in events))

    return serving(Starlette(routes=[Route("/", run, methods=["POST"])]))


@asynccontextmanager
async def socket_server(handler, **options):
    async def quietly(socket):
        with suppress(websockets.ConnectionClosed):
            await handler(socket)

    async with websockets.serve(quietly, "127.0.0.1", 0, close_timeout=0.1, **options) as server:
        yield f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"


def over_websocket(agent):
    async def run(socket):
        for event in agent.events(json.loads(await socket.recv()), socket.request.headers):
            await socket.send(json.dumps(event))

    return socket_server(run)


def graphql_server(subscription, app=GraphQL):
    @strawberry.type
    class Query:
        ready: bool = True

    return serving(app(strawberry.Schema(Query, subscription=subscription)))


def over_graphql(agent):
    @strawberry.type
    class Subscription:
        @strawberry.subscription
        async def run(
            self, info: strawberry.Info, thread_id: str, run_id: str, messages: JSON
        ) -> AsyncGenerator[JSON, None]:
            headers = {name.lower(): value for name, value in info.context["connection_params"].items()}
            for event in agent.events({"threadId": thread_id, "runId": run_id, "messages": messages}, headers):
                yield event

    return graphql_server(Subscription)


@asynccontextmanager
async def over_push(agent, tries):
    """It posts several batches at once, and each up to `tries` times."""
    working = set()

    async def post(url, batch):
        for _ in range(tries):
            with suppress(httpx.TransportError):
                answer = await http.post(url, json=batch)
                if answer.status_code == 200 or answer.json()["code"] == "run_ended":
                    return

    async def work(url, events):
        batches = [{"batch": n, "records": events[at : at + 4]} for n, at in enumerate(range(0, len(events), 4), 1)]
        for at in range(0, len(batches), 3):
            await asyncio.gather(*(post(url, batch) for batch in batches[at : at + 3]))

    async def start(request):
        events = agent.events(await request.json(), request.headers)
        working.add(asyncio.create_task(work(request.headers["runwire-push-url"], events)))
        return Response(status_code=202)

    app = Starlette(routes=[Route("/", start, methods=["POST"])])
    async with httpx.AsyncClient(trust_env=False, timeout=20) as http, serving(app) as url:
        try:
            yield url
        finally:
            for task in working:
                task.cancel()
            await asyncio.gather(*working, return_exceptions=True)


async def _each(items):
    for item in items:
        yield item
