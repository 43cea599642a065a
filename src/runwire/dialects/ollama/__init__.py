"""Ollama's own chat API."""

from typing import Any

from runwire.dialects.base import Dialect
from runwire.dialects.framing import JsonLines
from runwire.dialects.ollama.decoder import OllamaDecoder
from runwire.dialects.ollama.request import build


def _recognises(name: bytes, record: dict[str, Any]) -> bool:
    if record.keys() == {"error"}:
        return isinstance(record["error"], str)
    return "type" not in record and (isinstance(record.get("done"), bool) or isinstance(record.get("message"), dict))


DIALECT = Dialect("ollama", JsonLines, OllamaDecoder, _recognises, build)
