"""Text that a backend sends whole each time, and may rewrite."""

from typing import Literal

from runwire.model.writer import Writer

_MAX_COPIES = 8  # of the text, in all the versions that were taken back


class Draft:
    """It has a message to itself, so that taking it back loses nothing else."""

    def __init__(self, writer: Writer, kind: Literal["text", "reasoning"]) -> None:
        self._writer = writer
        self._lane = writer.fork()
        self._write = self._lane.text if kind == "text" else self._lane.reasoning
        self._shown: list[str] = []
        self._held: list[str] = []  # a rewrite that is not yet shown
        self._before: tuple[str, ...] = ()  # what stood before the last tool call: all of it, and its last stretch
        self._rewritten = 0  # characters

    def add(self, delta: str) -> None:
        if self._held:
            self._held.append(delta)
        elif delta:
            if not self._shown and not self._writer.streaming:
                self._writer.end_message()
            self._write(delta)
            self._shown.append(delta)

    def set(self, text: str) -> None:
        if text and "\ud800" <= text[-1] <= "\udbff":  # the next version will have the whole character
            text = text[:-1]
        # After a tool call, some backends go on from all that they said, and others start from nothing.
        text = text.removeprefix(next(filter(text.startswith, self._before), ""))
        if not text:
            return
        shown, self._held = "".join(self._shown), []
        if text.startswith(shown):
            self.add(text[len(shown) :])
            self._shown = [text]
            return
        self._held = [text]
        # One that rewrites at every event would fill the log with copies, so it waits until it has grown.
        if self._rewritten < _MAX_COPIES * len(text):
            self.flush()

    def flush(self) -> None:
        if self._held:
            text, self._held, self._shown = "".join(self._held), [], []
            self._rewritten += len(text)
            taken_back = self._lane.message()
            self._lane.end_message()
            self._lane.withdraw([taken_back], "rewritten")
            self.add(text)

    def close(self) -> None:
        """What was said so far stands."""
        self.flush()
        self._lane.end_message()
        if shown := "".join(self._shown):
            self._before, self._shown = ("".join(self._before[:1]) + shown, shown), []
