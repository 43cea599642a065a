"""Both of LangChain's `useStream` hooks, beyond the matrix."""

import asyncio
import json
import re
from contextlib import suppress
from urllib.parse import urlsplit

import pytest
from fastapi import FastAPI
from starlette.staticfiles import StaticFiles

from runwire import Agent, Remote, Runwire
from tests.conversations.helpers import BOOK, calling, model, model_agent, sent, statuses, texts, until
from tests.frontends.browser import bundle, chromium
from tests.frontends.tabs import Tab
from tests.support.hosting import serving
from tests.support.streams import ROOT, chat_answer, chunk, sse

SDK, REACT = "langgraph-sdk", "langchain-react"
both_hooks = pytest.mark.parametrize("hook", [SDK, REACT])


@pytest.fixture
def open_tab(cleanup):
    return lambda hook, server: cleanup.enter_async_context(Tab(hook, server.url))


def ids(state):
    return [message["id"] for message in state["raw"]["messages"]]


def subagents_said(state):
    return sorted(text for subagent in state["raw"]["subagents"] for text in subagent["said"] if text)


@both_hooks
async def test_every_kind_of_output_is_the_same_live_and_after_a_reload(hook, host, open_tab):
    gate = asyncio.Event()

    async def agent(run):
        async def count(shelf):
            await run.progress({"at": 1})
            return {"books": 7}

        await run.custom("typing", {"on": True}, transient=True)
        await run.reasoning("Hm.")
        await run.status("Counting")
        await run.call(count, shelf=1)
        await run.set_state(run.state | {"count": 7})
        await run.text("Seven\u2028")
        await run.source("https://example.com", "Example")
        await run.image(b"PIC")
        await gate.wait()
        await run.text("books.")

    tab = await open_tab(hook, await host(agent))
    await tab.do("submit", {"messages": [{"type": "human", "content": "go"}], "theme": "dark"})
    await tab.until(lambda state: "image/png" in json.dumps(state["raw"]))
    live = await tab.shows("go", "Seven\u2028", busy=True)
    assert live["raw"]["values"] == {"theme": "dark", "count": 7}
    gate.set()
    live = await tab.shows("go", "Seven\u2028books.")
    assert all(word in json.dumps(live["raw"]["heard"]) for word in ("typing", "Counting"))
    assert [call["name"] for call in live["raw"]["tools"]] == ["count"]
    await tab.do("reload")
    loaded = await tab.shows("go", "Seven\u2028books.", calls=live["calls"])
    assert (ids(loaded), loaded["raw"]["values"], live["warnings"]) == (ids(live), live["raw"]["values"], [])
    for state in (live, loaded):
        blocks = [b for m in state["raw"]["messages"] if isinstance(m["content"], list) for b in m["content"]]
        assert {"reasoning", "citation", "image"} <= {block["type"] for block in blocks}


@both_hooks
async def test_subagents_stay_out_of_the_main_list(hook, host, open_tab):
    gate = asyncio.Event()

    async def helper(run, word):
        await run.text(word)
        await gate.wait()

    async def agent(run):
        async def task(subagent_type, description):
            await run.subagent(subagent_type, helper, "called")

        await run.text("Main.")
        called = run.call(task, subagent_type="researcher", description="Look")
        await asyncio.gather(called, run.subagent("aside", helper, "uncalled"))

    server = await host(agent)
    tab, expected = await open_tab(hook, server), ["called"] if hook == SDK else ["called", "uncalled"]
    await tab.do("send", "go")
    await tab.until(lambda state: subagents_said(state) == expected)
    await tab.shows("go", "Main.", busy=True)
    await tab.do("reload")
    await tab.until(lambda state: subagents_said(state) == expected)
    await tab.shows("go", "Main.", busy=True)
    gate.set()
    await tab.shows("go", "Main.")
    await tab.do("reload")
    await tab.until(lambda state: subagents_said(state) == expected)
    await tab.shows("go", "Main.")


async def test_the_older_hook_is_sent_no_subagents_by_default(host, open_tab):
    gate = asyncio.Event()

    async def helper(run):
        await run.text("hidden")

    async def agent(run):
        await run.subagent("aside", helper)
        await run.text("Main.")
        await gate.wait()

    tab = await open_tab(SDK, await host(agent))
    await tab.do("configure", {"filterSubagentMessages": False, "fetchStateHistory": False})
    await tab.do("reload")
    await tab.do("send", "go", {"streamSubgraphs": None})
    await tab.shows("go", "Main.", busy=True)
    await tab.do("reload")
    await tab.shows("go", "Main.", busy=True)
    await tab.do("stop")
    await tab.shows("go", "Main.", questions=0)


@both_hooks
async def test_a_discarded_attempt_leaves_the_screen(hook, host, upstream, open_tab):
    tab = await open_tab(hook, await host(Remote(dialect="openai-chat", url=upstream.url)))
    await tab.do("send", "go")
    (first := await upstream.next()).say("Wrong")
    await tab.shows("go", "Wrong", busy=True)
    first.cut()
    (second := await upstream.next()).say("Right")
    await tab.shows("go", "Right", busy=True)
    await tab.do("reload")
    await tab.shows("go", "Right", busy=True)
    second.finish(".")
    assert len(ids(await tab.shows("go", "Right."))) == 2


@both_hooks
async def test_one_review_approves_edits_and_rejects(hook, host, upstream, open_tab):
    made = [(id, "pay", {"shelf": n}) for n, id in enumerate("abc")]
    upstream.answer(calling(*made, ("d", "shell", {})), chat_answer("Done."))
    tools = [{"name": "pay"}, {"name": "shell"}]
    server = await host(model_agent(upstream, client_tools=tools, tools={"pay": "ask", "shell": "deny"}))
    tab = await open_tab(hook, server)
    await tab.do("send", "go")
    state = await tab.until(questions=1, busy=False)
    [review] = [interrupt["value"] for interrupt in state["raw"]["interrupts"]]
    assert [action["args"] for action in review["action_requests"]] == [arguments for *_, arguments in made]
    assert (review["review_configs"][0]["allowed_decisions"], state["ran"]) == (["approve", "edit", "reject"], [])
    await tab.do("resume", {"decisions": [{"type": "approve"}]})
    await tab.until(lambda state: "one decision for each" in (state["error"] or ""))
    edit = {"type": "edit", "editedAction": {"name": "pay", "args": {"shelf": 9}}}
    await tab.do("resume", {"decisions": [{"type": "approve"}, edit, {"type": "reject", "message": "No."}]})
    state = await tab.shows("go", "Done.", questions=0)
    assert state["ran"] == [["pay", {"shelf": 0}], ["pay", {"shelf": 9}]]
    assert [(call["arguments"], call["result"]) for call in state["calls"][1:3]] == [
        ({"shelf": 9}, "paid"),
        ({"shelf": 2}, "No."),
    ]
    assert statuses(await server.view()) == {"a": "success", "b": "success", "c": "denied", "d": "denied"}


@both_hooks
async def test_questions_of_subagents_that_another_route_began(hook, host, open_tab):
    async def ask(run):
        return await run.ask("How many?", {"type": "integer"})

    async def confirm(run):
        return await run.confirm("Sure?")

    async def agent(run):
        return str(await asyncio.gather(run.subagent("a", confirm), run.subagent("b", ask)))

    server = await host(agent)
    await server.run("go")
    tab = await open_tab(hook, server)
    review, form = (await tab.until(questions=2, busy=False))["raw"]["interrupts"]
    assert form["value"] == {"message": "How many?", "schema": {"type": "integer"}}
    assert review["value"]["action_requests"][0]["description"] == "Sure?"
    await tab.do("resume", {"decisions": [{"type": "approve"}]}, review["id"])
    await tab.until(questions=1, busy=False, error=None)
    await tab.do("resume", 3, form["id"])
    await tab.shows("go", "[True, 3]", questions=0)


@both_hooks
async def test_an_adopted_conversation_is_edited(hook, host, upstream, open_tab):
    upstream.answer(*map(chat_answer, "BCD"))
    server = await host(model(upstream))
    tab = await open_tab(hook, server)
    past = [("system", "Obey."), ("human", "1"), ("ai", "A"), ("human", "2")]
    await tab.do("submit", {"messages": [{"type": kind, "content": text} for kind, text in past]})
    await tab.shows("1", "A", "2", "B")
    assert sent(upstream) == ["1", "A", "2"]
    await tab.do("edit", "2", "two")
    await tab.shows("1", "A", "two", "C")
    await tab.do("regenerate")
    await tab.shows("1", "A", "two", "D")
    assert sent(upstream) == ["1", "A", "two"]


async def test_branches_are_switched_and_continued(host, upstream, open_tab):
    upstream.answer(*map(chat_answer, "ABCD"))
    server = await host(model(upstream))
    tab = await open_tab(SDK, server)
    for command, shown in (
        (["send", "1"], ["1", "A"]),
        (["regenerate"], ["1", "B"]),
        (["switchBranch", "B", 0], ["1", "A"]),
        (["send", "2"], ["1", "A", "2", "C"]),
        (["edit", "1", "one"], ["one", "D"]),
        (["switchBranch", "one", 0], ["1", "B"]),
    ):
        await tab.do(*command)
        await tab.shows(*shown)
    assert texts(await server.view()) == ["one", "D"]


@both_hooks
async def test_a_failed_run_is_continued_with_no_input(hook, host, upstream, open_tab):
    upstream.answer(sse(chunk(content="Half")), calling(("c", "book", {})), chat_answer("Whole."))
    tab = await open_tab(hook, await host(Agent(model(upstream), client_tools=[BOOK])))
    await tab.do("send", "go")
    await tab.until(lambda state: state["error"], busy=False)
    await tab.do("reload")
    state = await tab.until(messages=[["user", "go"], ["assistant", "Half"]], busy=False)
    assert state["raw"]["messages"][-1]["response_metadata"] == {"status": "failed"}
    assert bool(state["error"]) == (hook == SDK)
    await tab.do("submit", None)
    await tab.until(lambda state: state["calls"] and "do not fit" in (state["calls"][0]["result"] or ""), busy=False)
    await tab.do("submit", None)
    await tab.shows("go", "Whole.", ran=[])


async def test_the_newer_hook_takes_over_a_busy_thread_and_follows_other_clients(host, upstream, open_tab):
    server = await host(model(upstream))
    await server.post("1")
    (await upstream.next()).say("Half")
    tab = await open_tab(REACT, server)
    await tab.shows("1", "Half", busy=True)
    await tab.do("send", "2")
    (await upstream.next()).finish("B")
    await tab.shows("1", "Half", "2", "B")
    await server.retry((await server.view())["runs"][-1]["id"])
    (await upstream.next()).finish("C")
    await tab.shows("1", "Half", "2", "C")


async def test_messages_that_are_written_at_once_stay_apart(host, open_tab):
    class Busy:
        async def generate(self, request, writer):
            other = writer.fork()
            for lane, word in ((writer, "a"), (other, "x"), (writer, "b"), (other, "y")):
                lane.text(word)
                await writer.outbox.drain()

    tab = await open_tab(REACT, await host(Busy()))
    await tab.do("send", "go")
    await tab.until(messages=[["user", "go"], ["assistant", "ab"], ["assistant", "xy"]], busy=False)


@both_hooks
async def test_a_broken_connection_is_resumed(hook, host, upstream, cleanup):
    server, open_sockets = await host(model(upstream)), []

    async def pipe(reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)
        writer.close()

    async def relay(reader, writer):
        open_sockets.append(writer)
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", urlsplit(server.url).port)
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    proxy = await asyncio.start_server(relay, "127.0.0.1", 0)
    cleanup.callback(proxy.close)
    async with Tab(hook, f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}") as tab:
        await tab.do("send", "go")
        (exchange := await upstream.next()).say("One ")
        await tab.shows("go", "One ", busy=True)
        for socket in open_sockets:
            socket.transport.abort()
        exchange.say("two ")
        await tab.shows("go", "One two ", busy=True)
        exchange.finish("three.")
        await tab.shows("go", "One two three.")


async def test_the_newer_hook_runs_parallel_calls_together(host, upstream, open_tab):
    upstream.answer(calling(("a", "look", {}), ("b", "pay", {})), chat_answer("Done."))
    tab = await open_tab(REACT, await host(model_agent(upstream, client_tools=[{"name": "look"}, {"name": "pay"}])))
    await tab.do("send", "go")
    await tab.shows("go", "Done.", ran=[["look", {}], ["pay", {}]])
    assert sent(upstream)[-2:] == ["seven", "paid"]


@pytest.mark.parametrize("example", [0, 1])
async def test_the_manuals_pages_on_another_origin_with_a_prefix_and_a_login(example, upstream, cleanup, tmp_path):
    async def identify(request):
        return request.headers.get("x-user")

    (site := tmp_path / "site").mkdir()
    origin = await cleanup.enter_async_context(serving(StaticFiles(directory=site, html=True), lifespan="off"))
    wire = Runwire(model(upstream), identify=identify, store=tmp_path / "log.db")
    wire.config.origins, wire.config.drain_timeout = [origin], 0
    (app := FastAPI(lifespan=wire.lifespan)).mount("/api", wire)
    url = await cleanup.enter_async_context(serving(app))
    code = re.findall(r"```jsx\n(.*?)```", (ROOT / "docs/use-stream.md").read_text(), re.S)[example]
    code = code.replace("http://127.0.0.1:8000", f"{url}/api").replace("({ apiUrl,", "({ apiUrl, defaultHeaders,")
    (tmp_path / "app.jsx").write_text(f"""{code}
        import {{ createRoot }} from "react-dom/client";
        const defaultHeaders = {{ "x-user": "ada" }};
        createRoot(document.querySelector("main")).render(<Chat threadId="t" />);""")
    await asyncio.to_thread(bundle, tmp_path / "app.jsx", site)
    (site / "index.html").write_text('<main></main><script type="module" src="app.js"></script>')
    async with chromium() as do:
        await do("open", origin)
        await do("click", "text=Send")
        (exchange := await upstream.next()).say("alpha ")
        await do("see", "alpha")
        await do("reload")
        exchange.say("beta")
        assert (await do("see", "alpha beta")).split() == ["Hello", "alpha", "beta", "SendStop"]
        await do("click", "text=Stop")
        await until(exchange.closed.is_set)
