"""Reading requests, and answering in JSON or with an RFC 9457 problem document."""

import asyncio
import logging
from http import HTTPStatus
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive

from runwire.aside import aside, take_on
from runwire.model import jsontext, sizes
from runwire.model.errors import Problem
from runwire.model.request import Id
from runwire.store.base import StoreError

T = TypeVar("T")

logger = logging.getLogger("runwire")

MAX_BODY = 64 << 20
MAX_ARRIVING = 1 << 30  # bytes of all the bodies that are on their way. Past it, only small ones are read
SMALL_BODY = 1 << 20
BODY_PATIENCE = 30  # seconds by which a body may fall behind the slowest rate
SLOWEST_BODY = 1 << 10  # bytes a second

_HEADERS = {408: {"Connection": "close"}, 503: {"Retry-After": "1"}}
_arriving = 0


class ProblemDocument(msgspec.Struct):
    type: str
    title: str
    status: int
    code: str
    detail: str


def json_response(value: Any, status: int = 200) -> Response:
    return Response(jsontext.encode(value), status, {"Cache-Control": "no-store"}, "application/json")


async def read_body(request: Request, decoder: msgspec.json.Decoder[T], *, optional: bool = False) -> T:
    global _arriving
    body = await read_bytes(request)
    _arriving += len(body)  # or bodies would pile up, whenever they come faster than the workers parse them
    try:
        return await aside(lambda: parse_body(b"{}" if optional and not body.strip() else body, decoder))
    finally:
        _arriving -= len(body)


async def read_bytes(request: Request) -> bytes:
    global _arriving
    _check_size(int(request.headers.get("content-length", 0)))
    body, now = bytearray(), asyncio.get_running_loop().time
    try:
        async with asyncio.timeout(BODY_PATIENCE) as deadline:
            async for data in request.stream():
                body += data
                _arriving += len(data)
                _check_size(len(body))
                if _arriving > MAX_ARRIVING and len(body) > SMALL_BODY:
                    raise Problem(503, "too_many_uploads", "The server is receiving too many large bodies. Try again.")
                if data and not deadline.expired():
                    deadline.reschedule(min((deadline.when() or 0) + len(data) / SLOWEST_BODY, now() + BODY_PATIENCE))
        take_on(len(body))
        return bytes(body).removeprefix(b"\xef\xbb\xbf")
    except ClientDisconnect:
        raise Problem(400, "invalid_request", "The connection closed before the body was complete.") from None
    except TimeoutError:
        detail = f"The body stopped for {BODY_PATIENCE} s, or came at less than {SLOWEST_BODY >> 10} KiB a second."
        raise Problem(408, "body_too_slow", detail) from None
    finally:
        _arriving -= len(body)
        body.clear()  # a refusal's traceback would keep it until the next collection


def _check_size(size: int) -> None:
    if size > MAX_BODY:
        raise Problem(413, "body_too_large", f"The request's body is over the limit of {MAX_BODY >> 20} MiB.")


def parse_body(body: bytes, decoder: msgspec.json.Decoder[T]) -> T:
    try:
        return jsontext.parse_storable(body, decoder)
    except msgspec.ValidationError as error:
        raise Problem(400, "invalid_request", f"The body does not fit this route: {error}.") from None
    except jsontext.TooManyValues:
        raise Problem(413, "body_too_large", f"The body has more than {sizes.MAX_VALUES:,} JSON values.") from None
    except msgspec.DecodeError as error:
        raise Problem(400, "invalid_json", f"The body must be a JSON object in UTF-8: {error}.") from None


async def disconnected(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def checked_id(thread_id: str) -> str:
    try:
        return msgspec.convert(thread_id, Id)
    except msgspec.ValidationError:
        detail = "A thread's id has at most 256 characters, and no spaces, slashes or control characters."
        raise Problem(400, "invalid_request", detail) from None


def read_query(request: Request, kind: type[T]) -> T:
    """A repeated parameter is a list, as if its values had been joined by commas. `a.b` is the key `b` of `a`."""
    query: dict[str, Any] = {}
    by_name = itemgetter(0)
    for name, pairs in groupby(sorted(request.query_params.multi_items(), key=by_name, reverse=True), by_name):
        (table, dot, key), value = name.partition("."), ",".join(value for _, value in pairs)
        if dot:
            query.setdefault(table, {})[key] = value
        else:
            query[name] = value
    try:
        return msgspec.convert(query, kind, strict=False)
    except msgspec.ValidationError as error:
        raise Problem(400, "invalid_query", f"The query does not fit this route: {error}.") from None


def as_problem(error: Exception) -> Problem:
    if isinstance(error, Problem):
        return error
    if isinstance(error, HTTPException):
        code = HTTPStatus(error.status_code).name.lower()
        return Problem(error.status_code, code, f"{error.detail}. /openapi.json lists the routes.")
    if isinstance(error, StoreError):
        logger.error("%s", error)
        return Problem(503, "store_unavailable", "The store cannot be read or written. The server's log says why.")
    return Problem(500, "internal_error", "The request failed inside the server. Its log has the details.")


def reported(error: Exception) -> Problem:
    """For an error that is answered here, and so never reaches the server that would log it."""
    if not isinstance(error, Problem | HTTPException | StoreError):
        logger.error("A request failed", exc_info=error)
    return as_problem(error)


def problem_response(error: Exception) -> Response:
    problem = as_problem(error)
    title = HTTPStatus(problem.status).phrase
    document = ProblemDocument("about:blank", title, problem.status, problem.code, problem.detail)
    headers = _HEADERS.get(problem.status) or getattr(error, "headers", None)
    return Response(
        jsontext.storable(msgspec.to_builtins(document) | problem.members),
        problem.status,
        headers,
        "application/problem+json",
    )
