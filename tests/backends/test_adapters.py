"""The public adapter interface, its contract, and registering adapters and dialects."""

import asyncio
import textwrap

import pytest

from runwire import RunFailure, Runwire
from runwire.backends.demo import research
from runwire.backends.settings import ConfigError
from runwire.testing import AdapterContract
from tests.support.ag_ui import user
from tests.support.gateway import Gateway, assert_problem, command, said, text_of

PLUGIN = """
    import asyncio, pathlib
    from runwire.dialects.base import Decoder, Dialect, HttpRequest
    from runwire.dialects.framing import JsonLines

    class Echo:
        def __init__(self, prefix=""):
            self.prefix = prefix

        async def generate(self, request, writer):
            writer.text(self.prefix + request.text)

    class Counter:
        '''Counts to six, and waits at three until there is a file named go.'''

        def __init__(self, mode):
            self.mode = mode

        async def generate(self, request, writer, start=0):
            writer.checkpoint(job=1)
            child = writer.subagent("counter", "1")
            for n in range(start, 6):
                while n == 3 and not pathlib.Path("go").exists():
                    await asyncio.sleep(0.02)
                child.text(f"{n} ")
                child.set_state({"n": n})

        async def resume(self, request, past):
            if self.mode == "replay":
                await self.generate(request, past.replay())
            elif self.mode == "diverge":
                await self.generate(request, past.replay(), start=1)
            elif self.mode == "hang":
                await asyncio.Event().wait()
            else:
                done = past.view.subagents[0].state["n"] + 1
                redo = self.mode == "redo"
                await self.generate(request, past.carry_on(discard=redo), 0 if redo else done)

    class Words(Decoder):
        def feed(self, name, payload):
            self.ended = payload == b"STOP"
            self.writer.text("" if self.ended else payload.decode())

    WORDS = Dialect("words", JsonLines, Words, lambda *_: True, lambda request, _: HttpRequest("", request.text))
"""


@pytest.fixture
def with_plugin(tmp_path, cleanup):
    (tmp_path / "plugin.py").write_text(textwrap.dedent(PLUGIN))

    async def start(config):
        (tmp_path / "runwire.toml").write_text(f"drain_timeout = 0\n[backends.main]\n{config}")
        return await cleanup.enter_async_context(Gateway(tmp_path, "serve"))

    return start


async def test_adapters_and_dialects_by_import_path_or_entry_point(with_plugin, tmp_path, upstream):
    info = tmp_path / "plugin-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plugin\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[runwire.adapters]\necho = plugin:Echo\n[runwire.dialects]\nwords = plugin:WORDS\n"
    )
    upstream.answer(b"a\nb\nSTOP\n")
    for thread, (config, answer) in enumerate(
        {
            'adapter = "plugin:Echo"\noptions = { prefix = "> " }': "> hi",
            'adapter = "echo"': "hi",
            f'dialect = "plugin:WORDS"\nurl = "{upstream.url}"': "ab",
            f'dialect = "words"\nurl = "{upstream.url}"': "ab",
        }.items()
    ):
        gateway = await with_plugin(config)
        assert text_of(await gateway.run(thread=thread)) == "hi" + answer
        await gateway.kill()
    assert (
        '"text":"ab"'
        in command("convert", "--from", "words", "--to", "summary", "-", stdin=b"a\nb\nSTOP", cwd=tmp_path).stdout
    )


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ('adapter = "nowhere:Echo"', "cannot be imported"),
        ('adapter = "echo"', "no adapter 'echo' is installed"),
        ('adapter = "plugin:WORDS"', "is not a backend"),
        ('adapter = "plugin:Echo"\noptions = { prefx = 1 }', "backends.main.options: Echo cannot be made"),
    ],
)
def test_a_wrong_adapter_is_named(with_plugin, tmp_path, config, words):
    (tmp_path / "runwire.toml").write_text(f"[backends.main]\n{config}")
    assert words in command("serve", "--port", "0", cwd=tmp_path).stderr


def test_a_function_that_is_not_async_is_refused():
    with pytest.raises(ConfigError, match="Give an async function"):
        Runwire(lambda run: "hi", identify=None)


async def stopped_at_three(with_plugin, mode, how):
    gateway = await with_plugin(f'adapter = "plugin:Counter"\noptions = {{ mode = "{mode}" }}')
    await gateway.post(runId="r")
    for _ in range(2):  # a run that has been taken up once can be taken up again
        async with gateway.follow(channels="messages") as feed:
            await feed.until_text("2 ")
        getattr(gateway.process, how)()
        await gateway.process.wait()
        await gateway.start()
        if mode == "diverge":
            break
    return gateway


@pytest.mark.parametrize("how", ["kill", "terminate"])
@pytest.mark.parametrize("mode", ["replay", "carry on", "redo"])
async def test_a_run_with_a_checkpoint_is_taken_up_after_a_restart(with_plugin, tmp_path, mode, how):
    gateway = await stopped_at_three(with_plugin, mode, how)
    (tmp_path / "go").touch()
    events = await gateway.events()
    view = await gateway.view()
    assert "".join(text for _, text in said(view)) == "hi0 1 2 3 4 5 "
    assert (events[-1]["status"], view["subagents"][0]["state"]) == ("complete", {"n": 5})
    assert mode == "redo" or text_of(events) == "hi0 1 2 3 4 5 "


async def test_a_replay_that_differs_fails_and_keeps_what_was_logged(with_plugin):
    events = await (await stopped_at_three(with_plugin, "diverge", "kill")).events()
    assert (text_of(events), events[-1]["error"]["code"]) == ("hi0 1 2 ", "resume_failed")


async def test_a_run_can_be_cancelled_while_it_is_being_taken_up(with_plugin):
    gateway = await stopped_at_three(with_plugin, "hang", "kill")
    assert (await gateway.cancel("r")).json()["status"] == "cancelled"
    assert text_of(await gateway.events()) == "hi0 1 2 "


async def test_the_optional_methods_are_called(host, open_page):
    told = asyncio.Queue()

    class Full:
        async def generate(self, request, writer):
            writer.remember(conversation=request.memo.get("conversation", 0) + 1)
            writer.text(f"turn {request.memo['conversation']}")
            if request.text == "hang":
                await asyncio.Event().wait()

        async def retry(self, request, writer):
            writer.text(f"again {request.text} {request.branched} {request.memo}")

        async def cancel(self, request):
            told.put_nowait(("cancel", request.memo))

        async def send_feedback(self, request, feedback):
            told.put_nowait(("feedback", request.memo, feedback.score))

    client = await host(Full())
    page = await open_page(client)
    await page.run(user("one"))
    await page.run(user("two"))
    rated = page.messages[-1]["id"]
    await page.run(messages=page.messages[:3])
    assert page.messages[-1]["content"] == "again two True {'conversation': 1}"
    async with client.live("hang", runId="r") as feed:
        await feed.until_text("turn 2")
        await client.cancel("r")
    assert await told.get() == ("cancel", {"conversation": 2})
    assert (await client.http.post("/v1/threads/t/feedback", json={"messageId": rated, "score": -1})).status_code == 204
    assert await told.get() == ("feedback", {"conversation": 2}, -1)
    assert_problem(
        await client.http.post("/v1/threads/t/feedback", json={"messageId": "x", "score": 1}), 404, "unknown_message"
    )
    assert (await client.events())[-1]["type"] == "feedback.given"


class TestTheDemo(AdapterContract):
    def make_adapter(self):
        return research


class Deaf:
    async def generate(self, request, writer):
        try:
            await asyncio.sleep(0.1)
        except asyncio.CancelledError:
            await asyncio.sleep(0.5)


class Broken:
    async def generate(self, request, writer):
        raise RunFailure("broken", "Broken.")


@pytest.mark.parametrize(
    ("adapter", "test", "words"),
    [
        (Deaf, "test_it_stops_when_cancelled_and_the_thread_goes_on", "must end when its task is cancelled"),
        (Deaf, "test_it_answers_turn_after_turn", "wrote no answer"),
        (Broken, "test_it_answers_turn_after_turn", "ended failed"),
    ],
)
def test_the_contract_catches_a_faulty_adapter(adapter, test, words):
    contract = AdapterContract()
    contract.make_adapter = adapter
    with pytest.raises(AssertionError, match=words):
        getattr(contract, test)()
