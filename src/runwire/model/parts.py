"""The handles that a writer gives out for what is still open."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec

from runwire.model import events as ev
from runwire.model import jsontext
from runwire.model.errors import RunFailure
from runwire.model.events import BlockKind, Executor, Namespace, Private, ToolEnding
from runwire.model.outbox import Deltas

if TYPE_CHECKING:
    from runwire.model.messages import MessageWriter

_ARGUMENTS: msgspec.json.Decoder[dict[str, Any] | None] = msgspec.json.Decoder(dict[str, Any] | None)

NOT_SENT = "The backend could not be reached, so the call was not run."
CUT_SHORT = "The call was cut off while it ran. It may have taken effect, and was not run again."


class OpenBlock:
    """A block that is being written. Writing to it after it is closed does nothing."""

    def __init__(self, writer: "MessageWriter", kind: BlockKind, **details: Any) -> None:
        message_id = writer.message()
        self.id = writer.outbox.new_id()
        self._writer = writer
        self._deltas = Deltas(writer.outbox, writer.namespace, ev.BlockDelta, self.id)
        self._deltas.closed = writer.scope.ended
        self.write: Callable[[str], None] = self._deltas.write
        writer.emit(ev.BlockStarted(self.id, message_id, kind, **details))
        writer.open_blocks[self.id] = self

    def close(self, private: Private | None = None) -> None:
        """`private` is what the backend needs back with this block. A block that is cut short has none."""
        if self.id in self._writer.open_blocks:
            self._deltas.close()
            self._writer.emit(ev.BlockFinished(self.id, private=private))
            del self._writer.open_blocks[self.id]


class OpenCall:
    """A tool call that has no result yet. Once it has one, its methods do nothing."""

    def __init__(
        self,
        writer: "MessageWriter",
        id: str,
        name: str,
        backend_id: str | None,
        executor: Executor,
        message_id: str | None,
        namespace: Namespace,
    ) -> None:
        self.id = id
        self.name = name
        self.backend_id = backend_id
        self.executor = executor
        self.message_id = message_id
        self.namespace = namespace
        self.arguments: Any = None  # once they are whole
        self.block: OpenBlock | None = None  # open while the arguments stream
        self.private: Private | None = None  # what the backend needs back with this call
        self.began = False  # to run, in this run
        self.refusal: str | None = None  # why it was ended at once: for its arguments, or by a rule
        self._is_unvetted = False  # it is run elsewhere, so its arguments matter only if it is left waiting
        self._writer = writer
        self._deltas = Deltas(writer.outbox, namespace, ev.ToolDelta, id)
        self._parts: list[str] = []
        if not writer.scope.ended:
            writer.open_calls[id] = self

    @property
    def pending(self) -> bool:
        return self.id in self._writer.open_calls

    @property
    def text(self) -> str:
        """The arguments so far."""
        return "".join(self._parts)

    @property
    def objection(self) -> str | None:
        """To running it from the log, where masking has changed it."""
        request = self._writer.request
        return request.masking.objection(self.name, self.arguments) if request and self._is_unvetted else None

    def write(self, arguments: str) -> None:
        if self.block and arguments:
            self._deltas.write(arguments)
            self._parts.append(arguments)

    def ready(self, *, free_text: bool = False) -> None:
        """The arguments are all there. If they are not a JSON object, the call fails."""
        # No arguments at all may be `{}`, or a call that was cut at its start: the message's ending will tell.
        if self._parts:
            self.settle(free_text=free_text)

    def settle(self, *, free_text: bool = False, arguments: Any = None) -> None:
        """Like `ready`, where no arguments at all surely mean `{}`. `arguments` are what the backend made of them."""
        if self.block is None:
            return
        text = self.text.strip()
        if arguments is None:
            arguments = self.text if free_text else _parse_arguments(text)
        if arguments is None or (not text and self._writer.reason in ("length", "content_filter")):
            self.reject()
            return
        self._deltas.close()
        self.began = self._runs_unseen()
        self._writer.emit(ev.ToolReady(self.id, arguments, private={"runs": True} if self.began else None))
        self.arguments = arguments
        self._close_block(self.private)
        self._vet()

    def edit(self, arguments: Any) -> None:
        """A person has approved it with other arguments."""
        self.arguments = arguments
        self._writer.ledger.put(ev.ToolReady(self.id, arguments), self.namespace)

    def reject(self) -> None:
        self.end("failure", "The call's arguments were cut off or are not a JSON object, so it was not run.")

    def running(self, progress: Any = None) -> None:
        self.settle()
        if self.pending and self.namespace in self._writer.ledger.scopes:
            self.began = True
            self._writer.ledger.put(ev.ToolRunning(self.id, progress), self.namespace)

    def finish(self, result: Any = None, status: ToolEnding = "success", private: Private | None = None) -> None:
        """The provider ran the call within its own message. For an agent's call, use `Writer.answer`."""
        self.settle()
        if self.pending:
            block = self._writer.block("toolResult", tool_call_id=self.id)
            self.end(status, result)
            block.close(private)

    def end(self, status: ToolEnding, result: Any = None, message_id: str | None = None) -> None:
        if self.pending:
            self._deltas.close()
            self._writer.ledger.put(ev.ToolFinished(self.id, status, result, message_id), self.namespace)
            del self._writer.open_calls[self.id]
            self._close_block()

    def check_allowed(self) -> None:
        """A call that is run elsewhere can be neither stopped nor held for a yes, so a rule for it ends the run."""
        request = self._writer.request
        if request and request.rules and self._is_out_of_reach() and request.rule(self.name) != "allow":
            said = f"The backend called {self.name}, which a rule guards. It may have run the call before it stopped."
            self.end("denied", said)
            raise RunFailure("tool_denied", said)

    def _is_out_of_reach(self) -> bool:
        return self.executor == "provider" or (self._writer.is_remote and not self._is_declared())

    def _is_declared(self) -> bool:
        request = self._writer.request
        return request is not None and any(tool.name == self.name for tool in request.tools)

    def _runs_unseen(self) -> bool:
        writer = self._writer
        return bool(writer.request and writer.runs_unseen) and self.executor != "provider" and not self._is_declared()

    def _vet(self) -> None:
        request = self._writer.request
        if request is None:
            return
        if self._is_out_of_reach():
            self._is_unvetted = True
        elif self.executor == "client" and request.rule(self.name) == "deny":
            self.refusal = forbidden(self.name)
            self.end("denied", self.refusal)
        elif objection := request.objection(self.name, self.arguments):
            self.refusal = objection
            self.end("failure", objection)

    def _close_block(self, private: Private | None = None) -> None:
        block, self.block = self.block, None
        self._writer.streaming.pop(self, None)
        if block:
            block.close(private)


def forbidden(tool: str) -> str:
    return f"The tool {tool} may not be used."


def _parse_arguments(text: str) -> dict[str, Any] | None:
    try:
        return jsontext.parse_storable(text or "{}", _ARGUMENTS) or {}
    except msgspec.DecodeError:
        return None
