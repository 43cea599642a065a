"""What decoding a token costs in each dialect, with no server. The bodies are laid out as in the dialects' tests."""

import time
from importlib import import_module

import msgspec

from benchmarks.figure import Figure, growth
from benchmarks.talker import Answer
from runwire.dialects import registry
from runwire.dialects.recording import Recording
from runwire.model.reducer import fold
from runwire.model.summary import summarise

USUAL = 1000
READ = 16384  # about a packet, as when a backend is well ahead


def decoding_us(name, answer, tries, wrap=str):
    """Of the whole answer; the least of some tries."""
    dialect, samples = registry.load(name), import_module(f"tests.dialects.test_{name.replace('-', '_')}")
    options = getattr(samples, "OPTIONS", {})
    options = msgspec.convert(options, dialect.options) if isinstance(options, dict) else options
    body, times = samples.answer(*map(wrap, answer.tokens)), []
    reads = [body[at : at + READ] for at in range(0, len(body), READ)]
    for _ in range(tries):
        began = time.process_time()
        events = Recording(dialect, reads, options=options).events
        times.append(time.process_time() - began)
    view = fold(events)
    if name == "a2ui":  # it has no text, so each token replaces a value
        assert summarise(view)["surfaces"]["s"]["data"] == {"text": answer.tokens[-1]}
    else:
        assert "".join(message.text for message in view.messages if message.role == "assistant") == answer.text
    return min(times) * 1e6


def figures():
    first = decoding_us("openai-chat", Answer(USUAL), 30)
    for name in registry.NAMES:
        usual = decoding_us(name, Answer(USUAL), 15)
        chinese, tenfold = decoding_us(name, Answer(USUAL, 0, "Chinese"), 15), decoding_us(name, Answer(10 * USUAL), 5)
        unit = "µs a checked update" if name == "a2ui" else "µs a token"
        yield Figure(f"`{name}`", usual / USUAL, unit, "`openai-chat`", first / USUAL)
        yield Figure(f"`{name}`, in Chinese", chinese / USUAL, unit, "English", usual / USUAL)
        yield growth(f"`{name}`", "ms", usual / 1000, tenfold / 1000)
    blocks = decoding_us("langgraph", Answer(USUAL), 15, lambda text: [{"type": "text", "text": text, "index": 0}])
    yield Figure("`langgraph`, with text in blocks", blocks / USUAL, "µs a token", "`openai-chat`", first / USUAL)
