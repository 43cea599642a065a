"""A function that is continued or retried does again only what had not been finished."""

import asyncio
import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from runwire import Remote, RunFailure, Runwire, ToolError
from runwire.model.parts import CUT_SHORT
from tests.backends.test_asking import PROGRAMS, follow, graph, places
from tests.backends.test_function import answer_all, calling, open_questions
from tests.support.gateway import command, said
from tests.support.hosting import hosting
from tests.support.streams import chat_answer

YES = {"approved": True}


def answer(view):
    return "".join(text for role, text in said(view) if role == "assistant")


def failing(times=1):
    left = itertools.count(times, -1)

    def fail():
        if next(left) > 0:
            raise RunFailure("flaky", "Not this time.")

    return fail


async def continued(client):
    """The view after a first run has failed and been continued."""
    assert (await client.run(runId="r"))[-1]["status"] == "failed"
    return await client.settled(await client.go_on("r"))


async def test_continue_repeats_no_finished_step_and_a_plain_retry_repeats_all(host, upstream):
    done, fail, model = [], failing(2), Remote(dialect="openai-chat", url=upstream.url)

    def tide(port):
        done.append(port)
        return port

    async def agent(run):
        await run.set_state({"cart": [*run.state["cart"], "apple"]})
        await run.text(f"{await run.call(tide, port='south')} ")
        reply = await run.relay(model)
        await run.execute(tide)
        notes = await run.subagent("notes", model)
        await run.custom("seen", 1)
        await run.text(f" {reply.text} {reply.calls[0].arguments['port']} {notes} {run.state['cart']}")
        fail()

    upstream.answer(*[calling("tide"), chat_answer("Noted")] * 2)
    client = await host(agent)
    await client.run(runId="r", state={"cart": ["pear"]})
    view = await client.settled(await client.go_on("r"))
    view = await client.settled(await client.go_on(view["runs"][-1]["id"]))
    assert answer(view) == "south Checking.Noted Checking. north Noted ['pear', 'apple']"
    assert (view["state"], len(view["custom"]), done) == ({"cart": ["pear", "apple"]}, 1, ["south", "north"])
    again = await client.settled(await client.retry(view["runs"][-1]["id"]))
    assert (answer(again), done) == (answer(view), ["south", "north"] * 2)


async def test_a_retry_from_any_message_does_only_what_came_after_it(host):
    done = []

    async def agent(run):
        for n in range(3):
            await run.patch_state({"op": "add", "path": "/seen/-", "value": n})
            await run.text(f"{n} ")
            await run.call(lambda n: done.append(n), n=n)
        return "End."

    client = await host(agent)
    await client.run(runId="r", state={"seen": []})
    redone = []
    for message in (await client.view())["messages"]:
        done.clear()
        view = await client.settled(await client.retry("r", fromMessageId=message["id"]))
        assert (answer(view), view["state"]) == ("0 1 2 End.", {"seen": [0, 1, 2]})
        redone.append(len(done))
    assert redone == [3, 2, 2, 1, 1, 0, 0, 0]


async def test_a_call_that_raised_is_tried_again_unless_the_function_went_on_past_it(host):
    tried, fail = [], failing()

    def pay(card):
        tried.append(card)
        if card == "expired":
            raise ToolError("Declined.")
        if card == "flaky":
            fail()

    async def agent(run):
        try:
            await run.call(pay, card="expired")
        except ToolError:
            await run.call(pay, card="spare")
        try:
            await run.call(pay, card="flaky")
        except RunFailure:
            await run.set_state({"paid": False})
            raise
        await run.set_state({"paid": True})

    view = await continued(await host(agent))
    assert (tried, view["state"]) == (["expired", "spare", "flaky", "flaky"], {"paid": True})


async def test_a_call_that_was_stopped_while_it_ran_raises(host):
    began = asyncio.Queue()

    async def hang():
        began.put_nowait(None)
        await asyncio.Event().wait()

    async def agent(run):
        try:
            await run.call(hang)
        except ToolError as error:
            return str(error)

    client = await host(agent)
    await client.post(runId="r")
    await began.get()
    await client.cancel("r")
    assert answer(await client.settled(await client.go_on("r"))) == CUT_SHORT
    assert began.empty()


async def test_a_subagent_whose_failure_ended_the_run_goes_on(host):
    done, fail = [], failing()

    async def child(run):
        await run.set_state({"n": run.state.get("n", 0) + 1})
        await run.call(lambda: done.append(run.input))
        fail()
        return "found"

    async def agent(run):
        return (await run.subagent("child", child, input="Look")).upper()

    view = await continued(await host(agent))
    assert (answer(view), done) == ("FOUND", ["Look"])
    assert [(s["status"], s["state"]) for s in view["subagents"]] == [("complete", {"n": 1})]


async def test_a_relayed_function_goes_on_and_is_relayed_anew(host):
    done, fail = [], failing()

    async def inner(run):
        await run.call(lambda: done.append(len(done)))
        fail()
        return "Inner. "

    async def agent(run):
        await run.relay(inner)
        await run.relay(inner)

    assert (answer(await continued(await host(agent))), done) == ("Inner. Inner. ", [0, 1])


async def test_a_relay_that_failed_is_made_again_with_the_users_words(host):
    fail, inner = failing(), graph()

    class Flaky:
        async def generate(self, request, writer):
            writer.checkpoint(begun=True)
            writer.text(f"({request.text})")
            fail()

    async def agent(run):
        await run.text("Routing. ")
        await run.relay(Flaky())
        await run.relay(inner)

    assert answer(await continued(await host(agent))) == "Routing. (hi)['hi']"


async def test_a_clients_result_calls_a_function_that_had_returned_afresh(host, upstream):
    async def agent(run):
        await run.relay(Remote(dialect="openai-chat", url=upstream.url))

    upstream.answer(calling("pick"), chat_answer("One."), chat_answer("Two."))
    client, tools = await host(agent), [{"name": "pick"}]
    await client.run(tools=tools)
    await client.run([{"kind": "toolResult", "toolCallId": "call_pick", "result": 1}], tools=tools, runId="r")
    assert answer(await client.view()) == "Checking.One."
    assert answer(await client.settled(await client.retry("r"))) == "Checking.Two."


async def test_a_retry_of_an_answers_run_runs_no_approved_tool_again(host, upstream):
    done, model = [], Remote(dialect="openai-chat", url=upstream.url)

    def sail(port):
        done.append(port)
        return "Sailed."

    async def agent(run):
        while (await run.relay(model)).calls:
            await run.execute(approve=[sail])

    upstream.answer(calling("sail"), chat_answer("One."), chat_answer("Two."))
    client = await host(agent)
    await client.run()
    view = await client.settled(await client.retry((await answer_all(client, YES))["runs"][-1]["id"]))
    assert (answer(view), done) == ("Checking.Two.", ["north"])
    assert upstream.exchanges[-1].body["messages"][-1]["content"] == "Sailed."


async def test_a_retry_asks_again_for_a_yes_that_was_used_and_for_a_question_that_it_did_not_inherit(host):
    done = []

    async def agent(run):
        await run.text("Ready. ")
        if await run.confirm("Go?"):
            await run.call(lambda: done.append("went"))

    client = await host(agent)
    await client.run(runId="r")
    view = await answer_all(client, YES)
    for retry in (client.retry(view["runs"][-1]["id"]), client.retry("r", fromMessageId=view["messages"][1]["id"])):
        view = await client.settled(await retry)
        assert (len(open_questions(view)), answer(view), done) == (1, "Ready. ", ["went"])
    await answer_all(client, YES)
    assert done == ["went", "went"]


async def test_notes_copy_nothing_from_the_log_and_last_one_turn(host, upstream, tmp_path):
    memos, model = [], Remote(dialect="openai-chat", url=upstream.url)

    async def agent(run):
        await run.set_state(run.state | {"turn": run.input})
        await run.call(lambda: "<result>")
        await run.relay(model)
        await run.subagent("notes", model)
        memos.append(sum(map(len, run._writer.ledger.memos.values())))

    upstream.answer(*[chat_answer("<text>")] * 24)
    client = await host(agent)
    await client.run("0", state={"big": "<state>"})
    for n in range(1, 12):
        await client.run(str(n))
    log = command("export", "t", "--store", tmp_path / "hosted-0.db").stdout
    assert [log.count(word) for word in ("<state>", "<result>", "<text>")] == [1, 12, 24]
    assert len(set(memos)) == 1


async def test_the_state_is_seen_as_it_was_late_in_a_long_thread(host):
    async def agent(run):
        turns = run.state.get("turns", 0) + 1
        await run.patch_state({"op": "add", "path": "/turns", "value": turns})
        if run.input == "ask":
            await run.confirm("Go?")
        return str(turns)

    client = await host(agent)
    for text in ["hi"] * 20 + ["ask"]:
        await client.run(text)
    assert said(await answer_all(client, YES))[-1] == ("assistant", "21")


@settings(max_examples=25)
@given(PROGRAMS, st.lists(st.integers(0, 12), min_size=1, max_size=3))
def test_wherever_a_program_is_stopped_continuing_does_each_thing_once(tmp_path_factory, program, stops):
    calls, cut, wrong = [], [], []

    class Stopping:
        """Stands in for a `Run`, and halts the whole program before one of its actions."""

        def __init__(self, run):
            self._run = run

        async def _act(self, name, *args, **keywords):
            if left and not left[0]:
                halted.set()
                await asyncio.Event().wait()
            elif left:
                left[0] -= 1
            return await getattr(self._run, name)(*args, **keywords)

        async def text(self, text):
            await self._act("text", text)

        async def ask(self, place):
            return await self._act("ask", place)

        async def call(self, tool, place):
            try:
                return await self._act("call", tool, place=place)
            except ToolError:
                cut.append(place)
                return place

        async def subagent(self, name, function, *args):
            await self._run.subagent(name, lambda run, *args: function(Stopping(run), *args), *args)

    async def agent(run):
        await follow(Stopping(run), program, "", calls, wrong)

    async def play():
        async with hosting(Runwire(agent, identify=None, store=tmp_path_factory.mktemp("s") / "s.db")) as client:
            await client.post()
            while True:
                ended, halt = asyncio.create_task(client.events()), asyncio.create_task(halted.wait())
                await asyncio.wait([ended, halt], return_when=asyncio.FIRST_COMPLETED)
                halt.cancel()
                if halted.is_set():
                    await client.cancel((await client.view())["runs"][-1]["id"])
                    halted.clear()
                    del left[0]
                ending = (await ended)[-1]
                if ending["status"] == "cancelled":
                    await client.go_on(ending["runId"])
                elif ending["status"] == "interrupted":
                    for asked in open_questions(await client.view()):
                        await client.answer(asked["id"], asked["message"])
                else:
                    assert ending["status"] == "complete", ending
                    return await client.view(limit=1000)

    left, halted = list(stops), asyncio.Event()
    view, expected = asyncio.run(play()), places(program)
    assert sorted(answer(view).split()) == expected["text"]
    assert (len(calls), sorted({*calls, *cut}), wrong) == (len(set(calls)), expected["call"], [])
