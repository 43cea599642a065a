"""The one filter between the log and a reader. What it lets through is a well-formed thread, with gaps in `seq`."""

from collections.abc import Mapping
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from runwire.model import events as ev
from runwire.model import jsontext
from runwire.model.events import Event, Namespace
from runwire.model.inputs import is_given
from runwire.model.request import Tool
from runwire.model.states import States
from runwire.model.surfaces import surface_id_of
from runwire.policy import hidden_state
from runwire.policy.visibility import NOTHING, Hidden, fits

_ATTACHMENTS = ("image", "file", "source", "data")


@dataclass(frozen=True)
class _Call:
    name: str = ""
    hides_arguments: bool = False
    hides_result: bool = False
    is_gone: bool = False  # with its subagent

    @property
    def hides_work(self) -> bool:
        """Its progress and its subagents may tell of either."""
        return self.hides_arguments or self.hides_result or self.is_gone


_SHOWN = _Call()


class Veil:
    """It is given every event in order: from the thread's first if a rule spans runs, and else from a run's first."""

    def __init__(self, rules: Mapping[str, Hidden], *, is_owner: bool) -> None:
        """`rules` has each agent of the thread."""
        self.kind = (is_owner, *sorted(rules.items()))  # veils of one kind make the same of the same events
        self.spans_runs = any(hidden.spans_runs for hidden in rules.values())
        self.blanked: set[str] = set()  # the questions about calls whose arguments are hidden
        self._rules = rules
        self._is_owner = is_owner
        self._hidden = NOTHING  # in the newest run
        self._client_tools: set[str] = set()
        self._pointers: set[hidden_state.Pointer] = set()  # of every agent so far, since they hand the state on
        self._states = States() if any(hidden.state for hidden in rules.values()) else None
        self._subagents: set[Namespace] = set()  # these four hold what is hidden
        self._messages: set[str] = set()
        self._blocks: set[str] = set()
        self._surfaces: set[str] = set()
        self._calls: dict[str, _Call] = {}
        self._open: dict[str, ev.MessageStarted] = {}
        self._in_result: dict[str, bool] = {}  # by open message: whether its next blocks belong to a hidden result

    def apply(self, events: list[Event]) -> list[Event]:
        """Other readers have the same events, so none is changed in place."""
        return [shown for event in events if (shown := self._show(event))]

    def _show(self, event: Event) -> Event | None:
        if type(event) is ev.BlockDelta:
            return None if event.block_id in self._blocks else event
        if type(event) is ev.SubagentStarted:
            self._start_subagent(event)
        is_inside = self._is_inside(event.namespace)
        match event:
            case ev.MessageEvent():
                return self._show_message(event, is_inside)
            case ev.ToolStarted():
                return self._start_call(event, is_inside)
            case ev.ToolDelta() | ev.ToolReady() | ev.ToolRunning() | ev.ToolFinished():
                return self._show_call(replace(event, namespace=()) if is_inside else event)
            case ev.InterruptRaised():  # the run waits for its answer, whoever asks
                return self._show_question(replace(event, namespace=()) if is_inside else event, is_inside)
            case ev.InterruptResolved():
                return self._show_answer(replace(event, namespace=()) if is_inside else event)
            case ev.StatePatched() if not is_inside:
                return self._show_patch(event)
            case ev.RunStarted():
                self._start_run(event)
            case ev.FeedbackGiven() if event.message_id in self._messages:
                return None
            case ev.ThreadUpdated() if event.sharing and not self._is_owner:
                return None
        return None if is_inside else event

    def _is_inside(self, namespace: Namespace) -> bool:
        return any(namespace[: n + 1] in self._subagents for n in range(len(namespace)))

    def _start_run(self, event: ev.RunStarted) -> None:
        self._hidden = NOTHING if event.agent is None else self._rules[event.agent]
        self._pointers.update(self._hidden.state)
        declared = (event.private or {}).get("tools", []) if self.spans_runs else []
        offered = {tool.name for tool in msgspec.convert(declared, list[Tool], from_attributes=True)}
        self._client_tools = offered.intersection(self._hidden.client_tools)  # a request can declare any name

    def _start_subagent(self, event: ev.SubagentStarted) -> None:
        names = event.name, event.namespace[-1].partition(":")[0]
        if self._call(event.tool_call_id).hides_work or any(fits(name, self._hidden.subagents) for name in names):
            self._subagents.add(event.namespace)

    def _show_message(self, event: ev.MessageEvent, is_inside: bool) -> Event | None:
        match event:
            case ev.MessageStarted():
                self._open[event.message_id] = event
                self._in_result[event.message_id] = event.role == "tool" and bool(self._hidden.results)
                if is_inside:
                    self._messages.add(event.message_id)
                elif event.parent_message_id in self._messages:
                    return replace(event, parent_message_id=None)
            case ev.MessageFinished():
                del self._open[event.message_id], self._in_result[event.message_id]
            case ev.BlockStarted() if self._hides_block(event, is_inside):
                self._blocks.add(event.block_id)
                return None
            case ev.BlockFinished() if event.block_id in self._blocks:
                self._blocks.remove(event.block_id)
                return None
        return None if is_inside else event

    def _hides_block(self, block: ev.BlockStarted, is_inside: bool) -> bool:
        message = self._open[block.message_id]
        if block.kind == "toolResult":
            call = self._call(block.tool_call_id)
            self._in_result[block.message_id] = call.is_gone or (
                call.hides_result and not self._is_own(message.message_id)
            )
            return is_inside or call.is_gone
        # A provider's result stands in the model's own message, and ends where the model goes on.
        self._in_result[block.message_id] &= message.role == "tool" or block.kind in _ATTACHMENTS
        is_hidden = is_inside or self._in_result[block.message_id]
        if block.kind == "ui" and message.role == "assistant":
            surface = surface_id_of(block.data)
            if isinstance(block.data, dict) and "createSurface" in block.data:
                (self._surfaces.add if is_hidden else self._surfaces.discard)(surface)
            return is_hidden or surface in self._surfaces
        return is_hidden or (block.kind == "reasoning" and self._hidden.reasoning)

    def _call(self, id: str | None) -> _Call:
        return self._calls.get(id or "", _SHOWN)

    def _is_own(self, message_id: str | None) -> bool:
        """Whether the reader sent this open message itself."""
        message = self._open.get(message_id or "")
        return self._is_owner and message is not None and is_given(message)

    def _start_call(self, event: ev.ToolStarted, is_inside: bool) -> Event | None:
        """`executor` alone does not make a call the client's: it is also that when a backend does not say."""
        name, hidden = event.name, self._hidden
        is_declared = self._is_owner and event.executor == "client" and name in self._client_tools
        is_own = is_declared or self._is_own(event.message_id)
        hides_result = is_inside or fits(name, hidden.results)  # unless the reader sends it
        call = _Call(name, fits(name, hidden.arguments) and not is_own, hides_result, is_inside and not is_own)
        if call.hides_work:
            self._calls[event.tool_call_id] = call
        if is_inside:
            return replace(event, namespace=(), message_id=None) if is_own else None
        must_not_run = event.executor == "client" and (call.hides_arguments or not self._is_owner)
        return replace(event, executor="agent") if must_not_run else event

    def _show_call(self, event: ev.ToolDelta | ev.ToolReady | ev.ToolRunning | ev.ToolFinished) -> Event | None:
        call = self._call(event.tool_call_id)
        if call.is_gone:
            return None
        match event:
            case ev.ToolDelta() if call.hides_arguments:
                return None
            case ev.ToolReady() if call.hides_arguments:
                return replace(event, arguments={})
            case ev.ToolRunning() if call.hides_work:
                return replace(event, progress=None)
            case ev.ToolFinished() if self._is_own(event.message_id):
                return event
            case ev.ToolFinished() if call.hides_result or (call.hides_arguments and event.status != "success"):
                return replace(event, result=None, payload=None)  # a failure tends to quote the arguments
        return event

    def _show_question(self, event: ev.InterruptRaised, is_inside: bool) -> Event:
        call, data = self._call(event.tool_call_id), event.data if isinstance(event.data, dict) else {}
        if event.tool_call_id is None and "arguments" in data:  # about a call that the backend never announced
            name = str(data.get("name"))
            call = _Call(name, fits(name, self._hidden.arguments), is_gone=is_inside)
        if call.is_gone:
            event = replace(event, tool_call_id=None)
        if not (call.hides_arguments or (call.is_gone and event.kind == "approval")):
            return event
        self.blanked.add(event.interrupt_id)
        message = "Go ahead?" if call.is_gone else f"Run {call.name}?"
        choices = {"decisions": data["decisions"]} if "decisions" in data else None
        return replace(event, message=message, data=choices, editable=False)

    def _show_answer(self, event: ev.InterruptResolved) -> Event:
        if event.interrupt_id not in self.blanked:
            return event
        answer = event.answer if isinstance(event.answer, dict) else {}
        return replace(event, answer={key: answer[key] for key in ("approved", "reason") if key in answer} or None)

    def _show_patch(self, event: ev.StatePatched) -> Event | None:
        if self._states is None:
            return event
        state = self._states.apply(event)
        if not self._pointers:
            return event
        if (patch := hidden_state.shown_patch(event.patch, self._pointers)) is None:
            patch = [{"op": "replace", "path": "", "value": jsontext.copy(hidden_state.shown(state, self._pointers))}]
        return replace(event, patch=patch) if patch else None
