"""The dialects by name, and telling which one a recording is in."""

from contextlib import suppress
from importlib import import_module

from runwire.dialects.base import Dialect
from runwire.model.errors import RunFailure

NAMES = ("openai-chat", "openai-responses", "anthropic", "gemini", "bedrock-converse", "ollama")


def load(name: str) -> Dialect:
    dialect: Dialect = import_module(f"runwire.dialects.{name.replace('-', '_')}").DIALECT
    return dialect


def detect(body: bytes) -> Dialect | None:
    """The one dialect that owns a record among the first few, if there is just one."""
    binary = b"\x0d:message-type" in body[:512]  # asked first, because that framing needs an extra
    candidates = [load(name) for name in NAMES if (name == "bedrock-converse") == binary]
    owners = [dialect for dialect in candidates if _owns_start(dialect, body)]
    return owners[0] if len(owners) == 1 else None


def _owns_start(dialect: Dialect, body: bytes, step: int = 4096, enough: int = 16) -> bool:
    framer, records = dialect.framer(), []
    with suppress(RunFailure):
        for start in range(0, len(body), step):
            records += framer.feed(body[start : start + step])
            if len(records) >= enough:
                break
        else:
            records += framer.close()
    return any(map(dialect.owns, records[:enough]))
