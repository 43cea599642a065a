"""Through a second runwire, branches and expiry end as they do when the agent is served directly."""

import asyncio
import json

import pytest
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from runwire import Agent, Remote
from tests.backends.test_a2a import Proxy
from tests.backends.test_pydantic_ai import keeper
from tests.conversations.helpers import texts, until

YES = {"approved": True}


class Keeper:
    """Its model calls the tools that the user names, and then recites what it has been given."""

    def __init__(self):
        self.done, self.model = [], FunctionModel(stream_function=self._stream)
        self.agent = keeper(self, self.done)

    async def _stream(self, messages, info):
        parts = [part for message in messages for part in message.parts]
        names = parts[-1].content.split() if parts[-1].part_kind == "user-prompt" else []
        if names and set(names) <= {"look", "burn"}:
            yield {n: DeltaToolCall(name, json.dumps({"shelf": n})) for n, name in enumerate(names)}
        else:
            yield " ".join(part.content if part.part_kind == "user-prompt" else part.part_kind for part in parts)


@pytest.fixture(params=["direct", "chained"])
def reach(request, host):
    async def start(agent):
        client = await host(agent)
        return client if request.param == "direct" else await host(Remote(dialect="runwire", url=client.url))

    return start


async def answered(client, answer):
    question = next(q for q in (await client.view())["interrupts"] if q["status"] == "open")
    return await client.settled(await client.answer(question["id"], answer))


def last_run(view):
    return view["runs"][-1]["id"]


async def test_from_each_message_of_a_turn(reach):
    client = await reach((agent := Keeper()).agent)
    await client.run("look", runId="r")
    _, call, result, reply = (message["id"] for message in (await client.view())["messages"])
    for point, words, more in ((call, None, ""), (result, None, ""), (result, "e", " e"), (reply, "e", " text e")):
        view = await client.settled(await client.retry("r", fromMessageId=point, input=words))
        assert texts(view)[-1] == f"look tool-call tool-return{more}"
    view = await client.settled(await client.retry(last_run(view)))
    assert (texts(view)[-1], agent.done) == ("look tool-call tool-return text e", ["look"])


@pytest.mark.parametrize("approved", [True, False])
async def test_variants_of_a_run_that_an_approval_started(reach, approved):
    client = await reach((agent := Keeper()).agent)
    await client.run("burn")
    view = await answered(client, {"approved": approved})
    for words, more in ((None, ""), (None, ""), ("e", " e")):
        view = await client.settled(await client.retry(last_run(view), input=words))
        assert (view["runs"][-1]["status"], texts(view)[-1]) == ("complete", f"burn tool-call tool-return{more}")
    view = await client.settled(await client.post("next"))
    assert (texts(view)[-1], len(agent.done)) == ("burn tool-call tool-return e text next", approved)


async def test_variants_of_a_run_that_a_form_started(reach):
    async def agent(run):
        if run.input == "book":
            return f"To {await run.ask('Where?')} {next(attempts)}"
        return "|".join(message.text for message in run.messages)

    attempts = iter("123")
    client = await reach(agent)
    await client.run("book")
    run = last_run(await answered(client, "Oslo"))
    assert texts(await client.settled(await client.retry(run, input="no")))[-1] == "book|no"
    assert texts(await client.settled(await client.retry(run))) == ["book", "To Oslo 2"]


async def test_a_continue_keeps_the_steps_before_any_message(reach):
    async def pay(run):
        done.append("paid")

    async def agent(run):
        await run.subagent("pay", pay)
        if (left := failures.pop()) is not None:
            raise left
        return "Done"

    done, failures = [], [None, ValueError(), ValueError()]
    client = await reach(agent)
    view = await client.settled(await client.post("buy"))
    for _ in range(2):
        view = await client.settled(await client.go_on(last_run(view)))
    assert (texts(view), done) == (["buy", "Done"], ["paid"])


async def test_a_continue_is_refused_if_the_other_server_got_further(host, cleanup):
    async def agent(run):
        await go.wait()
        return "Unseen"

    go, inner = asyncio.Event(), await host(agent)
    proxy = await cleanup.enter_async_context(Proxy(inner.url))
    outer = await host(Remote(dialect="runwire", url=proxy.url, retry_for=0))
    async with outer.live(runId="r") as feed:
        await feed.until("state.patched")
    await proxy.cut()
    await outer.events()
    go.set()
    [head] = (await inner.http.get("/v1/threads")).json()["threads"]
    await inner.events(head["id"])
    proxy.open.set()
    assert (await outer.settled(await outer.go_on("r")))["runs"][-1]["error"]["code"] == "cannot_branch"


@pytest.mark.parametrize("where", ["inner", "outer"])
async def test_one_is_answered_and_one_expires(host, where):
    async def forms(run):
        async def asks(run):
            return await run.ask("Where?", {"type": "string"})

        return str(await asyncio.gather(run.subagent("a", asks), run.subagent("b", asks)))

    async def ending(agent, words, answer):
        inner = await host(Agent(agent, question_timeout=2 if where == "inner" else None))
        backend = Remote(dialect="runwire", url=inner.url)
        client = await host(Agent(backend, question_timeout=2 if where == "outer" else None))
        await client.run(words)
        await answered(client, answer)

        async def has_gone_on():
            return len((await client.view())["runs"]) == 2

        await until(has_gone_on)
        await client.events()
        return await client.view()

    agent = Keeper()
    filled, approved = await asyncio.gather(ending(forms, "go", "x"), ending(agent.agent, "burn burn", YES))
    assert texts(filled)[-1] == "['x', None]"
    assert (approved["runs"][-1]["status"], agent.done) == ("complete", ["burn 0"])


async def test_answers_in_time_to_questions_that_could_expire(host):
    inner = await host(Agent((agent := Keeper()).agent, question_timeout=600))
    client = await host(Remote(dialect="runwire", url=inner.url))
    await client.run("burn burn")
    await answered(client, YES)
    assert (await answered(client, YES))["runs"][-1]["status"] == "complete"
    assert sorted(agent.done) == ["burn 0", "burn 1"]
