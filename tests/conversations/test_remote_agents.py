"""Agents behind AG-UI and Vercel, which run their tools without saying when."""

import asyncio

import pytest
from pydantic_ai import Agent as PydanticAgent
from pydantic_ai import Tool

from runwire import Agent, Remote
from tests.backends.test_pydantic_ai import Script, calls, keeper, reach  # noqa: F401
from tests.conversations.helpers import statuses, texts, until
from tests.conversations.test_questions import YES, Asker
from tests.support.gateway import assert_problem
from tests.support.streams import sse

# ruff: noqa: F811


@pytest.mark.parametrize("approved", [True, False])
async def test_a_tool_that_was_stopped_is_not_run_again(reach, approved):
    script, done = Script([calls(("c", "burn", {}))], ["On."], ["Again."]), []

    async def burn():
        done.append("burn")
        await asyncio.sleep(60)

    client = await reach(PydanticAgent(script.model, tools=[Tool(burn, requires_approval=approved)]))
    run = (await client.post()).json()["runId"]
    if approved:
        await client.events()
        run = (await client.answer((await client.view())["interrupts"][0]["id"], YES)).json()["runId"]

    async def is_running():
        return (
            done
            and set(statuses(await client.view()).values()) <= {"ready", "running"}
            and statuses(await client.view())
        )

    await until(is_running)
    await client.cancel(run)
    await client.settled(await client.go_on(run))
    assert "may have taken effect" in str(script.told())
    if approved:
        await client.settled(await client.retry(run))
    assert done == ["burn"]


async def test_a_message_after_one_of_two_answers_runs_neither_call(reach):
    script, done = Script([calls(("a", "burn", {"shelf": 1}), ("b", "burn", {"shelf": 2}))], ["Fine."]), []
    client = await reach(keeper(script, done))
    await client.run()
    await client.answer((await client.view())["interrupts"][0]["id"], YES)
    view = await client.settled(await client.post("never mind"))
    assert (done, texts(view)[-1], set(statuses(view).values())) == ([], "Fine.", {"cancelled"})


async def test_an_approval_that_never_reached_its_backend_is_sent_again(host, upstream):
    call = {"type": "tool-input-available", "toolCallId": "c", "toolName": "burn", "input": {}}
    asking = sse(call, {"type": "tool-approval-request", "approvalId": "q", "toolCallId": "c"}, "[DONE]")
    upstream.answer(asking, sse({"type": "tool-output-available", "toolCallId": "c", "output": "burnt"}, "[DONE]"))
    client = await host(backend := Remote(dialect="vercel-ui", url=upstream.url, retry_for=0))
    await client.run()
    await backend.close()
    upstream._server.close()
    view = await client.settled(await client.answer("q", YES))
    assert (view["runs"][-1]["error"]["code"], statuses(view)) == ("upstream_unreachable", {"c": "cancelled"})
    async with await asyncio.start_server(upstream._serve, "127.0.0.1", backend._route.to.base.port) as listener:
        assert statuses(await client.settled(await client.go_on(view["runs"][-1]["id"]))) == {"c": "success"}
        listener.close()
        await backend.close()


async def test_answers_go_only_to_the_backend_that_asked(host):
    class Other:
        async def generate(self, request, writer):
            writer.text(f"{request.answers} {request.branched}")

    client = await host(Agent({"default": Asker(q={}), "b": Other()}, client_backends=["default", "b"]))
    await client.run(runId="asking")
    view = await client.settled(await client.answer("q", "Oslo"))
    assert_problem(await client.retry(view["runs"][-1]["id"], backend="b"), 409, "backend_did_not_ask")
    assert texts(await client.settled(await client.post(parentRunId="asking", backend="b")))[-1] == "[] True"
