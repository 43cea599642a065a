"""The beta distribution, and Student's t from it. Importing SciPy for these would take longer than a report does."""

import math
from functools import lru_cache


def beta_cdf(x: float, a: float, b: float) -> float:
    """By the continued fraction of DLMF 8.17.22, with Lentz's method."""
    if not 0 < x < 1:
        return float(x >= 1)
    if x > (a + 1) / (a + b + 2):  # it converges quickly only on this side
        return 1 - _fraction(1 - x, b, a) * _front(x, a, b) / b
    return _fraction(x, a, b) * _front(x, a, b) / a


def beta_quantile(chance: float, a: float, b: float) -> float:
    """Newton's method, which halves the range whenever a step would leave it."""
    low, high, x = 0.0, 1.0, a / (a + b)
    for _ in range(200):
        miss, slope = beta_cdf(x, a, b) - chance, _front(x, a, b) / (x * (1 - x))
        low, high = (low, x) if miss > 0 else (x, high)
        step = miss / slope if slope else math.inf
        if abs(step) < 1e-9 * x or high - low < 1e-15:
            break
        x = x - step if low < x - step < high else (low + high) / 2
    return x


@lru_cache(1024)
def t_quantile(chance: float, freedom: float) -> float:
    """For a chance above a half."""
    freedom = min(freedom, 1e5)  # beyond which it hardly moves, and rounding would
    x = beta_quantile(2 * (1 - chance), freedom / 2, 0.5)
    return math.sqrt(freedom * (1 - x) / x)


def _front(x: float, a: float, b: float) -> float:
    return math.exp(math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b) + a * math.log(x) + b * math.log1p(-x))


def _fraction(x: float, a: float, b: float) -> float:
    value, c, d = 1.0, 1.0, 0.0
    for n in range(1, 100_000):
        m = n // 2
        term = x * (-(a + m) * (a + b + m) if n % 2 else m * (b - m)) / ((a + n - 1) * (a + n))
        c, d = (1 + term / c) or 1e-300, 1 / ((1 + term * d) or 1e-300)
        value *= c * d
        if n % 2 and abs(c * d - 1) < 1e-13:
            break
    return 1 / value
