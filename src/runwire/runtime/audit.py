"""A thread's tool calls, for whoever holds the store and for a caller."""

from math import inf
from typing import Any

from msgspec.structs import replace

from runwire.model.audit import HOOK_MEMO, Call, calls_of
from runwire.model.events import RunStarted
from runwire.model.reducer import Reducer
from runwire.model.request import Request
from runwire.model.tree import NotLoaded, Tree
from runwire.runtime.access import is_global_operator
from runwire.runtime.loader import Loader
from runwire.runtime.recorded import request_of
from runwire.runtime.sight import Sight


def all_calls(tree: Tree) -> list[Call]:
    """With the private side."""
    if tree.base:
        raise NotLoaded(inf)
    last: tuple[RunStarted, list[Any], Request] | None = None

    def request(started: RunStarted, hooked: list[Any]) -> Request:
        """A run's calls share one."""
        nonlocal last
        if last is None or last[0] is not started or last[1] != hooked:
            (history := Reducer()).memos[HOOK_MEMO]["items"] = hooked
            last = started, hooked, request_of(started, history)
        return last[2]

    return calls_of(tree, request)


async def calls_for(sight: Sight, *, oversees: bool) -> list[Call]:
    """What is hidden from the caller is left out. Only one who `oversees` the thread gets any of the private side."""
    at = sight.thread.seq
    seen = await sight.with_pointers().ask(all_calls, at=at, turns=inf)
    if not oversees:
        return [replace(_without_brief(call), asked_by=None, rule=None) for call in seen]
    # The veil drops events that carry context, and passes a client's call off as the agent's.
    whole = await Loader(sight.log, sight.thread, at=at, turns=inf, pointers=True).ask(all_calls)
    true = {call.tool_call_id: call for call in whole}
    seen = [replace(call, executor=(it := true[call.tool_call_id]).executor, context=it.context) for call in seen]
    # A tenant may hand out its own roles, and the instructions are not the tenant's.
    return seen if is_global_operator(sight.caller) else list(map(_without_brief, seen))


def _without_brief(call: Call) -> Call:
    return replace(call, instructions=None, context=None, params=None)
