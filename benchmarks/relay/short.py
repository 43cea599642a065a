"""Answers that arrive all at once, beside the peers: long ones for the cost of a token, short ones for a run's."""

from benchmarks.figure import Figure
from benchmarks.relay.compare import peers, runwire

SLOWEST = "pydantic-ai"  # it gets less to do, as it takes ten times as long


def best(pick, key, measure, **load):
    """Of three tries, since the machine is noisy."""
    rows = [measure(rate=0, **load) for _ in range(3)]
    assert not any(row["lost"] for row in rows), rows
    return pick(row[key] for row in rows)


def figures():
    servers = peers() | {"runwire": runwire()}

    def beside_the_best(what, unit, pick, key, load, **target):
        got = {name: best(pick, key, measure, **load(name == SLOWEST)) for name, measure in servers.items()}
        own, name = got.pop("runwire"), pick(got, key=got.get)
        return Figure(what, own, unit, f"{name}, the best peer", got[name], **target)

    def bursts(is_slow):
        return {"streams": 40, "tokens": 300 if is_slow else 2000, "ramp": 1}

    def runs_of(tokens):
        return lambda is_slow: {
            "streams": (2000 if is_slow else 30_000) // tokens,
            "tokens": tokens,
            "ramp": 0,
            "at-once": 64,
        }

    yield beside_the_best("CPU a token, in bursts", "µs", min, "cpu_us_per_token", bursts, ratio_at_most=0.1)
    for tokens in (20, 200):
        what = f"Runs of {tokens} tokens, 64 at a time"
        yield beside_the_best(what, "a second", max, "runs_per_s", runs_of(tokens), ratio_at_least=2)
