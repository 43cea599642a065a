"""One response is one UI message. Each of its steps becomes a message of the log."""

from typing import Any

import msgspec

from runwire.dialects import failures
from runwire.dialects.base import Decoder, type_of
from runwire.dialects.transcript import ToolOptions, conversation_id
from runwire.dialects.vercel_ui.tools import Tools
from runwire.dialects.vercel_ui.wire import Chunk, is_known, present
from runwire.model import jsontext
from runwire.model.events import BlockKind, Finish
from runwire.model.inputs import write_message
from runwire.model.parts import OpenBlock
from runwire.model.request import File, Input, Part, Text
from runwire.model.writer import Writer

_KINDS: tuple[BlockKind, ...] = ("text", "reasoning")
_FLOWS = {f"{kind}-{step}": (kind, step) for kind in _KINDS for step in ("start", "delta", "end")}
# The writer knows whether calls are left for the client; `tool-calls` is also what a limit on steps gives.
_FINISH: dict[str, Finish] = {
    "stop": "stop",
    "tool-calls": "stop",
    "length": "length",
    "content-filter": "content_filter",
}
_CHUNK = msgspec.json.Decoder(Chunk)

Key = tuple[BlockKind, str | int | None]


class VercelDecoder(Decoder):
    ends_with_body = True

    def __init__(self, writer: Writer, options: ToolOptions) -> None:
        super().__init__(writer, options)
        if writer.request:
            writer.remember(conversation=conversation_id(writer.request))
        self._tools = Tools(writer, options, self._begin_message)
        self._blocks: dict[Key, OpenBlock] = {}
        self._provider_metadata: dict[Key, dict[str, Any]] = {}
        self._id: str | None = None
        self._metadata: Any = None
        self._custom: list[dict[str, Any]] = []  # a provider's own parts, which are not for showing
        self._step: list[str] = []  # its messages
        self._results_before = 0  # how many of the step's results came before the open message

    def feed(self, name: bytes, payload: bytes) -> None:
        if payload[0] == 91 and payload.strip() == b"[DONE]":
            self.ended = True
            return
        try:
            chunk = jsontext.parse(payload, _CHUNK)
        except msgspec.ValidationError:
            if is_known(type_of(payload)):
                raise
            return
        if flow := _FLOWS.get(chunk.type):
            self._read_flow(chunk, *flow)
        elif chunk.type.startswith("tool-"):
            self._tools.read(chunk)
        elif chunk.type.startswith("data-"):
            id = None if chunk.id is None else str(chunk.id)
            self.writer.custom(chunk.type[5:], chunk.data, id, transient=bool(chunk.transient))
        elif "error" in (chunk.type, chunk.finish_reason) or name == b"error" or (chunk.error and not chunk.type):
            self.writer.reason = None
            raise failures.reported(payload)
        else:
            self._read_other(chunk)

    def body_ended(self) -> None:
        self.ended = self.writer.reason is not None

    def flush(self) -> None:
        if self.writer.reason == "cancelled":
            self.writer.end_message(status="cancelled")
        elif self.ended:
            self._end_message()
            self._tools.close()

    def _read_flow(self, chunk: Chunk, kind: BlockKind, step: str) -> None:
        key = kind, chunk.id
        if step == "start":
            self._close_block(key)
        block = self._blocks.get(key)
        if block is None:
            if step == "end":
                return
            if len(self._tools.results) > self._results_before and not self.writer.open_blocks:
                self._end_message()  # a backend that marks no steps
            block = self._blocks[key] = self._begin_message().block(kind)
        if chunk.provider_metadata:
            self._provider_metadata[key] = chunk.provider_metadata
        if chunk.delta:
            block.write(chunk.delta)
        if step == "end":
            self._close_block(key)

    def _read_other(self, chunk: Chunk) -> None:
        if chunk.message_metadata is not None:
            self._keep_metadata(chunk.message_metadata)
        match chunk.type:
            case "start":
                self._id, self.writer.reason = chunk.message_id or self._id, None
            case "finish":  # more may follow, where a server merges several streams
                self.writer.stopped(_FINISH.get(chunk.finish_reason or "stop", "other"), chunk.finish_reason)
            case "abort":
                self.writer.stopped("cancelled")
                self.ended = True
            # A step's message ends with the next step or the response, whose last chunks bring its metadata.
            case "start-step":
                self.writer.reason = None
                if not self.writer.streaming:
                    self._end_message()
                    self._forget_step()
            case "reset-step":
                self._reset_step()
            case "source-url" | "source-document":
                self._begin_message().source(chunk.url, chunk.title or chunk.filename)
            case "file" | "reasoning-file" if chunk.url:
                kind: BlockKind = "image" if (chunk.media_type or "").startswith("image/") else "file"
                details = {"url": chunk.url, "media_type": chunk.media_type, "name": chunk.filename}
                private = present(type=chunk.type, providerMetadata=chunk.provider_metadata)
                self._begin_message().block(kind, **details).close(private)
            case "custom" if chunk.kind:
                self._custom.append(present(type="custom", kind=chunk.kind, providerMetadata=chunk.provider_metadata))
            case "steering-message" if parts := [said for part in chunk.parts or () if (said := _said(part))]:
                self._end_message()
                write_message(self.writer.fork(), Input("user", parts))

    def _keep_metadata(self, metadata: Any) -> None:
        self._metadata = _merged(self._metadata, metadata, jsontext.MAX_DEPTH)
        match metadata:  # the protocol has no usage, but the SDK's guides put it here
            case {"totalUsage": dict(tokens)} | {"usage": dict(tokens)}:
                counts = {name: count for name, count in tokens.items() if type(count) is int}
                self.count(input=counts.get("inputTokens"), output=counts.get("outputTokens"))
                self.count(cached=counts.get("cachedInputTokens"), reasoning=counts.get("reasoningTokens"))

    def _begin_message(self) -> Writer:
        if self.writer.message_id is None:
            self._step.append(self.writer.message(self._id, present(id=self._id)))
            self._results_before = len(self._tools.results)
        return self.writer

    def _close_block(self, key: Key) -> None:
        if block := self._blocks.pop(key, None):
            block.close(present(providerMetadata=self._provider_metadata.pop(key, None)) or None)

    def _end_message(self) -> None:
        for key in list(self._blocks):
            self._close_block(key)
        if self.writer.message_id:
            self.writer.end_message(present(metadata=self._metadata, custom=self._custom or None) or None)
            self._metadata, self._custom = None, []

    def _reset_step(self) -> None:
        writer, step = self.writer, set(self._step)
        for call in [call for call in writer.open_calls.values() if call.message_id in step]:
            call.end("cancelled")
        writer.calls[:] = [call for call in writer.calls if call.message_id not in step]
        writer.end_message(status="failed", discarded=True)
        writer.withdraw([*self._step, *self._tools.results], "step_reset")
        self._blocks, self._provider_metadata, self._custom = {}, {}, []
        self._forget_step()

    def _forget_step(self) -> None:
        self._step.clear()
        self._tools.results.clear()


def _said(part: dict[str, Any]) -> Part | None:
    match part:
        case {"type": "text", "text": str(text)}:
            return Text(text)
        case {"type": "file", "url": str(url), "mediaType": str(media_type)}:
            return File(url, media_type)
    return None


def _merged(old: Any, new: Any, depth: int) -> Any:
    if not (depth and isinstance(old, dict) and isinstance(new, dict)):
        return new
    old.update({key: _merged(old.get(key), value, depth - 1) for key, value in new.items()})
    return old
