import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import aclosing
from typing import Any

import msgspec
from langchain_core.messages import AIMessageChunk, convert_to_messages
from langchain_core.runnables.config import merge_configs
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel
from langgraph.types import Command

from runwire.backends.adapter import Past
from runwire.backends.langgraph.brake import Brake
from runwire.backends.langgraph.call import NotRun
from runwire.backends.langgraph.gate import Gate
from runwire.backends.langgraph.hook import guarding
from runwire.backends.langgraph.journal import Journal
from runwire.backends.langgraph.plain import plain
from runwire.backends.langgraph.screen import Mark, Screen
from runwire.backends.outgoing import merged
from runwire.backends.settings import ConfigError, imported, read
from runwire.dialects.langgraph import position, turn, wire
from runwire.dialects.langgraph.lookup import Lookup
from runwire.dialects.langgraph.options import GraphOptions
from runwire.dialects.langgraph.translator import Translator
from runwire.model.errors import RunFailure
from runwire.model.request import Request, Rule
from runwire.model.writer import Writer

Json = dict[str, Any]
Prepare = Callable[[Request], Json | Awaitable[Json | None] | None]

_MODES = ["messages", "tasks", "checkpoints", "values", "updates", "custom", "tools"]


class LangGraph:
    obeys_rules = True

    def __init__(
        self,
        graph: Any,
        *,
        prepare: Prepare | str | None = None,
        resume: bool = False,
        attachment_urls: bool = False,
        **options: Any,
    ) -> None:
        """`prepare` may give a run's `input`, `config` and `context`. With `resume`, a run outlives a restart.

        `attachment_urls` says that the graph's models pass a link on to their provider, and do not download it.
        """
        if not hasattr(graph, "astream"):
            raise ConfigError("the graph is not compiled. Give what its compile() returns.")
        if resume and not isinstance(graph.checkpointer, BaseCheckpointSaver):
            raise ConfigError("options: resume needs a graph that was compiled with a checkpointer.")
        self._graph = graph
        self._prepare = imported(prepare) if isinstance(prepare, str) else prepare
        self._resumes = resume
        self._takes_urls = attachment_urls
        self._options = read(options, GraphOptions, "options")

    def out_of_reach(self) -> str | None:
        remote = (name for name, inner in _subgraphs(self._graph) if not isinstance(inner, Pregel))
        return next((f"runs the node {name!r} on a server" for name in remote), None)

    def check_rules(self, rules: Mapping[str, Rule]) -> None:
        guarded = [pattern for pattern, rule in rules.items() if rule != "allow"]
        asking = [pattern for pattern in guarded if rules[pattern] == "ask"]
        if asking and not self._remembers:
            raise ConfigError(f"to ask about {asking[0]!r}, the graph must be compiled with a checkpointer.")
        for name, inner in _subgraphs(self._graph) if guarded else ():
            if not isinstance(inner, Pregel):
                raise ConfigError(
                    f"the graph's node {name!r} runs its tools on a server, so the rule for {guarded[0]!r} "
                    "cannot be enforced. Ask for approval in that graph."
                )
            if asking and inner.checkpointer is False:
                raise ConfigError(f"to ask about {asking[0]!r}, the subgraph {name!r} cannot have checkpointer=False.")

    async def generate(self, request: Request, writer: Writer) -> None:
        planned = await self._plan(request, writer)
        if self._resumes:
            writer.checkpoint(newest=await self._stored(planned.thread))
        await self._run(request, writer, planned, Translator(writer, self._options, request.history))

    async def resume(self, request: Request, past: Past) -> None:
        writer, thread = past.carry_on(), request.memo["thread"]
        translator = Translator(writer, self._options, writer.ledger.history)
        newest = await self._stored(thread)
        if newest == request.memo["checkpoint"]["newest"]:  # the graph has stored no step of this run
            planned = await self._plan(request, writer)
            if planned.resume is not None:  # it may have stored the answers. If not, it asks again
                planned.resume = turn.NO_ANSWER
            await self._run(request, writer, planned, translator)
        elif newest is None:
            raise turn.lost()
        else:
            translator.reads_state = True  # the graph's last step may have been stored, and not yet logged
            await self._run(request, writer, turn.Turn(thread, None), translator)

    @property
    def _remembers(self) -> bool:
        return isinstance(self._graph.checkpointer, BaseCheckpointSaver)

    async def _plan(self, request: Request, writer: Writer) -> turn.Turn:
        if (head := request.memo.get("head")) and not await self._stored(request.memo["thread"], head):
            position.forget(writer)
            if turn.answers_questions(request):
                raise turn.lost()
        planning = turn.next_turn(request, self._options)
        try:
            wanted = next(planning)
            while True:
                wanted = planning.send(await self._history(turn.thread_of(request), wanted))
        except StopIteration as stop:
            planned: turn.Turn = stop.value
        if self._remembers:
            writer.remember(thread=planned.thread)
        return planned

    async def _history(self, thread: str, wanted: Lookup) -> list[wire.Stored]:
        config = {"configurable": _address(thread, wanted.checkpoint) | {"checkpoint_ns": wanted.namespace}}
        return [
            wire.Stored(
                wire.Address(state.config["configurable"]["checkpoint_id"]),
                tuple(msgspec.convert(plain(task._asdict()), wire.PlannedTask) for task in state.tasks),
            )
            async for state in self._graph.aget_state_history(config, limit=wanted.limit)
        ]

    async def _stored(self, thread: str, checkpoint: str | None = None) -> str | None:
        """The id of that checkpoint, or of the thread's newest, if the checkpointer has it."""
        config = {"configurable": _address(thread, checkpoint)}
        found = await self._graph.checkpointer.aget_tuple(config) if self._remembers else None
        return found.checkpoint["id"] if found else None

    async def _run(self, request: Request, writer: Writer, planned: turn.Turn, translator: Translator) -> None:
        given = self._prepare(request) if self._prepare else None
        given = (await given if inspect.isawaitable(given) else given) or {}
        config = merged({"configurable": turn.configurable(request)}, dict(given.get("config") or {}))
        config["configurable"] |= _address(planned.thread, planned.checkpoint)
        config["configurable"] |= {"checkpoint_map": planned.inner} if planned.inner else {}
        if writer.outbox.can_be_taken_over:
            braked = merge_configs({"callbacks": config.get("callbacks")}, {"callbacks": [Brake(writer.outbox)]})
            config["callbacks"] = braked["callbacks"]
        journal = await self._journal(request, writer, planned)
        screen = Screen(writer.outbox)
        gate = Gate(request, planned.thread, self._options.messages_key, translator.replies.refusals, journal, screen)
        parts = self._graph.astream(
            self._input(planned, given),
            config,
            context=given.get("context"),
            stream_mode=_MODES,
            subgraphs=True,
            output_keys=self._graph.output_channels,
            durability="sync" if self._resumes else None,
        )
        try:
            with guarding(gate, config):
                await _read(parts, writer, translator, journal)
        except NotRun as refusal:
            raise RunFailure("tool_denied", str(refusal)) from None
        if journal and writer.asking:
            await journal.save(writer)
        if writer.asking and not self._remembers:
            raise RunFailure(
                "needs_checkpointer", "The graph asked a question, and has no checkpointer to resume from."
            )
        translator.finish()

    async def _journal(self, request: Request, writer: Writer, planned: turn.Turn) -> Journal | None:
        if not (self._remembers and "ask" in request.rules.values()):
            return None
        journal = Journal(self._graph.checkpointer, planned.thread)
        if planned.resume not in (None, turn.NO_ANSWER) and not request.is_variant:
            await journal.load(request, writer)
        return journal

    def _input(self, planned: turn.Turn, given: Json) -> Any:
        key = self._options.messages_key
        for said in (planned.input or planned.update or {}).get(key, ()) if not self._takes_urls else ():
            if isinstance(said["content"], list):
                said["content"] = [_without_url(part) for part in said["content"]]
        if planned.input is None:
            return Command(**planned.command) if planned.command else None
        if "input" in given:
            return given["input"]
        return planned.input | {key: convert_to_messages(planned.input[key])}


async def _read(parts: Any, writer: Writer, translator: Translator, journal: Journal | None) -> None:
    streaming = translator.replies.streaming
    async with aclosing(parts):
        async for path, mode, data in parts:
            if mode == "messages" and (text := _only_text(data[0])) and (reply := streaming.get(data[0].id)):
                reply.text(text)
            elif type(data) is Mark:
                if data.begins and (call := translator.root.at(path).writer.find_call(data.begins)):
                    translator.running(call)
                data.reached.set()
            else:
                _translate(translator, path, mode, data)
                if journal and mode == "tasks" and "result" in data and not (data["interrupts"] or data["error"]):
                    journal.forget(data["id"])
            if writer.full:
                await writer.drain()


def _subgraphs(graph: Pregel[Any]) -> Iterator[tuple[str, Any]]:
    """`get_subgraphs` leaves out those that keep no checkpoints."""
    for name, node in graph.nodes.items():
        for inner in node.subgraphs or [each for each in [node.bound] if isinstance(each, Pregel)]:
            yield name, inner
            if isinstance(inner, Pregel):
                yield from _subgraphs(inner)


def _without_url(part: Json) -> Json:
    """Some of LangChain's models download an attachment themselves, which would be from this process."""
    return {"type": "text", "text": f"[The user attached this link: {part['url']}]"} if "url" in part else part


def _address(thread: str, checkpoint: str | None) -> Json:
    return {"thread_id": thread, "checkpoint_ns": ""} | ({"checkpoint_id": checkpoint} if checkpoint else {})


def _only_text(chunk: Any) -> str | None:
    if type(chunk) is not AIMessageChunk:
        return None
    more = chunk.tool_call_chunks or chunk.additional_kwargs or chunk.usage_metadata or chunk.chunk_position
    return None if more else wire.bare_text(chunk.content)


def _translate(translator: Translator, path: wire.Path, mode: str, data: Any) -> None:
    match mode:
        case "messages":
            message = msgspec.convert(data[0], wire.Message, from_attributes=True)
            message.content = plain(message.content) if isinstance(message.content, list) else message.content
            translator.message(path, message, msgspec.convert(data[1], wire.Origin))
        case "tasks":
            error = repr(data["error"]) if data.get("error") else None
            details = {"error": error, "interrupts": plain(data.get("interrupts"))}
            details["result"] = plain(data.get("result")) if translator.returned.is_waiting else None
            translator.task(path, msgspec.convert(data | details, wire.Task))
        case "checkpoints":
            translator.checkpoint(path, msgspec.convert(data, wire.Checkpoint))
        case "values":
            translator.values(path, plain(data))
        case "updates" if isinstance(data, dict):
            translator.updates(
                path, plain({key: data[key] for key in ("__interrupt__", "__metadata__") if key in data})
            )
        case "custom":
            translator.custom(path, plain(data))
        case "tools" if data["event"] in ("tool-started", "tool-output-delta"):
            if call := translator.root.at(path).writer.find_call(data["tool_call_id"]):
                translator.running(call, plain(data.get("delta")))
