"""Calling a run's backend, and those that stand behind it if it fails."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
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
    _failures: list[RunFailure] = field(default_factory=list)
    _owed: Backend | None = None  # the first, if it was skipped or not asked again. It gets its turn after the others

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
                self._failures.append(failure := failure_from(error, f"Run {run.id} of thread {run.outbox.thread_id}"))
            if not self._may_go_on(run.writer, failure):
                raise self._ending(run, failure)
            if run.outbox.is_screened:  # a filter may yet end the run for what it has said
                await run.outbox.drain()
            if run.outbox.closed:
                raise failure
            self._leave(run, failure)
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
                branched=asked.branched or (self.started.parent_run_id is not None and not self._is_first),
            )

    @property
    def _is_first(self) -> bool:
        return self.backend.name == self.started.backend

    async def _attempt(self, run: ActiveRun) -> None:
        breaker, writer = self.backend.breaker, run.writer
        if breaker.is_resting:
            skipped = RunFailure("circuit_open", "The backend has been failing, so it was not tried.", retryable=True)
            if self._gives_way(writer, skipped):
                raise skipped
        writer.ledger.has_spare = partial(self._gives_way, writer)
        generate = getattr(run.adapter, "retry", None) if self.started.retry_of else None
        breaker.trying()
        try:
            with attempt_span(self.agent, self.backend, writer):
                await (generate or run.adapter.generate)(run.request, writer)
        except Exception as error:
            if self._is_outage(error):
                breaker.failed()
            raise
        finally:
            writer.ledger.has_spare = None  # a cycle would leave the whole run to the garbage collector
        breaker.succeeded()

    def _is_outage(self, error: Exception) -> bool:
        """And not down to one request, or to one caller's credentials."""
        if not isinstance(error, RunFailure):
            return True
        may_be_own_limit = getattr(self.backend.adapter, "varies_by_caller", False)
        return error.retryable and not (error.code == "upstream_rate_limited" and may_be_own_limit)

    def _gives_way(self, writer: Writer, failure: RunFailure) -> bool:
        """Whether another backend is asked now, where this one would otherwise be."""
        if all(spare.breaker.is_resting for spare in self.spares) or not self._may_go_on(writer, failure):
            return False
        self._owed = self.backend if self._is_first else self._owed
        return True

    def _may_go_on(self, writer: Writer, failure: RunFailure) -> bool:
        return bool(self.spares or self._owed) and _is_fault(failure) and not self._may_have_acted(writer, failure)

    def _may_have_acted(self, writer: Writer, failure: RunFailure) -> bool:
        if any(call.executor == "provider" for call in writer.calls):
            return True
        # From an agent in this process, `unsent` is about one request of perhaps many.
        is_unsent = failure.code == "circuit_open" or (failure.unsent and isinstance(self.backend.adapter, Remote))
        return self.backend.side_effects and not is_unsent

    def _leave(self, run: ActiveRun, failure: RunFailure) -> None:
        failed = self.backend
        if self.spares:
            self.backend = self.spares.pop(0)
        elif self._owed:
            self.backend, self._owed = self._owed, None
        if failure.code != "circuit_open":
            run.report(failure, f"goes to {self.backend.name}, as {failed.name} failed")
            run.tell_backend_meanwhile()

    def _ending(self, run: ActiveRun, last: RunFailure) -> RunFailure:
        """The error of the thread's own backend, since that is what a retry meets, and what later turns learn from."""
        if not _is_fault(last):
            return last
        ending, may_have_acted = last if self._is_first else self._failures[0], self._may_have_acted(run.writer, last)
        if ending is not last:
            run.report(last, f"got no answer from {self.backend.name} either")
            ending.message += f" The fallback {self.backend.name!r} failed too, with {last.code}."
            ending.fallback_code, ending.retryable = last.code, ending.retryable and not may_have_acted
        if may_have_acted and (self.spares or self.unfit):
            ending.message += f" No fallback was tried, since {self.backend.name!r} may have acted already."
        elif self.unfit:
            ending.message += f" The fallback {self.unfit[0]!r} cannot be given this thread's history."
        return ending

    def _take_over(self, failed: Writer, history: Reducer, failure: RunFailure) -> Writer:
        old, outbox, view = failed.ledger, failed.outbox, history.view()
        if is_silent := outbox.takeover is not None:  # what an earlier attempt wrote still stands
            failed.give_up(discard=False)
        takeover = outbox.takeover = outbox.takeover or Takeover(failed, view.state)
        old.put(ev.RunRetrying(old.attempt + 1, self.backend.name, failure.code, usage=old.usage()), ())
        if not (is_silent or old.messages):
            takeover.finish()
        writer = Writer.for_run(outbox, view, self.agent.catalogs)
        new = writer.ledger
        new.usages, new.attempts_before, new.attempt = old.usages, old.attempt, old.attempt + 1
        new.memos.update({key: dict(memo) for key, memo in history.memos_of(self.backend.name).items()})
        return writer


def _is_fault(failure: RunFailure) -> bool:
    return not failure.is_refusal and (failure.retryable or failure.code.startswith(_FAULTS))


def _forget(writer: Writer, before: dict[str, dict[str, Any]]) -> None:
    """In the log alone, as the backend may still have to be told to stop. It must not think that it has this turn."""
    for key, memo in writer.ledger.memos.items():
        old = before.get(key, {})
        if changed := {name: old.get(name) for name in memo.keys() | old.keys() if memo.get(name) != old.get(name)}:
            writer.ledger.unsaved[key].update(changed)
