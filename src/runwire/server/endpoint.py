"""What happens around every route's handler: the login, the user's limits, refusals and the answer's headers."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from runwire.model.logged import ABOUT
from runwire.runtime.committer import outcome_unknown
from runwire.runtime.starting import HAS_STARTED
from runwire.server.callers import Callers
from runwire.server.guard import check_not_forged, inert, refusal
from runwire.server.http import as_problem
from runwire.server.openapi import Operation
from runwire.server.streams import EventStream


class Endpoint:
    def __init__(self, operation: Operation, callers: Callers, origins: list[str]) -> None:
        self.operation = operation
        self._callers = callers
        self._origins = origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive, send)
        HAS_STARTED.set(False)
        ABOUT.set({name: id[:256] for name, id in request.path_params.items() if name in ("threadId", "runId")})
        try:
            try:
                response = inert(await self._answer(request))
            except Exception as error:
                is_too_late = HAS_STARTED.get() and as_problem(error).status == 503
                response = refusal(outcome_unknown() if is_too_late else error, self.operation.refuse)
            await response(scope, receive, send)
        finally:
            self._callers.release_stream(request)

    async def _answer(self, request: Request) -> Response:
        operation, callers = self.operation, self._callers
        check_not_forged(request, self._origins)
        if not operation.is_public:
            await callers.admit(request, takes_ticket=operation.takes_ticket)
        if operation.streams(request):
            callers.hold_stream(request)
        response = await operation.handler(request)
        if isinstance(response, EventStream):
            callers.hold_stream(request)
        return response
