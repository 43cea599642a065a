"""The story of each tool call, on every branch of a thread, as its log tells it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from runwire.model import events as ev
from runwire.model import jsontext
from runwire.model.events import Event, Record
from runwire.model.inputs import is_given
from runwire.model.request import Caller, Context, Request, Rule
from runwire.model.tree import Tree, begins_turn
from runwire.model.view import Interrupt

HOOK_MEMO = "/context"  # a memo of the runtime's own, so that what stays the same from turn to turn is logged once
_NO = ("refused", "unanswered", "expired")

# A run's request, from its start and from what the context hook gave.
RequestOf = Callable[[ev.RunStarted, list[Any]], Request]


class Asker(Record):
    user: str
    tenant: str | None = None
    roles: tuple[str, ...] = ()


class Said(Record):
    """The user's message that began the turn."""

    id: str
    time: int
    text: str = ev.always("")
    attachments: int = 0
    action: Any = None  # on an A2UI surface


class Approval(Record):
    interrupt_id: str
    asked_at: int
    decision: Literal["open", "approved", "refused", "answered", "unanswered", "expired"]
    message: str | None = None
    by: str | None = None
    time: int | None = None
    reason: str | None = None
    arguments: Any = None  # that the approver gave


class Outcome(Record):
    """How a call ended on one branch."""

    run_id: str
    time: int
    status: ev.ToolEnding
    by: Literal["client", "agent", "provider", "runwire"]
    backend: str | None = None  # unless the client or runwire ended it
    arguments: Any = None  # if they were no longer those of the call
    result: Any = None
    payload: ev.Pointer | None = None


class Call(Record, kw_only=True):
    thread_id: str
    run_id: str
    tool_call_id: str
    seq: int
    time: int
    name: str
    agent: str | None = None
    backend: str | None = None
    namespace: ev.Namespace = ()
    executor: ev.Executor
    asked_by: Asker | None = None
    message: Said | None = None
    arguments: Any = None
    arguments_text: str | None = None  # if they never became whole
    rule: Rule | None = None
    approvals: list[Approval]
    confirmations: tuple[Approval, ...] = ()  # asked earlier in its turn, about no call in particular
    began_at: int | None = None
    outcomes: list[Outcome]
    discarded: bool = False
    other_branch: bool = False
    adopted: bool = False  # a client told of it, as part of a conversation that began elsewhere
    instructions: str | None = None
    context: list[Context] | None = None
    params: dict[str, Any] | None = None


def calls_of(tree: Tree, request_of: RequestOf) -> list[Call]:
    """Oldest first. The tree must hold the whole thread."""
    audit, ends = _Audit(request_of), dict[str | None, _Branch]()
    for run_id, started in tree.starts.items():
        parent = ends.get(started.parent_run_id) or _Branch()
        ends[run_id] = branch = replace(parent, hooked=dict(parent.hooked))
        for event in tree.events_of(run_id):
            if event.run_id == run_id:
                audit.note(event, branch)
            audit.follow(event, branch)
    current = {event.tool_call_id for event in tree.branch(tree.newest) if type(event) is ev.ToolStarted}
    return list(audit.finished(current))


@dataclass
class _Branch:
    """What holds at one point of a branch."""

    backend: str | None = None
    said: Said | None = None
    confirmations: tuple[Approval, ...] = ()
    hooked: dict[str | None, list[Any]] = field(default_factory=dict)  # each backend has its own memos


class _Audit:
    def __init__(self, request_of: RequestOf) -> None:
        self._request_of = request_of
        self._calls: dict[str, Call] = {}
        self._holders: dict[str, str | None] = {}  # each call's message
        self._pieces: defaultdict[str, list[str]] = defaultdict(list)  # of arguments that are not yet whole
        self._edits: dict[str, Any] = {}  # in this run
        self._questions: dict[str, Approval] = {}
        self._given: set[str] = set()
        self._discarded: set[str] = set()
        self._said: dict[int, Said] = {}  # by seq, since an edit may keep a message's id
        self._texts: dict[str, tuple[Said, list[str]]] = {}  # by open block

    def follow(self, event: Event, branch: _Branch) -> None:
        """For a run's own events, and for those that it inherits."""
        if event.private and "items" in (memo := (event.private.get("memo") or {}).get(HOOK_MEMO, {})):
            branch.hooked[branch.backend] = memo["items"] or []
        if isinstance(event, ev.RunStarted | ev.RunRetrying):
            branch.backend = event.backend or branch.backend
        elif begins_turn(event):
            branch.said, branch.confirmations = self._said[event.seq], ()
        elif type(event) is ev.InterruptRaised and event.kind == "approval" and event.tool_call_id is None:
            branch.confirmations += (self._questions[event.interrupt_id],)

    def note(self, event: Event, branch: _Branch) -> None:
        """Each event once."""
        match event:
            case ev.MessageEvent():
                self._note_message(event, branch.said)
            case ev.RunStarted():
                self._started, self._edits = event, {}
            case ev.RunRetrying():
                self._discarded.update(event.discarded)
            case ev.InterruptRaised():
                asked = Approval(event.interrupt_id, event.time, "open", event.message)
                self._questions[event.interrupt_id] = asked
                if call := self._calls.get(event.tool_call_id or ""):
                    call.approvals.append(asked)
            case ev.InterruptResolved() if event.interrupt_id in self._questions:
                _decide(self._questions[event.interrupt_id], event)
            case ev.ToolStarted():
                self._begin(event, branch)
            case ev.ToolDelta() | ev.ToolReady() | ev.ToolRunning() | ev.ToolFinished():
                if call := self._calls.get(event.tool_call_id):
                    self._advance(call, event, branch)

    def finished(self, current: set[str]) -> Iterator[Call]:
        for id, call in self._calls.items():
            call.discarded, call.other_branch = self._holders[id] in self._discarded, id not in current
            call.arguments_text = "".join(self._pieces.get(id, ())) or None
            yield call

    def _note_message(self, event: ev.MessageEvent, said: Said | None) -> None:
        match event:
            case ev.BlockDelta() if event.block_id in self._texts:
                self._texts[event.block_id][1].append(event.delta)
            case ev.MessageStarted():
                (self._given.add if is_given(event) else self._given.discard)(event.message_id)
                if begins_turn(event):
                    self._said[event.seq] = Said(event.message_id, event.time)
            case ev.MessageFinished(discarded=True):
                self._discarded.add(event.message_id)
            case ev.BlockStarted() if said and said.id == event.message_id:
                if event.kind == "text":
                    self._texts[event.block_id] = said, ["\n\n"] if said.text else []
                elif event.kind == "ui":
                    said.action = event.data
                else:
                    said.attachments += 1
            case ev.BlockFinished() if event.block_id in self._texts:
                whose, pieces = self._texts.pop(event.block_id)
                whose.text += "".join(pieces)

    def _begin(self, event: ev.ToolStarted, branch: _Branch) -> None:
        self._holders[event.tool_call_id] = event.message_id
        self._calls[event.tool_call_id] = call = Call(
            thread_id=event.thread_id,
            run_id=event.run_id,
            tool_call_id=event.tool_call_id,
            seq=event.seq,
            time=event.time,
            name=event.name,
            agent=self._started.agent,
            namespace=event.namespace,
            executor=event.executor,
            asked_by=_asker(Caller.of(self._started)),
            message=branch.said,
            approvals=[],
            confirmations=branch.confirmations,
            outcomes=[],
            adopted=event.message_id in self._given,
        )
        if not call.adopted:
            request = self._request_of(self._started, branch.hooked.get(branch.backend, []))
            call.backend, call.rule = branch.backend, request.rule(call.name)
            call.instructions = request.instructions
            call.context, call.params = request.context or None, request.params or None

    def _advance(self, call: Call, event: Event, branch: _Branch) -> None:
        id = call.tool_call_id
        if ev.may_run(event):
            call.began_at = call.began_at or event.time
        match event:
            case ev.ToolDelta():
                self._pieces[id].append(event.delta)
            case ev.ToolReady() if call.arguments is None:
                call.arguments = event.arguments
                self._pieces.pop(id, None)
            case ev.ToolReady() if not jsontext.same(event.arguments, call.arguments):
                self._edits[id] = event.arguments
            case ev.ToolFinished():
                edits = (asked.arguments for asked in call.approvals if asked.arguments is not None)
                arguments, by = self._edits.get(id, next(edits, None)), self._ended_by(call, event)
                backend = branch.backend if by in ("agent", "provider") else None
                ending = Outcome(event.run_id, event.time, event.status, by, backend, arguments, event.result)
                ending.payload = event.payload
                call.outcomes.append(ending)

    def _ended_by(self, call: Call, event: ev.ToolFinished) -> Literal["client", "agent", "provider", "runwire"]:
        """runwire ends a call that is refused or cut off, and gives a variant the result that another already has."""
        if event.message_id in self._given:
            return "client"
        has_come_back = event.status == "success" or (event.status == "failure" and call.executor == "provider")
        is_copy = any((old.status, old.result) == (event.status, event.result) for old in call.outcomes)
        is_barred = call.rule == "deny" or any(asked.decision in _NO for asked in call.approvals)
        if (is_barred and event.status == "denied") or (event.message_id is None and (is_copy or not has_come_back)):
            return "runwire"
        return "provider" if call.executor == "provider" else "agent"


def _asker(caller: Caller) -> Asker | None:
    return None if caller.user is None else Asker(caller.user, caller.tenant, tuple(caller.roles))


def _decide(asked: Approval, event: ev.InterruptResolved) -> None:
    answered = Interrupt(event.interrupt_id, "approval", event.seq, "resolved", event.run_id, (), answer=event.answer)
    asked.by, asked.time, asked.reason, asked.arguments = event.by, event.time, answered.reason, answered.edited
    if event.unanswered:
        asked.decision = "expired" if event.expired else "unanswered"
    elif isinstance(event.answer, dict) and "approved" in event.answer:
        asked.decision = "approved" if answered.approved else "refused"
    else:
        asked.decision = "answered"
