"""One answer of a Dify app. Which kind of app it is shows in the stream."""

from collections.abc import Callable
from typing import Any

import msgspec

from runwire.dialects import failures
from runwire.dialects.base import Decoder
from runwire.dialects.dify import forms
from runwire.dialects.dify.answer import Answer
from runwire.dialects.dify.nodes import Nodes
from runwire.dialects.dify.request import resumes
from runwire.dialects.dify.thoughts import Thoughts
from runwire.dialects.dify.wire import EVENT, FORM, HEAD, Data, Event
from runwire.model import jsontext
from runwire.model.writer import Writer

_NO_DATA = Data()
_OWN = ("message", "agent_message", "error", "human_input_required")  # events that `feed` reads itself


class DifyDecoder(Decoder):
    def __init__(self, writer: Writer, options: Any) -> None:
        super().__init__(writer, options)
        self._resumed = bool(writer.request and resumes(writer.request))
        paused = writer.memo["paused"] if self._resumed else {}
        self._answer = answer = Answer(writer, paused.get("answer", ""))
        self._nodes = nodes = Nodes(writer, self.usage, paused.get("nodes", ()))
        self._thoughts = thoughts = Thoughts(writer, answer)
        self._forms = dict.fromkeys(paused.get("forms", ()))
        self._asked = False
        self._task: str | None = None
        self._workflow: str | None = paused.get("workflow")
        self._is_chat = self._resumed and options.app != "workflow"
        self._message_ended = self._workflow_ended = False
        self._handlers: dict[str, Callable[[Event, Data], None]] = {
            "text_chunk": lambda _, data: answer.add(data.text, data.from_variable_selector),
            "reasoning_chunk": lambda _, data: writer.reasoning(data.reasoning or ""),
            "message_replace": lambda event, _: answer.replace(event.answer or ""),
            "text_replace": lambda _, data: answer.replace(data.text or ""),
            "message_file": lambda event, _: answer.attach(event),
            "agent_thought": lambda event, _: thoughts.read(event),
            "message_end": self._message_end,
            "workflow_started": self._workflow_started,
            "workflow_paused": self._workflow_paused,
            "workflow_finished": self._workflow_finished,
            **dict.fromkeys(("node_started", "iteration_started", "loop_started"), lambda _, data: nodes.start(data)),
            **dict.fromkeys(
                ("node_finished", "iteration_completed", "loop_completed"), lambda _, data: nodes.finish(data)
            ),
        }

    def feed(self, name: bytes, payload: bytes) -> None:
        try:
            event = jsontext.parse(payload, EVENT)
        except msgspec.ValidationError:
            if jsontext.parse(payload, HEAD).event in (*_OWN, *self._handlers):
                raise
            return
        if event.task_id != self._task and event.task_id:
            self._identify(event)
        kind = event.event
        if kind == "message" or kind == "agent_message":
            self._answer.add(event.answer, event.from_variable_selector)
        elif handler := self._handlers.get(kind):
            handler(event, event.data or _NO_DATA)
        elif kind == "human_input_required":
            self._workflow = event.workflow_run_id or self._workflow
            self._ask(payload)
        elif kind == "error":
            raise failures.reported(payload)

    def body_ended(self) -> None:
        if self._asked:
            self._workflow_paused(Event(), _NO_DATA)
        elif self._workflow_ended:
            self._finish()

    def flush(self) -> None:
        self._answer.next_model()

    def _identify(self, event: Event) -> None:
        self._task = event.task_id
        self._is_chat |= bool(event.conversation_id)
        if request := self.writer.request:
            ids = {"conversation": event.conversation_id, "message": event.message_id}
            kept = {name: id for name, id in ids.items() if id or not self._resumed}
            self.writer.remember(seen=request.run_id, task=event.task_id, **kept)

    def _ask(self, payload: bytes) -> None:
        form = jsontext.parse(payload, FORM).data
        if form.form_id not in self._forms:  # a resumed stream may still show one that has just been submitted
            self._forms[form.form_id], self._asked = None, True
            forms.ask(self.writer, form)

    def _workflow_started(self, event: Event, _: Data) -> None:
        self._workflow = event.workflow_run_id or self._workflow or ""

    def _workflow_paused(self, event: Event, _: Data) -> None:
        if self._asked:
            done = {"answer": self._answer.whole, "nodes": list(self._nodes.done), "forms": list(self._forms)}
            self.writer.remember(paused={"workflow": self._workflow, **done})
            self._finish()

    def _workflow_finished(self, event: Event, data: Data) -> None:
        if data.status == "failed":
            raise failures.reported(data.error or "The workflow failed.")
        self._workflow_ended = True
        if data.status == "stopped":
            self.writer.stopped("cancelled")
        outputs = data.outputs if isinstance(data.outputs, dict) else {}
        if not self._is_chat:
            self._show(outputs)
            for file in data.files or ():
                self._answer.attach(file)
        elif self._resumed and not self._answer.pieces and isinstance(text := outputs.get("answer"), str):
            self._answer.add(text.removeprefix(self._answer.whole))  # it ended before we were listening
        # A chatflow's `message_end` comes before this event or after it, depending on Dify's version.
        if self._message_ended or not self._is_chat:
            self._finish()

    def _show(self, outputs: dict[str, Any]) -> None:
        """A workflow's result: one text is the answer, unless it was streamed, and anything more is data."""
        if self._answer.replaced:
            return
        values = {name: value for name, value in outputs.items() if not _is_file(value)}
        match list(values.values()):
            case [str(text)]:
                self._answer.add("" if self._answer.pieces else text)
            case [_, *_]:
                self._answer.next_model()
                self.writer.block("data", name="outputs", data=values).close()

    def _message_end(self, event: Event, _: Data) -> None:
        self._message_ended = True
        self._answer.next_model()
        self._thoughts.settle()
        for file in event.files or ():
            if self._workflow is not None or file.transfer_method == "tool_file":  # a chat lists the user's too
                self._answer.attach(file)
        if metadata := event.metadata:
            for cited in () if self._answer.replaced else metadata.retriever_resources or ():
                self.writer.source(None, cited.document_name, cited.content)
            if metadata.usage and not self._resumed:  # after a pause it would count the first part again
                self.count(input=metadata.usage.prompt_tokens, output=metadata.usage.completion_tokens)
        if self._workflow is None or self._workflow_ended:
            self._finish()

    def _finish(self) -> None:
        self._nodes.close()
        self.writer.stopped("content_filter" if self._answer.replaced else self.writer.reason or "stop")
        self.ended = True


def _is_file(value: Any) -> bool:
    items = value if isinstance(value, list) and value else [value]
    return all(isinstance(item, dict) and "dify_model_identity" in item for item in items)
