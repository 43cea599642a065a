"""Reading a file of cases."""

import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runwire.backends.settings import ConfigError
from runwire.evals.cases import Case, read_cases
from runwire.evals.expectations import Expect

GOOD = '{"id": 1, "input": "Grüß dich", "expect": {"contains": "x"}}\n{"input": "two\u2028lines"}\n'


def read(data):
    return read_cases("cases.jsonl", io.BytesIO(data.encode() if isinstance(data, str) else data), lambda case: None)


@pytest.mark.parametrize(
    "saved", [GOOD.replace("\n", "\r\n"), GOOD.replace("\n", "\r"), f"\ufeff{GOOD}", GOOD.rstrip(), f"{GOOD}\n \t\n"]
)
def test_a_file_as_people_save_it_gives_the_same_cases(saved):
    assert read(saved) == read(GOOD)
    assert [(case.id, case.input) for case in read(saved)] == [("1", "Grüß dich"), ("line 2", "two\u2028lines")]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "latin-1"])
def test_another_encoding_is_named(encoding):
    with pytest.raises(ConfigError, match="not UTF-8"):
        read(GOOD.encode(encoding, "ignore"))


def test_every_bad_line_is_reported_with_its_number():
    faults = {
        '{"input": "a"': "not one JSON object",
        '["a"]': "Expected an object",
        '{"inptu": "a"}': "The nearest is 'input'",
        '{"input": "a", "expect": {"not_contains": "b"}}': "The nearest is 'notContains'",
        '{"input": "a", "expect": {"tools": [{"name": "t", "args": {}}]}}': "The nearest is 'arguments'",
        '{"input": [{"kind": "image", "url": "a.png"}]}': "input[0].url",
        '{"input": [{"kind": "text", "text": "a"}], "expcet": {}}': "The nearest is 'expect'",
        '{"input": " "}': "the input is empty",
        '{"messages": [{"role": "assistant", "content": "a"}]}': "end with the user's",
        '{"messages": [{"role": "system", "content": "a"}], "input": "b"}': "messages[0].role",
        '{"input": "a", "id": "first"}': "line 1 has 'first' too",
        '{"input": "a", "expect": {"regex": "(?=a)"}}': "RE2",
        '{"input": "a", "expect": {"schema": {"type": "text"}}}': "not a JSON Schema",
        '{"input": "a", "expect": {"contains": ""}}': "expect.contains",
        '{"input": "a", "expect": {"contains": "b", "contains": "c"}}': "stands twice",
        '{"input": "a", "expect": {"tools": [], "toolOrder": "any"}}': "checks nothing",
        '{"input": "a", "expect": {"python": "json:nothing"}}': "cannot be imported",
        "[" * 5000: "not one JSON object",
    }
    with pytest.raises(ConfigError) as raised:
        read("\n".join(['{"id": "first", "input": "fine"}', "", *faults]))
    reported = str(raised.value).splitlines()
    for number, (line, words) in enumerate(zip(reported, faults.values(), strict=True), 3):
        assert line.startswith(f"cases.jsonl, line {number}: ")
        assert words in line


def test_a_file_with_no_case_is_refused():
    with pytest.raises(ConfigError, match="holds no case"):
        read("\n\n")


KEYS = st.sampled_from([*Case.__struct_encode_fields__, *Expect.__struct_encode_fields__, "$schema", "$ref", "name"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text("a(\\", max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=5,
)


@given(st.dictionaries(KEYS, VALUES, max_size=1), st.dictionaries(KEYS, VALUES, max_size=1))
def test_any_line_is_a_case_or_a_fault_with_its_number(case, expect):
    try:
        outcome = read(json.dumps({"input": "a", "expect": expect} | case))[0].start("t", "default").inputs[-1].role
    except ConfigError as error:
        outcome = str(error).partition(":")[0]
    assert outcome in ("user", "cases.jsonl, line 1")
