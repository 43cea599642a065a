"""The API's description, made from the route table and the types that the routes really use."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from runwire.model.errors import Problem
from runwire.server.http import ProblemDocument

Handler = Callable[[Request], Awaitable[Response]]

_LOGINS = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "apiKey": {"type": "apiKey", "in": "header", "name": "x-api-key"},
    "ticket": {"type": "apiKey", "in": "query", "name": "ticket"},
}


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    handler: Handler
    status: int = 200
    answer: Any = None
    events: Any = None  # the type of each SSE payload, if it streams
    query: Any = None
    body: Any = None
    refuse: Callable[[Problem], Response] | None = None  # for clients that cannot read a problem document
    is_public: bool = False  # it needs no login
    takes_ticket: bool = False  # only for a route that changes nothing, whatever its query says

    def streams(self, request: Request) -> bool:
        """A start is answered with 202 unless it asks for its events."""
        if self.status == 202 and "text/event-stream" not in request.headers.get("accept", "").lower():
            return False
        return self.events is not None


def describe(operations: list[Operation], *, has_login: bool) -> dict[str, Any]:
    types = [ProblemDocument, *{kind: None for op in operations for kind in (op.answer, op.events, op.body) if kind}]
    refs, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(types, refs, strict=True))
    for component in components.values():
        component.get("properties", {}).pop("private", None)
    paths: dict[str, dict[str, Any]] = {}
    for operation in operations:
        described = paths.setdefault(operation.path, {})[operation.method.lower()] = _describe(operation, schemas)
        if has_login and not operation.is_public:
            described["security"] = [{name: []} for name in _LOGINS if name != "ticket" or operation.takes_ticket]
    info = {"title": "runwire", "version": version("runwire")}
    return {
        "openapi": "3.1.0",
        "info": info,
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": _LOGINS},
    }


def _describe(operation: Operation, schemas: dict[Any, Any]) -> dict[str, Any]:
    def content(media_type: str, kind: Any) -> dict[str, Any]:
        return {"content": {media_type: {"schema": schemas[kind]}}} if kind else {}

    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"{(\w+)}", operation.path)
    ]
    for field in msgspec.structs.fields(operation.query) if operation.query else ():
        schema = msgspec.json.schema(field.type)
        if schema.get("type") != "object":  # OpenAPI has no form for `name.key`; the route's description tells of it
            parameters.append({"name": field.encode_name, "in": "query", "schema": schema})
    responses = {str(operation.status): {"description": "Done.", **content("application/json", operation.answer)}}
    if operation.events:
        responses["200"] = {"description": "One of these per event.", **content("text/event-stream", operation.events)}
    responses["default"] = {"description": "Refused.", **content("application/problem+json", ProblemDocument)}
    body = {"requestBody": {"required": True, **content("application/json", operation.body)}} if operation.body else {}
    under = operation.path.split("/")[3].replace("-", "_") + "_" if operation.path.startswith("/agents/") else ""
    names = {"operationId": under + operation.handler.__name__, "description": operation.handler.__doc__}
    return {**names, "parameters": parameters, **body, "responses": responses}
