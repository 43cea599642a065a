"""OpenAI's Chat Completions, and the many servers that imitate it."""

from runwire.dialects.base import Dialect
from runwire.dialects.framing import ServerSentEvents
from runwire.dialects.openai_chat.decoder import ChatDecoder
from runwire.dialects.openai_chat.request import build

DIALECT = Dialect("openai-chat", ServerSentEvents, ChatDecoder, lambda _, record: "choices" in record, build)
