"""Erasing from a SQLite store so that nothing stays in its files, and copying it."""

from collections.abc import Sequence
from pathlib import Path

from runwire.store import sqlite_slots as slots
from runwire.store.sqlite_attempts import forget_unused_names
from runwire.store.sqlite_slots import Db


def erase(db: Db, thread_ids: Sequence[str]) -> None:
    """The journal must be empty, since it is not sealed. A table with no rows has no page that could hold remains."""
    rows = [(thread_id,) for thread_id in thread_ids]
    with db:
        for table in ("chunks", "payloads", "snapshots", "questions", "notices", "attempts", "scores"):
            db.executemany(f"DELETE FROM {table} WHERE thread = (SELECT key FROM threads WHERE id = ?)", rows)
        forget_unused_names(db)
        slots.blank(db, [slot for row in rows for (slot,) in db.execute("SELECT slot FROM threads WHERE id = ?", row)])
        blank = "slot = NULL, run_id = NULL, is_shared = 0, status_seq = 0"
        db.executemany(f"UPDATE threads SET status = 'erased', {blank} WHERE id = ?", rows)


def rewrite(db: Db) -> None:
    """It appends the slots in order, so it leaves no copy of one either."""
    db.execute("VACUUM")


def empty_wal(db: Db, patience: int) -> bool:
    """Old pages linger there. It cannot be done while an export or a backup reads them, and commits wait meanwhile."""
    [(usual,)] = db.execute("PRAGMA busy_timeout")
    db.execute(f"PRAGMA busy_timeout = {patience}")
    try:
        [(is_busy, _, _)] = db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    finally:
        db.execute(f"PRAGMA busy_timeout = {usual}")
    return not is_busy


def back_up(db: Db, file: Path) -> None:
    db.execute("VACUUM INTO ?", (str(file),))
