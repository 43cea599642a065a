import base64

import pytest
from standardwebhooks import Webhook

from runwire import Runwire
from runwire.backends.settings import ConfigError
from runwire.server.config import Config, NoticeSettings
from tests.conversations.helpers import until
from tests.conversations.test_threads import echo
from tests.support.gateway import Gateway
from tests.support.hosting import hosting
from tests.support.streams import ROOT
from tests.support.upstream import Upstream

SECRET = f"whsec_{base64.b64encode(bytes(range(32))).decode()}"
AGENT = '[backends.main]\nadapter = "tests.conversations.test_threads:echo"\n'


async def test_a_hook_hears_of_runs_that_end_or_ask_until_it_takes_them(tmp_path):
    heard = []

    async def hook(notice):
        heard.append(notice)
        if len(heard) == 1:
            raise ConnectionError

    async def identify(_):
        return "ada"

    async with hosting(Runwire(echo, identify=identify, store=tmp_path / "db", on_notice=hook)) as client:
        await client.run("ask", metadata={"project": "x"}, context={"Note": "private"})
        await until(lambda: len(heard) == 2)
        asked = heard[1]
        assert heard[0] == asked
        assert (asked["type"], asked["user"], asked["metadata"]) == ("run.asked", "ada", {"project": "x"})
        assert [question["message"] for question in asked["interrupts"]] == ["Well?"]
        assert "private" not in str(asked)
        await client.answer(asked["interrupts"][0]["id"], "yes")
        await until(lambda: len(heard) == 3)
        assert (heard[2]["type"], heard[2]["run"]["status"]) == ("run.ended", "complete")
    async with hosting(Runwire(echo, identify=identify, store=tmp_path / "db", on_notice=hook)) as client:
        await client.run("hi", "second")
        await until(lambda: heard[-1]["threadId"] == "second")
    assert len(heard) == 4


async def test_a_webhook_is_signed_and_repeated_across_a_crash(cleanup, tmp_path):
    receiver = await cleanup.enter_async_context(Upstream())
    notices = f'[notices]\nurl = "{receiver.url}?token=hunter2"\nsecret_env = "HOOK_SECRET"\n'
    (tmp_path / "runwire.toml").write_text(notices + AGENT)
    env = {"PYTHONPATH": str(ROOT), "HOOK_SECRET": SECRET}
    gateway = await cleanup.enter_async_context(Gateway(tmp_path, "serve", env=env))
    await gateway.run("hi", "线程")
    unanswered = await receiver.next()
    await gateway.kill()
    await gateway.start()
    refused = await receiver.next()
    refused.begin(500)
    refused.end()
    taken = await receiver.next()
    taken.end()
    assert unanswered.headers["webhook-id"] == refused.headers["webhook-id"] == taken.headers["webhook-id"]
    assert Webhook(SECRET).verify(taken.raw, taken.headers)["threadId"] == "线程"
    assert "answered 500" in gateway.log
    assert "hunter2" not in gateway.log


async def test_a_run_that_a_crash_ended_is_announced(cleanup, serve, upstream, tmp_path):
    hook = '[notices]\nhook = "tests.conversations.agents:remember_notice"'
    gateway = await serve(top=hook, env={"PYTHONPATH": str(ROOT)})
    await gateway.post()
    await upstream.next()
    await gateway.kill()
    await gateway.start()
    await until(lambda: (tmp_path / "notes").exists() and (tmp_path / "notes").read_text() == "run.ended\n")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"url": "http://127.0.0.1:9"}, "every notice is signed"),
        ({"url": "http://127.0.0.1:9", "secret_env": "SHORT"}, "24 bytes"),
        ({"url": "http://127.0.0.1:9", "secret_env": "UNSET_ONE"}, "UNSET_ONE"),
        ({"hook": "os:getpid"}, "async function"),
    ],
)
def test_mistakes_are_named(settings, words, monkeypatch):
    monkeypatch.setenv("SHORT", "c2hvcnQ=")
    with pytest.raises(ConfigError, match=words):
        Runwire(echo, identify=None, config=Config(notices=NoticeSettings(**settings)))
