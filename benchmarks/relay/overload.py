"""Far more streams than one core can hold: it must refuse some, and keep those that it took."""

from benchmarks.figure import Figure
from benchmarks.relay.compare import runwire

OFFERED, TOKENS = 4000, 750


def figures():
    row = runwire()(streams=OFFERED, rate=50, tokens=TOKENS, ramp=14, timeout=60)
    taken = OFFERED - row["refused"]
    yield Figure("Refused with 503 and Retry-After", row["refused"], "runs", "offered", OFFERED, at_least=1)
    lost = row["lost"] - row["refused"] * TOKENS
    yield Figure("Lost from the runs that it took", lost, "tokens", "their tokens", taken * TOKENS, at_most=0)
    yield Figure("Their delay, at the 99th percentile", row["p99_ms"], "ms", "the median", row["p50_ms"])
