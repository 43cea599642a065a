"""The log's events as AG-UI's, apart from a response's first and last."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from runwire.model import events as ev
from runwire.model.events import Event
from runwire.model.inputs import is_given
from runwire.model.reducer import block_of
from runwire.model.surfaces import Surface
from runwire.model.view import Block
from runwire.protocols.ag_ui import messages
from runwire.protocols.ag_ui.calls import Calls
from runwire.protocols.ag_ui.output import Client, Json, Output
from runwire.protocols.ag_ui.subagents import Subagents
from runwire.protocols.ag_ui.surfaces import Drawings
from runwire.protocols.ag_ui.texts import Texts

USER_MESSAGE = "USER_MESSAGE"  # only in a replay: no event of AG-UI can carry a user's images and files


class Translator:
    def __init__(
        self,
        client: Client,
        held: Collection[str] = (),
        surfaces: dict[str, Surface] | None = None,
        waiting: Iterable[str] = (),
    ) -> None:
        """`held` are the ids of the messages that the client sent, which it would double if they came back.

        `surfaces` and the calls that are `waiting` for the client are those from before the first event.
        """
        self.out = Output()
        self.texts = Texts(self.out)
        self.calls = Calls(self.out, client, waiting)
        self.ending: ev.RunFinished | None = None
        self.questions: dict[str, Json] = {}  # that are open
        self._asked: dict[str, ev.InterruptRaised] = {}  # the same, as the log has them
        self._client = client
        self._held = held
        self._subagents = Subagents(self.out)
        self._drawings = Drawings(self.out, client, surfaces)
        self._answers: dict[str, bool] = {}  # by open message of an assistant: whether it was adopted
        self._said: dict[str, list[Block]] = {}  # by open message of the user
        self._said_blocks: dict[str, Block] = {}
        self._steps: defaultdict[tuple[str | None, str], int] = defaultdict(int)

    def apply(self, events: Iterable[Event]) -> None:
        for event in events:
            if type(event) is ev.BlockDelta:
                self._write(event)
            elif isinstance(event, ev.MessageEvent):
                self._apply_message(event)
            elif isinstance(event, ev.ToolEvent):
                self._apply_tool(event)
            elif isinstance(event, ev.LifecycleEvent):
                self._apply_lifecycle(event)
            else:
                self._apply_data(event)

    def replay(self, events: Iterable[Event]) -> list[Json]:
        """Catch up with events that the client gets as a snapshot."""
        self.out.is_replay = True
        self.apply(events)
        self.out.is_replay = self.out.is_stale = False
        return self.take()

    def take(self) -> list[Json]:
        self._drawings.fill_in()
        taken = self.out[:]
        self.out.clear()
        return taken

    def _is_nested(self, event: Event) -> bool:
        return bool(event.namespace) and not self._client.reads_tags

    def _write(self, event: ev.BlockDelta) -> None:
        if block := self._said_blocks.get(event.block_id):
            block.text = (block.text or "") + event.delta
        elif event.namespace and self._is_nested(event):
            self._subagents.write(event)
        elif event.delta:
            self.texts.write(event)

    def _apply_message(self, event: ev.MessageEvent) -> None:
        match event:
            case ev.MessageStarted(role="user", namespace=()):
                self._subagents.forget()
                if event.message_id not in self._held:
                    self._said[event.message_id] = []
            case ev.MessageStarted(role="assistant") if event.message_id not in self._held:
                self._answers[event.message_id] = is_given(event)
            case ev.BlockStarted() if event.message_id in self._answers:
                self._start_block(event)
            case ev.BlockStarted() if event.message_id in self._said and event.kind != "ui":  # which is an action
                self._said_blocks[event.block_id] = block_of(event)
                self._said[event.message_id].append(self._said_blocks[event.block_id])
            case ev.BlockFinished():
                self._said_blocks.pop(event.block_id, None)
                self.texts.end_block(event.block_id)
                self._subagents.end_block(event.block_id)
            case ev.MessageFinished():
                self._answers.pop(event.message_id, None)
                self.texts.end_message(event)
                blocks = self._said.pop(event.message_id, None)
                if blocks and self.out.is_replay:
                    self.out.send(USER_MESSAGE, messageId=event.message_id, content=messages.user_content(blocks))
                elif blocks or event.discarded:
                    self.out.is_stale = True

    def _start_block(self, event: ev.BlockStarted) -> None:
        tag = self._subagents.tag(event.namespace)
        if event.kind == "ui":
            self._drawings.draw(event.data)
        elif self._is_nested(event):
            self._subagents.start_block(event)
        elif content := messages.attachment(block_of(event)):
            self.out.show(event.block_id, event.kind, content, tag)
        else:
            self.texts.start_block(event, tag)

    def _apply_tool(self, event: ev.ToolEvent) -> None:
        if self._is_nested(event):
            self._subagents.follow_call(event)
        match event:
            case ev.ToolStarted():
                tag, is_adopted = self._subagents.tag(event.namespace), self._answers.get(event.message_id or "", False)
                self.calls.start(event, tag, is_adopted=is_adopted, is_held=event.message_id in self._held)
            case ev.ToolFinished():
                self.calls.finish(event, is_held=event.message_id in self._held)
            case ev.ToolDelta() | ev.ToolReady() | ev.ToolRunning():
                self.calls.apply(event)

    def _apply_lifecycle(self, event: ev.LifecycleEvent) -> None:
        tag = self._subagents.tag(event.namespace)
        match event:
            case ev.RunStarted():
                self.ending, self.calls.released = None, []
                self._end_steps()
                self._subagents.cancel_open()
            case ev.RunFinished():
                self.ending = event
                if event.status in ("complete", "interrupted"):
                    self.calls.release(self._asked.values())
                self.out.is_stale |= bool(self.calls.unsafe())
            case ev.RunRetrying() if event.discarded:
                self.out.is_stale = True
            case ev.SubagentStarted():
                self._subagents.start(event)
            case ev.SubagentFinished():
                self._subagents.finish(event, self.questions.values())
            case ev.InterruptRaised():
                self._asked[event.interrupt_id] = event
                call = self.calls.described(event.tool_call_id)
                self.questions[event.interrupt_id] = messages.question(event, tag, call)
            case ev.InterruptResolved():
                self.questions.pop(event.interrupt_id, None)
                self._asked.pop(event.interrupt_id, None)
            case ev.StepStarted():  # AG-UI has one open step of a name, where parallel tasks may share it
                self._steps[tag, event.name] += 1
                if self._steps[tag, event.name] == 1:
                    self.out.send("STEP_STARTED", stepName=event.name, subagentRunId=tag)
            case ev.StepFinished():
                self._steps[tag, event.name] -= 1
                if self._steps[tag, event.name] == 0:
                    self.out.send("STEP_FINISHED", stepName=event.name, subagentRunId=tag)

    def _end_steps(self) -> None:
        """Where the events that a retry inherits end."""
        for (tag, name), count in self._steps.items():
            if count:
                self.out.send("STEP_FINISHED", stepName=name, subagentRunId=tag)
        self._steps.clear()

    def _apply_data(self, event: Event) -> None:
        match event:
            case ev.StatePatched(patch=[]):
                pass
            case ev.StatePatched() if event.namespace:
                self._subagents.patch_state(event)
            case ev.StatePatched(patch=[{"op": "replace", "path": "", "value": state}]):
                self.out.append({"type": "STATE_SNAPSHOT", "snapshot": state})
            case ev.StatePatched():
                self.out.send("STATE_DELTA", delta=event.patch)
            case ev.Custom():
                self._send_custom(event)

    def _send_custom(self, event: ev.Custom) -> None:
        name, tag = event.channel.removeprefix("custom:"), self._subagents.tag(event.namespace)
        data = messages.fitting(event.data)
        if event.id is None or event.transient:
            self.out.send("CUSTOM", name=name, subagentRunId=tag)
            self.out[-1]["value"] = data  # which may be null
        else:
            id = "custom~" + "/".join((*event.namespace, name, event.id))
            self.out.show(id, name, data if isinstance(data, dict) else {"value": data}, tag)
