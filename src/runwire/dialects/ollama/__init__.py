"""Ollama's own chat API."""

from typing import Any

from runwire.dialects.base import model_dialect
from runwire.dialects.framing import JsonLines
from runwire.dialects.ollama.decoder import OllamaDecoder
from runwire.dialects.ollama.request import build


def _recognises(name: bytes, record: dict[str, Any]) -> bool:
    if record.keys() == {"error"}:
        return isinstance(record["error"], str)
    message = record.get("message")
    has_message = isinstance(message, dict) and not message.keys().isdisjoint(("content", "thinking", "tool_calls"))
    is_last = record.get("done") is True and not record.keys().isdisjoint(("model", "done_reason", "eval_count"))
    return "type" not in record and (has_message or is_last)


DIALECT = model_dialect("ollama", JsonLines, OllamaDecoder, _recognises, build)
