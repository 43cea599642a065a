"""What a client sends with a run, put through the agent's filters before any of it is written."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from runwire.model.errors import Problem, RunFailure
from runwire.model.request import Context, Input, Text
from runwire.model.tree import Tree
from runwire.model.view import EDITS
from runwire.policy.filters import BLOCKED, Blocked, Filters
from runwire.policy.masker import Masker
from runwire.policy.policy import Policy
from runwire.policy.texts import placeholder
from runwire.runtime.agent import Agent
from runwire.runtime.launch import Launch
from runwire.runtime.plan import Plan

_WITHHELD = placeholder(BLOCKED)


async def filter_intake(tree: Tree, plan: Plan, launch: Launch | None, agents: Mapping[str, Agent]) -> None:
    """A blocked answer is refused, so that its question stays open. Anything else that is blocked ends the run."""
    for resolved in (event for event in plan.resolved if event.answer is not None):
        if (agent := agents.get(tree.start_of(resolved.run_id).agent or "")) and agent.policy.input != Filters():
            resolved.answer = await (intake := _Intake(agent.policy)).value(resolved.answer)
            if intake.is_blocked:
                raise Problem(400, "content_filter", f"The answer to {resolved.interrupt_id!r} is not allowed.")
            plan.history.apply(resolved)
    if launch and launch.agent.policy.input != Filters():
        intake, request = _Intake(launch.agent.policy), launch.request
        plan.inputs = [await intake.message(message) for message in plan.inputs]
        request.context = [await intake.context(item) for item in request.context]
        launch.instructions = launch.instructions and await intake.text(launch.instructions)
        launch.is_blocked = intake.is_blocked


class _Intake:
    def __init__(self, policy: Policy) -> None:
        self.is_blocked = False
        self._filters = policy.input
        self._masks, self._with_filters = Masker(policy.masks), Masker(policy.input_masks)

    async def message(self, message: Input) -> Input:
        parts = [Text(await self.text(part.text)) if isinstance(part, Text) else part for part in message.parts]
        plain = [Text(self._masks.text(part.text)) if isinstance(part, Text) else part for part in message.parts]
        return message if parts == plain else replace(message, parts=parts, filtered=True)

    async def context(self, item: Context) -> Context:
        return Context(await self.text(item.description), await self.value(item.value))

    async def value(self, value: Any) -> Any:
        if isinstance(value, dict):  # an approval's arguments are a tool's, and no words of the user
            return {key: item if key in EDITS else await self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [await self.value(item) for item in value]
        return await self.text(value) if isinstance(value, str) else value

    async def text(self, text: str) -> str:
        """None of a blocked text is kept, or the next turn would hand it to the backend after all."""
        hidden = self._with_filters.text(text)
        try:
            if hidden.count(_WITHHELD) > text.count(_WITHHELD):
                raise Blocked
            return await self._filters.judged(hidden)
        except Blocked:
            self.is_blocked = True
            return _WITHHELD
        except RunFailure as failure:
            raise Problem(503, "hook_failed", failure.message) from None
