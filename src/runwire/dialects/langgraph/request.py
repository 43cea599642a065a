"""Starting, rejoining and stopping a run on a LangGraph server."""

from functools import partial
from typing import Any
from urllib.parse import quote

import msgspec

from runwire.dialects.base import HttpRequest, Target, Wire
from runwire.dialects.langgraph import turn
from runwire.dialects.langgraph.framer import replay_from
from runwire.dialects.langgraph.wire import Stored
from runwire.model import jsontext
from runwire.model.request import Request

_MODES = ["messages-tuple", "tasks", "checkpoints", "values", "updates", "custom"]
_OURS = "runwire_run_id"
_LOOKS = 5  # the request that makes the run may still be on its way


class _Listed(Wire):
    run_id: str
    metadata: dict[str, Any]


_HISTORY = msgspec.json.Decoder(list[Stored])
_LISTED = msgspec.json.Decoder(list[_Listed])


def start(request: Request, target: Target) -> HttpRequest:
    planning = turn.next_turn(request, target.options)

    def go_on(history: bytes | None) -> HttpRequest:
        try:
            wanted = next(planning) if history is None else planning.send(jsontext.parse(history, _HISTORY))
        except StopIteration as planned:
            return _run(planned.value, request, target)
        at = {"checkpoint_ns": wanted.namespace} | ({"checkpoint_id": wanted.checkpoint} if wanted.checkpoint else {})
        path = f"{_thread(turn.thread_of(request))}/history"
        return HttpRequest(path, {"checkpoint": at, "limit": wanted.limit}, then=go_on, takes_fields=False)

    return go_on(None)


def _run(planned: turn.Turn, request: Request, target: Target) -> HttpRequest:
    body = {
        "assistant_id": target.model,
        "config": {"configurable": turn.configurable(request)},
        "metadata": {_OURS: request.run_id},
        "stream_mode": _MODES,
        "stream_subgraphs": True,
        "stream_resumable": True,
        "on_disconnect": "continue",
        "if_not_exists": "create",
        "multitask_strategy": "interrupt",  # any run that is still going there has ended here
    }
    body |= {"command": planned.command} if planned.command else {"input": planned.input}
    body |= {"checkpoint": {"checkpoint_map": planned.inner}} if planned.inner else {}
    body |= {"checkpoint_id": planned.checkpoint} if planned.checkpoint else {}
    # The thread is made apart from the run, so that a stop can always list its runs.
    made = HttpRequest("/threads", {"thread_id": planned.thread, "if_exists": "do_nothing"}, takes_fields=False)
    is_new = planned.thread != request.memo.get("thread")
    return HttpRequest(f"{_runs(planned.thread)}/stream", body, before=[made] if is_new else [])


def rejoin(request: Request, _: Target, last_id: str | None) -> HttpRequest | None:
    if not (at := request.memo.get("checkpoint")):
        return None
    path = f"{_runs(at['thread'], at['run'])}/stream"
    return HttpRequest(path, headers={"Last-Event-ID": replay_from(last_id)}, method="GET")


def cancel(request: Request, _: Target) -> HttpRequest:
    if at := request.memo.get("checkpoint"):
        return _stop(at["thread"], at["run"])
    return _look_up(turn.thread_of(request), request.run_id, _LOOKS)


def _look_up(thread: str, ours: str, looks: int) -> HttpRequest:
    """A run that is still in the server's queue has not told its id."""
    return HttpRequest(f"{_runs(thread)}?limit=10", method="GET", then=partial(_found, thread, ours, looks - 1))


def _found(thread: str, ours: str, looks: int, body: bytes) -> HttpRequest | None:
    for run in jsontext.parse(body, _LISTED):
        if run.metadata.get(_OURS) == ours:
            return _stop(thread, run.run_id)
    return _look_up(thread, ours, looks) if looks else None


def _stop(thread: str, run: str) -> HttpRequest:
    return HttpRequest(f"{_runs(thread, run)}/cancel")


def _thread(thread: str) -> str:
    return f"/threads/{quote(thread, safe='')}"


def _runs(thread: str, run: str | None = None) -> str:
    return f"{_thread(thread)}/runs" + (f"/{quote(run, safe='')}" if run else "")
