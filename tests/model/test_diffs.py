from base64 import b64encode

import jsonpatch
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runwire.model import jsontext
from runwire.model.diffs import diff, masked_diff
from runwire.policy.masker import Masker
from runwire.policy.masks import DEFAULT, Masks
from runwire.policy.regexes import Regex

SECRET = "ghp_" + "a1B2" * 9
TEXTS = st.sampled_from(["", "a", "0", "-1", "a/b~", "path", SECRET, f"/{SECRET}/~1"])
VALUES = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 1.0]) | TEXTS,
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=12,
)
PAIRS = st.tuples(VALUES, VALUES) | st.lists(VALUES, min_size=1, max_size=3).flatmap(
    lambda some: st.tuples(*[st.lists(st.sampled_from(some), max_size=8)] * 2)
)
ROWS = [{"id": n, "done": False} for n in range(2000)]


def applied(old, patch):
    return jsonpatch.apply_patch({"": old}, [step | {"path": f"/{step['path']}"} for step in patch])[""]


@given(PAIRS)
def test_a_patch_leads_to_the_new_value_as_it_is_masked(pair):
    masker = Masker(DEFAULT)
    old, new = masker.value(jsontext.copy(pair[0])), jsontext.copy(pair[1])
    assert jsontext.same(applied(old, diff(old, new)), new)
    patch, state = masked_diff(old, new, masker)
    assert jsontext.same(state, masker.value(pair[1]))
    assert jsontext.same(applied(old, patch), state)
    assert SECRET not in jsontext.dumps(patch)
    assert masked_diff(state, jsontext.copy(pair[1]), masker)[0] == []


@pytest.mark.parametrize(
    ("new", "ops"),
    [
        ([{"id": -1}, *ROWS], ["add"]),
        ([*ROWS[1:], {"id": -1}], ["remove", "add"]),
        ([ROWS[-1], *ROWS[:-1]], ["add", "remove"]),
        ([*ROWS[:9], {"id": 9, "done": 0}, *ROWS[10:]], ["replace"]),
        (ROWS[::-1], ["replace"]),
    ],
)
def test_a_patch_of_a_long_list_is_short(new, ops):
    patch = diff(ROWS, new)
    assert [step["op"] for step in patch] == ops
    assert jsontext.same(applied(ROWS, patch), new)


def test_a_secret_is_masked_wherever_it_stands_in_long_lists():
    def lists(text):
        return [[text if (row, at) in ((0, 0), (31, 32), (69, 39)) else "a" for at in range(40)] for row in range(70)]

    assert masked_diff({}, lists(SECRET), Masker(DEFAULT))[1] == lists("[masked:secret]")


@pytest.mark.parametrize(
    "value",
    [
        jsontext.dumps({"file": f"data:text/plain;base64,{b64encode(SECRET.encode()).decode()}"}),
        jsontext.dumps({"path": "/rooms/B~112"}),
        jsontext.dumps({"staff": "E1234"}),
        {"path": "/staff/E1234/name"},
    ],
)
def test_what_is_masked_does_not_depend_on_a_secret_beside_it(value):
    masker = Masker(Masks(own=[("room", Regex(r"B/\d\d")), ("staff", Regex(r"^E\d{4}$"))]))
    hidden = masker.value([SECRET, value])[1]
    assert hidden != value
    assert masker.value([SECRET, *"a" * 40, value])[-1] == hidden
    assert masked_diff(["a"], ["a", value], masker)[1] == ["a", hidden]
