"""`convert`, `export` and `import`."""

import json

import pytest

from runwire.model.events import encode_lines
from tests.dialects import test_anthropic
from tests.support.gateway import command
from tests.support.logs import agent_tree, numbered, turn
from tests.support.streams import chat_answer, chunk, sse


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_convert_tells_each_files_dialect_and_an_error_still_converts(tmp_path):
    (tmp_path / "a.sse").write_bytes(test_anthropic.answer("From ", "a file"))
    done = command("convert", "--to", "summary", "a.sse", "-", stdin=sse(chunk(content="Cut")), cwd=tmp_path)
    assert done.returncode == 0
    assert [(s["file"], s["text"], s["error"]) for s in lines(done.stdout)] == [
        ("a.sse", "From a file", False),
        ("-", "Cut", True),
    ]


def test_convert_to_ag_ui():
    done = command("convert", "--from", "OpenAI-Chat", "--to", "ag-ui", "-", stdin=chat_answer("Hi"))
    types = [json.loads(frame.removeprefix("data: "))["type"] for frame in done.stdout.strip().split("\n\n")]
    assert types == ["RUN_STARTED", "TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_END", "RUN_FINISHED"]


def test_converted_events_can_be_imported(tmp_path):
    (tmp_path / "my chat.sse").write_bytes(test_anthropic.RICH)
    events = command("convert", "--to", "events", "my chat.sse", "my chat.sse", cwd=tmp_path).stdout
    assert command("import", "-", stdin=events.encode(), cwd=tmp_path).returncode == 0
    assert command("export", "my-chat", "my-chat-2", cwd=tmp_path).stdout == events


@pytest.mark.parametrize("named", [[], ["--from", "openai-chat"], ["--from", "ollama"], ["--from", "bedrock-converse"]])
def test_convert_refuses_what_is_not_a_stream(tmp_path, named):
    files = {
        "empty": b"",
        "prose": b"Dear diary,\nno stream today.\n",
        "package.json": b'{"name": "app", "version": "1"}\n',
        "todo.jsonl": b'{"id": 1, "done": true, "title": "buy milk"}\n',
        "error.json": b'{\n"error": {"message": "no such model"}\n}\n',
        "picture.png": b"\x89PNG\r\n\x1a\n" + bytes(range(256)),
        "other.sse": sse({"price": 4}, "[DONE]"),
        "utf16.sse": chat_answer("x").decode().encode("utf-16"),
    }
    for name, body in files.items():
        (tmp_path / name).write_bytes(body)
    done = command("convert", *named, "--to", "summary", *files, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert all(f"{name} is not a stream" in done.stderr for name in files)


def test_convert_names_the_dialect_that_a_file_looks_like():
    done = command("convert", "--from", "openai-chat", "--to", "events", "-", stdin=test_anthropic.RICH)
    assert (done.returncode, done.stdout) == (1, "")
    assert "It looks like anthropic" in done.stderr


def test_export_gives_back_what_was_imported_however_the_file_was_saved(tmp_path):
    clean = encode_lines(agent_tree() + numbered(turn(1), thread="u"))
    saved = b"\xef\xbb\xbf" + clean.replace(b"\n", b"\r\n\r\n")
    assert "2 thread(s)" in command("import", "-", stdin=saved, cwd=tmp_path).stderr
    assert "2 already there" in command("import", "-", stdin=clean, cwd=tmp_path).stderr
    assert command("export", "t", "u", cwd=tmp_path).stdout.encode() == clean


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda rows: rows[:3] + rows[4:], "line 4: event 4 (block.finished): its seq is 5"),
        (lambda rows: [*rows[:3], b"{oops"], "line 4"),
        (lambda rows: [rows[0].replace(b'"agent"', b'"agnet"')], "agnet"),
        (lambda rows: [rows[0].replace(b'"new"', b'"a/b"')], "threadId needs"),
        (lambda rows: [row.replace(b'"new"', b'"t"') for row in rows], "has other events"),
        (lambda rows: [], "holds no events"),
    ],
)
def test_a_bad_import_changes_nothing(tmp_path, spoil, cause):
    command("import", "-", stdin=encode_lines(agent_tree()), cwd=tmp_path)
    (tmp_path / "good.jsonl").write_bytes(encode_lines(numbered(turn(1), thread="good")))
    (tmp_path / "bad.jsonl").write_bytes(b"\n".join(spoil(encode_lines(numbered(turn(1), thread="new")).splitlines())))
    done = command("import", "good.jsonl", "bad.jsonl", cwd=tmp_path)
    assert done.returncode == 1
    assert cause in done.stderr
    missing = command("export", "t", "good", cwd=tmp_path)
    assert (missing.returncode, missing.stdout) == (1, "")
    assert "'good' is not in" in missing.stderr


def test_export_does_not_create_a_store(tmp_path):
    assert "Cannot open the store" in command("export", "t", cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())
