"""A subagent that `delegate` runs asks a person, and goes on with the answer."""

import asyncio

import pytest
from pydantic_ai import Agent, ApprovalRequired, CallDeferred, RunContext, Tool
from pydantic_ai import messages as ai
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.ui import StateDeps

from runwire.backends.pydantic_ai import delegate
from tests.backends.test_function import answer_all, open_questions
from tests.backends.test_pydantic_ai import Book, Script, calls, keeper, statuses
from tests.support.gateway import said

YES = {"approved": True}


def burner(done, shelf=2, **options):
    """Every one of these uses the same ids for its calls."""
    first = ["Looking.", calls(("c1", "look", {"shelf": shelf}), ("c2", "burn", {"shelf": shelf}))]
    script = Script(first, [f"Shelf {shelf} is done."])
    return keeper(script, done, name="burner", **options), script


def boss(tool, times=1, **options):
    script = Script([calls(*((f"c{n}", "work", {}) for n in range(times)))], ["Done."], ["Bye."])
    return Agent(script.model, tools=[Tool(tool, name="work", takes_ctx=True, **options)]), script


def results(script):
    return [part.content for part in script.parts(ai.ToolReturnPart)]


@pytest.mark.parametrize("approved", [True, False])
@pytest.mark.parametrize("visibility", ["visible", "private"])
async def test_a_subagent_asks_in_its_namespace_and_goes_on_from_its_own_history(host, approved, visibility):
    child, inner = burner(done := [], system_prompt="Be careful.")

    async def work(ctx):
        try:
            return (await delegate(ctx, child, "Tidy up")).output
        except Exception:
            return "swallowed"

    agent, outer = boss(work, **({"ui_visibility": visibility} if visibility == "private" else {}))
    client = await host(agent)
    assert (await client.run())[-1]["status"] == "interrupted"
    before = await client.view()
    [asked], [subagent] = before["interrupts"], before["subagents"]
    assert (asked["namespace"], subagent["status"]) == (subagent["namespace"], "interrupted")
    view = await answer_all(client, {"approved": approved, "reason": "Rare."})
    assert [(s["namespace"], s["status"]) for s in view["subagents"]] == [(subagent["namespace"], "complete")]
    assert done == ["look", "burn 2"][: 1 + approved]
    assert [text for _, text in said(view) if text] == ["hi", "Looking.", "Shelf 2 is done.", "Done."]
    assert inner.told()[:3] == [("system-prompt", "Be careful."), ("user-prompt", "Tidy up"), ("text", "Looking.")]
    assert results(inner) == [{"books": 2}, "burnt" if approved else "Rare."]
    await client.run("Thanks")
    assert results(outer) == ["Shelf 2 is done."]


@pytest.mark.parametrize("style", ["calls", "gather", "task group"])
async def test_several_ask_at_once_and_their_sibling_finishes(host, style):
    done = []
    children = [burner(done, 1)[0], Agent(Script([lambda: asyncio.sleep(0.1), "Slow."]).model), burner(done, 3)[0]]

    async def work(ctx):
        async def one(n):
            return (await delegate(ctx, children[n], f"Task {n}")).output

        if style == "calls":
            return await one(int(ctx.tool_call_id[1]))
        if style == "gather":
            return await asyncio.gather(*map(one, range(3)))
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(one(n)) for n in range(3)]
        return [task.result() for task in tasks]

    agent, outer = boss(work, 3 if style == "calls" else 1)
    client = await host(agent)
    await client.run()
    view = await client.view()
    assert sorted(s["status"] for s in view["subagents"]) == ["complete", "interrupted", "interrupted"]
    shelves = {call["id"]: call["arguments"].get("shelf") for call in view["toolCalls"]}
    for asked in view["interrupts"]:
        await client.answer(asked["id"], {"approved": shelves[asked["toolCallId"]] == 3})
    await client.events()
    assert sorted(done) == ["burn 3", "look", "look"]
    outputs = ["Shelf 1 is done.", "Slow.", "Shelf 3 is done."]
    assert results(outer) == (outputs if style == "calls" else [outputs])
    assert [text for _, text in said(await client.view())].count("Slow.") == 1


async def test_earlier_subagents_of_the_tool_end_as_they_did_without_running_again(host):
    done, got = [], []
    found = calls(("c1", "look", {"shelf": 9}), ("c2", "final_result", {"title": "Emma"}))
    finder = keeper(Script([found]), done, output_type=Book, instructions="Find.")
    broken = Agent(Script([ModelHTTPError(429, "m")]).model)
    child, _ = burner(done)

    async def work(ctx):
        got.append((await delegate(ctx, finder, f"Attempt {len(got)}")).output)
        with pytest.raises(ModelHTTPError):
            await delegate(ctx, broken, "Try")
        return (await delegate(ctx, child, "Tidy up")).output

    client = await host(boss(work)[0])
    await client.run()
    view = await answer_all(client, YES)
    assert (got, done) == ([Book(title="Emma")] * 2, ["look", "look", "burn 2"])
    assert sorted(s["status"] for s in view["subagents"]) == ["complete", "complete", "failed"]


async def test_a_nested_subagent_asks_twice_and_keeps_its_state_and_hidden_results(host):
    def ask_librarian():
        raise CallDeferred

    def vault(ctx: RunContext):
        ctx.deps.state.title += "!"
        return "pin-1"

    inner = Script([calls(("a", "vault", {}), ("b", "ask_librarian", {}))], [calls(("b", "ask_librarian", {}))], ["Ok"])
    child = Agent(inner.model, tools=[ask_librarian, Tool(vault, ui_visibility="redacted")])

    async def lower(ctx):
        deps = StateDeps(Book())
        return (await delegate(ctx, child, "Ask", deps=deps)).output + deps.state.title

    middle, between = boss(lower)

    async def upper(ctx):
        return (await delegate(ctx, middle, "Pass it on")).output

    client = await host(boss(upper)[0])
    await client.run()
    assert len(open_questions(await answer_all(client, "Shelf 4"))[0]["namespace"]) == 2
    view = await answer_all(client, "Shelf 5")
    assert (results(inner), results(between)) == (["pin-1", "Shelf 4", "Shelf 5"], ["Ok!"])
    assert {status for _, status in statuses(view)} == {"success"}


async def test_a_subagents_answer_does_not_approve_the_tool_that_ran_it(host):
    child, _ = burner(done := [])

    async def work(ctx):
        await delegate(ctx, child, "Tidy up")
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        done.append("work")

    client = await host(boss(work)[0])
    await client.run()
    assert [asked["message"] for asked in open_questions(await answer_all(client, YES))] == ["Run work?"]
    await answer_all(client, YES)
    assert done == ["look", "burn 2", "work"]


async def test_an_agent_that_a_function_runs_as_a_subagent_has_subagents_that_ask(host):
    child, _ = burner(done := [])

    async def work(ctx):
        return (await delegate(ctx, child, "Tidy up")).output

    async def agent(run):
        return await run.subagent("boss", inner)

    inner, _ = boss(work)
    client = await host(agent)
    await client.run()
    assert (said(await answer_all(client, YES))[-1], done) == (("assistant", "Done."), ["look", "burn 2"])


async def test_a_new_message_passes_over_a_subagents_question(host):
    child, _ = burner(done := [])

    async def work(ctx):
        return (await delegate(ctx, child, "Tidy up")).output

    client = await host(boss(work)[0])
    await client.run()
    assert (await client.run("Never mind"))[-1]["status"] == "complete"
    await client.events()
    assert done == ["look"]
