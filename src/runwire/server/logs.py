"""Masking the server's own log."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from runwire.model import jsontext
from runwire.model.masking import MASKING
from runwire.policy.masks import Masks
from runwire.policy.texts import masked

# Those to which runwire's exceptions go. A host's other loggers are its own.
_LOGGERS = ("runwire", "uvicorn.error", "asyncio")


@contextmanager
def masking_logs(all_masks: Iterable[Masks]) -> Iterator[None]:
    """A line may be about any agent, so every agent's masks hold for it."""
    finders = list({id(finder): finder for masks in all_masks for finder in masks.finders()}.values())

    def hide(text: str) -> str:
        return masked(MASKING.get().text(text), finders)

    def mask(record: logging.LogRecord) -> bool:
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
