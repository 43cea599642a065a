"""The commands of LangGraph's channel protocol, and their answers."""

from typing import Any

import msgspec
from msgspec import Struct

from runwire.model.errors import Problem
from runwire.protocols.langgraph.messages import Json
from runwire.protocols.langgraph.request import ById, Command, RunRequest

_ERRORS = {
    "unknown_command": "unknown_command",
    "unknown_checkpoint": "no_such_checkpoint",
    "nothing_to_resume": "no_such_interrupt",
    "interrupt_expired": "no_such_interrupt",
}


class ThreadCommand(Struct):
    id: int
    method: str
    params: Json = {}

    def request(self) -> RunRequest:
        """The hook gives up on its active run when it starts another, so by default that run is stopped."""
        if self.method not in ("run.start", "input.respond"):
            raise Problem(400, "unknown_command", f"No command {self.method!r}. Use run.start or input.respond.")
        strategy = self.params.get("multitask_strategy") or self.params.get("multitaskStrategy") or "interrupt"
        try:
            request = msgspec.convert(self.params | {"multitask_strategy": strategy}, RunRequest)
            if self.method == "input.respond":
                request.command = command = msgspec.convert(self.params, Command)
                replies = msgspec.convert(self.params.get("responses") or [self.params], list[Reply])
                command.resume = ById({reply.interrupt_id: reply.response for reply in replies})
        except msgspec.ValidationError as error:
            raise Problem(400, "invalid_request", f"The params do not fit {self.method}: {error}.") from None
        return request

    def success(self, run_id: str | None, before: int) -> Json:
        """`before` tells the hook which interrupts are older than its command."""
        result = {"run_id": run_id} if run_id else {}
        return {"type": "success", "id": self.id, "result": result, "meta": {"applied_through_seq": before}}

    def refusal(self, problem: Problem) -> Json:
        error = _ERRORS.get(problem.code, "invalid_argument" if problem.status < 500 else "unknown_error")
        return {"type": "error", "id": self.id, "error": error, "message": problem.detail, "code": problem.code}


class Reply(Struct):
    interrupt_id: str
    response: Any = None
