"""The subagents that one tool call runs.

When one of them asks, the call is deferred. With the answer the tool is called again, and each subagent that it
starts gets the id that it had, and so its own history.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from pydantic_ai import CallDeferred, RunContext, WrapperToolset

from runwire.backends.function.journal import digest
from runwire.backends.function.tasks import Siblings
from runwire.model.parts import OpenCall
from runwire.model.writer import Writer

T = TypeVar("T")

current: ContextVar["Delegation | None"] = ContextVar("delegation", default=None)


class Delegation:
    def __init__(self, writer: Writer, call: OpenCall | None = None, key: str | None = None) -> None:
        """Without a call's `key` there is no tool to call again, so its subagents cannot ask."""
        self.writer = writer
        self.call = call
        self.key = key
        self.subagents = Siblings()
        self._task = asyncio.current_task()
        self._counts: Counter[str] = Counter()

    @contextmanager
    def entered(self) -> Iterator[None]:
        token = current.set(self)
        try:
            yield
        finally:
            current.reset(token)

    def next_id(self, name: str, prompt: Any) -> str:
        """Subagents in turn are known by their order. Parallel ones may start in any, and are known by their prompt."""
        if self.key is None:
            return self.writer.outbox.new_id()
        in_turn = asyncio.current_task() is self._task
        group = self.key if in_turn else f"{self.key}-{digest(name, prompt)}"
        self._counts[group] += 1
        return f"{group}-{self._counts[group]}"

    async def run_tool(self, tool: Callable[[], Awaitable[T]]) -> T:
        """Raises `CallDeferred` if a subagent asked, once the others have got as far as they can."""
        try:
            with self.entered():
                try:
                    result = await tool()
                except BaseException as error:
                    # Once it waits, how it ends means nothing: it may have swallowed the pause, or tripped over it.
                    if isinstance(error, asyncio.CancelledError) or not self.subagents.waits:
                        raise
            if not self.subagents.waits:
                return result
            await self.subagents.finish()
            raise CallDeferred
        finally:
            self.subagents.cancel()


@dataclass
class Unapproved(WrapperToolset[Any]):
    """pydantic-ai calls a deferred tool again only as approved. These calls' tools must not think that they are."""

    call_ids: set[str]

    async def call_tool(self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: Any) -> Any:
        if ctx.tool_call_id in self.call_ids:
            ctx = replace(ctx, tool_call_approved=False)
        return await self.wrapped.call_tool(name, tool_args, ctx, tool)
