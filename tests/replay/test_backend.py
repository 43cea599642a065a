"""Stored runs and response bodies as backends."""

import asyncio
from math import inf

import msgspec
import pytest

from runwire import Agent, Replay, Runwire
from runwire.backends import bodies
from runwire.backends.demo import research
from runwire.backends.reading import Reading
from runwire.backends.settings import BackendSettings, ConfigError
from runwire.model import events as ev
from runwire.model import grammar
from runwire.model.errors import RunFailure
from runwire.model.outbox import Outbox
from runwire.model.reducer import fold
from runwire.model.request import Request
from runwire.model.writer import Writer
from tests.conversations.helpers import calling, model_agent, result, statuses, texts
from tests.replay.helpers import export, outline, with_pause
from tests.support import logs
from tests.support.ag_ui import shown, user
from tests.support.gateway import Gateway, command, text_of
from tests.support.peers import ending
from tests.support.streams import SHARED, chat_answer, chunk, sse


def three_turns():
    return logs.numbered(logs.turn(1), logs.turn(2, "r1"), logs.turn(3, "r2"))


async def test_a_whole_thread_comes_through_again_and_again(host, open_page):
    async def converse(client, thread="t"):
        before = (await client.run("Owls", thread))[0]["seq"] - 1
        surface = next(reversed((await client.view(thread))["surfaces"]))
        await client.run([{"kind": "action", "name": "remind", "surfaceId": surface}], thread)
        question = (await client.view(thread))["interrupts"][-1]["id"]
        await client.answer(question, {"days": 3, "angle": "history"}, thread)
        return [event for event in await client.events(thread) if event["seq"] > before]

    source = await host(research)
    original = await converse(source)
    client = await host(await asyncio.to_thread(Replay, source.wire.store, thread="t", speed=inf))
    plays = await asyncio.gather(*(converse(client, thread) for thread in "tuv"))
    assert [outline(events) for events in plays] == [outline(original)] * 3
    assert sorted(outline(await converse(client))[1].values()) == sorted(outline(original)[1].values())
    view, first = await client.view(limit=1000), await source.view()
    assert (view["state"], view["surfaces"]) == (first["state"], first["surfaces"])
    assert len({tuple(each["namespace"]) for each in view["subagents"]}) == 2 * len(first["subagents"])
    pages = [await open_page(server, "page") for server in (source, client)]
    live, replayed = await asyncio.gather(*(page.run(user("Owls")) for page in pages))
    words = [sorted(pair for pair in shown(seen["messages"]) if pair[0] != "activity") for seen in (live, replayed)]
    assert words[0] == words[1]
    assert len(replayed["messages"]) == len(live["messages"])


@pytest.mark.parametrize("approved", [True, False])
async def test_every_type_of_event_and_what_follows_an_answer(host, tmp_path, approved):
    client = await host(Replay(export(tmp_path / "t.jsonl", logs.agent_tree()), speed=inf))
    for turn in range(2):
        assert ending(events := await client.run(state={"todo": 5})) == "interrupted"
        assert {"step.started", "custom", "run.retrying"} <= {event["type"] for event in events}
        view = await client.settled(
            await client.answer((await client.view())["interrupts"][-1]["id"], {"approved": approved})
        )
        assert texts(view) == ["hi", "found trains", "night trains too", "a draft", "all booked"] * (turn + 1)
        assert list(statuses(view).values()) == ["success" if approved else "denied"] * (turn + 1)
        assert (view["state"], view["runs"][-1]["usage"]) == ({"todo": ["trains", "hotels"]}, {"input": 5, "output": 7})
    assert "hidden" not in command("export", "--store", client.wire.store, "t").stdout


async def test_a_clients_tool_behind_a_rule_with_history_from_before(host, upstream):
    async def converse(client):
        await client.http.post(
            "/agents/default/ag-ui", json={"threadId": "t", "runId": "r", "messages": earlier, "tools": [tool]}
        )
        view = await client.view()
        await client.settled(await client.answer(view["interrupts"][-1]["id"], {"approved": True}))
        return await client.settled(await client.post([result(view["toolCalls"][-1]["id"], "mine")]))

    tool = {"name": "book", "description": "", "parameters": {"type": "object"}}
    earlier = [user("Old"), {"id": "a0", "role": "assistant", "content": "Older"}, user("Book")]
    upstream.answer(calling(("c", "book", {"seat": 1})), chat_answer("Booked."))
    source = await host(model_agent(upstream, tools={"book": "ask"}))
    assert texts(await converse(source)) == ["Old", "Older", "Book", "Booked."]
    client, earlier = await host(Replay(source.wire.store, thread="t", speed=inf)), [user("Now")]
    view = await converse(client)
    assert (texts(view), view["toolCalls"][0]["result"]) == (["Now", "Booked."], "mine")


async def test_bodies_in_a_list_and_the_end_of_a_recording(host, tmp_path):
    files = {"call": calling(("c", "book", {})), "answer": chat_answer("Booked."), "cut": sse(chunk(content="Ha"))}
    for name, body in files.items():
        (tmp_path / name).write_bytes(body)
    client = await host({"default": Replay([tmp_path / name for name in files]), "one": Replay(tmp_path / "call")})
    await client.run()
    assert text_of(await client.run([result("c")])) == "Booked."
    events = await client.run()
    assert (text_of(events), ending(events)) == ("hiHa", "upstream_truncated")
    assert (await client.run())[-1]["finish"] == "tool_calls"
    await client.run(thread="u", agent="one")
    assert ending(await client.run([result("c")], "u")) == "recording_ended"


async def test_turns_wrap_and_variants_play_the_same_run(host, tmp_path):
    file = export(tmp_path / "t.jsonl", three_turns())
    client = await host({"default": Replay(file, speed=inf), "second": Replay(file, run="r2", speed=inf)})
    for n in range(4):
        await client.run(str(n), runId=f"n{n}")
    assert texts(await client.view())[1::2] == ["answer 1", "answer 2", "answer 3", "answer 1"]
    assert texts(await client.settled(await client.retry("n1"))) == ["0", "answer 1", "1", "answer 2"]
    assert texts(await client.settled(await client.retry("n2", input="2!")))[-2:] == ["2!", "answer 3"]
    assert [text_of(await client.run(thread="u", agent="second")) for _ in range(2)] == ["hianswer 2"] * 2


async def test_it_keeps_its_pace_can_be_stopped_and_goes_on_from_there(host, tmp_path):
    said = [
        *logs.message("u", "user", "?"),
        *logs.message("a", "assistant", "One."),
        *logs.message("b", "assistant", "Two."),
    ]
    events = logs.numbered(("r", [ev.RunStarted("default"), *said, ev.RunFinished("complete", "stop")]))
    client = await host(Replay(export(tmp_path / "t.jsonl", with_pause(events, 15))))
    async with client.live(runId="r") as feed:
        await feed.until_text("Two.")
        await client.cancel("r")
        assert ending(await feed.until(None)) == "cancelled"
    await client.go_on("r", runId="again")
    async with client.follow(run="again") as feed:
        await feed.until("block.delta")
    assert text_of(feed.events) == "Two."


async def test_a_recorded_continue_a_question_that_expires_and_the_agents_own_masks(host, tmp_path):
    first = [
        ev.RunStarted("default"),
        *logs.message("u", "user", "?"),
        *logs.message("a", "assistant", "ada@example.com"),
    ]
    first += [*logs.message("b", "assistant", "Hal", status="cancelled"), ev.RunFinished("cancelled", "cancelled")]
    second = [ev.RunStarted("default", retry_of="r1", from_message_id="a"), *logs.message("c", "assistant", "Whole.")]
    second += [ev.InterruptRaised("q", "input", expires_at=600_000), ev.RunFinished("interrupted", "interrupt")]
    file = export(tmp_path / "t.jsonl", logs.numbered(("r1", first), ("r2", second)))
    client = await host(Agent(Replay(file, speed=inf), mask=["email"]))
    view = await client.settled(await client.post())
    assert texts(view) == ["hi", "[masked:email]", "Whole."]
    assert view["interrupts"][0]["expiresAt"] > view["runs"][0]["startedAt"] + 500_000


async def test_transient_events_of_a_body_are_sent(host, tmp_path):
    (file := tmp_path / "b.sse").write_bytes(
        sse({"type": "start"}, {"type": "data-note", "data": 1, "transient": True}, {"type": "finish"})
    )
    events = await (await host(Replay(file, dialect="vercel-ui"))).run()
    assert [event["data"] for event in events if event.get("transient")] == [1]


async def test_from_the_configuration_and_the_command_line(tmp_path):
    (folder := tmp_path / "elsewhere").mkdir()
    lines = msgspec.json.Encoder().encode_lines(three_turns() + logs.agent_tree("other"))
    (folder / "all.jsonl").write_bytes(b"\xef\xbb\xbf\r\n" + lines.replace(b"\n", b"\r\n\r\n"))
    (folder / "c.toml").write_text('[backends.canned]\nreplay = "all.jsonl"\nthread = "t"\nspeed = inf')
    wire = Runwire(config=folder / "c.toml", identify=None)
    assert [backend.side_effects for backend in wire.agents[0].backends] == [False]
    (tmp_path / "a.sse").write_bytes(chat_answer("Hel", "lo"))
    async with Gateway(tmp_path, "serve", "--replay", "a.sse", "--speed", "5") as gateway:
        answer = await gateway.http.post("/openai/v1/chat/completions", json={"messages": [user("hi")]})
    assert answer.json()["choices"][0]["message"]["content"] == "Hello"
    refused = command("serve", "--replay", "elsewhere/all.jsonl", cwd=tmp_path)
    assert (refused.returncode, "It has: 't', 'other'." in refused.stderr) == (1, True)


LINES = msgspec.json.Encoder().encode_lines(three_turns())


@pytest.mark.parametrize(
    ("content", "settings", "words"),
    [
        (None, {}, "cannot be read: No such file"),
        (b"", {}, "not a stream in a dialect that can be told"),
        (LINES.decode().encode("utf-16"), {}, "UTF-8"),
        (chat_answer("a"), {"dialect": "anthropic"}, "It looks like openai-chat"),
        (chat_answer("a"), {"dialect": "opnai"}, "The nearest is"),
        (chat_answer("a"), {"thread": "t"}, "go with a store or an export"),
        (chat_answer("a"), {"sped": 2}, "The nearest is 'speed'"),
        (chat_answer("a"), {"speed": 0}, "speed: "),
        (LINES[:-20], {}, "line 36: "),
        (b"".join(LINES.splitlines(True)[:-1]), {}, "'r3' has no end"),
        (b"".join(LINES.splitlines(True)[1:]), {}, "line 1: "),
        (LINES.replace(b'"seq":1,', b'"seq":"1",'), {}, "line 1: "),
        (LINES.replace(b"\n", b"\r"), {"thread": "u"}, "has no thread 'u'. It has: 't'"),
        (LINES, {"run": "r9"}, "no run 'r9'"),
        (b"SQLite format 3\0", {}, "which `thread`"),
        (b"SQLite format 3\0", {"thread": "t"}, "file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_recording_is_refused_at_the_start(tmp_path, content, settings, words):
    if content is not None:
        (tmp_path / "file").write_bytes(content)
    with pytest.raises(ConfigError) as refusal:
        Replay(tmp_path / "file", **settings)
    assert words in str(refusal.value)


@pytest.mark.parametrize(
    "dialect",
    [
        "a2ui",
        "ag-ui",
        "anthropic",
        "bedrock-converse",
        "gemini",
        "ollama",
        "openai-chat",
        "openai-responses",
        "vercel-ui",
    ],
)
async def test_over_the_corpus_served_equals_converted(dialect):
    if not (folder := SHARED / "corpus" / dialect).exists():
        pytest.skip("needs the recorded streams in ../shared")
    files = [file for file in sorted(folder.iterdir()) if file.suffix != ".json"]
    assert files
    for file in files:
        converted = bodies.decode(str(file), file.read_bytes(), Reading(BackendSettings(dialect, ""))).events
        writer = Writer.for_run(outbox := Outbox("t", "r"))
        writer.emit(ev.RunStarted())
        writer.request = Request("t", "r", fold([]))
        try:
            await Replay(file, dialect=dialect, speed=inf).generate(writer.request, writer)
            writer.complete()
        except RunFailure as failure:
            writer.fail(failure)
        served = [event for event in outbox.take() if not getattr(event, "transient", False)]
        grammar.check(logs.numbered(("r", served)))
        assert outline(served) == outline(converted), file.name
        views = [fold(map(ev.public, events)) for events in (served, converted)]
        assert (views[0].state, views[0].surfaces) == (views[1].state, views[1].surfaces), file.name
