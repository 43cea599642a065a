"""Clients send back what they saw. What was hidden from them must not change by that."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from runwire.model.request import Start
from runwire.model.view import EDITS
from runwire.policy import hidden_state
from runwire.runtime.agent import Agent
from runwire.runtime.plan import Plan
from runwire.runtime.sight import Sight, hidden_from
from runwire.runtime.thread import Thread


def with_hidden_state(start: Start, planned: Plan, thread: Thread, agents: Mapping[str, Agent]) -> Start:
    if start.state is None and not start.state_keys:
        return start
    rules = hidden_from(start.caller, filter(None, [*thread.agents, start.agent]), agents)
    if not (pointers := {pointer for hidden in rules.values() for pointer in hidden.state}):
        return start
    actual = planned.history.view().state
    sent = actual if start.state is None else start.state
    if start.state_keys:
        sent = (sent if isinstance(sent, dict) else {}) | start.state_keys
    return replace(start, state=hidden_state.restored(sent, actual, pointers), state_keys={})


async def without_blank_edits(start: Start, sight: Sight) -> Start:
    """Hidden arguments are shown as `{}`, so an approval that repeats that has edited nothing."""
    blank = {id for id, answer in start.answers.items() if _without_blanks(answer) != answer}
    if not (blank and (veil := await sight.veil_at(sight.thread.seq))):
        return start
    return replace(
        start, answers=start.answers | {id: _without_blanks(start.answers[id]) for id in blank & veil.blanked}
    )


def _without_blanks(answer: Any) -> Any:
    if not isinstance(answer, dict):
        return answer
    return {key: value for key, value in answer.items() if not (key in EDITS and value == {})}
