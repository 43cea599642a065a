"""Who is told apart, and what passes."""

import asyncio
import random
from collections import Counter

import pytest

from runwire import Agent, RunFailure
from runwire.evals.comparing import verdict_on
from runwire.evals.evaluation import OUTAGES_IN_A_ROW
from runwire.evals.results import Row, Trial
from runwire.server.evaluation import evaluate
from tests.evals.helpers import echo, saying, trial_of


def cases(count):
    return [{"input": str(n), "expect": {"equals": str(n)}} for n in range(count)]


def wrong_on(*inputs):
    async def agent(run):
        return "wrong" if run.input in inputs else run.input

    return agent


async def down(run):
    raise RunFailure("upstream_unreachable", "Nobody is there.", retryable=True)


@pytest.mark.parametrize(
    ("baseline", "candidate", "options", "verdict", "passed"),
    [
        (echo, wrong_on("1"), {}, "worse", False),
        (echo, wrong_on("1"), {"recheck": False}, "not told apart", True),
        (echo, wrong_on("1"), {"recheck": False, "repeat": 5}, "worse", False),
        (wrong_on("0", "1", "2"), echo, {}, "better", True),
        (wrong_on("1"), wrong_on("1"), {}, "not told apart", True),
        (wrong_on("1"), wrong_on("2"), {}, "not told apart", True),
        (wrong_on("1"), wrong_on("0", "2"), {}, "not told apart", True),
        (wrong_on("1"), wrong_on("0", "1"), {}, "worse", False),
        (wrong_on("1"), wrong_on("1"), {"min_pass": 0.7}, "not told apart", False),
        (saying("no"), saying("no"), {}, "not told apart", False),
        (down, down, {"min_pass": 0}, "not told apart", False),
        (down, echo, {}, "not told apart", False),
    ],
)
async def test_a_handful_of_cases(baseline, candidate, options, verdict, passed):
    results = await evaluate(cases(3), {"a": baseline, "b": candidate}, **options)
    assert (results.backends[1].verdict, results.passed) == (verdict, passed)
    assert {each.trials for each in results.backends} == {3 * options.get("repeat", 1)}


@pytest.mark.parametrize(("lost", "won", "verdict"), [(9, 1, "worse"), (5, 2, "worse"), (6, 3, "not told apart")])
async def test_a_case_that_is_won_does_not_excuse_many_that_are_lost(lost, won, verdict):
    inputs = [str(n) for n in range(lost + won)]
    results = await evaluate(cases(10), {"a": wrong_on(*inputs[:won]), "b": wrong_on(*inputs[won:])})
    assert (results.backends[1].verdict, results.passed) == (verdict, verdict != "worse")


async def test_a_check_that_cannot_be_made_again_is_no_pass():
    scored = []

    def tiring(answer):
        scored.append(answer)
        return len(scored) <= 6 or None

    results = await evaluate(cases(3), {"a": echo, "b": wrong_on("1")}, scorers=[tiring])
    assert not results.passed
    assert results.reasons[0].startswith("line 2 on b could not be rechecked: tiring. It returned a NoneType")


async def test_nor_is_a_baseline_that_goes_down_during_the_recheck():
    tried = []

    async def tiring(run):
        tried.append(run.input)
        return await (echo if len(tried) <= 3 else down)(run)

    assert not (await evaluate(cases(3), {"a": tiring, "b": wrong_on("1")})).passed


async def test_one_backend_must_pass_every_case_unless_told_otherwise():
    assert (await evaluate(cases(4), {"a": wrong_on("1")})).reasons == ["a passed 3 of 4, and --min-pass is 1."]
    assert (await evaluate(cases(4), {"a": wrong_on("1")}, min_pass=0.75)).passed


async def test_nothing_passes_with_no_check():
    results = await evaluate([{"input": "hi", "expect": {"ignoreCase": True, "contains": []}}], {"a": echo, "b": echo})
    assert (results.passed, results.backends[0].passed) == (False, 0)
    assert results.reasons[0].startswith("No check was given")


async def simulated(draw, count, rates):
    async def again(_, name):
        return draw.random() < rates[name]

    async def trials():
        return {name: [Trial("passed" if await again(0, name) else "failed")] for name in rates}

    rows = [Row(str(n), "", [], None, None, None, await trials()) for n in range(count)]
    return (await verdict_on("b", "a", rows, again))[0]


@pytest.mark.parametrize(("count", "rate"), [(2, 0.5), (10, 0.5), (40, 0.5), (100, 0.8)])
async def test_equal_backends_that_vary_are_seldom_told_apart(count, rate):
    draw = random.Random(count)
    verdicts = Counter([await simulated(draw, count, {"a": rate, "b": rate}) for _ in range(300)])
    assert verdicts["worse"] <= 6


async def test_a_worse_backend_that_varies_is_found():
    draw = random.Random(1)
    assert Counter([await simulated(draw, 100, {"a": 0.9, "b": 0.6}) for _ in range(50)])["worse"] >= 48


async def test_a_backend_that_is_down_has_a_failure_for_every_case_and_is_soon_left_alone():
    tried = []

    async def counted(run):
        tried.append(run.input)
        await down(run)

    agent = Agent({"down": counted, "spare": echo}, fallback=["spare"])
    results = await evaluate(cases(40), agent, concurrency=1)
    assert [(each.name, each.errors, each.passed) for each in results.backends] == [("down", 40, 0), ("spare", 0, 40)]
    assert results.reasons == ["down is down: 40 of 40 ended in an error."]
    codes = Counter(row.trials["down"][0].error.code for row in results.cases)
    assert (len(tried), codes["backend_down"]) == (OUTAGES_IN_A_ROW, 40 - OUTAGES_IN_A_ROW)


async def test_quick_failures_among_slow_answers_are_no_outage():
    started, all_started = [], asyncio.Event()

    async def flaky(run):
        started.append(run.input)
        if len(started) == 40:
            all_started.set()
        if int(run.input) < 15:
            await down(run)
        await all_started.wait()
        return run.input

    [summary] = (await evaluate(cases(40), {"a": flaky}, concurrency=30)).backends
    assert (summary.errors, summary.passed, summary.is_down) == (15, 25, False)


async def test_a_case_that_takes_too_long_is_stopped():
    async def stuck(run):
        await asyncio.Event().wait()

    assert (await trial_of(stuck, {"expect": {"tools": []}}, timeout=0.05)).error.code == "timeout"


async def test_concurrency_is_bounded_and_the_order_is_fair():
    active, counts, order, full = set(), [], [], asyncio.Event()

    def noting(name):
        async def agent(run):
            active.add(run.thread_id)
            counts.append(len(active))
            order.append((run.input, name))
            if len(active) == wanted:
                full.set()
            await full.wait()
            active.remove(run.thread_id)

        return agent

    for wanted in (3, 1):
        del counts[:], order[:]
        await evaluate(cases(6), {name: noting(name) for name in "ab"}, concurrency=wanted)
        assert max(counts) == wanted
    assert "".join(name for _, name in order) == "abba" * 3
    assert [text for text, _ in order[::2]] == [text for text, _ in order[1::2]]
