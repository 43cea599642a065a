"""What a token costs in each dialect and from an agent in the same process, and how soon a cancel takes effect.

python benchmarks/costs.py     (from the repository's root, with the dev extra installed)
"""

import asyncio
import statistics
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

import msgspec

sys.path.insert(0, str(Path(__file__).parents[1]))

from runwire import Runwire
from runwire.dialects import registry
from runwire.dialects.recording import Recording
from runwire.model.reducer import fold
from tests.support.gateway import Gateway, text_of
from tests.support.hosting import hosting
from tests.support.upstream import Upstream

WORDS = [" the", " tide", " turns", " at", " noon", ",", " 潮", " and", " again", " after", " midnight", "."]
TOKENS = [WORDS[n % len(WORDS)] for n in range(6000)]


def decoding_us(name: str) -> float:
    """The least of many tries, with a read of about one packet, as when a backend is well ahead."""
    dialect, samples = registry.load(name), import_module(f"tests.dialects.test_{name.replace('-', '_')}")
    options = getattr(samples, "OPTIONS", {})
    options = msgspec.convert(options, dialect.options) if isinstance(options, dict) else options
    body = samples.answer(*TOKENS)
    reads = [body[at : at + 16384] for at in range(0, len(body), 16384)]
    times = []
    for _ in range(15):
        began = time.process_time()
        events = Recording(dialect, reads, options=options).events
        times.append(time.process_time() - began)
    assert "".join(message.text for message in fold(events).messages if message.role == "assistant") == "".join(TOKENS)
    return min(times) / len(TOKENS) * 1e6


async def deltas_a_second(folder: str, subagents: int, count: int = 1_200_000) -> float:
    """From the request until a reader has had the run's end, which is after the last delta is on disk."""

    async def talk(run):
        for _ in range(count // max(subagents, 1) // len(TOKENS)):
            for token in TOKENS:
                await run.text(token)

    async def agent(run):
        await asyncio.gather(*(run.subagent("talker", talk) for _ in range(subagents)))

    async with hosting(
        Runwire(agent if subagents else talk, identify=None, store=f"{folder}/{subagents}.db")
    ) as client:
        began = time.monotonic()
        events = await client.run("?")
        took = time.monotonic() - began
    assert len(text_of(events)) == 1 + len("".join(TOKENS)) * (count // len(TOKENS))
    return count / took


async def cancel_ms(folder: str) -> list[float]:
    """From sending the cancel until the backend sees its connection close."""
    async with (
        Upstream() as upstream,
        Gateway(Path(folder), "serve", "--upstream", upstream.url, "--dialect", "openai-chat") as gateway,
    ):
        times = []
        for n in range(50):
            await gateway.post(runId=f"r{n}")
            exchange = await upstream.next()
            exchange.say("Half")
            began, cancelling = time.monotonic(), asyncio.create_task(gateway.cancel(f"r{n}"))
            await exchange.closed.wait()
            times.append((time.monotonic() - began) * 1000)
            await cancelling
    return times


def main() -> None:
    costs = {name: decoding_us(name) for name in registry.NAMES if name != "a2ui"}  # which has no text
    for name, cost in costs.items():
        print(f"{name:18} {cost:5.2f} µs a token, {cost / costs['openai-chat']:.2f} times openai-chat")
    with tempfile.TemporaryDirectory() as folder:
        for subagents in (0, 100):
            rate = asyncio.run(deltas_a_second(folder, subagents))
            print(f"function with {subagents} subagents: {rate:,.0f} deltas a second")
        times = asyncio.run(cancel_ms(folder))
        print(f"cancel: {statistics.median(times):.1f} ms at the median, {max(times):.1f} ms at worst")


if __name__ == "__main__":
    main()
