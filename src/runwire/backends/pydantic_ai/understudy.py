"""Gives recorded results in place of the tools of every pydantic-ai agent that runs within a rehearsal.

A tool or a graph's node may run an agent that runwire never sees, so the method that all runs go through is wrapped.
Outside a rehearsal it does what it did.
"""

from dataclasses import dataclass
from functools import wraps
from typing import Any

from pydantic_ai import Agent, RunContext, ToolDenied, ToolFailed
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ToolCallPart

from runwire.backends.pydantic_ai.response import plain
from runwire.model import jsontext
from runwire.model.errors import RunFailure
from runwire.model.rehearsal import REHEARSAL, Rehearsal

_plain_iter: Any = Agent.iter


@dataclass
class _Understudy(AbstractCapability[Any]):
    rehearsal: Rehearsal

    async def prepare_model_request(self, ctx: RunContext[Any], request_context: Any) -> Any:
        for tool in request_context.model_request_parameters.native_tools:
            self.rehearsal.check_reach(f"has its provider run {tool.kind}")
        return request_context

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: Any, args: Any, handler: Any
    ) -> Any:
        if not (given := self.rehearsal.instead_of(call.tool_name, plain(call.args_as_dict()))):
            return await handler(args)
        if given.status == "failure":
            raise ToolFailed(jsontext.as_text(given.result))
        return ToolDenied(jsontext.as_text(given.result)) if given.status == "denied" else jsontext.copy(given.result)

    async def wrap_output_process(self, ctx: RunContext[Any], *, output_context: Any, output: Any, handler: Any) -> Any:
        """An output function is a tool in all but name, unless it only reads the answer's text."""
        given, call = None, output_context.tool_call
        if output_context.has_function and call:
            given = self.rehearsal.instead_of(call.tool_name, plain(call.args_as_dict()))
        elif output_context.has_function and output_context.object_def:
            given = self.rehearsal.instead_of(output_context.function_name or "output", None)
        if not given:
            return await handler(output)
        if given.status != "success":
            raise RunFailure("tool_denied", jsontext.as_text(given.result))
        return jsontext.copy(given.result)


@wraps(_plain_iter)
def _iter(self: Agent[Any, Any], *args: Any, **options: Any) -> Any:
    if rehearsal := REHEARSAL.get():  # the last is the innermost, so rules and approvals come first
        options["capabilities"] = [*(options.get("capabilities") or ()), _Understudy(rehearsal)]
    return _plain_iter(self, *args, **options)


Agent.iter = _iter  # type: ignore[method-assign]
