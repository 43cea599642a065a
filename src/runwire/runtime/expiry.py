"""Closing questions whose time is up."""

import logging
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import UNSET

from runwire.model.errors import Problem
from runwire.model.events import now_ms
from runwire.model.logged import about
from runwire.model.reducer import fold
from runwire.model.request import Caller, Start
from runwire.model.tree import Tree
from runwire.runtime.agent import agents_for
from runwire.runtime.questions import asking_run

if TYPE_CHECKING:
    from runwire.runtime.runtime import Runtime

_AT_A_TIME = 256


async def expire_questions(runtime: "Runtime") -> None:
    for thread_id, question_id in await runtime.log.store.expired(now_ms(), _AT_A_TIME):
        try:
            with suppress(Problem):  # the thread is busy or erased, or the server is stopping
                await _expire(runtime, thread_id, question_id)
        except Exception:  # one damaged thread must not keep the others' questions open
            said = "A question of thread %s could not be closed"
            logging.getLogger("runwire").exception(said, thread_id, extra=about(thread_id))


async def _expire(runtime: "Runtime", thread_id: str, question_id: str) -> None:
    """No backend is woken just to hear that nobody came. But those who did answer are not kept waiting."""

    def closing(tree: Tree) -> Start:
        run_id = asking_run(tree, answers := {question_id: UNSET})
        started, asked = tree.starts[run_id], fold(e for e in tree.own_events(run_id) if e.channel == "lifecycle")
        answered = any(question.status == "resolved" for question in asked.interrupts)
        caller = Caller.of(started)
        goes_on = answered and run_id == tree.newest and started.agent in agents_for(agents, caller)
        return Start(thread_id, None, [], caller, answers, may_run=goes_on)

    thread = await runtime.thread(thread_id, Caller())
    agents = dict(runtime.agents)  # a worker must not meet a reload halfway
    await runtime.start(await runtime.threads.alone(thread, lambda: runtime.loader(thread, pointers=True).ask(closing)))
