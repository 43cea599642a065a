"""Who is making a request."""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace
from starlette.requests import Request

from runwire.model.errors import Problem
from runwire.model.request import Caller

Identify = Callable[[Request], Awaitable[Caller | str | None]]


class Callers:
    def __init__(self, identify: Identify | None) -> None:
        self._identify = identify

    async def of(self, request: Request) -> Caller:
        if self._identify is None:
            return Caller(headers=request.headers)
        found = await self._identify(request)
        caller = found if isinstance(found, Caller) else Caller(found)
        if not caller.user:
            raise Problem(401, "not_signed_in", "The request does not say who is calling. Sign in first.")
        return replace(caller, user=str(caller.user), headers=request.headers)
