"""Rules and objections before the tools of real graphs."""

import asyncio
import json
import random
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import InjectedToolArg, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, create_react_agent, tools_condition
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import interrupt

from runwire import Agent, Runwire
from runwire.backends.langgraph import LangGraph
from runwire.backends.settings import ConfigError
from runwire.model.request import Request
from tests.backends.langgraph_graphs import Stub, calling, chain
from tests.support.gateway import said

pytestmark = pytest.mark.filterwarnings("ignore:create_react_agent")

RULES = {"pay*": "ask", "shell": "deny"}
YES = {"approved": True}
KEY = "sk-" + "a1B2" * 10


class Shop:
    """Tools that note their runs, and a model that makes these calls and then says their results."""

    def __init__(self, *calls):
        self.ran = ran = []

        @tool(description="Async.")
        async def pay(to: str):
            ran.append(f"pay {to}")
            return f"paid {to}"

        @tool(description="Sync.")
        def shell(to: str):
            ran.append(f"shell {to}")

        @tool(description="Sync.")
        def pay_cash(to: str):
            ran.append(f"pay_cash {to}")
            return f"paid {to}"

        @tool(description="Slower than a question.")
        async def look(to: str):
            await asyncio.sleep(0.03)
            ran.append(f"look {to}")
            return f"saw {to}"

        def script(messages):
            if results := [message.text for message in messages if message.type == "tool"]:
                yield "|".join(sorted(results))
            else:
                for index, (name, to) in enumerate(calls):
                    yield from calling(name, index, to=to)

        self.tools = {each.name: each for each in (pay, shell, pay_cash, look)}
        self.model = Stub(script=script)

    def agent(self, **options):
        return create_agent(self.model, list(self.tools.values()), **options)

    def react(self, **options):
        return create_react_agent(self.model, list(self.tools.values()), **options)

    def tool_node(self, **options):
        return self._loop(ToolNode(list(self.tools.values()))).compile(**options)

    def by_hand(self, **options):
        async def tools(state):
            calls = state["messages"][-1].tool_calls
            results = [await self.tools[call["name"]].ainvoke(call["args"]) for call in calls]
            return {"messages": [ToolMessage(r, tool_call_id=c["id"]) for r, c in zip(results, calls, strict=True)]}

        return self._loop(tools).compile(**options)

    def nested(self, **options):
        return StateGraph(MessagesState).add_node("in", self.tool_node()).add_edge(START, "in").compile(**options)

    def _loop(self, tools):
        async def model(state):
            return {"messages": [await self.model.ainvoke(state["messages"])]}

        graph = chain(model).add_node("tools", tools).add_edge("tools", "model")
        return graph.add_conditional_edges("model", tools_condition)


@pytest.fixture(params=["agent", "react", "tool_node", "by_hand", "nested"])
def shop(request, host):
    async def start(*calls):
        made = Shop(*calls)
        return made.ran, await host(Agent(getattr(made, request.param)(checkpointer=InMemorySaver()), tools=RULES))

    return start


async def answer_all(client, answer, thread="t"):
    """`answer` is a function of the question. Gives the view once none is open."""
    for _ in range(12):
        view = await client.view(thread)
        if not (asked := [question for question in view["interrupts"] if question["status"] == "open"]):
            assert view["runs"][-1]["status"] == "complete", view["runs"][-1]
            return view
        for question in asked:
            assert (await client.answer(question["id"], answer(question), thread)).is_success
        await client.events(thread)
    raise AssertionError("it keeps asking")


def statuses(view):
    return [call["status"] for call in view["toolCalls"]]


async def test_each_call_meets_its_rule_and_runs_at_most_once(shop):
    ran, client = await shop(("look", "a"), ("shell", "b"), ("pay", "c"), ("pay_cash", "d"), ("pay", "e"))
    await client.run()
    assert ran == ["look a"]
    answers = {"c": YES, "d": YES | {"arguments": {"to": "D"}}, "e": {"approved": False, "reason": "Too much."}}
    view = await answer_all(client, lambda question: answers[question["data"]["arguments"]["to"]])
    assert sorted(ran) == ["look a", "pay c", "pay_cash D"]
    assert statuses(view) == ["success", "denied", "success", "success", "denied"]
    assert sorted(q["toolCallId"] for q in view["interrupts"]) == sorted(c["id"] for c in view["toolCalls"][2:])
    assert said(view)[-1][1] == "The tool shell may not be used.|Too much.|paid D|paid c|saw a"


async def test_a_retry_does_not_spend_an_approval_again(shop):
    ran, client = await shop(("pay", "a"))
    await client.run()
    view = await answer_all(client, lambda _: YES)
    await client.settled(await client.retry(view["runs"][-1]["id"]))
    assert ran == ["pay a"]


async def test_a_message_in_place_of_an_answer_runs_nothing_and_keeps_what_ran(shop):
    ran, client = await shop(("look", "a"), ("pay", "b"))
    await client.run()
    await client.run("never mind")
    assert (ran, statuses(await client.view())) == (["look a"], ["success", "cancelled"])


@pytest.mark.parametrize("build", ["agent", "tool_node"])
async def test_any_mix_of_calls_and_answers(host, build):
    for seed in range(3):
        dice = random.Random(seed)
        calls = [(dice.choice(["look", "shell", "pay", "pay_cash"]), dice.choice("ab")) for _ in range(5)]
        made = Shop(*calls)
        client = await host(Agent(getattr(made, build)(checkpointer=InMemorySaver()), tools=RULES))
        await client.run()
        view = await answer_all(client, lambda _, dice=dice: {"approved": dice.random() < 0.6})
        approved = {q["toolCallId"] for q in view["interrupts"] if q["answer"]["approved"]}
        allowed = [call for call in view["toolCalls"] if call["name"] == "look" or call["id"] in approved]
        assert sorted(made.ran) == sorted(f"{call['name']} {call['arguments']['to']}" for call in allowed)
        assert statuses(view) == ["success" if call in allowed else "denied" for call in view["toolCalls"]]


async def test_a_tool_does_not_run_on_a_secret_or_its_placeholder(shop):
    ran, client = await shop(("look", KEY), ("pay", KEY), ("look", "[masked:secret]"))
    await client.run()
    view = await client.view()
    assert (ran, statuses(view), view["interrupts"]) == ([], ["failure"] * 3, [])
    assert said(view)[-1][1].count("masking changed its arguments") == 3


@pytest.mark.parametrize("build", ["agent", "tool_node"])
async def test_an_exempt_tools_secret_reaches_it_and_its_result_is_masked(host, build):
    made = Shop(("look", KEY), ("pay", KEY))
    graph = getattr(made, build)(checkpointer=InMemorySaver())
    client = await host(Agent(graph, tools=RULES, unmasked={"pay": ["secret"], "look": ["secret"]}))
    await client.run()
    view = await answer_all(client, lambda asked: YES | {"arguments": asked["data"]["arguments"]})
    assert made.ran == [f"look {KEY}", f"pay {KEY}"]
    assert said(view)[-1][1] == "paid [masked:secret]|saw [masked:secret]"


async def test_an_objection_stops_a_call_and_an_edit(host, monkeypatch):
    monkeypatch.setattr(Request, "objection", lambda _, __, arguments: "No." if arguments == {"to": "x"} else None)
    made = Shop(("look", "x"), ("pay", "x"), ("pay", "a"))
    ran, client = made.ran, await host(Agent(made.agent(checkpointer=InMemorySaver()), tools=RULES))
    await client.run()
    view = await answer_all(client, lambda _: YES | {"arguments": {"to": "x"}})
    assert (ran, statuses(view), said(view)[-1][1]) == ([], ["failure"] * 3, "No.|No.|No.")
    assert len(view["interrupts"]) == 1


async def test_a_nodes_own_calls_are_asked_about_in_turn_across_a_restart(host, tmp_path):
    ran = []

    @tool(description="Pays.")
    def pay(to: str, key: Annotated[str, InjectedToolArg]):
        ran.append((to, key))
        return {"receipt": uuid.UUID(int=len(ran))}

    def node(_):
        receipts = [pay.invoke({"to": "a", "key": "HIDDEN"})["receipt"].int for _ in range(2)]
        return {"messages": [AIMessage(f"{receipts} {interrupt('Done?')}")]}

    path, graph = str(tmp_path / "graph.db"), chain(node).compile(checkpointer=InMemorySaver())
    client = await host(Agent(graph, tools=RULES))
    for answer in (None, YES, YES | {"arguments": {"to": "b", "key": "forged"}}, "yes"):
        async with AsyncSqliteSaver.from_conn_string(path) as graph.checkpointer:
            asked = answer and (await client.view())["interrupts"][-1]["id"]
            view = await client.settled(await (client.answer(asked, answer) if asked else client.post()))
    assert (ran, said(view)[-1][1]) == ([("a", "HIDDEN"), ("b", "HIDDEN")], "[1, 2] yes")
    assert "HIDDEN" not in json.dumps(await client.events())


async def test_an_approval_does_not_cover_other_arguments(host):
    made = Shop()

    async def node(_):
        await made.tools["pay"].ainvoke({"to": uuid.uuid4().hex})

    client = await host(Agent(chain(node).compile(checkpointer=InMemorySaver()), tools=RULES))
    await client.run()
    view = await client.settled(await client.answer((await client.view())["interrupts"][0]["id"], YES))
    assert (made.ran, [question["status"] for question in view["interrupts"]]) == ([], ["resolved", "open"])


async def test_tools_that_ask_or_run_agents_keep_their_own_answers(host):
    shops = {to: Shop(("pay", to)) for to in "ab"}

    @tool(description="Runs an agent that needs approval.")
    async def pay_through(to: str):
        done = await shops[to].agent().ainvoke({"messages": [("user", "go")]})
        return f"{done['messages'][-1].text} {interrupt(to)}"

    async def node(_):
        return {"messages": [AIMessage(", ".join([await pay_through.ainvoke(to) for to in "ab"]))]}

    client = await host(Agent(chain(node).compile(checkpointer=InMemorySaver()), tools=RULES))
    await client.run()
    view = await answer_all(client, lambda asked: YES if asked["kind"] == "approval" else asked["message"].upper())
    assert (said(view)[-1][1], len(view["interrupts"])) == ("paid a A, paid b B", 6)
    assert [each.ran for each in shops.values()] == [["pay a"], ["pay b"]]


async def test_parallel_agents_in_one_node_each_get_their_approval(host):
    outer, shops = Shop(("hire", "a"), ("hire", "b")), {"a": Shop(("pay", "a")), "b": Shop(("look", "b"), ("pay", "b"))}

    @tool(description="Runs an agent that needs approval.")
    async def hire(to: str):
        return (await shops[to].tool_node().ainvoke({"messages": [("user", "go")]}))["messages"][-1].text

    outer.tools = {"hire": hire}
    client = await host(Agent(outer.tool_node(checkpointer=InMemorySaver()), tools=RULES))
    await client.run()
    view = await answer_all(client, lambda _: YES)
    assert [sorted(each.ran) for each in shops.values()] == [["pay a"], ["look b", "pay b"]]
    assert (said(view)[-1][1], statuses(view)) == ("paid a|paid b|saw b", ["success"] * 5)


@pytest.mark.parametrize("way", ["invoke", "run", "own config", "bare thread"])
async def test_a_nodes_own_call_to_a_denied_tool_fails_the_run(host, way):
    made = Shop()
    shell = made.tools["shell"]

    def node(_, config):
        with ThreadPoolExecutor() as pool:
            {
                "invoke": lambda: shell.invoke({"to": "a"}),
                "run": lambda: shell.run("a"),
                "own config": lambda: shell.invoke("a", {"callbacks": [], "configurable": {"thread_id": "x"}}),
                "bare thread": lambda: pool.submit(shell.invoke, "a", config).result(),
            }[way]()

    client = await host(Agent(chain(node).compile(), tools={"shell": "deny"}))
    assert ((await client.run())[-1]["error"]["message"], made.ran) == ("The tool shell may not be used.", [])
    shell.invoke("outside")
    assert made.ran == ["shell outside"]


async def test_where_the_graph_cannot_pause_a_call_is_denied(host):
    made = Shop(("pay", "a"))

    async def node(state):
        return await made.agent(checkpointer=InMemorySaver()).ainvoke(state, {"configurable": {"thread_id": "own"}})

    client = await host(Agent(chain(node).compile(checkpointer=InMemorySaver()), tools=RULES))
    await client.run()
    view = await client.view()
    assert (made.ran, view["interrupts"]) == ([], [])
    assert "cannot pause" in said(view)[-1][1]


async def test_rules_follow_a_graph_that_a_function_relays(host):
    made = Shop(("pay", "a"), ("shell", "b"))
    graph = made.agent(checkpointer=InMemorySaver())

    async def agent(run):
        await run.relay(graph)

    client = await host(Agent(agent, tools=RULES))
    await client.run()
    assert made.ran == []
    assert (statuses(await answer_all(client, lambda _: YES)), made.ran) == (["success", "denied"], ["pay a"])


def test_rules_that_cannot_be_enforced_are_refused():
    with pytest.raises(ConfigError, match="checkpointer"):
        Runwire(Agent(Shop().agent(), roles={"guest": {"tools": RULES}}), identify=None)
    LangGraph(Shop().agent()).check_rules({"shell": "deny"})
    outer = StateGraph(MessagesState).add_node("in", Shop().agent(checkpointer=False)).add_edge(START, "in")
    with pytest.raises(ConfigError, match="checkpointer=False"):
        LangGraph(outer.compile(checkpointer=InMemorySaver())).check_rules(RULES)
    far = RemoteGraph("far", url="http://127.0.0.1:1", api_key=None)  # never called
    outer = StateGraph(MessagesState).add_node("far", far).add_edge(START, "far")
    with pytest.raises(ConfigError, match="on a server"):
        LangGraph(outer.compile()).check_rules({"shell": "deny"})
