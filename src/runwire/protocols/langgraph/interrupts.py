"""What a run waits for, as LangGraph's interrupts; and the values that resume them, as answers and results."""

from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
from msgspec import Struct

from runwire.model.errors import Problem
from runwire.model.events import Namespace
from runwire.model.ids import Ids
from runwire.model.request import Input, ToolResult
from runwire.model.view import Interrupt, ToolCall, View
from runwire.protocols.langgraph.messages import Json, arguments


class EditedAction(Struct):
    args: dict[str, Any]
    name: str | None = None


class Decision(Struct):
    type: Literal["approve", "edit", "reject", "respond"]
    message: str | None = None
    edited_action: EditedAction | None = None
    camel_edited_action: EditedAction | None = msgspec.field(default=None, name="editedAction")


class Decisions(Struct):
    decisions: list[Decision]


@dataclass
class Replies:
    answers: dict[str, Any] = field(default_factory=dict)
    results: list[Input] = field(default_factory=list)


@dataclass
class Wait:
    """One interrupt. This kind is a form: any value resumes it."""

    id: str
    namespace: Namespace
    value: Any
    schema: Json | None = None

    def shown(self) -> Json:
        return {"id": self.id, "value": self.value} | ({"response_schema": self.schema} if self.schema else {})

    def take(self, reply: Any, replies: Replies) -> None:
        replies.answers[self.id] = reply


class ClientCall(Wait):
    def take(self, reply: Any, replies: Replies) -> None:
        """The hooks wrap a result in its call's id, and report an exception as `{error}`."""
        result = reply[self.id] if isinstance(reply, dict) and reply.keys() == {self.id} else reply
        failed = isinstance(result, dict) and result.keys() == {"error"}
        part = ToolResult(self.id, result["error"], "failure") if failed else ToolResult(self.id, result)
        replies.results.append(Input("tool", [part]))


class Review(Wait):
    """One agent's approvals, together, as `HumanInTheLoopMiddleware` asks for them."""

    def __init__(self, questions: list[Interrupt], calls: dict[str, ToolCall]) -> None:
        self._questions = questions
        self._actions = [_action(question, calls.get(question.tool_call_id or "")) for question in questions]
        configs = [
            {"action_name": action["name"], "allowed_decisions": _allowed(question)}
            for question, action in zip(questions, self._actions, strict=True)
        ]
        value = {"action_requests": self._actions, "review_configs": configs}
        super().__init__(questions[0].id, questions[0].namespace, value, None if questions[1:] else questions[0].schema)

    def take(self, reply: Any, replies: Replies) -> None:
        if len(self._questions) == 1 and isinstance(reply, dict) and "approved" in reply:
            super().take(reply, replies)  # the native form, which can also fill in a schema's other fields
            return
        try:
            decisions = msgspec.convert(reply, Decisions).decisions
        except msgspec.ValidationError as error:
            raise self._unfit(f'it takes {{"decisions": [{{"type": "approve"}}]}} or the like: {error}') from None
        if len(decisions) != len(self._questions):
            raise self._unfit(f"it takes one decision for each of its {len(self._questions)} actions")
        for question, action, decision in zip(self._questions, self._actions, decisions, strict=True):
            replies.answers[question.id] = self._answer(question, action["name"], decision)

    def _answer(self, question: Interrupt, tool: str, decision: Decision) -> Any:
        if decision.type not in _allowed(question):
            raise self._unfit(f"{tool} allows only {', '.join(_allowed(question))}")
        if decision.type == "respond":
            return decision.message or ""
        if decision.type == "reject":
            return {"approved": False} | ({"reason": decision.message} if decision.message else {})
        if decision.type == "approve":
            return {"approved": True}
        edited = decision.edited_action or decision.camel_edited_action
        if edited is None or edited.name not in (None, tool):
            raise self._unfit(f"an edit needs an edited_action, and cannot name another tool than {tool}")
        return {"approved": True, "arguments": edited.args}

    def _unfit(self, why: str) -> Problem:
        return Problem(400, "invalid_answer", f"The answer to {self.id!r} does not fit: {why}.")


def waits(view: View) -> list[Wait]:
    """A client's call is offered only once its run has ended and asks nothing: until then it may yet be refused."""
    status = view.runs[-1].status if view.runs else None
    if status == "complete":
        return [_client_call(call) for call in view.tool_calls if call.pending and call.executor == "client"]
    asked = [question for question in view.interrupts if question.status == "open" and status == "interrupted"]
    reviews: dict[Namespace, list[Interrupt]] = {}
    for question in filter(_is_review, asked):
        reviews.setdefault(question.namespace, []).append(question)
    calls = {call.id: call for call in view.tool_calls}
    forms = [_form(question) for question in asked if not _is_review(question)]
    return [*(Review(questions, calls) for questions in reviews.values()), *forms]


def by_id(resume: Any, waiting: list[Wait], known_ids: Ids) -> Json:
    """`resume` is a table by interrupt id, or else the reply to the only interrupt."""
    if isinstance(resume, dict) and resume and all(key in known_ids for key in resume):
        return resume
    if len(waiting) > 1:
        raise Problem(
            400, "invalid_answer", "Several interrupts are open. Resume with a table of replies by their ids."
        )
    if not waiting:
        raise Problem(409, "nothing_to_resume", "No interrupt is open. It may have been answered elsewhere.")
    return {waiting[0].id: resume}


def replies_to(waiting: list[Wait], given: Json) -> Replies:
    replies, open_waits = Replies(), {wait.id: wait for wait in waiting}
    for id, reply in given.items():
        if id not in open_waits:
            raise Problem(
                409, "nothing_to_resume", f"No interrupt {id!r} is open. It may have been answered elsewhere."
            )
        open_waits[id].take(reply, replies)
    if replies.results and len(replies.results) < len(waiting):
        raise Problem(400, "invalid_answer", "Several calls wait for results. Send all of them in one resume.")
    return replies


def _client_call(call: ToolCall) -> Wait:
    value = {"type": "tool", "toolCall": {"id": call.id, "name": call.name, "args": arguments(call)}}
    return ClientCall(call.id, call.namespace, value)


def _form(question: Interrupt) -> Wait:
    """What a graph gave to `interrupt` comes out as it went in."""
    message, data = question.message, question.data
    value: Any = {name: v for name, v in {"message": message, "schema": question.schema, "data": data}.items() if v}
    if data is None and not question.schema:
        value = message
    elif data is not None and (message is None or message in _table(question).values()):
        value = data
    return Wait(question.id, question.namespace, value, question.schema)


def _is_review(question: Interrupt) -> bool:
    return question.kind == "approval" or _table(question).get("decisions") == ["respond"]


def _action(question: Interrupt, call: ToolCall | None) -> Json:
    data = _table(question)
    named = {"name": data.get("name", "confirm"), "args": data.get("arguments", {})}
    action = {"name": call.name, "args": arguments(call)} if call else named
    return action | ({"description": question.message} if question.message else {})


def _allowed(question: Interrupt) -> list[str]:
    if question.kind != "approval":
        return ["respond"]
    possible = ["approve", "edit", "reject"] if question.editable else ["approve", "reject"]
    listed = _table(question).get("decisions")
    return [decision for decision in possible if not isinstance(listed, list) or decision in listed]


def _table(question: Interrupt) -> Json:
    return question.data if isinstance(question.data, dict) else {}
