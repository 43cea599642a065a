"""A task's artifacts. Each is a message of its own, so that one can be replaced without the others."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from runwire.dialects.a2a.parts import Parts
from runwire.dialects.a2a.wire import Artifact, Part, digest, text_of
from runwire.model.parts import OpenBlock
from runwire.model.view import Message
from runwire.model.writer import Writer

_MOST_OPEN = 16  # many agents never send `lastChunk`
_SLACK = 16  # characters of outer white space by which a repeat may differ


@dataclass
class _Logged:
    """What the log holds of one artifact."""

    id: str
    texts: list[str] = field(default_factory=list)
    size: int = 0
    others: Counter[str] = field(default_factory=Counter)  # digests of its files and data
    surfaces: Counter[str] = field(default_factory=Counter)  # and of its A2UI parts, which cannot be taken back
    messages: list[str] = field(default_factory=list)  # those of this run
    begun: bool = False
    muted: str = ""  # its text, while that only repeats the answer
    lane: Writer | None = None
    block: OpenBlock | None = None


class Artifacts:
    def __init__(self, writer: Writer, parts: Parts, task: str) -> None:
        self._writer = writer
        self._parts = parts
        self._task = task
        self._all: dict[str, _Logged] = {}
        self._open: dict[str, _Logged] = {}
        self._latest: _Logged | None = None  # to have got text
        self._size = 0

    def __bool__(self) -> bool:
        return bool(self._all)

    def restore(self, message: Message) -> None:
        """Note a message that is already logged: from before a question, or before a restart."""
        mark = message.private or {}
        logged = self._get(mark["artifact"]) if mark.get("task") == self._task else None
        if logged:
            if mark["first"]:
                self._forget(logged)
            logged.begun = True
            logged.messages += [message.id] if message.run_id == self._writer.outbox.run_id else []
            self._note(logged, message.text)
        for mark in (block.private or {} for block in message.blocks):
            if mark.get("task") == self._task:
                (logged.others if logged else self._get(mark["artifact"]).surfaces)[mark["part"]] += 1

    def append(self, artifact: Artifact) -> None:
        logged = self._get(artifact.artifact_id or "")
        if logged.muted:
            muted, logged.muted = logged.muted, ""
            self._text(logged, muted)
        for part in artifact.parts or ():
            if part.text is None:
                self._other(logged, part, artifact.name)
            else:
                self._text(logged, part.text)

    def put(self, artifact: Artifact, *, in_snapshot: bool = False) -> None:
        """The whole artifact. Only what it adds is written, unless it no longer begins with what is logged."""
        logged, parts = self._get(artifact.artifact_id or ""), artifact.parts or []
        text, digests = text_of(parts), Counter(digest(part) for part in parts if part.text is None)
        if not text.startswith("".join(logged.texts)) or logged.others - digests:
            self._withdraw(logged)
        if text != logged.muted:
            is_repeat = not logged.size and self.repeats(text, surely_whole=in_snapshot and len(text) > _SLACK)
            logged.muted = text if is_repeat else ""
        logged.surfaces &= digests
        known, skip = logged.others + logged.surfaces, len(logged.muted) or logged.size
        for part in parts:
            if part.text is not None:
                self._text(logged, part.text[skip:])
                skip = max(0, skip - len(part.text))
            elif known[key := digest(part)]:
                known[key] -= 1
            else:
                self._other(logged, part, artifact.name)

    def repeats(self, text: str, *, surely_whole: bool = True) -> bool:
        """Whether this is the answer again: the last artifact's text, or that of all of them."""
        if not (latest := self._latest):
            return False
        # Some agents send each token as an artifact, and a token may well come twice.
        if (surely_whole or len(latest.texts) > 1) and _same(text, latest.size, [latest]):
            return True
        return latest.size < self._size and _same(text, self._size, self._all.values())

    def close(self, id: str | None) -> None:
        if logged := self._open.pop(id or "", None):
            self._end(logged, discarded=False)

    def close_all(self) -> None:
        for id in list(self._open):
            self.close(id)

    def _get(self, id: str) -> _Logged:
        return self._all.get(id) or self._all.setdefault(id, _Logged(id))

    def _text(self, logged: _Logged, text: str) -> None:
        if text:
            logged.block = logged.block or self._lane(logged).block("text")
            logged.block.write(text)
            self._note(logged, text)

    def _note(self, logged: _Logged, text: str) -> None:
        if text:
            logged.texts.append(text)
            logged.size += len(text)
            self._size += len(text)
            self._latest = logged

    def _other(self, logged: _Logged, part: Part, name: str | None) -> None:
        is_surface, key = bool(self._parts.surface_messages(part)), digest(part)
        if logged.block and not is_surface:
            logged.block.close()
            logged.block = None
        (logged.surfaces if is_surface else logged.others)[key] += 1
        lane = self._writer if is_surface else self._lane(logged)
        self._parts.write(part, lane, name, {"task": self._task, "artifact": logged.id, "part": key})

    def _lane(self, logged: _Logged) -> Writer:
        if logged.lane is None:
            if len(self._open) == _MOST_OPEN:
                self.close(next(iter(self._open)))
            logged.lane, self._open[logged.id] = self._writer.fork(), logged
            mark = {"task": self._task, "artifact": logged.id, "first": not logged.begun}
            logged.messages.append(logged.lane.message(private=mark))
            logged.begun = True
        return logged.lane

    def _end(self, logged: _Logged, *, discarded: bool) -> None:
        if logged.lane:
            logged.lane.end_message(discarded=discarded)
        logged.lane = logged.block = None

    def _withdraw(self, logged: _Logged) -> None:
        self._open.pop(logged.id, None)
        self._end(logged, discarded=True)
        if logged.messages:
            self._writer.withdraw(logged.messages, "replaced")
        self._forget(logged)

    def _forget(self, logged: _Logged) -> None:
        self._size -= logged.size
        logged.texts, logged.size, logged.others, logged.messages, logged.begun = [], 0, Counter(), [], False


def _same(text: str, size: int, artifacts: Iterable[_Logged]) -> bool:
    if not text.strip() or abs(len(text) - size) > _SLACK:
        return False
    return text.strip() == "".join(piece for logged in artifacts for piece in logged.texts).strip()
