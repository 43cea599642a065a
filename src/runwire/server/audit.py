"""The route that tells the story of a thread's tool calls."""

from collections.abc import Iterator

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from runwire.model import jsontext
from runwire.model.audit import Call
from runwire.model.errors import Problem
from runwire.model.request import Count
from runwire.policy.visibility import fits
from runwire.runtime import access
from runwire.runtime.audit import calls_for
from runwire.runtime.runtime import Runtime
from runwire.server.callers import Callers
from runwire.server.http import json_response, read_query
from runwire.server.native import thread_id_of
from runwire.server.openapi import Operation
from runwire.server.reading import what_of
from runwire.server.threads import PageSize
from runwire.store.base import person_of

_PAGE_BYTES = 4 << 20


class AuditQuery(Struct, forbid_unknown_fields=True):
    call: str | None = None
    tool: str = "*"
    limit: PageSize = 50
    after: Count = 0


class Audit(Struct):
    calls: list[Call]
    after: int | None  # of the next page, if there is one


def operation(runtime: Runtime, callers: Callers) -> Operation:
    async def audit_thread(request: Request) -> Response:
        """The tool calls of every branch, oldest first: who asked, who approved, and what came back."""
        caller, query, what = await callers.of(request), read_query(request, AuditQuery), what_of(request)
        sight = await runtime.sight(thread_id_of(request), caller, what)
        owner = person_of(sight.thread.owner)
        is_tenants = access.OPERATOR in caller.roles and owner.user is not None and owner.tenant == caller.tenant
        oversees = not sight.is_owner and (is_tenants or access.is_global_operator(caller))
        if oversees and sight.is_guest:  # as a guest, the read has not been recorded
            await runtime.record_reads(caller, what, [(sight.thread.id, owner)])
        calls = [call for call in await calls_for(sight, oversees=oversees) if query.call in (None, call.tool_call_id)]
        if query.call is not None and not calls:
            raise Problem(404, "unknown_call", f"No call {query.call!r} was made in this thread.")
        calls = [call for call in calls if call.seq > query.after and fits(call.name, [query.tool])]
        page = list(_fitting(calls[: query.limit]))
        return json_response(Audit(page, page[-1].seq if len(calls) > len(page) else None))

    return Operation("GET", "/v1/threads/{threadId}/audit", audit_thread, answer=Audit, query=AuditQuery)


def _fitting(calls: list[Call]) -> Iterator[Call]:
    """Each call repeats its turn's message and context, so a page could be a thousand times the size of its thread."""
    room = _PAGE_BYTES
    for call in calls:
        yield call
        if (room := room - len(jsontext.encode(call))) <= 0:
            return
