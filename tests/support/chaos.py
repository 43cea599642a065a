"""Proxies that lose, repeat, reorder, stall and cut what passes through them."""

import asyncio
import json
import random
from collections import Counter
from contextlib import asynccontextmanager

import httpx
import websockets

from tests.support.peers import socket_server
from tests.support.upstream import Upstream


class Cut(Exception):
    def __init__(self, torn):
        self.torn = torn  # the part of a record that still got through


class Weather:
    """Each thread has dice of its own, so that its faults do not depend on the others."""

    def __init__(self, *, spare_first=False, pause=0.02, **chances):
        self.done = Counter()
        self.pause = pause  # the seconds of a stall
        self._chances = chances
        self._spare_first = spare_first  # a run with no id yet cannot be resumed
        self._dice = {}

    def roll(self, thread):
        dice = self._dice.setdefault(thread, random.Random(thread))
        weights = [*self._chances.values(), 1 - sum(self._chances.values())]
        fault = dice.choices([*self._chances, None], weights)[0]
        self.done[fault] += 1
        return fault, dice

    async def over(self, thread, records):
        sent, late = [], []
        async for record in records:
            fault, dice = (None, None) if self._spare_first and not sent else self.roll(thread)
            if fault == "cut":
                raise Cut(record[: dice.randrange(len(record))])
            if fault == "stall":
                await asyncio.sleep(self.pause)
            if fault == "reorder":
                late.append(record)
            elif fault != "lose":
                sent.append(record)
                yield record
                if fault == "repeat":
                    for again in sent[-dice.randint(1, 4) :]:
                        yield again
                if late and len(sent) % 3 == 0:
                    yield late.pop()
        for record in late:
            yield record


@asynccontextmanager
async def _http_proxy(script):
    async with httpx.AsyncClient(trust_env=False, timeout=20) as http, Upstream() as proxy:
        proxy.script = lambda exchange: script(http, exchange)
        yield proxy.url


def before_stream(origin, weather):
    async def script(http, exchange):
        headers = {name: value for name, value in exchange.headers.items() if name in ("accept", "last-event-id")}
        body = (await http.post(origin, content=exchange.raw, headers=headers)).content
        end = b"\n\n" if body.startswith(b"id:") else b"\n"

        async def records():
            for record in body.split(end)[:-1]:
                yield record + end

        exchange.begin()
        try:
            async for record in weather.over(exchange.body["threadId"], records()):
                exchange.send(record)
            exchange.end()
        except Cut as cut:
            if len(cut.torn) % 2:  # proxies also hang up politely
                exchange.end(cut.torn)
            else:
                exchange.send(cut.torn)
                exchange.cut()

    return _http_proxy(script)


def before_socket(origin, weather, protocol=None):
    protocols = [protocol] if protocol else None

    async def relay(near):
        headers = {name: near.request.headers[name] for name in ("last-event-id",) if name in near.request.headers}
        url = origin.replace("http", "ws")
        async with websockets.connect(url, additional_headers=headers, subprotocols=protocols, proxy=None) as far:
            if protocol:
                await far.send(await near.recv())
                await near.send(await far.recv())
            await far.send(first := await near.recv())
            body = json.loads(first)["payload"]["variables"] if protocol else json.loads(first)
            closing = []

            async def records():
                async for message in far:
                    if json.loads(message)["type"] == "complete":
                        closing.append(message)
                        return
                    yield message

            try:
                async for message in weather.over(body["threadId"], records()):
                    await near.send(message)
                for message in closing:
                    await near.send(message)
            except Cut:
                near.transport.close()
            finally:
                far.transport.abort()

    return socket_server(relay, subprotocols=protocols)


def before_push(gateway_url, weather):
    """It serves runwire under the prefix /v1. A cut loses the answer to a batch that did arrive."""

    async def script(http, exchange):
        path = exchange.path.removeprefix("/v1")
        fault, _ = weather.roll(path.split("/")[3])
        if fault in ("stall", "reorder"):
            await asyncio.sleep(weather.pause if fault == "stall" else 0.03)
        for _ in range({"lose": 0, "repeat": 2}.get(fault, 1)):
            answer = await http.post(gateway_url() + path, content=exchange.raw)
        if fault in ("lose", "cut"):
            exchange.cut()
        else:
            exchange.begin(answer.status_code)
            exchange.end(answer.content)

    return _http_proxy(script)
