"""Standing in for the client, and for the person, that a run waits for."""

from typing import Any

from runwire.backends.reach import out_of_reach
from runwire.evals.cases import Case, RecordedAnswer
from runwire.model import jsontext
from runwire.model.rehearsal import Rehearsal
from runwire.model.request import Input, ToolResult
from runwire.model.view import Interrupt, View
from runwire.runtime.agent import Backend

_YES = {"yes", "y", "ok", "true", "accept", "approve", "approved", "confirm"}


class Prompter:
    def __init__(self, case: Case, rehearsal: Rehearsal, backend: Backend, notes: list[str]) -> None:
        self._answers = list(case.answers)
        self._rehearsal = rehearsal
        self._has_gate = not out_of_reach(backend.adapter)
        self._notes = notes

    def reply_to(self, view: View) -> tuple[list[Input], dict[str, Any]] | None:
        """Results and answers, or None if the turn ends here."""
        if questions := [question for question in view.interrupts if question.status == "open"]:
            found = {question.id: self._answer(question, view) for question in questions}
            answers = {id: jsontext.copy(each.answer) for id, each in found.items() if each}
            return ([], answers) if len(answers) == len(found) else None
        calls = {call.id: self._rehearsal.take(call.name, call.arguments) for call in view.waiting_calls()}
        results = [ToolResult(id, jsontext.copy(each.result), each.status) for id, each in calls.items() if each]
        return ([Input("tool", [result]) for result in results], {}) if 0 < len(results) == len(calls) else None

    def _answer(self, question: Interrupt, view: View) -> RecordedAnswer | None:
        rehearsal, is_approval = self._rehearsal, question.kind == "approval"
        call = next((call for call in view.tool_calls if call.id == question.tool_call_id), None)
        tool, asked = call and call.name, question.message or "a question"
        fitting = [each for each in self._answers if each.tool == tool and _is_approval(each.answer) == is_approval]
        if found := min(fitting, key=lambda each: each.question != question.message, default=None):
            self._answers.remove(found)
            if _is_yes(found.answer) and not (call or rehearsal.trusts_backend):
                self._notes.append(f"A yes that is about no tool call needs --allow-backend: {asked}")
                return None
            return found
        is_stood_in = call and (question.is_rules or (self._has_gate and not rehearsal.allows(call.name)))
        if call and is_approval and is_stood_in and rehearsal.has(call.name, call.arguments):
            return RecordedAnswer({"approved": True})  # nothing will run
        self._notes.append(f"It asked, and no answer is recorded: {asked}")
        return None


def _is_yes(answer: Any) -> bool:
    """A graph's `interrupt` takes any value, and is often answered with a bare true or a word."""
    return str(answer["approved"] if _is_approval(answer) else answer).strip(" .!\n").lower() in _YES


def _is_approval(answer: Any) -> bool:
    return isinstance(answer, dict) and isinstance(answer.get("approved"), bool)
