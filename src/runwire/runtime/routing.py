"""Which of an agent's backends a run goes to."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass

from runwire.model.errors import Problem
from runwire.model.request import Caller, HistoryForm, Input, Start
from runwire.model.tree import Tree
from runwire.model.view import Run, View
from runwire.runtime.agent import Agent, Backend

_RANKS: dict[HistoryForm, int] = {"none": 0, "text": 1, "whole": 2}


@dataclass(frozen=True)
class Past:
    """What a backend must be able to take in order to carry a thread on."""

    holder: str | None  # the backend that the thread is on, if it is with this agent
    form: HistoryForm
    is_mid_turn: bool
    is_holders_alone: bool  # the run takes up questions or calls of the holder's own

    @classmethod
    def of(cls, agent: Agent, tree: Tree, history: View, inputs: list[Input]) -> "Past":
        said = [m.role for m in history.messages if not m.namespace] + [message.role for message in inputs]
        is_mid_turn = bool(said) and said[-1] != "user"
        form: HistoryForm = "whole" if is_mid_turn else "text" if len(said) > 1 else "none"
        turn_began = max(history.turn_starts(), default=0)
        asked = any(question.seq > turn_began and not question.is_rules for question in history.interrupts)
        waits = any(call.pending and call.executor != "client" for call in history.tool_calls)
        goes_on = not any(message.role == "user" for message in inputs)
        holder = next((left_on(tree, run) for run in history.runs[-1:] if run.agent == agent.name), None)
        return cls(holder, form, is_mid_turn, goes_on and (asked or waits))

    def suits(self, backend: Backend) -> bool:
        takes: HistoryForm = getattr(backend.adapter, "takes_history", "whole")
        return backend.name == self.holder or (not self.is_holders_alone and _RANKS[takes] >= _RANKS[self.form])


def left_on(tree: Tree, run: Run) -> str | None:
    """A fallback that gave no answer either does not get the thread."""
    was_cut = run.status in ("failed", "cancelled")
    return tree.start_of(run.id).backend if was_cut else run.backend


def spares_for(agent: Agent, caller: Caller, first: Backend) -> list[Backend]:
    route = agent.route_for(caller)
    names = agent.fallback if route is None or route.fallback is None else route.fallback
    return [backend for name in names if name != first.name and (backend := agent.backend_named(name))]


def named(agent: Agent, wanted: str) -> Backend:
    """By a client."""
    if wanted in agent.client_backends and (backend := agent.backend_named(wanted)):
        return backend
    allowed = ", ".join(agent.client_backends) or "none"
    detail = f"The agent {agent.name!r} does not let clients choose {wanted!r}. It allows: {allowed}."
    raise Problem(400, "unknown_backend", detail)


def routed(agent: Agent, start: Start, past: Past) -> Backend:
    """The one that the thread draws, unless it has to stay where it is."""
    route = agent.route_for(start.caller)
    weights = route.weights if route else {backend.name: backend.weight for backend in agent.backends}
    drawn = [backend for name in ranking(weights, start.thread_id) if (backend := agent.backend_named(name))]
    holder = agent.backend_named(past.holder)
    if holder and holder in drawn and (past.is_mid_turn or not past.suits(drawn[0])):
        return holder
    if able := next(filter(past.suits, drawn), holder):
        return able
    if past.holder is None:  # no backend has it yet, so none is losing it
        return drawn[0]
    raise _stranded(agent, past)


def ranking(weights: Mapping[str, float], thread_id: str) -> list[str]:
    """A weighted draw that always comes out the same for one thread (rendezvous hashing).

    A backend's score depends on its own weight alone, so raising that moves threads to it, and no others anywhere.
    """

    def score(name: str) -> float:
        digest = hashlib.blake2b(f"{name} {thread_id}".encode(), digest_size=6).digest()
        return weights[name] / -math.log((int.from_bytes(digest) + 1) / (2**48 + 1))

    return sorted((name for name, weight in weights.items() if weight), key=score, reverse=True)


def _stranded(agent: Agent, past: Past) -> Problem:
    gone = f"The thread is on the backend {past.holder!r}, which the agent {agent.name!r} does not have"
    if past.is_holders_alone:
        return Problem(409, "backend_did_not_ask", f"{gone}, and no other asked this. Send a new message.")
    fix = "Send a new message" if past.is_mid_turn else "Start a new thread"
    return Problem(409, "thread_cannot_move", f"{gone}, and no other can be given its history. {fix}.")
