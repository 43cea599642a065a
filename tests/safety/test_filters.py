"""Content filters, the event hook, a rule against a remote agent's tool, and the limits of a run."""

import asyncio
import base64
import json
import re
from functools import partial

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from runwire import Agent, Blocked, Caller, Remote, Runwire
from runwire.backends.settings import ConfigError
from runwire.dialects import registry
from runwire.dialects.reader import BodyReader
from runwire.policy.texts import TextStream, masked
from runwire.policy.words import Words
from runwire.runtime.limits import Limits
from runwire.server.config import Config
from tests.conversations.helpers import BOOK, calling, model_agent, sent, statuses, texts, until
from tests.dialects.test_any_dialect import samples
from tests.frontends.tabs import FRONTENDS, Tab
from tests.safety.secrets import KEY
from tests.support.gateway import assert_problem, text_of
from tests.support.hosting import hosting
from tests.support.streams import chat_answer, chunk, fragment, sse

WORDS = {"words": ["Dark Plan", "禁词"]}


def ending(events):
    return events[-1]["status"], events[-1]["finish"]


async def test_words_are_masked_on_the_side_that_is_named(host, upstream):
    filters = [WORDS | {"action": "mask", "on": "output"}, {"patterns": [r"#\d+"], "action": "mask", "on": "input"}]
    client = await host(model_agent(upstream, filters=filters))
    upstream.answer(chat_answer(*"A DARK\nplan, #1, a dark planet, 这个禁词。"))
    await client.run("dark plan #12")
    assert sent(upstream) == ["dark plan [masked:filter]"]
    assert texts(await client.view())[1] == "A [masked:filter], #1, a dark planet, 这个[masked:filter]。"


async def test_blocked_output_ends_the_run_and_its_backend_and_nothing_after_it_is_kept(host, upstream):
    client = await host(model_agent(upstream, filters=[WORDS], client_tools=[BOOK]))
    async with client.live() as feed:
        exchange = await upstream.next()
        exchange.say("Here is the dark")
        await feed.until_text("Here is the ")
        exchange.send(sse(chunk(content=" plan, and more"), fragment(0, "c", "book", '{"seat": 1}')))
        await asyncio.wait_for(exchange.closed.wait(), 10)
    assert ending(await client.events()) == ("complete", "content_filter")
    upstream.answer(sse(chunk(content="禁词"), fragment(0, "d", "book", '{"seat": 1}'), chunk("tool_calls"), "[DONE]"))
    assert ending(await client.run()) == ("complete", "content_filter")
    view = await client.view()
    assert (texts(view), view["toolCalls"]) == (["hi", "Here is the ", "hi"], [])


async def test_a_tool_that_follows_blocked_words_does_not_run(host):
    ran = []

    async def agent(run):
        await run.text("the dark plan")
        await run.call(lambda: ran.append(1))

    client = await host(Agent(agent, filters=[WORDS]))
    assert (ending(await client.run()), ran) == (("complete", "content_filter"), [])


@pytest.mark.parametrize("frontend", FRONTENDS)
async def test_blocked_input_never_reaches_the_backend_and_a_stock_client_goes_on(frontend, host, upstream):
    client = await host(model_agent(upstream, filters=[WORDS]))

    async def has_runs(count):
        return len((await client.http.get("/v1/threads/t")).json().get("runs", [])) == count

    upstream.answer(chat_answer("Fine, ", "no dark plan here"))
    async with Tab(frontend, client.url) as tab:
        for n, said in enumerate(["Tell me a dark plan", "Hello"], 1):
            await tab.do("send", said)
            await until(partial(has_runs, n))
            await tab.until(busy=False)
        assert tab.state["messages"][-1][1].startswith("Fine, no")
    assert len(upstream.exchanges) == 1
    assert "Tell me" not in str(upstream.exchanges[0].body)
    assert [run["finish"] for run in (await client.view())["runs"]] == ["content_filter"] * 2


async def test_a_blocked_answer_leaves_its_question_open_and_context_is_input_too(host):
    async def agent(run):
        await run.text(await run.ask("Name?"))

    client = await host(Agent(agent, filters=[WORDS | {"on": "input"}]))
    (question,) = (await client.settled(await client.post()))["interrupts"]
    assert_problem(await client.answer(question["id"], "dark plan"), 400, "content_filter")
    assert texts(await client.settled(await client.answer(question["id"], "Kit")))[-1] == "Kit"
    assert ending(await client.run(context={"page": {"a": ["禁词"]}})) == ("complete", "content_filter")


async def test_a_hook_reads_whole_sentences_without_secrets(host, upstream):
    read = []

    async def moderate(text, side):
        read.append((side, text))
        await asyncio.sleep(0)
        if "forbidden" in text:
            raise Blocked
        return text.replace("rude", "kind") if "rude" in text else None

    client = await host(model_agent(upstream, filters=[{"hook": moderate}]))
    async with client.live(f"rude {KEY}") as feed:
        exchange = await upstream.next()
        exchange.say(*"A ru", "de word. The for")
        await feed.until_text("A kind word. ")
        exchange.finish("bidden one.")
    assert ending(await client.events()) == ("complete", "content_filter")
    assert texts(await client.view()) == ["kind [masked:secret]", "A kind word. "]
    assert read == [("input", "rude [masked:secret]"), ("output", "A rude word. "), ("output", "The forbidden one.")]


async def test_a_filter_that_fails_lets_nothing_through(host, upstream):
    async def broken(text, side):
        return 1 / 0 if "x" in text else True if "y" in text else None

    client = await host(model_agent(upstream, filters=[{"hook": broken}]))
    assert_problem(await client.post("x"), 503, "hook_failed")
    upstream.answer(chat_answer("y"))
    await client.run()
    view = await client.view()
    assert (texts(view), view["runs"][0]["error"]["code"]) == (["hi"], "hook_failed")


def test_a_file_of_words_is_read_as_people_save_it(tmp_path):
    (tmp_path / "words.txt").write_bytes("\ufeffdark plan \r\n\r\n禁词\r\n".encode())
    config = '[backends.m]\ndialect = "ollama"\nurl = "http://127.0.0.1:9"\nmodel = "m"\n[[agents.a.filters]]\n'
    (tmp_path / "runwire.toml").write_text(config + 'words_file = "words.txt"')
    (agent,) = Runwire(config=tmp_path / "runwire.toml", identify=None).agents
    (_, words), *_ = agent.policy.input.patterns
    assert masked("a Dark plan, 禁词, and so on", [words]) == "a [masked:blocked], [masked:blocked], and so on"
    for line, said in [('words_file = "none.txt"', "cannot be read"), ('words = [" "]', "needs some words")]:
        (tmp_path / "runwire.toml").write_text(config + line)
        with pytest.raises(ConfigError, match=said):
            Runwire(config=tmp_path / "runwire.toml", identify=None)


async def test_the_event_hook_drops_reshapes_and_derives(host):
    async def agent(run):
        await run.reasoning("Hm.")
        await run.call(search, query="owls")
        await run.call(audit)
        await run.custom("debug", 1)
        await run.text("Owls hoot.")

    def search(query):
        return {"hits": ["a", "b"], "raw": "x" * 100}

    def audit():
        return "noted"

    async def shape(event, request):
        if event.get("kind") == "reasoning" or event["channel"] == "custom:debug" or event.get("name") == "audit":
            return None
        if event["type"] == "tool.finished":
            hits = {"type": "custom", "channel": "custom:hits", "data": [*event["result"]["hits"], KEY]}
            return [event | {"result": "2 hits"}, hits]
        return event

    client = await host(Agent(agent, event_hook=shape))
    await client.run()
    logged, view = json.dumps(await client.events()), await client.view()
    assert not [word for word in ("Hm.", "audit", "noted", "debug", "xxx") if word in logged]
    assert [(call["name"], call["result"]) for call in view["toolCalls"]] == [("search", "2 hits")]
    assert [(item["name"], item["data"]) for item in view["custom"]] == [("hits", ["a", "b", "[masked:secret]"])]
    assert texts(view)[-1] == "Owls hoot."


@pytest.mark.parametrize(
    ("type", "answer", "said"),
    [
        ("tool.started", lambda event: None, "a call that the client is to run"),
        ("tool.ready", lambda event: event | {"arguments": {"seat": 2}}, "may not change the arguments"),
        ("tool.ready", lambda event: {"type": "run.finished", "status": "complete"}, "may derive only"),
        ("tool.ready", lambda event: {"type": "state.patched", "patch": [{"op": "remove", "path": "/x"}]}, "not apply"),
        ("tool.ready", lambda event: "text", "must return an event"),
        ("tool.ready", lambda event: 1 / 0, "The server's log says why"),
    ],
)
async def test_a_hook_that_asks_for_the_impossible_fails_the_run(type, answer, said, host, upstream):
    async def shape(event, request):
        return answer(event) if event["type"] == type else event

    client = await host(model_agent(upstream, event_hook=shape, client_tools=[BOOK]))
    upstream.answer(calling(("c", "book", {"seat": 1})))
    view = await client.settled(await client.post())
    assert said in view["runs"][0]["error"]["message"]
    assert "ready" not in statuses(view).values()


class Replayed:
    def __init__(self, dialect):
        self.dialect = dialect

    async def generate(self, request, writer):
        reader, body = BodyReader(registry.load(self.dialect), writer), samples(self.dialect).RICH
        for at in range(0, len(body), 700):
            reader.feed(body[at : at + 700])
            await writer.outbox.drain()
        reader.close()


@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(st.sampled_from([name for name in registry.NAMES if name != "mapped"]), st.randoms(use_true_random=True))
def test_whatever_a_hook_drops_the_log_is_well_formed(tmp_path_factory, dialect, random):
    async def keep(event, request):
        return event

    async def drop(event, request):
        return None if random.random() < 0.2 and (event["type"] != "tool.started" or "executor" in event) else event

    async def scenario():
        backend = Replayed(dialect)
        agents = {"default": backend, "keep": Agent(backend, event_hook=keep), "drop": Agent(backend, event_hook=drop)}
        async with hosting(Runwire(agents, identify=None, store=tmp_path_factory.mktemp("s") / "s.db")) as client:
            for name in agents:
                await client.run(thread=name, agent=name)
                await client.events(name)  # checks the grammar
            return [await client.view(name) for name in agents]

    plain, kept, dropped = asyncio.run(scenario())
    assert (texts(kept), kept["state"], kept["runs"][0]["finish"]) == (
        texts(plain),
        plain["state"],
        plain["runs"][0]["finish"],
    )
    error = dropped["runs"][0].get("error", {}).get("message", "")
    assert "broke the stream" not in error or "patch does not apply" in error


async def test_a_rule_against_a_remote_agents_tool_ends_the_run(host, upstream):
    async def identify(request):
        return Caller("someone", roles=request.headers.get("x-roles", "").split())

    remote = Remote(dialect="vercel-ui", url=upstream.url)
    client = await host(Agent(remote, tools={"sh*": "deny"}, roles={"admin": {"tools": {"shell": "allow"}}}), identify)
    begun = sse({"type": "start"}, {"type": "tool-input-start", "toolCallId": "c", "toolName": "shell"})
    async with client.live(tools=[{"name": "shell"}]) as feed:  # a client cannot claim it
        (exchange := await upstream.next()).send(begun)
        assert (await feed.until(None))[-1]["error"]["code"] == "tool_denied"
        await asyncio.wait_for(exchange.closed.wait(), 10)
    client.http.headers["x-roles"] = "admin"
    upstream.answer(begun + sse({"type": "tool-output-available", "toolCallId": "c", "output": 1}, {"type": "finish"}))
    assert (await client.run(thread="admins"))[-1]["status"] == "complete"
    with pytest.raises(ConfigError, match=r"roles\.admin\.tools: .* cannot be enforced"):
        Runwire(Agent(remote, roles={"admin": {"tools": {"shell": "ask"}}}), identify=None)


@pytest.fixture
def limited(cleanup, tmp_path):
    async def start(agent, identify=None, **limits):
        wire = Runwire(agent, identify=identify, config=Config(str(tmp_path / "s.db"), limits=Limits(**limits)))
        return await cleanup.enter_async_context(hosting(wire))

    return start


@pytest.mark.parametrize("screened", [False, True])
async def test_a_run_is_limited_in_size(screened, limited):
    async def agent(run):
        for _ in range(int(run.input)):
            await run.text("word " * 200)

    client = await limited(Agent(agent, filters=[WORDS] * screened), run_mib=2)
    assert (await client.run("2090"))[-1]["status"] == "complete"
    events = await client.run(str(10**9))
    assert events[-1]["error"]["code"] == "run_too_large"
    assert len(text_of(events)) < 5 << 20


async def test_a_run_is_limited_in_length(limited):
    async def agent(run):
        await asyncio.sleep(float(run.input))

    client = await limited(agent, run_seconds=2)
    under, over = await asyncio.gather(client.run("1.2", "a"), client.run("3600", "b"))
    assert (under[-1]["status"], over[-1]["error"]["code"]) == ("complete", "run_too_long")


@pytest.mark.parametrize("has_users", [True, False])
async def test_open_runs_are_limited_for_each_user(has_users, limited):
    async def identify(request):
        return request.headers.get("x-user", "one")

    async def agent(run):
        await asyncio.Event().wait()

    client = await limited(agent, identify if has_users else None, runs_per_user=3)
    answers = await asyncio.gather(*(client.post(thread=f"t{n}") for n in range(30)))
    started = [answer.json() for answer in answers if answer.status_code == 202]
    assert len(started) == (3 if has_users else 30)
    if has_users:
        assert_problem(await client.post(), 429, "too_many_runs")
        assert (await client.post(thread=started[0]["threadId"], ifBusy="cancel")).status_code == 202
        await client.cancel(started[1]["runId"], started[1]["threadId"])
        assert (await client.post()).status_code == 202
        client.http.headers["x-user"] = "two"
        assert (await client.post(thread="other")).status_code == 202


TEXT_FILE = "data:text/plain;base64," + base64.b64encode(b"a dark plan").decode()


@pytest.mark.parametrize(
    "body",
    [
        {"context": {"x": {"arguments": "dark plan"}}},
        {"context": {"x": {"dark plan": 1}}},
        {"state": {"notes": ["dark\u00a0plan"]}},
        {"input": [{"kind": "text", "text": "dark p"}, {"kind": "text", "text": "lan"}]},
        {"input": [{"kind": "text", "text": "dark"}, {"kind": "text", "text": "plan"}]},
        {"input": [{"kind": "file", "url": TEXT_FILE}]},
        {"input": [{"kind": "file", "url": "https://example.com/a.pdf", "name": "dark plan"}]},
    ],
)
async def test_every_way_in_is_filtered(body, host, upstream):
    client = await host(model_agent(upstream, filters=[WORDS | {"on": "input"}]))
    upstream.answer(chat_answer("Fine."))
    assert ending(await client.run(**body)) == ("complete", "content_filter")
    assert ending(await client.run("go on")) == ("complete", "stop")
    (exchange,) = upstream.exchanges
    assert not re.search("dark|base64", str(exchange.body))


async def test_an_earlier_blocked_message_blocks_no_later_turn_nor_does_quoting_its_placeholder(host, upstream):
    client = await host(model_agent(upstream, filters=[WORDS]))
    upstream.answer(chat_answer("You said [masked:blocked]."))
    messages = [{"role": "user", "content": text} for text in ("a dark plan", "Sorry.")]
    answer = await client.http.post("/openai/v1/chat/completions", json={"model": "default", "messages": messages})
    assert answer.json()["choices"][0]["finish_reason"] == "stop"
    assert "dark" not in str(sent(upstream))


async def test_a_hook_is_asked_once_about_a_large_context_and_not_at_all_after_a_stop(host):
    asked, slow = [], asyncio.Event()

    async def moderate(text, side):
        asked.append(side)
        if side == "output":
            await slow.wait()

    async def agent(run):
        for n in range(12):
            await run.status(f"Step {n}")
        await asyncio.Event().wait()

    client = await host(Agent(agent, filters=[{"hook": moderate}]))
    run = (await client.post(context={"rows": [f"row {n}" for n in range(2000)]})).json()["runId"]
    await until(lambda: "output" in asked)
    stopping = asyncio.create_task(client.cancel(run))
    await asyncio.sleep(0.5)
    slow.set()
    assert (await stopping).json()["status"] == "cancelled"
    assert asked == ["input", "input", "output"]


async def test_a_backends_patch_finds_a_filtered_key_of_the_clients_state(host):
    async def agent(run):
        await run.patch_state({"op": "replace", "path": "/禁词/n", "value": 2})

    client = await host(Agent(agent, filters=[WORDS | {"on": "output", "action": "mask"}]))
    await client.run(state={"禁词": {"n": 1}})
    assert list((await client.view())["state"].values()) == [{"n": 2}]


@settings(max_examples=300)
@given(
    st.lists(st.text("ab 禁", min_size=1, max_size=5).filter(str.strip), min_size=1), st.text("abAB 禁.", max_size=12)
)
def test_a_list_of_words_finds_what_each_would_however_it_streams(words, text):
    def alone(word):
        first, last = (r"\b" * word.strip()[at].isascii() for at in (0, -1))
        return re.compile(first + " +".join(word.split()) + last, re.ASCII | re.IGNORECASE)

    finder, stream = Words("w", words), TextStream([Words("w", words)])
    ends = {at: [found.end() for word in words if (found := alone(word).match(text, at))] for at in range(len(text))}
    assert [span[:2] for span in finder.spans(text, 0)] == [(at, max(found)) for at, found in ends.items() if found]
    assert "".join(map(stream.feed, text)) + stream.close() == masked(text, [finder])


@pytest.mark.parametrize("is_async", [True, False])
@pytest.mark.parametrize("said", ["a dark plan", "a fine plan"])
async def test_a_graphs_tool_waits_for_the_filters(said, is_async, host):
    ran = []

    async def look():
        ran.append(1)

    def model(state):
        return {"messages": [AIMessage(said, tool_calls=[{"name": "look", "args": {}, "id": "c"}])]}

    made = tool("look", description="Looks.")(look if is_async else lambda: ran.append(1))
    graph = StateGraph(MessagesState).add_sequence([model, ToolNode([made])]).add_edge(START, "model").compile()
    client = await host(Agent(graph, filters=[WORDS]))
    finish = (await client.run())[-1]["finish"]
    await asyncio.sleep(0.1)
    assert (finish, ran) == (("content_filter", []) if "dark" in said else ("stop", [1]))


async def test_a_providers_tool_cannot_be_asked_about(host):
    class Searching:
        obeys_rules = True

        async def generate(self, request, writer):
            writer.call("web_search", executor="provider").finish("found")

    client = await host(Agent(Searching(), tools={"web_*": "ask"}))
    assert (await client.run())[-1]["error"]["code"] == "tool_denied"
    model = Remote(dialect="openai-responses", url="http://127.0.0.1:9", params={"tools": [{"type": "web_search"}]})
    with pytest.raises(ConfigError, match="runs 'web_search' itself"):
        Runwire(Agent(model, tools={"web_*": "ask"}), identify=None)
