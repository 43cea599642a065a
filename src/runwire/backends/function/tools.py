"""The part of a run that calls tools."""

import asyncio
from collections.abc import Callable, Collection
from typing import Any

from runwire.backends.function import relay
from runwire.backends.function.calls import AskedInTool, current_call, perform, plain
from runwire.backends.function.errors import ToolError
from runwire.backends.function.journal import Journal, is_done
from runwire.backends.function.notes import Json
from runwire.backends.function.output import Output
from runwire.backends.function.steps import Steps
from runwire.backends.function.tasks import Paused
from runwire.dialects.prompt import NO_RESULT
from runwire.model import jsontext
from runwire.model.parts import OpenCall, forbidden
from runwire.model.request import Request
from runwire.model.writer import Writer


class Tools(Output):
    def __init__(self, request: Request, writer: Writer, journal: Journal) -> None:
        super().__init__(writer, journal)
        self._request = request
        self._steps = Steps(journal, writer)

    @property
    def pending_calls(self) -> list[OpenCall]:
        """The model's calls that this agent is to run, each with `id`, `name` and `arguments`."""
        calls = (call for call in self._writer.open_calls.values() if call.id not in self._journal.own_calls)
        return [c for c in calls if c.executor == "agent" and c.namespace == self._writer.namespace and c.block is None]

    async def call(self, function: Callable[..., Any], /, **arguments: Any) -> Any:
        """Run a function as a tool call that everyone can see, and return its result."""
        name, shown = _name(function), plain(arguments)
        text = jsontext.dumps(shown)
        key, note = await self._step("call", name, text)

        async def work() -> Any:
            call = self._writer.open_calls.get(note.get("call", "")) or self._begin_call(key, name, text)
            if call.refusal:
                raise ToolError(call.refusal)
            if refusal := self._refuse(call):
                raise ToolError(refusal)
            if self._ask_first(call):
                self._journal.note(key, call=call.id, waiting=True)
                raise Paused
            # What a person approved is what runs, whether they edited it or the function now gives something else.
            return await self._perform(call, function, arguments if call.arguments == shown else call.arguments)

        return await self._steps.once(key, note, work)

    async def execute(self, *functions: Callable[..., Any], approve: Collection[Callable[..., Any]] = ()) -> None:
        """Run the pending calls, all at once, with the functions of those names. Failures go back to the model.

        A call to a function in `approve` waits for a person's yes. So does one to a client's tool, for its result.
        """
        key, note = await self._step("execute")
        by_name, guarded = {_name(f): f for f in (*functions, *approve)}, {_name(f) for f in approve}

        async def work() -> None:
            running, waits = [], False
            for call in self.pending_calls:
                if call.name not in by_name:
                    self._writer.answer(call, f"There is no tool named {call.name}.", "failure")
                elif self._refuse(call):
                    continue
                elif self._ask_first(call, guarded=call.name in guarded):
                    waits = True
                else:
                    running.append(self._perform(call, by_name[call.name], call.arguments))
            for outcome in await asyncio.gather(*running, return_exceptions=True):
                if isinstance(outcome, AskedInTool):
                    raise outcome
            if waits or any(call.executor == "client" for call in self._writer.open_calls.values()):
                self._journal.note(key, waiting=True)
                raise Paused
            self._journal.note(key, result=None)

        await self._steps.once(key, note, work)

    async def progress(self, progress: Any) -> None:
        """From within a tool: say how far it has got."""
        if call := current_call.get():
            await self._send(call.running, plain(progress), is_stored=False)  # a tool never goes on from the middle

    async def _step(self, kind: str, name: str = "", content: object = None, source: Any = None) -> tuple[str, Json]:
        try:
            key, note = await self._journal.step(kind, name, content)
        except Paused:
            await relay.dismiss(source)
            raise
        if is_done(note):
            await relay.dismiss(source)
        else:
            self._old_state = None
        return key, note

    def _begin_call(self, key: str, name: str, arguments: str) -> OpenCall:
        call = self._writer.call(name, executor="agent")
        call.write(arguments)
        self._journal.own_calls.add(call.id)
        self._journal.note(key, call=call.id)
        self._journal.end_message(self._writer)
        return call

    def _refuse(self, call: OpenCall) -> str | None:
        """End the call as denied if a rule or a person says so, and give the reason."""
        decision, reason = self._journal.notes.decisions.get(call.id), None
        if self._request.rule(call.name) == "deny":
            reason = forbidden(call.name)
        elif decision and not decision.approved:
            reason = decision.reason
        else:
            return None
        self._writer.answer(call, reason, "denied")
        return reason or NO_RESULT["denied"]

    def _ask_first(self, call: OpenCall, *, guarded: bool = False) -> bool:
        """Ask for an approval, if the call needs one and has none."""
        needed = (guarded or self._request.rule(call.name) == "ask") and call.id not in self._journal.notes.decisions
        if needed and current_call.get():
            raise AskedInTool
        if needed:
            self._writer.ask("approval", call=call, message=f"Run {call.name}?")
        return needed

    async def _perform(self, call: OpenCall, function: Callable[..., Any], arguments: Json) -> Any:
        self._journal.begin(call.id)  # so that a second attempt's steps are its own
        if (rehearsal := self._request.rehearsal) and (given := rehearsal.instead_of(call.name, call.arguments)):
            self._writer.answer(call, result := jsontext.copy(given.result), given.status)
            if given.status != "success":
                raise ToolError(jsontext.as_text(result))
            return jsontext.copy(result)
        return await perform(self._writer, call, function, arguments)


def _name(function: Callable[..., Any]) -> str:
    return str(getattr(getattr(function, "func", function), "__name__", type(function).__name__))
