"""What becomes of the runs that were active when the server stopped: they are taken up again, or ended."""

import logging
from collections import defaultdict, deque
from functools import partial

from runwire.model import events as ev
from runwire.model.errors import RunFailure
from runwire.model.events import Event
from runwire.model.grammar import Grammar
from runwire.model.ids import Ids
from runwire.model.logged import about
from runwire.model.masking import Masking
from runwire.model.reducer import Reducer
from runwire.model.tree import Tree
from runwire.model.view import View
from runwire.model.writer import Writer
from runwire.policy.masker import Masker
from runwire.runtime.agent import Agent
from runwire.runtime.committer import Committer
from runwire.runtime.launch import Work, id_test
from runwire.runtime.live_outbox import LiveOutbox
from runwire.runtime.recorded import brief, request_of
from runwire.runtime.run import ActiveRun
from runwire.runtime.thread import Thread
from runwire.store.log import Log

logger = logging.getLogger("runwire")

_CRASHED = ev.Error("server_crashed", "The server stopped without warning while this run was active.", True)
_IDS = ("block_id", "tool_call_id", "message_id", "interrupt_id", "channel", "namespace")


async def read_back(log: Log, thread: Thread) -> tuple[Tree, Grammar]:
    """The whole thread. Deltas that follow each other may come as one, which makes a long one many times as quick."""
    tree, grammar = Tree(), Grammar()
    while events := await log.read(thread.id, tree.seq, joined_until=thread.seq):
        tree.extend(events)
        for event in events:
            if _is_delta(event):
                grammar.seq = event.seq - 1
            grammar.accept(event)
    return tree, grammar


def take_up(
    committer: Committer, thread: Thread, tree: Tree, grammar: Grammar, agents: dict[str, Agent]
) -> tuple[ActiveRun, Work] | None:
    """The thread's active run, if its backend can resume it. Otherwise its ending is written."""
    run_id = grammar.active or ""
    started, branch = tree.starts[run_id], tree.branch(run_id)
    agent, whole = agents.get(started.agent or ""), Reducer(branch)
    adapter = agent and agent.adapter_named(tree.run(run_id).backend)
    given = agent and not agent.policy.screens_output and (started.private or {}).get("input_events")
    if not (agent and adapter and given and hasattr(adapter, "resume") and "checkpoint" in whole.memos[""]):
        outbox = LiveOutbox(committer, thread, run_id)
        for event in grammar.ending(_CRASHED):
            outbox.put(event)
        said = "Run %s of thread %s was active when its server stopped, and has failed."
        logger.warning(said, run_id, thread.id, extra=about(thread.id, run_id))
        return None
    asked = Reducer(event for event in branch if event.seq < started.seq + given)
    asked.memos = whole.memos
    request = request_of(started, asked)
    # An attempt that was given up is not sent again, so a replay begins after the last of those.
    retries = (event for event in tree.own_events(run_id) if type(event) is ev.RunRetrying)
    retried = (event.seq for event in retries if "relayed" not in (event.private or {}))
    begins = max(retried, default=started.seq + given - 1)
    logged = [event for event in branch if event.seq > begins and event.run_id == run_id]
    replaying = ReplayOutbox(committer, thread, run_id, tree.ids.without(logged), whole, logged, grammar)
    replaying.masking = request.masking = masker = Masker(agent.policy.output_masks, thread.id, whole.view().tool_calls)
    masker.is_id = id_test(replaying, tree)
    writer = Writer.for_run(replaying, Reducer(e for e in branch if e.seq <= begins).view(), agent.catalogs)
    spent = [e.usage for e in tree.own_events(run_id) if type(e) is ev.RunRetrying and e.usage]
    writer.ledger.usages += spent[-1:]  # by the backends that it has left
    brief(request, writer, asked, started)
    run = ActiveRun(replaying, writer, adapter, request, agent.unread_timeout)
    return run, partial(adapter.resume, request, _Past(run, replaying, whole, tree, agent))


class ReplayOutbox(LiveOutbox):
    """Drops what the log already has. The same stream makes the same events with the same ids, so they are compared."""

    def __init__(
        self,
        committer: Committer,
        thread: Thread,
        run_id: str,
        taken: Ids,
        history: Reducer,
        logged: list[Event],
        grammar: Grammar,
    ) -> None:
        super().__init__(committer, thread, run_id, taken, history)
        self.grammar = grammar
        self._expected = deque(event for event in logged if not _is_delta(event) and not _is_filler(event))
        pieces = defaultdict(list)
        for event in logged:
            if isinstance(event, ev.BlockDelta | ev.ToolDelta):
                pieces[_owner(event)].append(event.delta)
        self._texts = {owner: "".join(texts) for owner, texts in pieces.items()}
        self._matched: defaultdict[str, int] = defaultdict(int)  # characters of each text
        self._closed = {_owner(e) for e in logged if isinstance(e, ev.BlockFinished | ev.ToolReady | ev.ToolFinished)}
        self._given_up = False
        self._repeated = 0  # waiting events that the log has, and that only the masks need to see
        self._checked: list[Event] = []  # taken early, in order to be compared

    def put(self, event: Event) -> None:
        if self._given_up:  # the writer's idea of what is open is behind the log's
            if isinstance(event, ev.RunFinished):
                for closer in self.grammar.closers("failed" if event.error else "cancelled"):
                    super().put(closer)
                super().put(event)
        elif not self._expected:
            super().put(event)
        elif not _is_filler(event):
            if _identity(event, self.masking) != _identity(self._expected[0], self.masking):
                raise _diverged()
            self._expected.popleft()
            super().put(event)
            self._repeated += 1

    def take(self) -> list[Event]:
        checked, self._checked = self._checked, []
        for event in super().take():
            if isinstance(event, ev.BlockDelta | ev.ToolDelta):
                checked += [event] if self._is_new(event) else []
            elif self._repeated:
                self._repeated -= 1
            else:
                checked.append(event)
        return checked

    def check_caught_up(self) -> None:
        """A stream that has ended may leave only closing events to be matched, as when it was stopped just then."""
        self._checked = self.take()
        shorter = any(self._matched[owner] < len(text) for owner, text in self._texts.items())
        if shorter or any(isinstance(event, ev.BlockStarted) for event in self._expected):
            raise _diverged()

    def give_up_catching_up(self) -> None:
        self._given_up = bool(self._expected)

    def forget(self) -> None:
        self._expected.clear()
        self._texts.clear()

    def _is_new(self, event: ev.BlockDelta | ev.ToolDelta) -> bool:
        owner = _owner(event)
        if (text := self._texts.get(owner)) and (at := self._matched[owner]) < len(text):
            old, event.delta = event.delta[: len(text) - at], event.delta[len(text) - at :]
            self._matched[owner] += len(old)
            if not text.startswith(old, at):
                self._closed.add(owner)
                if run := self.run:
                    run.stop(_diverged())
        return bool(event.delta) and owner not in self._closed and not self._given_up


class _Past:
    def __init__(self, run: ActiveRun, outbox: ReplayOutbox, history: Reducer, tree: Tree, agent: Agent) -> None:
        self._run = run
        self._outbox = outbox
        self._history = history
        self._tree = tree
        self._agent = agent

    @property
    def view(self) -> View:
        return self._history.view().as_sent()

    def replay(self) -> Writer:
        return self._run.writer

    def carry_on(self, *, discard: bool = True) -> Writer:
        run, outbox = self._run, self._outbox
        closers = outbox.grammar.closers("failed" if discard else "complete", discard=discard, keep_waiting=True)
        discarded = tuple(event.message_id for event in closers if isinstance(event, ev.MessageFinished) and discard)
        attempt = 2 + sum(type(event) is ev.RunRetrying for event in self._tree.own_events(run.id))
        outbox.forget()
        outbox.taken.loaded |= self._tree.ids.loaded
        closers.append(ev.RunRetrying(attempt, reason="server_restarted", discarded=discarded))
        for event in closers:
            outbox.put(event)
        writer = Writer.for_run(outbox, Reducer([*self._tree.branch(run.id), *closers]).view(), self._agent.catalogs)
        writer.ledger.memos, writer.request = run.writer.ledger.memos, run.request
        writer.ledger.usages = run.writer.ledger.usages
        writer.ledger.questions = [e for e in self._tree.own_events(run.id) if isinstance(e, ev.InterruptRaised)]
        run.writer = writer
        return writer


def _diverged() -> RunFailure:
    return RunFailure("resume_failed", "After a restart, the backend's stream did not match what was already logged.")


def _is_delta(event: Event) -> bool:
    return isinstance(event, ev.BlockDelta | ev.ToolDelta)


def _is_filler(event: Event) -> bool:
    """What a replay does not repeat in its old place: a checkpoint's carrier, or what is not the backend's."""
    if isinstance(event, ev.StatePatched):
        return not event.patch
    return isinstance(event, ev.FeedbackGiven | ev.ThreadUpdated) or (isinstance(event, ev.Custom) and event.transient)


def _owner(event: Event) -> str:
    id: str = getattr(event, "block_id", None) or getattr(event, "tool_call_id", "")
    return id


def _identity(event: Event, masking: Masking) -> tuple[object, ...]:
    return type(event), masking.text(getattr(event, "name", None) or ""), *(getattr(event, id, None) for id in _IDS)
