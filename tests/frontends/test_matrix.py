"""Each stock client against each kind of backend, through one conversation. It asserts on the client's own state."""

import json

import pytest

from tests.frontends.backends import KINDS, Mind, backend
from tests.frontends.tabs import FRONTENDS, Tab

# The cells that a protocol cannot express, with the reason.
CANNOT = {
    ("openai", "a_reload_in_mid_answer"): "It cannot resume, so closing the connection cancels the run.",
    ("openai", "stop_after_a_reload"): "The reload has already cancelled the run.",
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("frontend", FRONTENDS)
async def test_a_conversation(frontend, kind, host, upstream, cleanup):
    mind = Mind()
    server = await host(await backend(kind, mind, upstream, cleanup))
    async with Tab(frontend, server.url) as tab:
        talk = Talk(tab, mind, server)
        for step in STEPS:
            if (frontend, step.__name__) not in CANNOT:
                await step(talk)
    await server.events()
    assert tab.state["warnings"] == []


class Talk:
    def __init__(self, tab, mind, server):
        self.tab, self.mind, self.server = tab, mind, server
        self.texts = []

    async def turn(self, said, answer, **wanted):
        await self.tab.do("send", said)
        return await self.ends_with(said, answer, **wanted)

    async def ends_with(self, *texts, **wanted):
        self.texts += texts
        return await self.tab.shows(*self.texts, **wanted)

    async def halfway(self):
        self.mind.gate.clear()
        await self.tab.do("send", "slow")
        await self.tab.shows(*self.texts, "slow", "Half ", busy=True)

    def ran_once(self, name, result):
        """Wherever the tool lives. A frontend that is not shown the backend's calls lists none."""
        state = self.tab.state
        assert [call for call in self.mind.ran + state["ran"] if call[0] == name] == [[name, {"shelf": 1}]]
        calls = [call for call in state["calls"] or () if call["name"] == name]
        parsed = [json.loads(c["arguments"]) if isinstance(c["arguments"], str) else c["arguments"] for c in calls]
        assert state["calls"] is None or (parsed, calls[0]["result"]) == ([{"shelf": 1}], result)

    async def last_run(self):
        await self.server.events()
        return (await self.server.view())["runs"][-1]["status"]


async def three_turns(talk):
    for said, answer in (("a", "saw a"), ("b", "saw a|b"), ("c", "saw a|b|c")):
        await talk.turn(said, answer)


async def a_tool(talk):
    await talk.turn("look", "got seven")
    talk.ran_once("look", "seven")


async def an_approval(talk):
    await talk.tab.do("send", "pay")
    await talk.tab.until(questions=1, busy=False)
    await talk.tab.do("reload")
    state = await talk.tab.until(questions=1, busy=False)
    assert "pay" not in str(talk.mind.ran + state["ran"])
    await talk.tab.do("approve")
    await talk.ends_with("pay", "got paid", questions=0)
    talk.ran_once("pay", "paid")


async def a_reload_in_mid_answer(talk):
    await talk.halfway()
    await talk.tab.do("reload")
    await talk.tab.until(lambda state: state["messages"][-1:] == [["assistant", "Half "]], busy=True)
    talk.mind.gate.set()
    await talk.ends_with("slow", "Half whole.")
    talk.ran_once("pay", "paid")


async def stop(talk):
    await talk.halfway()
    await talk.tab.do("stop")
    await talk.ends_with("slow", "Half ")
    assert await talk.last_run() == "cancelled"


async def stop_after_a_reload(talk):
    await talk.halfway()
    await talk.tab.do("reload")
    await talk.tab.until(lambda state: state["messages"][-1:] == [["assistant", "Half "]], busy=True)
    await talk.tab.do("stop")
    await talk.ends_with("slow", "Half ")
    assert await talk.last_run() == "cancelled"


async def regenerate(talk):
    await talk.turn("again", "answer 1")
    await talk.tab.do("regenerate")
    talk.texts.pop()
    await talk.ends_with("answer 2")


async def an_upstream_failure(talk):
    await talk.tab.do("send", "fail")
    state = await talk.tab.until(lambda state: state["error"], busy=False)
    assert "hunter2" not in json.dumps(state)
    assert await talk.last_run() == "failed"
    talk.texts += ["fail", "Half "]
    await talk.turn("z", f"saw {'|'.join(talk.texts[::2])}|z")
    await talk.tab.do("reload")
    await talk.ends_with()


STEPS = (
    three_turns,
    a_tool,
    an_approval,
    a_reload_in_mid_answer,
    stop,
    stop_after_a_reload,
    regenerate,
    an_upstream_failure,
)
