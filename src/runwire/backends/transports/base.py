"""What a transport is given, and what it does."""

from dataclasses import dataclass
from time import monotonic
from typing import Any, Protocol

from yarl import URL

from runwire.backends.settings import BackendSettings
from runwire.dialects.reader import BodyReader
from runwire.model.errors import RunFailure

_AFTER_FINISH = 5.0  # seconds to wait for usage and the terminal marker, once the backend has said why it stopped
_LONGEST_WAIT = 2.0  # which timeout applies changes as records come, so it is looked at again this often


@dataclass(frozen=True)
class Outgoing:
    """A request, with the configuration's and the caller's parts added."""

    method: str
    url: URL
    headers: dict[str, str]
    body: Any  # JSON, or None
    data: bytes | None  # the same, encoded


def timed_out(setting: str, seconds: float) -> RunFailure:
    message = f"The backend was silent for longer than its {setting} of {seconds:g} s."
    return RunFailure("upstream_timeout", message, retryable=True)


class Watch:
    """The timeouts of one connection. A transport sets `heard` whenever anything arrives, heartbeats included."""

    def __init__(self, reader: BodyReader, settings: BackendSettings, is_model: bool) -> None:
        self.heard: float | None = None
        self._reader = reader
        self._settings = settings
        self._is_model = is_model
        self._began = monotonic()
        self._gap: tuple[bytes, float] | None = None

    def check(self) -> float | RunFailure:
        """How long to wait before asking again, or why to give up."""
        now, order = monotonic(), self._reader.order
        if not order.held:
            self._gap = None
        elif self._gap is None or self._gap[0] != order.last_id:
            self._gap = order.last_id, now
        elif now - self._gap[1] >= self._settings.gap_timeout:
            return order.gap()
        setting = "first_byte_timeout" if self.heard is None else "tool_timeout" if self._in_tool() else "idle_timeout"
        limit: float = getattr(self._settings, setting)
        if self._reader.is_whole:
            limit = min(limit, _AFTER_FINISH)
        left = (self.heard or self._began) + limit - now
        soonest = min(self._settings.idle_timeout, self._settings.gap_timeout, _LONGEST_WAIT)
        return min(left, soonest) if left > 0 else timed_out(setting, limit)

    def _in_tool(self) -> bool:
        calls = self._reader.writer.open_calls.values()
        return any(call.block is None and (call.executor == "provider" or not self._is_model) for call in calls)


class Transport(Protocol):
    async def stream(self, outgoing: Outgoing, reader: BodyReader, watch: Watch) -> RunFailure | None:
        """Feed the reader until it has `ended` or the stream does, without closing it. Cancelling closes at once.

        Returns why the stream was cut, or None if it ended cleanly. Raises `RunFailure` if the request fails, or
        if the reader does.
        """
