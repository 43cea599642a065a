"""The log as an agent wants it that is sent the whole conversation each time, and runs tools of its own."""

import uuid
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from runwire.dialects.base import Options
from runwire.dialects.prompt import action_text, errors_by_message
from runwire.model.events import Executor, Private, ToolEnding
from runwire.model.media import media_type_of
from runwire.model.parts import OpenCall
from runwire.model.request import Request
from runwire.model.view import Block, Message, ToolCall
from runwire.model.writer import Writer


class ToolOptions(Options):
    client_tools: list[str] | None = None  # tools that the backend defines and leaves for the client to run


class Transcript:
    def __init__(self, request: Request, origin: str) -> None:
        self.calls = {call.id: call for call in request.history.tool_calls}
        self.questions = {asked.tool_call_id: asked for asked in request.history.interrupts}
        self._request = request
        self._origin = origin

    def messages(self, *, subagents: bool = False) -> Iterator[Message]:
        """The user's and the assistant's. Results are found with their calls; media sent with one is the user's."""
        refused = {id for id, code in errors_by_message(self._request).items() if code == "upstream_rejected"}
        for message in self._request.history.messages:
            if message.namespace and not (subagents and self.owns(message)):
                continue
            if message.role == "assistant":
                yield message
            elif blocks := [_said(b, message.id in refused) for b in message.blocks if b.kind != "toolResult"]:
                id = message.id if message.role == "user" else blocks[0].id
                yield replace(message, id=id, role="user", blocks=blocks)

    def owns(self, message: Message) -> bool:
        return (message.private or {}).get("origin") == self._origin

    def private(self, message: Message, block: Block | None = None) -> Private:
        """What was kept with a message or its block, if the backend that is being asked wrote it."""
        return ((block or message).private or {}) if self.owns(message) else {}

    def call(self, message: Message, block: Block) -> tuple[str, ToolCall] | None:
        """The block's call and the backend's id for it, if it can be sent."""
        call, own = self.calls.get(block.tool_call_id or ""), self.owns(message)
        if block.kind != "toolCall" or call is None or call.arguments is None:
            return None
        if call.executor == "provider" and (not own or call.status == "cancelled"):
            return None
        return (own and call.backend_id) or call.id, call


class Calls:
    """Who runs a backend's calls, and what became of those that waited for this run."""

    def __init__(self, writer: Writer, clients: set[str] | None) -> None:
        """With `clients` unknown, any call may be the client's until the backend answers it."""
        self._writer = writer
        self._clients = clients if writer.client_tools is None else writer.client_tools
        depth, answers = len(writer.namespace), writer.request.answers if writer.request else []
        self.waiting = {c.backend_id: c for c in writer.open_calls.values() if c.namespace[:depth] == writer.namespace}
        self._refused = {asked.tool_call_id for asked in answers if asked.kind == "approval" and not asked.approved}
        writer.runs_unseen = True
        for asked in answers:
            if asked.approved and (call := writer.open_calls.get(asked.tool_call_id or "")) and not call.began:
                call.running()

    def executor(self, name: str) -> Executor:
        return "client" if self._clients is None or name in self._clients else "agent"

    def resumed(self, id: str | None, name: str | None) -> OpenCall | None:
        """A backend may announce a call again when it takes it up."""
        call = self.waiting.get(id)
        return call if call and call.pending and name in (None, call.name) else None

    def answer(self, lane: Writer, call: OpenCall, result: Any, status: ToolEnding, id: str | None = None) -> None:
        lane.answer(call, result, "denied" if call.id in self._refused else status, id)
        if call.arguments is None and call in lane.calls:  # the backend has dealt with it, so the client need not
            lane.calls.remove(call)

    def close(self) -> None:
        """Not every backend reports that it left a refused call undone."""
        for call in self.waiting.values():
            if call.id in self._refused:
                self._writer.answer(call, None, "denied")


def conversation_id(request: Request) -> str:
    """A backend may keep a history of its own under this id, so it gets a new one when that would be the wrong one."""
    known, runs = request.memo.get("conversation"), request.history.runs
    if not leaves_its_past(request) and (known or (len(runs) <= 1 and not request.lane)):
        return str(known or request.thread_id)
    if known and is_resumed(request) and not runs[-1].retry_of:
        return str(known)
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{request.thread_id}/{request.run_id}{request.lane}"))


def leaves_its_past(request: Request) -> bool:
    """On another branch, or past a LangGraph interrupt, which cannot be cancelled: the graph would go on with it."""
    return request.branched or any(a.status != "resolved" and "command" in (a.private or {}) for a in request.answers)


def is_resumed(request: Request) -> bool:
    """Whether the run begins with answers to the backend's questions, rather than passing over them."""
    said = (block for message in request.inputs if message.role == "user" for block in message.blocks)
    return bool(request.answers) and not any(said)


def _said(block: Block, refused: bool) -> Block:
    if block.kind == "ui":
        return Block(block.id, "text", action_text(block))
    if block.url and refused:  # it must not fail every later run too
        return Block(block.id, "text", f"[The attachment {block.name or media_type_of(block)} could not be sent.]")
    return block
