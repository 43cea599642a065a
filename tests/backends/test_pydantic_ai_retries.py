"""A pydantic-ai agent under rules, edits, retries and continues."""

import asyncio

import pytest
from pydantic_ai import Agent, Tool
from pydantic_ai import messages as ai
from pydantic_ai.ui import StateDeps

import runwire
from runwire.backends.pydantic_ai import PydanticAI
from runwire.model.parts import CUT_SHORT
from tests.backends.test_function import answer_all
from tests.backends.test_pydantic_ai import Book, Script, calls, keeper, statuses
from tests.backends.test_pydantic_ai_subagents import YES, results
from tests.support.gateway import said


async def test_edited_arguments_are_run_and_remembered(host):
    script = Script([calls(("c1", "burn", {"shelf": 2}))], ["Done."])
    client = await host(keeper(script, done := []))
    await client.run()
    await answer_all(client, YES | {"arguments": {"shelf": 5}})
    assert (done, script.told()[1]) == (["burn 5"], ("tool-call", {"shelf": 5}))


@pytest.mark.parametrize(("rule", "status"), [("ask", "success"), ("deny", "denied")])
async def test_its_tools_obey_the_rules_of_a_function_that_relays_it(host, rule, status):
    inner = keeper(Script([calls(("c1", "look", {"shelf": 2}))], ["Done."]), done := [])

    async def agent(run):
        await run.relay(inner)

    client = await host(runwire.Agent(agent, tools={"look": rule}))
    await client.run()
    assert done == []
    assert (statuses(await answer_all(client, YES)), done) == ([("look", status)], ["look"] * (rule == "ask"))


@pytest.mark.parametrize("visibility", [None, "redacted", "private"])
async def test_continue_after_a_failure_keeps_the_results(host, visibility):
    def vault():
        done.append("vault")
        return "pin-1"

    script, done = Script([calls(("c1", "vault", {}))], ["Half", RuntimeError()], ["Whole."]), []
    client = await host(Agent(script.model, tools=[Tool(vault, **{"ui_visibility": visibility} if visibility else {})]))
    await client.run(runId="r")
    view = await client.settled(await client.go_on("r"))
    assert [text for _, text in said(view) if text] == ["hi", "Whole."]
    assert (done, results(script), script.parts(ai.TextPart)) == (["vault"], ["pin-1"], [])


async def test_continue_after_a_stop_runs_no_tool_again(host):
    script = Script([calls(("c1", "look", {"shelf": 1}), ("c2", "wait", {}))], ["Done."])
    agent, began = keeper(script, done := []), asyncio.Event()

    @agent.tool_plain
    async def wait():
        done.append("wait")
        began.set()
        await asyncio.Event().wait()

    client = await host(agent)
    async with client.live(runId="r") as feed:
        await feed.until("tool.finished")
        await began.wait()
    await client.cancel("r")
    view = await client.settled(await client.go_on("r"))
    assert (sorted(done), statuses(view)) == (["look", "wait"], [("look", "success"), ("wait", "failure")])
    assert results(script) == [{"books": 1}, CUT_SHORT]


@pytest.mark.parametrize("hidden", [False, True])
async def test_a_retry_of_an_approvals_run_does_not_run_the_tool_again(host, hidden):
    def burn():
        done.append("burn")
        return "burnt"

    script, done = Script([calls(("c1", "burn", {}))], ["One."], ["Two."]), []
    tool = Tool(burn, requires_approval=True, **{"ui_visibility": "private"} if hidden else {})
    client = await host(Agent(script.model, tools=[tool]))
    await client.run()
    view = await client.settled(await client.retry((await answer_all(client, YES))["runs"][-1]["id"]))
    assert (done, said(view)[-1][1]) == (["burn"], "Two.")
    assert hidden or results(script) == ["burnt"]


@pytest.mark.parametrize("has_state", [False, True])
async def test_shared_state_is_in_the_instructions_unless_the_deps_take_it(host, has_state):
    script = Script(["Done."])
    client = await host(PydanticAI(Agent(script.model), deps=lambda _: StateDeps(Book()) if has_state else None))
    await client.run(state={"title": "Emma"})
    assert ("Emma" in (script.info.instructions or "")) != has_state


async def test_hidden_results_do_not_pile_up_in_the_memo(host):
    class Watched(PydanticAI):
        async def generate(self, request, writer):
            await super().generate(request, writer)
            memos.append(writer.memo)

    script, memos = Script(*[[calls(("c1", "vault", {}))], ["Done."]] * 3), []
    client = await host(
        Watched(Agent(script.model, tools=[Tool(lambda: "pin", name="vault", ui_visibility="private")]))
    )
    for _ in range(3):
        await client.run()
    assert (memos, results(script)) == ([{}] * 3, ["pin"] * 3)
