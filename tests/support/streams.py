"""Writing small response bodies, and reading them as a run would."""

import json
from pathlib import Path

import msgspec
import pytest

from runwire.dialects import registry
from runwire.dialects.recording import Recording
from runwire.model import grammar
from runwire.model.reducer import fold
from runwire.model.summary import summarise

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"


def recordings(dialect):
    """The outside recordings of a dialect, which are kept beside the project and not in it."""
    if not (SHARED / "corpus").exists():
        pytest.skip("needs the recorded streams in ../shared")
    files = sorted(file for name in ("corpus", "cases") for file in (SHARED / name / dialect).glob("*"))
    return [file.read_bytes() for file in files if file.suffix != ".json"]


def sse(*records):
    """Each record is a dict (sent as JSON), a string, or an (event name, either of those) pair."""
    body = ""
    for record in records:
        name, payload = record if isinstance(record, tuple) else (None, record)
        body += f"event: {name}\n" if name else ""
        body += f"data: {payload if isinstance(payload, str) else json.dumps(payload)}\n\n"
    return body.encode()


def ndjson(*records):
    return b"".join(json.dumps(record).encode() + b"\n" for record in records)


def chunk(finish=None, **delta):
    """One openai-chat chunk."""
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def fragment(index=None, id=None, name=None, arguments=None):
    """One openai-chat chunk with a piece of a tool call."""
    return chunk(tool_calls=[{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}])


def chat_answer(*texts):
    return sse(*(chunk(content=text) for text in texts), chunk("stop"), "[DONE]")


def events_of(dialect, *reads, **options):
    """`options` are the dialect's own."""
    loaded = registry.load(dialect)
    events = Recording(loaded, reads, options=msgspec.convert(options, loaded.options)).events
    grammar.check(events)
    return events


def view_of(dialect, body, **options):
    """The view of a body, private side included, after checking that reading it byte by byte says the same."""
    view = fold(events_of(dialect, body, **options))
    bytewise = fold(events_of(dialect, *(body[at : at + 1] for at in range(len(body))), **options))
    assert summarise(bytewise) == summarise(view)
    return view


def summary_of(dialect, body, **options):
    return summarise(view_of(dialect, body, **options))
