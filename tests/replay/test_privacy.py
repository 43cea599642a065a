"""What was hidden or erased does not come back through a replay or a recording."""

import asyncio
import json
from math import inf

import pytest

from runwire import Agent, Remote, Replay, Runwire
from runwire.backends.capture import folder as folders
from runwire.backends.demo import research
from tests.conversations.helpers import until
from tests.replay.helpers import outline
from tests.support.gateway import Gateway, command, text_of
from tests.support.hosting import hosting
from tests.support.peers import ending
from tests.support.streams import chat_answer


@pytest.fixture(autouse=True)
def no_earlier_folders(monkeypatch):
    monkeypatch.setattr(folders, "_folders", {})


async def discreet(run):
    await run.reasoning("secret thought")
    await run.set_state({"risk": "secret score", "step": 1})
    await run.text("Declined.")


async def test_what_its_agent_hid_from_anyone_stays_hidden(host, tmp_path):
    source = await host(Agent(discreet, hide=["reasoning"], roles={"guest": {"hide": ["state:/risk"]}}))
    await source.run()
    (file := tmp_path / "t.jsonl").write_text(command("export", "--store", source.wire.store, "t").stdout)
    for location in (source.wire.store, file):
        client = await host(Replay(location, thread="t", speed=inf))
        assert "secret" not in json.dumps(events := await client.run())
        assert (text_of(events), (await client.view())["state"]) == ("hiDeclined.", {"step": 1})


@pytest.mark.parametrize("hide", [["subagent:*"], ["arguments:*"], ["result:*", "state"]], ids=str)
async def test_it_is_played_as_its_owner_saw_it(host, hide):
    source = await host(Agent(research, hide=hide))
    seen = await source.run("Owls")
    assert outline(await (await host(Replay(source.wire.store, thread="t", speed=inf))).run("Owls")) == outline(seen)


async def test_an_erased_thread_is_played_no_more(host):
    source = await host(discreet)
    await source.run()
    client = await host(Replay(source.wire.store, thread="t", speed=inf))
    assert ending(await client.run()) == "complete"
    await source.http.delete("/v1/threads/t")
    for events in await asyncio.gather(*(client.run(thread=thread) for thread in "tuv")):
        assert (text_of(events), ending(events)) == ("hi", "recording_ended")


async def test_the_erase_command_deletes_recorded_responses(tmp_path, upstream):
    upstream.answer(chat_answer("Private."))
    table = f'[backends.main]\ndialect = "openai-chat"\nurl = "{upstream.url}"\nmodel = "m"\nrecord = "raw"'
    (config := tmp_path / "runwire.toml").write_text(table)
    async with Gateway(tmp_path, "serve") as gateway:
        for thread in "tuv":
            await gateway.run(thread=thread)
        await until(lambda: len(list(tmp_path.glob("raw/*.body"))) == 3)
    assert command("erase", "t", cwd=tmp_path).returncode == 0
    config.write_text("[")
    assert "is not valid TOML" in command("erase", "u", cwd=tmp_path).stderr
    assert command("erase", "u", "--record", "raw", cwd=tmp_path).returncode == 0
    assert [json.loads(file.read_bytes())["threadId"] for file in tmp_path.glob("raw/*.json")] == ["v"]
    assert len(list(tmp_path.glob("raw/*.body"))) == 1


async def test_a_server_deletes_the_responses_of_threads_that_were_erased_elsewhere(tmp_path, upstream, new_store):
    def server():
        remote = Remote(dialect="openai-chat", url=upstream.url, model="m", record=str(tmp_path / "raw"))
        return hosting(Runwire(remote, identify=None, store=store))

    upstream.answer(chat_answer("Private."))
    store = new_store(tmp_path / "s.db")
    async with server() as client:
        await asyncio.gather(client.run(thread="t"), client.run(thread="u"))
    assert command("erase", "--store", store, "t", cwd=tmp_path).returncode == 0
    assert len(list(tmp_path.glob("raw/*.body"))) == 2
    async with server():
        await until(lambda: len(list(tmp_path.glob("raw/2*"))) == 2)
    assert [json.loads(file.read_bytes())["threadId"] for file in tmp_path.glob("raw/*.json")] == ["u"]
