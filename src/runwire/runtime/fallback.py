"""Calling a run's backend, and those that stand behind it if it fails."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from runwire.backends.remote import Remote
from runwire.model import events as ev
from runwire.model.errors import RunFailure, failure_from
from runwire.model.reducer import Reducer
from runwire.model.request import Context
from runwire.model.takeover import Takeover
from runwire.model.writer import Writer
from runwire.runtime.agent import Agent, Backend
from runwire.runtime.recorded import add_context
from runwire.runtime.run import ActiveRun
from runwire.runtime.tracing import attempt_span

logger = logging.getLogger("runwire")

# Any other code is a refusal by a rule, a hook or the agent's own code, which no fallback may get round.
_FAULTS = ("upstream_", "agent_error", "cannot_branch", "context_too_long", "invalid_output", "unsupported_input")


@dataclass
class Fallback:
    agent: Agent
    backend: Backend  # the one that is being tried
    spares: list[Backend]
    unfit: list[str]  # the fallbacks that cannot be given this thread's history
    started: ev.RunStarted
    as_asked: Callable[[], Awaitable[Reducer]]  # the branch up to the end of the run's input

    async def generate(self, run: ActiveRun, context: list[Context]) -> None:
        """`context` is what the agent's hook gave."""
        asked = replace(run.request)
        while True:
            add_context(run.request, run.writer, context)
            ledger = run.writer.ledger
            ledger.messages.clear()
            memos = {key: dict(memo) for key, memo in ledger.memos.items()}
            try:
                await self._attempt(run)
                return
            except Exception as error:
                failure = failure_from(error, f"Run {run.id} of thread {run.outbox.thread_id}")
            if run.outbox.closed or not self._may_go_on(run.writer, failure):
                raise self._explained(run.writer, failure)
            failed, self.backend = self.backend, self.spares.pop(0)
            if failure.code != "circuit_open":
                run.report(failure, f"goes to {self.backend.name}, as {failed.name} failed")
                run.tell_backend_meanwhile()
            history = await self.as_asked()
            _forget(run.writer, memos)
            run.writer = self._take_over(run.writer, history, failure)
            run.adapter = self.backend.adapter
            run.request = run.writer.request = replace(
                asked,
                history=history.view().as_sent(),
                tools=self.agent.tools_with(asked.tools, asked.caller, self.backend),
                answers=[],
                memo=run.writer.memo,
                branched=asked.branched or self.started.parent_run_id is not None,
            )

    async def _attempt(self, run: ActiveRun) -> None:
        breaker, writer = self.backend.breaker, run.writer
        if breaker.is_resting and self._has_ready_spare():
            failure = RunFailure("circuit_open", "The backend has been failing, so it was not tried.", retryable=True)
            failure.unsent = True
            raise failure
        writer.ledger.has_spare = lambda failure: self._has_ready_spare() and self._may_go_on(writer, failure)
        generate = getattr(run.adapter, "retry", None) if self.started.retry_of else None
        breaker.trying()
        try:
            with attempt_span(self.agent, self.backend, writer):
                await (generate or run.adapter.generate)(run.request, writer)
        except RunFailure as failure:
            if failure.retryable:  # the others may be down to one request, or to one caller's credentials
                breaker.failed()
            raise
        breaker.succeeded()

    def _has_ready_spare(self) -> bool:
        return any(not spare.breaker.is_resting for spare in self.spares)

    def _may_go_on(self, writer: Writer, failure: RunFailure) -> bool:
        return bool(self.spares) and _is_fault(failure) and not self._may_have_acted(writer, failure)

    def _may_have_acted(self, writer: Writer, failure: RunFailure) -> bool:
        if any(call.executor == "provider" for call in writer.calls):
            return True
        # From an agent in this process, `unsent` is about one request of perhaps many.
        is_unsent = failure.unsent and (isinstance(self.backend.adapter, Remote) or failure.code == "circuit_open")
        return self.backend.side_effects and not is_unsent

    def _explained(self, writer: Writer, failure: RunFailure) -> RunFailure:
        if _is_fault(failure) and (self.spares or self.unfit):
            if self._may_have_acted(writer, failure):
                failure.message += " No fallback was tried, since the backend may have acted already."
            else:
                failure.message += f" The fallback {self.unfit[0]!r} cannot be given this thread's history."
        return failure

    def _take_over(self, failed: Writer, history: Reducer, failure: RunFailure) -> Writer:
        old, view = failed.ledger, history.view()
        if old.takeover is None or old.takeover.is_over:
            old.takeover = Takeover(failed, old.messages, view.state)
        old.put(ev.RunRetrying(old.attempt + 1, self.backend.name, failure.code, usage=old.usage()), ())
        # An agent in this process is surely there, and may read the history before it writes.
        if not (old.takeover.has_output and isinstance(self.backend.adapter, Remote)):
            old.takeover.finish()
        writer = Writer.for_run(failed.outbox, view, self.agent.catalogs)
        new = writer.ledger
        new.takeover, new.usages = old.takeover, old.usages
        new.attempts_before, new.attempt = old.attempt, old.attempt + 1
        new.memos.update({key: dict(memo) for key, memo in history.memos_of(self.backend.name).items()})
        return writer


def _is_fault(failure: RunFailure) -> bool:
    return failure.retryable or failure.code.startswith(_FAULTS)


def _forget(writer: Writer, before: dict[str, dict[str, Any]]) -> None:
    """In the log alone, as the backend may still have to be told to stop. It must not think that it has this turn."""
    for key, memo in writer.ledger.memos.items():
        old = before.get(key, {})
        if changed := {name: old.get(name) for name in memo.keys() | old.keys() if memo.get(name) != old.get(name)}:
            writer.ledger.unsaved[key].update(changed)
