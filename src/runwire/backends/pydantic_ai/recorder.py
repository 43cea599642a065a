"""The capability that writes down what an agent does."""

from collections.abc import AsyncIterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from pydantic_ai import (
    AbstractToolset,
    ApprovalRequired,
    DeferredToolRequests,
    ModelRetry,
    RunContext,
    ToolDenied,
    ToolFailed,
)
from pydantic_ai import messages as ai
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.ui import StateHandler
from pydantic_ai.usage import RunUsage

from runwire.backends.pydantic_ai import kept, links
from runwire.backends.pydantic_ai.delegation import Delegation, Unapproved
from runwire.backends.pydantic_ai.history import History, call_key, dump
from runwire.backends.pydantic_ai.response import Response, plain, shown_result
from runwire.model.events import Usage
from runwire.model.parts import forbidden
from runwire.model.writer import Writer


class Recorder(AbstractCapability[Any]):
    def __init__(self, writer: Writer, history: History, usage: RunUsage | None = None) -> None:
        """A subagent has no `usage` of its own: it adds to its parent's."""
        self.writer = writer
        self._history = history
        self._client_tools = {tool.name for tool in history.request.tools}
        self._delegating: set[str] = set()  # the calls that wait for a subagent
        self._usage, self._tally = usage, writer.meter() if usage is not None else Usage()
        self._response: Response | None = None
        self._last_response = history.last_response
        self._has_text = False
        self._calls = {c.backend_id: c for c in writer.open_calls.values() if c.namespace == writer.namespace}

    @contextmanager
    def recording(self) -> Iterator[None]:
        try:
            with Delegation(self.writer).entered():
                yield
        except Exception:
            if self._response and self._response.whole:  # it was the run that failed, not this response
                self._end_response()
            raise
        finally:
            self._count()

    async def wrap_run_event_stream(
        self, ctx: RunContext[Any], *, stream: AsyncIterable[ai.AgentStreamEvent]
    ) -> AsyncIterable[ai.AgentStreamEvent]:
        writer = self.writer
        try:
            async for event in stream:
                if isinstance(event, ai.PartDeltaEvent | ai.PartStartEvent | ai.PartEndEvent):
                    self._read_part(event)
                else:
                    self._read_other(event, ctx.deps)
                if writer.full:
                    await writer.drain()
                yield event
        finally:
            if close := getattr(stream, "aclose", None):
                await close()

    async def prepare_model_request(self, ctx: RunContext[Any], request_context: Any) -> Any:
        return replace(request_context, messages=links.restored(request_context.messages, request_context.model))

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: Any, response: ai.ModelResponse
    ) -> ai.ModelResponse:
        if self._response:
            self._response.whole = response
        reason = response.finish_reason
        self.writer.stopped(reason if reason == "length" or reason == "content_filter" else "stop", reason)
        return response

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any] | None:
        return Unapproved(toolset, self._history.unapproved) if self._history.unapproved else None

    async def after_tool_validate(
        self, ctx: RunContext[Any], *, call: ai.ToolCallPart, tool_def: Any, args: Any
    ) -> Any:
        """Here too, so that nobody is asked about a call that cannot run."""
        if call.tool_name not in self._client_tools and self._history.request.rule(call.tool_name) != "deny":
            self._vet(call)
        return args

    async def before_output_process(self, ctx: RunContext[Any], *, output_context: Any, output: Any) -> Any:
        """An output function that the model calls is a tool in all but name, and cannot fail but by a retry."""
        if output_context.has_function and (call := output_context.tool_call):
            self._vet(call, ModelRetry)
        return output

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ai.ToolCallPart, tool_def: Any, args: Any, handler: Any
    ) -> Any:
        self._end_response()
        id, rule = call.tool_call_id, self._history.request.rule(call.tool_name)
        if rule == "deny":
            return ToolDenied(forbidden(call.tool_name))
        self._vet(call)
        if rule == "ask" and not ctx.tool_call_approved:
            raise ApprovalRequired
        delegation = Delegation(self.writer, self._calls.get(id), call_key(self._last_response, id))
        try:
            return await delegation.run_tool(lambda: handler(args))
        finally:
            if delegation.subagents.waits:
                self._delegating.add(id)

    async def before_tool_execute(
        self, ctx: RunContext[Any], *, call: ai.ToolCallPart, tool_def: Any, args: Any
    ) -> Any:
        if running := self._calls.get(call.tool_call_id):
            running.running()
        await self.writer.outbox.drain()  # so that a crash cannot hide that it ran
        return args

    def finish(self, output: Any, deps: Any) -> None:
        self._end_response()
        self._share_state(deps)
        writer = self.writer
        if isinstance(output, DeferredToolRequests):
            for part in output.approvals:
                self._ask("approval", part, f"Run {part.tool_name}?")
            for part in output.calls:
                if part.tool_name not in self._client_tools and part.tool_call_id not in self._delegating:
                    self._ask("input", part, f"What is the result of {part.tool_name}?")
            if output.calls and not writer.asking:
                writer.stopped("tool_calls")
        elif not (output is None or isinstance(output, ai.BinaryContent) or (type(output) is str and self._has_text)):
            writer.message(private={"output": True})  # the model's own form of it is in the history already
            if isinstance(output, str):
                writer.text(output)
            else:
                writer.block("data", data=plain(output)).close()
            writer.end_message()

    def _vet(self, call: ai.ToolCallPart, failure: type[Exception] = ToolFailed) -> None:
        if objection := self._history.request.objection(call.tool_name, plain(call.args_as_dict())):
            raise failure(objection)

    def _read_part(self, event: ai.PartDeltaEvent | ai.PartStartEvent | ai.PartEndEvent) -> None:
        response, origin = self._response, event.origin
        if response and origin is not response.origin and origin and response.origin:
            if response.origin.supersedes(origin):
                return
            if origin.supersedes(response.origin):
                self._discard_response()
            elif origin != response.origin:
                self._end_response()
        if type(event) is ai.PartStartEvent:
            self._response = self._response or Response(self.writer, self._client_tools, origin)
            self._response.start(event.index, event.part)
        elif self._response and type(event) is ai.PartDeltaEvent:
            self._response.add(event.index, event.delta)
        elif self._response and type(event) is ai.PartEndEvent:
            self._response.end_part(event.index, event.part)

    def _read_other(self, event: Any, deps: Any) -> None:
        if isinstance(event, ai.ModelResponseRejectedEvent):
            self._discard_response()
        elif isinstance(event, ai.ToolCallEvent):
            self._end_response()
        elif isinstance(event, ai.ToolResultEvent):
            self._end_response()
            if content := getattr(event, "content", None):
                self._keep(ai.UserPromptPart(content))
            self._read_result(event.part)
            self._share_state(deps)
        elif isinstance(event, ai.ToolAvailabilityDeltaEvent | ai.CapabilityLoadDeltaEvent):
            self._keep(event.part)
        elif isinstance(event, ai.CustomEvent) and event.ui:
            self.writer.custom(event.name, plain(event.to_payload()))

    def _read_result(self, part: ai.ToolReturnPart) -> None:
        call, hidden = self._calls.get(part.tool_call_id), part.ui_visibility in ("redacted", "private")
        if hidden or part.files or part.tool_kind or part.outcome in ("retried", "skipped"):
            self._keep(part)
        if call:
            self.writer.answer(call, *shown_result(part))
        else:
            self.writer.save()

    def _keep(self, part: ai.ModelRequestPart) -> None:
        if self._last_response:
            kept.add_reply(self.writer, self._last_response, dump(ai.ModelRequest([part])))

    def _ask(self, kind: str, part: ai.ToolCallPart, message: str) -> None:
        call = self._calls.get(part.tool_call_id)
        data = None if call else plain(part.args_as_dict())  # nobody can answer for a call that they cannot see
        private = {"call": call_key(self._last_response, part.tool_call_id)}
        self.writer.ask(kind, call=call, message=message, data=data, private=private)

    def _end_response(self) -> None:
        response, self._response = self._response, None
        if response:
            self._calls.update(response.calls.items())
            self._last_response, self._has_text = response.id, response.has_text
            response.end(kept.hand_over(self.writer) if self._usage else {})
            self._count()

    def _discard_response(self) -> None:
        response, self._response = self._response, None
        if response:
            response.discard()

    def _share_state(self, deps: Any) -> None:
        if isinstance(deps, StateHandler):
            self.writer.set_state(plain(deps.state))

    def _count(self) -> None:
        if (usage := self._usage) and usage.requests:
            tally = self._tally
            tally.input, tally.output = usage.input_tokens, usage.output_tokens
            tally.cached, tally.reasoning = usage.cache_read_tokens or None, usage.output_reasoning_tokens or None
