"""Amazon Bedrock's ConverseStream."""

from runwire.dialects.base import model_dialect
from runwire.dialects.bedrock_converse.decoder import ConverseDecoder, recognises
from runwire.dialects.bedrock_converse.frames import EventStream
from runwire.dialects.bedrock_converse.request import build

DIALECT = model_dialect("bedrock-converse", EventStream, ConverseDecoder, recognises, build)
