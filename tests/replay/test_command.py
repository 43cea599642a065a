"""`runwire replay`."""

import asyncio
import signal

import pytest
from click.testing import CliRunner

from runwire.cli.main import main
from runwire.model import events as ev
from tests.conversations.helpers import model_agent
from tests.python_client import terminal
from tests.replay.helpers import export, with_pause
from tests.support import logs
from tests.support.gateway import command
from tests.support.streams import chat_answer


def replay(*args, **options):
    done = CliRunner().invoke(main, ["replay", *map(str, args)], catch_exceptions=False, **options)
    return done.exit_code, done.stdout, done.stderr


async def test_it_reads_beside_a_running_server_and_shows_nothing_private(host, upstream):
    client = await host(model_agent(upstream, instructions="Be brief, 4711."))
    await client.post(thread="old")
    failing = await upstream.next()
    failing.begin(500)
    failing.end(b"db-7 is down")
    await client.events("old")
    async with client.live() as feed:
        (await upstream.next()).say("So \x1b[2Jfar")
        await feed.until_text("far")
        newest, old = [
            await asyncio.to_thread(command, "replay", "--store", client.wire.store, "--max-pause", 0, *more)
            for more in ([], ["old"])
        ]
    assert (newest.returncode, newest.stdout) == (0, "So \ufffd[2Jfar\n")
    assert "no further" in newest.stderr
    assert (old.returncode, old.stdout, old.stderr) == (
        0,
        "",
        "✗ The backend reported an error. (HTTP 500) (upstream_error)\n",
    )


def test_the_newest_run_or_a_named_one_or_all(tmp_path):
    retry = [ev.RunStarted("default", parent_run_id="r1", retry_of="r2"), *logs.message("b", "assistant", "another")]
    events = logs.numbered(logs.turn(1), logs.turn(2, "r1"), ("r3", [*retry, ev.RunFinished("complete")]))
    file = export(tmp_path / "t.jsonl", with_pause(events, 9))
    assert replay("--file", file) == (0, "another\n", "")
    assert replay("--file", "-", "t", "--run", "r2", input=file.read_bytes())[1] == "answer 2\n"
    assert replay("--file", file, "--all", "--max-pause", 0.01)[1] == "answer 1\nanother\n"
    assert replay("--file", file, "--run", "r1", "--speed", "inf")[1] == "answer 1\n"
    assert replay("--file", "-", input=chat_answer("A ", "body"))[1] == "A body\n"


def test_a_pipe_gets_the_answer_without_what_was_discarded(tmp_path):
    file = export(tmp_path / "t.jsonl", logs.agent_tree())
    status, answer, rest = replay("--file", file, "--all", "--speed", 0.2)
    assert (status, answer) == (0, "all booked\n")
    marks = ["? research: Run book?", '❯ {"approved":true}', "✓ book(seat=1) → booked"]
    assert [mark for line in rest.splitlines() for mark in marks if mark in line] == marks
    assert "hidden" not in rest
    assert replay("--file", file)[2].count("→ booked") == 1


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--store", "none.db"], "none.db"),
        (["--file", "t.jsonl", "u"], "has no thread 'u'"),
        (["--file", "t.jsonl", "--run", "r9"], "no run 'r9'"),
        (["--file", "t.jsonl", "--speed", "nan"], "take numbers"),
        (["t.jsonl"], "give it as --file"),
        (["--file", "-"], "not a stream"),
    ],
)
def test_mistakes_are_named(tmp_path, monkeypatch, args, words):
    monkeypatch.chdir(tmp_path)
    export(tmp_path / "t.jsonl", logs.agent_tree())
    status, answer, said = replay(*args, input=b"hello")
    assert (status > 0, answer, words in said) == (True, "", True), said
    assert not (tmp_path / "none.db").exists()


async def test_on_a_terminal_it_keeps_the_pace_until_ctrl_c(tmp_path):
    said = [
        *logs.message("u", "user", "Well?"),
        *logs.message("a", "assistant", "**First.**"),
        *logs.message("b", "assistant", "Second."),
    ]
    events = logs.numbered(("r", [ev.RunStarted("default"), *said, ev.RunFinished("complete")]))
    export(tmp_path / "t.jsonl", with_pause(events, 12))
    # A test run in the background has SIGINT ignored, which its children inherit.
    first = "import sys, signal as s; s.signal(s.SIGINT, s.default_int_handler); sys.argv[1] = 'replay'"
    async with terminal.Terminal("--file", "t.jsonl", cwd=tmp_path, first=first) as screen:
        await screen.shows("First.")
        screen.process.send_signal(signal.SIGINT)
        assert await screen.process.wait() == 130
        assert screen.text == "❯ Well?\n\nFirst."
