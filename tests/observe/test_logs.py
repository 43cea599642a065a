import json
import logging
import re
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runwire import Runwire
from runwire.server.logs import JsonLines, TextLines
from tests.observe.helpers import MARKER, calling, result, saying
from tests.support.gateway import Gateway

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
FORGED = f"{MARKER} 4111 1111 1111 1111\n2027-01-01 00:00:00,000 ERROR forged\r\u2028\x1b[2J"
AGENT = """
import asyncio, logging, threading, warnings
from runwire import RunFailure

logging.basicConfig(level=logging.INFO) if __import__("os").environ.get("OWN_LOG") else None


async def lookup(q):
    raise KeyError(q)


async def stray(text):
    raise OSError(text)


class Mortal(str):
    def __del__(self):
        raise EOFError(str(self))


async def noisy(run):
    if __import__("os").environ.get("OWN_LOG"):
        Mortal(run.input)
        (thread := threading.Thread(target=float, args=[run.input])).start()
        thread.join()
    await run.text(run.input)
    logging.getLogger("shop").warning(f"Got {run.input}")
    warnings.warn(run.input)
    asyncio.create_task(stray(run.input))
    await asyncio.sleep(0)
    try:
        await run.call(lookup, q=run.input)
    except KeyError as error:
        raise ExceptionGroup(run.input, [ValueError(run.input)]) from error


async def coded(run):
    raise RunFailure(run.input, run.input, cause=run.input)
"""
CONFIG = """
[backends]
main = {{ dialect = "openai-chat", url = "{url}", model = "big", retry_for = 0 }}
spare = {{ dialect = "openai-chat", url = "{url}", model = "small" }}
noisy.adapter = "agent:noisy"
coded.adapter = "agent:coded"
[agents]
default = {{ backends.main = 1, fallback = ["spare"], mask = {mask} }}
noisy.backends.noisy = 1
coded.backends.coded = 1
"""


@pytest.fixture
def log_of(cleanup, tmp_path, upstream):
    async def script(exchange):
        if exchange.body["model"] == "big":
            exchange.begin(500)
            exchange.end(FORGED.encode())
        else:
            is_first = len(exchange.body["messages"]) == 1
            exchange.end(calling(arguments=json.dumps({"q": MARKER})) if is_first else saying(FORGED))

    async def run(*args, top="", mask=(), env=None):
        upstream.script = script
        (tmp_path / "agent.py").write_text(AGENT)
        (tmp_path / "runwire.toml").write_text(top + CONFIG.format(url=upstream.url, mask=list(mask)))
        gateway = await cleanup.enter_async_context(Gateway(tmp_path, "serve", *args, env=env))
        gateway.expects_tracebacks = True
        gateway.http.headers.update({"traceparent": f"00-{TRACE}-00f067aa0ba902b7-01", "tracestate": MARKER})
        await gateway.run(FORGED, runId="one", tools=[{"name": "lookup"}])
        await gateway.run(result(FORGED), runId="two")
        for agent in ("noisy", "coded"):
            await gateway.run(FORGED, agent, agent=agent, runId=f"{agent}-run")
        gateway.process.terminate()
        await gateway.process.wait()
        return gateway.log

    return run


@pytest.mark.parametrize(
    ("args", "options"),
    [(["--log-format", "json"], {"env": {"OWN_LOG": "1"}}), ([], {"top": 'log_format = "json"', "mask": ["card"]})],
    ids=["flag", "setting, and a mask that rewrites lines"],
)
async def test_json_lines_have_ids_and_no_content(log_of, args, options):
    log = await log_of(*args, **options)
    assert MARKER not in log
    lines = [json.loads(line) for line in log.splitlines()]
    started, warned, switched, ended = (line for line in lines if line.get("runId") == "one")
    assert started.items() >= {"event": "run.started", "threadId": "t", "backend": "main", "traceId": TRACE}.items()
    assert (warned["level"], warned["error"], warned["threadId"]) == ("warning", "upstream_error", "t")
    assert switched.items() >= {"event": "run.retrying", "backend": "spare", "error": "upstream_error"}.items()
    assert ended.items() >= {"status": "complete", "backend": "spare", "usage": {"input": 100, "output": 20}}.items()
    noisy = [line for line in lines if (line.get("threadId"), line.get("runId")) == ("noisy", "noisy-run")]
    assert {"shop", "py.warnings", "runwire", "runwire.runs"} <= {line["logger"] for line in noisy}
    raised = [line["exceptions"][0] for line in lines if "exceptions" in line]
    uncaught = ["EOFError", "ValueError"] if "env" in options else []
    assert sorted(error["type"] for error in raised) == sorted(["KeyError", "OSError", "ValueError", *uncaught])
    assert any(re.search(r"agent\.py:\d+ in lookup", error["stack"][-1]) for error in raised if error["stack"])
    assert (lines[-1]["status"], lines[-1]["error"]) == ("failed", "other")


async def test_the_text_log_has_the_details_and_no_forged_line(log_of):
    log = await log_of()
    assert f"KeyError: '{MARKER}" in log
    assert "\x1b" not in log
    assert [line for line in log.splitlines() if line.startswith("2027-01-01 00:00:00,000")] == []


@given(st.text(st.characters(max_codepoint=0x2100) | st.sampled_from("\n\r\ud800")))
def test_no_value_makes_a_line_of_its_own(value):
    try:
        raise ValueError(value)
    except ValueError:
        record = logging.LogRecord("runwire", logging.ERROR, "f.py", 1, "Saw %s", (value,), sys.exc_info())
    first, *others = TextLines("%(levelname)s %(message)s").format(record).splitlines()
    assert first.startswith("ERROR Saw")
    assert all(line.startswith("  | ") for line in others)
    [line] = JsonLines().format(record).splitlines()
    assert json.loads(line)["level"] == "error"


async def test_the_masks_follow_a_reload(tmp_path, upstream, caplog):
    config = f'watch = false\n[backends.main]\ndialect = "openai-chat"\nurl = "{upstream.url}"\nmodel = "m"\n'
    (file := tmp_path / "runwire.toml").write_text(config)
    wire = Runwire(config=file, identify=None)
    async with wire.opened():
        logging.getLogger("runwire").warning("From %s", "ada@example.com")
        file.write_text(f'{config}[agents.default]\nmask = ["email"]')
        await wire.reload()
        logging.getLogger("runwire").warning("From %s", "bo@example.com")
    assert ("ada@example.com" in caplog.text, "bo@example.com" in caplog.text) == (True, False)
