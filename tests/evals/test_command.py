"""`runwire eval` as a process, and the page that it writes."""

import asyncio
import json
import os
import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner
from playwright.async_api import async_playwright

from runwire.cli.main import main
from runwire.evals.page import page
from runwire.evals.table import table
from runwire.server.evaluation import evaluate
from tests.evals.helpers import echo, lines, model, saying
from tests.frontends.browser import program
from tests.support.gateway import command
from tests.support.streams import chat_answer

CASES = lines(*({"input": word, "expect": {"equals": word}} for word in ("a", "b", "c")))


@pytest.fixture
def folder(tmp_path, upstream):
    tables = "".join(model(name, upstream.url) for name in ("good", "twin", "bad"))
    (tmp_path / "runwire.toml").write_text(f"{tables}[agents.default]\nbackends = {{ twin = 1, good = 9 }}")
    (tmp_path / "cases.jsonl").write_text(CASES)
    return tmp_path


async def test_a_worse_backend_fails_and_an_equal_one_passes(folder, upstream):
    async def script(exchange):
        said = exchange.body["messages"][-1]["content"]
        exchange.end(chat_answer("?" if (exchange.body["model"], said) == ("bad", "b") else said))

    upstream.script = script
    equal = await asyncio.to_thread(command, "eval", "-", "--json", "-", cwd=folder, stdin=CASES.encode())
    verdicts = [(each["name"], each["verdict"]) for each in json.loads(equal.stdout)["backends"]]
    assert (equal.returncode, verdicts) == (0, [("good", None), ("twin", "not told apart")])
    worse = await asyncio.to_thread(command, "eval", "cases.jsonl", "-b", "good", "-b", "bad", cwd=folder)
    assert worse.returncode == 1
    assert worse.stdout.startswith('line 2 on bad: failed: equals "b".')
    assert "FAILED: bad is worse than good" in worse.stdout
    assert not (folder / "runwire.db").exists()


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("bad.jsonl", "bad.jsonl, line 4: expcet: there is no such key. The nearest is 'expect'"),
        ("bad.jsonl", "bad.jsonl, line 5: params: The agent 'default' does not let clients set 'model'"),
        ("bad.jsonl", "bad.jsonl, line 6: a `judge` check needs a model"),
        ("cases.jsonl -b god", "The nearest is 'good'"),
        ("cases.jsonl -b good -b good", "named twice"),
        ("cases.jsonl --agent nobody", "no agent 'nobody'"),
        ("cases.jsonl --config none.toml", "none.toml: cannot be read"),
        ('cases.jsonl --expect {"contain":"a"}', "--expect: contain: there is no such key"),
        ("cases.jsonl --html nowhere/out.html", "nowhere/out.html: No such file"),
        ("cases.jsonl --json cases.jsonl", "would be overwritten"),
        ("cases.jsonl --timeout nan", "timeout"),
        ("cases.jsonl --feedback bad", "either a file of cases"),
        ("--feedback bad", "Cannot open the store"),
        ("--since yesterday", "is not a time"),
        ("--stored --save-cases bad.jsonl", "bad.jsonl exists"),
    ],
)
async def test_bad_input_has_its_own_status_and_nothing_runs(folder, upstream, monkeypatch, args, words):
    bad = {"input": "d", "expcet": {}}, {"input": "e", "params": {"model": 1}}, {"input": "f", "expect": {"judge": "a"}}
    (folder / "bad.jsonl").write_text(CASES + lines(*bad))
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    done = await asyncio.to_thread(CliRunner().invoke, main, ["eval", *args.split()])
    assert (done.exit_code, upstream.exchanges) == (2, [])
    assert words in done.stderr
    assert (folder / "cases.jsonl").read_text() == CASES


async def test_ctrl_c_hangs_up_reports_what_is_done_and_leaves_nothing(folder, upstream):
    (temporary := folder / "tmp").mkdir()
    words = [sys.executable, "-m", "runwire", "eval", "cases.jsonl", "--concurrency", "1", "--json", "out.json"]
    process = await asyncio.create_subprocess_exec(
        *words, cwd=folder, env=os.environ | {"TMPDIR": str(temporary)}, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    for _ in range(3):
        (await upstream.next()).finish("a")
    waiting = await upstream.next()
    assert list(temporary.iterdir())
    process.send_signal(signal.SIGINT)
    out, errors = await process.communicate()
    await waiting.closed.wait()
    assert (process.returncode, errors, list(temporary.iterdir())) == (130, b"", [])
    assert b"stopped after 1 of 3 cases" in out
    assert len(json.loads((folder / "out.json").read_text())["cases"]) == 1


async def test_text_stays_text_in_the_table_and_on_the_page(tmp_path):
    markup = '</pre></style></title><img src=x onerror="document.title=1"><script>document.title=1</script>'
    noise = f"{markup}\x1b[2J\x9b\n"

    async def tool(text): ...

    async def caller(run):
        await run.call(tool, text=noise)
        return run.input

    expect = {"contains": markup}
    source = {"threadId": "t", "runId": "r", "backend": noise, "comment": noise}
    cases = [
        {"messages": [{"role": "user", "content": noise}], "input": "same", "expect": {"notContains": "z"}},
        {"id": noise, "input": markup, "reference": noise, "source": source, "expect": expect},
    ]
    cases = [case | {"results": [{"name": "tool", "result": noise}]} for case in cases]
    results = await evaluate(
        cases, {markup: caller, "echo": echo, "mute": saying("no")}, scorers=[lambda _: (True, noise)]
    )
    assert all(line.isprintable() for line in table(results).split("\n"))
    (file := tmp_path / "eval.html").write_text("".join(page(results)))
    async with async_playwright() as playwright:
        tab = await (await playwright.chromium.launch(executable_path=program("chromium"))).new_page()
        requests = []
        tab.on("request", lambda request: requests.append(request.url))
        await tab.goto(file.as_uri())
        assert (await tab.title(), requests) == ("Evaluation of default", [file.as_uri()])
        assert await tab.locator("img, script").count() == 0
        first = tab.locator("article").first
        assert await first.locator(".trial > pre").all_text_contents() == [markup, markup, "no"]
        boxes = [await column.bounding_box() for column in await first.locator("section").all()]
        assert (len({box["y"] for box in boxes}), len({box["x"] for box in boxes})) == (1, 4)
        await tab.get_by_text("Backends differ (1)").click()
        assert await tab.locator("article:visible").count() == 1
