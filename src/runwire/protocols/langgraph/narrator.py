"""What both protocols' encoders share: following a branch, and knowing what has happened and when `values` is due."""

from collections import defaultdict
from dataclasses import dataclass

from runwire.model import events as ev
from runwire.model.events import Event, Namespace
from runwire.model.inputs import is_given
from runwire.model.reducer import Reducer, block_of
from runwire.model.tree import Tree
from runwire.model.view import Message, ToolCall
from runwire.protocols.langgraph import checkpoints, interrupts, messages
from runwire.protocols.langgraph.interrupts import Wait
from runwire.protocols.langgraph.messages import Json, Places

DELTA = "\0delta"  # marks the place of the delta in a template
_BURST = 256 << 10  # bytes of `values` that changes of state may cause at once
_BYTES_A_MS = 256  # and in the long run


@dataclass(slots=True)
class Piece:
    """A block of an answer that is being written."""

    block: ev.BlockStarted
    index: int  # among the blocks of its message that are shown
    template: tuple[bytes, ...] = ()  # its delta frames, less what varies


class Narrator:
    """A run is always followed from its start, so that every reader gets the same frames, whatever its cursor."""

    def __init__(self, after: int) -> None:
        self.tree: Tree | None = None  # the whole thread, to be set before a batch in which a run starts
        self.run_id: str | None = None  # while one is being followed
        self._after = after  # nothing is sent for events up to this one
        self._seq = self._time = self._quiet_at = 0
        self._out: list[bytes] = []
        self._reducer = Reducer()
        self._folded: str | None = None  # the run that `_reducer` ends in, if it began in this batch
        self._places = Places()
        self._points: list[checkpoints.Checkpoint] = []
        self._opening_ends = 0
        self._superseded = False
        self._settled: list[Event] = []
        self._shown: dict[str, int] = {}  # the model's open messages, with how many of their blocks are shown
        self._pieces: dict[str, Piece] = {}  # by the id of the block, or of its call
        self._changed: dict[Namespace, None] = {}  # the agents whose state has yet to be sent
        self._paid_until: defaultdict[Namespace, int] = defaultdict(int)

    def encode(self, events: list[Event], _shared: object = None) -> bytes:
        if len(events) == 1 and type(delta := events[0]) is ev.BlockDelta and not self._changed:
            piece = self._pieces.get(delta.block_id)
            if piece and delta.seq > self._after:  # nearly every commit of a live stream
                self._seq = delta.seq
                self._reducer.apply(delta)
                return self._delta(piece, delta)
        for event in events:
            if type(event) is ev.RunStarted:
                self._begin(event)
            if event.run_id == self.run_id:
                self._tell(event)
        if not events and self._changed and self._quiet_at != self._seq:  # a heartbeat: the agent has gone quiet
            self._quiet_at = self._seq
            for namespace in self._changed:
                self._values(namespace)
            self._end_event(True, is_stored=False)
        self.tree = self._folded = None
        if self.run_id is None:
            self._reducer = Reducer()
        out, self._out = self._out, []
        return b"".join(out)

    def _begin(self, started: ev.RunStarted) -> None:
        assert self.tree, "the reader loads the thread before a run's start"
        own = self.tree.own_events(started.run_id)
        if not self._folded or started.parent_run_id != self._folded or started.retry_of:
            self._reducer = self.tree.history(started)
        self.run_id = self._folded = started.run_id
        self._places = Places(self._reducer.view().subagents)
        self._points = checkpoints.of_run(self.tree, started.run_id)
        self._opening_ends = _end_of_opening(own)
        self._superseded = bool(self.tree.children(started.run_id))
        self._settled = [event for event in own if type(event) is ev.InterruptResolved]
        self._paid_until.clear()

    def _tell(self, event: Event) -> None:
        self._seq, self._time = event.seq or self._seq, event.time
        self._reducer.apply(event)
        if self._seq < self._opening_ends or event.seq == self._opening_ends:
            self._tell_opening(event)
        elif isinstance(event, ev.MessageEvent):
            self._tell_message(event)
        elif isinstance(event, ev.ToolEvent):
            self._tell_call(event)
        else:
            self._tell_other(event)
        for namespace in [own for own in self._changed if self._paid_until[own] <= self._time and event.seq]:
            del self._changed[namespace]
            begins = max(self._paid_until[namespace], self._time - _BURST // _BYTES_A_MS)
            self._paid_until[namespace] = begins + self._values(namespace) // _BYTES_A_MS
        self._end_event((event.seq or self._seq + 1) > self._after, is_stored=bool(event.seq))

    def _tell_opening(self, event: Event) -> None:
        """The input is told in one `values`."""
        if type(event) is ev.RunStarted:
            self._run_began(event)
        elif type(event) is ev.ToolFinished and (call := self._reducer.calls[event.tool_call_id]).run_id != self.run_id:
            self._call_ended(call)
        if event.seq == self._opening_ends:
            self._values(())

    def _tell_message(self, event: ev.MessageEvent) -> None:
        match event:
            case ev.BlockDelta() if piece := self._pieces.get(event.block_id):
                self._add_delta(piece, event)
            case ev.MessageStarted(role="assistant"):
                self._shown[event.message_id] = 0
            case ev.BlockStarted() if event.message_id in self._shown and event.kind != "toolResult":
                self._open(event)
            case ev.BlockFinished() if piece := self._pieces.pop(event.block_id, None):
                self._close(piece)
            case ev.MessageFinished() if message := self._reducer.message(event.message_id):
                self._shown.pop(message.id, None)
                self._message_ended(message, None if event.discarded else messages.said(message, self._reducer.calls))

    def _open(self, block: ev.BlockStarted) -> None:
        piece = Piece(block, self._shown[block.message_id])
        if block.kind == "status":
            self._pieces[block.block_id] = piece
            return
        self._shown[block.message_id] += 1
        self._pieces[block.block_id] = self._pieces[block.tool_call_id or block.block_id] = piece
        self._block_began(piece, messages.content(block_of(block)))

    def _close(self, piece: Piece) -> None:
        started, message = piece.block, self._reducer.message(piece.block.message_id)
        self._pieces.pop(started.tool_call_id or "", None)
        block = next(block for block in reversed(message.blocks if message else []) if block.id == started.block_id)
        if call := self._reducer.calls.get(block.tool_call_id or ""):
            self._block_ended(piece, messages.tool_call(call))
        elif content := messages.content(block):
            self._block_ended(piece, content)
        else:
            self._custom(started.namespace, "status", block.text, None)

    def _tell_call(self, event: ev.ToolEvent) -> None:
        match event:
            case ev.ToolDelta() if piece := self._pieces.get(event.tool_call_id):
                self._add_delta(piece, event)
            case ev.ToolReady() if event.tool_call_id in self._pieces:
                self._call_ready(self._reducer.calls[event.tool_call_id])
            case ev.ToolReady():  # a person has edited the arguments
                self._changed[event.namespace] = None
            case ev.ToolRunning() if event.progress is not None:
                self._call_progressed(self._reducer.calls[event.tool_call_id])
            case ev.ToolFinished():
                self._call_ended(call := self._reducer.calls[event.tool_call_id])
                self._result(call, messages.result(call, self._places))

    def _tell_other(self, event: Event) -> None:
        match event:
            case ev.StatePatched() if event.patch:
                self._changed[event.namespace] = None
            case ev.Custom():
                self._custom(event.namespace, event.channel.removeprefix("custom:"), event.data, event.id)
            case ev.RunRetrying() if event.discarded:
                self._withdraw(event.discarded)
            case ev.SubagentStarted():
                self._places.add(event.namespace, event.tool_call_id)
                self._subagent_began(event)
            case ev.SubagentFinished():
                self._changed.pop(event.namespace, None)
                self._values(event.namespace)
                self._subagent_ended(event)
            case ev.RunFinished():
                for answer in self._settled:  # what has been answered since is not asked again
                    self._reducer.apply(answer)
                self._changed.clear()
                self.run_id = None
                self._values(())
                self._run_ended(event, [] if self._superseded else interrupts.waits(self._reducer.view()))

    def _withdraw(self, message_ids: tuple[str, ...]) -> None:
        gone: defaultdict[Namespace, list[str]] = defaultdict(list)
        for message in filter(None, map(self._reducer.message, message_ids)):
            calls = filter(None, (self._reducer.calls.get(block.tool_call_id or "") for block in message.blocks))
            gone[message.namespace] += [message.id, *map(messages.result_id, calls)]
        for namespace, ids in gone.items():
            self._withdrawn(namespace, ids)

    def _add_delta(self, piece: Piece, event: ev.BlockDelta | ev.ToolDelta) -> None:
        if event.seq > self._after:
            self._out.append(self._delta(piece, event))

    def _values_of(self, namespace: Namespace) -> Json:
        return messages.agent_values(*self._reducer.of_agent(namespace), self._reducer.calls, self._places)

    def _end_event(self, is_wanted: bool, *, is_stored: bool) -> None:
        """Move the frames that the event caused to `_out`, or drop them."""
        raise NotImplementedError

    def _delta(self, piece: Piece, event: ev.BlockDelta | ev.ToolDelta) -> bytes:
        raise NotImplementedError

    def _values(self, namespace: Namespace) -> int:
        """Send an agent's whole state, and return its size."""
        raise NotImplementedError

    def _withdrawn(self, namespace: Namespace, ids: list[str]) -> None:
        self._values(namespace)

    def _run_began(self, event: ev.RunStarted) -> None: ...
    def _run_ended(self, event: ev.RunFinished, waiting: list[Wait]) -> None: ...
    def _subagent_began(self, event: ev.SubagentStarted) -> None: ...
    def _subagent_ended(self, event: ev.SubagentFinished) -> None: ...
    def _block_began(self, piece: Piece, content: Json | None) -> None: ...
    def _block_ended(self, piece: Piece, content: Json) -> None: ...
    def _message_ended(self, message: Message, shown: Json | None) -> None: ...
    def _call_ready(self, call: ToolCall) -> None: ...
    def _call_progressed(self, call: ToolCall) -> None: ...
    def _call_ended(self, call: ToolCall) -> None: ...
    def _result(self, call: ToolCall, shown: Json) -> None: ...
    def _custom(self, namespace: Namespace, name: str, data: object, id: str | None) -> None: ...


def _end_of_opening(own: list[Event]) -> int:
    """The `seq` at which a run's input ends. All of it is committed with the run's start."""
    end = own[0].seq
    for event in own:
        if type(event) is ev.MessageStarted and (event.namespace or not is_given(event)):
            break
        if type(event) is ev.MessageFinished:
            end = event.seq
    return end
