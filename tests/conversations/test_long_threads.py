"""A long thread is read from a snapshot, and still knows all of its past."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from runwire import Agent, Runwire
from runwire.model.events import encode_lines
from runwire.store.log import Log
from tests.conversations.helpers import texts
from tests.support.ag_ui import shown, user
from tests.support.gateway import assert_problem, command
from tests.support.hosting import hosting
from tests.support.logs import numbered, turn


class Clerk:
    """Calls a tool under the id that it is told, and adds a line to its state."""

    async def generate(self, request, writer):
        writer.answer(writer.call("note", request.text, "agent"), "noted")
        writer.patch_state(
            [{"op": "add", "path": f"/{request.run_id}", "value": request.context[0].value}] if request.context else []
        )
        writer.text(f"saw {len(request.history.turn_starts())} from {request.history.messages[0].text}")


@pytest.fixture
def reopen(tmp_path):
    return lambda: hosting(Runwire(Agent(Clerk(), history_turns=5), identify=None, store=tmp_path / "db"))


@pytest.fixture
def events_read(monkeypatch):
    counts, read = [], Log.read

    async def counting(*args, **options):
        counts.append(len(events := await read(*args, **options)))
        return events

    monkeypatch.setattr(Log, "read", counting)
    return counts


async def test_an_imported_thread_is_continued_and_opened_from_its_end(tmp_path, reopen, events_read):
    events = numbered(turn(1), *(turn(n, f"r{n - 1}") for n in range(2, 2001)))
    command("import", "--store", tmp_path / "db", "-", stdin=encode_lines(events))
    async with reopen() as client:
        await client.run("next")
        assert texts(await client.view(limit=6))[-1] == "saw 5 from question 1997"
        assert sum(events_read) < len(events) / 40
        older = await client.view(limit=2, before=events[12].seq)
        assert (texts(older), older["before"]) == (["question 1", "answer 1"], None)


async def test_the_distant_past_is_still_there(reopen, open_page):
    async with reopen() as client:
        for n in range(40):
            await client.run(f"c{n}", runId=f"r{n}", messageId=f"u{n}")
    async with reopen() as client:
        assert (await client.post("again", runId="r1")).json()["after"] < 30
        for used in ("u1", "c1", "r1~1"):
            assert_problem(await client.post(messageId=used), 409, "message_id_in_use")
        assert (await client.settled(await client.post("c1")))["toolCalls"][-1]["id"] != "c1"
        assert (await client.cancel("r2")).json()["status"] == "complete"
        await client.http.post("/v1/threads/t/feedback", json={"messageId": "u2", "score": 1})
        assert (await client.view(run="r2"))["messages"][-4]["feedback"] == {"score": 1}
        page = await open_page(client)
        await page.run()
        await page.run(user("more"))
        assert shown(page.messages)[-1] == ("assistant", "saw 5 from c37")
        await page.run(messages=[*page.messages[:8], user("fork")])
        assert texts(await client.view())[-4:] == ["c1", "saw 2 from c0", "fork", "saw 3 from c0"]
        assert texts(await client.settled(await client.retry("r20")))[-2:] == ["c20", "saw 5 from c16"]


async def test_snapshots_of_a_growing_state_grow_no_faster_than_the_log(reopen, tmp_path):
    async with reopen() as client:
        for n in range(150):
            await client.run(f"c{n}", context={"line": f"{n:04}"})
        view = await client.view(limit=1)
        assert len(view["state"]) == 150
    with closing(sqlite3.connect(tmp_path / "db")) as db:
        [(count, size)] = db.execute("SELECT count(*), sum(length(carried)) FROM snapshots")
    assert count > 3
    assert size < 8 * view["seq"]


async def test_queued_runs_take_no_more_snapshots_than_others(reopen, tmp_path):
    async with reopen() as client:
        await asyncio.gather(*(client.post(f"c{n}", ifBusy="queue") for n in range(40)))
    with closing(sqlite3.connect(tmp_path / "db")) as db:
        assert db.execute("SELECT count(*) FROM snapshots").fetchall() == [(4,)]


async def test_a_paused_subagents_state_outlasts_snapshots(host):
    class Sleeper:
        async def generate(self, request, writer):
            if request.text == "wake":
                helper = writer.subagent("helper", "1")
                helper.set_state({"n": helper.state.get("n", 0) + 1})
                helper.ask()

    client = await host(Agent(Sleeper(), history_turns=2))
    for said in ["wake", *["other"] * 30, "wake"]:
        await client.run(said)
    assert (await client.view(limit=1))["subagents"][0]["state"] == {"n": 2}
