"""The result of a tool that Anthropic ran: what readers see of it, and the block that goes back."""

from typing import Any

from runwire.dialects.anthropic.wire import Json
from runwire.dialects.prompt import Piece
from runwire.model import jsontext
from runwire.model.parts import OpenCall

_SHOWN = {
    *("type", "content", "text", "error_code", "error_message", "stop_reason"),
    *("url", "title", "page_age", "retrieved_at", "source", "media_type", "data"),
    *("stdout", "stderr", "return_code", "abort_reason", "tool_references", "tool_name"),
    *("file_type", "is_file_update", "lines", "num_lines", "start_line", "total_lines"),
    *("old_start", "old_lines", "new_start", "new_lines"),
}


def finish(call: OpenCall, block: Json) -> None:
    content = block.get("content")
    shown = _shown(jsontext.parse(jsontext.storable(content), jsontext.ANY))  # which bounds the recursion
    failed = block.get("is_error") or (isinstance(content, dict) and str(content.get("type")).endswith("_error"))
    if isinstance(content, dict | list) and shown == content:
        private = {"block": {key: value for key, value in block.items() if key != "content"}, "shown": True}
    else:
        private = {"block": block}
    call.finish(shown, "failure" if failed else "success", private)


def rebuild(piece: Piece) -> Json:
    block: Json = piece.private["block"]
    return block | {"content": jsontext.parse(piece.call.result, jsontext.ANY)} if "shown" in piece.private else block


def _shown(value: Any) -> Any:
    if isinstance(value, list):
        return [_shown(item) for item in value]
    if isinstance(value, dict):
        is_text = value.get("type") == "text"  # any other `data` is binary or encrypted
        return {key: _shown(item) for key, item in value.items() if key in _SHOWN and (key != "data" or is_text)}
    return value
