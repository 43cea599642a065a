"""Several nodes on one machine, behind one port. A worker that ends is replaced."""

import logging
import multiprocessing
import signal
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from time import monotonic, sleep
from typing import Self

from runwire.model.errors import Problem
from runwire.server.signals import LAST_RESORT_SECONDS, TICK, Signals
from runwire.store.base import StoreError

logger = logging.getLogger("runwire")

Work = Callable[[int, Callable[[], None]], None]  # takes its place among the workers, and what to call once it serves

_RESTART_SECONDS = 1  # from a worker's start to its replacement's, at least


class WorkerError(Exception):
    pass


class Workers:
    def __init__(self, work: Work, signals: Signals) -> None:
        self._work = work
        self._signals = signals
        self._all: list[_Worker] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, raised: object, *_: object) -> None:
        if not self._signals.count:
            self._signals.add()
        self._signals.wait_out(LAST_RESORT_SECONDS + 2, lambda: not any(each.process.is_alive() for each in self._all))
        for worker in self._all:
            worker.process.kill()  # if it is frozen
            worker.process.join()
        if (failed := [worker for worker in self._all if worker.process.exitcode]) and not raised:
            raise WorkerError(" ".join(worker.ending for worker in failed))

    def keep(self, count: int, on_ready: Callable[[], None], meanwhile: Callable[[], None]) -> None:
        """Until a signal. Raises if one of the first workers cannot start."""
        for at in range(count):
            self._all.append(_Worker(self._work, at))
        while not all(worker.has_served() for worker in self._all):
            sleep(TICK / 10)
            failed = [worker for worker in self._all if not (worker.process.is_alive() or worker.has_served())]
            if self._signals.count:
                return
            if failed:
                raise WorkerError(failed[0].fault or failed[0].ending)
        on_ready()
        while not self._signals.count:
            meanwhile()
            self._replace_the_dead()
            sleep(TICK)

    def _replace_the_dead(self) -> None:
        for at, worker in enumerate(self._all):
            has_served, is_young = worker.has_served(), monotonic() < worker.began + _RESTART_SECONDS
            if worker.process.is_alive() or is_young or self._signals.count:
                continue
            logger.error("%s Starting another.", worker.ending if has_served else worker.fault or worker.ending)
            worker.began = monotonic()
            try:
                self._all[at] = _Worker(self._work, at)
            except WorkerError as error:
                logger.error("%s", error)


class _Worker:
    def __init__(self, work: Work, place: int) -> None:
        self.began = monotonic()
        self.fault: str | None = None  # why it could not start
        self._has_served = False
        fork = multiprocessing.get_context("fork")
        try:
            self._heard, said = fork.Pipe(duplex=False)
            with said:
                self.process = fork.Process(target=_as_worker, args=[work, place, said])
                self.process.start()
        except OSError as error:
            raise WorkerError(f"Cannot start a worker: {error.strerror}.") from None

    def has_served(self) -> bool:
        if not self._heard.closed and self._heard.poll():
            with self._heard, suppress(EOFError):
                self.fault = self._heard.recv()
                self._has_served = self.fault is None
        return self._has_served

    @property
    def ending(self) -> str:
        status = self.process.exitcode or 0
        how = f"by signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"with status {status}"
        return f"Worker {self.process.pid} ended {how}."


def _as_worker(work: Work, place: int, said: Connection) -> None:
    """The parent reports a failure to start, once for all."""

    def say(fault: str | None = None) -> None:
        with said, suppress(BrokenPipeError):
            said.send(fault)

    try:
        work(place, say)
    except Exception as error:
        if said.closed:
            raise
        say(str(error) if isinstance(error, StoreError | Problem) else traceback.format_exc())
