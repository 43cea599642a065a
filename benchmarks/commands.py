"""The offline commands, at a size and at ten times that, each in a process of its own.

Time is CPU time after the command's imports, which would hide its growth. Memory is the process's peak.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.conversations import WORDS, conversation
from benchmarks.figure import Figure, growth
from runwire.model.events import encode_lines

SIZES = 200, 2000
SHAPES = {
    "threads of one turn": lambda size: (conversation(f"t{n}", 1) for n in range(size)),
    "turns of one thread": lambda size: [conversation("t", size)],
}
MODULES = {"import": "transfer", "export": "transfer", "compact": "upkeep", "erase": "upkeep"}
MODULES |= {"convert": "converting", "eval": "evaluating"}
MEASURED = """
import importlib, pathlib, re, sys, time
from runwire.cli.main import main
importlib.import_module("runwire.cli." + sys.argv[1])
began = time.process_time()
try:
    main(sys.argv[2:])
finally:
    peak = re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]
    pathlib.Path("spent").write_text(f"{time.process_time() - began} {int(peak) / 1000}")
"""


def run(folder, command, *words):
    """Its seconds and megabytes, and all that it printed."""
    words = [sys.executable, "-c", MEASURED, MODULES.get(command, command), command, *words]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [*map(float, (folder / "spent").read_text().split())], done.stdout + done.stderr


def parsing(lines):
    began = time.process_time()
    for line in lines:
        json.loads(line)
    return time.process_time() - began


def on_a_store(folder, size, shape):
    """Yields each command's name and cost, and the baseline."""
    exported = b"".join(encode_lines(list(thread)) for thread in SHAPES[shape](size)).decode()
    (folder / "export.jsonl").write_text(exported)
    baseline, threads = parsing(lines := exported.splitlines()), exported.count('"seq":1,')
    for words, mark, count in [
        ("import export.jsonl", f"Imported {threads} thread(s), {len(lines)} events", 1),
        ("export --all", "Done.", size),
        ("report --json", f'"runs":{size},', 1),
        ("audit", "outcome ", size),
        *[("replay --all --speed inf", "Done.", size)] * (threads == 1),
        ("compact", "now takes", 1),
        ("erase --older-than 0", f"Erased {threads} thread", 1),
    ]:
        cost, printed = run(folder, *words.split())
        assert printed.count(mark) >= count, (words, printed[-500:])
        yield words.split()[0], cost, baseline


def converting(folder, size, shape):
    files, deltas = (size, 40) if shape == "responses" else (1, size * 100)
    texts = [{"content": word} for word in [*random.Random(1).choices(WORDS, k=deltas), "Done."]]
    choices = [*({"index": 0, "delta": text} for text in texts), {"index": 0, "delta": {}, "finish_reason": "stop"}]
    lines = [json.dumps({"id": "c", "object": "chat.completion.chunk", "choices": [each]}) for each in choices]
    for name in (names := [f"{n}.sse" for n in range(files)]):
        (folder / name).write_text("".join(f"data: {line}\n\n" for line in [*lines, "[DONE]"]))
    cost, printed = run(folder, "convert", "--to", "ag-ui", *names)
    assert printed.count("Done.") == printed.count("RUN_FINISHED") == files
    yield "convert", cost, parsing(lines * files)


def evaluating(folder, size, _shape):
    lines = [json.dumps({"input": f"Case {n}.", "expect": {"contains": f" {n}."}}) for n in range(size)]
    (folder / "cases.jsonl").write_text("\n".join(lines))
    (folder / "runwire.toml").write_text('backends.echo.adapter = "echo:echo"')
    (folder / "echo.py").write_text("async def echo(run):\n    return run.input\n")
    cost, printed = run(folder, "eval", "cases.jsonl", "--json", "-", "--html", "page.html")
    assert all(f"Case {n}." in printed for n in range(size))
    yield "eval", cost, parsing([json.dumps(json.JSONDecoder().raw_decode(printed)[0])])


def figures():
    for measure, shape in [
        *((on_a_store, shape) for shape in SHAPES),
        (converting, "responses"),
        (converting, "hundred tokens of one response"),
        (evaluating, "cases"),
    ]:
        results = []
        for size in SIZES:
            with tempfile.TemporaryDirectory() as folder:
                results.append([*measure(Path(folder), size, shape)])
        for (name, usual, _), (_, tenfold, baseline) in zip(*results, strict=True):
            yield Figure(f"`{name}`, {SIZES[1]:,} {shape}", tenfold[0], "s", "`json.loads` of the same", baseline)
            yield growth(f"`{name}`, {SIZES[0]} {shape}", "s", usual[0], tenfold[0])
            yield growth(f"`{name}`, {SIZES[0]} {shape}: memory", "MB", usual[1], tenfold[1])
