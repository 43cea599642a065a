"""The decoders of agents' streams, with A2UI's surfaces and the mappings of the manual."""

from collections.abc import Iterator

from fuzz.decoding import check_response, responses, tests_of
from fuzz.inputs import choose, labelled
from runwire.dialects import registry

DIALECTS = {name: registry.load(name) for name in registry.NAMES if name not in registry.MODEL_APIS}
MAPPINGS = [backend["options"] for backend in tests_of("mapped").BACKENDS.values()]
MAPPINGS.append({"rules": [*tests_of("mapped").SO_FAR, *tests_of("mapped").TOOLS]})


def check(data: bytes) -> None:
    dialect, body = choose(data, DIALECTS)
    for options in MAPPINGS if dialect.name == "mapped" else [{}]:
        check_response(dialect, options, body)


def seeds() -> Iterator[bytes]:
    return (labelled(name, body) for name in DIALECTS for body in responses(name))
