import pytest

from runwire.model import events as ev
from runwire.model.grammar import Grammar, GrammarError, check
from tests.support.logs import RESEARCH, agent_tree, message, numbered, patch, turn


def done():
    return ev.RunFinished("complete")


@pytest.mark.parametrize(
    ("events", "rule"),
    [
        ([ev.BlockDelta("b", "x")], "block is not open"),
        ([ev.BlockStarted("b", "m", "text")], "message is not open"),
        ([ev.MessageStarted("m", "assistant", "ghost")], "parent never started"),
        ([*message("m", "user", "x"), ev.MessageStarted("m", "user")], "id is in use"),
        ([*message("m", "user", "x")[:3], ev.MessageFinished("m", "complete")], "block is still open"),
        ([ev.MessageStarted("m", "assistant"), done()], "message is still open"),
        ([ev.ToolStarted("c", "f"), done()], "call is still open"),
        ([ev.ToolStarted("c", "f"), ev.ToolStarted("c", "f")], "call id is in use"),
        ([ev.ToolStarted("c", "f"), ev.ToolReady("c", {}), ev.ToolDelta("c", "x")], "arguments are not open"),
        ([ev.ToolStarted("c", "f"), ev.ToolRunning("c")], "not ready"),
        ([ev.ToolStarted("c", "f"), ev.ToolFinished("c", "failure"), ev.ToolFinished("c", "success")], "is finished"),
        ([ev.ToolFinished("c", "success")], "never started"),
        ([ev.StepStarted("s"), done()], "step is still open"),
        ([ev.SubagentStarted("research", namespace=RESEARCH), done()], "subagent is still open"),
        (message("m", "assistant", "x", RESEARCH), "agent is not open"),
        ([ev.InterruptResolved("i")], "question is not open"),
        ([patch("replace", "/missing", 1)], "patch does not apply"),
        ([ev.StatePatched(patch=[{"op": "add"}])], "patch does not apply"),
        ([ev.StateSnapshot(state={})], "stored as patches"),
        ([ev.Custom(1, channel="messages")], "custom:NAME"),
        ([ev.Custom(1, transient=True, channel="custom:x")], "not stored"),
        ([ev.StepStarted("s", private={"memo": 5})], "object of objects"),
        ([ev.RunFinished("failed")], "error only if it failed"),
        ([done(), done()], "not active"),
        ([ev.RunStarted()], "still active"),
        ([], "never finishes"),
    ],
)
def test_each_breach_is_named(events, rule):
    with pytest.raises(GrammarError, match=rule):
        check(numbered(("r", [ev.RunStarted(), *events])))


def test_a_gap_in_seq_is_a_breach():
    events = numbered(turn(1))
    with pytest.raises(GrammarError, match="no gap"):
        check(events[:3] + events[4:])


def test_a_log_cut_anywhere_can_be_ended():
    for length in range(1, len(agent_tree())):
        grammar = Grammar()
        for event in agent_tree()[:length]:
            grammar.accept(event)
        if run := grammar.active:
            for event in grammar.ending(ev.Error("cut", "Cut.")):
                event.seq, event.thread_id, event.run_id = grammar.seq + 1, "t", run
                grammar.accept(event)
        assert grammar.active is None
