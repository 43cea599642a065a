"""A long conversation as a log, with each delta an event of its own, 10 to 40 ms after the last."""

import random
import re
import uuid

from runwire.model import events as ev
from tests.support import prose


def turns(times=1):
    """Each is a user's text and an answer's deltas. Every further time, the answers' sentences are reshuffled."""
    first, shuffle = prose.turns(), random.Random(0).shuffle
    sentences = re.split(r"(?<=\.)(?= )", " ".join("".join(deltas) for _, deltas in first))
    made = list(first)
    for _ in range(times - 1):
        shuffle(sentences)
        deltas = iter(prose.DELTA.findall("".join(sentences)))
        made += [(user, [delta for _, delta in zip(old, deltas, strict=False)]) for user, old in first]
    return made


def log_of(turns, thread="long"):
    """Its ids are UUIDs, as stock clients make them. Those that runwire makes take less room."""
    draw, events, time, parent, previous = random.Random(1), [], 1_798_900_000_000, None, None

    def message(id, role, cause, deltas):
        block = str(uuid.UUID(int=draw.getrandbits(128)))
        opening = [ev.MessageStarted(id, role, cause), ev.BlockStarted(block, id, "text")]
        closing = [ev.BlockFinished(block), ev.MessageFinished(id, "complete")]
        return [*opening, *(ev.BlockDelta(block, delta) for delta in deltas), *closing]

    for user, deltas in turns:
        run, asked, answer = (str(uuid.UUID(int=draw.getrandbits(128))) for _ in range(3))
        said = [*message(asked, "user", previous, [user]), *message(answer, "assistant", asked, deltas)]
        time += draw.randint(2_000, 60_000)
        for event in (ev.RunStarted("default", "default", parent), *said, ev.RunFinished("complete", "stop")):
            time += draw.randint(10, 40)
            event.seq, event.time, event.thread_id, event.run_id = len(events) + 1, time, thread, run
            events.append(event)
        parent, previous = run, answer
    return events
