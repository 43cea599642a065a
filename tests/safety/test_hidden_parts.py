"""A client neither learns nor sets what is hidden, whatever it declares, answers or ran before."""

import json

import pytest
from hypothesis import given
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from runwire import Agent
from runwire.policy import hidden_state
from tests.safety.access import served
from tests.safety.test_visibility import AUDITOR, MARK, POINTERS, VALUES, Secretive, guarded
from tests.support.ag_ui import user
from tests.support.gateway import assert_problem

SEEDED = {"risk": {"trusted": True}, "n": 1}


class Keeper:
    """Notes the state that it is given, and sets `SEEDED` when told to."""

    async def generate(self, request, writer):
        self.state = json.loads(json.dumps(request.history.state))
        if request.text == "seed":
            writer.set_state(SEEDED)
        writer.text("ok")


async def test_declaring_a_hidden_subgraphs_tool_shows_nothing(tmp_path):
    @tool
    def score(why: str) -> str:
        """Scores."""
        return MARK

    def model(state):
        return {"messages": [AIMessage("", tool_calls=[{"name": "score", "args": {"why": MARK}, "id": "c"}])]}

    inner = StateGraph(MessagesState).add_sequence([model, ("tools", ToolNode([score]))]).add_edge(START, "model")

    async def fraud(state):
        await inner.compile(name="fraud").ainvoke({"messages": [("user", "check")]})
        return {"messages": [AIMessage("done")]}

    graph = StateGraph(MessagesState).add_node(fraud).add_edge(START, "fraud").compile(checkpointer=InMemorySaver())
    async with served(guarded(graph, ["subagent:fraud*"]), tmp_path) as server:
        events = await server.run(tools=[{"name": "score"}])
        assert MARK in (await server.http.get("/v1/threads/t", headers=AUDITOR)).text
        assert MARK not in json.dumps([events, await server.view()])


@pytest.mark.parametrize("is_configured", [False, True])
async def test_a_hidden_subagents_result_is_shown_only_if_the_client_sent_it(tmp_path, is_configured):
    class RunsItself:
        async def generate(self, request, writer):
            spy = writer.subagent("spy")
            call = spy.call("look")
            call.write('{"shelf": 1}')
            call.running(MARK)
            spy.answer(call, MARK)
            spy.complete()

    tools = [{"name": "look"}]
    agent = Agent(RunsItself(), hide=["subagent:spy"], client_tools=tools if is_configured else [])
    async with served(agent, tmp_path) as server:
        text = json.dumps([await server.run(tools=tools), await server.view()])
    assert ("shelf" in text, MARK in text) == (is_configured, False)


async def test_hidden_arguments_can_be_neither_edited_nor_guessed(tmp_path):
    async with served(guarded(Secretive()), tmp_path) as server:
        await server.run("ask")
        for question in (await server.view())["interrupts"]:
            for _ in ("open", "settled"):
                edits = [{key: card} for key in ("arguments", "editedArgs") for card in ({"card": MARK}, {"a": 1}, [])]
                answers = [await server.answer(question["id"], {"approved": True} | edit) for edit in edits]
                assert len({assert_problem(answer, 400, "invalid_answer") for answer in answers}) == 1
                assert (await server.answer(question["id"], {"approved": True, "arguments": {}})).is_success


async def test_state_that_was_set_through_another_agent_is_dropped(tmp_path):
    bank = Keeper()

    async def given_to_bank(starting):
        accepted = (await starting).raise_for_status().json()
        await server.events(accepted["threadId"], after=accepted["after"])
        return bank.state

    agents = {"default": Keeper(), "bank": guarded(bank, ["state:/risk"]), "safe": guarded(Keeper(), ["state:/risk/*"])}
    async with served(agents, tmp_path) as server:
        await server.run(state=SEEDED, runId="set", messageId="m")
        assert await given_to_bank(server.post("seed", agent="bank", runId="own")) == {"n": 1}
        for _ in range(20):  # past a snapshot
            await server.run()
        assert await given_to_bank(server.post(agent="bank")) == SEEDED
        assert await given_to_bank(server.post(agent="bank", parentRunId="set", state=SEEDED)) == {"n": 1}
        again = {"threadId": "t", "runId": "again", "messages": [user("hi", "m")]}
        (await server.http.post("/agents/bank/ag-ui", json=again)).raise_for_status()
        assert (bank.state, (await server.view())["runs"][-1]["retryOf"]) == ({"n": 1}, "set")
        assert await given_to_bank(server.retry("again")) == {"n": 1}
        last = (await server.view(run="own"))["messages"][-1]["id"]
        assert await given_to_bank(server.retry("own", fromMessageId=last, input="more")) == SEEDED
        await server.run("seed", "u", agent="safe")
        assert await given_to_bank(server.post(thread="u", agent="bank")) == SEEDED


@given(VALUES, POINTERS, POINTERS)
def test_clearing_takes_only_what_is_newly_hidden(value, texts, earlier):
    state, (pointers, kept) = {"a": value}, (set(map(hidden_state.pointer_of, each)) for each in (texts, earlier))
    assert hidden_state.cleared(state, pointers, ()) == hidden_state.shown(state, pointers)
    assert hidden_state.cleared(state, pointers, pointers | kept) == state


def test_a_new_element_inherits_nothing_from_a_removed_one():
    actual = [{"id": 1, "ok": "a"}, {"id": 2, "ok": "b"}, {"item": "pen", "ok": "c"}]
    sent = [{"id": 2}, {"id": 9}, {"id": {"item": "pen"}}, {"item": "ink"}, {"item": "yacht"}]
    restored = hidden_state.restored(sent, actual, {("*", "ok")})
    assert [element.get("ok") for element in restored] == ["b", None, None, "c", None]


async def test_an_agent_that_is_gone_hides_what_it_hid_and_no_more(tmp_path):
    keeper = Keeper()

    async def seeds(run):
        await run.set_state({"risk": 1, "cost": 2, "n": 3})

    old = {"plain": seeds, "bank": Agent(seeds, hide=["state:/risk"], roles={"guest": {"hide": ["state:/cost"]}})}
    async with served(old, tmp_path) as server:
        for name in old:
            assert "hidden" not in json.dumps(await server.run(thread=name, agent=name))
    async with served(keeper, tmp_path) as server:
        assert [(await server.view(name))["state"] for name in old] == [{"risk": 1, "cost": 2, "n": 3}, {"n": 3}]
        await server.run(thread="plain", state={"risk": 0})
        assert keeper.state == {"risk": 0}
        await server.run(thread="bank", state={"risk": 0, "n": 4})
        assert keeper.state == {"risk": 1, "cost": 2, "n": 4}
