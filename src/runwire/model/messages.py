"""The part of the writer that writes one message after another."""

from typing import Any

from runwire.model import events as ev
from runwire.model import jsontext
from runwire.model.events import BlockKind, Event, Executor, Finish, Private, Role, Usage
from runwire.model.ledger import Ledger, Scope, check_room
from runwire.model.parts import OpenBlock, OpenCall
from runwire.model.request import Request


class MessageWriter:
    def __init__(self, ledger: Ledger, scope: Scope) -> None:
        self.ledger = ledger
        self.scope = scope
        self.outbox = ledger.outbox
        self.namespace = scope.namespace
        self.open_calls = ledger.calls
        self.request: Request | None = None  # None when reading a recording
        self.runs_unseen = False  # the backend runs its calls without saying when
        self.is_remote = False  # the backend is an agent elsewhere, which runs its own calls unasked
        self.origin: str | None = None  # who can take this output's private data back
        self.reason: Finish | None = None  # why the backend stopped, once it has said
        self.backend_reason: str | None = None
        self.client_tools: set[str] | None = None  # if set, a call to any other tool is the agent's to run
        self.calls: list[OpenCall] = []  # all that this writer began
        self.written: list[str] | None = None  # if set, the ids of the messages that it and its forks begin
        self.open_blocks: dict[str, OpenBlock] = {}
        self.streaming: dict[OpenCall, None] = {}
        self.message_id: str | None = None  # of the open message
        self._flow: tuple[str, OpenBlock] | None = None  # the block that `text` or `reasoning` adds to
        self._takeover: ev.RunRetrying | None = None

    def text(self, delta: str) -> None:
        """Add to the answer, in a new block if something else came between."""
        flow = self._flow
        if flow and flow[0] == "text":
            flow[1].write(delta)
        else:
            self._continue("text", "text", delta)

    def reasoning(self, delta: str) -> None:
        self._continue("reasoning", "reasoning", delta)

    def refusal(self, delta: str) -> None:
        self._continue("refusal", "text", delta, refusal=True)

    def end_flow(self, private: Private | None = None) -> None:
        """Close the block that `text`, `reasoning` or `refusal` was adding to."""
        flow, self._flow = self._flow, None
        if flow:
            flow[1].close(private)

    def block(self, kind: BlockKind, **details: Any) -> OpenBlock:
        """Open a block of the message. `details` are fields of `block.started`."""
        self.end_flow()
        return OpenBlock(self, kind, **details)

    def status(self, line: str) -> None:
        """A line about what the agent is doing. It is shown, but is no part of the answer."""
        block = self.block("status")
        block.write(line)
        block.close()

    def source(self, url: str | None, title: str | None = None, quote: str | None = None) -> None:
        """A citation. It does not break the text that it stands in."""
        OpenBlock(self, "source", url=url, title=title, quote=quote).close()

    def call(self, name: str, id: str | None = None, executor: Executor = "client") -> OpenCall:
        """Begin a call. It keeps the backend's id, unless that is missing or already used in the thread."""
        if executor == "client" and self.client_tools is not None and name not in self.client_tools:
            executor = "agent"
        check_room(self.open_calls, "calls")
        message_id = self.message()
        call_id = self.outbox.new_id(id and jsontext.whole(id))
        block = self.block("toolCall", tool_call_id=call_id, name=name)
        private = None if call_id == id else {"id": id or None}
        self.emit(ev.ToolStarted(call_id, name, message_id, executor, private=private))
        call = OpenCall(self, call_id, name, id, executor, message_id, self.namespace)
        if call.pending:
            call.block, self.streaming[call] = block, None
            self.calls.append(call)
            call.check_allowed()
        return call

    def find_call(self, backend_id: str) -> OpenCall | None:
        """A call without a result, from this run or an earlier one: the newest with that id, this agent's first."""
        found = [call for call in self.open_calls.values() if call.backend_id == backend_id]
        return next(
            (call for call in reversed(found) if call.namespace == self.namespace), found[-1] if found else None
        )

    def meter(self) -> Usage:
        """A tally for one model response, to be kept current. The run's usage is the sum, however it ends."""
        self.ledger.usages.append(Usage())
        return self.ledger.usages[-1]

    def stopped(self, reason: Finish, backend_reason: str | None = None) -> None:
        """Why the backend stopped, in our words and its own."""
        self.reason, self.backend_reason = reason, backend_reason

    def message(self, id: str | None = None, private: Private | None = None) -> str:
        """The id of the open message. If there is none, an assistant's begins, with `id` if that is free."""
        if self._takeover:
            self._take_over(self._takeover)
        if self.message_id:
            return self.message_id
        private = (private or {}) | ({"origin": self.origin} if self.origin else {})
        return self.begin_message("assistant", self.outbox.new_id(id and jsontext.whole(id)), private=private or None)

    def begin_message(self, role: Role, id: str, parent: str | None = None, private: Private | None = None) -> str:
        self.emit(ev.MessageStarted(id, role, parent or self.scope.previous, private=private))
        self.message_id, self.scope.lanes[self] = id, None
        self.ledger.messages.append(id)
        if self.written is not None:
            self.written.append(id)
        return id

    def end_message(
        self, private: Private | None = None, status: ev.MessageEnding = "complete", *, discarded: bool = False
    ) -> None:
        if self._takeover and status == "complete":
            self._take_over(self._takeover)
        self.end_flow()
        for call in list(self.streaming):
            if status == "complete":
                call.settle()
            else:
                call.end("cancelled")
        for block in list(self.open_blocks.values()):
            block.close()
        if self.message_id:
            self.emit(ev.MessageFinished(self.message_id, status, discarded, private=private))
            self.scope.previous = self.scope.previous if discarded else self.message_id
            self.message_id = self._takeover = None
            del self.scope.lanes[self]

    def retry(self, attempt: int, reason: str) -> None:
        """Another attempt follows. What this one wrote stands until that one has something to put in its place."""
        self.ledger.attempt = self.ledger.attempts_before + attempt
        retrying = ev.RunRetrying(self.ledger.attempt, reason=reason)
        self.reason = self._flow = None
        if self.message_id:
            self._takeover = retrying
        else:
            self.ledger.put(retrying, ())

    def emit(self, event: Event) -> None:
        if not self.scope.ended:
            self.ledger.put(event, self.namespace)

    def _take_over(self, retrying: ev.RunRetrying) -> None:
        self._takeover = None
        retrying.discarded = (self.message_id,) if self.message_id else ()
        for call in self.calls:
            if call.message_id == self.message_id:
                call.end("cancelled")
        self.calls = [call for call in self.calls if call.message_id != self.message_id]
        self.end_message(status="failed", discarded=True)
        self.ledger.put(retrying, ())

    def _continue(self, flow: str, kind: BlockKind, delta: str, **details: Any) -> None:
        if not delta:
            return
        if self._flow is None or self._flow[0] != flow:
            self._flow = flow, self.block(kind, **details)
        self._flow[1].write(delta)
