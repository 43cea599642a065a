"""What the tools of a paused node have done, and what a person has allowed them.

LangGraph runs such a node again from its top, so a call that had finished is given its result and not run. Results are
any Python objects, and unmasked. So they wait in the graph's own checkpointer, beside the state that they will join.
"""

import asyncio
import dataclasses
import itertools
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec
from langchain_core.messages import ToolMessage
from langchain_core.runnables import ensure_config
from langgraph.checkpoint.base import BaseCheckpointSaver, empty_checkpoint
from langgraph.errors import GraphBubbleUp, GraphInterrupt

from runwire.backends.function import errors
from runwire.backends.langgraph.call import Call
from runwire.backends.langgraph.plain import plain
from runwire.dialects.langgraph.content import shown
from runwire.dialects.prompt import NO_RESULT
from runwire.model import jsontext
from runwire.model.parts import CUT_SHORT
from runwire.model.request import Request
from runwire.model.view import Interrupt
from runwire.model.writer import Writer

_NAME = "runwire-calls"  # of the checkpoints' namespace, their one channel, and the memo's key
_SCRATCHPAD = "__pregel_scratchpad"


class Entry(msgspec.Struct):
    task: str
    name: str
    arguments: Any
    call_id: str | None
    id: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)  # also of its interrupt
    approved: bool = False
    edited: dict[str, Any] | None = None
    refusal: str | None = None
    ran: bool = False
    result: tuple[str, bytes] | None = None
    error: dict[str, Any] | None = None
    interrupts: int = 0  # how often the tool itself called `interrupt()`

    def take(self, answer: Interrupt) -> None:
        self.approved = answer.approved
        if not answer.approved:
            self.refusal = answer.reason or NO_RESULT["denied"]
        elif not jsontext.same(answer.edited, answer.data["arguments"]):  # some clients send back what they were shown
            self.edited = answer.edited


class Journal:
    def __init__(self, saver: BaseCheckpointSaver[Any], thread: str) -> None:
        self._saver = saver
        self._address = {"thread_id": thread, "checkpoint_ns": _NAME}
        self._earlier: list[Entry] = []
        self._entries: list[Entry] = []
        self._known: set[str | None] = set()  # the ids of calls in the log
        self._running: set[str] = set()
        self._is_closed = False

    async def load(self, request: Request, writer: Writer) -> None:
        """Only for the one run that brings the answers, since an approval is good for one execution."""
        if not (id := request.memo.get(_NAME)):
            return
        writer.remember(**{_NAME: None})
        writer.save()
        await writer.outbox.drain()  # so that after a crash the approvals are spent
        if stored := await self._saver.aget({"configurable": self._address | {"checkpoint_id": id}}):
            self._earlier = msgspec.msgpack.decode(stored["channel_values"][_NAME], type=list[Entry])
        self._known = {call.backend_id for call in request.history.tool_calls}
        answers = {(answer.private or {}).get("interrupt"): answer for answer in request.answers}
        for entry in self._earlier:
            if entry.id in answers:
                entry.take(answers[entry.id])

    def entry_for(self, call: Call) -> Entry:
        """A node that also calls the model gets new ids when it runs again. Then the arguments alone decide."""
        fresh = Entry(call.task, call.name, call.arguments, call.id)
        alike = (old for old in self._earlier if (old.task, old.name) == (call.task, call.name))
        alike = (old for old in alike if old.call_id == call.id or call.id not in self._known)
        entry = next((old for old in alike if jsontext.same(old.arguments, call.arguments)), fresh)
        if entry is not fresh:
            self._earlier.remove(entry)
        self._entries.append(entry)
        return entry

    @contextmanager
    def recording(self, call: Call, entry: Entry) -> Iterator[None]:
        self._running.add(entry.id)
        try:
            if self._is_closed:  # it was still waiting for a thread when its node paused
                raise GraphInterrupt
            if entry.ran:
                self._replay(call, entry)
                yield
            else:
                yield from self._record(call, entry)
        finally:
            self._running.discard(entry.id)

    def forget(self, task_id: str) -> None:
        """That node has finished, and will not run again."""
        for entry in [entry for entry in self._entries if entry.task.endswith(task_id)]:
            self._entries.remove(entry)

    async def save(self, writer: Writer) -> None:
        """As the graph pauses. LangGraph does not wait for the calls beside the one that asked."""
        self._is_closed = True
        while self._running:  # noqa: ASYNC110  they end on other threads too
            await asyncio.sleep(0.01)
        entries, checkpoint = [*self._entries, *self._earlier], empty_checkpoint()
        for entry in entries:
            self._report(entry, writer)
        checkpoint["channel_values"] = {_NAME: msgspec.msgpack.encode(entries)}
        versions = checkpoint["channel_versions"] = {_NAME: checkpoint["id"]}
        await self._saver.aput({"configurable": self._address}, checkpoint, {}, versions)
        writer.remember(**{_NAME: checkpoint["id"]})

    def _record(self, call: Call, entry: Entry) -> Iterator[None]:
        _count_apart(call, entry)
        entry.ran = True
        try:
            yield
        except GraphBubbleUp:  # the tool has paused, and will go on
            entry.ran = False
            raise
        except Exception as error:
            entry.error = errors.describe(error)
            raise
        with suppress(TypeError, ValueError):
            entry.result = self._saver.serde.dumps_typed(call.result)

    def _replay(self, call: Call, entry: Entry) -> None:
        for _ in range(entry.interrupts):  # or the node's next `interrupt()` would get this tool's answer
            call.place[_SCRATCHPAD].interrupt_counter()
        if entry.error:
            raise errors.rebuild(entry.error)
        if entry.result is None:
            call.refuse(CUT_SHORT)
            return
        call.give(self._saver.serde.loads_typed(entry.result))
        if isinstance(call.result, ToolMessage) and call.id:
            call.result.tool_call_id = call.id

    def _report(self, entry: Entry, writer: Writer) -> None:
        """A node tells its results as it ends, which it never will if the question is left unanswered."""
        waiting = (call for call in writer.open_calls.values() if call.backend_id == entry.call_id)
        if not (entry.ran and entry.call_id and (call := next((c for c in waiting if c.name == entry.name), None))):
            return
        result = self._saver.serde.loads_typed(entry.result) if entry.result else None
        if isinstance(result, ToolMessage):
            call.end("failure" if result.status == "error" else "success", shown(plain(result.content)))
        elif entry.result:  # a `Command`, or what the node has yet to make a message of, is not for readers
            call.end("success")
        else:
            call.end("failure", CUT_SHORT)


def _count_apart(call: Call, entry: Entry) -> None:
    """LangGraph knows a node's subgraphs and tasks by their order, which changes when a call is held or skipped."""
    shared, first = call.place[_SCRATCHPAD], int(entry.id[:10], 16)
    entry.interrupts = 0

    def interrupt_counter() -> Any:
        entry.interrupts += 1
        return shared.interrupt_counter()

    counters = {name: itertools.count(first).__next__ for name in ("subgraph_counter", "call_counter")}
    own = dataclasses.replace(shared, interrupt_counter=interrupt_counter, **counters)
    config = call.options.get("config") or ensure_config()
    call.options["config"] = {**config, "configurable": call.place | {_SCRATCHPAD: own}}
