import asyncio
import csv
import json
import runpy

import pytest

from runwire.model.errors import RunFailure
from tests.report.traffic import Model, done, stamped, started, traffic
from tests.support.gateway import Gateway, assert_problem, command
from tests.support.logins import signed_in
from tests.support.streams import ROOT

CONFIG = """
[backends.down]
adapter = "tests.report.test_command_and_routes:down"
side_effects = false
[backends.spare]
adapter = "tests.report.test_command_and_routes:Metered"
price = { input = 2, output = 10 }
[agents.default]
backends = { down = 1 }
fallback = ["spare"]
"""


async def down(run):
    await run.text("Hal")
    raise RunFailure("upstream_overloaded", "It is busy.", retryable=True)


class Metered:
    async def generate(self, request, writer):
        usage = writer.meter()
        usage.input, usage.output = 1000, 100
        writer.text("Hello")


async def test_beside_a_server_the_command_and_the_routes_agree_on_a_fallback(tmp_path, new_store):
    config = f'store = "{new_store(tmp_path / "named.db")}"\n{CONFIG}'
    (tmp_path / "runwire.toml").write_bytes(config.replace("\n", "\r\n").encode("utf-8-sig"))
    async with Gateway(tmp_path, "serve", env={"PYTHONPATH": str(ROOT)}) as gateway:
        assert (await gateway.http.get("/v1/report")).json()["agents"] == []
        for thread in "ab":
            view = await gateway.settled(await gateway.post(thread=thread), thread)
        await gateway.http.post("/v1/threads/b/feedback", json={"messageId": view["messages"][-1]["id"], "score": -1})
        made = (await gateway.http.get("/v1/report?since=1h")).json()
        printed = await asyncio.to_thread(command, "report", "--json", cwd=tmp_path)
        assert json.loads(printed.stdout) == made | {"since": None}
        failing, spare = made["agents"][0]["backends"]
        assert (failing["errors"], failing["figures"]["fallbacks"]["total"]) == ({"upstream_overloaded": 2}, 2)
        assert (spare["errors"], spare["figures"]["cost"]["total"]) == ({}, pytest.approx(0.006))
        [rated] = (await gateway.http.get("/v1/report/runs?figure=feedback")).json()["runs"]
        assert (rated["threadId"], rated["runId"], rated["backend"]) == ("b", view["runs"][0]["id"], "spare")
        first = (await gateway.http.get("/v1/report/runs?error=upstream_overloaded&limit=1")).json()
        query = {"error": "upstream_overloaded", "cursor": first["cursor"]}
        second = (await gateway.http.get("/v1/report/runs", params=query)).json()
        assert ([run["threadId"] for run in first["runs"] + second["runs"]], second["cursor"]) == (["b", "a"], None)
        for bad in ("?since=soon", "?since=1h&until=2h", "?x=1", "/course?figure=x", "/runs?cursor=x", "/runs?limit=0"):
            assert_problem(await gateway.http.get(f"/v1/report{bad}"), 400, "invalid_query")


async def agree(run):
    await run.text("yes")


async def test_a_score_for_what_a_client_sent_is_not_the_backends(host):
    client = await host(agree)
    brought = [{"id": role + text, "role": role, "content": text} for text in "ab" for role in ("user", "assistant")]
    await client.http.post("/agents/default/ag-ui", json={"threadId": "t", "runId": "r", "messages": brought[:3]})
    *sent, own = (await client.view())["messages"]
    assert len(sent) == 3
    for message in (*sent, own):
        score = {"messageId": message["id"], "score": 1 if message is own else -1}
        (await client.http.post("/v1/threads/t/feedback", json=score)).raise_for_status()
    [backend] = (await client.http.get("/v1/report")).json()["agents"][0]["backends"]
    assert (backend["figures"]["feedback"]["total"], backend["figures"]["feedback"]["count"]) == (1, 1)


async def test_an_operator_sees_their_tenant_and_a_list_of_runs_is_recorded(secured):
    client = await secured(agree)
    for thread, tenant in (("n", "north"), ("s", "south"), ("none", None)):
        headers = signed_in("ada", tenant=tenant) | {"Accept": "text/event-stream"}
        await client.http.post(f"/v1/threads/{thread}/runs", json={"input": "hi"}, headers=headers)
    north, nobodys = (signed_in("olga", tenant=tenant, roles=["operator"]) for tenant in ("north", None))
    overall = signed_in("gil", roles=["global-operator"])

    async def get(path, headers):
        return (await client.http.get(f"/v1/{path}", headers=headers)).json()

    for path in ("", "/course", "/runs"):
        refused = await client.http.get(f"/v1/report{path}", headers=signed_in("ada", tenant="north"))
        assert_problem(refused, 403, "not_an_operator")
    for headers, threads in ((north, ["n"]), (nobodys, ["none"]), (overall, ["n", "none", "s"])):
        assert (await get("report", headers))["agents"][0]["backends"][0]["runs"] == len(threads)
        [line] = (await get("report/course", headers))["lines"]
        assert sum(point["value"] for point in line["points"]) == len(threads)
        assert sorted(run["threadId"] for run in (await get("report/runs", headers))["runs"]) == threads
    assert (await get("report", signed_in("eve", tenant="east", roles=["operator"])))["agents"] == []
    assert [
        (read["operator"]["user"], read["what"], read["threadId"]) for read in (await get("reads", north))["reads"]
    ] == [
        ("gil", "GET /v1/report/runs", "n"),
        ("olga", "GET /v1/report/runs", "n"),
    ]


@pytest.fixture
async def filled(new_place):
    log = await (place := await new_place("sqlite")).open()
    await log.add_threads(traffic([(Model("main", 0), 3), (Model("next", 0.5), 1)], 200))
    await log.add_threads([stamped("=t", ("+r", [*started("r", "=1+1\x1b[2J\n", "@a", user="-u"), done()]))])
    return place


async def test_the_table_and_the_csv(filled):
    table = (await filled.command("report")).stdout
    assert "next is worse than main in failures." in table
    assert "=1+1\\u001b[2J\\n" in table
    assert all(
        line.isprintable() for line in (table + (await filled.command("report", "--runs", "runs")).stdout).split("\n")
    )
    rows = [*csv.DictReader((await filled.command("report", "--format", "CSV")).stdout.splitlines())]
    failures = {row["backend"]: row for row in rows if row["figure"] == "failures"}
    assert [(name, row["worseThan"], row["betterThan"]) for name, row in failures.items()] == [
        ("'=1+1\\u001b[2J\\n", "", ""),
        ("main", "", "next"),
        ("next", "main", ""),
    ]
    assert {row["value"] for row in rows if row["figure"] == "cost"} == {""}
    runs = await filled.command("report", "--agent", "@a", "--runs", "RUNS", "--format", "csv")
    [run] = csv.DictReader(runs.stdout.splitlines())
    assert (run["threadId"], run["runId"], run["agent"], run["user"]) == ("'=t", "'+r", "'@a", "'-u")
    some = await filled.command("report", "--error", "upstream_timeout", "--limit", "2", "--since", "2027-01-02")
    assert (some.stdout.count("upstream_timeout"), "--limit" in some.stderr) == (2, True)
    assert (await filled.command("report", "--until", "2026-01-01")).stdout == "No run has ended in that time.\n"


async def test_a_mistake_is_named(filled, tmp_path):
    (config := tmp_path / "bad.toml").write_text("[backends.main]\nprice = { input = -1, output = 1 }")
    for words, cause in [
        (["--since", "yesterday"], "'yesterday' is not a time"),
        (["--since", "1h", "--until", "1d"], "earlier"),
        (["--runs", "failure"], "nearest is 'failures'"),
        (["--agent", "note"], "no run of the agent 'note'"),
        (["--agent", "@a", "--backend", "main"], "'@a' has no run of the backend 'main'"),
        (["--error", "upstream_timout"], "nearest is 'upstream_timeout'"),
        (["--config", config], "backends.main.price.input"),
        (["--config", tmp_path / "none.toml"], "cannot be read"),
        (["--store", tmp_path / "none.db"], "Cannot open the store"),
    ]:
        done = await filled.command("report", *words)
        assert (done.exit_code > 0, done.stdout, cause in done.stderr) == (True, "", True), done.stderr


def test_the_consoles_types_are_current():
    script = runpy.run_path(str(ROOT / "web/generate_types.py"))
    assert script["REPORT_TARGET"].read_text() == script["report_source"](), "Run `python web/generate_types.py`."
