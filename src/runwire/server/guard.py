"""Keeping other sites' pages out: a web page in the user's browser can reach whatever the user can."""

from urllib.parse import urlsplit

from starlette.requests import HTTPConnection, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from runwire.backends.transports.http import is_loopback
from runwire.model.errors import Problem
from runwire.server.http import problem_response


class LocalOnly:
    """With no login, only programs on this machine may call."""

    def __init__(self, app: ASGIApp, origins: list[str]) -> None:
        self._app = app
        self._origins = origins
        self._hosts = {urlsplit(origin).hostname for origin in origins}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and (problem := self._check(HTTPConnection(scope))):
            await refuse(problem, scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _check(self, request: HTTPConnection) -> Problem | None:
        host = _host(request)
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if not is_loopback(name) and name not in self._hosts:  # a page can point a name of its own at 127.0.0.1
            detail = f"The host {name!r} is not served. Use 127.0.0.1, or add its origin to `origins` in runwire.toml."
            return Problem(403, "host_not_allowed", detail)
        return check_origin(request, self._origins)


def check_origin(request: HTTPConnection, origins: list[str]) -> Problem | None:
    """Allows the server's own pages, those from `origins`, and programs, which send no origin."""
    origin, host = request.headers.get("origin"), _host(request)
    # What arrives in the clear may have come through a proxy that ends TLS.
    schemes = ["https"] if request.scope.get("scheme") in ("https", "wss") else ["https", "http"]
    if origin is None or origin in origins or origin in [f"{scheme}://{host}" for scheme in schemes]:
        return None
    detail = f"Pages from {origin!r} may not call this server. Add it to `origins`, or pass --origin."
    return Problem(403, "origin_not_allowed", detail)


def check_not_forged(request: Request, origins: list[str]) -> None:
    """A browser sends some POSTs from any page, with the user's cookies, without asking the server first."""
    headers = request.headers
    is_asked_for = "authorization" in headers or headers.get("content-type", "").startswith("application/json")
    if request.method == "POST" and not is_asked_for and (problem := check_origin(request, origins)):
        raise problem


async def refuse(problem: Problem, scope: Scope, receive: Receive, send: Send) -> None:
    """Answer a request, or a WebSocket's handshake, with a problem document."""
    if scope["type"] == "http" or "websocket.http.response" in scope.get("extensions", {}):
        await problem_response(problem)(scope, receive, send)
    else:
        await send({"type": "websocket.close"})  # such a server answers a bare 403


def _host(request: HTTPConnection) -> str:
    return request.headers.get("host", "localhost").lower()
