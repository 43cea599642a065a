"""`serve`, `demo` and the configuration file."""

import pytest

from tests.support.ag_ui import shown, user
from tests.support.gateway import Gateway, command, text_of
from tests.support.streams import chat_answer

MAIN = '[backends.main]\ndialect = "openai-chat"\nurl = "http://127.0.0.1:9/v1"\n'


async def test_flags_alone_serve_one_agent(tmp_path, upstream):
    upstream.answer(chat_answer("Hello"))
    flags = ["--upstream", upstream.url, "--dialect", "openai-chat", "--model", "smol", "--api-key-env", "KEY"]
    async with Gateway(tmp_path, "serve", *flags, env={"KEY": "abc\n"}) as gateway:
        assert text_of(await gateway.run()) == "hiHello"
        for second in (["serve", *flags, "--port", "0"], ["import", "-"]):
            done = command(
                *second, cwd=tmp_path, env={"KEY": "abc"}, stdin=command("export", "t", cwd=tmp_path).stdout.encode()
            )
            assert (done.returncode, "another runwire process" in done.stderr) == (1, True)
        taken = command(
            "serve", *flags[:4], "--store", "other.db", "--port", gateway.url.rpartition(":")[2], cwd=tmp_path
        )
        assert "Address already in use" in taken.stderr
    assert (upstream.exchanges[0].body["model"], upstream.exchanges[0].headers["authorization"]) == (
        "smol",
        "Bearer abc",
    )


async def test_a_file_as_windows_saves_it_with_several_agents(tmp_path, upstream):
    upstream.answer(chat_answer("ok"))
    backends = "".join(
        f'[backends.{n}]\ndialect = "OpenAI-Chat"\nurl = "{upstream.url}"\nmodel = "{n}"\n' for n in "ab"
    )
    text = f'store = "my.db"\n{backends}[agents]\nnotes.backends = {{ a = 0, b = 1 }}\nwiki.backends = {{ a = 1 }}\n'
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/my.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    async with Gateway(tmp_path, "serve", "--config", "etc/my.toml") as gateway:
        started = [(await gateway.run(agent=agent, thread=agent))[0] for agent in ("notes", "wiki")]
    assert (
        [event["backend"] for event in started]
        == [exchange.body["model"] for exchange in upstream.exchanges]
        == ["b", "a"]
    )
    assert (tmp_path / "etc/my.db").exists()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('stor = "x.db"\n' + MAIN, "stor: there is no such key. The nearest is 'store'"),
        (MAIN + 'Modle = "m"', "backends.main.Modle: there is no such key. The nearest is 'model'"),
        (
            MAIN + "[agents.a]\ninstruction = 'x'",
            "agents.a.instruction: there is no such key. The nearest is 'instructions'",
        ),
        (MAIN.replace("backends", "backend"), "The nearest is 'backends'"),
        (
            MAIN.replace("openai-chat", "antropic"),
            "backends.main.dialect: there is no dialect 'antropic'. The nearest is 'anthropic'",
        ),
        (
            MAIN + "[agents.a]\nbackends = { mian = 1 }",
            "agents.a.backends: there is no backend 'mian'. The nearest is 'main'",
        ),
        (MAIN + 'idle_timeout = "2m"', "backends.main.idle_timeout: Expected `float`"),
        (MAIN + "params = { max_tokens = 0 }", "backends.main.params.max_tokens"),
        (MAIN + 'api_key_env = "NOT_SET_ANYWHERE"', "NOT_SET_ANYWHERE is not"),
        (MAIN + 'api_key_env = "sk-pasted-key"', "and that is not"),
        (MAIN + 'headers = { X-Team = "a\\nb" }', "backends.main: the header 'X-Team'"),
        (MAIN.replace("http://", ""), "backends.main: the URL must start with"),
        (MAIN.replace("openai-chat", "gemini"), "needs a model"),
        ('[backends.main]\ndialect = "ollama"', "backends.main: it needs the key `url`"),
        (MAIN + MAIN.replace("main", "spare"), "say which backend to use"),
        ('origins = ["*"]\n' + MAIN, "is not an origin"),
        ('host = "0.0.0.0"\n' + MAIN, "loopback only"),
        ("[auth]\njwt_secret_env = 'X'\n" + MAIN, "auth: jwt_secret_env must name"),
        ("store = ", "is not valid TOML"),
        ("", "there is no backend"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, text, words):
    (tmp_path / "runwire.toml").write_text(text)
    done = command("serve", "--port", "0", cwd=tmp_path)
    assert (done.returncode, words in done.stderr) == (1, True), done.stderr
    assert not (tmp_path / "runwire.db").exists()


async def test_the_demo_answers_and_leaves_nothing_behind(tmp_path, open_page):
    async with Gateway(tmp_path, "demo", env={"TMPDIR": str(tmp_path)}) as gateway:
        page = await open_page(gateway)
        await page.run(user("three little words"))
        gateway.process.terminate()
        await gateway.process.wait()
    assert "scripted" in dict(shown(page.messages))["assistant"]
    assert [path.name for path in tmp_path.iterdir()] == ["server.log"]
