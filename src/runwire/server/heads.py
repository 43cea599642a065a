"""Limits on a request's URL and headers, which uvicorn would read at any length and wait for without end."""

import asyncio
from http import HTTPStatus
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from runwire.model.errors import Problem
from runwire.server.http import problem_response

MAX_HEAD = 64 << 10
HEAD_SECONDS = 30


class BoundedHttp(HttpToolsProtocol):
    _unparsed = 0  # bytes since the parser last gave a whole head or some body. It may be holding them all
    _timer: asyncio.TimerHandle | None = None
    _refused = False
    _answering: RequestResponseCycle | None = None  # `cycle` is the last request, which may wait behind this one

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        self.cycle = self._answering or self.cycle  # the one that uvicorn tells
        super().connection_lost(exc)
        self._let_go()

    def handle_websocket_upgrade(self) -> None:
        super().handle_websocket_upgrade()
        self._let_go()

    def data_received(self, data: bytes | memoryview) -> None:
        if self._refused:
            return
        self._unparsed += len(data)
        super().data_received(data)
        if self._unparsed > MAX_HEAD:
            detail = f"The request's URL and headers are over the limit of {MAX_HEAD >> 10} KiB."
            self._refuse(Problem(431, "head_too_large", detail))
        if self._is_idle and self.transport.get_protocol() is self:
            self._start_timer()

    def on_headers_complete(self) -> None:
        if self._unparsed > MAX_HEAD and len(self.url) + sum(len(k) + len(v) for k, v in self.headers) > MAX_HEAD:
            raise ValueError  # stops the parser
        self._unparsed = 0
        self._stop_timer()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)

    def send_400_response(self, msg: str) -> None:
        if self._unparsed <= MAX_HEAD:
            super().send_400_response(msg)

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._answering = cycle
        super()._start_asgi_task(cycle, app)

    def _let_go(self) -> None:
        """These point back here, and would wait for the collector."""
        self.cycle = self._answering = self.scope = self.parser = None  # type: ignore[assignment]
        self.pipeline.clear()

    @property
    def _is_idle(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    def _start_timer(self) -> None:
        self._timer = self._timer or self.loop.call_later(HEAD_SECONDS, self._give_up)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _give_up(self) -> None:
        if self._unparsed and not self._refused:
            detail = f"The request's URL and headers did not arrive within {HEAD_SECONDS} s."
            self._refuse(Problem(408, "head_too_slow", detail))
        self.transport.close()

    def _refuse(self, problem: Problem) -> None:
        """The rest is read and dropped, since closing on a client that is still sending would lose it the answer."""
        self._refused = True
        if not self._is_idle or self.transport.is_closing():
            return self.transport.close()
        response = problem_response(problem)
        response.headers["connection"] = "close"
        status = f"HTTP/1.1 {problem.status} {HTTPStatus(problem.status).phrase}".encode()
        return self.transport.write(b"\r\n".join([status, *map(b": ".join, response.raw_headers), b"", response.body]))
