"""Settling a branch's open questions, with a client's answers or without."""

from typing import Any

from msgspec import UNSET

from runwire.model.errors import Problem
from runwire.model.events import InterruptRaised, InterruptResolved
from runwire.model.tree import Tree
from runwire.model.view import Interrupt


def asking_run(tree: Tree, answers: dict[str, Any]) -> str:
    for id in answers:
        if id not in tree.questions:
            raise Problem(404, "unknown_interrupt", f"There is no question {id!r} in this thread.")
    asked: InterruptRaised = max((tree.questions[id] for id in answers), key=lambda event: event.seq)
    return asked.run_id


def settle(questions: list[Interrupt], answers: dict[str, Any], by: str | None) -> list[InterruptResolved]:
    """The answers that are new. A repeat is dropped; a different answer to a settled question is refused."""
    resolved = []
    for question in questions:
        if question.id not in answers:
            continue
        answer = answers[question.id]
        if question.status != "open":
            if answer != (UNSET if question.status == "unanswered" else question.answer):
                raise Problem(409, "already_answered", f"The question {question.id!r} is already settled otherwise.")
        elif answer is UNSET:
            resolved.append(unanswered(question))
        elif question.kind == "approval" and not (isinstance(answer, dict) and type(answer.get("approved")) is bool):
            raise Problem(400, "invalid_answer", 'The answer to an approval is {"approved": true} or false.')
        else:
            resolved.append(
                InterruptResolved(question.id, answer, by, run_id=question.run_id, namespace=question.namespace)
            )
    return resolved


def unanswered(question: Interrupt) -> InterruptResolved:
    return InterruptResolved(question.id, unanswered=True, run_id=question.run_id, namespace=question.namespace)
