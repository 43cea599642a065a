"""The dialects by name, and telling which one a recording is in."""

from contextlib import suppress
from importlib import import_module
from importlib.metadata import entry_points
from pkgutil import resolve_name

from runwire.dialects.base import Dialect
from runwire.dialects.framing import Framer, framer_for
from runwire.dialects.names import MODEL_APIS, NAMES
from runwire.model import sizes
from runwire.model.errors import RunFailure

__all__ = ["MODEL_APIS", "NAMES", "available", "detect", "load"]


def available() -> list[str]:
    return [*NAMES, *sorted(entry_points(group="runwire.dialects").names)]


def load(name: str) -> Dialect:
    """A built-in dialect, one registered as an entry point, or `module:object`. Raises `LookupError`."""
    if name.lower() in NAMES:
        found = import_module(f"runwire.dialects.{name.lower().replace('-', '_')}").DIALECT
    elif ":" in name:
        try:
            found = resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise LookupError(f"{name!r} cannot be imported: {error}") from None
    else:
        found = next((point.load() for point in entry_points(group="runwire.dialects", name=name)), None)
    if not isinstance(found, Dialect):
        raise LookupError(f"there is no dialect {name!r}")
    return found


@sizes.unlimited()
def detect(body: bytes) -> Dialect | None:
    """The dialect that owns the most of the first few records, if one does."""
    binary = b"\x0d:message-type" in body[:512]
    candidates = [load(name) for name in NAMES if name != "mapped" and (name == "bedrock-converse") == binary]
    scores = [_owned(dialect, framer_for(body, dialect.framer, dialect.is_model)(), body) for dialect in candidates]
    best = max(scores)
    return candidates[scores.index(best)] if best and scores.count(best) == 1 else None


def _owned(dialect: Dialect, framer: Framer, body: bytes, step: int = 4096, enough: int = 16) -> int:
    records = []
    with suppress(RunFailure):
        for start in range(0, len(body), step):
            records += framer.feed(body[start : start + step])
            if len(records) >= enough:
                break
        else:
            records += framer.close()
    return sum(map(dialect.owns, records[:enough]))
