"""Readers by the thousand. Each only notes what it gets and when, so that the benchmark is not what is measured."""

import asyncio
import json
import re
import socket
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

import jwt
from websockets.frames import Frame, Opcode

SECRET = "a secret of the benchmarks, and of nothing else"
LOGIN = '[auth]\njwt_secret_env = "SECRET"\n'
_BROWSER = {
    "User-Agent": "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0 Safari/537.36",
    "Accept-Encoding": "gzip, deflate, br, zstd",
    "Accept-Language": "en-US,en;q=0.9",
    "Cache-Control": "no-cache",
}
_UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
    "Sec-WebSocket-Version": "13",
}
STAMP = re.compile(rb"~(\d{9,}) ")  # a WebSocket's frame may begin like a shorter one
_CHUNK_ENDS = re.compile(rb"\r\n[0-9a-f]+\r\n")  # which may fall within a token


def stamp(n):
    """The nth token. It says when it was written, with its number in place of the nanoseconds."""
    return f"~{time.monotonic_ns() // 1000 * 1000 + n % 1000} "


def signed_in(user, **claims):
    return {"Authorization": f"Bearer {jwt.encode({'sub': user, 'exp': int(time.time()) + 86400, **claims}, SECRET)}"}


def joins(thread, run, after=0):
    """How each protocol joins a run over HTTP: a method, a path and a body."""
    stock, graph = "/agents/default", f"/agents/default/langgraph/threads/{thread}"
    return {
        "native SSE": ("GET", f"/v1/threads/{thread}/events?after={after}", None),
        "AG-UI": ("POST", f"{stock}/ag-ui", {"threadId": thread}),
        "CopilotKit": ("POST", f"{stock}/copilotkit/agent/default/connect", {"threadId": thread}),
        "useChat": ("GET", f"{stock}/vercel-ui/{thread}/stream", None),
        "LangGraph's run stream": ("GET", f"{graph}/runs/{run}/stream", None),
        "LangGraph's channels": ("POST", f"{graph}/stream/events", {"channels": ["messages", "values", "lifecycle"]}),
    }


class Reader(asyncio.Protocol):
    def __init__(self, method, path, body=None, headers=None, *, then=b""):
        """`then` is sent once the response has begun."""
        content = json.dumps(body) if body else ""
        described = {"Content-Type": "application/json", "Content-Length": len(content)} if body else {}
        lines = "".join(f"{name}: {value}\r\n" for name, value in (_BROWSER | described | (headers or {})).items())
        self._request = f"{method} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n{lines}\r\n{content}".encode()
        self._then = then
        self.times, self.reads = [], []
        self.transport = None
        self.stalls = False

    @classmethod
    def of(cls, protocol, thread, run=None, *, after=0, headers=None):
        if protocol == "WebSocket":
            return cls.socket([thread], after=after, headers=headers)
        return cls(*joins(thread, run, after)[protocol], headers)

    @classmethod
    def socket(cls, threads, *, after=0, headers=None):
        asked = (json.dumps({"type": "subscribe", "id": id, "threadId": id, "after": after}) for id in threads)
        frames = b"".join(Frame(Opcode.TEXT, text.encode()).serialize(mask=True) for text in asked)
        return cls("GET", "/v1/ws", None, _UPGRADE | (headers or {}), then=frames)

    async def connect(self, url):
        own = socket.socket()
        if self.stalls:
            own.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        own.connect(("127.0.0.1", urlsplit(url).port))
        await asyncio.get_running_loop().create_connection(lambda: self, sock=own)

    def connection_made(self, transport):
        self.transport, self.asked_at = transport, time.monotonic_ns()
        transport.write(self._request)

    def data_received(self, data):
        if not self.reads:
            self.transport.write(self._then)
            if self.stalls:
                self.transport.pause_reading()
        self.times.append(time.monotonic_ns())
        self.reads.append(data)

    def has_token(self):
        return any(map(STAMP.search, self.reads))

    def count(self, words):
        return b"".join(self.reads).count(words)

    def arrivals(self):
        """When each token was written, and when it first came."""
        came, rest = {}, b""
        for at, data in zip(self.times, self.reads, strict=True):
            for written in STAMP.findall(rest := _CHUNK_ENDS.sub(b"", rest[-32:] + data)):
                came.setdefault(int(written), at)
        return came


@contextmanager
def hanging_up(readers):
    try:
        yield readers
    finally:
        for reader in readers:
            if reader.transport:
                reader.transport.abort()


async def until(readers, is_done):
    async with asyncio.timeout(60):
        for reader in readers:
            while not is_done(reader):
                assert not reader.transport.is_closing(), reader.reads[-2:]
                await asyncio.sleep(0.05)
