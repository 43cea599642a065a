"""Google's `streamGenerateContent`, on the Gemini API and on Vertex AI."""

from typing import Any

from runwire.dialects.base import model_dialect
from runwire.dialects.framing import ServerSentEvents
from runwire.dialects.gemini.decoder import GeminiDecoder
from runwire.dialects.gemini.request import build


def _recognises(name: bytes, record: dict[str, Any]) -> bool:
    if "choices" in record or "type" in record:
        return False
    if isinstance(error := record.get("error"), dict):
        return isinstance(error.get("code"), int) and isinstance(error.get("status"), str)
    return not record.keys().isdisjoint(("candidates", "promptFeedback", "usageMetadata", "modelVersion"))


DIALECT = model_dialect(
    "gemini", ServerSentEvents, GeminiDecoder, _recognises, build, lambda key: {"x-goog-api-key": key}
)
