"""Settling a branch's open questions, with a client's answers or without."""

from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from runwire.model import jsontext
from runwire.model.errors import Problem
from runwire.model.events import InterruptResolved, now_ms
from runwire.model.request import Request, fault_in
from runwire.model.tree import Tree
from runwire.model.view import EDITS, Interrupt, View

_OF_AN_APPROVAL = ("reason", *EDITS)


def asking_run(tree: Tree, answers: dict[str, Any]) -> str:
    for id in answers:
        tree.require(id)
        if id not in tree.questions:
            raise Problem(404, "unknown_interrupt", f"There is no question {id!r} in this thread.")
    return max((tree.questions[id] for id in answers), key=lambda event: event.seq).run_id


def settle(history: View, answers: dict[str, Any], by: str | None, asker: Request) -> list[InterruptResolved]:
    """The answers that are new, and the questions whose time is up.

    A repeat is dropped; a different answer to a settled question is refused.
    """
    resolved = []
    for question in history.interrupts:
        answer, is_late = answers.get(question.id, UNSET), is_overdue(question)
        if answer is not UNSET and (question.expired or is_late):
            raise Problem(410, "interrupt_expired", f"The question {question.id!r} has expired. Send a new message.")
        if is_late or (question.status == "open" and question.id in answers and answer is UNSET):
            resolved.append(unanswered(question))
        elif question.id not in answers:
            continue
        elif question.status == "open":
            _check(replace(question, answer=answer), history, asker)
            place: dict[str, Any] = {"run_id": question.run_id, "namespace": question.namespace}
            resolved.append(InterruptResolved(question.id, _masked(answer, question, asker), by, **place))
        elif not _repeats(_masked(answer, question, asker), question):
            raise Problem(409, "already_answered", f"The question {question.id!r} is already settled otherwise.")
    return resolved


def is_overdue(question: Interrupt) -> bool:
    return question.status == "open" and question.expires_at is not None and question.expires_at <= now_ms()


def unanswered(question: Interrupt) -> InterruptResolved:
    place: dict[str, Any] = {"run_id": question.run_id, "namespace": question.namespace}
    return InterruptResolved(question.id, unanswered=True, expired=is_overdue(question), **place)


def _masked(answer: Any, question: Interrupt, asker: Request) -> Any:
    """A call's edited arguments are never masked: they are refused if a mask that holds for its tool would apply."""
    edited = replace(question, answer=answer).edited if question.kind == "approval" else None
    if edited is None:
        return asker.masking.value(answer)
    key = next(key for key in EDITS if key in answer)
    return asker.masking.value(answer | {key: None}) | {key: edited}


def _repeats(answer: Any, question: Interrupt) -> bool:
    if answer is UNSET or question.status == "unanswered":
        return answer is UNSET and question.status == "unanswered"
    return jsontext.same(answer, question.answer)


def _check(answered: Interrupt, history: View, asker: Request) -> None:
    if fault := _fault(answered, history, asker):
        raise Problem(400, "invalid_answer", f"The answer to {answered.id!r} does not fit: {fault}.")


def _fault(answered: Interrupt, history: View, asker: Request) -> str | None:
    answer, schema = answered.answer, answered.schema
    if answered.kind != "approval":
        return fault_in(answer, schema)
    if not (isinstance(answer, dict) and type(answer.get("approved")) is bool):
        return 'an approval takes {"approved": true} or false'
    if answer.get("reason") != answered.reason:
        return "its reason must be text"
    if answered.edited is not None:
        call = next((call for call in history.tool_calls if call.id == answered.tool_call_id), None)
        if not (answered.editable or (call and jsontext.same(answered.edited, call.arguments))):
            return "this approval does not take other arguments"
        if not isinstance(answered.edited, dict):
            return "its arguments must be an object"
        if call and (fault := asker.fault_in(call.name, answered.edited)):
            return f"in its arguments, {fault}"
        if asker.masking.objection(call.name if call else "", answered.edited):
            return "its arguments hold something that is masked"
    named = (schema or {}).get("properties")
    own = [key for key in _OF_AN_APPROVAL if not (isinstance(named, dict) and key in named)]
    return fault_in({key: value for key, value in answer.items() if key not in own}, schema)
