"""Anthropic's Messages API, and the servers that imitate it."""

from runwire.dialects.anthropic.decoder import MessagesDecoder, recognises
from runwire.dialects.anthropic.request import authorise, build
from runwire.dialects.base import Dialect
from runwire.dialects.framing import ServerSentEvents

DIALECT = Dialect("anthropic", ServerSentEvents, MessagesDecoder, recognises, build, authorise)
