"""Logs of backends whose true figures are known."""

import random
from dataclasses import dataclass
from itertools import count, islice

from runwire.model import events as ev
from runwire.model.attempts import Attempts
from runwire.store.base import Commit
from runwire.store.derived import derive

START = 1_798_761_600_000  # 2027-01-01


def stamped(thread, *runs, start=START):
    """Each run is its id and its events. A number among them moves the clock on by so many ms."""
    events, now = [], start
    for run_id, run in runs:
        for item in run:
            if isinstance(item, ev.Event):
                item.seq, item.time, item.thread_id, item.run_id = len(events) + 1, now, thread, run_id
                events.append(item)
            else:
                now += round(item)
    return events


def answer(id, *pieces, kind="text", role="assistant", **ending):
    """Its pieces are text, and ms between."""
    block = f"{id}.{kind}"
    deltas = [ev.BlockDelta(block, piece) if isinstance(piece, str) else piece for piece in pieces]
    closing = ev.BlockFinished(block), ev.MessageFinished(id, **{"status": "complete"} | ending)
    return [ev.MessageStarted(id, role), ev.BlockStarted(block, id, kind), *deltas, *closing]


def started(id, backend="main", agent="notes", parent=None, **caller):
    start = ev.RunStarted(agent, backend, parent, private={"caller": caller} if caller else None)
    return [start, *answer(f"{id}.u", "A question", role="user")]


def done(input=None, output=None, **more):
    return ev.RunFinished("complete", "stop", ev.Usage(input, output, **more) if input or output else None)


def failed(code="upstream_error"):
    return ev.RunFinished("failed", "error", error=ev.Error(code, "It failed."))


@dataclass
class Model:
    name: str
    failures: float = 0.05
    first_token: float = 400  # the median, in ms
    speed: float = 50
    liked: float = 0.8
    tool_failures: float = 0.1
    agent: str = "notes"

    def thread(self, id, draw, runs=1, start=START):
        """A thread has a temper of its own, so its runs are much alike."""
        temper, size, made = draw.gauss(0, 0.5), draw.lognormvariate(0, 1), []
        fate = draw.random()
        for n in range(runs):
            run = started(f"r{n}", self.name, self.agent, f"r{n - 1}" if n else None)
            made.append((f"r{n}", run))
            if (fate if draw.random() < 0.7 else draw.random()) < self.failures:
                run += [30, failed(draw.choice(("upstream_error", "upstream_error", "upstream_timeout"))), 5000]
                continue
            tokens = round(20 + 100 * size)
            run.append(self.first_token * draw.lognormvariate(temper, 0.2))
            writing = tokens / 2 / self.speed * 1000 * draw.lognormvariate(temper / 4, 0.1)
            run += answer(f"a{n}", "An ", writing, "end")
            if draw.random() < 0.3:
                status = "failure" if draw.random() < self.tool_failures else "success"
                call = f"c{n}"
                run += [ev.ToolStarted(call, "f", None, "agent"), ev.ToolReady(call, {}), ev.ToolFinished(call, status)]
            run.append(done(round(200 * size * (n + 1)) + 1, tokens))
            if draw.random() < 0.2:
                score = 1 if (1 - fate if draw.random() < 0.7 else draw.random()) < self.liked else -1
                run.append(ev.FeedbackGiven(message_id=f"a{n}", score=score, backend=self.name))
            run.append(5000)
        return stamped(id, *made, start=start)


def traffic(shares, runs, seed=0, lengths=(1,), days=7):
    """Threads, until they hold so many runs. `shares` are models with their weights."""
    draw, (models, weights) = random.Random(seed), zip(*shares, strict=True)
    left = runs
    for n in count():
        if not left:
            return
        length, start = min(draw.choice(lengths), left), START + round((1 - left / runs) * days * 86_400_000)
        left -= length
        yield draw.choices(models, weights)[0].thread(f"t{seed}-{n}", draw, length, start)


async def rows_of(threads):
    """For `Store.add`: what follows from their events, without the events."""
    threads = iter(threads)
    while some := list(islice(threads, 500)):
        commit = Commit()
        for events in some:
            derive(events, commit, Attempts())
        yield commit
