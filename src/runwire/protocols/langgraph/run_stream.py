"""One run's events as a LangGraph run stream."""

from dataclasses import dataclass
from urllib.parse import urlencode

from runwire.model import events as ev
from runwire.model.events import Namespace
from runwire.model.jsontext import encode
from runwire.model.view import Message, ToolCall
from runwire.protocols import common, sse
from runwire.protocols.langgraph import messages
from runwire.protocols.langgraph.interrupts import Wait
from runwire.protocols.langgraph.messages import Json
from runwire.protocols.langgraph.narrator import DELTA, Narrator, Piece

MODES = ("values", "messages-tuple", "messages", "updates", "tools", "custom")


@dataclass(frozen=True)
class Wanted:
    """By default, what the hook needs."""

    modes: tuple[str, ...] = ("values", "messages-tuple", "custom")
    subgraphs: bool = False

    @property
    def query(self) -> str:
        return urlencode({"stream_mode": self.modes, "stream_subgraphs": int(self.subgraphs)}, doseq=True)


class RunStream(Narrator):
    def __init__(self, wanted: Wanted, after: int) -> None:
        super().__init__(after)
        self._wanted = wanted
        self._frames: list[bytes] = []
        self._finished = False

    def close(self) -> bytes:
        """The hook takes a stream that just stops for a success."""
        return b"" if self._finished else _frame("error", messages.error(common.CUT)) + b"\n"

    def _end_event(self, is_wanted: bool, *, is_stored: bool) -> None:
        """Only an event's last frame has its id, so that a client that resumes has missed none."""
        frames, self._frames = self._frames, []
        if frames and is_wanted:
            self._out += [b"\n".join(frames), b"id: %d\n\n" % self._seq if is_stored else b"\n"]

    def _delta(self, piece: Piece, event: ev.BlockDelta | ev.ToolDelta) -> bytes:
        if not piece.template:
            return b""
        return b"%b%b%bid: %d\n\n" % (piece.template[0], sse.escape(encode(event.delta)), piece.template[1], event.seq)

    def _values(self, namespace: Namespace) -> int:
        if not self._wants("values", namespace):
            return 0
        self._send("values", self._places[namespace], self._values_of(namespace))
        return len(self._frames[-1])

    def _withdrawn(self, namespace: Namespace, ids: list[str]) -> None:
        for id in ids:
            self._send_message(namespace, {"type": "remove", "id": id, "content": ""})
        self._values(namespace)

    def _run_began(self, event: ev.RunStarted) -> None:
        self._frames.append(_frame("metadata", {"run_id": event.run_id, "thread_id": event.thread_id, "attempt": 1}))

    def _run_ended(self, event: ev.RunFinished, waiting: list[Wait]) -> None:
        for mode in ("updates", "values") if waiting else ():
            if self._wants(mode, ()):
                self._send(mode, (), {"__interrupt__": [wait.shown() for wait in waiting]})
        self._frames.append(_frame("error", messages.error(event.error)) if event.error else _frame("end", None))
        self._finished = True

    def _block_began(self, piece: Piece, content: Json | None) -> None:
        """An answer is a string for as long as it is only text, since many apps show nothing else."""
        block = piece.block
        if not self._wants("messages-tuple", block.namespace):
            return
        chunk: Json = {"type": "AIMessageChunk", "id": block.message_id, "content": ""}
        if content is None:
            call = {"type": "tool_call_chunk", "index": piece.index}
            opening = call | {"id": block.tool_call_id, "name": block.name, "args": ""}
            self._send_message(block.namespace, chunk | {"tool_call_chunks": [opening]})
            chunk["tool_call_chunks"] = [call | {"args": DELTA}]
        elif block.kind in ("text", "reasoning"):
            is_plain = block.kind == "text" and self._is_plain(block.message_id)
            chunk["content"] = DELTA if is_plain else [content | {"index": piece.index, block.kind: DELTA}]
        else:
            self._send_message(block.namespace, chunk | {"content": [content | {"index": piece.index}]})
            return
        before, _, after = self._message_frame(block.namespace, chunk).rpartition(encode(DELTA))
        piece.template = before, after

    def _message_ended(self, message: Message, shown: Json | None) -> None:
        if shown and message.role == "user":
            self._send_message(message.namespace, shown)
        elif shown:
            self._send_whole(message.namespace, "agent", shown)

    def _call_ready(self, call: ToolCall) -> None:
        self._send_tool(call, "on_tool_start", input=messages.arguments(call))

    def _call_progressed(self, call: ToolCall) -> None:
        self._send_tool(call, "on_tool_event", data=call.progress)

    def _call_ended(self, call: ToolCall) -> None:
        if call.status == "success":
            self._send_tool(call, "on_tool_end", output=call.result)
        else:
            self._send_tool(call, "on_tool_error", error=messages.result_text(call))

    def _result(self, call: ToolCall, shown: Json) -> None:
        self._send_whole(call.namespace, "tools", shown)
        self._send_message(call.namespace, shown)

    def _custom(self, namespace: Namespace, name: str, data: object, id: str | None) -> None:
        """What a graph gave to its stream writer comes out as it went in."""
        if self._wants("custom", namespace):
            is_bare = name == "data" or (isinstance(data, dict) and data.get("type") == name)
            named = {"name": name, "data": data} | ({"id": id} if id else {})
            self._send("custom", self._places[namespace], data if is_bare else named)

    def _is_plain(self, message_id: str) -> bool:
        message = self._reducer.message(message_id)
        return all(block.kind == "text" or not messages.content(block) for block in (message.blocks if message else ()))

    def _send_whole(self, namespace: Namespace, node: str, message: Json) -> None:
        if self._wants("updates", namespace):
            self._send("updates", self._places[namespace], {node: {"messages": [message]}})
        if self._wants("messages", namespace):
            self._send("messages/complete", self._places.of_output(namespace), [message])

    def _send_message(self, namespace: Namespace, message: Json) -> None:
        if self._wants("messages-tuple", namespace):
            self._frames.append(self._message_frame(namespace, message))

    def _message_frame(self, namespace: Namespace, message: Json) -> bytes:
        metadata = {"langgraph_node": "tools" if message["type"] == "tool" else "agent"}
        return _frame("|".join(("messages", *self._places.of_output(namespace))), [message, metadata])

    def _send_tool(self, call: ToolCall, kind: str, **fields: object) -> None:
        if self._wants("tools", call.namespace):
            told = {"event": kind, "toolCallId": call.id, "name": call.name, **fields}
            self._send("tools", self._places.of_output(call.namespace), told)

    def _wants(self, mode: str, namespace: Namespace) -> bool:
        return mode in self._wanted.modes and (self._wanted.subgraphs or not namespace)

    def _send(self, name: str, place: Namespace, data: object) -> None:
        self._frames.append(_frame("|".join((name, *place)), data))


def _frame(name: str, data: object) -> bytes:
    """Without the blank line that ends it."""
    return b"event: %b\ndata: %b\n" % (name.encode(), sse.escape(encode(data)))
