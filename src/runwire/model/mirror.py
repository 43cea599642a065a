"""The reducer as a client runs it: from a loaded view on, giving views that never change."""

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from runwire.model import events as ev
from runwire.model.events import Event, Namespace
from runwire.model.patches import patched_copy
from runwire.model.reducer import Reducer, custom_key
from runwire.model.surfaces import Surfaces
from runwire.model.view import Message, Subagent, ToolCall, View

T = TypeVar("T", Message, ToolCall)


def empty_view() -> View:
    return View(0, [], [], {}, [], [], [], {}, [])


class Mirror(Reducer):
    def __init__(self, view: View) -> None:
        super().__init__()
        self._base, self._seq = view, view.seq
        self._began = view.runs[-1].seq if view.runs else 0
        self._runs = {run.id: copy(run) for run in view.runs}
        self._messages = {message.id: _copied(message) for message in view.messages}
        self._blocks = {block.id: block for message in self._messages.values() for block in message.blocks}
        self._calls = {call.id: copy(call) for call in view.tool_calls}
        self._subagents = {subagent.namespace: copy(subagent) for subagent in view.subagents}
        self._interrupts = {question.id: copy(question) for question in view.interrupts}
        self._custom = {custom_key(item): item for item in view.custom}
        self._surfaces = Surfaces(view.surfaces)
        self._states.update({each.namespace: each.state for each in view.subagents if each.state is not None})
        self._states[()] = view.state
        self._holders = {block.id: message.id for message in view.messages for block in message.blocks}
        self._given_messages = _Given(view.messages, self._messages, _copied)
        self._given_calls = _Given(view.tool_calls, self._calls, copy)
        self._paused: dict[Namespace, Any] | None = None  # the states of subagents on older pages, once recalled

    def recall(self, subagents: Iterable[Subagent]) -> None:
        """Given all of the branch's so far, it can follow the start of any subagent."""
        self._paused = {each.namespace: each.state for each in subagents if not each.is_over and each.state is not None}

    def follow(self, event: Event) -> bool:
        """Take the thread's next event, of whichever branch. False means that only a view as of it can show it."""
        newest = next(reversed(self._runs), None)
        if type(event) is ev.BlockDelta and event.run_id == newest:
            self.apply(event)
        elif self._needs_more(event, newest):
            return False
        elif isinstance(event, ev.ThreadUpdated):
            metadata = self._base.metadata if event.metadata is None else event.metadata
            self._base = replace(self._base, title=event.title or self._base.title, metadata=metadata)
        elif isinstance(event, ev.StatePatched):
            self._patch(event)
        elif self._is_on_branch(event, newest):
            if type(event) is ev.SubagentStarted:
                self._wake(event.namespace)
            self.apply(event)
        self._seq = max(self._seq, event.seq)
        return True

    def apply(self, event: Event) -> None:
        super().apply(event)
        if type(event) is ev.BlockStarted:
            self._holders[event.block_id] = event.message_id
        if isinstance(event, ev.BlockDelta | ev.BlockFinished):
            self._given_messages.changed[self._holders.get(event.block_id, "")] = None
        elif isinstance(event, ev.MessageStarted | ev.MessageFinished | ev.BlockStarted | ev.FeedbackGiven):
            self._given_messages.changed[event.message_id] = None
        elif isinstance(event, ev.ToolStarted | ev.ToolDelta | ev.ToolReady | ev.ToolRunning | ev.ToolFinished):
            self._given_calls.changed[event.tool_call_id] = None

    def view(self) -> View:
        """A message or a call that has not changed is the same object as in the view before."""
        live = super().view()
        self._surfaces = Surfaces(live.surfaces)  # which copies one before it changes it
        return replace(
            self._base,
            seq=live.seq,
            messages=self._standing(self._given_messages.current(), lambda message: message.id),
            tool_calls=self._standing(self._given_calls.current(), lambda call: call.message_id),
            state=live.state,
            subagents=list(map(copy, live.subagents)),
            interrupts=list(map(copy, live.interrupts)),
            custom=live.custom,
            surfaces=live.surfaces,
            runs=list(map(copy, live.runs)),
        )

    def _rebuild(self) -> None:
        """No `Late` reaches a client."""

    def _needs_more(self, event: Event, newest: str | None) -> bool:
        is_page = self._base.before is not None
        match event:
            case ev.RunStarted():
                return bool(event.retry_of) or event.parent_run_id != newest
            case ev.MessageFinished() | ev.RunRetrying():  # what it drew before the view was loaded must go too
                return bool(event.discarded)
            case ev.SubagentStarted() if is_page and self._paused is None:
                # It may be an earlier one, with a state, unless this run named it.
                return event.namespace not in self._subagents and f":{event.run_id}~" not in event.namespace[-1]
            case ev.BlockStarted(kind="ui") if is_page:  # a message on an older page may still draw
                return event.message_id not in self._messages
            case ev.ToolFinished() if is_page:  # a result brings its call onto the page
                return event.tool_call_id not in self._calls
        return False

    def _is_on_branch(self, event: Event, newest: str | None) -> bool:
        if isinstance(event, ev.FeedbackGiven):  # an edit may have kept the message's id
            return (message := self._messages.get(event.message_id)) is not None and message.run_id == event.run_id
        return event.run_id == newest or isinstance(event, ev.RunStarted | ev.InterruptResolved)

    def _wake(self, place: Namespace) -> None:
        if self._paused and place in self._paused and place not in self._subagents:
            self._states[place] = self._paused.pop(place)

    def _patch(self, event: ev.StatePatched) -> None:
        if (place := event.namespace) and place not in self._subagents:
            return  # the view has neither that state nor anywhere to show it
        self._states.setdefault(place, {})
        for step in event.patch:
            self._states[place] = patched_copy(self._states[place], step)


class _Given(Generic[T]):
    """The copies that views have. Only what has changed is copied again."""

    def __init__(self, first: list[T], live: Mapping[str, T], copied: Callable[[T], T]) -> None:
        self.changed: dict[str, None] = {}  # ids, in order
        self._copies: dict[str, T] = {item.id: item for item in first}
        self._live: Mapping[str, T] = live
        self._copied: Callable[[T], T] = copied

    def current(self) -> Iterable[T]:
        for id in self.changed:
            if item := self._live.get(id):
                self._copies[id] = self._copied(item)
        self.changed.clear()
        return self._copies.values()


def _copied(message: Message) -> Message:
    return replace(message, blocks=list(map(copy, message.blocks)))
