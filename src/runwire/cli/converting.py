"""`convert`: a recorded response body in, events, a summary or AG-UI out."""

import re
import sys
import time
from itertools import chain, count
from pathlib import Path

import click

from runwire.dialects import recording, registry
from runwire.model.events import Event, RunFinished, encode_lines, public
from runwire.model.jsontext import encode, whole
from runwire.model.reducer import fold
from runwire.model.summary import summarise
from runwire.protocols import sse
from runwire.protocols.ag_ui.encoder import Encoder


def convert(dialect: str | None, form: str, files: tuple[str, ...]) -> None:
    failed = False
    names: set[str] = set()
    for file in files:
        try:
            events = _decode(file, dialect, _thread_id(file, names))
        except click.ClickException as error:
            error.show()
            failed = True
        else:
            click.echo(_render(whole(file), form, events), nl=False)
    if failed:
        sys.exit(1)


def _decode(file: str, name: str | None, thread_id: str) -> list[Event]:
    with click.open_file(file, "rb") as source:
        body: bytes = source.read()
    dialect = registry.load(name) if name else registry.detect(body)
    if dialect is None:
        known = ", ".join(registry.NAMES)
        raise click.ClickException(
            f"{file} is not a stream in a dialect that can be told. Name one with --from: {known}."
        )
    events = recording.decode(dialect, [body], thread_id, time.time_ns() // 1_000_000)
    ending = events[-1]
    if isinstance(ending, RunFinished) and ending.error and ending.error.code == "upstream_not_a_stream":
        other = registry.detect(body)
        hint = f" It looks like {other.name}." if other and other is not dialect else ""
        raise click.ClickException(f"{file} is not a stream in the {dialect.name} dialect.{hint}")
    return events


def _thread_id(file: str, used: set[str]) -> str:
    """Each file is a thread named after it, so that the events can be imported."""
    stem = re.sub(r"[^\w-]+", "-", "stdin" if file == "-" else Path(file).stem)[:200]
    name = next(name for name in chain([stem], (f"{stem}-{n}" for n in count(2))) if name not in used)
    used.add(name)
    return name


def _render(file: str, form: str, events: list[Event]) -> bytes:
    if form == "summary":
        return sse.escape(encode({"file": file} | summarise(fold(events)))) + b"\n"
    if form == "events":
        return sse.escape(encode_lines([public(event) for event in events]))
    encoder = Encoder(events[0].thread_id, events[0].run_id)
    return encoder.start() + encoder.encode(events)
