"""Bedrock's binary frames, and its decoder. Checksums are made here, or no change would get past them."""

from collections.abc import Iterator

from fuzz.decoding import check_response, responses, tests_of
from fuzz.inputs import choose, labelled
from runwire.dialects import registry
from runwire.dialects.bedrock_converse.frames import EventStream

DIALECT = registry.load("bedrock-converse")
frame = tests_of(DIALECT.name).frame


def _from_events(body: bytes) -> bytes:
    """Each line is an event's name, a space and its payload."""
    lines = (line.partition(b" ") for line in body.splitlines())
    return b"".join(frame({}, payload, _headers(name)) for name, _, payload in lines)


def _from_headers(body: bytes) -> bytes:
    """Each line is a frame's headers as they are sent, two spaces and its payload."""
    lines = (line.partition(b"  ") for line in body.split(b"\n\n"))
    return b"".join(frame({}, payload, headers) for headers, _, payload in lines)


def _headers(name: bytes) -> bytes:
    kind, _, name = name.rpartition(b":")
    fields = {b":message-type": kind or b"event", b":%b-type" % (kind[:100] or b"event"): name}
    return b"".join(b"%c%b\7%b%b" % (len(k), k, len(v).to_bytes(2), v) for k, v in fields.items())


def check(data: bytes) -> None:
    framed, body = choose(data, {"events": _from_events, "headers": _from_headers, "raw": bytes})
    check_response(DIALECT, {}, framed(body))


def forms_of(body: bytes) -> Iterator[bytes]:
    records = EventStream().feed(body)
    yield labelled("raw", body)
    yield labelled("events", b"".join(b"%b %b\n" % (name, payload) for name, payload, _ in records))
    yield labelled("headers", b"".join(b"%b  %b\n\n" % (_headers(name), payload) for name, payload, _ in records[:4]))


def seeds() -> Iterator[bytes]:
    yield labelled("raw", b'{"message": "Too many requests"}')
    yield from (form for body in responses(DIALECT.name) for form in forms_of(body))
