"""`convert`: a recorded response body in, events, a summary or a frontend's stream out."""

import re
import sys
from collections import Counter
from pathlib import Path

import click

from runwire.backends import bodies
from runwire.backends.capture.notes import BODY, NOTES
from runwire.backends.reading import Reading
from runwire.backends.settings import BackendSettings, ConfigError, read
from runwire.dialects import registry
from runwire.model.events import Event, encode_lines, public
from runwire.model.ids import answer_id
from runwire.model.jsontext import encode, whole
from runwire.model.reducer import fold
from runwire.model.summary import summarise
from runwire.policy.masker import Masker
from runwire.policy.masks import Masks
from runwire.protocols import sse
from runwire.protocols.ag_ui.encoder import encode_run
from runwire.protocols.vercel_ui import encoder as vercel_ui
from runwire.protocols.vercel_ui.data import Shared


def convert(
    dialect: str | None, backend: str | None, config: Path, form: str, keep_secrets: bool, files: tuple[str, ...]
) -> None:
    reading, masks = _reading(dialect, backend, config), Masks(()) if keep_secrets else Masks()
    failed = False
    names = Counter[str]()
    notes = {file.removesuffix(BODY) + NOTES for file in files if file.endswith(BODY)}  # as `FOLDER/*` names them
    for file in (file for file in files if file not in notes):
        try:
            events = _decode(file, reading, _thread_id(file, names), masks)
        except click.ClickException as error:
            error.show()
            failed = True
        else:
            click.echo(_render(whole(file), form, events), nl=False)
    if failed:
        sys.exit(1)


def _reading(dialect: str | None, backend: str | None, config: Path) -> Reading | None:
    try:
        if backend or (dialect or "").lower() == "mapped":
            from runwire.server.config import load, within

            tables = load(config).backends
            fitting = [name for name, table in tables.items() if str(table.get("dialect")).lower() == "mapped"]
            name = backend or (fitting[0] if len(fitting) == 1 else None)
            if name is None or name not in tables:
                raise ConfigError(f"say which backend to read as, with --backend. It has: {', '.join(tables)}.")
            with within(f"backends.{name}"):
                return Reading(read(tables[name], BackendSettings))
    except ConfigError as error:
        raise click.ClickException(f"{config}: {error}") from None
    try:
        return Reading(BackendSettings(dialect, "")) if dialect else None
    except ConfigError as error:
        raise click.UsageError(str(error)) from None


def _decode(file: str, reading: Reading | None, thread_id: str, masks: Masks) -> list[Event]:
    with click.open_file(file, "rb") as source:
        body: bytes = source.read()
    try:
        recording = bodies.decode(file, body, reading, thread_id, Masker(masks, thread_id))
    except bodies.UnknownDialect as error:
        raise click.ClickException(f"{error} Name one with --from: {', '.join(registry.NAMES)}.") from None
    except ConfigError as error:
        raise click.ClickException(str(error)) from None
    for line in recording.reader.decoder.remarks():
        click.echo(f"{file}: {line}", err=True)
    return recording.events


def _thread_id(file: str, used: Counter[str]) -> str:
    """Each file is a thread named after it, so that the events can be imported."""
    stem = re.sub(r"[^\w-]+", "-", "stdin" if file == "-" else Path(file).stem)[:200]
    name = stem
    while name in used:
        used[stem] += 1
        name = f"{stem}-{used[stem]}"
    used[name] = 1
    return name


def _render(file: str, form: str, events: list[Event]) -> bytes:
    if form == "summary":
        return sse.escape(encode({"file": file} | summarise(fold(events)))) + b"\n"
    if form == "events":
        return sse.escape(encode_lines([public(event) for event in events]))
    if form == "vercel-ui":
        answer = vercel_ui.Encoder(Shared({}, {}))
        answer.start(answer_id(events[0].run_id))
        return answer.encode(events) + answer.close()
    return encode_run(events)
