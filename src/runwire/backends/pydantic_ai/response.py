"""One response of the model, as one message."""

from dataclasses import dataclass, field, replace
from typing import Any

from pydantic_ai import messages as ai
from pydantic_core import to_jsonable_python

from runwire.backends.pydantic_ai.history import dump
from runwire.model import jsontext
from runwire.model.events import BlockKind, Executor, ToolEnding
from runwire.model.parts import OpenBlock, OpenCall
from runwire.model.writer import Writer

REDACTED = "[REDACTED]"
_ENDINGS: dict[str, ToolEnding] = {
    "success": "success",
    "denied": "denied",
    "interrupted": "cancelled",
    "skipped": "cancelled",
}


@dataclass
class _Slot:
    part: Any
    ended: bool = False
    block: OpenBlock | None = None
    blocks: list[str] = field(default_factory=list)
    call: OpenCall | None = None


class Response:
    def __init__(self, writer: Writer, client_tools: set[str], origin: ai.ModelResponseOrigin | None) -> None:
        self.id = writer.message()
        self.origin = origin
        self.whole: ai.ModelResponse | None = None
        self.calls: dict[str, OpenCall] = {}
        self.has_text = False
        self._writer = writer
        self._client_tools = client_tools
        self._slots: dict[int, _Slot] = {}

    def start(self, index: int, part: ai.ModelResponsePart) -> None:
        old, slot = self._slots.get(index), _Slot(part)
        self._slots[index] = slot
        if old and old.call and old.call.backend_id == getattr(part, "tool_call_id", None) and not old.call.text:
            slot.call = old.call  # a part may be sent again, filled in
        elif old and old.call:
            old.call.end("cancelled")
        if isinstance(part, ai.TextPart | ai.ThinkingPart):
            self._write(slot, part.content)
        elif isinstance(part, ai.BaseToolCallPart) and part.ui_visibility != "private":
            slot.call = slot.call or self._writer.call(part.tool_name, part.tool_call_id, self._executor(part))
            self.calls[part.tool_call_id] = slot.call
            slot.call.write(part.args if isinstance(part.args, str) else "")
        elif isinstance(part, ai.NativeToolReturnPart) and (call := self.calls.get(part.tool_call_id)):
            self._settle(next(slot for slot in reversed(self._slots.values()) if slot.call is call))
            call.finish(*shown_result(part))
        elif isinstance(part, ai.FilePart):
            kind: BlockKind = "image" if part.content.is_image else "file"
            block = self._writer.block(kind, url=part.content.data_uri, media_type=part.content.media_type)
            slot.blocks.append(block.id)
            block.close()

    def add(self, index: int, delta: Any) -> None:
        slot = self._slots[index]
        if isinstance(delta, ai.TextPartDelta | ai.ThinkingPartDelta):
            self._write(slot, delta.content_delta)
        elif isinstance(delta, ai.ToolCallPartDelta) and slot.call and isinstance(delta.args_delta, str):
            slot.call.write(delta.args_delta)
        # A part is said to end when the next begins, but parallel calls interleave and signatures come late.
        if slot.ended and not (getattr(delta, "content_delta", None) or (slot.call and _is_text(delta))):
            slot.part = delta.apply(slot.part)

    def end_part(self, index: int, part: ai.ModelResponsePart) -> None:
        slot = self._slots[index]
        slot.part, slot.ended = part, True
        if slot.block:
            slot.block.close()
            slot.block = None

    def end(self, private: dict[str, Any]) -> None:
        slots = [slot for _, slot in sorted(self._slots.items())]
        cited = {
            (getattr(source, "url", None), source.title): None
            for slot in slots
            for citation in getattr(slot.part, "citations", None) or ()
            for source in citation.sources
        }
        for url, title in cited:
            self._writer.source(url, title)
        for slot in slots:
            self._settle(slot)
        response = replace(self.whole or ai.ModelResponse([]), parts=[_emptied(slot) for slot in slots])
        dumped = {key: value for key, value in dump(response).items() if value is not None}
        self._writer.end_message({"response": dumped, "blocks": [slot.blocks for slot in slots], **private})

    def discard(self) -> None:
        for call in self.calls.values():
            call.end("cancelled")
        self._writer.end_message(status="failed", discarded=True)
        self._writer.withdraw([self.id], "response_rejected")

    def _write(self, slot: _Slot, text: str | None) -> None:
        if text:
            if slot.block is None:
                is_text = isinstance(slot.part, ai.TextPart)
                slot.block = self._writer.block("text" if is_text else "reasoning")
                slot.blocks.append(slot.block.id)
                self.has_text |= is_text
            slot.block.write(text)

    def _settle(self, slot: _Slot) -> None:
        if slot.call:
            if not slot.call.text and slot.part.args:
                slot.call.write(slot.part.args_as_json_str())
            slot.call.settle()

    def _executor(self, part: ai.BaseToolCallPart[Any]) -> Executor:
        if isinstance(part, ai.NativeToolCallPart):
            return "provider"
        return "client" if part.tool_name in self._client_tools else "agent"


def shown_result(part: ai.BaseToolReturnPart[Any]) -> tuple[Any, ToolEnding]:
    hidden = part.ui_visibility in ("redacted", "private")
    return REDACTED if hidden else plain(part.content), _ENDINGS.get(part.outcome, "failure")


def plain(value: Any) -> Any:
    """A value as JSON holds it. Of an object that has no JSON form, only the type is shown."""
    converted = to_jsonable_python(value, bytes_mode="base64", fallback=lambda other: f"<{type(other).__name__}>")
    return jsontext.ANY.decode(jsontext.storable(converted))


def _is_text(delta: Any) -> bool:
    return isinstance(getattr(delta, "args_delta", None), str)


def _emptied(slot: _Slot) -> Any:
    """The part without what the log has already: its signature, its ids and the provider's details."""
    if slot.blocks and isinstance(slot.part, ai.FilePart):
        return replace(slot.part, content=ai.BinaryContent(b"", media_type=slot.part.content.media_type))
    if slot.blocks:
        return replace(slot.part, content="")
    if slot.call:
        return replace(slot.part, args=slot.call.text if slot.call.arguments is None else None)
    return slot.part
