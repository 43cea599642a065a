"""One run of another runwire, written again as ours.

The memo says how far that run had got, so that a branch which keeps only part of ours finds the same place there:
`told` is the end of our history as the run began, and `message` is the last that it finished. `asked` is the cursor of
its last question, and `expires` says that the other server will not wait for good.
"""

from collections.abc import Callable
from typing import Any, cast, get_args

import msgspec

from runwire.dialects import failures
from runwire.dialects.base import Decoder
from runwire.dialects.runwire.wire import EVENT, HEAD, Event
from runwire.model import events as ev
from runwire.model import jsontext
from runwire.model.errors import RunFailure
from runwire.model.parts import OpenBlock, OpenCall
from runwire.model.writer import Writer


class RunwireDecoder(Decoder):
    keeps_place = True  # False if there is no other server to come back to

    def __init__(self, writer: Writer, options: Any) -> None:
        super().__init__(writer, options)
        self._run: str | None = None
        self._other_runs = 0
        self._agents: dict[ev.Namespace, Writer] = {(): writer}
        self._ids: dict[str, str] = {}  # a message's id there: its id here
        # None stands for what repeats our own input, and so is not written.
        self._lanes: dict[str, Writer | None] = {}
        self._blocks: dict[str, OpenBlock | None] = {}
        self._calls: dict[str, OpenCall] = {}
        self._handlers: dict[str, Callable[[Event], object]] = {
            "run.retrying": self._retrying,
            "run.finished": self._run_finished,
            "subagent.started": self._subagent_started,
            "subagent.finished": self._subagent_finished,
            "step.started": lambda e: self._agent(e.namespace).start_step(e.name or ""),
            "step.finished": lambda e: self._agent(e.namespace).end_step(e.name or ""),
            "interrupt.raised": self._asked,
            "message.started": self._message_started,
            "message.finished": self._message_finished,
            "block.started": self._block_started,
            "block.delta": self._block_delta,
            "block.finished": self._block_finished,
            "tool.started": self._tool_started,
            "tool.delta": self._tool_changed,
            "tool.ready": self._tool_changed,
            "tool.running": self._tool_changed,
            "tool.finished": self._tool_changed,
            "state.patched": self._state_patched,
            "state.snapshot": lambda e: self._agent(e.namespace).set_state(e.state),
            "custom": self._custom,
        }

    def feed(self, name: bytes, payload: bytes) -> None:
        try:
            event = jsontext.parse(payload, EVENT)
        except msgspec.ValidationError:
            if jsontext.parse(payload, HEAD).type in self._handlers:
                raise
            return
        handler = self._handlers.get(event.type)
        if event.run_id != self._run:
            if self._run is not None or not (handler or event.type == "run.started"):
                self._other_runs += event.type == "run.started"
                return
            self._begin(event)
        if handler:
            handler(event)

    def remarks(self) -> list[str]:
        more = f"only the first of {self._other_runs + 1} runs was read. `runwire import` keeps a whole thread."
        return [more] if self._other_runs else []

    def _begin(self, event: Event) -> None:
        self._run = event.run_id
        if self.keeps_place and (request := self.writer.request):
            self.writer.remember(seen=request.run_id, thread=event.thread_id, run=event.run_id)
            self.writer.remember(told=request.history.seq, message=event.from_message_id, asked=None, expires=None)
            self.writer.checkpoint(after=max(event.seq - 1, 0))

    def _keep_place(self, **values: Any) -> None:
        if self.keeps_place and self.writer.request:
            self.writer.remember(**values)

    def _retrying(self, event: Event) -> None:
        discarded = event.discarded if isinstance(event.discarded, list) else []
        self.writer.withdraw([self._ids[id] for id in discarded if id in self._ids], event.reason or "retried")

    def _run_finished(self, event: Event) -> None:
        if event.usage:
            self.count(**msgspec.structs.asdict(event.usage))
        if event.status == "failed":
            raise _failure(event)
        finish = "cancelled" if event.status == "cancelled" else event.finish or "stop"
        self.writer.stopped(cast(ev.Finish, finish if finish in get_args(ev.Finish) else "other"))
        self.ended = self.writer.request is not None  # a recording is read on, to count its other runs

    def _agent(self, namespace: ev.Namespace) -> Writer:
        """A stream without the lifecycle channel has subagents that never start."""
        if namespace not in self._agents:
            for depth in range(1, len(namespace) + 1):
                if (path := namespace[:depth]) not in self._agents:
                    name, _, id = path[-1].partition(":")
                    self._agents[path] = self._agents[path[:-1]].subagent(name, id)
        return self._agents[namespace]

    def _subagent_started(self, event: Event) -> None:
        if event.namespace:
            name, _, id = event.namespace[-1].partition(":")
            parent = self._agent(event.namespace[:-1])
            self._agents[event.namespace] = parent.subagent(event.name or name, id, self._call(event))

    def _subagent_finished(self, event: Event) -> None:
        agent = self._agents.get(event.namespace)
        # One that was interrupted without asking anything either goes on later or ends with the run.
        if not (agent and event.namespace) or (event.status == "interrupted" and not agent.asking):
            return
        del self._agents[event.namespace]
        if event.status == "failed":
            agent.fail(_failure(event))
        elif event.status == "cancelled":
            agent.cancel()
        else:
            agent.complete()

    def _asked(self, event: Event) -> None:
        self._keep_place(asked=event.seq, expires=bool(event.expires_at) or self.writer.memo.get("expires"))
        self._agent(event.namespace).ask(
            event.kind or "input",
            event.interrupt_id,
            call=self._call(event),
            message=event.message,
            schema=event.schema,
            data=event.data,
            expires_at=event.expires_at,
            editable=event.editable,
        )

    def _message_started(self, event: Event) -> None:
        if event.message_id in self._lanes:
            return
        self._lanes[event.message_id] = None
        is_our_input = event.role == "user" and not event.namespace and self.writer.request
        if event.role != "tool" and not is_our_input:
            self._open(event, event.role, self._ids.get(event.parent_message_id))

    def _open(self, event: Event, role: ev.Role, parent: str | None) -> Writer:
        lane = self._lanes[event.message_id] = self._agent(event.namespace).fork()
        own_id = self._ids[event.message_id] = lane.outbox.new_id(jsontext.whole(event.message_id))
        lane.begin_message(role, own_id, parent, None if own_id == event.message_id else {"id": event.message_id})
        return lane

    def _message_finished(self, event: Event) -> None:
        if event.status == "complete" and not event.discarded:
            self._keep_place(message=event.message_id)
        if lane := self._lanes.pop(event.message_id, None):
            lane.end_message(status=msgspec.convert(event.status, ev.MessageEnding), discarded=event.discarded is True)
        self.writer.save()

    def _block_started(self, event: Event) -> None:
        _require_content(event)
        if event.message_id not in self._lanes:
            self._open(event, "assistant", None)
        lane, self._blocks[event.block_id] = self._lanes[event.message_id], None
        call = self._call(event)
        if event.kind == "toolResult":
            if not (call and call.pending):  # our client's result, which is in our log already
                return
            lane = lane or self._open(event, "tool", call.message_id)
        if lane is None or event.kind == "toolCall" or event.kind not in get_args(ev.BlockKind):
            return
        if event.kind == "ui" and not _is_action(event.data):
            self._draw(lane, event.data)
            return
        details = {key: getattr(event, key) for key in ("name", "url", "media_type", "title", "quote", "data")}
        kind = cast(ev.BlockKind, event.kind)
        self._blocks[event.block_id] = lane.block(kind, tool_call_id=call and call.id, refusal=event.refusal, **details)

    def _draw(self, lane: Writer, message: Any) -> None:
        lane.ui(message)

    def _block_delta(self, event: Event) -> None:
        if block := self._blocks.get(event.block_id):
            block.write(event.delta)
        elif event.block_id not in self._blocks:  # it could as well be reasoning as the answer
            raise failures.malformed(LookupError(f"the block {event.block_id!r} is not open"))

    def _block_finished(self, event: Event) -> None:
        if block := self._blocks.pop(event.block_id, None):
            block.close()

    def _call(self, event: Event) -> OpenCall | None:
        id = event.tool_call_id
        return (self._calls.get(id) or self.writer.find_call(id)) if id else None

    def _tool_started(self, event: Event) -> None:
        lane = self._lanes.get(event.message_id) or self._agent(event.namespace)
        self._calls[event.tool_call_id] = lane.call(event.name or "", event.tool_call_id, event.executor)

    def _tool_changed(self, event: Event) -> None:
        _require_content(event)
        if not (call := self._call(event)):
            return
        if event.type == "tool.delta":
            call.write(event.delta)
        elif event.type == "tool.ready":
            if event.arguments and not call.text:
                call.write(jsontext.as_text(event.arguments))
            call.settle(free_text=isinstance(event.arguments, str))
        elif event.type == "tool.running":
            call.running(event.progress)
        else:
            call.end(msgspec.convert(event.status, ev.ToolEnding), event.result, self._ids.get(event.message_id))

    def _state_patched(self, event: Event) -> None:
        match event.patch:
            case [{"op": "replace", "path": "", "value": state}]:  # often the very state that we sent
                self._agent(event.namespace).set_state(state)
            case list(patch):
                self._agent(event.namespace).patch_state(patch)

    def _custom(self, event: Event) -> None:
        name = event.channel.removeprefix("custom:")
        self._agent(event.namespace).custom(name, event.data, event.id, transient=event.transient)


def _require_content(event: Event) -> None:
    """A pointer means nothing outside its own thread."""
    if event.payload is not None:
        message = "The stream has a pointer in place of a large value. Read it with ?payloads=inline."
        raise RunFailure("upstream_malformed", message)


def _is_action(data: Any) -> bool:
    return isinstance(data, dict) and data.get("kind") == "action"


def _failure(event: Event) -> RunFailure:
    """Its errors were already written for readers."""
    error = event.error
    return RunFailure(error.code, error.message, retryable=error.retryable) if error else failures.reported("")
