"""A response's output items, from when they are announced until they are done. Calls are in `calls`."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from runwire.dialects.openai_responses.wire import Annotation, Json, Part, Prose
from runwire.model import jsontext
from runwire.model.errors import RunFailure
from runwire.model.parts import OpenBlock
from runwire.model.writer import Writer


def without(raw: Json, *keys: str | None) -> Json:
    """An item as it goes back. `created_by` is only for output, and a request that has it is refused."""
    return {key: value for key, value in raw.items() if key not in keys and key != "created_by"}


class Item:
    """Its text may come in deltas, again when a part is done, and again when it is. Each word is shown once."""

    def __init__(self, writer: Writer, type: str, raw: Json) -> None:
        self.writer = writer
        self.type = type
        self.raw = raw  # as it was announced
        self.done = False
        self._seen: defaultdict[str, list[str]] = defaultdict(list)
        self._marks: dict[str, int | None] = {}  # where in `_seen` a field's current part begins, while that is known
        self._ended_parts: set[tuple[str, int]] = set()
        self._start()

    def add(self, field: str, part: int, delta: str) -> None:
        self._seen[field].append(delta)
        self._show(field, part, delta)

    def end_part(self, field: str, part: int, text: str) -> None:
        mark = self._marks.get(field, 0)
        if text and mark is not None and (field, part) not in self._ended_parts:
            self._ended_parts.add((field, part))
            agrees = self._catch_up(field, [(part, text)], mark)
            self._marks[field] = len(self._seen[field]) if agrees else None

    def cite(self, annotations: Iterable[Annotation]) -> None:
        """Only a message has citations."""

    def finish(self, raw: Json, whole: bool) -> None:
        """`raw` is the item in its last form, or empty if that never came."""

    def _start(self) -> None:
        pass

    def _show(self, field: str, part: int, text: str) -> None:
        pass

    def _catch_up(self, field: str, parts: Iterable[tuple[int, str]], mark: int = 0) -> bool:
        """Show what `parts` have beyond what was seen. Returns whether the two now agree."""
        seen, at = jsontext.whole("".join(self._seen[field][mark:])), 0
        for part, text in parts:
            shown = seen[at : at + len(text)]
            if not text.startswith(shown):
                return False
            at += len(shown)
            if len(text) > len(shown):
                self.add(field, part, text[len(shown) :])
        return at == len(seen)


class Message(Item):
    def _start(self) -> None:
        self._blocks: dict[str, OpenBlock] = {}
        self._cited: set[tuple[str | None, str | None]] = set()

    def _show(self, field: str, part: int, text: str) -> None:
        block = self._blocks.get(field)
        if block is None:
            block = self._blocks[field] = self.writer.block("text", refusal=field == "refusal")
        block.write(text)

    def cite(self, annotations: Iterable[Annotation]) -> None:
        for annotation in annotations:
            source = annotation.url, annotation.title or annotation.filename
            if any(source) and source not in self._cited:
                self._cited.add(source)
                self.writer.source(*source)

    def finish(self, raw: Json, whole: bool) -> None:
        parts = _parts(msgspec.convert(raw, Prose).content)
        self._catch_up("text", enumerate(part.text or "" for part in parts))
        self._catch_up("refusal", enumerate(part.refusal or "" for part in parts))
        for part in parts:
            self.cite(part.annotations or ())
        kept = {key: value for key in ("id", "phase") if (value := raw.get(key) or self.raw.get(key))}
        for block in self._blocks.values():
            block.close({"item": kept} if whole else None)
            kept = without(kept, "id")  # a request may hold an id only once


class Reasoning(Item):
    """Each part is a block, and the item is rebuilt from them: they name the first, and the last holds the rest."""

    def _start(self) -> None:
        self._block = self.writer.block("reasoning")
        self.key = self._block.id
        self.encrypted = False
        self._field: str | None = None
        self._part = 0

    def _show(self, field: str, part: int, text: str) -> None:
        if field != self._field or part != self._part:
            if self._field:
                self._block.close({"of": self.key, "field": self._field})
                self._block = self.writer.block("reasoning")
            self._field, self._part = field, part
        self._block.write(text)

    def _catch_up(self, field: str, parts: Iterable[tuple[int, str]], mark: int = 0) -> bool:
        # Some servers close with the same thoughts in the other field.
        repeats = self._field is not None and not self._seen[field]
        return repeats or super()._catch_up(field, parts, mark)

    def finish(self, raw: Json, whole: bool) -> None:
        prose = msgspec.convert(raw, Prose)
        for field, parts in (("content", prose.content), ("summary", prose.summary)):
            self._catch_up(field, enumerate(part.text or "" for part in _parts(parts)))
        self.encrypted = bool(raw.get("encrypted_content"))
        # The encrypted content that an item is announced with is not yet complete.
        kept = without(self.raw, "encrypted_content") | raw
        private = {"of": self.key, "field": self._field, "item": without(kept, "content", "summary", "status")}
        self._block.close(private if whole else None)


class Opaque(Item):
    """An item that shows nothing and must go back in its place, such as a compaction."""

    def _start(self) -> None:
        self._block = self.writer.block("data", name=self.type)

    def finish(self, raw: Json, whole: bool) -> None:
        self._block.close({"item": without(raw)} if raw and whole else None)


class ApprovalRequest(Opaque):
    """The provider wants a yes before it calls a tool on an MCP server."""

    def finish(self, raw: Json, whole: bool) -> None:
        super().finish(raw, whole)
        self.raw = raw if whole else {}

    def ask(self) -> None:
        if name := self.raw.get("name"):
            data = {"name": name, "server": self.raw.get("server_label"), "arguments": self.raw.get("arguments")}
            if objection := self.writer.outbox.masking.objection(name, data["arguments"]):
                raise RunFailure("arguments_masked", objection)  # the request goes back with the yes, as the log has it
            self.writer.ask("approval", message=f"Run {name}?", data=data, private={"block": self._block.id})


def _parts(content: list[Part] | str | None) -> list[Part]:
    return [Part(text=content)] if isinstance(content, str) else content or []
