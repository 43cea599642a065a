"""The fuzzers' targets still run, and what they found stays fixed."""

from importlib import import_module
from itertools import islice

import click
import pytest

from fuzz.targets import NAMES
from runwire.cli.transfer import read_threads
from runwire.dialects import registry
from runwire.dialects.recording import Recording
from tests.support.streams import ndjson


@pytest.mark.parametrize("name", NAMES)
def test_a_target_passes_its_seeds(name):
    target = import_module(f"fuzz.targets.{name}")
    seeds = list(target.seeds())
    for seed in islice(seeds, 0, None, 1 + len(seeds) // 30):
        target.check(seed)


def test_nothing_after_the_terminal_marker_counts_even_in_the_same_read():
    body = b'id: 2\ndata: {"choices":[{"delta":{"content":"a"}}]}\n\nid: 3\ndata: [DONE]\n\nid: 1\n\n'
    assert Recording(registry.load("openai-chat"), [body]).events[-1].status == "complete"


def run(id, *events, **started):
    ending = {"type": "run.finished", "status": "complete", "finish": "stop"}
    return [event | {"runId": id} for event in ({"type": "run.started", **started}, *events, ending)]


def patched(**step):
    return {"type": "state.patched", "patch": [step]}


CLICK = [
    {"type": "message.started", "messageId": "m", "role": "user"},
    {"type": "block.started", "blockId": "b", "messageId": "m", "kind": "ui", "data": 1},
    {"type": "block.finished", "blockId": "b"},
    {"type": "message.finished", "messageId": "m", "status": "complete"},
]


@pytest.mark.parametrize(
    ("events", "words"),
    [
        (run("a", patched(op="add", path="/a", value=1)) + run("b", patched(op="remove", path="/a")), "the run 'b'"),
        (run("a", *(patched(op="add", path="/a" * n, value={}) for n in range(1, 200))), "nested more than"),
        (run("a", *CLICK), "Expected `object`"),
        (run("a", private={"tools": 1}), "line 1"),
    ],
    ids=["another branch's state", "a state that grows deep", "a user's action", "a run's request"],
)
def test_a_log_that_could_not_be_served_is_not_imported(tmp_path, events, words):
    numbered = (event | {"seq": seq, "time": 1, "threadId": "t"} for seq, event in enumerate(events, 1))
    (tmp_path / "log").write_bytes(ndjson(*numbered))
    with pytest.raises(click.ClickException, match=words):
        read_threads((str(tmp_path / "log"),))
