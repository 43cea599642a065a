"""The a2a dialect against the official SDK's server."""

import asyncio
from contextlib import suppress

import pytest
from a2a.server.agent_execution import AgentExecutor
from a2a.server.context import ServerCallContext
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, ListTasksRequest, Message, Part, Role, Task, TaskState, TaskStatus
from google.protobuf.json_format import MessageToDict, ParseDict
from starlette.applications import Starlette

from runwire import Agent
from runwire.backends.remote import Remote
from tests.dialects.test_a2a import SURFACE
from tests.support.gateway import said
from tests.support.hosting import serving

FORMS = [(version, binding) for version in ("1.0", "0.3") for binding in ("jsonrpc", "rest")]
each_form = pytest.mark.parametrize(("version", "binding"), FORMS)


class Proxy:
    """A TCP relay on loopback whose connections can be cut, and which can keep new ones waiting."""

    def __init__(self, url):
        self._port = int(url.rpartition(":")[2])
        self._tasks = set()
        self.open = asyncio.Event()
        self.open.set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._relay, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        await self.cut()

    async def cut(self):
        self.open.clear()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks)

    async def _relay(self, reader, writer):
        self._tasks.add(asyncio.current_task())
        with suppress(asyncio.CancelledError, ConnectionError):
            await self.open.wait()
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
            await asyncio.gather(self._pipe(reader, far_writer), self._pipe(far_reader, writer))
        writer.close()

    async def _pipe(self, reader, writer):
        try:
            while data := await reader.read(65536):
                writer.write(data)
        finally:
            writer.close()


def part(**fields):
    return ParseDict(fields, Part())


class Scripted(AgentExecutor):
    """The last word of the user's text names the script. An answer goes to the script that asked."""

    def __init__(self):
        self.heard = []
        self.lingers = False
        self.go, self.went, self.finish, self.cancelled = (asyncio.Event() for _ in range(4))

    async def execute(self, context, queue):
        self.heard.append(MessageToDict(context.message) | {"metadata": context.metadata})
        script = (context.get_user_input().split() or ["plain"])[-1]
        if script == "direct":
            reply = Message(
                message_id="m", role=Role.ROLE_AGENT, context_id=context.context_id, parts=[Part(text="Hi")]
            )
            await queue.enqueue_event(reply)
            return
        task = TaskUpdater(queue, context.task_id, context.context_id)
        submitted = TaskStatus(state=TaskState.TASK_STATE_SUBMITTED)
        new = Task(id=context.task_id, context_id=context.context_id, status=submitted, history=[context.message])
        await queue.enqueue_event(context.current_task or new)
        await (self.answered if context.current_task else getattr(self, script))(task)

    async def cancel(self, context, queue):
        self.cancelled.set()
        await TaskUpdater(queue, context.task_id, context.context_id).cancel()

    async def plain(self, task):
        await task.start_work(task.new_agent_message([Part(text="Thinking")]))
        await task.add_artifact([Part(text="Hello ")], "a")
        await task.add_artifact([Part(text="there")], "a", append=True, last_chunk=True)
        await task.complete(task.new_agent_message([Part(text="Hello there")]))

    async def rich(self, task):
        await task.add_artifact([Part(text="draft")], "a")
        await task.add_artifact([Part(text="final")], "a")
        link = Part(url="https://example.com/a.png", media_type="image/png")
        await task.add_artifact([link, part(data={"n": "1"}), *(part(data=message) for message in SURFACE)], "b")
        await task.complete()

    async def ask(self, task):
        await task.add_artifact([Part(text="So far")], "a")
        await task.requires_input(task.new_agent_message([Part(text="Which city?")]))

    async def login(self, task):
        await task.requires_auth(task.new_agent_message([Part(text="Sign in")]))

    async def answered(self, task):
        await task.start_work()
        await task.add_artifact([Part(text="Booked")], "booking")
        if self.lingers:
            await self.go.wait()
        await task.complete()

    async def slow(self, task):
        await task.start_work(task.new_agent_message([Part(text="Begun")]))
        await task.add_artifact([part(data={"b": "1", "a": "2"}), *(part(data=message) for message in SURFACE)], "d")
        await task.add_artifact([Part(text="draft")], "r")
        await task.add_artifact([Part(text="one ")], "a")
        await self.go.wait()
        await task.add_artifact([Part(text="final")], "r")
        await task.add_artifact([Part(text="two ")], "a", append=True)
        await task.start_work(task.new_agent_message([Part(text="Halfway")]))
        self.went.set()
        await self.finish.wait()
        await task.add_artifact([Part(text="three")], "a", append=True)
        await task.complete()

    async def flood(self, task):
        for n in range(1500):
            await task.add_artifact([Part(text=f"{n} ")], "a", append=n > 0)
            await asyncio.sleep(0)
        await task.complete()

    async def fail(self, task):
        await task.failed(task.new_agent_message([Part(text="secret trace")]))

    async def crash(self, task):
        raise ValueError("secret trace")

    async def reject(self, task):
        await task.reject()

    async def quit(self, task):
        await task.cancel()


@pytest.fixture
async def agent(cleanup):
    agent = Scripted()
    card = AgentCard(name="scripted", capabilities=AgentCapabilities(streaming=True))
    handler = DefaultRequestHandler(agent, InMemoryTaskStore(), card)
    routes = create_jsonrpc_routes(handler, "/", enable_v0_3_compat=True)
    app = Starlette(routes=routes + create_rest_routes(handler, enable_v0_3_compat=True))
    cleanup.push_async_callback(handler.aclose)
    agent.url = await cleanup.enter_async_context(serving(app))
    agent.proxy = await cleanup.enter_async_context(Proxy(agent.url))

    async def completed():
        tasks = await handler.on_list_tasks(ListTasksRequest(), ServerCallContext())
        return tasks.tasks[0].status.state == TaskState.TASK_STATE_COMPLETED

    agent.completed = completed
    return agent


@pytest.fixture
def connect(host, agent):
    return lambda **options: host(Remote(dialect="a2a", url=agent.proxy.url, options=options))


def blocks(view, kind):
    return [block for message in view["messages"] for block in message["blocks"] if block["kind"] == kind]


def answers(view):
    return [text for role, text in said(view) if role == "assistant" and text]


@each_form
async def test_a_conversation_keeps_its_context(connect, agent, version, binding):
    client = await connect(version=version, binding=binding)
    await client.run("direct")
    await client.run("plain", context={"page": "home"})
    await client.events()
    view = await client.view()
    assert answers(view) == ["Hi", "Hello there"]
    assert [block["text"] for block in blocks(view, "status")] == ["Thinking"]
    first, second = agent.heard
    assert first["contextId"] == second["contextId"]
    assert second["parts"] == [{"text": "plain"}]
    assert second["metadata"] == {"context": [{"description": "page", "value": "home"}]}


@each_form
async def test_files_data_and_surfaces_go_both_ways(connect, agent, version, binding):
    client = await connect(version=version, binding=binding)
    file = {"kind": "file", "url": "https://example.com/a.pdf", "name": "a.pdf"}
    await client.run([{"kind": "text", "text": "rich"}, file])
    view = await client.view()
    assert answers(view) == ["final"]
    assert blocks(view, "image")[0]["url"] == "https://example.com/a.png"
    assert blocks(view, "data")[0]["data"] == {"n": "1"}
    assert list(view["surfaces"]) == ["s"]
    assert agent.heard[0]["parts"][1] == {"url": file["url"], "filename": "a.pdf", "mediaType": "application/pdf"}
    await client.run([{"kind": "action", "name": "buy", "surfaceId": "s"}])
    assert agent.heard[1]["parts"][0]["data"]["action"]["name"] == "buy"
    await client.events()


@pytest.mark.parametrize(("version", "binding"), FORMS[:3])
async def test_an_inline_file_arrives_unchanged(connect, agent, version, binding):
    client = await connect(version=version, binding=binding)
    await client.run([{"kind": "image", "url": "data:image/png;base64,AAEC"}])
    assert agent.heard[0]["parts"] == [{"raw": "AAEC", "mediaType": "image/png"}]


@each_form
async def test_a_question_is_answered_on_its_task(connect, agent, version, binding):
    client = await connect(version=version, binding=binding)
    assert (await client.run("ask"))[-1]["status"] == "interrupted"
    [question] = (await client.view())["interrupts"]
    assert (question["kind"], question["message"]) == ("input", "Which city?")
    await client.answer(question["id"], "Oslo")
    assert (await client.events())[-1]["status"] == "complete"
    assert answers(await client.view()) == ["So far", "Booked"]
    assert (agent.heard[1]["taskId"], agent.heard[1]["parts"]) == (agent.heard[0]["taskId"], [{"text": "Oslo"}])
    await client.run("plain")
    assert agent.heard[2]["taskId"] != agent.heard[0]["taskId"]


async def test_a_new_message_goes_to_the_task_that_waits(connect, agent):
    client = await connect()
    await client.run("login")
    assert (await client.view())["interrupts"][0]["kind"] == "auth"
    await client.run("done")
    assert agent.heard[1]["taskId"] == agent.heard[0]["taskId"]


@pytest.mark.parametrize("binding", ["jsonrpc", "rest"])
@pytest.mark.parametrize(
    ("script", "ending"),
    [("fail", "upstream_error"), ("crash", "upstream_error"), ("reject", "upstream_rejected"), ("quit", "cancelled")],
)
async def test_endings(connect, binding, script, ending):
    events = await (await connect(binding=binding)).run(script)
    assert events[-1].get("error", {}).get("code", events[-1]["status"]) == ending
    assert "secret" not in str(events)


@each_form
async def test_an_agent_that_does_not_stream(connect, version, binding):
    client = await connect(version=version, binding=binding, streaming=False)
    await client.run("plain")
    assert answers(await client.view()) == ["Hello there"]


async def test_a_branch_starts_afresh_with_its_own_history(connect, agent):
    client = await connect()
    await client.run("first plain", runId="r1")
    await client.run("abandoned plain")
    await client.run("other plain", parentRunId="r1")
    await client.run("more plain")
    first, _, other, more = agent.heard
    assert first["contextId"] != other["contextId"] == more["contextId"]
    assert "User: first plain\n\nAssistant: Hello there" in other["parts"][0]["text"]
    assert "abandoned" not in str(other)
    assert len(more["parts"]) == 1


@pytest.mark.parametrize("how", ["retry", "edit", "fork"])
async def test_a_task_that_has_had_its_answer_is_not_used_again(connect, agent, how):
    client = await connect()
    await client.run("ask", runId="r")
    view = await client.settled(await client.answer((await client.view())["interrupts"][0]["id"], "Oslo plain"))
    run, given = view["runs"][-1]["id"], {} if how == "retry" else {"input": "Rome plain"}
    again = client.post(parentRunId="r", **given) if how == "fork" else client.retry(run, **given)
    assert (await client.settled(await again))["runs"][-1]["status"] == "complete"
    first, _, last = agent.heard
    earlier, new = (part["text"] for part in last["parts"])
    assert (last["contextId"] != first["contextId"], new) == (True, given.get("input", "Oslo plain"))
    assert ("Which city?" in earlier, (earlier + new).count("Oslo")) == (True, 1)


async def test_a_question_left_on_another_branch_is_answered_on_its_task(connect, agent):
    client = await connect()
    await client.run("ask", runId="r")
    [question] = (await client.view())["interrupts"]
    await client.settled(await client.retry("r", input="plain"))
    assert answers(await client.settled(await client.answer(question["id"], "Oslo"))) == ["So far", "Booked"]
    assert agent.heard[2]["taskId"] == agent.heard[0]["taskId"]


async def elsewhere(run):
    return "Elsewhere"


async def test_it_is_told_of_another_backends_turns(host, agent):
    client = await host(
        Agent({"default": Remote(dialect="a2a", url=agent.url), "b": elsewhere}, client_backends=["default", "b"])
    )
    for backend in (None, "b", None, None):
        await client.run("plain", backend=backend)
    first, back, more = agent.heard
    assert first["contextId"] != back["contextId"] == more["contextId"]
    assert "Assistant: Elsewhere" in back["parts"][0]["text"]


@each_form
async def test_cancel_reaches_the_agent(connect, agent, version, binding):
    client = await connect(version=version, binding=binding)
    async with client.live("slow", runId="r") as feed:
        await feed.until_text("one ")
        await client.cancel("r")
    await asyncio.wait_for(agent.cancelled.wait(), 10)


async def go_on_unheard(agent, *, to_the_end):
    agent.go.set()
    await agent.went.wait()
    if to_the_end:
        agent.finish.set()
        while not await agent.completed():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def check_reconciled(client, agent):
    async with client.follow() as feed:
        await feed.until(lambda event: "two" in event.get("delta", ""))
    agent.finish.set()
    assert (await client.events())[-1]["status"] == "complete"
    view = await client.view()
    assert "".join(answers(view)).replace("final", "", 1) == "one two three"
    assert "final" in answers(view)
    assert [block["text"] for block in blocks(view, "status")] == ["Begun", "Halfway"]
    assert (len(blocks(view, "data")), len(blocks(view, "ui")), len(agent.heard)) == (1, len(SURFACE), 1)


@each_form
@pytest.mark.parametrize("ended", [False, True])
async def test_a_dropped_connection_is_taken_up(connect, agent, version, binding, ended):
    client = await connect(version=version, binding=binding)
    async with client.live("slow") as feed:
        await feed.until_text("one ")
    await agent.proxy.cut()
    await go_on_unheard(agent, to_the_end=ended)
    agent.proxy.open.set()
    await check_reconciled(client, agent)


@pytest.mark.parametrize("ended", [False, True])
async def test_a_run_is_taken_up_after_a_crash(serve, agent, ended):
    gateway = await serve("", dialect="a2a", url=agent.url)
    async with gateway.live("slow") as feed:
        await feed.until_text("one ")
    await gateway.kill()
    await go_on_unheard(agent, to_the_end=ended)
    await gateway.start()
    await check_reconciled(gateway, agent)


async def test_a_crash_after_an_answer_repeats_nothing_of_the_task(serve, agent):
    gateway, agent.lingers = await serve("", dialect="a2a", url=agent.url), True
    await gateway.run("ask")
    await gateway.answer((await gateway.view())["interrupts"][0]["id"], {"city": "Oslo"})
    async with gateway.follow() as feed:
        await feed.until_text("Booked")
    await gateway.kill()
    await gateway.start()
    agent.go.set()
    assert (await gateway.events())[-1]["status"] == "complete"
    view = await gateway.view()
    assert (answers(view), len(view["interrupts"])) == (["So far", "Booked"], 1)


async def test_a_drop_in_a_fast_stream(connect, agent):
    client = await connect()
    async with client.live("flood") as feed:
        await feed.until("block.delta")  # the user's own
        await feed.until("block.delta")
    await agent.proxy.cut()
    agent.proxy.open.set()
    assert (await client.events())[-1]["status"] == "complete"
    assert "".join(answers(await client.view())).split() == list(map(str, range(1500)))
