"""A mock backend that says as many tokens as its question asks for, at that pace, over any transport."""

import asyncio
import json
import random
import re
import socket
import time
from contextlib import contextmanager
from functools import cache
from itertools import cycle, islice
from typing import NamedTuple

import aiohttp
from aiohttp import web

from benchmarks.mock import apart
from benchmarks.relay.load import CHUNK
from tests.support import prose

HANZI = "的一是了我不人在他有这个上们来到时大地为子中你说生国年着就那和要她出也得里后自以会家可下而过天去能对小多"
IN_A_BURST = 100  # records that go in one write, or one push


@cache
def vocabulary(language):
    if language == "English":
        return [token for _, tokens in prose.turns(40) for token in tokens]
    draw = random.Random(0)
    return ["".join(draw.choices(HANZI, k=draw.randint(1, 2))) if n % 9 else draw.choice("，。") for n in range(7000)]


class Answer(NamedTuple):
    count: int
    rate: int = 0  # tokens a second; 0 is all at once
    language: str = "English"

    @classmethod
    def asked_in(cls, text):
        count, language, rate = re.findall(r"Say (\d+) tokens of (\w+) at (\d+)", text)[-1]
        return cls(int(count), int(rate), language)

    @property
    def question(self):
        return f"Say {self.count} tokens of {self.language} at {self.rate}"

    @property
    def tokens(self):
        return list(islice(cycle(vocabulary(self.language)), self.count))

    @property
    def text(self):
        return "".join(self.tokens)

    async def paced(self, items):
        """Yields them in lists, each when it is due."""
        began, size = time.monotonic(), 1 if self.rate else IN_A_BURST
        for at in range(0, len(items), size):
            await asyncio.sleep(began + at / self.rate - time.monotonic() if self.rate else 0)
            yield items[at : at + size]


@cache
def chat_chunks(answer):
    deltas = (json.dumps({"content": token}, ensure_ascii=False).encode() for token in answer.tokens)
    return [*(CHUNK % (delta, b"null") for delta in deltas), CHUNK % (b"{}", b'"stop"') + b"data: [DONE]\n\n"]


@cache
def ag_ui_records(answer):
    events = [
        {"type": "RUN_STARTED", "threadId": "t", "runId": "r"},
        {"type": "TEXT_MESSAGE_START", "messageId": "m", "role": "assistant"},
        *({"type": "TEXT_MESSAGE_CONTENT", "messageId": "m", "delta": token} for token in answer.tokens),
        {"type": "TEXT_MESSAGE_END", "messageId": "m"},
        {"type": "RUN_FINISHED", "threadId": "t", "runId": "r"},
    ]
    return [json.dumps(event).encode() for event in events]


def streaming(records_of, form=b"%b", media_type="text/event-stream"):
    async def handle(request):
        answer, response = Answer.asked_in(await request.text()), web.StreamResponse()
        response.content_type = media_type
        await response.prepare(request)
        async for records in answer.paced(records_of(answer)):
            await response.write(b"".join(form % record for record in records))
        return response

    return handle


async def whole(request):
    return web.json_response({"answer": Answer.asked_in(await request.text()).text})


async def websocket(request):
    peer, form = web.WebSocketResponse(protocols=["graphql-transport-ws"]), b"%b"
    await peer.prepare(request)
    if peer.ws_protocol:
        await peer.receive()
        await peer.send_json({"type": "connection_ack"})
        form = b'{"type":"next","id":"1","payload":{"data":{"answer":%b}}}'
    answer = Answer.asked_in(await peer.receive_str())
    async for records in answer.paced(ag_ui_records(answer)):
        for record in records:
            await peer.send_frame(form % record, aiohttp.WSMsgType.TEXT)
    async for _ in peer:
        pass
    return peer


async def push(request):
    """As a worker would, it posts all that has gathered while it waited for the last receipt."""
    answer, gathered, number = Answer.asked_in(await request.text()), asyncio.Queue(), 0

    async def gather():
        async for records in answer.paced(ag_ui_records(answer)):
            gathered.put_nowait(records)

    async with asyncio.TaskGroup() as tasks, aiohttp.ClientSession(raise_for_status=True) as http:
        tasks.create_task(gather())
        left = len(ag_ui_records(answer))
        while left:
            records = list(await gathered.get())
            while len(records) < IN_A_BURST and not gathered.empty():
                records += gathered.get_nowait()
            left, number = left - len(records), number + 1
            body = b'{"batch":%d,"records":[%b]}' % (number, b",".join(records))
            headers = {"Content-Type": "application/json"}
            async with http.post(request.headers["Runwire-Push-Url"], data=body, headers=headers) as receipt:
                await receipt.read()
    return web.Response()


async def _serve(pipe):
    app = web.Application()
    app.router.add_post("/chat/completions", streaming(chat_chunks))
    app.router.add_post("/sse", streaming(ag_ui_records, b"data: %b\n\n"))
    app.router.add_post("/ndjson", streaming(ag_ui_records, b"%b\n", "application/x-ndjson"))
    app.router.add_post("/json", whole)
    app.router.add_get("/websocket", websocket)
    app.router.add_get("/graphql", websocket)
    app.router.add_post("/push", push)
    await (runner := web.AppRunner(app)).setup()
    listener = socket.create_server(("127.0.0.1", 0))
    await web.SockSite(runner, listener, backlog=1024).start()
    pipe.send(f"http://127.0.0.1:{listener.getsockname()[1]}")
    await asyncio.Future()


@contextmanager
def talking():
    """Yields its URL. It is an OpenAI Chat API there, and an agent under the name of each transport."""
    with apart(_serve) as pipe:
        yield pipe.recv()
