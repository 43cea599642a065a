"""How a function is called afresh, after a question or a failure, without doing or showing anything twice.

While it runs, each step's outcome (a call, a relay, a subagent, a question) is noted, and so is how much was shown
between steps. Called again, it is handed those outcomes in place of the work, and what it had shown is dropped.

Tasks finish in another order the second time, so a step is known not by when it comes but by the steps before it in
its own task. A task is known by where it was started and by the first thing that it does.
"""

import asyncio
import hashlib
from collections import Counter
from contextvars import ContextVar
from typing import Any
from weakref import ref

from runwire.backends.function.notes import Json, Notes
from runwire.backends.function.tasks import Paused
from runwire.model.errors import RunFailure
from runwire.model.jsontext import whole
from runwire.model.masking import Masking
from runwire.model.writer import Writer

_ALL = -1  # a stretch that reached its next step, so that everything in it has been shown


def _this_task() -> object:
    """Weakly, since a task's context holds its strand."""
    return ref(asyncio.current_task())


class Strand:
    """One task's way through the function."""

    __slots__ = ("frozen", "parent", "task")

    def __init__(self, parent: "Strand | None") -> None:
        self.parent = parent
        self.task = _this_task()
        # Set once it, or a task that it started, is waiting. Whatever it does or starts after that, the next run does.
        self.frozen: set[object] | None = None  # the tasks that there were by then
        if parent and parent.frozen and self.task not in parent.frozen:
            self.frozen = parent.frozen


class Tally:
    """How many things a stretch has shown, and how many of those the log had already."""

    __slots__ = ("count", "key", "skip")

    def __init__(self, key: str, notes: Notes) -> None:
        self.key = key
        self.count = 0
        self.skip: int = notes.earlier.get(key, 0)


class Stretch:
    """The part of a strand between two steps."""

    __slots__ = ("key", "said", "sent", "strand")

    def __init__(self, strand: Strand, key: str, notes: Notes) -> None:
        self.strand = strand
        self.key = key
        self.said = Tally(f"{key}m", notes)  # in a message, so that it stands only once that is finished
        self.sent = Tally(f"{key}e", notes)  # as events of their own: state and custom data


_stretch: ContextVar[Stretch] = ContextVar("stretch")


class Journal:
    def __init__(self, notes: Notes, masking: Masking) -> None:
        self.notes = notes
        self._masking = masking
        self.came_back = False  # to a step at which it had stopped
        steps = [note for note in notes.earlier.values() if isinstance(note, dict)]
        self.own_calls: set[str] = {note["call"] for note in steps if "call" in note}  # not a model's
        self._unclaimed = Counter(note["first_of"] for note in steps if "first_of" in note)
        self._groups: dict[str, str] = {}  # of the steps that began a task
        self._counts: Counter[str] = Counter()
        self._unfinished: dict[Tally, Writer] = {}  # those with something in that writer's open message
        self._setbacks: dict[str, Json] = {}
        self._closed = False

    def begin(self, key: str) -> None:
        """This task is the start of an agent, or the inside of a step."""
        self._enter(Strand(None), f"{key}>")

    def should_say(self, content: object, writer: Writer) -> bool:
        """Whether this piece of a message is new."""
        stretch = _stretch.get()
        if stretch.strand.task is not _this_task():
            stretch = self._branch(stretch, content)
        if stretch.strand.frozen or self._closed:
            return False
        said = stretch.said
        said.count += 1
        if is_new := said.count > said.skip != _ALL:
            self._unfinished[said] = writer
        return is_new

    def should_send(self, content: object, *, is_stored: bool = True) -> bool:
        """Whether this event is new."""
        stretch = _stretch.get()
        if stretch.strand.task is not _this_task():
            stretch = self._branch(stretch, content)
        if stretch.strand.frozen or self._closed:
            return False
        sent = stretch.sent
        sent.count += 1
        if (is_new := sent.count > sent.skip != _ALL) and is_stored:
            self.notes.write(sent.key, sent.count)
        return is_new

    def end_message(self, writer: Writer) -> None:
        for said in [said for said, holder in self._unfinished.items() if holder is writer]:
            del self._unfinished[said]
            self.notes.write(said.key, said.count)
            self._go_on()
        writer.end_message()

    async def step(self, kind: str, name: str = "", content: object = None) -> tuple[str, Json]:
        """The step's key, and what is noted of it. `content` tells apart tasks that begin with like steps."""
        stretch = _stretch.get()
        strand, first = stretch.strand, stretch.strand.task is not _this_task()
        strand = Strand(strand) if first else strand
        if strand.frozen or self._closed:
            raise Paused
        self._go_on()
        group = digest(stretch.key, kind, self._masked(name))
        key = self._unique(group, content) if first else group
        if first:
            await self._claim(group, key, name or kind)
        else:
            self._seal(stretch)
        following, note = self._enter(strand, f"{key}."), self.notes.of_step(key)
        for tally in (following.said, following.sent):
            if tally.skip and not is_done(note):  # that followed an attempt that failed
                tally.skip = 0
                self.notes.write(tally.key, None)
        self.came_back |= "waiting" in note
        return key, note

    def note(self, key: str, **outcome: Any) -> None:
        self.notes.write(key, outcome | ({"first_of": self._groups[key]} if key in self._groups else {}))

    def setback(self, key: str, **outcome: Any) -> None:
        """A failure is noted only once the function goes on past it. Until then, a later run tries the step again."""
        self._setbacks[key] = outcome

    def pause(self) -> Paused:
        """The calling task must wait, and so must those that started it."""
        strand: Strand | None = _stretch.get().strand
        tasks: set[object] = set(map(ref, asyncio.all_tasks()))
        while strand:
            strand.frozen, strand = strand.frozen or tasks, strand.parent
        return Paused()

    @property
    def is_frozen(self) -> bool:
        return bool(_stretch.get().strand.frozen)

    def close(self, writer: Writer) -> None:
        """The function has returned, or waits. Tasks that are still going show nothing more."""
        self._closed = True
        self._go_on()
        self.end_message(writer)

    def _go_on(self) -> None:
        while self._setbacks:
            key, outcome = self._setbacks.popitem()
            self.note(key, **outcome)

    def _seal(self, stretch: Stretch) -> None:
        for tally in (stretch.said, stretch.sent):
            if tally.count and tally.skip != _ALL:
                tally.count = tally.skip = _ALL
                if tally not in self._unfinished:
                    self.notes.write(tally.key, _ALL)

    async def _claim(self, group: str, key: str, name: str) -> None:
        self._groups[key] = group
        if key in self.notes.earlier:
            self._unclaimed[group] -= 1
            return
        if self._unclaimed[group] > 0:
            await asyncio.sleep(0.05)  # its siblings get to claim theirs
        if self._unclaimed[group] > 0:
            message = f"Called again, the agent began a parallel {name} with other arguments than before."
            raise RunFailure("agent_error", message)

    def _branch(self, stretch: Stretch, content: object) -> Stretch:
        return self._enter(Strand(stretch.strand), self._unique(stretch.key, content))

    def _enter(self, strand: Strand, key: str) -> Stretch:
        stretch = Stretch(strand, key, self.notes)
        _stretch.set(stretch)
        return stretch

    def _masked(self, part: object) -> str:
        """Called afresh, the function has only the masked form of its earlier results."""
        return self._masking.text(whole(repr(part)))

    def _unique(self, *parts: object) -> str:
        key = digest(*map(self._masked, parts))
        self._counts[key] += 1
        return f"{key}{self._counts[key]}"


def is_done(note: Json) -> bool:
    return not note.keys().isdisjoint(("result", "error", "cancelled_after"))


def digest(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=8).hexdigest()
