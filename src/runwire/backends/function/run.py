"""What an agent that is a plain async function is given."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from typing import Any

from msgspec.structs import replace

from runwire.backends.function import history, relay, sdk
from runwire.backends.function.calls import AskedInTool, current_call, perform, plain
from runwire.backends.function.journal import Journal, Json
from runwire.backends.function.output import Output
from runwire.backends.function.relay import Reply
from runwire.backends.function.steps import Steps, is_done
from runwire.backends.function.tasks import Paused
from runwire.dialects.transcript import reason_of
from runwire.model import jsontext
from runwire.model.errors import failure_from
from runwire.model.inputs import write_message
from runwire.model.parts import OpenCall
from runwire.model.request import Action, Caller, Context, Input, Request, Text, Tool
from runwire.model.view import Interrupt, Message
from runwire.model.writer import Writer


class Run(Output):
    """One agent's part in a run: the root's, or a subagent's."""

    def __init__(self, request: Request, writer: Writer, journal: Journal, key: str, task: str | None = None) -> None:
        super().__init__(writer, journal, key)
        self.thread_id = request.thread_id
        self.run_id = request.run_id
        self.caller: Caller = request.caller
        self.instructions = request.instructions
        self.context: list[Context] = request.context
        self.tools: list[Tool] = request.tools  # the client's
        self.params = request.params
        self.answers: list[Interrupt] = request.answers
        self.action: Action | None = None if writer.namespace else history.turn_action(request)
        self.input = history.turn_text(request) if task is None else task
        self._request = request
        self._has_task = task is not None
        self._key = key
        self._steps = Steps(journal)
        writer.client_tools = set() if writer.namespace else {tool.name for tool in request.tools}

    @property
    def messages(self) -> list[Message]:
        """The conversation as it stood when this run began, its input included."""
        return [message for message in self._request.history.messages if not message.namespace]

    @property
    def pending_calls(self) -> list[OpenCall]:
        """The calls that this agent is to run, each with `id`, `name` and `arguments`."""
        calls = self._writer.open_calls.values()
        return [c for c in calls if c.executor == "agent" and c.namespace == self._writer.namespace and c.block is None]

    async def openai_messages(self) -> list[Any]:
        """The conversation so far, with the instructions and context, for `chat.completions.create`."""
        return list(sdk.request_body("openai-chat", await self._current())["messages"])

    async def openai_input(self) -> list[Any]:
        """The conversation so far, for `responses.create`."""
        return list(sdk.request_body("openai-responses", await self._current())["input"])

    async def anthropic_messages(self) -> list[Any]:
        """The conversation so far, for `messages.create`."""
        return list(sdk.request_body("anthropic", await self._current())["messages"])

    async def relay(self, source: Any, *, tools: Collection[Tool | Json] = (), name: str | None = None) -> Reply:
        """Pass on an SDK's stream, or another backend's answer, as this agent's own.

        `tools` are offered to a backend. `name` keeps apart the memories of backends that look alike.
        """
        key, note = await self._step("relay", name or "", relay.describe(source), source)

        async def work() -> Json:
            self._writer.end_message()
            lane = self._writer.fork()
            lane.client_tools = self._writer.client_tools
            relayed = relay.Relay(lane, self._current, tools, name, note.get("waiting", []))
            reply = await relayed.run(source)
            if relayed.asked:
                self._journal.note(key, waiting=relayed.asked)
                raise Paused
            return reply.saved()

        return Reply.restored(await self._steps.once(key, note, work))

    async def call(self, function: Callable[..., Any], /, **arguments: Any) -> Any:
        """Run a function as a tool call that everyone can see, and return its result."""
        name, text = _name(function), jsontext.dumps(plain(arguments))
        key, note = await self._step("call", name, text)

        async def work() -> Any:
            call = self._writer.call(name, executor="agent")
            call.write(text)
            self._writer.end_message()
            return await perform(self._writer, call, function, arguments)

        return await self._steps.once(key, note, work)

    async def execute(self, *functions: Callable[..., Any], approve: Collection[Callable[..., Any]] = ()) -> None:
        """Run the pending calls, all at once, with the functions of those names. Failures go back to the model.

        A call to a function in `approve` waits for a person's yes. So does one to a client's tool, for its result.
        """
        key, note = await self._step("execute")
        by_name, guarded = {_name(f): f for f in (*functions, *approve)}, {_name(f) for f in approve}

        async def run_one(call: OpenCall) -> None:
            self._journal.begin(call.id)
            await perform(self._writer, call, by_name[call.name], call.arguments)

        async def work() -> None:
            decisions = {answer.tool_call_id: answer for answer in self.answers}
            running, waits = [], False
            for call in self.pending_calls:
                decision = decisions.get(call.id)
                if call.name not in by_name:
                    self._writer.answer(call, f"There is no tool named {call.name}.", "failure")
                elif decision and not decision.approved:
                    self._writer.answer(call, reason_of(decision.answer), "denied")
                elif call.name in guarded and not decision:
                    self._writer.ask("approval", call=call, message=f"Run {call.name}?")
                    waits = True
                else:
                    running.append(run_one(call))
            for outcome in await asyncio.gather(*running, return_exceptions=True):
                if isinstance(outcome, AskedInTool):
                    raise outcome
            if waits or any(call.executor == "client" for call in self._writer.open_calls.values()):
                self._journal.note(key, waiting=True)
                raise Paused

        await self._steps.once(key, note, work)

    async def progress(self, progress: Any) -> None:
        """From within a tool: say how far it has got."""
        if call := current_call.get():
            await self._show(call.running, plain(progress))

    async def ask(self, message: str, schema: Json | None = None) -> Any:
        """Ask a person. This ends the function; it is called afresh with the answer, which this then returns."""
        return await self._ask("input", message, schema)

    async def confirm(self, message: str) -> bool:
        """Like `ask`, for a yes or no."""
        answer = await self._ask("approval", message, None)
        return isinstance(answer, dict) and answer.get("approved") is True

    async def subagent(self, name: str, agent: Any, /, *args: Any, input: str | None = None) -> Any:
        """Run `agent(its_run, *args)`, or relay a backend or stream, as a subagent. Gather several to run them at once.

        With `input`, that is all that it is told. Returns its result, or None if it failed.
        """
        key, note = await self._step("subagent", name, (input, [relay.describe(arg) for arg in args]), agent)

        async def function(run: Run) -> Any:
            return await agent(run, *args) if relay.is_function(agent) else (await run.relay(agent)).text

        async def work() -> Any:
            writer = self._writer.subagent(name, note.get("waiting"), current_call.get())
            current_call.set(None)
            if input is not None and "waiting" not in note:
                write_message(writer.fork(), Input("user", [Text(input)]))
            try:
                result = await Run(self._request, writer, self._journal, key, input).drive(function)
            except Paused:
                self._journal.note(key, waiting=writer.namespace[-1].partition(":")[2])
                writer.complete()
                raise
            except (Exception, asyncio.CancelledError) as error:
                if (task := asyncio.current_task()) and task.cancelling():
                    writer.cancel()
                    raise
                writer.fail(failure_from(error, f"The subagent {writer.namespace[-1]}"))
                return None
            writer.complete()
            return result

        return await self._steps.once(key, note, work)

    async def drive(self, function: Callable[["Run"], Awaitable[Any]]) -> Any:
        """Call the agent's function. If it has to wait, its other steps first get as far as they can."""
        self._journal.begin(f"{self._key} agent")
        try:
            try:
                result = await function(self)
            except BaseException as error:
                # Once it waits, how it ends means nothing: it may have swallowed the pause, or tripped over it.
                if isinstance(error, asyncio.CancelledError) or not self._journal.is_frozen:
                    raise
            if not self._journal.is_frozen:
                return result
            await self._steps.finish()
            raise Paused
        finally:
            self._steps.cancel()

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

    async def _ask(self, kind: str, message: str, schema: Json | None) -> Any:
        if current_call.get():
            raise AskedInTool
        # An answer is bound to the words that were shown: other words are another question.
        key, note = await self._step(kind, message)
        if "waiting" in note:
            asked = (question for question in self._request.history.interrupts if question.id == note["waiting"])
            self._journal.note(key, result=next(asked).answer)
            note = self._journal.new[key]
        if "result" in note:
            return note["result"]
        self._journal.note(key, waiting=self._writer.ask(kind, message=message, schema=schema))
        raise self._steps.pause()

    async def _current(self) -> Request:
        self._writer.end_message()
        view = await self._outbox.history()
        return replace(self._request, history=history.seen_from(view, self._writer.namespace, self._has_task))


def _name(function: Callable[..., Any]) -> str:
    return str(getattr(getattr(function, "func", function), "__name__", type(function).__name__))
