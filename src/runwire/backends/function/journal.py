"""How a function that stopped to wait is called afresh without doing or showing anything twice.

While it runs, each step's outcome (a call, a relay, a subagent, a question) is noted in memory, and so is how much was
shown between steps. If it has to wait, the notes go into the log. Called again, it is handed those outcomes in place
of the work, and what it had shown is dropped.

Tasks finish in another order the second time, so a step is known not by when it comes but by the steps before it in
its own task. A task is known by where it was started and by the first thing that it does.
"""

import asyncio
import hashlib
from collections import Counter
from contextvars import ContextVar
from typing import Any

from runwire.backends.function.tasks import Paused
from runwire.model.errors import RunFailure

Json = dict[str, Any]

_ALL = -1  # a stretch that reached its next step, so that everything in it has been shown


class Strand:
    """One task's way through the function."""

    __slots__ = ("frozen", "parent", "task")

    def __init__(self, parent: "Strand | None") -> None:
        self.parent = parent
        self.task = asyncio.current_task()
        # Set once it, or a task that it started, is waiting. Whatever it does or starts after that, the next run does.
        self.frozen: set[asyncio.Task[Any]] | None = None  # the tasks that there were by then
        if parent and parent.frozen and self.task not in parent.frozen:
            self.frozen = parent.frozen


class Stretch:
    """The part of a strand between two steps."""

    __slots__ = ("key", "shown", "skip", "strand")

    def __init__(self, strand: Strand, key: str, skip: int) -> None:
        self.strand = strand
        self.key = key
        self.skip = skip
        self.shown = 0


_stretch: ContextVar[Stretch] = ContextVar("stretch")


class Journal:
    def __init__(self, notes: Json) -> None:
        self.notes = notes  # by step, its outcome; by stretch, how much was shown
        self.new: Json = {}
        self.came_back = False  # to a step at which it had stopped
        self._stretches: list[Stretch] = []
        self._counts: Counter[str] = Counter()
        self._unclaimed = Counter(
            note["first_of"] for note in notes.values() if isinstance(note, dict) and "first_of" in note
        )
        self._closed = False

    def begin(self, key: str) -> None:
        """This task is the start of an agent, or the inside of a step."""
        self._enter(Strand(None), f"{key}>")

    def should_show(self, content: object) -> bool:
        stretch = _stretch.get()
        if stretch.strand.task is not asyncio.current_task():
            stretch = self._enter(Strand(stretch.strand), self._unique(stretch.key, content))
        if stretch.strand.frozen or self._closed:
            return False
        stretch.shown += 1
        return stretch.shown > stretch.skip != _ALL

    async def step(self, kind: str, name: str = "", content: object = None) -> tuple[str, Json]:
        """The step's key, and what is noted of it. `content` tells apart tasks that begin with like steps."""
        stretch = _stretch.get()
        strand, first = stretch.strand, stretch.strand.task is not asyncio.current_task()
        strand = Strand(strand) if first else strand
        if strand.frozen or self._closed:
            raise Paused
        group = digest(stretch.key, kind, name)
        key = self._unique(group, content) if first else group
        if first:
            await self._claim(group, key, name or kind)
        elif stretch.skip != _ALL:
            stretch.shown = stretch.skip = self.new[stretch.key] = _ALL
        self._enter(strand, f"{key}.")
        note: Json = self.notes.get(key, {})
        self.came_back |= "waiting" in note
        return key, note

    def note(self, key: str, **outcome: Any) -> None:
        first_of = (self.new.get(key) or self.notes.get(key) or {}).get("first_of")
        self.new[key] = outcome | ({"first_of": first_of} if first_of else {})

    def pause(self) -> Paused:
        """The calling task must wait, and so must those that started it."""
        strand: Strand | None = _stretch.get().strand
        tasks = asyncio.all_tasks()
        while strand:
            strand.frozen, strand = strand.frozen or tasks, strand.parent
        return Paused()

    @property
    def is_frozen(self) -> bool:
        return bool(_stretch.get().strand.frozen)

    def close(self) -> Json:
        """The notes that this run adds. Tasks that are still going show nothing more."""
        self._closed = True
        return self.new | {s.key: s.shown for s in self._stretches if s.shown > s.skip != _ALL}

    async def _claim(self, group: str, key: str, name: str) -> None:
        if key in self.notes:
            self._unclaimed[group] -= 1
            return
        self.new[key] = {"first_of": group}
        if self._unclaimed[group] > 0:
            await asyncio.sleep(0.05)  # its siblings get to claim theirs
        if self._unclaimed[group] > 0:
            message = (
                f"Called again with its answer, the agent began a parallel {name} with other arguments than before."
            )
            raise RunFailure("agent_error", message)

    def _enter(self, strand: Strand, key: str) -> Stretch:
        stretch = Stretch(strand, key, self.notes.get(key, 0))
        self._stretches.append(stretch)
        _stretch.set(stretch)
        return stretch

    def _unique(self, *parts: object) -> str:
        key = digest(*parts)
        self._counts[key] += 1
        return f"{key}{self._counts[key]}"


def digest(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=8).hexdigest()
