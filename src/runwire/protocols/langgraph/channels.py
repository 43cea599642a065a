"""A thread's events in LangGraph's channel protocol."""

from collections import Counter
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from runwire.model import events as ev
from runwire.model.events import Namespace
from runwire.model.jsontext import as_text, encode
from runwire.model.request import Count
from runwire.model.selector import Selector
from runwire.model.tree import Tree
from runwire.model.view import Message, ToolCall
from runwire.protocols import sse
from runwire.protocols.langgraph import messages
from runwire.protocols.langgraph.interrupts import ClientCall, Wait
from runwire.protocols.langgraph.messages import Json, Places
from runwire.protocols.langgraph.narrator import DELTA, Narrator, Piece

_ENDINGS = {"complete": "completed", "failed": "failed", "cancelled": "interrupted", "interrupted": "interrupted"}


class EventsRequest(Struct):
    channels: Annotated[frozenset[str], Meta(min_length=1)]
    namespaces: tuple[Namespace, ...] | None = None
    depth: Count | None = None
    since: Count | None = None


class _Frame(NamedTuple):
    method: str
    id: str
    params: bytes


class Channels(Narrator):
    """Clients open several streams, and drop repeats by `event_id`: it depends on the log alone."""

    def __init__(self, wanted: EventsRequest) -> None:
        super().__init__(wanted.since or 0)
        self._channels = wanted.channels
        self._selector = Selector(namespaces=wanted.namespaces or ((),), depth=wanted.depth)
        self._frames: list[_Frame] = []
        self._counted, self._counts = 0, Counter[tuple[str, Namespace]]()  # a `seq`, and its frames so far
        self._nodes: dict[str, tuple[Namespace, str]] = {}  # of the messages that were started
        self._taken: set[tuple[Namespace, str]] = set()  # the same, to look up

    def earlier_subagents(self, tree: Tree, first_run: str) -> bytes:
        """The last `values` of those that the reader names, if they ran before the runs that it will be sent."""
        if not any(self._selector.namespaces):
            return b""
        view = tree.history(started := tree.starts[first_run]).view()
        places, self._seq, self._time = Places(view.subagents), started.seq - 1, started.time
        for namespace, place in places.items():
            if place and place in self._selector.namespaces:
                self._send("values", place, messages.values(view, places, namespace))
        self._end_event(True, is_stored=True)
        return self.encode([])

    def _end_event(self, is_wanted: bool, *, is_stored: bool) -> None:
        """Only an event's last frame has its `seq`, so that a client that resumes with `since` has missed none."""
        frames, self._frames = self._frames, []
        for frame in frames if is_wanted else ():
            seq = self._seq - (is_stored and frame is not frames[-1])
            id = f"{self._seq}:{frame.id}" + ("" if is_stored else f":{self._time}")
            self._out.append(_frame(frame.method.encode(), encode(id), seq, frame.params))

    def _delta(self, piece: Piece, event: ev.BlockDelta | ev.ToolDelta) -> bytes:
        if not piece.template:
            return b""
        params = b'{"timestamp":%d,%b' % (event.time, sse.escape(encode(event.delta)).join(piece.template))
        return _frame(b"messages", b'"%d"' % event.seq, event.seq, params)

    def _values(self, namespace: Namespace, also: tuple[Json, ...] = ()) -> int:
        place = self._places[namespace]
        if self._superseded and not namespace and not also:
            return 0  # a reader that catches up needs only the newest
        if not namespace:
            points = self._points[-1:] if self._seq > self._opening_ends else self._points[-2:]
            told = {"id": points[0].id, "parent_id": points[0].parent_id, "step": self._seq, "source": "loop"}
            self._send("checkpoints", place, told)
        if not self._wants("values", place):
            return 0
        values = self._values_of(namespace)
        values["messages"] += also
        self._send("values", place, values)
        return len(self._frames[-1].params)

    def _withdrawn(self, namespace: Namespace, ids: list[str]) -> None:
        """The hook drops a message only if one `values` had it and the next does not."""
        self._values(namespace, tuple({"type": "ai", "id": id, "content": ""} for id in ids))
        self._values(namespace)

    def _run_began(self, event: ev.RunStarted) -> None:
        self._send("lifecycle", (), {"event": "running", "graph_name": event.agent})

    def _run_ended(self, event: ev.RunFinished, waiting: list[Wait]) -> None:
        is_batch = len(waiting) > 1 and isinstance(waiting[0], ClientCall)
        if is_batch and self._wants("values", ()):  # told one by one, the hook may resume before it knows of all
            self._send("values", (), self._values_of(()) | {"__interrupt__": [wait.shown() for wait in waiting]})
        for wait in () if is_batch else waiting:
            told = {"interrupt_id": wait.id, "payload": wait.value, "value": wait.value}  # Python reads `value`
            self._send("input.requested", self._places[wait.namespace], told)
        self._send_ending((), "interrupted" if waiting else event.status, event.error)

    def _subagent_began(self, event: ev.SubagentStarted) -> None:
        place = self._places[event.namespace]
        cause = {"cause": {"type": "toolCall", "tool_call_id": event.tool_call_id}} if event.tool_call_id else {}
        self._send("lifecycle", place, {"event": "started", "graph_name": event.name, **cause})
        self._values(event.namespace)  # by which the hook tells a subgraph from a node

    def _subagent_ended(self, event: ev.SubagentFinished) -> None:
        self._send_ending(event.namespace, event.status, event.error)

    def _block_began(self, piece: Piece, content: Json | None) -> None:
        block = piece.block
        if block.message_id not in self._nodes:
            self._start_message(block.namespace, block.message_id, "ai")
        place, node = self._nodes[block.message_id]
        delta: Json = {"event": "content-block-delta", "message_id": block.message_id, "index": piece.index}
        if content is None:
            content = {"type": "tool_call_chunk", "id": block.tool_call_id, "name": block.name, "args": ""}
            # Older clients know no `tool-call-delta`, and read `content` first.
            delta |= {"delta": {"type": "tool-call-delta", "args": DELTA}, "content": content | {"args": DELTA}}
        else:
            delta["delta"] = {"type": f"{block.kind}-delta", block.kind: DELTA}
        self._send_part(block.message_id, "content-block-start", index=piece.index, content=content)
        if self._wants("messages", place):
            params = sse.escape(encode({"namespace": place, "node": node, "data": delta}))
            piece.template = tuple(params[1:].split(encode(DELTA)))

    def _block_ended(self, piece: Piece, content: Json) -> None:
        self._send_part(piece.block.message_id, "content-block-finish", index=piece.index, content=content)

    def _message_ended(self, message: Message, shown: Json | None) -> None:
        if shown and message.role == "user":
            self._send_whole(message.namespace, message.id, "human", message.text)
        elif message.id in self._nodes:
            self._finish_message(message.id)
        if shown and message.role == "assistant":
            self._send_update(message.namespace, "agent", shown)

    def _call_ready(self, call: ToolCall) -> None:
        self._send_tool(call, "tool-started", tool_name=call.name, input=messages.arguments(call))

    def _call_progressed(self, call: ToolCall) -> None:
        self._send_tool(call, "tool-output-delta", delta=as_text(call.progress))

    def _call_ended(self, call: ToolCall) -> None:
        if call.status == "success":
            self._send_tool(call, "tool-finished", output=call.result)
        else:
            self._send_tool(call, "tool-error", message=messages.result_text(call))

    def _result(self, call: ToolCall, shown: Json) -> None:
        self._send_whole(call.namespace, shown["id"], "tool", shown["content"], tool_call_id=call.id)
        self._send_update(call.namespace, "tools", shown)

    def _custom(self, namespace: Namespace, name: str, data: object, id: str | None) -> None:
        told = {"name": name, "payload": data} | ({"id": id} if id else {})
        self._send("custom", self._places[namespace], told, channel=f"custom:{name}")

    def _start_message(self, namespace: Namespace, message_id: str, role: str, **fields: str) -> None:
        """The hook tells messages that are written at once apart by their nodes."""
        place, node = self._places.of_output(namespace), "tools" if role == "tool" else "agent"
        self._nodes[message_id] = place, message_id if (place, node) in self._taken else node
        self._taken.add(self._nodes[message_id])
        self._send_part(message_id, "message-start", id=message_id, role=role, **fields)

    def _finish_message(self, message_id: str) -> None:
        self._send_part(message_id, "message-finish")
        self._taken.discard(self._nodes.pop(message_id))

    def _send_whole(self, namespace: Namespace, message_id: str, role: str, text: str, **fields: str) -> None:
        self._start_message(namespace, message_id, role, **fields)
        self._send_part(message_id, "content-block-start", index=0, content={"type": "text", "text": ""})
        self._send_part(message_id, "content-block-finish", index=0, content={"type": "text", "text": text})
        self._finish_message(message_id)

    def _send_part(self, message_id: str, kind: str, **fields: object) -> None:
        place, node = self._nodes[message_id]
        self._send("messages", place, {"event": kind, "message_id": message_id, **fields}, node)

    def _send_update(self, namespace: Namespace, node: str, message: Json) -> None:
        self._send("updates", self._places[namespace], {"node": node, "values": {"messages": [message]}})

    def _send_tool(self, call: ToolCall, kind: str, **fields: object) -> None:
        self._send("tools", self._places.of_output(call.namespace), {"event": kind, "tool_call_id": call.id, **fields})

    def _send_ending(self, namespace: Namespace, status: str, error: ev.Error | None) -> None:
        told = {"event": _ENDINGS[status]} | ({"error": error.message} if error else {})
        self._send("lifecycle", self._places[namespace], told)

    def _wants(self, channel: str, place: Namespace) -> bool:
        return bool({channel, channel.partition(":")[0]} & self._channels) and self._selector.has_place(place)

    def _send(self, method: str, place: Namespace, data: Json, node: str | None = None, channel: str = "") -> None:
        if self._counted != self._seq:
            self._counted, self._counts = self._seq, Counter()
        self._counts[method, place] += 1
        if self._wants(channel or method.partition(".")[0], place):
            params = {"namespace": place, "timestamp": self._time, "data": data} | ({"node": node} if node else {})
            id = ":".join((method, str(self._counts[method, place]), *place))
            self._frames.append(_Frame(method, id, sse.escape(encode(params))))


def _frame(method: bytes, id: bytes, seq: int, params: bytes) -> bytes:
    data = b'{"type":"event","event_id":%b,"seq":%d,"method":"%b","params":%b}' % (id, seq, method, params)
    return b"event: %b\ndata: %b\nid: %d\n\n" % (method, data, seq)
