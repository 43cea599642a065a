"""Anthropic's Messages API, and the servers that imitate it."""

from runwire.dialects.anthropic.decoder import MessagesDecoder, recognises
from runwire.dialects.anthropic.request import authorise, build
from runwire.dialects.base import model_dialect
from runwire.dialects.framing import ServerSentEvents

DIALECT = model_dialect("anthropic", ServerSentEvents, MessagesDecoder, recognises, build, authorise)
