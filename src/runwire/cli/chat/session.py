"""A conversation: follow the run, ask its questions, read a line, and again."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic
from typing import Any, TextIO, TypeVar

from msgspec import UNSET
from rich.text import Text

from runwire.cli.chat.commands import HELP, Commands, Misuse
from runwire.cli.chat.forms import Form
from runwire.cli.chat.keyboard import Interrupted, Keyboard
from runwire.cli.chat.screen import FRAME, Screen, spinner, styled
from runwire.cli.chat.transcript import Transcript
from runwire.client import AsyncClient, AsyncReply, Connection, RunwireError
from runwire.model.mirror import empty_view
from runwire.model.view import Interrupt, ToolCall

T = TypeVar("T")

DONE, FAILED, UNANSWERED, STOPPED = 0, 1, 3, 130  # exit statuses
PATIENCE = 60  # seconds for which a script waits for a lost server
_MESSAGES, _TURNS = 200, 3  # of the past that is shown


class _Skipped(Exception):
    pass


class _Outdated(Exception):
    """The thread has moved on, by another client's doing."""


class Session:
    def __init__(self, client: AsyncClient, id: str | None, agent: str | None, screen: Screen, pipe: TextIO | None):
        self.thread = client.thread(id, agent=agent, on_connection=self._note_connection)
        self.view = empty_view()
        self.interrupted = asyncio.Event()
        self._screen, self._pipe = screen, pipe
        self._keyboard = Keyboard(HELP)
        self._commands = Commands(self.thread, self.say)
        self._transcript = Transcript(screen, pipe, 0)
        self._changed = asyncio.Event()
        self._awaited = 0  # the cursor that the view must pass before it shows what was started
        self._answered: set[str] = set()
        self._lost_at: float | None = None
        self._is_script = not self._keyboard.is_terminal

    async def run(self, message: str | None) -> int:
        """With a `message`, it ends once that is answered. Gives the exit status."""
        self._is_script |= message is not None
        self._watcher = asyncio.create_task(self._watch())
        try:
            with self._keyboard.unechoed():
                await self._working(self._changed.wait(), "Connecting", shows=False)
                newest = self.view.runs[-1].id if self.view.runs else None
                self._transcript = Transcript(self._screen, self._pipe, self._first_shown(message), newest)
                return await self._converse(message)
        except EOFError:
            return self._status_at_end() if self._is_script else DONE
        except Interrupted:
            return STOPPED if self._is_script or self._is_busy() else DONE
        finally:
            self._watcher.cancel()
            self._transcript.close()
            self._screen.draw()

    def say(self, line: Text) -> None:
        self._screen.add(line)
        self._screen.draw()

    async def _converse(self, message: str | None) -> int:
        if message is not None:
            await self._act(self._commands.send(message))
        while True:
            was_busy = self._is_busy()
            await self._act(asyncio.sleep(0))
            status = {"failed": FAILED, "cancelled": STOPPED}.get(self.view.runs[-1].status if self.view.runs else "")
            if self._is_script and status and (self._awaited or was_busy):
                return status
            if self._is_script and self._transcript.has_misled:
                raise RunwireError(0, "answer_discarded", "Standard output holds text that was then discarded.")
            with suppress(_Outdated):
                if questions := self._questions():
                    await self._ask(questions[0])
                elif message is not None:
                    return self._status_at_end()
                elif (line := await self._typed(self._keyboard.message())).strip():
                    if self._keyboard.is_terminal and self._pipe:  # the editor has erased it, and no transcript has it
                        self.say(styled(f"❯ {line}"))
                    await self._act(self._commands.obey(line, self.view))

    async def _act(self, action: Awaitable[AsyncReply | None]) -> None:
        """Do something, and show the thread until it is at rest."""

        async def begin() -> None:
            if reply := await action:
                self._awaited = reply.after + 1

        async def follow(*, stops: bool) -> None:
            await asyncio.shield(beginning)  # a start that is on its way must arrive before it can be stopped
            if stops:
                await self.thread.stop()
            await self._until(lambda: not self._is_busy())

        beginning = asyncio.create_task(begin())
        try:
            try:
                await self._working(follow(stops=False), "Ctrl-C stops it")
            except Interrupted:
                await self._working(follow(stops=True), "Stopping. Ctrl-C again leaves")
                if self._is_script:
                    raise
        except (RunwireError, Misuse) as error:
            if self._is_script or self._watcher.done():
                raise
            self.say(styled(f"✗ {error}", "red"))
        finally:
            beginning.cancel()

    async def _ask(self, question: Interrupt) -> None:
        async def read(prompt: str, begun: str) -> str:
            said = await self._typed(self._keyboard.answer(prompt, begun))
            self.say(styled(prompt, "dim") + styled(said, "not dim"))
            if said.strip() in ("/skip", "/quit"):
                raise _Skipped if said.strip() == "/skip" else EOFError
            return said

        async def send(answer: Any) -> AsyncReply | None:
            try:
                reply = await self.thread.answer(question.id, answer)
            except RunwireError as error:
                if error.code not in ("invalid_answer", "already_answered", "interrupt_expired"):
                    raise
                self.say(styled(f"✗ {error}", "red"))
                return None
            self._answered.add(question.id)
            return reply

        call = await self._working(self._call_of(question), "Loading")
        self._screen.gap()
        (form := Form(question, read, self.say)).introduce(call)
        self._keyboard.forget_typed()
        try:
            answer = await form.fill(call)
        except _Skipped:
            answer = UNSET
        self._screen.gap()
        await self._act(send(answer))

    async def _call_of(self, question: Interrupt) -> ToolCall | None:
        def among(calls: list[ToolCall]) -> ToolCall | None:
            return next((call for call in calls if call.id == question.tool_call_id), None)

        if question.tool_call_id and not among(self.view.tool_calls):
            async for page in self.thread.pages(at=self.view.seq, limit=_MESSAGES, channels="tools"):
                if call := among(page.tool_calls):
                    return call
        return among(self.view.tool_calls)

    async def _working(self, work: Awaitable[T], hint: str, *, shows: bool = True) -> T:
        """Draw frames until the work is done."""
        task, shown = asyncio.ensure_future(work), None
        try:
            while True:
                await asyncio.wait([task], timeout=FRAME)
                if shows and shown is not self.view:
                    self._transcript.show(shown := self.view)
                if task.done():
                    return task.result()
                self._check()
                mark = spinner()
                footer = Text(f"{mark} {self._keyboard.status or hint}", "yellow" if self._keyboard.status else "dim")
                self._screen.draw([*self._transcript.changing(self.view, mark), footer] if self._screen.moves else ())
        finally:
            task.cancel()
            self._screen.draw()

    async def _typed(self, reading: Awaitable[str]) -> str:
        """A person's prompt gives way when another client starts a run or answers."""
        if not self._questions():
            self._screen.gap()
        self._screen.draw()
        if self._keyboard.is_terminal:
            self.interrupted.clear()  # it was meant for a run that ended first
        before = self._situation()
        task = asyncio.ensure_future(reading)
        try:
            while not (await asyncio.wait([task], timeout=0.1))[0]:
                self._check()
                if self._keyboard.is_terminal and before != self._situation():
                    raise _Outdated
            return task.result()
        finally:
            task.cancel()
            await asyncio.wait([task])  # the editor gives the terminal back

    def _check(self) -> None:
        if self._watcher.done():
            self._watcher.result()
        if self.interrupted.is_set():
            self.interrupted.clear()
            raise Interrupted
        error = self.thread.connection.error
        if error and self._is_script and self._lost_at and monotonic() - self._lost_at > PATIENCE:
            raise error

    async def _watch(self) -> None:
        async for view in self.thread.watch(limit=_MESSAGES):
            self.view = view
            self._changed.set()
            await asyncio.sleep(FRAME)  # what arrives meanwhile makes one view

    async def _until(self, holds: Callable[[], bool]) -> None:
        while not holds():
            self._changed.clear()
            await self._changed.wait()

    def _is_busy(self) -> bool:
        return self.view.seq < self._awaited or any(run.status == "running" for run in self.view.runs[-1:])

    def _questions(self) -> list[Interrupt]:
        return [asked for asked in self.view.interrupts if asked.status == "open" and asked.id not in self._answered]

    def _status_at_end(self) -> int:
        has_calls = any(run.finish == "tool_calls" for run in self.view.runs[-1:])
        return UNANSWERED if has_calls or self._questions() else DONE

    def _situation(self) -> object:
        return [run.id for run in self.view.runs[-1:]], self._questions()

    def _first_shown(self, message: str | None) -> int:
        """A pipe gets none of the past, other than the run that it joins."""
        view, turns = self.view, self.view.turn_starts()
        if self._pipe or message is not None:
            return view.runs[-1].seq if self._is_busy() and message is None else view.seq + 1
        if len(turns) > _TURNS or view.before:
            self.say(Text("Earlier turns are not shown.", "dim"))
        first = view.run_at(turns[-_TURNS]) if len(turns) > _TURNS else None
        return first.seq if first else min(view.before or 0, view.runs[-1].seq if view.runs else 0)

    def _note_connection(self, connection: Connection) -> None:
        is_lost = connection.state == "reconnecting"
        if is_lost and self._lost_at is None and not self._screen.moves:
            self.say(styled(f"Reconnecting. {connection.error}"))
        self._lost_at = (self._lost_at or monotonic()) if is_lost else None
        self._keyboard.show_status("Reconnecting…" if is_lost else "")
