"""The attempts' rows in a SQLite store."""

import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any
from uuid import UUID

from runwire.model.jsontext import dumps
from runwire.store.attempt_rows import COLUMNS, UPDATES, figures_of
from runwire.store.base import Commit, Series, StoreError
from runwire.store.sqlite_filters import any_of
from runwire.store.sqlite_slots import Db, Slot, unseal

# In this order, a report finds each thread's rows together, and sorts nothing.
SCHEMA = """
CREATE TABLE series (id INTEGER PRIMARY KEY, agent TEXT NOT NULL, backend TEXT NOT NULL, UNIQUE (agent, backend));
CREATE TABLE attempts (
    series INTEGER NOT NULL, thread INTEGER NOT NULL, seq INTEGER NOT NULL, time INTEGER NOT NULL, duration INTEGER,
    status INTEGER NOT NULL, error TEXT, fell_back INTEGER NOT NULL, retries INTEGER NOT NULL,
    first_token NUMERIC, speed NUMERIC, input REAL, cached REAL NOT NULL, output REAL,
    tool_calls INTEGER NOT NULL, tool_successes INTEGER NOT NULL, tool_failures INTEGER NOT NULL,
    late_successes INTEGER NOT NULL DEFAULT 0, late_failures INTEGER NOT NULL DEFAULT 0,
    liked INTEGER NOT NULL DEFAULT 0, disliked INTEGER NOT NULL DEFAULT 0, run_id BLOB NOT NULL,
    PRIMARY KEY (series, thread, seq)
) WITHOUT ROWID;
CREATE UNIQUE INDEX attempts_of_thread ON attempts (thread, seq);
CREATE TABLE scores (
    thread INTEGER NOT NULL, attempt INTEGER NOT NULL, is_feedback INTEGER NOT NULL, id BLOB NOT NULL,
    score INTEGER NOT NULL, PRIMARY KEY (thread, attempt, is_feedback, id)
) WITHOUT ROWID;
CREATE VIEW named_attempts AS
    SELECT attempts.*, threads.id AS thread_id, owner, (SELECT secret FROM slots WHERE slot = threads.slot) AS secret
    FROM attempts CROSS JOIN threads ON key = thread;
"""

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_A_UUID = b"\xff"  # no text begins so
_KEY = "(SELECT key FROM threads WHERE id = ?)"
_PUT = f"""
INSERT INTO attempts (series, thread, seq, run_id, {COLUMNS})
VALUES ((SELECT id FROM series WHERE agent = ? AND backend = ?), {_KEY}, ?, ?{", ?" * len(COLUMNS.split())})
ON CONFLICT (series, thread, seq) DO UPDATE SET {UPDATES}
"""
_SCORED = f"""
SELECT thread, seq FROM attempts CROSS JOIN series ON id = series
WHERE thread = {_KEY} AND seq < ? AND run_id = ? AND backend = coalesce(?, backend) ORDER BY seq DESC LIMIT 1
"""
_RECOUNT = """
UPDATE attempts SET (liked, disliked, late_successes, late_failures) = (
    SELECT sum(is_feedback AND score > 0), sum(is_feedback AND score < 0),
        sum(NOT is_feedback AND score > 0), sum(NOT is_feedback AND score < 0)
    FROM scores WHERE scores.thread = attempts.thread AND attempt = seq
) WHERE thread = ? AND seq = ?
"""


def write(db: Db, commit: Commit, slot_of: Callable[[str], Slot | None]) -> None:
    if rows := [
        (a.agent or "", a.backend or "", a.thread_id, a.seq, slot.seal(_packed(a.run_id)), *figures_of(a))
        for a in commit.attempts
        if (slot := slot_of(a.thread_id))
    ]:
        db.executemany("INSERT OR IGNORE INTO series VALUES (NULL, ?, ?)", {row[:2]: None for row in rows})
        db.executemany(_PUT, rows)
    scored = set()
    for s in commit.scores:
        if slot := slot_of(s.thread_id):
            for attempt in db.execute(
                _SCORED, (s.thread_id, s.seq, slot.seal(_packed(s.run_id)), s.backend)
            ).fetchall():
                row = *attempt, s.is_feedback, slot.seal(s.id), s.score
                db.execute("INSERT OR REPLACE INTO scores VALUES (?, ?, ?, ?, ?)", row)
                scored.add(attempt)
    if scored:
        db.executemany(_RECOUNT, scored)


def forget_unused_names(db: Db) -> None:
    db.execute("DELETE FROM series WHERE NOT EXISTS (SELECT 1 FROM attempts WHERE attempts.series = id)")


class SqliteFigures:
    def __init__(self, run: Callable[..., Awaitable[Any]]) -> None:
        self._run = run

    async def fetch(self, query: str, values: Sequence[Any] = ()) -> list[Any]:
        rows: list[Any] = await self._run(lambda db: db.execute(query, values).fetchall())
        return rows

    async def series(self) -> list[Series]:
        return [Series(*row) for row in await self.fetch("SELECT * FROM series")]

    def of_tenants(self, tenants: list[str | None]) -> tuple[str, list[Any]]:
        """An owner is a JSON array that begins with the tenant. `+` keeps the attempts in their order."""
        test = any_of("owner > ? AND owner < ?", tenants)
        values = [f"[{dumps(tenant)}{end}" for tenant in tenants for end in ",-"]
        return f"+thread IN (SELECT key FROM threads WHERE {test} AND status != 'erased')", values

    def in_lots(self, threads: int) -> tuple[str, str]:
        """A group costs SQLite four times what a row does. Keys count from 1, and no thread's row is ever deleted."""
        if threads < 2:
            return "attempts", "thread"
        lots = f"(SELECT key AS lot FROM threads WHERE key % {threads:d} = 1)"
        return f"{lots} CROSS JOIN attempts ON thread >= lot AND thread < lot + {threads:d}", "lot"

    def run_id(self, stored: Any, secret: Any) -> str | None:
        try:
            packed = unseal(secret, stored, "a run's id")
        except StoreError:
            return None
        return str(UUID(bytes=packed[1:])) if packed.startswith(_A_UUID) else packed.decode()


def _packed(run_id: str) -> bytes:
    """Stock clients' ids are UUIDs, which as text would be over a third of a row."""
    return _A_UUID + UUID(run_id).bytes if _UUID.fullmatch(run_id) else run_id.encode()
