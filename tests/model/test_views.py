from typing import get_args

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runwire.model import events as ev
from runwire.model.errors import Problem
from runwire.model.reducer import fold
from runwire.model.selector import EVERYTHING, Selector
from runwire.model.tree import Tree
from tests.support.logs import DEEP, RESEARCH, WRITE, agent_tree, message, numbered, turn


def texts(view):
    return [message.blocks[0].text for message in view.messages]


def test_every_event_is_one_flat_object_with_the_envelope():
    events = agent_tree()
    assert {type(event) for event in events} == set(get_args(ev.AnyEvent)) - {ev.StateSnapshot}
    for event in events:
        data = msgspec.json.encode(event)
        assert {"seq", "time", "threadId", "runId", "channel", "namespace", "type"} <= msgspec.json.decode(data).keys()
        assert ev.EVENT.decode(data) == event


def test_the_view_of_an_agent_tree():
    view = Tree(agent_tree()).view(EVERYTHING)
    assert texts(view) == ["plan a trip", "found trains", "night trains too", "a draft", "all booked"]
    assert view.state == {"todo": ["trains", "hotels"]}
    assert [(s.namespace, s.status, s.state) for s in view.subagents] == [
        (RESEARCH, "complete", {"pages": 3}),
        (WRITE, "complete", None),
        (DEEP, "complete", None),
    ]
    assert [(c.name, c.arguments, c.status, c.result) for c in view.tool_calls] == [
        ("book", {"seat": 1}, "success", "booked")
    ]
    assert [(i.status, i.answer) for i in view.interrupts] == [("resolved", {"approved": True})]
    assert [(item.name, item.data) for item in view.custom] == [("progress", 90), ("note", "hello")]
    assert [(run.backend, run.status) for run in view.runs] == [("spare", "interrupted"), ("main", "complete")]
    assert view.messages[-1].feedback.score == 1


def test_folding_does_not_change_the_events():
    events = agent_tree()
    fold(events)
    assert events == agent_tree()


@pytest.mark.parametrize(
    ("namespaces", "depth", "places"),
    [
        (None, 0, {()}),
        (None, 1, {(), RESEARCH, WRITE}),
        ("research", None, {RESEARCH, DEEP}),
        ("research:1", 0, {RESEARCH}),
        ("research/deep,write", None, {DEEP, WRITE}),
        ("research:2", None, set()),
        ("deep", None, set()),
        ("res", None, set()),
    ],
)
def test_namespaces(namespaces, depth, places):
    selected = Selector.parse(None, namespaces, depth).select(agent_tree())
    assert {event.namespace for event in selected if not isinstance(event, ev.RunEvent)} == places
    assert sum(isinstance(event, ev.RunEvent) for event in selected) == 5


def test_values_are_derived_only_for_a_reader_that_names_them():
    assert "values" not in {event.channel for event in EVERYTHING.select(agent_tree())}
    selected = Selector.parse("values", None, 0).select(agent_tree())
    states = [event.state for event in selected if event.channel == "values"]
    assert states == [{"todo": ["trains"]}, {"todo": ["trains", "hotels"]}]


def test_an_unknown_channel_is_refused():
    with pytest.raises(Problem, match="No channel 'mesages'"):
        Selector.parse("mesages")


@given(
    st.sets(
        st.sampled_from(["lifecycle", "messages", "tools", "updates", "values", "custom:*", "custom:note"]), min_size=1
    ),
    st.sampled_from([None, "research", "write", "research/deep"]),
    st.sampled_from([None, 0, 1]),
)
def test_the_view_under_any_selector_is_that_part_of_the_whole(channels, namespaces, depth):
    selector = Selector.parse(",".join(channels), namespaces, depth)
    whole, part = fold(EVERYTHING.select(agent_tree())), fold(selector.select(agent_tree()))

    def kept(items, channel):
        return [item for item in items if selector.matches(ev.Event(channel=channel, namespace=item.namespace))]

    whole.messages[-1].feedback = None
    assert part.messages == kept(whole.messages, "messages")
    assert part.tool_calls == kept(whole.tool_calls, "tools")
    assert part.interrupts == kept(whole.interrupts, "lifecycle")
    assert part.custom == [item for item in whole.custom if kept([item], f"custom:{item.name}")]
    assert part.runs == whole.runs
    assert part.state == (whole.state if channels & {"updates", "values"} and not namespaces else {})
    assert msgspec.structs.replace(Tree(agent_tree()).view(selector), seq=part.seq) == part


def test_a_retry_inherits_the_input_and_is_a_sibling():
    again = [ev.RunStarted(parent_run_id="r1", retry_of="r2"), *message("b", "assistant", "better")]
    third = [ev.RunStarted(parent_run_id="r1", retry_of="again"), *message("c", "assistant", "best")]
    done = [ev.RunFinished("complete"), ev.RunFinished("complete")]
    tree = Tree(numbered(turn(1), turn(2, "r1"), ("again", [*again, done[0]]), ("third", [*third, done[1]])))
    assert texts(tree.view(EVERYTHING)) == ["question 1", "answer 1", "question 2", "best"]
    assert texts(tree.view(EVERYTHING, "r2")) == ["question 1", "answer 1", "question 2", "answer 2"]
    assert [run.id for run in tree.view(EVERYTHING, "again").runs] == ["r1", "again"]


@given(st.integers(1, 15))
def test_pages_add_up_to_the_view(limit):
    view = Tree(numbered(turn(1), *(turn(n, f"r{n - 1}") for n in range(2, 7)))).view(EVERYTHING)
    pages = [view.page(limit)]
    while pages[0].before:
        pages.insert(0, view.page(limit, pages[0].before))
    assert [message for page in pages for message in page.messages] == view.messages
    assert all(0 < len(page.messages) <= limit for page in pages)
    assert all({m.run_id for m in page.messages} <= {run.id for run in page.runs} for page in pages)
