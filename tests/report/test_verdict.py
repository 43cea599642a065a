"""Seeded trials, each an agent with two backends, through a real store."""

import random
from collections import Counter
from itertools import chain

import pytest

from runwire.evals.report import report
from runwire.evals.report_scope import Scope
from runwire.model import events as ev
from runwire.model.price import Price
from runwire.store.sqlite import SqliteStore
from tests.report.traffic import Model, answer, done, failed, rows_of, stamped, started, traffic


async def trials(path, count, runs, lengths, main=None, other=None, dearer=1):
    def agent(n):
        models = Model("main", agent=f"a{n}", **main or {}), Model("next", agent=f"a{n}", **other or {})
        return traffic([(models[0], 3), (models[1], 1)], runs, n, lengths)

    store = SqliteStore(str(path / "s.db"))
    try:
        await store.add(rows_of(chain.from_iterable(map(agent, range(count)))))
        made = await report(store, Scope(price_of=lambda _, name: Price(0, dearer if name == "next" else 1)))
    finally:
        await store.close()
    return [compared for agent in made.agents for compared in agent.comparisons]


@pytest.mark.parametrize("lengths", [(1,), (1, 2, 12)])
async def test_equal_backends_are_not_told_apart(tmp_path, lengths):
    """Of a hundred, one may be."""
    found = await trials(tmp_path, 40, 200 if lengths == (1,) else 400, lengths)
    assert len(found) == 40
    assert sum(bool(each.worse or each.better or each.cost) for each in found) <= 1


@pytest.mark.parametrize(
    ("worse", "figure", "words"),
    [
        ({"failures": 0.25}, "failures", "failures"),
        ({"first_token": 700}, "firstToken", "time to first token"),
        ({"speed": 40}, "tokensPerSecond", "tokens a second"),
        ({"liked": 0.2}, "feedback", "good feedback"),
        ({"tool_failures": 0.5}, "toolFailures", "tool failures"),
    ],
)
async def test_a_backend_that_is_worse_by_construction_shows_as_worse(tmp_path, worse, figure, words):
    [found] = await trials(tmp_path, 1, 1200, (1, 3), other=worse)
    assert (found.backend, found.verdict, found.worse[0], found.better) == ("next", "worse", figure, [])
    assert found.summary == f"next is worse than main in {words}."


@pytest.mark.parametrize(
    ("runs", "options", "verdict", "summary"),
    [
        (20, {"other": {"failures": 0.5}}, "tooFew", "There are too few threads to tell next from main."),
        (600, {"main": {"speed": 30}}, "better", "next is better than main in tokens a second."),
        (600, {"dearer": 3}, "noDifference", "No difference shows between next and main. A run costs more on next."),
        (
            600,
            {"other": {"speed": 90, "failures": 0.3, "first_token": 900}},
            "mixed",
            "next is better than main in tokens a second, but worse in failures and time to first token.",
        ),
    ],
)
async def test_the_other_verdicts(tmp_path, runs, options, verdict, summary):
    [found] = await trials(tmp_path, 1, runs, (1,), **options)
    assert (found.verdict, found.summary) == (verdict, summary)


async def test_a_few_long_threads_are_no_proof(tmp_path):
    found = await trials(tmp_path, 3, 1000, (100,), other={"first_token": 600})
    assert Counter(each.verdict for each in found) == {"tooFew": 3}


async def judged(place, threads):
    await (log := await place.open()).store.add(rows_of(threads))
    [agent] = (await report(log.store, Scope())).agents
    return agent


ENDINGS = {
    "failures": failed,
    "cancellations": lambda: ev.RunFinished("cancelled", "cancelled"),
    "retries": lambda: ev.RunRetrying(2, reason="upstream_error"),
}


@pytest.mark.parametrize("fault", ["failures", "cancellations"])
async def test_one_fault_does_not_make_a_backend_look_better_in_the_others(place, fault):
    """Both have a quarter of each, and then one of them is down, or hangs until its users give up."""

    def runs(backend, kinds):
        for n, kind in enumerate(kinds):
            ending = [ENDINGS[kind]()] if kind else []
            whole = [*answer("a", "Yes"), done()] if kind in (None, "retries") else []
            yield stamped(f"{backend}{n}", ("r", [*started("r", backend), *ending, *whole]))

    usual = [*ENDINGS, None]
    agent = await judged(place, chain(runs("main", usual * 150), runs("next", usual * 25 + [fault] * 400)))
    assert [(each.backend, each.worse, each.better) for each in agent.comparisons] == [("next", [fault], [])]


async def test_one_long_thread_does_not_hide_a_difference(place):
    monitor = Model("main", 0.01).thread("monitor", random.Random(1), 600)
    agent = await judged(place, [*traffic([(Model("main", 0.01), 1), (Model("next", 0.5), 1)], 300), monitor])
    assert sum(each.runs for each in agent.backends) == 900
    [found] = agent.comparisons
    assert found.summary == "next is worse than main in failures. This leaves out threads of over 100 runs."


async def test_no_difference_is_not_claimed_where_a_few_threads_hold_most_runs(tmp_path):
    [found] = await trials(tmp_path, 1, 900, (*[1] * 40, 90))
    assert (found.verdict, "leaves out" in found.summary) == ("tooFew", False)
