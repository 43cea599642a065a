"""Passing on another backend's answer, or an SDK's stream."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from runwire.backends.function import history, sdk
from runwire.model import jsontext
from runwire.model.errors import RunFailure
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
    return inspect.isroutine(agent) or isinstance(agent, partial)


def describe(value: Any) -> str:
    """Something that tells values apart and is the same in the next run, which an object's address is not."""
    with suppress(Exception):
        return jsontext.dumps(value)
    return str(getattr(value, "origin", None) or getattr(value, "__qualname__", None) or type(value).__name__)


async def dismiss(source: Any) -> None:
    """It is not to be relayed after all. A request that has not been made yet never is."""
    if inspect.iscoroutine(source):
        source.close()
    elif hasattr(source, "__aiter__"):
        await sdk.close(source)


@dataclass
class Relay:
    lane: Writer
    current: Callable[[], Awaitable[Request]]
    tools: Collection[Tool | dict[str, Any]]
    name: str | None
    answered: list[str]  # the questions that this relay raised in the last run
    asked: list[str] = field(default_factory=list)

    async def run(self, source: Any) -> Reply:
        lane = self.lane
        lane.written, lane.asked = [], self.asked
        try:
            source = await source if inspect.isawaitable(source) else source
            if hasattr(source, "__aenter__") and not hasattr(source, "__aiter__") and not hasattr(source, "run"):
                async with source as stream:  # an SDK's `.stream(...)` helper
                    await sdk.relay(stream, lane)
            elif hasattr(source, "__aiter__"):
                await sdk.relay(source, lane)
            else:
                await self._generate(source)
        except BaseException:
            for call in lane.calls:
                call.end("cancelled")
            lane.end_message(status="failed")
            raise
        lane.end_message()
        calls = [FinishedCall(c.id, c.name, c.arguments) for c in lane.calls if c.pending and c.executor != "provider"]
        if not calls and any(call.arguments is None and call.executor != "provider" for call in lane.calls):
            raise RunFailure("invalid_tool_call", "The model's call had arguments that are not JSON.", retryable=True)
        written, messages = set(lane.written), (await self.current()).history.messages
        text = "".join(m.text for m in messages if m.id in written and m.role == "assistant" and not m.namespace)
        return Reply(text, calls, lane.reason)

    async def _generate(self, backend: Any) -> None:
        from runwire.backends.registry import as_adapter  # which imports this module, for the functions that it adapts

        adapter, lane, request = as_adapter(backend), self.lane, await self.current()
        nodes = sorted(getattr(backend, "nodes", ()))  # graphs are all called alike
        lane.memo_key = "/".join(
            [*lane.namespace, self.name or f"{describe(backend)} {getattr(backend, 'name', '')} {nodes}"]
        )
        declared = [t if isinstance(t, Tool) else msgspec.convert(t.get("function", t), Tool) for t in self.tools]
        lane.request = request = replace(
            request,
            history=history.without_preamble(request.history),
            tools=declared + ([] if lane.namespace else request.tools),
            memo=lane.memo,
            answers=[question for question in request.answers if question.id in self.answered],
            lane=lane.memo_key,
        )
        # What the user said is new to this backend, whatever the function has done since.
        said = history.turn(request)
        if said and not request.answers and (lane.memo.get("turn") != said[0].id or not request.inputs):
            request.given = said
            lane.remember(turn=said[0].id)
        try:
            await adapter.generate(request, lane)
        except BaseException:
            if cancel := getattr(adapter, "cancel", None):
                with suppress(Exception):
                    await asyncio.wait_for(cancel(request), _CANCEL_SECONDS)
            raise
