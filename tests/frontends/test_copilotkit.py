"""CopilotKit's real provider, chat and hooks, for what the matrix leaves out."""

import json
import re

import pytest

from runwire import Agent, Remote
from runwire.backends.demo import research
from runwire.model import events as ev
from runwire.protocols.ag_ui.encoder import Encoder
from runwire.protocols.ag_ui.output import Client
from tests.frontends.backends import Mind, backend
from tests.frontends.tabs import Tab
from tests.frontends.test_matrix import Talk, an_approval, stop, stop_after_a_reload
from tests.support.ag_ui import CLERK_CALLS, ag_ui_run, user
from tests.support.streams import chat_answer, chunk, fragment, sse

BASE = "/agents/default/copilotkit"


def calling(*calls, text=""):
    pieces = (fragment(n, id, name, json.dumps(arguments)) for n, (id, name, arguments) in enumerate(calls))
    return sse(chunk(content=text), *pieces, chunk("tool_calls"), "[DONE]")


def results(upstream):
    return {m["tool_call_id"]: m["content"] for m in upstream.exchanges[-1].body["messages"] if m["role"] == "tool"}


async def test_the_single_endpoint_with_an_agent_of_another_name(host, upstream, cleanup):
    mind = Mind()
    server = await host({"notes": await backend("model API", mind, upstream, cleanup)})
    async with Tab("copilotkit", server.url, "t?single&agent=notes") as tab:
        talk = Talk(tab, mind, server)
        for step in (an_approval, stop, stop_after_a_reload):
            await step(talk)
    assert (await server.view())["runs"][-1]["agent"] == "notes"


async def test_frontend_tools_run_only_once_they_may(host, upstream):
    server = await host(Agent(Remote(dialect="openai-chat", url=upstream.url), tools={"pay": "ask"}))
    async with Tab("copilotkit", server.url, "t?declare") as tab:
        upstream.answer(calling(("bad", "look", {"shelf": "top"})))
        await tab.do("send", "a")
        await tab.until(lambda state: state["calls"] and state["calls"][0]["result"], busy=False, ran=[])
        assert {tool["function"]["name"] for tool in upstream.exchanges[0].body["tools"]} == {"look", "pay"}

        upstream.answer(calling(("no", "pay", {"shelf": 1}), text="May I?"), chat_answer("Fine."))
        await tab.do("send", "b")
        state = await tab.until(questions=1, busy=False, ran=[])
        assert state["raw"][2][0]["metadata"]["toolCall"] == {"name": "pay", "arguments": {"shelf": 1}}
        await tab.do("answer", {"approved": False, "reason": "Too dear."})
        await tab.until(lambda state: state["messages"][-1][1] == "Fine.", busy=False, ran=[])
        assert "Too dear." in results(upstream)["no"]

        upstream.answer(
            calling(("l", "look", {"shelf": 1}), ("p", "pay", {"shelf": 1}), text="Both."), chat_answer("Ok.")
        )
        await tab.do("send", "c")
        await tab.until(questions=1, busy=False, ran=[])
        await tab.do("answer", {"approved": True, "arguments": {"shelf": 2}})
        live = await tab.until(lambda state: state["messages"][-1][1] == "Ok.", busy=False, error=None)
        assert live["ran"] == [["look", {"shelf": 1}], ["pay", {"shelf": 2}]]
        assert (results(upstream)["l"], results(upstream)["p"]) == ("seven", "paid")
        await tab.do("reload")
        await tab.until(busy=False, messages=live["messages"], calls=live["calls"], ran=live["ran"])
    assert tab.state["warnings"] == []


async def test_a_backends_question_does_not_hold_another_call(host, upstream):
    asking = {"type": "interrupt", "interrupts": [{"id": "q", "reason": "input"}]}
    upstream.answer(
        ag_ui_run(*CLERK_CALLS, outcome=asking),
        ag_ui_run({"type": "TEXT_MESSAGE_CHUNK", "messageId": "n", "delta": "Ok."}),
    )
    server = await host(Remote(dialect="ag-ui", url=upstream.url))
    async with Tab("copilotkit", server.url, "t?declare") as tab:
        await tab.do("send", "go")
        await tab.until(questions=1, busy=False, ran=[["look", {"shelf": 1}]])
        await tab.do("answer", "yes")
        await tab.shows("go", "Ok.")
    assert (await server.view())["toolCalls"][0]["result"] == "seven"


def test_a_stream_that_is_cut_leaves_no_call_to_run():
    encoder = Encoder("t", "r", Client(is_eager=True))
    encoder.encode([ev.ToolStarted("a", "look"), ev.ToolReady("a", {})])
    assert re.findall(rb'"type":"(\w+)"', encoder.close()) == [b"TOOL_CALL_RESULT", b"RUN_ERROR"]


async def test_readables_shared_state_and_a_form(host):
    async def agent(run):
        name = await run.ask("Who?", {"type": "string"})
        await run.set_state(run.state | {"name": name})
        await run.text(str([(item.description, item.value) for item in run.context]))

    server = await host(agent)
    async with Tab("copilotkit", server.url) as tab:
        await tab.do("setState", {"colour": "red"})
        await tab.do("send", "hi")
        await tab.until(questions=1, busy=False)
        await tab.do("answer", "Ada")
        for command in ("state", "reload"):
            await tab.do(command)
            state = await tab.shows("hi", "[('The page', 'shelves')]")
            assert state["raw"][1] == {"colour": "red", "name": "Ada"}


async def test_subagents_and_a_surface_whose_button_works(host):
    server = await host(research)
    async with Tab("copilotkit", server.url) as tab:
        await tab.do("send", "owls")
        await tab.until(lambda state: "Scripted report: owls" in state["drawn"], busy=False)
        await tab.do("reload")
        state = await tab.until(lambda state: "Save the report" in state["drawn"], busy=False)
        [_, (_, answer)] = state["messages"]
        assert answer.startswith("This is a scripted answer")
        await tab.do("click")
        await tab.until(questions=1, busy=False)
        await tab.do("approve")
        await tab.until(lambda state: state["messages"][2:] == [["assistant", "Saved, or so the script says."]])


@pytest.mark.parametrize("form", ["", "&single"])
async def test_threads(host, form):
    async def agent(run):
        return "ok"

    server = await host({"default": agent, "other": agent})
    for thread in "abc":
        await server.run(thread=thread)
    await server.run(thread="elsewhere", agent="other")
    suggest = {"threadId": "s", "messages": [user("?")], "tools": [{"name": "copilotkitSuggest"}]}
    await server.http.post(f"{BASE}/agent/default/run", json=suggest)
    async with Tab("copilotkit", server.url, f"t?threads{form}") as tab:

        async def lists(*threads):
            await tab.until(lambda state: sorted(state["threads"]) == list(threads), error=None)

        async def stored(thread, test):
            async with server.follow(thread) as feed:
                await feed.until(test)

        await lists(["b", "hi"], ["c", "hi"])
        await tab.do("threads", "fetchMoreThreads")
        await lists(["a", "hi"], ["b", "hi"], ["c", "hi"])
        await tab.do("threads", "renameThread", "a", "Owls")
        await stored("a", lambda event: event.get("title") == "Owls")
        await tab.do("threads", "archiveThread", "b")
        await stored("b", lambda event: event.get("metadata") == {"archived": True})
        async with server.follow("c") as feed:
            await tab.do("threads", "deleteThread", "c")
            await feed.until(None)
        await tab.do("reload")
        await lists(["a", "Owls"])
        await tab.do("threads", "unarchiveThread", "b")
        await stored("b", lambda event: event.get("metadata") == {})


async def test_bad_requests_and_other_peoples_threads(host, upstream):
    async def identify(request):
        return request.headers.get("x-user")

    server = await host(Remote(dialect="openai-chat", url=upstream.url), identify)

    async def post(path, body, who="ann"):
        response = await server.http.post(BASE + path, json=body, headers={"x-user": who} if who else {})
        return response.status_code, response.json().get("error") or response.json()

    run = {"threadId": "t", "runId": "r", "messages": [user("hi")]}
    async with server.stream("POST", f"{BASE}/agent/default/run", json=run, headers={"x-user": "ann"}) as feed:
        for path in ("/agent/default/run", "/threads/t/archive"):
            assert await post(path, run, "bob") == (404, "unknown_thread")
        assert await post("/agent/default/stop/t", {}, "bob") == (200, {"stopped": False})
        listing = {"method": "resource/request", "params": {"path": "/threads"}}
        assert await post("", listing, "bob") == (200, {"threads": [], "nextCursor": None})
        assert (await post("", {"method": "info"}, None))[0] == 401
        assert await post("/agent/nobody/run", run) == (404, "unknown_agent")
        for body in ({"method": "transcribe"}, {"method": "agent/stop"}, {"method": "agent/run", "body": [1]}):
            assert await post("", body) == (400, "invalid_request")
        assert await post("/agent/default/stop/t", {"runId": "one-that-joined"}) == (200, {"stopped": True})
        assert (await feed.until("RUN_FINISHED"))["outcome"] == {"type": "cancelled"}
    async with server.stream(
        "POST", f"{BASE}/agent/default/run", json=run | {"runId": "next"}, headers={"x-user": "ann"}
    ):
        await post("/agent/default/stop/t", {"runId": "r"})
        assert await post("/agent/default/stop/t", {}) == (200, {"stopped": True})
