"""The calls of one response. Their private side is the part that they came on, less what is already public."""

from collections import defaultdict, deque
from typing import Any

import msgspec
from msgspec.structs import replace

from runwire.dialects.gemini.arguments import StreamedArguments
from runwire.dialects.gemini.wire import Code, CodeResult, FunctionCall, Part, ServerTool
from runwire.model import jsontext
from runwire.model.events import Private
from runwire.model.parts import OpenCall
from runwire.model.writer import Writer

_CODE = "code_execution"


def signed(signature: str | None) -> Private | None:
    return {"thoughtSignature": signature} if signature else None


class FunctionCalls:
    """Calls that the client runs, whole or in pieces."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._streaming: dict[str | None, StreamedArguments] = {}  # by id, which they seldom have
        self._latest: str | None = None

    def read(self, piece: FunctionCall, signature: str | None) -> None:
        id = piece.id or (None if piece.name else self._latest)
        arguments = self._streaming.get(id)
        if piece.name and not (arguments and arguments.name == piece.name and (id or piece.partial_args)):
            self._close_if_whole(id)
            call = self._writer.call(piece.name, id)
            call.private = signed(signature)
            if not piece.will_continue and not piece.partial_args:
                args = {} if piece.args is None else piece.args
                call.write(jsontext.as_text(args))
                call.ready()
                return
            arguments = self._streaming[id] = StreamedArguments(call, piece.name)
        if arguments is None:
            return
        self._latest = id
        arguments.call.private = signed(signature) or arguments.call.private
        for key, value in piece.args.items() if isinstance(piece.args, dict) else ():
            arguments.put((key,), value)
        for partial in piece.partial_args or ():
            arguments.add(partial)
        if not piece.will_continue and not (piece.partial_args and arguments.mid_value):
            self._streaming.pop(id).close()

    def stop(self) -> None:
        """The model stopped of its own accord, which it may do without a call's closing piece."""
        for id in list(self._streaming):
            self._close_if_whole(id)

    def _close_if_whole(self, id: str | None) -> None:
        arguments = self._streaming.pop(id, None)
        if arguments and not arguments.mid_value:
            arguments.close()


class ServerCalls:
    """Calls that Google runs: code, search and the like."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._without_id: defaultdict[str, deque[OpenCall]] = defaultdict(deque)  # by name, until they are answered

    def read(self, part: Part) -> None:
        kept = Part(thought_signature=part.thought_signature)
        if code := part.executable_code:
            arguments = msgspec.to_builtins(replace(code, id=None))
            self._start(_CODE, code.id, arguments, replace(kept, executable_code=Code(code.id)))
        if tool := part.tool_call:
            self._start(_name(tool), tool.id, tool.args or {}, replace(kept, tool_call=replace(tool, args=None)))
        if (result := part.code_execution_result) and (call := self._answered(_CODE, result.id)):
            kept = replace(kept, code_execution_result=CodeResult(result.id, result.outcome))
            failed = result.outcome not in (None, "OUTCOME_OK", "OUTCOME_UNSPECIFIED")
            call.finish(result.output or "", "failure" if failed else "success", msgspec.to_builtins(kept))
        if (tool := part.tool_response) and (call := self._answered(_name(tool), tool.id)):
            # The response is markup or opaque. What the tool found comes later, as sources.
            call.finish(private=msgspec.to_builtins(replace(kept, tool_response=tool)))

    def stop(self) -> None:
        """Gemini 2.5 shows a file search as code, and never sends its result."""
        for calls in self._without_id.values():
            for call in calls:
                call.finish()

    def _start(self, name: str, id: str | None, arguments: dict[str, Any], kept: Part) -> None:
        call = self._writer.call(name, id, "provider")
        call.private = msgspec.to_builtins(kept)
        call.write(jsontext.dumps(arguments))
        call.ready()
        if not id:
            self._without_id[name].append(call)

    def _answered(self, name: str, id: str | None) -> OpenCall | None:
        if id and (call := self._writer.find_call(id)) and call.executor == "provider":
            return call
        return self._without_id[name].popleft() if self._without_id[name] else None


def _name(tool: ServerTool) -> str:
    return tool.tool_type or tool.tool_name or "tool"
