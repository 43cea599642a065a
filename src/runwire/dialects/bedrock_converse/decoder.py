from typing import Any

import msgspec

from runwire.dialects import failures
from runwire.dialects.base import Decoder, ModelOptions
from runwire.dialects.bedrock_converse.blocks import Picture, Result, Thought
from runwire.dialects.bedrock_converse.frames import CORRUPT, EXCEPTION
from runwire.dialects.bedrock_converse.wire import Citation, Delta, Event, Image, Reasoning, Start, Tokens, Web
from runwire.model import jsontext
from runwire.model.events import Finish
from runwire.model.parts import OpenCall
from runwire.model.writer import Writer

_FINISH: dict[str, Finish] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "guardrail_intervened": "content_filter",
    "content_filtered": "content_filter",
    "refusal": "content_filter",
}
_FAILED = ("malformed_model_output", "malformed_tool_use")
_NAMES = {b"messageStart", b"contentBlockStart", b"contentBlockDelta", b"contentBlockStop", b"messageStop", b"metadata"}
_EVENT = msgspec.json.Decoder(Event)


def recognises(name: bytes, record: dict[str, Any]) -> bool:
    if name == b"metadata":  # a name that others use too
        return "usage" in record or "metrics" in record
    return name in _NAMES or name.startswith(EXCEPTION)


class ConverseDecoder(Decoder):
    def __init__(self, writer: Writer, options: ModelOptions) -> None:
        super().__init__(writer, options)
        self._blocks: dict[int | None, OpenCall | Thought | Result | Picture] = {}  # text needs no entry
        self._cited: set[tuple[str | None, ...]] = set()
        self._stop_reason: str | None = None
        self._metered = False

    def feed(self, name: bytes, payload: bytes) -> None:
        if name not in _NAMES:
            if name.startswith(EXCEPTION):
                raise failures.reported(name + b" " + payload)
            if name == CORRUPT:
                raise msgspec.DecodeError("The event stream is corrupt")
            return
        event = jsontext.parse(payload, _EVENT)
        if event.delta:
            self._add(event.content_block_index, event.delta)
        elif event.start:
            self._start(event.content_block_index, event.start)
        elif name == b"contentBlockStop":
            self._close(event.content_block_index)
        elif name == b"messageStop":
            self._stop(event.stop_reason or "")
        elif name == b"metadata":
            self._count(event.usage or Tokens())
        # Usage follows the stop reason, and is wanted even if that is a failure.
        if self._metered and self._stop_reason is not None:
            if self._stop_reason in _FAILED:
                raise failures.reported(self._stop_reason)
            self.ended = True

    def _start(self, index: int | None, start: Start) -> None:
        self._close(index)
        if (use := start.tool_use) and use.name:
            on_server = use.type == "server_tool_use"
            self._blocks[index] = self.writer.call(use.name, use.tool_use_id, "provider" if on_server else "client")
        elif result := start.tool_result:
            call = self.writer.find_call(result.tool_use_id or "")
            if call and call.executor == "provider":
                self._blocks[index] = Result(call, result)
        elif start.image:
            self._blocks[index] = Picture(self.writer, start.image.format)

    def _add(self, index: int | None, delta: Delta) -> None:
        if delta.reasoning_content:
            self._reason(index, delta.reasoning_content)
        if delta.text:
            self.writer.text(delta.text)
        if delta.tool_use and isinstance(call := self._blocks.get(index), OpenCall):
            call.write(jsontext.as_text(delta.tool_use.input))
        if delta.tool_result and isinstance(result := self._blocks.get(index), Result):
            result.content += delta.tool_result
        if delta.citation:
            self._cite(delta.citation)
        if delta.image:
            self._draw(index, delta.image)

    def _reason(self, index: int | None, delta: Reasoning) -> None:
        thought = self._blocks.get(index)
        if not isinstance(thought, Thought):
            if not (delta.text or delta.signature or delta.redacted_content):
                return
            self._close(index)
            thought = self._blocks[index] = Thought(self.writer.block("reasoning"))
        thought.add(delta)

    def _draw(self, index: int | None, delta: Image) -> None:
        if delta.error:
            raise failures.reported(jsontext.dumps(delta.error))
        picture = self._blocks.setdefault(index, Picture(self.writer))
        if delta.source and isinstance(picture, Picture):
            picture.add(delta.source)

    def _cite(self, citation: Citation) -> None:
        web = (citation.location and citation.location.web) or Web()
        link = citation.source if (citation.source or "").startswith(("http://", "https://")) else None
        quote = "".join(item.text or "" for item in citation.source_content or ())
        source = (web.url or link, citation.title or web.domain, quote or None)
        if any(source) and source not in self._cited:
            self._cited.add(source)
            self.writer.source(*source)

    def _close(self, index: int | None) -> None:
        block = self._blocks.pop(index, None)
        if isinstance(block, OpenCall):
            block.ready()
        elif block:
            block.close()

    def _stop(self, reason: str) -> None:
        self._stop_reason = reason
        if reason in _FAILED:
            return
        self.writer.stopped(_FINISH.get(reason, "other") if reason else "stop", reason or None)
        if self.writer.reason in ("stop", "tool_calls"):  # otherwise a block that was never stopped may be cut
            for index in list(self._blocks):
                self._close(index)

    def _count(self, tokens: Tokens) -> None:
        self._metered = True
        cached, fresh = tokens.cache_read_input_tokens, tokens.input_tokens
        total = None if fresh is None else fresh + (cached or 0) + (tokens.cache_write_input_tokens or 0)
        self.count(input=total, output=tokens.output_tokens, cached=cached)
