"""What is to be imported, sorted by thread in a temporary file, so that only one thread need be in memory."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import msgspec

from runwire.model import jsontext
from runwire.model.events import EVENT, Event, encode_lines
from runwire.store.base import PAGE_BYTES, Notice, Packer, Read, StoreError, unpack
from runwire.store.records import ErasedLine, Line, NoticeLine, ReadLine

_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE threads (id TEXT NOT NULL UNIQUE);
CREATE TABLE pages (thread TEXT, file INTEGER, size INTEGER, numbers BLOB, lines BLOB);
CREATE INDEX pages_of_thread ON pages (thread);
CREATE TABLE erased (thread TEXT PRIMARY KEY, line BLOB);
CREATE TABLE notices (thread TEXT, seq INTEGER, line BLOB, PRIMARY KEY (thread, seq));
CREATE TABLE reads (line BLOB);
CREATE TABLE known_reads (line BLOB PRIMARY KEY, times INTEGER) WITHOUT ROWID;
"""
# Two reads can be alike in everything, so they are counted.
_NEW_READS = """
SELECT line FROM (SELECT rowid AS place, line, row_number() OVER (PARTITION BY line ORDER BY rowid) AS nth FROM reads)
LEFT JOIN known_reads USING (line) WHERE nth > coalesce(times, 0) ORDER BY place
"""


class Spool(Mapping[str, list[Event]]):
    """Each thread's events, in the order in which the threads first came. One thread at a time may use it."""

    def __init__(self) -> None:
        self.count = 0  # of lines
        self.reads = 0
        self._files: list[str] = []
        self._packer = Packer()
        self._db = sqlite3.connect("", check_same_thread=False)  # a private file, which never outlives the process
        self._db.executescript(_SCHEMA)

    def take(self, file: str, lines: Iterable[tuple[int, Event | Line]]) -> int:
        """Each comes after its number in the file. Returns how many there were."""
        self._files.append(file)
        before, thread_id, numbers, page = self.count, "", list[int](), bytearray()
        for number, line in lines:
            self.count += 1
            if not isinstance(line, Event):
                self._put_line(line)
                continue
            if line.thread_id != thread_id or len(page) >= PAGE_BYTES:
                self._put_page(thread_id, numbers, page)
                thread_id, numbers, page = line.thread_id, [], bytearray()
            numbers.append(number)
            page += encode_lines([line])
        self._put_page(thread_id, numbers, page)
        return self.count - before

    def __len__(self) -> int:
        return int(next(self._rows("SELECT count(*) FROM threads"))[0])

    def __iter__(self) -> Iterator[str]:
        return (id for (id,) in self._rows("SELECT id FROM threads ORDER BY rowid"))

    def __getitem__(self, thread_id: str) -> list[Event]:
        if events := [event for _, _, event in self.placed(thread_id)]:
            return events
        raise KeyError(thread_id)

    def placed(self, thread_id: str) -> Iterator[tuple[str, int, Event]]:
        """Each event after its file and its line's number."""
        query = "SELECT file, numbers, lines FROM pages WHERE thread = ? ORDER BY rowid"
        for file, numbers, lines in self._rows(query, thread_id):
            events = EVENT.decode_lines(unpack(lines, "the import's temporary file"))
            for number, event in zip(jsontext.ANY.decode(numbers), events, strict=True):
                yield self._files[file], number, event

    def size(self, thread_id: str) -> int:
        """Of its events, as JSON."""
        return int(next(self._rows("SELECT total(size) FROM pages WHERE thread = ?", thread_id))[0])

    def notices(self, thread_id: str) -> list[Notice]:
        rows = self._rows("SELECT line FROM notices WHERE thread = ?", thread_id)
        return [msgspec.json.decode(line, type=NoticeLine).notice() for (line,) in rows]

    def erased(self) -> Iterator[ErasedLine]:
        return (msgspec.json.decode(line, type=ErasedLine) for (line,) in self._rows("SELECT line FROM erased"))

    def clash(self) -> str | None:
        """What its lines say that cannot all be true."""
        for (id,) in self._rows("SELECT id FROM threads JOIN erased ON thread = id LIMIT 1"):
            return f"The thread {id!r} is given both with events and as erased"
        for (id,) in self._rows("SELECT thread FROM notices WHERE thread NOT IN (SELECT id FROM threads) LIMIT 1"):
            return f"The thread {id!r} has a notice and no events"
        return None

    def know(self, reads: list[Read]) -> None:
        """The store has these already."""
        for read in reads:
            statement = "INSERT INTO known_reads VALUES (?, 1) ON CONFLICT (line) DO UPDATE SET times = times + 1"
            self._write(statement, jsontext.encode(ReadLine.of(read)))

    def new_reads(self, at_a_time: int) -> Iterator[list[Read]]:
        reads = (msgspec.json.decode(line, type=ReadLine).read() for (line,) in self._rows(_NEW_READS))
        return iter(lambda: [*islice(reads, at_a_time)], [])

    def close(self) -> None:
        self._db.close()

    def _put_page(self, thread_id: str, numbers: list[int], page: bytearray) -> None:
        if page:
            self._write("INSERT OR IGNORE INTO threads VALUES (?)", thread_id)
            row = thread_id, len(self._files) - 1, len(page), jsontext.encode(numbers), self._packer.pack(page)
            self._write("INSERT INTO pages VALUES (?, ?, ?, ?, ?)", *row)

    def _put_line(self, line: Line) -> None:
        text = jsontext.encode(line)
        match line:
            case ErasedLine():
                self._write("INSERT OR IGNORE INTO erased VALUES (?, ?)", line.thread_id, text)
            case NoticeLine():
                self._write("INSERT OR IGNORE INTO notices VALUES (?, ?, ?)", line.thread_id, line.seq, text)
            case ReadLine():
                self.reads += 1
                self._write("INSERT INTO reads VALUES (?)", text)

    def _write(self, statement: str, *values: Any) -> None:
        next(self._rows(statement, *values), None)

    def _rows(self, statement: str, *values: Any) -> Iterator[Any]:
        try:
            yield from iter(self._db.execute(statement, values).fetchone, None)
        except sqlite3.Error as error:
            raise StoreError(f"The import's temporary file failed: {error}. TMPDIR says where it goes.") from None
