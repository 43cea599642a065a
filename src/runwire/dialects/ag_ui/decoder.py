from datetime import UTC, datetime
from typing import Any

import msgspec

from runwire.dialects import failures
from runwire.dialects.ag_ui import snapshot
from runwire.dialects.ag_ui.activities import Activities
from runwire.dialects.ag_ui.agent import Agent
from runwire.dialects.ag_ui.wire import Event, Interrupt, Message, Outcome, Tokens
from runwire.dialects.base import Decoder, type_of
from runwire.dialects.transcript import Calls, ToolOptions, conversation_id
from runwire.model import jsontext
from runwire.model.events import BlockKind
from runwire.model.parts import OpenCall
from runwire.model.writer import Writer

_PREFIXES: dict[str, BlockKind] = {"TEXT": "text", "REASONING": "reasoning", "THINKING_TEXT": "reasoning"}
_FLOWS = {
    f"{prefix}_MESSAGE_{step}": (kind, step)
    for prefix, kind in _PREFIXES.items()
    for step in ("START", "CONTENT", "END", "CHUNK")
}
_OTHERS = """
    RUN_STARTED RUN_FINISHED RUN_ERROR STEP_STARTED STEP_FINISHED SUBAGENT_STARTED SUBAGENT_FINISHED SUBAGENT_ERROR
    TOOL_CALL_START TOOL_CALL_ARGS TOOL_CALL_END TOOL_CALL_CHUNK TOOL_CALL_RESULT
    REASONING_START REASONING_END REASONING_ENCRYPTED_VALUE THINKING_START THINKING_END
    STATE_SNAPSHOT STATE_DELTA MESSAGES_SNAPSHOT ACTIVITY_SNAPSHOT ACTIVITY_DELTA CUSTOM RAW
"""
TYPES = {*_FLOWS, *_OTHERS.split()}
_ENDINGS = ("RUN_FINISHED", "SUBAGENT_FINISHED", "SUBAGENT_ERROR")
_APPROVALS = ("tool_call", "approval", "confirmation")
_EVENT = msgspec.json.Decoder(Event)


class AgUiDecoder(Decoder):
    def __init__(self, writer: Writer, options: ToolOptions) -> None:
        super().__init__(writer, options)
        clients = None
        if request := writer.request:
            clients = {*(options.client_tools or ()), *(tool.name for tool in request.tools)}
            writer.remember(conversation=conversation_id(request))
        self._calls = Calls(writer, clients)
        self._root = Agent(writer, self._calls)
        self._agents: dict[str | None, Agent] = {None: self._root, "": self._root}
        self._owners: dict[str | None, Agent] = {}  # of messages, calls and interrupts, whose events need not say
        self._activities = Activities(writer)
        self._snapshot: list[Message] = []
        self._older_interrupts: list[Any] = []  # LangGraph's adapter by default asks this way, and reports success
        self._runs: list[str | None] = []

    def feed(self, name: bytes, payload: bytes) -> None:
        if payload[0] == 91 and payload.strip() == b"[DONE]":
            self.ended = self.writer.reason is not None
            return
        try:
            event = jsontext.parse(payload, _EVENT)
        except msgspec.ValidationError:
            if type_of(payload) in TYPES:
                raise
            return
        if self.writer.reason and event.type != "RUN_STARTED" and not _is_error(name, event):
            return  # only another run, or word that this one failed after all, may follow a finished one
        if self._activities.held and event.type != "ACTIVITY_DELTA":
            self._activities.catch_up(wholly=event.type in _ENDINGS)
        if flow := _FLOWS.get(event.type):
            self._read_flow(event, *flow)
        elif event.type.startswith("TOOL_CALL_"):
            self._read_call(event)
        elif event.type.startswith("SUBAGENT_") and event.subagent_run_id:
            self._read_subagent(event, payload)
        elif _is_error(name, event):
            self._count(event.usage)
            self.writer.reason = None
            raise failures.reported(payload)
        else:
            self._read_other(event)

    def flush(self) -> None:
        self._activities.flush()
        for agent in self._agents.values():
            agent.close("failed")

    def _read_flow(self, event: Event, kind: BlockKind, step: str) -> None:
        id, tag = event.message_id, event.subagent_run_id
        agent = self._agents.get(tag) or self._agent(tag)
        flow = agent.flows.get((kind, id))
        if flow is None and step != "START":
            id = id or agent.last_flow.get(kind)
            if not tag and (owner := self._owners.get(id)) and (kind, id) in owner.flows:
                agent = owner
            flow = agent.flows.get((kind, id))
        if step == "END":
            agent.end(kind, id)
            return
        if flow is None:
            flow = agent.start(kind, id, event.role, chunked=step != "START")
            self._owners[id] = agent
        if flow.block and type(event.delta) is str:
            flow.block.write(event.delta)
        else:
            agent.write(kind, flow, jsontext.as_text(event.delta))

    def _read_call(self, event: Event) -> None:
        agent = self._agent(event.subagent_run_id)
        id, name = event.tool_call_id, event.tool_call_name
        chunked = event.type == "TOOL_CALL_CHUNK"
        if name and (event.type == "TOOL_CALL_START" or (chunked and (id or not agent.calls))):
            self._owners[id] = agent
            agent.start_call(id, name, event.parent_message_id, chunked=chunked)
        agent, call = self._find_call(agent, id or agent.last_call)
        if call is None:
            if event.type == "TOOL_CALL_START" or (event.delta and event.type in TYPES):
                raise msgspec.DecodeError("a tool call has no name")
        elif event.type == "TOOL_CALL_END":
            call.settle()
        elif event.type == "TOOL_CALL_RESULT":
            agent.answer(call, event.content, event.message_id, failed=bool(event.error))
        elif event.type in TYPES:
            agent.last_call = id or agent.last_call
            call.write(jsontext.as_text(event.delta))

    def _find_call(self, agent: Agent, id: str | None) -> tuple[Agent, OpenCall | None]:
        owner = agent if id in agent.calls else self._owners.get(id, agent)
        return self._root if owner.writer.scope.ended else owner, owner.calls.get(id) or self._calls.waiting.get(id)

    def _read_subagent(self, event: Event, payload: bytes) -> None:
        id = event.subagent_run_id
        if event.type == "SUBAGENT_STARTED":
            if id not in self._agents or self._agents[id].writer.scope.ended:
                parent = self._agents.get(event.parent_subagent_run_id, self._root)
                call = self._find_call(parent, event.parent_tool_call_id)[1] if event.parent_tool_call_id else None
                self._start_subagent(parent, event.name, id, call)
        elif (agent := self._agents.get(id)) and event.type == "SUBAGENT_ERROR":
            agent.close("failed")
            agent.writer.fail(failures.reported(payload))
        elif agent and event.type == "SUBAGENT_FINISHED":
            agent.close()
            _show_result(agent, event.result)
            if isinstance(event.outcome, Outcome) and event.outcome.type == "suspended":
                # It stays open for its questions, which come only with the run's end.
                self._owners |= dict.fromkeys(event.outcome.interrupt_ids or (), agent)
            else:
                agent.writer.complete()

    def _agent(self, id: str | None) -> Agent:
        return self._agents.get(id) or self._start_subagent(self._root, None, id, None)

    def _start_subagent(self, parent: Agent, name: str | None, id: str | None, call: OpenCall | None) -> Agent:
        agent = self._agents[id] = Agent(parent.writer.subagent(name or "agent", id, call), self._calls)
        agent.writer.origin = self.writer.origin
        return agent

    def _read_other(self, event: Event) -> None:
        tag = event.subagent_run_id
        match event.type:
            case "RUN_STARTED":
                self.writer.reason = None
                self._runs.append(event.run_id)
            case "RUN_FINISHED" if self._runs[1:] and self._runs[0] != event.run_id == self._runs[-1]:
                self._runs.pop()  # an inner agent's, passed on as it came
            case "RUN_FINISHED":
                self._finish(event)
            case "STEP_STARTED":
                self._agent(tag).writer.start_step(event.step_name or "step")
            case "STEP_FINISHED":
                self._agent(tag).writer.end_step(event.step_name or "step")
            # AG-UI has one state for the run, whichever agent changes it.
            case "STATE_SNAPSHOT" if event.snapshot is not None:
                self.writer.set_state(event.snapshot)
            case "STATE_DELTA" if event.delta:
                self.writer.patch_state(msgspec.convert(event.delta, list[dict[str, Any]]))
            case "MESSAGES_SNAPSHOT":
                self._snapshot = event.messages or []
            case "ACTIVITY_SNAPSHOT":
                self._activities.snapshot(self._agent(tag), event)
            case "ACTIVITY_DELTA":
                self._activities.delta(self._agent(tag), event)
            case "CUSTOM":
                if event.name == "on_interrupt":
                    self._older_interrupts.append(event.value)
                self._agent(tag).writer.custom(event.name or "", event.value)
            case "REASONING_ENCRYPTED_VALUE" if (id := event.entity_id) and (value := event.encrypted_value):
                if not self._owners.get(id, self._root).keep_encrypted(id, value):
                    self.writer.remember(**{f"encrypted:{id}": value})

    def _finish(self, event: Event) -> None:
        outcome = event.outcome if isinstance(event.outcome, Outcome) else Outcome(event.outcome)
        self._count(event.usage)
        self._runs.clear()
        self.ended = outcome.type not in (None, "success")
        if outcome.type == "cancelled":
            self.writer.stopped("cancelled")
            for agent in self._agents.values():
                agent.close("cancelled")
            return
        if self.writer.request and self._snapshot:
            self._adopt(snapshot.unseen(self._snapshot, self.writer.request))
        for agent in self._agents.values():
            agent.close()
        self._calls.close()
        _show_result(self._root, event.result)
        if outcome.type == "interrupt":
            for interrupt in outcome.interrupts or [event.interrupt or Interrupt()]:
                self._ask(interrupt)
        elif self._older_interrupts:
            self.ended, value = True, self._older_interrupts[0]
            self.writer.ask(message=value if isinstance(value, str) else None, data=value, private={"command": True})
        else:
            self.writer.stopped("other" if self.ended else "stop", outcome.type)

    def _adopt(self, messages: list[Message]) -> None:
        """Take what the server did not stream. Text is taken only if none was, as its ids may not match."""
        root, had_text = self._root, any(agent.has_text for agent in self._agents.values())
        had_reasoning = "reasoning" in root.last_flow
        for message in messages:
            if message.role == "tool":
                agent, call = self._find_call(root, message.tool_call_id)
                if call:
                    agent.answer(call, message.content, message.id, failed=bool(message.error))
            elif message.role in ("assistant", "reasoning") and not message.subagent_run_id and not had_text:
                kind: BlockKind = "text" if message.role == "assistant" else "reasoning"
                if kind == "text" or not had_reasoning:
                    root.write(kind, root.start(kind, message.id), snapshot.text_of(message))
                    root.end(kind, message.id)
                for asked in message.tool_calls or ():
                    if asked.id not in self._owners and asked.function and asked.function.name:
                        call = root.start_call(asked.id, asked.function.name, message.id)
                        call.write(jsontext.as_text(asked.function.arguments))
                        call.settle()

    def _ask(self, asked: Interrupt) -> None:
        agent = self._agents.get(asked.subagent_run_id or None, self._root)
        if agent is self._root and asked.id:
            agent = self._owners.get(asked.id, agent)
        call = self._find_call(agent, asked.tool_call_id)[1] if asked.tool_call_id else None
        writer = self.writer if agent.writer.scope.ended else agent.writer
        schema = asked.response_schema
        kind = "approval" if _is_approval(asked) else "input"
        writer.ask(
            kind,
            asked.id,
            call=call,
            message=asked.message,
            schema=schema,
            data={"reason": asked.reason} if asked.reason else None,
            expires_at=_unix_ms(asked.expires_at),
            editable=kind == "approval" and "editedArgs" in (schema or {}).get("properties", ()),
        )

    def _count(self, usage: list[Tokens] | Tokens | None) -> None:
        for tokens in usage if isinstance(usage, list) else [usage] if usage else []:
            tally = self.writer.meter()
            tally.input, tally.output = tokens.input_tokens, tokens.output_tokens
            tally.cached, tally.reasoning = tokens.cached_input_tokens, tokens.reasoning_tokens


def _is_error(name: bytes, event: Event) -> bool:
    return event.type == "RUN_ERROR" or name == b"error" or bool(event.error and not event.type)


def _unix_ms(time: Any) -> int | None:
    try:
        moment = datetime.fromisoformat(str(time))
        return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
    except ValueError:
        return None


def _is_approval(asked: Interrupt) -> bool:
    match asked.response_schema:
        case {"properties": {"approved": {"type": "boolean"}}}:
            return True
    return not asked.response_schema and asked.reason in _APPROVALS


def _show_result(agent: Agent, result: Any) -> None:
    if result is not None:
        agent.writer.custom("result", result)
