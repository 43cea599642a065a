"""Joining a run at any moment leaves the stock client with what following it from the start does."""

import random

import pytest

from runwire.model import events as ev
from runwire.model import grammar
from runwire.model.errors import RunFailure
from runwire.model.outbox import Outbox
from runwire.model.tree import Tree
from runwire.model.writer import Writer
from runwire.protocols.ag_ui.encoder import Encoder
from runwire.protocols.ag_ui.output import STOCK, Client
from tests.support.ag_ui import held
from tests.support.logs import agent_tree

SEEDS = 3


def random_run(rng):
    """Up to four agents write anything, all at once."""
    outbox, events = Outbox("t", "r"), []
    root = Writer.for_run(outbox)
    root.emit(ev.RunStarted("default"))
    agents, calls, said = [root], [], []
    for n in range(45):
        agent = rng.choice(agents)
        waiting = [call for call, owner in calls if owner is agent and call.pending]
        match rng.choice("ttttrrlcccaappdsnnxSSmuUiewqk"):
            case "t":
                agent.text(f"text {n} ")
            case "r":
                agent.reasoning(f"thought {n} ")
            case "l":
                agent.block("status").write(f"line {n} " * rng.choice([1, 100]))
            case "c":
                calls.append((agent.call("tool", f"c{n}", executor=rng.choice(["agent", "client"])), agent))
                calls[-1][0].write('{"n":')
            case "a" | "p" | "d" | "q" as step if waiting:
                (call := rng.choice(waiting)).write(f"{n}}}")
                call.ready()
                if step == "p":
                    call.running({"at": n})
                elif step == "q":
                    agent.ask("approval", call=call)
                elif step == "d":
                    agent.answer(call, n, rng.choice(["success", "failure"]))
            case "s":
                agent.set_state(agent.state | {rng.choice("ab"): [n]})
            case "n" if len(agents) < 4:
                agents.append(agent.subagent("helper", rng.choice("12")))
            case "x" if agent is not root:
                rng.choice([agent.complete, agent.cancel, lambda agent=agent: agent.fail(RunFailure("x", "X"))])()
            case "S":
                (agent.start_step if rng.random() < 0.6 else agent.end_step)(rng.choice("ab"))
            case "m":
                said += [agent.message_id] if agent.message_id and not waiting else []
                agent.end_message()
            case "u" | "U":
                agent.custom("note", rng.choice([n, None, {"n": n}]), rng.choice([None, "a", "b"]))
            case "i":
                agent.ui({"version": "v0.9", "updateDataModel": {"surfaceId": "s", "path": f"/k{n}", "value": n}})
            case "e":
                agent.block("source", url=f"https://example.com/{n}").close()
            case "w" if said:
                root.withdraw([said.pop()], "again")
        agents = [agent for agent in agents if not agent.scope.ended]
        events += outbox.take()
    rng.choice([root.complete, root.complete, root.cancel, lambda: root.fail(RunFailure("x", "X"))])()
    events += outbox.take()
    for seq, event in enumerate(events, 1):
        event.seq = seq
    grammar.check(events)
    return events


def response(events, joined_at, client, rng):
    """The last run from that seq on, in commits of any size."""
    run_id = events[-1].run_id
    encoder = Encoder("t", run_id, client)
    body = encoder.start() + encoder.restore(Tree(events[:joined_at]).branch(run_id))
    while batch := events[joined_at : (joined_at := joined_at + rng.choice([1, 1, 1, 2, 7]))]:
        if encoder.preview(batch):
            encoder.rewrite(Tree(events[:joined_at]).branch(run_id))
        body += encoder.encode(batch)
    return body + encoder.encode([])


async def check(events, first, client, rng, upstream, page):
    async def joined(at):
        upstream.answer(response(events, at, client, rng))
        return held(await page.run(messages=[], state={}))

    followed = await joined(first)
    for at in range(first + 1, len(events) + 1):
        assert await joined(at) == followed, f"joined at {at}"


@pytest.mark.parametrize(
    "client", [STOCK, Client(reads_tags=True), Client(is_eager=True)], ids=["stock", "tags", "eager"]
)
async def test_joining_at_any_seq(upstream, open_page, client):
    page, rng = await open_page(upstream.url), random.Random(0)
    for seed in range(SEEDS):
        await check(random_run(random.Random(f"{seed} {client}")), 1, client, rng, upstream, page)
    log = agent_tree()
    ends = [event.seq for event in log if type(event) is ev.RunFinished]
    await check(log[: ends[0]], 1, client, rng, upstream, page)
    await check(log[: ends[1]], ends[0] + 2, client, rng, upstream, page)
