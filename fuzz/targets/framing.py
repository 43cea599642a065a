"""SSE and NDJSON, the framers of LangGraph and A2A, the mending of order, and the unwrapping of HTTP chunks."""

import asyncio
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from fuzz.decoding import tests_of
from fuzz.inputs import choose, labelled, reads
from runwire.dialects.a2a.framer import EventsOrJson
from runwire.dialects.framing import Framer, JsonLines, Record, ServerSentEvents, WholeBody, framer_for
from runwire.dialects.langgraph.framer import StampedEvents, replay_from
from runwire.dialects.order import Order
from runwire.model.errors import RunFailure
from tests.backends.test_relay import opened, relayed

BOM = b"\xef\xbb\xbf"
LOOP = asyncio.new_event_loop()


def _records(new: Callable[[], Framer], body: bytes) -> list[Record]:
    whole, cut = new(), new()
    records = whole.feed(body) + whole.close()
    assert [record for data in reads(body) for record in cut.feed(data)] + cut.close() == records
    assert cut.stray == whole.stray
    return records


def _lines(body: bytes) -> None:
    lines = [line for line in re.split(rb"\r\n|\r|\n", body.removeprefix(BOM)) if line.strip()]
    assert [payload for _, payload, _ in _records(JsonLines, body)] == lines


def _any_framing(body: bytes) -> None:
    _records(framer_for(body, WholeBody, fixed=False), body)


def _stamped(body: bytes) -> None:
    for _, _, id in _records(StampedEvents, body):
        replay_from(id.decode(errors="replace"))


def _ordered(body: bytes) -> None:
    """An event that is named `again` stands for a new connection."""
    order, passed = Order(), []
    with suppress(RunFailure):
        for record in _records(ServerSentEvents, body):
            if record[0] == b"again":
                order.reconnected()
            else:
                passed += order.accept(record)
    numbers = [int(id) for _, _, id in passed if id.isdigit() and len(id) < 10]
    assert not order.knows_its_place or numbers == sorted(set(numbers))


def _chunks(wire: bytes) -> None:
    """What aiohttp reads as a whole body by itself must come out the same through the relay."""

    async def compare() -> None:
        handler, response = await opened()
        for data in reads(wire):
            handler.data_received(data)
        body = await relayed([b"", *reads(wire)])
        if response.content.is_eof() and not response.content.exception():
            assert body == response.content.read_nowait()

    LOOP.run_until_complete(compare())


def _chunked(body: bytes) -> bytes:
    return b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in body.split(b"|") if part) + b"0\r\n\r\n"


PARSERS: dict[str, Callable[[bytes], object]] = {
    "sse": partial(_records, ServerSentEvents),
    "ndjson": _lines,
    "any": _any_framing,
    "a2a": partial(_records, EventsOrJson),
    "langgraph": _stamped,
    "order": _ordered,
    "wire": _chunks,
    "chunks": lambda body: _chunks(_chunked(body)),
}


def check(data: bytes) -> None:
    parser, body = choose(data, PARSERS)
    parser(body)


def seeds() -> Iterator[bytes]:
    stamped = b"".join(b"event: e\r\ndata: %d\r\nid: %d-0\r\n\r\n" % (n, n // 2) for n in range(8))
    counted = b"".join(b"id: %d\ndata: x\n\n" % n for n in (1, 3, 2, 2)) + b"event: again\n\nid: 3\n\ndata: y\n\n"
    odd = BOM + b': hi\rretry: 5\r\nevent:a\ndata\ndata:  b\n \nerror: {"error": 1}\n\nstray\nid: 7\n\n'
    tricky = b"data: a\n\n|\r\n|1\r\nx\r\n|b\n|\n\r\n0\r\n\r\n|c"
    bodies = [stamped, counted, odd, tricky, _chunked(tricky), b"2;a=b\r\nx\n\r\n1\r\ny\r\n0\r\nT: 1\r\n\r\n"]
    bodies += [BOM + b' {"a":\n1}', b'{"a": 1}\n{"b": 2}', tests_of("a2a").RICH[:600]]
    return (labelled(name, body) for name in PARSERS for body in bodies)
