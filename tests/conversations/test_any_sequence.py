"""Whatever people and servers do, in whatever order, the log, the views and the next request are sound."""

import asyncio
import tempfile
from collections import Counter
from contextlib import suppress
from unittest.mock import patch

import msgspec
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from runwire.backends.registry import as_adapter
from runwire.dialects import registry
from runwire.dialects.base import Target
from runwire.dialects.reader import BodyReader
from runwire.model import events as ev
from runwire.model import grammar
from runwire.model.errors import Problem
from runwire.model.request import Caller, Input, Retry, Start, Text, ToolResult
from runwire.model.selector import EVERYTHING, Selector
from runwire.model.tree import Tree
from runwire.runtime import remarks
from runwire.runtime.agent import Agent, Backend, Role
from runwire.runtime.budget import Budget
from runwire.runtime.runtime import Runtime
from runwire.store.compaction import compact
from runwire.store.sqlite import SqliteStore
from tests.conversations.helpers import calling
from tests.dialects.test_any_dialect import samples

SELECTORS = [EVERYTHING, Selector.parse("tools"), Selector.parse("messages,values,custom:*", depth=0)]
CALLS = calling(("a", "pay", {"n": 1}), ("b", "look", {}), ("c", "pay", {"n": 2}))
RESPONSES = [("openai-chat", CALLS)] * 6 + [
    (name, body) for name in registry.MODEL_APIS for body in (samples(name).RICH, samples(name).answer("plain"))
]
# What the backend does: a response, and whether it is whole, is cut off, or hangs halfway.
REPLIES = st.tuples(st.sampled_from(range(len(RESPONSES))), st.sampled_from(["whole"] * 4 + ["cut", "hangs"]))
ANSWERS = st.sampled_from([{"approved": True}, {"approved": False}, {"approved": True, "arguments": {"n": 3}}])
PICKS = st.integers(0, 50)


class Model:
    """Checks each request against the rules of every model API, and answers with real bytes."""

    def __init__(self):
        self.reply, self.faults, self.hanging, self.requests = None, [], False, {}

    async def generate(self, request, writer):
        try:
            for name in registry.MODEL_APIS:
                samples(name).check_request(registry.load(name).request(request, Target("m", name)).body)
        except Exception as error:
            self.faults.append(error)
        self.requests.setdefault(request.run_id, ([m.id for m in request.history.messages], dict(request.memo)))
        (which, how), self.reply = self.reply, (len(RESPONSES) - 1, "whole")
        writer.origin, body = RESPONSES[which]
        reader = BodyReader(registry.load(writer.origin), writer)
        reader.feed(body if how == "whole" else body[: len(body) * 2 // 3])
        writer.set_state({"runs": [*writer.state.get("runs", [])[-2:], request.run_id]})
        writer.custom("bar", request.run_id, id="bar")
        writer.remember(last=request.run_id)
        if how == "hangs":
            self.hanging = True
            await asyncio.Event().wait()
        reader.close()


class Conversation(RuleBasedStateMachine):
    @initialize(turns=st.sampled_from([None, 1, 3]), looping=st.booleans())
    def begin(self, turns, looping):
        """With `looping`, a function runs the model's calls. Otherwise they are the client's."""
        self.model, self.executions, self.events = Model(), Counter(), []

        async def pay(n):
            from runwire.backends.function.calls import current_call

            self.executions[current_call.get().id] += 1

        async def loop(run):
            while (await run.relay(self.model)).calls:
                await run.execute(pay)

        backend = Backend("main", as_adapter(loop) if looping else self.model)
        self.agent = Agent("default", [backend], anyone=Role({"pay": "ask"}), budget=Budget(turns))
        self.folder, self.runner = tempfile.TemporaryDirectory(), asyncio.Runner()
        self.often = patch.multiple("runwire.model.tree", TURNS_BETWEEN_SNAPSHOTS=1, _SNAPSHOT_BYTES_AN_EVENT=1000)
        self.often.start()
        self.open()
        self.send((0, "whole"), "reject")

    def teardown(self):
        self.often.stop()
        self.runner.run(self.runtime.close(0))
        self.runner.close()
        self.folder.cleanup()

    @rule(reply=REPLIES, if_busy=st.sampled_from(["cancel", "reject"]))
    def send(self, reply, if_busy):
        self.start(reply, "default", [Input("user", [Text("hello")])], if_busy=if_busy)

    @rule(reply=REPLIES, pick=PICKS)
    def fork(self, reply, pick):
        self.start(reply, "default", [Input("user", [Text("elsewhere")])], parent_run_id=self.some_run(pick))

    @rule(reply=REPLIES, pick=PICKS, edit=st.booleans())
    def retry_or_edit(self, reply, pick, edit):
        self.start(reply, None, [Input("user", [Text("edited")])] * edit, retry=Retry(self.some_run(pick)))

    @rule(reply=REPLIES, pick=PICKS, message=PICKS)
    def retry_from_a_message(self, reply, pick, message):
        messages = self.tree.view(EVERYTHING, run := self.some_run(pick)).messages
        self.start(reply, None, [], retry=Retry(run, messages[-1 - message % 4 % len(messages)].id))

    @rule(reply=REPLIES)
    def go_on(self, reply):
        self.start(reply, None, [], retry=Retry(self.tree.newest, continues=True))

    @precondition(lambda self: self.tree.questions)
    @rule(reply=REPLIES, pick=PICKS, answer=ANSWERS, everything=st.booleans())
    def answer(self, reply, pick, answer, everything):
        asked = [question.id for question in self.view.interrupts if question.status == "open" and everything]
        asked = asked or [list(self.tree.questions)[-1 - pick % len(self.tree.questions)]]
        if not self.thread.run:  # or it would wait for the run that hangs
            self.start(reply, None, [], answers=dict.fromkeys(asked, answer))

    @precondition(lambda self: not self.thread.run and any(call.pending for call in self.view.tool_calls))
    @rule(reply=REPLIES, count=st.integers(1, 3))
    def post_results(self, reply, count):
        waiting = [call for call in self.view.tool_calls if call.pending][:count]
        self.start(reply, "default", [Input("tool", [ToolResult(call.id, "done")]) for call in waiting])

    @precondition(lambda self: self.thread.run)
    @rule()
    def stop(self):
        self.runner.run(self.runtime.cancel("t", Caller(), self.thread.run.id))

    @rule(pick=PICKS)
    def give_feedback(self, pick):
        message = self.view.messages[pick % len(self.view.messages)]
        self.runner.run(
            remarks.give_feedback(self.runtime, "t", Caller(), ev.FeedbackGiven(message_id=message.id, score=1))
        )

    @rule(crash=st.booleans())
    def restart(self, crash):
        if crash:
            for task in self.runtime._tasks:  # the committer among them, so nothing more is written
                task.cancel()
        self.runner.run(self.runtime.log.store.close() if crash else self.runtime.close(0))
        self.open()

    @rule(fully=st.booleans())
    def pack(self, fully):
        self.runner.run(self.runtime.log.flush())
        self.runner.run(compact(self.runtime.log.store, "t", fully=fully))
        self.events = []  # so that they are read again, from the segments

    @invariant()
    def all_is_sound(self):
        self.runner.run(self.read())
        assert not self.model.faults
        assert max(self.executions.values(), default=1) == 1
        grammar.check(self.events, finished=not self.thread.run)
        assert [(m.id, m.text) for m in self.view.messages] == folded_by_the_manual(self.events)
        if not self.thread.run:
            assert not [m for m in self.view.messages if m.status == "generating"]
            assert not [call for call in self.view.tool_calls if call.status in ("started", "running")]
        for selector in SELECTORS:
            page = self.runner.run(self.runtime.loader(self.thread).ask(lambda t, s=selector: t.page(s, None, 3, None)))
            assert page == self.tree.view(selector).page(3)
        assert self.runner.run(self.runtime.loader(self.thread).ask(Tree.states)) == self.tree.states()

    def open(self):
        self.runtime = self.runner.run(Runtime.open(SqliteStore(f"{self.folder.name}/db"), [self.agent]))
        self.runner.run(self.read())

    async def read(self):
        await self.runtime.committer.committed()
        self.thread = await self.runtime.thread("t", Caller(), may_be_new=True)
        self.events += [event async for page in self.runtime.log.pages("t", len(self.events)) for event in page]
        self.tree = Tree(self.events)
        self.view = self.tree.view(EVERYTHING)

    def some_run(self, pick):
        runs = list(self.tree.starts)
        return runs[-1 - (pick // 2 % len(runs) if pick % 2 else 0)]

    def start(self, reply, agent, inputs, if_busy="cancel", **fields):
        async def run():
            self.model.reply, self.model.hanging, before = reply, False, self.thread.seq
            try:
                started = await self.runtime.start(Start("t", agent, inputs, Caller(), if_busy=if_busy, **fields))
            except Problem:
                assert self.thread.seq == before or if_busy == "cancel"
                return
            while started.run_id and self.thread.run and not self.model.hanging:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.thread.run.ended.wait(), 0.002)
            await self.read()
            self.check_what_was_sent(started.run_id)

        self.runner.run(run())

    def check_what_was_sent(self, run_id):
        """From a snapshot, the backend got what it would have got from the whole log."""
        if (got := self.model.requests.get(run_id)) and self.agent.backends[0].adapter is self.model:
            start, events = self.tree.starts[run_id], self.tree.branch(run_id)
            whole = self.tree.fold(event for event in events if event.seq <= opening(events, start))
            assert got == ([message.id for message in whole.view().as_sent().messages], whole.memos[""])
            assert len(whole.view().as_sent().turn_starts()) == min(
                len(whole.view().turn_starts()), self.agent.budget.turns or 999
            )


def opening(events, start):
    """Where the backend's own part of a run begins."""
    later = (event for event in events if event.seq > start.seq)
    own = (e.seq - 1 for e in later if getattr(e, "role", "") == "assistant" or type(e) is ev.Custom)
    return next(own)


def folded_by_the_manual(log):
    """The current branch's messages, by the rules in docs/events.md and without the reducer."""
    events = msgspec.to_builtins(log)
    starts = {event["runId"]: event for event in events if event["type"] == "run.started"}

    def of(run):
        start = starts[run]
        inherited = [e for e in of(start["retryOf"]) if e["seq"] <= start["fromSeq"]] if "retryOf" in start else []
        return inherited + [event for event in events if event["runId"] == run]

    def branch(run):
        return branch(starts[run].get("parentRunId")) + of(run) if run else []

    messages, blocks = {}, {}
    for event in branch(list(starts)[-1]):
        if event["type"] == "message.started":
            messages[event["messageId"]] = []
        elif event["type"] == "block.started" and event["kind"] == "text":
            messages[event["messageId"]].append(blocks.setdefault(event["blockId"], []))
        elif event["type"] == "block.delta":
            blocks.get(event["blockId"], []).append(event["delta"])
        elif discarded := event.get("discarded"):
            for id in [event["messageId"]] if discarded is True else discarded:
                messages.pop(id, None)
    return [(id, "".join(map("".join, texts))) for id, texts in messages.items()]


TestConversation = Conversation.TestCase
TestConversation.settings = settings(max_examples=40, stateful_step_count=30)
