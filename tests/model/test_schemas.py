import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from runwire.model.schemas import fault

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 3) | st.text("ab", max_size=2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab", max_size=2), inner, max_size=3),
    max_leaves=6,
)
PATTERNS = st.sampled_from(["^a", "b$", "^[ab]{2}$"])
SCHEMAS = st.recursive(
    st.fixed_dictionaries({}, optional={"type": st.sampled_from(["object", "string"]), "pattern": PATTERNS}),
    lambda inner: st.fixed_dictionaries(
        {},
        optional={
            "properties": st.dictionaries(st.just("a"), inner),
            "patternProperties": st.dictionaries(PATTERNS, inner),
            "additionalProperties": st.booleans() | inner,
            "items": inner,
            "uniqueItems": st.booleans(),
            "anyOf": st.lists(inner, min_size=1, max_size=2),
        },
    ),
    max_leaves=4,
)


@given(st.lists(VALUES, min_size=10, max_size=10), SCHEMAS)
def test_it_agrees_with_the_plain_library(values, schema):
    for value in values:
        assert (fault(value, schema) is None) == Draft202012Validator(schema).is_valid(value)


def test_an_older_draft_is_read_by_its_own_rules():
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "items": [{"type": "string"}]}
    assert fault([1], schema) == "at $[0], 1 is not of type 'string'"


@pytest.mark.parametrize("schema", [{"type": "STRING"}, {"$ref": "#"}, {"required": 1}, {"pattern": "^(?=b)"}])
def test_a_schema_that_cannot_be_applied_is_not_the_values_fault(schema):
    assert fault({"a": 1}, schema) is fault("a", schema) is None


async def test_a_reference_is_never_fetched(upstream):
    assert fault(1, {"$ref": upstream.url}) is None
    assert upstream.connections == 0


def test_costly_schemas_end():
    evil, text, draft = "^(a+)+$", "a" * 100 + "b", "https://json-schema.org/draft/2020-12/schema"
    assert "does not match" in fault([text], {"items": {"$schema": draft, "pattern": evil}})
    by_name = {"patternProperties": {evil: {}}, "additionalProperties": False, "unevaluatedProperties": False}
    assert "not allowed" in fault({text: 1}, by_name)
    doubling = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)} | {"d40": {}}
    assert "too much work" in fault(1, {"$defs": doubling, "$ref": "#/$defs/d0"})
    assert fault([{"n": n} for n in range(30_000)], {"uniqueItems": True, "items": {"required": ["n"]}}) is None


def test_a_long_value_is_not_quoted_whole():
    assert len(said := fault("x" * 10_000, {"type": "integer"})) < 400
    assert said.endswith("is not of type 'integer'")
