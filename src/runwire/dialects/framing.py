"""Cutting a response body into records, wherever the reads happen to end."""

from collections.abc import Callable
from typing import Protocol

from runwire.model import sizes
from runwire.model.errors import RunFailure

MAX_RECORD = 64 << 20
_MAX_STRAY = 64 << 10
_BOM = b"\xef\xbb\xbf"

Record = tuple[bytes, bytes, bytes]  # the event's name, its payload and its id; any of them may be empty


class Framer(Protocol):
    stray: bytes  # the start of whatever was not a record: often an error sent as plain JSON

    def feed(self, data: bytes) -> list[Record]: ...

    def close(self) -> list[Record]:
        """The last record, if it lacked its terminator. It may be torn."""


def too_large() -> RunFailure:
    return RunFailure("upstream_too_large", f"The backend sent one event of more than {MAX_RECORD >> 20} MiB.")


def check_size(size: int) -> None:
    if size > MAX_RECORD and sizes.is_limited():
        raise too_large()


def check_payload(payload: bytes) -> None:
    check_size(len(payload))
    if sizes.has_too_many_values(payload):
        message = f"The backend sent one event of more than {sizes.MAX_VALUES:,} JSON values."
        raise RunFailure("upstream_too_large", message)


class _Lines:
    """Ends lines at CR, LF or CRLF and nowhere else, in linear time."""

    def __init__(self) -> None:
        self.stray = b""
        self._torn = bytearray()
        self._after_cr = False
        self._at_start = True

    def _split(self, data: bytes) -> list[bytes]:
        if self._after_cr and data:
            self._after_cr, data = False, data.removeprefix(b"\n")
        if not data:
            return []
        lines = data.splitlines()
        last = data[-1]
        self._after_cr = last == 13
        rest = None if last == 10 or last == 13 else lines.pop()
        if self._torn and lines:
            lines[0] = b"".join((self._torn, lines[0]))
            self._torn.clear()
        if rest:
            self._torn += rest
            check_size(len(self._torn))
        if self._at_start and lines:
            self._at_start, lines[0] = False, lines[0].removeprefix(_BOM)
        return lines

    def _keep_stray(self, line: bytes) -> None:
        if len(self.stray) < _MAX_STRAY:
            self.stray += line[:_MAX_STRAY] + b"\n"


class JsonLines(_Lines):
    def feed(self, data: bytes) -> list[Record]:
        return [(b"", line, b"") for line in self._split(data) if line.strip()]

    def close(self) -> list[Record]:
        return self.feed(b"\r")


class ServerSentEvents(_Lines):
    def __init__(self) -> None:
        super().__init__()
        self._name = self._id = b""
        self._data: bytes | bytearray | None = None

    def feed(self, data: bytes) -> list[Record]:
        records: list[Record] = []
        name, payload, id = self._name, self._data, self._id
        for line in self._split(data):
            if not line or line.isspace():
                if type(payload) is bytes:
                    records.append((name, payload, id))
                elif payload is not None or id or name:  # an id alone still has its place in the count
                    records.append((name, bytes(payload or b""), id))
                name = id = b""
                payload = None
            elif payload is None and line[:6] == b"data: ":
                payload = line[6:]
            else:
                field, _, value = line.partition(b":")
                value = value.removeprefix(b" ")
                if field == b"event":
                    name = value.strip()
                elif field == b"data":
                    payload = _add_line(payload, value)
                elif field == b"id":
                    id = value.strip()
                elif field == b"error":  # llama.cpp's own field
                    name, payload = field, _add_line(payload, value)
                elif field not in (b"", b"retry"):
                    self._keep_stray(line)
        self._name, self._data, self._id = name, payload, id
        return records

    def close(self) -> list[Record]:
        return self.feed(b"\r\r")


class WholeBody:
    """For a backend that answers all at once."""

    def __init__(self) -> None:
        self.stray = b""
        self._body = bytearray()

    def feed(self, data: bytes) -> list[Record]:
        self._body += data
        check_size(len(self._body))
        return []

    def close(self) -> list[Record]:
        body, self._body = bytes(self._body).removeprefix(_BOM).strip(), bytearray()
        return [(b"", body, b"")] if body else []


def framer_for(recording: bytes, usual: Callable[[], Framer], fixed: bool) -> Callable[[], Framer]:
    """An agent's dialect goes over any transport, so its recording may be in any framing."""
    start = recording[: 1 << 20].removeprefix(_BOM).lstrip()
    if fixed:
        return usual
    if not start.startswith(b"{"):
        return ServerSentEvents if start.startswith((b"data:", b"event:", b"id:", b":", b"retry:")) else usual
    return JsonLines if start.splitlines()[0].rstrip().endswith(b"}") else WholeBody


def _add_line(payload: bytes | bytearray | None, line: bytes) -> bytes | bytearray:
    if payload is None:
        return line
    check_size(len(payload) + len(line))
    joined = payload if isinstance(payload, bytearray) else bytearray(payload)
    joined += b"\n" + line
    return joined
