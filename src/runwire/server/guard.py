"""Keeping other sites' pages out: a web page in the user's browser can reach whatever the user can."""

from collections.abc import Callable
from contextvars import ContextVar
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from runwire.backends.transports.http import is_loopback
from runwire.model.errors import Problem
from runwire.server.http import problem_response, reported

ON_REFUSAL: ContextVar[Callable[[Problem], None] | None] = ContextVar("on_refusal", default=None)  # of this request

_INERT = [
    (b"x-content-type-options", b"nosniff"),
    (b"content-security-policy", b"default-src 'none'; frame-ancestors 'none'; sandbox"),
]


class LocalOnly:
    """With no login, only programs and the pages of `origins` may call."""

    def __init__(self, app: ASGIApp, origins: list[str]) -> None:
        self._app = app
        self._origins = origins
        self._hosts = {urlsplit(origin).hostname for origin in origins}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = HTTPConnection(scope)
        if problem := self._check_host(request) or check_origin(request, self._origins) or _check_embedded(request):
            await refuse(problem, scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _check_host(self, request: HTTPConnection) -> Problem | None:
        """A page can point a name of its own at this server, and is then of the same origin."""
        host = _host(request)
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        own, *_ = request.scope.get("server") or [None]  # the socket's address, or a test client's made-up name
        if name == own or name in self._hosts or is_loopback(name):
            return None
        detail = f"With no login, the host {name!r} is not served. Use 127.0.0.1, or add its origin to `origins`."
        return Problem(403, "host_not_allowed", detail)


def _check_embedded(request: HTTPConnection) -> Problem | None:
    """A page's images, scripts and frames are fetched with no `Origin`."""
    headers = request.headers
    is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and "origin" not in headers
    if is_foreign and headers.get("sec-fetch-dest") != "document":
        return Problem(403, "origin_not_allowed", "With no login, other sites' pages may not embed this server's URLs.")
    return None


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
    is_json = headers.get("content-type", "").startswith("application/json")
    is_asked_for = is_json or headers.get("authorization", "").lower().startswith("bearer ") or "x-api-key" in headers
    if request.method == "POST" and not is_asked_for and (problem := check_origin(request, origins)):
        raise problem


def inert(response: Response) -> Response:
    """Whatever a thread holds, a browser that is sent to it must not run it as a page."""
    response.raw_headers.extend(_INERT)
    return response


def refusal(error: Exception, word: Callable[[Problem], Response] | None = None) -> Response:
    """A problem document, or what `word` makes of the problem."""
    problem = reported(error)
    if count := ON_REFUSAL.get():
        count(problem)
    response = word(problem) if word else problem_response(error if isinstance(error, HTTPException) else problem)
    if problem.status == 401:
        was_refused = problem.code in ("invalid_token", "token_expired")  # RFC 6750, section 3.1
        response.headers.setdefault("WWW-Authenticate", 'Bearer error="invalid_token"' if was_refused else "Bearer")
    elif problem.status in (429, 503):
        response.headers.setdefault("Retry-After", str(problem.members.get("retryAfter", 1)))
    return inert(response)


async def refuse(problem: Problem, scope: Scope, receive: Receive, send: Send) -> None:
    """Answer a request, or a WebSocket's handshake, with a problem document."""
    if scope["type"] == "http" or "websocket.http.response" in scope.get("extensions", {}):
        await refusal(problem)(scope, receive, send)
    else:
        await send({"type": "websocket.close"})  # such a server answers a bare 403


def _host(request: HTTPConnection) -> str:
    return request.headers.get("host", "localhost").lower()
