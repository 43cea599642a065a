import pytest

from runwire import Agent, Remote, Runwire
from runwire.backends.settings import ConfigError
from tests.conversations.helpers import BOOK, calling, model, model_agent, result, sent, statuses, texts
from tests.support.gateway import assert_problem
from tests.support.streams import chat_answer, fragment, sse


async def test_the_configuration_and_the_client_both_declare_tools(serve, upstream):
    upstream.answer(chat_answer("ok"))
    gateway = await serve(agent='client_tools = [{ name = "book", description = "Ours" }]')
    await gateway.run(tools=[{"name": "book", "description": "Theirs"}, {"name": "look"}])
    declared = [tool["function"] for tool in upstream.exchanges[0].body["tools"]]
    assert [(tool["name"], tool.get("description") or "") for tool in declared] == [("book", "Ours"), ("look", "")]


async def test_a_call_that_does_not_fit_or_is_denied_never_reaches_the_client(host, upstream):
    upstream.answer(calling(("a", "book", {"seat": "x"}), ("b", "shell", {})), chat_answer("Sorry."))
    client = await host(model_agent(upstream, tools={"sh*": "deny"}))
    assert (await client.run(tools=[BOOK], runId="r"))[-1]["finish"] == "tool_calls"
    assert statuses(await client.view()) == {"a": "failure", "b": "denied"}
    assert_problem(await client.post([result("a")]), 409, "call_not_waiting")
    assert "'c'" in assert_problem(await client.post([result("c")]), 400, "unknown_call")
    assert texts(await client.settled(await client.go_on("r"))) == ["hi", "Sorry."]
    assert "at $.seat, 'x' is not of type 'integer'" in sent(upstream)[2]
    assert "may not be used" in sent(upstream)[3]


async def test_arguments_can_be_read_while_they_stream(host, upstream):
    client = await host(model(upstream))
    async with client.live() as feed:
        exchange = await upstream.next()
        for piece, read in (('{"to": "Os', {"to": "Os"}), ('lo", "stops": [1, {"a', {"to": "Oslo", "stops": [1, {}]})):
            exchange.send(sse(fragment(0, "c", "book", piece)))
            await feed.until("tool.delta")
            (call,) = (await client.view())["toolCalls"]
            assert (call["status"], call["partialArguments"], call.get("arguments")) == ("started", read, None)
        exchange.cut()
        await feed.until(None)
    assert (await client.view())["toolCalls"][0].keys().isdisjoint({"partialArguments", "arguments"})


async def test_the_client_reports_progress_and_then_the_result(host, upstream):
    upstream.answer(calling(("c", "book", {})), chat_answer("ok"))
    client = await host(model(upstream))
    await client.run()
    assert (await client.http.post("/v1/threads/t/calls/c")).status_code == 204
    await client.http.post("/v1/threads/t/calls/c", json={"progress": 0.5})
    (call,) = (await client.view())["toolCalls"]
    assert (call["status"], call["progress"]) == ("running", 0.5)
    await client.run([result("c")])
    steps = [event["type"] for event in await client.events() if event["channel"] == "tools"]
    assert steps == ["tool.started", "tool.delta", "tool.ready", "tool.running", "tool.running", "tool.finished"]
    assert_problem(await client.http.post("/v1/threads/t/calls/c"), 409, "call_not_waiting")
    assert_problem(await client.http.post("/v1/threads/t/calls/x"), 400, "unknown_call")


def test_a_rule_that_cannot_be_enforced_is_refused():
    remote = Remote(dialect="ag-ui", url="http://127.0.0.1:9")
    with pytest.raises(ConfigError, match="runs its own tools"):
        Runwire(Agent(remote, tools={"delete_*": "ask"}), identify=None)
    with pytest.raises(ConfigError, match="tools"):
        Runwire(Agent(remote, tools={"book": "maybe"}), identify=None)
    assert Runwire(Agent(remote, tools={"book": "ask"}, client_tools=[BOOK]), identify=None).agents[0].anyone.rules
