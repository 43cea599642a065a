"""Running another agent from within a tool: anew, from where it asked, or only for the result that it had."""

import asyncio
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace
from pydantic_ai import DeferredToolRequests, RunContext
from pydantic_ai import messages as ai
from pydantic_ai.agent import AbstractAgent, AgentRunResult
from pydantic_ai.capabilities import AbstractCapability, ReinjectSystemPrompt

from runwire.backends.function import errors
from runwire.backends.function.history import seen_from
from runwire.backends.function.tasks import Paused
from runwire.backends.pydantic_ai import kept
from runwire.backends.pydantic_ai.adapter import deferrable, failure_of, give_state
from runwire.backends.pydantic_ai.delegation import Delegation, current
from runwire.backends.pydantic_ai.history import History
from runwire.backends.pydantic_ai.recorder import Recorder
from runwire.backends.pydantic_ai.response import plain
from runwire.model.errors import RunFailure
from runwire.model.request import Request


async def delegate(
    ctx: RunContext[Any], agent: AbstractAgent[Any, Any], prompt: Any, **options: Any
) -> AgentRunResult[Any]:
    """From a tool: `agent.run(prompt, **options)`, shown as a subagent of that call. Outside runwire it only runs."""
    options = {"usage": ctx.usage, "infer_name": False, **options}
    if (delegation := current.get()) is None:
        return await _Task(agent, prompt, options).run([])
    if delegation.key:
        options["output_type"] = deferrable(agent, options.get("output_type"))
    name = agent.name or ctx.tool_name or "agent"
    id, task = delegation.next_id(name, plain(prompt)), _Task(agent, prompt, options)
    return await delegation.subagents.run(_take_up(delegation, name, id, task, ctx.deps))


@dataclass
class _Task:
    agent: AbstractAgent[Any, Any]
    prompt: Any
    options: dict[str, Any]

    async def run(self, done: list[ai.ModelMessage], *added: Any, **overrides: Any) -> AgentRunResult[Any]:
        """`done` is what followed the prompt in earlier runs. `added` are capabilities."""
        prompt, options = self.prompt, self.options | overrides
        if done:
            asked = [] if prompt is None else [ai.ModelRequest([ai.UserPromptPart(prompt)])]
            prompt, options["message_history"] = None, [*(options.get("message_history") or ()), *asked, *done]
            added = (ReinjectSystemPrompt(), *added)
        options["capabilities"] = [*(options.get("capabilities") or ()), *added]
        result: AgentRunResult[Any] = await self.agent.run(prompt, **options)
        return result


async def _take_up(delegation: Delegation, name: str, id: str, task: _Task, shared_deps: Any) -> AgentRunResult[Any]:
    parent, deps = delegation.writer, task.options.get("deps")
    assert parent.request, "only a recording has no request"
    view = parent.request.history
    earlier = next((old for old in view.subagents if old.namespace and old.namespace[-1].endswith(f":{id}")), None)
    if error := parent.memo.get(kept.failure_key(id)):
        raise errors.rebuild(error)
    own = seen_from(view, earlier.namespace, alone=True) if earlier else replace(view, messages=[], state={})
    request: Request = replace(parent.request, history=own, tools=[])
    history = History(request)
    if deps is not shared_deps:
        give_state(deps, own.state)
    if earlier and earlier.status == "complete":
        return await _result_again(task, history.messages)
    writer = parent.subagent(name, id, delegation.call)
    writer.origin = parent.origin
    recorder = Recorder(writer, history)
    try:
        with recorder.recording():
            resumed = {"deferred_tool_results": history.deferred} if history.messages else {}
            result = await task.run(history.messages, recorder, **resumed)
    except asyncio.CancelledError:
        writer.cancel()
        raise
    except Exception as error:
        writer.remember(**{kept.failure_key(id): errors.describe(error)})
        writer.fail(failure_of(error))
        raise
    if delegation.key or not isinstance(result.output, DeferredToolRequests):
        recorder.finish(result.output, deps)
    writer.complete()
    if writer.asking:
        raise Paused
    return result


async def _result_again(task: _Task, messages: list[ai.ModelMessage]) -> AgentRunResult[Any]:
    """The log has the output only as JSON, so the agent reads its last response again to make the object."""
    responses = [(n, message) for n, message in enumerate(messages) if isinstance(message, ai.ModelResponse)]
    at, last = responses[-1] if responses else (0, None)
    return await task.run(messages[:at], _Replay(last), usage=None)


class _Replay(AbstractCapability[Any]):
    """Gives one response in place of the model, and runs none of its tools."""

    def __init__(self, response: ai.ModelResponse | None) -> None:
        self._response = response

    async def wrap_model_request(self, ctx: RunContext[Any], **_: Any) -> ai.ModelResponse:
        response, self._response = self._response, None
        if response is None:
            raise RunFailure("agent_error", "A subagent's earlier result could not be made from its last response.")
        return response

    async def wrap_tool_execute(self, ctx: RunContext[Any], **_: Any) -> None:
        return None
