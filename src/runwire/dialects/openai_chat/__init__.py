"""OpenAI's Chat Completions, and the many servers that imitate it."""

from runwire.dialects.base import model_dialect
from runwire.dialects.framing import ServerSentEvents
from runwire.dialects.openai_chat.decoder import ChatDecoder
from runwire.dialects.openai_chat.request import build

DIALECT = model_dialect(
    "openai-chat", ServerSentEvents, ChatDecoder, lambda _, record: "choices" in record, build, needs_model=False
)
