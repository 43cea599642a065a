"""The rows follow from the events, however those reached either store."""

import asyncio
import random

import pytest
from msgspec.structs import replace

from runwire.evals.report import course, report
from runwire.evals.report_figures import FIGURES
from runwire.evals.report_runs import runs_behind
from runwire.evals.report_scope import Scope
from runwire.model import events as ev
from runwire.model.attempts import attempts_of
from runwire.model.price import Price
from runwire.store.base import StoreError
from tests.report.traffic import START, Model, answer, done, failed, rows_of, stamped, started, traffic
from tests.store.test_wiping import files_of

PRICE = Price(3, 15, 0.3)
PRICED = Scope(price_of=lambda agent, backend: PRICE if backend == "main" else None)
RUN_IDS = {"u1": "cd613e30-d8f1-6adf-91b7-584a2265b1f5", "u2": "CD613E30-D8F1-6ADF-91B7-584A2265B1F5"}
SHARES = [(Model("main", failures=0.2), 2), (Model("next", failures=0.2), 1)]


async def listed(log, figure="runs", scope=PRICED):
    return (await runs_behind(log.store, scope, figure, 1000))[0]


async def backends(log, scope=PRICED):
    return {each.backend: each for agent in (await report(log.store, scope)).agents for each in agent.backends}


def fallen_back():
    dead = answer("dead", 90, "Hal", status="failed", discarded=True)
    switch = ev.RunRetrying(2, "next", "upstream_truncated", ("dead",), ev.Usage(10, 1))
    return [*started("r"), *dead, switch, *answer("a", 20, "An ", 100, "end"), ev.ToolStarted("c", "f"), done(30, 11)]


def feedback(message, score, backend):
    return ev.FeedbackGiven(message_id=message, score=score, backend=backend)


async def test_the_figures_are_those_of_the_events(place):
    threads, log = list(traffic(SHARES, 300, lengths=(1, 2, 7))), await place.open()
    await log.add_threads(threads)
    own = [attempt for events in threads for attempt in attempts_of(events) if attempt.backend == "main"]
    costs = [cost for attempt in own if (cost := attempt.cost(PRICE))]
    waits = sorted(attempt.time_to_first_token for attempt in own if attempt.first_token_at)
    scores = [e.score for events in threads for e in events if type(e) is ev.FeedbackGiven and e.backend == "main"]
    main, other = (await backends(log)).values()
    figures = main.figures
    assert (main.runs, main.threads) == (len(own), len({attempt.thread_id for attempt in own}))
    assert sum(main.errors.values()) == figures["failures"].total == sum(a.status == "failed" for a in own) > 0
    assert (figures["cost"].count, figures["cost"].total) == (len(costs), pytest.approx(sum(costs)))
    assert figures["firstToken"].value == waits[(len(waits) - 1) // 2]
    assert (figures["feedback"].total, figures["feedback"].count) == (scores.count(1), len(scores))
    assert figures["toolFailures"].total == sum(attempt.tool_failures for attempt in own) > 0
    assert (other.figures["cost"].value, other.figures["cost"].total) == (None, None)
    for name, figure in figures.items():
        assert figure.low <= figure.value <= (figure.high or figure.value), name
        line = (await course(log.store, PRICED, name)).lines[0]
        assert (len(line.points) > 20, sum(point.count for point in line.points)) == (True, figure.count), name


async def test_each_figure_leads_to_its_runs_in_pages(place):
    log = await place.open()
    await log.add_threads(traffic(SHARES, 60, lengths=(1, 3), days=0))  # many begin in the same ms
    both = (await backends(log)).values()
    for name, definition in FIGURES.items():
        runs, after = await runs_behind(log.store, PRICED, name, 13)
        while after:
            page, after = await runs_behind(log.store, PRICED, name, 13, after)
            runs += page
        hits = definition.kind == "share" and name != "feedback"
        assert runs == await listed(log, name)
        assert len(runs) == sum((each.figures[name].total if hits else each.figures[name].count) or 0 for each in both)
    waits = [run.first_token for run in await listed(log, "firstToken")]
    speeds = [run.tokens_per_second for run in await listed(log, "tokensPerSecond")]
    assert (waits, speeds) == (sorted(waits, reverse=True), sorted(speeds))


async def test_a_report_reads_no_event(place):
    log = await place.open()
    await log.add_threads(traffic(SHARES, 20))
    await log.append({"t": stamped("t", ("r", fallen_back()))})
    await place.crash(log)
    reader = await place.open(read_only=True)
    forms = [], ["--runs", "cost"], ["--runs", "runs", "--json"]
    before = [(await place.command("report", *words)).stdout for words in forms]
    for table in ("chunks", "journal", "payloads", "snapshots"):
        await place.sql(f"ALTER TABLE {table} RENAME TO no_{table}")
    assert [(await place.command("report", *words)).stdout for words in forms] == before
    assert "upstream_truncated" in before[0]
    assert (await place.command("export", "t")).exit_code == 1
    assert (await course(reader.store, PRICED, "firstToken")).lines


async def test_live_commits_give_what_an_import_does_through_crashes_and_repeats(place, new_place):
    draw = random.Random(3)
    threads = [*traffic(SHARES, 8, lengths=(4,)), stamped("t", ("r", [*fallen_back(), feedback("a", -1, "next")]))]
    await (imported := await (await new_place("sqlite")).open()).add_threads(threads)
    log, left, ended = await place.open(), {events[0].thread_id: events[:] for events in threads}, []
    while left:
        log.on_attempts = ended.extend
        batches = {id: events[: draw.randint(1, 9)] for id, events in left.items()}
        left = {id: rest for id, events in left.items() if (rest := events[len(batches[id]) :])}
        if draw.random() < 0.3:

            async def stored_unawares(commit, store=log.store):
                del store.commit
                await store.commit(commit)
                raise StoreError("The answer was lost.")

            log.store.commit = stored_unawares
            with pytest.raises(StoreError):
                await log.append(batches)
        await log.append(batches)
        if draw.random() < 0.3:
            await place.crash(log)
            log = await place.open()
    assert await listed(log) == await listed(imported)
    assert sorted(ended, key=repr) == sorted((a for events in threads for a in attempts_of(events)), key=repr)
    assert len(ended) == 10


async def test_feedback_and_a_clients_results_go_to_the_backend_that_earned_them(place):
    first = fallen_back()
    first.insert(-1, feedback("a", -1, "next"))  # while it is still writing
    first += [feedback("dead", -1, "main"), feedback("a", 1, "next"), feedback("a", 1, "next")]
    second, again = ([*started(id, parent="r"), ev.ToolFinished("c", "failure"), done()] for id in ("s", "again"))
    events = stamped("t", ("r", first), ("s", second), ("again", again), ("r", [feedback("a", None, "next")]))
    log, seen = await place.open(), []
    for event in events:
        await log.append({"t": [event]})
        runs = await listed(log, "feedback") if type(event) in (ev.FeedbackGiven, ev.RunFinished) else None
        seen += [] if runs is None else [{run.backend: run.good_feedback - run.bad_feedback for run in runs}]
    changed = {"main": -1, "next": 1}
    assert seen == [{}, {"next": -1}, {"main": -1, "next": -1}, *[changed] * 4, {"main": -1}]
    tools = {name: each.figures["toolFailures"] for name, each in (await backends(log)).items()}
    assert (tools["next"].total, tools["next"].count, tools["main"].count) == (1, 1, 0)


async def test_erasure_takes_a_threads_figures_and_the_names_that_only_it_had(place):
    log = await place.open()
    run = [*started("secret-run", "rare-backend"), failed("a secret code"), feedback("u", 1, None)]
    await log.append({"t": stamped("t", ("secret-run", run)), "kept": stamped("kept", ("r", fallen_back()))})
    assert (await backends(log))["rare-backend"].errors == {"other": 1}
    await log.erase(["t"])
    assert [*await backends(log)] == ["main", "next"]
    for table, left in (("attempts", 2), ("scores", 0)):
        assert len(await place.sql(f"SELECT * FROM {table}")) == left
    if not place.is_shared:
        assert not any(word in files_of(log.store._path) for word in (b"secret-run", b"secret code", b"rare-backend"))


async def test_filters_and_odd_values(place):
    def thread(id, at, usage=None, agent="notes", **caller):
        return stamped(
            id, (RUN_IDS.get(id, "r\0"), [*started("r", "main", agent, **caller), usage or done()]), start=START + at
        )

    log, tenants = await place.open(), ["north", "north2", 'north",', "?{}\0", None]
    odd = [done(10**30, -1), done(100, 10, cached=500), done(100)]
    await log.add_threads(
        [thread(f"t{n}", n, user="ada", tenant=tenant) for n, tenant in enumerate(tenants)]
        + [thread(f"u{n}", 10 + n, usage, "a\0?{}") for n, usage in enumerate(odd)]
    )

    async def found(**scope):
        return [run.thread_id for run in reversed(await listed(log, scope=Scope(**scope)))]

    assert [await found(tenants=[tenant]) for tenant in tenants] == [[f"t{n}"] for n in range(5)]
    assert await found(since=START + 1, until=START + 3) == ["t1", "t2"]
    runs = await listed(log, scope=Scope("a\0?{}", price_of=PRICED.price_of))
    assert [(run.run_id, run.input_tokens, run.cost) for run in runs] == [
        (RUN_IDS["u2"], 100, None),
        (RUN_IDS["u1"], 100, pytest.approx(PRICE.of(ev.Usage(100, 10, 100)))),
        ("r\0", None, None),
    ]


async def test_commits_go_on_while_a_report_reads_its_one_moment(place):
    log = await place.open()
    await log.add_threads(traffic(SHARES[:1], 3))
    async with log.store.figures() as source:
        [rows] = await Scope().rows(source)
        await log.append({"t": stamped("t", ("r", [*started("r"), done()]))})
        assert (await log.head("t")).status == "complete"
        waiting = asyncio.create_task(backends(log))
        assert await rows.threads() == 3
    assert (await waiting)["main"].threads == 4


async def test_threads_taken_in_lots_give_the_same_figures(new_place, monkeypatch):
    log = await (await new_place("sqlite")).open()
    await log.store.add(rows_of(traffic(SHARES, 3001, lengths=(1, 2))))
    exact = await backends(log)
    monkeypatch.setattr("runwire.evals.report._ENOUGH_GROUPS", 200)
    rough = await backends(log)
    assert rough != exact
    for backend, each in rough.items():
        for name in ("failures", "firstToken", "outputTokens"):
            one, other = each.figures[name], exact[backend].figures[name]
            assert replace(one, low=other.low, high=other.high) == other
            assert one.high - one.low == pytest.approx(other.high - other.low, rel=0.3)
