"""The tables of a SQLite store, and the statements that read and write them."""

from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import islice
from typing import Any, Protocol, TypeVar

from runwire.model.events import Sharing, ThreadUpdated
from runwire.model.snapshot import Mark, Snapshot
from runwire.store import sqlite_attempts as attempts
from runwire.store import sqlite_filters as filters
from runwire.store import sqlite_pieces as pieces
from runwire.store import sqlite_slots as slots
from runwire.store.base import (
    PAGE_BYTES,
    Chunk,
    Commit,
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
from runwire.store.sqlite_slots import Db, Label, QuickSeal, Slot, Slots, label_of, unseal


class _OfThread(Protocol):
    @property
    def thread_id(self) -> str: ...


T = TypeVar("T", bound=_OfThread)

# Outside `journal`, `slots` and `pieces`, every BLOB is sealed with its thread's secret. So must be any new content.
SCHEMA = f"""
{slots.SCHEMA}
CREATE TABLE journal (id INTEGER PRIMARY KEY, lines BLOB NOT NULL);
CREATE TABLE threads (
    key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, slot INTEGER, run_id BLOB, status TEXT NOT NULL,
    created_at INTEGER NOT NULL, updated_at INTEGER NOT NULL, owner TEXT, is_shared INTEGER NOT NULL DEFAULT 0,
    status_seq INTEGER NOT NULL
);
CREATE INDEX threads_listed ON threads (updated_at, id) WHERE status != 'erased';
CREATE INDEX threads_owned ON threads (owner, updated_at, id) WHERE owner IS NOT NULL AND status != 'erased';
CREATE INDEX threads_shared ON threads (updated_at, id) WHERE is_shared;
CREATE INDEX threads_running ON threads (updated_at, id) WHERE status = 'running';
CREATE TABLE chunks (
    thread INTEGER NOT NULL, first INTEGER NOT NULL, last INTEGER NOT NULL, packed_size INTEGER, lines BLOB NOT NULL,
    PRIMARY KEY (thread, last)
);
CREATE INDEX chunks_unpacked ON chunks (thread) WHERE packed_size IS NULL;
CREATE TABLE payloads (
    thread INTEGER NOT NULL, hash BLOB NOT NULL, seq INTEGER NOT NULL, upload INTEGER, data BLOB NOT NULL,
    PRIMARY KEY (thread, hash)
);
{pieces.SCHEMA}
CREATE TABLE snapshots (
    thread INTEGER NOT NULL, seq INTEGER NOT NULL, turns INTEGER NOT NULL, ids BLOB NOT NULL, carried BLOB NOT NULL,
    PRIMARY KEY (thread, seq)
);
CREATE TABLE questions (
    thread INTEGER NOT NULL, id BLOB NOT NULL, run_id BLOB NOT NULL, expires_at INTEGER, PRIMARY KEY (thread, id)
) WITHOUT ROWID;
CREATE INDEX questions_expiring ON questions (expires_at) WHERE expires_at IS NOT NULL;
CREATE TABLE notices (
    thread INTEGER NOT NULL, seq INTEGER NOT NULL, run_id BLOB NOT NULL, tries INTEGER NOT NULL, due INTEGER NOT NULL,
    PRIMARY KEY (thread, seq)
) WITHOUT ROWID;
CREATE INDEX notices_due ON notices (due);
CREATE TABLE reads (
    id INTEGER PRIMARY KEY, time INTEGER NOT NULL, operator_tenant TEXT, operator TEXT, what TEXT NOT NULL,
    thread_id TEXT, tenant TEXT, user TEXT
);
CREATE INDEX reads_of_thread ON reads (thread_id);
{attempts.SCHEMA}
"""

_KEY = "(SELECT key FROM threads WHERE id = ?)"
_ASKED = "FROM questions WHERE thread = key AND questions.run_id = threads.run_id"
_THREADS = "threads LEFT JOIN slots USING (slot)"
_HEADS = f"""
SELECT id, secret, label, run_id, status, created_at, updated_at,
    coalesce((SELECT max(last) FROM chunks WHERE thread = key), 0), owner, (SELECT count(*) {_ASKED}), status_seq
FROM {_THREADS}
"""
_PUT_HEAD = """
INSERT INTO threads (id, slot, run_id, status, created_at, updated_at, owner, status_seq)
VALUES (?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (id) DO UPDATE SET
    slot = excluded.slot, run_id = excluded.run_id, status = excluded.status, updated_at = excluded.updated_at,
    status_seq = excluded.status_seq
"""


def write(db: Db, commit: Commit, packer: Packer, found: Slots) -> None:
    with found.transaction(db, thread_ids := _threads_of(commit)):
        if commit.drop_journal_before:
            db.execute("DELETE FROM journal WHERE id < ?", (commit.drop_journal_before,))
        if commit.journal:
            row = commit.journal[0], packer.pack(commit.journal[1])
            db.execute("INSERT OR REPLACE INTO journal VALUES (?, ?)", row)
        if thread_ids:
            _write_threads(db, commit, packer.pack, found)


def add(db: Db, part: Commit | list[Read], packer: Packer) -> None:
    """Within a transaction that goes on."""
    if isinstance(part, list):
        _put_reads(db, part)
    elif slots.find(db, [head.id for head in part.heads]):
        raise taken()
    else:
        _write_threads(db, part, packer.pack, Slots())


def _threads_of(c: Commit) -> set[str]:
    parts: list[Any] = [*c.chunks, *c.segments, *c.payloads, *c.labels, *c.asked, *c.settled, *c.notices, *c.delivered]
    parts += [*c.attempts, *c.scores]
    return {*(part.thread_id for part in parts), *(head.id for head in c.heads), *(id for id, _ in c.snapshots)}


def _write_threads(db: Db, commit: Commit, pack: Callable[[Any], bytes], found: Slots) -> None:
    """It leaves out those that were erased, as one may be while it is being packed, or its notice sent."""

    def slot_of(thread_id: str) -> Slot | None:
        if thread_id not in found:
            raise StoreError(f"The thread {thread_id} is not in the store.")
        return found[thread_id]

    def each(statement: str, parts: list[T], values: Callable[[T, Callable[[Any], bytes]], tuple[Any, ...]]) -> None:
        if rows := [(p.thread_id, *values(p, slot.seal)) for p in parts if (slot := slot_of(p.thread_id))]:
            db.executemany(statement, rows)

    if heads := [row for head in commit.heads if (row := _put_head_in_slot(db, head, found))]:
        db.executemany(_PUT_HEAD, heads)
    for update in commit.labels:
        if slot := slot_of(update.thread_id):
            _relabel(db, slot, update)
    each(
        f"INSERT OR REPLACE INTO chunks VALUES ({_KEY}, ?, ?, NULL, ?)",
        commit.chunks,
        lambda c, seal: (c.first, c.last, seal(pack(c.lines))),
    )
    each(
        f"INSERT OR REPLACE INTO chunks VALUES ({_KEY}, ?, ?, ?, ?)",
        commit.segments,
        lambda s, seal: (s.first, s.last, s.size, seal(s.blob)),
    )
    each(
        f"""INSERT INTO payloads VALUES ({_KEY}, ?, ?, ?, ?)
        ON CONFLICT (thread, hash) DO UPDATE SET seq = excluded.seq WHERE seq < excluded.seq""",
        commit.payloads,
        lambda p, seal: (seal(p.hash), p.seq, p.upload, seal(pack(p.data))),
    )
    for thread_id, s in commit.snapshots:
        if slot := slot_of(thread_id):
            values = (
                thread_id,
                s.mark.seq,
                s.mark.turns,
                QuickSeal(slot.secret).seal(s.mark.ids),
                slot.seal(pack(s.carried)),
            )
            db.execute(f"INSERT OR REPLACE INTO snapshots VALUES ({_KEY}, ?, ?, ?, ?)", values)
    each(
        f"INSERT OR REPLACE INTO questions VALUES ({_KEY}, ?, ?, ?)",
        commit.asked,
        lambda e, seal: (seal(e.interrupt_id), seal(e.run_id), e.expires_at),
    )
    each(
        f"DELETE FROM questions WHERE thread = {_KEY} AND id = ?",
        commit.settled,
        lambda e, seal: (seal(e.interrupt_id),),
    )
    each(
        f"INSERT OR REPLACE INTO notices VALUES ({_KEY}, ?, ?, ?, ?)",
        commit.notices,
        lambda n, seal: (n.seq, seal(n.run_id), n.tries, n.due),
    )
    each(f"DELETE FROM notices WHERE thread = {_KEY} AND seq = ?", commit.delivered, lambda n, _: (n.seq,))
    attempts.write(db, commit, slot_of)


def _put_head_in_slot(db: Db, head: Head, found: Slots) -> tuple[Any, ...] | None:
    """Returns the rest of it, for `_PUT_HEAD`."""
    if head.id not in found:
        if head.status == "erased":  # in the store that it comes from
            return head.id, None, None, head.status, head.created_at, head.updated_at, head.owner, 0
        found[head.id] = Slot.new(Label(title=head.title))
    if not (slot := found[head.id]):
        return None
    if head.agent is not None or head.agents or slot.number is None:
        label = label_of(slot.label, head.id)
        label.agent = label.agent if head.agent is None else head.agent
        label.agents = list(dict.fromkeys(label.agents + head.agents))
        slot.put(db, label)
    run_id = None if head.run_id is None else slot.seal(head.run_id)
    return head.id, slot.number, run_id, head.status, head.created_at, head.updated_at, head.owner, head.seq


def _relabel(db: Db, slot: Slot, update: ThreadUpdated) -> None:
    label = label_of(slot.label, update.thread_id)
    if update.title is not None:
        label.title = update.title
    if update.metadata is not None:
        label.metadata = update.metadata or None
    if update.sharing is not None:
        label.sharing = None if update.sharing == Sharing() else update.sharing
    slot.put(db, label)
    row = slot.number, label.sharing is not None, update.thread_id
    db.execute("UPDATE threads SET slot = ?, is_shared = ? WHERE id = ?", row)


def journal(db: Db) -> list[tuple[int, bytes]]:
    return [(id, unpack(blob, f"journal row {id}")) for id, blob in db.execute("SELECT * FROM journal ORDER BY id")]


def chunks(db: Db, thread_id: str, after: int) -> list[Chunk] | Segment:
    query = f"""SELECT secret, first, last, packed_size, lines FROM {_THREADS} CROSS JOIN chunks ON thread = key
        WHERE id = ? AND last > ? ORDER BY last"""
    found, size = [], 0
    with closing(db.execute(query, (thread_id, after))) as rows:
        for secret, first, last, packed_size, sealed in rows:
            blob = unseal(secret, sealed, what := f"events {first} to {last} of {thread_id}")
            if packed_size is not None:
                return Segment(thread_id, first, last, packed_size, blob)
            found.append(Chunk(thread_id, first, last, unpack(blob, what)))
            size += len(found[-1].lines)
            if size >= PAGE_BYTES:
                break
    return found


def payloads(db: Db, thread_id: str, hashes: Sequence[str]) -> list[Payload]:
    query, found = f"SELECT upload, data FROM payloads WHERE thread = {_KEY} AND hash = ?", []
    if slot := slots.find(db, [thread_id]).get(thread_id):
        for hash in set(hashes):
            for upload, sealed in db.execute(query, (thread_id, slot.seal(hash))).fetchall():
                what = f"the payload {hash} of {thread_id}"
                found.append(Payload(thread_id, hash, unpack(unseal(slot.secret, sealed, what), what), upload))
    return found


def place_of(db: Db, thread_id: str, hash: str) -> int:
    query, slot = (
        f"SELECT seq FROM payloads WHERE thread = {_KEY} AND hash = ?",
        slots.find(db, [thread_id]).get(thread_id),
    )
    rows = db.execute(query, (thread_id, slot.seal(hash))).fetchall() if slot else []
    return rows[0][0] if rows else 0


def segments(db: Db, thread_id: str) -> list[Segment]:
    query = f"SELECT first, last, packed_size FROM chunks WHERE thread = {_KEY} AND packed_size NOT NULL ORDER BY last"
    return [Segment(thread_id, *row) for row in db.execute(query, (thread_id,))]


def unpacked(db: Db, quiet_since: int, many: int) -> list[str]:
    query = """SELECT id FROM (SELECT thread, count(*) AS n FROM chunks WHERE packed_size IS NULL GROUP BY thread)
        CROSS JOIN threads ON key = thread WHERE (updated_at < ? AND status != 'running') OR n >= ?"""
    return [id for (id,) in db.execute(query, (quiet_since, many))]


def replace(db: Db, segment: Segment, packer: Packer, found: Slots) -> None:
    covered = segment.thread_id, segment.first, segment.last
    with found.transaction(db, [segment.thread_id]):
        db.execute(f"DELETE FROM chunks WHERE thread = {_KEY} AND last BETWEEN ? AND ?", covered)
        _write_threads(db, Commit(segments=[segment]), packer.pack, found)


def head(db: Db, thread_id: str) -> Head | None:
    return next(map(_head, db.execute(f"{_HEADS} WHERE id = ?", (thread_id,)).fetchall()), None)


def heads(db: Db, limit: int, before: tuple[int, str] | None, filter: Filter) -> list[Head]:
    tests: dict[str, list[Any]] = {
        "status != 'erased' AND (updated_at, id) < (?, ?)": [*(before or (2**63 - 1, ""))],
        "owner = ?": [filter.owner],
        "status = ?": [filter.status],
        f"EXISTS (SELECT 1 {_ASKED}) = ?": [filter.asking],
        # Few threads ask, so it is quicker to begin with their questions, unless the list is of one owner's.
        "key IN (SELECT thread FROM questions) AND ?": [(filter.asking and filter.owner is None) or None],
    }
    given = [test for test in tests.items() if test[1] != [None]] + [*filters.rough_tests(filter)]
    query = f"{_HEADS} WHERE {' AND '.join(test for test, _ in given)} ORDER BY updated_at DESC, id DESC"
    with closing(db.execute(query, [value for _, values in given for value in values])) as rows:
        return [*islice((head for head in map(_head, rows) if filters.admits(filter, head)), limit)]


def erased(db: Db, limit: int, after: str) -> list[Head]:
    query = f"{_HEADS} WHERE status = 'erased' AND id > ? ORDER BY id LIMIT ?"
    return [_head(row) for row in db.execute(query, (after, limit)).fetchall()]


def running(db: Db) -> list[str]:
    return [id for (id,) in db.execute("SELECT id FROM threads WHERE status = 'running'")]


def marks(db: Db, thread_id: str) -> list[Mark]:
    query = (
        f"SELECT seq, turns, secret, ids FROM {_THREADS} CROSS JOIN snapshots ON thread = key WHERE id = ? ORDER BY seq"
    )
    if not (rows := db.execute(query, (thread_id,)).fetchall()):
        return []
    seal, what = QuickSeal(rows[0][2]), f"a snapshot of {thread_id}"
    return [Mark(seq, turns, seal.unseal(ids, what)) for seq, turns, _, ids in rows]


def snapshot(db: Db, thread_id: str, mark: Mark) -> Snapshot:
    query = f"SELECT secret, carried FROM {_THREADS} CROSS JOIN snapshots ON thread = key WHERE id = ? AND seq = ?"
    what = f"the snapshot at {mark.seq} of {thread_id}"
    for secret, carried in db.execute(query, (thread_id, mark.seq)).fetchall():
        return Snapshot(mark, unpack(unseal(secret, carried, what), what))
    raise damaged(f"{what} is missing")


def expired(db: Db, now: int, limit: int) -> list[tuple[str, str]]:
    query = f"""SELECT threads.id, secret, questions.id FROM questions CROSS JOIN {_THREADS}
        WHERE key = thread AND expires_at <= ? AND status != 'running' ORDER BY expires_at LIMIT ?"""
    rows = db.execute(query, (now, limit)).fetchall()
    return [(id, unseal(secret, asked, f"a question of {id}").decode()) for id, secret, asked in rows]


def notices(db: Db, now: int, limit: int) -> list[Notice]:
    query = f"""SELECT id, secret, notices.run_id, seq, tries, due FROM notices CROSS JOIN {_THREADS}
        WHERE key = thread AND due <= ? ORDER BY due LIMIT ?"""
    rows = db.execute(query, (now, limit)).fetchall()
    return [Notice(id, unseal(secret, run, f"a notice of {id}").decode(), *rest) for id, secret, run, *rest in rows]


def record(db: Db, made: list[Read]) -> None:
    with db:
        _put_reads(db, made)


def _put_reads(db: Db, made: list[Read]) -> None:
    rows = [
        (r.time, r.operator.tenant, r.operator.user, r.what, r.thread_id, r.owner.tenant, r.owner.user) for r in made
    ]
    db.executemany("INSERT INTO reads VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", rows)


def reads(db: Db, limit: int, before: int | None, filter: ReadFilter) -> list[Read]:
    tests, values = "id < ?", list[Any]([before or 2**63 - 1])
    if filter.thread_id is not None:
        tests += " AND thread_id = ?"
        values.append(filter.thread_id)
    if filter.tenants is not None:
        # A thread from before the login has no owner, and so is not among those of the users who have no tenant.
        tests += f" AND (user IS NOT NULL OR thread_id IS NULL) AND {filters.any_of('tenant IS ?', filter.tenants)}"
        values += filter.tenants
    rows = db.execute(f"SELECT * FROM reads WHERE {tests} ORDER BY id DESC LIMIT ?", [*values, limit])
    return [Read(row[0], row[1], Person(*row[2:4]), row[4], row[5], Person(*row[6:])) for row in rows]


def _head(row: Any) -> Head:
    id, secret, text, sealed, status, created_at, updated_at, seq, owner, open_questions, status_seq = row
    try:
        label = label_of(text or "{}", id)
        run_id = sealed and unseal(secret, sealed, f"the newest run of {id}").decode()
    except StoreError:  # it must not stop a list, or its own erasure
        label, run_id, status = Label(), None, "damaged"
    listed = status, created_at, updated_at, seq, owner, label.title, label.metadata, open_questions
    return Head(id, label.agent, run_id, *listed, label.sharing, label.agents, status_seq)
