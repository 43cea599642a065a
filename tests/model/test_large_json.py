"""What is read a slice at a time gives what one pass gives, wherever the slices are cut."""

import contextvars
import json
import random

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runwire.model import events as ev
from runwire.model import jsontext, sizes
from runwire.policy import finders
from runwire.policy.masker import Masker
from tests.safety.secrets import EVERY_MASK, KEYS, PERSONAL
from tests.support.logs import agent_tree

TEXT = st.text('a"\\[]{},é\n', max_size=6)
JSON = st.recursive(
    st.sampled_from([None, True, 0, -0.5, 2**70, 1e300]) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=12,
)


def items_of(value):
    return list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else None


def count(value):
    return 1 + sum(map(count, items_of(value) or ()))


def depth(value):
    return 0 if (items := items_of(value)) is None else 1 + max(map(depth, items), default=0)


def in_pieces(work):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jsontext, "_PIECE", 5)
        patch.setattr(jsontext, "_LONG", 5)
        context = contextvars.copy_context()
        context.run(sizes.in_pieces.set, True)
        return context.run(work)


@settings(max_examples=150, derandomize=True)
@given(JSON, st.integers(1, 7))
def test_values_and_levels_are_counted_exactly(value, size):
    data = jsontext.encode(value)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sizes, "_SLICE", size)
        patch.setattr(sizes, "SURELY_FEW", 0)
        for most in (count(value) - 1, count(value)):
            patch.setattr(sizes, "MAX_VALUES", most)
            assert sizes.has_too_many_values(data) == (count(value) > most)
        assert [sizes.is_deeper(data, most) for most in range(6)] == [depth(value) > most for most in range(6)]


@settings(max_examples=100, derandomize=True)
@given(JSON, st.booleans())
def test_any_value_is_decoded_as_in_one_call(value, escaped):
    data = json.dumps(value, indent=1, ensure_ascii=escaped).encode()
    assert repr(in_pieces(lambda: jsontext.parse_storable(data, jsontext.ANY))) == repr(jsontext.ANY.decode(data))


def test_so_is_every_event():
    events = agent_tree()
    assert in_pieces(lambda: [jsontext.decode(jsontext.encode(event), ev.EVENT) for event in events]) == events


def test_half_a_pair_is_mended_and_what_is_no_json_is_refused():
    assert in_pieces(lambda: jsontext.parse_storable(rb'["a", "half \ud83d"]', jsontext.ANY)) == ["a", "half \ufffd"]
    for data in (b'"plain" "text"', b'["a\tb", "c"]', b'["\xff", "bytes"]', b"[1, 2, 3,]", b"[" * 129 + b"]" * 129):
        with pytest.raises(msgspec.DecodeError):
            in_pieces(lambda: jsontext.parse_storable(data, jsontext.ANY))  # noqa: B023


def test_masks_find_the_same_in_windows(monkeypatch):
    chance, planted = random.Random(0), [*KEYS, *(value for values in PERSONAL.values() for value in values)]
    text = "".join(chance.choice(planted) + chance.choice([" ", "1", ", and ", "\n"]) for _ in range(200))
    whole = Masker(EVERY_MASK).text(text)
    assert whole.count("[masked:") > 100
    for size in (37, 500):
        monkeypatch.setattr(finders, "_WINDOW", size)
        assert Masker(EVERY_MASK).text(text) == whole
