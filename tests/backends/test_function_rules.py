"""The agent's tool rules, edited arguments, refused calls and questions that expire, for a function."""

import asyncio

import pytest

from runwire import Agent, Remote, ToolError
from tests.backends.test_function import answer_all, calling, open_questions
from tests.support.gateway import said
from tests.support.streams import chat_answer

YES = {"approved": True}


def looping(upstream, *functions, tools=()):
    async def agent(run):
        while (await run.relay(Remote(dialect="openai-chat", url=upstream.url), tools=tools)).calls:
            await run.execute(*functions)

    return agent


def statuses(view):
    return [call["status"] for call in view["toolCalls"]]


async def test_execute_obeys_the_rules_and_runs_edited_arguments(host, upstream):
    done = []

    def tool(name):
        def function(port):
            done.append((name, port))

        function.__name__ = name
        return function

    upstream.answer(calling("tide", "sail", "sink"), chat_answer("Done."))
    agent = looping(upstream, *map(tool, ["tide", "sail", "sink"]))
    client = await host(Agent(agent, tools={"s*": "ask", "sink": "deny"}))
    await client.run()
    assert [asked["toolCallId"] for asked in (await client.view())["interrupts"]] == ["call_sail"]
    view = await answer_all(client, YES | {"arguments": {"port": "south"}})
    assert (done, statuses(view)) == ([("tide", "north"), ("sail", "south")], ["success", "success", "denied"])


@pytest.mark.parametrize(
    ("rule", "answer", "text", "status"),
    [
        ("ask", YES, "paid 1", "success"),
        ("ask", YES | {"arguments": {"sum": 9}}, "paid 9", "success"),
        ("ask", {"approved": False, "reason": "Too dear."}, "Too dear.", "denied"),
        ("deny", None, "The tool pay may not be used.", "denied"),
    ],
)
async def test_call_obeys_the_rules_and_runs_what_was_approved(host, rule, answer, text, status):
    sums = iter(range(1, 9))

    def pay(sum):
        return f"paid {sum}"

    async def agent(run):
        try:
            said = await run.call(pay, sum=next(sums))
        except ToolError as error:
            said = str(error)
        await run.confirm("More?")
        return said

    client = await host(Agent(agent, tools={"pay": rule}))
    await client.run()
    if answer:
        await answer_all(client, answer)
    view = await answer_all(client, YES)
    assert (said(view)[-1][1], statuses(view)) == (text, [status])


async def test_execute_leaves_the_functions_own_calls_alone(host):
    def pay():
        return "paid"

    async def agent(run):
        return (await asyncio.gather(run.call(pay), run.execute()))[0]

    client = await host(Agent(agent, tools={"pay": "ask"}))
    await client.run()
    assert said(await answer_all(client, YES))[-1][1] == "paid"


async def test_a_call_that_timed_out_is_not_run_by_the_next_execute(host, upstream):
    began, times = asyncio.Event(), []

    async def tide(port):
        times.append(port)
        began.set()
        await asyncio.Event().wait()

    async def agent(run):
        await run.relay(Remote(dialect="openai-chat", url=upstream.url))
        first = asyncio.create_task(run.execute(tide))
        await began.wait()
        first.cancel()
        await asyncio.sleep(0.01)
        await run.execute(tide)

    upstream.answer(calling("tide"))
    client = await host(agent)
    await client.run()
    assert (times, statuses(await client.view())) == (["north"], ["failure"])


async def test_the_loop_goes_round_on_a_call_that_does_not_fit_its_schema(host, upstream):
    tide = {"name": "tide", "parameters": {"properties": {"port": {"type": "integer"}}}}
    upstream.answer(calling("tide"), chat_answer("Sorry."))
    client = await host(looping(upstream, tools=[tide]))
    assert (await client.run())[-1]["finish"] == "stop"
    assert "do not fit" in upstream.exchanges[-1].body["messages"][-1]["content"]


async def test_questions_that_nobody_answered_give_none_and_no(host):
    async def agent(run):
        asked = run.ask("Name?", expires_in=0.01), run.confirm("Sure?", expires_in=0.01), run.ask("Seat?")
        return str(await asyncio.gather(*asked))

    client = await host(agent)
    await client.run()
    while len(waiting := open_questions(await client.view())) > 1:  # noqa: ASYNC110
        await asyncio.sleep(0.05)
    view = await client.settled(await client.answer(waiting[0]["id"], 12))
    assert said(view)[-1][1] == "[None, False, 12]"


async def test_the_functions_state_stays_out_of_its_prompts(host, upstream):
    async def agent(run):
        await run.set_state({"pin": "<secret>"})
        prompts.extend([await run.openai_messages(), await run.openai_input(), await run.anthropic_messages()])
        await run.relay(Remote(dialect="openai-chat", url=upstream.url))

    upstream.answer(chat_answer("Hello."))
    prompts = []
    assert (await (await host(agent)).run())[-1]["status"] == "complete"
    assert "<secret>" not in str([prompts, upstream.exchanges[-1].body])
