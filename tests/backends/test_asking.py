"""However a function is written, being called afresh with an answer repeats and confuses nothing."""

import asyncio
import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from runwire import Remote, RunFailure, Runwire
from tests.support.gateway import command, said
from tests.support.hosting import hosting
from tests.support.streams import chunk, fragment, sse


async def played(client, approves=lambda message: True):
    """Answer every question. Returns the root's text, or the error's message."""
    await client.post()
    while (ending := (await client.events())[-1])["status"] == "interrupted":
        for asked in (await client.view())["interrupts"]:
            if asked["status"] == "open":
                await client.answer(asked["id"], {"approved": approves(asked.get("message"))})
    texts = [text for role, text in said(await client.view(depth=0, limit=1000)) if role == "assistant"]
    return ending["error"]["message"] if "error" in ending else "".join(texts)


async def test_an_approval_goes_to_the_task_that_asked_for_it(host):
    deleted = []

    async def look_up(name):
        await asyncio.sleep(0.1 if name == "prod" else 0)
        return name

    async def agent(run):
        async def one(name):
            found = await run.call(look_up, name=name)
            if await run.confirm(f"Delete {found}?"):
                await run.call(lambda: deleted.append(found))

        await asyncio.gather(one("prod"), one("scratch"))

    await played(await host(agent), lambda message: "scratch" in message)
    assert deleted == ["scratch"]


async def test_a_swallowed_pause_approves_nothing_and_shows_nothing(host):
    done = []

    async def agent(run):
        await run.call(lambda: done.append("before"))
        try:
            [yes] = await asyncio.gather(run.confirm("Go?"), return_exceptions=True)
            await asyncio.gather(run.call(lambda: done.append(f"after {yes}")))
        finally:
            await run.text("End.")

    assert await played(await host(agent), lambda _: False) == "End."
    assert done == ["before", "after False"]


async def test_steps_that_failed_or_timed_out_end_the_same_way_without_running_again(host, upstream):
    ran, model = [], Remote(dialect="openai-chat", url=upstream.url, retry_for=0)

    async def slow():
        ran.append("slow")
        await asyncio.Event().wait()

    def missing():
        ran.append("missing")
        raise KeyError("x")

    async def agent(run):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(run.call(slow), 0.3)
        with pytest.raises(KeyError):
            await run.call(missing)
        with pytest.raises(RunFailure) as failed:
            await run.relay(model)
        await run.text("Plan. ")
        await run.confirm("Go?")
        return failed.value.code

    upstream.answer(b"")
    assert await played(await host(agent)) == "Plan. upstream_not_a_stream"
    assert (ran, len(upstream.exchanges)) == (["slow", "missing"], 1)


async def test_state_is_seen_as_it_was_and_changed_once(host):
    async def agent(run):
        await run.set_state({"cart": [*run.state.get("cart", []), "apple"]})
        await run.patch_state({"op": "add", "path": "/cart/-", "value": "pear"})
        cart = run.state["cart"]
        await run.confirm("Pay?")
        await run.set_state(run.state | {"paid": cart})

    client = await host(agent)
    await played(client)
    assert (await client.view())["state"] == {"cart": ["apple", "pear"], "paid": ["apple", "pear"]}


@pytest.mark.parametrize("nested", [False, True])
async def test_a_tool_cannot_ask(host, nested):
    async def agent(run):
        async def tool():
            await (run.subagent("asker", lambda inner: inner.confirm("Sure?")) if nested else run.confirm("Sure?"))

        await run.call(tool)

    assert "A tool cannot ask" in await played(await host(agent))


async def test_a_parallel_call_whose_arguments_change_fails_rather_than_running_twice(host):
    numbers, charged = itertools.count(), []

    async def agent(run):
        await asyncio.gather(run.call(lambda key: charged.append(key), key=next(numbers)))
        await run.confirm("Go?")

    assert "other arguments" in await played(await host(agent))
    assert charged == [0]


async def test_many_questions_do_not_store_earlier_results_again(host, tmp_path):
    async def agent(run):
        for n in range(20):
            await run.call(lambda n: f"<{n}>", n=n)
            await run.confirm("More?")

    await played(await host(agent))
    assert command("export", "t", "--store", tmp_path / "hosted-0.db").stdout.count("<0>") == 1


def graph(asks=False):
    def node(state):
        answer = interrupt("Go?") if asks else ""
        return {"messages": [AIMessage(f"{[m.content for m in state['messages'] if m.type == 'human']}{answer}")]}

    return StateGraph(MessagesState).add_node("node", node).add_edge(START, "node").compile(InMemorySaver())


async def test_subagents_that_relay_one_graph_have_a_conversation_each(host):
    shared = graph(asks=True)

    async def agent(run):
        return " ".join(await asyncio.gather(*(run.subagent("g", shared, input=word) for word in "AB")))

    assert await played(await host(agent)) == "['A']{'approved': True} ['B']{'approved': True}"


async def test_a_relayed_backend_gets_the_users_words_and_only_its_own_answers(host):
    inner = graph()

    class Echo:
        async def generate(self, request, writer):
            writer.text(f"({request.text} {request.history.messages[-1].role} {request.answers})")

    async def agent(run):
        await run.text("Routing. ")
        await run.confirm("Go?")
        await run.relay(Echo())
        await run.relay(inner)

    assert await played(await host(agent)) == "Routing. (hi user [])['hi']"


async def test_a_models_unreadable_call_is_not_an_empty_success(host, upstream):
    upstream.answer(sse(fragment(0, "a", "f", "{bad"), chunk("tool_calls")))

    async def agent(run):
        await run.relay(Remote(dialect="openai-chat", url=upstream.url))

    assert "not JSON" in await played(await host(agent))


async def test_a_subagent_that_is_cancelled_from_within_fails_alone(host):
    async def child(run):
        raise asyncio.CancelledError

    async def agent(run):
        return f"{await run.subagent('child', child)}"

    assert await played(await host(agent)) == "None"


PROGRAMS = st.recursive(
    st.lists(st.sampled_from(["text", "call", "ask", "sleep"]), min_size=1, max_size=4),
    lambda inner: st.lists(
        st.sampled_from(["text", "call", "ask"])
        | st.tuples(st.sampled_from(["gather", "subagents"]), st.lists(inner, min_size=1, max_size=3)),
        min_size=1,
        max_size=3,
    ),
    max_leaves=6,
)


async def follow(run, steps, path, calls, wrong):
    """Do as a program says. Each call is added to `calls`, and a step that gets another's result to `wrong`."""

    async def tool(place):
        calls.append(place)
        await asyncio.sleep(len(place) % 3 * 0.002)
        return place

    def branch(run, steps, path):
        return follow(run, steps, path, calls, wrong)

    for n, step in enumerate(steps):
        place = f"{path}.{n}"
        if isinstance(step, tuple):
            start = branch if step[0] == "gather" else lambda run, *args: run.subagent("child", branch, *args)
            await asyncio.gather(*(start(run, inner, f"{place}/{k}") for k, inner in enumerate(step[1])))
        elif step == "sleep":
            await asyncio.sleep(0.003)
        elif step == "text":
            await run.text(f"{place} ")
        else:
            got = await (run.call(tool, place=place) if step == "call" else run.ask(place))
            wrong.extend([] if got == place else [place])


def places(program):
    """Where each kind of step stands in it."""

    def walk(steps, path):
        for n, step in enumerate(steps):
            if isinstance(step, tuple):
                for k, branch in enumerate(step[1]):
                    yield from walk(branch, f"{path}.{n}/{k}")
            else:
                yield step, f"{path}.{n}"

    return {kind: sorted(at for step, at in walk(program, "") if step == kind) for kind in ("text", "call", "ask")}


@settings(max_examples=40)
@given(PROGRAMS)
def test_in_any_program_each_thing_is_done_once_and_each_result_goes_to_its_owner(tmp_path_factory, program):
    calls, wrong = [], []

    async def agent(run):
        await follow(run, program, "", calls, wrong)

    async def play():
        async with hosting(Runwire(agent, identify=None, store=tmp_path_factory.mktemp("s") / "s.db")) as client:
            await client.post()
            while (ending := (await client.events())[-1])["status"] == "interrupted":
                for asked in (await client.view())["interrupts"]:
                    await client.answer(asked["id"], asked["message"])
            assert ending["status"] == "complete", ending
            return await client.view(limit=1000)

    view = asyncio.run(play())
    shown = " ".join(text for role, text in said(view) if role == "assistant").split()
    done = {"text": shown, "call": calls, "ask": [asked["message"] for asked in view["interrupts"]]}
    assert {kind: sorted(at) for kind, at in done.items()} == places(program)
    assert not wrong
