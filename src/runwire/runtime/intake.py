"""What a client sends with a run, put through the agent's filters before any of it is written."""

import asyncio
import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from runwire.model.errors import Problem, RunFailure
from runwire.model.events import InterruptResolved
from runwire.model.request import Action, Context, Input, Media, Part, Text, ToolResult
from runwire.model.tree import Tree
from runwire.model.view import EDITS
from runwire.policy.filters import Blocked, Filters
from runwire.policy.finders import BLOCKED
from runwire.policy.masker import Masker
from runwire.policy.policy import Policy
from runwire.policy.texts import placeholder
from runwire.policy.values import Aliases, ValueMask, texts_in
from runwire.runtime.agent import Agent
from runwire.runtime.launch import Launch
from runwire.runtime.plan import Plan

_WITHHELD = placeholder(BLOCKED)
_ATTACHMENT = re.compile(r"data:[^,\s]*;base64,[\w+/=-]*\Z")
_MOST_REWRITTEN = 100  # strings of one value that a hook is asked about one by one
_AT_A_TIME = 8  # messages


async def filter_intake(tree: Tree, plan: Plan, launch: Launch | None, agents: Mapping[str, Agent]) -> None:
    """A blocked answer is refused, so that its question stays open. Anything else that is blocked ends the run."""
    try:
        for resolved in (event for event in plan.resolved if event.answer is not None):
            if (agent := agents.get(tree.start_of(resolved.run_id).agent or "")) and agent.policy.input != Filters():
                is_approval = tree.questions[resolved.interrupt_id].kind == "approval"
                await _Intake(agent.policy, tree.starts[resolved.run_id].thread_id).answer(
                    resolved, is_approval=is_approval
                )
                plan.history.apply(resolved)
        if launch and launch.agent.policy.input != Filters():
            await _Intake(launch.agent.policy, launch.request.thread_id).run(launch)
    except RunFailure as failure:
        raise Problem(503, "hook_failed", failure.message) from None


class _Intake:
    """None of what is blocked is kept, or the next turn would hand it to the backend after all."""

    def __init__(self, policy: Policy, thread_id: str) -> None:
        self._filters = policy.input
        self._masks, self._with_filters = Masker(policy.masks, thread_id), Masker(policy.input_masks, thread_id)
        self._blocking = ValueMask(policy.input_masks.finders(frozenset({BLOCKED})), Aliases(thread_id))

    async def answer(self, resolved: InterruptResolved, *, is_approval: bool) -> None:
        """An approval's arguments are a tool's, which must get them unchanged or not at all."""
        answer = resolved.answer
        edits = {key: answer[key] for key in EDITS if key in answer} if is_approval else {}
        try:
            resolved.answer = await self._value(answer)
            if any(resolved.answer.get(key) != self._masks.value(edit) for key, edit in edits.items()):
                raise Blocked
        except Blocked:
            raise Problem(400, "content_filter", f"The answer to {resolved.interrupt_id!r} is not allowed.") from None
        resolved.answer = resolved.answer | edits if edits else resolved.answer

    async def run(self, launch: Launch) -> None:
        inputs, request, judged = launch.plan.inputs, launch.request, list[tuple[Input, bool]]()
        for at in range(0, len(inputs), _AT_A_TIME):
            judged += await asyncio.gather(*map(self._message, inputs[at : at + _AT_A_TIME]))
        launch.plan.inputs = [message for message, _ in judged]
        # A client that sends its whole history brings what was blocked earlier again, and that has had its answer.
        newest = max((n for n, message in enumerate(inputs) if message.role == "user"), default=0)
        launch.is_blocked = any(is_blocked for _, is_blocked in judged[newest:])
        try:
            context = await self._value([[item.description, item.value] for item in request.context])
            request.context = [Context(*item) for item in context]
            launch.instructions = await self._value(launch.instructions)
            for step in launch.state:
                step["value"] = await self._value(step["value"], frozenset(texts_in(request.history.state)))
        except Blocked:
            request.context, launch.instructions, launch.is_blocked = [], None, True
            launch.state = [step | {"value": request.history.state} for step in launch.state]

    async def _message(self, message: Input) -> tuple[Input, bool]:
        """Its texts are read as one, since the backend will."""
        texts = [part.text for part in message.parts if isinstance(part, Text)]
        others = [part for part in message.parts if not isinstance(part, Text)]
        try:
            if self._blocking.changes(" ".join(texts)):
                raise Blocked
            text, parts = await self._value("".join(texts)), [await self._part(part) for part in others]
        except Blocked:
            results: list[Part] = [replace(part, result=_WITHHELD) for part in others if isinstance(part, ToolResult)]
            calls = [part for part in others if not isinstance(part, Media | Action | ToolResult)]
            return replace(message, parts=[*(results or [Text(_WITHHELD)]), *calls], filtered=True), True
        if text == self._masks.value("".join(texts)) and parts == others:
            return message, False
        return replace(message, parts=[*([Text(text)] if text else []), *parts], filtered=True), False

    async def _part(self, part: Part) -> Part:
        fields = {Media: ("url", "name"), Action: ("context",), ToolResult: ("result",)}
        given = {name: getattr(part, name) for kind in fields if isinstance(part, kind) for name in fields[kind]}
        passed = await self._value([*given.values()])
        return (
            part
            if passed == self._masks.value([*given.values()])
            else replace(part, **dict(zip(given, passed, strict=True)))
        )

    async def _value(self, value: Any, known: frozenset[str] = frozenset()) -> Any:
        """Raises `Blocked`, but not for the `known` strings. A hook reads all the others at once."""
        if self._blocking.changes([text for text in texts_in(value) if text not in known]):
            raise Blocked
        value = self._with_filters.value(value)
        texts = [text for text in dict.fromkeys(texts_in(value)) if text not in known and not _ATTACHMENT.match(text)]
        if (verdict := await self._filters.judged(whole := "\n".join(texts))) == whole:
            return value
        if len(texts) > _MOST_REWRITTEN:
            raise Blocked
        return _rewritten(
            value, {text: verdict if text == whole else await self._filters.judged(text) for text in texts}
        )


def _rewritten(value: Any, by: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {by.get(key, key): _rewritten(item, by) for key, item in value.items()}
    if isinstance(value, list):
        return [_rewritten(item, by) for item in value]
    return by.get(value, value) if isinstance(value, str) else value
