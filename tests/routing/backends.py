"""Backends for routing. As a program, it is a model server that begins each answer and never ends it."""

import asyncio

from runwire import Remote, RunFailure
from tests.support.streams import sse
from tests.support.upstream import Upstream


class Named:
    """Answers with its name, or fails while it is down."""

    side_effects = False

    def __init__(self, name, takes_history="whole"):
        self.name, self.takes_history = name, takes_history
        self.is_down, self.calls = False, 0

    async def generate(self, request, writer):
        self.calls += 1
        if self.is_down:
            raise RunFailure("upstream_overloaded", "It is down.", retryable=True)
        writer.text(self.name)


def model(upstream, dialect="openai-chat", **settings):
    return Remote(dialect=dialect, url=getattr(upstream, "url", upstream), model="m", **settings)


def anthropic_answer(*texts):
    return sse(
        {"type": "message_start", "message": {"usage": {"input_tokens": 7}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": t}} for t in texts),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 3}},
        {"type": "message_stop"},
    )


def refusing(status):
    async def script(exchange):
        exchange.begin(status)
        exchange.end(b"{}")

    return script


def switches(events):
    return [(e["backend"], e["reason"]) for e in events if e["type"] == "run.retrying" and "backend" in e]


async def _stall():
    async def script(exchange):
        exchange.say("Wro", "ng")

    async with Upstream() as upstream:
        upstream.script = script
        print(upstream.url, flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(_stall())
