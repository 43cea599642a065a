import random
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runwire.model import events as ev
from runwire.model.attempts import Attempts, attempts_of
from runwire.model.price import Price
from tests.report.traffic import START, Model, answer, done, failed, stamped, started
from tests.support.logs import agent_tree


def attempts(*run):
    return attempts_of(stamped("t", ("r", [*started("r"), *run])))


def call(id, status=None, message=None):
    return [ev.ToolStarted(id, "f", message), ev.ToolReady(id, {}), *([ev.ToolFinished(id, status)] if status else [])]


def brought(id, *inside):
    return [ev.MessageStarted(id, "assistant", private={"given": True}), *inside, ev.MessageFinished(id, "complete")]


PAST = [ev.BlockStarted("b", "old", "text"), ev.BlockDelta("b", "Earlier"), ev.BlockFinished("b")]


@pytest.mark.parametrize(
    ("run", "wanted"),
    [
        ([200, *answer("a", 50, "Hi")], 250),
        ([100, *answer("a", "Hm", kind="reasoning"), 900, *answer("b", "Hi")], 100),
        ([70, *call("c")], 70),
        ([*answer("s", "Searching", kind="status"), 300, *answer("a", "Hi")], 300),
        ([*brought("old", *PAST, *call("c", "success", "old")), 40, *answer("a", "Hi")], 40),
        ([100, ev.RunRetrying(2, reason="upstream_overloaded"), 500, *answer("a", "Hi")], 600),
        ([100], None),
    ],
)
def test_the_first_token_is_the_backends_first_output(run, wanted):
    [attempt] = attempts(*run, done())
    assert attempt.time_to_first_token == wanted


FLOWING = "aaaa", 500, "bbbb", 500, "cccc", 500, "dddd"  # 3 of 4 pieces take 1.5 s
DEAD = answer("dead", "a", 100, "b", status="failed", discarded=True)


@pytest.mark.parametrize(
    ("run", "wanted"),
    [
        ([900, *answer("a", *FLOWING, 5000), done(1, 100)], 50),
        ([*answer("a", *FLOWING), 60_000, *answer("b", *FLOWING), done(1, 200)], 50),
        ([*answer("a", *FLOWING, 60_000, ev.ToolFinished("c", "success"), *FLOWING), done(1, 200)], 50),
        ([*answer("a", *FLOWING), done(1, 1100, reasoning=1000)], 50),
        ([*answer("a", *FLOWING, kind="reasoning"), done(1, 100, reasoning=100)], 50),
        ([*answer("a", *FLOWING), done()], None),
        ([*answer("a", "All in one piece", 800), done(1, 100)], None),
        ([*answer("a", "Nearly all in one piece", 100, "."), done(1, 100)], None),
        ([*answer("a", "a", 2, "b", 2, "c"), done(1, 100)], None),
        ([*DEAD, ev.RunRetrying(2, discarded=("dead",)), *answer("a", *FLOWING), done(1, 100)], None),
        ([*answer("a", *FLOWING), ev.RunFinished("cancelled", usage=ev.Usage(9, 1))], None),
        ([*answer("a", *FLOWING), done(1, 10**400)], None),
    ],
)
def test_tokens_a_second_are_of_the_time_in_which_output_flowed(run, wanted):
    [attempt] = attempts(*run)
    assert attempt.tokens_per_second == wanted


def test_a_fallback_is_a_failure_of_the_first_backend_and_each_has_its_own_figures():
    switch = ev.RunRetrying(2, "spare", "upstream_truncated", ("dead",), ev.Usage(10, 2), private={"at": START + 250})
    skip = ev.RunRetrying(3, "last", "circuit_open", usage=ev.Usage(10, 2), private={"at": START + 250})
    first, second, third = attempts(100, *DEAD, 400, switch, skip, *answer("a", *FLOWING), done(22, 102))
    assert [(a.backend, a.status, a.error, a.fell_back, a.usage) for a in (first, second, third)] == [
        ("main", "failed", "upstream_truncated", True, ev.Usage(10, 2)),
        ("spare", "failed", "circuit_open", True, None),
        ("last", "complete", None, False, ev.Usage(12, 100)),
    ]
    assert [a.time_to_first_token for a in (first, second, third)] == [100, None, 350]
    assert (first.ended_at, third.tokens_per_second, third.retries) == (START + 250, 50, 0)
    assert [a.cost(Price(1e6, 2e6)) for a in (first, second, third)] == [14, None, 212]


def test_only_a_repeat_after_a_fault_is_a_retry():
    reasons = "upstream_overloaded", "step_reset", "server_restarted", "moderated"
    [attempt] = attempts(*(ev.RunRetrying(2, reason=reason) for reason in reasons), failed("upstream_timeout"))
    assert (attempt.retries, attempt.error) == (2, "upstream_timeout")


def test_calls_are_its_own_or_an_earlier_runs_or_nobodys():
    endings = "success", "failure", "failure", "denied", None
    own = [event for n, status in enumerate(endings) for event in call(f"c{n}", status)]
    given = [*brought("old", *call("past", None, "old")), ev.ToolFinished("past", "failure")]
    [a] = attempts(*given, ev.ToolFinished("waiting", "failure"), *own, done())
    assert (a.tool_calls, a.tool_successes, a.tool_failures, a.earlier_results) == (5, 1, 2, {"waiting": False})


@given(st.integers(0, 99), st.sets(st.integers(0, 150)))
def test_it_does_not_matter_how_the_events_are_cut(seed, cuts):
    events = agent_tree() + Model("main", failures=0.3).thread("t", random.Random(seed), 6)
    ends, following = [0, *sorted(cuts), 1000], Attempts()
    found = [attempt for start, end in pairwise(ends) for attempt in following.feed(events[start:end])]
    assert (found, len(found)) == (attempts_of(events), 9)
