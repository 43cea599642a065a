"""Amazon Bedrock's ConverseStream."""

from runwire.dialects.base import Dialect
from runwire.dialects.bedrock_converse.decoder import ConverseDecoder, recognises
from runwire.dialects.bedrock_converse.frames import EventStream
from runwire.dialects.bedrock_converse.request import build

DIALECT = Dialect("bedrock-converse", EventStream, ConverseDecoder, recognises, build)
