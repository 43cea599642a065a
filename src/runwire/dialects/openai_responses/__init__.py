"""OpenAI's Responses API, used without stored history, and the servers that imitate it."""

from dataclasses import replace

from runwire.dialects.base import model_dialect
from runwire.dialects.framing import ServerSentEvents
from runwire.dialects.openai_responses import background
from runwire.dialects.openai_responses.decoder import ResponsesDecoder, recognises
from runwire.dialects.openai_responses.request import build

_PLAIN = model_dialect("openai-responses", ServerSentEvents, ResponsesDecoder, recognises, build, needs_model=False)

DIALECT = replace(
    _PLAIN,
    request=lambda request, target: background.stored(request, _PLAIN.request(request, target)),
    rejoin=background.rejoin,
    cancel=background.cancel,
)
