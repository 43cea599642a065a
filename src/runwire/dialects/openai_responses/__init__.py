"""OpenAI's Responses API, used without stored state, and the servers that imitate it."""

from runwire.dialects.base import model_dialect
from runwire.dialects.framing import ServerSentEvents
from runwire.dialects.openai_responses.decoder import ResponsesDecoder, recognises
from runwire.dialects.openai_responses.request import build

DIALECT = model_dialect("openai-responses", ServerSentEvents, ResponsesDecoder, recognises, build, needs_model=False)
