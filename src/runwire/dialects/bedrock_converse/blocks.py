"""Content blocks that are gathered from their deltas, and count for nothing until they are closed."""

import base64
from dataclasses import dataclass, field
from typing import Any

import msgspec

from runwire.dialects.bedrock_converse.wire import Content, ImageSource, Reasoning, ToolStart
from runwire.model.parts import OpenBlock, OpenCall
from runwire.model.writer import Writer


@dataclass
class Thought:
    block: OpenBlock
    signature: list[str] = field(default_factory=list)
    redacted: list[str] = field(default_factory=list)

    def add(self, delta: Reasoning) -> None:
        self.block.write(delta.text or "")
        if delta.signature:
            self.signature.append(delta.signature)
        if delta.redacted_content:
            self.redacted.append(delta.redacted_content)

    def close(self) -> None:
        private = {"signature": "".join(self.signature), "redactedContent": _join_base64(self.redacted)}
        self.block.close({key: value for key, value in private.items() if value} or None)


@dataclass
class Result:
    """Readers get its text or its JSON. The private side says how to make the block again from that."""

    call: OpenCall
    start: ToolStart
    content: list[Content] = field(default_factory=list)

    def close(self) -> None:
        private: dict[str, Any] = {
            "block": msgspec.to_builtins(ToolStart(None, None, self.start.type, self.start.status))
        }
        result: Any
        if all(item.json is None for item in self.content):
            result = "".join(item.text or "" for item in self.content)
        elif len(self.content) == 1 and isinstance(self.content[0].json, dict):
            result, private["json"] = self.content[0].json, True
        else:
            result = [item.text if item.json is None else item.json for item in self.content]
            private["block"]["content"] = [block for block in msgspec.to_builtins(self.content) if block]
        self.call.finish(result, "failure" if self.start.status == "error" else "success", private)


@dataclass
class Picture:
    writer: Writer
    format: str | None = None
    pieces: list[str] = field(default_factory=list)
    link: str | None = None

    def add(self, source: ImageSource) -> None:
        if source.bytes:
            self.pieces.append(source.bytes)
        if source.s3_location:
            self.link = source.s3_location.uri

    def close(self) -> None:
        media_type = f"image/{self.format or 'png'}"
        if url := f"data:{media_type};base64,{_join_base64(self.pieces)}" if self.pieces else self.link:
            self.writer.block("image", url=url, media_type=media_type).close()


def _join_base64(pieces: list[str]) -> str:
    """Each piece has its own padding, so it is the bytes that must be joined."""
    if len(pieces) == 1:
        return pieces[0]
    try:
        return base64.b64encode(b"".join(map(base64.b64decode, pieces))).decode()
    except ValueError as error:
        raise msgspec.DecodeError(f"A blob is not base64: {error}") from None
