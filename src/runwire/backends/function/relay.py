"""Passing on another backend's answer, or an SDK's stream."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from runwire.backends.function import sdk
from runwire.model.events import Finish
from runwire.model.request import Request, Tool
from runwire.model.writer import Writer

_CANCEL_SECONDS = 5


@dataclass(frozen=True)
class FinishedCall:
    id: str
    name: str
    arguments: Any


@dataclass(frozen=True)
class Reply:
    text: str
    calls: list[FinishedCall]  # those that still need a result
    finish: Finish | None

    def saved(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "Reply":
        return msgspec.convert(saved, cls)


def is_function(agent: Any) -> bool:
    return inspect.iscoroutinefunction(agent)


async def run(
    source: Any, lane: Writer, current: Callable[[], Awaitable[Request]], tools: Collection[Tool | dict[str, Any]]
) -> Reply:
    lane.written = []
    try:
        source = await source if inspect.isawaitable(source) else source
        if hasattr(source, "__aenter__") and not hasattr(source, "__aiter__") and not hasattr(source, "run"):
            async with source as stream:  # an SDK's `.stream(...)` helper
                await sdk.relay(stream, lane)
        elif hasattr(source, "__aiter__"):
            await sdk.relay(source, lane)
        else:
            await _generate(source, lane, await current(), tools)
    except Exception:
        for call in lane.calls:
            call.end("cancelled")
        lane.end_message(status="failed")
        raise
    lane.end_message()
    calls = [FinishedCall(c.id, c.name, c.arguments) for c in lane.calls if c.pending and c.executor != "provider"]
    written = set(lane.written)
    messages = (await current()).history.messages
    text = "".join(m.text for m in messages if m.id in written and m.role == "assistant" and not m.namespace)
    return Reply(text, calls, lane.reason)


async def dismiss(source: Any) -> None:
    """It was relayed in an earlier run. A request that has not been made yet never is."""
    if inspect.iscoroutine(source):
        source.close()
    elif hasattr(source, "__aiter__"):
        await sdk.close(source)


async def _generate(backend: Any, lane: Writer, request: Request, tools: Collection[Tool | dict[str, Any]]) -> None:
    from runwire.backends.registry import as_adapter  # which imports this module, for the functions that it adapts

    adapter = as_adapter(backend)
    identity = getattr(adapter, "origin", None) or getattr(backend, "name", None) or type(adapter).__name__
    lane.memo_key = "/".join([*lane.namespace, str(identity)])
    declared = [tool if isinstance(tool, Tool) else msgspec.convert(tool.get("function", tool), Tool) for tool in tools]
    client_tools = [] if lane.namespace else request.tools
    answers = [asked for asked in request.answers if asked.namespace[: len(lane.namespace)] == lane.namespace]
    lane.request = request = replace(request, tools=declared + client_tools, memo=lane.memo, answers=answers)
    try:
        await adapter.generate(request, lane)
    except BaseException:
        if cancel := getattr(adapter, "cancel", None):
            with suppress(Exception):
                await asyncio.wait_for(cancel(request), _CANCEL_SECONDS)
        raise
