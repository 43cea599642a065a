"""Making cases of the turns in stored threads."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from runwire.dialects.prompt import action_text, result_of
from runwire.evals.cases import Case, Content, Declared, RecordedAnswer, Said, Source, Who
from runwire.evals.scorers import said_in
from runwire.model import events as ev
from runwire.model.attempts import attempts_of
from runwire.model.reducer import Reducer
from runwire.model.rehearsal import RecordedCall
from runwire.model.request import File, Image, Text
from runwire.model.tree import Tree, begins_turn
from runwire.model.view import Message, ToolCall, View
from runwire.runtime.recorded import request_of
from runwire.store.log import Log


@dataclass(frozen=True)
class Wanted:
    """Which turns. All that is set must hold."""

    agent: str
    score: int | None = None
    failed: bool = False
    backend: str | None = None
    since: int | None = None  # Unix ms
    until: int | None = None


async def cases_in(log: Log, thread_id: str, wanted: Wanted, limit: int) -> list[Case]:
    """Newest first, from every branch."""
    outline = Tree([event async for page in log.pages(thread_id, pointers=True) for event in page])
    if not (turns := [runs for runs in _turns(outline) if _fits(outline, runs, wanted)][:limit]):
        return []
    tree = Tree([event async for page in log.whole(thread_id) for event in page])
    return [case for runs in turns if (case := _case(tree, thread_id, runs)).has_input]


def _turns(tree: Tree) -> Iterator[list[str]]:
    """The runs of each: the one with the user's message, and those that results and answers started."""
    opening = {run_id for run_id in tree.starts if any(map(begins_turn, tree.events_of(run_id)))}
    for last in reversed(tree.starts):
        if opening.issuperset(tree.children(last)):
            runs = [last]
            while runs[-1] not in opening and (parent := tree.starts[runs[-1]].parent_run_id):
                runs.append(parent)
            if runs[-1] in opening:
                yield runs[::-1]


def _fits(tree: Tree, runs: list[str], wanted: Wanted) -> bool:
    started = tree.starts[runs[0]]
    is_in_time = (wanted.since or 0) <= started.time and (wanted.until is None or started.time < wanted.until)
    if (started.agent or "default") != wanted.agent or not is_in_time or tree.run(runs[-1]).status == "running":
        return False
    tried = [attempt for run_id in runs for attempt in attempts_of(tree.own_events(run_id))]
    tried = [attempt for attempt in tried if wanted.backend in (None, attempt.backend)]
    if not tried or (wanted.failed and all(attempt.status != "failed" for attempt in tried)):
        return False
    given = (each for each in _feedback(tree, runs) if wanted.backend in (None, each.backend))
    return wanted.score is None or any(each.score == wanted.score for each in given)


def _feedback(tree: Tree, runs: list[str]) -> list[ev.FeedbackGiven]:
    """What stands, the worst first."""
    events = (event for run_id in runs for event in tree.own_events(run_id))
    latest = {event.message_id: event for event in events if type(event) is ev.FeedbackGiven}
    return sorted((each for each in latest.values() if each.score), key=lambda each: each.score or 0)


def _case(tree: Tree, thread_id: str, runs: list[str]) -> Case:
    events, started = tree.branch(runs[-1]), tree.starts[runs[0]]
    view, request = Reducer(events).view(), request_of(started, Reducer())
    asked = view.turn_starts()[-1]
    calls = {call.id: call for call in view.tool_calls}
    *earlier, last = (m for m in view.messages if m.seq <= asked and not m.namespace and m.role != "tool")
    added, caller = (started.private or {}).get("added"), request.caller
    source = Source(thread_id, runs[-1], view.runs[-1].backend, view.runs[-1].status)
    for feedback in _feedback(tree, runs)[:1]:
        source.score, source.comment = feedback.score, feedback.comment
    return Case(
        id=f"{thread_id}/{runs[-1]}",
        input=_content(last),
        messages=[said for message in earlier if (said := _said(message, calls)).content or said.tool_calls],
        instructions=(request.instructions or "")[-added:] if added else None,
        context=request.context or None,
        tools=[Declared(tool.name, tool.description, tool.parameters) for tool in request.tools],
        state=Reducer(event for event in events if event.seq <= asked).view().state or None,
        params=request.params,
        caller=Who(caller.user, caller.tenant, list(caller.roles)),
        results=[_recorded(c) for c in calls.values() if c.seq > asked and _can_be_given(c) and _has_result(c)],
        answers=list(_answers(view, asked, calls)),
        reference="\n\n".join(said_in([message for message in view.messages if message.seq > asked])) or None,
        source=source,
    )


def _said(message: Message, calls: dict[str, ToolCall]) -> Said:
    if message.role == "user":
        return Said("user", _content(message))
    made = (calls.get(block.tool_call_id or "") for block in message.blocks if block.kind == "toolCall")
    return Said("assistant", message.text, [_recorded(call) for call in made if call and _can_be_given(call)])


def _content(message: Message) -> Content:
    parts: list[Text | Image | File] = []
    for block in message.blocks:
        if block.url:
            parts.append((Image if block.kind == "image" else File)(block.url, block.media_type, block.name))
        elif block.kind in ("text", "ui"):
            parts.append(Text(action_text(block) if block.kind == "ui" else block.text or ""))
    return parts[0].text if len(parts) == 1 and isinstance(parts[0], Text) else parts


def _can_be_given(call: ToolCall) -> bool:
    return call.executor != "provider" and isinstance(call.arguments, dict)


def _has_result(call: ToolCall) -> bool:
    return call.status in ("success", "failure", "denied")


def _recorded(call: ToolCall) -> RecordedCall:
    status: Any = call.status if _has_result(call) else "failure"
    return RecordedCall(call.name, call.arguments, result_of(call), status)


def _answers(view: View, after: int, calls: dict[str, ToolCall]) -> Iterator[RecordedAnswer]:
    for question in view.interrupts:
        if question.seq > after and question.status == "resolved":
            call = calls.get(question.tool_call_id or "")
            yield RecordedAnswer(question.answer, question.message, call.name if call else None)
