"""The `tool-` chunks: calls, their results, and requests for approval."""

from collections.abc import Callable

import msgspec

from runwire.dialects.transcript import Calls, ToolOptions
from runwire.dialects.vercel_ui.wire import Chunk, present
from runwire.model import jsontext
from runwire.model.events import ToolEnding
from runwire.model.parts import OpenCall
from runwire.model.writer import Writer


class Tools:
    def __init__(self, writer: Writer, options: ToolOptions, begin_message: Callable[[], object]) -> None:
        # `useChat` declares no tools, so unless someone says which are the client's, any may be.
        declared = {tool.name for tool in writer.request.tools} if writer.request else set()
        known = bool(declared) or options.client_tools is not None
        self._rules = Calls(writer, declared.union(options.client_tools or ()) if known else None)
        self._writer = writer
        self._begin_message = begin_message
        self._calls: dict[str | None, OpenCall] = {}
        self._approvals: dict[str | None, tuple[Chunk, OpenCall]] = {}
        self.results: list[str] = []  # the ids of the step's tool messages
        # Results have a writer of their own, as they can come while the step's message is still being written.
        self._lane = writer.fork()
        self._lane.written, self._lane.calls = self.results, writer.calls

    def read(self, chunk: Chunk) -> None:
        call = self._calls.get(chunk.tool_call_id) or self._rules.waiting.get(chunk.tool_call_id)
        match chunk.type:
            case "tool-input-delta" if call:
                call.write(chunk.input_text_delta or "")
            case "tool-input-start":
                self._call(chunk, call)
            case "tool-input-available":
                _settle(self._call(chunk, call), chunk)
            case "tool-input-error":
                _settle(call := self._call(chunk, call), chunk)
                self._answer(call, chunk, chunk.error_text, "failure")
            case "tool-output-available" if call and chunk.preliminary:
                call.running(chunk.output)
            case "tool-output-available" if call:
                self._answer(call, chunk, chunk.output, "success")
            case "tool-output-error" if call:
                self._answer(call, chunk, chunk.error_text, "failure")
            case "tool-output-denied" if call:
                self._answer(call, chunk, None, "denied")
            case "tool-approval-request":
                if call is None:
                    raise msgspec.DecodeError("approval is asked for a call that was never made")
                self._approvals[chunk.approval_id] = chunk, call
            case "tool-approval-response":
                self._approvals.pop(chunk.approval_id, None)

    def close(self) -> None:
        """Only now is it clear which approvals the backend did not decide by itself."""
        self._rules.close()
        for chunk, call in self._approvals.values():
            if call.pending:
                self._writer.ask(
                    "approval",
                    chunk.approval_id,
                    call=call,
                    message=chunk.reason,
                    data=chunk.approval_descriptor,
                    private=present(signature=chunk.signature),
                    editable=not chunk.signature,  # it is over the arguments that were shown
                )

    def _call(self, chunk: Chunk, call: OpenCall | None) -> OpenCall:
        if call is None or not call.pending or chunk.tool_name not in (None, call.name):
            if not chunk.tool_name:
                raise msgspec.DecodeError("a tool call has no name")
            self._begin_message()
            executor = "provider" if chunk.provider_executed else self._rules.executor(chunk.tool_name)
            call = self._calls[chunk.tool_call_id] = self._writer.call(chunk.tool_name, chunk.tool_call_id, executor)
        kept = present(
            dynamic=chunk.dynamic or None,
            providerExecuted=chunk.provider_executed,
            callProviderMetadata=chunk.provider_metadata,
        )
        call.private = (call.private or {}) | kept or None
        return call

    def _answer(self, call: OpenCall, chunk: Chunk, result: object, status: ToolEnding) -> None:
        if call.executor == "provider" and call.message_id == self._writer.message_id:
            call.finish(result, status, present(resultProviderMetadata=chunk.provider_metadata) or None)
        else:
            self._rules.answer(self._lane, call, result, status)


def _settle(call: OpenCall, chunk: Chunk) -> None:
    """The closing chunk has the input as the backend will use it, perhaps repaired or with defaults filled in."""
    if not call.text:
        call.write(jsontext.as_text(chunk.input))
    is_parsed = chunk.type == "tool-input-available" or isinstance(chunk.input, dict)
    call.settle(arguments=chunk.input if is_parsed else None)
