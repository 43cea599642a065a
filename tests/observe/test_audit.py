import asyncio
import json

import pytest

from runwire import Agent, Remote
from runwire.model.audit import calls_of
from tests.observe.helpers import calling, result, saying, with_spare
from tests.support.gateway import assert_problem, command
from tests.support.logins import signed_in

ADA = signed_in("ada", 3600, tenant="north", roles=["pro"])
OLGA = signed_in("olga", 3600, tenant="north", roles=["operator"])
ROOT = signed_in("root", 3600, roles=["global-operator"])
TOOLS = [{"name": "lookup"}]


async def audit(client, headers=None, thread="t", **query):
    response = await client.http.get(f"/v1/threads/{thread}/audit", params=query, headers=headers)
    return response.raise_for_status().json()["calls"]


async def cli(client, *args):
    return await asyncio.to_thread(command, "audit", "--store", client.wire.store, *args)


async def refund(order, amount):
    return f"refunded {amount} SECRET-RESULT"


async def clerk(run):
    async def helper(run):
        await run.call(refund, order="SECRET-ORDER", amount=90)

    await run.subagent("billing", helper)


async def account(request):
    return {"plan": "PRIVATE-PLAN"}


@pytest.fixture
def refunded(secured):
    async def start(**settings):
        agent = Agent(clerk, instructions="PRIVATE-ORDERS", tools={"refund": "ask"}, context_hook=account, **settings)
        client = await secured(agent)
        client.http.headers.update(ADA)
        await client.run("Refund me\x1b[2J\nplease", context={"page": "orders"})
        question = (await client.view())["interrupts"][0]
        edit = {} if settings else {"arguments": {"order": "SECRET-ORDER", "amount": 40}}
        await client.answer(question["id"], {"approved": True, **edit})
        await client.events(after=0)
        return client

    return start


async def test_the_whole_story_of_a_subagents_call_that_spans_runs(refunded):
    client = await refunded()
    first, second = (run["id"] for run in (await client.view())["runs"])
    [call] = await audit(client, ROOT)
    assert call["askedBy"] == {"user": "ada", "tenant": "north", "roles": ["pro"]}
    assert call["message"]["text"] == "Refund me\x1b[2J\nplease"
    assert (call["agent"], call["runId"], call["rule"]) == ("default", first, "ask")
    assert call["namespace"][0].startswith("billing:")
    assert call["instructions"] == "PRIVATE-ORDERS"
    assert [item["value"] for item in call["context"]] == ["PRIVATE-PLAN", "orders"]
    [approval], [outcome] = call["approvals"], call["outcomes"]
    assert (approval["decision"], approval["by"]) == ("approved", "ada")
    assert (call["arguments"]["amount"], approval["arguments"]["amount"], outcome["arguments"]["amount"]) == (
        90,
        40,
        40,
    )
    assert call["time"] <= approval["time"] <= call["beganAt"] <= outcome["time"]
    assert (outcome["runId"], outcome["by"], outcome["result"]) == (second, "agent", "refunded 40 SECRET-RESULT")

    as_json, readable = await asyncio.gather(cli(client, "t", "--json"), cli(client, "t", call["toolCallId"]))
    assert json.loads(as_json.stdout) == call
    for words in (
        "ada of north (pro)",
        "approved by ada",
        "PRIVATE-PLAN",
        "refunded 40",
        r"Refund me\u001b[2J\nplease",
    ):
        assert words in readable.stdout


async def test_each_caller_gets_only_its_part_and_operators_are_recorded(refunded):
    client = await refunded()
    await client.http.put("/v1/threads/t/sharing", json={"users": ["bo", "olga"]})
    for reader in (ADA, signed_in("bo", tenant="north")):
        [call] = await audit(client, reader)
        assert not {"askedBy", "rule", "instructions", "context"} & call.keys()
        assert call["approvals"][0]["by"] == "ada"
    [call] = await audit(client, OLGA)
    assert (call["askedBy"]["user"], call["rule"], "PRIVATE" in json.dumps(call)) == ("ada", "ask", False)
    await audit(client, ROOT)
    reads = (await client.http.get("/v1/reads", headers=ROOT)).json()["reads"]
    assert [(read["operator"]["user"], read["what"]) for read in reads] == [
        (user, "GET /v1/threads/t/audit") for user in ("root", "olga")
    ]
    foreign = signed_in("olga", tenant="south", roles=["operator", "global-operator"])
    assert_problem(await client.http.get("/v1/threads/t/audit", headers=foreign), 404, "unknown_thread")
    await client.http.delete("/v1/threads/t")
    assert_problem(await client.http.get("/v1/threads/t/audit", headers=ROOT), 410, "thread_erased")
    assert "was erased" in (await cli(client, "t")).stderr


@pytest.mark.parametrize(("hide", "count"), [(["arguments:refund", "result:refund"], 1), (["subagent:billing"], 0)])
async def test_what_is_hidden_stays_hidden(refunded, hide, count):
    client = await refunded(hide=hide)
    for reader in (ADA, OLGA, ROOT):
        calls = await audit(client, reader)
        assert (len(calls), "SECRET" in json.dumps(calls)) == (count, False)


async def test_a_fallback_a_clients_results_and_another_branch(secured, upstream):
    client = await secured(with_spare(upstream, calling(), *[saying()] * 3, context_hook=account))
    client.http.headers.update(ADA)
    asking = (await client.run("Owls?", tools=TOOLS))[0]["runId"]
    await client.run(result("first"))
    await client.run(result("second", status="failure"), parentRunId=asking)
    dead, call = (await audit(client, ROOT))[:2]
    assert (dead["backend"], dead["discarded"], dead["argumentsText"]) == ("main", True, '{"all":')
    assert [(each["status"], each["by"]) for each in dead["outcomes"]] in (
        [("failure", "runwire")],
        [("cancelled", "runwire")],
    )
    assert (call["backend"], call["executor"], "discarded" in call) == ("spare", "client", False)
    assert dead["context"] == call["context"] == [{"description": "plan", "value": "PRIVATE-PLAN"}]
    assert [(each["by"], each["result"]) for each in call["outcomes"]] == [("client", "first"), ("client", "second")]
    assert "otherBranch" not in call
    await client.settled(await client.retry(asking, input="Larks?"))
    calls = await audit(client, ROOT)
    assert (calls[1]["otherBranch"], calls[1]["message"]["text"], calls[-1]["message"]["text"]) == (
        True,
        "Owls?",
        "Larks?",
    )


async def test_the_context_and_the_message_are_those_of_each_turn_also_past_a_snapshot(secured):
    async def changing(request):
        return {"level": int(request.text) // 3} if request.text != "10" else None

    async def agent(run):
        await run.call(refund, order=run.input, amount=1)

    client = await secured(Agent(agent, context_hook=changing))
    client.http.headers.update(ADA)
    runs = [(await client.run(str(n)))[0]["runId"] for n in range(20)]
    await client.settled(await client.retry(runs[4]))
    turns = [*range(20), 4]
    calls = await audit(client, ROOT)
    assert [call["message"]["text"] for call in calls] == [call["arguments"]["order"] for call in calls]
    assert [call.get("context") for call in calls] == [
        None if n == 10 else [{"description": "level", "value": n // 3}] for n in turns
    ]
    page = (await client.http.get("/v1/threads/t/audit?limit=15")).json()
    rest = (await client.http.get("/v1/threads/t/audit", params={"after": page["after"]})).json()
    assert ([call["seq"] for call in page["calls"] + rest["calls"]], rest["after"]) == ([c["seq"] for c in calls], None)
    assert len(await audit(client, call=calls[3]["toolCallId"])) == 1
    assert await audit(client, tool="other*") == []
    assert_problem(await client.http.get("/v1/threads/t/audit?call=none"), 404, "unknown_call")


async def test_refusals_by_a_person_and_by_a_rule_and_a_bare_yes(host, upstream):
    async def careful(run):
        if await run.confirm("Sure?"):
            await run.call(refund, order="a", amount=1)

    model = Agent(Remote(dialect="openai-chat", url=upstream.url, model="m"), tools={"lookup": "ask", "shell": "deny"})
    client = await host({"default": model, "careful": careful})
    upstream.answer(calling(), calling("shell", id="c2"), saying())
    await client.run(tools=TOOLS)
    await client.settled(
        await client.answer((await client.view())["interrupts"][0]["id"], {"approved": False, "reason": "No."})
    )
    asked, denied = await audit(client)
    assert [(each["decision"], each["reason"]) for each in asked["approvals"]] == [("refused", "No.")]
    for call in (asked, denied):
        assert ([(each["status"], each["by"]) for each in call["outcomes"]], "beganAt" in call) == (
            [("denied", "runwire")],
            False,
        )
    await client.run(thread="u", agent="careful")
    await client.settled(
        await client.answer((await client.view("u"))["interrupts"][0]["id"], {"approved": True}, "u"), "u"
    )
    [call] = await audit(client, thread="u")
    assert [(each["message"], each["decision"]) for each in call["confirmations"]] == [("Sure?", "approved")]


async def test_across_the_store(secured):
    async def lookup():
        return "x" * 100_000

    async def agent(run):
        await (run.call(lookup) if run.input == "look" else run.call(refund, order="a", amount=1))

    client = await secured(agent)
    for thread, who, said in (("a", ADA, "look"), ("b", ADA, "pay"), ("c", signed_in("ada", tenant="south"), "pay")):
        client.http.headers.update(who)
        await client.run(said, thread)

    async def found(*args):
        return [json.loads(line) for line in (await cli(client, "--json", *args)).stdout.splitlines()]

    every, refunds, early, bad, backwards = await asyncio.gather(
        found("--since", "1d"),
        found("--tool", "ref*", "--user", "ada", "--tenant", "north"),
        found("--until", "2020-01-01"),
        cli(client, "--since", "soon"),
        cli(client, "--since", "1h", "--until", "2h"),
    )
    assert ([call["threadId"] for call in every], [call["threadId"] for call in refunds], early) == (
        [*"abc"],
        ["b"],
        [],
    )
    assert every[0]["outcomes"][0]["result"] == "x" * 100_000
    assert (await audit(client, ADA, "a"))[0]["outcomes"][0]["payload"]["size"] == 100_000
    assert (bad.returncode, "--since" in bad.stderr) == (2, True)
    assert (backwards.returncode, "must be before" in backwards.stderr) == (2, True)


async def test_a_page_is_bounded_though_each_call_repeats_the_message(host):
    async def agent(run):
        for n in range(5):
            await run.call(refund, order="a", amount=n)

    client = await host(agent)
    await client.run("x" * 1_500_000)
    first = (await client.http.get("/v1/threads/t/audit")).json()
    pages = first["calls"], await audit(client, after=first["after"] or 0)
    assert [[call["arguments"]["amount"] for call in page] for page in pages] == [[0, 1, 2], [3, 4]]


async def test_others_are_served_while_it_is_worked_out_and_an_erasure_meanwhile_holds(host, monkeypatch):
    def erased_meanwhile(*args):
        asyncio.run_coroutine_threadsafe(client.http.delete("/v1/threads/t"), loop).result(20)
        return calls_of(*args)

    client, loop = await host(clerk), asyncio.get_running_loop()
    await client.run()
    monkeypatch.setattr("runwire.runtime.audit.calls_of", erased_meanwhile)
    assert_problem(await client.http.get("/v1/threads/t/audit"), 410, "thread_erased")


@pytest.mark.parametrize("rule", ["ask", "deny"])
async def test_a_refused_call_of_an_agent_in_this_process_is_ended_by_runwire(host, rule):
    client = await host(Agent(clerk, tools={"refund": rule}))
    await client.run()
    for question in (await client.view()).get("interrupts", ()):
        await client.settled(await client.answer(question["id"], {"approved": False}))
    [call] = await audit(client)
    assert [(each["status"], each["by"]) for each in call["outcomes"]] == [("denied", "runwire")]
