"""Telling the operator's code that a run has ended or asks.

A notice is queued in the commit that ends its run, and leaves the queue only once it has been taken.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from runwire.model.errors import Problem
from runwire.model.events import now_ms
from runwire.model.logged import about
from runwire.model.reducer import fold
from runwire.model.request import Caller
from runwire.model.selector import Selector
from runwire.model.tree import Tree
from runwire.store.base import Commit, Notice, StoreError

if TYPE_CHECKING:
    from runwire.runtime.runtime import Runtime

Listener = Callable[[dict[str, Any]], Awaitable[object]]

logger = logging.getLogger("runwire")

_AT_A_TIME = 64
_SECONDS_TO_TAKE = 15
_LONGEST_WAIT = 600  # seconds between tries
_LIFECYCLE = Selector(frozenset({"lifecycle"}))


class Notices:
    def __init__(self, runtime: "Runtime", listeners: Sequence[Listener]) -> None:
        self._runtime = runtime
        self._listeners = listeners
        self._sending: set[tuple[str, int]] = set()
        self._outcomes = Commit()
        self._news = asyncio.Event()
        runtime.log.on_notices = self._news.set

    async def run(self) -> None:
        while True:
            self._news.clear()
            with suppress(StoreError):  # the queue keeps them, and the next commit reports the fault
                await self.save()
                for notice in await self._runtime.log.store.notices(now_ms(), _AT_A_TIME):
                    if (key := (notice.thread_id, notice.seq)) not in self._sending and len(self._sending) < _AT_A_TIME:
                        self._sending.add(key)
                        self._runtime.spawn(self._send(notice))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), 1)

    async def save(self) -> None:
        outcomes, self._outcomes = self._outcomes, Commit()
        if settled := outcomes.notices + outcomes.delivered:
            try:
                await self._runtime.log.store.commit(outcomes)
            finally:
                self._sending -= {(notice.thread_id, notice.seq) for notice in settled}

    async def _send(self, notice: Notice) -> None:
        try:
            if body := await self._body(notice):
                async with asyncio.timeout(_SECONDS_TO_TAKE):
                    told = await asyncio.gather(*(tell(body) for tell in self._listeners), return_exceptions=True)
                if errors := [outcome for outcome in told if isinstance(outcome, BaseException)]:
                    raise BaseExceptionGroup("not taken", errors)
        except (Exception, BaseExceptionGroup) as error:
            wait, cause = min(2**notice.tries, _LONGEST_WAIT), getattr(error, "exceptions", error)
            ids = about(notice.thread_id, notice.run_id)
            logger.warning("The notice of run %s is sent again in %d s: %r", notice.run_id, wait, cause, extra=ids)
            self._outcomes.notices.append(replace(notice, tries=notice.tries + 1, due=now_ms() + 1000 * wait))
        else:
            self._outcomes.delivered.append(notice)
        self._news.set()

    async def _body(self, notice: Notice) -> dict[str, Any] | None:
        """None if the thread has been erased. It holds what the run's caller could see, and no message."""

        def describe(tree: Tree) -> dict[str, Any]:
            view = fold(_LIFECYCLE.select(tree.own_events(notice.run_id)))
            run = view.runs[0]
            asked = [question for question in view.interrupts if question.status == "open"]
            return {
                "id": f"{notice.thread_id}/{notice.seq}",
                "type": "run.asked" if run.status == "interrupted" else "run.ended",
                "threadId": notice.thread_id,
                "seq": notice.seq,
                "user": caller.user,
                "tenant": caller.tenant,
                "run": run,
                "interrupts": asked,
            }

        try:
            thread = await self._runtime.thread(notice.thread_id, Caller())
            started = await self._runtime.loader(thread, at=notice.seq, pointers=True).ask(
                lambda tree: tree.start_of(notice.run_id)
            )
            caller = Caller.of(started)
            body = await self._runtime.owners_sight(thread, caller).with_pointers().ask(describe, at=notice.seq)
        except Problem as problem:
            if problem.code == "thread_erased":
                return None
            raise
        head = await self._runtime.log.head(notice.thread_id)
        labels = {"title": head and head.title, "metadata": (head and head.metadata) or {}}
        plain: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(body | labels))
        return plain
