"""The decoders of the model APIs that answer in text, with think tags and Gemini's argument paths."""

from collections.abc import Iterator

from fuzz.decoding import check_response, responses
from fuzz.inputs import choose, labelled
from runwire.dialects import registry

DIALECTS = {name: registry.load(name) for name in registry.MODEL_APIS if name != "bedrock-converse"}


def check(data: bytes) -> None:
    dialect, body = choose(data, DIALECTS)
    check_response(dialect, {"starts_in_reasoning": len(body) % 8 == 0}, body)


def seeds() -> Iterator[bytes]:
    return (labelled(name, body) for name in DIALECTS for body in responses(name))
