"""The tables of a SQLite store, and the statements that read and write them."""

import sqlite3
from contextlib import closing
from typing import Any

from runwire.model import jsontext
from runwire.model.snapshot import Mark, Snapshot
from runwire.store.base import PAGE_BYTES, Chunk, Commit, Filter, Head, Notice, Packer, damaged, unpack

Db = sqlite3.Connection

FORMAT = 2
SCHEMA = """
CREATE TABLE journal (id INTEGER PRIMARY KEY, lines BLOB NOT NULL);
CREATE TABLE threads (
    key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, agent TEXT, run_id TEXT, status TEXT NOT NULL,
    created_at INTEGER NOT NULL, updated_at INTEGER NOT NULL, owner TEXT, title TEXT, metadata TEXT
);
CREATE INDEX threads_listed ON threads (updated_at, id) WHERE status != 'erased';
CREATE INDEX threads_owned ON threads (owner, updated_at, id) WHERE owner IS NOT NULL AND status != 'erased';
CREATE INDEX threads_running ON threads (key) WHERE status = 'running';
CREATE TABLE chunks (
    thread INTEGER NOT NULL, first INTEGER NOT NULL, last INTEGER NOT NULL, lines BLOB NOT NULL,
    PRIMARY KEY (thread, last)
);
CREATE TABLE snapshots (
    thread INTEGER NOT NULL, seq INTEGER NOT NULL, turns INTEGER NOT NULL, ids BLOB NOT NULL, carried BLOB NOT NULL,
    PRIMARY KEY (thread, seq)
);
CREATE TABLE questions (
    thread INTEGER NOT NULL, id TEXT NOT NULL, run_id TEXT NOT NULL, expires_at INTEGER, PRIMARY KEY (thread, id)
) WITHOUT ROWID;
CREATE INDEX questions_expiring ON questions (expires_at) WHERE expires_at IS NOT NULL;
CREATE TABLE notices (
    thread INTEGER NOT NULL, seq INTEGER NOT NULL, run_id TEXT NOT NULL, tries INTEGER NOT NULL, due INTEGER NOT NULL,
    PRIMARY KEY (thread, seq)
) WITHOUT ROWID;
CREATE INDEX notices_due ON notices (due);
"""

_KEY = "(SELECT key FROM threads WHERE id = ?)"
_ASKED = "FROM questions WHERE thread = key AND questions.run_id = threads.run_id"
_HEADS = f"""
SELECT id, agent, run_id, status, created_at, updated_at,
    coalesce((SELECT max(last) FROM chunks WHERE thread = key), 0), owner, title, metadata, (SELECT count(*) {_ASKED})
FROM threads
"""
_PUT_HEAD = """
INSERT INTO threads (id, agent, run_id, status, created_at, updated_at, owner, title) VALUES (?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (id) DO UPDATE SET agent = coalesce(excluded.agent, agent),
    run_id = excluded.run_id, status = excluded.status, updated_at = excluded.updated_at
"""
# A thread may have been erased while its notice was being sent.
_PUT_NOTICE = "INSERT OR REPLACE INTO notices SELECT key, ?, ?, ?, ? FROM threads WHERE id = ? AND status != 'erased'"
_HAS_ENTRY = """EXISTS (
    SELECT 1 FROM json_each(metadata) AS entry
    WHERE entry.key = ? AND ? = iif(type IN ('true', 'false'), type, CAST(value AS TEXT))
)"""


def write(db: Db, commit: Commit, packer: Packer) -> None:
    def each(statement: str, rows: list[Any]) -> None:
        if rows:
            db.executemany(statement, rows)

    pack = packer.pack
    with db:
        if commit.drop_journal_before:
            db.execute("DELETE FROM journal WHERE id < ?", (commit.drop_journal_before,))
        if commit.journal:
            db.execute("INSERT OR REPLACE INTO journal VALUES (?, ?)", (commit.journal[0], pack(commit.journal[1])))
        each(
            _PUT_HEAD,
            [(h.id, h.agent, h.run_id, h.status, h.created_at, h.updated_at, h.owner, h.title) for h in commit.heads],
        )
        each(
            "UPDATE threads SET title = coalesce(?, title), metadata = coalesce(?, metadata) WHERE id = ?",
            [(e.title, None if e.metadata is None else jsontext.dumps(e.metadata), e.thread_id) for e in commit.labels],
        )
        each(
            f"INSERT OR REPLACE INTO chunks VALUES ({_KEY}, ?, ?, ?)",
            [(c.thread_id, c.first, c.last, pack(c.lines)) for c in commit.chunks],
        )
        each(
            f"INSERT OR REPLACE INTO snapshots VALUES ({_KEY}, ?, ?, ?, ?)",
            [(id, s.mark.seq, s.mark.turns, s.mark.ids, pack(s.carried)) for id, s in commit.snapshots],
        )
        each(
            f"INSERT OR REPLACE INTO questions VALUES ({_KEY}, ?, ?, ?)",
            [(e.thread_id, e.interrupt_id, e.run_id, e.expires_at) for e in commit.asked],
        )
        each(
            f"DELETE FROM questions WHERE thread = {_KEY} AND id = ?",
            [(e.thread_id, e.interrupt_id) for e in commit.settled],
        )
        each(_PUT_NOTICE, [(n.seq, n.run_id, n.tries, n.due, n.thread_id) for n in commit.notices])
        each(f"DELETE FROM notices WHERE thread = {_KEY} AND seq = ?", [(n.thread_id, n.seq) for n in commit.delivered])


def erase(db: Db, thread_id: str) -> None:
    with db:
        for table in ("chunks", "snapshots", "questions", "notices"):
            db.execute(f"DELETE FROM {table} WHERE thread = {_KEY}", (thread_id,))
        blank = "agent = NULL, run_id = NULL, title = NULL, metadata = NULL"
        db.execute(f"UPDATE threads SET status = 'erased', {blank} WHERE id = ?", (thread_id,))
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()


def journal(db: Db) -> list[tuple[int, bytes]]:
    return [(id, unpack(blob, f"journal row {id}")) for id, blob in db.execute("SELECT * FROM journal ORDER BY id")]


def chunks(db: Db, thread_id: str, after: int) -> list[Chunk]:
    query = f"SELECT first, last, lines FROM chunks WHERE thread = {_KEY} AND last > ? ORDER BY last"
    found, size = [], 0
    with closing(db.execute(query, (thread_id, after))) as rows:
        for first, last, blob in rows:
            found.append(Chunk(thread_id, first, last, unpack(blob, f"events {first} to {last} of {thread_id}")))
            size += len(found[-1].lines)
            if size >= PAGE_BYTES:
                break
    return found


def head(db: Db, thread_id: str) -> Head | None:
    return next(map(_head, db.execute(f"{_HEADS} WHERE id = ?", (thread_id,)).fetchall()), None)


def heads(db: Db, limit: int, before: tuple[int, str] | None, filter: Filter) -> list[Head]:
    wanted = {
        "owner": filter.owner,
        "agent": filter.agent,
        "status": filter.status,
        f"EXISTS (SELECT 1 {_ASKED})": filter.asking,
    }
    given = {name: value for name, value in wanted.items() if value is not None}
    tests = ["status != 'erased'", "(updated_at, id) < (?, ?)", *(f"{name} = ?" for name in given)]
    tests += [_HAS_ENTRY] * len(filter.metadata)
    values = [
        *(before or (2**63 - 1, "")),
        *given.values(),
        *(part for item in filter.metadata.items() for part in item),
    ]
    query = f"{_HEADS} WHERE {' AND '.join(tests)} ORDER BY updated_at DESC, id DESC LIMIT ?"
    return [_head(row) for row in db.execute(query, [*values, limit])]


def running(db: Db) -> list[str]:
    return [id for (id,) in db.execute("SELECT id FROM threads WHERE status = 'running'")]


def marks(db: Db, thread_id: str) -> list[Mark]:
    query = f"SELECT seq, turns, ids FROM snapshots WHERE thread = {_KEY} ORDER BY seq"
    return [Mark(*row) for row in db.execute(query, (thread_id,))]


def snapshot(db: Db, thread_id: str, mark: Mark) -> Snapshot:
    what = f"the snapshot at {mark.seq} of {thread_id}"
    rows = db.execute(
        f"SELECT carried FROM snapshots WHERE thread = {_KEY} AND seq = ?", (thread_id, mark.seq)
    ).fetchall()
    if not rows:
        raise damaged(f"{what} is missing")
    return Snapshot(mark, unpack(rows[0][0], what))


def expired(db: Db, now: int, limit: int) -> list[tuple[str, str]]:
    query = """SELECT threads.id, questions.id FROM questions JOIN threads ON key = thread
        WHERE expires_at <= ? AND status != 'running' ORDER BY expires_at LIMIT ?"""
    return db.execute(query, (now, limit)).fetchall()


def notices(db: Db, now: int, limit: int) -> list[Notice]:
    query = """SELECT id, notices.run_id, seq, tries, due FROM notices JOIN threads ON key = thread
        WHERE due <= ? ORDER BY due LIMIT ?"""
    return [Notice(*row) for row in db.execute(query, (now, limit))]


def _head(row: Any) -> Head:
    found = Head(*row)
    found.metadata = jsontext.ANY.decode(row[9] or "null") or None
    return found
