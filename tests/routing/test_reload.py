import asyncio
import signal
import sys

import psutil
import pytest

from runwire import Runwire
from runwire.backends.settings import ConfigError
from runwire.runtime import runtime
from tests.routing.backends import Named
from tests.support.gateway import Gateway, assert_problem, said
from tests.support.hosting import hosting
from tests.support.streams import chat_answer, chunk, sse


class Closing(Named):
    gate = None
    closed = None

    async def generate(self, request, writer):
        await self.gate.wait()
        writer.text(self.name)

    async def close(self):
        self.closed.put_nowait(self.name)


def settings(upstream, agent="backends = { main = 1 }", top=""):
    tables = (
        f'[backends.{n}]\ndialect = "openai-chat"\nurl = "{upstream.url}"\nmodel = "{n}"' for n in ("main", "next")
    )
    return "\n".join([top, *tables, f"[agents.default]\n{agent}\n"])


async def logged(server, words, times=1):
    async with asyncio.timeout(20):
        while server.log.count(words) < times:  # noqa: ASYNC110
            await asyncio.sleep(0.05)


async def comes_to(server, backend):
    """The line in the log is written just before the new agents are put in place."""
    async with asyncio.timeout(20):
        while (await server.run())[0]["backend"] != backend:
            pass


@pytest.fixture
def file(tmp_path):
    return tmp_path / "runwire.toml"


@pytest.fixture
def mounted(file, tmp_path, cleanup):
    async def start(text):
        file.write_text(text)
        return await cleanup.enter_async_context(hosting(Runwire(config=file, identify=None)))

    return start


async def test_a_saved_file_takes_effect_and_no_run_is_dropped(file, tmp_path, upstream):
    file.write_text(settings(upstream))
    async with Gateway(tmp_path, "serve") as server, server.live(thread="long") as feed:
        (exchange := await upstream.next()).say("Half")
        upstream.answer(chat_answer("ok"))
        moved = settings(upstream, "backends = { next = 1 }", "heartbeat = 3").replace("backends.main", "backends.x")
        file.write_bytes(b"\xef\xbb\xbf" + moved.replace("\n", "\r\n").encode())
        await comes_to(server, "next")
        assert "These take a restart, and are as they were: heartbeat." in server.log
        exchange.finish(" whole")
        assert (await feed.until(None))[-1]["status"] == "complete"
        assert said(await server.view("long"))[-1] == ("assistant", "Half whole")

        file.write_text(settings(upstream, "backends = { mian = 1 }"))
        await logged(server, "the old settings stay. agents.default.backends: there is no backend 'mian'")
        file.unlink()
        await logged(server, "the old settings stay. cannot be read")
        assert (await server.run())[0]["backend"] == "next"
        assert server.log.count("was not reloaded") == 2


async def test_a_signal_reaches_every_worker_and_a_new_one_has_the_last_good_file(file, tmp_path, upstream, database):
    upstream.answer(chat_answer("ok"))
    file.write_text(settings(upstream, top="watch = false"))
    async with Gateway(tmp_path, "serve", "--workers", "2", store=database) as server:
        file.write_text(settings(upstream, "backends = { next = 1 }", "watch = false"))
        await asyncio.sleep(1.5)
        assert "reloaded" not in server.log
        server.process.send_signal(signal.SIGHUP)
        await logged(server, "was reloaded", 3)
        file.write_text("[agents")
        for worker in psutil.Process(server.process.pid).children():
            worker.kill()
        await logged(server, "Starting another", 2)
        await server.connect().run()
        assert upstream.exchanges[0].body["model"] == "next"
        server.process.terminate()
        await server.process.wait()


@pytest.mark.parametrize(
    "text", ["", "[agents", "\xff", '[backends.b]\nadapter = "no.such:thing"', '[backends.b]\nprice = { input = "x" }']
)
async def test_a_bad_file_leaves_the_old_one_in_force(mounted, file, upstream, text):
    upstream.answer(chat_answer("ok"))
    server = await mounted(settings(upstream, top="watch = false"))
    file.write_bytes(text.encode("latin-1"))
    with pytest.raises(ConfigError):
        await server.wire.reload()
    assert (await server.run())[-1]["status"] == "complete"
    assert server.wire.reloads == {"refused": 1}


async def test_a_backend_that_is_as_it_was_is_kept_and_another_is_closed_after_its_runs(mounted, file, monkeypatch):
    def both(name):
        tables = (
            f'[backends.{b}]\nadapter = "{__name__}:Closing"\noptions.name = "{n}"'
            for b, n in (("a", name), ("b", "b"))
        )
        return "\n".join(["watch = false", *tables, '[agents.default]\nbackends.a = 1\nfallback = ["b"]'])

    monkeypatch.setattr(runtime, "_STARTING_SECONDS", 0)
    monkeypatch.setattr(Closing, "gate", asyncio.Event())
    monkeypatch.setattr(Closing, "closed", asyncio.Queue())
    server = await mounted(both("old"))
    kept, started = server.wire.agents[0].backends[1], await server.post()
    file.write_text(both("new"))
    await server.wire.reload()
    assert server.wire.agents[0].backends[1] == kept
    await server.view()
    assert Closing.closed.empty()
    Closing.gate.set()
    assert said(await server.settled(started))[-1] == ("assistant", "old")
    assert await Closing.closed.get() == "old"
    await server.run()
    assert (said(await server.view())[-1], Closing.closed.empty()) == (("assistant", "new"), True)


async def test_an_open_stream_takes_new_rules_at_its_next_run(mounted, file, upstream):
    async def answer(reasoning, then=None):
        await server.post()
        (exchange := await upstream.next()).send(sse(chunk(reasoning=reasoning)))
        if then:
            await feed.until_text(reasoning)
            file.write_text(then)
            await server.wire.reload()
        exchange.finish(".")
        await feed.until("run.finished")

    server = await mounted(settings(upstream, top="watch = false"))
    upstream.answer(chat_answer("ok"))
    await server.run()
    upstream.script = None
    async with server.follow() as feed:
        await feed.until("run.finished")
        await answer("shown", then=settings(upstream, 'backends.main = 1\nhide = ["reasoning"]', "watch = false"))
        await answer("secret")
    assert ("shown" in str(await server.view()), "secret" in str(feed.events)) == (False, False)
    types = [event["type"] for event in feed.events]
    assert types.count("block.started") == types.count("block.finished")


async def test_an_agent_that_is_removed_keeps_its_rules_to_its_own_threads(mounted, file, upstream):
    upstream.answer(sse(chunk(reasoning="secret")) + chat_answer("ok"))
    base = settings(upstream, top="watch = false")
    both = f'{base}[agents.other]\nbackends.main = 1\nhide = ["state", "reasoning"]\n[agents.plain]\nbackends.main = 1'
    server = await mounted(both)
    await server.run(thread="u", state={"cart": 1})
    for agent in ("plain", "other"):
        await server.run(agent=agent)
    async with server.follow(), server.follow("u"):
        file.write_text(base)
        await server.wire.reload()
        assert_problem(await server.post(agent="other"), 404, "unknown_agent")
        assert str(await server.view()).count("secret") == 1
        await server.run(thread="u", state={"cart": 2})
        assert (await server.view("u"))["state"] == {"cart": 2}
        file.write_text(both.replace(', "reasoning"', ""))
        await server.wire.reload()
        assert str(await server.view()).count("secret") == 2


async def test_a_file_that_is_cut_short_or_whose_module_exits_is_refused(mounted, file, upstream, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    server = await mounted(text := settings(upstream, top="watch = false"))
    file.with_name("needy.py").write_text("raise SystemExit('Set the key first')")
    for bad, words in (
        (text.partition("[backends.next]")[0], "cut short"),
        (f'{text}[backends.n]\nadapter = "needy:a"', "key"),
    ):
        file.write_text(bad)
        with pytest.raises(ConfigError, match=words):
            await server.wire.reload()
