"""One runwire as the backend of another."""

import asyncio

import pytest

from runwire import Agent
from runwire.backends.demo import research
from runwire.backends.remote import Remote
from tests.backends.test_a2a import Proxy
from tests.support.gateway import said
from tests.support.streams import chat_answer, chunk, fragment, sse

_LOCAL = ("seq", "runId", "parentRunId", "startedAt", "finishedAt", "backend", "agent")


def comparable(view):
    """A view without what each server numbers for itself."""
    places = {message["id"]: n for n, message in enumerate(view["messages"])}

    def shared(item, *more):
        links = {
            key: places.get(item[key]) for key in ("parentMessageId", "messageId", "resultMessageId") if key in item
        }
        return {key: value for key, value in item.items() if key not in (*_LOCAL, *more)} | links

    messages = [shared(m, "id") | {"blocks": [shared(block, "id") for block in m["blocks"]]} for m in view["messages"]]
    lists = {key: [shared(item) for item in view[key]] for key in ("toolCalls", "interrupts", "custom", "subagents")}
    return (
        view | lists | {"seq": 0, "messages": messages, "runs": [shared(run, "id", "variants") for run in view["runs"]]}
    )


async def inner_thread(inner):
    [head] = (await inner.http.get("/v1/threads")).json()["threads"]
    return head["id"]


async def agreed(outer, inner):
    await outer.events()
    view = await outer.view()
    assert comparable(view) == comparable(await inner.view(await inner_thread(inner)))
    return view


@pytest.fixture
def chain(host, cleanup):
    async def start(agent):
        inner = await host({"far": agent})
        inner.proxy = await cleanup.enter_async_context(Proxy(inner.url))
        return await host(Remote(dialect="runwire", url=inner.proxy.url, model="far")), inner

    return start


async def test_the_demo_looks_the_same_through_a_second_server(chain):
    outer, inner = await chain(research)
    assert any(event.get("transient") for event in await outer.run("tea"))
    view = await agreed(outer, inner)
    assert len(view["subagents"]) == 4
    await outer.run([{"kind": "action", "name": "save", "surfaceId": next(iter(view["surfaces"]))}])
    [question] = (await agreed(outer, inner))["interrupts"]
    await outer.answer(question["id"], {"approved": True})
    assert said(await agreed(outer, inner))[-1][1].startswith("Saved")


async def test_questions_and_failures_in_subagents(chain):
    async def asks(run, name):
        await run.text(f"{name}: {await run.ask(name)}")

    async def fails(run):
        raise ValueError("secret")

    async def agent(run):
        await run.subagent("broken", fails)
        await asyncio.gather(run.subagent("a", asks, "a"), run.subagent("b", asks, "b"))

    outer, inner = await chain(agent)
    await outer.run()
    for question in (await agreed(outer, inner))["interrupts"]:
        await outer.answer(question["id"], "yes")
    assert sorted(said(await agreed(outer, inner))[-2:]) == [("assistant", "a: yes"), ("assistant", "b: yes")]


async def test_client_tools_retries_and_failures_of_a_model(chain, upstream):
    outer, inner = await chain(Remote(dialect="openai-chat", url=upstream.url))
    calls = sse(fragment(0, "c1", "locate", '{"a":'), fragment(0, arguments="1}"), chunk("tool_calls"), "[DONE]")
    refusal = sse(chunk(content="part"), {"error": {"type": "invalid_request_error"}})
    upstream.answer(sse(chunk(content="dead")), calls, chat_answer("Oslo"), refusal)
    tools = [{"name": "locate"}]
    assert (await outer.run(tools=tools))[-1]["finish"] == "tool_calls"
    await outer.run([{"kind": "toolResult", "toolCallId": "c1", "result": "north"}], tools=tools)
    assert "dead" not in str(await agreed(outer, inner))
    assert upstream.exchanges[-1].body["messages"][-1]["content"] == "north"
    await outer.run("more")
    assert (await agreed(outer, inner))["runs"][-1]["error"]["code"] == "upstream_rejected"


async def echo(run):
    await run.set_state({"turns": [*run.state.get("turns", []), run.input]})
    await run.text(" ".join([m.text for m in run.messages if m.role == "user"] + [str(c.value) for c in run.context]))


async def test_branches_state_and_feedback(chain):
    outer, inner = await chain(echo)
    await outer.run("a", runId="r1", state={"mine": 1})
    await outer.run("b")
    await outer.run("c", parentRunId="r1")
    view = await agreed(outer, inner)
    assert (said(view)[-1][1], view["state"]) == ("a c", {"turns": ["a", "c"]})
    await outer.http.post("/v1/threads/t/feedback", json={"messageId": view["messages"][1]["id"], "score": -1})
    async with inner.follow(await inner_thread(inner)) as feed:
        await feed.until("feedback.given")
    await agreed(outer, inner)


async def test_history_that_it_never_saw_stays_with_it(chain):
    outer, _ = await chain(echo)
    past = [{"id": str(n), "role": role, "content": f"m{n}"} for n, role in enumerate(["user", "assistant", "user"])]
    await outer.http.post("/agents/default/ag-ui", json={"threadId": "t", "runId": "r", "messages": past})
    await outer.run("next")
    assert said(await outer.view())[-1][1].count("User: m0\n\nAssistant: m1") == 1


async def test_another_backends_turns_stay_with_it(host):
    async def elsewhere(run):
        return "Elsewhere"

    outer = await host(
        Agent(
            {"default": Remote(dialect="runwire", url=(await host(echo)).url), "b": elsewhere},
            client_backends=["default", "b"],
        )
    )
    for words, backend in (("one", None), ("two", "b"), ("three", None), ("four", None)):
        await outer.run(words, backend=backend)
    missed = "<earlier_conversation>\nUser: two\n\nAssistant: Elsewhere\n</earlier_conversation>"
    assert said(await outer.view())[-1][1] == f"one {missed}\n\nthree four"


async def test_relayed_by_two_subagents_at_once(host):
    far = Remote(dialect="runwire", url=(await host(echo)).url)

    async def agent(run):
        return "|".join(await asyncio.gather(run.subagent("x", far, input="x"), run.subagent("y", far, input="y")))

    outer = await host(agent)
    await outer.run()
    assert said(await outer.view())[-1][1] == "x|y"


@pytest.fixture
def pausing(upstream):
    """An agent that stops halfway, inside a subagent whose first attempt was discarded."""
    model = Remote(dialect="openai-chat", url=upstream.url)
    upstream.answer(sse(chunk(content="dead")), chat_answer("alive "))

    async def child(run):
        await run.relay(model)
        await run.text("one ")
        await agent.go.wait()
        await run.text("two")

    async def agent(run):
        await run.set_state({"n": 1})
        await run.subagent("child", child)
        await run.text("end")

    agent.go = asyncio.Event()
    return agent


async def test_cancel(chain, pausing):
    outer, inner = await chain(pausing)
    async with outer.live(runId="r") as feed:
        await feed.until_text("one ")
    await outer.cancel("r")
    assert (await inner.events(await inner_thread(inner)))[-1]["status"] == "cancelled"
    await agreed(outer, inner)


async def test_a_dropped_connection(chain, pausing):
    outer, inner = await chain(pausing)
    async with outer.live() as feed:
        await feed.until_text("one ")
    await inner.proxy.cut()
    pausing.go.set()
    inner.proxy.open.set()
    assert (await agreed(outer, inner))["runs"][-1]["status"] == "complete"


async def test_a_crash(host, serve, pausing):
    inner = await host({"m": pausing})
    outer = await serve("", dialect="runwire", url=inner.url)
    async with outer.live() as feed:
        await feed.until_text("one ")
    await outer.kill()
    pausing.go.set()
    await outer.start()
    assert (await agreed(outer, inner))["runs"][-1]["status"] == "complete"
