"""Seeded trials, each an agent with two backends, through a real store."""

from collections import Counter
from itertools import chain

import pytest

from runwire.evals.report import report
from runwire.evals.report_scope import Scope
from runwire.model.price import Price
from runwire.store.sqlite import SqliteStore
from tests.report.traffic import Model, rows_of, traffic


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
