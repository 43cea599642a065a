"""Checkpoints and approvals with real frameworks, in the process and behind their own servers."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from runwire import Agent, Remote
from runwire.backends.langgraph import LangGraph
from tests.backends import langgraph_graphs as graphs
from tests.backends.test_langgraph import graph, notes, server, until  # noqa: F401
from tests.backends.test_pydantic_ai import Script, calls, keeper, reach  # noqa: F401
from tests.conversations.helpers import texts
from tests.support.gateway import assert_problem

# ruff: noqa: F811


YES = {"approved": True}


def asking(view):
    return [question for question in view["interrupts"] if question["status"] == "open"]


def newest(view):
    return view["runs"][-1]["id"]


def effects(folder):
    return [line for line in notes(folder) if line not in ("waiting", "stopped")]


async def answered(client, view, answer):
    return await client.settled(await client.answer(asking(view)[0]["id"], answer))


async def stopped_at_gate(client, started, folder):
    """Stops the run once it waits there, and lets later ones pass."""
    await until(lambda: "waiting" in notes(folder))
    await client.cancel(run := started.json()["runId"])
    await until(lambda: "stopped" in notes(folder))
    (folder / "open").touch()
    return run


@pytest.mark.parametrize("name", ["steps", "inner_steps"])
async def test_a_stopped_graph_goes_on_from_its_checkpoint(graph, tmp_path, name):
    client = await graph(name, shown_state=["turns"])
    async with client.live(str(tmp_path), runId="r") as feed:
        await feed.until_text("second")
    await client.cancel("r")
    (tmp_path / "open").touch()
    view = await client.settled(await client.go_on("r"))
    assert texts(view)[1:] == ["first", "second", "third after 2"]
    assert (notes(tmp_path).count("first"), view["state"]["turns"]) == (1, 3)


@pytest.mark.parametrize("name", ["steps", "inner_steps"])
async def test_a_graph_is_retried_from_the_checkpoint_of_any_message(graph, tmp_path, name):
    (tmp_path / "open").touch()
    client = await graph(name, shown_state=["turns"])
    await client.run(str(tmp_path), runId="r")
    _, first, second, _ = (message["id"] for message in (await client.view())["messages"])
    for point, firsts, seconds in ((second, 1, 1), (first, 1, 2), (None, 2, 3)):
        view = await client.settled(await client.retry("r", fromMessageId=point))
        assert (texts(view)[1:], view["state"]["turns"]) == (["first", "second", "third after 2"], 3)
        assert (notes(tmp_path).count("first"), notes(tmp_path).count("waiting")) == (firsts, seconds)


async def test_an_edit_goes_back_in_a_graphs_own_history(graph):
    client = await graph("chat", shown_state=["turns"])
    for n in "123":
        await client.run(n, runId=f"r{n}")
    view = await client.settled(await client.retry("r2", input="two"))
    assert (texts(view)[-1], view["state"]["turns"]) == ("saw 1|ai|two", 2)


async def test_a_retry_after_approvals_runs_no_tool_again(graph, tmp_path):
    client = await graph("approvals")
    await client.run(str(tmp_path))
    for question in (await client.view())["interrupts"]:
        started = await client.answer(question["id"], YES)
    view = await client.settled(await client.retry(newest(await client.settled(started))))
    assert (texts(view)[1:], sorted(notes(tmp_path))) == ([f"saw {tmp_path}|ai|tool|tool|tool"], ["ann", "bob", "cy"])


@pytest.mark.parametrize("name", ["mail", "inner_mail"])
async def test_a_retry_asks_again_and_never_passes_an_answer_to_the_next_question(graph, tmp_path, name):
    (tmp_path / "open").touch()
    client = await graph(name)
    view = await client.settled(await client.post(str(tmp_path)))
    for draft in "ab":  # the second round begins in a fork
        view = await client.settled(await client.retry(newest(await answered(client, view, draft))))
        assert [question["message"] for question in asking(view)] == ["Draft?"]
    view = await answered(client, await answered(client, view, "d"), "yes")
    assert texts(view)[-1] == "mailed:d,yes"
    assert asking(await client.settled(await client.retry(newest(view))))
    assert [line for line in effects(tmp_path) if line != "before"] == ["prepared", "mailed:d,yes"]


@pytest.mark.parametrize("name", ["mail", "inner_mail"])
async def test_each_branch_of_a_question_has_only_its_own_answers(graph, tmp_path, name):
    (tmp_path / "open").touch()
    client = await graph(name)
    first = await answered(client, await client.settled(await client.post(str(tmp_path))), "a")
    second = await answered(client, await client.settled(await client.retry(newest(first))), "b")
    assert texts(await answered(client, second, "yes"))[-1] == "mailed:b,yes"
    view = await answered(client, first, "no")
    if name == "inner_mail":  # the retry has taken the subgraph's place
        assert asking(view)[0]["message"] == "Draft?"
        view = await answered(client, await answered(client, view, "a"), "no")
    assert texts(view)[-1] == "mailed:a,no"
    assert effects(tmp_path)[-3:] == ["prepared", "mailed:b,yes", "mailed:a,no"]


@pytest.mark.parametrize("name", ["mail", "inner_mail"])
async def test_a_run_that_was_stopped_between_two_questions_asks_the_first_again(graph, tmp_path, name):
    client = await graph(name)
    (question,) = asking(await client.settled(await client.post(str(tmp_path))))
    run = await stopped_at_gate(client, await client.answer(question["id"], "yes"), tmp_path)
    view = await client.settled(await client.go_on(run))
    assert ([question["message"] for question in asking(view)], effects(tmp_path)[-1]) == (["Draft?"], "prepared")
    assert texts(await answered(client, await answered(client, view, "a"), "no"))[-1] == "mailed:a,no"


@pytest.mark.parametrize("name", ["mail", "inner_mail"])
async def test_both_questions_of_a_node_are_answered_on_an_old_branch(graph, tmp_path, name):
    (tmp_path / "open").touch()
    client = await graph(name)
    await client.run(str(tmp_path))
    old = await client.settled(await client.post("old", runId="r"))
    await client.settled(await client.retry("r", input="new"))
    assert texts(await answered(client, await answered(client, old, "a"), "no"))[-2:] == ["old", "mailed:a,no"]


@pytest.mark.parametrize(("name", "where"), [("inner_payer", "tool"), ("inner_payer", "model"), ("deep_payer", "tool")])
async def test_an_agent_in_a_subgraph_never_runs_a_call_again(graph, tmp_path, name, where):
    (model := tmp_path / "model").mkdir()
    held, passed = (tmp_path, model) if where == "tool" else (model, tmp_path)
    (passed / "open").touch()
    client = await graph(name)
    (question,) = asking(await client.settled(await client.post(str(tmp_path))))
    run = await stopped_at_gate(client, await client.answer(question["id"], YES), held)
    for start in (client.go_on, client.retry):
        view = await client.settled(await start(run))
        (call,) = view["toolCalls"]
        assert (texts(view)[-1], asking(view)) == (f"human|ai|tool: {call['result']}", [])
    view = await client.settled(await client.retry(newest(view)))
    assert texts(view)[-1].startswith("human|ai|tool: ")
    assert texts(await client.settled(await client.post("more")))[-1].startswith("human|ai|tool|ai|human: ")
    assert effects(tmp_path).count("paid") == 1
    assert name == "deep_payer" or effects(tmp_path) == ["before", "paid", "before"]


@pytest.mark.parametrize("name", ["payer", "inner_payer"])
async def test_a_refusal_stands_in_a_retry(graph, tmp_path, name):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/open").touch()
    client = await graph(name)
    view = await client.settled(await client.post(str(tmp_path)))
    view = await answered(client, view, {"approved": False, "reason": "Too dear."})
    view = await client.settled(await client.retry(newest(view)))
    assert texts(view)[-1].endswith("Too dear.")
    assert ([call["status"] for call in view["toolCalls"]], asking(view), effects(tmp_path).count("paid")) == (
        ["denied"],
        [],
        0,
    )


async def test_a_new_message_tells_a_subgraph_of_the_call_that_was_cut(graph, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/open").touch()
    client = await graph("inner_payer")
    (question,) = asking(await client.settled(await client.post(str(tmp_path))))
    await stopped_at_gate(client, await client.answer(question["id"], YES), tmp_path)
    assert texts(await client.settled(await client.post("Well?")))[-1].startswith("human|ai|tool|human: ")


@pytest.mark.parametrize("name", ["deep_steps", "wrapped", "beside"])
async def test_a_graph_that_would_repeat_work_or_reuse_an_answer_cannot_branch(graph, tmp_path, name):
    (tmp_path / "open").touch()
    client = await graph(name)
    view = await client.settled(await client.post(str(tmp_path), runId="r"))
    if asking(view):
        view = await answered(client, view, "yes")
    done, first = effects(tmp_path), view["messages"][1]["id"]
    started = client.retry(newest(view)) if name == "beside" else client.retry("r", fromMessageId=first)
    view = await client.settled(await started)
    assert (view["runs"][-1]["error"]["code"], effects(tmp_path)) == ("cannot_branch", done)
    assert "error" not in (await client.settled(await client.post("more")))["runs"][-1]


async def test_a_finished_subgraph_is_kept_when_the_one_beside_it_asks_again(graph):
    client = await graph("parallel")
    view = await answered(client, await client.settled(await client.post()), "blue")
    view = await answered(client, await client.settled(await client.retry(newest(view))), "red")
    assert (texts(view)[-1], texts(view).count("left is done")) == ("left and red", 1)


async def test_a_message_after_one_answer_of_several_closes_them_all(graph, tmp_path):
    client = await graph("approvals")
    await client.answer(asking(await client.settled(await client.post(str(tmp_path))))[0]["id"], YES)
    view = await client.settled(await client.post("never mind"))
    assert (texts(view)[-1], asking(view), notes(tmp_path)) == (f"saw {tmp_path}|ai|tool|tool|tool|never mind", [], [])


@pytest.mark.parametrize("where", ["process", "server"])
async def test_a_graph_keeps_its_state_over_a_turn_of_another_backend(request, host, where):
    async def other(run):
        return "other"

    options = {"shown_state": ["turns"]}
    chat = LangGraph(graphs.chat(checkpointer=InMemorySaver()), **options)
    if where == "server":
        chat = Remote(dialect="langgraph", url=request.getfixturevalue("server"), model="chat", options=options)
    client = await host(Agent({"default": chat, "other": other}, client_backends=["default", "other"]))
    for n in "123":
        await client.run(n, runId=n)
    await client.settled(await client.retry("3", backend="other"))
    view = await client.settled(await client.post("4"))
    assert (texts(view)[-1], view["state"]["turns"]) == ("saw 1|ai|2|ai|3|ai|4", 3)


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
