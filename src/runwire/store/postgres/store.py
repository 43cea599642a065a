"""The log's tables on PostgreSQL."""

import asyncio
import logging
from collections.abc import AsyncIterable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import replace
from pathlib import Path
from time import monotonic

from runwire.model.snapshot import Mark, Snapshot
from runwire.store.base import (
    PAGE_BYTES,
    Chunk,
    Commit,
    Fenced,
    Figures,
    Filter,
    Head,
    Notice,
    Packer,
    Payload,
    Person,
    Read,
    ReadFilter,
    Segment,
    StoreError,
    damaged,
    taken,
    unpack,
)
from runwire.store.log import beyond, journaled
from runwire.store.patience import patience_for
from runwire.store.pieces import contents_of, cut
from runwire.store.postgres import rows, schema
from runwire.store.postgres.figures import figures_on
from runwire.store.postgres.lines import Connection, Lines, escaped
from runwire.store.postgres.node import Node

logger = logging.getLogger("runwire")

_AT_A_TIME = 64  # segments, in one statement of an import
_TIDY_SECONDS = 60
_IS_MINE = "(hashtext(id) & 2147483647) % $1 = $2"  # each node does its share of the chores
_HAS_LEASE = "SELECT FROM nodes WHERE id = $1 AND NOT is_fenced FOR KEY SHARE"
# No meeting has the number 0, which tells these claims from the node's others.
_RESERVE = f"""
INSERT INTO claims SELECT id, $1, 0 FROM unnest($2::text[]) AS id WHERE EXISTS ({_HAS_LEASE})
ON CONFLICT DO NOTHING RETURNING 1
"""
# Any node may be about to commit those that are younger.
_DROP_STRAYS = """DELETE FROM pieces WHERE made < now() - interval '1 day'
    AND NOT EXISTS (SELECT FROM payloads WHERE payloads.upload = pieces.upload)"""
_NO_TIME_LIMITS = "SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL statement_timeout = 0"
_PAGE = f"""
SELECT first, last, size, is_packed, lines FROM (
    SELECT *, sum(weight) OVER (ORDER BY last) - weight AS before FROM (
        SELECT *, CASE WHEN is_packed THEN {PAGE_BYTES} ELSE size END AS weight
        FROM chunks WHERE thread = $1 AND last > $2 ORDER BY last LIMIT 128
    ) AS next
) AS weighed WHERE before < {PAGE_BYTES} ORDER BY last
"""


class PostgresStore:
    def __init__(self, url: str, lease: float, *, read_only: bool) -> None:
        self.node = Node(url, lease)
        self._url = url
        self._read_only = read_only
        self._lines = self.node.lines
        self._fetch = self._lines.fetch
        self._reporting = Lines(url, "runwire report")
        self._packer = Packer()
        self._next_tidy = 0.0
        self._damaged: set[str] = set()  # dead nodes whose journals are
        self._renewing: asyncio.Task[None] | None = None

    @classmethod
    async def open(
        cls, url: str, where: str, lease: float, *, read_only: bool, may_be_new: bool, renews: bool
    ) -> "PostgresStore":
        store = cls(url, lease, read_only=read_only)
        node = store.node
        try:
            node.secret = await schema.prepare(node.lines, where, may_be_new=may_be_new)
            if not read_only:
                await node.join()
                await node.beat(serves=None)
                await store.succeed_the_dead()
                store._renewing = asyncio.create_task(store._keep_lease()) if renews else None
        except BaseException:
            node.close()
            raise
        return store

    async def commit(self, commit: Commit) -> None:
        if commit.payloads:
            values = await asyncio.to_thread(rows.of_commit, commit, Packer())
        else:
            values = rows.of_commit(commit, self._packer)
        changed = [head.id for head in commit.heads] + [chunk.thread_id for chunk in commit.chunks]
        journal = commit.journal and (commit.journal[0], self._packer.pack(commit.journal[1]))
        await self.node.write(rows.PUT, values, changed, journal, commit.drop_journal_before, patience_for(commit))

    async def stage(self, payload: Payload) -> Payload:
        staged, pieces = cut(payload)
        for place, sealed in pieces:
            await self._fetch("INSERT INTO pieces VALUES ($1, $2, $3)", staged.upload, place, sealed)
        return staged

    async def add(self, parts: AsyncIterable[Commit | list[Read]]) -> None:
        packer = Packer()
        try:
            async with self._lines.connection() as connection, connection.transaction():
                await connection.execute(f"{_NO_TIME_LIMITS}; SELECT pg_advisory_xact_lock(hashtext('runwire add'))")
                async for part in parts:
                    if isinstance(part, list):
                        await connection.execute(rows.RECORD, escaped([rows.of_read(read) for read in part]))
                        continue
                    await self._reserve([head.id for head in part.heads])
                    for piece in _pieces(part):
                        values = await asyncio.to_thread(rows.of_commit, piece, packer)
                        await connection.execute(f"SELECT {rows.PUT}", *escaped(values))
                if not await connection.fetch(_HAS_LEASE, self.node.id):
                    raise Fenced("The import stood still for so long that it lost its lease. Nothing was imported.")
        finally:
            with suppress(StoreError):  # they go with the lease
                await self._fetch("DELETE FROM claims WHERE node = $1 AND meeting = 0", self.node.id)

    async def freeze(self) -> None:
        async def begin(connection: Connection) -> None:
            if self._lines is lines:
                connection.terminate()
                raise StoreError("The connection to PostgreSQL was lost. Try again.")
            await connection.execute(f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_NO_TIME_LIMITS}")

        lines = Lines(self._url, "runwire export", opened=begin)
        await lines.fetch("SELECT FROM store")
        self._lines, self._fetch = lines, lines.fetch

    async def journal(self) -> list[tuple[int, bytes]]:
        """A node begins with none. Whoever only reads needs all of theirs."""
        return await self.journal_of(None) if self._read_only else []

    async def journal_of(self, node_id: str | None) -> list[tuple[int, bytes]]:
        query = "SELECT id, lines FROM journal WHERE node = coalesce($1, node) ORDER BY node, id"
        found = await self._fetch(query, node_id)
        return await asyncio.to_thread(lambda: [(id, unpack(blob, f"journal row {id}")) for id, blob in found])

    async def succeed_the_dead(self) -> None:
        for node_id in self.node.dead - self._damaged:
            try:
                await self._succeed(node_id)
            except StoreError as error:
                if not error.is_damage:
                    raise
                self._damaged.add(node_id)
                logger.error("The threads of the node %s cannot be taken over. %s", node_id, error)

    async def read(self, thread_id: str, after: int) -> list[Chunk] | Segment:
        chunks = []
        for first, last, size, is_packed, blob in await self._fetch(_PAGE, thread_id, after):
            if is_packed:
                return Segment(thread_id, first, last, size, blob)
            chunks.append(Chunk(thread_id, first, last, unpack(blob, f"events {first} to {last} of {thread_id}")))
        return chunks

    async def payloads(self, thread_id: str, hashes: Sequence[str]) -> dict[str, bytes]:
        query = "SELECT hash, data, upload FROM payloads WHERE thread = $1 AND hash = ANY($2)"
        found = await self._fetch(query, thread_id, [*hashes])

        def opened(hash: str, data: bytes, upload: int | None) -> Payload:
            return Payload(thread_id, hash, unpack(data, f"the payload {hash} of {thread_id}"), upload)

        async def piece(upload: int, place: int) -> bytes | None:
            stored = await self._fetch("SELECT data FROM pieces WHERE upload = $1 AND place = $2", upload, place)
            return stored[0][0] if stored else None

        return await contents_of(await asyncio.to_thread(lambda: [opened(*row) for row in found]), piece)

    async def place_of(self, thread_id: str, hash: str) -> int:
        found = await self._fetch("SELECT seq FROM payloads WHERE thread = $1 AND hash = $2", thread_id, hash)
        return found[0][0] if found else 0

    async def segments(self, thread_id: str) -> list[Segment]:
        query = "SELECT thread, first, last, size FROM chunks WHERE thread = $1 AND is_packed ORDER BY last"
        return [Segment(*row) for row in await self._fetch(query, thread_id)]

    async def unpacked(self, quiet_since: int, many: int) -> list[str]:
        query = f"""SELECT id FROM (SELECT thread, count(*) AS n FROM chunks WHERE NOT is_packed GROUP BY thread) AS c
            JOIN threads ON id = thread WHERE {_IS_MINE} AND ((updated_at < $3 AND status != 'running') OR n >= $4)"""
        return [id for (id,) in await self._fetch(query, *self.node.share, quiet_since, many)]

    async def replace(self, segment: Segment) -> None:
        await self._fetch("SELECT put_segment($1)", rows.of_segment(segment))

    async def head(self, thread_id: str) -> Head | None:
        return next(map(rows.head_of, await self._fetch("SELECT * FROM heads WHERE id = $1", thread_id)), None)

    async def heads(self, limit: int, before: tuple[int, str] | None, filter: Filter) -> list[Head]:
        tests, values = rows.threads_where(before, filter)
        query = f"SELECT * FROM heads WHERE {tests} ORDER BY updated_at DESC, id DESC LIMIT ${len(values) + 1}"
        return [rows.head_of(row) for row in await self._fetch(query, *values, limit)]

    async def erased(self, limit: int, after: str) -> list[Head]:
        query = "SELECT * FROM heads WHERE status = 'erased' AND id > $1 ORDER BY id LIMIT $2"
        return [rows.head_of(row) for row in await self._fetch(query, after, limit)]

    async def marks(self, thread_id: str) -> list[Mark]:
        query = "SELECT seq, turns, ids FROM snapshots WHERE thread = $1 ORDER BY seq"
        return [Mark(*row) for row in await self._fetch(query, thread_id)]

    async def snapshot(self, thread_id: str, mark: Mark) -> Snapshot:
        what = f"the snapshot at {mark.seq} of {thread_id}"
        found = await self._fetch("SELECT carried FROM snapshots WHERE thread = $1 AND seq = $2", thread_id, mark.seq)
        if not found:
            raise damaged(f"{what} is missing")
        return Snapshot(mark, unpack(found[0][0], what))

    async def expired(self, now: int, limit: int) -> list[tuple[str, str]]:
        query = f"""SELECT id, asked FROM (SELECT thread, id AS asked, expires_at FROM questions) AS q
            JOIN threads ON id = thread
            WHERE {_IS_MINE} AND expires_at <= $3 AND status != 'running' ORDER BY expires_at LIMIT $4"""
        return [(id, asked) for id, asked in await self._fetch(query, *self.node.share, now, limit)]

    async def notices(self, now: int, limit: int) -> list[Notice]:
        query = f"""SELECT notices.* FROM notices JOIN threads ON id = thread
            WHERE {_IS_MINE} AND due <= $3 ORDER BY due LIMIT $4"""
        return [Notice(*row) for row in await self._fetch(query, *self.node.share, now, limit)]

    async def record(self, reads: list[Read]) -> None:
        await self._fetch(rows.RECORD, [rows.of_read(read) for read in reads])

    async def reads(self, limit: int, before: int | None, filter: ReadFilter) -> list[Read]:
        tests, values = rows.reads_where(before, filter)
        query = f"SELECT * FROM reads WHERE {tests} ORDER BY id DESC LIMIT ${len(values) + 1}"
        found = await self._fetch(query, *values, limit)
        return [Read(row[0], row[1], Person(*row[2:4]), row[4], row[5], Person(*row[6:])) for row in found]

    def figures(self) -> AbstractAsyncContextManager[Figures]:
        return figures_on(self._reporting)

    async def running(self) -> list[str]:
        query = f"""SELECT id FROM threads
            WHERE status = 'running' AND {_IS_MINE} AND NOT EXISTS (SELECT FROM claims WHERE thread = id)"""
        return [id for (id,) in await self._fetch(query, *self.node.share)]

    async def erase(self, thread_ids: Sequence[str]) -> None:
        await self.node.write("erase($1)", [[*thread_ids]], [*thread_ids])

    async def tidy(self) -> None:
        if monotonic() >= self._next_tidy:
            self._next_tidy = monotonic() + _TIDY_SECONDS
            await self.node.sweep()
            await self._fetch(_DROP_STRAYS)

    async def finish_erasing(self) -> None:
        """Dead rows are left to PostgreSQL's own vacuum."""

    async def shrink(self) -> None:
        """Rewriting a table locks it, so that is done only while no other node has a lease."""
        others = "SELECT FROM nodes NATURAL JOIN leases WHERE id != $1 AND expires_at > now() AND NOT is_fenced"
        how = "SKIP_LOCKED" if await self._fetch(others, self.node.id) else "FULL, SKIP_LOCKED"
        # Not these two, whose locks would keep this one from renewing its own lease.
        query = """SELECT tablename::text FROM pg_tables
            WHERE schemaname = 'runwire' AND tablename NOT IN ('nodes', 'leases')"""
        tables = ", ".join(name for (name,) in await self._fetch(query))
        await self._fetch(f"VACUUM ({how}, ANALYZE) {tables}", timeout=None)

    async def size(self) -> int:
        query = "SELECT sum(pg_total_relation_size(tablename::text)) FROM pg_tables WHERE schemaname = 'runwire'"
        return int((await self._fetch(query))[0][0])

    async def back_up(self, file: Path) -> None:
        raise StoreError("Back up a PostgreSQL store with `pg_dump --schema runwire`. The nodes may be running.")

    async def close(self) -> None:
        if self._renewing:
            self._renewing.cancel()
        try:
            if self.node.id:
                async with asyncio.timeout(3):
                    await self.node.resign()
                    await self._succeed(self.node.id)
        except (StoreError, TimeoutError):
            pass  # its lease runs out, and another node does this
        finally:
            self._lines.close()
            self._reporting.close()
            self.node.close()

    async def _keep_lease(self) -> None:
        while True:
            await asyncio.sleep(self.node.lease / 10)
            with suppress(StoreError):  # the command's own work reports it
                await self.node.beat(serves=None)

    async def _succeed(self, node_id: str) -> None:
        """Move what a fenced node's journal holds into chunks, and free its threads. Several may try at once."""
        tails = await journaled(await self.journal_of(node_id))
        ends = await self._fetch("SELECT id, seq FROM heads WHERE id = ANY($1) AND status != 'erased'", [*tails])
        chunks = [beyond(tails[id], end) for id, end in ends if tails[id].last > end]
        values = await asyncio.to_thread(rows.of_commit, Commit(chunks=chunks), Packer())
        await self._fetch(f"SELECT {rows.PUT} FROM as_heir($12)", *values, node_id)
        self.node.dead.discard(node_id)

    async def _reserve(self, thread_ids: list[str]) -> None:
        """Outside the import's transaction, so that a node which wants one is refused and not kept waiting."""
        reserved = await self._fetch(_RESERVE, self.node.id, thread_ids)
        if len(reserved) < len(thread_ids) or await self._fetch("SELECT FROM threads WHERE id = ANY($1)", thread_ids):
            raise taken()


def _pieces(commit: Commit) -> Iterator[Commit]:
    """A statement cannot be of any size."""
    yield replace(commit, segments=[], payloads=[])
    for at in range(0, len(commit.segments), _AT_A_TIME):
        yield Commit(segments=commit.segments[at : at + _AT_A_TIME])
    for payload in commit.payloads:
        yield Commit(payloads=[payload])
