"""OpenTelemetry spans by the GenAI conventions, with no content. With no SDK, the caller's context is passed on."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import time_ns
from typing import Any

from opentelemetry import context, trace
from opentelemetry.trace import Span, SpanKind, StatusCode

from runwire.backends.outgoing import TRACE_CONTEXT
from runwire.backends.remote import Remote
from runwire.model import events as ev
from runwire.model.codes import known
from runwire.model.errors import RunFailure
from runwire.model.events import Event, Namespace, Usage
from runwire.model.inputs import is_given
from runwire.model.ledger import total_of
from runwire.model.request import Request
from runwire.model.writer import Writer
from runwire.runtime.agent import Agent, Backend

_TRACER = trace.get_tracer("runwire")
_LONGEST = 256  # characters of a name or an id that a backend chose
_PROVIDERS = {  # by dialect, which is all that is known of who is at the other end
    "openai-chat": "openai",
    "openai-responses": "openai",
    "gemini": "gcp.gen_ai",
    "bedrock-converse": "aws.bedrock",
}
_USAGE = {
    "input": "gen_ai.usage.input_tokens",
    "output": "gen_ai.usage.output_tokens",
    "cached": "gen_ai.usage.cache_read.input_tokens",
    "reasoning": "gen_ai.usage.reasoning.output_tokens",
}


class RunTrace:
    """A run's span, and those of its subagents and tools, which follow its committed events."""

    def __init__(self, agent: str, request: Request) -> None:
        self._began, parent = time_ns(), _parent(request)
        self._thread_id = request.thread_id
        self._run = self._start_agent(agent, parent, self._began, {"runwire.run.id": request.run_id})
        is_valid = self._run.get_span_context().is_valid
        self.context = trace.set_span_in_context(self._run, parent) if is_valid else parent
        trace_id = trace.get_current_span(self.context).get_span_context().trace_id
        self.id = trace.format_trace_id(trace_id) if trace_id else None
        self.is_recorded = self._run.is_recording()
        self._agents: dict[Namespace, Span] = {}
        self._tools: dict[str, Span] = {}
        self._given: set[str] = set()
        # Each call that has no result, and no span yet, and since when it could have been running.
        waiting = (call for call in request.history.tool_calls if call.pending) if self.is_recorded else ()
        self._calls = {call.id: (call.name, call.executor, self._began) for call in waiting}

    def follow(self, event: Event) -> None:
        now = max(event.time * 1_000_000, self._began)
        match event:
            case ev.MessageStarted() if is_given(event):
                self._given.add(event.message_id)
            case ev.ToolStarted() if event.message_id not in self._given:
                self._calls[event.tool_call_id] = event.name, event.executor, now
            case ev.ToolReady() | ev.ToolRunning() if event.tool_call_id in self._calls:
                self._calls[event.tool_call_id] = *self._calls[event.tool_call_id][:2], now
                if ev.may_run(event):
                    self._tool(event.tool_call_id, event.namespace)
            case ev.ToolFinished(status="cancelled") if event.tool_call_id in self._calls:  # it never began
                del self._calls[event.tool_call_id]
            case ev.ToolFinished() if span := self._tool(event.tool_call_id, event.namespace):
                del self._tools[event.tool_call_id]
                _end(span, event.status, "tool_error" if event.status == "failure" else None, now)
            case ev.SubagentStarted():
                above = event.namespace[:-1]
                parent = self._tool(event.tool_call_id or "", above) or self._agents.get(above, self._run)
                self._agents[event.namespace] = self._start_agent(event.name, trace.set_span_in_context(parent), now)
            case ev.SubagentFinished() if span := self._agents.pop(event.namespace, None):
                _end(span, event.status, _error_of(event), now)
            case ev.RunStarted() if event.backend:
                self._run.set_attribute("runwire.backend", event.backend)
            case ev.RunRetrying():
                self._note_retry(event)
            case ev.RunFinished():
                self._run.set_attributes(_tokens(event.usage))
                self._run.set_attribute("gen_ai.response.finish_reasons", [event.finish or "other"])
                self.end(event.status, _error_of(event))

    def end(self, status: str, error: str | None = None) -> None:
        if self.is_recorded:
            self.is_recorded = False
            for span in (*self._tools.values(), *self._agents.values()):
                _end(span, "interrupted")
            _end(self._run, status, error)

    def _note_retry(self, event: ev.RunRetrying) -> None:
        facts: dict[str, Any] = {"runwire.attempt": event.attempt, "runwire.reason": known(event.reason)}
        at = max((event.private or {}).get("at", event.time) * 1_000_000, self._began)
        if event.backend:
            self._run.set_attribute("runwire.backend", event.backend)
            self._run.add_event("runwire.fallback", facts | {"runwire.backend": event.backend}, at)
        else:
            self._run.add_event("runwire.retry", facts, at)

    def _start_agent(self, name: str, parent: context.Context, at: int, more: dict[str, str] | None = None) -> Span:
        facts = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.provider.name": "runwire",
            "gen_ai.agent.name": name[:_LONGEST],
            "gen_ai.conversation.id": self._thread_id,
        }
        return _TRACER.start_span(
            f"invoke_agent {name[:_LONGEST]}", parent, attributes=facts | (more or {}), start_time=at
        )

    def _tool(self, id: str, namespace: Namespace) -> Span | None:
        """It begins only now, so that a call which waits for an approval or a client has one span, in a later run."""
        if call := self._calls.pop(id, None):
            name, executor, since = call
            facts = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": name[:_LONGEST],
                "gen_ai.tool.call.id": id[:_LONGEST],
                "gen_ai.tool.type": "function" if executor == "client" else "extension",
                "runwire.tool.executor": executor,
            }
            parent = trace.set_span_in_context(self._agents.get(namespace, self._run))
            title = f"execute_tool {name[:_LONGEST]}"
            self._tools[id] = _TRACER.start_span(title, parent, attributes=facts, start_time=since)
        return self._tools.get(id)


@contextmanager
def attempt_span(agent: Agent, backend: Backend, writer: Writer) -> Iterator[None]:
    """For one backend's part in a run. An agent in this process that has no fallback needs none beside its run's."""
    is_remote = isinstance(backend.adapter, Remote)
    if not (trace.get_current_span().is_recording() and (is_remote or agent.fallback)):
        yield
        return
    title, facts = _described(backend)
    facts |= {"gen_ai.conversation.id": writer.outbox.thread_id, "runwire.backend": backend.name}
    span = _TRACER.start_span(title, kind=SpanKind.CLIENT if is_remote else SpanKind.INTERNAL, attributes=facts)
    earlier, status, code = len(writer.ledger.usages), "cancelled", None
    try:
        with trace.use_span(span, record_exception=False, set_status_on_exception=False):  # its words are content
            yield
        status = "complete"
    except Exception as error:
        status, code = "failed", known(error.code) if isinstance(error, RunFailure) else "agent_error"
        raise
    finally:
        span.set_attributes(_tokens(total_of(writer.ledger.usages[earlier:])))
        _end(span, status, code)


def _described(backend: Backend) -> tuple[str, dict[str, Any]]:
    facts: dict[str, Any] = {"gen_ai.provider.name": "runwire"}
    if isinstance(backend.adapter, Remote):
        to = backend.adapter.to
        provider = _PROVIDERS.get(to.dialect.name, to.dialect.name)
        facts = {"gen_ai.provider.name": provider, "server.address": to.base.host, "server.port": to.base.port}
        if model := to.settings.model:
            facts["gen_ai.request.model"] = model
        if to.dialect.is_model:
            operation = "generate_content" if to.dialect.name == "gemini" else "chat"
            return f"{operation} {model or ''}".strip(), facts | {"gen_ai.operation.name": operation}
    facts |= {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": backend.name}
    return f"invoke_agent {backend.name}", facts


def _parent(request: Request) -> context.Context:
    """The span of a host that traces its requests, or else the one that the caller names."""
    current, headers = context.get_current(), request.caller.headers
    hosts = trace.get_current_span(current).get_span_context()
    if (hosts.is_valid and not hosts.is_remote) or "traceparent" not in headers:
        return current
    return TRACE_CONTEXT.extract(headers, current)


def _tokens(usage: Usage | None) -> dict[str, int]:
    return {key: count for name, key in _USAGE.items() if (count := getattr(usage, name, None)) is not None}


def _error_of(ending: ev.RunFinished | ev.SubagentFinished) -> str | None:
    return known(ending.error.code if ending.error else None) if ending.status == "failed" else None


def _end(span: Span, status: str, error: str | None = None, at: int | None = None) -> None:
    span.set_attribute("runwire.status", status)
    if error:
        span.set_attribute("error.type", error)
        span.set_status(StatusCode.ERROR)
    span.end(at)
