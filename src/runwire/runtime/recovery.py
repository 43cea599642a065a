"""Ending the runs that a crash left active."""

import logging

from runwire.model.events import Error, Event
from runwire.model.grammar import Grammar, GrammarError
from runwire.runtime.committer import now_ms
from runwire.store.base import StoreError
from runwire.store.log import Log

logger = logging.getLogger("runwire")

_CRASHED = Error("server_crashed", "The server stopped without warning while this run was active.", True)


async def end_orphans(log: Log) -> None:
    endings: dict[str, list[Event]] = {}
    for thread_id in await log.store.running():
        grammar = Grammar()
        try:
            async for events in log.pages(thread_id):
                for event in events:
                    grammar.accept(event)
        except (StoreError, GrammarError) as error:  # one damaged thread must not keep the server down
            logger.error("Cannot end the active run of thread %s: %s", thread_id, error)
            continue
        if grammar.active:
            endings[thread_id] = grammar.ending(_CRASHED)
            for seq, event in enumerate(endings[thread_id], grammar.seq + 1):
                event.seq, event.time, event.thread_id, event.run_id = seq, now_ms(), thread_id, grammar.active
    if endings:
        await log.append(endings)
        logger.warning("Ended %d run(s) that were active when the server last stopped.", len(endings))
