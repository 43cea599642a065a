"""With no login, only programs on this machine may call: a web page in the user's browser is not one of them."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from runwire.backends.transports.http import is_loopback
from runwire.model.errors import Problem
from runwire.server.http import problem_response


class LocalOnly:
    def __init__(self, app: ASGIApp, origins: list[str]) -> None:
        self._app = app
        self._origins = origins
        self._hosts = {urlsplit(origin).hostname for origin in origins}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        problem = self._check(Headers(scope=scope)) if scope["type"] == "http" else None
        await (problem_response(problem) if problem else self._app)(scope, receive, send)

    def _check(self, headers: Headers) -> Problem | None:
        host, origin = headers.get("host", "localhost").lower(), headers.get("origin")
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if not is_loopback(name) and name not in self._hosts:  # a page can point a name of its own at 127.0.0.1
            detail = f"The host {name!r} is not served. Use 127.0.0.1, or add its origin to `origins` in runwire.toml."
            return Problem(403, "host_not_allowed", detail)
        if origin is not None and origin not in self._origins and origin != f"http://{host}":
            detail = f"Pages from {origin!r} may not call this server. Add it to `origins`, or pass --origin."
            return Problem(403, "origin_not_allowed", detail)
        return None
