"""Views in, and out goes whatever in them has not been shown yet."""

from collections.abc import Iterator
from typing import TextIO

from rich.text import Text

from runwire.cli.chat.lines import block_line, brief, call_line, ending_line, subagent_line
from runwire.cli.chat.markdown import Markdown
from runwire.cli.chat.outline import Item, Outline
from runwire.cli.chat.screen import Screen, safe, styled
from runwire.model.events import Namespace
from runwire.model.view import Block, Message, Run, Subagent, ToolCall, View


class Plain:
    """The answer for a pipe: its Markdown as it was written."""

    def __init__(self, file: TextIO) -> None:
        self._file, self._is_mid_line = file, False

    def write(self, text: str) -> None:
        self._file.write(safe(text))
        self._file.flush()
        self._is_mid_line = not text.endswith("\n")

    def close(self) -> None:
        if self._is_mid_line:
            self.write("\n")

    def unsettled(self) -> list[Text]:
        return []


class Transcript:
    def __init__(self, screen: Screen, pipe: TextIO | None, since: int, newest: str | None = None) -> None:
        """With a `pipe`, that gets the answer's text and the screen all else.

        Nothing before `since` is shown, other than the end of a run that follows the `newest`: a retry begins early.
        """
        self.has_misled = False  # the pipe has got text that was then discarded
        self._screen, self._pipe, self._since, self._newest = screen, pipe, since, newest
        self._shown: set[object] = set()
        self._written: dict[tuple[int, str], int] = {}  # characters of each block of prose
        self._prose: Markdown | Plain | None = None
        self._speaker: tuple[int, str] | None = None  # what `_prose` is drawing
        self._sources: list[Text] = []  # they wait for the end of the prose that cites them
        self._said: set[int] = set()  # the newest run's messages with text that has been shown
        self._run_id: str | None = None

    def show(self, view: View) -> None:
        for run in view.runs[-1:]:
            self._note_changes(view, run)
        ends = [run.seq for run in view.runs[1:]] + [view.seq + 1]
        items = iter((outline := Outline(view)).of(()))
        item = next(items, None)
        for run, end in zip(view.runs, ends, strict=False):
            while item is not None and item.seq < end:
                if item.seq >= self._since and not self._show(outline, item):
                    return
                item = next(items, None)
            is_wanted = run.seq >= self._since or (run is view.runs[-1] and run.id != self._newest)
            if run.status != "running" and is_wanted and self._is_new(run.id):
                self.close()
                if run is view.runs[-1] and run.finish == "tool_calls":  # they are for a client that has those tools
                    self._screen.add(*map(call_line, view.waiting_calls()))
                if line := ending_line(run):
                    self._screen.gap()
                    self._screen.add(line)

    def changing(self, view: View, spinner: str) -> list[Text]:
        """The end of the prose, and what is at work."""
        return [*(self._prose.unsettled() if self._prose else ()), *_at_work(Outline(view), (), spinner)]

    def close(self) -> None:
        if self._prose:
            self._prose.close()
            self._screen.gap()
        self._screen.add(*self._sources)
        self._prose, self._speaker, self._sources = None, None, []

    def _note_changes(self, view: View, run: Run) -> None:
        if run.id != self._run_id:
            self.close()
            if run.retry_of and self._run_id:
                self.note("↻ Another variant")
            self._run_id, self._said = run.id, set()
        elif gone := {seq for seq in self._said if seq >= (view.before or 0)} - {each.seq for each in view.messages}:
            self._said -= gone
            self.has_misled = self._pipe is not None
            self.note("↻ That attempt was discarded, and another takes its place")

    def note(self, words: str) -> None:
        self.close()
        self._screen.gap()
        self._screen.add(Text(words, "yellow"))

    def _show(self, outline: Outline, item: Item) -> bool:
        """False if what follows must wait, so as not to break into a text."""
        if isinstance(item, Message):
            return item.seq in self._shown or self._show_message(outline, item)
        if _is_settled(item) and self._is_new((item.seq, item.status)):
            self._add(*self._lines(outline, item))
        return True

    def _show_message(self, outline: Outline, message: Message) -> bool:
        is_open = message.status == "generating"
        if message.role == "user":
            if not is_open and self._is_new(message.seq) and not self._pipe:
                self._show_input(message)
            return not is_open
        for block in message.blocks:
            key = (message.seq, block.id)
            if key not in self._written and key not in self._shown:
                for earlier in outline.before(message, block):
                    self._show(outline, earlier)
            if block.kind in ("text", "reasoning"):
                self._write(key, block, message)
                if block.open and block.kind == "text" and self._speaker == (message.seq, ""):
                    return False
            elif not block.open and self._is_new(key) and (line := block_line(block)):
                if block.kind == "source" and self._prose:
                    self._sources.append(line)
                else:
                    self._add(line)
        if not is_open:
            if self._speaker == (message.seq, ""):
                self.close()
            self._shown.add(message.seq)
        return True

    def _show_input(self, message: Message) -> None:
        self.close()
        self._screen.gap()
        said = [
            styled(block.text or "", "bold") if block.kind == "text" else block_line(block) for block in message.blocks
        ]
        self._screen.add(Text.assemble(("❯ ", "bold green"), Text("\n").join(filter(None, said))), Text())

    def _write(self, key: tuple[int, str], block: Block, message: Message) -> None:
        is_answer = block.kind == "text"
        speaker = (message.seq, "") if is_answer else key  # a sentence may go on in the next block of text
        if (new := (block.text or "")[self._written.get(key, 0) :]) and (is_answer or not self._pipe):
            if self._speaker != speaker or self._prose is None:
                self.close()
                self._screen.gap()
                self._prose = (
                    Plain(self._pipe) if self._pipe else Markdown(self._screen, "" if is_answer else "dim italic")
                )
                self._speaker = speaker
            self._prose.write(new)
            self._written[key] = len(block.text or "")
            self._said.add(message.seq)
        if self._speaker == key and not block.open:
            self.close()

    def _lines(self, outline: Outline, item: Item) -> Iterator[Text]:
        """A subagent's work is shown together, in short, once it has ended."""
        if isinstance(item, ToolCall):
            yield call_line(item)
        elif isinstance(item, Message):
            if item.text and item.role == "assistant":
                yield styled(brief(item.text, max(20, self._screen.width - 2 * len(item.namespace))), "dim")
            yield from filter(None, map(block_line, item.blocks))
        else:
            yield subagent_line(item)
            for own in outline.of(item.namespace):
                if own.seq >= self._since and _is_settled(own) and self._is_new((own.seq, own.status)):
                    yield from (Text.assemble("  ", line) for line in self._lines(outline, own))

    def _add(self, *lines: Text) -> None:
        self.close()
        self._screen.add(*lines)

    def _is_new(self, key: object) -> bool:
        is_new = key not in self._shown
        self._shown.add(key)
        return is_new


def _is_settled(item: Item) -> bool:
    return not item.pending if isinstance(item, ToolCall) else item.status not in ("running", "generating")


def _at_work(outline: Outline, place: Namespace, spinner: str) -> Iterator[Text]:
    began = next((run.seq for run in outline.view.runs[-1:]), 0)
    for item in outline.of(place):
        if isinstance(item, Subagent) and item.status == "running":
            own = reversed(outline.of(item.namespace))
            said = next((each.text for each in own if isinstance(each, Message) and each.role == "assistant"), "")
            yield subagent_line(item, spinner) + styled(f" {'…' * (len(said) > 50)}{brief(said[-50:])}", "dim")
            yield from (Text.assemble("  ", line) for line in _at_work(outline, item.namespace, spinner))
        elif isinstance(item, ToolCall) and item.pending and (item.seq > began or item.status == "running"):
            yield call_line(item, spinner)
