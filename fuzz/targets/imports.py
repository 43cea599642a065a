"""The reader of `runwire import`, and the grammar. A log that they let in must be one that can be served."""

import re
from collections.abc import Iterator
from itertools import count
from tempfile import NamedTemporaryFile

import click

from fuzz.decoding import tests_of
from fuzz.inputs import choose, labelled
from runwire.cli.transfer import read_threads
from runwire.dialects import registry
from runwire.model import jsontext
from runwire.model.events import Event, encode_lines
from runwire.model.reducer import fold
from runwire.model.selector import Selector
from runwire.model.tree import Tree
from runwire.protocols.ag_ui.encoder import encode_run
from runwire.protocols.langgraph import checkpoints
from runwire.protocols.vercel_ui.history import messages_of
from tests.support.conversation import Conversation
from tests.support.streams import events_of

_UNNEEDED = re.compile(rb'"namespace":\[\],|"channel":"[a-z]+",|,"channel":"[a-z]+"')


def _renumbered(body: bytes) -> bytes:
    numbers = count(1)
    return re.sub(rb'"seq":\d+', lambda _: b'"seq":%d' % next(numbers), body)


def check(data: bytes) -> None:
    prepared, body = choose(data, {"renumbered": _renumbered, "raw": bytes})
    with NamedTemporaryFile() as file:
        file.write(prepared(body))
        file.flush()
        try:
            threads = read_threads((file.name,))
        except click.ClickException:
            return
    for events in threads.values():
        _serve(events)


def _serve(events: list[Event]) -> None:
    tree = Tree(events)
    jsontext.encode(Selector.parse("values").select(events))
    for run_id in tree.starts:
        jsontext.encode(fold(tree.branch(run_id)))
    branch = tree.branch(tree.newest)
    jsontext.encode(messages_of(branch, running=False, has_approvals=True))
    jsontext.encode(list(checkpoints.states(tree, "thread", checkpoints.of_thread(tree)[-2:])))
    encode_run(tree.own_events(next(iter(tree.starts))))


def seeds() -> Iterator[bytes]:
    logs = [events_of(name, tests_of(name).RICH, **getattr(tests_of(name), "OPTIONS", {})) for name in registry.NAMES]
    rich = tests_of("openai-chat").RICH
    logs.append(Conversation().say("Hi").reply("openai-chat", rich).answer_calls().reply("openai-chat", b"").events)
    late = b"""\
{"type":"run.started","seq":1,"time":1,"threadId":"t","runId":"a"}
{"type":"message.started","seq":2,"time":1,"threadId":"t","runId":"a","messageId":"m","role":"user"}
{"type":"message.finished","seq":3,"time":1,"threadId":"t","runId":"a","messageId":"m","status":"complete"}
{"type":"state.patched","seq":4,"time":1,"threadId":"t","runId":"a","patch":[{"op":"add","path":"/a","value":[1]}]}
{"type":"interrupt.raised","seq":5,"time":1,"threadId":"t","runId":"a","interruptId":"q","kind":"input"}
{"type":"run.retrying","seq":6,"time":1,"threadId":"t","runId":"a","attempt":2,"reason":"x","discarded":["m"]}
{"type":"run.finished","seq":7,"time":1,"threadId":"t","runId":"a","status":"interrupted","finish":"interrupt"}
{"type":"interrupt.resolved","seq":8,"time":1,"threadId":"t","runId":"a","interruptId":"q","answer":1}
{"type":"feedback.given","seq":9,"time":1,"threadId":"t","runId":"a","messageId":"m","score":1}
{"type":"thread.updated","seq":10,"time":1,"threadId":"t","runId":"a","title":"T","metadata":{"a":1}}
{"type":"run.started","seq":11,"time":1,"threadId":"t","runId":"b","retryOf":"a","fromMessageId":"m"}
{"type":"state.patched","seq":12,"time":1,"threadId":"t","runId":"b","patch":[{"op":"replace","path":"","value":{}}]}
{"type":"run.finished","seq":13,"time":1,"threadId":"t","runId":"b","status":"complete","finish":"stop"}
{"type":"run.started","seq":14,"time":1,"threadId":"t","runId":"c","parentRunId":"a"}
"""
    yield labelled("raw", late)
    for log in (late, *map(encode_lines, logs)):
        yield labelled("renumbered", _UNNEEDED.sub(b"", log).replace(b"recording", b"t")[:8000].rpartition(b"\n")[0])
