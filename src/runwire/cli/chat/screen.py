"""The terminal: lines that stay, and below them a few that change. Nothing else writes to it."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from io import TextIOWrapper
from time import monotonic
from typing import TextIO

import click
from rich.console import COLOR_SYSTEMS, Console, RenderableType
from rich.segment import Segment
from rich.text import Text

# Control characters, and those that reorder the text around them.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_MOST_CHANGING = 16  # rows
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
FRAME = 1 / 30  # seconds


def safe(text: str) -> str:
    return _UNSAFE.sub(lambda found: "" if found[0] == "\r" else "\ufffd", text)


def styled(text: str, style: str = "") -> Text:
    return Text(safe(text), style)


def spinner() -> str:
    return _SPINNER[int(monotonic() * 10) % len(_SPINNER)]


def open_screen() -> tuple["Screen", TextIO | None]:
    """The screen, and standard output if that is no terminal. The screen is then standard error."""
    if sys.stdout is None:
        raise click.UsageError("Standard output is closed.")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(errors="replace")
    moves = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    return Screen(Console(stderr=not moves), moves=moves), None if moves else sys.stdout


class Screen:
    def __init__(self, console: Console, *, moves: bool) -> None:
        """Without `moves`, it is a file or a pipe, which gets only the lines that stay."""
        self.console = console
        self.moves = moves
        self._new: list[str] = []
        self._changing: list[str] = []
        self._after_gap = True

    @property
    def width(self) -> int:
        """Less the last column, in which terminals differ about when the cursor moves on."""
        return max(self.console.width - 1, 10)

    def add(self, *things: RenderableType) -> None:
        """They are written at the next `draw`."""
        for thing in things:
            is_as_is = isinstance(thing, Text) and not self.moves
            lines = self.console.render_lines(
                thing, self.console.options.update(width=1 << 20 if is_as_is else self.width), pad=False
            )
            self._new += map(self._row, lines or [[]])
            self._after_gap = not self._new[-1].strip()

    def gap(self) -> None:
        if not self._after_gap and self.moves:
            self.add(Text())

    def draw(self, changing: Sequence[Text] = ()) -> None:
        """One write, which overwrites only the rows that differ, so that nothing flickers."""
        most = max(1, min(_MOST_CHANGING, self.console.height - 2))  # the cursor cannot go back above the top
        old, self._changing = self._changing, [self._cut(row) for row in changing[-most:]] if self.moves else []
        rows, self._new = self._new + self._changing, []
        if rows == old:
            return
        if self.moves:
            same = next((n for n, pair in enumerate(zip(old, rows, strict=False)) if pair[0] != pair[1]), len(rows))
            same = min(same, len(old))
            back = f"\x1b[{len(old) - same}A" if len(old) > same else ""
            output = back + "".join(f"\r{row}\x1b[K\n" for row in rows[same:]) + "\r\x1b[J" * (len(rows) < len(old))
        else:
            output = "".join(f"{row}\n" for row in rows)
        self.console.file.write(output)
        self.console.file.flush()

    def _cut(self, row: Text) -> str:
        options = self.console.options.update(width=self.width, no_wrap=True, overflow="ellipsis", height=1)
        return self._row(self.console.render_lines(row, options, pad=False)[0])

    def _row(self, segments: Iterable[Segment]) -> str:
        colors = COLOR_SYSTEMS.get(self.console.color_system or "") if self.moves else None
        segments = Segment.remove_color(segments) if self.console.no_color else segments
        return "".join(
            style.render(safe(text), color_system=colors) if style else safe(text) for text, style, _ in segments
        )
