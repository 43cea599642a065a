"""What is stored, as the rows of PostgreSQL's tables; and filters, as its conditions."""

import hashlib
from typing import Any

import msgspec

from runwire.model import jsontext
from runwire.model.attempts import Attempt
from runwire.model.events import Sharing, ThreadUpdated
from runwire.store.attempt_rows import figures_of
from runwire.store.base import Commit, Filter, Head, Packer, Read, ReadFilter, Segment, person_of, texts_of
from runwire.store.postgres.lines import Row

PUT = "put($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)"
RECORD = """INSERT INTO reads (time, operator_tenant, operator, what, thread_id, tenant, username)
SELECT time, operator_tenant, operator, what, thread_id, tenant, username FROM unnest($1::reads[])"""


def of_commit(commit: Commit, packer: Packer) -> list[Any]:
    """The values for `PUT`."""
    pack = packer.pack
    return [
        [_head_row(head) for head in commit.heads],
        [_label_row(event) for event in commit.labels],
        [(c.thread_id, c.first, c.last, len(c.lines), False, pack(c.lines)) for c in commit.chunks]
        + [of_segment(segment) for segment in commit.segments],
        [(p.thread_id, p.hash, p.seq, p.upload, pack(p.data)) for p in commit.payloads],
        [(id, s.mark.seq, s.mark.turns, s.mark.ids, pack(s.carried)) for id, s in commit.snapshots],
        [(e.thread_id, e.interrupt_id, e.run_id, e.expires_at) for e in commit.asked],
        [(e.thread_id, e.interrupt_id, None, None) for e in commit.settled],
        [msgspec.structs.astuple(notice) for notice in commit.notices],
        [msgspec.structs.astuple(notice) for notice in commit.delivered],
        [_attempt_row(attempt) for attempt in commit.attempts],
        [msgspec.structs.astuple(score) for score in commit.scores],
    ]


def of_segment(s: Segment) -> tuple[Any, ...]:
    return s.thread_id, s.first, s.last, s.size, True, s.blob


def of_read(r: Read) -> tuple[Any, ...]:
    return None, r.time, r.operator.tenant, r.operator.user, r.what, r.thread_id, r.owner.tenant, r.owner.user


def head_of(row: Row) -> Head:
    """From the view `heads`."""
    head = Head(*row[:14])
    head.metadata = jsontext.ANY.decode(row[9] or "null") or None
    head.sharing = row[11] and msgspec.json.decode(row[11], type=Sharing)
    return head


def threads_where(before: tuple[int, str] | None, filter: Filter) -> tuple[str, list[Any]]:
    time, id = before or (2**63 - 1, "")
    entries = [_entry(*item) for item in filter.metadata.items()]
    return _where(
        ("status != 'erased' AND (updated_at, id) < ({}, {})", time, id),
        ("owner IS NOT NULL AND md5(owner) = md5({0}::text) AND owner = {0}", filter.owner),
        ("username = {}", filter.user),
        ("agent = {}", filter.agent),
        ("status = {}", filter.status),
        # These two say nothing new. They let a plan that is made for any values begin with the few that match.
        ("status = 'running' AND {}", filter.status == "running" or None),
        ("id IN (SELECT thread FROM questions) AND {}", filter.asking or None),
        ("(open_questions > 0) = {}", filter.asking),
        ("entries @> {}", entries or None),
        ("owner IS NOT NULL AND array_position({}::text[], tenant) > 0", filter.tenants),
        ("agents <@ {}", filter.only_agents),
        (
            "sharing IS NOT NULL AND username != ALL({0}) AND (is_open_to_tenant OR guests && {0})",
            filter.guest and [filter.guest.user],
        ),
    )


def reads_where(before: int | None, filter: ReadFilter) -> tuple[str, list[Any]]:
    return _where(
        ("id < {}", before or 2**63 - 1),
        ("thread_id = {}", filter.thread_id),
        # A thread from before the login has no owner, and so is not among those of the users who have no tenant.
        ("(username IS NOT NULL OR thread_id IS NULL) AND array_position({}::text[], tenant) > 0", filter.tenants),
    )


def _where(*conditions: tuple[Any, ...]) -> tuple[str, list[Any]]:
    """Each is a test and its values, and is left out if they are None."""
    tests, values = [], list[Any]()
    for test, *given in conditions:
        if given != [None]:
            tests.append(test.format(*(f"${len(values) + n}" for n in range(1, len(given) + 1))))
            values += given
    return " AND ".join(tests), values


def _head_row(h: Head) -> tuple[Any, ...]:
    who, agents = person_of(h.owner), [*dict.fromkeys(h.agents)]
    state = h.id, h.agent, h.run_id, h.status, h.created_at, h.updated_at, h.seq
    return *state, h.owner, who.tenant, who.user, h.title, agents


def _attempt_row(a: Attempt) -> tuple[Any, ...]:
    names = a.agent or "", a.backend or ""
    series = int.from_bytes(hashlib.blake2b(jsontext.encode(names), digest_size=8).digest(), signed=True)
    return series, *names, a.thread_id, a.seq, a.run_id, *figures_of(a)


def _label_row(e: ThreadUpdated) -> tuple[Any, ...]:
    metadata = None if e.metadata is None else jsontext.encode(e.metadata).decode()
    entries = None if e.metadata is None else [_entry(*item) for item in texts_of(e.metadata).items()]
    sharing = None if e.sharing in (None, Sharing()) else jsontext.dumps(e.sharing)
    guests, to_tenant = ([*e.sharing.users], e.sharing.tenant) if e.sharing else (None, None)
    return e.thread_id, e.title, metadata, entries, e.sharing is not None, sharing, guests, to_tenant


def _entry(key: str, text: str) -> str:
    return jsontext.dumps([key, text])
