"""Sorting the messages of a graph's stream: chunks that interleave, whole messages, results, and repeats."""

from runwire.dialects.langgraph.content import shown
from runwire.dialects.langgraph.earlier import Earlier, Echo, mark
from runwire.dialects.langgraph.reply import Reply
from runwire.dialects.langgraph.tree import Graph
from runwire.dialects.langgraph.wire import Message, Tokens
from runwire.model.events import ToolEnding, Usage

Refusals = dict[tuple[str, str | None], ToolEnding]  # by a call's name and LangChain's id


class Replies:
    def __init__(self, earlier: Earlier, usage: Usage) -> None:
        self.streaming: dict[str | None, Reply] = {}  # by the id of their chunks
        self.of_subgraphs: dict[str, str] = {}  # LangChain's id: ours
        self.refusals: Refusals = {}  # calls that were kept from running, whatever their nodes make of that
        self._earlier = earlier
        self._usage = usage
        self._graphs: dict[Reply, Graph] = {}
        self._marks_ends: set[str] = set()  # tasks in which a message has had its last chunk

    def add(self, graph: Graph, message: Message, task: str) -> None:
        if message.type in ("tool", "ToolMessageChunk"):
            self._result(graph, message)
        elif message.is_chunk:
            reply = self.streaming.get(message.id or task) or self._open(graph, message.id, task)
            self._write(graph, reply, message)
            if message.chunk_position == "last":
                self._marks_ends.add(task)
                self._close(reply)
        elif message.type == "ai" and message.id not in self._earlier.message_ids:
            reply = self._new(graph, message.id, task)
            self._write(graph, reply, message)
            reply.end()

    def forget(self, graph: Graph, task_id: str, *, failed: bool = False) -> None:
        """The task is over, and its graph ends what it left open."""
        for reply in list(graph.replies.get(task_id, ())):
            if reply.task in self._marks_ends and not failed:  # it was cut, and a retry or a fallback answered
                self._close(reply, discarded=True)
            self._unlist(reply)

    def discard_open(self) -> None:
        for reply in list(self._graphs):
            self._close(reply, discarded=True)

    def _new(self, graph: Graph, id: str | None, task: str) -> Reply:
        self._earlier.message_ids.update([id] if id else [])
        said = self._earlier.by_task.get(mark(task)) if task else None
        graph.surfaces.end_message()
        return Reply(graph.writer, task, id, Echo(said.pop(0), self._earlier.calls) if said else None)

    def _open(self, graph: Graph, id: str | None, task: str) -> Reply:
        siblings = graph.replies.setdefault(task_id_of(task), {})
        reply = next((other for other in siblings if id and other.may_also_be(id)), None)
        if reply and id:
            reply.ids.append(id)
            self._earlier.message_ids.add(id)
        else:
            reply = self._new(graph, id, task)
        self.streaming[id or task], self._graphs[reply], siblings[reply] = reply, graph, None
        return reply

    def _close(self, reply: Reply, *, discarded: bool = False) -> None:
        self._graphs[reply].replies.get(task_id_of(reply.task), {}).pop(reply, None)
        self._unlist(reply)
        reply.end("failed" if discarded else "complete", discarded=discarded)

    def _unlist(self, reply: Reply) -> None:
        self._graphs.pop(reply, None)
        for id in reply.ids or [reply.task]:
            self.streaming.pop(id, None)

    def _write(self, graph: Graph, reply: Reply, message: Message) -> None:
        reply.add(message)
        if graph.writer.namespace and reply.logged_as:
            self.of_subgraphs.update(dict.fromkeys(reply.ids, reply.logged_as))
        if message.usage_metadata:
            self._count(message.usage_metadata)

    def _result(self, graph: Graph, message: Message) -> None:
        # A provider may use a call's id again, so an old result that is streamed again is told by its own id.
        if message.id in self._earlier.message_ids:
            return
        if call := graph.writer.find_call(message.tool_call_id or ""):
            for reply in [reply for reply in self._graphs if reply.logged_as == call.message_id]:
                self._close(reply)
            failed: ToolEnding = "denied" if call.id in self._earlier.refused else "failure"
            status = self.refusals.pop((call.name, call.backend_id), failed if message.status == "error" else "success")
            graph.writer.answer(call, shown(message.content), status, message.id)
            self._earlier.message_ids.update([message.id] if message.id else [])

    def _count(self, tokens: Tokens) -> None:
        """LangChain's counts are of each chunk alone."""
        counts = {
            "input": tokens.input_tokens,
            "output": tokens.output_tokens,
            "cached": tokens.input_token_details.cache_read if tokens.input_token_details else None,
            "reasoning": tokens.output_token_details.reasoning if tokens.output_token_details else None,
        }
        for name, count in counts.items():
            if count is not None:
                setattr(self._usage, name, (getattr(self._usage, name) or 0) + count)


def task_id_of(task: str) -> str:
    return task.rpartition(":")[2]
