"""Folding, mending and checking A2UI messages."""

from contextlib import suppress
from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runwire.model.a2ui.basic import IDS
from runwire.model.errors import RunFailure
from runwire.model.surfaces import Surfaces
from tests.support.conversation import Conversation
from tests.support.streams import ndjson

BASIC, COPILOTKIT = IDS
CHARTS = {
    "catalogId": "charts",
    "components": {
        "Chart": {
            "allOf": [
                {"$ref": "common_types.json#/$defs/ComponentCommon"},
                {"$ref": "#/$defs/Titled"},
                {"properties": {"points": {"type": "array", "items": {"type": "number"}}}, "required": ["points"]},
            ]
        }
    },
    "$defs": {
        "Titled": {
            "$ref": "#/$defs/Titled",
            "properties": {
                "title": {"$ref": "common_types.json#/$defs/DynamicString"},
                "legend": {"$ref": "elsewhere.json#/$defs/Legend"},
            },
        }
    },
}


def message(kind, surface="s", **fields):
    return {"version": "v0.9", kind: {"surfaceId": surface, **fields}}


def create(catalog=BASIC, **fields):
    return message("createSurface", catalogId=catalog, **fields)


def components(*items):
    return message("updateComponents", components=list(items))


def put(path, *value):
    return message("updateDataModel", path=path, **({"value": value[0]} if value else {}))


def component(name, id="root", /, **properties):
    return {"id": id, "component": name, **properties}


def old(kind, **fields):
    return {kind: {"surfaceId": "s", **fields}}


def old_components(**by_id):
    return old("surfaceUpdate", components=[{"id": id, "component": value} for id, value in by_id.items()])


def entries(values):
    return [
        {"key": key, "valueMap": entries(value)} if isinstance(value, dict) else {"key": key, "valueString": value}
        for key, value in values.items()
    ]


def old_data(values, path="/"):
    return old("dataModelUpdate", path=path, contents=entries(values))


def accepted(*messages, catalogs=()):
    """The surface, and the kinds that were logged, after checking that a reader folds the same and changes nothing."""
    writing, reading, log = Surfaces(None, catalogs), Surfaces(), []
    for each in messages:
        log += deepcopy(writing.accept(each))
    logged = deepcopy(log)
    for each in log:
        reading.apply(each)
    assert (reading.by_id, log) == (writing.by_id, logged)
    return writing.by_id.get("s"), [next(key for key in each if key != "version") for each in log]


def refusal(*messages, catalogs=()):
    with pytest.raises(RunFailure) as caught:
        accepted(*messages, catalogs=catalogs)
    assert caught.value.code == "invalid_surface"
    return caught.value.message


HELLO = component("Text", text="Hello")
PEOPLE = [
    old_components(
        name={"Text": {"text": {"path": "/name"}}},
        row={"Card": {"child": "name"}},
        main={"List": {"children": {"template": {"componentId": "row", "dataBinding": "/people"}}}},
    ),
    old_data({"people": {"ann": {"name": "Ann"}, "bob": {"name": "Bob"}}}),
    old("beginRendering", root="main", styles={"font": "Serif"}),
]


def test_components_are_replaced_by_id_and_keep_their_type():
    surface, _ = accepted(create(), components(HELLO), components({"id": "root", "text": "Bye"}))
    assert surface.components == {"root": component("Text", text="Bye")}


@pytest.mark.parametrize(
    ("update", "data"),
    [
        (put("/", {"z": 1}), {"z": 1}),
        (put("/"), {}),
        (put("/a"), {"list": [1, 2]}),
        (put("/a", None), {"a": None, "list": [1, 2]}),
        (put("/list/0"), {"a": {"b": 1}, "list": [None, 2]}),
        (put("/list/3", 4), {"a": {"b": 1}, "list": [1, 2, None, 4]}),
        (put("a/c~1d/0/e", 5), {"a": {"b": 1, "c/d": [{"e": 5}]}, "list": [1, 2]}),
    ],
)
def test_data_changes_as_it_does_in_the_renderer(update, data):
    assert accepted(create(), put("/", {"a": {"b": 1}, "list": [1, 2]}), update)[0].data == data


@pytest.mark.parametrize("path", ["/a/b", "/list/x", "/list/-", "/list/99999999", "/__proto__/x", "/new/99999999"])
def test_a_path_that_leads_nowhere_is_refused(path):
    assert path in refusal(create(), put("/", {"a": 1, "list": []}), put(path, 1))


def test_what_is_plain_is_mended():
    surface, kinds = accepted(message("deleteSurface"), components(HELLO), create(), create(), components())
    assert (list(surface.components), kinds) == (["root"], ["createSurface", "updateComponents"])


def test_new_settings_make_the_surface_again_with_its_contents():
    surface, kinds = accepted(components(component("Chart", points=[])), put("/a", 1), create("charts"))
    assert (surface.catalog_id, list(surface.components), surface.data) == ("charts", ["root"], {"a": 1})
    assert kinds[3:] == ["deleteSurface", "createSurface", "updateComponents", "updateDataModel"]


@pytest.mark.parametrize("catalog", IDS)
@pytest.mark.parametrize(
    ("bad", "named"),
    [
        (HELLO | {"colour": "red"}, "'colour'"),
        (HELLO | {"variant": "h9"}, "'variant'"),
        (component("Text"), "'text'"),
        (component("Text", text=5), "'text'"),
        (component("Tabs", tabs=[{"title": "A"}]), "'tabs[0].child'"),
        (component("Button", child="c", action={"name": "go"}), "'action'"),
        (component("Script"), "'Script'"),
    ],
)
def test_a_refusal_names_the_component_and_the_property(catalog, bad, named):
    said = refusal(create(catalog), components(bad))
    assert "'root'" in said
    assert named in said


@pytest.mark.parametrize(
    "bad",
    [[], {}, create() | put("/"), {"createSurface": {}}, create() | {"version": "v1.0"}, components({"id": "a"})],
)
def test_a_message_of_the_wrong_form_is_refused(bad):
    assert refusal(bad)


def test_a_refused_message_changes_nothing():
    surfaces = Surfaces()
    with pytest.raises(RunFailure):
        surfaces.accept(components(HELLO, component("Text", "bad")))
    assert surfaces.by_id == {}


def test_an_agents_own_catalog():
    chart = component("Chart", points=[1.5], title={"path": "/t"}, legend=[0], accessibility={"label": "Sales"})
    assert accepted(create("charts"), components(chart), catalogs=[CHARTS])[0].components == {"root": chart}
    for bad, named in [({"points": ["x"]}, "points[0]"), ({"title": 1}, "title"), ({"size": 1}, "size")]:
        assert named in refusal(create("charts"), components(chart | bad), catalogs=[CHARTS])
    assert "not in the catalog" in refusal(create("charts"), components(HELLO), catalogs=[CHARTS])
    assert "a2ui_catalogs" in refusal(create("maps"), catalogs=[CHARTS])
    assert "cannot be read" in refusal(create("charts"), components(chart), catalogs=[CHARTS | {"components": 1}])


def test_a_document_with_a_basic_id_extends_the_basic_catalog_and_names_it():
    catalogs = [CHARTS | {"catalogId": COPILOTKIT}]
    surface, _ = accepted(create(BASIC), components(HELLO, component("Chart", "c", points=[])), catalogs=catalogs)
    assert surface.catalog_id == COPILOTKIT


def test_the_history_is_not_changed():
    earlier, _ = accepted(put("/a/b", 1))
    Surfaces({"s": earlier}).accept(put("/a/b", 2))
    assert earlier.data == {"a": {"b": 1}}


def test_a_reader_skips_what_it_cannot_place():
    surfaces = Surfaces()
    for each in [put("/a", 1), None, create(), put("/a", 1), put("/a/b", 2)]:
        surfaces.apply(each)
    assert surfaces.by_id["s"].data == {"a": 1}


@pytest.mark.parametrize(
    ("sent", "shown"),
    [
        (
            {"Text": {"text": {"literalString": ""}, "usageHint": "huge", "colour": "red"}},
            component("Text", text=""),
        ),
        (
            {
                "Button": {
                    "child": "c",
                    "primary": True,
                    "action": {"name": "go", "context": [{"key": "n", "value": {"literalNumber": 0}}]},
                }
            },
            component("Button", child="c", variant="primary", action={"event": {"name": "go", "context": {"n": 0}}}),
        ),
        (
            {"MultipleChoice": {"selections": {"path": "a.b[0]"}, "options": [], "maxAllowedSelections": 1}},
            component("ChoicePicker", value={"path": "a/b/0"}, options=[], variant="mutuallyExclusive"),
        ),
        ({"Slider": {"value": {"literalNumber": 3}}}, component("Slider", value=3, max=100)),
        ({"Icon": {"name": {"literalString": "calendar_today"}}}, component("Icon", name="calendarToday")),
        ({"Map": {"place": {"literalString": "Oslo"}}}, component("Map", place="Oslo")),
    ],
)
def test_old_components_are_converted(sent, shown):
    assert accepted(old_components(root=sent))[0].components == {"root": shown}


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_an_old_template_gets_a_list_and_relative_paths(order):
    surface, _ = accepted(*(PEOPLE[n] for n in order))
    assert (surface.theme, surface.data) == ({"font": "Serif"}, {"people": [{"name": "Ann"}, {"name": "Bob"}]})
    assert surface.components["root"] == component("Column", children=["main"])
    assert surface.components["name"]["text"] == {"path": "name"}


def test_an_old_component_named_root_makes_way_for_the_real_root():
    sent = old_components(root={"Divider": {}}, page={"Card": {"child": "root"}})
    for messages in ([sent, old("beginRendering", root="page")], [old("beginRendering", root="page"), sent]):
        shown = accepted(*messages)[0].components
        assert shown["root"]["children"] == ["page"]
        assert shown[shown["page"]["child"]]["component"] == "Divider"


def test_a_later_run_goes_on_with_an_old_surface():
    thread = Conversation().say("who?").reply("a2ui", ndjson(*PEOPLE))
    later = [
        old_data({".": "Bo"}, "/people/bob/name"),
        old_data({"name": "Cy"}, "/people/cy"),
        old_components(name={"Text": {"text": {"path": "/name"}, "usageHint": "h1"}}),
    ]
    surface = thread.say("and?").reply("a2ui", ndjson(*later)).view.surfaces["s"]
    assert surface.data == {"people": [{"name": "Ann"}, {"name": "Bo"}, {"name": "Cy"}]}
    assert surface.components["name"] == component("Text", "name", text={"path": "name"}, variant="h1")


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


JUNK = [
    None,
    True,
    1,
    "",
    "root",
    "main",
    "/people/0",
    [],
    [{}],
    {},
    {"path": 1},
    {"template": {"componentId": "main"}},
]


@settings(max_examples=300)
@given(st.data())
def test_damaged_messages_are_taken_or_refused(data):
    messages = deepcopy(data.draw(st.sampled_from([PEOPLE * 2, [create(), components(HELLO), put("/a/0", {"b": 1})]])))
    holder, key = data.draw(st.sampled_from(list(places(messages))))
    holder[key] = deepcopy(data.draw(st.sampled_from(JUNK)))
    with suppress(RunFailure):
        accepted(*messages)
