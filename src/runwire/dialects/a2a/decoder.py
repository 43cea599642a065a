"""One message, or one task up to its end or its next question, over as many connections as that takes."""

from runwire.dialects import failures, handover
from runwire.dialects.a2a.artifacts import Artifacts
from runwire.dialects.a2a.parts import Parts
from runwire.dialects.a2a.wire import ITEM, A2aOptions, Item, Status, digest, text_of
from runwire.dialects.base import Decoder
from runwire.model import jsontext
from runwire.model.errors import RunFailure
from runwire.model.writer import Writer

_QUESTIONS = {"input_required": "input", "auth_required": "auth"}
_CANCELLED = ("canceled", "cancelled")
# JSON-RPC's invalid request, unknown method and invalid params; A2A's unsupported operation, content and version.
_MISMATCHES = (-32600, -32601, -32602, -32004, -32005, -32009)


class A2aDecoder(Decoder):
    def __init__(self, writer: Writer, options: A2aOptions) -> None:
        super().__init__(writer, options)
        self._parts = Parts(writer, options)
        self._task: str | None = None
        self._artifacts = Artifacts(writer, self._parts, "")
        self._said: set[str] = set()  # digests of the messages that are logged
        self._last_status = ""
        self._rejoined = False
        self._stale: str | None = None  # the status that this run answers, which a snapshot may still show
        memo, request = writer.memo, writer.request
        self._restarted = bool(request and not writer.memo_key and "checkpoint" in memo)
        if self._restarted:
            self._stale = memo["checkpoint"].get("stale")
            self._enter(memo["task"])
        elif request and request.answers and handover.continues(request):
            self._stale = memo.get("asked")

    def feed(self, name: bytes, payload: bytes) -> None:
        item = jsontext.parse(payload, ITEM)
        if item.error:
            self._error(item, payload)
            return
        item = item.result or item
        item = item.artifact_update or item.status_update or item.task or item.message or item
        if item.artifact:
            if self._task is None:
                self._begin(item.task_id, item.context_id)
            (self._artifacts.append if item.append else self._artifacts.put)(item.artifact)
            if item.last_chunk:
                self._artifacts.close(item.artifact.artifact_id)
            self.progress += 1
        elif item.status:
            self._task_changed(item, item.status)
        elif (item.parts is not None or item.message_id) and not item.is_users:
            self._say(item, is_answer=True)
            if self._task is None:
                self._remember(None, item.context_id)
                self._finish()

    def _error(self, item: Item, payload: bytes) -> None:
        checkpoint = self.writer.memo.get("checkpoint", {})
        if item.id == "subscribe" and self.writer.request and not checkpoint.get("poll"):
            self.writer.checkpoint(poll=True)  # a task that ended meanwhile can be fetched, but not subscribed to
            return
        failure = failures.reported(payload)
        if isinstance(item.error, dict) and item.error.get("code") in _MISMATCHES:
            message = "The agent refused the request. Check the options version, binding and streaming, and the input."
            raise RunFailure("upstream_rejected", message, cause=failure.cause)
        raise failure

    def _begin(self, task: str | None, context: str | None) -> None:
        self._enter(task or "")
        self._remember(task, context)
        if task and self.writer.request:
            self.writer.checkpoint(stale=self._stale, poll=False)

    def _remember(self, task: str | None, context: str | None) -> None:
        if request := self.writer.request:
            known = request.memo.get("context") if handover.continues(request) else None
            self.writer.remember(seen=request.run_id, task=task, context=context or known)

    def _enter(self, task: str) -> None:
        self._task, self._artifacts = task, Artifacts(self.writer, self._parts, task)
        history = self.writer.ledger.history
        for message in history.messages if history else ():
            self._artifacts.restore(message)
            marks = (block.private or {} for block in message.blocks)
            self._said.update(mark["said"] for mark in marks if mark.get("in") == task)

    def _task_changed(self, item: Item, status: Status) -> None:
        is_snapshot = item.task_id is None and isinstance(item.id, str)
        self._rejoined |= is_snapshot and bool(self._task and self.writer.request)
        if self._task is None:
            self._begin(item.id if is_snapshot else item.task_id, item.context_id)
        state = status.state.lower().removeprefix("task_state_").replace("-", "_")
        key = digest([state, (status.message.message_id, status.message.said) if status.message else status.timestamp])
        if is_snapshot and key == self._stale:
            return
        self.progress += key != self._last_status
        self._last_status, self._stale = key, None
        if state == "completed" and self._rejoined and not is_snapshot and self._artifacts:
            # A chunk can be both in a subscription's snapshot and after it, so the stored task has the last word.
            self.writer.checkpoint(poll=True)
            return
        message = status.message if status.message and not status.message.is_users else None
        missed = _since_the_user_spoke(item.history or [], message)
        if state == "completed" and missed and not (message or item.artifacts):
            message = missed.pop()
        for earlier in missed:
            self._say(earlier, is_answer=False)
        for artifact in item.artifacts or ():
            self._artifacts.put(artifact, in_snapshot=True)
        self._act_on(state, key, message)

    def _act_on(self, state: str, key: str, message: Item | None) -> None:
        text = text_of(message.said) if message else ""
        if state == "rejected":
            declined = RunFailure("upstream_rejected", "The agent declined the task.", cause=text[:1000] or None)
            declined.is_refusal = True
            raise declined
        if state == "failed":
            raise failures.reported(text or "The task failed.")
        if message:
            self._say(message, is_answer=state == "completed", with_text=state not in _QUESTIONS)
        if state in _QUESTIONS:
            self.writer.remember(asked=key)
            if not (self._restarted and self.writer.asking):
                self.writer.ask(_QUESTIONS[state], message=text or None)
            self._finish()
        elif state in _CANCELLED:
            self.writer.stopped("cancelled")
            self.ended = True
        elif state == "completed":
            self._finish()

    def _say(self, message: Item, *, is_answer: bool, with_text: bool = True) -> None:
        key = digest([message.message_id, message.said, is_answer])
        if key in self._said and message.message_id:
            return
        self._said.add(key)
        mark, text = {"in": self._task, "said": key}, text_of(message.said)
        if text and with_text and not (is_answer and self._artifacts.repeats(text)):
            # A closing word belongs after the artifacts, and the message with the status lines may be before them.
            if is_answer and self._artifacts:
                self.writer.end_message()
            block = self.writer.block("text" if is_answer else "status")
            block.write(text)
            block.close(mark)
        for part in message.said:
            if part.text is None:
                self._parts.write(part, self.writer, None, mark)

    def _finish(self) -> None:
        self._artifacts.close_all()
        self.writer.stopped("stop")
        self.ended = True


def _since_the_user_spoke(history: list[Item], current: Item | None) -> list[Item]:
    start = max((n + 1 for n, message in enumerate(history) if message.is_users), default=0)
    return [m for m in history[start:] if m.message_id and not (current and m.message_id == current.message_id)]
