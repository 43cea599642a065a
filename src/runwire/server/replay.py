"""A backend made of what is stored: a thread in a store or an export, or response bodies."""

import asyncio
import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from os import PathLike, fspath
from pathlib import Path
from time import monotonic
from typing import Annotated, Any

from msgspec import Meta, Struct

from runwire.backends import bodies
from runwire.backends.reading import Reading
from runwire.backends.recorded import Recorded, Take, takes_of
from runwire.backends.settings import BackendSettings, ConfigError, read
from runwire.dialects.names import NAMES
from runwire.model.errors import Problem, RunFailure
from runwire.model.events import Event, RunFinished
from runwire.model.pace import Pause, Speed
from runwire.model.request import Request
from runwire.model.tree import Tree
from runwire.model.writer import Writer
from runwire.runtime import stored
from runwire.store.base import StoreError

Location = str | PathLike[str]

_SQLITE = b"SQLite format 3\0"


class ReplaySettings(Struct, forbid_unknown_fields=True):
    replay: str | Annotated[list[str], Meta(min_length=1)]
    thread: str | None = None
    run: str | None = None
    speed: Speed = 1
    max_pause: Pause | None = None
    dialect: str | None = None  # these two are for response bodies
    options: dict[str, Any] = {}


class Replay(Recorded):
    def __init__(self, replay: Location | Sequence[Location], **settings: Any) -> None:
        """Takes the keys of its `[backends.NAME]` table. All is read and checked now."""
        if isinstance(replay, PathLike | list | tuple):
            each = replay if isinstance(replay, list | tuple) else [replay]
            replay = [fspath(item) if isinstance(item, PathLike) else item for item in each]
        given = read({"replay": replay, **settings}, ReplaySettings)
        if given.options and not given.dialect:
            raise ConfigError("options: they are a dialect's, so set `dialect` too.")
        reading = Reading(BackendSettings(given.dialect, "", options=given.options)) if given.dialect else None
        takes: list[Take] = []
        locations = [given.replay] if isinstance(given.replay, str) else given.replay
        try:
            for location in locations:
                takes += _takes_in(location, given, reading, follows=bool(takes and takes[-1].waits))
        except bodies.UnknownDialect as error:
            raise ConfigError(f"replay: {error} Name its dialect: {', '.join(NAMES)}.") from None
        except (ConfigError, Problem, StoreError) as error:
            raise ConfigError(f"replay: {error}") from None
        super().__init__(takes, given.speed, given.max_pause)
        self._sources = [(location, given.thread) for location in locations if given.thread and _is_store(location)]
        self._looking, self._looked = asyncio.Lock(), 0.0

    async def generate(self, request: Request, writer: Writer) -> None:
        if self._sources:
            await self._look_for_erasure()
        if not self._takes:
            raise RunFailure("recording_ended", "The thread that this backend played has been erased.")
        await super().generate(request, writer)

    async def _look_for_erasure(self) -> None:
        """Any process may have erased it. Runs that start together share one look."""
        asked = monotonic()
        async with self._looking:
            if self._looked > asked or not self._takes:
                return
            began = monotonic()
            try:
                if any([await stored.is_erased(*source) for source in self._sources]):
                    self._takes = []
            except StoreError as error:
                message = "The store that holds the recording cannot be read."
                raise RunFailure("upstream_unreachable", message, retryable=True, cause=str(error)) from None
            self._looked = began


def beside(folder: Path, locations: Any) -> Any:
    """The value of `replay` in a configuration, with its paths starting from that file's folder."""
    if isinstance(locations, list):
        return [beside(folder, item) for item in locations]
    is_path = isinstance(locations, str) and "://" not in locations
    return str(folder / Path(locations).expanduser()) if is_path else locations


def _takes_in(location: str, given: ReplaySettings, reading: Reading | None, follows: bool) -> list[Take]:
    try:
        if _is_store(location):
            return _takes_of(_in_store(location, given.thread), given.run)
        with Path(location).expanduser().open("rb") as file:
            is_export, lines = stored.opening_of(file)
            if is_export and not reading:
                return _takes_of(stored.thread_in_export(location, lines, given.thread), given.run)
            body = b"".join(lines)
    except OSError as error:
        raise ConfigError(f"{location} cannot be read: {error.strerror}.") from None
    if given.thread or given.run:
        raise ConfigError(f"`thread` and `run` go with a store or an export, and {location} is not read as one.")
    recording = bodies.decode(location, body, reading, paced=True)
    for remark in recording.reader.decoder.remarks():
        logging.getLogger("runwire").warning("%s: %s", location, remark)
    [take] = takes_of([recording.live])
    notes = bodies.notes_beside(location)
    return [Take(take.events, opens_turn=not follows or bool(notes and notes.new_turn))]


def _is_store(location: str) -> bool:
    """One that a server has written is not looked into: closing the file would drop this process's locks on it."""
    path = Path(location).expanduser()
    if "://" in location or Path(f"{path.resolve()}.lock").exists():
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE)) == _SQLITE


def _in_store(location: str, thread_id: str | None) -> Tree:
    if thread_id is None:  # the newest would be whatever some user happened to say last
        raise ConfigError("say which `thread` of the store to play.")
    with ThreadPoolExecutor(1) as worker:  # this thread's own loop may be running
        return worker.submit(lambda: asyncio.run(stored.thread_in_store(location, thread_id))).result()


def _takes_of(tree: Tree, run_id: str | None) -> list[Take]:
    """The current branch, or the turn that holds a run."""
    tree = stored.without_hidden(tree)
    runs = stored.runs_up_to(tree, tree.end_of_turn(tree.start_of(run_id).run_id) if run_id else tree.newest)
    if not _has_ended(runs[-1]):
        raise ConfigError(f"the run {runs[-1][-1].run_id!r} has no end. It is still active, or the file was cut.")
    takes = takes_of(runs)[stored.turn_begins_at(runs) if run_id else 0 :]
    return [Take(takes[0].events, opens_turn=True), *takes[1:]]


def _has_ended(run: list[Event]) -> bool:
    return any(type(event) is RunFinished for event in run)
