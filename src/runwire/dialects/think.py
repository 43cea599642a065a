"""Reasoning that a model writes between `<think>` tags at the start of its answer."""

from collections.abc import Callable

from runwire.model.writer import Writer

_OPEN, _CLOSE = "<think>", "</think>"
_MAX_LEAD = 256  # characters of white space that may come before the opening tag


class ThinkTags:
    """Routes content to reasoning or text, holding back only what may be the start of a tag."""

    def __init__(self, writer: Writer, starts_inside: bool) -> None:
        self._writer = writer
        self._held = ""
        self._untagged = self._inside if starts_inside else writer.text
        self.write: Callable[[str], None] = self._before

    def flush(self) -> None:
        held, self._held = self._held, ""
        if self.write == self._inside or (self.write == self._before and self._untagged == self._inside):
            self._writer.reasoning(held)
        else:
            self._writer.text(held)

    def _before(self, delta: str) -> None:
        text, self._held = self._held + delta, ""
        start = text.lstrip()
        if start.startswith(_OPEN):
            self._switch(self._inside, start.removeprefix(_OPEN))
        elif _OPEN.startswith(start) and len(text) < _MAX_LEAD:
            self._held = text
        else:
            self._switch(self._untagged, text)

    def _inside(self, delta: str) -> None:
        reasoning, closed, answer = (self._held + delta).partition(_CLOSE)
        tag = reasoning.rfind("<", -len(_CLOSE))
        self._held = reasoning[tag:] if not closed and tag >= 0 and _CLOSE.startswith(reasoning[tag:]) else ""
        self._writer.reasoning(reasoning.removesuffix(self._held))
        if closed:
            self._switch(self._after, answer)

    def _after(self, delta: str) -> None:
        if answer := delta.lstrip("\r\n"):  # templates put blank lines after the tag
            self._switch(self._writer.text, answer)

    def _switch(self, write: Callable[[str], None], text: str) -> None:
        self.write = write
        write(text)
