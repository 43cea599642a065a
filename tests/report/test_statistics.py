import csv
import random
from collections import Counter
from math import comb

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runwire.evals.distributions import beta_cdf, t_quantile
from runwire.evals.statistics import (
    Histogram,
    Interval,
    Mean,
    Quantile,
    Share,
    Sums,
    compare,
    compare_means,
    compare_paired,
)
from runwire.model.cells import csv_line, terminal_cell


@pytest.mark.parametrize(("chance", "freedom", "t"), [(0.975, 1, 12.706), (0.975, 10, 2.228), (0.9995, 30, 3.646)])
def test_students_t_is_as_in_the_tables(chance, freedom, t):
    assert t_quantile(chance, freedom) == pytest.approx(t, abs=0.001)


@given(st.integers(1, 60), st.integers(0, 60), st.floats(0.001, 0.999))
def test_the_beta_distribution_gives_the_binomials_tail(hits, misses, p):
    n = hits + misses
    tail = sum(comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(hits, n + 1))
    assert beta_cdf(p, hits, misses + 1) == pytest.approx(tail, rel=1e-8, abs=1e-12)


def test_small_samples_have_wide_intervals_or_none():
    none = Share.of(0, 10).interval()
    assert (none.low, none.high) == (0, pytest.approx(1 - 0.025**0.1))
    assert Mean.of([4]).interval() == Interval(4, None, None)
    assert Mean.of([1, 2, 3]).interval().high == pytest.approx(2 + 4.303 / 3**0.5, abs=0.001)
    assert Quantile.of(range(1, 6)).interval() == Interval(3, None, None)
    assert Quantile.of(range(1, 101)).interval() == Interval(50, 40, 61)
    assert Quantile.of(range(1, 51), 0.95).interval().high is None
    assert [compare_paired([(1, 0)] * wins + [(1, 1)] * 50) for wins in (0, 5, 6)] == [0, 0, 1]
    assert [compare(Share.of(hits, 10).interval(), none) for hits in (0, 3, 9)] == [0, 0, 1]


@pytest.mark.parametrize("lengths", [(1,), (10,), (1, 1, 1, 2, 30)])
def test_intervals_hold_the_truth_though_a_threads_values_are_alike(lengths):
    draw, misses = random.Random(1), Counter()
    for _ in range(150):
        tempers = [draw.gauss(0, 1) for _ in range(60)]
        groups = [[draw.gauss(temper, 0.5) for _ in range(draw.choice(lengths))] for temper in tempers]
        values = [value for group in groups for value in group]
        median = (histogram := Histogram(sorted(Counter(values).items()))).at(0.5)
        for name, sample, truth in [
            ("mean", Mean(Sums.of(groups)), 0),
            ("share", Share(Sums.of([value > 0 for value in group] for group in groups)), 0.5),
            ("median", Quantile(histogram, 0.5, Sums.of([value <= median for value in group] for group in groups)), 0),
            ("as if independent", Mean.of(values), 0),
        ]:
            found = sample.interval()
            misses[name] += not (found.low is None or found.low <= truth <= found.high)
    assert max(misses["mean"], misses["share"], misses["median"]) <= 14  # 7.5 are due
    assert (misses["as if independent"] > 50) == (lengths != (1,))


def test_a_small_sample_of_skewed_values_is_not_taken_for_a_lower_one():
    draw = random.Random(2)
    pairs = [[Mean.of(draw.lognormvariate(0, 1.5) for _ in range(n)) for n in (30, 150)] for _ in range(400)]
    assert sum(compare(few.interval(0.99), many.interval(0.99)) != 0 for few, many in pairs) > 8
    assert sum(compare_means(few, many, 0.99) != 0 for few, many in pairs) <= 4


@given(st.text("=+-@\t\r\n ;,\"'a\x1b\x9b\u202e\uff1d"))
def test_a_cell_is_one_line_of_text_and_never_a_formula(text):
    assert terminal_cell(text).isprintable()
    [[cell, number, nothing]] = csv.reader([csv_line([text, -1.5, None])])
    assert (number, nothing, cell.isprintable()) == ("-1.5", "", True)
    assert cell.replace("'", "") == terminal_cell(text).replace("'", "")
    assert not any(part.strip().startswith((*"=+-@\uff1d",)) for part in cell.split(";"))
