"""Retry, edit, continue and fork."""

import pytest

from runwire import Agent, Remote, RunFailure
from tests.conversations.helpers import calling, model, model_agent, result, sent, statuses, texts
from tests.support.gateway import assert_problem
from tests.support.streams import chat_answer, chunk, sse


async def variants(client, run):
    listed = (await client.http.get(f"/v1/threads/t/runs/{run}/variants")).json()["variants"]
    return [(variant["run"]["id"], variant["latestRunId"]) for variant in listed]


async def test_variants_are_listed_shown_and_continued_from(host, upstream):
    upstream.answer(*map(chat_answer, "ABCDEF"))
    client = await host(model(upstream))
    await client.run("1", runId="r1")
    await client.run("2", runId="r2", params={"temperature": 0.1, "top_p": 0.5}, context={"note": "milk"})
    await client.run("3", runId="r3")
    view = await client.settled(await client.retry("r2", runId="again", params={"temperature": 0.9}))
    body = upstream.exchanges[-1].body
    assert (sent(upstream), body["temperature"], body["top_p"]) == (["note:\nmilk", "1", "A", "2"], 0.9, 0.5)
    assert texts(view) == ["1", "A", "2", "D"]
    assert [(run["id"], run.get("variants")) for run in view["runs"]] == [("r1", None), ("again", ["r2", "again"])]
    view = await client.settled(await client.retry("again", runId="edit", input="two"))
    assert texts(view) == ["1", "A", "two", "E"]
    assert await variants(client, "again") == [("r2", "r3"), ("again", "again"), ("edit", "edit")]
    assert texts(await client.view(run="r3")) == ["1", "A", "2", "B", "3", "C"]
    view = await client.settled(await client.post("4", parentRunId="again", runId="r4"))
    assert texts(view) == ["1", "A", "2", "D", "4", "F"]
    assert (await variants(client, "r2"))[1] == ("again", "r4")
    assert [event["delta"] for event in await client.events() if event.get("delta") == "2"] == ["2"]


async def test_a_retry_needs_no_body_and_can_be_repeated_safely(host, upstream):
    upstream.answer(*map(chat_answer, "AB"))
    client = await host(model(upstream))
    await client.run(runId="r")
    async with client.stream("POST", "/v1/threads/t/runs/r/retry", headers={"Accept": "text/event-stream"}) as feed:
        started, *_, finished = await feed.until(None)
    assert (started["retryOf"], finished["status"]) == ("r", "complete")
    for _ in range(2):
        await client.settled(await client.retry("r", runId="once"))
    assert len(upstream.exchanges) == 3


async def test_another_backend_answers_a_retry_and_the_rest_of_its_turn(host, upstream):
    upstream.answer(chat_answer("A"), calling(("c", "book", {})), chat_answer("B"))
    client = await host(
        Agent(
            {"default": model(upstream, "small"), "strong": model(upstream, "large")},
            client_backends=["default", "strong"],
        )
    )
    await client.run(runId="r")
    await client.settled(await client.retry("r", backend="strong"))
    await client.run([result("c")])
    await client.run("next")
    assert [exchange.body["model"] for exchange in upstream.exchanges] == ["small", "large", "large", "small"]


class Counter:
    """Counts in its state and in its memo, and shows what it was given."""

    def __init__(self, name):
        self.name = name

    async def generate(self, request, writer):
        writer.text(f"{request.history.state} {request.memo}")
        writer.set_state(writer.state | {"n": writer.state.get("n", 0) + 1})
        writer.remember(by=self.name)


async def test_state_and_what_a_backend_remembers_follow_the_branch(host):
    client = await host(Agent({"default": Counter("a"), "b": Counter("b")}, client_backends=["default", "b"]))
    await client.run(runId="r1")
    await client.run(runId="r2", state={"n": 10})
    view = await client.settled(await client.retry("r2", runId="r3"))
    assert (texts(view)[-1], view["state"]) == ("{'n': 10} {'by': 'a'}", {"n": 11})
    view = await client.settled(await client.retry("r3", runId="r4", backend="b"))
    assert texts(view)[-1] == "{'n': 10} {}"
    view = await client.settled(await client.retry("r4", backend="default", fromMessageId=view["messages"][-1]["id"]))
    assert texts(view)[-1] == "{'n': 11} {'by': 'a'}"
    view = await client.settled(await client.retry("r2", input="edited"))
    assert view["state"] == {"n": 2}
    assert [e["state"] for e in await client.events(channels="values") if "state" in e][-2:] == [{"n": 1}, {"n": 2}]


async def test_a_failed_answer_to_results_goes_on_with_them(host, upstream):
    upstream.answer(calling(("c", "book", {})), sse(chunk(content="Half")), chat_answer("Whole"))
    client = await host(model(upstream))
    await client.run()
    assert (await client.run([result("c", "seat 7")], runId="cut"))[-1]["status"] == "failed"
    view = await client.settled(await client.go_on("cut"))
    assert (sent(upstream)[-1], texts(view), statuses(view)) == ("seat 7", ["hi", "Whole"], {"c": "success"})
    assert texts(await client.view(run="cut")) == ["hi", "Half"]


class Parallel:
    """Fails with one tool done, one running, one not begun and a subagent in mid-sentence."""

    async def generate(self, request, writer):
        if request.history.runs[-1].retry_of:
            writer.text(" ".join(call.status for call in request.history.tool_calls))
            return
        done, running, _ = (writer.call("work", id, "agent") for id in "abc")
        writer.end_message()
        writer.subagent("helper").text("half a")
        running.running()
        writer.answer(done, "kept")
        raise RunFailure("agent_error", "It broke.")


@pytest.mark.parametrize("how", ["continue", "result", "calls"])
async def test_going_on_keeps_finished_results_and_nothing_stays_open(host, how):
    client = await host(Parallel())
    await client.run(runId="r")
    _, calls, _, last = (message["id"] for message in (await client.view())["messages"])
    point = {"result": last, "calls": calls}.get(how)
    view = await client.settled(await (client.retry("r", fromMessageId=point) if point else client.go_on("r")))
    assert texts(view) == ["hi", "success failure cancelled"]
    assert view["toolCalls"][0]["result"] == "kept"
    assert "may have taken effect" in view["toolCalls"][1]["result"]
    assert [subagent["status"] for subagent in view["subagents"]] == ["cancelled"]
    assert statuses(await client.view(channels="tools")) == statuses(view)


async def test_a_run_that_is_still_going_is_retried_by_cancelling_it(host, upstream):
    client = await host(model(upstream))
    async with client.live(runId="r") as feed:
        (await upstream.next()).say("Half")
        await feed.until_text("Half")
    assert_problem(await client.retry("r"), 409, "thread_busy")
    upstream.answer(chat_answer("Whole"))
    assert texts(await client.settled(await client.retry("r", ifBusy="cancel"))) == ["hi", "Whole"]


async def test_a_backend_that_cannot_branch_says_so(host, upstream):
    upstream.answer(sse({"text": "A"}, "[DONE]"))
    options = {"request": {"q": "{{input}}", "id": "{{thread_id}}"}, "rules": [{"text": "{{text}}"}]}
    client = await host(Remote(dialect="mapped", url=upstream.url, options=options))
    await client.run(runId="r")
    view = await client.settled(await client.retry("r"))
    assert (view["runs"][-1]["error"]["code"], len(upstream.exchanges)) == ("cannot_branch", 1)


async def test_a_refused_retry_changes_nothing(host, upstream):
    upstream.answer(chat_answer("A"), sse(chunk(content="Half")))
    client = await host(model_agent(upstream, client_params=["top_p"]))
    await client.run(runId="whole", messageId="first")
    await client.run(runId="cut")
    before, half = await client.events(), (await client.view())["messages"][-1]["id"]
    assert "'nope'" in assert_problem(await client.retry("nope"), 404, "unknown_run")
    assert_problem(await client.retry("whole", thread="other"), 404, "unknown_thread")
    assert_problem(await client.http.get("/v1/threads/t/runs/nope/variants"), 404, "unknown_run")
    assert "'x'" in assert_problem(await client.retry("cut", backend="x"), 400, "unknown_backend")
    assert "temperature" in assert_problem(
        await client.retry("cut", params={"temperature": 1}), 400, "param_not_allowed"
    )
    for message in ("nope", "first", half):
        assert message in assert_problem(await client.retry("cut", fromMessageId=message), 400, "unknown_message")
    assert_problem(await client.retry("cut", input=" "), 400, "empty_input")
    assert_problem(await client.go_on("whole"), 409, "nothing_to_continue")
    assert await client.events() == before
