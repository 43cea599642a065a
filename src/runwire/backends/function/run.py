"""What an agent that is a plain async function is given."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from runwire.backends.function import history, relay, sdk
from runwire.backends.function.calls import AskedInTool, current_call, plain
from runwire.backends.function.journal import Journal
from runwire.backends.function.notes import Json
from runwire.backends.function.reply import Reply
from runwire.backends.function.tasks import Paused
from runwire.backends.function.tools import Tools
from runwire.model.errors import failure_from
from runwire.model.inputs import write_message
from runwire.model.request import Action, Caller, Context, Input, Request, Text, Tool
from runwire.model.view import Interrupt, Message
from runwire.model.writer import Writer


class Run(Tools):
    """One agent's part in a run: the root's, or a subagent's."""

    def __init__(self, request: Request, writer: Writer, journal: Journal, key: str, task: str | None = None) -> None:
        super().__init__(request, writer, journal)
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
        self._has_task = task is not None
        self._key = key
        writer.client_tools = set() if writer.namespace else {tool.name for tool in request.tools}

    @property
    def messages(self) -> list[Message]:
        """The conversation as it stood when this run began, its input included."""
        return [message for message in self._request.history.messages if not message.namespace]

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

        async def work() -> Reply:
            self._journal.end_message(self._writer)
            lane = self._writer.fork()
            lane.client_tools = self._writer.client_tools
            noting = partial(self._journal.note, key)
            return await relay.Relay(lane, self._current, tools, name, note, noting).run(source)

        reply: Reply = await self._steps.once(key, note, work)
        return reply

    async def ask(self, message: str, schema: Json | None = None, *, expires_in: float | None = None) -> Any:
        """Ask a person. This ends the function; it is called afresh with the answer, which this then returns.

        It returns None if nobody answered, as when `expires_in` seconds have passed.
        """
        return await self._ask("input", message, schema, expires_in)

    async def confirm(self, message: str, *, expires_in: float | None = None) -> bool:
        """Like `ask`, for a yes or no. No answer is a no."""
        answer = await self._ask("approval", message, None, expires_in)
        return isinstance(answer, dict) and answer.get("approved") is True

    async def subagent(self, name: str, agent: Any, /, *args: Any, input: str | None = None) -> Any:
        """Run `agent(its_run, *args)`, or relay a backend or stream, as a subagent. Gather several to run them at once.

        With `input`, that is all that it is told. Returns its result, or None if it failed.
        """
        key, note = await self._step("subagent", name, (input, [relay.describe(arg) for arg in args]), agent)
        is_function = relay.is_function(agent)

        async def function(run: Run) -> Any:
            return await (agent(run, *args) if is_function else run.relay(agent))

        async def work() -> Any:
            id = note.get("subagent") or self._outbox.new_id()
            self._journal.note(key, subagent=id)
            writer = self._writer.subagent(name, id, current_call.get())
            current_call.set(None)
            if input is not None and writer.scope.previous is None:
                write_message(writer.fork(), Input("user", [Text(input)]))
            try:
                result = await Run(self._request, writer, self._journal, key, input).drive(function)
            except Paused:
                self._journal.note(key, subagent=id, waiting=True)
                self._journal.end_message(writer)
                writer.complete()
                raise
            except (Exception, asyncio.CancelledError) as error:
                if (task := asyncio.current_task()) and task.cancelling():
                    writer.cancel()
                    raise
                writer.fail(failure_from(error, f"The subagent {writer.namespace[-1]}"))
                return None
            outcome = {"result": _as_json(result)} if is_function else {"text_of": result.message_ids}
            self._journal.note(key, **outcome)
            self._journal.end_message(writer)
            writer.complete()
            return result if is_function else result.text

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

    async def _ask(self, kind: str, message: str, schema: Json | None, expires_in: float | None) -> Any:
        if current_call.get():
            raise AskedInTool
        # An answer is bound to the words that were shown: other words are another question.
        key, note = await self._step(kind, message)
        question = self._journal.notes.questions.get(note.get("waiting") or note.get("answer_to", ""))
        if question and not self._is_spent(question):
            self._journal.note(key, answer_to=question.id)
            return question.answer
        self._journal.note(key, waiting=self._writer.ask(kind, message=message, schema=schema, expires_in=expires_in))
        raise self._steps.pause()

    def _is_spent(self, question: Interrupt) -> bool:
        """A yes is good once. Another variant may have acted on it, unless this one inherits a call that did."""
        if not (question.kind == "approval" and question.approved and self._request.is_variant):
            return False
        calls = self._request.history.tool_calls
        return not any(call.seq > question.seq and call.run_id != question.run_id for call in calls)

    async def _current(self) -> Request:
        self._journal.end_message(self._writer)
        view = await self._outbox.history()
        return replace(self._request, history=history.seen_from(view, self._writer.namespace, self._has_task))


def _as_json(result: Any) -> Any:
    """A result that JSON cannot hold is fine unless a later run needs it, and then its text is the best there is."""
    with suppress(Exception):
        return plain(result)
    return str(result)
