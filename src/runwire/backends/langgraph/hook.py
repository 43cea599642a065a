"""Puts a run's gate before every LangChain tool that runs within it.

A callback will not do. It can only raise, which fails a `ToolNode` where the model should be told; it cannot change
arguments or give a result; and it is called for every token. So the two methods that all tools run through are wrapped.
Outside a run they do what they did.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

from langchain_core.tools import BaseTool

from runwire.backends.langgraph.call import Call
from runwire.backends.langgraph.gate import Gate
from runwire.model.rehearsal import REHEARSAL

_KEY = "__runwire_gate"
_current: ContextVar[Gate | None] = ContextVar("gate", default=None)
_plain_run, _plain_arun = BaseTool.run, BaseTool.arun


@contextmanager
def guarding(gate: Gate, config: dict[str, Any]) -> Iterator[None]:
    """A node may give a tool a config of its own, or a thread with no context, so the gate goes both ways."""
    config["configurable"][_KEY] = gate
    token = _current.set(gate)
    try:
        yield
    finally:
        _current.reset(token)


def _gate(options: dict[str, Any]) -> Gate | None:
    return _current.get() or (options.get("config") or {}).get("configurable", {}).get(_KEY)


def _rehearsed(tool: BaseTool, given: Any, options: dict[str, Any]) -> Call | None:
    """With no gate, as in a graph that a function calls itself: the call, if it ends without running."""
    if rehearsal := REHEARSAL.get():
        call = Call(tool, given, options)
        if recorded := rehearsal.instead_of(call.name, call.arguments):
            call.stand_in(recorded)
            return call
    return None


@wraps(_plain_run)
def _run(self: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
    if (gate := _gate(options)) is None:
        ended = _rehearsed(self, tool_input, options)
        return ended.result if ended else _plain_run(self, tool_input, *args, **options)
    if gate.screen.has_filters:
        gate.screen.wait_in_thread()
    with gate.passing(self, tool_input, options) as call:
        if call.runs:
            if gate.has_waited(call):
                gate.screen.wait_in_thread(call.id)
            call.result = _plain_run(self, call.input, *args, **options)
    return call.result


@wraps(_plain_arun)
async def _arun(self: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
    if (gate := _gate(options)) is None:
        ended = _rehearsed(self, tool_input, options)
        return ended.result if ended else await _plain_arun(self, tool_input, *args, **options)
    if gate.screen.has_filters:
        await asyncio.wrap_future(gate.screen.caught_up())
    with gate.passing(self, tool_input, options) as call:
        if call.runs:
            if gate.has_waited(call):
                await asyncio.wrap_future(gate.screen.caught_up(call.id))
            call.result = await _plain_arun(self, call.input, *args, **options)
    return call.result


BaseTool.run, BaseTool.arun = _run, _arun  # type: ignore[method-assign]
