"""AWS's binary event stream. A frame is its size, its headers' size, a CRC32 of those, headers, payload and a CRC32.

botocore can read these too, but at several times the cost of all else that a token needs.
"""

import re
import struct
from zlib import crc32

from runwire.dialects.framing import Record, check_size
from runwire.model import jsontext

# Faults are records too, so that whatever came before them in the same read still counts.
EXCEPTION = b"exception:"  # followed by its type
CORRUPT = b"corrupt:"

_PRELUDE = struct.Struct(">III")
_PRELUDE_SIZE, _CHECKSUM_SIZE = 12, 4
_STRING, _BYTES = 7, 6
_VALUE_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # of the other types of header
_MAX_STRAY = 64 << 10
_PLAIN_ERROR = re.compile(rb'\s*\{\s*"(message|Message|__type)"\s*:\s*"')


class EventStream:
    def __init__(self) -> None:
        self.stray = b""
        self._torn = bytearray()
        self._needed = _PRELUDE_SIZE
        self._framed = False  # whether the body has shown itself to be an event stream
        self._headers = self._name = b""  # of the latest event, since the next one mostly has the same

    def feed(self, data: bytes) -> list[Record]:
        if self.stray:
            self.stray += data[: _MAX_STRAY - len(self.stray)]
            return []
        if self._torn:
            check_size(self._needed)
            self._torn += data
            if len(self._torn) < self._needed:
                return []
            data = bytes(self._torn)
            self._torn.clear()
        records: list[Record] = []
        at, self._needed = 0, _PRELUDE_SIZE
        while len(data) - at >= _PRELUDE_SIZE:
            size, headers_size, checksum = _PRELUDE.unpack_from(data, at)
            if crc32(data[at : at + 8]) != checksum or size < _PRELUDE_SIZE + headers_size + _CHECKSUM_SIZE:
                if self._framed:
                    return [*records, (CORRUPT, b"a frame's prelude is wrong", b"")]
                self.stray = data[:_MAX_STRAY]
                return []
            self._framed = True
            if at + size > len(data):
                self._needed = size
                break
            start, end = at + _PRELUDE_SIZE + headers_size, at + size - _CHECKSUM_SIZE
            if crc32(data[at:end]) != int.from_bytes(data[end : at + size]):
                return [*records, (CORRUPT, b"a frame's checksum is wrong", b"")]
            headers, payload = data[at + _PRELUDE_SIZE : start], data[start:end] or b"{}"
            records.append((self._name, payload, b"") if headers == self._headers else self._record(headers, payload))
            at += size
        if at < len(data):
            self._torn += data[at:]
        return records

    def close(self) -> list[Record]:
        if not self._framed:
            self.stray = self.stray or bytes(self._torn)
        # AWS's errors as plain JSON lack the word "error" by which others' are known.
        return [(EXCEPTION, self.stray, b"")] if _PLAIN_ERROR.match(self.stray) else self.feed(b"")

    def _record(self, headers: bytes, payload: bytes) -> Record:
        try:
            fields = _parse_headers(headers)
        except LookupError:
            return CORRUPT, b"a frame's headers cannot be read", b""
        kind = fields.get(b":message-type")
        if kind == b"exception":
            return EXCEPTION + fields.get(b":exception-type", b""), payload, b""
        if kind == b"error":
            message = fields.get(b":error-message", b"").decode(errors="replace")
            return EXCEPTION + fields.get(b":error-code", b""), jsontext.encode({"message": message}), b""
        self._headers, self._name = headers, fields.get(b":event-type", b"")
        return self._name, payload, b""


def _parse_headers(data: bytes) -> dict[bytes, bytes]:
    fields = {}
    at = 0
    while at < len(data):
        name_end = at + 1 + data[at]
        name, kind, at = data[at + 1 : name_end], data[name_end], name_end + 1
        if kind in (_STRING, _BYTES):
            size, at = data[at] << 8 | data[at + 1], at + 2
        else:
            size = _VALUE_SIZES[kind]
        fields[name] = data[at : at + size]
        at += size
    return fields
