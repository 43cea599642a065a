"""A thread's tool calls, for whoever holds the store and for a caller."""

import asyncio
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
    """With the private side. The tree must hold the whole thread."""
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
    seen = await sight.with_pointers().ask(_whole, at=at, turns=inf)
    true = await Loader(sight.log, sight.thread, at=at, turns=inf, pointers=True).ask(_whole) if oversees else None
    # A tenant may hand out its own roles, and the instructions are not the tenant's.
    calls = await asyncio.to_thread(_shown, seen, true, is_global_operator(sight.caller))
    sight.check()
    return calls


def _whole(tree: Tree) -> Tree:
    if tree.base:
        raise NotLoaded(inf)
    return tree


def _shown(seen: Tree, true: Tree | None, has_brief: bool) -> list[Call]:
    if true is None:
        return [replace(_without_brief(call), asked_by=None, rule=None) for call in all_calls(seen)]
    # The veil drops events that carry context, and passes a client's call off as the agent's.
    by_id = {call.tool_call_id: call for call in all_calls(true)}
    calls = (
        replace(call, executor=(it := by_id[call.tool_call_id]).executor, context=it.context)
        for call in all_calls(seen)
    )
    return list(calls if has_brief else map(_without_brief, calls))


def _without_brief(call: Call) -> Call:
    return replace(call, instructions=None, context=None, params=None)
