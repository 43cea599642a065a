"""Reading a file that holds one response of a backend, for `convert` and for replay alike."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from pathlib import Path

import msgspec

from runwire.backends.capture.notes import BODY, NOTES, READING, Notes
from runwire.backends.reading import FRAMERS, Reading
from runwire.backends.settings import BackendSettings, ConfigError, read
from runwire.dialects import registry
from runwire.dialects.framing import framer_for
from runwire.dialects.order import Order
from runwire.dialects.recording import Recording
from runwire.model.events import RunFinished, now_ms
from runwire.model.masking import UNMASKED, Masking

INTERVAL = 20  # ms between the records of a body that has no times: 50 tokens a second
_PIECE = re.compile(rb"[^\r\n]{1,256}[\r\n]?|[\r\n]")  # never holds the ends of two records of text


class UnknownDialect(ConfigError):
    """Whoever catches it says how to name one."""


def decode(
    file: str,
    body: bytes,
    reading: Reading | None,
    thread_id: str = "recording",
    masking: Masking = UNMASKED,
    *,
    paced: bool = False,
) -> Recording:
    """With `paced`, each record is a commit of its own. Raises `ConfigError` if the body is no stream."""
    if file.endswith(NOTES):
        raise ConfigError(f"{file} holds a recording's notes. Name the file that ends in {BODY}.")
    if notes := notes_beside(file):
        return _read_back(notes, body, reading or _reading_in(notes, file), thread_id, masking)
    if body.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise ConfigError(f"{file} is not a stream in UTF-8. Save it as UTF-8.")
    dialect = reading.dialect if reading else registry.detect(body)
    if dialect is None:
        raise UnknownDialect(f"{file} is not a stream in a dialect that can be told.")
    arguments = reading.arguments() if reading else {}
    arguments["framer"] = arguments.get("framer") or framer_for(body, dialect.framer, dialect.is_model)
    if not (reading and reading.is_numbered):  # a recording is in the order in which it was sent, and may be an excerpt
        arguments["order"] = Order("opaque" if dialect.numbering == "auto" else dialect.numbering)
    reads = (piece[0] for piece in _PIECE.finditer(body)) if paced else [body]
    recording = Recording(dialect, reads, thread_id, now_ms(), masking, interval=INTERVAL * paced, **arguments)
    ending = recording.events[-1]
    error = ending.error if isinstance(ending, RunFinished) else None
    if error and error.code == "upstream_unmapped":
        raise ConfigError("\n".join(f"{file}: {line}" for line in [error.message, *recording.reader.decoder.remarks()]))
    if error and error.code == "upstream_not_a_stream":
        other = registry.detect(body)
        hint = f" It looks like {other.name}." if other and other is not dialect else ""
        raise ConfigError(f"{file} is not a stream in the {dialect.name} dialect.{hint}")
    return recording


def _read_back(notes: Notes, body: bytes, reading: Reading, thread_id: str, masking: Masking) -> Recording:
    """Does to a new reader what was done to the run's."""
    arguments = reading.arguments()
    arguments["framer"] = arguments["framer"] or FRAMERS.get(str(notes.reading.get("transport")))
    return Recording(
        reading.dialect, notes.steps(body), thread_id, notes.started_at, masking, ending=notes.ending(), **arguments
    )


def notes_beside(file: str) -> Notes | None:
    path = Path(file.removesuffix(BODY) + NOTES)
    if not (file.endswith(BODY) and path.exists()):
        return None
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=Notes)
    except (OSError, ValueError) as error:
        raise ConfigError(f"{path} cannot be read as a recording's notes: {error}.") from None


def _reading_in(notes: Notes, file: str) -> Reading:
    table = {key: value for key, value in notes.reading.items() if key in READING}
    if str(table.get("dialect")).strip().lower() not in registry.available():  # a stranger's file may name no module
        raise UnknownDialect(f"{file} is in a dialect that is not installed.")
    try:
        return Reading(read(table | {"url": ""}, BackendSettings))
    except ConfigError as error:
        raise ConfigError(f"{file}: in its notes, {error}") from None
