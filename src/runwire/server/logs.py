"""The server's own log: masking it, and writing it as text or as JSON."""

import errno
import logging
import re
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from runwire.backends.settings import ConfigError
from runwire.backends.webhook import NotTaken
from runwire.model import jsontext
from runwire.model.codes import known
from runwire.model.errors import RunFailure
from runwire.model.logged import ABOUT, Content
from runwire.model.masking import MASKING
from runwire.policy.masks import Masks
from runwire.policy.texts import masked
from runwire.protocols import sse
from runwire.server.workers import WorkerError
from runwire.store.base import StoreError

# Those to which runwire's exceptions go. A host's other loggers are its own.
_LOGGERS = ("runwire", "uvicorn.error", "asyncio")
# Their messages are fixed words with arguments. Any other logger's may hold anything.
_PLAIN_SPOKEN = ("runwire", "uvicorn", "opentelemetry")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_PLACEHOLDER = re.compile(r"%(?:\(\w+\))?[-#0 +]*[\d.]*[a-zA-Z%]")


@contextmanager
def masking_logs(present_masks: Callable[[], Iterable[Masks]]) -> Iterator[None]:
    """A line may be about any agent, so every agent's masks hold for it."""

    def mask(record: logging.LogRecord) -> bool:
        finders = list({id(finder): finder for masks in present_masks() for finder in masks.finders()}.values())

        def hide(text: str) -> str:
            return masked(MASKING.get().text(text), finders)

        bare = _without_content(record)  # while its parts can still be told apart
        record.bare = bare | {"message": hide(bare["message"])} if "message" in bare else bare
        said = jsontext.whole(record.getMessage())
        if (hidden := hide(said)) is not said:
            record.msg, record.args = hidden, None
        trace = jsontext.whole(logging.Formatter().formatException(record.exc_info)) if record.exc_info else ""
        if (hidden := hide(trace)) is not trace:
            record.exc_info, record.exc_text = None, hidden
        return True

    for name in _LOGGERS:
        logging.getLogger(name).addFilter(mask)
    try:
        yield
    finally:
        for name in _LOGGERS:
            logging.getLogger(name).removeFilter(mask)


def log_to_stderr(format: str) -> None:
    """For a process of runwire's own. A JSON log takes the place of any that an agent's module has set up."""
    handler, is_json = logging.StreamHandler(), format == "json"
    handler.setFormatter(JsonLines() if is_json else TextLines("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler], force=is_json)
    logging.getLogger("opentelemetry.trace").setLevel(logging.ERROR)  # it warns of each client's bad `tracestate`
    logging.captureWarnings(True)
    if is_json:
        logging.getLogger("runwire").setLevel(logging.INFO)
        threading.excepthook = sys.unraisablehook = _log_uncaught  # Python's own print the message


def _log_uncaught(raised: Any) -> None:
    if raised.exc_type is not SystemExit:
        logging.getLogger("runwire").error("An exception was not caught", exc_info=raised.exc_value)


class TextLines(logging.Formatter):
    """Only a record's own beginning stands at the beginning of a line."""

    def format(self, record: logging.LogRecord) -> str:
        record.message, record.asctime = record.getMessage(), self.formatTime(record)
        trace = record.exc_text or (self.formatException(record.exc_info) if record.exc_info else "")
        lines = [self.formatMessage(record), *(f"  | {line}" for line in trace.split("\n") if trace)]
        return "\n".join(_CONTROL.sub(lambda found: ascii(found[0])[1:-1], line) for line in lines)


class JsonLines(logging.Formatter):
    """One object for each record, with the ids of its thread and run, and no content."""

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        line = {"time": time, "level": record.levelname.lower(), "logger": record.name, "pid": record.process}
        line |= getattr(record, "bare", None) or _without_content(record)
        return sse.escape(jsontext.storable(line)).decode()


def _without_content(record: logging.LogRecord) -> dict[str, Any]:
    source = record.name.partition(".")[0]
    line: dict[str, Any] = {}
    if source in _PLAIN_SPOKEN and isinstance(record.msg, str):
        given = iter(record.args if isinstance(record.args, tuple) else ())

        def fill(found: re.Match[str]) -> str:
            return "%" if found[0] == "%%" else _shown(next(given, ...), found[0], is_ours=source == "runwire")

        line["message"] = jsontext.whole(_PLACEHOLDER.sub(fill, record.msg) if record.args else record.msg).strip(
            ": \n"
        )
    if source == "runwire":
        line |= getattr(record, "facts", None) or ABOUT.get() or {}
    else:
        line |= {"at": f"{record.pathname}:{record.lineno}"} | (ABOUT.get() or {})
    if record.exc_info and record.exc_info[1]:
        line["exceptions"] = [_described(error) for error in _chain(record.exc_info[1])]
    return line


def _shown(value: object, placeholder: str, *, is_ours: bool) -> str:
    if isinstance(value, tuple):
        return ", ".join(_shown(each, "%s", is_ours=False) for each in value)
    if isinstance(value, RunFailure):
        return known(value.code)
    if isinstance(value, StoreError | ConfigError | WorkerError | NotTaken):  # about the operator's own set-up
        return str(value)
    if isinstance(value, OSError) and value.errno and value.errno in errno.errorcode:
        return f"{type(value).__name__} ({errno.errorcode[value.errno]})"
    if isinstance(value, BaseException):
        return type(value).__name__
    if isinstance(value, int | float) or (is_ours and isinstance(value, str) and not isinstance(value, Content)):
        return placeholder % value
    return "" if is_ours and isinstance(value, Content) else "…"


def _chain(error: BaseException) -> list[BaseException]:
    chain = [error]
    for each in chain:
        cause = each.__cause__ or (None if each.__suppress_context__ else each.__context__)
        more = [cause, *(each.exceptions if isinstance(each, BaseExceptionGroup) else ())]
        chain += [other for other in more if other and len(chain) < 10 and not any(other is old for old in chain)]
    return chain


def _described(error: BaseException) -> dict[str, Any]:
    frames = list(traceback.walk_tb(error.__traceback__))[-30:]
    stack = [f"{frame.f_code.co_filename}:{number} in {frame.f_code.co_name}" for frame, number in frames]
    return {"type": type(error).__name__, "stack": stack}
