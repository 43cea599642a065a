"""Passing on another backend's answer, or an SDK's stream."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from runwire.backends.function import history, reply, sdk
from runwire.backends.function.notes import SUBAGENT_LANE, Json
from runwire.backends.function.tasks import Paused
from runwire.backends.reach import out_of_reach
from runwire.model import jsontext
from runwire.model.errors import RunFailure
from runwire.model.request import Request, Tool
from runwire.model.writer import Writer

_CANCEL_SECONDS = 5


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
    earlier: Json  # what an earlier run noted of it
    note: Callable[..., None]
    asked: list[str] = field(default_factory=list)
    _since: int = 0  # where in the log the backend was first called

    async def run(self, source: Any) -> reply.Reply:
        """Raises `Paused` if the backend asked."""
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
        try:
            ids = self._conclude()
        finally:
            lane.end_message()
        lane.save()
        return reply.read(ids, (await self.current()).history)

    def _conclude(self) -> Json:
        """It is noted while its message is still open, if it can be, so that no crash comes between the two."""
        for call in list(self.lane.streaming):
            call.settle()
        made = [call for call in self.lane.calls if call.executor != "provider"]
        calls = [call.id for call in made if call.pending or call.refusal]
        if not calls and any(call.arguments is None for call in made):
            raise RunFailure("invalid_tool_call", "The model's call had arguments that are not JSON.", retryable=True)
        if self.asked:
            self.note(since=self._since, waiting=self.asked)
            raise Paused
        ids = {"messages": self.lane.written, "calls": calls, "finish": self.lane.reason}
        self.note(reply=ids)
        return ids

    async def _generate(self, backend: Any) -> None:
        from runwire.backends.registry import as_adapter  # which imports this module, for the functions that it adapts

        adapter, lane, request = as_adapter(backend), self.lane, await self.current()
        if request.rehearsal:
            request.rehearsal.check_reach(out_of_reach(adapter))
        nodes = sorted(getattr(backend, "nodes", ()))  # graphs are all called alike
        name = self.name or f"{describe(backend)} {getattr(backend, 'name', '')} {nodes}"
        lane.memo_key = "/".join([SUBAGENT_LANE, *lane.namespace, name]) if lane.namespace else name
        declared = [t if isinstance(t, Tool) else msgspec.convert(t.get("function", t), Tool) for t in self.tools]
        lane.request = request = replace(
            request,
            history=history.without_preamble(request.history),
            tools=declared + ([] if lane.namespace else request.tools),
            memo=lane.memo,
            answers=[question for question in request.answers if question.id in self.earlier.get("waiting", ())],
            lane=lane.memo_key,
        )
        self._since = self.earlier.get("since", request.history.seq)
        if "since" not in self.earlier:
            self.note(since=self._since)
        is_under_way = "waiting" in self.earlier or any(
            message.seq > self._since for message in request.history.messages if not message.namespace
        )
        # What the user said is new to this backend, whatever the function has done since.
        said = history.turn(request)
        if said and not is_under_way and (lane.memo.get("turn") != said[0].id or not request.inputs):
            request.given = said
            lane.remember(turn=said[0].id)
        try:
            await adapter.generate(request, lane)
        except BaseException:
            if cancel := getattr(adapter, "cancel", None):
                with suppress(Exception):
                    await asyncio.wait_for(cancel(request), _CANCEL_SECONDS)
            raise
