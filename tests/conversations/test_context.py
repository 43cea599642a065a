"""What a backend is told beside the messages, and how much of those."""

import json

import pytest

from runwire import Agent, Remote
from runwire.dialects import registry
from tests.conversations.helpers import calling, model_agent, result, sent, texts
from tests.dialects.test_any_dialect import samples
from tests.support.gateway import command
from tests.support.streams import chat_answer

PICTURE = "UElDVFVSRQ=="


async def profile(request):
    return {"Profile": f"of-{request.caller.user}"}


async def as_ada(_):
    return "ada"


@pytest.mark.parametrize("dialect", [*registry.MODEL_APIS, "ag-ui", "vercel-ui", "a2a", "runwire", "langgraph"])
async def test_each_kind_of_context_reaches_each_backend_and_no_reader(host, upstream, dialect):
    upstream.answer(samples(dialect).answer("ok"))
    options = {"client_state": ["doc"]} if dialect == "langgraph" else {}
    backend = Remote(dialect=dialect, url=upstream.url, model="m", api_key_env="PATH", options=options, retry_for=0)
    client = await host(Agent(backend, instructions="be-brief", context_hook=profile), as_ada)
    blocks = [{"kind": "text", "text": "hi"}, {"kind": "image", "url": f"data:image/png;base64,{PICTURE}"}]
    events = await client.run(blocks, context={"Note": "open-note", "profile": "forged"}, state={"doc": "shared-doc"})
    request = upstream.exchanges[-1].raw.decode()
    assert [part for part in ("be-brief", "of-ada", "open-note", "shared-doc", PICTURE) if part not in request] == []
    assert "forged" not in request
    shown = json.dumps([events, await client.view()])
    assert [part for part in ("be-brief", "of-ada", "open-note") if part in shown] == []


async def test_context_is_recorded_and_what_stays_the_same_only_once(host, upstream, tmp_path):
    upstream.answer(chat_answer("ok"))
    client = await host(model_agent(upstream, context_hook=profile), as_ada)
    for note in ("note-1", "note-2"):
        await client.run(context={"Note": note})
    assert sent(upstream)[0] == "Profile:\nof-ada\n\nNote:\nnote-2"
    exported = command("export", "--store", tmp_path / "hosted-0.db", "t").stdout
    assert [exported.count(part) for part in ("of-ada", "note-1", "note-2")] == [1, 1, 1]


@pytest.mark.parametrize("outcome", [KeyError("hunter2"), ["a list"], {"a": object()}])
async def test_a_hook_that_fails_fails_the_run_without_being_quoted(host, upstream, outcome):
    async def hook(_):
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    events = await (await host(model_agent(upstream, context_hook=hook))).run()
    assert (events[-1]["error"]["code"], upstream.exchanges) == ("hook_failed", [])
    assert "hunter2" not in json.dumps(events)


async def test_history_is_cut_at_whole_turns(host, upstream):
    upstream.answer(chat_answer("A"), calling(("c", "book", {})), *map(chat_answer, "BCDE"))
    client = await host(model_agent(upstream, history_turns=2, instructions="rules"))
    for said in ("1", "2", [result("c")]):
        assert "keptTurns" not in (await client.run(said))[0]
    assert (await client.run("3", runId="third"))[0]["keptTurns"] == 2
    assert sent(upstream) == ["rules", "2", None, "done", "B", "3"]
    await client.run("4")
    assert sent(upstream) == ["rules", "3", "C", "4"]
    view = await client.settled(await client.retry("third"))
    assert sent(upstream) == ["rules", "2", None, "done", "B", "3"]
    assert (texts(view), view["runs"][-1]["keptTurns"]) == (["1", "A", "2", "B", "3", "E"], 2)


async def test_a_budget_of_tokens_never_cuts_the_newest_turn(host, upstream):
    upstream.answer(chat_answer("ok"))
    client = await host(model_agent(upstream, history_tokens=100))
    for said, turns in (("a" * 200, 1), ("b", 2), ("中" * 40, 2), ("d" * 1000, 1), ("e", 1), ("f", 2)):
        await client.run(said)
        assert (len(sent(upstream)), sent(upstream)[-1]) == (2 * turns - 1, said)
