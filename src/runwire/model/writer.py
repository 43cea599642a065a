"""The one writer. Backends say what they saw; it assigns ids, and opens and closes things in order."""

from collections.abc import Sequence
from typing import Any

import jsonpatch
import msgspec

from runwire.model import events as ev
from runwire.model import jsontext, surfaces
from runwire.model.diffs import diff, masked_diff
from runwire.model.errors import RunFailure
from runwire.model.events import Private, RunEnding, ToolEnding
from runwire.model.ledger import Ledger, Scope, check_room
from runwire.model.messages import MessageWriter
from runwire.model.outbox import Outbox
from runwire.model.parts import CUT_SHORT, OpenCall
from runwire.model.patches import BAD_PATCH
from runwire.model.reducer import update_memo
from runwire.model.view import View

FULL = 1 << 20  # bytes of uncommitted output at which `drain` waits
_FULL_COUNT = 500  # or events: a commit costs its readers more for their number than for their size
MAX_NESTING = 32  # of subagents


class Writer(MessageWriter):
    """Writes one agent's output. It never waits; call `drain` between writes so that a fast producer is slowed."""

    def __init__(self, ledger: Ledger, scope: Scope, parent: "Writer | None" = None) -> None:
        super().__init__(ledger, scope)
        self.request = parent.request if parent else None
        self.asked: list[str] | None = parent.asked if parent else None  # if set, gets the ids of its questions
        self.runs_unseen = bool(parent and parent.runs_unseen)
        self.is_remote = bool(parent and parent.is_remote)
        self.memo_key: str = parent.memo_key if parent else ""

    @classmethod
    def for_run(cls, outbox: Outbox, history: View | None = None, catalogs: Sequence[dict[str, Any]] = ()) -> "Writer":
        ledger = Ledger(outbox, history, catalogs)
        scope = ledger.scopes[()] = Scope((), history)
        writer = cls(ledger, scope)
        if history:
            scope.state = jsontext.copy(history.state)
            for old in history.tool_calls:
                if old.pending:
                    call = OpenCall(
                        writer, old.id, old.name, old.backend_id, old.executor, old.message_id, old.namespace
                    )
                    call.arguments = old.arguments
        scope.state_is_logged = True
        return writer

    def fork(self) -> "Writer":
        """Another writer for the same agent, for a message that is written at the same time as this one's."""
        lane = Writer(self.ledger, self.scope, self)
        lane.written, lane.origin = self.written, self.origin
        return lane

    def subagent(self, name: str, id: str | None = None, call: OpenCall | None = None) -> "Writer":
        """Start a subagent, or get the one that is open under that name and id. End it as a run is ended."""
        if len(self.namespace) >= MAX_NESTING:
            raise RunFailure("invalid_output", f"The backend nests subagents more than {MAX_NESTING} deep.")
        step = f"{self._plain(name).replace(':', '-') or 'agent'}:{self._plain(id or self.outbox.new_id())}"
        namespace = (*self.namespace, step)
        if child := self.scope.children.get(namespace):
            return child
        check_room(self.ledger.scopes, "agents")
        child = Writer(self.ledger, Scope(namespace, self.ledger.history), self)
        child.scope.ended = self.scope.ended
        if not self.scope.ended:
            self.ledger.put(ev.SubagentStarted(name, call.id if call else None), namespace)
            self.ledger.scopes[namespace], self.scope.children[namespace] = child.scope, child
            earlier = self.ledger.history.subagents if self.ledger.history else []
            paused = (old for old in earlier if old.namespace == namespace and not old.is_over)
            child.scope.state = jsontext.copy(next((old.state for old in paused), None) or {})
        return child

    def answer(self, call: OpenCall, result: Any = None, status: ToolEnding = "success", id: str | None = None) -> None:
        """Give a call its result, in a tool message. The message that holds the call ends here, if it is this one."""
        call.settle()
        if not call.pending:
            return
        if self.message_id == call.message_id and not self.streaming:
            self.end_message()
        lane = self.fork()
        lane.begin_message("tool", self.outbox.new_id(id and jsontext.whole(id)), call.message_id)
        lane.block("toolResult", tool_call_id=call.id)
        call.end(status, result, None if self.scope.ended else lane.message_id)
        lane.end_message()

    def start_step(self, name: str) -> None:
        check_room(self.scope.steps, "steps")
        self.emit(ev.StepStarted(name))
        self.scope.steps.append(name)

    def end_step(self, name: str) -> None:
        if name in self.scope.steps:
            self.scope.steps.remove(name)
            self.emit(ev.StepFinished(name))

    @property
    def state(self) -> Any:
        """This agent's state. Change it only through `set_state` or `patch_state`."""
        return self.scope.state

    def set_state(self, state: Any) -> None:
        """The whole state. The log keeps only what changed."""
        scope, masking = self.scope, self.outbox.masking
        if scope.state_is_masked:
            patch, state = masked_diff(scope.state, _copy(state), masking)
        else:
            patch = diff(scope.state, state := masking.value(_copy(state)))
        scope.state_is_masked = True
        if patch:
            self._log_state(patch, state)

    def patch_state(self, patch: list[dict[str, Any]]) -> None:
        """Apply an RFC 6902 patch, or fail the run. Replacing a key that is not there yet is taken as adding it."""
        applied = []
        try:
            for step in self.outbox.masking.patch(_copy(patch, jsontext.EVENT_DEPTH)):
                try:
                    self.scope.state = self.ledger.patcher.apply(self.scope.state, step)
                except jsonpatch.JsonPatchConflict:
                    step |= {"op": "add"} if step["op"] == "replace" else {}
                    self.scope.state = self.ledger.patcher.apply(self.scope.state, step)
                applied.append(step)
        except BAD_PATCH as error:
            message = "The backend sent a state patch that does not apply."
            raise RunFailure("upstream_malformed", message, cause=str(error)[:1000]) from None
        if applied:
            self._log_state(applied, self.scope.state)

    def custom(self, name: str, data: Any, id: str | None = None, *, transient: bool = False) -> None:
        """Data on the channel `custom:NAME`. It replaces earlier data with its `id`; transient data is not stored."""
        self.emit(ev.Custom(data, id, transient, channel=f"custom:{self._plain(name) or 'data'}"))

    def ui(self, message: Any, private: Private | None = None) -> None:
        """An A2UI message, in version 0.8 or 0.9."""
        message = self.outbox.masking.value(_copy(message))
        for n, accepted in enumerate(self.ledger.surfaces.accept(message)):
            original = None if n else surfaces.original(message)
            self.block("ui", data=accepted).close((original or {}) | (private or {}) or None)

    def withdraw(self, message_ids: Sequence[str], reason: str) -> None:
        """The backend takes back messages of this run that have ended. Views and later requests leave them out."""
        if self.scope.previous in message_ids:
            self.scope.previous = None
        self.ledger.withdrawals += 1
        attempt = self.ledger.attempts_before + 1 + self.ledger.withdrawals
        retrying = ev.RunRetrying(attempt, reason=reason, discarded=tuple(message_ids))
        retrying.private = {"relayed": True}  # a replay of the backend's stream makes it again
        self.ledger.put(retrying, ())

    def ask(
        self,
        kind: str = "input",
        id: str | None = None,
        *,
        call: OpenCall | None = None,
        message: str | None = None,
        schema: dict[str, Any] | None = None,
        data: Any = None,
        private: Private | None = None,
        expires_in: float | None = None,
        expires_at: int | None = None,
        editable: bool | None = None,
    ) -> str:
        """Ask a person; `kind` is "approval" for a yes or no. The run will end `interrupted`. Returns the id.

        It expires after `expires_in` seconds, at `expires_at` in Unix ms, or when the agent says: whichever is first.
        An approval of a call may change its arguments, unless `editable` is False.
        """
        if call:
            call.settle()
            if call.objection and call.pending:  # a yes would have the agent run it on what the log holds
                call.end("failure", call.objection)
                raise RunFailure("arguments_masked", call.objection)
        own_id = self.outbox.new_id(id and jsontext.whole(id).replace("/", "-"))
        private = (private or {}) | ({"id": id} if id and id != own_id else {})
        waits = (expires_in, self.request.question_timeout if self.request else None)
        ends = [ev.now_ms() + wait * 1000 for wait in waits if wait is not None] + ([expires_at] if expires_at else [])
        expires = round(max(0, min(ev.LAST_TIME, *ends))) if ends else None
        editable = kind == "approval" and (call is not None if editable is None else editable)
        raised = ev.InterruptRaised(
            own_id, kind, call.id if call else None, schema, message, data, expires, editable, private=private or None
        )
        if not self.scope.ended:
            self.emit(raised)
            self.ledger.questions.append(raised)
            if self.asked is not None:
                self.asked.append(own_id)
        return own_id

    @property
    def asking(self) -> bool:
        """Whether this agent, or one below it, has asked a question in this run."""
        return any(asked.namespace[: len(self.namespace)] == self.namespace for asked in self.ledger.questions)

    @property
    def memo(self) -> dict[str, Any]:
        return self.ledger.memos[self.memo_key]

    def remember(self, **values: Any) -> None:
        """Keep values, such as the backend's own conversation id, privately for later runs on this branch.

        None forgets a value.
        """
        values = _copy(values)
        if changed := {key: value for key, value in values.items() if self.memo.get(key) != value}:
            update_memo(self.memo, changed)
            self.ledger.unsaved[self.memo_key].update(changed)

    def checkpoint(self, **values: Any) -> None:
        """Keep, as `memo["checkpoint"]` and for this run only, what is needed to take it up again after a restart."""
        self.remember(checkpoint=self.memo.get("checkpoint", {}) | values)
        self.save()

    def save(self) -> None:
        """Log what has been remembered now. Otherwise it waits for the next event, which may be minutes away."""
        if self.ledger.unsaved:
            self.ledger.put(ev.StatePatched(patch=[]), ())

    @property
    def full(self) -> bool:
        return self.outbox.size >= FULL or self.outbox.count >= _FULL_COUNT

    async def drain(self) -> None:
        if self.full:
            await self.outbox.drain()

    def complete(self) -> None:
        if self.reason == "cancelled":
            self.cancel()
        else:
            self._end("interrupted" if self.asking else "complete")

    def cancel(self) -> None:
        self._end("cancelled")

    def fail(self, failure: RunFailure) -> None:
        self._end("failed", failure)

    def give_up(self, *, discard: bool) -> None:
        """Close all that this attempt has open, but not its run, which goes on with another writer."""
        self._close("failed", discard)
        self.scope.ended = True
        self.ledger.scopes.clear()

    def put_state_back(self, state: Any) -> None:
        if self.outbox.is_screened or not jsontext.same(self.state, state):  # a hook may have changed it unseen
            self._log_state([{"op": "replace", "path": "", "value": state}], state)
            self.scope.state_is_masked = False

    def _close(self, status: RunEnding, discard: bool) -> None:
        scope, ledger = self.scope, self.ledger
        cut: ev.MessageEnding | None = status if status in ("failed", "cancelled") else None
        for call in self._calls_below() if cut else ():
            if call.began:
                call.end("failure" if cut == "failed" else "cancelled", CUT_SHORT)
        for child in list(scope.children.values()):
            child._end("interrupted" if status == "interrupted" else "cancelled" if cut else "complete", None, discard)
        for lane in list(scope.lanes):
            lane.end_message(status=cut or "complete", discarded=discard)
        self._close_calls(cut is not None)
        for name in scope.steps[::-1]:
            self.end_step(name)
        for asked in ledger.questions if cut and not self.namespace else ():
            ledger.put(ev.InterruptResolved(asked.interrupt_id, unanswered=True), asked.namespace)

    def _end(self, status: RunEnding, failure: RunFailure | None = None, discard: bool = False) -> None:
        scope, ledger = self.scope, self.ledger
        if scope.ended:
            return
        self._close(status, discard)
        error = ev.Error(failure.code, failure.message, failure.retryable) if failure else None
        cause = {"cause": ledger.scrubbed(failure.cause)} if failure and failure.cause else {}
        if self.namespace:
            self.emit(ev.SubagentFinished(status, error, private=cause or None))
            del ledger.scopes[self.namespace[:-1]].children[self.namespace]
        else:
            finish = self._finish(status)
            cause |= {"fallback_error": failure.fallback_code} if failure and failure.fallback_code else {}
            private = cause | ({"finish": self.backend_reason} if self.backend_reason not in (None, finish) else {})
            self.emit(ev.RunFinished(status, finish, ledger.usage(), error, private=private or None))
            self.outbox.closed = True
        scope.ended = True
        del ledger.scopes[self.namespace]

    def _close_calls(self, cut: bool) -> None:
        """Calls stay open only while someone may still answer them: the client, or an agent or model that paused."""
        paused = self.asking or self.reason in ("tool_calls", "other", "interrupt")
        for call in self._calls_below():
            if cut or not (paused or call.executor == "client" or self.client_calls):
                call.end("cancelled")

    def _calls_below(self) -> list[OpenCall]:
        return [call for call in self.open_calls.values() if call.namespace[: len(self.namespace)] == self.namespace]

    @property
    def client_calls(self) -> bool:
        return any(call.executor == "client" for call in self.open_calls.values())

    def _finish(self, status: RunEnding) -> ev.Finish:
        if status != "complete":
            return "error" if status == "failed" else "cancelled" if status == "cancelled" else "interrupt"
        unanswerable = any(
            call.executor == "client" and (call.arguments is None or call.refusal) for call in self.calls
        )
        if self.reason in (None, "stop"):
            return "tool_calls" if self.client_calls or unanswerable else "stop"
        return self.reason

    def _log_state(self, patch: list[dict[str, Any]], state: Any) -> None:
        # A subagent may have run on another branch, so its first change does not lean on what the log last held.
        whole = [{"op": "replace", "path": "", "value": state}]
        self.emit(ev.StatePatched(patch=patch if self.scope.state_is_logged else whole))
        self.scope.state, self.scope.state_is_logged = state, True

    def _plain(self, name: str) -> str:
        """Selectors separate names with these."""
        return self.outbox.masking.name(jsontext.whole(name)).strip().replace("/", "-").replace(",", "-")


def _copy(value: Any, depth: int = jsontext.MAX_DEPTH) -> Any:
    try:
        return jsontext.decode(jsontext.storable(value, depth), jsontext.ANY)
    except (msgspec.DecodeError, TypeError) as error:
        raise RunFailure("invalid_output", f"The backend's output cannot be stored: {error}.") from None
