"""A backend on loopback that a test scripts byte by byte, in order to inject faults."""

import asyncio
import json
from contextlib import suppress

from tests.support.streams import chunk, sse


class Exchange:
    """One request, and the means to answer it."""

    def __init__(self, path, headers, raw, writer):
        self.path, self.headers, self.raw = path, headers, raw
        self.closed = asyncio.Event()  # the gateway hung up
        self.writer = writer
        self._begun = False

    @property
    def body(self):
        return json.loads(self.raw)

    def begin(self, status=200, **headers):
        lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
        self.writer.write(f"HTTP/1.1 {status} X\r\ntransfer-encoding: chunked\r\n{lines}\r\n".encode())
        self._begun = True

    def send(self, data):
        if not self._begun:
            self.begin(content_type="text/event-stream")
        if data and not self.writer.is_closing():
            self.writer.write(b"%x\r\n%b\r\n" % (len(data), data))

    def say(self, *texts):
        self.send(sse(*(chunk(content=text) for text in texts)))

    def end(self, data=b""):
        self.send(data)
        if not self.writer.is_closing():
            self.writer.write(b"0\r\n\r\n")

    def finish(self, *texts):
        self.say(*texts)
        self.end(sse(chunk("stop"), "[DONE]"))

    def cut(self):
        self.writer.close()


class Upstream:
    """Requests wait for `next`, unless `script` is set to a coroutine function that answers each."""

    def __init__(self):
        self.script = None
        self.exchanges = []
        self.connections = 0
        self._waiting = asyncio.Queue()
        self._tasks = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=1024)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/v1"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def answer(self, *bodies):
        """Answer each request with the next of these, and then with the last again."""
        left = list(bodies)

        async def script(exchange):
            exchange.end(left.pop(0) if len(left) > 1 else left[0])

        self.script = script

    async def next(self):
        return await asyncio.wait_for(self._waiting.get(), 10)

    async def _serve(self, reader, writer):
        self._tasks.add(asyncio.current_task())
        self.connections += 1
        exchange = None
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while True:
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
                raw = await reader.readexactly(int(headers.get("content-length", 0)))
                exchange = Exchange(first.split()[1], headers, raw, writer)
                self.exchanges.append(exchange)
                if self.script:
                    self._tasks.add(asyncio.create_task(self.script(exchange)))
                else:
                    self._waiting.put_nowait(exchange)
        writer.close()
        if exchange:
            exchange.closed.set()
