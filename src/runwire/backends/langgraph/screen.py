"""Holding a graph's tool back until the agent's filters have read all that the graph said before it."""

import asyncio
from concurrent.futures import Future
from contextlib import suppress

from langgraph.config import get_stream_writer

from runwire.model.outbox import Outbox

_PATIENCE = 5  # seconds; a graph that a node streams for itself never passes a mark on


class Mark:
    """It follows what the graph has said through the graph's own stream."""

    def __init__(self) -> None:
        self.reached = asyncio.Event()


class Screen:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._loop = asyncio.get_running_loop()

    def caught_up(self) -> Future[None]:
        """From any thread. It is cancelled if the run has ended meanwhile."""
        mark = Mark()
        try:
            get_stream_writer()(mark)
        except (RuntimeError, KeyError):  # a thread with no context
            mark.reached.set()
        return asyncio.run_coroutine_threadsafe(self._wait(mark), self._loop)

    def wait_in_thread(self) -> None:
        with suppress(RuntimeError):
            if asyncio.get_running_loop() is self._loop:  # a node called it without `await`, so nothing can be read
                return
        self.caught_up().result()

    async def _wait(self, mark: Mark) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(mark.reached.wait(), _PATIENCE)
        await self._outbox.drain()
        if self._outbox.closed:
            raise asyncio.CancelledError
