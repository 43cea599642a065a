from dataclasses import dataclass, field
from typing import Any

import msgspec

from runwire.dialects import failures
from runwire.dialects.anthropic import results
from runwire.dialects.anthropic.wire import Block, Citation, Container, Delta, Event, Json, Message, Tokens
from runwire.dialects.base import HEADER, Decoder, ModelOptions
from runwire.model import jsontext
from runwire.model.events import Finish
from runwire.model.parts import OpenBlock, OpenCall
from runwire.model.writer import Writer

_FINISH: dict[str, Finish] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}
_WITHDRAWN = ("refusal", "schema_enforcement_failed")  # the calls of such a response must not be run
_TYPES = (
    "message_start",
    "message_delta",
    "message_stop",
    "content_block_start",
    "content_block_delta",
    "content_block_stop",
)
_EVENT = msgspec.json.Decoder(Event)


def recognises(name: bytes, record: dict[str, Any]) -> bool:
    return (record.get("type") or name.decode(errors="replace")) in (*_TYPES, "ping")


@dataclass
class _Text:
    start: int  # where it begins in the response's text
    citations: list[Json] = field(default_factory=list)


@dataclass
class _Thinking:
    block: OpenBlock
    signature: str | None = None


@dataclass
class _Call:
    call: OpenCall
    input: Any  # stands unless deltas follow


@dataclass
class _Opaque:
    block: OpenBlock
    raw: Json
    pieces: dict[str, list[str]] = field(default_factory=dict)


class MessagesDecoder(Decoder):
    def __init__(self, writer: Writer, options: ModelOptions) -> None:
        super().__init__(writer, options)
        self._open: dict[int | None, _Text | _Thinking | _Call | _Opaque] = {}
        self._latest: int | None = None
        self._calls: list[OpenCall] = []
        # Anthropic cuts a sentence into blocks at each citation. Readers get one flow, and the cuts stay private.
        self._length = self._flow_start = 0
        self._cited: list[tuple[int, int, list[Json]]] = []
        self._uncached: int | None = None
        self._cache_writes = 0
        self._container: str | None = None
        self._announced_reason: str | None = None

    def feed(self, name: bytes, payload: bytes) -> None:
        if name == b"error":
            raise failures.reported(payload)
        try:
            event = jsontext.parse(payload, _EVENT)
        except msgspec.DecodeError:
            if payload.strip() == b"[DONE]":  # a gateway adds it to a cut stream too, so alone it proves nothing
                self.ended = self.writer.reason is not None
                return
            header = jsontext.parse(payload, HEADER)
            if (header.type or name.decode()) in _TYPES:
                raise
            event = Event(header.type, header.error)  # a new event may use a known field in its own way
        kind = event.type or name.decode()
        index = self._latest if event.index is None else event.index
        if event.error or kind == "error":
            raise failures.reported(payload)
        if kind == "content_block_delta" and event.delta:
            self._add(index, event.delta)
        elif kind == "content_block_start" and event.content_block:
            self._start(index, event.content_block)
        elif kind == "content_block_stop":
            self._close(index, whole=not event.incomplete)
        elif kind == "message_start" and event.message:
            self._start_message(event.message)
        elif kind == "message_delta":
            delta = event.delta or Delta()
            self._note(event.usage, delta.container)
            if delta.stop_reason:
                self._stop(delta.stop_reason)
        elif kind == "message_stop":
            if self.writer.reason is None:
                self._stop(self._announced_reason or "end_turn")
            self.ended = True

    def message_private(self) -> dict[str, Any] | None:
        return {"container": self._container} if self._container else None

    def _start_message(self, message: Message) -> None:
        self._note(message.usage, message.container)
        for raw in message.content or ():
            self._start(None, raw)
            self._close(None, whole=True)
        self._announced_reason = message.stop_reason
        if message.content and message.stop_reason:
            self._stop(message.stop_reason)

    def _start(self, index: int | None, raw: Json) -> None:
        block = msgspec.convert(raw, Block)
        kind = block.type or "text"
        self._close(index, whole=kind != "fallback")
        self._latest = index
        if kind == "text":
            self._open[index] = _Text(self._length)
            for citation in block.citations or ():
                self._cite(index, citation)
            self._add(index, Delta(text=block.text))
            return
        self._end_text()
        if kind == "thinking":
            self._open[index] = thinking = _Thinking(self.writer.block("reasoning"), block.signature)
            thinking.block.write(block.thinking or "")
        elif kind == "redacted_thinking":
            self._open[index] = _Opaque(self.writer.block("reasoning"), raw)
        elif kind.endswith("tool_use"):
            self._open[index] = _Call(self._start_call(block, raw), block.input)
        elif kind.endswith("tool_result"):
            call = self.writer.find_call(block.tool_use_id or "")
            if call and call.executor == "provider":
                results.finish(call, raw)
        else:
            if kind == "fallback":  # another model takes over from one that declined
                self._close_all(whole=False)
                self._withdraw_calls()
            self._open[index] = _Opaque(self.writer.block("data", name=kind), raw)

    def _start_call(self, block: Block, raw: Json) -> OpenCall:
        call = self.writer.call(block.name or "tool", block.id, "client" if block.type == "tool_use" else "provider")
        implied = (None, "tool_use", {"type": "direct"})
        rest = {key: value for key, value in raw.items() if key not in ("id", "name", "input") and value not in implied}
        call.private = {"block": rest} if rest else None
        self._calls.append(call)
        return call

    def _add(self, index: int | None, delta: Delta) -> None:
        part = self._open.get(index)
        if type(part) is _Opaque:
            self._add_opaque(part, delta)
        elif text := delta.text:
            self.writer.text(text)
            self._length += len(text)
        elif delta.partial_json:
            if type(part) is _Call:
                part.call.write(delta.partial_json)
        elif delta.thinking or delta.signature:
            if type(part) is not _Thinking:
                self._start(index, {"type": "thinking", "thinking": delta.thinking, "signature": delta.signature})
                return
            part.block.write(delta.thinking or "")
            part.signature = delta.signature or part.signature
        elif delta.citation:
            self._cite(index, delta.citation)

    def _add_opaque(self, part: _Opaque, delta: Delta) -> None:
        for key in ("content", "text"):
            if isinstance(piece := getattr(delta, key), str):
                part.pieces.setdefault(key, []).append(piece)
        part.raw |= {key: value for key in ("encrypted_content", "signature") if (value := getattr(delta, key))}

    def _cite(self, index: int | None, raw: Json) -> None:
        part = self._open.setdefault(index, _Text(self._length))
        if isinstance(part, _Text):
            part.citations.append(raw)
        citation = msgspec.convert(raw, Citation)
        title = citation.title or citation.document_title
        self.writer.source(citation.url or citation.source, title, citation.cited_text)

    def _close(self, index: int | None, whole: bool) -> None:
        match self._open.pop(index, None):
            case _Text(start, citations) if citations and whole and start >= self._flow_start:
                self._cited.append((start - self._flow_start, self._length - self._flow_start, citations))
            case _Thinking(block, signature):
                block.close({"signature": signature} if whole and signature else None)
            case _Opaque(block, raw, pieces):
                raw |= {key: "".join(texts) or None for key, texts in pieces.items()}
                block.close({"block": raw} if whole else None)
            case _Call(call, input) if call.block:
                if input and not call.text:
                    call.write(jsontext.as_text(input))
                if whole:
                    call.ready()
                else:
                    call.reject()

    def _close_all(self, whole: bool) -> None:
        for index in list(self._open):
            self._close(index, whole)

    def _end_text(self) -> None:
        self.writer.end_flow({"cited": self._cited} if self._cited else None)
        self._flow_start, self._cited = self._length, []

    def _withdraw_calls(self) -> None:
        while self._calls:
            call = self._calls.pop()
            if call.id in self.writer.open_calls:
                call.end("cancelled")

    def _stop(self, reason: str) -> None:
        self.writer.stopped(_FINISH.get(reason, "other"), reason)
        self._close_all(whole=self.writer.reason in ("stop", "tool_calls"))
        self._end_text()
        if reason in _WITHDRAWN:
            self._withdraw_calls()

    def _note(self, tokens: Tokens | None, container: Container | None) -> None:
        self._container = (container and container.id) or self._container
        if tokens is None:
            return
        # The three shares of the input are reported apart, and a later event may repeat only some.
        if tokens.input_tokens is not None:
            self._uncached = tokens.input_tokens
        if tokens.cache_creation_input_tokens is not None:
            self._cache_writes = tokens.cache_creation_input_tokens
        thinking = tokens.output_tokens_details.thinking_tokens if tokens.output_tokens_details else None
        self.count(output=tokens.output_tokens, cached=tokens.cache_read_input_tokens, reasoning=thinking)
        if self._uncached is not None:
            self.count(input=self._uncached + self._cache_writes + (self.usage.cached or 0))
