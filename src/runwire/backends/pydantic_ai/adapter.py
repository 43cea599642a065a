import inspect
from collections.abc import Callable
from copy import deepcopy
from typing import Any

from pydantic import BaseModel
from pydantic_ai import DeferredToolRequests, ExternalToolset, ToolDefinition
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import ReinjectSystemPrompt
from pydantic_ai.exceptions import ModelHTTPError, UsageLimitExceeded
from pydantic_ai.ui import StateHandler
from pydantic_ai.usage import RunUsage, UsageLimits

from runwire.backends.pydantic_ai.history import ORIGIN, History
from runwire.backends.pydantic_ai.recorder import Recorder
from runwire.backends.settings import ConfigError, imported
from runwire.dialects import failures
from runwire.dialects.prompt import SAMPLING, instructions_with_context, renamed, schema_of
from runwire.model.errors import RunFailure, failure_from
from runwire.model.request import Request
from runwire.model.writer import Writer


class PydanticAI:
    obeys_rules = True

    def __init__(
        self,
        agent: AbstractAgent[Any, Any],
        deps: Callable[[Request], Any] | str | None = None,
        usage_limits: UsageLimits | None = None,
    ) -> None:
        """`deps` is a function of the request, which may be async, or its import path."""
        if not isinstance(agent, AbstractAgent):
            raise ConfigError(f"a {type(agent).__name__} is not a pydantic-ai agent. Wrap it in `Agent`.")
        self._agent = agent
        self._deps = imported(deps) if isinstance(deps, str) else deps
        self._usage_limits = usage_limits
        if not (self._deps is None or callable(self._deps)):
            raise ConfigError("deps must be a function that takes the request and returns the agent's dependencies.")

    def out_of_reach(self) -> None:
        """Its provider's tools are known only as a request is made, and are checked then."""

    async def generate(self, request: Request, writer: Writer) -> None:
        writer.origin = ORIGIN
        output_type = deferrable(self._agent)
        if request.tools and not _defers(output_type or self._agent.output_type):
            message = "To take the client's tools, this agent needs DeferredToolRequests in its output_type."
            raise RunFailure("unsupported_input", message)
        deps = await self._dependencies(request)
        history, usage = History(request), RunUsage()
        recorder = Recorder(writer, history, usage)
        tools = [
            ToolDefinition(name=t.name, description=t.description, parameters_json_schema=schema_of(t))
            for t in request.tools
        ]
        settings: Any = renamed(request.params, *SAMPLING[:3], "stop_sequences", *SAMPLING[4:])
        try:
            with recorder.recording():
                result = await self._agent.run(
                    history.prompt,
                    message_history=history.messages,
                    deferred_tool_results=history.deferred,
                    instructions=instructions_with_context(request, state=not isinstance(deps, StateHandler)),
                    deps=deps,
                    output_type=output_type,
                    toolsets=[ExternalToolset(tools)] if tools else None,
                    model_settings=settings or None,
                    conversation_id=request.thread_id,
                    user_id=request.caller.user,
                    usage=usage,
                    usage_limits=self._usage_limits,
                    infer_name=False,
                    # A system prompt is not in the log, and the agent adds its own only to an empty history.
                    capabilities=[ReinjectSystemPrompt(), recorder],
                )
        except (ModelHTTPError, UsageLimitExceeded) as error:
            raise failure_of(error) from None
        recorder.finish(result.output, deps)

    async def _dependencies(self, request: Request) -> Any:
        deps = self._deps(request) if self._deps else None
        deps = await deps if inspect.isawaitable(deps) else deps
        give_state(deps, request.history.state)
        return deps


def give_state(deps: Any, state: Any) -> None:
    if isinstance(deps, StateHandler) and state:
        is_model = isinstance(deps.state, BaseModel)
        deps.state = type(deps.state).model_validate(deepcopy(state)) if is_model else deepcopy(state)


def deferrable(agent: AbstractAgent[Any, Any], output_type: Any = None) -> Any:
    """The `output_type` for a run that may end with `DeferredToolRequests`, to wait for a person or a client."""
    wanted = output_type or agent.output_type
    while hasattr(agent, "wrapped"):
        agent = agent.wrapped
    if _defers(wanted) or getattr(agent, "_output_validators", None):  # pydantic-ai refuses another type beside them
        return output_type
    return [wanted, DeferredToolRequests]


def failure_of(error: Exception) -> RunFailure:
    if isinstance(error, ModelHTTPError):
        return failures.reported(str(error.body), error.status_code)
    if isinstance(error, UsageLimitExceeded):
        return RunFailure("agent_error", "The agent reached one of its usage limits.", cause=str(error))
    return failure_from(error, "A pydantic-ai agent")


def _defers(output_type: Any) -> bool:
    return isinstance(output_type, list | tuple) and DeferredToolRequests in output_type
