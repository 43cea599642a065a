"""`replay`: a stored run, drawn as `chat` draws a live one."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import click
from rich.text import Text

from runwire.backends import bodies
from runwire.backends.settings import ConfigError
from runwire.cli.chat.forms import introduction
from runwire.cli.chat.lines import answer_line, call_line
from runwire.cli.chat.screen import FRAME, Screen, open_screen, safe, spinner
from runwire.cli.chat.transcript import Transcript
from runwire.cli.stores import run_command
from runwire.model import events as ev
from runwire.model.errors import Problem
from runwire.model.events import Event
from runwire.model.pace import Pace
from runwire.model.reducer import Reducer
from runwire.model.tree import Tree, begins_turn
from runwire.policy.masker import Masker
from runwire.policy.masks import Masks
from runwire.runtime import stored

_STOPPED = 130
_NOT_DRAWN = (ev.StatePatched, ev.FeedbackGiven, ev.ThreadUpdated)


def replay(
    thread: str | None,
    store: str,
    file: str | None,
    run: str | None,
    everything: bool,
    speed: float,
    max_pause: float | None,
) -> None:
    if not (speed > 0 and (max_pause or 0) >= 0):
        raise click.UsageError("--speed and --max-pause take numbers.")
    try:
        try:
            tree = _in_file(file, thread) if file else _in_store(store, thread)
            runs = stored.runs_up_to(tree, tree.start_of(run).run_id if run is not None else tree.newest)
        except (ConfigError, Problem) as error:
            raise click.ClickException(safe(str(error))) from None
        screen, pipe = open_screen()
        begin = 0 if everything else len(runs) - 1
        earlier = runs[stored.turn_begins_at(runs[: begin + 1]) : begin]
        _Player(screen, pipe, Pace(speed, max_pause), earlier, runs[begin][0].seq).play(runs[begin:])
    except KeyboardInterrupt:
        sys.exit(_STOPPED)


def _in_store(store: str, thread: str | None) -> Tree:
    found: list[Tree] = []

    async def load() -> None:
        found.append(await stored.thread_in_store(store, thread))

    try:
        run_command(load())
    except click.ClickException as error:
        if thread and len(thread.encode(errors="replace")) < 256 and Path(thread).is_file():
            raise click.ClickException(f"{error.message} To play a file, give it as --file.") from None
        raise
    return found[0]


def _in_file(file: str, thread: str | None) -> Tree:
    with click.open_file(file, "rb") as source:
        is_export, lines = stored.opening_of(source)
        if is_export:
            return stored.thread_in_export(file, lines, thread)
        if thread:
            raise ConfigError(f"{file} is not an export, so it has no thread {thread!r}.")
        recording = bodies.decode(file, b"".join(lines), None, masking=Masker(Masks()), paced=True)
    for remark in recording.reader.decoder.remarks():
        click.echo(safe(f"{file}: {remark}"), err=True)
    return Tree(recording.events)


class _Player:
    def __init__(self, screen: Screen, pipe: TextIO | None, pace: Pace, earlier: list[list[Event]], since: int) -> None:
        """The `earlier` runs of the turn are not drawn, but what follows may finish their calls."""
        self._screen, self._pipe, self._pace = screen, pipe, pace
        self._reducer = Reducer(event for run in earlier for event in _public(run))
        self._transcript = Transcript(screen, pipe, since)
        self._since = since

    def play(self, runs: list[list[Event]]) -> None:
        try:
            for run in runs:
                if any(map(begins_turn, run)):  # so that a frame costs what one turn holds
                    self._transcript.close()
                    self._reducer, self._transcript = Reducer(), Transcript(self._screen, self._pipe, 0)
                self._play(list(_public(_without_discarded(run) if self._pipe else run)))
            if self._reducer.view().runs[-1].status == "running":
                self._transcript.note("The run had got no further when it was read.")
        finally:
            self._transcript.close()
            self._screen.draw()

    def _play(self, events: list[Event]) -> None:
        pace = self._pace
        pace.add(events, time.monotonic())
        while pace:
            time.sleep(FRAME if pace.wait(time.monotonic()) else 0)
            due = pace.take(time.monotonic())
            for event in due:
                self._apply(event)
            view = self._reducer.view()
            if due:
                self._transcript.show(view)
            self._screen.draw(self._transcript.changing(view, spinner()) if self._screen.moves else ())

    def _apply(self, event: Event) -> None:
        self._reducer.apply(event)
        lines: list[Text] = []
        if type(event) is ev.ToolFinished:
            call = self._reducer.calls.get(event.tool_call_id)
            lines = [call_line(call)] if call and call.seq < self._since else []
        elif type(event) is ev.InterruptResolved:
            lines = [answer_line(event)]
        elif type(event) is ev.RunFinished and event.status == "interrupted":
            view = self._reducer.view()
            for question in (each for each in view.interrupts if each.status == "open"):
                lines += introduction(question, self._reducer.calls.get(question.tool_call_id or ""))
        if lines:
            self._transcript.show(self._reducer.view())
            self._transcript.close()
            self._screen.add(*lines)


def _public(events: list[Event]) -> Iterator[Event]:
    return (ev.public(event) for event in events if not isinstance(event, _NOT_DRAWN))


def _without_discarded(run: list[Event]) -> list[Event]:
    """A pipe cannot take text back."""
    gone = {event.message_id for event in run if type(event) is ev.MessageFinished and event.discarded}
    gone.update(id for event in run if isinstance(event, ev.RunStarted | ev.RunRetrying) for id in event.discarded)
    return [event for event in run if not (type(event) is ev.MessageStarted and event.message_id in gone)]
