"""Real graphs, in the process and under `langgraph dev`."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import time
import uuid
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import httpx
import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.types import interrupt

from runwire import Caller, Remote
from runwire.backends.langgraph import LangGraph
from runwire.backends.settings import ConfigError
from tests.backends import langgraph_graphs as graphs
from tests.support.gateway import Gateway, said, text_of
from tests.support.streams import ROOT

WHOLE = f"{graphs.COUNTED}half {graphs.COUNTED}end"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """With no key in its environment, and these switches, the dev server contacts nothing."""
    folder = tmp_path_factory.mktemp("langgraph")
    served = {build.__name__: f"{graphs.__file__}:served_{build.__name__}" for build in graphs.BUILDERS}
    (folder / "langgraph.json").write_text(json.dumps({"dependencies": ["."], "graphs": served}))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    quiet = ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2", "LANGGRAPH_CLI_NO_ANALYTICS", "LANGGRAPH_NO_VERSION_CHECK")
    env = {name: os.environ[name] for name in ("PATH", *quiet)} | {"HOME": str(folder)}
    words = [Path(sys.executable).with_name("langgraph"), "dev", "--no-browser", "--no-reload", "--host", "127.0.0.1"]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen([*words, "--port", str(port)], cwd=folder, env=env, stdout=log, stderr=log)
    try:
        url = f"http://127.0.0.1:{port}"
        while not is_up(url):
            assert process.poll() is None, (folder / "log").read_text()
            time.sleep(0.1)
        yield url
    finally:
        process.kill()
        process.wait()


def is_up(url):
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/ok", trust_env=False).is_success
    return False


@pytest.fixture(params=["process", "server"])
def graph(request, host):
    """Hosts a graph of that name, each way in turn."""
    url = request.getfixturevalue("server") if request.param == "server" else None

    async def start(name, identify=None, **options):
        if url:
            return await host(Remote(dialect="langgraph", url=url, model=name, options=options), identify)
        return await host(LangGraph(getattr(graphs, name)(checkpointer=InMemorySaver()), **options), identify)

    return start


class Proxy:
    """A TCP proxy that the test can cut, and keep from accepting."""

    def __init__(self):
        self.accepting = asyncio.Event()
        self.accepting.set()
        self.requests = b""
        self._writers = []

    @asynccontextmanager
    async def before(self, url):
        self._port = int(url.rpartition(":")[2])
        async with await asyncio.start_server(self._serve, "127.0.0.1", 0) as listener:
            try:
                yield f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
            finally:
                self.cut()

    def cut(self):
        while self._writers:
            self._writers.pop().transport.abort()

    async def _serve(self, reader, writer):
        await self.accepting.wait()
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
        self._writers += [writer, far_writer]
        await asyncio.gather(self._copy(reader, far_writer, True), self._copy(far_reader, writer, False))

    async def _copy(self, reader, writer, is_request):
        with suppress(OSError):
            while (data := await reader.read(1 << 16)) and not writer.is_closing():
                self.requests += data if is_request else b""
                writer.write(data)
        writer.close()


def notes(folder):
    return (folder / "notes").read_text().split() if (folder / "notes").exists() else []


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.02)


def of_type(events, type):
    return [event for event in events if event["type"] == type]


async def last_words(client):
    assert (await client.events())[-1]["status"] == "complete"
    return said(await client.view())[-1][1]


async def test_subgraphs_in_parallel_tools_are_subagents_of_their_calls(graph):
    client = await graph("research")
    await client.run()
    events, view = await client.events(), await client.view()
    calls = {call["id"]: call for call in view["toolCalls"]}
    assert {call["status"] for call in calls.values()} == {"success"}
    assert len(of_type(events, "tool.running")) == len(calls) == 4
    assert [(agent["name"], agent["status"]) for agent in view["subagents"]] == [("delegate", "complete")] * 2
    for agent in view["subagents"]:
        call = calls[agent["toolCallId"]]
        topic, own = call["arguments"]["topic"], [m for m in view["messages"] if m["namespace"] == agent["namespace"]]
        assert said({"messages": own}) == [("assistant", ""), ("tool", ""), ("assistant", f"all about {topic}")]
        assert call["result"] == f"all about {topic}"
        assert [c["data"]["query"] for c in view["custom"] if c["namespace"] == agent["namespace"]] == [topic]
    root = [message for message in view["messages"] if not message["namespace"]]
    assert [message["role"] for message in root] == ["user", "assistant", "tool", "tool", "assistant"]
    assert (root[1]["blocks"][0]["kind"], root[1]["blocks"][0]["text"]) == ("reasoning", "Split it.")
    assert [e["name"] for e in of_type(events, "step.started") if not e["namespace"]] == [
        "model",
        "tools",
        "tools",
        "model",
    ]
    assert events[-1]["usage"] == {"input": 60, "output": 30, "cached": 12}
    assert view["state"] == {}
    assert "SIGNED" not in json.dumps(events)


async def test_a_question_in_one_of_two_subgraphs_is_resumed_with_nothing_logged_twice(graph):
    client = await graph("parallel", shown_state=["found"])
    assert (await client.run())[-1]["status"] == "interrupted"
    view = await client.view()
    (question,) = view["interrupts"]
    assert (question["message"], question["schema"]) == ("Which colour?", {"type": "string"})
    assert question["namespace"][0].startswith("right:")
    assert {agent["name"]: agent["status"] for agent in view["subagents"]} == {
        "left": "complete",
        "right": "interrupted",
    }
    await client.answer(question["id"], "blue")
    assert await last_words(client) == "blue and left"
    events, view = await client.events(), await client.view()
    spoken = ["blue and left", "hi", "left is done", "right has a plan", "right needs a colour"]
    assert sorted(text for _, text in said(view) if text) == spoken
    assert [event["data"] for event in of_type(events, "custom")] == ["asking", "answered"]
    assert [event["kind"] for event in of_type(events, "block.started")].count("ui") == len(view["surfaces"]) == 1
    assert [event["name"] for event in of_type(events, "step.started")].count("left") == 1
    assert [agent["status"] for agent in view["subagents"]] == ["complete"] * 2
    assert sorted(view["state"].pop("found")) == ["blue", "left"]
    assert view["state"] == {}


@pytest.mark.parametrize("name", ["approvals", "approvals_per_call"])
async def test_action_requests_are_approved_edited_or_refused(graph, tmp_path, name):
    client = await graph(name)
    await client.run(str(tmp_path))
    view = await client.view()
    whom = {call["id"]: call["arguments"]["to"] for call in view["toolCalls"]}
    answers = {
        "ann": {"approved": True},
        "bob": {"approved": True, "arguments": {"folder": str(tmp_path), "to": "bo"}},
        "cy": {"approved": False, "reason": "Not cy."},
    }
    assert [question["kind"] for question in view["interrupts"]] == ["approval"] * 3
    for question in view["interrupts"]:
        assert notes(tmp_path) == []
        await client.answer(question["id"], answers[whom[question["toolCallId"]]])
    assert await last_words(client) == f"saw {tmp_path}|ai|tool|tool|tool"
    calls = (await client.view())["toolCalls"]
    assert [call["status"] for call in calls] == ["success", "success", "denied"]
    assert "Not cy." in calls[2]["result"]
    assert sorted(notes(tmp_path)) == ["ann", "bo"]


async def test_a_message_in_place_of_an_answer_leaves_no_call_without_a_result(graph, tmp_path):
    client = await graph("approvals")
    await client.run(str(tmp_path))
    await client.run("never mind")
    assert await last_words(client) == f"saw {tmp_path}|ai|tool|tool|tool|never mind"
    assert notes(tmp_path) == []


async def test_what_a_graph_does_on_the_side_neither_doubles_text_nor_enters_its_history(graph):
    client = await graph("awkward")
    await client.run("a")
    await client.run("b")
    assert await last_words(client) == "saw a|ai|b"
    view = await client.view()
    assert [text for _, text in said(view) if text.startswith("A first")] == ["A first draft."] * 2
    assert [(agent["name"], agent["status"]) for agent in view["subagents"]] == [("desk", "complete")] * 2


async def test_a_client_answers_a_call_to_its_own_tool(host):
    def script(messages):
        yield from graphs.calling("pick", of="colours") if len(messages) == 1 else [f"got {messages[-1].text}"]

    async def model(state):
        return {"messages": [await graphs.Stub(script=script).ainvoke(state["messages"])]}

    client = await host(graphs.chain(model).compile(checkpointer=InMemorySaver()))
    (call,) = of_type(await client.run(tools=[{"name": "pick"}]), "tool.started")
    await client.run([{"kind": "toolResult", "toolCallId": call["toolCallId"], "result": "red"}])
    assert await last_words(client) == "got red"


async def test_the_functional_api_and_a_state_that_is_not_json(host):
    @task
    async def draft():
        return await graphs.Stub(script=lambda _: ["A draft."]).ainvoke("go")

    @entrypoint(checkpointer=InMemorySaver())
    async def flow(_):
        await draft()
        return {"verdict": interrupt("Good?")}

    async def odd(_):
        return {"draft": {(1, 2): object(), "said": graphs.AIMessage("x", response_metadata={"secret": 1})}}

    built = {"flow": flow, "odd": graphs.chain(odd, state=graphs.Counted).compile()}
    client = await host({name: LangGraph(each, shown_state=["verdict", "draft"]) for name, each in built.items()})
    (question,) = of_type(await client.run(agent="flow"), "interrupt.raised")
    await client.answer(question["interruptId"], "yes")
    await client.events()
    view = await client.view()
    assert (said(view), view["state"]) == ([("user", "hi"), ("assistant", "A draft.")], {"verdict": "yes"})
    await client.run(agent="odd")
    assert (await client.view())["state"]["draft"] == {"(1, 2)": None, "said": {"type": "ai", "content": "x"}}


async def test_a_breakpoint_is_a_question(graph):
    client = await graph("breakpoints")
    (question,) = of_type(await client.run(), "interrupt.raised")
    assert question["data"] == {"next": ["second"]}
    await client.answer(question["interruptId"], True)
    await client.events()
    assert [text for _, text in said(await client.view())] == ["hi", "one", "two"]


async def test_each_branch_goes_on_from_its_own_checkpoint(graph):
    client = await graph("chat", shown_state=["turns"])
    first, second = [(await client.run(text))[0]["runId"] for text in "ab"]
    await client.run("c", parentRunId=first)
    assert (await last_words(client), (await client.view())["state"]) == ("saw a|ai|c", {"turns": 2})
    await client.run("d", parentRunId=None)
    assert await last_words(client) == "saw d"
    await client.run("e", parentRunId=second)
    assert (await last_words(client), (await client.view())["state"]) == ("saw a|ai|b|ai|e", {"turns": 3})
    asked = [message for message in (await client.view())["messages"] if message["role"] == "user"][1]
    again = {"threadId": "t", "runId": "again", "messages": [{"id": asked["id"], "role": "user", "content": "b"}]}
    (await client.http.post("/agents/default/ag-ui", json=again)).raise_for_status()
    assert (await last_words(client), (await client.view())["state"]) == ("saw a|ai|b", {"turns": 2})


async def test_a_stop_reaches_the_graph_and_the_thread_goes_on(graph, tmp_path):
    client = await graph("chat")
    run = (await client.post(str(tmp_path))).json()["runId"]
    async with client.follow() as feed:
        await feed.until_text(f"saw {tmp_path}")
    await until(lambda: notes(tmp_path))
    await client.cancel(run)
    await until(lambda: "stopped" in notes(tmp_path))
    await client.run("next")
    assert await last_words(client) == f"saw {tmp_path}|ai|next"


async def test_an_error_fails_its_subagent_and_the_run_without_being_quoted(graph, tmp_path):
    (tmp_path / "open").touch()
    client = await graph("broken")
    await client.run(str(tmp_path))
    events = await client.events()
    assert [event["status"] for event in of_type(events, "subagent.finished") + events[-1:]] == ["failed"] * 2
    assert "hunter2" not in json.dumps(events)


async def test_only_the_listed_state_goes_in_and_hidden_state_stays_out(graph):
    client = await graph("chat", client_state=["draft"])
    await client.run(state={"draft": "mine", "other": 1})
    assert (await client.view())["state"] == {"draft": "mine"}


async def test_unlisted_state_stays_out_by_every_door(graph):
    client = await graph("secretive", shown_state=["turns"])
    (question,) = of_type(await client.run(), "interrupt.raised")
    assert "draft" not in json.dumps(await client.events())
    view = await client.settled(await client.answer(question["interruptId"], "yes"))
    assert [text for _, text in said(view) if text] == ["hi", "A draft."]
    assert [view["state"], view["subagents"][0]["state"]] == [{"turns": 1}] * 2
    assert view["toolCalls"][0]["result"] == "noted"
    assert "HIDDEN" not in json.dumps(await client.events())


async def ann(_):
    return Caller("ann", "acme")


async def test_the_caller_reaches_a_server(host, server):
    body = {"config": {"configurable": {"plan": "{{tenant}}-pro"}}}
    client = await host(Remote(dialect="langgraph", url=server, model="whoami", body=body), ann)
    await client.run(context=[{"description": "page", "value": 3}])
    assert json.loads(await last_words(client)) == ["ann", "acme", "acme-pro", [{"description": "page", "value": 3}]]


async def test_prepare_gives_the_input_and_config(host):
    async def prepare(request):
        return {"input": {"messages": [("user", request.text.upper())]}, "config": {"configurable": {"plan": "pro"}}}

    client = await host({name: LangGraph(getattr(graphs, name)(), prepare=prepare) for name in ("whoami", "chat")}, ann)
    await client.run(agent="whoami")
    assert json.loads(await last_words(client)) == ["ann", "acme", "pro", []]
    await client.run(agent="chat")
    assert await last_words(client) == "saw HI"


async def test_a_graph_without_a_checkpointer_gets_the_whole_history(host):
    outer = graphs.StateGraph(graphs.MessagesState).add_node("inner", graphs.chat()).add_edge(graphs.START, "inner")
    client = await host({"chat": graphs.chat(), "outer": outer.compile(), "asks": graphs.parallel()})
    for agent, text in zip(["chat", "outer", "outer"], "abc", strict=True):
        await client.run(text, agent=agent)
    assert await last_words(client) == "saw a|ai|b|ai|c"
    assert (await client.run(agent="asks"))[-1]["error"]["code"] == "needs_checkpointer"
    with pytest.raises(ConfigError, match="checkpointer"):
        LangGraph(graphs.chat(), resume=True)


async def test_a_checkpointer_that_has_forgotten_is_given_the_history(host):
    saver = InMemorySaver()
    client = await host(graphs.chat(checkpointer=saver))
    await client.run("a")
    saver.storage.clear()
    await client.run("b")
    assert await last_words(client) == "saw a|ai|b"


async def runs_of(server, run):
    """The server's runs in the thread that holds one of ours."""
    async with httpx.AsyncClient(base_url=server, trust_env=False) as http:
        for thread in (await http.post("/threads/search", json={"limit": 3})).json():
            runs = (await http.get(f"/threads/{thread['thread_id']}/runs")).json()
            if any(listed["metadata"]["runwire_run_id"] == run for listed in runs):
                return runs
    return []


async def test_a_server_that_has_forgotten_never_answers_without_the_history(host, server):
    client = await host(Remote(dialect="langgraph", url=server, model="chat"))
    (run,) = await runs_of(server, (await client.run("a"))[0]["runId"])
    async with httpx.AsyncClient(trust_env=False) as http:
        await http.delete(f"{server}/threads/{run['thread_id']}")
    assert (await client.run("b"))[-1]["error"]["code"] == "cannot_branch"
    await client.run("c")
    assert await last_words(client) == "saw a|ai|b|c"


async def test_a_run_is_stopped_while_it_is_still_in_the_servers_queue(host, server):
    client = await host(Remote(dialect="langgraph", url=server, model="chat", body={"after_seconds": 600}))
    await client.post(runId=(run := uuid.uuid4().hex))
    for status in ("pending", "interrupted"):
        async with asyncio.timeout(30):
            while [listed["status"] for listed in await runs_of(server, run)] != [status]:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
        await client.cancel(run)


async def test_a_dropped_connection_is_rejoined(host, server, cleanup, tmp_path):
    proxy = Proxy()
    url = await cleanup.enter_async_context(proxy.before(server))
    client = await host(Remote(dialect="langgraph", url=url, model="slow"))
    async with client.live(str(tmp_path)) as feed:
        await feed.until_text("half ")
        proxy.cut()
        await until(lambda: b"Last-Event-ID" in proxy.requests)
        (tmp_path / "open").touch()
        await feed.until("block.delta")
        proxy.cut()
    assert await last_words(client) == WHOLE
    assert len(said(await client.view())) == 5
    assert notes(tmp_path) == ["began", "waiting"]


async def test_an_error_while_the_connection_was_down_is_not_lost(host, server, cleanup, tmp_path):
    proxy = Proxy()
    url = await cleanup.enter_async_context(proxy.before(server))
    client = await host(Remote(dialect="langgraph", url=url, model="broken"))
    async with client.live(str(tmp_path)) as feed:
        run = (await feed.until("subagent.started"))["runId"]
        proxy.accepting.clear()
        proxy.cut()
        (tmp_path / "open").touch()
        while (await runs_of(server, run))[0]["status"] != "error":  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        proxy.accepting.set()
        assert (await feed.until("run.finished"))["error"]["code"] == "upstream_error"


@pytest.mark.parametrize("where", ["process", "server"])
async def test_a_run_outlives_a_kill(request, cleanup, tmp_path, where):
    backend = f'adapter = "{graphs.__name__}:Durable"'
    if where == "server":
        backend = f'dialect = "langgraph"\nurl = "{request.getfixturevalue("server")}"\nmodel = "slow"'
    (tmp_path / "runwire.toml").write_text(f"[backends.main]\n{backend}\n[agents.default]\n")
    gateway = await cleanup.enter_async_context(Gateway(tmp_path, "serve", env={"PYTHONPATH": str(ROOT)}))
    async with gateway.live(str(tmp_path)) as feed:
        await feed.until_text("half ")
    await gateway.kill()
    (tmp_path / "open").touch()
    await gateway.start()
    assert await last_words(gateway) == WHOLE
    events, view = await gateway.events(), await gateway.view()
    assert [text[:14] for _, text in said(view)[1:]] == ["First step.", "The same each ", "Never the same", WHOLE[:14]]
    assert len(of_type(events, "custom")) == notes(tmp_path).count("began") == 1
    assert text_of(events).count("half") == (1 if where == "server" else 2)
