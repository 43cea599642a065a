"""The outbox of an agent whose output waits for a hook or a filter before it is committed."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from runwire.model import events as ev
from runwire.model.errors import RunFailure, failure_from
from runwire.model.events import Event
from runwire.model.grammar import Grammar, GrammarError
from runwire.model.jsontext import whole
from runwire.model.request import Request
from runwire.model.view import View
from runwire.policy.filters import Blocked, OutputFilter
from runwire.policy.policy import Policy
from runwire.policy.shaping import Shaper
from runwire.runtime.hooks import guarded
from runwire.runtime.live_outbox import LiveOutbox


class ScreenedOutbox(LiveOutbox):
    is_screened = True
    _is_screening = False  # until the input is sealed

    def screen(self, policy: Policy, request: Request, usage: Callable[[], ev.Usage | None]) -> None:
        """Call it once the run's input is sealed."""
        self._usage = usage
        self._filter = OutputFilter(policy.output)
        self._shaper: Shaper | None = None
        if hook := policy.event_hook:

            def shape(event: dict[str, Any]) -> Awaitable[Any]:
                return guarded(hook(event, request), "event hook")

            self._shaper = Shaper(shape, self.masking, request.history.tool_calls)
        self._grammar = Grammar.within(request.history, self.run_id)
        for event in self._ready[1:]:
            self._grammar.follow(event)
        self._turn = asyncio.Lock()
        self._passes: set[asyncio.Task[None]] = set()
        self._is_screening, self._has_ended = True, False

    def filling(self) -> None:
        if self._is_screening:
            self._begin_pass()
        else:
            super().filling()

    def take(self) -> list[Event]:
        if not self._is_screening:
            return super().take()
        ready, self._ready = self._ready, []
        return ready

    async def drain(self) -> None:
        await asyncio.shield(self._begin_pass())
        await super().drain()

    async def history(self) -> View:
        if self.takeover:
            self.takeover.finish()
        await self.drain()
        return await super().history()

    def hurry(self) -> None:
        self._filter.is_hurried = True

    def _begin_pass(self) -> asyncio.Task[None]:
        task = asyncio.create_task(self._pass())
        self._passes.add(task)
        task.add_done_callback(self._passes.discard)
        return task

    async def _pass(self) -> None:
        async with self._turn:
            events, passed = self._take_written(), list[Event]()
            if self._has_ended or not events:
                return
            ending = None
            try:
                for event in self.masking.events(await self._shaper.shaped(events) if self._shaper else events):
                    await self._filter.read(event, passed)
                if self.masking.is_blocked:
                    await self._filter.flush(passed)
                    raise Blocked
            except Blocked:
                ending = ev.RunFinished("complete", "content_filter")
            except (Exception, asyncio.CancelledError) as error:  # whatever it is, nothing may pass unread
                ending = _failed(failure_from(error, f"The policy of run {self.run_id}"))
            for event in passed:
                try:
                    self._grammar.follow(event)
                except GrammarError as error:
                    ending = _failed(RunFailure("hook_failed", f"The agent's event hook broke the stream: {error}."))
                    break
                self._ready.append(event)
            if ending:
                self._end(ending)
            super().filling()
            self._check_size()

    def _end(self, ending: ev.RunFinished) -> None:
        """The writer may be far ahead of what has passed, so its idea of what is open is of no use."""
        ending.usage = self._usage()
        if ending.error:
            ending.error.message = self.masking.text(whole(ending.error.message))
        last = [*self._grammar.closers("failed" if ending.error else "cancelled"), ending]
        for event in last:
            event.thread_id, event.run_id = self.thread_id, self.run_id
        self._ready += last  # what the masks hold back is not let out
        self._has_ended = True
        if run := self.run:
            run.abandon()


def _failed(failure: RunFailure) -> ev.RunFinished:
    return ev.RunFinished("failed", "error", error=ev.Error(failure.code, failure.message, failure.retryable))
