import pytest
from hypothesis import given
from hypothesis import strategies as st

from runwire.dialects import framing
from runwire.dialects.framing import JsonLines, ServerSentEvents
from runwire.model.errors import RunFailure

BOM = b"\xef\xbb\xbf"


def records(framer, *reads):
    found = [record for data in reads for record in framer.feed(data)] + framer.close()
    return [(name, payload) for name, payload, _ in found if payload.strip()]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (b"data: a\r\n\r\ndata: b\r\rdata: c\n\n", [(b"", b"a"), (b"", b"b"), (b"", b"c")]),
        (b"data: a\r\ndata:b\r\ndata:  c\r\n\r\n", [(b"", b"a\nb\n c")]),
        (BOM + b"event: e\ndata: a\n\n", [(b"e", b"a")]),
        (b"data: " + BOM + b"a\n\n", [(b"", BOM + b"a")]),
        (b": hi\n\nretry: 5\n\nid: 1\n\ndata:\n\ndata:  \n\nevent: ping\n\ndata: a\n\n", [(b"", b"a")]),
        ("data: a\u2028b\u2029c\x85d\x0be\n\n".encode(), [(b"", "a\u2028b\u2029c\x85d\x0be".encode())]),
        (b"data: a\n\ndata: last", [(b"", b"a"), (b"", b"last")]),
        (b"data: a\n\ndata: last\r", [(b"", b"a"), (b"", b"last")]),
        (b"error: {}\n\n", [(b"error", b"{}")]),
    ],
)
def test_sse_wherever_it_is_cut(body, expected):
    for at in range(len(body) + 1):
        assert records(ServerSentEvents(), body[:at], body[at:]) == expected


@given(st.lists(st.sampled_from([b"data:", b" ", b"x", b"\r", b"\n", b"\n\n", b"event:", b":", BOM])), st.data())
def test_any_bytes_frame_the_same_in_any_pieces(parts, data):
    body = b"".join(parts)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(body)))))
    reads = [body[a:b] for a, b in zip([0, *cuts], [*cuts, len(body)], strict=True)]
    for framer in (ServerSentEvents, JsonLines):
        assert records(framer(), *reads) == records(framer(), body)


def test_json_lines_skip_blank_ones_and_keep_the_last():
    assert records(JsonLines(), BOM + b"1\r\n\r\n \n2") == [(b"", b"1"), (b"", b"2")]


def test_a_long_line_in_small_reads():
    assert records(ServerSentEvents(), b"data: ", *[b"x" * 100] * 100_000, b"\n\n") == [(b"", b"x" * 10_000_000)]


@pytest.mark.parametrize("piece", [b"x" * 100, b"data: " + b"x" * 100 + b"\n"])
def test_a_record_over_the_cap_fails_clearly(monkeypatch, piece):
    monkeypatch.setattr(framing, "MAX_RECORD", 1000)
    with pytest.raises(RunFailure, match="one event of more than"):
        records(ServerSentEvents(), *[piece] * 20)
