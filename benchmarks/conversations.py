"""Stored conversations of any size, made up without a server."""

import random
import uuid

from runwire.model import events as ev

WORDS = [word + " " for word in random.__doc__.split()] + ["你好", "世界", "。\n\n"]
DELTAS = 40


def conversation(thread_id, turns, deltas=DELTAS):
    """Yields its events. Each turn has a tool call, a change of state, and an answer that ends in "Done."."""
    chance, seq, time, parent = random.Random(thread_id), 0, ev.now_ms() - 86_400_000, None
    for turn in range(turns):
        run_id = str(uuid.UUID(int=chance.getrandbits(128)))
        for event in _turn(run_id, parent, turn, chance.choices(WORDS, k=deltas)):
            seq, time = seq + 1, time + 10 + int(30 * chance.random())
            event.seq, event.time, event.thread_id, event.run_id = seq, time, thread_id, run_id
            yield event
        parent = run_id


def _turn(run_id, parent, turn, words):
    asked, calling, answer, call = (f"{run_id}~{n}" for n in range(4))
    yield ev.RunStarted("default", "main", parent)
    yield from _message(asked, "user", ["".join(words[:8])])
    yield ev.MessageStarted(calling, "assistant", asked)
    yield ev.ToolStarted(call, "search", calling, "agent")
    yield ev.ToolReady(call, {"query": "".join(words[:3])})
    yield ev.MessageFinished(calling, "complete")
    yield ev.ToolFinished(call, "success", "".join(sorted(words[:30])))
    yield ev.StatePatched(patch=[{"op": "add", "path": "/turns", "value": turn}])
    yield from _message(answer, "assistant", [*words, "Done."])
    yield ev.RunFinished("complete", "stop", ev.Usage(100, len(words)))


def _message(id, role, deltas):
    yield ev.MessageStarted(id, role)
    yield ev.BlockStarted(block := f"{id}.0", id, "text")
    yield from (ev.BlockDelta(block, delta) for delta in deltas)
    yield ev.BlockFinished(block)
    yield ev.MessageFinished(id, "complete")
