"""A background response goes on without its connection, so it can be joined again and must be told to stop."""

from dataclasses import replace
from urllib.parse import quote

from runwire.dialects.base import HttpRequest, Target
from runwire.model.request import Request


def is_on(request: Request) -> bool:
    return request.params.get("background") is True


def stored(request: Request, built: HttpRequest) -> HttpRequest:
    return replace(built, body=built.body | {"store": True}) if is_on(request) else built


def rejoin(request: Request, target: Target, after: str | None) -> HttpRequest | None:
    path, cursor = _path(request), f"&starting_after={quote(after, safe='')}" if after else ""
    return HttpRequest(f"{path}?stream=true{cursor}", method="GET") if path else None


def cancel(request: Request, target: Target) -> HttpRequest | None:
    path = _path(request)
    return HttpRequest(f"{path}/cancel") if path else None


def _path(request: Request) -> str | None:
    id = request.memo.get("checkpoint", {}).get("response")
    return f"/responses/{quote(id, safe='')}" if id else None
