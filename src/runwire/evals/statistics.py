"""Intervals, and whether two samples differ. Where a method must err, it errs towards "cannot tell"."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal, NamedTuple

from msgspec import Struct

from runwire.evals.distributions import beta_cdf, beta_quantile, t_quantile

CONFIDENCE = 0.95
Sign = Literal[-1, 0, 1]


class Interval(Struct, frozen=True):
    """An end is None where the sample is too small to bound it."""

    value: float
    low: float | None
    high: float | None


class Sums(NamedTuple):
    """Over groups that are independent of each other, such as threads. A group has `n` values that add up to `y`."""

    n: float
    y: float
    nn: float
    ny: float
    yy: float

    @classmethod
    def of(cls, groups: Iterable[Sequence[float]]) -> "Sums":
        rows = [(n := len(group), y := math.fsum(group), n * n, n * y, y * y) for group in groups]
        return cls(*(math.fsum(row[column] for row in rows) for column in range(5)))

    @property
    def groups(self) -> float:
        """Groups of unequal size are worth fewer of equal size (Kish)."""
        return self.n**2 / self.nn

    @property
    def variance(self) -> float:
        """Of the mean. It needs more than one group."""
        mean = self.y / self.n
        return max(self.yy - 2 * mean * self.ny + mean**2 * self.nn, 0) / self.n**2 * self.groups / (self.groups - 1)

    def worth(self, confidence: float) -> float:
        """For values of 0 and 1: as how many independent ones they count (Korn and Graubard, 1998)."""
        if self.groups < 2 or self.groups == self.n or self.y in (0, self.n):
            return self.groups
        share, tail = self.y / self.n, (1 + confidence) / 2
        seen = min(share * (1 - share) / self.variance, self.n) if self.variance else self.n
        return max(self.groups, seen * (t_quantile(tail, self.n - 1) / t_quantile(tail, self.groups - 1)) ** 2)


@dataclass(frozen=True)
class Share:
    """Like the two below, it needs at least one value."""

    sums: Sums

    @classmethod
    def of(cls, hits: float, count: float) -> "Share":
        """Of independent trials."""
        return cls(Sums(count, hits, count, hits, hits))

    def interval(self, confidence: float = CONFIDENCE) -> Interval:
        share = self.sums.y / self.sums.n
        return Interval(share, *_clopper_pearson(share, self.sums.worth(confidence), confidence))


@dataclass(frozen=True)
class Mean:
    sums: Sums

    @classmethod
    def of(cls, values: Iterable[float]) -> "Mean":
        """Of independent values."""
        return cls(Sums.of([value] for value in values))

    def interval(self, confidence: float = CONFIDENCE) -> Interval:
        mean = self.sums.y / self.sums.n
        if self.sums.groups < 2:
            return Interval(mean, None, None)
        reach = t_quantile((1 + confidence) / 2, self.sums.groups - 1) * math.sqrt(self.sums.variance)
        return Interval(mean, mean - reach, mean + reach)


class Histogram:
    def __init__(self, counts: Iterable[Sequence[float]]) -> None:
        """Each value with how often it came, in rising order."""
        pairs = list(counts)
        self._values = [value for value, _ in pairs]
        self._ranks = list(accumulate(count for _, count in pairs))

    def at(self, share: float) -> float:
        """The least value that this share of them do not exceed."""
        return self._values[bisect_left(self._ranks, share * self._ranks[-1] - 1e-9)]


@dataclass(frozen=True)
class Quantile:
    histogram: Histogram
    share: float  # 0.5 is the median
    below: Sums  # of whether each value is at most the quantile, which shows how alike a group's values are

    @classmethod
    def of(cls, values: Sequence[float], share: float = 0.5) -> "Quantile":
        """Of independent values."""
        return cls(Histogram(sorted(Counter(values).items())), share, Share.of(0, len(values)).sums)

    def interval(self, confidence: float = CONFIDENCE) -> Interval:
        """Between two of the values, by their ranks. It assumes nothing of their distribution."""
        count, at = self.below.worth(confidence), self.histogram.at
        low, high = _rank(self.share, count, confidence), _rank(1 - self.share, count, confidence)
        return Interval(
            at(self.share), at(low / count) if low else None, at(min((count + 1 - high) / count, 1)) if high else None
        )


def compare(first: Interval, second: Interval) -> Sign:
    """For independent samples: 1 if the first is higher, -1 if it is lower, and 0 if that cannot be told.

    It holds at the intervals' confidence: the difference's interval is made of the two (Zou and Donner, 2008).
    """
    return 1 if _is_above(first, second) else -1 if _is_above(second, first) else 0


def compare_means(first: Mean, second: Mean, confidence: float = CONFIDENCE) -> Sign:
    """The same for skewed values, such as costs. Both are given the wider spread of the two.

    A small sample that lacks the rare large values has both a low mean and a low spread, and would seem surely lower.
    """
    both = first.sums, second.sums
    if (fewest := min(sums.groups for sums in both)) < 2:
        return 0
    variance = max(sums.variance * sums.groups for sums in both) * sum(1 / sums.groups for sums in both)
    reach = t_quantile((1 + confidence) / 2, fewest - 1) * math.sqrt(variance)
    gap = first.sums.y / first.sums.n - second.sums.y / second.sums.n
    return 1 if gap > reach else -1 if gap < -reach else 0


def compare_paired(pairs: Iterable[tuple[float, float]], confidence: float = CONFIDENCE) -> Sign:
    """The same for two results of each case, by the exact sign test. For passes and fails that is McNemar's."""
    higher = [first > second for first, second in pairs if first != second]
    if not higher:
        return 0
    low, high = _clopper_pearson(sum(higher) / len(higher), len(higher), confidence)
    return 1 if low > 0.5 else -1 if high < 0.5 else 0


def confidence_for(comparisons: int, false_alarms: float = 1 - CONFIDENCE) -> float:
    """For each of them, so that the chance of any false alarm is at most `false_alarms` (Bonferroni)."""
    return 1 - false_alarms / max(comparisons, 1)


def _is_above(upper: Interval, lower: Interval) -> bool:
    if upper.low is None or lower.high is None:
        return False
    return upper.value - lower.value > math.hypot(upper.value - upper.low, lower.high - lower.value)


def _clopper_pearson(share: float, count: float, confidence: float) -> tuple[float, float]:
    hits, misses, tail = share * count, (1 - share) * count, (1 - confidence) / 2
    low = beta_quantile(tail, hits, misses + 1) if hits > 0 else 0.0
    return low, 1 - beta_quantile(tail, misses, hits + 1) if misses > 0 else 1.0


def _rank(share: float, count: float, confidence: float) -> int:
    """The highest rank whose value is below the quantile with this confidence; 0 if there is none."""
    tail = (1 - confidence) / 2
    return bisect_left(range(1, int(count) + 1), True, key=lambda k: 1 - beta_cdf(share, k, count - k + 1) > tail)
