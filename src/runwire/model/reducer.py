"""The one reducer: a branch's events in, its view out."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from math import log
from typing import Any, TypeVar

import jiter
from msgspec.structs import replace

from runwire.model import events as ev
from runwire.model import jsontext
from runwire.model.events import Event, Namespace
from runwire.model.late import Late
from runwire.model.payloads import Holder, field_of
from runwire.model.snapshot import Carry
from runwire.model.states import States
from runwire.model.surfaces import Surfaces
from runwire.model.view import (
    TEXT_KINDS,
    Block,
    CustomData,
    Feedback,
    Interrupt,
    Message,
    Run,
    Subagent,
    ToolCall,
    View,
)

T = TypeVar("T")
Memos = defaultdict[str, dict[str, Any]]


class Reducer:
    """Folds events, whole or filtered: one that refers to something that was filtered out is skipped."""

    def __init__(self, events: Iterable[Event] = (), carry: Carry | None = None) -> None:
        """`carry` stands for the events before these."""
        self._carry = carry = carry or Carry("")
        self._memos = {backend: Memos(dict, memos) for backend, memos in carry.memos.items()}
        self.memos = Memos(dict)  # what the newest run's backend, and those that it relays, asked to have kept
        self._seq = 0
        self._began = 0  # where the newest run's events begin
        self._runs: dict[str, Run] = {}
        self._messages: dict[str, Message] = {}
        self._said: defaultdict[Namespace, dict[str, Message]] = defaultdict(dict)  # the same, by agent
        self._blocks: dict[str, Block] = {}
        self._calls: dict[str, ToolCall] = {}
        self._subagents = {subagent.namespace: subagent for subagent in carry.paused}
        self._interrupts: dict[str, Interrupt] = {}
        self._custom: dict[object, CustomData] = {}
        self._states = States((namespace, jsontext.copy(state)) for namespace, state in carry.states)
        self._patches: list[ev.StatePatched] = []
        self._surfaces = Surfaces(carry.surfaces)
        self._drawn: list[ev.BlockStarted] = []  # the A2UI blocks, in their own order: messages may interleave
        self._discarded: set[str] = set()
        # Deltas are joined when a view is asked for; adding each to a string would be quadratic.
        self._text: defaultdict[str, list[str]] = defaultdict(list)
        self._arguments: defaultdict[str, list[str]] = defaultdict(list)
        for event in events:
            self.apply(event)

    def apply(self, event: Event) -> None:
        self._seq = max(self._seq, event.seq)
        if type(event) is ev.BlockDelta:
            self._text[event.block_id].append(event.delta)
            return
        if event.private and "memo" in event.private:
            for key, values in (event.private["memo"] or {}).items():
                update_memo(self.memos[key], values)
            event = replace(event, private={k: v for k, v in event.private.items() if k != "memo"} or None)
        if isinstance(event, ev.MessageEvent):
            self._apply_message(event)
        elif isinstance(event, ev.ToolEvent):
            self._apply_tool(event)
        elif isinstance(event, ev.LifecycleEvent):
            self._apply_lifecycle(event)
        else:
            self._apply_other(event)

    def view(self) -> View:
        """The view so far. It shares its parts with the reducer, so later events change them."""
        self._join_deltas()
        self._rebuild()
        for namespace, subagent in self._subagents.items():
            subagent.state = self._states.get(namespace)
        # What a discarded message drew goes with it.
        if self._discarded and any(drawn.message_id in self._discarded for drawn in self._drawn):
            self._drawn = [drawn for drawn in self._drawn if drawn.message_id not in self._discarded]
            self._surfaces = Surfaces(self._carry.surfaces)
            for drawn in self._drawn:
                self._surfaces.apply(drawn.data)
        return View(
            seq=self._seq,
            messages=self._standing(self._messages.values(), lambda message: message.id),
            tool_calls=self._standing(self._calls.values(), lambda call: call.message_id),
            state=self._states.get((), {}),
            subagents=list(self._subagents.values()),
            interrupts=list(self._interrupts.values()),
            custom=list(self._custom.values()),
            surfaces=self._surfaces.by_id,
            runs=list(self._runs.values()),
        )

    def message(self, id: str) -> Message | None:
        """One message so far, without the cost of a view."""
        self._join_deltas()
        return self._messages.get(id)

    def of_agent(self, namespace: Namespace) -> tuple[list[Message], Any]:
        """Its messages and its state so far, at a cost that does not depend on other agents'."""
        self._join_deltas()
        self._states.rebuild()
        said = (message for id, message in self._said[namespace].items() if self._messages[id] is message)
        state = self._states.get(namespace) if namespace in self._subagents else self._states.get((), {})
        return [message for message in said if message.id not in self._discarded], state

    @property
    def calls(self) -> Mapping[str, ToolCall]:
        """By id. Arguments that still stream are as of the last `view` or `message`."""
        return self._calls

    def state_at(self, seq: int, namespace: Namespace) -> Any:
        """An agent's state as it was at an earlier event."""
        states = States((place, jsontext.copy(state)) for place, state in self._carry.states if place == namespace)
        states.follow(event for event in self._patches if event.seq <= seq and event.namespace == namespace)
        states.rebuild()
        return states.get(namespace, {})

    def memos_of(self, backend: str) -> Memos:
        """As it finds them when it begins on a run: a checkpoint is good for one."""
        memos = self._memos.setdefault(backend, Memos(dict))
        for memo in memos.values():
            memo.pop("checkpoint", None)
        return memos

    def inherit(self, retry: ev.RunStarted) -> None:
        """The events that a retry inherits end here, and with them whatever they had left open."""
        self._discarded.update(retry.discarded)
        for subagent in self._subagents.values() if retry.retry_of else ():
            subagent.status = "cancelled" if subagent.status == "running" else subagent.status

    def carry(self) -> Carry:
        view = self.view()
        ended = {subagent.namespace for subagent in view.subagents if subagent.is_over}
        states = [item for item in self._states.items() if item[0] not in ended]
        memos = {name: {key: memo for key, memo in kept.items() if memo} for name, kept in self._memos.items()}
        paused = [replace(subagent, state=None) for subagent in view.subagents if not subagent.is_over]
        return Carry(view.runs[-1].id, states, paused, memos, view.surfaces)

    def _standing(self, items: Iterable[T], message_id: Callable[[T], str | None]) -> list[T]:
        return [item for item in items if message_id(item) not in self._discarded] if self._discarded else list(items)

    def _rebuild(self) -> None:
        self._states.rebuild()
        for item in self._custom.values():
            item.data = item.data.rebuild() if type(item.data) is Late else item.data
        for call in self._calls.values():
            call.progress = call.progress.rebuild() if type(call.progress) is Late else call.progress

    def _join_deltas(self) -> None:
        for block_id, deltas in self._text.items():
            if block := self._blocks.get(block_id):
                block.text = "".join([block.text or "", *deltas])
        for call_id, deltas in self._arguments.items():
            if call := self._calls.get(call_id):
                stage = _stage_of(call.arguments_text)
                call.arguments_text = "".join([call.arguments_text, *deltas])
                if call.status == "started" and _stage_of(call.arguments_text) > stage:
                    call.partial_arguments = _partial(call.arguments_text)
        self._text.clear()
        self._arguments.clear()

    def _apply_message(self, event: ev.MessageEvent) -> None:
        match event:
            case ev.MessageStarted():
                self._messages[event.message_id] = self._said[event.namespace][event.message_id] = Message(
                    id=event.message_id,
                    seq=event.seq,
                    role=event.role,
                    status="generating",
                    parent_message_id=event.parent_message_id,
                    run_id=event.run_id,
                    namespace=event.namespace,
                    blocks=[],
                    private=event.private,
                )
            case ev.MessageFinished() if message := self._messages.get(event.message_id):
                message.status = event.status
                if event.private:
                    message.private = (message.private or {}) | event.private
                if event.discarded:
                    self._discarded.add(message.id)
            case ev.BlockStarted() if message := self._messages.get(event.message_id):
                self._blocks[event.block_id] = opened = block_of(event)
                message.blocks.append(opened)
                if event.kind == "ui" and message.role == "assistant":
                    self._surfaces.apply(event.data)
                    self._drawn.append(event)
            case ev.BlockFinished() if block := self._blocks.get(event.block_id):
                block.open = False
                block.private = event.private

    def _apply_tool(self, event: ev.ToolEvent) -> None:
        match event:
            case ev.ToolDelta():
                self._arguments[event.tool_call_id].append(event.delta)
            case ev.ToolStarted():
                self._calls[event.tool_call_id] = ToolCall(
                    id=event.tool_call_id,
                    seq=event.seq,
                    name=event.name,
                    executor=event.executor,
                    status="started",
                    message_id=event.message_id,
                    run_id=event.run_id,
                    namespace=event.namespace,
                    private=event.private,
                )
            case ev.ToolReady() if call := self._calls.get(event.tool_call_id):
                if call.status != "started":  # a person has edited them
                    self._arguments.pop(call.id, None)
                    call.arguments_text = jsontext.dumps(event.arguments)
                call.status, call.arguments, call.partial_arguments = "ready", event.arguments, None
            case ev.ToolRunning() if call := self._calls.get(event.tool_call_id):
                call.status, call.progress = "running", event.progress
            case ev.ToolFinished() if call := self._calls.get(event.tool_call_id):
                call.status, call.result, call.result_message_id = event.status, event.result, event.message_id
                call.payload = _in_place_of_content(event)
                call.partial_arguments = None

    def _apply_lifecycle(self, event: ev.LifecycleEvent) -> None:
        match event:
            case ev.RunStarted():
                self._start_run(event)
            case ev.RunRetrying() if run := self._runs.get(event.run_id):
                if event.backend:
                    run.backend, self.memos = event.backend, self.memos_of(event.backend)
                self._discarded.update(event.discarded)
            case ev.RunFinished() if run := self._runs.get(event.run_id):
                run.status, run.finished_at = event.status, event.time
                run.finish, run.usage, run.error = event.finish, event.usage, event.error
            case ev.SubagentStarted():
                if (earlier := self._subagents.get(event.namespace)) and earlier.is_over:
                    del self._subagents[event.namespace]
                    self._states.pop(event.namespace, None)
                started = Subagent(event.namespace, event.name, "running", event.tool_call_id, seq=event.seq)
                self._subagents[event.namespace] = started
            case ev.SubagentFinished() if subagent := self._subagents.get(event.namespace):
                subagent.status, subagent.error = event.status, event.error
            case ev.InterruptRaised():
                self._interrupts[event.interrupt_id] = Interrupt(
                    id=event.interrupt_id,
                    kind=event.kind,
                    seq=event.seq,
                    status="open",
                    run_id=event.run_id,
                    namespace=event.namespace,
                    tool_call_id=event.tool_call_id,
                    schema=event.schema,
                    message=event.message,
                    data=event.data,
                    expires_at=event.expires_at,
                    editable=event.editable,
                    private=event.private,
                )
            case ev.InterruptResolved() if interrupt := self._interrupts.get(event.interrupt_id):
                interrupt.status = "unanswered" if event.unanswered else "resolved"
                interrupt.answer, interrupt.by, interrupt.expired = event.answer, event.by, event.expired

    def _start_run(self, event: ev.RunStarted) -> None:
        self.memos = self.memos_of(event.backend or "")
        self.inherit(event)
        self._began, last = event.seq, next(reversed(self._runs.values()), None)
        if event.retry_of and last and last.parent_run_id == event.parent_run_id:  # it takes its original's place
            self._began = self._runs.pop(last.id).seq
        self._runs[event.run_id] = Run(
            id=event.run_id,
            seq=self._began,
            status="running",
            agent=event.agent,
            backend=event.backend,
            parent_run_id=event.parent_run_id,
            started_at=event.time,
            retry_of=event.retry_of,
            kept_turns=event.kept_turns,
        )

    def _apply_other(self, event: Event) -> None:
        match event:
            case ev.StatePatched():
                self._states.apply(event)
                self._patches.append(event)
            case ev.StateSnapshot():
                self._states[event.namespace] = jsontext.copy(event.state)
            case ev.Custom(transient=False):
                item = CustomData(event.channel.removeprefix("custom:"), event.seq, event.namespace, None, event.id)
                key = custom_key(item)
                if key in self._custom and self._custom[key].seq < self._began:  # it moves to the run that replaces it
                    del self._custom[key]
                self._custom[key] = replace(self._custom.get(key, item), data=event.data)
            case ev.FeedbackGiven() if message := self._messages.get(event.message_id):
                message.feedback = Feedback(event.score, event.comment, event.tags) if event.score else None


def custom_key(item: CustomData) -> object:
    return item.seq if item.id is None else (item.namespace, item.name, item.id)


def update_memo(memo: dict[str, Any], values: dict[str, Any]) -> None:
    memo.update(values)
    for key in (key for key, value in values.items() if value is None):
        del memo[key]


def _stage_of(arguments: str) -> int:
    """Long arguments are read again only as they grow by a tenth, or the cost would be quadratic."""
    return length if (length := len(arguments)) <= 16_384 else 16_385 + int(10 * log(length))


def _partial(arguments: str) -> Any:
    try:
        return jiter.from_json(arguments.encode(), allow_inf_nan=False, partial_mode="trailing-strings")
    except ValueError:
        return None


def _in_place_of_content(event: Holder) -> ev.Pointer | None:
    return event.payload if event.payload and getattr(event, field_of(event)) is None else None


def block_of(event: ev.BlockStarted) -> Block:
    return Block(
        id=event.block_id,
        kind=event.kind,
        text="" if event.kind in TEXT_KINDS else None,
        tool_call_id=event.tool_call_id,
        name=event.name,
        url=event.url,
        media_type=event.media_type,
        title=event.title,
        quote=event.quote,
        data=event.data,
        payload=_in_place_of_content(event),
        refusal=event.refusal,
        open=True,
    )


def fold(events: Iterable[Event]) -> View:
    """The view of one branch. For a whole thread, `Tree` picks the branch first."""
    return Reducer(events).view()
