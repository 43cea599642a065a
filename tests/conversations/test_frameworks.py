"""Checkpoints and approvals with real frameworks, in the process and behind their own servers."""

import pytest

from tests.backends.test_langgraph import graph, notes, server  # noqa: F401
from tests.backends.test_pydantic_ai import Script, calls, keeper, reach  # noqa: F401
from tests.conversations.helpers import texts
from tests.support.gateway import assert_problem

# ruff: noqa: F811


async def test_a_stopped_graph_goes_on_from_its_checkpoint(graph, tmp_path):
    client = await graph("steps")
    async with client.live(str(tmp_path), runId="r") as feed:
        await feed.until_text("second")
    await client.cancel("r")
    (tmp_path / "open").touch()
    view = await client.settled(await client.go_on("r"))
    assert texts(view)[1:] == ["first", "second", "third after 2"]
    assert (notes(tmp_path).count("first"), view["state"]["turns"]) == (1, 3)


async def test_a_graph_is_retried_from_the_checkpoint_of_any_message(graph, tmp_path):
    (tmp_path / "open").touch()
    client = await graph("steps")
    await client.run(str(tmp_path), runId="r")
    _, first, second, _ = (message["id"] for message in (await client.view())["messages"])
    for point, firsts, seconds in ((second, 1, 1), (first, 1, 2), (None, 2, 3)):
        view = await client.settled(await client.retry("r", fromMessageId=point))
        assert (texts(view)[1:], view["state"]["turns"]) == (["first", "second", "third after 2"], 3)
        assert (notes(tmp_path).count("first"), notes(tmp_path).count("waiting")) == (firsts, seconds)


async def test_an_edit_goes_back_in_a_graphs_own_history(graph):
    client = await graph("chat")
    for n in "123":
        await client.run(n, runId=f"r{n}")
    view = await client.settled(await client.retry("r2", input="two"))
    assert (texts(view)[-1], view["state"]["turns"]) == ("saw 1|ai|two", 2)


async def test_a_retry_after_approvals_runs_no_tool_again(graph, tmp_path):
    client = await graph("approvals")
    await client.run(str(tmp_path))
    for question in (await client.view())["interrupts"]:
        answered = await client.answer(question["id"], {"approved": True})
    await client.settled(answered)
    view = await client.settled(await client.retry(answered.json()["runId"]))
    assert (texts(view)[1:], sorted(notes(tmp_path))) == ([f"saw {tmp_path}|ai|tool|tool|tool"], ["ann", "bob", "cy"])


@pytest.mark.parametrize("then", ["retry", "message"])
async def test_edited_arguments_are_run_once_and_are_the_history(reach, then):
    script, done = Script([calls(("c", "burn", {"shelf": 2}))], ["Done."], ["Again."]), []
    client = await reach(keeper(script, done))
    await client.run()
    (question,) = (await client.view())["interrupts"]
    assert question["editable"]
    assert_problem(await client.answer(question["id"], {"approved": True, "arguments": 5}), 400, "invalid_answer")
    view = await client.settled(await client.answer(question["id"], {"approved": True, "arguments": {"shelf": 3}}))
    view = await client.settled(await (client.retry(view["runs"][-1]["id"]) if then == "retry" else client.post()))
    assert (done, texts(view)[-1]) == (["burn 3"], "Again.")
    assert script.told()[1:3] == [("tool-call", {"shelf": 3}), ("tool-return", "burnt")]
