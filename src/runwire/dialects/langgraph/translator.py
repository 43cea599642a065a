"""From LangGraph's stream parts to the writer, for a server's stream and a graph's alike. Values are plain JSON."""

from collections import Counter
from itertools import takewhile
from typing import Any

import msgspec

from runwire.dialects.langgraph import position, questions
from runwire.dialects.langgraph.content import messages_in, shown, unanswered_calls
from runwire.dialects.langgraph.earlier import Earlier, mark
from runwire.dialects.langgraph.options import GraphOptions
from runwire.dialects.langgraph.replies import Replies, task_id_of
from runwire.dialects.langgraph.returned import Returned
from runwire.dialects.langgraph.tree import Graph
from runwire.dialects.langgraph.wire import Checkpoint, Interrupt, Message, Origin, Path, Task
from runwire.model import jsontext
from runwire.model.a2ui.base import KINDS, OLD_KINDS
from runwire.model.parts import OpenCall
from runwire.model.view import View
from runwire.model.writer import Writer

_INTERRUPT = "__interrupt__"
_A2UI = {*KINDS, *OLD_KINDS}
_NAMED = {"name", "data", "id", "transient"}


class Translator:
    def __init__(self, writer: Writer, options: GraphOptions, history: View | None) -> None:
        self.root = Graph(writer)
        self._earlier = Earlier(history)
        self._history = history.messages[:] if history else []
        self.replies = Replies(self._earlier, writer.meter())
        self.returned = Returned(writer, options)
        self.reads_state = False  # whether messages are also taken from the state, as the stream may lack them
        self.paused = False
        self._writer = writer
        self._options = options
        self._asked = {(old.private or {}).get("interrupt") for old in writer.ledger.questions}  # before a restart
        self._parts: Counter[str] = Counter()
        self._running = {id for id, call in self._earlier.calls.items() if call.status == "running"}
        self._cached = 0  # tasks of the root's step that have no end, because their result was stored
        self._last_said: Any = None  # the id of the last message in the root's state
        self._shared: list[str] = []  # subgraphs' messages that are in it, if no checkpoint will keep them
        writer.written = [] if writer.written is None else writer.written
        for id, reason in questions.standing_refusals(writer.request).items() if writer.request else ():
            if call := writer.open_calls.get(id):
                call.end("denied", reason)

    @property
    def is_at_rest(self) -> bool:
        """Whether the graph has nothing left to do. No part says so."""
        busy = len(self.root.nodes) > self._cached
        return not busy and (self.paused or not self.root.stored.next)

    def message(self, path: Path, message: Message, origin: Origin) -> None:
        graph, task = self.root.at(path), origin.langgraph_checkpoint_ns or ""
        is_piece = message.is_chunk and (not message.chunk_position or message.id in self.replies.streaming)
        is_result = message.type == "tool" and task_id_of(task) not in self.returned.held
        if not (origin.ls_model_type or is_piece or is_result) and task_id_of(task) in graph.nodes:
            self.returned.held.setdefault(task_id_of(task), []).append((message, task))
            return
        for said in [*self.returned.held.pop(task_id_of(task), ()), (message, task)]:
            self.replies.add(graph, *said)

    def task(self, path: Path, task: Task) -> list[OpenCall]:
        """A node's start or end. Returns the calls that it is about to run."""
        graph = self.root.at(path)
        if task.triggers is not None:
            return graph.start(task).calls
        node = graph.nodes.get(task.id)
        for said in self.returned.release(task):
            self.replies.add(graph, *said)
        self._ask(graph, task.interrupts or [], node.call if node else None)
        self.replies.forget(graph, task.id, failed=bool(task.error))
        if task.error:
            graph.error = jsontext.as_text(task.error)[:4000]
        elif node and not (task.interrupts or node.subgraphs) and max(len(graph.stored.next), len(graph.nodes)) > 1:
            position.finish_node(self._writer, graph.stored.namespace, node.name)
        graph.finish(task.id, "failed" if task.error else "complete")
        return []

    def running(self, call: OpenCall, progress: Any = None) -> None:
        if progress is not None or not (call.id in self._running or call.id in self._earlier.refused):
            self._running.add(call.id)
            call.running(shown(progress))

    def checkpoint(self, path: Path, checkpoint: Checkpoint) -> None:
        graph = self.root.at(path)
        for task_id in list(graph.replies):
            self.replies.forget(graph, task_id)
        graph.finish_all()
        graph.checkpoint, graph.error = checkpoint.id, None
        graph.done = {task.id for task in checkpoint.tasks if task.result}
        graph.stored = checkpoint
        if not path:
            self._cached = 0
        if checkpoint.id is None or checkpoint.source == "input":  # the input is not in the state yet
            return
        if path:
            position.reach_inside(self._writer, graph, self.root.stored)
        else:
            position.reach(self._writer, checkpoint, graph.waiting, self._newest_message())

    def values(self, path: Path, state: Any) -> None:
        graph, table = self.root.at(path), state if isinstance(state, dict) else {"value": state}
        if _INTERRUPT in table:  # beside the state as it was before the step, or alone
            self._interrupted(graph, table[_INTERRUPT])
            return
        messages = messages_in(table.get(self._options.messages_key))
        if self.reads_state:
            answer = takewhile(lambda said: said.get("type") != "human", reversed(messages))
            self._take(graph, list(answer)[::-1])
        graph.waiting = unanswered_calls(messages)
        if not path:
            self._last_said = messages[-1].get("id") if messages else None
        elif self.root.checkpoint and not graph.serves_call and self._has_conversation(messages):
            position.add(self._writer, "speakers", list(graph.writer.namespace))
        if not path and graph.checkpoint is None:
            ours = self.replies.of_subgraphs
            self._shared = [ours[id] for said in messages if isinstance(id := said.get("id"), str) and id in ours]
        kept = filter(self._options.shows, table)
        graph.writer.set_state({key: shown(table[key]) for key in kept if not _is_transcript(table[key])})

    def updates(self, path: Path, updates: dict[str, Any]) -> None:
        graph, notes = self.root.at(path), updates.get("__metadata__")
        if _INTERRUPT in updates:
            self._interrupted(graph, updates[_INTERRUPT])
        elif isinstance(notes, dict) and notes.get("cached"):
            self._cached += not path
        elif self.reads_state:
            for update in updates.values():
                if isinstance(update, dict):
                    self._take(graph, messages_in(update.get(self._options.messages_key)))

    def custom(self, path: Path, data: Any) -> None:
        graph, data = self.root.at(path), shown(data)
        table = data if isinstance(data, dict) else {}
        named = isinstance(table.get("name"), str) and "data" in table and table.keys() <= _NAMED
        if named and (table.get("id") is not None or table.get("transient")):
            id = jsontext.as_text(table.get("id")) or None
            graph.writer.custom(table["name"], table["data"], id, transient=bool(table.get("transient")))
            return
        own = self._mark(graph, data)
        if own in self._earlier.parts:
            return
        if table.keys() & _A2UI and len(table.keys() - {"version"}) == 1:
            graph.surfaces.ui(data, {"part": own} if own else None)
        elif named:
            graph.writer.custom(table["name"], table["data"], own)
        else:
            graph.writer.custom(table["type"] if isinstance(table.get("type"), str) else "data", data, own)

    def finish(self) -> None:
        self.root.finish_all()
        if self._shared:
            self._writer.remember(**{f"shared {self._writer.outbox.run_id}": self._shared})

    def _has_conversation(self, messages: list[dict[str, Any]]) -> bool:
        return bool(self._last_said) and any(said.get("id") == self._last_said for said in reversed(messages))

    def _mark(self, graph: Graph, data: Any) -> str | None:
        """A name for a custom part that is the same when its step runs again."""
        if graph.checkpoint is None:
            return None
        kind = mark(graph.checkpoint, *graph.writer.namespace, jsontext.dumps(data))
        self._parts[kind] += 1
        return f"{kind}-{self._parts[kind]}"

    def _take(self, graph: Graph, messages: list[dict[str, Any]]) -> None:
        for said in messages:
            if said.get("id"):
                message = msgspec.convert(said, Message)
                message.type, message.tool_call_chunks = message.type.replace("AIMessageChunk", "ai"), None
                self.replies.add(graph, message, "")

    def _interrupted(self, graph: Graph, interrupts: Any) -> None:
        if interrupts and not graph.nodes:  # or else its task's end follows, which also tells whose it is
            self._ask(graph, msgspec.convert(interrupts, list[Interrupt]), None)
        elif not interrupts and graph is self.root:
            self.paused = True
            if not self._writer.asking:
                questions.ask_to_go_on(self._writer, self.root.stored.next)

    def _ask(self, graph: Graph, interrupts: list[Interrupt], call: OpenCall | None) -> None:
        """Each graph reports an interrupt as it passes through. The one that raised it is first."""
        self.paused |= bool(interrupts) and graph is self.root
        for interrupt in interrupts:
            key = interrupt.id or jsontext.dumps(interrupt.value)
            if key not in self._asked:
                self._asked.add(key)
                position.add(self._writer, "asked", graph.stored.namespace)
                questions.ask(graph.writer, interrupt, call)

    def _newest_message(self) -> str | None:
        if self._writer.written:
            return self._writer.written[-1]
        return next((message.id for message in reversed(self._history) if not message.namespace), None)


def _is_transcript(value: Any) -> bool:
    """LangChain's messages, under any key, are already in the log as messages."""
    return isinstance(value, list) and any("response_metadata" in said for said in messages_in(value[-1:]))
