import asyncio
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runwire import Agent, Remote, Runwire
from runwire.backends.settings import ConfigError
from runwire.model.request import Caller, Input, Start, Text
from runwire.runtime.routing import ranking
from runwire.server.agents import from_python
from tests.routing.backends import Named, model
from tests.support.gateway import assert_problem, said
from tests.support.logins import signed_in
from tests.support.streams import chat_answer, chunk, fragment, sse

THREADS = [f"t{n}" for n in range(300)]
WEIGHTS = st.dictionaries(st.sampled_from("abcde"), st.floats(0.01, 1000), min_size=2)


def reroute(server, known, **settings):
    server.wire.use([from_python("default", Agent(known, **settings))])


async def backend_of(server, *args, **body):
    return next(event["backend"] for event in await server.run(*args, **body) if event["type"] == "run.started")


async def test_2000_threads_split_by_their_weights_and_none_changes_sides(host):
    server = await host(Agent({"main": Named("main"), "next": Named("next")}, backends={"main": 90, "next": 10}))
    runtime, room = server.wire._open[0], asyncio.Semaphore(100)

    async def sides(thread):
        async with room:
            for _ in range(2):
                started = await runtime.start(
                    Start(thread, "default", [Input("user", [Text("hi")])], Caller(), if_busy="queue")
                )
            await runtime.committer.committed()
            return await runtime.loader(started.thread).ask(lambda tree: {s.backend for s in tree.starts.values()})

    drawn = await asyncio.gather(*(sides(f"thread-{n}") for n in range(2000)))
    assert all(len(each) == 1 for each in drawn)
    assert abs(drawn.count({"next"}) - 200) < 3 * (2000 * 0.9 * 0.1) ** 0.5


@given(WEIGHTS, st.floats(1, 100))
def test_raising_a_weight_moves_threads_only_to_that_backend(weights, factor):
    raised = weights | {(name := next(iter(weights))): weights[name] * factor}
    assert all(ranking(raised, thread)[0] in (name, ranking(weights, thread)[0]) for thread in THREADS)


@given(WEIGHTS)
def test_a_weight_of_nothing_moves_only_that_backends_threads(weights):
    off = weights | {(name := next(iter(weights))): 0}
    for thread in THREADS:
        before, after = ranking(weights, thread)[0], ranking(off, thread)[0]
        assert after != name
        assert before in (name, after)


def test_going_from_a_tenth_to_a_quarter_moves_the_difference():
    moves = Counter(
        (ranking({"a": 90, "b": 10}, str(n))[0], ranking({"a": 75, "b": 25}, str(n))[0]) for n in range(10_000)
    )
    assert moves["b", "a"] == 0
    assert abs(moves["a", "b"] - 1500) < 110


async def test_a_weight_of_nothing_moves_a_thread_at_its_next_run_or_retry_with_its_history(host, upstream):
    upstream.answer(chat_answer("new"))
    both = {"old": Named("old"), "new": model(upstream)}
    server = await host(Agent(both))
    await server.run("one")
    await server.run("other", thread="u", runId="r")
    reroute(server, both, backends={"old": 0, "new": 1})
    assert await backend_of(server, "two") == "new"
    assert [m["content"] for m in upstream.exchanges[0].body["messages"]] == ["one", "old", "two"]
    assert said(await server.settled(await server.retry("r", "u"), "u")) == [("user", "other"), ("assistant", "new")]


@pytest.mark.parametrize(
    ("settings", "takes"),
    [
        ({"dialect": "dify", "options": {"app": "workflow"}}, "none"),
        ({"dialect": "dify", "options": {"app": "workflow", "history_input": "past"}}, "text"),
        ({"dialect": "dify"}, "text"),
        ({"dialect": "ag-ui"}, "whole"),
        *(
            (
                {"dialect": "mapped", "options": {"request": {"q": "{{input}}", "x": x}, "rules": [{"text": "{{t}}"}]}},
                takes,
            )
            for x, takes in (("{{thread_id}}", "none"), ("{{history}}", "text"), ("{{conversation_id}}", "text"))
        ),
    ],
)
def test_a_remote_backend_knows_what_history_it_can_be_given(settings, takes):
    assert Remote(url="http://127.0.0.1:1", **settings).takes_history == takes


async def test_a_thread_stays_rather_than_go_where_its_history_cannot(host):
    all_three = {"old": Named("old"), "blind": Named("blind", "none"), "told": Named("told", "text")}
    server = await host(Agent(all_three))
    await server.run()
    reroute(server, all_three, backends={"old": 0, "blind": 1})
    assert [await backend_of(server, thread=thread) for thread in ("t", "new", "new")] == ["old", "blind", "blind"]
    reroute(server, all_three, backends={"old": 0, "blind": 10**9, "told": 1})
    assert await backend_of(server) == "told"
    reroute(server, {"blind": all_three["blind"]})
    assert "'told'" in assert_problem(await server.post(), 409, "thread_cannot_move")


async def test_a_turn_is_finished_where_it_began_unless_that_backend_is_turned_off(host, upstream):
    upstream.answer(sse(fragment(0, None, "look", "{}"), chunk("tool_calls")))
    known = {"a": model(upstream), "b": model(upstream), "told": Named("told", "text")}
    server = await host(Agent(known))

    async def after_its_result():
        call = (await server.view())["toolCalls"][-1]["id"]
        return await backend_of(server, [{"kind": "toolResult", "toolCallId": call, "result": 7}])

    await server.run(tools=[{"name": "look"}])
    reroute(server, known, backends={"a": 1, "b": 10**9})
    assert await after_its_result() == "a"
    reroute(server, known, backends={"a": 0, "told": 1})
    assert await after_its_result() == "a"
    reroute(server, known, backends={"a": 0, "b": 1})
    assert await after_its_result() == "b"


async def test_an_answer_goes_to_the_backend_that_asked(host):
    async def asker(run):
        return f"got {await run.ask('Which?')}"

    both = {"asker": asker, "other": Named("other")}
    server = await host(Agent(both))
    for thread in "tuv":
        await server.run(thread=thread)
    question = {thread: (await server.view(thread))["interrupts"][0]["id"] for thread in "tu"}
    reroute(server, both, backends={"asker": 0, "other": 1})
    assert said(await server.settled(await server.answer(question["t"], "this")))[-1] == ("assistant", "got this")
    assert await backend_of(server, "never mind", thread="v", runId="r") == "other"
    assert said(await server.settled(await server.retry("r", "v"), "v"))[-1] == ("assistant", "other")
    reroute(server, {"other": both["other"]})
    assert_problem(await server.answer(question["u"], "this", "u"), 409, "backend_did_not_ask")


async def test_the_first_route_that_fits_gives_the_weights(secured):
    routes = [
        {"tenant": "north", "user": ["ada", "bo"], "backends": {"a": 1}},
        {"header": {"X-Canary": "yes"}, "backends": {"b": 1}},
        {"tenant": ["north", "east"], "backends": {"c": 1}},
        {"role": "staff", "backends": {"d": 1}},
    ]
    server = await secured(Agent({name: Named(name) for name in "mabcd"}, routes=routes))
    callers = [
        (signed_in("ada", tenant="north") | {"x-canary": "yes"}, "a"),
        (signed_in("ada", tenant="south"), "m"),
        (signed_in("cy", tenant="north") | {"x-canary": "yes"}, "b"),
        (signed_in("cy", tenant="north") | {"x-canary": "no"}, "c"),
        (signed_in("cy", roles=["pro", "staff"]), "d"),
    ]
    for n, (headers, backend) in enumerate(callers):
        server.http.headers = headers
        assert await backend_of(server, thread=f"t{n}") == backend
    assert_problem(await server.post(thread="new", backend="a"), 400, "unknown_backend")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"fallback": ["spear"]}, "fallback: there is no backend 'spear'. The nearest is 'spare'"),
        ({"fallback": ["spare", "spare"]}, "fallback: it names a backend twice"),
        ({"routes": [{"backends": {"spare": 1}}]}, "routes[0]: it needs a `tenant`"),
        ({"routes": [{"user": "a", "backends": {"spare": 0}}]}, "routes[0].backends: say which backend"),
        ({"routes": [{"tenants": "a", "backends": {"spare": 1}}]}, "The nearest is 'tenant'"),
        ({"routes": [{"user": [], "backends": {"spare": 1}}]}, "routes[0].user: "),
        ({"backends": {"main": float("nan")}}, "backends"),
        ({"backends": {"main": float("inf")}}, "backends"),
    ],
)
def test_a_mistake_is_named(settings, words):
    with pytest.raises(ConfigError) as error:
        Runwire(Agent({"main": Named("main"), "spare": Named("spare")}, **settings), identify=None)
    assert words in str(error.value)
