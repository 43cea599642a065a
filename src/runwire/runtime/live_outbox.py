"""The outbox of a run that a server drives: the committer takes from it, and the log gives it its history."""

import asyncio
from functools import partial
from typing import TYPE_CHECKING, Any

from runwire.aside import aside
from runwire.model.errors import RunFailure, failure_from
from runwire.model.events import Event, Namespace, RunStarted
from runwire.model.ids import Ids
from runwire.model.masking import UNMASKED, Masking
from runwire.model.outbox import Outbox
from runwire.model.reducer import Reducer
from runwire.model.view import View
from runwire.policy.masker import emptied
from runwire.runtime.committer import Committer, unavailable
from runwire.runtime.thread import Reader, RemoteRun, Thread

if TYPE_CHECKING:
    from runwire.runtime.run import ActiveRun


class LiveOutbox(Outbox):
    is_void = False  # its request has been refused after all
    is_held = False  # its input is being written, perhaps on another thread, and the committer must not take it yet
    started: RunStarted | None = None  # if the run began in this process

    def __init__(
        self,
        committer: Committer,
        thread: Thread,
        run_id: str,
        taken: Ids | None = None,
        history: Reducer | None = None,
        masking: Masking = UNMASKED,
    ) -> None:
        """`history` is the branch up to the thread's present end."""
        super().__init__(thread.id, run_id, taken)
        self.thread = thread
        self._committer = committer
        self._history = history
        self._folded = thread.seq
        self._folding = asyncio.Lock()
        self._ready: list[Event] = []  # masked already
        self._input: list[Event] = []  # until it is folded, so that it need not be read back
        self.masking = masking

    @property
    def run(self) -> "ActiveRun | None":
        """The one that writes to it, while that is active."""
        run = self.thread.run
        return run if run and not isinstance(run, RemoteRun) and run.outbox is self else None

    def take(self) -> list[Event]:
        written = self._take_written()
        try:
            events = self.masking.events(written)
        except Exception as error:  # it must cost neither other runs their commit, nor this one a leak
            events = emptied(written, failure := failure_from(error, f"Masking run {self.run_id}"))
            if run := self.run:
                run.stop(failure)
        if self._ready:
            events, self._ready = self._ready + events, []
        if self.total > self._committer.most_bytes:
            self._check_size()
        return events

    def filling(self) -> None:
        if not self.is_held:
            self._committer.mark(self)

    async def drain(self) -> None:
        await self._committer.committed()
        if self.is_void:
            raise unavailable()

    @property
    def can_be_taken_over(self) -> bool:
        return self._committer.threads.node is not None

    async def go_ahead(self) -> None:
        committer, node = self._committer, self._committer.threads.node
        while node and not (committer.is_abandoned or node.is_sure_of_lease):  # noqa: ASYNC110
            await asyncio.sleep(0.1)  # it may be on an agent's own loop
        if committer.is_abandoned:
            raise unavailable()

    async def history(self) -> View:
        assert self._history, "only a run's own outbox has a history"
        if self.takeover:  # or the failed attempt would be part of it
            self.takeover.finish()
        if self._waiting or self._ready or self._committer.is_writing(self.thread):
            await self.drain()
        history = self._history
        async with self._folding:
            given, self._input = self._input, []
            if given and given[0].seq == self._folded + 1:
                self._folded = given[-1].seq
                await aside(partial(_fold, history, given))
            reader = Reader(self._committer.log, self.thread, self._folded, last=self.thread.seq)
            while events := await reader.next():
                self._folded = reader.cursor
                await aside(partial(_fold, history, events))
            return await aside(lambda: history.view().as_sent())

    def state_at(self, seq: int, namespace: Namespace) -> Any:
        assert self._history, "only a run's own outbox has a history"
        return self._history.state_at(seq, namespace)

    def seal_input(self, *, resumable: bool) -> list[Event]:
        """The client's part is written. `run.started` notes where it ends, and so where a replay would begin."""
        self._ready = events = self.masking.events(self._take_written())
        assert isinstance(events[0], RunStarted)
        self.started, self._input = events[0], events
        if resumable and not self.is_screened:  # a hook need not do the same twice, so no replay would match
            events[0].private = (events[0].private or {}) | {"input_events": len(events)}
        return events

    def _check_size(self) -> None:
        if self.total > (most := self._committer.most_bytes) and (run := self.run):
            run.stop(RunFailure("run_too_large", f"The run wrote more than {most >> 20} MiB, and was stopped."))

    def hurry(self) -> None:
        """The run has been cancelled, so nobody waits for what it has not yet shown."""

    # A run that is being taken up after a restart overrides these.

    def check_caught_up(self) -> None:
        pass

    def give_up_catching_up(self) -> None:
        pass


def _fold(history: Reducer, events: list[Event]) -> None:
    for event in events:
        history.apply(event)
