"""The relay takes whole HTTP chunks past aiohttp's parser. Whatever the bytes, the body must come out the same."""

import asyncio
from types import SimpleNamespace

import aiohttp
from aiohttp.client_proto import ResponseHandler
from hypothesis import given, settings
from hypothesis import strategies as st

from runwire.backends.transports.chunks import Response, _FirstRead
from runwire.backends.transports.relay import Relay


class Socket(asyncio.Transport):
    def __init__(self, protocol):
        self.protocol = protocol

    def get_protocol(self):
        return self.protocol

    def set_protocol(self, protocol):
        self.protocol = protocol

    def resume_reading(self):
        pass

    def close(self):
        pass


async def opened(first=b""):
    """aiohttp's protocol after the head of a chunked response and what came with it, and that response."""
    handler = ResponseHandler(asyncio.get_running_loop())
    handler.transport = socket = Socket(handler)
    handler.set_response_params()
    _FirstRead(socket).data_received(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + first)
    head, content = await handler.read()
    return handler, SimpleNamespace(content=content, headers=head.headers, connection=SimpleNamespace(transport=socket))


async def relayed(reads):
    """The body, or None if it did not end properly."""
    (handler, response), got = await opened(reads[0]), []
    socket, writer = response.connection.transport, SimpleNamespace(outbox=SimpleNamespace(size=0))
    reader = SimpleNamespace(feed=got.append, writer=writer, decoder=SimpleNamespace(ended=False))
    socket.set_protocol(relay := Relay(response, reader, SimpleNamespace()))
    relay._take()
    for data in reads[1:]:
        socket.protocol.data_received(data)
    return b"".join(got) if response.content.at_eof() and socket.protocol is handler else None


LOOK_ALIKES = st.lists(
    st.sampled_from([b"x", b"\n", b"\r", b"\r\n", b"\n\n", b"1\r\nx\r\n", b"0\r\n\r\n"]), min_size=1, max_size=6
)


@settings(max_examples=1500)
@given(st.lists(st.tuples(LOOK_ALIKES.map(b"".join), st.sampled_from([b"", b"", b";a=b"])), max_size=8), st.data())
def test_any_chunks_in_any_reads_give_the_same_body(chunks, data):
    wire = b"".join(b"%x%b\r\n%b\r\n" % (len(chunk), extension, chunk) for chunk, extension in chunks) + b"0\r\n\r\n"
    cuts = sorted(data.draw(st.sets(st.integers(0, len(wire) - 1), max_size=6)))
    reads = [wire[start:end] for start, end in zip([0, *cuts], [*cuts, len(wire)], strict=True)]
    assert asyncio.run(relayed(reads)) == b"".join(chunk for chunk, _ in chunks)


async def test_a_head_that_came_before_the_request_was_sent_leaves_nothing_in_the_way(monkeypatch):
    handler = ResponseHandler(asyncio.get_running_loop())
    handler.transport = socket = Socket(handler)
    handler.set_response_params()
    handler.data_received(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n")
    monkeypatch.setattr(aiohttp.ClientResponse, "start", lambda *_: handler.read())
    await Response.__new__(Response).start(SimpleNamespace(transport=socket, protocol=handler))
    assert socket.protocol is handler
