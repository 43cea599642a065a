"""What must hold for any response in any dialect."""

import re
from collections.abc import Iterator
from importlib import import_module
from itertools import groupby
from typing import Any

import msgspec

from fuzz.inputs import reads, recordings
from runwire.dialects.base import Dialect
from runwire.dialects.recording import Recording
from runwire.model import grammar
from runwire.model.events import EVENT, encode_lines
from runwire.model.reducer import fold
from runwire.model.view import View


def check_response(dialect: Dialect, options: dict[str, Any], body: bytes) -> None:
    own = msgspec.convert(options, dialect.options)
    assert _view(dialect, own, [body]) == _view(dialect, own, reads(body)), "the result depends on the reads"


def _view(dialect: Dialect, options: Any, pieces: list[bytes]) -> View:
    events = EVENT.decode_lines(encode_lines(Recording(dialect, pieces, options=options).events))
    grammar.check(events)
    view = fold(events)
    for item in (view, *view.messages, *view.tool_calls, *view.custom, *view.subagents, *view.interrupts):
        item.seq = 0
    return view


def tests_of(dialect: str) -> Any:
    return import_module(f"tests.dialects.test_{dialect.replace('-', '_')}")


def responses(dialect: str) -> Iterator[bytes]:
    yield tests_of(dialect).RICH
    yield from map(bytes if dialect == "bedrock-converse" else shortened, recordings(dialect))


def shortened(body: bytes) -> bytes:
    """Without long strings, or long series of records that have the same keys."""
    body = re.sub(rb"([\w+/= .,-]{80})[\w+/= .,-]+", rb"\1", body)
    records = body.split(gap := b"\n\n" if b"\n\n" in body else b"\n")
    series = (list(alike) for _, alike in groupby(records, lambda record: re.findall(rb'"\w+":', record)))
    return gap.join(record for alike in series for record in (alike if len(alike) < 5 else alike[:2] + alike[-2:]))
