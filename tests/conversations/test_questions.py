"""Forms, expiry, and approvals of a model's calls."""

import asyncio
import json

import pytest

from runwire import Agent, Caller, Problem, Runwire
from runwire.model.request import Start
from tests.conversations.helpers import BOOK, calling, model_agent, result, sent, statuses, texts, until
from tests.support.ag_ui import tool_result, user
from tests.support.gateway import assert_problem
from tests.support.hosting import hosting
from tests.support.streams import chat_answer

YES = {"approved": True}
FORM = {"type": "object", "properties": {"age": {"type": "integer", "minimum": 0}}, "required": ["age"]}


class Asker:
    def __init__(self, **questions):
        self.questions = questions

    async def generate(self, request, writer):
        if request.inputs:
            for id, details in self.questions.items():
                writer.ask(id=id, **details)
        else:
            writer.text(json.dumps({asked.id: asked.answer or asked.status for asked in request.answers}))


async def asking(client):
    return [head["id"] for head in (await client.http.get("/v1/threads?asking=true")).json()["threads"]]


async def test_an_answer_must_fit_its_question(host):
    client = await host(Asker(form={"schema": FORM}, ok={"kind": "approval"}))
    before = await client.run()
    assert "'age' is a required" in assert_problem(await client.answer("form", {}), 400, "invalid_answer")
    assert "$.age" in assert_problem(await client.answer("form", {"age": -1}), 400, "invalid_answer")
    for wrong in (True, {"approved": 1}, YES | {"reason": 5}, YES | {"arguments": {}}):
        assert "'ok'" in assert_problem(await client.answer("ok", wrong), 400, "invalid_answer")
    assert "'nope'" in assert_problem(await client.answer("nope", 1), 404, "unknown_interrupt")
    assert await client.events() == before
    assert (await client.answer("form", {"age": 1})).json()["runId"] is None
    assert_problem(await client.answer("form", {"age": True}), 409, "already_answered")
    assert await asking(client) == ["t"]
    assert texts(await client.settled(await client.answer("ok", YES)))[-1] == json.dumps(
        {"form": {"age": 1}, "ok": YES}
    )
    assert await asking(client) == []


async def test_a_question_that_nobody_answers_expires_and_wakes_no_backend(host):
    client = await host(Agent(Asker(q={"expires_in": 3600}), question_timeout=0.05))
    await client.run()
    await asyncio.sleep(0.06)
    assert "'q'" in assert_problem(await client.answer("q", 1), 410, "interrupt_expired")
    async with client.follow() as feed:
        assert (await feed.until("interrupt.resolved"))["expired"]
    assert_problem(await client.answer("q", 1), 410, "interrupt_expired")
    view = await client.view()
    assert (view["interrupts"][0]["status"], len(view["runs"]), await asking(client)) == ("unanswered", 1, [])


@pytest.mark.parametrize("first", ["answer", "expiry"])
async def test_an_answer_is_not_held_up_by_a_sibling_that_expires(host, first):
    async def identify(_):
        return "ada"

    client = await host(Asker(slow={"expires_in": 0.5 if first == "answer" else 0}, quick={}), identify)
    await client.run()
    await client.answer("quick", "here")

    async def went_on():
        return texts(await client.view())[1:]

    assert await until(went_on) == [json.dumps({"slow": "unanswered", "quick": "here"})]
    await client.events()


async def test_a_question_stays_open_on_its_own_branch(host):
    client = await host(Asker(q={}))
    await client.run(runId="first")
    view = await client.settled(await client.retry("first"))
    assert [asked["id"] == "q" for asked in view["interrupts"]] == [False]
    view = await client.settled(await client.answer("q", "old"))
    assert (view["runs"][0]["id"], texts(view)[-1]) == ("first", '{"q": "old"}')


@pytest.fixture
async def guarded(host, upstream):
    """A model has made three calls, two of which need a yes."""
    made = calling(("a", "book", {"seat": 1}), ("b", "book", {"seat": 2}), ("free", "look", {}))
    upstream.answer(made, chat_answer("Done."))
    return await host(model_agent(upstream, client_tools=[BOOK], tools={"*": "ask", "look": "allow"}))


async def questions(client):
    return {asked["toolCallId"]: asked["id"] for asked in (await client.view())["interrupts"]}


async def test_a_models_calls_are_approved_edited_or_refused(guarded, upstream):
    assert (await guarded.run())[-1]["status"] == "interrupted"
    asked = await questions(guarded)
    assert list(asked) == ["a", "b"]
    assert_problem(await guarded.post([result("a")]), 409, "question_open")
    forged = [result("a"), {"kind": "text", "text": "go"}]
    assert "not been approved" in assert_problem(await guarded.post(forged), 409, "call_not_waiting")
    wrong = YES | {"arguments": {"seat": "x"}}
    assert "$.seat" in assert_problem(await guarded.answer(asked["a"], wrong), 400, "invalid_answer")
    await guarded.answer(asked["b"], {"approved": False, "reason": "Too dear."})
    view = await guarded.settled(await guarded.answer(asked["a"], YES | {"arguments": {"seat": 9}}))
    assert statuses(view) == {"a": "ready", "b": "denied", "free": "ready"}
    assert (view["runs"][-1]["finish"], len(upstream.exchanges)) == ("tool_calls", 1)
    assert_problem(await guarded.post([result("b")]), 409, "call_not_waiting")
    await guarded.run([result("a", "booked"), result("free", "seen")])
    assert sent(upstream)[2:] == ["booked", "The call was not allowed: Too dear.", "seen"]
    assert upstream.exchanges[-1].body["messages"][1]["tool_calls"][0]["function"]["arguments"] == '{"seat":9}'


async def test_answers_may_come_with_the_results(guarded, upstream):
    await guarded.run()
    asked = await questions(guarded)
    answers = {asked["a"]: YES, asked["b"]: {"approved": False}}
    await guarded.run([result("a", "booked"), result("free", "seen")], answers=answers)
    assert sent(upstream)[2:] == ["booked", "The user did not allow this call.", "seen"]


async def test_a_new_message_closes_the_questions_and_their_calls(guarded, upstream):
    await guarded.run()
    asked = await questions(guarded)
    await guarded.answer(asked["a"], YES)
    await guarded.run("never mind")
    view = await guarded.view()
    assert [question["status"] for question in view["interrupts"]] == ["resolved", "unanswered"]
    assert (set(statuses(view).values()), sent(upstream)[-1]) == ({"cancelled"}, "never mind")
    assert_problem(await guarded.answer(asked["b"], YES), 409, "already_answered")


async def test_the_stock_client_approves_after_a_reload(guarded, upstream, open_page):
    await (await open_page(guarded)).run(user("hi"))
    page = await open_page(guarded)
    first, second = (await page.run())["ending"]["outcome"]["interrupts"]
    resume = [
        {"interruptId": first["id"], "status": "resolved", "payload": YES | {"editedArgs": {"seat": 9}}},
        {"interruptId": second["id"], "status": "cancelled"},
    ]
    assert (await page.run(resume=resume))["ending"]["outcome"]["pendingToolCallIds"] == ["a", "free"]
    assert page.messages[1]["toolCalls"][0]["function"]["arguments"] == '{"seat":9}'
    await page.run(tool_result("a", "booked"), tool_result("free", "seen"), tool_result("b", "forged"))
    assert sent(upstream)[2:] == ["booked", "The call was cancelled and has no result.", "seen"]


async def test_a_question_is_closed_without_an_answer(host):
    async def agent(run):
        return f"Heard {await run.ask('Where?', {'type': 'string'})}"

    client = await host(agent)
    await client.run()
    [question] = (await client.view())["interrupts"]
    route = f"/v1/threads/t/interrupts/{question['id']}"
    for body in ({}, {"unanswered": False}, {"unanswered": True, "answer": None}):
        assert_problem(await client.http.post(route, json=body), 400, "invalid_request")
    view = await client.settled(await client.http.post(route, json={"unanswered": True}))
    assert (view["interrupts"][0]["status"], texts(view)[-1]) == ("unanswered", "Heard None")
    assert (await client.http.post(route, json={"unanswered": True})).json()["runId"] is None
    assert_problem(await client.answer(question["id"], "Oslo"), 409, "already_answered")


@pytest.mark.parametrize("seconds", [10**19, float("inf"), -5])
async def test_any_expiry_can_be_stored(host, seconds):
    events = await (await host(Asker(q={"expires_in": seconds}))).run()
    assert events[-1]["status"] == "interrupted"


async def test_a_retry_does_not_release_an_approved_call_that_the_client_has_run(guarded, upstream):
    await guarded.run()
    for question in (await questions(guarded)).values():
        release = await guarded.answer(question, YES)
    await guarded.settled(release)
    await guarded.run([result("a", "booked"), result("b"), result("free")])
    view = await guarded.settled(await guarded.retry(release.json()["runId"]))
    assert statuses(view) == {"a": "success", "b": "success", "free": "ready"}


async def test_a_yes_is_asked_for_again_when_another_variant_may_have_acted_on_it(host):
    paid = []

    async def agent(run):
        if await run.confirm("Pay?"):
            await run.call(lambda to: paid.append(to), to=await run.ask("Whom?"))

    client = await host(agent)
    await client.run()
    for answer in (YES, "ann"):
        view = await client.settled(await client.answer((await client.view())["interrupts"][-1]["id"], answer))
    view = await client.settled(await client.retry(view["runs"][-1]["id"]))
    assert (paid, view["interrupts"][-1]["message"], view["interrupts"][-1]["status"]) == (["ann"], "Pay?", "open")


async def test_an_answer_whose_request_was_cancelled_still_counts_once(tmp_path):
    wire = Runwire(Asker(q={}, other={}), identify=None, store=tmp_path / "db")
    async with hosting(wire) as client:
        await client.run()
        runtime = wire._open[0]
        async with runtime.log._writing:  # a slow disk
            first, second = (runtime.start(Start("t", None, [], Caller(), {"q": n})) for n in (1, 2))
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(first, 0.1)
            second = asyncio.create_task(second)
            await asyncio.sleep(0.1)
        with pytest.raises(Problem, match="already settled"):
            await second
        await client.events()
