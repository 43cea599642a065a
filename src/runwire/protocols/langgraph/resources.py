"""Runs and threads as the SDKs' `Run` and `Thread`."""

from runwire.model import events as ev
from runwire.model.tree import Tree
from runwire.protocols.common import timestamp
from runwire.protocols.langgraph import checkpoints, messages
from runwire.protocols.langgraph.messages import Json

_STATUSES = {"running": "running", "complete": "success", "failed": "error"}


def run(tree: Tree, thread_id: str, run_id: str) -> Json:
    """As in LangGraph, a run that was stopped is `interrupted`."""
    own = tree.run(run_id)
    return {
        "run_id": run_id,
        "thread_id": thread_id,
        "assistant_id": own.agent,
        "status": _STATUSES.get(own.status, "interrupted"),
        "created_at": timestamp(own.started_at),
        "updated_at": timestamp(own.finished_at or own.started_at),
        "metadata": {},
    }


def output(tree: Tree, thread_id: str, run_id: str) -> Json:
    """What a client that waits for a run is given."""
    [state] = checkpoints.states(tree, thread_id, checkpoints.of_run(tree, run_id)[-1:])
    if error := tree.run(run_id).error:
        return failure(error)
    values: Json = state["values"]
    return values | ({"__interrupt__": state["interrupts"]} if state["interrupts"] else {})


def failure(error: ev.Error) -> Json:
    return {"__error__": messages.error(error)}


def thread(id: str, metadata: Json, status: str = "idle", created_at: int = 0, updated_at: int = 0) -> Json:
    now = ev.now_ms()
    times = {"created_at": timestamp(created_at or now), "updated_at": timestamp(updated_at or now)}
    return {"thread_id": id, "metadata": metadata, "status": status, "values": None, "interrupts": {}, **times}


def contents(state: Json) -> Json:
    """The fields of a thread that come from its newest state."""
    asked = {task["id"]: task["interrupts"] for task in state["tasks"] if task["interrupts"]}
    return {"values": state["values"], "interrupts": asked}
