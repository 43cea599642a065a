"""A function's notes on its turn, kept in the memo. What the log holds already, they only point to.

A note is logged with the next event. So whatever part of a run a retry inherits, it has the notes on just that part.
"""

from functools import cached_property
from typing import Any

from runwire.backends.function import errors, history, reply
from runwire.dialects.prompt import result_of
from runwire.model import jsontext
from runwire.model.parts import CUT_SHORT
from runwire.model.request import Request
from runwire.model.view import Interrupt, ToolCall
from runwire.model.writer import Writer

Json = dict[str, Any]

SUBAGENT_LANE = "@"  # begins the memo key of a backend that a subagent relays
_MARK = "#"  # begins every key of ours. Alone, it names the heading, which says what the notes are about.


class Notes:
    def __init__(self, request: Request, writer: Writer) -> None:
        self._view = view = request.history
        self._writer = writer
        heading, turn = request.memo.get(_MARK, {}), [message.id for message in history.turn(request)]
        # A run whose events were inherited is not among the branch's runs.
        is_inherited = all(run.id != heading.get("run") for run in view.runs)
        self.goes_on = heading.get("turn") == turn and (heading.get("paused") or is_inherited)
        self.is_awaited = self.goes_on and heading.get("paused")  # this run is to bring it back to where it waits
        self.since: int = heading["since"] if self.goes_on else view.seq  # where the function was first called
        self._heading = {"turn": turn, "since": self.since, "run": request.run_id}
        if self.goes_on:
            writer.remember(**{_MARK: self._heading})
        else:
            self.clear()
        if not (self.goes_on or request.lane):
            self._forget_subagents()
        self.earlier: Json = {key[1:]: note for key, note in writer.memo.items() if key[:1] == _MARK != key}

    def write(self, key: str, note: Any) -> None:
        heading = {} if _MARK in self._writer.memo else {_MARK: self._heading}
        self._writer.remember(**heading, **{_MARK + key: note})

    def pause(self) -> None:
        self._writer.remember(**{_MARK: self._heading | {"paused": True}})

    def clear(self) -> None:
        self._writer.remember(**{key: None for key in self._writer.memo if key.startswith(_MARK)})

    def of_step(self, key: str) -> Json:
        """A step's earlier note. If the step is over, it has `result`, `error` or `cancelled_after`."""
        note: Json = self.earlier.get(key, {})
        if "call" in note:
            return note | _outcome(self._calls.get(note["call"]))
        if "reply" in note:
            return note | {"result": reply.read(note["reply"], self._view)}
        if "text_of" in note:
            return note | {"result": reply.text_of(note["text_of"], self._view)}
        if note.get("subagent") in self._failed:
            return note | {"result": None}
        if "answer_to" in note:
            return note | {"result": self.questions[note["answer_to"]].answer}
        return note

    @cached_property
    def questions(self) -> dict[str, Interrupt]:
        return {question.id: question for question in self._view.interrupts}

    @cached_property
    def decisions(self) -> dict[str | None, Interrupt]:
        """By the id of the call that each is about."""
        return {question.tool_call_id: question for question in self._view.interrupts if question.kind == "approval"}

    def _forget_subagents(self) -> None:
        """None of an earlier turn's will start again."""
        lane = self._writer.fork()
        for memo_key in [key for key in lane.ledger.memos if key.startswith(f"{SUBAGENT_LANE}/")]:
            lane.memo_key = memo_key
            lane.remember(**dict.fromkeys(lane.memo))

    @cached_property
    def _failed(self) -> set[str]:
        return {old.namespace[-1].partition(":")[2] for old in self._view.subagents if old.status == "failed"}

    @cached_property
    def _calls(self) -> dict[str, ToolCall]:
        return {call.id: call for call in self._view.tool_calls}


def _outcome(call: ToolCall | None) -> Json:
    """Nothing for a call that never ran or that raised: those are made again."""
    if call and call.status == "success":
        return {"result": call.result}
    if call and (call.status == "denied" or (call.status == "failure" and call.result == CUT_SHORT)):
        return {"error": errors.describe(errors.ToolError(jsontext.as_text(result_of(call))))}
    return {}
