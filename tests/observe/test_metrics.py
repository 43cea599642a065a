import asyncio
import multiprocessing
import re
from collections import Counter

import psutil
from hypothesis import given
from hypothesis import strategies as st

from runwire import RunFailure
from runwire.model.codes import CODES
from runwire.server.tally import Tally
from runwire.store.base import StoreError
from runwire.store.log import Log
from tests.cluster.test_workers import is_gone
from tests.conversations.helpers import until
from tests.observe.helpers import MARKER, calling, result, saying, scrape, with_spare
from tests.support.cluster import eventually
from tests.support.gateway import Gateway, assert_problem, text_of
from tests.support.logins import signed_in, whoami
from tests.support.streams import ROOT, chunk, sse


async def test_a_fallback_a_tool_and_feedback_are_counted_once(host, upstream):
    client, other = await host(with_spare(upstream, calling(MARKER), saying())), await host(whoami)
    assert 'runwire_runs_total{agent="default",backend="main",status="failed"} 0' in (await scrape(client)).text
    await client.run(MARKER, tools=[{"name": MARKER}])
    await client.run(result(MARKER))
    answer = (await client.view())["messages"][-1]["id"]
    await client.http.post("/v1/threads/t/feedback", json={"messageId": answer, "score": -1, "tags": [MARKER]})
    await client.http.get(f"/{MARKER}")
    await client.post(agent=MARKER)
    await client.http.get("/healthz", headers={"Host": MARKER})
    got = await scrape(client)
    assert (got("runs_total"), got("runs_total", backend="spare", status="complete")) == (2, 2)
    tried = sum(exchange.body["model"] == "big" for exchange in upstream.exchanges)
    assert got("attempts_total", backend="main", status="failed") == got("fallbacks_total", backend="main") == tried > 0
    assert got("errors_total") == got("errors_total", backend="main", code="upstream_truncated") == tried
    assert [got("tokens_total", backend="spare", kind=kind) for kind in ("input", "output")] == [200, 40]
    assert got("cost_total") == 0.4
    assert got("tool_calls_total", backend="spare") == got("tool_results_total", status="success") == 1
    assert got("feedback_total", backend="spare", score="down") == 1
    for name in ("time_to_first_token_seconds", "attempt_duration_seconds"):
        assert got(f"{name}_count", backend="spare") == got(f"{name}_bucket", backend="spare", le="+Inf") == 2
    assert got("commit_events_sum") == (await client.view())["seq"]
    assert got("commit_duration_seconds_count") == got("commit_events_count") > 2
    refused = {each.labels["code"]: each.value for each in got.samples if each.name == "runwire_http_refusals_total"}
    assert refused == {"not_found": 1, "unknown_agent": 1, "host_not_allowed": 1}
    assert got("process_resident_memory_bytes") > 1e7
    assert MARKER.lower() not in got.text.lower()
    untouched = await scrape(other)
    assert untouched("attempts_total") == untouched("http_refusals_total") == 0


async def test_what_is_under_way_and_a_store_that_fails(host, monkeypatch):
    async def failing(self, batches):
        raise StoreError("The disk is full.")

    async def agent(run):
        await go.wait()
        raise RunFailure(MARKER, "No.")

    client, go = await host(agent), asyncio.Event()
    async with client.live() as feed:
        await feed.until("run.started")
        got = await scrape(client)
        assert (got("active_runs"), got("open_streams"), got("store_failing")) == (1, 1, 0)
        with monkeypatch.context() as patch:
            patch.setattr(Log, "append", failing)
            go.set()
            await eventually(lambda: shows(client, "store_failing", 1))
            assert (await scrape(client))("runs_total") == 0
        await feed.until(None)
    got = await scrape(client)
    assert (got("active_runs"), got("store_failing"), got("runs_total"), got("errors_total", code="other")) == (
        0,
        0,
        1,
        1,
    )


async def shows(client, name, value, **labels):
    return (await scrape(client))(name, **labels) == value


async def test_who_may_scrape(secured):
    client, closed = await secured(whoami), await secured(whoami, top="metrics = false")
    assert (await client.http.get("/metrics")).status_code == 401
    for claims in ({}, {"roles": ["operator"]}, {"tenant": "north", "roles": ["metrics", "global-operator"]}):
        assert_problem(await client.http.get("/metrics", headers=signed_in(**claims)), 403, "not_an_operator")
    for role in ("metrics", "global-operator"):
        assert (await scrape(client, headers=signed_in(roles=[role])))("http_refusals_total") == 4
    assert (await closed.http.get("/metrics", headers=signed_in(roles=["metrics"]))).status_code == 404


WORKERS = """
lease_seconds = 2
[backends]
pid = {{ adapter = "agent:pid" }}
down = {{ dialect = "openai-chat", url = "{url}", model = "m", retry_for = 0, breaker.failures = 1 }}
[agents]
default.backends.pid = 1
broken.backends.down = 1
"""


async def test_workers_add_up_also_when_one_is_replaced(cleanup, tmp_path, database, upstream):
    (tmp_path / "agent.py").write_text("import os\nasync def pid(run):\n    return str(os.getpid())\n")
    (tmp_path / "runwire.toml").write_text(config := WORKERS.format(url=upstream.url))
    server = await cleanup.enter_async_context(Gateway(tmp_path, "serve", "--workers", "2", store=database))
    parent, served = psutil.Process(server.process.pid), Counter()
    cleanup.callback(lambda: [worker.kill() for worker in parent.children()])
    server.http.headers["Connection"] = "close"

    async def run_until_served_by(count):
        runs = (server.run(thread=f"t{served.total() + n}") for n in range(4))
        served.update(text_of(events).removeprefix("hi") for events in await asyncio.gather(*runs))
        scrapes = await asyncio.gather(*(scrape(server) for _ in range(4)))
        assert {got("runs_total", agent="default") for got in scrapes} == {served.total()}
        return len(served) == count

    await eventually(lambda: run_until_served_by(2))
    spent = (await scrape(server))("process_cpu_seconds_total")
    victim = parent.children()[0]
    victim.kill()
    await until(lambda: is_gone(victim))
    await eventually(lambda: run_until_served_by(3))
    assert (await scrape(server))("process_cpu_seconds_total") >= spent > 0
    upstream.answer(sse(chunk(content="Cut")))
    await server.run(thread="broken", agent="broken")
    await eventually(lambda: shows(server, "circuit_open", 1, backend="down"))
    (tmp_path / "runwire.toml").write_text(config + "broken.instructions = 'Be brief.'")
    await eventually(lambda: shows(server, "reloads_total", 2, outcome="applied"))


@given(st.lists(st.tuples(st.integers(0, 2), st.lists(st.text(max_size=3), min_size=1, max_size=2), st.integers(0, 9))))
def test_a_tally_is_the_sum_of_what_each_place_was_given(additions):
    tally, expected = Tally(3), Counter()
    for place, key, amount in additions:
        tally.take_place(place)
        tally.add(tuple(key), amount)
        expected[tuple(key)] += amount
    assert {key: sum(values) for key, values in tally.read().items()} == dict(expected)


def test_a_hosts_own_forks_do_not_write_over_each_other():
    (tally := Tally()).add(("before",))
    fork = multiprocessing.get_context("fork").Process(target=tally.add, args=[("in the fork",)])
    fork.start()
    fork.join()
    assert (fork.exitcode, tally.read()) == (0, {("before",): [1]})


def test_a_full_tally_keeps_what_it_has(caplog):
    tally = Tally()
    for n in range(40_000):
        tally.add(("name", str(n)))
    tally.add(("name", "0"))
    assert (tally.read()["name", "0"], len(tally.read()), len(caplog.records)) == ([2], 2**15 - 1, 1)


def test_every_code_of_a_failed_run_is_known():
    source = "".join(file.read_text() for file in (ROOT / "src").rglob("*.py") if file.parent.name != "evals")
    table = (ROOT / "docs/errors.md").read_text().partition("## Failed runs")[2]
    described = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)))
    assert {*re.findall(r'RunFailure\(\s*"([a-z_]+)",', source), *described} - CODES == set()


async def test_every_metric_is_described(host):
    page = (ROOT / "docs/observability.md").read_text()
    names = re.findall(r"# TYPE (\w+)", (await scrape(await host(whoami))).text)
    assert len(names) > 20
    assert [name for name in names if f"`{name}`" not in page] == []
