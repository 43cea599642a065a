import asyncio
import socket
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runwire import Agent, Blocked, Remote, RunFailure, Runwire
from runwire.model import grammar
from runwire.model.reducer import fold
from runwire.model.request import Caller, Input, Start, Text
from runwire.runtime import breaker
from runwire.server.agents import Backend
from tests.frontends.tabs import FRONTENDS, Tab
from tests.routing.backends import Named, anthropic_answer, model, refusing, switches
from tests.support.ag_ui import ag_ui_run
from tests.support.gateway import said
from tests.support.streams import ROOT, chat_answer, chunk, fragment, sse
from tests.support.upstream import Upstream


@pytest.fixture
async def spare(cleanup):
    return await cleanup.enter_async_context(Upstream())


@pytest.fixture
def nowhere():
    """A port that is ours, on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def chain(**backends):
    return Agent(backends, fallback=list(backends)[1:])


@pytest.mark.timeout(180)
async def test_killing_the_main_backend_under_load_leaves_one_clean_answer_everywhere(serve, spare, cleanup):
    main = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "tests.routing.backends", cwd=ROOT, stdout=subprocess.PIPE
    )
    cleanup.push_async_callback(main.wait)
    cleanup.callback(lambda: main.returncode is None and main.kill())
    spare.answer(anthropic_answer("Ri", "ght"))
    server = await serve(
        url=(await main.stdout.readline()).decode().strip(),
        backend=f'[backends.spare]\ndialect = "anthropic"\nurl = "{spare.url}"\nmodel = "m"',
        agent='backends = { main = 1 }\nfallback = ["spare"]',
    )
    tabs = {name: await cleanup.enter_async_context(Tab(name, server.url, name)) for name in FRONTENDS}
    for tab in tabs.values():
        await tab.do("send", "go")
        await tab.shows("go", "Wrong", busy=True)
    feeds = {f"t{n}": await cleanup.enter_async_context(server.live("go", f"t{n}")) for n in range(200)}
    for feed in feeds.values():
        await feed.until_text("Wrong")

    main.kill()

    for feed in feeds.values():
        events = await feed.until(None)
        assert switches(events) == [("spare", "upstream_truncated")]
        assert events[-1]["status"] == "complete"
    await tabs["openai"].until(lambda state: "discarded" in str(state["error"]), busy=False)
    for name in tabs.keys() - {"openai"}:
        await tabs[name].shows("go", "Right")
        await tabs[name].do("reload")
        await tabs[name].shows("go", "Right")
    for thread in [
        *feeds,
        *(
            head["id"]
            for head in (await server.http.get("/v1/threads?limit=1000")).json()["threads"]
            if head["id"] not in feeds
        ),
    ]:
        await server.events(thread)
        assert said(await server.view(thread)) == [("user", "go"), ("assistant", "Right")]
    assert len(spare.exchanges) == len(feeds) + len(tabs)


async def test_the_switch_is_one_event_and_the_next_turn_is_told_only_what_stood(host, upstream, spare):
    spare.answer(anthropic_answer("Right"))
    server = await host(chain(main=model(upstream), spare=model(spare, "anthropic")))
    async with server.live("one") as feed:
        exchange = await upstream.next()
        exchange.send(sse(chunk(reasoning="Hm"), chunk(content="Wrong"), fragment(0, "c", "look", '{"a')))
        exchange.send(sse({"choices": [], "usage": {"prompt_tokens": 5, "completion_tokens": 2}}))
        await feed.until("tool.delta")
        exchange.cut()
        events = await feed.until(None)
    (retrying,) = (event for event in events if event["type"] == "run.retrying")
    (dead,) = (event for event in events if event["type"] == "message.finished" and event.get("discarded"))
    assert (retrying["attempt"], retrying["discarded"]) == (2, [dead["messageId"]])
    assert (retrying["usage"], events[-1]["usage"]) == ({"input": 5, "output": 2}, {"input": 12, "output": 5})
    assert spare.exchanges[0].body["messages"] == [{"role": "user", "content": [{"type": "text", "text": "one"}]}]
    view = await server.view()
    assert (view["toolCalls"], view["runs"][0]["backend"]) == ([], "spare")
    assert view["messages"][1]["parentMessageId"] == view["messages"][0]["id"]
    await server.http.post("/v1/threads/t/feedback", json={"messageId": view["messages"][1]["id"], "score": 1})
    assert (await server.events())[-1]["backend"] == "spare"
    upstream.answer(chat_answer("Back"))
    await server.run("two")
    assert [m["content"] for m in upstream.exchanges[-1].body["messages"]] == ["one", "Right", "two"]


@pytest.mark.parametrize("status", [400, 401, 404, 429, 500, 503])
async def test_an_error_goes_to_the_fallback_with_no_second_try(host, upstream, status):
    upstream.script = refusing(status)
    server = await host(chain(main=model(upstream), spare=Named("spare")))
    assert len(switches(await server.run())) == len(upstream.exchanges) == 1
    assert said(await server.view())[-1] == ("assistant", "spare")


@pytest.mark.parametrize("timeout", ["first_byte_timeout", "idle_timeout"])
async def test_a_silent_backend_is_left_and_hung_up_on(host, upstream, timeout):
    server = await host(chain(main=model(upstream, **{timeout: 0.2}), spare=Named("spare")))
    await server.post()
    exchange = await upstream.next()
    if timeout == "idle_timeout":
        exchange.say("Wrong")
    assert switches(await server.events()) == [("spare", "upstream_timeout")]
    await exchange.closed.wait()


async def test_it_goes_down_the_list_and_only_the_last_is_tried_again(host, upstream, spare, nowhere):
    server = await host(chain(main=model(upstream), gone=model(nowhere), last=model(spare)))
    await server.post()
    (exchange := await upstream.next()).say("Wrong")
    exchange.cut()
    await refusing(503)(await spare.next())
    (await spare.next()).finish("Right")
    retries = [(e["attempt"], e.get("backend")) for e in await server.events() if e["type"] == "run.retrying"]
    assert retries == [(2, "gone"), (3, "last"), (4, None)]
    assert said(await server.view())[1:] == [("assistant", "Right")]


def a2a_task(state):
    task = {"id": "k", "contextId": "c", "status": {"state": f"TASK_STATE_{state}"}}
    return {"jsonrpc": "2.0", "id": "stream", "result": {"task": task}}


_SILENT = {
    "openai-chat": sse(chunk(role="assistant", content=""), {"error": {"message": "overloaded"}}),
    "ag-ui": sse(
        {"type": "RUN_STARTED", "threadId": "t", "runId": "r"},
        {"type": "STEP_STARTED", "stepName": "s"},
        {"type": "RUN_ERROR", "message": "x"},
    ),
    "a2a": sse(*(a2a_task(state) for state in ("WORKING", "FAILED"))),
}


@pytest.mark.parametrize("kind", [*_SILENT, "python"])
async def test_the_partial_answer_and_its_error_are_kept_if_nothing_takes_its_place(host, upstream, spare, kind):
    upstream.answer(sse(chunk(content="Half")))
    spare.answer(_SILENT.get(kind))
    (down := Named("down")).is_down = True
    second = down if kind == "python" else model(spare, kind, retry_for=0)
    server = await host(chain(main=model(upstream, retry_for=0), spare=second))
    await server.run()
    events = await server.events()
    assert (switches(events), events[-1]["error"]["code"]) == ([("spare", "upstream_truncated")], "upstream_truncated")
    assert "The fallback 'spare' failed too" in events[-1]["error"]["message"]
    assert said(await server.view())[1:] == [("assistant", "Half")]


async def test_a_stop_during_the_switch_keeps_the_partial_answer(host, upstream, spare):
    upstream.answer(sse(chunk(content="Half")))
    server = await host(chain(main=model(upstream), spare=model(spare)))
    await server.post(runId="r")
    await spare.next()
    await server.cancel("r")
    assert switches(await server.events()) == [("spare", "upstream_truncated")]
    assert said(await server.view())[1:] == [("assistant", "Half")]


@pytest.mark.parametrize("was_skipped", [False, True])
async def test_a_broken_fallback_does_not_cost_the_first_backend_its_turn(host, upstream, spare, was_skipped):
    spare.script = refusing(401)
    server = await host(chain(main=model(upstream), spare=model(spare)))
    for _ in range(5 * was_skipped):
        server.wire.agents[0].backends[0].breaker.failed()
    await server.post()
    if not was_skipped:
        await refusing(503)(await upstream.next())
    (await upstream.next()).finish("Right")
    assert [backend for backend, _ in switches(await server.events())] == ["spare", "main"]
    assert said(await server.view())[1:] == [("assistant", "Right")]


async def test_what_a_fallback_refuses_is_still_sent_to_the_threads_own_backend(host, upstream, spare):
    upstream.script, spare.script = refusing(503), refusing(400)
    server = await host(chain(main=model(upstream, retry_for=0), spare=model(spare)))
    await server.run([{"kind": "image", "url": "https://example.com/owl.png"}])
    upstream.answer(chat_answer("ok"))
    await server.run("again")
    assert "owl.png" in str(upstream.exchanges[-1].body["messages"][0]["content"][0]["image_url"])
    errors = (await server.http.get("/v1/report")).text
    assert ("upstream_overloaded" in errors, "upstream_rejected" in errors) == (True, True)


async def test_a_fallback_that_gave_no_answer_does_not_keep_the_thread(host):
    main, spare = Named("main", "none"), Named("spare")
    main.is_down = spare.is_down = True
    server = await host(chain(main=main, spare=spare))
    await server.run()
    assert (await server.run())[0]["backend"] == "main"


async def test_a_route_can_keep_its_callers_off_the_fallback(host):
    (main := Named("main")).is_down = True
    routes = [{"header": {"x-bank": "1"}, "backends": {"main": 1}, "fallback": []}]
    server = await host(Agent({"main": main, "spare": Named("spare")}, fallback=["spare"], routes=routes))
    assert (await server.run())[-1]["status"] == "complete"
    server.http.headers["x-bank"] = "1"
    assert switches(await server.run()) == []


async def test_no_fallback_gets_round_an_a2a_agents_no_or_a_filter(host, upstream, spare):
    async def moderate(text, side):
        await asyncio.sleep(0.1)
        if "forbidden" in text:
            raise Blocked

    upstream.answer(sse(a2a_task("REJECTED")))
    spare.answer(sse(chunk(content="forbidden. And")))
    last = Named("last")
    declining = chain(main=Backend(model(upstream, "a2a"), side_effects=False), last=last)
    filtered = Agent({"main": model(spare), "last": last}, fallback=["last"], filters=[{"hook": moderate}])
    server = await host({"default": declining, "filtered": filtered})
    assert (await server.run())[-1]["status"] == "failed"
    assert (await server.run(agent="filtered"))[-1]["finish"] == "content_filter"
    assert last.calls == 0


async def test_an_agent_is_left_only_if_it_cannot_have_acted(host, upstream, nowhere):
    async def relaying(run):
        await run.relay(model(nowhere, retry_for=0))

    upstream.answer(ag_ui_run()[:-60])
    agent = Remote(dialect="ag-ui", url=upstream.url)
    firsts = {
        "reached": agent,
        "relaying": relaying,
        "unreached": Remote(dialect="ag-ui", url=nowhere),
        "harmless": Backend(agent, side_effects=False),
    }
    server = await host({name: chain(main=first, spare=Named("spare")) for name, first in firsts.items()})
    endings = {name: (await server.run(thread=name, agent=name))[-1] for name in firsts}
    assert [ending["status"] for ending in endings.values()] == ["failed", "failed", "complete", "complete"]
    assert "may have acted" in endings["reached"]["error"]["message"]


async def test_a_model_whose_provider_ran_a_tool_is_not_left(host, upstream):
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    upstream.answer(
        sse(
            {"type": "message_start", "message": {}},
            {"type": "content_block_start", "index": 0, "content_block": search},
        )
    )
    server = await host(chain(main=model(upstream, "anthropic"), spare=Named("spare")))
    assert "may have acted" in (await server.run())[-1]["error"]["message"]


async def test_no_fallback_gets_round_a_refusal_or_a_clients_choice(host):
    async def refuser(run):
        raise RunFailure("over_quota", "You have used up your plan.")

    down, spare = Named("down"), Named("spare")
    down.is_down = True
    backends = {"main": Backend(refuser, side_effects=False), "down": down, "spare": spare}
    server = await host(Agent(backends, fallback=["spare"], client_backends=["down"]))
    assert (await server.run())[-1]["error"]["code"] == "over_quota"
    assert (await server.run(backend="down", runId="r"))[-1]["error"]["code"] == "upstream_overloaded"
    assert (await server.settled(await server.retry("r")))["runs"][-1]["backend"] == "down"
    assert spare.calls == 0


async def test_a_fallback_that_cannot_be_given_the_history_is_passed_over_and_named(host):
    main, blind = Named("main"), Named("blind", "none")
    server = await host(
        {"default": chain(main=main, blind=blind), "longer": chain(main=main, blind=blind, last=Named("last"))}
    )
    await server.run()
    await server.run(thread="u", agent="longer")
    main.is_down = True
    assert "'blind' cannot be given this thread's history" in (await server.run())[-1]["error"]["message"]
    assert switches(await server.run(thread="u", agent="longer")) == [("last", "upstream_overloaded")]
    assert switches(await server.run(thread="new")) == [("blind", "upstream_overloaded")]


async def test_each_backend_keeps_its_own_memo_and_forgets_a_turn_that_it_lost(host):
    class Keeper(Named):
        async def generate(self, request, writer):
            seen.append((self.name, dict(request.memo), request.branched, request.context[0].value))
            writer.remember(**{self.name: request.text})
            writer.status("working")
            await super().generate(request, writer)

        async def cancel(self, request):
            told.append(dict(request.memo))

    async def context(request):
        return {"asked": request.text}

    seen, told, main = [], [], Keeper("main")
    server = await host(Agent({"main": main, "spare": Keeper("spare")}, fallback=["spare"], context_hook=context))
    for text, main.is_down in (("a", False), ("b", True), ("c", True), ("d", False)):
        await server.run(text)
    assert seen == [
        ("main", {}, False, "a"),
        ("main", {"main": "a"}, False, "b"),
        ("spare", {}, True, "b"),
        ("main", {"main": "a"}, True, "c"),
        ("spare", {"spare": "b"}, True, "c"),
        ("main", {"main": "a"}, True, "d"),
    ]
    assert told == [{"main": "b"}, {"main": "c"}]


async def test_the_breaker_spares_a_failing_backend_and_lets_one_run_try_it_later(host, monkeypatch):
    monkeypatch.setattr(breaker, "monotonic", lambda: now)
    now, main, spare = 0, Named("main"), Named("spare")
    server = await host(chain(main=Backend(main, breaker={"failures": 2, "seconds": 10}), spare=spare))

    async def reasons(count):
        return [next((reason for _, reason in switches(await server.run())), None) for _ in range(count)]

    main.is_down = True
    assert await reasons(3) == ["upstream_overloaded", "upstream_overloaded", "circuit_open"]
    now = 11
    assert await reasons(2) == ["upstream_overloaded", "circuit_open"]
    now, main.is_down = 22, False
    assert (await reasons(2), main.calls) == ([None, None], 5)
    main.is_down = spare.is_down = True
    await reasons(6)
    main.is_down = False
    assert await reasons(1) == [None]  # with every breaker open, the backends are tried all the same


@pytest.mark.parametrize(
    ("status", "headers", "opens"), [(401, {}, False), (429, {}, True), (429, {"X-Thread": "{{thread_id}}"}, False)]
)
async def test_one_callers_bad_requests_do_not_open_the_breaker(host, upstream, status, headers, opens):
    upstream.script = refusing(status)
    main = Backend(model(upstream, headers=headers), breaker={"failures": 1})
    server = await host(chain(main=main, spare=Named("spare")))
    await server.run()
    assert (switches(await server.run()) == [("spare", "circuit_open")]) == opens


async def test_a_run_is_resumed_on_its_fallback_after_a_crash(serve, upstream, spare):
    server = await serve(
        backend=f'[backends.spare]\ndialect = "openai-chat"\nurl = "{spare.url}"\nresume = true',
        agent='backends = { main = 1 }\nfallback = ["spare"]',
    )
    pieces = [b"id: %d\n%b" % (n, sse(chunk(content=text))) for n, text in enumerate(("Ri", "gh", "t"), 1)]
    async with server.live() as feed:
        (exchange := await upstream.next()).say("Wrong")
        exchange.send(sse({"choices": [], "usage": {"prompt_tokens": 5}}))
        exchange.cut()
        (await spare.next()).send(b"".join(pieces[:2]))
        await feed.until_text("Righ")
    await server.kill()
    await server.start()
    (await spare.next()).end(b"".join(pieces[1:]) + b"id: 4\n" + sse(chunk("stop")) + b"id: 5\n" + sse("[DONE]"))
    assert (await server.events())[-1]["usage"] == {"input": 5}
    assert said(await server.view())[1:] == [("assistant", "Right")]


_DEEDS = {
    "text": lambda writer: writer.text("x"),
    "end": lambda writer: writer.end_message(),
    "call": lambda writer: writer.call("look", executor="agent").write("{}"),
    "result": lambda writer: writer.answer(writer.call("look", executor="agent"), 1),
    "subagent": lambda writer: writer.subagent("clerk").text("y"),
    "step": lambda writer: writer.start_step("s"),
    "state": lambda writer: writer.set_state({"n": writer.outbox.new_id()}),
    "question": lambda writer: writer.ask(),
    "retry": lambda writer: writer.retry(2, "again"),
}


@given(
    st.lists(
        st.tuples(st.booleans(), st.lists(st.sampled_from([*_DEEDS, "history"]), max_size=5)), min_size=2, max_size=4
    ),
    st.booleans(),
)
def test_whatever_the_failed_attempts_wrote_the_log_is_well_formed_and_shows_only_the_last(
    tmp_path_factory, attempts, succeeds
):
    def scripted(is_remote, deeds, is_last):
        async def generate(request, writer):
            given.append((request.text, len(request.history.messages), dict(request.history.state)))
            for deed in () if is_last and succeeds else deeds:
                await writer.outbox.history() if deed == "history" else _DEEDS[deed](writer)
            if not (is_last and succeeds):
                raise RunFailure("upstream_error", "No.")
            writer.text("Right")

        backend = model("http://127.0.0.1:1") if is_remote else Named("")
        backend.generate = generate
        return backend

    async def played():
        backends = {f"b{n}": scripted(*each, n == len(attempts) - 1) for n, each in enumerate(attempts)}
        wire = Runwire(chain(**backends), identify=None, store=tmp_path_factory.mktemp("fallback") / "db")
        async with wire.opened():
            runtime = wire._open[0]
            started = await runtime.start(
                Start("t", "default", [Input("user", [Text("hi")])], Caller(), state={"n": 0})
            )
            if started.thread.run:
                await started.thread.run.ended.wait()
            return [event async for page in runtime.log.pages("t") for event in page]

    given = []
    grammar.check(events := asyncio.run(played()))
    assert given == [("hi", 1, {"n": 0})] * len(attempts)
    assert [e.backend for e in events if getattr(e, "backend", None)] == [f"b{n}" for n in range(len(attempts))]
    if succeeds:
        view = fold(events)
        assert ([m.text for m in view.messages], view.tool_calls, view.state) == (["hi", "Right"], [], {"n": 0})
        assert view.runs[0].status == "complete"
        assert all(question.status == "unanswered" for question in view.interrupts)
