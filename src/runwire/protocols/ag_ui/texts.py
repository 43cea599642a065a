"""An assistant's text, reasoning and status lines. Each starts with its first delta, so that none is empty."""

from dataclasses import dataclass

from runwire.model import events as ev
from runwire.model.jsontext import encode
from runwire.protocols.ag_ui import messages
from runwire.protocols.ag_ui.output import Output

_SHORT = 500  # characters of a status line that is sent whole at every change


@dataclass
class Status:
    tag: str | None
    pieces: list[str]
    length: int = 0
    sent: int = 0


class Texts:
    """AG-UI has one text to a message, and a message of its own for each piece of reasoning."""

    def __init__(self, out: Output) -> None:
        self.openings: dict[str, bytes] = {}  # by started block: its frames up to the delta
        self.reasoning: list[str] = []  # that was sent
        self._out = out
        self._targets: dict[str, tuple[str, str, str | None]] = {}  # by open block: event type, message id and tag
        self._started: dict[str, str | None] = {}  # the tags of AG-UI's open messages
        self._statuses: dict[str, Status] = {}

    def start_block(self, event: ev.BlockStarted, tag: str | None) -> None:
        if event.kind == "text":
            self._targets[event.block_id] = "TEXT_MESSAGE_CONTENT", event.message_id, tag
        elif event.kind == "reasoning":
            self._targets[event.block_id] = "REASONING_MESSAGE_CONTENT", event.block_id, tag
        elif event.kind == "status":
            self._statuses[event.block_id] = Status(tag, [])

    def write(self, event: ev.BlockDelta) -> None:
        if target := self._targets.get(event.block_id):
            type, id, tag = target
            if event.block_id not in self.openings:
                self._start(event.block_id, type, id, tag)
            self._out.stream(type, "messageId", id, tag, event.delta)
        elif status := self._statuses.get(event.block_id):
            status.pieces.append(event.delta)
            status.length += len(event.delta)
            if status.length <= _SHORT or status.length >= 2 * status.sent:  # which keeps the cost linear
                self._show(event.block_id, status)

    def end_block(self, id: str) -> None:
        self.openings.pop(id, None)
        if self._targets.pop(id, None) and id in self._started:
            tag = self._started.pop(id)
            self._out.send("REASONING_MESSAGE_END", messageId=id, subagentRunId=tag)
            self._out.send("REASONING_END", messageId=id, subagentRunId=tag)
        elif (status := self._statuses.pop(id, None)) and status.sent < status.length:
            self._show(id, status)

    def end_message(self, event: ev.MessageFinished) -> None:
        if event.message_id in self._started:
            tag = self._started.pop(event.message_id)
            metadata = None if event.status == "complete" else {"status": event.status}
            self._out.send("TEXT_MESSAGE_END", messageId=event.message_id, subagentRunId=tag, metadata=metadata)

    def _start(self, block_id: str, type: str, id: str, tag: str | None) -> None:
        tagged = b',"subagentRunId":%b' % encode(tag) if tag else b""
        self.openings[block_id] = b'data: {"type":"%b","messageId":%b%b,"delta":' % (type.encode(), encode(id), tagged)
        if id in self._started:
            return
        self._started[id] = tag
        if type == "TEXT_MESSAGE_CONTENT":
            self._out.send("TEXT_MESSAGE_START", messageId=id, role="assistant", subagentRunId=tag)
        else:
            self.reasoning.append(id)
            self._out.send("REASONING_START", messageId=id, subagentRunId=tag)
            self._out.send("REASONING_MESSAGE_START", messageId=id, role="reasoning", subagentRunId=tag)

    def _show(self, id: str, status: Status) -> None:
        status.sent = status.length
        self._out.show(id, "status", messages.fitting({"text": "".join(status.pieces)}), status.tag)
