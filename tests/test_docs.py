"""The manual's examples run, and its reference tables match the code."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import get_args

import msgspec
import pytest

from runwire import Runwire
from runwire.backends.settings import BackendSettings
from runwire.model import events as ev
from runwire.server import config
from tests.frontends.browser import running
from tests.support.ag_ui import CLIENTS, require_clients
from tests.support.gateway import Gateway, said
from tests.support.logins import SECRET
from tests.support.streams import ROOT, chat_answer, chunk, fragment, sse

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These install things, need a container engine, or run for minutes.
SET_UP = ("./run", "sudo ", "docker ", "python -m benchmarks")
DATABASE = re.compile(r"""postgres(?:ql)?://[^\s"']+""")


def examples(page, language):
    blocks = re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)
    return [block for block in blocks if not block.startswith(SET_UP)]


def pages_with(language):
    pages = [page for page in PAGES if examples(page, language) and page.name != "migration.md"]  # it has its own test
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def doc(name):
    return (ROOT / "docs" / name).read_text()


def environment():
    secrets = {"RUNWIRE_JWT_SECRET": SECRET, "MODEL_API_KEY": "the-models-key"}  # for deploy/runwire.toml
    return os.environ | secrets | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


async def succeeds(*words, cwd):
    done = await asyncio.to_thread(subprocess.run, words, cwd=cwd, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


async def serves(script, cwd):
    """For an example whose last line is `runwire serve`."""
    before, _, last = script.rstrip().rpartition("\n")
    words = ["bash", "-euc", f"{before}\nexec {last} --port 0"]
    async with running(*words, cwd=cwd, env=environment(), stdout=subprocess.PIPE) as server:
        await server.stdout.readuntil(b"runwire is listening on")
    assert server.returncode == 0


@pytest.fixture
def with_databases(request):
    """Puts a real database in place of each URL in an example. Without PostgreSQL, such a page is skipped."""
    real = cache(lambda _: request.getfixturevalue("postgres").new_database())
    return lambda example: DATABASE.sub(lambda found: real(found[0]), example)


@pages_with("sh")
async def test_shell_examples(page, tmp_path, with_databases):
    if not shutil.which("curl"):
        pytest.skip("needs curl")
    (tmp_path / "deploy").symlink_to(ROOT / "deploy")
    async with Gateway(tmp_path, "demo", env={"TMPDIR": str(tmp_path)}) as gateway:
        for example in examples(page, "sh"):
            script = with_databases(example).replace("http://127.0.0.1:8000", gateway.url)
            script = script.replace("curl ", "curl -sS --fail-with-body ")
            if script.splitlines()[-1].startswith("runwire serve"):
                await serves(script, tmp_path)
            else:
                assert await succeeds("bash", "-euo", "pipefail", "-c", script, cwd=tmp_path)


@pages_with("js")
async def test_javascript_examples(page, tmp_path):
    require_clients()
    async with Gateway(tmp_path, "demo", env={"TMPDIR": str(tmp_path)}) as gateway:
        for example in examples(page, "js"):
            script = example.replace("http://127.0.0.1:8000", gateway.url)
            await succeeds("node", "--input-type=module", "-e", script, cwd=CLIENTS)
        threads = (await gateway.http.get("/v1/threads")).json()["threads"]
    assert [thread["status"] for thread in threads] == ["cancelled"] * (page.name == "ag-ui.md") + ["complete"]


@pages_with("python")
async def test_python_examples(page, tmp_path, with_databases):
    for n, example in enumerate(examples(page, "python")):
        (tmp_path / f"example_{n}.py").write_text(with_databases(example))
        runner = ["-m", "pytest", "-q", "-p", "no:cacheprovider"] if "\nclass Test" in example else []
        await succeeds(sys.executable, *runner, f"example_{n}.py", cwd=tmp_path)


async def test_the_python_agents_of_the_manual_answer(host, upstream, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    upstream.answer(sse(fragment(0, "a", "get_weather", '{"city":"Oslo"}'), chunk("tool_calls")), chat_answer("Sunny."))
    answers = []
    for example in examples(ROOT / "docs/python-agents.md", "python"):
        module = {}
        exec(example.replace("http://127.0.0.1:8080/v1", upstream.url), module)
        client, replies = await host(module["assistant"]), ["Ada", {"approved": True}]
        await client.post()
        while (await client.events())[-1]["status"] == "interrupted":
            await client.answer((await client.view())["interrupts"][-1]["id"], replies.pop(0))
        answers.append("".join(text for _, text in said(await client.view(depth=0))[1:]))
    assert answers == ["You said: hi", "Sunny.", "notes on owls and notes on larks", "Seat 12 is held. Booked."]
    assert upstream.exchanges[-1].body["messages"][-1]["content"] == "Sunny in Oslo"


@pages_with("toml")
def test_configuration_examples(page, tmp_path, monkeypatch):
    for example in examples(page, "toml"):
        for name in re.findall(r'_env = "(\w+)"', example):
            monkeypatch.setenv(name, name.encode().hex() * 8)
        (tmp_path / "runwire.toml").write_text(example)
        login = {} if "[auth" in example else {"identify": None}
        assert Runwire(config=tmp_path / "runwire.toml", **login).agents


def test_every_setting_is_described():
    pages = doc("configuration.md") + doc("transports.md") + doc("callers.md")
    for kind in (config.Config, BackendSettings, config.AgentSettings):
        assert not [name for name in kind.__struct_fields__ if f"`{name}`" not in pages]


def test_the_table_of_events_is_true():
    rows = re.findall(r"^\| `[\w:]+` \| `([\w.]+)` \| (.*) \|$", doc("events.md"), re.MULTILINE)
    described = {type: set(re.findall(r"`(\w+)`", fields)) for type, fields in rows}

    def fields(kind):
        return {field.encode_name for field in msgspec.structs.fields(kind)}

    assert described == {kind.__struct_config__.tag: fields(kind) - fields(ev.Event) for kind in get_args(ev.AnyEvent)}


def test_every_error_code_is_described():
    source = "".join(file.read_text() for file in (ROOT / "src").rglob("*.py"))
    codes = re.findall(r'(?:Problem\(\s*\d+,|RunFailure\(|Error\()\s*"([a-z_]+)",', source)
    assert len(codes) > 30
    assert not [code for code in codes if f"`{code}`" not in doc("errors.md")]


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
