"""Subagents: AG-UI's events for their lives, and an activity for each, which no client takes for the answer."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from runwire.model import events as ev
from runwire.model.events import Namespace
from runwire.model.reducer import block_of
from runwire.model.view import TEXT_KINDS
from runwire.protocols.ag_ui import messages
from runwire.protocols.ag_ui.output import MAX_DELTA, Json, Output, present


@dataclass
class Subagent:
    id: str  # its `subagentRunId`
    run_id: str
    status: str = "running"
    parts: int = 0


@dataclass
class Part:
    subagent: Subagent
    path: str
    text: list[str] = field(default_factory=list)


class Subagents:
    """A JSON patch cannot add to a string, so a text is a list of pieces, which are joined when it ends."""

    def __init__(self, out: Output) -> None:
        self._out = out
        self._known: dict[Namespace, Subagent] = {}
        self._texts: dict[str, Part] = {}
        self._calls: dict[str, Part] = {}

    def tag(self, namespace: Namespace) -> str | None:
        return self._known[namespace].id if namespace in self._known else None

    def start(self, event: ev.SubagentStarted) -> None:
        """One that paused in an earlier run goes on in its activity. AG-UI lets an id start only once in a run."""
        earlier, parent = self._known.get(event.namespace), self.tag(event.namespace[:-1])
        goes_on = earlier and earlier.status in ("interrupted", "cancelled") and earlier.run_id != event.run_id
        subagent = earlier if earlier and goes_on else Subagent(f"{event.namespace[-1]}~{event.seq}", event.run_id)
        self._known[event.namespace], subagent.run_id, subagent.status = subagent, event.run_id, "running"
        names = present(
            subagentRunId=subagent.id, name=event.name, parentSubagentRunId=parent, parentToolCallId=event.tool_call_id
        )
        self._out.send("SUBAGENT_STARTED", **names)
        if goes_on:
            self._set(subagent, "", status="running")
        else:
            content = names | {"namespace": event.namespace, "status": "running", "state": {}, "parts": []}
            self._out.show(f"subagent~{subagent.id}", "subagent", content)

    def finish(self, event: ev.SubagentFinished, questions: Iterable[Json]) -> None:
        subagent = self._known[event.namespace]
        subagent.status = event.status
        error = event.error and {"code": event.error.code, "message": event.error.message}
        self._set(subagent, "", status=event.status, error=error)
        if event.status in ("failed", "cancelled"):
            error = error or {"code": event.status, "message": "The subagent was stopped before it finished."}
            self._out.send("SUBAGENT_ERROR", subagentRunId=subagent.id, **error)
        else:
            asked = [question["id"] for question in questions if question.get("subagentRunId") == subagent.id]
            outcome = present(type="success" if event.status == "complete" else "suspended", interruptIds=asked or None)
            self._out.send("SUBAGENT_FINISHED", subagentRunId=subagent.id, outcome=outcome)

    def cancel_open(self) -> None:
        """Where the events that a retry inherits end."""
        for namespace, subagent in self._known.items():
            if subagent.status == "running":
                self.finish(ev.SubagentFinished("cancelled", namespace=namespace), ())

    def forget(self) -> None:
        """A new turn begins, and a response that starts there knows of no earlier subagent."""
        self._known = {namespace: known for namespace, known in self._known.items() if known.status == "running"}

    def patch_state(self, event: ev.StatePatched) -> None:
        patch = [step | {key: f"/state{step[key]}" for key in ("path", "from") if key in step} for step in event.patch]
        self._patch(self._known[event.namespace], patch)

    def start_block(self, event: ev.BlockStarted) -> None:
        if event.kind in TEXT_KINDS:
            self._texts[event.block_id] = self._add(event.namespace, {"kind": event.kind, "text": []})
        elif content := messages.attachment(block_of(event)):
            self._add(event.namespace, {"kind": event.kind} | content)

    def write(self, event: ev.BlockDelta) -> None:
        if part := self._texts.get(event.block_id):
            for at in range(0, len(event.delta), MAX_DELTA):
                part.text.append(piece := event.delta[at : at + MAX_DELTA])
                self._patch(part.subagent, [{"op": "add", "path": f"{part.path}/text/-", "value": piece}])

    def end_block(self, block_id: str) -> None:
        part = self._texts.pop(block_id, None)
        if part and len(part.text) > 1 and len(text := "".join(part.text)) <= MAX_DELTA:
            self._set(part.subagent, part.path, text=[text])

    def follow_call(self, event: ev.ToolEvent) -> None:
        match event:
            case ev.ToolStarted():
                content = {"kind": "toolCall", "toolCallId": event.tool_call_id, "name": event.name}
                self._calls[event.tool_call_id] = self._add(event.namespace, content | {"status": "started"})
            case ev.ToolReady() if part := self._calls.get(event.tool_call_id):
                self._set(part.subagent, part.path, status="ready", arguments=messages.fitting(event.arguments))
            case ev.ToolRunning() if part := self._calls.get(event.tool_call_id):
                self._set(part.subagent, part.path, status="running", progress=messages.fitting(event.progress))
            case ev.ToolFinished() if part := self._calls.pop(event.tool_call_id, None):
                self._set(part.subagent, part.path, status=event.status, result=messages.fitting(event.result))

    def _add(self, namespace: Namespace, content: Json) -> Part:
        subagent = self._known[namespace]
        subagent.parts += 1
        self._patch(subagent, [{"op": "add", "path": "/parts/-", "value": content}])
        return Part(subagent, f"/parts/{subagent.parts - 1}")

    def _set(self, subagent: Subagent, path: str, **fields: object) -> None:
        patch = [{"op": "add", "path": f"{path}/{name}", "value": value} for name, value in present(**fields).items()]
        self._patch(subagent, patch)

    def _patch(self, subagent: Subagent, patch: list[Json]) -> None:
        self._out.send("ACTIVITY_DELTA", messageId=f"subagent~{subagent.id}", activityType="subagent", patch=patch)
