"""What an agent that is a plain async function is given."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Coroutine
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from runwire.backends.function import history, relay, sdk
from runwire.backends.function.calls import current_call, perform, plain
from runwire.backends.function.journal import Journal, Paused
from runwire.backends.function.output import Output
from runwire.backends.function.relay import Reply
from runwire.model import jsontext
from runwire.model.errors import RunFailure, failure_from
from runwire.model.inputs import write_message
from runwire.model.parts import OpenCall
from runwire.model.request import Action, Caller, Context, Input, Request, Text, Tool
from runwire.model.view import Interrupt, Message
from runwire.model.writer import Writer


class Run(Output):
    """One agent's part in a run: the root's, or a subagent's."""

    def __init__(self, request: Request, writer: Writer, journal: Journal, task: str | None = None) -> None:
        super().__init__(writer, journal)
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
        self._under_way: set[asyncio.Task[Any]] = set()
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

    async def relay(self, source: Any, *, tools: Collection[Tool | dict[str, Any]] = ()) -> Reply:
        """Pass on an SDK's stream, or another backend's answer, as this agent's own. `tools` are for a backend."""
        step = self._journal.step("relay")
        if step in self._journal.results:
            await relay.dismiss(source)
            return Reply.restored(self._journal.results[step])
        self._journal.pick_up(step)
        self._writer.end_message()
        lane = self._writer.fork()
        lane.client_tools = self._writer.client_tools
        asked = len(lane.ledger.questions)
        reply = await relay.run(source, lane, self._current, tools)
        if any(q.namespace[: len(lane.namespace)] == lane.namespace for q in lane.ledger.questions[asked:]):
            raise self._pause_at(step)
        self._journal.results[step] = reply.saved()
        return reply

    async def call(self, function: Callable[..., Any], /, **arguments: Any) -> Any:
        """Run a function as a tool call that everyone can see, and return its result."""
        name = _name(function)
        step = self._journal.step("call", name)
        if step in self._journal.results:
            return self._journal.recall(step)
        self._journal.pick_up(step)
        text = jsontext.dumps(plain(arguments))
        call = self._writer.call(name, executor="agent")
        call.write(text)
        self._writer.end_message()

        async def work() -> Any:
            with self._journal.noting_failure(step):
                result = await perform(self._writer, call, function, arguments)
            self._journal.results[step] = plain(result)
            return result

        return await self._see_through(step, work())

    async def execute(self, *functions: Callable[..., Any], approve: Collection[Callable[..., Any]] = ()) -> None:
        """Run the pending calls, all at once, with the functions of those names. Failures go back to the model.

        A call to a function in `approve` waits for a person's yes. So does one to a client's tool, for its result.
        """
        step = self._journal.step("execute")
        if step in self._journal.results:
            return
        self._journal.pick_up(step)
        by_name, guarded = {_name(f): f for f in (*functions, *approve)}, {_name(f) for f in approve}
        decisions = {answer.tool_call_id: answer for answer in self.answers}
        running, waits = [], False
        for call in self.pending_calls:
            decision = decisions.get(call.id)
            if call.name not in by_name:
                self._writer.answer(call, f"There is no tool named {call.name}.", "failure")
            elif decision and not decision.approved:
                reason = decision.answer.get("reason") if isinstance(decision.answer, dict) else None
                self._writer.answer(call, reason, "denied")
            elif call.name in guarded and not decision:
                self._writer.ask("approval", call=call, message=f"Run {call.name}?")
                waits = True
            else:
                running.append(perform(self._writer, call, by_name[call.name], call.arguments))
        for outcome in await asyncio.gather(*running, return_exceptions=True):
            if isinstance(outcome, Paused):
                raise RunFailure("agent_error", "A tool cannot ask a person. Ask before the call, or use `approve`.")
        if waits or any(call.executor == "client" for call in self._writer.open_calls.values()):
            raise self._pause_at(step)
        self._journal.results[step] = None

    async def progress(self, progress: Any) -> None:
        """From within a tool: say how far it has got."""
        if call := current_call.get():
            await self._show(call.running, plain(progress))

    async def ask(self, message: str, schema: dict[str, Any] | None = None) -> Any:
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
        step = self._journal.step("subagent", name)
        if step in self._journal.results:
            await relay.dismiss(agent)
            return self._journal.recall(step)
        waited = self._journal.pick_up(step) or {}
        writer = self._writer.subagent(name, waited.get("id"), current_call.get())
        if input is not None and not waited:
            write_message(writer.fork(), Input("user", [Text(input)]))
        run = Run(self._request, writer, Journal(waited.get("journal")), input)
        outcome = await self._see_through(step, self._run_subagent(step, run, agent, args))
        if isinstance(outcome, Paused):
            raise outcome
        return outcome

    async def drive(self, work: Awaitable[Any]) -> Any:
        """Await the agent's function. If it has to wait, its subagents and calls first get as far as they can."""
        self._journal.begin()
        try:
            try:
                result = await work
            except BaseExceptionGroup as group:
                paused, others = group.split(Paused)
                raise (Paused() if paused and not others else others or group) from None
            if self._journal.replaying:
                raise RunFailure(
                    "agent_error", "Called again with its answer, the agent never came back to its question."
                )
            return result
        except Paused:
            while self._under_way:
                await asyncio.wait(self._under_way)
                await asyncio.sleep(0.001)  # whatever awaited them may start more
            raise
        finally:
            for task in self._under_way:
                task.cancel()

    async def _see_through(self, step: str, work: Coroutine[Any, Any, Any]) -> Any:
        """Run it as a task that a sibling's question does not stop, so that it need not be done again."""
        task = asyncio.create_task(work)
        self._under_way.add(task)
        task.add_done_callback(self._under_way.discard)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            if not self._journal.waiting or self._outbox.closed:
                task.cancel()
            else:  # the code that awaited it is gone, so the next run goes on from here
                self._journal.waiting.setdefault(step, {})
            raise

    async def _run_subagent(self, step: str, run: "Run", agent: Any, args: tuple[Any, ...]) -> Any:
        current_call.set(None)
        writer, result = run._writer, None
        try:
            if relay.is_function(agent):
                result = await run.drive(agent(run, *args))
            else:
                result = (await run.drive(run.relay(agent))).text
            self._journal.results[step] = _noted(result)
            writer.complete()
        except Paused as paused:
            self._pause_at(step, {"id": writer.namespace[-1].partition(":")[2], "journal": run._journal.saved()})
            writer.complete()
            return paused
        except asyncio.CancelledError:
            writer.cancel()
            raise
        except Exception as error:
            self._journal.results[step] = None
            writer.fail(failure_from(error, f"The subagent {writer.namespace[-1]}"))
        return result

    async def _ask(self, kind: str, message: str, schema: dict[str, Any] | None) -> Any:
        step = self._journal.step("ask")
        if step not in self._journal.results:
            asked = self._journal.pick_up(step)
            if asked is None:
                raise self._pause_at(step, self._writer.ask(kind, message=message, schema=schema))
            self._journal.results[step] = next((item.answer for item in self.answers if item.id == asked), None)
        return self._journal.results[step]

    def _pause_at(self, step: str, note: Any = True) -> Paused:
        self._journal.waiting[step] = note
        return Paused()

    async def _current(self) -> Request:
        self._writer.end_message()
        view = await self._outbox.history()
        return replace(self._request, history=history.seen_from(view, self._writer.namespace, self._has_task))


def _name(function: Callable[..., Any]) -> str:
    return str(getattr(getattr(function, "func", function), "__name__", type(function).__name__))


def _noted(result: Any) -> Any:
    """A result that JSON cannot hold is fine unless the run has to wait, and then its text is the best there is."""
    with suppress(Exception):
        return plain(result)
    return str(result)
