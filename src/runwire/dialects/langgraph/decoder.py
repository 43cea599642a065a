"""A LangGraph server's stream. An event's name is a stream mode, followed by `|` and each element of its path."""

from typing import Any

import msgspec

from runwire.dialects import failures
from runwire.dialects.base import Decoder
from runwire.dialects.langgraph import position, turn
from runwire.dialects.langgraph.options import GraphOptions
from runwire.dialects.langgraph.translator import Translator
from runwire.dialects.langgraph.wire import Checkpoint, Message, Origin, Path, RunInfo, Task, bare_text
from runwire.model import jsontext
from runwire.model.writer import Writer

_MESSAGE = msgspec.json.Decoder(tuple[Message, Origin | None])
_TASK = msgspec.json.Decoder(Task)
_CHECKPOINT = msgspec.json.Decoder(Checkpoint)
_RUN = msgspec.json.Decoder(RunInfo)
_UPDATES = msgspec.json.Decoder(dict[str, Any])
_decode = jsontext.ANY.decode

_MODES = (b"messages", b"values", b"updates", b"tasks", b"checkpoints", b"custom")
_OPENING = b'[{"content":'
_AFTER_TEXT = b',"additional_kwargs":{},'


def recognises(name: bytes, value: dict[str, Any]) -> bool:
    mode = name.partition(b"|")[0].partition(b"/")[0]
    return mode in _MODES or (mode == b"metadata" and "run_id" in value)


class GraphDecoder(Decoder):
    def __init__(self, writer: Writer, options: GraphOptions) -> None:
        super().__init__(writer, options)
        writer.runs_unseen = True  # a stop can overtake the news that a tool's node has started
        for asked in writer.request.answers if writer.request and turn.answers_questions(writer.request) else ():
            if asked.approved and (call := writer.open_calls.get(asked.tool_call_id or "")):
                call.began = True
        self._graph = Translator(writer, options, writer.request.history if writer.request else None)
        self._graph.reads_state = True  # until the stream shows that it has the modes that runwire asks for
        self._streaming = self._graph.replies.streaming
        self._attempt = 1
        self._has_output = False
        self._tail = b""  # of the last chunk, after its text, if it held nothing else
        self._tail_id: str | None = None
        self._text_at = slice(0)

    def feed(self, name: bytes, payload: bytes) -> None:
        # A chunk is a kilobyte of metadata around a few letters, and the next is mostly the same but for those.
        if self._tail and payload.endswith(self._tail) and payload.startswith(_OPENING):
            try:
                text = _decode(payload[self._text_at])
                if type(text) is str or (text := bare_text(text)) is not None:
                    self._streaming[self._tail_id].text(text)
                    return
            except (ValueError, KeyError, RecursionError, msgspec.DecodeError):
                pass
        mode, *path = name.decode().split("|")
        if mode == "messages":
            self._message(tuple(path), payload)
        elif mode == "metadata":
            self._started(jsontext.parse(payload, _RUN))
        elif mode == "error":
            raise failures.reported(payload)
        elif mode == "end":
            self._end()
        else:
            self._part(mode, tuple(path), payload)

    def body_ended(self) -> None:
        """There is no end marker, and an error is not sent again to a reader that rejoins."""
        if self._graph.root.error:
            raise failures.reported(self._graph.root.error)
        if self._has_output and self._graph.is_at_rest:
            self._end()

    def _end(self) -> None:
        self._graph.finish()
        self.ended = True

    def _message(self, path: Path, payload: bytes) -> None:
        message, origin = jsontext.parse(payload, _MESSAGE)
        self._has_output, self._graph.reads_state = True, False
        self._graph.message(path, message, origin or Origin())
        more = message.tool_call_chunks or message.tool_calls or message.usage_metadata or message.chunk_position
        if bare_text(message.content) is not None and message.is_chunk and not more and payload.startswith(_OPENING):
            at = payload.find(_AFTER_TEXT)
            self._tail, self._tail_id = payload[at:] if at > 0 else b"", message.id
            self._text_at = slice(len(_OPENING), at - len(payload))

    def _part(self, mode: str, path: Path, payload: bytes) -> None:
        graph = self._graph
        if mode == "tasks":
            for call in graph.task(path, jsontext.parse(payload, _TASK)):
                graph.running(call)
        elif mode == "checkpoints":
            self._checkpoint(path, jsontext.parse(payload, _CHECKPOINT))
        elif mode == "values":
            graph.values(path, jsontext.parse_storable(payload, jsontext.ANY))
        elif mode == "updates":
            graph.updates(path, jsontext.parse_storable(payload, _UPDATES))
        elif mode == "custom":
            graph.custom(path, jsontext.parse_storable(payload, jsontext.ANY))
        else:
            return
        self._has_output = True

    def _started(self, run: RunInfo) -> None:
        writer = self.writer
        if run.attempt > self._attempt:  # the server runs the step again on another worker
            self._attempt = run.attempt
            self._graph.replies.discard_open()
        if writer.request:
            self._graph.reads_state = False
            if run.run_id and "checkpoint" not in writer.memo:
                thread = turn.thread_of(writer.request)
                writer.remember(thread=thread)
                writer.checkpoint(thread=thread, run=run.run_id, continues=bool(writer.memo.get("head")))

    def _checkpoint(self, path: Path, checkpoint: Checkpoint) -> None:
        """A server that has lost a checkpoint says nothing, and starts from an empty state."""
        if not path and (checkpoint.step or 0) < 0 and self.writer.memo.get("checkpoint", {}).get("continues"):
            position.forget(self.writer)
            raise turn.lost()
        self._graph.checkpoint(path, checkpoint)
