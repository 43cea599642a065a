import pytest
from hypothesis import given
from hypothesis import strategies as st

from runwire.dialects import registry
from runwire.dialects.order import WINDOW, Order, number_in
from runwire.dialects.reader import BodyReader
from runwire.model.errors import RunFailure
from runwire.model.events import BlockDelta
from runwire.model.outbox import Outbox
from runwire.model.writer import Writer
from tests.support.peers import plain, with_ids


def passed(order, words):
    """Each word is ID=PAYLOAD, and "|" is a new connection."""
    out = b""
    for word in words.encode().split():
        id, _, payload = word.partition(b"=")
        if word == b"|":
            order.reconnected()
        else:
            out += b"".join(record[1] for record in order.accept((b"", payload, id)))
    return out.decode()


@given(st.permutations(range(30)), st.lists(st.tuples(st.integers(0, 30), st.integers(0, 29))))
def test_any_order_with_any_repeats_is_mended(numbers, repeats):
    for at, number in repeats:
        numbers.insert(at, number)
    order = Order(first=0)
    assert passed(order, " ".join(f"{n}={n}," for n in numbers)) == "".join(f"{n}," for n in range(30))
    assert not order.held


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("7=a 8=a 9=a", "aaa"),
        ("x=a y=b x=a z=c y=b", "abc"),
        ("1700000000001=a 1700000000420=b", "ab"),  # times
        ("1=a 3=c =d 2=b", "abcd"),  # a record with no id stays behind the one that it followed
        ("1=a 1=b 1=b 2=c", "abbc"),  # one id for several records
        ("m=1 m=1 m=1 m=0 m=0", "11100"),
        ("x=a x=a y=b y=b", "ab"),
        ("x=a y=b x=c y=d", "abcd"),
        ("1=a 2=b | 1=A 2=B 3=c", "abc"),  # a replay with new timestamps
        ("x=a y=b | y=B z=c", "abc"),
        ("1=a =b =b | =b =b =b 2=c", "abbbc"),  # only some records have ids
        ("1=a =b 2=c =d | 1=a =b 2=c =d =e", "abcde"),
        ("1=a =b | 2=c =b", "abcb"),
        ("=a =b | =a =b =c", "abc"),
        ("1=a =b | 2=b 3=b", "abb"),  # cut between a record's data and its id
        ("1=a 3=c | 2=b 3=c", "abc"),
    ],
)
def test_ids(words, expected):
    assert passed(Order(), words) == expected


def test_the_other_numberings():
    assert passed(Order("opaque"), "10=a 30=b 10=a 20=c") == "abc"
    assert passed(Order("none"), "1=a 1=a 5=b") == "aab"


def test_shared_ids_give_no_place_to_resume_from():
    passed(order := Order(), "1=a 1=b")
    assert not order.knows_its_place


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        ("2=b 1=a", "first_number"),
        ("1=a 2=b 1=c", '"none"'),
        ("x=a x=a y=b y=c", '"none"'),
        ("1=a " + " ".join(f"{n}=x" for n in range(3, WINDOW + 4)), "Event 2 "),
        ("1=a 3=c" + " =x" * WINDOW, '"opaque"'),
    ],
    ids=[
        "an earlier start",
        "a count that starts again",
        "ids that prove to be shared too late",
        "a full window",
        "a window full of unnamed records",
    ],
)
def test_what_cannot_be_mended_fails(words, hint):
    with pytest.raises(RunFailure, match=hint):
        passed(Order(), words)


def test_the_window_is_bounded_in_bytes():
    order, payload = Order(first=1), b"x" * (33 << 20)
    order.accept((b"", payload, b"2"))
    with pytest.raises(RunFailure):
        order.accept((b"", payload, b"3"))


def test_a_number_in_the_payload():
    payloads = [b'{"a":{"n":0}}', b'{"a":{"n":"x"}}', b'{"a":{"n":null}}', b'{"a":1}', b"[]", b"[DONE]", b"\xff", b""]
    assert [number_in("a.n")(payload) for payload in payloads] == [b"0", b"x", *[b""] * 6]


@pytest.mark.parametrize("cleanly", [True, False])
def test_a_stream_that_ends_at_any_byte_is_resumed_exactly(cleanly):
    records = plain("a", "a", "b")
    body = with_ids(records)
    for at in range(len(body)):
        writer = Writer.for_run(Outbox("t", "r"))
        reader = BodyReader(registry.load("ag-ui"), writer)
        reader.order.engaged = True
        reader.feed(body[:at])
        if cleanly:
            reader.body_ended(cleanly=True)
        if not reader.is_whole:
            reader.reconnected()
            reader.feed(with_ids(records, *range(int(reader.order.last_id or 0) + 1, len(records) + 1)))
        reader.close()
        assert [event.delta for event in writer.outbox.take() if type(event) is BlockDelta] == ["aab"], at
