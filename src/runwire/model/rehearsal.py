"""What a run gets in place of its tools when it is only being tried out, as in an evaluation."""

from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal

from msgspec import Meta

from runwire.model import jsontext
from runwire.model.errors import RunFailure
from runwire.model.events import Record


class RecordedCall(Record):
    name: Annotated[str, Meta(min_length=1)]
    arguments: dict[str, Any] | None = None  # without them, it answers any call to the tool
    result: Any = None
    status: Literal["success", "failure", "denied"] = "success"


class Rehearsal:
    def __init__(
        self,
        recorded: Sequence[RecordedCall],
        *,
        allowed: Sequence[str] = (),
        any_arguments: Sequence[str] = (),
        trusts_backend: bool = False,
    ) -> None:
        """`allowed` and `any_arguments` are patterns of tool names."""
        self.trusts_backend = trusts_backend  # to do what no gate of ours stands before
        self.unrecorded: dict[str, None] = {}  # the tools that were called with no result to give
        self._recorded = recorded
        self._allowed = allowed
        self._any_arguments = any_arguments
        self._used: set[int] = set()

    def instead_of(self, tool: str, arguments: Any) -> RecordedCall | None:
        """How a call ends without running. None if the tool may run."""
        if self.allows(tool):
            return None
        words = f"The tool {tool} was not run, and no result is recorded for these arguments."
        return self.take(tool, arguments) or RecordedCall(tool, result=words, status="failure")

    def check_reach(self, what: str | None) -> None:
        """For what an agent in this process turns out to use only as it runs. `what` is from `out_of_reach`."""
        if what and not self.trusts_backend:
            raise RunFailure("tool_denied", f"The agent uses a backend that {what}. To let it, pass --allow-backend.")

    def allows(self, tool: str) -> bool:
        return _fits(tool, self._allowed)

    def has(self, tool: str, arguments: Any) -> bool:
        return bool(self._fitting(tool, arguments))

    def take(self, tool: str, arguments: Any) -> RecordedCall | None:
        """Results for like calls are given in their order, and then the last again."""
        if not (fitting := self._fitting(tool, arguments)):
            self.unrecorded[tool] = None
            return None
        self._used.add(at := next((n for n in fitting if n not in self._used), fitting[-1]))
        return self._recorded[at]

    def _fitting(self, tool: str, arguments: Any) -> list[int]:
        named = {n: call.arguments for n, call in enumerate(self._recorded) if call.name == tool}
        exact = [n for n, recorded in named.items() if jsontext.same(recorded, arguments)]
        return exact or [n for n, recorded in named.items() if recorded is None or _fits(tool, self._any_arguments)]


# For the agents that a backend's own code calls, which are given no request.
REHEARSAL: ContextVar[Rehearsal | None] = ContextVar("rehearsal", default=None)


def _fits(tool: str, patterns: Iterable[str]) -> bool:
    return any(tool == pattern or fnmatchcase(tool, pattern) for pattern in patterns)
