"""Agents that are plain async functions."""

import asyncio
import json

import anthropic
import openai
import pytest

from runwire import Agent, Remote, RunFailure, ToolError
from tests.dialects import test_anthropic, test_openai_chat, test_openai_responses
from tests.support.ag_ui import shown, tool_result, user
from tests.support.gateway import assert_problem, said, text_of
from tests.support.streams import chat_answer, chunk, fragment, sse


def calling(*names):
    calls = [fragment(n, f"call_{name}", name, '{"port":"north"}') for n, name in enumerate(names)]
    return sse(chunk(content="Checking."), *calls, chunk("tool_calls"), "[DONE]")


def open_questions(view):
    return [question for question in view["interrupts"] if question["status"] == "open"]


async def answer_all(client, answer):
    await client.events()
    for question in open_questions(await client.view()):
        (await client.answer(question["id"], answer)).raise_for_status()
    await client.events()
    return await client.view()


@pytest.fixture
async def sdk(upstream):
    async with openai.AsyncOpenAI(base_url=upstream.url, api_key="none", max_retries=0) as client:
        yield client


async def test_everything_that_a_function_can_show(host):
    async def agent(run):
        async def count(to):
            await run.progress({"at": 1})
            return list(range(to))

        await run.reasoning("Hm.")
        await run.status("Counting")
        await run.text(
            f"{run.instructions} {run.context[0].value} {run.input} {run.state} {await run.call(count, to=2)}"
        )
        await run.source("https://example.com", "Example")
        await run.image(b"png")
        await run.file("https://example.com/a.pdf", "application/pdf", "a.pdf")
        await run.set_state({"big": "x" * 500, "n": 1})
        await run.set_state(run.state | {"n": 2})
        for percent in (10, 100):
            await run.custom("bar", percent, id="only")
        return " Done."

    client = await host(Agent(agent, instructions="Rules."))
    events = await client.run("go", context={"page": "home"}, state={"n": 0})
    view = await client.view()
    kinds = [[block["kind"] for block in message["blocks"]] for message in view["messages"][1:]]
    assert kinds == [["reasoning", "status", "toolCall"], ["toolResult"], ["text", "source", "image", "file", "text"]]
    assert said(view)[-1][1] == "Rules. home go {'n': 0} [0, 1] Done."
    assert view["messages"][-1]["blocks"][2]["url"] == "data:image/png;base64,cG5n"
    [call] = view["toolCalls"]
    assert (call["executor"], call["arguments"], call["progress"], call["result"]) == (
        "agent",
        {"to": 2},
        {"at": 1},
        [0, 1],
    )
    assert [e["patch"] for e in events if "patch" in e][-1] == [{"op": "replace", "path": "/n", "value": 2}]
    assert [item["data"] for item in view["custom"]] == [100]
    assert events == await client.events()


async def test_transient_data_is_sent_live_in_its_place_and_not_stored(host):
    async def agent(run):
        for n in range(50):
            await run.custom("tick", n, transient=True)
            await run.custom("kept", n)
            await asyncio.sleep(0.001 * (n % 3))

    client = await host(agent)
    live = [event for event in await client.run() if event["type"] == "custom"]
    assert [(e["channel"], e["data"], "seq" in e) for e in live] == [
        (channel, n, channel == "custom:kept") for n in range(50) for channel in ("custom:tick", "custom:kept")
    ]
    assert "tick" not in json.dumps([await client.events(), await client.view()])


async def test_subagents_nest_run_together_and_fail_alone(host):
    both_started = asyncio.Barrier(2)

    async def deep(run):
        await run.text("deep")
        return "from below"

    async def worker(run, name):
        await both_started.wait()
        await run.text(f"{name} on {run.input}")
        await run.set_state({"by": name})
        if name == "bad":
            raise ValueError("password=hunter2")
        return await run.subagent("deep", deep)

    async def agent(run):
        async def delegate():
            return await asyncio.gather(
                *(run.subagent("worker", worker, name, input="owls") for name in ("good", "bad"))
            )

        await run.text(str(await run.call(delegate)))

    client = await host(agent)
    events = await client.run()
    view = await client.view()
    assert (events[-1]["status"], said(view)[-1][1], view["state"]) == ("complete", "['from below', None]", {})
    assert [(s["name"], len(s["namespace"]), s["status"], s.get("state")) for s in view["subagents"]] == [
        ("worker", 1, "complete", {"by": "good"}),
        ("worker", 1, "failed", {"by": "bad"}),
        ("deep", 2, "complete", None),
    ]
    assert view["subagents"][0]["toolCallId"] == view["toolCalls"][0]["id"]
    assert "hunter2" not in json.dumps(await client.events())


@pytest.mark.parametrize(
    ("error", "code"), [(KeyError("secret"), "agent_error"), (RunFailure("no_stock", "None left."), "no_stock")]
)
async def test_an_agent_that_raises_fails_its_run_and_keeps_its_output(host, error, code):
    async def forever(run):
        await asyncio.Event().wait()

    async def agent(run):
        background = asyncio.ensure_future(run.subagent("left", forever))
        await run.text("So far")
        await asyncio.sleep(0.01)
        assert not background.done()
        raise error

    client = await host(agent)
    await client.post()
    events = await client.events()
    assert (text_of(events), events[-1]["error"]["code"]) == ("hiSo far", code)
    assert "secret" not in json.dumps(events)


async def test_cancel_reaches_every_subagent_and_tool(host):
    stopped, waiting = [], asyncio.Barrier(3)

    async def hang(run=None):
        try:
            await waiting.wait()
            await asyncio.Event().wait()
        finally:
            stopped.append(run is None)

    async def agent(run):
        await asyncio.gather(run.subagent("a", hang), run.call(hang))

    client = await host(agent)
    await client.post(runId="r")
    await waiting.wait()
    await client.cancel("r")
    await client.events()
    view = await client.view()
    assert (sorted(stopped), view["subagents"][0]["status"], view["toolCalls"][0]["status"]) == (
        [False, True],
        "cancelled",
        "cancelled",
    )


async def test_an_agent_that_never_waits_is_slowed_to_the_disk_and_others_go_on(host):
    most_waiting = 0

    async def flood(run):
        nonlocal most_waiting
        while True:
            await run.text("x" * 10_000)
            most_waiting = max(most_waiting, run._outbox.size)

    async def polite(run):
        return "Still here."

    client = await host({"default": polite, "flood": flood})
    await client.post(agent="flood", thread="flooded", runId="r")
    assert text_of(await client.run()) == "hiStill here."
    await client.cancel("r", "flooded")
    assert 0 < most_waiting < 2 << 20


async def test_a_hand_written_tool_loop(host, upstream, sdk):
    def tide(port):
        return {"port": port, "m": 4}

    async def broken(port):
        raise ToolError("No such port.")

    async def agent(run):
        while True:
            stream = sdk.chat.completions.create(model="m", messages=await run.openai_messages(), stream=True)
            if not (await run.relay(stream)).calls:
                return
            await run.execute(tide, broken)

    upstream.answer(calling("tide", "broken", "made_up"), chat_answer("High", "."))
    client = await host(Agent(agent, instructions="Be brief."))
    assert (await client.run())[-1]["finish"] == "stop"
    await client.run("and later?")
    body = upstream.exchanges[-1].body
    test_openai_chat.check_request(body)
    results = ['{"port":"north","m":4}', "No such port.", "There is no tool named made_up."]
    assert [m["content"] for m in body["messages"]] == ["Be brief.", "hi", "Checking.", *results, "High.", "and later?"]
    assert [call["status"] for call in (await client.view())["toolCalls"]] == ["success", "failure", "failure"]
    await client.events()


@pytest.mark.parametrize("form", ["anthropic", "anthropic helper", "responses", "wrapped"])
async def test_sdk_streams_go_in_and_history_comes_back_in_their_form(host, upstream, sdk, form):
    claude = anthropic.AsyncAnthropic(base_url=upstream.url, api_key="none", max_retries=0)

    async def request(run):
        if form == "responses":
            return await sdk.responses.create(model="m", input=await run.openai_input(), stream=True)
        if form == "wrapped":
            stream = await sdk.chat.completions.create(model="m", messages=await run.openai_messages(), stream=True)
            return (item async for item in stream)
        fields = {"model": "m", "max_tokens": 9, "messages": await run.anthropic_messages()}
        return (
            claude.messages.stream(**fields)
            if "helper" in form
            else await claude.messages.create(**fields, stream=True)
        )

    async def agent(run):
        first = await run.relay(await request(run))
        await run.execute()
        second = await run.relay(await request(run))
        await run.custom("replies", [len(first.calls), second.text, second.finish])

    samples = {"responses": test_openai_responses, "wrapped": test_openai_chat}.get(form, test_anthropic)
    upstream.answer(samples.RICH, samples.answer("All ", "done"))
    client = await host(agent)
    assert (await client.run())[-1]["status"] == "complete"
    assert (await client.view())["custom"][0]["data"] == [2, "All done", "stop"]
    samples.check_request(upstream.exchanges[-1].body | {"store": False})
    assert any(word in upstream.exchanges[-1].raw for word in (b"signature", b"encrypted_content"))
    await claude.close()


async def test_a_cut_sdk_stream_fails_the_run(host, upstream, sdk):
    async def agent(run):
        await run.relay(sdk.chat.completions.create(model="m", messages=[], stream=True))

    client = await host(agent)
    await client.post()
    exchange = await upstream.next()
    exchange.say("Half")
    exchange.cut()
    events = await client.events()
    assert (text_of(events), events[-1]["error"]["code"]) == ("hiHalf", "upstream_truncated")


async def test_any_backend_is_relayed_as_the_answer_or_as_a_subagent(host, upstream):
    model = Remote(dialect="openai-chat", url=upstream.url)

    async def inner(run):
        await run.text(" Inner.")

    async def agent(run):
        notes = await run.subagent("notes", model, input="Take notes")
        await run.subagent("critic", model)
        await run.relay(model, tools=[{"name": "tide"}])
        await run.relay(inner)
        await run.text(f" ({notes})")

    upstream.answer(*map(chat_answer, ["Noted", "Fine", "Answer."]))
    client = await host(agent)
    await client.run()
    sent = [[message["content"] for message in exchange.body["messages"]] for exchange in upstream.exchanges]
    assert sent == [["Take notes"], ["hi"], ["hi"]]
    assert upstream.exchanges[-1].body["tools"][0]["function"]["name"] == "tide"
    assert "".join(text for _, text in said(await client.view(depth=0))[1:]) == "Answer. Inner. (Noted)"
    await client.events()


async def test_asking_repeats_no_output_and_no_side_effect(host):
    effects = []

    def book(seat):
        effects.append(seat)
        return f"booked {seat}"

    async def agent(run):
        await run.text(f"About {run.input}: ")
        first = await run.call(book, seat=1)
        name = await run.ask("Whose name?", {"type": "string"})
        await run.text(f"{first} for {name}. ")
        if await run.confirm("Another?"):
            await run.text(await run.call(book, seat=2))

    client = await host(agent)
    assert (await client.run("trains"))[-1]["status"] == "interrupted"
    [question] = open_questions(await client.view())
    assert (question["message"], question["schema"]) == ("Whose name?", {"type": "string"})
    replies = await asyncio.gather(*(client.answer(question["id"], "Ada") for _ in range(10)))
    assert sum(reply.json()["runId"] is not None for reply in replies) == 1
    assert_problem(await client.answer(question["id"], "Bo"), 409, "already_answered")
    assert_problem(await client.answer("nope", 1), 404, "unknown_interrupt")
    await client.events()
    assert_problem(await client.answer(open_questions(await client.view())[0]["id"], "yes"), 400, "invalid_answer")
    view = await answer_all(client, {"approved": True})
    assert "".join(text for _, text in said(view)[1:]) == "About trains: booked 1 for Ada. booked 2"
    assert effects == [1, 2]


async def test_a_new_message_closes_the_question_and_starts_afresh(host):
    async def agent(run):
        await run.text(f"[{run.input}]")
        await run.ask("Well?")

    client = await host(agent)
    await client.run("one")
    await client.run("two")
    view = await client.view()
    assert [question["status"] for question in view["interrupts"]] == ["unanswered", "open"]
    assert [text for _, text in said(view)] == ["one", "[one]", "two", "[two]"]
    await client.events()


@pytest.mark.parametrize("style", ["gather", "task group"])
async def test_a_subagents_question_does_not_stop_or_repeat_its_siblings(host, style):
    ran = []

    async def worker(run, name):
        await run.text(f"{name} begins. ")
        if name == "slow":
            await asyncio.sleep(0.1)
        else:
            await run.text(await run.ask(f"{name}?"))
        ran.append(name)
        return name

    async def agent(run):
        async def one(name):
            await run.custom("before", name)
            await run.custom("after", await run.subagent(name, worker, name))

        await run.text("Start. ")
        if style == "gather":
            await asyncio.gather(*map(one, ["a", "slow", "b"]))
        else:
            async with asyncio.TaskGroup() as group:
                for name in ("a", "slow", "b"):
                    group.create_task(one(name))
        await run.text("End.")

    client = await host(agent)
    await client.run()
    view = await client.view()
    assert [s["status"] for s in view["subagents"]] == ["interrupted", "complete", "interrupted"]
    assert (await client.answer(view["interrupts"][0]["id"], "A!")).json()["runId"] is None
    view = await answer_all(client, "B!")
    assert [s["status"] for s in view["subagents"]] == ["complete"] * 3
    assert sorted(ran) == ["a", "b", "slow"]
    texts = ["A!", "B!", "End.", "Start. ", "a begins. ", "b begins. ", "hi", "slow begins. "]
    assert sorted(text for _, text in said(view)) == texts
    shown_once = sorted((item["name"], item["data"]) for item in view["custom"])
    assert shown_once == [(when, name) for when in ("after", "before") for name in ("a", "b", "slow")]


@pytest.mark.parametrize("approved", [True, False])
async def test_approvals_and_client_tools_in_a_tool_loop_with_the_stock_client(
    host, upstream, sdk, open_page, approved
):
    ran = []

    def tide(port):
        ran.append("tide")

    def sail(port):
        ran.append("sail")
        return "Sailed."

    async def agent(run):
        while True:
            stream = sdk.chat.completions.create(model="m", messages=await run.openai_messages(), stream=True)
            if not (await run.relay(stream)).calls:
                return
            await run.execute(tide, approve=[sail])

    upstream.answer(calling("tide", "sail"), calling("pick"), chat_answer("Done."))
    client, tools = await host(agent), [{"name": "pick", "description": "In the browser"}]
    page = await open_page(client)
    await page.run(user("go"), tools=tools)
    page = await open_page(client)
    [question] = (await page.run())["ending"]["outcome"]["interrupts"]
    assert (question["reason"], question["toolCallId"], ran) == ("approval", "call_sail", ["tide"])
    resume = [
        {"interruptId": question["id"], "status": "resolved", "payload": {"approved": approved, "reason": "Storm."}}
    ]
    [call_id] = (await page.run(resume=resume, tools=tools))["ending"]["outcome"]["pendingToolCallIds"]
    await page.run(tool_result(call_id, "picked"), tools=tools)
    results = ["", "Sailed." if approved else "Storm.", "picked"]
    assert [text for role, text in shown(page.messages) if role == "tool"] == results
    assert [text for role, text in shown(page.messages) if role == "assistant"] == ["Checking.", "Checking.", "Done."]
    assert (ran, len(upstream.exchanges)) == (["tide", "sail"] if approved else ["tide"], 3)
    await client.events()


async def test_one_subagent_in_eight_costs_its_reader_under_a_sixth_of_the_bytes(host):
    go = asyncio.Event()

    async def worker(run):
        for n in range(100):
            await run.text(f"word {n} ")
            await asyncio.sleep(0.002)

    async def agent(run):
        await go.wait()
        await asyncio.gather(*(run.subagent(f"w{n}", worker) for n in range(8)))

    async def read(**query):
        response = await client.http.get("/v1/threads/t/events", params={"follow": "run", **query})
        events = [json.loads(line[6:]) for line in response.text.splitlines() if line.startswith("data: ")]
        return len(response.content), {event["namespace"][0][:2] for event in events if event["namespace"]}

    client = await host(agent)
    await client.post()
    live = asyncio.gather(read(), read(namespaces="w3"))
    await asyncio.sleep(0.2)
    go.set()
    for (all_bytes, _), (one_bytes, seen) in (await live, await asyncio.gather(read(), read(namespaces="w3"))):
        assert seen == {"w3"}
        assert one_bytes <= all_bytes / 6


async def test_a_run_of_a_hundred_subagents_opens_as_its_root_and_an_outline(host):
    async def worker(run):
        await run.set_state({"notes": "inner " * 500})
        await run.text("inner " * 500)

    async def agent(run):
        await asyncio.gather(*(run.subagent("worker", worker) for _ in range(100)))
        return "Summary."

    client = await host(agent)
    await client.run()
    view = await client.view(depth=0, outline="true")
    assert (said(view), len(view["subagents"])) == ([("user", "hi"), ("assistant", "Summary.")], 100)
    assert "inner" not in json.dumps([view, await client.events(depth=0, outline="true")])
    one = await client.view(namespaces=view["subagents"][7]["namespace"][0])
    assert said(one) == [("assistant", "inner " * 500)]
