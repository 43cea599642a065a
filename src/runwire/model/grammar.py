"""The grammar of a thread's log, as a checker. It also knows what is open, and so how to end a run that was cut."""

from collections.abc import Iterable
from copy import deepcopy

from msgspec.structs import replace

from runwire.model import events as ev
from runwire.model.events import Event, Namespace
from runwire.model.parts import CUT_SHORT
from runwire.model.patches import BAD_PATCH
from runwire.model.states import States
from runwire.model.view import View


class GrammarError(ValueError):
    pass


def check(events: Iterable[Event], *, finished: bool = True) -> None:
    """Raise `GrammarError` unless these are one thread's stored events, from its first."""
    grammar = Grammar()
    for event in events:
        grammar.accept(event)
    if finished and grammar.active:
        raise GrammarError(f"run {grammar.active} never finishes")


def _require(condition: object, rule: str) -> None:
    if not condition:
        raise GrammarError(rule)


class Grammar:
    def __init__(self) -> None:
        self.seq = 0
        self.active: str | None = None
        self._thread_id: str | None = None
        self._parents: dict[str, str | None] = {}
        self._message_runs: dict[str, list[str]] = {}
        self._seen: set[tuple[str, str]] = set()
        self._states = States()
        # What is open, oldest first.
        self._subagents: dict[Namespace, None] = {}
        self._steps: list[tuple[Namespace, str]] = []
        self._messages: dict[str, ev.MessageStarted] = {}
        self._blocks: dict[str, ev.BlockStarted] = {}
        self._interrupts: dict[str, ev.InterruptRaised] = {}
        # A call can wait across runs, and be answered once on each branch that holds it.
        self._calls: dict[str, ev.ToolStarted] = {}
        self._streaming: set[str] = set()
        self._answered: dict[str, list[str]] = {}
        self._running: set[str] = set()  # in the active run

    @classmethod
    def within(cls, history: View, run_id: str) -> "Grammar":
        """For a run that has just started, after a history of which only the view is at hand."""
        grammar = cls()
        grammar.active, grammar._parents = run_id, {run_id: None, "": None}
        grammar._message_runs = {message.id: [""] for message in history.messages}
        grammar._states.update(deepcopy({(): history.state} | {s.namespace: s.state or {} for s in history.subagents}))
        for call in (call for call in history.tool_calls if call.pending):
            grammar._calls[call.id] = ev.ToolStarted(call.id, call.name, namespace=call.namespace)
        return grammar

    def follow(self, event: Event) -> None:
        """Take an event of the active run that is not yet numbered, and may be transient."""
        if isinstance(event, ev.InterruptResolved):
            self._accept_late(event)
        else:
            self._accept_in_run(replace(event, transient=False) if isinstance(event, ev.Custom) else event)

    def accept(self, event: Event) -> None:
        try:
            self._accept(event)
        except GrammarError as error:
            raise GrammarError(f"event {self.seq + 1} ({ev.type_of(event)}): {error}") from None
        self.seq += 1

    def ending(self, error: ev.Error) -> list[Event]:
        """The events that end the active run as failed, not yet numbered."""
        return [*self.closers("failed"), ev.RunFinished("failed", "error", error=error)]

    def closers(self, status: ev.MessageEnding, *, discard: bool = False, keep_waiting: bool = False) -> list[Event]:
        """The events that close what is open. `keep_waiting` spares questions, and the calls that are whole."""
        cut = self._streaming | {
            id for id, call in self._calls.items() if discard and call.message_id in self._messages
        }
        calls = [
            ev.ToolFinished(id, "failure", CUT_SHORT, namespace=call.namespace)
            if id in self._running and status == "failed"
            else ev.ToolFinished(id, "cancelled", namespace=call.namespace)
            for id, call in self._calls.items()
            if id in self._running or (call.run_id == self.active and id not in self._answered)
            if id in cut or not keep_waiting
        ]
        asked = [
            question for question in self._interrupts.values() if question.run_id == self.active and not keep_waiting
        ]
        subagents: ev.RunEnding = "interrupted" if keep_waiting else status
        return [
            *calls,
            *(ev.InterruptResolved(q.interrupt_id, unanswered=True, namespace=q.namespace) for q in asked),
            *(ev.BlockFinished(id, namespace=block.namespace) for id, block in self._blocks.items()),
            *(
                ev.MessageFinished(id, status, discard, namespace=start.namespace)
                for id, start in self._messages.items()
            ),
            *(ev.StepFinished(name, namespace=namespace) for namespace, name in reversed(self._steps)),
            *(ev.SubagentFinished(subagents, namespace=namespace) for namespace in reversed(self._subagents)),
        ]

    def _accept(self, event: Event) -> None:
        if event.seq != self.seq + 1:
            raise GrammarError(f"its seq is {event.seq}, but seq counts from 1 with no gap")
        _require(0 <= event.time < 2**53, "its time must be in Unix milliseconds")
        if event.private and (memo := event.private.get("memo")) is not None:
            tables = isinstance(memo, dict) and all(isinstance(table, dict) for table in memo.values())
            _require(tables, "its private memo must be an object of objects")
        self._thread_id = self._thread_id or event.thread_id
        _require(event.thread_id and event.thread_id == self._thread_id, "it needs its thread's threadId")
        if type(event) is ev.BlockDelta and event.run_id == self.active:  # most are; an open block's agent is open
            self._accept_message(event)
        elif isinstance(event, ev.RunStarted):
            self._start_run(event)
        elif isinstance(event, ev.InterruptResolved | ev.FeedbackGiven | ev.ThreadUpdated) or (
            isinstance(event, ev.ToolRunning) and self.active is None
        ):
            self._accept_late(event)
        else:
            _require(event.run_id == self.active, "its run is not active")
            self._accept_in_run(event)

    def _accept_late(self, event: Event) -> None:
        """What people and clients add, also after the run's end."""
        _require(event.run_id in self._parents, "its run never started")
        match event:
            case ev.InterruptResolved():
                _require(self._interrupts.pop(event.interrupt_id, None), "that question is not open")
            case ev.FeedbackGiven():
                _require(event.message_id in self._message_runs, "that message never started")
            case ev.ToolRunning():
                self._require_waiting(event.tool_call_id, event.run_id)
                _require(self._calls[event.tool_call_id].executor == "client", "its run is not active")

    def _start_run(self, event: ev.RunStarted) -> None:
        _require(self.active is None, "another run is still active")
        _require(event.run_id and event.run_id not in self._parents, "it needs a runId that is new in the thread")
        _require(not event.namespace, "a run starts at the root")
        _require(event.parent_run_id is None or event.parent_run_id in self._parents, "its parent never started")
        if event.retry_of is not None:
            _require(event.retry_of in self._parents, "the run that it retries never started")
            _require(self._parents[event.retry_of] == event.parent_run_id, "a retry has its original's parent")
        self._parents[event.run_id] = event.parent_run_id
        self.active = event.run_id
        self._running.clear()

    def _accept_in_run(self, event: Event) -> None:
        place = event.namespace[:-1] if isinstance(event, ev.SubagentStarted) else event.namespace
        # A call that waited for an answer is edited or finished by a later run, whatever its namespace.
        settles = isinstance(event, ev.ToolReady | ev.ToolFinished)
        _require(not place or place in self._subagents or settles, "its agent is not open")
        if isinstance(event, ev.MessageEvent):
            self._accept_message(event)
        elif isinstance(event, ev.ToolEvent):
            self._accept_tool(event)
        elif isinstance(event, ev.LifecycleEvent):
            self._accept_lifecycle(event)
        elif isinstance(event, ev.StatePatched):
            try:
                self._states.apply(event)
            except BAD_PATCH as error:
                raise GrammarError(f"its patch does not apply: {error}") from None
        elif isinstance(event, ev.Custom):
            _require(event.channel.removeprefix("custom:") not in ("", event.channel), "its channel is custom:NAME")
            _require(not event.transient, "transient events are not stored")
        else:
            raise GrammarError("state is stored as patches")

    def _accept_message(self, event: ev.MessageEvent) -> None:
        match event:
            case ev.BlockDelta() | ev.BlockFinished():
                block = self._blocks.get(event.block_id)
                _require(block and block.namespace == event.namespace, "that block is not open")
                if isinstance(event, ev.BlockFinished):
                    del self._blocks[event.block_id]
            case ev.MessageStarted():
                # An edit keeps the client's id for the message, so that id can stand on several branches.
                runs = self._message_runs.setdefault(event.message_id, [])
                _require(
                    not runs or (event.role != "assistant" and not self._on_branch(runs, event.run_id)),
                    "its id is in use",
                )
                parent = event.parent_message_id
                _require(parent is None or self._message_runs.get(parent), "its parent never started")
                runs.append(event.run_id)
                self._messages[event.message_id] = event
            case ev.BlockStarted():
                self._require_message(event.message_id, event.namespace)
                self._require_new("block", event.block_id)
                self._blocks[event.block_id] = event
            case ev.MessageFinished():
                self._require_message(event.message_id, event.namespace)
                _require(all(b.message_id != event.message_id for b in self._blocks.values()), "a block is still open")
                del self._messages[event.message_id]

    def _accept_tool(self, event: ev.ToolEvent) -> None:
        if isinstance(event, ev.ToolReady | ev.ToolRunning) and ev.may_run(event):
            self._running.add(event.tool_call_id)
        match event:
            case ev.ToolStarted():
                self._require_new("call", event.tool_call_id)
                self._calls[event.tool_call_id] = event
                self._streaming.add(event.tool_call_id)
            case ev.ToolReady() if (call := self._calls.get(event.tool_call_id)) and call.run_id != event.run_id:
                self._require_waiting(event.tool_call_id, event.run_id)
            case ev.ToolDelta() | ev.ToolReady():
                _require(event.tool_call_id in self._streaming, "that call's arguments are not open")
                if isinstance(event, ev.ToolReady):
                    self._streaming.remove(event.tool_call_id)
            case ev.ToolRunning() | ev.ToolFinished():
                self._require_waiting(event.tool_call_id, event.run_id)
                if isinstance(event, ev.ToolRunning):
                    _require(event.tool_call_id not in self._streaming, "that call is not ready")
                else:
                    self._running.discard(event.tool_call_id)
                    self._streaming.discard(event.tool_call_id)
                    self._answered.setdefault(event.tool_call_id, []).append(event.run_id)

    def _accept_lifecycle(self, event: ev.LifecycleEvent) -> None:
        match event:
            case ev.SubagentStarted():
                _require(event.namespace and event.namespace not in self._subagents, "it needs a namespace of its own")
                self._subagents[event.namespace] = None
            case ev.SubagentFinished():
                _require(event.namespace, "it needs its subagent's namespace")
                del self._subagents[event.namespace]
                self._require_closed(event.namespace)
            case ev.StepStarted():
                self._steps.append((event.namespace, event.name))
            case ev.StepFinished():
                _require((event.namespace, event.name) in self._steps, "that step is not open")
                self._steps.remove((event.namespace, event.name))
            case ev.InterruptRaised():
                self._require_new("question", event.interrupt_id)
                self._interrupts[event.interrupt_id] = event
            case ev.RunFinished():
                _require(not event.namespace, "a run finishes at the root")
                _require(
                    (event.status == "failed") == (event.error is not None), "a run has an error only if it failed"
                )
                self._require_closed(())
                self.active = None

    def _require_closed(self, namespace: Namespace) -> None:
        places = {
            "subagent": list(self._subagents),
            "step": [place for place, _ in self._steps],
            "message": [message.namespace for message in self._messages.values()],
            "call": [self._calls[id].namespace for id in self._streaming],
        }
        for what, open_in in places.items():
            _require(all(place[: len(namespace)] != namespace for place in open_in), f"a {what} is still open")

    def _require_message(self, id: str, namespace: Namespace) -> None:
        _require(id in self._messages and self._messages[id].namespace == namespace, "that message is not open")

    def _require_new(self, what: str, id: str) -> None:
        _require((what, id) not in self._seen, f"its {what} id is in use")
        self._seen.add((what, id))

    def _require_waiting(self, call_id: str, run_id: str) -> None:
        _require(call_id in self._calls, "that call never started")
        _require(not self._on_branch(self._answered.get(call_id, []), run_id), "that call is finished")

    def _on_branch(self, runs: list[str], end: str) -> bool:
        run = end if runs else None
        while run is not None and run not in runs:
            run = self._parents[run]
        return run is not None
