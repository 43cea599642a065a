"""One agent's messages. AG-UI sends a model's turn as several: its reasoning, its text and its calls become one."""

from dataclasses import dataclass, field

from runwire.dialects.transcript import Calls
from runwire.model.events import BlockKind, MessageEnding
from runwire.model.parts import OpenBlock, OpenCall
from runwire.model.writer import Writer


@dataclass(eq=False)
class Turn:
    writer: Writer
    id: str | None = None  # of the backend's assistant message
    has_answer: bool = False  # text or a call, after which reasoning belongs to another turn
    flows: int = 0  # that are open
    encrypted: dict[str, str] = field(default_factory=dict)

    def begin(self) -> Writer:
        self.writer.message(self.id, {"id": self.id} if self.id else None)
        return self.writer

    @property
    def is_idle(self) -> bool:
        return not self.flows and not self.writer.streaming


@dataclass
class Flow:
    """A text or reasoning message that is open. One in another role than the assistant's has no turn."""

    turn: Turn | None
    block: OpenBlock | None = None  # from its first character


Key = tuple[BlockKind, str | None]


class Agent:
    def __init__(self, writer: Writer, calls: Calls) -> None:
        self.writer = writer
        self.flows: dict[Key, Flow] = {}
        self.calls: dict[str | None, OpenCall] = {}
        self.last_call: str | None = None
        self.last_flow: dict[BlockKind, str | None] = {}
        self.has_text = False
        self._rules = calls
        self._turns: dict[Turn, None] = {}  # those that are open
        self._latest: Turn | None = None
        self._holders: dict[str | None, Turn] = {}  # by the id of a message or a call
        self._chunked: Key | None = None  # what the shorthand opened has no end of its own
        self._chunked_calls: list[OpenCall] = []

    def start(self, kind: BlockKind, id: str | None, role: str | None = None, *, chunked: bool = False) -> Flow:
        self.last_flow[kind] = id
        if flow := self.flows.get((kind, id)):
            return flow
        self.end_chunks()
        turn = None
        if kind == "reasoning" or role in (None, "assistant"):
            turn = self._turn_for(kind, id)
            turn.flows += 1
        self._chunked = (kind, id) if chunked else None
        flow = self.flows[kind, id] = Flow(turn)
        return flow

    def write(self, kind: BlockKind, flow: Flow, text: str) -> None:
        if flow.turn and text:
            flow.block = flow.block or flow.turn.begin().block(kind)
            flow.block.write(text)
            if kind == "text":
                flow.turn.has_answer = self.has_text = True

    def end(self, kind: BlockKind, id: str | None) -> None:
        id = id or self.last_flow.get(kind)
        if (flow := self.flows.pop((kind, id), None)) and flow.turn:
            flow.turn.flows -= 1
            if kind == "reasoning":  # even with no text, since an encrypted value may follow
                (flow.block or flow.turn.begin().block(kind)).close({"id": id})
            elif flow.block:
                flow.block.close()

    def start_call(self, id: str | None, name: str, parent: str | None, *, chunked: bool = False) -> OpenCall:
        self.last_call = id
        call = self.calls.get(id)
        if call and call.pending and call.name == name and (id or call.block):
            return call
        if (call := self._rules.resumed(id, name)) is None:
            self._end_chunked_flow()
            turn = self._open(parent) or self._latest
            if turn is None or (parent and turn.id not in (None, parent)):
                turn = self._new_turn()
            turn.id, turn.has_answer = turn.id or parent, True
            self._holders[id] = self._holders[turn.id] = turn
            call = turn.begin().call(name, id, self._rules.executor(name))
        if chunked:
            self._chunked_calls.append(call)
        self.calls[id] = call
        return call

    def answer(self, call: OpenCall, result: object, id: str | None, *, failed: bool = False) -> None:
        self._end_chunked_flow()
        call.settle()
        self._end_idle_turns()
        self._rules.answer(self.writer, call, result, "failure" if failed else "success", id)

    def keep_encrypted(self, id: str, value: str) -> bool:
        """False if the message that it belongs to is already written."""
        if turn := self._open(id):
            turn.encrypted[id] = value
        return turn is not None

    def show(self, message: object) -> None:
        (self._latest or self._new_turn()).writer.ui(message)

    def end_chunks(self) -> None:
        self._end_chunked_flow()
        while self._chunked_calls:
            self._chunked_calls.pop().settle()

    def close(self, status: MessageEnding = "complete") -> None:
        """`status` is for the messages that the backend had not ended."""
        for kind, id in list(self.flows) if status == "complete" else ():
            self.end(kind, id)
        for turn in list(self._turns):
            self._end_turn(turn, "complete" if turn.is_idle else status)
        self.flows.clear()

    def _turn_for(self, kind: BlockKind, id: str | None) -> Turn:
        turn = self._open(id) or self._latest
        if turn is None or (turn is not self._open(id) and (turn.has_answer or (kind == "text" and turn.id))):
            turn = self._new_turn()
        if kind == "text":
            turn.id = turn.id or id
        self._holders[id] = turn
        return turn

    def _open(self, id: str | None) -> Turn | None:
        turn = self._holders.get(id) if id else None
        return turn if turn in self._turns else None

    def _new_turn(self) -> Turn:
        self._end_idle_turns()
        turn = self._latest = Turn(self.writer.fork())
        turn.writer.calls = self.writer.calls
        self._turns[turn] = None
        return turn

    def _end_idle_turns(self) -> None:
        """The newest and the oldest only, so that many messages open at once cost no more than a few."""
        if self._latest and self._latest.is_idle:
            self._end_turn(self._latest)
        while (oldest := next(iter(self._turns), None)) and oldest.is_idle:
            self._end_turn(oldest)

    def _end_turn(self, turn: Turn, status: MessageEnding = "complete") -> None:
        private = {key: value for key, value in (("id", turn.id), ("encrypted", turn.encrypted)) if value}
        turn.writer.end_message(private or None, status)
        del self._turns[turn]
        if turn is self._latest:
            self._latest = None

    def _end_chunked_flow(self) -> None:
        if self._chunked:
            self.end(*self._chunked)
            self._chunked = None
