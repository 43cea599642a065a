"""Keeping this node's lease, and taking over from the nodes that lose theirs."""

import asyncio
import logging
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING

from runwire.model.errors import Problem
from runwire.model.events import now_ms
from runwire.runtime.threads import TAKEN_UP_AT_A_TIME
from runwire.store.base import Fenced, StoreError

if TYPE_CHECKING:
    from runwire.runtime.cluster.cluster import Cluster

logger = logging.getLogger("runwire")

_LEASES_CUT_OFF = 3  # before open streams are ended


class Lease:
    def __init__(self, cluster: "Cluster") -> None:
        self.is_cut_off = False
        self._cluster = cluster
        self._node = cluster.node
        self._runtime = cluster.runtime
        self._beat = min(0.5, cluster.node.lease / 20)  # seconds
        self._members = set(cluster.node.members)
        self._adopting: set[str] = set()
        self._room = asyncio.Semaphore(TAKEN_UP_AT_A_TIME)

    async def keep(self) -> None:
        node, runtime, in_touch_at = self._node, self._runtime, monotonic()
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(node.lost.wait(), self._beat)
            try:
                if node.lost.is_set():
                    await self._start_over()
                await node.beat(serves=runtime.serves and not runtime.draining.is_set())
            except Fenced:
                continue
            except StoreError as error:
                if not self.is_cut_off:
                    logger.error("%s Requests are refused until it is back.", error)
                self.is_cut_off = True
                if monotonic() > in_touch_at + _LEASES_CUT_OFF * node.lease:
                    self._end_streams()
                await asyncio.sleep(self._beat if node.lost.is_set() else 0)
            else:
                self.is_cut_off, in_touch_at = False, monotonic()
                self._note_members()

    async def keep_house(self) -> None:
        cluster = self._cluster
        while True:
            cluster.mirrors.drop_unused()
            cluster.after_commit()
            cluster.seats.catch_up()
            with suppress(StoreError):  # the next beat reports it
                await cluster.store.succeed_the_dead()
                for thread_id in set(await cluster.store.running()) - self._adopting:
                    self._adopting.add(thread_id)
                    self._runtime.spawn(self._adopt(thread_id))
            await asyncio.sleep(self._beat)

    async def _adopt(self, thread_id: str) -> None:
        """To claim a thread is to take up its run. One whose run cannot even be ended is not tried again."""
        is_stuck = False
        try:
            with suppress(StoreError, Problem):
                async with self._room:
                    thread = await self._cluster.get(thread_id)
                    is_stuck = await self._cluster.alone(thread, lambda: self._is_stuck(thread_id))
        finally:
            if not is_stuck:
                self._adopting.discard(thread_id)

    async def _is_stuck(self, thread_id: str) -> bool:
        thread = self._cluster.owned.get(thread_id)
        if thread is None or thread.run:
            return False
        head = await self._runtime.log.head(thread_id)
        return head is not None and head.status == "running"

    def _end_streams(self) -> None:
        """It may be only this node that is cut off, while their threads go on elsewhere."""
        for thread in list(self._cluster.in_use.values()):
            thread.fail_readers(StoreError(f"A stream of {thread.id} is ended, since the database is still away."))

    def _note_members(self) -> None:
        cluster, gone = self._cluster, self._members - self._node.members
        self._members = set(self._node.members)
        if gone:
            for thread in cluster.owned.values():
                thread.watchers -= gone
            cluster.outage = (now := now_ms()) - int(cluster.patience * 1000), now
            cluster.post.give_up_on(gone)
            cluster.look_again()  # it may have stored more than it had passed on

    async def _start_over(self) -> None:
        """Nothing that was begun under the old lease may be written under the new one."""
        if self._cluster.owned:
            logger.error("This node was taken for dead. Others go on with its %d thread(s).", len(self._cluster.owned))
        self._cluster.disown_all()
        await self._runtime.committer.abandon()
        await self._runtime.log.disown()
        await self._node.resign()
        await self._node.join()
        self._runtime.begin_commits()
        self._cluster.look_again()
