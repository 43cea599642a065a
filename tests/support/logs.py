"""Logs written event by event, for what no backend here produces."""

from runwire.model import events as ev
from runwire.model import grammar

RESEARCH, DEEP, WRITE = ("research:1",), ("research:1", "deep:2"), ("write:3",)


def numbered(*runs, thread="t"):
    """Each run is its id and its events."""
    events = []
    for run_id, run in runs:
        for event in run:
            event.seq, event.time, event.thread_id, event.run_id = len(events) + 1, 1000 + len(events), thread, run_id
            events.append(event)
    return events


def message(id, role, text, namespace=(), **ending):
    return [
        ev.MessageStarted(id, role, namespace=namespace),
        ev.BlockStarted(f"{id}.text", id, "text", namespace=namespace),
        ev.BlockDelta(f"{id}.text", text, namespace=namespace),
        ev.BlockFinished(f"{id}.text", namespace=namespace),
        ev.MessageFinished(id, **{"status": "complete"} | ending, namespace=namespace),
    ]


def turn(n, parent=None):
    said = [*message(f"u{n}", "user", f"question {n}"), *message(f"a{n}", "assistant", f"answer {n}")]
    return f"r{n}", [ev.RunStarted("default", parent_run_id=parent), *said, ev.RunFinished("complete", "stop")]


def patch(op, path, value, namespace=()):
    return ev.StatePatched(patch=[{"op": op, "path": path, "value": value}], namespace=namespace)


def agent_tree(thread="t"):
    """A log with every type of stored event."""
    first = [
        ev.RunStarted("default", "main", private={"instructions": "hidden"}),
        *message("u", "user", "plan a trip"),
        *message("dead", "assistant", "half a", status="failed", discarded=True),
        ev.RunRetrying(2, "spare", "upstream_truncated"),
        ev.StepStarted("plan"),
        patch("add", "/todo", ["trains"]),
        ev.SubagentStarted("research", namespace=RESEARCH),
        ev.SubagentStarted("write", namespace=WRITE),
        *message("r", "assistant", "found trains", RESEARCH),
        ev.SubagentStarted("deep", namespace=DEEP),
        *message("d", "assistant", "night trains too", DEEP),
        ev.SubagentFinished("complete", namespace=DEEP),
        patch("add", "/pages", 3, RESEARCH),
        ev.ToolStarted("c", "book", namespace=RESEARCH),
        ev.ToolDelta("c", '{"seat":1}', namespace=RESEARCH),
        ev.ToolReady("c", {"seat": 1}, namespace=RESEARCH),
        ev.InterruptRaised("i", "approval", "c", namespace=RESEARCH),
        *message("w", "assistant", "a draft", WRITE),
        ev.Custom(10, "bar", channel="custom:progress"),
        ev.Custom(90, "bar", channel="custom:progress"),
        ev.Custom("hello", channel="custom:note"),
        patch("add", "/todo/-", "hotels"),
        ev.SubagentFinished("interrupted", namespace=RESEARCH),
        ev.SubagentFinished("complete", namespace=WRITE),
        ev.StepFinished("plan"),
        ev.RunFinished("interrupted", "interrupt"),
        ev.InterruptResolved("i", {"approved": True}, namespace=RESEARCH),
    ]
    second = [
        ev.RunStarted("default", "main", "r1"),
        ev.SubagentStarted("research", namespace=RESEARCH),
        ev.ToolRunning("c", 0.5, namespace=RESEARCH),
        ev.ToolFinished("c", "success", "booked", namespace=RESEARCH),
        ev.SubagentFinished("complete", namespace=RESEARCH),
        *message("a", "assistant", "all booked"),
        ev.RunFinished("complete", "stop", ev.Usage(5, 7)),
        ev.FeedbackGiven(message_id="a", score=1),
        ev.ThreadUpdated("A trip", {"project": "travel"}),
    ]
    events = numbered(("r1", first), ("r2", second), thread=thread)
    grammar.check(events)
    return events
