"""What a transport is given, and what it does."""

import asyncio
import json
import re
from collections.abc import Coroutine
from dataclasses import dataclass
from time import monotonic
from typing import Any, Protocol

from yarl import URL

from runwire.backends.settings import BackendSettings
from runwire.dialects.framing import Record, ServerSentEvents
from runwire.dialects.reader import BodyReader
from runwire.model import jsontext
from runwire.model.errors import RunFailure

_AFTER_FINISH = 5.0  # seconds to wait for usage and the terminal marker, once the backend has said why it stopped
_LONGEST_WAIT = 5.0  # which timeout applies changes as records come, so it is looked at again this often
_SSE_FIELDS = (b"event:", b"data:", b"id:", b":")
_SAYS_SOMETHING = re.compile(rb"(event|data): ?\S")


@dataclass(frozen=True)
class Outgoing:
    """A request, with the configuration's and the caller's parts added."""

    method: str
    url: URL
    headers: dict[str, str]
    body: Any
    data: bytes | None  # the same, encoded


def unsent(failure: RunFailure) -> RunFailure:
    failure.unsent = True
    return failure


def timed_out(setting: str, seconds: float) -> RunFailure:
    message = f"The backend was silent for longer than its {setting} of {seconds:g} s."
    return RunFailure("upstream_timeout", message, retryable=True)


def message_of(value: Any) -> bytes:
    """A message that came as a value within JSON: an object, a string that holds it, or null for none."""
    try:
        return b"" if value is None else value.encode() if isinstance(value, str) else jsontext.encode(value)
    except UnicodeError:  # half a surrogate pair goes back to being an escape, to be joined with the next record's
        return (value if isinstance(value, str) else json.dumps(value)).encode(errors="backslashreplace")


def records_in(message: bytes, reader: BodyReader) -> list[Record]:
    """A message is one record. One that needs a name or an id is written as it would be in SSE."""
    if message.startswith(_SSE_FIELDS) and (not reader.decoder.takes_text or _is_whole_event(message)):
        return ServerSentEvents().feed(message + b"\r\r")
    return [(b"", message, b"")] if message else []


def _is_whole_event(message: bytes) -> bool:
    """Where a token may be any text, one line is never enough to be taken for SSE."""
    lines = message.splitlines()
    only_fields = all(line.startswith((*_SSE_FIELDS, b"retry:")) for line in lines if line)
    return len(lines) > 1 and only_fields and any(map(_SAYS_SOMETHING.match, lines))


class Watch:
    """The timeouts of one connection. A transport sets `heard` whenever anything arrives, heartbeats included."""

    def __init__(self, reader: BodyReader, settings: BackendSettings, is_model: bool) -> None:
        self.heard: float | None = None
        self.first_timeout = "first_byte_timeout"
        self._reader = reader
        self._settings = settings
        self._is_model = is_model
        self._began = monotonic()
        self._gap: tuple[bytes, float] | None = None
        self._holds = 0

    def lasted(self, cut: RunFailure | None) -> float:
        """The seconds for which the connection was alive."""
        stalled = cut and cut.code == "upstream_timeout"
        return ((self.heard or self._began) if stalled else monotonic()) - self._began

    @property
    def agent_is_done(self) -> bool:
        """A model's usage may still follow its finish reason, but an agent that has finished has nothing to add."""
        return not self._is_model and self._reader.is_whole

    async def hold(self) -> None:
        """Wait until the run's output is on disk. That time is not the backend's, so no timeout runs."""
        self._holds += 1
        try:
            await self._reader.writer.outbox.drain()
        finally:
            self._holds -= 1
            self.heard, self._gap = monotonic(), None

    async def over(self, reading: Coroutine[Any, Any, RunFailure | None]) -> RunFailure | None:
        """Run a transport's reading until it ends or a timeout does, with no timer for each message."""
        task = asyncio.create_task(reading)
        try:
            while not task.done():
                if isinstance(verdict := self.check(), RunFailure):
                    return verdict
                await asyncio.wait([task], timeout=verdict)
            return task.result()
        finally:
            if task.cancel():
                await asyncio.wait([task])
            if not task.cancelled():
                task.exception()  # if the run was stopped just as it failed, nobody else will look

    def check(self) -> float | RunFailure:
        """How long to wait before asking again, or why to give up."""
        now, order = monotonic(), self._reader.order
        soonest = min(self._settings.idle_timeout, self._settings.gap_timeout, _LONGEST_WAIT)
        if self._holds:
            return soonest
        if not order.held:
            self._gap = None
        elif self._gap is None or self._gap[0] != order.last_id:
            self._gap = order.last_id, now
        elif now - self._gap[1] >= self._settings.gap_timeout:
            return order.gap()
        begun = self.heard is not None or self._reader.has_records
        setting = self.first_timeout if not begun else "tool_timeout" if self._in_tool() else "idle_timeout"
        limit: float = getattr(self._settings, setting)
        if self._reader.is_whole:
            limit = min(limit, _AFTER_FINISH)
        left = (self.heard or self._began) + limit - now
        return min(left, soonest) if left > 0 else timed_out(setting, limit)

    def _in_tool(self) -> bool:
        calls = self._reader.writer.open_calls.values()
        return any(call.executor == "provider" or (call.block is None and not self._is_model) for call in calls)


class Transport(Protocol):
    async def stream(self, outgoing: Outgoing, reader: BodyReader, watch: Watch) -> RunFailure | None:
        """Feed the reader until it has `ended` or the stream does, without closing it. Cancelling closes at once.

        Returns why the stream was cut, or None if it ended cleanly. Raises `RunFailure` if the request fails, or
        if the reader does.
        """
