"""What a run leaves to the client: questions to answer, and calls to run."""

from runwire.model import events as ev
from runwire.protocols.vercel_ui.calls import Call, Calls
from runwire.protocols.vercel_ui.chunks import Chunks, Json, present

STAND_IN = "question~"  # before a question's id, it is the id of a call that only stands for the question


class Questions:
    """An approval is asked on its call's part if the client can answer it there. Any other has a part of its own."""

    def __init__(self, out: Chunks, calls: Calls, *, has_approvals: bool) -> None:
        self.approvals: dict[str, Json] = {}  # the decisions that were made, by the id of the part
        self._out = out
        self._calls = calls
        self._has_approvals = has_approvals
        self._raised: list[ev.InterruptRaised] = []  # since the last hand-over
        self._resolved: dict[str, ev.InterruptResolved] = {}
        self._parts: dict[str, tuple[Call, bool]] = {}  # by question: where it is asked, and if as an approval

    def add(self, question: ev.InterruptRaised) -> None:
        self._raised.append(question)

    def resolve(self, event: ev.InterruptResolved) -> None:
        self._resolved[event.interrupt_id] = event
        if event.interrupt_id not in self._parts:
            return
        call, is_approval = self._parts.pop(event.interrupt_id)
        if is_approval and isinstance(answer := event.answer, dict):
            decision = present(id=event.interrupt_id, approved=answer.get("approved"), reason=answer.get("reason"))
            self.approvals[call.id] = decision
        if call.id not in self._calls.open:
            return
        if event.unanswered:
            self._calls.finish(call, "cancelled", "The question was not answered.")
        elif call.id.startswith(STAND_IN):
            self._calls.answered_in = call.step
            self._calls.finish(call, "denied" if call.asked and _refuses(event) else "success", event.answer)

    def hand_over(self, *, now: bool) -> bool:
        """At a run's end. Unless that is `now`, a later run has had the replies. Returns whether any is awaited."""
        raised, self._raised = self._raised, []
        held = {question.tool_call_id for question in raised}
        waiting = [call for call in self._calls.open.values() if call.is_clients and call.id not in held]
        for call in waiting:
            call.released = True
            if now:
                self._calls.offer(call, to_run=True)
            elif call.step is None:
                self._calls.restate(call)
        unanswered = [question for question in raised if question.interrupt_id not in self._resolved]
        blocked = self._is_blocked(unanswered if now and unanswered else raised)
        on_calls = {} if blocked else {q.interrupt_id: own for q in raised if (own := self._call_of(q))}
        for call in self._calls.shown:
            if call.is_clients and call.id in held and not any(call is asked for asked in on_calls.values()):
                self._calls.offer(call, to_run=False)
        if blocked:
            self._out.start_step()
        beside_calls = bool(waiting) or self._calls.answered_in == self._out.step
        for question in raised:
            self._ask(question, on_calls.get(question.interrupt_id), beside_calls=beside_calls)
        return bool(waiting or unanswered)

    def _is_approval(self, question: ev.InterruptRaised) -> bool:
        return self._has_approvals and question.kind == "approval"

    def _call_of(self, question: ev.InterruptRaised) -> Call | None:
        call = self._calls.open.get(question.tool_call_id or "")
        return call if call and call.step == self._out.step and self._is_approval(question) else None

    def _is_blocked(self, questions: list[ev.InterruptRaised]) -> bool:
        """The client sends its approvals only once every part of the last step is settled."""
        asked = {call.id for question in questions if (call := self._call_of(question))}
        unsettled = (call for call in self._calls.shown if call.step == self._out.step and not call.released)
        return any(map(self._is_approval, questions)) and any(call.id not in asked for call in unsettled)

    def _ask(self, question: ev.InterruptRaised, call: Call | None, *, beside_calls: bool) -> None:
        resolved, is_approval = self._resolved.get(question.interrupt_id), self._is_approval(question)
        if call is None:
            call = self._stand_in(question)
            self._calls.offer(call, to_run=not (is_approval or resolved))
        # A part cannot be shown as approved, so a yes that is past is not asked again.
        if is_approval and (resolved is None or _refuses(resolved)):
            if beside_calls and not call.is_clients:  # or their results would be sent without this answer
                self._calls.restate(call)
            call.asked = True
            self._out.add("tool-approval-request", approvalId=question.interrupt_id, toolCallId=call.id)
        self._parts[question.interrupt_id] = call, is_approval
        if resolved:
            self.resolve(resolved)

    def _stand_in(self, question: ev.InterruptRaised) -> Call:
        about = self._calls.open.get(question.tool_call_id or "")
        shown = present(
            kind=question.kind,
            message=question.message,
            schema=question.schema,
            data=question.data,
            expiresAt=question.expires_at,
            call=about and {"toolCallId": about.id, "toolName": about.name, "input": about.arguments},
        )
        call = Call(STAND_IN + question.interrupt_id, "question", False, shown)
        self._calls.open[call.id] = call
        return call


def _refuses(resolved: ev.InterruptResolved) -> bool:
    return isinstance(resolved.answer, dict) and resolved.answer.get("approved") is False
